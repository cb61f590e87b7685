// The blocks of a cluster add up sums that each holds a slice of. No workspace, and always in the order of their ranks.
//
// Sums travel in units: the 16 x 8 sums that are one quad in each lane of a warp. Unit u is added up by block
// u % blocks, in shared memory that served something else until then.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::tile::detail {

/// Four sums of a lane, as layout::accumulator_coord() places them.
template <class Sum>
using Quad = Fragment<Sum, 4>;

/// Integers wrap, as they do in the tensor cores.
template <class Sum>
KUKRI_DEVICE void add(Quad<Sum>& totals, const Quad<Sum>& sums) {
  using Term = kukri::detail::Conditional<kukri::detail::kSame<Sum, int32_t>, uint32_t, Sum>;
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) totals[i] = static_cast<Sum>(static_cast<Term>(totals[i]) + static_cast<Term>(sums[i]));
}

/// `warps` warps of each block take part, and there are at least as many units as blocks. For each tile they call
/// begin(), send() for each of their units, and receive().
template <int blocks, int units, int warps, class Sum = float>
class Exchange {
  using Quad = tile::detail::Quad<Sum>;

 public:
  static constexpr int kUnitBytes = arch::kWarpThreads * sizeof(Quad);

  /// The buffer holds the units, rounded up to a multiple of the blocks. The three barriers take 24 bytes.
  KUKRI_DEVICE Exchange(arch::SharedAddress buffer, arch::SharedAddress barriers)
      : buffer_(buffer), ready_(barriers), landed_(barriers + 8), emptied_(barriers + 16) {}

  /// One thread calls it, before a fence_mbarrier_init() and a cluster barrier.
  KUKRI_DEVICE void init() const {
    arch::mbarrier_init(ready_, blocks * warps);
    arch::mbarrier_init(landed_, 1);
    arch::mbarrier_init(emptied_, warps * arch::kWarpThreads);
  }

  /// Says that this warp has no more use for the buffer's memory, and waits until no warp of the cluster has.
  KUKRI_DEVICE void begin(int warp) const {
    const int lane = lane_index();
    if (warp == 0 && lane == 0) arch::mbarrier_arrive_expect_tx(landed_, owned() * blocks * kUnitBytes);
    arch::sync_warp();
    if (lane < blocks) arch::mbarrier_arrive_cluster(arch::mapa(ready_, lane));
    arch::mbarrier_wait(ready_, parity_);
  }

  KUKRI_DEVICE void send(unsigned unit, const Quad& sums) const {
    const auto owner = static_cast<int>(unit % blocks);
    arch::st_async(arch::mapa(place(static_cast<int>(unit / blocks), arch::cluster_rank()), owner),
                   bit_cast<Fragment<uint32_t, 4>>(sums), arch::mapa(landed_, owner));
  }

  /// Calls `finish(unit, totals)` for this warp's share of the block's units.
  template <class Finish>
  KUKRI_DEVICE void receive(int warp, Finish finish) {
    arch::mbarrier_wait(landed_, parity_);
    KUKRI_NO_UNROLL
    for (int index = warp; index < owned(); index += warps) {
      auto totals = arch::ld_shared<Quad>(place(index, 0));
      KUKRI_UNROLL
      for (int rank = 1; rank < blocks; ++rank) add(totals, arch::ld_shared<Quad>(place(index, rank)));
      finish((index * blocks) + arch::cluster_rank(), totals);
    }
    arch::fence_proxy_async();
    arch::mbarrier_arrive(emptied_);
    parity_ ^= 1;
  }

  /// For a thread that takes no other part: waits for one more exchange to end, which frees the buffer's memory.
  KUKRI_DEVICE void wait_until_emptied() {
    arch::mbarrier_wait(emptied_, parity_);
    parity_ ^= 1;
  }

 private:
  static KUKRI_DEVICE int owned() { return (units + blocks - 1 - arch::cluster_rank()) / blocks; }
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress place(int index, int rank) const {
    return buffer_ + (((index * blocks) + rank) * kUnitBytes) + (lane_index() * static_cast<int>(sizeof(Quad)));
  }

  arch::SharedAddress buffer_;
  arch::SharedAddress ready_;
  arch::SharedAddress landed_;
  arch::SharedAddress emptied_;
  int parity_ = 0;
};

}  // namespace kukri::tile::detail
