// A warp's share of an FP8 product whose sums are promoted to f32. See tile/warp_mma.hpp.
//
// The FP8 tensor cores of sm_89 keep only 14 bits of a sum. So they sum a run of K in a second set of accumulators,
// which an FMA then multiplies by any block scales and adds to the totals.
#pragma once

#include <kukri/tile/block_scales.hpp>
#include <kukri/tile/warp_mma.hpp>

namespace kukri::tile {

/// `run` divides both kScaleDepth and the warp's part of a stage. An operand's scales follow its tile in shared memory.
template <OperandTile a, OperandTile b, int rows, int cols, int run, detail::ScaleTile scale_a = detail::ScaleTile{},
          detail::ScaleTile scale_b = detail::ScaleTile{}>
class PromotingMma : public WarpMma<a, b, rows, cols> {
  using Base = WarpMma<a, b, rows, cols>;
  static_assert(detail::kScaleDepth % run == 0 && run % Base::kDepth == 0);

 public:
  struct Sums : Base::Sums {
    typename Base::Sums of_run;
  };

  /// The scales come with the last operands of a run, since the stage may be refilled before those are multiplied.
  struct Operands : Base::Operands {
    int k;                          ///< Within the run.
    float row_scales[rows / 8];     ///< A lane has two rows in every 16,
    float column_scales[cols / 4];  ///< and two columns in every 8.
  };

  KUKRI_DEVICE explicit PromotingMma(MatrixCoord corner, int first_k = 0) : Base(corner, first_k) {
    const MatrixCoord mine = corner + Base::register_coord(lane_index(), 0);
    a_scales_ = Base::StorageA::kBytes + copy_of<scale_a>().offset(mine.row(), first_k);
    b_scales_ = Base::StorageB::kBytes + copy_of<scale_b>().offset(mine.column(), first_k);
  }

  KUKRI_DEVICE void load(Operands& operands, arch::SharedAddress a_tile, arch::SharedAddress b_tile, int k) const {
    Base::load(operands, a_tile, b_tile, k);
    operands.k = k % run;
    if (!ends_run(operands)) return;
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
    if (operands.k == 0) acc.of_run.clear();
    Base::multiply(acc.of_run, operands);
    if (!ends_run(operands)) return;
    KUKRI_UNROLL
    for (int i = 0; i < Sums::kElements; ++i) {
      const float of_row = operands.row_scales[(2 * (i / (cols / 2))) + (i / 2 % 2)];
      const float of_column = operands.column_scales[(2 * (i % (cols / 2) / 4)) + (i % 2)];
      acc[i] = fmaf(of_row * of_column, acc.of_run[i], acc[i]);
    }
  }

 private:
  static KUKRI_DEVICE bool ends_run(const Operands& operands) { return operands.k + Base::kDepth == run; }

  /// The scale `mn` and `k` beyond the lane's `first`.
  template <detail::ScaleTile tile>
  static KUKRI_DEVICE float read(arch::SharedAddress first, int mn, int k) {
    return tile.extent > 0 ? arch::ld_shared<float>(first + copy_of<tile>().offset(mn, k)) : 1;
  }

  int a_scales_;
  int b_scales_;
};

}  // namespace kukri::tile
