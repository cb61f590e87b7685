// Which tiles a block computes when only the device knows the sizes of the groups.
//
// A block's tiles come in order, so each of its threads walks through the groups once, and nothing is worked out ahead.
// No function may be called before griddepcontrol_wait().
#pragma once

#include <kukri/core/formula.hpp>
#include <kukri/gemm/scheduler/scheduler.hpp>

namespace kukri::gemm::detail {

/// Options::groups, as a kernel receives them.
struct GroupSizes {
  const int32_t* sizes = nullptr;
  int count = 0;
  int limit = 0;  ///< The extent that the groups divide.
  int cols = 0;   ///< Of the caller's D.
  bool slots = false;
  const int32_t* gather = nullptr;
};

/// The part of the divided extent that one group has. Whatever the sizes hold, it lies inside.
struct GroupCursor {
  int group = -1;
  int begin = 0;
  int end = 0;

  KUKRI_HOST_DEVICE void advance(const GroupSizes& groups) {
    begin = groups.slots ? 0 : end;
    end = greater(begin, lesser(groups.sizes[++group], groups.limit));
  }
};

/// For Grouping::rows and slots. Tiles start at their group's first row. Within a group they run down bands of rows,
/// so that those computed at the same time share their B.
template <Config config>
class RowScheduler {
  static constexpr unsigned kBlocks = config.cluster.m * config.cluster.n * config.cluster.k;
  static constexpr unsigned kHeight = config.swap ? config.tile.n * config.cluster.n : config.tile.m * config.cluster.m;
  static constexpr unsigned kWidth = config.swap ? config.tile.m * config.cluster.m : config.tile.n * config.cluster.n;
  static constexpr unsigned kBand = greater(2048 / kHeight, 1U);

 public:
  KUKRI_HOST_DEVICE RowScheduler(const GroupSizes& groups, const Rasterizer& order, int block, int blocks)
      : groups_(groups),
        order_(order),
        index_(static_cast<unsigned>(block) / kBlocks),
        stride_(static_cast<unsigned>(blocks) / kBlocks),
        rank_(static_cast<int>(static_cast<unsigned>(block) % kBlocks)) {}

  [[nodiscard]] KUKRI_HOST_DEVICE int rank() const { return rank_; }

  KUKRI_HOST_DEVICE bool done() {
    while (index_ >= down() * across()) {
      if (cursor_.group + 1 == groups_.count) return true;
      index_ -= down() * across();
      cursor_.advance(groups_);
    }
    return false;
  }

  /// Comes after a done() that was false.
  KUKRI_HOST_DEVICE Work next() {
    const unsigned first = down() <= kBand ? 0 : index_ / (kBand * across()) * kBand;
    const unsigned in_band = index_ - (first * across());
    const unsigned height = lesser(down() - first, kBand);
    index_ += stride_;

    const int rank = config.cluster.k > 1 ? 0 : rank_;
    const MatrixCoord in_cluster(rank % config.cluster.m * config.tile.m, rank / config.cluster.m * config.tile.n);
    const int64_t row =
        int64_t{cursor_.begin} + ((first + (in_band % height)) * kHeight) + in_cluster[config.swap ? 1 : 0];
    const int64_t col = int64_t{in_band / height * kWidth} + in_cluster[config.swap ? 0 : 1];
    const auto as_computed = [](int64_t down, int64_t along) {
      return MatrixCoord(static_cast<int>(config.swap ? along : down), static_cast<int>(config.swap ? down : along));
    };
    Work work{.batch = cursor_.group,
              .origin = as_computed(row, col),
              .extent = as_computed(cursor_.end - row, groups_.cols - col),
              .first_step = order_.steps() > 0 ? 0 : -1,
              .steps = greater(order_.steps(), 1),
              .partial = -1};
    if constexpr (config.cluster.k > 1) work.split_in_cluster<config.cluster.k>(order_.steps(), rank_);
    return work;
  }

 private:
  [[nodiscard]] KUKRI_HOST_DEVICE unsigned down() const {
    return (cursor_.end - cursor_.begin + kHeight - 1) / kHeight;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE unsigned across() const { return (groups_.cols + kWidth - 1) / kWidth; }

  const GroupSizes& groups_;
  const Rasterizer& order_;
  GroupCursor cursor_;
  unsigned index_;  ///< Counted from the current group's first tile.
  unsigned stride_;
  int rank_;
};

/// For Grouping::depth. The tiles are those of a batch, and each batch has its own part of K. For `masks`, see
/// Spec::masks_groups().
template <Config config, bool masks = false>
class DepthScheduler : public Scheduler<config, false> {
 public:
  KUKRI_HOST_DEVICE DepthScheduler(const GroupSizes& groups, const Scheduler<config, false>& tiles)
      : Scheduler<config, false>(tiles), groups_(groups) {}

  /// Its steps count from k_of(0).
  KUKRI_HOST_DEVICE Work next() {
    Work work = Scheduler<config, false>::next();
    while (cursor_.group < work.batch) cursor_.advance(groups_);
    const bool skips = masks && end() == begin();
    const int steps = skips ? 0 : ceil_div(end() - k_of(0), config.tile.k);
    work.first_step = skips ? -1 : 0;
    work.steps = greater(steps, 1);
    if constexpr (config.cluster.k > 1) work.split_in_cluster<config.cluster.k>(steps, this->rank());
    return work;
  }

  /// The K of the last Work.
  [[nodiscard]] KUKRI_HOST_DEVICE int begin() const { return cursor_.begin; }
  [[nodiscard]] KUKRI_HOST_DEVICE int end() const { return cursor_.end; }
  /// Where one of its steps starts. Step -1 lies outside A and B.
  [[nodiscard]] KUKRI_HOST_DEVICE int k_of(int step) const {
    return (step < 0 ? 0 : begin() & (masks ? -16 : -1)) + (step * config.tile.k);
  }
  /// Whether that step reaches outside the group.
  [[nodiscard]] KUKRI_HOST_DEVICE bool is_edge(int step) const {
    return step >= 0 && (k_of(step) < begin() || end() - k_of(step) < config.tile.k);
  }

 private:
  const GroupSizes& groups_;
  GroupCursor cursor_;
};

}  // namespace kukri::gemm::detail
