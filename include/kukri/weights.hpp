// Packs quantised weights for kukri::matmul. Plain C++17; link kukri::runtime. Every view here is of host memory, and
// nothing here needs a GPU.
#pragma once

#include <vector>

#include <kukri/runtime.hpp>

namespace kukri {

/// Packed weights in host memory. A function that fails leaves one as it was.
struct HostWeights {
  std::vector<uint8_t> bytes;  ///< PackedWeights::bytes() of weights, and then any permutation, as `rows` of int32_t.
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t count = 1;
  WeightFormat format{};
  bool permuted = false;
  float scale_beyond_f16 = 0;  ///< As in Packing.

  /// The weights in a copy of `bytes`, which for a product is in device memory.
  [[nodiscard]] PackedWeights at(const void* copy) const {
    PackedWeights weights{copy, rows, cols, count, {format.version(), format, nullptr, scale_beyond_f16}};
    if (permuted) weights.packing.permutation = static_cast<const int32_t*>(copy) + (weights.bytes() / 4);
    return weights;
  }
};

/// How a matrix was quantised.
struct Quantization {
  int bits = 4;  ///< 4 or 8.
  /// Rows that share a scale: 32, 64 or a multiple of 128, or for floats 16. 0, -1 and anything from K up mean a whole
  /// column.
  int64_t group = 128;
  /// f16 or bf16, to which scales of f32 are rounded. Other scales keep their type.
  DataType f32_scales_as = DataType::f16;
  /// Floats have u8 values, which are their codes, and no zero points. Scales of e2m1 may also be e4m3, or u8 for E8M0.
  Encoding encoding = Encoding::integer;
};

/// Weight (k, n) is (values(k, n) - zero_points(k / group, n)) * scales(k / group, n).
///
/// Here and below, each view has the batch count of the first, or one matrix for all batches.
struct IntegerWeights {
  AnyConstView values{};  ///< K x N, one to an element: s8 (-8 to 7 for four bits) or u8 (0 to 15).
  AnyConstView scales{};  ///< ceil(K / group) x N, of f16, bf16 or f32.
  /// Shaped as `scales`, of s8, u8 or s32, in the range of `values`. Without them s8 has 0, and u8 has 8 or 128.
  AnyConstView zero_points{};
};

/// The tensors of a GPTQ checkpoint. Each s32 holds 32 / bits integers, the first in its lowest bits.
struct GptqWeights {
  AnyConstView qweight{};  ///< K * bits / 32 x N, of s32.
  AnyConstView qzeros{};   ///< ceil(K / group) x N * bits / 32, of s32.
  AnyConstView scales{};   ///< ceil(K / group) x N.
  AnyConstView g_idx{};    ///< Optional: 1 x K or K x 1, of s32. Each row's group, which must not vary with the batch.
  bool v2 = false;         ///< Whether checkpoint_format is "gptq_v2", and not the classic "gptq".
};

/// The tensors of an AWQ checkpoint of version "gemm", which has four bits.
struct AwqWeights {
  AnyConstView qweight{};  ///< K x N / 8, of s32. From its lowest bits up, each holds columns 0, 2, 4, 6, 1, 3, 5, 7.
  AnyConstView qzeros{};   ///< ceil(K / group) x N / 8, likewise.
  AnyConstView scales{};   ///< ceil(K / group) x N.
};

/// Works on all cores. An integer out of range, a scale that is not finite, and a scale of f32 that would not keep the
/// full precision of Quantization::f32_scales_as are refused with their place.
KUKRI_EXPORT Status pack_weights(const IntegerWeights& from, const Quantization& how, HostWeights& to);

/// Act-order weights are sorted by group, and get a permutation. Zero points that are all 8, or 128, are left out.
KUKRI_EXPORT Status pack_gptq_weights(const GptqWeights& from, const Quantization& how, HostWeights& to);

KUKRI_EXPORT Status pack_awq_weights(const AwqWeights& from, const Quantization& how, HostWeights& to);

/// For weights that were stored. It refuses fields, bytes or a permutation that no packing gives, and works out
/// `scale_beyond_f16`, which therefore need not be stored.
KUKRI_EXPORT Status check_weights(HostWeights& weights);

/// The way back: `to`, a batch of K x N f32, gets each weight, which is exact but for NF4, with any permutation undone.
/// `from` is in host memory, as `weights.at(weights.bytes.data())` is.
KUKRI_EXPORT Status unpack_weights(const PackedWeights& from, const AnyView& to);

}  // namespace kukri
