// The tiles of a product whose A is a triangle of squares, so that each row of tiles has a K of its own.
#pragma once

#include <kukri/gemm/config.hpp>
#include <kukri/gemm/scheduler/work.hpp>

namespace kukri::gemm::detail {

/// See BlasMode::square. Rows and columns are the caller's.
struct Staircase {
  Extent problem;
  int count = 0;
  int down = 0;
  Divisor across;
  Divisor per_row;  ///< Tiles in one row of all batches.
  Divisor square;
  bool upper = false;

  Staircase() = default;
  /// `extent` is as the kernel sees it.
  KUKRI_HOST_DEVICE Staircase(Extent extent, int batches, const Config& config, int side, bool of_upper)
      : problem(config.swap ? Extent{extent.n, extent.m, extent.k} : extent),
        down(ceil_div(problem.m, config.swap ? config.tile.n : config.tile.m)),
        across(ceil_div(problem.n, config.swap ? config.tile.m : config.tile.n)),
        per_row(across.value() * batches),
        square(side),
        upper(of_upper) {
    count = down * per_row.value();
  }
};

/// The deepest tiles come first. The clusters take every other round backwards, so that persistent ones get about the
/// same work.
template <Config config>
class StaircaseScheduler {
  static constexpr unsigned kBlocks = config.cluster.k;
  static constexpr int kHeight = config.swap ? config.tile.n : config.tile.m;
  static constexpr int kWidth = config.swap ? config.tile.m : config.tile.n;

 public:
  KUKRI_HOST_DEVICE StaircaseScheduler(const Staircase& stairs, int block, int blocks)
      : stairs_(stairs),
        index_(static_cast<unsigned>(block) / kBlocks),
        stride_(static_cast<unsigned>(blocks) / kBlocks),
        rank_(static_cast<int>(static_cast<unsigned>(block) % kBlocks)) {}

  [[nodiscard]] KUKRI_HOST_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KUKRI_HOST_DEVICE bool done() const { return round_ + index_ >= static_cast<unsigned>(stairs_.count); }

  KUKRI_HOST_DEVICE Work next() {
    const auto tile = static_cast<int>(round_ + index_);
    round_ += stride_;
    index_ = stride_ - 1 - index_;
    const int turn = stairs_.per_row.quotient(tile);
    const int in_row = stairs_.per_row.remainder(tile);
    const int row = (stairs_.upper ? turn : stairs_.down - 1 - turn) * kHeight;
    const int col = stairs_.across.remainder(in_row) * kWidth;
    const int diagonal = row - stairs_.square.remainder(row);
    const int steps =
        ceil_div(stairs_.upper ? stairs_.problem.k - diagonal : diagonal + stairs_.square.value(), config.tile.k);
    const auto seen = [](int down, int across) {
      return config.swap ? MatrixCoord(across, down) : MatrixCoord(down, across);
    };
    Work work{stairs_.across.quotient(in_row),
              seen(row, col),
              seen(stairs_.problem.m - row, stairs_.problem.n - col),
              0,
              steps,
              -1};
    if constexpr (kBlocks > 1) work.split_in_cluster<kBlocks>(steps, rank_);
    if (stairs_.upper && work.first_step >= 0) work.first_step += diagonal / config.tile.k;
    return work;
  }

 private:
  const Staircase& stairs_;
  unsigned round_ = 0;  ///< The first tile of this round.
  unsigned index_;
  unsigned stride_;
  int rank_;
};

}  // namespace kukri::gemm::detail
