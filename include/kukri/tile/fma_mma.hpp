// A warp's share of a product by fused multiply-adds, with the stages and the accumulators of mma.sync. See
// tile/warp_mma.hpp.
//
// So cp.async can feed it, its tiles can be small, and it can stand in for a SplitMma. A CoreMma is faster on large
// tiles, whose operands it keeps in registers of different banks.
#pragma once

#include <kukri/numeric/field.hpp>
#include <kukri/tile/warp_operands.hpp>

namespace kukri::tile {

/// For f32, f64 and complex types.
template <OperandTile a, OperandTile b, int rows, int cols>
class FmaMma : public AccumulatorStrips<ElementOf<a.type>, rows, cols> {
  using T = ElementOf<a.type>;

 public:
  using StorageA = SwizzledStorage<a, false>;
  using StorageB = SwizzledStorage<b, true>;
  using Sums = typename AccumulatorStrips<T, rows, cols>::Sums;
  static constexpr int kRows = rows;
  static constexpr int kCols = cols;
  static constexpr int kDepth = 16 / size_of(a.type);

  /// The lane's rows, 8 apart, and its columns, in pairs that are 8 apart.
  struct Operands {
    Fragment<T, kDepth> of_a[rows / 8];
    Fragment<T, kDepth> of_b[cols / 4];
  };

  KUKRI_DEVICE explicit FmaMma(MatrixCoord corner, bool conjugate_a = false, bool conjugate_b = false, int first_k = 0)
      : a_offset_(StorageA::moved_by(0, corner.row() + (lane_index() >> 2), first_k)),
        b_offset_(StorageB::moved_by(0, corner.column() + (2 * (lane_index() & 3)), first_k)),
        conjugate_a_(conjugate_a),
        conjugate_b_(conjugate_b) {}

  KUKRI_DEVICE void load(Operands& operands, arch::SharedAddress a_tile, arch::SharedAddress b_tile, int k) const {
    KUKRI_UNROLL
    for (int i = 0; i < rows / 8; ++i) load_lines<StorageA, 1>(&operands.of_a[i], a_tile, a_offset_, 8 * i, k);
    KUKRI_UNROLL
    for (int j = 0; j < cols / 8; ++j) load_lines<StorageB, 2>(&operands.of_b[2 * j], b_tile, b_offset_, 8 * j, k);
  }

  KUKRI_DEVICE void multiply(Sums& acc, const Operands& operands) const {
    KUKRI_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      KUKRI_UNROLL
      for (int row = 0; row < rows / 8; ++row) {
        const T x = seen(operands.of_a[row][k], conjugate_a_);
        KUKRI_UNROLL
        for (int col = 0; col < cols / 4; ++col) {
          T& total = acc[(row / 2 * cols / 2) + (4 * (col / 2)) + (2 * (row % 2)) + (col % 2)];
          total = kukri::detail::fused_add(x, seen(operands.of_b[col][k], conjugate_b_), total);
        }
      }
    }
  }

 private:
  static KUKRI_DEVICE T seen(T value, bool conjugated) { return conjugated ? conjugate(value) : value; }

  /// kDepth of K for `count` neighbours along M or N.
  template <class Storage, int count>
  static KUKRI_DEVICE void load_lines(Fragment<T, kDepth>* to, arch::SharedAddress tile, int offset, int mn, int k) {
    if constexpr (Storage::kTile.major == arch::Major::k) {
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i) {
        to[i] = arch::ld_shared<Fragment<T, kDepth>>(tile + Storage::moved_by(offset, mn + i, k));
      }
    } else {
      KUKRI_UNROLL
      for (int step = 0; step < kDepth; ++step) {
        const auto across =
            arch::ld_shared<Fragment<T, count, count * sizeof(T)>>(tile + Storage::moved_by(offset, mn, k + step));
        KUKRI_UNROLL
        for (int i = 0; i < count; ++i) to[i][step] = across[i];
      }
    }
  }

  int a_offset_;
  int b_offset_;
  bool conjugate_a_;
  bool conjugate_b_;
};

}  // namespace kukri::tile
