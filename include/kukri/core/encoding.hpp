// What the codes of packed weights, and scales of one byte, stand for.
#pragma once

#include <kukri/core/bits.hpp>
#include <kukri/core/element.hpp>

namespace kukri {

enum class Encoding : uint8_t {
  integer,  ///< Unsigned, less a zero point.
  e4m3,     ///< FP8.
  e2m1,     ///< FP4, as in MXFP4 and NVFP4: a sign, and 0, 0.5, 1, 1.5, 2, 3, 4 or 6.
  nf4,      ///< QLoRA's NormalFloat: 16 quantiles of a normal distribution, from -1 to 1.
};

KUKRI_HOST_DEVICE constexpr const char* name_of(Encoding encoding) {
  return detail::name_in({"integer", "e4m3", "e2m1", "nf4"}, encoding);
}

namespace detail {

/// A float of `bits` with a sign, and with neither infinities nor NaNs.
KUKRI_HOST_DEVICE constexpr float minifloat(int code, int bits, int mantissa_bits) {
  const int magnitude = code & ((1 << (bits - 1)) - 1);
  const int shift = greater((magnitude >> mantissa_bits) - 1, 0);
  const int bias = (1 << (bits - 2 - mantissa_bits)) - 1;
  const float value = static_cast<float>((magnitude - (shift << mantissa_bits)) << shift) /
                      static_cast<float>(1 << (bias - 1 + mantissa_bits));
  return code == magnitude ? value : -value;
}
static_assert(minifloat(1, 4, 1) == 0.5F && minifloat(5, 4, 1) == 3 && minifloat(15, 4, 1) == -6);
static_assert(minifloat(1, 8, 3) == 0x1p-9F && minifloat(0x7e, 8, 3) == 448);

/// It halves the range of codes, since an index would put the table in local memory.
template <int first = 0, int count = 16>
KUKRI_HOST_DEVICE constexpr float normal_float([[maybe_unused]] int code) {
  [[maybe_unused]] constexpr float kQuantiles[] = {
      -1.F,          -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.18477343F, -0.0910500363F, 0.F,
      0.0795802996F, 0.160930201F,  0.246112302F,  0.337915242F,  0.440709829F,  0.562617004F, 0.722956836F,   1.F};
  if constexpr (count == 1) {
    constexpr float kValue = kQuantiles[first];
    return kValue;
  } else {
    return (code & (count / 2)) != 0 ? normal_float<first + (count / 2), count / 2>(code)
                                     : normal_float<first, count / 2>(code);
  }
}

/// A scale's bits. u8 is E8M0, which is 2 to the power of 127 less than it, but 0 for 0. 255 is not finite.
KUKRI_HOST_DEVICE float scale_from_bits(DataType type, uint16_t bits) {
  if (type == DataType::f16) return __half2float(from_bits<half_t>(bits));
  if (type == DataType::e4m3) return minifloat(bits, 8, 3);
  return bit_cast<float>(uint32_t{bits} << (type == DataType::u8 ? 23 : 16));
}

}  // namespace detail
}  // namespace kukri
