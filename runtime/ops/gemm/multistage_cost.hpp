// How long a configuration of the multistage kernel, or of the batched one, is expected to take.
#pragma once

#include "runtime/ops/gemm/cost_model.hpp"

namespace kukri::runtime {

/// There is one for each kind of arithmetic. Times are in microseconds and rates in bytes a microsecond. Work is in
/// clocks of one of an SM's four schedulers. bench/fit_planner.cpp fits each model's values all together, so each is only
/// roughly the quantity that it is named for.
struct MultistageModel {
  double launch;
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
  double slice_rate;
  double sm_rate;  ///< Into one SM.
  double l2_rate;
  double memory_share;  ///< Of the peak.
  double unaligned_store;  ///< Times as long for memory, if D is not aligned.
  double sharpness;     ///< How completely the longest of the parts hides the others.
  double uneven;        ///< The share of one more block that the busiest SM gets, since early ones crowd the idle SMs.
  // Of the batched kernel.
  double group;      ///< From a block's start until its matrices have come.
  double vector;     ///< Clocks to copy 32 vectors,
  double job;        ///< to start on a tile,
  double gather;     ///< to load 1024 elements one by one,
  double result;     ///< and to store 1024 results.
  double lone_warp;  ///< Times as long for a warp by itself.
  // The Hopper kernel's model is fitted to bf16, so its estimate is adjusted before the two are compared.
  double hopper_scale;
  double hopper_offset;
};

enum class Arithmetic : uint8_t { narrow, tf32, f32x3, fma, f64, c64, c128 };

/// `precision` is the kernel's.
Arithmetic arithmetic_of(DataType type, Precision precision);
const MultistageModel& multistage_model(Arithmetic arithmetic);

/// For any back end, on one scale. The problem is as for estimate().
Estimate estimate_any(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device,
                      const MultistageModel& model);

inline Estimate estimate_any(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device) {
  return estimate_any(problem, config, device, multistage_model(arithmetic_of(problem.a.type, config.precision)));
}

}  // namespace kukri::runtime
