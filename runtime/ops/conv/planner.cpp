// Which kernel runs a convolution.
#include <algorithm>

#include <kukri/conv/plane_launch.hpp>

#include "runtime/ops/conv/cost_model.hpp"
#include "runtime/ops/conv/halo_candidates.hpp"
#include "runtime/ops/conv/implicit_gemm.hpp"
#include "runtime/ops/gemm/candidates.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::runtime {
namespace {

using conv::detail::Lowering;
using gemm::Backend;
using gemm::Config;

constexpr size_t kHaloCandidates = 200;
constexpr auto kPingpong = gemm::Schedule::pingpong;

// In both lists, tile.n is the most that a kernel may have: see fitted_to_columns(). Here the pixels run along M.
constexpr Config kHopperConv[] = {
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {128, 256, 64}},
    {.tile = {192, 192, 64}, .cluster = {2, 1}},
    {.tile = {192, 192, 64}},
    {.tile = {256, 160, 64}, .cluster = {1, 2}},
    {.tile = {256, 160, 64}, .cluster = {2, 1}},
    {.tile = {192, 128, 64}, .cluster = {1, 2}},
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {128, 128, 64}, .schedule = kPingpong},
    {.tile = {256, 96, 64}, .schedule = kPingpong},
    {.tile = {128, 128, 64}},
    {.tile = {128, 128, 64}, .cluster = {1, 1, 2}},
    {.tile = {128, 64, 64}},
    {.tile = {64, 128, 64}},
    {.tile = {64, 64, 64}},
    {.tile = {64, 64, 64}, .cluster = {1, 1, 2}},
    {.tile = {64, 32, 64}},
};

// The taps and channels run along M, and the pixels along a K that is nearly always cut into slices.
constexpr Config kHopperWeightGradient[] = {
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {128, 256, 64}},
    {.tile = {128, 256, 64}, .cluster = {1, 2}},
    {.tile = {192, 192, 64}},
    {.tile = {192, 192, 64}, .cluster = {2, 1}},
    {.tile = {192, 192, 64}, .cluster = {1, 2}},
    {.tile = {128, 192, 64}, .cluster = {2, 1}, .schedule = kPingpong},
    {.tile = {256, 128, 64}, .cluster = {1, 2}},
    {.tile = {192, 128, 64}},
    {.tile = {128, 128, 64}},
    {.tile = {128, 128, 64}, .cluster = {1, 1, 2}},
    {.tile = {256, 64, 64}},
    {.tile = {64, 128, 128}},
    {.tile = {64, 64, 128}},
    {.tile = {64, 64, 128}, .cluster = {1, 1, 4}},
};

struct RankedPlan {
  double cost;
  ConvConfig plan;
};

/// Tiles waste most of their work on a group with few products, and the CUDA cores are soon done with it.
bool has_narrow_groups(const conv::detail::Problem& problem) {
  const AnyConstTensor w = problem.w();
  const int64_t groups = problem.convolution.groups;
  return problem.sums() && groups > 1 && w.channels * (w.count / groups) <= 64;
}

/// In the order in which they are tried.
std::vector<Backend> backends_for(const conv::detail::Problem& problem, const DeviceInfo& device) {
  const DataType type = problem.a.type;
  if (type == DataType::f32 && gemm::detail::is_one_of(problem.options.precision, Precision::full, Precision::fma))
    return {Backend::cuda_cores};
  if (device.capability == 90) return {Backend::hopper, Backend::ampere};
  return {device.capability >= 80 || type != DataType::f16 ? Backend::ampere : Backend::volta};
}

/// The Hopper candidates are written for 16-bit elements. A step stays inside one tap, so it is halved where that
/// saves a sixth of the columns.
gemm::Config adapted_to_taps(gemm::Config config, const conv::detail::Problem& problem) {
  config.precision = problem.options.precision;
  const int size = size_of(problem.a.type);
  const bool tma = gemm::detail::capabilities_of(config.backend).tma;
  if (tma) config.tile.k = config.tile.k * 2 / size;
  const bool halves = tma || (config.backend == Backend::ampere && size == 2);
  if (!halves || problem.pass == Pass::weight_gradient || config.tile.k * size != 128) return config;
  const int64_t channels = Lowering(problem, config).im2col.channels;
  if (6 * round_up<int64_t>(channels, config.tile.k / 2) <= 5 * round_up<int64_t>(channels, config.tile.k)) {
    config.tile.k /= 2;
  }
  return config;
}

/// With tiles that share a group's columns evenly. A B that lies along N comes in panels, and narrow ones load slowly.
gemm::Config fitted_to_columns(gemm::Config config, const conv::detail::Problem& problem) {
  const int64_t cols = problem.cols() / problem.convolution.groups;
  const int64_t each = ceil_div(cols, round_up<int64_t>(ceil_div<int64_t>(cols, config.tile.n), config.cluster.n));
  const bool along_k = conv::detail::spec_for(problem.pass, config, problem.a.type, problem.d.type, false).b.order ==
                       Order::column_major;
  config.tile.n = static_cast<int>(round_up<int64_t>(each, each <= 16 || (along_k && each <= 80) ? 16 : 32));
  return config;
}

/// Products, loads and barriers for the busiest SM, in products. It only ranks the tiles of one back end.
double multistage_cost(const gemm::detail::Problem& product, const gemm::Config& config, const DeviceInfo& device) {
  const gemm::detail::Decomposition decomposition(product, config, device);
  const auto [m, n, k] = config.tile;
  return 1.0 * ceil_div(decomposition.tiles, decomposition.wave) * (decomposition.steps + 1) * (k + 2) *
         ((m * n) + (32 * (m + n)));
}

/// Only slices give a few tiles of a deep K to all SMs, which each hold several of these blocks.
int multistage_slices(const gemm::detail::Problem& product, const gemm::Config& config, const DeviceInfo& device) {
  const gemm::detail::Decomposition decomposition(product, config, device);
  if (product.options.batch_invariant || decomposition.tiles >= decomposition.wave) return 1;
  return std::clamp(std::min(2 * decomposition.wave / decomposition.tiles, decomposition.steps / 8), 1, 256);
}

void rank_tiles(const conv::detail::Problem& problem, const DeviceInfo& device, Backend backend,
                std::vector<RankedPlan>& ranked, Status& refusal) {
  const bool hopper = backend == Backend::hopper;
  const bool weights = problem.pass == Pass::weight_gradient;
  for (const gemm::Config& listed : hopper ? (weights ? std::span<const Config>(kHopperWeightGradient) : kHopperConv)
                                           : candidate_kernels(backend, problem.a.type)) {
    gemm::Config config = adapted_to_taps(hopper ? fitted_to_columns(listed, problem) : listed, problem);
    if (std::ranges::count(ranked, config, [](const RankedPlan& each) { return each.plan.kernel; }) > 0) continue;
    if (hopper && config.cluster.n > 1 && problem.cols() / problem.convolution.groups <= 64) continue;
    if (problem.options.batch_invariant && !weights && config.cluster.k > 1) continue;
    Status status =
        with_tiles(problem, config, device,
                   [&](Lowering& lowering, const gemm::detail::Spec&, const gemm::detail::Problem& product) {
                     const bool whole = lowering.im2col.has_phases();
                     if (!hopper) {
                       if (!whole) config.slices = multistage_slices(product, config, device);
                       ranked.push_back({multistage_cost(product, config, device), {ConvAlgorithm::implicit, config}});
                       return Status{};
                     }
                     for (const int slices : whole ? std::vector{1} : slice_counts(product, config, device)) {
                       config.slices = slices;
                       ranked.push_back(
                           {estimate_implicit(problem, lowering, product, config, device, implicit_model(problem.pass)),
                            {ConvAlgorithm::implicit, config}});
                     }
                     return Status{};
                   });
    if (!status.ok()) refusal = std::move(status);
  }
}

/// Wider layers have enough work for a GEMM's tile, whose wgmma is the faster.
bool suits_halo(const conv::detail::Problem& problem, const DeviceInfo& device) {
  if (!problem.sums() || device.capability < 80) return false;
  const conv::detail::Bundles bundles(problem);
  return bundles.count > 0 && std::min(bundles.inputs, bundles.outputs) <= 12 && bundles.inputs <= 16;
}

/// The best `most`.
void rank_halos(const conv::detail::Problem& problem, const DeviceInfo& device, size_t most,
                std::vector<RankedPlan>& ranked) {
  const Lowering lowering(problem, conv::detail::Narrow::halo);
  if (!lowering.check().ok()) return;
  for (const conv::detail::HaloConfig& config : halo_candidates(problem, lowering)) {
    const conv::detail::HaloDivision division(problem, lowering, config, device);
    if (division.fits())
      ranked.push_back({estimate_halo(problem, lowering, division, device, halo_model(problem.pass)),
                        {ConvAlgorithm::halo, {}, config}});
  }
  std::ranges::stable_sort(ranked, {}, &RankedPlan::cost);
  ranked.resize(std::min(ranked.size(), most));
}

std::vector<ConvConfig> rank_plans(const conv::detail::Problem& problem, const DeviceInfo& device,
                                   std::optional<Backend> backend, bool all, Status& refusal) {
  std::vector<ConvConfig> plans;
  std::vector<RankedPlan> ranked;
  const auto add_ranked = [&] {
    std::ranges::stable_sort(ranked, {}, &RankedPlan::cost);
    for (const RankedPlan& each : std::exchange(ranked, {})) plans.push_back(each.plan);
  };
  const std::optional<gemm::detail::Problem> plain = backend ? std::nullopt : plain_product(problem);
  if (plain) {
    for (const gemm::Config& config : candidate_configs(*plain, device))
      plans.push_back({ConvAlgorithm::plain, config});
  }
  // Only Hopper's tiles have times to compare with. And the number of images must not choose between algorithms whose
  // bits differ.
  const bool competes = device.capability == 90 && !problem.options.batch_invariant && !has_narrow_groups(problem);
  const bool planes = !backend && problem.sums() && conv::detail::lies_in_planes(problem);
  if (planes) plans.push_back({ConvAlgorithm::direct});
  if (!plans.empty() && !all) return plans;
  if (!backend && suits_halo(problem, device) && (competes || problem.convolution.groups > 1)) {
    rank_halos(problem, device, all ? kHaloCandidates : 1, ranked);
    if (!competes) add_ranked();
  }
  if (!backend && !planes && has_narrow_groups(problem)) plans.push_back({ConvAlgorithm::direct});
  if (!plans.empty() && !all) return plans;
  const size_t halos = ranked.size();
  for (const Backend each : backend ? std::vector{*backend} : backends_for(problem, device)) {
    if (ranked.size() == halos) rank_tiles(problem, device, each, ranked, refusal);
  }
  add_ranked();
  return plans;
}

}  // namespace

Status Convolve::choose(const Problem& problem, const DeviceInfo& target, Config& config) {
  if (const std::optional<gemm::detail::Problem> plain = plain_product(problem)) {
    config.algorithm = ConvAlgorithm::plain;
    return runtime::choose<Matmul>(*plain, target, config.kernel);
  }
  Status refusal;
  const std::vector<ConvConfig> configs = rank_plans(problem, target, {}, false, refusal);
  if (configs.empty()) return refusal;
  config = configs.front();
  return {};
}

std::vector<ConvConfig> Convolve::candidates(const Problem& problem, const DeviceInfo& target,
                                             std::optional<Backend> backend) {
  Status refusal;
  return rank_plans(problem, target, backend, true, refusal);
}

}  // namespace kukri::runtime
