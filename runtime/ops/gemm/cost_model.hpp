// How long a configuration of the Hopper kernel is expected to take.
#pragma once

#include <kukri/gemm/config.hpp>
#include <kukri/gemm/decomposition.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/host/device.hpp>

namespace kukri::runtime {

/// Times are in microseconds and rates in bytes a microsecond. The values are fitted to measurements on an H200, all
/// together, so each is only roughly the quantity that it is named for. Those here serve convolutions and whatever
/// else layer_model() does not.
struct CostModel {
  double launch = 1.41;           ///< From the end of the kernel ahead to the first product.
  double wide_launch = 0.138;     ///< More with over half the SMs, which cannot start beside such a kernel.
  double cluster_launch = 0.111;  ///< More, for each doubling of the cluster.
  double cold_code = 0.00152;     ///< More for each sum of a thread, whose instructions have yet to be fetched.
  double clock = 1.68e3;          ///< Clocks a microsecond.
  double load_throttle = 0.23;  ///< The share of the time of hidden loads that shows all the same, as they cost power.
  double wgmma_clocks = 1.33;   ///< The least that one of a chain of wgmmas takes.
  double fill_share = 0.153;    ///< Of TMA's writes to shared memory, which hold up wgmma's reads.
  double step = 0.0304;         ///< The barriers of a step.
  double latency = 0.597;       ///< Of a load: the ring cannot go round faster.
  double sm_rate = 2.96e5;      ///< Into one SM.
  double padding = 4.49;        ///< What a byte past the end of K costs that SM, beside a real one.
  double l2_rate = 1.82e7;
  double straddled_sm = 1.93;  ///< Times as long, when rows do not start at multiples of 128 bytes.
  double straddled_l2 = 1.9;
  double memory_share = 0.983;  ///< Of the peak.
  double narrow_rows = 0.0631;  ///< Memory's loss when it is read 128 bytes to a row, and not more.
  double idle_sms = 0.742;      ///< Its loss if no SMs were at work,
  double read_again = 0.42;     ///< and for each doubling of the clusters that read an operand.
  double scattered = 0.699;  ///< The share of stream-K's loads that L2 misses, as tiles are at different places in K,
  double scatter_onset = 2.14;  ///< and how soon that sets in as their operands outgrow L2.
  double tile = 0.607;          ///< Between one tile's last product and the next one's first.
  double hidden_tile = 0.26;    ///< The share of that which shows when another consumer fills the gap.
  double store_rate = 7.89e4;   ///< Out of one SM.
  double all_store_rate = 3.24e6;
  double narrow_store = 0.181;  ///< The extra time for each further piece that 128 bytes leave in.
  double direct_rate = 1.31e4;  ///< Without TMA, for each consumer at work.
  double all_direct_rate = 1.26e6;
  double sector_rate = 7.08e3;  ///< The same two for a SectorStore.
  double all_sector_rate = 1.49e6;
  double direct_row = 25.8;       ///< The bytes that the two ragged ends of a tile's row cost.
  double direct_in_step = 2.3;    ///< How much less they cost when a cluster keeps neighbours in step.
  double repeated_store = 0.872;  ///< What storing a byte again costs, beside the first time.
  double unheld_store = 0.351;    ///< The share of a store that shows if its results cannot wait in registers.
  double exchange = 0.35;         ///< Adding up slices in a cluster,
  double exchange_rate = 2.8e4;   ///< and sending them to one SM.
  double split_k_reduce = 1.02;   ///< Adding up slices in the workspace.
  double slice_batch = 0.301;     ///< For each eight slices of a tile.
  double slice_rate = 1.89e6;
  double slice_crowding = 3.23;  ///< The extra time if the slices were as large as L2.
  double repack = 3.65;
  double repack_passes = 2.21;     ///< Over the copied bytes, at the rate of memory.
  double word_rate = 2.14e4;       ///< Into one SM by cp.async, under Config::unaligned.
  double word_step = 0.174;        ///< More for each step.
  double relay = 0.479;            ///< For three warps to move a piece each through registers.
  double word_memory = 2.3;        ///< Times as long for memory.
  double word_crowding = 1.25;     ///< Times as long for the loads of two blocks on one SM.
  double direct_launch = 0.185;    ///< More for the first store without TMA.
  double paired_throttle = 0.422;  ///< Of load_throttle, under ping-pong with multicast and several waves.
  double multicast = 0.0166;       ///< More for each step and each other block that shares its loads and is waited for.
  double expansion = 30;           ///< Clocks that a warp takes to expand 16 x 16 weights beside other warps,
  double lone_expansion = 40;      ///< and alone.
  double expansion_step = 100;     ///< More for each step.
  double pause = 150;           ///< Clocks between a warpgroup's batches of wgmmas, besides one for each instruction.
  double paused_loss = 0.1;     ///< The share of that which shows although another warpgroup fills it.
  double swapped_scales = 3.6;  ///< Clocks more for each of a lane's scales along a row.
  double product_throttle = 0;  ///< How much slower the clock is while all the tensor cores are at work.
  double least_step = 0;        ///< The instructions of a step, in the producer or in a lone consumer.
  double least_tile = 0;        ///< The same for a tile.
  double narrowing = 0;         ///< More for a launch under Config::widest,
  double one_buffer = 0;        ///< and for each chunk of the last tile that waits for its buffer.
  double ragged_store = 0;      ///< The extra time for stores if tiles do not start at multiples of 32 bytes.
  double lone_load = 0;         ///< The share by which a lone consumer's loads are slower.
  double cluster_crowding = 1;  ///< Times as long for L2 when a cluster splits K.
  double hidden_throttle = 1;   ///< Of load_throttle, under ping-pong without multicast.
  // These are set by hand, for groups of rows.
  double drift = 1.6;  ///< Of read_again, under Schedule::cooperative.
  /// Under ping-pong, the bytes along K at which the tiles that share B are so far apart that 1 in e finds it in L2.
  double drift_depth = 40e3;
};

/// Whether its elements have 16 bits or fewer, its sums stay in 32, and it has no groups or triangle.
bool is_plain_layer(const gemm::detail::Problem& problem);

/// For those. bench/planner/fit_planner.cpp fits it.
const CostModel& layer_model();

/// The parts overlap, so the total is not their sum.
struct Estimate {
  double microseconds = 0;
  double waves = 0;     ///< Tiles for each cluster that runs at once.
  double multiply = 0;  ///< If nothing but the tensor cores mattered,
  double load = 0;      ///< or the loads from L2,
  double memory = 0;    ///< or the traffic with memory.
  double store = 0;     ///< Of the last tile.
  double combine = 0;   ///< Adding up slices of K.
  double repack = 0;
};

/// The bytes of a matrix that memory has to deliver.
double distinct_bytes(const AnyConstView& view);
double bytes_of_b(const gemm::detail::Problem& problem);

/// Whether the rows of a TMA box each touch two 128-byte lines of L2. Those of a repacked operand do not.
bool straddles_lines(const AnyConstView& view);

/// Whether something is summed from an A or a B that TMA cannot reach.
bool has_unaligned_operand(const gemm::detail::Problem& problem);

/// Whether the lines of a matrix are a multiple of 4 bytes apart. The pointer plays no part, so that the kernels
/// prepared for one unaligned pointer serve them all.
bool has_aligned_words(const AnyConstView& view);

/// A cluster stays inside one group of 16 or 18 SMs, and those above 2 leave about one SM in eleven unused.
int clusters_at_once(const gemm::detail::Decomposition& decomposition, const gemm::Config& config,
                     const DeviceInfo& device);

/// With groups, the tiles and steps are those to be expected of groups that are cut at random places.
gemm::detail::Decomposition expected_decomposition(const gemm::detail::Problem& problem, const gemm::Config& config,
                                                   const DeviceInfo& device);

/// The time of any copies that the kernel needs.
double estimate_repack(const gemm::detail::Problem& problem, const gemm::detail::Spec& spec, const DeviceInfo& device,
                       const CostModel& model = {});

/// The problem has been checked and is not empty, and check_decomposition() passes. Each element of A that is in memory
/// stands for `repeats` of the matrix, as when that is unfolded images.
Estimate estimate(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device,
                  const CostModel& model = {}, double repeats = 1);

}  // namespace kukri::runtime
