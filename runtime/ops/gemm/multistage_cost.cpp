#include "runtime/ops/gemm/multistage_cost.hpp"

#include <algorithm>
#include <cmath>

#include <kukri/gemm/launch.hpp>

namespace kukri::runtime {
namespace {

constexpr double kClocks = 1800;  ///< In a microsecond.

// As bench/fit_planner.cpp prints it, for an H200.
// clang-format off
constexpr MultistageModel kModels[] = {
    {0.694, 1.32, 1.71, 17.5, 25.3, 2.16e+03, 0.266, 188, 1.37, 0.736, 359, 1.35e+03, 62.5, 0.6, 0.15, 1.31, 0.234, 4.78e+06, 1.43e+05, 1.16e+07, 2.23, 1.24, 1.13, 0.203, 3.14, 0.928, 0.885, 14.1, 38.7, 117, 217, 559, 1.41, 0.941, 0.272, 1.76, 1.14, 1.54, 0.3, 3, 0.5},  // narrow
    {1.81, 0.6, 4.39, 58.2, 49.9, 182, 1.92, 50.6, 0.404, 0.383, 66.7, 202, 66.9, 0.6, 0.15, 0.984, 0.201, 1.89e+06, 6.6e+04, 4.97e+06, 0.718, 1.04, 1.99, 0.242, 1.2, 2.5, 1.2, 10, 40, 60, 60, 300, 3, 1, 0.159, 0.613, 0.86, 0.761, 0.3, 3, 0.5},  // tf32
    {0.557, 0.605, 16.1, 33, 53.9, 116, 0.304, 28.1, 1.25, 0.271, 135, 224, 1.35e+03, 0.6, 0.15, 1.17, 0.322, 1.91e+06, 6.28e+04, 5.02e+06, 0.805, 1.47, 1.24, 0.447, 2.15, 1.85, 0.819, 14.5, 61.2, 71.1, 784, 257, 2.62, 1.07, 0.262, 0.275, 0.877, 0.96, 0.3, 3, 0.5},  // f32
    {1.53, 0.679, 139, 124, 65.4, 206, 0.288, 45.2, 0.341, 0.7, 197, 460, 208, 0.6, 0.15, 1.36, 0.91, 1.21e+06, 1.11e+05, 7.18e+06, 0.626, 1.31, 1.79, 0.269, 1.2, 2.5, 1.2, 10, 40, 60, 400, 300, 3, 1.1, 0.224, 0.144, 0.919, 0.895, 0.447, 3, 0.5},  // c64
    {0.8, 0.44, 19.6, 48.8, 73.5, 335, 0.609, 61.3, 1.1, 0.413, 542, 758, 106, 0.853, 0.173, 0.693, 0.755, 1.85e+06, 8.76e+04, 5.91e+06, 0.959, 1.9, 1.81, 0.295, 2.38, 1.59, 1.04, 10.5, 53.8, 98.3, 51.7, 331, 4.27, 0.848, 1.08, 0.689, 1.46, 1.23, 0.344, 7.11, 0.297},  // f64
    {2.18, 0.229, 149, 148, 116, 160, 0.245, 48.8, 0.276, 0.664, 259, 571, 239, 1.33, 0.17, 1.08, 2.29, 2.2e+06, 2.16e+05, 1.96e+07, 0.4, 1.3, 1.65, 0.299, 1.2, 2.5, 1.2, 10, 40, 60, 400, 300, 3, 0.885, 0.854, 1.96, 1.5, 1, 1.01, 20.3, 0.245},  // c128
    {1.43, 0.6, 45.6, 142, 45.5, 162, 1.82, 58.6, 0.499, 0.37, 73.2, 365, 62.9, 0.6, 0.15, 1.08, 0.255, 1.2e+06, 1.16e+05, 7.16e+06, 0.361, 1.47, 1.38, 0.245, 1.2, 2.5, 1.2, 10, 40, 60, 200, 300, 3, 1, 0.3, 1, 1, 1, 0.3, 3, 0.5},  // fma
    {0.989, 1.41, 23.6, 298, 28.4, 301, 1.06, 40.2, 1.03, 1.24, 63.9, 1.04e+03, 101, 0.6, 0.15, 1.55, 0.238, 8.95e+05, 1.58e+05, 1.13e+07, 0.201, 0.804, 7.7, 0.207, 1.2, 2.5, 1.2, 10, 40, 60, 60, 300, 3, 1, 0.3, 1, 1, 1, 0.3, 3, 0.5},  // split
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
    const double read = problem.depth() > 0 ? distinct_bytes(problem.a) + distinct_bytes(problem.b) : 0;
    return (read + (written * (aligned_d ? 1 : model.unaligned_store))) /
           (model.memory_share * 1e3 * std::max(device.memory_gb_per_s, 1));
  }

  [[nodiscard]] double split_k_time() const {
    const gemm::detail::StreamK& stream_k = decomposition.stream_k;
    if (stream_k.tiles() == 0) return 0;
    const double slices = stream_k.shares() % stream_k.tiles() == 0 ? stream_k.shares() : stream_k.partials();
    return model.split_k_reduce + (model.slice_batch * slices / stream_k.tiles() / 8) +
           (slices * static_cast<double>(gemm::detail::partial_bytes(problem, spec.config)) / model.slice_rate);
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
  const double occupancy = product.occupancy(
      traits.launch(), (halves * warp.m * warp.n * traits.sums.sum_bytes / (traits.widens ? 64 : 128)) + operands + 56);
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
  const double chain = rounds * (model.fill + (sm_steps / blocks * lone_step) + (together * finish / kClocks));
  const double step_bytes = 1.0 * (std::min(config.tile.m, extent.m) + std::min(config.tile.n, extent.n)) *
                            std::min(config.tile.k, extent.k) * traits.size();
  result.load = step_bytes * std::max(crowding * sm_steps / model.sm_rate,
                                      ((whole_blocks * steps) + (stream_k.shares() * share)) / model.l2_rate);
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

/// The Hopper kernel for f64 and c128, whose loads all hide.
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
  result.combine = model.hopper_combine * product.split_k_time();
  result.repack = model.hopper_repack * estimate_repack(product.problem, product.spec, product.device);
  result.microseconds = model.hopper_offset + result.combine + result.repack +
                        soft_maximum({result.multiply + result.store, result.memory}, 4);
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
  Estimate result = estimate(problem, config, device);
  if (size_of(problem.a.type) <= 2) {  // The ranking among these stays as it was fitted.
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
