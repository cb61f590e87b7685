// A warpgroup's share of a product: its accumulators, and the wgmma instructions that add to them.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/core/fragment.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::tile {

namespace detail {

/// What wgmma takes an operand of this type for.
template <DataType type>
using WgmmaElement = kukri::detail::Conditional<type == DataType::f32, tfloat32_t, ElementOf<type>>;

/// The accumulators of a strip's first columns.
template <int cols, class Sum, int count>
KUKRI_DEVICE Fragment<Sum, cols / 2>& first_cols(Fragment<Sum, count>& strip) {
  return reinterpret_cast<Fragment<Sum, cols / 2>&>(strip);
}

/// Where a warpgroup finds one step's operands.
struct OperandStage {
  arch::SharedAddress a;
  uint64_t a_descriptor;  ///< Of the warpgroup's first row.
  uint64_t b_descriptor;
  arch::SharedAddress scales;
};

}  // namespace detail

/// A warp's accumulators: `strips` strips of 16 rows by `cols`, each laid out as layout::accumulator_coord() says.
/// Under wgmma, strip s of warp w starts at row 64 * s + 16 * w of the warpgroup's tile.
template <int strips, int cols, class T = float>
struct Accumulator {
  using Sum = T;
  static constexpr int kStrips = strips;
  static constexpr int kCols = cols;

  Fragment<Sum, cols / 2> strip[strips];

  KUKRI_DEVICE void clear() {
    KUKRI_UNROLL
    for (int s = 0; s < strips; ++s) strip[s].clear();
  }
  /// Call it after the wgmma wait that completes the accumulators, and before a fence if other instructions wrote them.
  KUKRI_DEVICE void pin() {
    KUKRI_UNROLL
    for (int s = 0; s < strips; ++s) arch::pin(strip[s]);
  }
};

namespace detail {

/// multiply(), for B's first `cols` columns.
template <OperandTile a, OperandTile b, int cols, int strips, class Sum>
KUKRI_DEVICE void multiply_cols(Accumulator<strips, b.extent, Sum>& acc, uint64_t a_start, uint64_t b_start,
                                bool accumulate) {
  constexpr OperandTile kA = a;
  constexpr OperandTile kB = b;
  KUKRI_UNROLL
  for (int k = 0; k < a.depth; k += 32 / size_of(a.type)) {
    KUKRI_UNROLL
    for (int s = 0; s < strips; ++s) {
      arch::wgmma<WgmmaElement<a.type>, a.major, b.major, WgmmaElement<b.type>>(
          first_cols<cols>(acc.strip[s]),
          arch::advance_descriptor(a_start, kA.plain_offset(kA.strip_row(s, strips), k)),
          arch::advance_descriptor(b_start, kB.plain_offset(0, k)), accumulate || k > 0);
    }
  }
}

}  // namespace detail

/// Issues acc += A * B, or acc = A * B without `accumulate`, for the rows of A from `first_row` on.
/// The caller puts wgmma_fence() before it and wgmma_commit_group() after.
template <OperandTile a, OperandTile b, int strips, class Sum>
KUKRI_DEVICE void multiply(Accumulator<strips, b.extent, Sum>& acc, arch::SharedAddress a_tile, int first_row,
                           arch::SharedAddress b_tile, bool accumulate) {
  static_assert(a.depth == b.depth, "A and B need the same depth");
  constexpr OperandTile kA = a;
  constexpr OperandTile kB = b;
  const uint64_t a_start = kA.descriptor(a_tile + kA.plain_offset(first_row, 0));
  const uint64_t b_start = kB.descriptor(b_tile);
  detail::multiply_cols<a, b, b.extent>(acc, a_start, b_start, accumulate);
}

/// An A operand of 16-bit elements in a warp's registers: `strips` strips of 16 rows by `depth`.
template <DataType type, int strips, int depth>
struct RegisterOperand {
  static_assert(size_of(type) == 2 && depth % 16 == 0, "A in registers needs f16 or bf16, and a depth of 16, 32, ...");

  Fragment<uint32_t, 4> step[strips][depth / 16];

  /// Rounds one product's accumulators to be the next one's A. No value changes lanes: 16 columns of accumulators,
  /// packed in pairs, are exactly the four words that one instruction takes.
  KUKRI_DEVICE void assign(const Accumulator<strips, depth>& acc) {
    KUKRI_UNROLL
    for (int s = 0; s < strips; ++s) {
      KUKRI_UNROLL
      for (int word = 0; word < depth / 4; ++word) {
        Array<float, 2> pair;
        pair[0] = acc.strip[s][2 * word];
        pair[1] = acc.strip[s][(2 * word) + 1];
        step[s][word / 4][word % 4] =
            bit_cast<uint32_t>(NumericArrayConverter<ElementOf<type>, float, 2>::convert(pair));
      }
    }
  }
  /// Call it between assign() and the wgmma fence.
  KUKRI_DEVICE void pin() {
    KUKRI_UNROLL
    for (int s = 0; s < strips; ++s) {
      KUKRI_UNROLL
      for (int k = 0; k < depth / 16; ++k) arch::pin(step[s][k]);
    }
  }
};

/// The same as multiply() above, with A in registers. They must not change before the wgmma wait.
template <OperandTile b, int strips>
KUKRI_DEVICE void multiply(Accumulator<strips, b.extent>& acc, const RegisterOperand<b.type, strips, b.depth>& a,
                           arch::SharedAddress b_tile, bool accumulate) {
  constexpr OperandTile kB = b;
  const uint64_t b_start = kB.descriptor(b_tile);
  KUKRI_UNROLL
  for (int k = 0; k < b.depth; k += 16) {
    KUKRI_UNROLL
    for (int s = 0; s < strips; ++s) {
      arch::wgmma<ElementOf<b.type>, b.major>(acc.strip[s], a.step[s][k / 16],
                                              arch::advance_descriptor(b_start, kB.plain_offset(0, k)),
                                              accumulate || k > 0);
    }
  }
}

}  // namespace kukri::tile
