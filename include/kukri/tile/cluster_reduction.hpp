// Split-K inside a cluster, through distributed shared memory. It needs no workspace, and always adds in one order.
//
// Each block finishes the accumulators of some of the warps. The same warps of the other blocks send it theirs, through
// shared memory that served something else until then.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/main_loop_config.hpp>
#include <kukri/tile/quad.hpp>

namespace kukri::tile::detail {

/// The same calls, for a kernel whose blocks each have all of K.
struct NoReduction {
  KUKRI_DEVICE NoReduction(arch::SharedAddress /*buffer*/, arch::SharedAddress /*barriers*/) {}
  static KUKRI_DEVICE void init() {}
  template <class Accumulators>
  static KUKRI_DEVICE bool reduce(Accumulators& /*acc*/, int /*warp*/, int /*cols*/) {
    return true;
  }
  static KUKRI_DEVICE void wait_until_emptied() {}
};

template <ClusterReductionShape shape>
class ClusterReduction {
 public:
  /// The buffer has ClusterReductionShape::bytes(), and the three barriers take 24.
  KUKRI_DEVICE ClusterReduction(arch::SharedAddress buffer, arch::SharedAddress barriers)
      : buffer_(buffer), ready_(barriers), landed_(barriers + 8), emptied_(barriers + 16) {}

  /// One thread calls it, before a fence_mbarrier_init() and a cluster barrier.
  KUKRI_DEVICE void init() const {
    arch::mbarrier_init(ready_, shape.blocks * shape.warps);
    arch::mbarrier_init(landed_, 1);
    arch::mbarrier_init(emptied_, shape.warps);
  }

  /// Every warp of every block calls it, once it has no other use for the buffer's memory. Says whether `acc` are now
  /// the totals, which they are in one of the blocks. Only the first `cols` columns count.
  template <class Accumulators>
  KUKRI_DEVICE bool reduce(Accumulators& acc, int warp, int cols) {
    const int rank = arch::cluster_rank();
    const int owner = warp / kShare;
    if (warp == 0 && lane_index() == 0) {
      const int owned = greater(lesser(shape.warps - (rank * kShare), kShare), 0);
      // A phase that nobody waits for must not end.
      if (kEachOwns || owned > 0)
        arch::mbarrier_arrive_expect_tx(landed_,
                                        owned * (shape.blocks - 1) * (shape.warp_bytes / Accumulators::kCols) * cols);
    }
    arrive_everywhere<false>(ready_);
    arch::mbarrier_wait_cluster(ready_, parity_);
    if (rank == owner) {
      receive(acc, warp, cols);
    } else {
      send(acc, warp, cols, owner, rank > owner ? rank - owner : rank + shape.blocks - owner);
    }
    parity_ ^= 1;
    return rank == owner;
  }

  /// For a thread that takes no other part: waits for one more reduction to end. Only then may the buffer's memory be
  /// used again, or the block exit.
  KUKRI_DEVICE void wait_until_emptied() {
    arch::mbarrier_wait_cluster(emptied_, parity_);
    parity_ ^= 1;
  }

 private:
  static constexpr int kShare = shape.share();
  static constexpr bool kEachOwns = (shape.blocks - 1) * kShare < shape.warps;
  static constexpr int kUnitBytes = 16 * arch::kWarpThreads;

  template <class Accumulators>
  KUKRI_DEVICE void send(const Accumulators& acc, int warp, int cols, int owner, int distance) const {
    const arch::SharedAddress to = arch::mapa(place(warp, distance), owner);
    const arch::SharedAddress barrier = arch::mapa(landed_, owner);
    for_each_quad(acc, cols, [&](int index, const typename Accumulators::Sum* four) {
      arch::st_async(to + (index * kUnitBytes), bit_cast<Fragment<uint32_t, 4>>(quad_at(four)), barrier);
    });
  }

  template <class Accumulators>
  KUKRI_DEVICE void receive(Accumulators& acc, int warp, int cols) const {
    arch::mbarrier_wait_cluster(landed_, parity_);
    KUKRI_UNROLL
    for (int distance = 1; distance < shape.blocks; ++distance) {
      for_each_quad(acc, cols, [&](int index, typename Accumulators::Sum* four) {
        add(four, arch::ld_shared<Quad<typename Accumulators::Sum>>(place(warp, distance) + (index * kUnitBytes)));
      });
    }
    arch::fence_proxy_async();
    arrive_everywhere<true>(emptied_);
  }

  /// With `release` it follows the warp's loads from the buffer, which the other blocks may then overwrite.
  template <bool release>
  static KUKRI_DEVICE void arrive_everywhere(arch::SharedAddress barrier) {
    arch::sync_warp();
    if (lane_index() >= shape.blocks) return;
    if constexpr (release) {
      arch::mbarrier_arrive_cluster(arch::mapa(barrier, lane_index()));
    } else {
      arch::mbarrier_arrive_cluster_relaxed(arch::mapa(barrier, lane_index()));
    }
  }

  /// Where a lane's first quad arrives from the block so many ranks on.
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress place(int warp, int distance) const {
    return buffer_ + ((((distance - 1) * kShare) + (warp % kShare)) * shape.warp_bytes) + (16 * lane_index());
  }

  arch::SharedAddress buffer_;
  arch::SharedAddress ready_;
  arch::SharedAddress landed_;
  arch::SharedAddress emptied_;
  int parity_ = 0;
};

}  // namespace kukri::tile::detail
