// What the small kernels of the BLAS routines and the solvers share: a matrix of any strides.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/view.hpp>
#include <kukri/numeric/field.hpp>
#include <kukri/tile/for_each_job.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::blas::detail {

using kukri::detail::fused_add;
using kukri::detail::Inverse;
using kukri::detail::magnitude;
using kukri::detail::real_part;
using kukri::detail::RealOf;
using tile::detail::for_each_job;

/// One matrix of a view. Values are those that the view shows, after any conjugation.
template <class T>
class Strided {
 public:
  template <class Void>
  KUKRI_DEVICE Strided(const ErasedView<Void>& view, int64_t batch)
      : data_(const_cast<T*>(static_cast<const T*>(view.matrix(batch)))),
        row_stride_(view.row_stride),
        col_stride_(view.col_stride),
        conjugate_(view.conjugate) {}

  /// Whether neighbouring lanes do better to go down a column than along a row.
  [[nodiscard]] KUKRI_DEVICE bool by_columns() const {
    return greater(row_stride_, -row_stride_) <= greater(col_stride_, -col_stride_);
  }

  [[nodiscard]] KUKRI_DEVICE T load(int64_t row, int64_t col) const { return seen(arch::ld_global<T>(at(row, col))); }
  KUKRI_DEVICE void store(int64_t row, int64_t col, T value) const { arch::st_global(at(row, col), seen(value)); }
  /// Starts a cp.async of the element as it is stored, for seen() to make a value of.
  KUKRI_DEVICE void copy_to(arch::SharedAddress to, int64_t row, int64_t col) const {
    arch::cp_async<sizeof(T)>(to, at(row, col));
  }
  [[nodiscard]] KUKRI_DEVICE T seen(T value) const { return conjugate_ ? conjugate(value) : value; }

  /// The same without its conjugation. A load() of a complex element waits for it, to conjugate it. So a kernel loads
  /// many from this, and then calls seen(), unless conjugating its input would only conjugate its output.
  [[nodiscard]] KUKRI_DEVICE Strided as_stored() const {
    Strided stored = *this;
    stored.conjugate_ = false;
    return stored;
  }
  [[nodiscard]] KUKRI_DEVICE Strided transposed() const {
    Strided turned = *this;
    turned.row_stride_ = col_stride_;
    turned.col_stride_ = row_stride_;
    return turned;
  }
  /// The matrix that starts at this element.
  [[nodiscard]] KUKRI_DEVICE Strided from(int64_t row, int64_t col) const { return moved_to(at(row, col)); }
  [[nodiscard]] KUKRI_DEVICE Strided shifted(int64_t elements) const { return moved_to(data_ + elements); }
  /// The matrix whose rows are each `down` rows and `across` columns after the last.
  [[nodiscard]] KUKRI_DEVICE Strided stepping(int down, int across) const {
    Strided stepped = *this;
    stepped.row_stride_ = (down * row_stride_) + (across * col_stride_);
    return stepped;
  }

 private:
  [[nodiscard]] KUKRI_DEVICE T* at(int64_t row, int64_t col) const {
    return data_ + (row * row_stride_) + (col * col_stride_);
  }
  [[nodiscard]] KUKRI_DEVICE Strided moved_to(T* data) const {
    Strided moved = *this;
    moved.data_ = data;
    return moved;
  }

  T* data_;
  int64_t row_stride_;
  int64_t col_stride_;
  bool conjugate_;
};

/// `count` elements from a multiple of 16 bytes on, in as few loads as there can be.
template <class T, int count>
KUKRI_DEVICE void load_line(T (&line)[count], arch::SharedAddress address, int first = 0) {
  constexpr int kRun = lesser<int>(count, 16 / sizeof(T));
  KUKRI_UNROLL
  for (int i = 0; i < count; i += kRun) {
    if (i + kRun <= first) continue;
    const auto run = arch::ld_shared<Fragment<T, kRun>>(address + (i * sizeof(T)));
    KUKRI_UNROLL
    for (int j = 0; j < kRun; ++j) line[i + j] = run[j];
  }
}

template <class T, int count>
KUKRI_DEVICE void store_line(arch::SharedAddress address, const T (&line)[count], int first = 0) {
  constexpr int kRun = lesser<int>(count, 16 / sizeof(T));
  KUKRI_UNROLL
  for (int i = 0; i < count; i += kRun) {
    if (i + kRun <= first) continue;
    Fragment<T, kRun> run;
    KUKRI_UNROLL
    for (int j = 0; j < kRun; ++j) run[j] = line[i + j];
    arch::st_shared(address + (i * sizeof(T)), run);
  }
}

}  // namespace kukri::blas::detail
