#include "runtime/ops/gemm/planner.hpp"

#include <algorithm>

#include <kukri/gemm/launch.hpp>

#include "runtime/ops/gemm/correction.hpp"
#include "runtime/ops/gemm/hopper_candidates.hpp"
#include "runtime/ops/gemm/multistage_cost.hpp"

namespace kukri::runtime {
namespace {

using gemm::Backend;
using gemm::Config;
using gemm::detail::Decomposition;

/// A candidate whose estimate is over this many times the least is not worth a corrected_time().
constexpr double kCorrectedRange = 1.4;

struct Ranked {
  double cost;
  Config config;
  Estimate estimate;
};

/// A back end, and the precision of its kernels.
struct Family {
  Backend backend;
  Precision precision;
};

/// Copying matrices from an array of pointers costs more than wgmma gains, unless each element is used many times.
/// And a huge copy may not fit beside its original, least of all one that the caller has not asked for.
bool favours_predicated_loads(const gemm::detail::Problem& problem, Precision precision) {
  const size_t largest_copy = size_t{precision == problem.options.precision ? 16U : 2U} << 30;
  const bool scattered = problem.a.pointers != nullptr || problem.b.pointers != nullptr;
  if (scattered && std::min(problem.d.rows, problem.d.cols) <= 256) return true;
  const gemm::detail::Repacking copies(problem, gemm::detail::spec_of(problem, {.precision = precision}));
  return !copies.check().ok() || copies.bytes() > largest_copy;
}

/// The precision of the problem's kernels on the tensor cores.
Precision on_tensor_cores(const gemm::detail::Problem& problem) {
  const Precision asked = problem.options.precision;
  return asked == Precision::full && gemm::detail::suits(Precision::f32x3, problem.a.type) ? Precision::f32x3 : asked;
}

/// For f32 and c64 at Precision::full, where wgmma does not suit.
Family exact_family(const DeviceInfo& device, bool splits) {
  // On an H100 the f64 tensor cores beat the split without wgmma, whose conversions hold up mma.sync.
  if (device.capability == 90 && has_fast_doubles(device)) return {Backend::ampere, Precision::full};
  return splits ? Family{Backend::ampere, Precision::f32x3} : Family{Backend::cuda_cores, Precision::full};
}

/// Whether the Hopper kernel is worth weighing for a problem of any type but FP8.
bool suits_hopper(const gemm::detail::Problem& problem, const DeviceInfo& device, Precision precision) {
  const int size = size_of(problem.a.type);
  if (device.capability != 90) return false;
  if (problem.grouping() == Grouping::depth && (size != 2 || problem.depth() < 256)) return false;
  if (size > 4 && (problem.grouping() != Grouping::none || problem.gated())) return false;
  return problem.options.batch_invariant ? size <= 4 : !favours_predicated_loads(problem, precision);
}

/// Those whose candidates compete. Under batch_invariant there is only one, since they give different bits.
std::vector<Family> families_for(const gemm::detail::Problem& problem, const DeviceInfo& device) {
  const DataType type = problem.a.type;
  const Precision asked = problem.options.precision;
  const Precision precision = on_tensor_cores(problem);
  const bool invariant = problem.options.batch_invariant;
  if (asked == Precision::f16_sums) return {{Backend::half2, asked}};
  if (is_fp8(type)) return {{device.capability == 90 ? Backend::hopper : Backend::ampere, asked}};
  if (device.capability < 80 && type == DataType::f16) return {{Backend::volta, asked}};

  std::vector<Family> families;
  const bool batches =
      problem.d.batch_count > 1 && problem.grouping() == Grouping::none && !problem.packed() && !invariant;
  if (batches) families.push_back({Backend::batched, asked == Precision::tf32 ? asked : Precision::full});
  if (asked == Precision::fma) {
    families.push_back({Backend::cuda_cores, Precision::full});
    return families;
  }
  // Only GPUs for data centres do six products in bf16 sooner than one in f32. A group may have any part of K.
  const bool worth_it = precision == asked || gemm::detail::is_one_of(device.capability, 80, 90, 100, 103);
  const bool splits = worth_it && problem.depth() >= kLeastSplitDepth && problem.grouping() != Grouping::depth;
  const bool hopper = (precision != Precision::f32x3 || splits) && suits_hopper(problem, device, precision);
  if (hopper) families.push_back({Backend::hopper, precision});
  // For elements of 16 bits or fewer it hardly ever needs a copy, and nothing else comes near it.
  if (hopper && (invariant || (size_of(type) <= 2 && !batches))) return families;
  if (precision != asked || (asked == Precision::f32x3 && device.capability >= 80)) {
    families.push_back(exact_family(device, splits));
  } else {
    families.push_back({Backend::ampere, precision});
  }
  return families;
}

/// What the caller's choice of a back end stands for.
Family family_of(const gemm::detail::Problem& problem, Backend backend) {
  const Precision asked = problem.options.precision;
  if (backend == Backend::hopper) return {backend, on_tensor_cores(problem)};
  return {backend, asked == Precision::fma && backend != Backend::ampere ? Precision::full : asked};
}

/// What the planner asks of a back end.
template <class Of>
struct Planning;

template <>
struct Planning<gemm::detail::HopperBackend> {
  static std::vector<Config> candidates(const gemm::detail::Problem& problem, Family family) {
    return hopper_candidates(problem, family.precision);
  }

  /// For when no candidate is possible.
  static std::span<const Config> fallbacks(const gemm::detail::Problem& problem) { return last_resorts(problem); }

  /// The candidates are written for 16-bit elements, and to multiply their own tile.
  static void adapt(Config& config, const gemm::detail::Problem& problem) {
    config.tile.k = config.tile.k * 2 / size_of(problem.a.type);
    if (problem.gated()) (config.swap ? config.tile.m : config.tile.n) /= 2;
  }
};

/// Whether a vector of 16 bytes can be copied from everywhere in a matrix but the end of K.
bool has_whole_vectors(const AnyConstView& view, Order along_k) {
  const Order order = detail::order_of(view);
  const int64_t length = order == Order::row_major ? view.cols : view.rows;
  const bool starts = view.pointers != nullptr ? detail::has_aligned_strides(view, order) : tma_reaches(view, order);
  return starts && (order == along_k || length * size_of(view.type) % 16 == 0);
}

template <>
struct Planning<gemm::detail::MultistageBackend> {
  static std::vector<Config> candidates(const gemm::detail::Problem& problem, Family family) {
    return product_candidates(family.backend, problem.a.type, family.precision);
  }

  static std::span<const Config> fallbacks(const gemm::detail::Problem& /*problem*/) { return {}; }

  static void adapt(Config& config, const gemm::detail::Problem& problem) {
    const bool aligned = problem.depth() == 0 || (has_whole_vectors(problem.a, Order::row_major) &&
                                                  has_whole_vectors(problem.b, Order::column_major));
    config.unaligned = !aligned && tile::detail::elements_reach(problem.a) && tile::detail::elements_reach(problem.b) &&
                       gemm::detail::MultistageTraits::is_async(config) &&
                       gemm::detail::is_one_of(size_of(problem.a.type), 4, 8);
  }
};

template <>
struct Planning<gemm::detail::BatchedBackend> : Planning<gemm::detail::MultistageBackend> {
  static void adapt(Config& /*config*/, const gemm::detail::Problem& /*problem*/) {}
};

/// The candidates are written for a row-major D.
Config oriented(Config config, const gemm::detail::Problem& problem, Precision precision) {
  // A swap reorders the terms of an imaginary part, and a D of one row may count as having either order.
  const bool may_swap = !is_complex(problem.a.type) || !problem.options.batch_invariant;
  const bool keeps_sides = problem.packed() || problem.groups_rows();
  if (may_swap && !keeps_sides && detail::order_of(problem.d) == Order::column_major) config.swap = !config.swap;
  config.precision = precision;
  return config;
}

/// The most sums that a warp can have for FP8 by mma.sync, without a spill. Only Ada and sm_120 have the instruction
/// itself. For the others ptxas converts the operands to f16, which takes registers, as transposing them does.
int most_fp8_sums(const gemm::detail::Spec& spec, const DeviceInfo& device) {
  if (device.capability != 89 && device.capability < 120) return 32 * 32;
  return spec.a.order == Order::row_major && spec.b.order == Order::column_major ? 64 * 64 : 64 * 32;
}

Status check_fp8_registers(const gemm::detail::Spec& spec, const DeviceInfo& device) {
  if (!is_fp8(spec.a.type) || spec.config.backend != Backend::ampere) return {};
  const gemm::Extent warp = gemm::detail::MultistageTraits(spec).warp_tile();
  if (spec.halves() * warp.m * warp.n <= most_fp8_sums(spec, device)) return {};
  return Status::error(StatusCode::unsupported, "FP8 on Backend::ampere leaves a warp of sm_%d registers for %d sums",
                       device.capability, most_fp8_sums(spec, device));
}

Status check_candidate(const gemm::detail::Problem& problem, const Config& config, const DeviceInfo& device) {
  const gemm::detail::Spec spec = gemm::detail::spec_of(problem, config);
  KUKRI_TRY(gemm::detail::check(spec));
  KUKRI_TRY(check_fits(gemm::detail::launch_of(spec), device));
  KUKRI_TRY(check_fp8_registers(spec, device));
  KUKRI_TRY(gemm::detail::check_decomposition(problem, config, device));
  if (problem.reduces()) KUKRI_TRY(check_runs(problem, config, gemm::detail::bind_operands(problem.options)));
  return splits_b(spec) && !problem.empty() ? gemm::detail::Repacking(problem, spec).check() : Status{};
}

/// The values of tile.n that are worth an estimate: the widest that wastes no columns, and the two whose waves waste
/// the least time.
std::vector<int> widths_for(const gemm::detail::Problem& problem, Config config, const DeviceInfo& device) {
  if (config.widest == 0 || problem.empty()) return {config.tile.n};
  if (problem.reduces() && needs_whole_runs(problem, config, gemm::detail::bind_operands(problem.options)))
    return {config.widest};
  constexpr int kColumnsPerWave = 24;  // What a wave costs by itself.
  const int step = size_of(problem.a.type) == 1 || size_of(problem.d.type) == 1 ? 16 : 8;
  const int narrowest = config.widest - 64 + step;
  const int cols = gemm::detail::extent_of(problem, config).n;
  const int wave = clusters_at_once(Decomposition(problem, config, device), config, device);
  std::vector<std::pair<int64_t, int>> by_time;
  for (int most = config.widest; most >= narrowest; most = config.tile.n - step) {
    const int across = ceil_div(cols, most * config.cluster.n) * config.cluster.n;
    config.tile.n = std::max(round_up(ceil_div(cols, across), step), narrowest);
    const int64_t waves = ceil_div<int64_t>(gemm::detail::count_tiles(problem, config), wave);
    by_time.emplace_back(waves * (config.tile.n + kColumnsPerWave), config.tile.n);
  }
  std::sort(by_time.begin() + 1, by_time.end());
  std::vector<int> widths;
  for (size_t i = 0; i < std::min<size_t>(by_time.size(), 3); ++i) widths.push_back(by_time[i].second);
  return widths;
}

void rank_family(const gemm::detail::Problem& problem, const DeviceInfo& device, Family family,
                 std::vector<Ranked>& ranked, Status& refusal) {
  gemm::detail::with_backend(family.backend, [&]<class Of>(Of /*backend*/) {
    const auto add = [&](std::span<const Config> configs) {
      for (const Config& listed : configs) {
        Config config = oriented(listed, problem, family.precision);
        Planning<Of>::adapt(config, problem);
        if (problem.options.batch_invariant && (config.cluster.k > 1 || config.warps.k > 1)) continue;
        if (Status status = check_candidate(problem, config, device); !status.ok()) {
          refusal = std::move(status);
          continue;
        }
        for (const int width : widths_for(problem, config, device)) {
          config.tile.n = width;
          config.slices = 1;
          for (const int slices : problem.empty() ? std::vector{1} : slice_counts(problem, config, device)) {
            config.slices = slices;
            const Estimate estimate = problem.empty() ? Estimate{} : estimate_any(problem, config, device);
            ranked.push_back({estimate.microseconds, config, estimate});
          }
        }
      }
    };
    const size_t before = ranked.size();
    add(Planning<Of>::candidates(problem, family));
    if (ranked.size() == before) add(Planning<Of>::fallbacks(problem));
  });
}

std::vector<Ranked> rank(const gemm::detail::Problem& problem, const DeviceInfo& device, std::optional<Backend> backend,
                         Status& refusal) {
  std::vector<Ranked> ranked;
  for (const Family family : backend ? std::vector{family_of(problem, *backend)} : families_for(problem, device)) {
    rank_family(problem, device, family, ranked, refusal);
  }
  if (ranked.empty() || problem.empty()) return ranked;
  const double range = kCorrectedRange * std::ranges::min(ranked, {}, &Ranked::cost).cost;
  for (auto& [cost, config, estimate] : ranked)
    cost = cost <= range ? corrected_time(problem, config, device, estimate) : cost * kLargestCorrection;
  return ranked;
}

}  // namespace

Config listed_config(const gemm::detail::Problem& problem, const DeviceInfo& device) {
  // The products' depths differ, so none is split unless it asks for that.
  const Precision asked = problem.options.precision;
  const bool by_fma =
      gemm::detail::suits(Precision::fma, problem.a.type) && (asked == Precision::full || asked == Precision::fma);
  Backend backend = device.capability < 80 && problem.a.type == DataType::f16 ? Backend::volta : Backend::ampere;
  if (by_fma) backend = Backend::cuda_cores;
  if (asked == Precision::f16_sums) backend = Backend::half2;
  Config config = candidate_kernels(backend, problem.a.type).back();
  config.precision = asked;
  return config;
}

std::vector<int> slice_counts(const gemm::detail::Problem& problem, const Config& config, const DeviceInfo& device) {
  std::vector<int> counts{1};
  const Decomposition decomposition(problem, config, device);
  const int left = decomposition.tiles % decomposition.wave;
  // The largest tile of these has no registers to spare.
  if (gemm::detail::is_one_of(config.backend, Backend::volta, Backend::half2) &&
      config.tile.m * config.tile.n > 64 * 128)
    return counts;
  const bool one_k = problem.grouping() == Grouping::none && problem.mode.square == 0;
  if (config.cluster.k > 1 || problem.options.batch_invariant || !one_k || config.backend == Backend::batched ||
      left == 0 || (config.backend == Backend::hopper && problem.reduces()))
    return counts;
  const int most = std::min({clusters_at_once(decomposition, config, device) / left, decomposition.steps / 2, 256});
  if (most >= 2) counts.push_back(most);
  if (most >= 4) counts.push_back(most / 2);
  // Two blocks on an SM fill each other's gaps.
  const int twice = std::min({2 * decomposition.wave / left, decomposition.steps / 4, 256});
  if (config.backend != Backend::hopper && twice > std::max(most, 1)) counts.push_back(twice);
  if (decomposition.wave % left != 0 && int64_t{left} * decomposition.steps >= int64_t{4} * decomposition.wave)
    counts.push_back(gemm::kStreamK);
  return counts;
}

Status choose_config(const gemm::detail::Problem& problem, const DeviceInfo& device, Config& config,
                     std::optional<Backend> backend) {
  if (is_fp8(problem.a.type) && !arch::runs_on(arch::Target::sm_89, device.capability)) {
    return Status::error(StatusCode::wrong_target,
                         "A is %s: FP8 needs an sm_89 GPU or a later one, and this one is sm_%d",
                         name_of(problem.a.type), device.capability);
  }
  Status refusal;
  const std::vector<Ranked> ranked = rank(problem, device, backend, refusal);
  if (ranked.empty()) return refusal;
  config = std::ranges::min(ranked, {}, &Ranked::cost).config;
  return {};
}

std::vector<TimedConfig> timed_configs(const gemm::detail::Problem& problem, const DeviceInfo& device,
                                       std::optional<Backend> backend) {
  Status refusal;
  std::vector<Ranked> ranked = rank(problem, device, backend, refusal);
  std::ranges::stable_sort(ranked, {}, &Ranked::cost);
  std::vector<TimedConfig> configs(ranked.size());
  std::ranges::transform(ranked, configs.begin(),
                         [](const Ranked& each) { return TimedConfig{each.config, each.cost}; });
  return configs;
}

std::vector<Config> candidate_configs(const gemm::detail::Problem& problem, const DeviceInfo& device,
                                      std::optional<Backend> backend) {
  const std::vector<TimedConfig> timed = timed_configs(problem, device, backend);
  std::vector<Config> configs(timed.size());
  std::ranges::transform(timed, configs.begin(), &TimedConfig::config);
  return configs;
}

}  // namespace kukri::runtime
