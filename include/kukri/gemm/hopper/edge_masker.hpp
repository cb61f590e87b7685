// The part of the Hopper kernel that serves Grouping::depth on K-major operands.
//
// A TMA box starts at a multiple of 16 bytes and has a fixed length, so a group's first and last steps may bring
// elements of its neighbours. TMA reports such a step to a second mbarrier of its stage. The producer's spare warps
// wait there, zero those elements, and only then arrive at the "full" barrier, so the consumers need not know about it.
#pragma once

#include <kukri/gemm/hopper/block.hpp>
#include <kukri/tile/k_mask.hpp>

namespace kukri::gemm::detail {

template <Spec spec>
class EdgeMasker {
  using Block = HopperBlock<spec>;
  using Ring = typename Block::Ring;
  static constexpr int kThreads = kHelperWarps * arch::kWarpThreads;

 public:
  /// One thread calls it, along with Ring::init().
  static KUKRI_DEVICE void init(const Ring& ring) {
    for (int slot = 0; slot < Ring::kStages; ++slot) arch::mbarrier_init(Block::side_of(ring, slot), 1);
  }

  /// What the TMA thread calls in place of Ring::acquire(), for a step of the last Work of `tiles`.
  template <class Tiles>
  static KUKRI_DEVICE typename Ring::Stage acquire(Ring& ring, int bytes, const Tiles& tiles, int step) {
    const arch::SharedAddress landed = Block::side_of(ring, ring.slot());
    typename Ring::Stage stage = ring.join();
    if (tiles.is_edge(step)) {
      arch::mbarrier_arrive(stage.barrier);
      stage.barrier = landed;
    }
    arch::mbarrier_arrive_expect_tx(stage.barrier, bytes);
    return stage;
  }

  /// The three warps call it.
  template <class Tiles>
  static KUKRI_DEVICE void run(Ring& ring, Tiles& tiles) {
    uint32_t parities = 0;  // A bit for each stage, whose second barrier has a phase only for each edge.
    arch::griddepcontrol_wait();
    while (!tiles.done()) {
      const Work work = tiles.next();
      KUKRI_NO_UNROLL
      for (int i = 0; i < Block::stages_of(work); ++i) {
        const int slot = ring.slot();
        const typename Ring::Stage stage = ring.join();
        if (const int step = work.first_step + i; i < work.steps && tiles.is_edge(step)) {
          Ring::wait_for(Block::side_of(ring, slot), static_cast<int>((parities >> slot) & 1));
          parities ^= 1U << slot;
          mask(stage.data, tiles.begin() - tiles.k_of(step), tiles.end() - tiles.k_of(step));
        }
        arch::mbarrier_arrive(stage.barrier);
      }
    }
  }

 private:
  /// Both operands, since zero times a neighbour's NaN would be NaN.
  static KUKRI_DEVICE void mask(arch::SharedAddress stage, int begin, int end) {
    const int thread = arch::thread_index() - arch::kWarpThreads;
    tile::detail::mask_along_k<Block::kTraits.main_loop.a, kThreads>(stage, begin, end, thread);
    tile::detail::mask_along_k<Block::kTraits.main_loop.b, kThreads>(stage + Block::kOffsetOfB, begin, end, thread);
    arch::fence_proxy_async();
  }
};

}  // namespace kukri::gemm::detail
