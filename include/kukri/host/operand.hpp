// Checks on one matrix argument. Each message names the argument, what was found and what would work.
#pragma once

#include <cstdlib>

#include <kukri/core/view.hpp>
#include <kukri/host/status.hpp>

namespace kukri::detail {

inline Status check_geometry(const char* name, const Geometry& view) {
  const auto valid = [](int64_t extent) { return extent >= 0 && extent <= kMaxExtent; };
  if (valid(view.rows) && valid(view.cols) && valid(view.batch_count)) return {};
  return Status::error(StatusCode::invalid_argument,
                       "%s is %ld x %ld with a batch count of %ld: each must be from 0 to %ld", name, view.rows,
                       view.cols, view.batch_count, kMaxExtent);
}

inline Status check_batches(const char* name, const Geometry& input, const Geometry& d, const char* output = "D") {
  if (input.batch_count == d.batch_count || input.batch_count == 1) return {};
  return Status::error(StatusCode::invalid_argument,
                       "%s has a batch count of %ld: it needs %s's %ld, or 1 to share one matrix", name,
                       input.batch_count, output, d.batch_count);
}

inline Status check_pointer(const char* name, const AnyConstView& view) {
  if (view.pointers != nullptr) {
    if (reinterpret_cast<uintptr_t>(view.pointers) % sizeof(void*) == 0) return {};
    return Status::error(StatusCode::invalid_argument, "%s's array of pointers is at %p: that must be a multiple of 8",
                         name, static_cast<const void*>(view.pointers));
  }
  if (view.data == nullptr) {
    return Status::error(StatusCode::invalid_argument, "%s is a null pointer: it needs %ld x %ld %s in device memory",
                         name, view.rows, view.cols, name_of(view.type));
  }
  if (reinterpret_cast<uintptr_t>(view.data) % size_of(view.type) == 0) return {};
  return Status::error(StatusCode::invalid_argument, "%s is at %p: a pointer to %s must be a multiple of %d", name,
                       view.data, name_of(view.type), size_of(view.type));
}

/// An output's elements must not share addresses: each stride has to clear all that the smaller ones span. This gives
/// an axis whose stride does not, or -1.
inline int first_overlapping_axis(const int64_t* extents, const int64_t* strides, int count) {
  for (int axis = 0; axis < count; ++axis) {
    const int64_t stride = std::labs(strides[axis]);
    __int128_t spanned = 0;
    for (int other = 0; other < count; ++other) {
      const int64_t smaller = std::labs(strides[other]);
      if (other != axis && smaller <= stride) spanned += __int128_t{extents[other] - 1} * smaller;
    }
    if (extents[axis] > 1 && stride <= spanned) return axis;
  }
  return -1;
}

inline Status check_distinct(const char* name, const Geometry& view) {
  const int64_t extents[] = {view.rows, view.cols, view.batch_count};
  const int64_t strides[] = {view.row_stride, view.col_stride, view.batch_stride};
  if (first_overlapping_axis(extents, strides, 3) < 0) return {};
  return Status::error(StatusCode::invalid_argument,
                       "%s overlaps itself: it is %ld x %ld x %ld batches with strides %ld, %ld and %ld; make the "
                       "leading dimension at least a row (or column) and the batch stride at least a matrix",
                       name, view.rows, view.cols, view.batch_count, view.row_stride, view.col_stride,
                       view.batch_stride);
}

inline bool same_elements(const AnyConstView& x, const AnyConstView& y) {
  return x.data == y.data && x.pointers == y.pointers && x.start == y.start && size_of(x.type) == size_of(y.type) &&
         x.rows == y.rows && x.cols == y.cols && x.batch_count == y.batch_count &&
         (x.rows == 1 || x.row_stride == y.row_stride) && (x.cols == 1 || x.col_stride == y.col_stride) &&
         (x.batch_count == 1 || x.batch_stride == y.batch_stride);
}

/// Whether the first or last element of x's first matrix is certainly part of y's.
inline bool has_corner_in(const AnyConstView& x, AnyConstView y) {
  if (y.col_stride != 1) y = y.transposed();
  if (y.col_stride != 1 || y.row_stride <= 0) return false;
  const auto inside = [&](const void* address) {
    const uintptr_t bytes = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(y.data);
    if (bytes > static_cast<uintptr_t>(y.offset(y.rows - 1, y.cols - 1) * size_of(y.type))) return false;
    return static_cast<int64_t>(bytes) / size_of(y.type) % y.row_stride < y.cols;
  };
  return inside(x.data) || inside(x.address(x.rows - 1, x.cols - 1));
}

/// Catches the usual ways for an input to overlap an output. Separate blocks of one matrix pass.
inline Status check_apart(const char* name, const AnyConstView& input, const AnyConstView& d,
                          const char* output = "D") {
  if (input.empty() || d.empty()) return {};
  if (input.pointers != nullptr || d.pointers != nullptr) return {};  // The host cannot see where those lie.
  if (input.data != d.data && !has_corner_in(input, d) && !has_corner_in(d, input)) return {};
  return Status::error(StatusCode::invalid_argument,
                       "%s at %p overlaps %s at %p: give that memory of its own (only C may be D, element for element)",
                       name, input.data, output, d.data);
}

}  // namespace kukri::detail
