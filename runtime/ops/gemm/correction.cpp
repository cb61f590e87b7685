#include "runtime/ops/gemm/correction.hpp"

#include <algorithm>
#include <cmath>

#include <kukri/gemm/launch.hpp>

#include "runtime/ops/gemm/correction_weights.hpp"

namespace kukri::runtime {
namespace {

/// `weights` has a row for each input, and then one of biases.
template <size_t inputs, size_t outputs>
std::array<float, outputs> dense(const std::array<float, inputs>& in, const float (&weights)[inputs + 1][outputs]) {
  std::array<float, outputs> out = std::to_array(weights[inputs]);
  for (size_t i = 0; i < inputs; ++i) {
    for (size_t j = 0; j < outputs; ++j) out[j] += in[i] * weights[i][j];
  }
  return out;
}

template <size_t count>
std::array<float, count> relu(std::array<float, count> values) {
  for (float& value : values) value = std::max(value, 0.0F);
  return values;
}

template <class... Numbers>
Features floats(Numbers... numbers) {
  static_assert(sizeof...(numbers) == Features().size());
  return {static_cast<float>(numbers)...};
}

}  // namespace

bool is_corrected(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device) {
  if (problem.packed() && size_of(problem.a.type) == 1) return false;  // No sweep has had those.
  return config.backend == gemm::Backend::hopper && is_plain_layer(problem) && problem.d.batch_count == 1 &&
         problem.depth() > 0 && !device.partition &&
         detail::usable_sms(device, problem.options.max_sms) == device.sm_count;
}

Features features_of(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device,
                     const Estimate& estimate) {
  const auto log = [](double x) { return std::log2(static_cast<float>(x)); };
  const auto share = [&](double part) { return part / estimate.microseconds; };
  const auto of_l2 = [&](const AnyConstView& view) { return log(distinct_bytes(view) / std::max(device.l2_bytes, 1)); };
  const gemm::detail::Spec spec = gemm::detail::spec_of(problem, config);
  const gemm::detail::HopperTraits traits(spec);
  const tile::detail::MainLoopConfig& loop = traits.main_loop;
  const gemm::detail::Decomposition work(problem, config, device);
  const auto [m, n, k] = config.tile;
  const auto [cluster_m, cluster_n, cluster_k] = config.cluster;
  const double down = ceil_div(work.extent.m, m * cluster_m);
  const double across = ceil_div(work.extent.n, n * cluster_n);
  const double waves =
      1.0 * (work.stream_k.first_tile() + work.stream_k.shares()) / clusters_at_once(work, config, device);
  const double split = work.stream_k.tiles();
  const double slices = split > 0 ? work.stream_k.shares() / split : 1;
  // clang-format off
  return floats(
      // The model's parts, and the GPU.
      log(estimate.microseconds), share(estimate.multiply), share(estimate.load), share(estimate.memory),
      share(estimate.store), share(estimate.combine), share(estimate.repack), 1.0 * device.memory_gb_per_s / device.sm_count,
      // The problem.
      of_l2(config.swap ? problem.b : problem.a), of_l2(config.swap ? problem.a : problem.b), of_l2(problem.d),
      size_of(problem.a.type) == 1, loop.promotes(), loop.scale_bytes() > 0, loop.dequantizes(), spec.gated,
      loop.a.major == arch::Major::mn, loop.b.major == arch::Major::mn, straddles_lines(problem.a),
      straddles_lines(problem.b), spec.tma_store_only, config.unaligned && has_aligned_words(problem.a),
      // The kernel.
      log(loop.a.extent), log(loop.b.extent), log(k * size_of(problem.a.type)), traits.consumers == 1,
      traits.consumers == 3, log(cluster_m), log(cluster_n), log(cluster_k), config.schedule == gemm::Schedule::pingpong,
      config.swap, config.widest != 0, config.unaligned, n % 16 == 0, n % 64 == 0, 1.0 * n / traits.finisher.d.cols,
      log(traits.ring_for(config, n).stages), loop.overlapped, loop.parts > 1,
      // How it divides the problem.
      log(down), log(across), log(work.steps), down == 1, across == 1, work.extent.m / (down * m * cluster_m),
      work.extent.n / (across * n * cluster_n), log(waves), std::min(waves, 1.0), waves > 1, waves / std::ceil(waves),
      split > 0, config.slices == gemm::kStreamK, split / work.tiles, log(slices), log(work.steps / slices / cluster_k));
  // clang-format on
}

double corrected_time(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device,
                      const Estimate& estimate) {
  if (!is_corrected(problem, config, device)) return estimate.microseconds;
  Features inputs = features_of(problem, config, device, estimate);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = std::clamp(inputs[i], kLeastFeatures[i], kMostFeatures[i]);
  const auto hidden = relu(dense(relu(dense(inputs, kFirstLayer)), kSecondLayer));
  return estimate.microseconds * std::pow(kLargestCorrection, std::tanh(dense(hidden, kLastLayer)[0]));
}

}  // namespace kukri::runtime
