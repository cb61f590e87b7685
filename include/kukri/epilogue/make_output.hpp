// Host code that turns a view into what an TileStore takes.
#pragma once

#include <kukri/epilogue/output.hpp>
#include <kukri/host/tensor_map.hpp>

namespace kukri::epilogue {

namespace detail {

/// TMA reaches D, and its lines are whole 16-byte units.
inline bool tma_stores_all(const AnyConstView& d, Order order) {
  return tma_reaches(d, order) && (order == Order::row_major ? d.cols : d.rows) * size_of(d.type) % 16 == 0;
}

/// See Output::end_map.
inline Status make_end_map(Device& device, const OutputTile& tile, int cols, Output& output) {
  if (cols == 0 || cols > output.view.cols) return {};
  output.end_cols = cols;
  TensorDescription tensor = kukri::detail::describe(output.view, tile.order, tile.buffer());
  if (tile.order == Order::row_major) {
    tensor.rank = 4;
    tensor.higher[0] = {((tensor.inner - cols) * tensor.element_bytes / 16) + 1, 16};
    tensor.inner = cols;
  } else {
    tensor.box_outer = cols;
  }
  return device.encode(tensor, output.end_map);
}

}  // namespace detail

/// D may have any alignment. Output::scatter is already set. `width` is the tiles', for OutputTile::narrows.
inline Status make_output(Device& device, const AnyView& d, const OutputTile& tile, Output& output, int width = 0) {
  output.view = d;
  if (!tma_reaches(d, tile.order)) return {};
  output.aligned = output.scatter != nullptr;
  if (output.aligned) return {};
  const layout::SwizzledTile box = tile.buffer();
  const int64_t line = tile.order == Order::row_major ? d.cols : d.rows;
  output.last_tma_start = static_cast<int>(detail::tma_stores_all(d, tile.order) ? line : line - box.inner);
  KUKRI_TRY(make_tensor_map(device, "D", d, tile.order, box, output.map));
  return detail::make_end_map(device, tile, tile.narrows ? width % tile.chunk_cols() : 0, output);
}

}  // namespace kukri::epilogue
