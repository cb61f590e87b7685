// Keeps memory busy while the kernel ahead of the multistage kernel finishes.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/gemm/scheduler/work.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::gemm::detail {

/// The block's `threads` threads ask L2 for one of a Work's runs of `steps` steps, of A for `axis` 0 and else of B.
template <tile::OperandTile tile, int steps, int threads>
KUKRI_DEVICE void prefetch_steps(const AnyConstView& lines, const Work& work, int axis, int run) {
  constexpr int depth = steps * tile.depth;
  constexpr bool kAlongK = tile.major == arch::Major::k;
  constexpr int kSize = size_of(tile.type);
  constexpr int kPiece = 64 / kSize;
  constexpr unsigned kPerLine = ceil_div(kAlongK ? depth : tile.extent, kPiece);
  // The kernel ahead may write an array of pointers.
  if (lines.pointers != nullptr || work.first_step < 0 || run >= ceil_div(work.steps, steps)) return;
  const char* const matrix = static_cast<const char*>(lines.matrix(work.batch));
  const int64_t mn = work.origin[axis];
  const int64_t k = int64_t{work.first_step + (run * steps)} * tile.depth;
  KUKRI_NO_UNROLL
  for (unsigned piece = arch::thread_index(); piece < kPerLine * (kAlongK ? tile.extent : depth); piece += threads) {
    const int64_t line = (kAlongK ? mn : k) + (piece / kPerLine);
    const int64_t along = (kAlongK ? k : mn) + (piece % kPerLine * kPiece);
    if (line < lines.rows && along < lines.cols) arch::prefetch_global_l2(matrix + (lines.offset(line, along) * kSize));
  }
}

}  // namespace kukri::gemm::detail
