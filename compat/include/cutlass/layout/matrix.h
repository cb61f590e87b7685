// Row-major and column-major layouts: a leading dimension, and the map from coordinates to offsets.
#pragma once

#include <cutlass/matrix_coord.h>

#include <kukri/core/view.hpp>

namespace cutlass {
namespace detail {

template <kukri::Order order>
class MatrixLayout {
 public:
  static constexpr int kRank = 2;
  static constexpr int kStrideRank = 1;
  static constexpr kukri::Order kOrder = order;
  using Index = std::int32_t;
  using LongIndex = std::int64_t;
  using TensorCoord = MatrixCoord;
  using Stride = Coord<1, LongIndex>;

  constexpr MatrixLayout() = default;
  template <Integer T>
  CUTLASS_HOST_DEVICE constexpr MatrixLayout(T leading) : stride_(static_cast<LongIndex>(leading)) {}
  template <class I, class L>
  CUTLASS_HOST_DEVICE constexpr MatrixLayout(const Coord<1, I, L>& stride) : stride_(stride) {}

  /// The layout that leaves no gaps.
  CUTLASS_HOST_DEVICE static constexpr MatrixLayout packed(const MatrixCoord& extent) { return extent[kAlong]; }

  CUTLASS_HOST_DEVICE constexpr LongIndex operator()(const MatrixCoord& coord) const {
    return (coord[kAcross] * stride_[0]) + coord[kAlong];
  }
  CUTLASS_HOST_DEVICE constexpr MatrixCoord inverse(LongIndex offset) const {
    MatrixCoord coord;
    coord[kAcross] = static_cast<Index>(offset / stride_[0]);
    coord[kAlong] = static_cast<Index>(offset % stride_[0]);
    return coord;
  }

  CUTLASS_HOST_DEVICE constexpr Stride stride() const { return stride_; }
  CUTLASS_HOST_DEVICE constexpr Stride& stride() { return stride_; }
  CUTLASS_HOST_DEVICE constexpr LongIndex stride(int i) const { return stride_[i]; }
  CUTLASS_HOST_DEVICE constexpr LongIndex& stride(int i) { return stride_[i]; }

  /// The elements to allocate. Under a leading dimension of less than a line, it still reaches the last of them.
  CUTLASS_HOST_DEVICE constexpr LongIndex capacity(const MatrixCoord& extent) const {
    const LongIndex overhang = extent[kAcross] > 0 ? kukri::greater<LongIndex>(extent[kAlong] - stride_[0], 0) : 0;
    return (extent[kAcross] * stride_[0]) + overhang;
  }

 private:
  static constexpr int kAlong = order == kukri::Order::row_major ? 1 : 0;
  static constexpr int kAcross = 1 - kAlong;

  Stride stride_;
};

}  // namespace detail

namespace layout {

using RowMajor = cutlass::detail::MatrixLayout<kukri::Order::row_major>;
using ColumnMajor = cutlass::detail::MatrixLayout<kukri::Order::column_major>;

}  // namespace layout
}  // namespace cutlass
