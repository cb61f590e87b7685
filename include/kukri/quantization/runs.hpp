// What both of the quantisers' kernels do with a thread's runs of elements.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/quantization/params.hpp>

namespace kukri::quantization::detail {

using Run = Array<float, kRun>;

/// As integers, magnitudes keep their order, and a NaN is larger than all.
KUKRI_DEVICE uint32_t magnitude_bits(float x) { return bit_cast<uint32_t>(x) & 0x7fffffffU; }

struct Larger {
  KUKRI_DEVICE uint32_t operator()(uint32_t x, uint32_t y) const { return greater(x, y); }
};

/// It is a normal number, so that its reciprocal is finite, or else NaN.
template <DataType narrow>
KUKRI_DEVICE float scale_for(uint32_t largest, bool power_of_two) {
  constexpr float kLimit = narrow == DataType::e4m3 ? 448.F : (narrow == DataType::e5m2 ? 57344.F : 127.F);
  constexpr uint32_t kMantissa = 0x7fffff;
  if (largest >= 0x7f800000U) return bit_cast<float>(0x7fc00000U);
  const uint32_t bits = greater(bit_cast<uint32_t>(bit_cast<float>(largest) / kLimit), kMantissa + 1);
  return bit_cast<float>(power_of_two ? (bits + kMantissa) & ~kMantissa : bits);
}

/// Rounds a run that has been scaled, and stores what of it lies inside `lines`, along a row of that.
template <DataType narrow>
KUKRI_DEVICE void store_run(const AnyView& lines, bool aligned, int64_t batch, int64_t row, int64_t col,
                            const Run& run) {
  using T = ElementOf<narrow>;
  if (row >= lines.rows) return;
  auto bytes = bit_cast<uint64_t>(NumericArrayConverter<T, float, kRun>::convert(run));
  uint8_t* const first = static_cast<uint8_t*>(lines.data) + (batch * lines.batch_stride) + lines.offset(row, col);
  if (aligned && col + kRun <= lines.cols) return arch::st_global(first, bytes);
  KUKRI_NO_UNROLL
  for (int j = 0; j < kRun && col + j < lines.cols; ++j, bytes >>= 8)
    arch::st_global(first + (j * lines.col_stride), static_cast<uint8_t>(bytes));
}

}  // namespace kukri::quantization::detail
