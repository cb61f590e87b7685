#include "runtime/ops/gemm/multistage_cost.hpp"

#include <algorithm>
#include <cmath>

#include <kukri/gemm/launch.hpp>

namespace kukri::runtime {
namespace {

constexpr double kClocks = 1800;  ///< In a microsecond.

// As bench/planner/fit_planner.cpp prints it: tf32 and f32 for an H100, and the others for an H200.
// clang-format off
constexpr MultistageModel kModels[] = {
    {0.442, 0.567, 1.91, 86, 22.4, 2.42e+03, 0.0725, 67.8, 1.34, 1, 530, 2.01e+03, 108, 0.6, 0.15, 1.5, 0.0984, 3.46e+06, 1.1e+05, 1.32e+07, 1, 0.847, 1.57, 0.0764, 2.94, 1.43, 0.735, 25.8, 37, 132, 206, 640, 1.07, 0.775, 0.959, 1.76, 1.14, 1.54, 0.3, 3, 0.5, 9e+06, 0.766, 0.477, 64},  // narrow
    {1.93, 1.75, 2.5, 43.5, 120, 187, 2.89, 42, 0.197, 0.326, 215, 281, 151, 0.6, 0.15, 1.01, 0.454, 2.7e+06, 1.35e+05, 6.52e+06, 1, 1.89, 4.05, 0.093, 1.2, 2.5, 1.2, 10, 40, 60, 60, 300, 3, 1.08, 0.0655, 0.609, 0.852, 0.657, 0.3, 3, 0.5, 9e+06, 0.618, 0.665, 46.4},  // tf32
    {1.37, 1.19, 27, 38.4, 182, 330, 0.816, 66.3, 0.17, 0.814, 850, 1.03e+03, 1.51e+03, 0.6, 0.15, 1.35, 0.445, 5.99e+06, 1.52e+05, 5.24e+06, 1.58, 2.79, 4, 0.467, 2.06, 4.37, 0.333, 153, 115, 136, 428, 468, 2.11, 1.17, 0.15, 0.0787, 0.848, 0.744, 0.3, 3, 0.5, 9e+06, 1.47, 0.803, 25.3},  // f32
    {1.34, 0.26, 153, 41.1, 50.7, 314, 0.596, 31.4, 0.0834, 1.1, 343, 232, 2.06e+03, 0.6, 0.15, 1.33, 0.605, 1e+06, 1.51e+05, 1.32e+07, 0.719, 1.22, 3.15, 0.125, 1.2, 2.5, 1.2, 10, 40, 60, 400, 300, 3, 1.08, 0.18, 0.0693, 0.869, 1.02, 0.501, 3, 0.5, 9e+06, 1.94, 0.851, 48.7},  // c64
    {0.832, 0.125, 19.8, 43, 51.5, 83.8, 1.73, 115, 1.17, 0.394, 1.01e+03, 1.39e+03, 227, 0.853, 0.173, 0.754, 0.909, 2.44e+06, 1.24e+05, 8.05e+06, 1, 1.94, 1.66, 0.26, 2.83, 3.32, 0.233, 99.2, 151, 140, 27.1, 718, 2.68, 0.871, 1.44, 1.23, 1.27, 1.07, 1.71, 2.34, 0.043, 9.49e+06, 0.265, 1.05, 74.3},  // f64
    {1.61, 0.16, 137, 286, 92.9, 160, 0.269, 39.2, 0.046, 0.804, 5.6e+03, 862, 3.96e+03, 1.34, 0.168, 0.856, 2.55, 2.19e+06, 3.02e+05, 1.55e+07, 0.709, 1.3, 1.66, 0.259, 1.2, 2.5, 1.2, 10, 40, 60, 400, 300, 3, 0.886, 1.34, 2.29, 1.35, 1, 1.38, 19.1, 0.0608, 9.91e+06, 0.572, 0.476, 64},  // c128
    {1.58, 0.6, 43.9, 119, 64.1, 106, 2.46, 51.2, 0.237, 0.352, 181, 790, 73.2, 0.6, 0.15, 0.991, 0.189, 9.8e+05, 1.79e+05, 8.11e+06, 0.385, 1.5, 1.49, 0.138, 1.2, 2.5, 1.2, 10, 40, 60, 200, 300, 3, 1, 0.3, 1, 1, 1, 0.3, 3, 0.5, 9e+06, 0.61, 0.911, 42.1},  // fma
    {1.53, 0.232, 4.25, 428, 10.3, 235, 1.44, 71.2, 0.112, 1.03, 266, 373, 845, 0.6, 0.15, 1.86, 0.0923, 9.34e+05, 1.85e+05, 1.5e+07, 0.265, 1.53, 4.39, 0.0798, 1.2, 2.5, 1.2, 10, 40, 60, 60, 300, 3, 1, 0.3, 1, 1, 1, 0.3, 3, 0.5, 9e+06, 4.22, 0.647, 34.4},  // split
};
// clang-format on

double soft_maximum(std::initializer_list<double> times, double sharpness) {
  double sum = 0;
  for (const double time : times) sum += std::pow(time, sharpness);
  return std::pow(sum, 1 / sharpness);
}

/// What the kernels' estimates share.
class Product {
 public:
  Product(const gemm::detail::Problem& given, const gemm::Config& config, const DeviceInfo& gpu,
          const MultistageModel& fitted)
      : problem(given),
        device(gpu),
        model(fitted),
        spec(gemm::detail::spec_of(given, config)),
        decomposition(expected_decomposition(given, config, gpu)),
        sms(detail::usable_sms(gpu, given.options.max_sms)),
        aligned_d(tma_reaches(given.d, detail::order_of(given.d))) {}

  /// How many blocks share an SM.
  [[nodiscard]] double occupancy(const arch::Launch& launch, int registers) const {
    const int by_memory = (device.shared_bytes + 1024) / (launch.shared_bytes + 1024);
    return std::max(std::min(by_memory, 65536 / (launch.threads * std::min(round_up(registers, 8), 256))), 1);
  }

  [[nodiscard]] double memory_time() const {
    const double written = distinct_bytes(problem.d) * (problem.mode.lower ? 0.5 : 1) * (problem.reads_c() ? 2 : 1);
    const double read = problem.depth() > 0 ? distinct_bytes(problem.a) + bytes_of_b(problem) : 0;
    return (read + (written * (aligned_d ? 1 : model.unaligned_store))) /
           (std::min(model.memory_share, 1.0) * 1e3 * std::max(device.memory_gb_per_s, 1));
  }

  [[nodiscard]] double split_k_time() const {
    const gemm::detail::StreamK& stream_k = decomposition.stream_k;
    if (stream_k.tiles() == 0) return 0;
    const double slices = stream_k.shares() % stream_k.tiles() == 0 ? stream_k.shares() : stream_k.partials();
    const double bytes = slices * static_cast<double>(gemm::detail::partial_bytes(problem, spec.config));
    return model.split_k_reduce + (model.slice_batch * slices / stream_k.tiles() / 8) +
           (bytes / model.slice_rate * (1 + (model.slice_crowding * bytes / device.l2_bytes)));
  }
  /// What the steps of all the shares of stream-K load, in steps of whole tiles.
  [[nodiscard]] double shared_steps(double each) const {
    const gemm::detail::StreamK& stream_k = decomposition.stream_k;
    if (stream_k.tiles() == 0) return 0;
    return stream_k.shares() * each * (stream_k.shares() % stream_k.tiles() == 0 ? 1 : 1 + model.scattered);
  }

  /// Clocks for 1024 multiply-adds.
  [[nodiscard]] double product_clocks() const {
    const bool doubles = problem.a.type == DataType::f64 || problem.a.type == DataType::c128;
    const bool slow = doubles && !has_fast_doubles(device);
    return model.product * (slow ? 64 : 1) * parts() * parts();
  }
  /// Whether narrow elements are unaligned, and stay so.
  [[nodiscard]] bool loads_elements() const {
    return size_of(problem.a.type) <= 2 && has_unaligned_operand(problem) &&
           !gemm::detail::Repacking(problem, spec).needs_repack();
  }
  /// 2 for c64, where it shares the model of f32.
  [[nodiscard]] double parts() const {
    return problem.a.type == DataType::c64 && arithmetic_of(problem.a.type, spec.config) != Arithmetic::c64 ? 2 : 1;
  }

  const gemm::detail::Problem& problem;
  const DeviceInfo& device;
  const MultistageModel& model;
  gemm::detail::Spec spec;
  gemm::detail::Decomposition decomposition;
  double sms;
  bool aligned_d;
};

Estimate estimate_multistage(const Product& product) {
  const MultistageModel& model = product.model;
  const gemm::Config& config = product.spec.config;
  const gemm::detail::MultistageTraits traits(product.spec);
  const gemm::detail::StreamK& stream_k = product.decomposition.stream_k;
  const gemm::Extent extent = product.decomposition.extent;
  const gemm::Extent warp = traits.warp_tile();
  const double halves = product.spec.halves();
  const double warps = traits.warp_count();
  const double tile = 1.0 * config.tile.m * config.tile.n;

  // The busiest SM.
  const double steps = halves * std::max(ceil_div(product.decomposition.steps, config.cluster.k), 1);
  const double share = stream_k.tiles() > 0 ? std::ceil(steps * stream_k.tiles() / stream_k.shares()) : 0;
  const double whole_blocks = 1.0 * stream_k.first_tile() * config.cluster.k;
  const double usable = product.sms * (config.cluster.k > 2 ? 10.0 / 11 : 1);
  const double wholes = std::ceil(whole_blocks / usable);
  const double shares = std::ceil(stream_k.shares() / usable);
  const double blocks = wholes + shares;
  const double sm_steps = (wholes * steps) + (shares * share);
  const int operands = (warp.m + warp.n) * traits.depth * traits.size() / (traits.splits || traits.widens ? 32 : 64);
  const double occupancy = product.occupancy(traits.launch(), (halves * warp.m * warp.n * traits.sums.sum_bytes /
                                                               (traits.widens || traits.promotes ? 64 : 128)) +
                                                                  operands + 56);
  const double idle = 1 - ((whole_blocks + stream_k.shares()) / (blocks * usable));
  const bool holds_back = occupancy > blocks && product.decomposition.holds_back_next_kernel(product.spec);
  const double crowding = 1 + (occupancy > blocks && !holds_back && whole_blocks + stream_k.shares() > usable / 4
                                   ? model.uneven * idle / blocks
                                   : 0);

  // One warp's clocks. Through registers, the CUDA cores' operands come four to a load.
  const double multiply = product.product_clocks() * warp.m * warp.n * warp.k / 1024;
  const double other = product.parts() *
                       ((model.fragment * (traits.async ? 1 : 0.4) * (warp.m + warp.n) * warp.k) +
                        ((config.unaligned || product.loads_elements() ? model.element_copy : model.copy) *
                         (config.tile.m + config.tile.n) * config.tile.k / warps)) /
                       1024;
  const bool in_runs = !traits.reduces() && product.aligned_d;
  const double finish =
      tile / warps / 1024 *
      (((in_runs ? model.store : model.shared_store) / config.cluster.k) + (model.reduce * (traits.warps.k - 1)));

  Estimate result;
  result.waves = (whole_blocks + stream_k.shares()) / usable;
  result.multiply =
      crowding * warps / 4 * ((sm_steps * (multiply + (model.overlap * other))) + (blocks * finish)) / kClocks;
  // A block by itself, whose warps may share schedulers.
  const double together = std::max(warps / 4, 1.0);
  const double lone_step =
      std::max(((together * multiply) + (other * (1 + ((together - 1) * model.overlap))) + model.step) / kClocks,
               model.latency / (traits.stages - 1));
  const double rounds = std::ceil(blocks / occupancy);
  const double chain_steps = std::max(rounds * sm_steps / blocks, std::ceil(wholes / occupancy) * steps);
  const double chain = (rounds * (model.fill + (together * finish / kClocks))) + (chain_steps * lone_step);
  const auto bytes_of = [&](const tile::OperandTile& operand, int inside) {
    const double across = std::min(operand.extent, inside);
    const double along = std::min(operand.depth, extent.k);
    const double lines = operand.major == arch::Major::k ? across : along;
    return (across * along * traits.size()) + (config.unaligned ? lines * model.straddled : 0);
  };
  const double step_bytes = bytes_of(traits.a, extent.m) + bytes_of(traits.b, extent.n);
  result.load = step_bytes * std::max(crowding * sm_steps / model.sm_rate,
                                      ((whole_blocks * steps) + product.shared_steps(share)) / model.l2_rate);
  result.memory = product.memory_time();
  if (config.cluster.k > 1)
    result.combine = rounds * (model.cluster + (model.cluster_size * std::log2(config.cluster.k)));
  result.combine += product.split_k_time();
  result.repack = estimate_repack(product.problem, product.spec, product.device);
  result.microseconds =
      model.launch + (holds_back || occupancy == 1 ? model.late_start : 0) + result.combine + result.repack +
      soft_maximum({soft_maximum({result.multiply, chain}, 8), result.load, result.memory}, model.sharpness);
  return result;
}

Estimate estimate_batched(const Product& product) {
  const MultistageModel& model = product.model;
  const gemm::detail::BatchedTraits traits(product.spec);
  const gemm::Extent tile = product.spec.config.tile;
  const auto [m, n, k] = product.decomposition.extent;
  const double groups = product.decomposition.tiles;
  const double matrices = std::ceil(product.decomposition.batches / groups);
  const double blocks = std::ceil(groups / product.sms);

  double copies = 0;
  for (const AnyConstView& operand : {product.problem.a, product.problem.b}) {
    const gemm::detail::RunLayout layout = gemm::detail::run_layout(gemm::detail::lines_of(operand));
    const double bytes = matrices * layout.matrix_bytes;
    copies += layout.dense ? model.vector * bytes / 512 : model.line_vector * bytes / 512;
  }
  const int down = ceil_div(m, tile.m);
  const double jobs = matrices * down * ceil_div(n, tile.n);
  const double depth = round_up(k, std::max(32 / size_of(product.problem.a.type), 4));
  const double job =
      model.job + (((depth * ((product.product_clocks() * tile.m * tile.n) + (model.gather * (tile.m + tile.n)))) +
                    (model.result * tile.n * round_up(ceil_div(m, down), 8))) /
                   1024);

  Estimate result;
  result.waves = groups / product.sms;
  result.multiply = blocks * ((jobs * job) + copies) / 4 / kClocks;
  result.memory = product.memory_time();
  const double chain =
      std::ceil(blocks / product.occupancy(traits.launch(), 96)) *
      (model.group + (model.lone_warp * ((std::ceil(jobs / traits.warps) * job) + (copies / traits.warps)) / kClocks));
  result.microseconds = model.group_launch +
                        soft_maximum({soft_maximum({result.multiply, chain}, 4), result.memory}, model.group_sharpness);
  return result;
}

/// The Hopper kernel for f64 and c128.
Estimate estimate_doubles(const Product& product) {
  const MultistageModel& model = product.model;
  const gemm::Extent tile = product.spec.config.tile;
  const gemm::detail::StreamK& stream_k = product.decomposition.stream_k;
  const double steps = std::max(product.decomposition.steps, 1);
  const double wholes = std::ceil(stream_k.first_tile() / product.sms);
  const double shares = std::ceil(stream_k.shares() / product.sms);
  const double share = stream_k.tiles() > 0 ? std::ceil(steps * stream_k.tiles() / stream_k.shares()) : 0;
  const bool whole_sectors = product.spec.as_computed().d.order == Order::column_major ||
                             (product.aligned_d && product.problem.a.type == DataType::f64);
  const double products = (is_complex(product.problem.a.type) ? 4.0 : 1.0) * tile.m * tile.n;

  Estimate result;
  result.waves = product.decomposition.tiles / product.sms;
  result.multiply = model.hopper_scale * ((wholes * steps) + (shares * share)) * tile.k *
                    (products + (model.hopper_load * (tile.m + tile.n))) / 128 / kClocks;
  result.store = (wholes + shares) * (model.hopper_tile + (model.hopper_store * 0.15 * tile.m * tile.n / 1024 *
                                                           (whole_sectors ? 1 : 1 + model.half_sectors)));
  result.memory = product.memory_time();
  result.load = ((stream_k.first_tile() * steps) + product.shared_steps(share)) * (tile.m + tile.n) * tile.k *
                size_of(product.problem.a.type) / model.hopper_rate;
  result.combine = model.hopper_combine * product.split_k_time();
  result.repack = model.hopper_repack * estimate_repack(product.problem, product.spec, product.device);
  result.microseconds = model.hopper_offset + result.combine + result.repack +
                        soft_maximum({result.multiply + result.store, result.load, result.memory}, 4);
  return result;
}

}  // namespace

Arithmetic arithmetic_of(DataType type, const gemm::Config& config) {
  if (size_of(type) <= 2) return Arithmetic::narrow;
  if (type == DataType::f64) return Arithmetic::f64;
  if (type == DataType::c128) return Arithmetic::c128;
  if (config.precision == Precision::tf32) return Arithmetic::tf32;
  if (config.backend == gemm::Backend::cuda_cores) return Arithmetic::fma;
  if (config.backend == gemm::Backend::ampere && config.precision == Precision::f32x3) return Arithmetic::split;
  return type == DataType::c64 ? Arithmetic::c64 : Arithmetic::f32;
}

const MultistageModel& multistage_model(Arithmetic arithmetic) { return kModels[static_cast<int>(arithmetic)]; }

Estimate estimate_any(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device,
                      const MultistageModel& model) {
  if (config.backend == gemm::Backend::batched) return estimate_batched({problem, config, device, model});
  if (config.backend != gemm::Backend::hopper) return estimate_multistage({problem, config, device, model});
  if (problem.a.type == DataType::f64 || problem.a.type == DataType::c128)
    return estimate_doubles({problem, config, device, model});
  Estimate result = estimate(problem, config, device, is_plain_layer(problem) ? layer_model() : CostModel{});
  if (size_of(problem.a.type) <= 2) {  // Other back ends compete only for batches.
    if (problem.d.batch_count > 1)
      result.microseconds = model.hopper_offset + (model.hopper_scale * result.microseconds);
    return result;
  }
  // A lane's neighbours in a row of an unaligned D are stored one at a time, each to half of its sectors.
  const bool by_halves = problem.a.type == DataType::c64 && !tma_reaches(problem.d, detail::order_of(problem.d)) &&
                         config.swap == (detail::order_of(problem.d) == Order::column_major);
  const double main_loop = result.microseconds - result.store - result.combine - result.repack;
  result.store *= model.hopper_store;
  if (by_halves) result.store += model.half_sectors * distinct_bytes(problem.d) / 1e6;
  result.combine *= model.hopper_combine;
  result.repack *= model.hopper_repack;
  result.microseconds =
      model.hopper_offset + (model.hopper_scale * main_loop) + result.store + result.combine + result.repack;
  return result;
}

}  // namespace kukri::runtime
