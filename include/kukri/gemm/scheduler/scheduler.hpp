// Which tiles a block computes, and in what order.
#pragma once

#include <kukri/gemm/scheduler/rasterizer.hpp>
#include <kukri/gemm/scheduler/stream_k.hpp>

namespace kukri::gemm::detail {

/// Deals out to the clusters in turn first the whole tiles, and if it `splits_k` then the shares of StreamK. Nobody
/// waits for another cluster, so any number may be resident.
template <Config config, bool splits_k, epilogue::detail::Mask mask = epilogue::detail::Mask{}>
class Scheduler {
 public:
  KUKRI_HOST_DEVICE Scheduler(const Rasterizer& order, const StreamK& stream_k, int block, int blocks)
      : order_(order),
        stream_k_(stream_k),
        index_(static_cast<unsigned>(block) / kBlocks),
        stride_(static_cast<unsigned>(blocks) / kBlocks),
        rank_(static_cast<int>(static_cast<unsigned>(block) % kBlocks)) {}

  [[nodiscard]] KUKRI_HOST_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KUKRI_HOST_DEVICE bool done() const {
    return index_ >= static_cast<unsigned>(stream_k_.first_tile()) + stream_k_.shares();
  }

  KUKRI_HOST_DEVICE Work next() {
    const auto share = static_cast<int>(index_ - stream_k_.first_tile());
    if (config.cluster.k > 1 || !splits_k || share < 0) return whole_tile();
    const int position = stream_k_.begin(share) + taken_;
    const int tile = stream_k_.steps().quotient(position);
    const int left = stream_k_.begin(share + 1) - position;
    Work work = work_of(stream_k_.first_tile() + tile, rank_);
    work.first_step = stream_k_.steps().remainder(position);
    work.steps = lesser(left, work.steps - work.first_step);
    work.partial = ((tile + share) * static_cast<int>(kBlocks)) + rank_;
    taken_ = work.steps == left ? 0 : taken_ + work.steps;
    if (taken_ == 0) index_ += stride_;
    return work;
  }

 private:
  static constexpr unsigned kBlocks = config.cluster.m * config.cluster.n * config.cluster.k;

  /// Under Config::widest the rest of the kernel takes the end of a tile for the end of D.
  [[nodiscard]] KUKRI_HOST_DEVICE Work work_of(int index, int rank) const {
    const int width = config.widest != 0 ? order_.width() : config.tile.n;
    Work work = order_.work<mask>(index, {config.tile.m, width}, config.cluster, rank);
    if constexpr (config.widest != 0) work.extent[1] = lesser(work.extent.column(), width);
    return work;
  }

  KUKRI_HOST_DEVICE Work whole_tile() {
    constexpr int kSlices = config.cluster.k;
    Work work = work_of(static_cast<int>(index_), kSlices > 1 ? 0 : rank_);
    index_ += stride_;
    if constexpr (kSlices > 1) work.split_in_cluster<kSlices>(order_.steps(), rank_);
    return work;
  }

  const Rasterizer& order_;
  const StreamK& stream_k_;
  unsigned index_;
  unsigned stride_;
  int rank_;
  int taken_ = 0;  ///< Steps of the current share that have been dealt.
};

}  // namespace kukri::gemm::detail
