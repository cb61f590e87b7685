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

}  // namespace detail

/// D may have any alignment. Output::scatter is already set.
inline Status make_output(Device& device, const AnyView& d, const OutputTile& tile, Output& output) {
  output.view = d;
  if (!tma_reaches(d, tile.order)) return {};
  output.aligned = output.scatter != nullptr;
  if (output.aligned) return {};
  const layout::SwizzledTile box = tile.buffer();
  const int64_t line = tile.order == Order::row_major ? d.cols : d.rows;
  output.last_tma_start = static_cast<int>(detail::tma_stores_all(d, tile.order) ? line : line - box.inner);
  return make_tensor_map(device, "D", d, tile.order, box, output.map);
}

}  // namespace kukri::epilogue
