#include "runtime/ops/gemm/planner.hpp"

#include <algorithm>

#include <kukri/gemm/launch.hpp>

#include "runtime/ops/gemm/candidates.hpp"
#include "runtime/ops/gemm/cost_model.hpp"

namespace kukri::runtime {
namespace {

using gemm::Backend;
using gemm::Config;
using gemm::detail::Division;

struct Ranked {
  double cost;
  Config config;
};

/// Copying matrices from an array of pointers costs more than wgmma gains, unless each element is used many times.
/// And a huge copy may not fit beside its original.
bool favours_predicated_loads(const gemm::detail::Problem& problem) {
  constexpr size_t kLargestCopy = size_t{16} << 30;
  const bool scattered = problem.a.pointers != nullptr || problem.b.pointers != nullptr;
  if (scattered && std::min(problem.d.rows, problem.d.cols) <= 256) return true;
  const gemm::detail::Spec spec = gemm::detail::spec_of(problem, {.precision = problem.options.precision});
  const gemm::detail::Repacking copies(problem, spec);
  return !copies.check().ok() || copies.bytes() > kLargestCopy;
}

Backend backend_for(const gemm::detail::Problem& problem, const DeviceInfo& device) {
  const DataType type = problem.a.type;
  const Precision precision = problem.options.precision;
  if (type == DataType::c64 || (type == DataType::f32 && precision == Precision::full)) return Backend::cuda_cores;
  if (precision == Precision::f16_sums) return Backend::half2;
  if (size_of(type) > 4) return Backend::ampere;
  if (is_fp8(type)) return Backend::hopper;
  if (problem.grouping() == Grouping::depth && (size_of(type) != 2 || problem.depth() < 256)) return Backend::ampere;
  if (device.capability == 90 && (problem.options.batch_invariant || !favours_predicated_loads(problem)))
    return Backend::hopper;
  return device.capability >= 80 || problem.a.type != DataType::f16 ? Backend::ampere : Backend::volta;
}

/// The Hopper candidates are written for 16-bit elements, and to multiply their own tile.
Config adapted(Config config, const gemm::detail::Problem& problem) {
  // A swap reorders the terms of an imaginary part, and a D of one row may count as having either order.
  const bool may_swap = !is_complex(problem.a.type) || !problem.options.batch_invariant;
  const bool keeps_sides = problem.packed() || problem.groups_rows();
  if (may_swap && !keeps_sides && detail::order_of(problem.d) == Order::column_major) config.swap = !config.swap;
  config.precision = problem.options.precision;
  if (config.backend != Backend::hopper) return config;
  config.tile.k = config.tile.k * 2 / size_of(problem.a.type);
  if (problem.gated()) (config.swap ? config.tile.m : config.tile.n) /= 2;
  return config;
}

bool has_unaligned_operand(const gemm::detail::Problem& problem) {
  const auto unaligned = [](const AnyConstView& view) { return !tma_reaches(view, detail::order_of(view)); };
  return problem.depth() > 0 && (unaligned(problem.a) || unaligned(problem.b));
}

std::vector<Config> choices(const gemm::detail::Problem& problem, Backend backend) {
  if (backend == Backend::hopper && problem.packed()) return {packed_candidates().begin(), packed_candidates().end()};
  if (backend == Backend::hopper && problem.groups_rows())
    return {grouped_candidates().begin(), grouped_candidates().end()};
  const std::span<const Config> listed = candidate_kernels(backend, problem.a.type);
  std::vector<Config> configs(listed.begin(), listed.end());
  const Options& options = problem.options;
  const bool costly = options.activation > Activation::relu || options.epilogue.text != nullptr;
  if (size_of(problem.a.type) >= 4 && backend != Backend::hopper && problem.reads_c() && problem.depth() <= 1024) {
    // Reading and writing D is then much of a tile's time, which only another block on the same SM can hide.
    const auto crowds = [&](const Config& config) {
      return config.tile.m * config.tile.n * size_of(problem.a.type) > 32 << 10 && config != listed.back();
    };
    std::erase_if(configs, crowds);
  }
  if (backend != Backend::hopper) return configs;
  if (has_unaligned_operand(problem))
    configs.insert(configs.end(), unaligned_candidates().begin(), unaligned_candidates().end());
  for (const Config& config : hopper_extras()) {
    const bool hides = is_int8(problem.a.type) || (costly && config.tile.n == 128);
    if (config.swap ? problem.a.type == DataType::f32 : hides) configs.push_back(config);
  }
  return configs;
}

std::vector<Ranked> rank(const gemm::detail::Problem& problem, const DeviceInfo& device,
                         std::span<const Config> configs, Status& refusal) {
  std::vector<Ranked> ranked;
  for (const Config& listed : configs) {
    Config config = adapted(listed, problem);
    if (problem.options.batch_invariant && config.cluster.k > 1) continue;
    const gemm::detail::Spec spec = gemm::detail::spec_of(problem, config);
    Status status = gemm::detail::check(spec);
    if (status.ok()) status = check_fits(gemm::detail::launch_of(spec), device);
    if (status.ok()) status = gemm::detail::check_division(problem, config, device);
    if (status.ok() && spec.splits_b() && !problem.empty()) status = gemm::detail::Repacking(problem, spec).check();
    if (!status.ok()) {
      refusal = std::move(status);
    } else if (problem.empty()) {
      ranked.push_back({0, config});
    } else if (config.backend != Backend::hopper) {
      ranked.push_back({portable_cost(problem, config, device), config});
    } else {
      for (const int slices : slice_counts(problem, config, device)) {
        config.slices = slices;
        ranked.push_back({estimate(problem, config, device).microseconds, config});
      }
    }
  }
  return ranked;
}

std::vector<Ranked> rank(const gemm::detail::Problem& problem, const DeviceInfo& device, Backend backend,
                         Status& refusal) {
  std::vector<Ranked> ranked = rank(problem, device, choices(problem, backend), refusal);
  if (!ranked.empty() || backend != Backend::hopper || problem.packed()) return ranked;
  return rank(problem, device, last_resorts(), refusal);
}

}  // namespace

double portable_cost(const gemm::detail::Problem& problem, const Config& config, const DeviceInfo& device) {
  const Division division = expected_division(problem, config, device);
  const auto [m, n, k] = config.tile;
  // In products. Those of f64 and complex numbers are slow enough to hide most of a load.
  const int load = size_of(problem.a.type) > 4 ? 8 : 32;
  return 1.0 * ceil_div(division.tiles, division.wave) * (division.steps + 1) * (k + 2) * ((m * n) + (load * (m + n)));
}

std::vector<int> slice_counts(const gemm::detail::Problem& problem, const Config& config, const DeviceInfo& device) {
  std::vector<int> counts{1};
  const Division division(problem, config, device);
  const int left = division.tiles % division.wave;
  if (config.cluster.k > 1 || problem.options.batch_invariant || problem.gated() ||
      problem.grouping() != Grouping::none || left == 0)
    return counts;
  const int most = std::min({clusters_at_once(division, config, device) / left, division.steps / 2, 256});
  if (most >= 2) counts.push_back(most);
  if (most >= 4) counts.push_back(most / 2);
  if (division.wave % left != 0 && int64_t{left} * division.steps >= int64_t{4} * division.wave)
    counts.push_back(gemm::kStreamK);
  return counts;
}

Status choose_config(const gemm::detail::Problem& problem, const DeviceInfo& device, Config& config,
                     std::optional<Backend> backend) {
  if (is_fp8(problem.a.type) && device.capability != 90) {
    return Status::error(StatusCode::wrong_target, "A is %s: FP8 needs an sm_90 GPU, and this one is sm_%d",
                         name_of(problem.a.type), device.capability);
  }
  Status refusal;
  const std::vector<Ranked> ranked = rank(problem, device, backend.value_or(backend_for(problem, device)), refusal);
  if (ranked.empty()) return refusal;
  config = std::ranges::min(ranked, {}, &Ranked::cost).config;
  return {};
}

std::vector<Config> candidate_configs(const gemm::detail::Problem& problem, const DeviceInfo& device,
                                      std::optional<Backend> backend) {
  Status refusal;
  std::vector<Ranked> ranked = rank(problem, device, backend.value_or(backend_for(problem, device)), refusal);
  std::ranges::stable_sort(ranked, {}, &Ranked::cost);
  std::vector<Config> configs(ranked.size());
  std::ranges::transform(ranked, configs.begin(), &Ranked::config);
  return configs;
}

}  // namespace kukri::runtime
