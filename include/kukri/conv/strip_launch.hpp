// Which problems StripKernel takes, and its launches.
#pragma once

#include <kukri/conv/direct_launch.hpp>
#include <kukri/conv/strip_params.hpp>

namespace kukri::conv::detail {

/// Strip::mix for the problem, or 0 if its groups are neither made of runs nor make them up. The number of images does
/// not come into it, so that batch_invariant holds.
inline int strip_mix(const Problem& problem) {
  const AnyConstTensor w = problem.w();
  const int64_t filters = w.count / problem.convolution.groups;
  // A Divisor has to count an image's strips, phases included, and the filters' elements.
  auto runs = static_cast<double>(problem.cols()) / kStripRun;
  for (int axis = 0; axis < w.dimensions; ++axis) {
    const bool has_phases = problem.pass == Pass::data_gradient;
    runs *= static_cast<double>(has_phases ? problem.x().size[axis] + problem.convolution.stride[axis]
                                           : problem.y().size[axis]);
  }
  if (runs >= 0x1p31 || static_cast<double>(w.pixels() * w.channels) * static_cast<double>(w.count) > 0x1p27) return 0;
  if (w.channels % kStripRun == 0 && filters % kStripRun == 0) return kStripRun;
  return w.channels == filters && filters <= 2 && w.count % kStripRun == 0 ? static_cast<int>(filters) : 0;
}

/// How a problem that has a strip_mix() is dealt out to threads.
class StripDivision {
 public:
  StripDivision(const Problem& problem, const Lowering& lowering, const DeviceInfo& device)
      : strip_(choose(problem, lowering)) {
    const auto& [across, down, deep] = lowering.im2col.axes;
    const int runs = static_cast<int>(lowering.cols / kStripRun);
    int lanes = lesser(runs, 16);
    while (runs % lanes != 0) ++lanes;
    const int spacing = std::abs(across.offset_step);
    const int bases = across.bases.value();
    const int strips = strip_.pixels > 1 ? ceil_div(bases, strip_.pixels * spacing) * spacing : bases;
    const int per_image = strips * down.bases.value() * deep.bases.value();
    params_.runs = Divisor(runs);
    params_.group_cols = Divisor(static_cast<int>(lowering.cols / problem.convolution.groups));
    params_.lanes = Divisor(lanes);
    params_.lane_groups = Divisor(runs / lanes);
    params_.spacing = Divisor(spacing);
    params_.strips = Divisor(strips);
    if (problem.pass != Pass::weight_gradient) {
      params_.per_outer = Divisor(runs * per_image * across.phases.value() * down.phases.value() * deep.phases.value());
      params_.threads = int64_t{lowering.im2col.images} * params_.per_outer.value();
      return;
    }
    params_.all_strips = per_image * lowering.im2col.images;
    params_.quads = Divisor(ceil_div(lowering.im2col.channels, kStripRun));
    params_.tap_chunks = Divisor(ceil_div(across.taps.value(), strip_.taps));
    params_.per_outer =
        Divisor(runs * params_.quads.value() * params_.tap_chunks.value() * down.taps.value() * deep.taps.value());
    // One wave of threads, since each slice has sums to write and to read again.
    const int wave = DirectParams::kLaunch.threads * DirectParams::kLaunch.blocks_per_sm * device.sm_count;
    params_.slice_pixels = greater(ceil_div(params_.all_strips, greater(wave / params_.per_outer.value(), 1)), 4);
    params_.slices = slices_of(lowering, ceil_div(params_.all_strips, params_.slice_pixels));
    params_.threads = int64_t{params_.slices.count} * params_.per_outer.value();
  }

  [[nodiscard]] const Strip& strip() const { return strip_; }
  [[nodiscard]] const Slices& slices() const { return params_.slices; }

  Status launch(const Launcher& launcher, Lowering& lowering, const Spec& spec, const BoundOperands& operands) const {
    return launch_direct(launcher, lowering, spec, operands, params_, params_.threads);
  }

 private:
  /// The window, the sums and any gradients have to fit in 128 registers.
  static Strip choose(const Problem& problem, const Lowering& lowering) {
    const Im2colAxis& across = lowering.im2col.axes[0];
    const bool weights = problem.pass == Pass::weight_gradient;
    const int spacing = std::abs(across.offset_step);
    Strip strip{1, 1, across.step, strip_mix(problem), tma_reaches(lowering.d(), Order::row_major)};
    const int taps = across.taps_in(0);
    strip.taps = ceil_div(taps, ceil_div(taps, strip.mix == 1 ? 7 : (strip.mix == 2 ? 4 : 3)));
    strip.phased = lowering.im2col.has_phases();
    const auto fits = [&](const Strip& each) {
      return each.window() + each.pixels + ((weights ? each.taps : 1) * each.mix) <= (weights ? 30 : 24);
    };
    // A strip costs about as much as 3 more pixels.
    const auto cost = [&](int pixels) {
      return ceil_div<int64_t>(across.bases.value(), int64_t{pixels} * spacing) * (pixels + 3);
    };
    for (const int pixels : {2, 4, 7, 8}) {
      Strip longer = strip;
      longer.pixels = pixels;
      if (across.step > 4 || pixels * int64_t{spacing} > 2 * int64_t{across.bases.value()} || spacing > 32) break;
      if (fits(longer) && cost(pixels) <= cost(strip.pixels)) strip = longer;
    }
    if (strip.pixels == 1) strip.step = 1;
    strip.ragged = weights ? strip.pixels > 1 && across.bases.value() % (strip.pixels * spacing) != 0
                           : taps % strip.taps != 0 || across.taps.value() % across.tap_step.value() != 0;
    return strip;
  }

  Strip strip_;
  StripParams params_;
};

}  // namespace kukri::conv::detail
