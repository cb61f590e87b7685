#include "runtime/ops/gemm/planner.hpp"

#include <algorithm>

#include <kukri/gemm/launch.hpp>

#include "runtime/ops/gemm/candidates.hpp"
#include "runtime/ops/gemm/cost_model.hpp"

namespace kukri::runtime {
namespace {

using gemm::Backend;
using gemm::Config;
using gemm::detail::Decomposition;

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

bool has_unaligned_operand(const gemm::detail::Problem& problem) {
  const auto unaligned = [](const AnyConstView& view) { return !tma_reaches(view, detail::order_of(view)); };
  return problem.depth() > 0 && (unaligned(problem.a) || unaligned(problem.b));
}

/// What the planner asks of a back end.
template <class Of>
struct Planning;

template <>
struct Planning<gemm::detail::HopperBackend> {
  static std::vector<Config> candidates(const gemm::detail::Problem& problem, Backend backend) {
    if (problem.packed()) return {packed_candidates().begin(), packed_candidates().end()};
    if (problem.groups_rows()) return {grouped_candidates().begin(), grouped_candidates().end()};
    const std::span<const Config> listed = candidate_kernels(backend, problem.a.type);
    std::vector<Config> configs(listed.begin(), listed.end());
    if (has_unaligned_operand(problem))
      configs.insert(configs.end(), unaligned_candidates().begin(), unaligned_candidates().end());
    const bool costly = problem.options.activation > Activation::relu || problem.options.epilogue.text != nullptr;
    for (const Config& config : hopper_extras()) {
      const bool hides = is_int8(problem.a.type) || (costly && config.tile.n == 128);
      if (config.swap ? problem.a.type == DataType::f32 : hides) configs.push_back(config);
    }
    return configs;
  }

  /// For when no candidate is possible.
  static std::span<const Config> fallbacks(const gemm::detail::Problem& problem) {
    return problem.packed() ? std::span<const Config>{} : last_resorts();
  }

  /// The candidates are written for 16-bit elements, and to multiply their own tile.
  static void adapt(Config& config, const gemm::detail::Problem& problem) {
    config.tile.k = config.tile.k * 2 / size_of(problem.a.type);
    if (problem.gated()) (config.swap ? config.tile.m : config.tile.n) /= 2;
  }

  static void add_costs(const gemm::detail::Problem& problem, Config config, const DeviceInfo& device,
                        std::vector<Ranked>& ranked) {
    for (const int slices : slice_counts(problem, config, device)) {
      config.slices = slices;
      ranked.push_back({estimate(problem, config, device).microseconds, config});
    }
  }
};

template <>
struct Planning<gemm::detail::MultistageBackend> {
  static std::vector<Config> candidates(const gemm::detail::Problem& problem, Backend backend) {
    const std::span<const Config> listed = candidate_kernels(backend, problem.a.type);
    std::vector<Config> configs(listed.begin(), listed.end());
    if (size_of(problem.a.type) >= 4 && problem.reads_c() && problem.depth() <= 1024) {
      // Reading and writing D is then much of a tile's time, which only another block on the same SM can hide.
      std::erase_if(configs, [&](const Config& config) {
        return config.tile.m * config.tile.n * size_of(problem.a.type) > 32 << 10 && config != listed.back();
      });
    }
    return configs;
  }

  static std::span<const Config> fallbacks(const gemm::detail::Problem& /*problem*/) { return {}; }
  static void adapt(Config& /*config*/, const gemm::detail::Problem& /*problem*/) {}

  static void add_costs(const gemm::detail::Problem& problem, const Config& config, const DeviceInfo& device,
                        std::vector<Ranked>& ranked) {
    ranked.push_back({multistage_cost(problem, config, device), config});
  }
};

/// The candidates are written for a row-major D.
Config oriented(Config config, const gemm::detail::Problem& problem) {
  // A swap reorders the terms of an imaginary part, and a D of one row may count as having either order.
  const bool may_swap = !is_complex(problem.a.type) || !problem.options.batch_invariant;
  const bool keeps_sides = problem.packed() || problem.groups_rows();
  if (may_swap && !keeps_sides && detail::order_of(problem.d) == Order::column_major) config.swap = !config.swap;
  config.precision = problem.options.precision;
  return config;
}

Status check_candidate(const gemm::detail::Problem& problem, const Config& config, const DeviceInfo& device) {
  const gemm::detail::Spec spec = gemm::detail::spec_of(problem, config);
  KUKRI_TRY(gemm::detail::check(spec));
  KUKRI_TRY(check_fits(gemm::detail::launch_of(spec), device));
  KUKRI_TRY(gemm::detail::check_decomposition(problem, config, device));
  return splits_b(spec) && !problem.empty() ? gemm::detail::Repacking(problem, spec).check() : Status{};
}

std::vector<Ranked> rank(const gemm::detail::Problem& problem, const DeviceInfo& device, Backend backend,
                         Status& refusal) {
  std::vector<Ranked> ranked;
  gemm::detail::with_backend(backend, [&]<class Of>(Of /*backend*/) {
    const auto add = [&](std::span<const Config> configs) {
      for (const Config& listed : configs) {
        Config config = oriented(listed, problem);
        Planning<Of>::adapt(config, problem);
        if (problem.options.batch_invariant && config.cluster.k > 1) continue;
        if (Status status = check_candidate(problem, config, device); !status.ok()) {
          refusal = std::move(status);
        } else if (problem.empty()) {
          ranked.push_back({0, config});
        } else {
          Planning<Of>::add_costs(problem, config, device, ranked);
        }
      }
    };
    add(Planning<Of>::candidates(problem, backend));
    if (ranked.empty()) add(Planning<Of>::fallbacks(problem));
  });
  return ranked;
}

}  // namespace

double multistage_cost(const gemm::detail::Problem& problem, const Config& config, const DeviceInfo& device) {
  const Decomposition decomposition = expected_decomposition(problem, config, device);
  const auto [m, n, k] = config.tile;
  // In products. Those of f64 and complex numbers are slow enough to hide most of a load.
  const int load = size_of(problem.a.type) > 4 ? 8 : 32;
  return 1.0 * ceil_div(decomposition.tiles, decomposition.wave) * (decomposition.steps + 1) * (k + 2) *
         ((m * n) + (load * (m + n)));
}

std::vector<int> slice_counts(const gemm::detail::Problem& problem, const Config& config, const DeviceInfo& device) {
  std::vector<int> counts{1};
  const Decomposition decomposition(problem, config, device);
  const int left = decomposition.tiles % decomposition.wave;
  if (config.cluster.k > 1 || problem.options.batch_invariant || problem.grouping() != Grouping::none || left == 0)
    return counts;
  const int most = std::min({clusters_at_once(decomposition, config, device) / left, decomposition.steps / 2, 256});
  if (most >= 2) counts.push_back(most);
  if (most >= 4) counts.push_back(most / 2);
  if (decomposition.wave % left != 0 && int64_t{left} * decomposition.steps >= int64_t{4} * decomposition.wave)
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
