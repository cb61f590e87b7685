// Which tiles a block computes, and in what order.
#pragma once

#include <kukri/core/coord.hpp>
#include <kukri/core/integers.hpp>
#include <kukri/epilogue/output.hpp>
#include <kukri/gemm/config.hpp>
#include <kukri/gemm/staircase.hpp>

namespace kukri::gemm::detail {

/// One tile of D, and the steps of K to sum for it.
struct Work {
  int batch;
  MatrixCoord origin;
  /// How much of D lies at and beyond the origin. It is not positive for a block that only keeps its cluster company.
  MatrixCoord extent;
  /// An empty range of K is the single step -1, which lies outside A and B and so loads zeros. That spares the main
  /// loop a second way to define its sums, which would cost a copy of them all.
  int first_step;
  int steps;
  int slot;  ///< Where in the workspace the sums go if they are only a slice, or else -1.

  [[nodiscard]] KUKRI_HOST_DEVICE epilogue::Patch patch() const { return {origin, extent, batch}; }
};

/// Numbers the clusters' tiles so that those computed at the same time form a near-square patch of D, and so share
/// most of their A and B in L2. D is cut across its shorter side into bands. The numbers run across a band first,
/// then along it, and come back along the next.
class TileOrder {
 public:
  constexpr TileOrder() = default;

  /// `wave` clusters run at once. The number of tiles, from count_tiles(), must fit an int.
  KUKRI_HOST_DEVICE TileOrder(Extent problem, int batches, const Config& config, int wave)
      : rows_(problem.m), cols_(problem.n), steps_(ceil_div(problem.k, config.tile.k)), cuts_rows_(rows_ <= cols_) {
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
  static KUKRI_HOST_DEVICE TileOrder lower(Extent problem, int batches, const Config& config, int wave) {
    TileOrder order(problem, batches, config, wave);
    order.stairs_ = Staircase(problem, config, wave);
    order.per_batch_ = Divisor(static_cast<int>(order.stairs_.count()));
    order.count_ = order.per_batch_.value() * batches;
    return order;
  }

  static KUKRI_HOST_DEVICE int64_t count_tiles(Extent problem, int batches, const Config& config) {
    const int64_t each = int64_t{ceil_div(problem.m, config.tile.m * config.cluster.m)} *
                         ceil_div(problem.n, config.tile.n * config.cluster.n);
    return each > kMaxExtent ? each : each * batches;
  }

  [[nodiscard]] KUKRI_HOST_DEVICE int count() const { return count_; }
  [[nodiscard]] KUKRI_HOST_DEVICE int steps() const { return steps_; }

  /// The part of tile `index` that falls to the cluster's block `rank`. Ranks run along m first.
  template <epilogue::detail::Mask mask = epilogue::detail::Mask{}>
  [[nodiscard]] KUKRI_HOST_DEVICE Work work(int index, Extent tile, Extent cluster, int rank) const {
    const int in_batch = per_batch_.remainder(index);
    MatrixCoord place = mask.side == 0 ? in_bands(in_batch) : stairs_.place(in_batch);
    if constexpr (mask.side < 0) place = {place.column(), place.row()};
    const int64_t row = int64_t{(place.row() * cluster.m) + (rank % cluster.m)} * tile.m;
    const int64_t col = int64_t{(place.column() * cluster.n) + (rank / cluster.m)} * tile.n;
    return {.batch = per_batch_.quotient(index),
            .origin = {static_cast<int>(row), static_cast<int>(col)},
            .extent = {static_cast<int>(rows_ - row), static_cast<int>(cols_ - col)},
            .first_step = steps_ > 0 ? 0 : -1,
            .steps = greater(steps_, 1),
            .slot = -1};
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
  int steps_ = 0;
  bool cuts_rows_ = false;  ///< A band is a few rows of tiles, and not a few columns.
  int length_ = 0;          ///< Tiles along a band.
  int count_ = 0;
  int last_band_ = 0;
  Divisor per_batch_;
  Divisor per_band_;
  Divisor band_;  ///< Tiles across a band, and across the last one.
  Divisor narrow_band_;
  Staircase stairs_;
};

/// The last tiles, too few for a wave, whose steps are laid end to end and cut into even shares. Each part of a share
/// that lies in one tile is a slice. Its slot is the number of the tile plus that of the share, so a tile's slices
/// have consecutive slots.
class Tail {
 public:
  constexpr Tail() = default;

  /// See Config::slices.
  KUKRI_HOST_DEVICE Tail(int tiles, int steps, int wave, int slices) : first_tile_(tiles) {
    constexpr int64_t kMaxShares = 1 << 15;  // Its square fits an int.
    const int64_t left = tiles % wave;
    const int64_t shares = lesser(lesser(slices == kStreamK ? wave : left * slices, left * steps), kMaxShares);
    if (shares <= left || left * steps > kMaxExtent || tiles + shares > kMaxExtent) return;
    first_tile_ = tiles - static_cast<int>(left);
    tiles_ = static_cast<int>(left);
    shares_ = static_cast<int>(shares);
    each_ = tiles_ * steps / shares_;
    extra_ = tiles_ * steps % shares_;
    by_shares_ = Divisor(shares_);
    steps_ = Divisor(steps);
  }

  [[nodiscard]] KUKRI_HOST_DEVICE int first_tile() const { return first_tile_; }
  [[nodiscard]] KUKRI_HOST_DEVICE int tiles() const { return tiles_; }
  [[nodiscard]] KUKRI_HOST_DEVICE int shares() const { return shares_; }
  [[nodiscard]] KUKRI_HOST_DEVICE int slots() const { return tiles_ == 0 ? 0 : last_slot(tiles_ - 1) + 1; }
  [[nodiscard]] KUKRI_HOST_DEVICE const Divisor& steps() const { return steps_; }

  /// Where a share begins among all the steps.
  [[nodiscard]] KUKRI_HOST_DEVICE int begin(int share) const {
    return (share * each_) + by_shares_.quotient(share * extra_);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int first_slot(int tile) const { return tile + share_of(tile * steps_.value()); }
  [[nodiscard]] KUKRI_HOST_DEVICE int last_slot(int tile) const {
    return tile + share_of(((tile + 1) * steps_.value()) - 1);
  }

 private:
  [[nodiscard]] KUKRI_HOST_DEVICE int share_of(int step) const {
    return static_cast<int>((((int64_t{step} + 1) * shares_) - 1) / (int64_t{tiles_} * steps_.value()));
  }

  int first_tile_ = 0;
  int tiles_ = 0;
  int shares_ = 0;
  int each_ = 0;  ///< Steps in a share, and those left over from dividing.
  int extra_ = 0;
  Divisor by_shares_;
  Divisor steps_;  ///< In a tile.
};

/// Deals out to the clusters in turn first the whole tiles, and then the shares of the tail. Nobody waits for another
/// cluster, so any number may be resident.
template <Config config, bool has_tail = config.backend == Backend::hopper,
          epilogue::detail::Mask mask = epilogue::detail::Mask{}>
class Scheduler {
 public:
  KUKRI_HOST_DEVICE Scheduler(const TileOrder& order, const Tail& tail, int block, int blocks)
      : order_(order),
        tail_(tail),
        index_(static_cast<unsigned>(block) / kBlocks),
        stride_(static_cast<unsigned>(blocks) / kBlocks),
        rank_(static_cast<int>(static_cast<unsigned>(block) % kBlocks)) {}

  [[nodiscard]] KUKRI_HOST_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KUKRI_HOST_DEVICE bool done() const {
    return index_ >= static_cast<unsigned>(tail_.first_tile()) + tail_.shares();
  }

  KUKRI_HOST_DEVICE Work next() {
    const auto share = static_cast<int>(index_ - tail_.first_tile());
    if (config.cluster.k > 1 || !has_tail || share < 0) return whole_tile();
    const int position = tail_.begin(share) + taken_;
    const int tile = tail_.steps().quotient(position);
    const int left = tail_.begin(share + 1) - position;
    Work work = order_.work<mask>(tail_.first_tile() + tile, config.tile, config.cluster, rank_);
    work.first_step = tail_.steps().remainder(position);
    work.steps = lesser(left, work.steps - work.first_step);
    work.slot = ((tile + share) * static_cast<int>(kBlocks)) + rank_;
    taken_ = work.steps == left ? 0 : taken_ + work.steps;
    if (taken_ == 0) index_ += stride_;
    return work;
  }

 private:
  static constexpr unsigned kBlocks = config.cluster.m * config.cluster.n * config.cluster.k;

  KUKRI_HOST_DEVICE Work whole_tile() {
    constexpr int kSlices = config.cluster.k;
    Work work = order_.work<mask>(static_cast<int>(index_), config.tile, config.cluster, kSlices > 1 ? 0 : rank_);
    index_ += stride_;
    if constexpr (kSlices > 1) {
      const int begin = rank_ * order_.steps() / kSlices;
      const int end = (rank_ + 1) * order_.steps() / kSlices;
      work.first_step = end > begin ? begin : -1;
      work.steps = greater(end - begin, 1);
    }
    return work;
  }

  const TileOrder& order_;
  const Tail& tail_;
  unsigned index_;
  unsigned stride_;
  int rank_;
  int taken_ = 0;  ///< Steps of the current share that have been dealt.
};

}  // namespace kukri::gemm::detail
