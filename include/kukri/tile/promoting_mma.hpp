// A warp's share of an FP8 product whose sums are promoted to f32. See tile/warp_mma.hpp.
//
// The FP8 tensor cores of sm_89 keep only 14 bits of a sum. So each mma.sync starts from zero, and the CUDA cores add
// its result to the accumulators, times any block scales. Longer runs would need a second set of accumulators.
#pragma once

#include <kukri/tile/block_scales.hpp>
#include <kukri/tile/warp_mma.hpp>

namespace kukri::tile {

/// An operand's scales follow its tile in shared memory. Those of a tile that has none have an extent of 0.
template <OperandTile a, OperandTile b, int rows, int cols, detail::ScaleTile scale_a = detail::ScaleTile{},
          detail::ScaleTile scale_b = detail::ScaleTile{}>
class PromotingMma : public WarpMma<a, b, rows, cols> {
  using Base = WarpMma<a, b, rows, cols>;

 public:
  using typename Base::Sums;

  /// A lane has two rows in every 16, and two columns in every 8.
  struct Operands : Base::Operands {
    float row_scales[rows / 8];
    float column_scales[cols / 4];
  };

  KUKRI_DEVICE explicit PromotingMma(MatrixCoord corner, int first_k = 0) : Base(corner, first_k) {
    const MatrixCoord mine = corner + Base::register_coord(lane_index(), 0);
    a_scales_ = Base::StorageA::kBytes + copy_of<scale_a>().offset(mine.row(), first_k);
    b_scales_ = Base::StorageB::kBytes + copy_of<scale_b>().offset(mine.column(), first_k);
  }

  /// Inside a block of scales, `operands` keep those that the call before gave them.
  KUKRI_DEVICE void load(Operands& operands, arch::SharedAddress a_tile, arch::SharedAddress b_tile, int k) const {
    Base::load(operands, a_tile, b_tile, k);
    if (k % detail::kScaleDepth != 0) return;
    KUKRI_UNROLL
    for (int i = 0; i < rows / 8; ++i) {
      const int row = Base::register_coord(0, (i / 2 * cols / 2) + (2 * (i % 2))).row();
      operands.row_scales[i] = read<scale_a>(a_tile + a_scales_, row, k);
    }
    KUKRI_UNROLL
    for (int j = 0; j < cols / 4; ++j) {
      const int col = Base::register_coord(0, (4 * (j / 2)) + (j % 2)).column();
      operands.column_scales[j] = read<scale_b>(b_tile + b_scales_, col, k);
    }
  }

  static KUKRI_DEVICE void multiply(Sums& acc, const Operands& operands) {
    KUKRI_UNROLL
    for (int i = 0; i < rows / 16; ++i) {
      KUKRI_UNROLL
      for (int turn = 0; turn < cols / 8; ++turn) {
        const int j = Base::column_at(i, turn);
        float part[4] = {};
        Base::add_product(part, operands.of_a[i], &operands.of_b[j / 2][2 * (j % 2)]);
        KUKRI_UNROLL
        for (int n = 0; n < 4; ++n) {
          const float of_row = scale_a.extent > 0 ? operands.row_scales[(2 * i) + (n / 2)] : 1;
          const float of_column = scale_b.extent > 0 ? operands.column_scales[(2 * j) + (n % 2)] : 1;
          float& total = acc[(i * cols / 2) + (4 * j) + n];
          total = fmaf(of_row * of_column, part[n], total);
        }
      }
    }
  }

 private:
  /// The scale `mn` and `k` beyond the lane's `first`.
  template <detail::ScaleTile tile>
  static KUKRI_DEVICE float read(arch::SharedAddress first, int mn, int k) {
    return tile.extent > 0 ? arch::ld_shared<float>(first + copy_of<tile>().offset(mn, k)) : 1;
  }

  int a_scales_;
  int b_scales_;
};

}  // namespace kukri::tile
