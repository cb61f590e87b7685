// Fetches operand tiles by TMA, alone or together with the blocks of a cluster that need the same ones.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::tile {

namespace detail {

struct RaggedStep {
  int k;
  int batch;
};

/// Where to load from a make_ragged_source() of `total` lines, to get `valid` of them from `first` on and otherwise
/// zeros. Batch i of its map is the `depth` lines from i on, and the box hangs over one end of such a window. No window
/// reaches outside the matrix: TMA can fault on a map that starts before its allocation, even if no copy goes there.
KUKRI_HOST_DEVICE constexpr RaggedStep ragged_step(int first, int valid, int depth, int total) {
  return first <= total - depth ? RaggedStep{valid - depth, first} : RaggedStep{depth - valid, first + valid - depth};
}

}  // namespace detail

/// One thread uses it. Each of `peers` blocks fetches a part of every tile, and multicasts it to them all.
/// A tile in two halves takes a loader for each.
template <OperandTile whole, int peers = 1>
class TmaLoader {
  static constexpr int kExtent = whole.extent / whole.halves;
  static constexpr int kShareLines = whole.half().share(peers).outer;

 public:
  /// What a barrier receives for one tile, whoever fetched the parts.
  static constexpr int kBytes = whole.half().storage().bytes();

  /// This block is peer number `index`, and the ranks of neighbouring peers are `rank_step` apart.
  KUKRI_DEVICE explicit TmaLoader(const TmaSource& source, int index = 0, int rank_step = 1)
      : source_(&source), first_line_(index * kShareLines) {
    if constexpr (peers > 1) {
      for (int i = 0; i < peers; ++i) blocks_ |= 1U << (arch::cluster_rank() + ((i - index) * rank_step));
    }
  }

  /// The same loader for tiles of a smaller extent, of which each peer has whole groups of 8 lines. The source's boxes
  /// are those of that tile.
  [[nodiscard]] KUKRI_DEVICE TmaLoader narrowed(int extent) const {
    TmaLoader loader = *this;
    loader.extent_ = extent;
    if constexpr (kAlongK) loader.first_line_ = first_line_ / kShareLines * (extent / peers);
    return loader;
  }

  /// The same loader for another matrix.
  [[nodiscard]] KUKRI_DEVICE TmaLoader reading(const TmaSource& source) const {
    TmaLoader loader = *this;
    loader.source_ = &source;
    return loader;
  }

  // TMA takes four times as long over a line outside the matrix as over a real one. So the functions below can be
  // told how much of the matrix is `left` along M or N, if the source has been through trim_edge(). What lies beyond
  // that then stays in shared memory as it was, instead of becoming zeros.

  static KUKRI_DEVICE int bytes(int left) {
    constexpr layout::SwizzledTile storage = whole.half().storage();
    const int inside = greater(lesser(left, kExtent), 0);
    return kAlongK ? inside * (kBytes / kExtent) : ceil_div(inside, storage.panel_elements()) * storage.panel_bytes();
  }

  /// Starts to copy the tile whose first element is (mn, k) of a batch.
  KUKRI_DEVICE void load(arch::SharedAddress to, int mn, int k, int batch, arch::SharedAddress barrier,
                         int left = kExtent) const {
    for_each_box(mn, k, batch, left, [&](int offset, const arch::TensorMap& map, arch::TensorPosition at) {
      if constexpr (peers > 1) {
        arch::tma_load_multicast(to + offset, map, at, barrier, blocks_, source_->policy);
      } else {
        arch::tma_load(to + offset, map, at, barrier, source_->policy);
      }
    });
  }

  /// Asks L2 for the same.
  KUKRI_DEVICE void prefetch(int mn, int k, int batch, int left = kExtent) const {
    for_each_box(mn, k, batch, left, [&](int /*offset*/, const arch::TensorMap& map, arch::TensorPosition at) {
      arch::tma_prefetch(map, at, source_->policy);
    });
  }

 private:
  static constexpr bool kAlongK = whole.major == arch::Major::k;

  template <class Visit>
  KUKRI_DEVICE void for_each_box(int mn, int k, int batch, int left, Visit visit) const {
    constexpr layout::SwizzledTile storage = whole.half().storage();
    constexpr layout::SwizzledTile room = whole.storage();
    const bool edge = kAlongK && left < extent_;  // The first peer fetches all of it.
    if (left <= 0 || first_line_ >= (edge ? 1 : storage.outer)) return;
    const arch::TensorMap& map = edge ? source_->edge_map : source_->map;
    KUKRI_UNROLL
    for (int along = 0; along < storage.inner; along += storage.panel_elements()) {
      if (!kAlongK && along >= left) break;
      visit(room.plain_offset(along, first_line_), map,
            {past(kAlongK ? k : mn, along) * (size_of(whole.type) == 16 ? 2 : 1), past(kAlongK ? mn : k, first_line_),
             source_->shared ? 0 : batch});
    }
  }

  /// Past 2^31 a position wraps to a negative one, which is just as far outside the tensor.
  static KUKRI_DEVICE int past(int position, int distance) { return static_cast<int>(int64_t{position} + distance); }

  const TmaSource* source_;
  int first_line_;
  int extent_ = kExtent;
  uint16_t blocks_ = 0;
};

}  // namespace kukri::tile
