// What follows from a Spec for the Hopper kernel: its parts, its warps' roles and its shared memory.
#pragma once

#include <kukri/epilogue/staging.hpp>
#include <kukri/gemm/hopper/parts.hpp>
#include <kukri/gemm/spec.hpp>

namespace kukri::gemm::detail {

/// Shared memory holds the stages (each A, then B), every consumer warp's output buffers or the main loop's scratch,
/// the barriers, and last each stage's scales or second barrier.
struct HopperTraits {
  static constexpr int kMaxStages = 32;
  static constexpr int kBarrierBytes = (16 * kMaxStages) + 32;
  /// What a consumer needs for addresses, counters and a simple functor.
  static constexpr int kWorkingRegisters = 40;

  tile::detail::MainLoopConfig main_loop;
  tile::detail::ClusterReductionShape reduction;
  epilogue::FinisherShape finisher;
  Resources needs;    ///< Of the loaders and the main loop.
  int consumers = 0;  ///< Warpgroups that multiply. One more is the producer.
  int readers = 0;    ///< Consumers that share each tile.
  int stages = 0;     ///< With the widest tile.
  int ring_bytes = 0;
  int cluster = 0;
  int blocks_per_sm = 1;

  /// Three warps cannot keep an SM's loads going, so small tiles that they fetch come two blocks to an SM. Nor can one
  /// warpgroup dequantise `packed` weights as fast as they come. The two halves of gated ones need too many registers.
  static KUKRI_HOST_DEVICE constexpr int blocks_per_sm_of(const Config& config, bool packed) {
    const bool small = packed ? config.tile.n <= 16 && config.stages == 0
                              : config.unaligned && config.tile.n <= 128 && config.tile.k <= 128;
    return small && config.tile.m == 64 && config.schedule == Schedule::cooperative ? 2 : 1;
  }
  /// The helper warps that come to each stage. A warp that gathers waits for its copies, so those take turns.
  static KUKRI_HOST_DEVICE constexpr int helpers_per_stage(const Spec& spec) { return spec.gathers ? 1 : kHelperWarps; }
  static KUKRI_HOST_DEVICE constexpr int consumers_of(const Config& config) {
    return config.schedule == Schedule::pingpong || config.tile.m % 128 == 0 ? 2 : config.tile.m / 64;
  }

  HopperTraits() = default;
  KUKRI_HOST_DEVICE constexpr explicit HopperTraits(const Spec& asked) {
    const Spec given = asked.at_widest();
    const Spec spec = given.as_computed();
    const Config& config = spec.config;
    cluster = config.cluster.m * config.cluster.n * config.cluster.k;
    blocks_per_sm = blocks_per_sm_of(config, spec.packed.bits != 0 && !spec.gated);
    const bool pingpong = config.schedule == Schedule::pingpong;
    consumers = spec.a.type == DataType::f64 || spec.a.type == DataType::c128 ? 2 : consumers_of(config);
    readers = pingpong ? 1 : consumers;
    const int strips = config.tile.m / 64 / readers;

    main_loop = main_loop_of(given, strips);
    plan_promotion(spec);
    reduction = {config.cluster.k, 4 * consumers, 4 * arch::kWarpThreads * main_loop.accumulator_registers()};

    epilogue::OutputTile& d = finisher.d;
    d = {spec.d.type, spec.d.order, strips, config.tile.n};
    if (stores_directly()) {
      d.buffers = 0;
      place_ring(config);
      return;
    }
    d.tma_only = spec.tma_store_only;
    d.maps_chunks = spec.maps_rows && spec.tma_store_only;
    d.grouped = spec.grouping == Grouping::rows || (spec.maps_rows && !d.maps_chunks);
    d.mask = spec.mask();
    d.narrows = config.widest != 0;
    d.tries_pairs = config.unaligned && size_of(d.type) == 2 && !spec.lower;
    finisher.staging = {given.signature(), config.tile.m, config.tile.n, stage_bytes_for(config, spec.narrowest())};

    // Stages come first. What they leave goes to further output buffers.
    if (d.narrows && consumers == 1) d.buffers = 2;
    place_ring(config);
    d.buffers = lesser(d.buffers + greater(spare_bytes() / (output_bytes() / d.buffers), 0), 4);
    // Deferred stores wait in spare registers. Under ping-pong the other consumer fills the epilogue's time anyway.
    const int unused = spare_registers() - kWorkingRegisters - finisher.output_registers();
    // A reduction's loads need those registers, and NarrowingMainLoop has no place to send from.
    const bool holds = !pingpong && reduction.blocks == 1 && !(d.narrows && main_loop.promotes());
    d.held = holds ? lesser(greater(unused, 0) / d.chunk_registers(), d.chunks()) : 0;
  }

  /// Under Config::widest, B comes in whole panels, or in whole groups of 8 lines for each block that shares it.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int cols_per_load(const Config& config) const {
    return main_loop.b.major == arch::Major::k ? 8 * config.cluster.m : 64;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr tile::OperandTile tile_of_b_for(const Config& config, int width) const {
    tile::OperandTile b = main_loop.b;
    if (config.widest != 0) b.extent = round_up(width, cols_per_load(config));
    return b;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr tile::detail::RingSize ring_for(const Config& config, int width) const {
    const int bytes = stage_bytes_for(config, width);
    return {lesser(ring_bytes / bytes, kMaxStages), bytes};
  }

  /// Whether the kernel has a DirectFinisher, which needs no buffers.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool stores_directly() const { return size_of(finisher.d.type) > 4; }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int output_offset() const { return ring_bytes; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int output_bytes() const {
    return 4 * consumers * finisher.bytes_per_warp();
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int barrier_offset() const {
    return output_offset() + output_bytes() + needs.scratch_bytes;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int side_offset() const { return barrier_offset() + kBarrierBytes; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int shared_bytes() const {
    return side_offset() + (stages * needs.side_bytes);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int spare_bytes() const {
    constexpr int kReserved = 1024;  // By the GPU, for each block.
    return ((kMaxSharedBytes + kReserved) / blocks_per_sm) - kReserved - shared_bytes();
  }

  /// Narrower tiles wait for loads, and have no steps to spare for a stagger().
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int widest_unstaggered() const { return 128 * 128 / main_loop.a.extent; }
  /// Steps by which the first of two consumers ends its last tile ahead.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int stagger() const {
    const bool large = main_loop.b.extent > widest_unstaggered();
    const bool plain =
        !main_loop.synchronous() && !main_loop.dequantizes() && !finisher.d.grouped && reduction.blocks == 1;
    return readers == 2 && large && plain ? lesser(stages - 1, 2) : 0;
  }

  /// Registers for each thread, out of the SM's 64K. The producer gets at least 40, unless the consumers are crowded.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int producer_registers() const {
    if (consumers == 3) return 32;
    const int needed = kProducerRegisters + greater(lesser(needs.tma_registers, 16), needs.helper_registers);
    const int accumulators = main_loop.accumulator_registers();
    // Under ping-pong no results wait in registers.
    const bool roomy = readers == 1 && accumulators + scratch_registers() <= 176;
    const bool crowded = accumulators + needs.consumer_registers >= 192 ||
                         (accumulators >= 128 && finisher.vector_registers() > 0 && !roomy);
    return crowded ? needed : greater(needed, 40);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int consumer_registers() const {
    if (blocks_per_sm == 2) return 128;
    return consumers == 3 ? 160 : 252 - (producer_registers() / 2);
  }
  /// What the main loop and the epilogue's vectors take, besides the accumulators.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int scratch_registers() const {
    return needs.consumer_registers + finisher.vector_registers();
  }
  /// What a consumer has left for addresses and the functor.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int spare_registers() const {
    return consumer_registers() - main_loop.accumulator_registers() - scratch_registers();
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch() const {
    return {.target = arch::Target::sm_90a,
            .threads = (1 + consumers) * arch::kWarpgroupThreads,
            .shared_bytes = shared_bytes(),
            .cluster = cluster,
            .blocks_per_sm = blocks_per_sm,
            .starts_early = true};
  }

 private:
  /// A batch of FP8 gets two sets of registers, or one, or half of one: whatever fits. Two do not pay where other
  /// warpgroups can fill a pause that has no scales to apply.
  KUKRI_HOST_DEVICE constexpr void plan_promotion(const Spec& spec) {
    needs = needs_of(spec);
    if (!main_loop.promotes()) return;
    main_loop.overlapped = main_loop.a_transform == tile::detail::ATransform::none && main_loop.strips == 1 &&
                           main_loop.a.depth <= 2 * main_loop.depth() && (readers == 1 || main_loop.scale_bytes() > 0);
    needs = needs_of(spec);
    if (spare_registers() >= kWorkingRegisters - 8 && main_loop.overlapped) return;
    main_loop.overlapped = false;
    needs = needs_of(spec);
    if (spare_registers() >= kWorkingRegisters || main_loop.b.extent % 16 != 0) return;
    main_loop.parts = 2;
    needs = needs_of(spec);
  }

  /// Under Config::widest it takes all that is left, which narrower tiles can use.
  KUKRI_HOST_DEVICE constexpr void place_ring(const Config& config) {
    const int room = spare_bytes();
    stages = config.stages != 0 ? config.stages : lesser(room / (needs.stage_bytes + needs.side_bytes), kMaxStages);
    ring_bytes = config.widest != 0 ? room / 1024 * 1024 : stages * needs.stage_bytes;
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int stage_bytes_for(const Config& config, int width) const {
    // A tile of several panels along K keeps them as far apart as the widest has them.
    if (config.widest == 0 || main_loop.b.depth * size_of(main_loop.b.type) > 128) return needs.stage_bytes;
    return main_loop.offset_of_b() + tile_of_b_for(config, width).footprint();
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Resources needs_of(const Spec& spec) const {
    Resources sum = tma_loader_needs(main_loop, spec.grouping != Grouping::none || spec.im2col) +
                    a_transform_needs(main_loop) + accumulation_needs(main_loop);
    if (main_loop.batch_scale_bytes() > 0) sum = sum + scale_loader_needs(main_loop, helpers_per_stage(spec));
    if (spec.gathers) sum = sum + gather_loader_needs();
    if (spec.config.unaligned) sum = sum + unaligned_loader_needs();
    if (spec.masks_groups()) sum = sum + edge_masker_needs();
    if (spec.sums_b) sum = sum + column_summer_needs();
    return sum;
  }

  /// A gated kernel multiplies the gate and up halves of the caller's B side by side.
  static KUKRI_HOST_DEVICE constexpr tile::detail::MainLoopConfig main_loop_of(const Spec& spec, int strips) {
    using tile::detail::Accumulation;
    using tile::detail::ATransform;
    const bool swap = spec.config.swap;
    tile::detail::MainLoopConfig loop{spec.tile_of_a(), spec.tile_of_b()};
    tile::OperandTile& doubled = swap ? loop.a : loop.b;
    doubled.halves = spec.halves();
    doubled.extent *= doubled.halves;
    loop.strips = strips * loop.a.halves;
    loop.swap = swap;
    loop.packed = spec.packed;

    if (spec.packed.bits != 0) {
      loop.a_transform = ATransform::dequantize;
      loop.by_subnormals = loop.b.type == DataType::bf16 && !spec.extreme_scales;
    } else if (spec.config.precision == Precision::f32x3) {
      loop.a_transform = ATransform::bf16_split;
      loop.b.type = DataType::bf16;
      loop.b.depth *= is_complex(spec.a.type) ? 6 : 3;
      if (is_complex(spec.a.type)) loop.strips *= 2;
    } else if (loop.a.major == arch::Major::mn && size_of(loop.a.type) == 4) {
      loop.a_transform = ATransform::to_registers;
    }

    const epilogue::Role of_a = (swap ? spec.b : spec.a).scales;
    const epilogue::Role of_b = (swap ? spec.a : spec.b).scales;
    const int cols = spec.config.tile.n;
    if (of_a != epilogue::Role::none) loop.scale_a = {loop.a.extent, 1, loop.a.halves};
    // Tiles start at multiples of the lowest bit of their width, so no block's edge lies inside such a granule.
    if (of_b != epilogue::Role::none) {
      loop.scale_b = {loop.b.extent, of_b == epilogue::Role::per_block ? lesser(cols & -cols, 128) : 1, loop.b.halves};
    }

    const bool fast = spec.config.precision == Precision::fast_sums && loop.batch_scale_bytes() == 0;
    if (loop.splits() || (is_fp8(loop.a.type) && !fast)) loop.accumulation = Accumulation::promoted;
    if (spec.wide_sums) loop.accumulation = Accumulation::widened;
    return loop;
  }
};

}  // namespace kukri::gemm::detail
