// How the batched kernel keeps whole matrices in shared memory.
#pragma once

#include <kukri/core/integers.hpp>

namespace kukri::gemm::detail {


/// One operand. It is copied in aligned vectors, a run at a time: a run is a line, or all the lines of a dense matrix.
/// Every element keeps its address modulo 16, so any alignment costs the same.
struct RunLayout {
  int line_bytes = 0;    ///< From one line to the next in shared memory,
  int matrix_bytes = 0;  ///< and from one matrix to the next. That is a multiple of 16.
  int run_bytes = 0;
  Divisor runs{};         ///< In a matrix.
  Divisor vectors{};      ///< That a run may touch.
  bool packed = false;  ///< Each matrix starts where the last one ends.
};

/// The operands are as the kernel sees them.
struct BatchLayout {
  RunLayout a;
  RunLayout b;
  Divisor across;  ///< Warps' tiles along a row of D,
  Divisor tiles;   ///< and in a matrix.
  int depth = 0;
};

}  // namespace kukri::gemm::detail
