// From a view to the tensor map through which TMA reaches it.
#pragma once

#include <cstdlib>

#include <kukri/core/view.hpp>
#include <kukri/host/device.hpp>
#include <kukri/host/status.hpp>
#include <kukri/layout/swizzled_tile.hpp>

namespace kukri {

namespace detail {

/// Whether the view's elements are adjacent in this order, and every other step is a whole number of 16 bytes.
inline bool has_aligned_strides(const AnyConstView& view, Order order) {
  const Geometry lines = order == Order::row_major ? Geometry{view} : view.Geometry::transposed();
  const int size = size_of(view.type);
  const auto steps = [size](int64_t stride) {
    return stride > 0 && stride < (int64_t{1} << 40) / size && stride * size % 16 == 0;
  };
  return (lines.cols <= 1 || lines.col_stride == 1) && (lines.rows <= 1 || steps(lines.row_stride)) &&
         (view.batch_count <= 1 || view.batch_stride == 0 || steps(view.batch_stride));
}

}  // namespace detail

inline bool tma_reaches(const AnyConstView& view, Order order) {
  return view.pointers == nullptr && reinterpret_cast<uintptr_t>(view.data) % 16 == 0 &&
         detail::has_aligned_strides(view, order);
}

namespace detail {

/// Whether a View of this order can stand for the matrix.
inline bool has_order(const Geometry& view, Order order) {
  return order == Order::row_major ? view.col_stride == 1 || view.cols == 1 : view.row_stride == 1 || view.rows == 1;
}

/// The order that suits a view: the one in which TMA reaches it, or else the one in which its elements are adjacent,
/// or else the one with the smaller stride inside.
inline Order order_of(const AnyConstView& view) {
  if (view.rows > 1 && view.cols > 1 && (view.col_stride == 1) != (view.row_stride == 1)) {
    return view.col_stride == 1 ? Order::row_major : Order::column_major;
  }
  const Order nearer =
      std::labs(view.col_stride) <= std::labs(view.row_stride) ? Order::row_major : Order::column_major;
  const auto merit = [&](Order order) { return (tma_reaches(view, order) ? 1 : 0) + (has_order(view, order) ? 1 : 0); };
  return merit(nearer) >= merit(transposed(nearer)) ? nearer : transposed(nearer);
}

/// Whether all batches are one matrix. Its tensor map then has one batch, and copies must ask for batch 0.
inline bool shares_matrix(const AnyConstView& view) {
  return view.batch_count == 1 || (view.batch_stride == 0 && view.pointers == nullptr);
}

/// For a view that is not empty, and that TMA reaches.
inline TensorDescription describe(const AnyConstView& view, Order order, const layout::SwizzledTile& box,
                                  bool to_tf32 = false) {
  const int size = size_of(view.type);
  const AnyConstView lines = order == Order::row_major ? view : view.transposed();
  // The stride of an axis of extent 1 is never used, but must still be legal.
  const int64_t line_bytes = lines.rows > 1 ? lines.row_stride * size : round_up(lines.cols * size, int64_t{16});
  const int units = size == 16 ? 2 : 1;  // TMA has no element of 16 bytes.
  return {.data = view.data,
          .element_bytes = size / units,
          .inner = lines.cols * units,
          .outer = lines.rows,
          .batches = shares_matrix(view) ? 1 : view.batch_count,
          .outer_stride = line_bytes,
          .batch_stride = shares_matrix(view) ? line_bytes : view.batch_stride * size,
          .box_inner = box.panel_elements() * units,
          .box_outer = box.outer,
          .swizzle = box.width,
          .to_tf32 = to_tf32};
}

}  // namespace detail

/// Encodes a map for a view that is not empty. Each copy through it moves one panel of `box`.
inline Status make_tensor_map(Device& device, const char* name, const AnyConstView& view, Order order,
                              const layout::SwizzledTile& box, arch::TensorMap& map, bool to_tf32 = false) {
  const int size = size_of(view.type);
  if (!detail::has_order(view, order) && detail::has_order(view, transposed(order))) {
    const char* const orders[] = {"row_major", "column_major"};
    return Status::error(StatusCode::unsupported, "%s is %s, and its tile is for Order::%s: give both the same order",
                         name, orders[static_cast<int>(transposed(order))], orders[static_cast<int>(order)]);
  }
  if (!tma_reaches(view, order)) {
    return Status::error(StatusCode::unsupported,
                         "%s is at %p with row, column and batch strides of %ld, %ld and %ld: this kernel needs a "
                         "pointer that is a multiple of 16, one stride of 1 and the others positive multiples of %d",
                         name, view.data, view.row_stride, view.col_stride, view.batch_stride, 16 / size);
  }
  return device.encode(detail::describe(view, order, box, to_tf32), map);
}

}  // namespace kukri
