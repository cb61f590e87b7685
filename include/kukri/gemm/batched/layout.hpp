// How the batched kernel keeps whole matrices in shared memory.
#pragma once

#include <kukri/core/integers.hpp>

namespace kukri::gemm::detail {

/// One operand. It is copied in aligned vectors: a line at a time, or if it is `dense` all its lines at once. Every
/// element keeps its address modulo 16, so any alignment costs the same.
struct RunLayout {
  int line_bytes = 0;    ///< From one line to the next in shared memory,
  int matrix_bytes = 0;  ///< and from one matrix to the next. Unless they are `packed`, that is a multiple of 16.
  Divisor vectors{};     ///< That a line may touch.
  bool dense = false;
  bool packed = false;  ///< Each matrix starts where the last one ends, so a group is copied like one taller matrix.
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
