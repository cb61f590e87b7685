// Only Hopper's kernel reads packed weights. For the others, this kernel writes them out as a column-major matrix.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/copies/dequantize_params.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/numeric/convert.hpp>

namespace kukri::copies::detail {

/// DequantizeParams::to_type is one of these two, which have the same size.
template <DataType first, DataType second>
struct DequantizeTo {
  static constexpr arch::Launch kLaunch = DequantizeParams::kLaunch;

  static KUKRI_DEVICE void run(const DequantizeParams& params) {
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    for (int64_t piece = arch::block_index(); piece < params.pieces(); piece += arch::block_count()) {
      if (params.to_type == first) {
        expand_piece<ElementOf<first>>(params, static_cast<int>(piece));
      } else {
        expand_piece<ElementOf<second>>(params, static_cast<int>(piece));
      }
    }
  }

 private:
  static constexpr int kSize = size_of(first);
  static constexpr int kRun = 16 / kSize;  ///< Weights in a store.
  static constexpr int kLanes = WeightFormat::kBlockDepth / kRun;
  using Vector = Fragment<uint32_t, 4>;

  /// Consecutive threads go down a column. Their loads are scattered, but over a few kilobytes that L1 holds.
  template <class T>
  static KUKRI_DEVICE void expand_piece(const DequantizeParams& params, int piece) {
    const uint8_t* const block =
        static_cast<const uint8_t*>(params.from) + (int64_t{piece} * params.format.block_bytes());
    const int in_matrix = params.per_matrix.remainder(piece);
    const int k = kRun * (arch::thread_index() % kLanes);
    const int row = (WeightFormat::kBlockDepth * params.per_panel.remainder(in_matrix)) + k;
    const int first_col = WeightFormat::kPanelCols * params.per_panel.quotient(in_matrix);
    if (row >= params.rows) return;
    const int64_t first_line = (int64_t{params.per_matrix.quotient(piece)} * params.cols) + first_col;
    char* const to = static_cast<char*>(params.to) + (first_line * params.line_bytes) + (sizeof(T) * row);
    const int width = lesser(params.cols - first_col, int{WeightFormat::kPanelCols});
    for (int col = arch::thread_index() / kLanes; col < width; col += kLaunch.threads / kLanes) {
      arch::st_global(to + (col * params.line_bytes), weights<T>(block, params.format, k, col, params.rows - row));
    }
  }

  /// A run of weights from (k, col) of a block on, with zeros after the first `count`.
  template <class T>
  static KUKRI_DEVICE Vector weights(const uint8_t* block, const WeightFormat& format, int k, int col, int count) {
    float scale = format.scale_at(block, k, col);
    if constexpr (kSize == 2) scale = convert<float>(convert<T>(scale));
    const int z = format.zero_point_at(block, k, col);
    const int apart = format.bit_of(1, 0);
    Vector vector{};
    KUKRI_UNROLL
    for (int i = 0; i < kRun; i += 2) {
      const int bit = format.bit_of(k + i, col);
      const uint32_t pair = arch::ld_global<uint32_t>(block + (4 * (bit / 32))) >> (bit % 32);
      KUKRI_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int code = static_cast<int>(pair >> (apart * half)) & ((1 << format.bits) - 1);
        // Only integers become bytes.
        float value = kSize == 1 ? static_cast<float>(code - z) : format.value_of(code, z);
        if (kSize == 2 && format.encoding == Encoding::nf4) value = convert<float>(convert<T>(value));
        // The product is exact in f32, so it is rounded once.
        const uint32_t weight = to_bits(convert<T>(value * scale));
        if (i + half < count) vector[i * kSize / 4] |= weight << (8 * ((i + half) * kSize % 4));
      }
    }
    return vector;
  }

  template <class To, class From>
  static KUKRI_DEVICE To convert(From value) {
    return NumericConverter<To, From>::convert(value);
  }
};

struct Dequantize : DequantizeTo<DataType::f16, DataType::bf16> {};
struct DequantizeToBytes : DequantizeTo<DataType::e4m3, DataType::s8> {};

}  // namespace kukri::copies::detail
