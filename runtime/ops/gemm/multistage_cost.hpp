// How long a configuration of the multistage kernel, or of the batched one, is expected to take.
#pragma once

#include "runtime/ops/gemm/cost_model.hpp"

namespace kukri::runtime {

/// There is one for each kind of arithmetic. Times are in microseconds and rates in bytes a microsecond. Work is in
/// clocks of one of an SM's four schedulers. bench/planner/fit_planner.cpp fits each model's values all together, so
/// each is only roughly the quantity that it is named for.
struct MultistageModel {
  double launch;
  double late_start;    ///< More, if the next kernel's blocks cannot start beside this one's.
  double product;       ///< Clocks for 1024 multiply-adds,
  double fragment;      ///< for 1024 elements that a warp loads and makes ready,
  double copy;          ///< and for 1024 that it copies: in vectors,
  double element_copy;  ///< or under Config::unaligned.
  double overlap;       ///< The share of a warp's other work that shows, when others fill its gaps.
  double step;          ///< Clocks at the barrier, which only another block can fill.
  double fill;          ///< From a block's start to its first product.
  double latency;       ///< Of a load: the stages cannot go round faster.
  double store;         ///< Clocks for 1024 results: in runs,
  double shared_store;  ///< or through shared memory,
  double reduce;        ///< and for each further slice of them there.
  double cluster;       ///< Adding up slices in a cluster,
  double cluster_size;  ///< and more for each doubling of it.
  double split_k_reduce;
  double slice_batch;  ///< For each eight slices of a tile.
  double slice_rate;
  double sm_rate;  ///< Into one SM.
  double l2_rate;
  double memory_share;     ///< Of the peak.
  double unaligned_store;  ///< Times as long for memory, if D is not aligned.
  double sharpness;        ///< How completely the longest of the parts hides the others.
  double uneven;  ///< The share of one more block that the busiest SM gets, since early ones crowd the idle SMs.
  // Of the batched kernel.
  double group_launch;
  double group_sharpness;
  double group;        ///< From a block's start until its matrices have come.
  double vector;       ///< Clocks to copy 32 vectors,
  double line_vector;  ///< or so many a line at a time,
  double job;          ///< to start on a tile,
  double gather;       ///< to load 1024 elements one by one,
  double result;       ///< and to store 1024 results.
  double lone_warp;    ///< Times as long for a warp by itself.
  // The Hopper kernel's model is fitted to bf16, so its estimate is adjusted before the two are compared.
  double hopper_scale;
  double hopper_offset;
  double hopper_store;  ///< Factors on those parts of it.
  double hopper_combine;
  double hopper_repack;
  double half_sectors;  ///< What stores cost more if each fills only half of its sectors.
  double hopper_load;   ///< For f64 and c128, which it models by itself: an element of a stage, in products,
  double hopper_tile;   ///< the time for each tile,
  double hopper_rate;   ///< and L2's rate.
  /// Loads take this share longer under stream-K, whose blocks are at different places in K and so share none.
  double scattered;
  double slice_crowding;  ///< The extra time for slices, if they were as large as L2.
  double straddled;       ///< The bytes that an unaligned line of a tile costs beyond its own.
};

/// `f32` and `c64` are for all their kernels but two kinds: `fma` for the CUDA cores' tiles, and `split` for f32x3 by
/// mma.sync. `narrow` is for elements of 16 bits or fewer.
enum class Arithmetic : uint8_t { narrow, tf32, f32, c64, f64, c128, fma, split };

constexpr const char* name_of(Arithmetic arithmetic) {
  return detail::name_in({"narrow", "tf32", "f32", "c64", "f64", "c128", "fma", "split"}, arithmetic);
}

/// Other GPUs have 2 units for f64 on an SM, and not 64 or 128.
inline bool has_fast_doubles(const DeviceInfo& device) {
  return gemm::detail::is_one_of(device.capability, 80, 90, 100) && device.f32_per_f64 <= 4;
}

Arithmetic arithmetic_of(DataType type, const gemm::Config& config);
const MultistageModel& multistage_model(Arithmetic arithmetic);

/// For any back end, on one scale. The problem is as for estimate().
Estimate estimate_any(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device,
                      const MultistageModel& model);

inline Estimate estimate_any(const gemm::detail::Problem& problem, const gemm::Config& config,
                             const DeviceInfo& device) {
  return estimate_any(problem, config, device, multistage_model(arithmetic_of(problem.a.type, config)));
}

}  // namespace kukri::runtime
