// What follows from a Spec for the Hopper kernel: who does what, and where everything lies in shared memory.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/epilogue/staging.hpp>
#include <kukri/gemm/spec.hpp>
#include <kukri/tile/product_shape.hpp>

namespace kukri::gemm::detail {

/// Three warps cannot keep an SM's loads going, so small tiles that they fetch come two blocks to an SM.
KUKRI_HOST_DEVICE constexpr int hopper_blocks_per_sm(const Config& config) {
  const bool small = config.tile.m == 64 && config.tile.n <= 128 && config.tile.k <= 128;
  return config.unaligned && small && config.schedule == Schedule::cooperative ? 2 : 1;
}

/// Shared memory holds the stages (each A, then B), every consumer warp's output buffers, the barriers, and last each
/// stage's scales.
struct HopperShape {
  static constexpr int kSharedBytes = 232448;
  static constexpr int kMaxStages = 32;
  static constexpr int kBarrierBytes = (16 * kMaxStages) + 32;
  /// What a consumer needs for addresses, counters and a simple functor.
  static constexpr int kWorkingRegisters = 40;

  tile::detail::ProductShape product;
  tile::detail::ExchangeShape exchange;
  epilogue::FinisherShape finisher;
  int consumers = 0;  ///< Warpgroups that multiply. One more produces.
  int readers = 0;    ///< Consumers that share each tile.
  int stages = 0;
  int cluster = 0;
  bool walks = false;  ///< The producer finds its way through groups, or through the taps of a filter.
  bool unaligned = false;
  int blocks_per_sm = 1;

  HopperShape() = default;
  KUKRI_HOST_DEVICE constexpr explicit HopperShape(const Spec& given) {
    const Spec spec = given.as_computed();
    const Config& config = spec.config;
    cluster = config.cluster.m * config.cluster.n * config.cluster.k;

    walks = spec.grouping != Grouping::none || spec.unfolds;
    unaligned = config.unaligned;
    blocks_per_sm = hopper_blocks_per_sm(config);
    const int strips = config.tile.m / 64;
    const bool pingpong = config.schedule == Schedule::pingpong;
    consumers = pingpong || strips % 2 == 0 ? 2 : strips;
    readers = pingpong ? 1 : consumers;
    choose_product(given, strips / readers);
    exchange = {config.cluster.k, 4 * consumers, 4 * arch::kWarpThreads * product.sum_registers()};

    epilogue::OutputTile& d = finisher.d;
    d = {spec.d.type, spec.d.order, strips / readers, config.tile.n};
    d.tma_only = spec.whole_lines;
    d.grouped = spec.grouping == Grouping::rows || spec.renumbers;
    d.mask = spec.mask();
    finisher.staging = {given.signature(), config.tile.m, config.tile.n, stage_bytes()};
    if (const int i = spec.operands.find(epilogue::Role::second_output); i >= 0) {
      finisher.second = {spec.operands[i].type, spec.operands[i].order, d.strips, d.cols, 1, 0, d.tma_only, d.grouped};
    }

    // Stages come first. What they leave goes to further output buffers.
    stages = config.stages != 0 ? config.stages
                                : lesser(spare_bytes() / (stage_bytes() + product.scale_bytes()), kMaxStages);
    d.buffers = lesser(1 + greater(spare_bytes() / output_bytes(), 0), 4);
    // Results may wait in spare registers. Under ping-pong the other consumer fills the epilogue's time anyway.
    const int unused = spare_registers() - kWorkingRegisters - (2 * finisher.second.buffers * d.chunk_registers());
    d.held = pingpong ? 0 : lesser(greater(unused, 0) / d.chunk_registers(), d.chunks());
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int stage_bytes() const {
    return product.offset_of_b() + product.b.footprint();
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int output_offset() const { return stages * stage_bytes(); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int output_bytes() const {
    return 4 * consumers * finisher.bytes_per_warp();
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int barrier_offset() const { return output_offset() + output_bytes(); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int scale_offset() const { return barrier_offset() + kBarrierBytes; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int shared_bytes() const {
    return scale_offset() + (stages * product.scale_bytes());
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int spare_bytes() const {
    constexpr int kReserved = 1024;  // By the GPU, for each block.
    return ((kSharedBytes + kReserved) / blocks_per_sm) - kReserved - shared_bytes();
  }

  /// Steps by which the first of two consumers ends ahead. Smaller tiles wait for loads, and have none to spare.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int lead() const {
    const bool large = product.a.extent * product.b.extent > 128 * 128;
    const bool plain = !product.pauses() && product.packed.bits == 0 && !finisher.d.grouped && exchange.blocks == 1;
    return readers == 2 && large && plain ? lesser(stages - 1, 2) : 0;
  }
  /// Of 16 x 8 sums, in a tile.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int units() const { return product.a.extent * product.b.extent / 128; }

  /// Registers for each thread, out of the SM's 64K. TMA alone only just makes do with 24.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int producer_registers() const {
    if (consumers == 3) return 32;
    if (unaligned) return 88;
    const bool crowded = product.sum_registers() + product.scratch_registers() >= 192 ||
                         (product.sum_registers() >= 128 && finisher.vector_registers() > 0);
    return crowded && product.scale_bytes() == 0 && !product.wide_sums && !walks ? 24 : 40;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int consumer_registers() const {
    if (blocks_per_sm == 2) return 128;
    return consumers == 3 ? 160 : 252 - (producer_registers() / 2);
  }
  /// What a consumer has left for addresses and the functor.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int spare_registers() const {
    return consumer_registers() - product.sum_registers() - product.scratch_registers() - finisher.vector_registers();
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
  /// A gated kernel multiplies both halves of the caller's B side by side.
  KUKRI_HOST_DEVICE constexpr void choose_product(const Spec& spec, int strips) {
    const bool swap = spec.config.swap;
    tile::detail::ProductShape& p = product;
    p.a = spec.tile_of_a();
    p.b = spec.tile_of_b();
    tile::OperandTile& doubled = swap ? p.a : p.b;
    doubled.halves = spec.halves();
    doubled.extent *= doubled.halves;
    p.strips = strips * p.a.halves;
    p.swap = swap;
    p.packed = spec.packed;
    p.wide_sums = spec.wide_sums;
    p.splits = spec.splits_b();
    if (p.splits) p.b.depth *= 2;
    p.a_in_registers = p.splits || (p.a.major == arch::Major::mn && size_of(p.a.type) == 4);

    const epilogue::Role of_a = (swap ? spec.b : spec.a).scales;
    const epilogue::Role of_b = (swap ? spec.a : spec.b).scales;
    const int cols = spec.config.tile.n;
    if (of_a != epilogue::Role::none) p.scale_a = {p.a.extent, 1, p.a.halves};
    // Tiles start at multiples of the lowest bit of their width, so no block's edge lies inside such a granule.
    if (of_b != epilogue::Role::none) {
      p.scale_b = {p.b.extent, of_b == epilogue::Role::per_block ? lesser(cols & -cols, 128) : 1, p.b.halves};
    }

    p.promotes =
        p.splits || (is_fp8(p.a.type) && (spec.config.precision != Precision::fast_sums || p.scale_bytes() > 0));
    const bool crowded = p.sum_registers() + p.scratch_registers() + kWorkingRegisters > consumer_registers();
    if (p.promotes && crowded && p.b.extent % 16 == 0) p.parts = 2;
  }
};

}  // namespace kukri::gemm::detail
