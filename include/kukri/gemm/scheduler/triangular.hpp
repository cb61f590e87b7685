// Numbers the tiles that reach a triangle of D, and no others.
#pragma once

#include <kukri/core/coord.hpp>
#include <kukri/core/integers.hpp>
#include <kukri/gemm/config.hpp>

namespace kukri::gemm::detail {

/// Rows and columns are the caller's. The clusters' tiles join into squares, and those on and under the diagonal are
/// numbered in bands of columns, row by row, so that a wave shares most of its operands in L2.
class TriangularRasterizer {
 public:
  constexpr TriangularRasterizer() = default;

  /// `problem` is as the kernel sees it, and `wave` clusters run at once.
  KUKRI_HOST_DEVICE TriangularRasterizer(Extent problem, const Config& config, int wave) {
    const int height = config.tile.m * config.cluster.m;
    const int width = config.tile.n * config.cluster.n;
    const int side = greater(height, width);
    down_ = ceil_div(config.swap ? problem.n : problem.m, side);
    across_ = ceil_div(config.swap ? problem.m : problem.n, side);
    parts_ = side / lesser(height, width);
    stacked_ = config.swap ? width < height : height < width;
    while (band_ * band_ * parts_ < wave) ++band_;
  }

  static KUKRI_HOST_DEVICE bool suits(const Config& config) {
    const int height = config.tile.m * config.cluster.m;
    const int width = config.tile.n * config.cluster.n;
    return greater(height, width) % lesser(height, width) == 0;
  }

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t count() const { return squares<int64_t>(0, across_) * parts_; }

  /// In tiles. At a ragged edge it may lie outside D.
  [[nodiscard]] KUKRI_HOST_DEVICE MatrixCoord place(int tile) const {
    const int part = tile % parts_;
    int index = tile / parts_;
    int first = 0;
    int width = lesser(band_, across_);
    while (index >= squares<int>(first, width)) {
      index -= squares<int>(first, width);
      first += width;
      width = lesser(band_, across_ - first);
    }
    int step = 0;  // The band's first rows hold 1, 2, 3 ... squares.
    while (step < width - 1 && index > step) index -= ++step;
    const int row = first + step + (index / width);
    const int col = first + (index % width);
    return stacked_ ? MatrixCoord((row * parts_) + part, col) : MatrixCoord(row, (col * parts_) + part);
  }

 private:
  /// In `width` columns from `first` on.
  template <class Int>
  [[nodiscard]] KUKRI_HOST_DEVICE Int squares(Int first, Int width) const {
    return (width * (down_ - first)) - (width * (width - 1) / 2);
  }

  int down_ = 0;  ///< In squares.
  int across_ = 0;
  int band_ = 1;
  int parts_ = 1;         ///< Tiles in a square.
  bool stacked_ = false;  ///< They lie under each other, and not side by side.
};

}  // namespace kukri::gemm::detail
