// What the attention kernels are compiled for.
#pragma once

#include <kukri/core/element.hpp>

namespace kukri::attention {

enum class Backend : uint8_t {
  hopper,  ///< TMA and wgmma. It takes no pages, no FP8 and only aligned tensors.
  ampere,  ///< cp.async and mma.sync, from sm_80 on. Each warp has queries of its own.
  decode,  ///< The same for a few queries: the warps share 16 of them, and each has keys of its own.
};
KUKRI_HOST_DEVICE constexpr const char* name_of(Backend backend) {
  return kukri::detail::name_in({"hopper", "ampere", "decode"}, backend);
}

/// The elements of K and V, if they are not like Q's.
enum class Fp8 : uint8_t { none, e4m3, e5m2 };
KUKRI_HOST_DEVICE constexpr const char* name_of(Fp8 type) {
  return kukri::detail::name_in({"none", "e4m3", "e5m2"}, type);
}

/// A tensor that broadcasts to the scores.
struct Broadcast {
  bool present = false;
  DataType type = DataType::u8;
  bool per_query = true;  ///< It may differ from query to query. If not, it takes fewer loads.
  bool per_key = true;

  bool operator==(const Broadcast&) const = default;
};
KUKRI_FIELDS(Broadcast, present, type, per_query, per_key);

/// A call must have the features that its kernel has, though it need not use `ragged`, `strided` or `explicit_scores`.
struct Config {
  DataType type = DataType::bf16;
  int head_size = 128;  ///< Q's and K's, rounded up to a multiple of 32.
  int v_size = 0;       ///< V's likewise, if it differs.
  Backend backend = Backend::hopper;
  int rows = 128;  ///< At most this many queries in a block's tile, or keys where it finds their gradients: 64 to 192.
  int step = 128;  ///< At most this many of the others in a step of its loop: 16 to 256.
  bool ragged = false;  ///< There are offsets or lengths.
  bool paged = false;
  Fp8 fp8 = Fp8::none;
  bool strided = false;  ///< A tensor's heads are not contiguous, or do not start at multiples of 8 elements.
  /// Scores are worked out one by one, as a scale that is not positive needs. A cap, a mask or FP8 implies it.
  bool explicit_scores = false;
  bool softcap = false;
  Broadcast mask{};
  bool dropout = false;

  bool operator==(const Config&) const = default;
};
KUKRI_FIELDS(Config, type, head_size, v_size, backend, rows, step, ragged, paged, fp8, strided, explicit_scores,
             softcap, mask, dropout);

}  // namespace kukri::attention
