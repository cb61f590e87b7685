// Packed weights in host memory, a block at a time: what packing, checking and unpacking share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <initializer_list>
#include <string>

#include <kukri/core/rounding.hpp>
#include <kukri/host/operand.hpp>
#include <kukri/host/packed_weights.hpp>

#include "runtime/support/parallel.hpp"

namespace kukri::runtime::packed {

inline constexpr auto kInvalid = StatusCode::invalid_argument;
inline constexpr int kCols = WeightFormat::kPanelCols;
inline constexpr int kDepth = WeightFormat::kBlockDepth;

template <class T>
T load(const void* address) {
  T value;
  std::memcpy(static_cast<void*>(&value), address, sizeof(T));
  return value;
}

inline float float_at(const void* address, DataType type) {
  using detail::round_to;
  if (type == DataType::f32) return load<float>(address);
  return type == DataType::f16 ? round_to<float>(load<half_t>(address)) : round_to<float>(load<bfloat16_t>(address));
}

/// The nearest f16 or bf16.
inline uint16_t bits_as(DataType type, float value) {
  return type == DataType::f16 ? to_bits(detail::round_to<half_t>(value))
                               : to_bits(detail::round_to<bfloat16_t>(value));
}

inline float rounded_to(DataType type, float value) {
  using detail::round_to;
  return type == DataType::f16 ? round_to<float>(round_to<half_t>(value))
                               : round_to<float>(round_to<bfloat16_t>(value));
}

/// Whether f16 or bf16 holds the value as precisely as it holds its normal numbers.
inline bool keeps_precision(DataType type, float value) {
  const double unit_roundoff = type == DataType::f16 ? 0x1p-11 : 0x1p-8;
  return std::abs(double{rounded_to(type, value)} - value) <= unit_roundoff * std::abs(value);
}

/// The zero point of integers that store none.
inline int middle(int bits) { return WeightFormat{bits}.zero_code(); }
inline int highest_zero_point(int bits) { return bits == 4 ? 16 : 255; }

/// No code's value is larger in magnitude.
inline float step_limit(const WeightFormat& format) {
  return format.encoding == Encoding::e4m3 ? 448 : (format.bits == 4 ? 16 : 256);
}

/// The weights of one column of a block that share a scale, from row `k` of the block on.
struct Group {
  const uint8_t* block;
  WeightFormat format;
  int k;
  int col;

  [[nodiscard]] float scale() const { return format.scale_at(block, k, col); }
  [[nodiscard]] int zero_point() const { return format.zero_point_at(block, k, col); }
  /// What the scale multiplies, for the weight that is `i` rows further down.
  [[nodiscard]] float step(int i) const { return format.value_of(format.code_at(block, k + i, col), zero_point()); }
  /// The largest magnitude of those, where the matrix ends `rows_left` rows after the group's start.
  [[nodiscard]] float largest_step(int64_t rows_left) const {
    float largest = 0;
    for (int i = 0; i < format.group && i < rows_left; ++i) largest = std::max(largest, std::abs(step(i)));
    return largest;
  }
};

inline Status check_view(const char* name, const AnyConstView& view, std::initializer_list<DataType> types) {
  KUKRI_TRY(detail::check_geometry(name, view));
  if (std::ranges::find(types, view.type) == types.end()) {
    std::string wanted;
    for (const DataType type : types) wanted += (wanted.empty() ? "" : " or ") + std::string(name_of(type));
    return Status::error(kInvalid, "%s is %s: it must be %s", name, name_of(view.type), wanted.c_str());
  }
  return view.empty() ? Status{} : detail::check_pointer(name, view);
}

/// Calls `work(batch, first column, offset of its bytes)` for each panel, on all cores.
template <class Work>
Status for_each_panel(const PackedWeights& weights, const Work& work) {
  const int64_t panels = ceil_div<int64_t>(weights.cols, kCols);
  return in_parallel(weights.rows == 0 ? 0 : weights.count * panels, [&](size_t index) {
    const auto panel = static_cast<int64_t>(index);
    return work(panel / panels, kCols * (panel % panels), panel * weights.packing.format.panel_bytes(weights.rows));
  });
}

/// Refuses bytes and a permutation that no packing gives, and finds Packing::scale_beyond_f16.
Status inspect(const PackedWeights& weights, float& scale_beyond_f16);

}  // namespace kukri::runtime::packed
