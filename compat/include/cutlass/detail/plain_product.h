// A product by the textbook's loop, on the host or the device. It shares no code with kukri's kernels.
#pragma once

#include <cutlass/detail/combination.h>
#include <cutlass/gemm/gemm.h>
#include <cutlass/tensor_ref.h>

#include <kukri/core/view.hpp>

namespace cutlass::detail {

/// A batch of matrices whose strides are run-time values.
template <class T>
struct Matrices {
  kukri::Geometry geometry;
  T* data = nullptr;
  T* const* pointers = nullptr;  ///< If set, it has each batch's address.

  Matrices() = default;
  template <class Layout>
  Matrices(const TensorRef<T, Layout>& ref, const MatrixCoord& extent)
      : geometry{extent.row(), extent.column(), ref.offset({1, 0}), ref.offset({0, 1})}, data(ref.data()) {}

  void batch(int count, std::int64_t stride, T* const* addresses = nullptr) {
    geometry = geometry.batched(count, stride);
    pointers = addresses;
  }

  [[nodiscard]] CUTLASS_HOST_DEVICE T* matrix(std::int64_t batch) const {
    return pointers != nullptr ? pointers[batch] : data + (batch * geometry.batch_stride);
  }
};

/// D = alpha * A * B + beta * C, in each batch.
template <class A, class B, class C, class Arithmetic>
struct Product {
  Matrices<const A> a;
  Matrices<const B> b;
  Matrices<const C> c;
  Matrices<C> d;
  Scalars<Arithmetic> scalars;

  template <class LayoutA, class LayoutB, class LayoutC>
  void set(const gemm::GemmCoord& size, const TensorRef<const A, LayoutA>& ref_a,
           const TensorRef<const B, LayoutB>& ref_b, const TensorRef<const C, LayoutC>& ref_c,
           const TensorRef<C, LayoutC>& ref_d) {
    a = {ref_a, size.mk()};
    b = {ref_b, size.kn()};
    c = {ref_c, size.mn()};
    d = {ref_d, size.mn()};
  }

  [[nodiscard]] bool reads_c() const { return scalars.beta_ptr != nullptr || scalars.values.adds_c(); }
};

/// Each call works out one square patch of D, in the order of K.
template <class Product, class Accumulator, FloatRoundStyle round = FloatRoundStyle::round_to_nearest>
struct PlainProduct {
  using Sum = std::conditional_t<std::is_same_v<Accumulator, std::int32_t>, std::int64_t, Accumulator>;
  static constexpr int kSide = 4;

  Product product;
  Sum start{};

  [[nodiscard]] CUTLASS_HOST_DEVICE std::int64_t patches_down() const {
    return kukri::ceil_div<std::int64_t>(product.d.geometry.rows, kSide);
  }
  [[nodiscard]] CUTLASS_HOST_DEVICE std::int64_t patches_across() const {
    return kukri::ceil_div<std::int64_t>(product.d.geometry.cols, kSide);
  }
  [[nodiscard]] std::int64_t patches() const {
    return product.d.geometry.batch_count * patches_down() * patches_across();
  }

  CUTLASS_HOST_DEVICE void operator()(std::int64_t patch) const {
    // Neighbouring threads run along B if that makes their loads adjacent, and else along A.
    const bool across = product.b.geometry.col_stride == 1;
    const std::int64_t inner = across ? patches_across() : patches_down();
    const std::int64_t outer = across ? patches_down() : patches_across();
    const std::int64_t row = kSide * (across ? patch / inner % outer : patch % inner);
    const std::int64_t col = kSide * (across ? patch % inner : patch / inner % outer);
    const std::int64_t batch = patch / inner / outer;
    Sum sums[kSide][kSide];
    add_up(sums, row, col, batch);
    CUTLASS_PRAGMA_NO_UNROLL
    for (int i = 0; i < kSide * kSide; ++i)
      store(sums[i / kSide][i % kSide], row + (i / kSide), col + (i % kSide), batch);
  }

 private:
  /// Past D's edges it repeats the last row or column.
  CUTLASS_HOST_DEVICE void add_up(Sum (&totals)[kSide][kSide], std::int64_t row, std::int64_t col,
                                  std::int64_t batch) const {
    const kukri::Geometry& a = product.a.geometry;
    const kukri::Geometry& b = product.b.geometry;
    Sum sums[kSide][kSide];
    std::int64_t of_a[kSide];
    std::int64_t of_b[kSide];
    CUTLASS_PRAGMA_UNROLL
    for (int i = 0; i < kSide; ++i) {
      of_a[i] = kukri::lesser(row + i, a.rows - 1) * a.row_stride;
      of_b[i] = kukri::lesser(col + i, b.cols - 1) * b.col_stride;
      CUTLASS_PRAGMA_UNROLL
      for (Sum& sum : sums[i]) sum = start;
    }
    const auto* const left = a.cols > 0 ? product.a.matrix(batch) : nullptr;
    const auto* const right = a.cols > 0 ? product.b.matrix(batch) : nullptr;
    CUTLASS_PRAGMA_NO_UNROLL
    for (std::int64_t k = 0; k < a.cols; ++k) {
      Sum y[kSide];
      CUTLASS_PRAGMA_UNROLL
      for (int j = 0; j < kSide; ++j) y[j] = convert<Sum>(right[of_b[j] + (k * b.row_stride)]);
      CUTLASS_PRAGMA_UNROLL
      for (int i = 0; i < kSide; ++i) {
        const Sum x = convert<Sum>(left[of_a[i] + (k * a.col_stride)]);
        CUTLASS_PRAGMA_UNROLL
        for (int j = 0; j < kSide; ++j) sums[i][j] = multiply_add(x, y[j], sums[i][j]);
      }
    }
    memcpy(static_cast<void*>(totals), sums, sizeof sums);
  }

  CUTLASS_HOST_DEVICE void store(Sum sum, std::int64_t row, std::int64_t col, std::int64_t batch) const {
    const auto& [a, b, c, d, scalars] = product;
    if (row >= d.geometry.rows || col >= d.geometry.cols) return;
    const auto arithmetic = scalars.resolved();
    const auto result =
        arithmetic.adds_c() ? arithmetic(sum, c.matrix(batch)[c.geometry.offset(row, col)]) : arithmetic(sum);
    auto& element = d.matrix(batch)[d.geometry.offset(row, col)];
    element = convert<std::remove_reference_t<decltype(element)>, round>(result);
  }
};

}  // namespace cutlass::detail
