// Packed weights one at a time, on the host and the GPU alike: random ones, and their values. It shares only
// WeightFormat with the kernels that it checks.
#pragma once

#include <kukri/core/packing.hpp>

#include "cli/harness/elements.hpp"

namespace kukri::cli {

/// `count` matrices of `depth` by `cols`.
struct WeightArray {
  WeightFormat format{};
  int64_t depth = 0;
  int64_t cols = 0;
  int64_t count = 1;
  DataType type = DataType::bf16;  ///< A's, to which each weight is rounded.

  /// Where the block that has this weight starts.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t block_of(int64_t k, int64_t col, int64_t matrix) const {
    return (count == 1 ? 0 : matrix * format.matrix_bytes(depth, cols)) +
           (col / WeightFormat::kPanelCols * format.panel_bytes(depth)) +
           (k / WeightFormat::kBlockDepth * format.block_bytes());
  }

  [[nodiscard]] KUKRI_HOST_DEVICE Number at(const void* data, int64_t k, int64_t col, int64_t matrix) const {
    const uint8_t* const block = static_cast<const uint8_t*>(data) + block_of(k, col, matrix);
    const auto down = static_cast<int>(k % WeightFormat::kBlockDepth);
    const auto across = static_cast<int>(col % WeightFormat::kPanelCols);
    const float value = format.value_of(format.code_at(block, down, across), format.zero_point_at(block, down, across));
    const double scale = format.scale_at(block, down, across);
    if (size_of(type) == 1) return rounded(type, value * scale);
    return rounded(type, rounded(type, value).re * rounded(type, scale).re);
  }
};

/// Gives an array of random bytes its scales and zero points, each of which has a place. It also clears NaNs.
struct RandomScales {
  WeightArray weights;
  bool whole_columns;  ///< Otherwise each of the format's groups has its own.
  double deviation;    ///< Of the weights, roughly.

  /// With those past the matrix's edges.
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t places() const { return weights.count * groups() * width(); }

  KUKRI_HOST_DEVICE void fill(const AnyView& bytes, int64_t place) const {
    constexpr uint64_t kScaleSeed = 101;
    constexpr uint64_t kZeroPointSeed = 102;
    const WeightFormat& format = weights.format;
    const int64_t col = place % width();
    const int64_t k = place / width() % groups() * format.group;
    const int64_t matrix = place / width() / groups();
    const int64_t draw = whole_columns ? (matrix * width()) + col : place;
    uint8_t* const block = static_cast<uint8_t*>(bytes.data) + weights.block_of(k, col, matrix);
    const auto down = static_cast<int>(k % WeightFormat::kBlockDepth);
    const auto across = static_cast<int>(col % WeightFormat::kPanelCols);

    const double levels = 1 << format.bits;
    const double mean = deviation / code_deviation();
    const double scale = Distribution{false, mean, mean / sqrt(12.0)}.draw(kScaleSeed, draw).re;
    const bool inside = k < weights.depth && col < weights.cols;
    const double stored = format.scale_type == DataType::u8 ? 127 + log2(scale) : scale;  // E8M0 is an exponent.
    write_element(format.scale_type, block + format.scale_byte(down, across), inside ? stored : 0);
    for (int i = 0; format.encoding == Encoding::e4m3 && i < format.group; ++i) {
      uint8_t& code = block[format.bit_of(down + i, across) / 8];
      if (code % 128 == 127) code = 0;
    }
    if (!format.zero_points) return;
    const Distribution zero_points{false, levels / 2, levels / 12};
    *reinterpret_cast<uint16_t*>(block + format.zero_point_byte(down, across)) =
        static_cast<uint16_t>(rint(zero_points.draw(kZeroPointSeed, draw).re));
  }

 private:
  /// Of the values of codes that are uniformly distributed.
  [[nodiscard]] KUKRI_HOST_DEVICE double code_deviation() const {
    const WeightFormat& format = weights.format;
    const int levels = 1 << format.bits;
    if (format.encoding == Encoding::integer) return levels / sqrt(12.0);
    double squares = 0;
    for (int code = 0; code < levels; ++code) {
      const double value = code % 128 == 127 ? 0 : format.value_of(code, 0);
      squares += value * value;
    }
    return sqrt(squares / levels);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t width() const {
    return round_up<int64_t>(weights.cols, WeightFormat::kPanelCols);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t groups() const {
    return round_up<int64_t>(weights.depth, WeightFormat::kBlockDepth) / weights.format.group;
  }
};

}  // namespace kukri::cli
