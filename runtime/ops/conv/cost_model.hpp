// How long the kernels of a convolution are expected to take. bench/planner/fit_planner.cpp fits the values to times of
// drawn layers on an H100, all together, so each is only roughly the quantity that it is named for.
#pragma once

#include "runtime/ops/conv/convolve.hpp"
#include "runtime/ops/gemm/cost_model.hpp"

namespace kukri::runtime {

/// For an implicit GEMM on Hopper. Times are in microseconds.
struct ImplicitModel {
  double numbering;   ///< For a launch that numbers rows or copies a tensor.
  double phases;      ///< The extra time for tiles of unequal depth,
  double scatter;     ///< and for each megabyte that leaves by scattered rows.
  double half_lines;  ///< Times as long for loads, if a step has 64 bytes of each pixel.
  double straddling;  ///< The same if pixels do not start at multiples of 128 bytes.
  double padding;     ///< The extra time for loads that are all past the channels' end.
  double strides;     ///< Times as long for loads that pass over pixels.
  CostModel gemm;
};

/// Times are in nanoseconds, and for one SM unless they are for a warp.
struct HaloModel {
  double launch;
  double table;  ///< For each line of the filters' matrices that a thread loads.
  double product;
  double matrix;  ///< Of ldmatrix, or as many bytes that cp.async writes.
  double step;    ///< The instructions around a step, a task, a row that is stored and a chunk that is copied.
  double task;
  double row;
  double copy;
  double warp_product;  ///< The same for a warp that is alone.
  double warp_step;
  double warp_task;
  double warp_row;
  double warp_copy;
  double tile;
  double latency;
  double load;           ///< Of a chunk from L2,
  double load_line;      ///< and more for each pixel.
  double load_padding;   ///< More again if that is padded.
  double memory;         ///< Times as long as at the peak,
  double narrow_memory;  ///< with so many bytes more for each pixel, if slabs share it.
  double lone_block;     ///< The share of the loads that a block with an SM to itself cannot hide.
  double slices;         ///< Adding them up,
  double slice_bytes;    ///< with more for each kilobyte,
  double slice_store;    ///< and for each sum that a thread stores.
  double wgmma;          ///< Times as long as `product`,
  double warp_wgmma;     ///< and as `warp_product`.
  double wgmma_step;     ///< More for a warp's step.
  double overlap;        ///< The exponent of the norm over what overlaps.
};

/// The weight gradient has models of its own.
const ImplicitModel& implicit_model(Pass pass);
const HaloModel& halo_model(Pass pass);

/// In microseconds, for the arguments that with_tiles() gives.
double estimate_implicit(const Convolve::Problem& problem, const conv::detail::Lowering& lowering,
                         const gemm::detail::Problem& product, const gemm::Config& config, const DeviceInfo& device,
                         const ImplicitModel& model);

/// In microseconds, for a division that fits.
double estimate_halo(const Convolve::Problem& problem, const conv::detail::Lowering& lowering,
                     const conv::detail::HaloDivision& division, const DeviceInfo& device, const HaloModel& model);

}  // namespace kukri::runtime
