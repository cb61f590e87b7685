// What a tuning file's entries for kukri::convolve are matched by, and which of them can be.
#include <kukri/conv/launch.hpp>

#include "runtime/ops/conv/convolve.hpp"

namespace kukri::runtime {

std::optional<ConvKey> Convolve::tuning_key(const Problem& problem) {
  if (!problem.sums()) return std::nullopt;
  const AnyConstTensor x = problem.x();
  const AnyConstTensor w = problem.w();
  const Convolution& convolution = problem.convolution;
  const auto axes = [&](const auto& values) {
    int last[3] = {};
    for (int axis = 0; axis < x.dimensions; ++axis) last[3 - x.dimensions + axis] = static_cast<int>(values[axis]);
    return ConvAxes{last[0], last[1], last[2]};
  };
  const int64_t after[] = {convolution.after(0), convolution.after(1), convolution.after(2)};
  return Key{.pass = problem.pass,
             .images = static_cast<int>(x.count),
             .channels = static_cast<int>(x.channels),
             .filters = static_cast<int>(w.count),
             .size = axes(x.size),
             .filter_size = axes(w.size),
             .stride = axes(convolution.stride),
             .padding = axes(convolution.padding),
             .padding_after = axes(after),
             .dilation = axes(convolution.dilation),
             .dtype = problem.a.type,
             .output = problem.d.type,
             .groups = static_cast<int>(convolution.groups),
             .channels_first = problem.a.channels > 1 && problem.a.channel_stride != 1,
             .precision = problem.options.precision,
             .activation = problem.options.activation};
}

// An image's bits may depend on the kernel, which must therefore not depend on the number of images.
bool Convolve::accepts(const Problem& problem, const Config& /*config*/, const DeviceInfo& /*target*/) {
  return !problem.options.batch_invariant;
}

Status Convolve::check_entry(const Key& key, const Config& config, const DeviceInfo& target) {
  if (config.algorithm == ConvAlgorithm::direct) return {};
  if (config.algorithm == ConvAlgorithm::halo) {
    return config.halo.is_possible() ? Status{}
                                     : Status::error(StatusCode::invalid_argument, "no halo kernel has that shape");
  }
  KUKRI_TRY(check_precision(config.kernel, key.precision));
  const gemm::detail::Spec spec =
      config.algorithm == ConvAlgorithm::implicit
          ? conv::detail::spec_for(key.pass, config.kernel, key.dtype, key.output, false)
          : gemm::detail::Spec{config.kernel, {key.dtype}, {key.dtype, Order::column_major}, {key.output}};
  KUKRI_TRY(gemm::detail::check(spec));
  return check_fits(gemm::detail::launch_of(spec), target);
}

}  // namespace kukri::runtime
