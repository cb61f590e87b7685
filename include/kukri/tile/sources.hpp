// Host code that turns a view into what a loader takes.
#pragma once

#include <kukri/core/packing.hpp>
#include <kukri/host/tensor_map.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::tile {

/// For a TmaLoader whose OperandTile::share() is `box`. `name` is for messages.
inline Status make_source(Device& device, const char* name, const AnyConstView& view, Order order,
                          const layout::SwizzledTile& box, TmaSource& source, bool to_tf32 = false) {
  source.shared = kukri::detail::shares_matrix(view);
  return make_tensor_map(device, name, view, order, box, source.map, to_tf32);
}

/// After make_source(), lets a TmaLoader leave out what lies past the end of M or N, which is `extent` long. Tiles
/// start `step` apart, if that is less than their extent.
inline Status trim_edge(Device& device, const AnyConstView& view, Order order, const OperandTile& tile, int extent,
                        TmaSource& source, bool to_tf32 = false, int step = 0) {
  layout::SwizzledTile box = tile.storage();
  box.outer = extent % (step != 0 ? step : tile.extent);
  source.edge_map = source.map;
  if (tile.major != arch::Major::k || box.outer == 0) return {};
  return make_tensor_map(device, "the operand", view, order, box, source.edge_map, to_tf32);
}

namespace detail {

/// For a TmaLoader whose tile runs along M or N, and whose steps may end anywhere in K: see ragged_step(). `view` has K
/// along its rows, at least two tiles' worth, and TMA reaches it by columns.
inline Status make_ragged_source(Device& device, const AnyConstView& view, const OperandTile& tile, int peers,
                                 TmaSource& source) {
  const int size = size_of(view.type);
  const layout::SwizzledTile box = tile.share(peers);
  const int64_t line_bytes = view.col_stride * size;
  KUKRI_TRY(device.encode({view.data, size, view.rows, tile.depth, view.cols - tile.depth + 1, line_bytes, line_bytes,
                           box.panel_elements(), box.outer, box.width},
                          source.map));
  source.edge_map = source.map;
  return {};
}

/// For a PackedLoader of `depth`, from column `first_col` on. `view` is from PackedWeights.
inline Status make_packed_source(Device& device, const AnyConstView& view, const WeightFormat& format, int depth,
                                 int64_t first_col, TmaSource& source) {
  const int64_t panel_bytes = format.panel_bytes(view.rows);
  const int64_t first = first_col / WeightFormat::kPanelCols;
  source.panels = static_cast<int>(ceil_div<int64_t>(view.cols, WeightFormat::kPanelCols));
  source.shared = view.batch_count == 1;
  KUKRI_TRY(device.encode({.data = static_cast<const char*>(view.data) + (first * panel_bytes),
                           .element_bytes = 4,
                           .inner = 32,
                           .outer = panel_bytes / 128,
                           .batches = (view.batch_count * source.panels) - first,
                           .outer_stride = 128,
                           .batch_stride = panel_bytes,
                           .box_inner = 32,
                           .box_outer = static_cast<int>(format.panel_bytes(depth) / 128)},
                          source.map));
  source.edge_map = source.map;
  return {};
}

/// Whether a UnalignedLoader can read the matrix in this order. Places in its tiles have 32 bits.
inline bool words_reach(const AnyConstView& view, Order order) {
  const int64_t stride = order == Order::row_major ? view.row_stride : view.col_stride;
  return kukri::detail::has_order(view, order) && stride >= 0 && stride < 1 << 22;
}

/// Whether the multistage kernel can read the matrix under Config::unaligned.
inline bool elements_reach(const AnyConstView& view) {
  const Order order = kukri::detail::order_of(view);
  const Geometry lines = order == Order::row_major ? view : view.transposed();
  return kukri::detail::has_order(view, order) &&
         (lines.rows <= 1 || std::labs(lines.row_stride) <= kMaxExtent / size_of(view.type));
}

}  // namespace detail

/// For the predicated loaders. `view` has K along its rows.
inline StridedSource strided_source(const AnyConstView& view, arch::Major major) {
  AnyConstView lines = major == arch::Major::k ? view : view.transposed();
  const bool aligned = kukri::detail::has_aligned_strides(lines, Order::row_major);
  // The strides of axes that have one element are made harmless, since loaders step along them regardless.
  if (lines.rows <= 1) lines.row_stride = 0;
  if (lines.cols <= 1) lines.col_stride = 1;
  return {lines, aligned};
}

}  // namespace kukri::tile
