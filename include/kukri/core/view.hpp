// Views: where the elements of a matrix, or of a batch of matrices, lie in memory. A view owns nothing.
#pragma once

#include <kukri/core/element.hpp>
#include <kukri/core/integers.hpp>
#include <kukri/core/macros.hpp>
#include <kukri/core/traits.hpp>

namespace kukri {

/// Which neighbours are adjacent in memory: those in a row, or those in a column.
enum class Order : uint8_t { row_major, column_major };

KUKRI_HOST_DEVICE constexpr const char* name_of(Order order) {
  return detail::name_in({"row_major", "column_major"}, order);
}

KUKRI_HOST_DEVICE constexpr Order transposed(Order order) {
  return order == Order::row_major ? Order::column_major : Order::row_major;
}

/// Extents and strides, counted in elements. A batch stride of 0 shares one matrix among all batches.
struct Geometry {
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t row_stride = 0;
  int64_t col_stride = 0;
  int64_t batch_count = 1;
  int64_t batch_stride = 0;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool empty() const { return rows == 0 || cols == 0 || batch_count == 0; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int64_t offset(int64_t row, int64_t col, int64_t batch = 0) const {
    return (row * row_stride) + (col * col_stride) + (batch * batch_stride);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Geometry transposed() const {
    return {cols, rows, col_stride, row_stride, batch_count, batch_stride};
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Geometry resized(int64_t new_rows, int64_t new_cols) const {
    return {new_rows, new_cols, row_stride, col_stride, batch_count, batch_stride};
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Geometry batched(int64_t count, int64_t stride) const {
    return {rows, cols, row_stride, col_stride, count, stride};
  }
};

/// A view whose element type and order the compiler knows. Make one with row_major() or column_major().
template <class T, Order order>
struct View : Geometry {
  using Element = T;
  static constexpr Order kOrder = order;

  T* data = nullptr;
  bool conjugate = false;  ///< Read as the complex conjugate, which leaves real elements as they are.

  KUKRI_HOST_DEVICE constexpr T& operator()(int64_t row, int64_t col, int64_t batch = 0) const {
    T* matrix = data + (batch * batch_stride);
    return order == Order::row_major ? (matrix + (row * row_stride))[col] : (matrix + (col * col_stride))[row];
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr View<T, kukri::transposed(order)> transposed() const {
    return {Geometry::transposed(), data, conjugate};
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr View conjugated() const { return {*this, data, !conjugate}; }
  /// The `height` by `width` elements from (row, col) on, of every batch.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr View block(int64_t row, int64_t col, int64_t height, int64_t width) const {
    return {resized(height, width), data + offset(row, col), conjugate};
  }
  /// `count` matrices like this one, each `stride` elements after the last.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr View batched(int64_t count, int64_t stride) const {
    return {Geometry::batched(count, stride), data, conjugate};
  }
};

template <class T>
KUKRI_HOST_DEVICE constexpr View<T, Order::row_major> row_major(T* data, int64_t rows, int64_t cols, int64_t leading) {
  return {{rows, cols, leading, 1}, data};
}
template <class T>
KUKRI_HOST_DEVICE constexpr View<T, Order::row_major> row_major(T* data, int64_t rows, int64_t cols) {
  return row_major(data, rows, cols, cols);
}
template <class T>
KUKRI_HOST_DEVICE constexpr View<T, Order::column_major> column_major(T* data, int64_t rows, int64_t cols,
                                                                      int64_t leading) {
  return {{rows, cols, 1, leading}, data};
}
template <class T>
KUKRI_HOST_DEVICE constexpr View<T, Order::column_major> column_major(T* data, int64_t rows, int64_t cols) {
  return column_major(data, rows, cols, rows);
}

/// One value for a whole matrix, one for each row, or one for each column: views of 1 x 1, rows x 1 and 1 x cols.
template <class T>
KUKRI_HOST_DEVICE constexpr View<T, Order::row_major> per_tensor(T* data) {
  return row_major(data, 1, 1);
}
template <class T>
KUKRI_HOST_DEVICE constexpr View<T, Order::column_major> per_row(T* data, int64_t rows) {
  return column_major(data, rows, 1);
}
template <class T>
KUKRI_HOST_DEVICE constexpr View<T, Order::row_major> per_column(T* data, int64_t cols) {
  return row_major(data, 1, cols);
}

/// A view whose element type and strides are run-time values. Every View converts to it. Void is `void` for a
/// matrix that may be written (AnyView) and `const void` for one that is only read (AnyConstView).
template <class Void>
struct ErasedView : Geometry {
  Void* data = nullptr;
  DataType type = DataType::f32;
  bool conjugate = false;
  /// If set, `data` is unused: batch i starts `start` elements after `pointers[i]`. See pointer_array().
  Void* const* pointers = nullptr;
  int64_t start = 0;

  constexpr ErasedView() = default;
  KUKRI_HOST_DEVICE constexpr ErasedView(Void* first, DataType element, const Geometry& geometry,
                                         bool conjugated = false)
      : Geometry(geometry), data(first), type(element), conjugate(conjugated) {}
  template <class T, Order order>
  KUKRI_HOST_DEVICE constexpr ErasedView(const View<T, order>& view)
      : ErasedView(view.data, kDataTypeOf<T>, view, view.conjugate) {}
  template <class Other>
  KUKRI_HOST_DEVICE constexpr ErasedView(const ErasedView<Other>& view)
      : Geometry(view),
        data(view.data),
        type(view.type),
        conjugate(view.conjugate),
        pointers(view.pointers),
        start(view.start) {}

  /// False for the default, which stands for no matrix at all.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool present() const { return rows != 0 || cols != 0 || data != nullptr; }

  /// Where a batch's matrix starts. A single matrix serves every batch. Only a kernel can follow `pointers`.
  [[nodiscard]] KUKRI_HOST_DEVICE Void* matrix(int64_t batch) const {
    if (batch_count == 1) batch = 0;
    return pointers != nullptr ? moved(pointers[batch], start) : moved(data, batch * batch_stride);
  }
  /// The same, for a kernel that knows the size of an element.
  template <class T>
  [[nodiscard]] KUKRI_HOST_DEVICE T* matrix_of(int64_t batch) const {
    if (batch_count == 1) batch = 0;
    return pointers != nullptr ? static_cast<T*>(pointers[batch]) + start
                               : static_cast<T*>(data) + (batch * batch_stride);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE Void* address(int64_t row, int64_t col, int64_t batch = 0) const {
    return moved(matrix(batch), offset(row, col));
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr ErasedView transposed() const { return with(Geometry::transposed()); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr ErasedView conjugated() const {
    ErasedView view = *this;
    view.conjugate = !conjugate;
    return view;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE ErasedView block(int64_t row, int64_t col, int64_t height, int64_t width) const {
    ErasedView view = with(resized(height, width));
    if (pointers != nullptr) {
      view.start += offset(row, col);
    } else {
      view.data = address(row, col);
    }
    return view;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr ErasedView batched(int64_t count, int64_t stride) const {
    return with(Geometry::batched(count, stride));
  }

 private:
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr ErasedView with(const Geometry& geometry) const {
    ErasedView view = *this;
    static_cast<Geometry&>(view) = geometry;
    return view;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE Void* moved(Void* from, int64_t elements) const {
    using Byte = detail::Conditional<detail::kSame<Void, void>, char, const char>;
    return static_cast<Byte*>(from) + (elements * size_of(type));
  }
};

using AnyView = ErasedView<void>;
using AnyConstView = ErasedView<const void>;

/// A batch of `count` matrices that may lie anywhere. `pointers` is an array in device memory, and `leading` is the
/// stride between rows, or between columns for Order::column_major.
template <class T>
KUKRI_HOST_DEVICE auto pointer_array(T* const* pointers, int64_t count, Order order, int64_t rows, int64_t cols,
                                     int64_t leading) {
  using Void = detail::Conditional<detail::kSame<T, const T>, const void, void>;
  const bool by_rows = order == Order::row_major;
  ErasedView<Void> view(nullptr, kDataTypeOf<T>, {rows, cols, by_rows ? leading : 1, by_rows ? 1 : leading, count});
  view.pointers = reinterpret_cast<Void* const*>(pointers);
  return view;
}

}  // namespace kukri
