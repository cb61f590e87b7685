// Which problems PlaneKernel takes, and its launches.
#pragma once

#include <kukri/conv/direct_launch.hpp>
#include <kukri/conv/strip_params.hpp>

namespace kukri::conv::detail {

/// For a problem that sums something. The number of images comes into it only where integers would overflow.
inline bool lies_in_planes(const Problem& problem) {
  const AnyConstTensor& a = problem.a;
  const AnyConstTensor w = problem.w();
  if (a.dimensions > 2 || w.channels != 1 || w.count != problem.convolution.groups) return false;
  if (a.channel_stride == 1 || a.stride[a.dimensions - 1] != 1) return false;
  // A thread's offsets are ints, and so is its number.
  auto threads = static_cast<double>(a.count * a.channels);
  for (int axis = 0; axis < a.dimensions; ++axis) {
    const Window window(problem, axis);
    if (greater(greater(window.stride, window.dilation), window.padding) > 64 || window.taps > 1024) return false;
    threads *= static_cast<double>(window.input + window.output + window.stride);
  }
  const auto is_near = [](const AnyConstTensor& tensor) {
    return greater(std::labs(tensor.stride[0]),
                   std::labs(tensor.dimensions == 1 ? tensor.count_stride : tensor.stride[1])) <
           (tensor.dimensions == 1 ? 1 << 26 : 1 << 19);
  };
  if (threads >= 0x1p30 * (a.dimensions == 1 ? 2 : 4) || !is_near(a) || !is_near(problem.b) || !is_near(problem.d))
    return false;
  if (problem.pass != Pass::weight_gradient) return w.stride[a.dimensions - 1] == 1 || w.size[a.dimensions - 1] == 1;
  // Its sums take a register for each tap.
  return w.pixels() <= 49 && (a.dimensions == 1 || taps_at_once(Window(problem, 1).of_input()) == w.size[0]);
}

/// How a problem that lies_in_planes() is dealt out to threads.
class PlaneDivision {
 public:
  PlaneDivision(const Problem& problem, const Lowering& lowering, const DeviceInfo& device) {
    const bool weights = problem.pass == Pass::weight_gradient;
    const Im2colAxis& across = params_.across = lowering.im2col.axes[0];
    const Im2colAxis& down = params_.down = lines_of(lowering.im2col);
    params_.images = planes_of(problem.a);
    params_.other = planes_of(problem.b, !weights);
    params_.result = planes_of(problem.d);
    params_.channels = Divisor(static_cast<int>(problem.a.channels));

    plane_.taps = taps_at_once(down);
    plane_.step = plane_.taps > 1 ? down.step : 1;
    plane_.width = weights ? across.taps.value() : ceil_div(across.taps_in(0), ceil_div(across.taps_in(0), 7));
    plane_.tap_step = across.tap_step.value();
    plane_.spacing = across.offset_step;
    // A band costs as much as its lines, and 4 more.
    const auto cost = [&](int rows) {
      return int64_t{ceil_div(down.bases.value(), rows)} * ((rows * plane_.step) + plane_.taps + 4);
    };
    for (const int rows : {4, 7, 8, 10, 14, 16}) {
      if (rows > 8 && (weights || plane_.step > 1)) break;
      if (cost(rows) <= cost(plane_.rows)) plane_.rows = rows;
    }
    plane_.ragged = weights ? down.size % plane_.rows != 0 : lacks_taps(down, plane_.taps);
    params_.bands = Divisor(ceil_div(down.bases.value(), plane_.rows));
    params_.columns =
        across.bases.value() * params_.bands.value() * (problem.a.dimensions == 1 ? 1 : lowering.im2col.images);
    params_.threads = params_.columns * across.phases.value() * down.phases.value() * params_.channels.value();
    if (!weights) return;
    // Enough warps to fill the GPU twice, unless each would have little to do before it adds up its lanes.
    const int wanted = ceil_div(48 * device.sm_count, params_.channels.value());
    params_.slice_columns =
        round_up(greater(ceil_div(params_.columns, wanted), 2 * arch::kWarpThreads), arch::kWarpThreads);
    params_.slices = slices_of(lowering, ceil_div(params_.columns, params_.slice_columns), false);
    params_.threads = static_cast<unsigned>(params_.slices.count) * params_.channels.value() * arch::kWarpThreads;
  }

  [[nodiscard]] const Plane& plane() const { return plane_; }
  [[nodiscard]] const Slices& slices() const { return params_.slices; }

  Status launch(const Launcher& launcher, Lowering& lowering, const Spec& spec, const BoundOperands& operands) const {
    PlaneParams params = params_;
    return launch_narrow(launcher, lowering, spec, operands, params, ceil_div<int64_t>(params.threads, Plane::kThreads),
                         [] { return Status{}; });
  }

 private:
  /// As lines_of() has them.
  static Planes planes_of(const AnyConstTensor& tensor, bool filters = false) {
    const int last = tensor.dimensions - 1;
    const int64_t lines = last > 0 ? tensor.size[0] : tensor.count;
    const int64_t line_stride = last > 0 ? tensor.stride[0] : (filters ? 0 : tensor.count_stride);
    return {tensor.data,
            {static_cast<int>(tensor.size[last]), static_cast<int>(lines)},
            {static_cast<int>(tensor.stride[last]), static_cast<int>(line_stride)},
            tensor.channel_stride,
            tensor.count_stride};
  }

  Plane plane_;
  PlaneParams params_;
};

}  // namespace kukri::conv::detail
