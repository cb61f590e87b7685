// Where a kernel finds the elements of its tensors, and how it reads and writes a few.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/core/tensor.hpp>
#include <kukri/numeric/convert.hpp>

namespace kukri::attention::detail {

KUKRI_DEVICE float infinity() { return bit_cast<float>(0x7f800000U); }
inline constexpr float kLog2e = 1.44269504F;

KUKRI_DEVICE float exp_approx(float x) { return arch::ex2_approx(x * kLog2e); }

/// Of a head's first element.
KUKRI_DEVICE int64_t offset_of(const TensorGeometry& tensor, int batch, int head, int token) {
  return (batch * tensor.count_stride) + (head * tensor.channel_stride) + (token * tensor.stride[0]);
}

template <class T>
KUKRI_DEVICE T element_of(const AnyConstView& view, int row, int col, int batch = 0) {
  return arch::ld_global<T>(static_cast<const T*>(view.data) + view.offset(row, col, batch));
}

/// An element of s32. With `early` it is read ahead of griddepcontrol_wait(), and is only a hint.
template <bool early>
KUKRI_DEVICE int index_of(const AnyConstView& view, int row, int col) {
  if constexpr (early) return arch::ld_global_relaxed(static_cast<const int*>(view.data) + view.offset(row, col));
  return element_of<int>(view, row, col);
}

using FloatPair = Fragment<float, 2, 8>;

/// The unit in which heads are moved: 8 elements.
template <class T>
using Chunk = AlignedArray<T, 8>;

/// With `strided` its elements lie `stride` apart, and need no alignment.
template <bool strided, class T>
KUKRI_DEVICE Chunk<T> load_chunk(const T* head, int col, int64_t stride) {
  if constexpr (strided) {
    Chunk<T> chunk;
    KUKRI_UNROLL
    for (int i = 0; i < 8; ++i) chunk[i] = arch::ld_global<T>(head + ((col + i) * stride));
    return chunk;
  } else {
    return arch::ld_global<Chunk<T>>(head + col);
  }
}

template <bool strided, class T>
KUKRI_DEVICE void store_chunk(T* head, int col, int64_t stride, const Chunk<T>& chunk) {
  if constexpr (strided) {
    KUKRI_UNROLL
    for (int i = 0; i < 8; ++i) arch::st_global<T>(head + ((col + i) * stride), chunk[i]);
  } else {
    arch::st_global_vector(head + col, chunk);
  }
}

}  // namespace kukri::attention::detail
