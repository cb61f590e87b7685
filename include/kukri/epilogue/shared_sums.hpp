// Accumulators that pass through shared memory on their way to a DirectStore. There the slices of K that several warps
// have summed are added up, and neighbouring threads get neighbouring results, whose stores coalesce in any D.
#pragma once

#include <kukri/epilogue/direct_store.hpp>
#include <kukri/epilogue/shared_sums_shape.hpp>

namespace kukri::epilogue::detail {


template <SumsShape shape, class Sum>
class SharedSums {
 public:
  KUKRI_DEVICE explicit SharedSums(arch::SharedAddress memory) : memory_(memory) {}

  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress address(MatrixCoord at, int half = 0, int slice = 0) const {
    return memory_ + copy_of<shape>().offset(at.row(), at.column(), half, slice);
  }

  /// A warp's accumulators from `corner` on, which the warp-level product `Mma` has laid out in its own way.
  template <class Mma>
  KUKRI_DEVICE void put(const typename Mma::Sums (&acc)[shape.halves], MatrixCoord corner, int slice = 0) const {
    constexpr int kCount = Mma::kRows * Mma::kCols / arch::kWarpThreads;
    constexpr int kRun = lesser<int>(Mma::kRun, 16 / sizeof(Sum));
    const SharedSums mine(address(corner + Mma::coord(tile::lane_index(), 0), 0, slice));
    KUKRI_UNROLL
    for (int i = 0; i < shape.halves * kCount; i += kRun) {
      Fragment<Sum, kRun, kRun * sizeof(Sum)> run;
      KUKRI_UNROLL
      for (int j = 0; j < kRun; ++j) run[j] = Mma::sum(acc[i / kCount], (i % kCount) + j);
      arch::st_shared(mine.address(Mma::coord(0, i % kCount), i / kCount), run);
    }
  }

  /// Of all slices, in their order.
  [[nodiscard]] KUKRI_DEVICE Sum total(MatrixCoord at, int half) const {
    Sum sum = arch::ld_shared<Sum>(address(at, half));
    KUKRI_UNROLL
    for (int slice = 1; slice < shape.slices; ++slice) sum = sum + arch::ld_shared<Sum>(address(at, half, slice));
    return sum;
  }

  /// Calls `store` for part `part` of `parts` of the tile, with the sums that `read(place, half)` gives. Each of
  /// `threads` threads calls it. They run along the lines of D, which has this order.
  template <Order order, int threads, int parts = 1, class Store, class Read>
  static KUKRI_DEVICE void drain(Store& store, const Patch& patch, int thread, int part, Read read) {
    constexpr bool kByRows = order == Order::row_major;
    constexpr unsigned kLength = kByRows ? shape.cols : shape.rows;
    constexpr int kShare = shape.rows * shape.cols / parts;
    constexpr int kPasses = ceil_div(kShare, threads);
    constexpr int kBatch = Store::within_registers(lesser(kPasses & -kPasses, 8));
    if (thread >= kShare) return;
    store.select(patch.batch);
    KUKRI_NO_UNROLL
    for (int first = 0; first < kPasses; first += kBatch) {
      const unsigned index = (part * kShare) + (first * threads) + thread;
      if (static_cast<int>(index / kLength) >= patch.extent[kByRows ? 0 : 1]) return;
      MatrixCoord at[kBatch];
      Sum sums[shape.halves][kBatch];
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        // Where the threads cover whole lines, the compiler needs to be told that a thread stays in its column.
        const unsigned next = threads % kLength == 0 ? index : index + (i * threads);
        const auto line = static_cast<int>((next / kLength) + (threads % kLength == 0 ? i * threads / kLength : 0));
        const auto along = static_cast<int>(next % kLength);
        at[i] = kByRows ? MatrixCoord(line, along) : MatrixCoord(along, line);
        KUKRI_UNROLL
        for (int half = 0; half < shape.halves; ++half) sums[half][i] = read(at[i], half);
      }
      store.store_batch(patch, at, sums);
    }
  }

 private:
  arch::SharedAddress memory_;
};

}  // namespace kukri::epilogue::detail
