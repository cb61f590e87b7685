// Random integer weights, and what they stand for.
#pragma once

#include <cmath>
#include <random>
#include <vector>

#include <kukri/testing/element.hpp>
#include <kukri/weights.hpp>

namespace kukri::test {

/// Unsigned integers, with scales that their type holds exactly.
struct Quantized {
  /// Powers of two as scales keep products and sums exact. Otherwise every bit of a scale counts.
  Quantized(const WeightFormat& how, int64_t k, int64_t n, int64_t matrices = 1, bool powers_of_two = false)
      : format(how), rows(k), cols(n), count(matrices), groups(ceil_div<int64_t>(k, how.group)) {
    std::mt19937 random(static_cast<unsigned>(k + n));
    const auto integer = [&] { return static_cast<uint8_t>(random() % (1U << format.bits)); };
    for (int64_t i = 0; i < count * rows * cols; ++i) values.push_back(integer());
    for (int64_t i = 0; i < count * groups * cols; ++i) {
      zeros.push_back(format.zero_points ? integer() : 1 << (format.bits - 1));
      const double drawn = powers_of_two ? 1 : std::uniform_real_distribution(-2.0, 2.0)(random);
      const double fraction = std::copysign(std::max(std::abs(drawn), 0.1), drawn);  // An A of f16 needs normal ones.
      const double scale = std::ldexp(fraction, static_cast<int>(random() % 3) - format.bits);
      scales.push_back(static_cast<float>(testing::detail::rounded(format.scale_type, scale)));
    }
  }

  template <class T>
  [[nodiscard]] AnyConstView view(const std::vector<T>& elements, int64_t height) const {
    return row_major(elements.data(), height, cols).batched(count, height * cols);
  }
  [[nodiscard]] IntegerWeights source() const {
    return {view(values, rows), view(scales, groups), format.zero_points ? view(zeros, groups) : AnyConstView{}};
  }
  [[nodiscard]] Quantization quantization() const { return {format.bits, format.group, format.scale_type}; }

  /// As a product with an A of this type sees it.
  [[nodiscard]] double weight(int64_t k, int64_t col, int64_t batch, DataType type = DataType::f32) const {
    using testing::detail::rounded;
    const int64_t at = (((batch * groups) + (k / format.group)) * cols) + col;
    return rounded(type, (values[(((batch * rows) + k) * cols) + col] - zeros[at]) * rounded(type, scales[at]));
  }

  WeightFormat format;
  int64_t rows, cols, count, groups;
  std::vector<uint8_t> values, zeros;
  std::vector<float> scales;
};

inline std::vector<WeightFormat> every_weight_format() {
  std::vector<WeightFormat> formats;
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
