#include "runtime/ops/conv/cost_model.hpp"

#include <cmath>

namespace kukri::runtime {
namespace {

using conv::detail::Lowering;

// clang-format off
constexpr ImplicitModel kImplicitModels[] = {
    {2.92, 0.0987, 0.444, 1.19, 0.808, 1.45, 1.14, {1.5, 0.242, 0.125, 0.00342, 1.92e+03, 0.104, 1.33, 0.214, 0.00977, 1.37, 2.35e+05, 5.78, 1.07e+07, 1.23, 1.44, 0.882, 0.0613, 0.946, 0.199, 0.318, 2.04, 0.846, 0.532, 2.63e+04, 6.71e+06, 0.0581, 2.13e+04, 1.37e+06, 7.64e+03, 1.88e+06, 25.2, 1.18, 1.49, 0.255, 0.147, 1.78e+04, 1.34, 0.349, 3.87e+06, 1.2, 3.71, 2.15, 2.94e+04, 0.165, 0.505, 1.59, 1.31, 0.131, 0.92, 0.0203, 28.9, 37, 28.7, 62.4, 0.411, 3.95, 0.06, 0.1, 0.477, 0.316, 0.214, 0.515, 0.0319, 1.09, 1.58}},
    {2.35, 0.05, 0.1, 1.2, 0.948, 0.353, 1.08, {0.705, 1.2, 0.0981, 0.00104, 1.92e+03, 0.0665, 1.33, 0.281, 0.0392, 1.05, 1.74e+05, 2.76, 9.94e+06, 1.54, 1.22, 0.937, 0.0502, 0.137, 0.453, 0.618, 2.69, 1.08, 0.0875, 4.29e+04, 2.72e+06, 0.0577, 2.13e+04, 1.37e+06, 7.64e+03, 1.88e+06, 25.2, 1.18, 1.48, 0.387, 0.181, 1.36e+04, 1.48, 0.821, 4.92e+06, 0.828, 3.71, 2.15, 2.94e+04, 0.165, 0.505, 1.59, 1.31, 0.131, 0.832, 0.00395, 28.9, 37, 28.7, 60.6, 0.869, 3.95, 0.0543, 0.153, 0.498, 0.316, 0.0815, 0.515, 0.0416, 1.41, 0.779}},
};
constexpr HaloModel kHaloModels[] = {
    {884, 378, 1.26, 0.717, 4.89, 58.3, 15, 0.0113, 5.52, 94.4, 253, 64.3, 21.9, 113, 1.27e+03, 0.194, 1.41, 1.99, 1.13, 12, 0.0407, 2e+03, 0.6, 10, 0.494, 0.417, 36.1, 3.28},
    {2.78e+03, 79.7, 1.21, 0.891, 7.95, 19.8, 0.982, 0.00995, 9.66, 121, 194, 4.32, 8.4, 123, 1.08e+03, 0.331, 0.947, 2.23, 1.01, 5.82, 0.0761, 1.87e+03, 0.445, 34.9, 0.45, 0.5, 60, 19.7},
};
// clang-format on

double bytes_of(const AnyConstTensor& tensor) {
  return static_cast<double>(tensor.count * tensor.pixels() * tensor.channels) * size_of(tensor.type);
}

/// Each copy is read and written.
double copy_time(const Lowering& lowering, const DeviceInfo& device) {
  const double bytes = lowering.images.bytes() + lowering.other.bytes() + lowering.result.bytes();
  return 2.4 * bytes / (1e3 * std::max(device.memory_gb_per_s, 1));
}

}  // namespace

const ImplicitModel& implicit_model(Pass pass) { return kImplicitModels[pass == Pass::weight_gradient ? 1 : 0]; }
const HaloModel& halo_model(Pass pass) { return kHaloModels[pass == Pass::weight_gradient ? 1 : 0]; }

double estimate_implicit(const Convolve::Problem& problem, const Lowering& lowering,
                         const gemm::detail::Problem& product, const gemm::Config& config, const DeviceInfo& device,
                         const ImplicitModel& model) {
  const conv::detail::Im2col& im2col = lowering.im2col;
  const int size = size_of(problem.a.type);
  const double padding = 1 - (1.0 * im2col.channels / im2col.tap_columns.value());
  const double slowness = (config.tile.k * size < 128 ? model.half_lines : 1) *
                          (im2col.channels * size % 128 != 0 ? model.straddling : 1) *
                          (im2col.axes[0].step > 1 ? model.strides : 1) * (1 + (model.padding * padding));
  CostModel gemm = model.gemm;
  gemm.sm_rate /= slowness;
  gemm.l2_rate /= slowness;
  const double unfolded =
      static_cast<double>(product.a.rows * product.a.cols) * static_cast<double>(lowering.groups) * size;
  double time = estimate(product, config, device, gemm, unfolded / std::max(bytes_of(problem.a), 1.0)).microseconds;
  if (im2col.has_phases()) time *= 1 + model.phases;
  if (lowering.numbering.count > 0) {
    // Rows that lie across the lines of D leave one element at a time.
    const bool across = problem.pass == Pass::weight_gradient && config.slices == 1;
    time += (across ? 9 : model.scatter) * bytes_of(problem.d) / 1e6;
  }
  return time + (lowering.prepares() ? model.numbering : 0) + copy_time(lowering, device);
}

double estimate_halo(const Convolve::Problem& problem, const Lowering& lowering,
                     const conv::detail::HaloDivision& division, const DeviceInfo& device, const HaloModel& model) {
  const conv::detail::HaloParams& params = division.params();
  const conv::detail::Halo& halo = division.halo();
  const bool weights = problem.pass == Pass::weight_gradient;
  const double threads = halo.launch().threads;
  const double phases = params.across.phases.value() * params.down.phases.value();
  const int inputs = params.slab_inputs.value();

  // For one task, on average.
  const double steps =
      weights
          ? 1
          : 1.0 * ceil_div(params.across.taps_in(0) * inputs, 2) * ceil_div(params.down.taps_in(0), halo.taps) *
                (1 + (1.0 * params.across.taps_in(1) / params.across.taps_in(0) * (params.across.phases.value() - 1))) /
                params.across.phases.value();
  const double products = steps * halo.rows * halo.taps * halo.chunks;
  const double matrices =
      steps * ((4 * halo.lines() * (halo.apart ? 2 : 1)) +
               (halo.chunks * (halo.by_wgmma ? 0.5 * halo.rows * halo.taps : 2.0 * (weights ? halo.rows : halo.taps))));
  const double stores = halo.rows * halo.chunks / 2.0;
  // For one tile.
  const double places = params.crews.value() * (halo.by_wgmma ? 4 : 1);
  const double tasks = places * params.teams.value() * (weights ? params.steps.value() : phases);
  const double turns = std::ceil(weights ? places / params.shares : tasks / halo.warps);
  double pixels = 0;
  double copies = 0;
  for (const conv::detail::Patch* const patch : {&params.input, &params.gradient}) {
    const double own = patch->width.value() * patch->height * patch->images.value();
    pixels +=
        own * (1 + (patch->pixel_bytes > patch->chunks.value() * conv::detail::kChunkBytes ? model.load_padding : 0));
    copies += own * patch->chunks.value();
  }

  const double blocks = std::min(ceil_div(params.jobs(), device.sm_count), halo.blocks_per_sm);
  const double waves = ceil_div(params.jobs(), halo.blocks_per_sm * device.sm_count);
  const double rounds = ceil_div(params.tiles, params.parts);
  const auto narrowed = [&](const AnyConstTensor& tensor, int chunks) {
    const double own = chunks * conv::detail::kChunkBytes;
    return bytes_of(tensor) * (own < 2.0 * static_cast<double>(tensor.channels) ? 1 + (model.narrow_memory / own) : 1);
  };
  const double rate = std::max(device.memory_gb_per_s, 1) / model.memory * waves * rounds;
  const double read = (narrowed(problem.a, params.input.chunks.value()) +
                       (weights ? narrowed(problem.b, params.gradient.chunks.value()) : 0)) /
                      rate;
  const double written = weights ? 0 : narrowed(problem.d, halo.chunks * params.teams.value()) / rate;

  const auto overlapped = [&](std::initializer_list<double> times) {
    double sum = 0;
    for (const double time : times) sum += std::pow(time, model.overlap);
    return std::pow(sum, 1 / model.overlap);
  };
  const double loading = blocks * ((copies * model.load) + (pixels * model.load_line));
  const double computing = overlapped(
      {blocks * tasks * products * model.product * (halo.by_wgmma ? model.wgmma : 1),
       blocks * ((tasks * matrices) + (copies / 8)) * model.matrix,
       blocks * ((tasks * (model.task + (steps * model.step) + (stores * model.row))) + (copies * model.copy)),
       model.tile + (halo.by_tma ? params.input.images.value() * 4 : copies / threads) * model.warp_copy +
           (turns *
            (model.warp_task + (steps * (model.warp_step + (halo.by_wgmma ? model.wgmma_step : 0))) +
             (products * model.warp_product * (halo.by_wgmma ? model.warp_wgmma : 1)) + (stores * model.warp_row)))});
  const double round =
      overlapped({computing + (blocks == 1 ? model.lone_block * loading : 0), loading, read + written, model.latency});
  const double table = (params.filter_bytes / (conv::detail::kChunkBytes * threads)) * model.table;
  const double ends = model.latency + overlapped({loading + table, read}) + overlapped({computing, written});
  double time = model.launch + (waves * (ends + ((rounds - 1) * round)));
  if (weights) {
    time += model.slices + (static_cast<double>(division.slices().bytes()) / 1e3 * model.slice_bytes) +
            (waves * halo.taps * halo.chunks * model.slice_store);
  }
  return (time / 1e3) + (lowering.prepares() ? 2 : 0) + copy_time(lowering, device);
}

}  // namespace kukri::runtime
