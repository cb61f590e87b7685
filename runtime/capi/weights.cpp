// The functions of <kukri/kukri.h> that pack, check and unpack weights.
#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>

#include <kukri/weights.hpp>

#include "runtime/capi/arguments.hpp"
#include "runtime/ops/weights/packed_blocks.hpp"

namespace kukri::c_interface {
namespace {

/// A caller's struct may end here, if it was built with an earlier header.
constexpr size_t kLeastSize = offsetof(kukri_packed_weights, scale_beyond_f16);

int32_t number_of(DataType scale_type) {
  if (size_of(scale_type) == 1) return scale_type == DataType::u8 ? KUKRI_U8 : KUKRI_E4M3;
  return scale_type == DataType::f16 ? KUKRI_F16 : KUKRI_BF16;
}

Status pack(const kukri_weight_source* given, HostWeights& packed) {
  kukri_weight_source source{};
  KUKRI_TRY(read_struct("source", given, source));
  int32_t kind = 0;
  KUKRI_TRY(read_choice<int32_t>("source.kind", "KUKRI_WEIGHTS_", source.kind, KUKRI_WEIGHTS_NF4, kind));
  Quantization how{source.bits, source.group};
  if (kind > KUKRI_WEIGHTS_AWQ) how.encoding = static_cast<Encoding>(kind - KUKRI_WEIGHTS_AWQ);
  if (source.f32_scales_as != 0) KUKRI_TRY(read_type("source.f32_scales_as", source.f32_scales_as, how.f32_scales_as));
  GptqWeights from{.v2 = kind == KUKRI_WEIGHTS_GPTQ_V2};
  KUKRI_TRY(read_matrix("source.values", source.values, from.qweight));
  KUKRI_TRY(read_matrix("source.scales", source.scales, from.scales));
  KUKRI_TRY(read_if_given("source.zero_points", source.zero_points, from.qzeros));
  KUKRI_TRY(read_if_given("source.g_idx", source.g_idx, from.g_idx));
  if (kind == KUKRI_WEIGHTS_GPTQ || from.v2) return pack_gptq_weights(from, how, packed);
  if (source.g_idx != nullptr) return Status::error(kInvalid, "source.g_idx is given: it is only for GPTQ");
  if (kind == KUKRI_WEIGHTS_AWQ) return pack_awq_weights({from.qweight, from.qzeros, from.scales}, how, packed);
  return pack_weights({from.qweight, from.scales, from.qzeros}, how, packed);
}

}  // namespace
}  // namespace kukri::c_interface

using namespace kukri;
using namespace kukri::c_interface;

kukri_status kukri_pack_weights(const kukri_weight_source* source, kukri_packed_weights* weights) {
  return report([&]() -> Status {
    kukri_packed_weights result{};
    KUKRI_TRY(read_struct("weights", weights, result));
    if (result.size < kLeastSize) {
      return Status::error(kInvalid, "weights has a size of %u: it needs at least %zu", result.size, kLeastSize);
    }
    HostWeights packed;
    KUKRI_TRY(pack(source, packed));
    void* const data = std::malloc(packed.bytes.size() + 1);
    if (data == nullptr) throw std::bad_alloc();
    std::ranges::copy(packed.bytes, static_cast<uint8_t*>(data));
    const auto& [bits, group, zero_points, scale_type, encoding] = packed.format;
    result = {.size = result.size,
              .version = packed.format.version(),
              .data = data,
              .bytes = packed.bytes.size(),
              .rows = packed.rows,
              .cols = packed.cols,
              .count = packed.count,
              .bits = bits,
              .group = group,
              .zero_points = zero_points ? 1 : 0,
              .scale_type = number_of(scale_type),
              .permuted = packed.permuted ? 1 : 0,
              .scale_beyond_f16 = packed.scale_beyond_f16,
              .encoding = static_cast<int64_t>(encoding)};
    std::memcpy(weights, &result, std::min<size_t>(result.size, sizeof result));
    return {};
  });
}

kukri_status kukri_check_weights(kukri_packed_weights* weights) {
  return report([&]() -> Status {
    PackedWeights packed;
    float scale_beyond_f16 = 0;
    KUKRI_TRY(read_weights("weights", weights, packed));
    KUKRI_TRY(runtime::packed::inspect(packed, scale_beyond_f16));
    if (weights->size > kLeastSize) weights->scale_beyond_f16 = scale_beyond_f16;
    return {};
  });
}

void kukri_free_weights(const void* data) { std::free(const_cast<void*>(data)); }

kukri_status kukri_unpack_weights(const kukri_packed_weights* weights, const kukri_matrix* to) {
  return report([&]() -> Status {
    PackedWeights packed;
    AnyView values;
    KUKRI_TRY(read_weights("weights", weights, packed));
    KUKRI_TRY(read_matrix("the result", to, values));
    return unpack_weights(packed, values);
  });
}
