// Which kernel runs a convolution.
#include <algorithm>

#include <kukri/conv/launch.hpp>

#include "runtime/ops/conv/convolve.hpp"
#include "runtime/ops/conv/implicit_gemm.hpp"
#include "runtime/ops/gemm/candidates.hpp"
#include "runtime/ops/gemm/cost_model.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::runtime {
namespace {

using conv::detail::Lowering;
using gemm::Backend;
using gemm::Config;

constexpr auto kPingpong = gemm::Schedule::pingpong;

// The pixels run along M, and D often has few columns.
constexpr Config kHopperConv[] = {
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {192, 192, 64}, .cluster = {2, 1}},
    {.tile = {256, 160, 64}, .cluster = {1, 2}},
    {.tile = {256, 128, 64}, .cluster = {2, 1}},
    {.tile = {192, 128, 64}, .cluster = {1, 2}},
    {.tile = {128, 128, 64}},
    {.tile = {192, 96, 64}},
    {.tile = {256, 64, 64}, .cluster = {2, 1}},
    {.tile = {128, 64, 64}, .schedule = kPingpong},
    {.tile = {64, 64, 64}},
    {.tile = {256, 32, 64}},
    {.tile = {64, 32, 64}},
    {.tile = {256, 8, 64}},
};

// The taps and channels run along M, and the pixels along a K that is nearly always cut into slices.
constexpr Config kHopperWeightGradient[] = {
    {.tile = {128, 256, 64}, .cluster = {2, 1}},
    {.tile = {192, 192, 64}},
    {.tile = {192, 160, 64}, .cluster = {1, 2}},
    {.tile = {192, 128, 64}},
    {.tile = {192, 128, 64}, .cluster = {1, 2}},
    {.tile = {128, 128, 64}, .cluster = {1, 2}},
    {.tile = {256, 64, 64}},
    {.tile = {192, 64, 64}},
    {.tile = {192, 64, 64}, .cluster = {3, 1}},
    {.tile = {64, 64, 128}},
    {.tile = {128, 32, 128}},
};

/// Few blocks ask for the same line of the images at once, and L2 then delivers less than it does for a GEMM. The
/// values are set by hand, with the results of the `conv` suite in view.
constexpr CostModel kModel{.l2_rate = 9e6, .straddled_sm = 1.1, .straddled_l2 = 1.2};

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
/// saves a fifth of the columns.
gemm::Config adapted_to_taps(gemm::Config config, const conv::detail::Problem& problem) {
  config.precision = problem.options.precision;
  const int size = size_of(problem.a.type);
  const bool tma = gemm::detail::capabilities_of(config.backend).tma;
  if (tma) config.tile.k = config.tile.k * 2 / size;
  const bool halves = tma || (config.backend == Backend::ampere && size == 2);
  if (!halves || problem.pass == Pass::weight_gradient || config.tile.k * size != 128) return config;
  const int64_t channels = Lowering(problem, config).im2col.channels;
  if (5 * round_up<int64_t>(channels, config.tile.k / 2) <= 4 * round_up<int64_t>(channels, config.tile.k)) {
    config.tile.k /= 2;
  }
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
    gemm::Config config = adapted_to_taps(listed, problem);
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
                     const AnyConstTensor& images = problem.a;
                     const double repeats =
                         static_cast<double>(product.a.rows * product.a.cols) * static_cast<double>(lowering.groups) /
                         static_cast<double>(std::max<int64_t>(images.count * images.pixels() * images.channels, 1));
                     for (const int slices : whole ? std::vector{1} : slice_counts(product, config, device)) {
                       config.slices = slices;
                       ranked.push_back({estimate(product, config, device, kModel, repeats).microseconds,
                                         {ConvAlgorithm::implicit, config}});
                     }
                     return Status{};
                   });
    if (!status.ok()) refusal = std::move(status);
  }
}

std::vector<ConvConfig> rank_plans(const conv::detail::Problem& problem, const DeviceInfo& device,
                                   std::optional<Backend> backend, bool all, Status& refusal) {
  std::vector<ConvConfig> plans;
  if (const std::optional<gemm::detail::Problem> plain = plain_product(problem); plain && !backend) {
    for (const gemm::Config& config : candidate_configs(*plain, device))
      plans.push_back({ConvAlgorithm::plain, config});
  } else if (has_narrow_groups(problem) && !backend) {
    plans.push_back({ConvAlgorithm::direct});
  }
  if (!plans.empty() && !all) return plans;
  std::vector<RankedPlan> ranked;
  for (const Backend each : backend ? std::vector{*backend} : backends_for(problem, device)) {
    if (ranked.empty()) rank_tiles(problem, device, each, ranked, refusal);
  }
  std::ranges::stable_sort(ranked, {}, &RankedPlan::cost);
  for (const RankedPlan& each : ranked) plans.push_back(each.plan);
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
