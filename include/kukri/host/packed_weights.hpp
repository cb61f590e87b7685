// A B of quantised weights, as kukri::pack_weights makes it.
#pragma once

#include <kukri/core/view.hpp>
#include <kukri/host/options.hpp>
#include <kukri/host/status.hpp>

namespace kukri {

/// `count` matrices of `rows` (K) by `cols` (N). It owns nothing. For a product, `data` is in device memory.
struct PackedWeights {
  const void* data = nullptr;  ///< bytes() of them, from a multiple of 16 on.
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t count = 1;
  Packing packing{};

  [[nodiscard]] int64_t bytes() const { return count * packing.format.matrix_bytes(rows, cols); }

  /// What stands for B in a call whose Options::packing is this one's.
  [[nodiscard]] AnyConstView view() const { return {data, DataType::u8, {rows, cols, 0, 0, count, 1}}; }
};

namespace detail {

inline Status check_float_format(const WeightFormat& format) {
  const auto& [bits, group, zero_points, scale_type, encoding] = format;
  if (encoding > Encoding::nf4 || bits != (encoding == Encoding::e4m3 ? 8 : 4) || zero_points) {
    return Status::error(
        StatusCode::invalid_argument,
        "the packed weights are %s with %d bits%s: e4m3 has 8 bits, e2m1 and nf4 have 4, and only integers "
        "have zero points",
        name_of(encoding), bits, zero_points ? " and zero points" : "");
  }
  const bool has_bytes = (scale_type == DataType::e4m3 || scale_type == DataType::u8) && encoding == Encoding::e2m1;
  const bool has_halves = scale_type == DataType::f16 || scale_type == DataType::bf16;
  if ((group == 16 || group == 32 || group == 64) ? has_bytes || has_halves : group == 128 && has_halves) return {};
  return Status::error(
      StatusCode::invalid_argument,
      "the packed weights are %s with a group size of %d and %s scales: those must be 16, 32, 64 or 128 "
      "and f16 or bf16, or for e2m1 up to 64 and e4m3 or u8",
      name_of(encoding), group, name_of(scale_type));
}

/// Whether this release reads such bytes.
inline Status check_format(const Packing& packing) {
  const auto& [version, format, permutation, scale_beyond_f16] = packing;
  if (version != format.version()) {
    return Status::error(
        StatusCode::unsupported,
        "the packed weights are of format version %d: this kukri reads version 1, which has integers, and "
        "version 2, which has floats",
        version);
  }
  if (format.encoding != Encoding::integer) return check_float_format(format);
  if ((format.bits != 4 && format.bits != 8) || (format.group != 32 && format.group != 64 && format.group != 128) ||
      (format.scale_type != DataType::f16 && format.scale_type != DataType::bf16)) {
    return Status::error(StatusCode::invalid_argument,
                         "the packed weights have %d bits, a group size of %d and %s scales: those must be 4 or 8, 32, "
                         "64 or 128, and f16 or bf16",
                         format.bits, format.group, name_of(format.scale_type));
  }
  return {};
}

/// Whether weights of this format go with an A of this type.
inline Status check_expansion(const WeightFormat& format, DataType type) {
  const bool is_integer = format.encoding == Encoding::integer;
  const bool to_bytes = type == DataType::e4m3 || type == DataType::s8;
  if (size_of(type) == 2 || (to_bytes && is_integer && format.bits == 4)) return {};
  return Status::error(StatusCode::unsupported,
                       "A is %s and the packed weights are %s: packed weights need an A of f16 or bf16, and only int4 "
                       "also takes e4m3 or s8",
                       name_of(type), is_integer ? (format.bits == 4 ? "int4" : "int8") : name_of(format.encoding));
}

/// Whether the weights keep their precision in this type. In 8 bits they need not.
inline Status check_range(const Packing& packing, DataType type) {
  if (type != DataType::f16 || packing.scale_beyond_f16 == 0) return {};
  return Status::error(StatusCode::invalid_argument,
                       "A is f16, and the packed weights have a scale of %.3g, whose weights are outside the normal "
                       "range of f16: use an A of bf16, or move a power of two from the scales to alpha",
                       packing.scale_beyond_f16);
}

}  // namespace detail
}  // namespace kukri
