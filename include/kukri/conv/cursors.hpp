// Where a thread of a predicated loader finds its vectors of the unfolded images, and of the filters.
#pragma once

#include <kukri/conv/params.hpp>
#include <kukri/tile/predicated_loader.hpp>

namespace kukri::conv::detail {

/// Of a vector whose line has `left` elements at and beyond it.
template <tile::detail::Deal deal>
KUKRI_DEVICE tile::detail::Span span_at(const void* data, int64_t offset, int left) {
  constexpr int kSize = size_of(deal.tile.type);
  return {static_cast<const char*>(data) + (left > 0 ? offset * kSize : 0),
          greater(lesser(left, copy_of<deal>().vector()), 0) * kSize, left >= copy_of<deal>().vector()};
}

/// A negative `k` gives a column that the im2col matrix does not have.
KUKRI_DEVICE Column first_column(const Im2col& im2col, int row, int k) {
  return k < 0 ? Column{{0, 0, im2col.axes[2].taps.value()}, {}, 0} : im2col.column_at(k, im2col.phase_of(row));
}

template <tile::detail::Deal deal>
class ImageCursor {
  static constexpr bool kWalksTaps = deal.tile.major == arch::Major::k;

 public:
  static constexpr bool kHasEdges = false;

  KUKRI_DEVICE ImageCursor(const Params& params, int row, int k, int group) : params_(params), group_(group) {
    const Im2col& im2col = params.im2col;
    const int thread = arch::thread_index();
    if constexpr (kWalksTaps) {
      column_ = first_column(im2col, row, k);
      pixel_ = im2col.phase_rows.remainder(row);
    } else {
      column_ = first_column(im2col, 0, k < 0 ? k : row + copy_of<deal>().along(thread));
      pixel_ = greater(k, 0);
    }
    pixel_ += copy_of<deal>().line(thread);
  }

  [[nodiscard]] static KUKRI_DEVICE bool whole() { return copy_of<deal>().takes_part(arch::thread_index()); }

  [[nodiscard]] KUKRI_DEVICE tile::detail::Span span(int access) const {
    const Im2col& im2col = params_.im2col;
    Column column = column_;
    if constexpr (kWalksTaps) column.channel += copy_of<deal>().along(arch::thread_index());
    const int left = im2col.has(column) ? im2col.channels - column.channel : 0;
    int64_t offset = 0;
    const bool inside = params_.images.find(
        im2col, im2col.position(im2col.base_of(pixel_ + copy_of<deal>().line(0, access)), column, group_), offset);
    return span_at<deal>(params_.images.data, offset, inside ? left : 0);
  }

  KUKRI_DEVICE void advance() {
    if constexpr (kWalksTaps) {
      params_.im2col.advance(column_, deal.tile.depth);
    } else {
      pixel_ += deal.tile.depth;
    }
  }

 private:
  const Params& params_;
  int group_;
  Column column_{};
  unsigned pixel_ = 0;
};

/// The filters, for the tile from `row` on, whose phase picks the taps.
struct FilterSource {
  const Params& params;
  int row;
};

template <tile::detail::Deal deal>
class FilterCursor {
  static constexpr bool kLinesAlongK = deal.tile.major == arch::Major::k;

 public:
  static constexpr bool kHasEdges = false;

  KUKRI_DEVICE FilterCursor(const FilterSource& source, int col, int k, int group)
      : params_(source.params), column_(first_column(params_.im2col, source.row, k)), col_(col), group_(group) {}

  [[nodiscard]] static KUKRI_DEVICE bool whole() { return copy_of<deal>().takes_part(arch::thread_index()); }

  [[nodiscard]] KUKRI_DEVICE tile::detail::Span span(int access) const {
    const Im2col& im2col = params_.im2col;
    const AnyConstView& lines = params_.strided_b.lines;
    const auto cols = static_cast<int>(params_.d.view.cols);
    const int thread = arch::thread_index();
    const int64_t line = int64_t{kLinesAlongK ? col_ : column_.channel} + copy_of<deal>().line(thread, access);
    const int64_t along = int64_t{kLinesAlongK ? column_.channel : col_} + copy_of<deal>().along(thread);
    const bool inside = im2col.has(column_) && line < (kLinesAlongK ? cols : im2col.channels);
    const int tap = inside ? im2col.tap_of(column_) : 0;
    return span_at<deal>(lines.data, lines.offset((int64_t{group_} * params_.filter_pitch) + line, 0, tap) + along,
                         inside ? static_cast<int>((kLinesAlongK ? im2col.channels : cols) - along) : 0);
  }

  KUKRI_DEVICE void advance() { params_.im2col.advance(column_, deal.tile.depth); }

 private:
  const Params& params_;
  Column column_;
  int col_;
  int group_;
};

}  // namespace kukri::conv::detail
