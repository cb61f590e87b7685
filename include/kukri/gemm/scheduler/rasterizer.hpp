// The order of the tiles of D.
#pragma once

#include <kukri/gemm/config.hpp>
#include <kukri/gemm/scheduler/triangular.hpp>
#include <kukri/gemm/scheduler/work.hpp>

namespace kukri::gemm::detail {

/// Numbers the clusters' tiles so that those computed at the same time form a near-square patch of D, and so share
/// most of their A and B in L2. D is cut across its shorter side into bands (swizzle groups). The numbers run across a
/// band first, then along it, and come back along the next.
class Rasterizer {
 public:
  constexpr Rasterizer() = default;

  /// `wave` clusters run at once. The number of tiles, from count_tiles(), must fit an int.
  KUKRI_HOST_DEVICE Rasterizer(Extent problem, int batches, const Config& config, int wave)
      : rows_(problem.m),
        cols_(problem.n),
        width_(config.tile.n),
        steps_(ceil_div(problem.k, config.tile.k)),
        cuts_rows_(rows_ <= cols_) {
    const int height = config.tile.m * config.cluster.m;
    const int width = config.tile.n * config.cluster.n;
    const int across = cuts_rows_ ? ceil_div(rows_, height) : ceil_div(cols_, width);
    length_ = cuts_rows_ ? ceil_div(cols_, width) : ceil_div(rows_, height);
    count_ = across * length_ * batches;

    const int square = cuts_rows_ ? wave * width / height : wave * height / width;
    int widest = 1;
    while (widest * widest < square) ++widest;
    const int band = ceil_div(across, ceil_div(across, widest));
    last_band_ = ceil_div(across, band) - 1;
    per_batch_ = Divisor(across * length_);
    per_band_ = Divisor(band * length_);
    band_ = Divisor(band);
    narrow_band_ = Divisor(across - (last_band_ * band));
  }

  /// The same for only those tiles that reach the caller's lower triangle.
  static KUKRI_HOST_DEVICE Rasterizer lower(Extent problem, int batches, const Config& config, int wave) {
    Rasterizer order(problem, batches, config, wave);
    order.triangle_ = TriangularRasterizer(problem, config, wave);
    order.per_batch_ = Divisor(static_cast<int>(order.triangle_.count()));
    order.count_ = order.per_batch_.value() * batches;
    return order;
  }

  static KUKRI_HOST_DEVICE int64_t count_tiles(Extent problem, int batches, const Config& config) {
    const int64_t each = int64_t{ceil_div(problem.m, config.tile.m * config.cluster.m)} *
                         ceil_div(problem.n, config.tile.n * config.cluster.n);
    return each > kMaxExtent ? each : each * batches;
  }

  [[nodiscard]] KUKRI_HOST_DEVICE int count() const { return count_; }
  [[nodiscard]] KUKRI_HOST_DEVICE MatrixCoord extent() const { return {rows_, cols_}; }
  [[nodiscard]] KUKRI_HOST_DEVICE int width() const { return width_; }
  [[nodiscard]] KUKRI_HOST_DEVICE int steps() const { return steps_; }

  /// The part of tile `index` that falls to the cluster's block `rank`. Ranks run along m first.
  template <epilogue::detail::Mask mask = epilogue::detail::Mask{}>
  [[nodiscard]] KUKRI_HOST_DEVICE Work work(int index, Extent tile, Extent cluster, int rank) const {
    const int in_batch = per_batch_.remainder(index);
    MatrixCoord place = mask.side == 0 ? in_bands(in_batch) : triangle_.place(in_batch);
    if constexpr (mask.side < 0) place = {place.column(), place.row()};
    const int64_t row = int64_t{(place.row() * cluster.m) + (rank % cluster.m)} * tile.m;
    const int64_t col = int64_t{(place.column() * cluster.n) + (rank / cluster.m)} * tile.n;
    return {.batch = per_batch_.quotient(index),
            .origin = {static_cast<int>(row), static_cast<int>(col)},
            .extent = {static_cast<int>(rows_ - row), static_cast<int>(cols_ - col)},
            .first_step = steps_ > 0 ? 0 : -1,
            .steps = greater(steps_, 1),
            .partial = -1};
  }

 private:
  [[nodiscard]] KUKRI_HOST_DEVICE MatrixCoord in_bands(int index) const {
    const int band = per_band_.quotient(index);
    const int in_band = per_band_.remainder(index);
    const Divisor width = band == last_band_ ? narrow_band_ : band_;
    const int across = (band * band_.value()) + width.remainder(in_band);
    const int along = (band & 1) == 0 ? width.quotient(in_band) : length_ - 1 - width.quotient(in_band);
    return {cuts_rows_ ? across : along, cuts_rows_ ? along : across};
  }

  int rows_ = 0;
  int cols_ = 0;
  int width_ = 0;
  int steps_ = 0;
  bool cuts_rows_ = false;  ///< A band is a few rows of tiles, and not a few columns.
  int length_ = 0;          ///< Tiles along a band.
  int count_ = 0;
  int last_band_ = 0;
  Divisor per_batch_;
  Divisor per_band_;
  Divisor band_;  ///< Tiles across a band, and across the last one.
  Divisor narrow_band_;
  TriangularRasterizer triangle_;
};

}  // namespace kukri::gemm::detail
