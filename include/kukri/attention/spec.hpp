// One kernel of a Config: its pass, its tile and its shared memory.
//
// All passes have one shape. A block keeps a tile of rows in shared memory, and streams two tensors past it:
//
//   pass      rows      resident   streamed   sums
//   forward   queries   Q          K, V       out = P * V
//   dq        queries   Q, dout    K, V       dQ = dS * K
//   dk_dv     keys      K, V       Q, dout    dK = dS^T * Q and dV = P^T * dout
//
// Of each pair, the first has the head size of Q and the second that of V. No two blocks add to one result.
#pragma once

#include <kukri/attention/config.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::attention::detail {

/// dk and dv are the halves of dk_dv, for heads whose two sums do not fit in the registers together.
enum class Pass : uint8_t { forward, dq, dk_dv, dk, dv };
KUKRI_HOST_DEVICE constexpr const char* name_of(Pass pass) {
  return kukri::detail::name_in({"forward", "dq", "dk_dv", "dk", "dv"}, pass);
}

/// The backward pass has these f32 for each query, each kind in an array of its own: see statistics.hpp.
enum class Statistic : uint8_t { lse, delta, correction };
inline constexpr int kStatistics = 3;

/// What every GPU from sm_80 on gives a block.
inline constexpr int kLeastSharedBytes = 99 << 10;

struct Spec {
  Config config{};  ///< With the `v_size`, `rows`, `step` and `explicit_scores` that the kernel has.
  Pass pass = Pass::forward;
  int stages = 2;
  int resident_stages = 1;
  int blocks_per_sm = 1;  ///< On Hopper. With one consumer each, two blocks fill each other's gaps.

  bool operator==(const Spec&) const = default;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool on_hopper() const { return config.backend == Backend::hopper; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool by_keys() const { return pass != Pass::forward && pass != Pass::dq; }
  /// Whether it multiplies by the first streamed tensor, for which it needs dP, and whether by the second.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool sums_first() const {
    return pass != Pass::forward && pass != Pass::dv;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool sums_second() const { return pass != Pass::dq && pass != Pass::dk; }
  /// Whether query heads that share K and V may take turns in the rows. Dropout needs rows of one head.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool packs_heads() const {
    return (on_hopper() ? !by_keys() : pass == Pass::forward) && !config.dropout;
  }
  /// The warps that share rows, and divide each step among them.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int key_warps() const {
    return config.backend == Backend::decode ? config.step / 16 : 1;
  }
  /// Those that multiply.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int warps() const { return config.rows / 16 * key_warps(); }

  // `which` is 0 for the first of a pair, and 1 for the second.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int size(int which) const {
    return which == 0 ? config.head_size : config.v_size;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr tile::OperandTile resident(int which) const {
    return {config.type, config.rows, size(which), arch::Major::k};
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr tile::OperandTile streamed(int which) const {
    return {config.type, config.step, size(which), arch::Major::k};
  }
  /// The same bytes, as the operand of a sum over its tokens.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr tile::OperandTile summed(int which) const {
    return {config.type, size(which), config.step, arch::Major::mn};
  }

  // Shared memory has the resident stages, the first tensor's stages, the second's, and the rest.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int resident_bytes() const {
    return resident(0).footprint() + (sums_first() ? resident(1).footprint() : 0);
  }
  /// The queries' statistics follow their tile.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int stage_bytes(int which) const {
    const int statistics = which == 0 && by_keys() ? kStatistics * 4 * config.step : 0;
    return round_up((streamed(which).footprint() / (config.fp8 != Fp8::none ? 2 : 1)) + statistics, 1024);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int stages_offset(int which) const {
    return (resident_stages * resident_bytes()) + (which * stages * stage_bytes(0));
  }
  /// Of Hopper's barriers, or the tiles that FP8 is widened into.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int rest_offset() const {
    return stages_offset(1) + (stages * stage_bytes(1));
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch() const {
    const int widened = config.fp8 != Fp8::none ? streamed(0).footprint() + streamed(1).footprint() : 0;
    return {.target = on_hopper() ? arch::Target::sm_90a : arch::Target::sm_80,
            .threads = (warps() + (on_hopper() ? 4 : 0)) * arch::kWarpThreads,
            .shared_bytes = rest_offset() + (on_hopper() ? 256 : widened),
            .blocks_per_sm = blocks_per_sm,
            .starts_early = true};
  }

  /// Whether a thread has the registers for its sums, scores and operands.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool fits_registers() const {
    const int sums = ((sums_first() ? size(0) : 0) + (sums_second() ? size(1) : 0)) / 2;
    const int step = config.step / key_warps();
    const int tiles = sums_first() ? step : 3 * step / 4;
    // The compiler works on many scores at once: on their derivatives, and their masks' loads or their random bits.
    const int quarters = (config.mask.present || config.dropout ? 1 : 0) + (pass != Pass::forward ? 1 : 0);
    const int features = config.explicit_scores || config.dropout
                             ? (pass == Pass::forward || !on_hopper() ? 16 : 28) + (quarters * step / 4)
                             : 0;
    // It also keeps a soft cap's slopes, which tells in the longest steps.
    const int slopes = config.softcap && pass != Pass::forward && on_hopper() ? greater(step - 64, 0) / 2 : 0;
    // Softmax::try_to_weigh() keeps the scores while it makes the weights, which large sums leave no room for.
    const int attempt = pass == Pass::forward && on_hopper() && features == 0 && sums > 64 ? 16 : 0;
    const int available = config.rows > 128 ? 128 : (on_hopper() || pass != Pass::dk_dv ? 196 : 176);
    return sums + tiles + features + slopes + attempt <= available;
  }
};
KUKRI_FIELDS(Spec, config, pass, stages, resident_stages, blocks_per_sm);

/// The largest tile within the Config's limits that fits in the registers and in `shared_bytes`.
KUKRI_HOST_DEVICE constexpr Spec spec_of(const Config& config, Pass pass, int shared_bytes) {
  Spec spec{config, pass};
  Config& exact = spec.config;
  if (exact.v_size == 0) exact.v_size = exact.head_size;
  exact.explicit_scores = exact.explicit_scores || exact.softcap || exact.mask.present || exact.fp8 != Fp8::none;
  if (pass != Pass::forward && exact.backend == Backend::decode) exact.backend = Backend::ampere;
  const bool decodes = exact.backend == Backend::decode;
  const auto fits = [&] { return spec.fits_registers() && spec.launch().shared_bytes <= shared_bytes; };
  const auto find_step = [&](int rows, int shortest) {
    exact.rows = rows;
    exact.step = lesser(config.step, spec.on_hopper() ? (pass == Pass::forward ? 256 : 128) : 64);
    while (exact.step > 16 && !fits()) exact.step = spec.on_hopper() ? exact.step - 16 : round_up(exact.step / 2, 16);
    return fits() && exact.step >= lesser(shortest, config.step);
  };
  const int most_rows = lesser(config.rows, spec.on_hopper() ? (pass == Pass::forward ? 192 : 128) : 128);
  for (int rows = decodes ? 16 : most_rows; !find_step(rows, rows > 128 ? 128 : (spec.on_hopper() ? 16 : 64));) {
    if (rows <= 64) break;
    rows -= 64;
  }

  const auto try_more = [&](int& stages, int limit) {
    ++stages;
    if (spec.launch().shared_bytes > limit) --stages;
  };
  // An SM has the registers for two blocks in which four warps multiply, and each takes 1 KB more than it asks for.
  const int half = (shared_bytes - 1024) / 2;
  const bool pairs =
      spec.warps() <= 4 && spec.launch().shared_bytes <= half && (pass == Pass::forward || !spec.on_hopper());
  if (spec.on_hopper()) {
    spec.blocks_per_sm = pairs ? 2 : 1;
    try_more(spec.resident_stages, pairs ? half : shared_bytes);
  }
  try_more(spec.stages, pairs ? half : shared_bytes);
  return spec;
}

KUKRI_HOST_DEVICE constexpr bool sums_keys_at_once(const Config& config) {
  return config.head_size + (config.v_size != 0 ? config.v_size : config.head_size) <= 256;
}

}  // namespace kukri::attention::detail
