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
    // A pass takes this much of each of this many lines.
    constexpr unsigned kWidth = lesser<unsigned>(kLength & -kLength, threads);
    constexpr int kLines = threads / kWidth;
    constexpr int kShare = (kByRows ? shape.rows : shape.cols) / parts;
    constexpr int kPasses = ceil_div(kShare, kLines);
    constexpr int kBatch = Store::within_registers(lesser(kPasses & -kPasses, threads == arch::kWarpThreads ? 4 : 8));
    const auto coord = [](int line, int along) {
      return kByRows ? MatrixCoord(line, along) : MatrixCoord(along, line);
    };
    const auto first_line = static_cast<int>(thread / kWidth);
    if (first_line >= kShare) return;
    store.select(patch.batch);
    MatrixCoord at[kBatch];
    KUKRI_UNROLL
    for (int i = 0; i < kBatch; ++i) at[i] = coord(i * kLines, 0);
    const int end = lesser((part + 1) * kShare, patch.extent[kByRows ? 0 : 1]);
    KUKRI_NO_UNROLL
    for (auto along = static_cast<int>(thread % kWidth); along < static_cast<int>(kLength); along += kWidth) {
      KUKRI_NO_UNROLL
      for (int line = (part * kShare) + first_line; line < end; line += kBatch * kLines) {
        Sum sums[shape.halves][kBatch];
        KUKRI_UNROLL
        for (int i = 0; i < shape.halves * kBatch; ++i)
          sums[i / kBatch][i % kBatch] = read(coord(line, along) + at[i % kBatch], i / kBatch);
        store.store_batch(patch.from(coord(line, along)), at, sums);
      }
      if (kWidth == kLength) break;
    }
  }

 private:
  arch::SharedAddress memory_;
};

}  // namespace kukri::epilogue::detail
