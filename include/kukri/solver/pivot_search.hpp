// How the threads of a block or a cluster agree on a pivot, and all come to see its row.
#pragma once

#include <kukri/blas/strided.hpp>
#include <kukri/solver/params.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::solver::detail {

/// A row that may be the pivot's. The larger key wins, and of equal ones the lesser position, as in LAPACK.
struct alignas(16) Candidate {
  static constexpr int kNowhere = 0x7fffffff;

  uint64_t key = 0;         ///< The bits of its element's magnitude, which order a NaN above all numbers.
  int position = kNowhere;  ///< Where the swaps so far would have put the row.
  int row = 0;              ///< Where it still is.

  template <class T>
  static KUKRI_DEVICE Candidate of(T element, int position, int row) {
    return {to_bits(kukri::detail::magnitude(element)), position, row};
  }
  template <class T, class Real = kukri::detail::RealOf<T>>
  [[nodiscard]] KUKRI_DEVICE Real magnitude() const {
    return bit_cast<Real>(static_cast<kukri::detail::BitsOf<Real>>(key));
  }
  [[nodiscard]] KUKRI_DEVICE bool beats(const Candidate& other) const {
    return key > other.key || (key == other.key && position < other.position);
  }
};

/// The lane of the warp whose Candidate wins, for elements of type T and positions under 2^27.
template <class T>
KUKRI_DEVICE int best_lane(const Candidate& mine) {
  bool leads = true;
  KUKRI_UNROLL
  for (int shift = (8 * static_cast<int>(sizeof(kukri::detail::RealOf<T>))) - 32; shift >= 0; shift -= 32) {
    const auto word = static_cast<uint32_t>(mine.key >> shift);
    leads &= word == arch::redux_max_sync(leads ? word : 0);
  }
  const uint32_t order = (static_cast<uint32_t>(mine.position) << 5) | tile::lane_index();
  return static_cast<int>(~arch::redux_max_sync(leads ? ~order : 0) & 31);
}

/// The winner among each `lanes` neighbouring lanes, which all get it.
template <class T, int lanes>
KUKRI_DEVICE Candidate best_among(Candidate best) {
  using Key = kukri::detail::BitsOf<kukri::detail::RealOf<T>>;
  KUKRI_UNROLL
  for (int mask = 1; mask < lanes; mask *= 2) {
    const Candidate other{arch::shfl_xor_sync(static_cast<Key>(best.key), mask),
                          arch::shfl_xor_sync(best.position, mask), arch::shfl_xor_sync(best.row, mask)};
    if (other.beats(best)) best = other;
  }
  return best;
}

/// A record is a Candidate and then its row's elements. Each warp puts its best in shared memory, and each block sends
/// the best of those to all the others. Two sets of places are used in turn, so one barrier a column keeps them safe.
template <DataType type, int threads, int rows, int blocks>
class PivotSearch {
  static constexpr LuShape kShape{type, threads, rows, blocks};
  static constexpr int kRecordBytes = kShape.record_bytes();
  static constexpr int kWidth = kShape.width();
  static constexpr int kWarps = threads / arch::kWarpThreads;
  static constexpr int kPlaces = LuShape::kCluster;
  /// One lane's store takes as long as a warp's. So of long rows only the block's best is written, after a barrier.
  static constexpr bool kWritesLate = kWarps * kRecordBytes > 1024;
  static_assert(blocks == 1 || blocks == kWarps, "each warp writes to one block");
  using T = ElementOf<type>;
  using Piece = Fragment<uint32_t, 4>;

 public:
  KUKRI_DEVICE PivotSearch() {
    if constexpr (blocks > 1) {
      if (arch::thread_index() == 0) {
        arch::mbarrier_init(memory, 1);
        arch::mbarrier_init(memory + 8, 1);
        arch::fence_mbarrier_init();
      }
      arch::sync_warp();
      arch::barrier_cluster_arrive_relaxed();
      arch::barrier_cluster_wait();
    }
  }

  static KUKRI_DEVICE arch::SharedAddress elements_of(arch::SharedAddress record) { return record + sizeof(Candidate); }
  /// The record that won as number `column`. Others see it after a barrier.
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress chosen(int column) const { return record((4 * kPlaces) + column); }

  /// All threads call it, and get the address of the winning record. `write(address)` stores the row of `mine`.
  template <class Write>
  KUKRI_DEVICE arch::SharedAddress find(const Candidate& mine, int column, Write write) {
    const int warp = arch::thread_index() >> 5;
    const int lane = tile::lane_index();
    const int first = (turn_ & 1) * kPlaces;
    const bool leads = lane == best_lane<T>(mine);
    if (leads) arch::st_shared(record(first + warp), mine);
    if (leads && !kWritesLate) write(elements_of(record(first + warp)));
    arch::sync_block();
    arch::SharedAddress best = best_record<kWarps>(first);
    if constexpr (kWritesLate) {
      if (leads && best == record(first + warp)) write(elements_of(best));
      arch::sync_block();
    }
    const bool carries = 16 * lane < kRecordBytes;
    if constexpr (blocks > 1) {
      const arch::SharedAddress barrier = memory + (8 * (turn_ & 1));
      if (carries) {
        arch::st_async(arch::mapa(record((2 * kPlaces) + first + rank) + (16 * lane), warp),
                       arch::ld_shared<Piece>(best + (16 * lane)), arch::mapa(barrier, warp));
      }
      if (arch::thread_index() == 0) arch::mbarrier_arrive_expect_tx(barrier, blocks * kRecordBytes);
      arch::mbarrier_wait_cluster(barrier, (turn_ >> 1) & 1);
      best = best_record<blocks>((2 * kPlaces) + first);
    }
    if (warp == kWarps - 1 && carries) {
      arch::st_shared(chosen(column) + (16 * lane), arch::ld_shared<Piece>(best + (16 * lane)));
    }
    turn_ = (turn_ + 1) & 3;
    return best;
  }

  const arch::SharedAddress memory = tile::detail::shared_start();
  const int rank = arch::shfl_sync(arch::block_index() % blocks, 0);

 private:
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress record(int index) const {
    return memory + 16 + (index * kRecordBytes);
  }

  template <int count>
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress best_record(int first) const {
    if constexpr (count == 1) return record(first);
    return record(first + best_lane<T>(arch::ld_shared<Candidate>(record(first + (tile::lane_index() & (count - 1))))));
  }

  int turn_ = 0;
};

}  // namespace kukri::solver::detail
