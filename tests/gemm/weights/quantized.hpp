// Random quantised weights, and what they stand for.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include <kukri/testing/element.hpp>
#include <kukri/weights.hpp>

namespace kukri::test {

/// Unsigned codes, with scales that their type holds exactly.
struct Quantized {
  /// Powers of two as scales keep products and sums exact. Otherwise every bit of a scale counts.
  Quantized(const WeightFormat& how, int64_t k, int64_t n, int64_t matrices = 1, bool powers_of_two = false)
      : format(how), rows(k), cols(n), count(matrices), groups(ceil_div<int64_t>(k, how.group)) {
    std::mt19937 random(static_cast<unsigned>(k + n));
    const auto integer = [&] {
      const auto code = static_cast<uint8_t>(random() % (1U << format.bits));
      return static_cast<uint8_t>(format.encoding == Encoding::e4m3 && code % 128 == 127 ? 0 : code);
    };
    for (int64_t i = 0; i < count * rows * cols; ++i) values.push_back(integer());
    for (int64_t i = 0; i < count * groups * cols; ++i) {
      zeros.push_back(format.zero_points ? integer() : 1 << (format.bits - 1));
      const bool is_byte = size_of(format.scale_type) == 1;
      const double drawn = powers_of_two || format.scale_type == DataType::u8
                               ? 1
                               : std::uniform_real_distribution(is_byte ? 0 : -2.0, 2.0)(random);
      const double fraction = std::copysign(std::max(std::abs(drawn), 0.1), drawn);  // An A of f16 needs normal ones.
      const double scale = std::ldexp(fraction, static_cast<int>(random() % 3) - format.bits);
      scales.push_back(static_cast<float>(
          format.scale_type == DataType::u8 ? scale : testing::detail::rounded(format.scale_type, scale)));
      if (!is_byte) continue;
      scale_bytes.push_back(127 + std::ilogb(scale));
      if (format.scale_type == DataType::e4m3) testing::detail::write(DataType::e4m3, &scale_bytes.back(), scale);
    }
  }

  template <class T>
  [[nodiscard]] AnyConstView view(const std::vector<T>& elements, int64_t height) const {
    return row_major(elements.data(), height, cols).batched(count, height * cols);
  }
  [[nodiscard]] IntegerWeights source() const {
    AnyConstView given = scale_bytes.empty() ? view(scales, groups) : view(scale_bytes, groups);
    if (!scale_bytes.empty()) given.type = format.scale_type;
    return {view(values, rows), given, format.zero_points ? view(zeros, groups) : AnyConstView{}};
  }
  [[nodiscard]] Quantization quantization() const {
    return {format.bits, format.group, format.scale_type, format.encoding};
  }

  /// As a product with an A of this type sees it.
  [[nodiscard]] double weight(int64_t k, int64_t col, int64_t batch, DataType type = DataType::f32) const {
    using testing::detail::rounded;
    const int64_t at = (((batch * groups) + (k / format.group)) * cols) + col;
    const int code = values[(((batch * rows) + k) * cols) + col];
    const double value = format.encoding == Encoding::integer ? code - zeros[at] : rounded(type, float_of(code));
    if (type == DataType::s8) return std::clamp(std::nearbyint(value * scales[at]), -128.0, 127.0);
    if (type == DataType::e4m3) return rounded(type, std::clamp(value * scales[at], -448.0, 448.0));
    return rounded(type, value * rounded(type, scales[at]));
  }

  /// From the OCP's specifications of FP8 and of MX formats, and from the QLoRA paper.
  [[nodiscard]] double float_of(int code) const {
    constexpr double kFp4[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    constexpr double kNf4[] = {-1.0,
                               -0.6961928009986877,
                               -0.5250730514526367,
                               -0.39491748809814453,
                               -0.28444138169288635,
                               -0.18477343022823334,
                               -0.09105003625154495,
                               0.0,
                               0.07958029955625534,
                               0.16093020141124725,
                               0.24611230194568634,
                               0.33791524171829224,
                               0.44070982933044434,
                               0.5626170039176941,
                               0.7229568362236023,
                               1.0};
    if (format.encoding == Encoding::nf4) return kNf4[code];
    if (format.encoding == Encoding::e2m1) return code < 8 ? kFp4[code] : -kFp4[code - 8];
    const int exponent = code / 8 % 16;
    return (code < 128 ? 1 : -1) * std::ldexp((exponent > 0 ? 8 : 0) + (code % 8), std::max(exponent, 1) - 10);
  }

  WeightFormat format;
  int64_t rows, cols, count, groups;
  std::vector<uint8_t> values, zeros, scale_bytes;
  std::vector<float> scales;
};

/// FP8, MXFP4, NVFP4 and NF4 as they usually come, and then with other groups and scales.
inline std::vector<WeightFormat> float_weight_formats() {
  using enum DataType;
  return {{8, 128, false, bf16, Encoding::e4m3}, {4, 32, false, u8, Encoding::e2m1},
          {4, 16, false, e4m3, Encoding::e2m1},  {4, 64, false, bf16, Encoding::nf4},
          {8, 16, false, f16, Encoding::e4m3},   {4, 64, false, e4m3, Encoding::e2m1},
          {4, 128, false, f16, Encoding::e2m1},  {4, 16, false, f16, Encoding::nf4}};
}

inline std::vector<WeightFormat> every_weight_format() {
  std::vector<WeightFormat> formats = float_weight_formats();
  for (const int bits : {4, 8}) {
    for (const int group : {32, 64, 128}) {
      for (const DataType type : {DataType::f16, DataType::bf16}) {
        formats.push_back({bits, group, false, type});
        formats.push_back({bits, group, true, type});
      }
    }
  }
  return formats;
}

}  // namespace kukri::test
