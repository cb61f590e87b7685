// A warpgroup's share of a product whose A is packed integer weights. They are dequantised in registers, half a stage
// at a time, while the tensor cores work on the half before.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/main_loop_config.hpp>
#include <kukri/tile/warpgroup_mma.hpp>

namespace kukri::tile::detail {

/// Turns integers into pairs of 16-bit floats without a conversion: bits put at the bottom of a power of two's
/// mantissa count in ones. Only the last multiplication rounds.
template <DataType type, WeightFormat format>
class Dequantizer {
  static constexpr bool kF16 = type == DataType::f16;
  static constexpr uint32_t kPower = kF16 ? 0x64006400 : 0x43004300;  // 1024, or 128.
  static constexpr uint32_t kOne = kF16 ? 0x3c003c00 : 0x3f803f80;
  static constexpr uint32_t kSigns = 0x80008000;
  static constexpr bool kTwoParts = !kF16 && format.bits == 8;  // bf16 has only seven bits of mantissa.

 public:
  /// For a thread's two rows, which are the halves of each word. Without zero points `zeros` is ignored.
  KUKRI_DEVICE void set(uint32_t scales, uint32_t zeros) {
    using Stored = ElementOf<format.scale_type>;
    if constexpr (format.scale_type != type) {
      const auto wide = NumericArrayConverter<float, Stored, 2>::convert(bit_cast<Array<Stored, 2>>(scales));
      scales = bit_cast<uint32_t>(NumericArrayConverter<ElementOf<type>, float, 2>::convert(wide));
    }
    if constexpr (!format.zero_points) zeros = 0x00010001U << (format.bits - 1);
    zeros = (kTwoParts ? centred(zeros) : zeros | kPower) ^ kSigns;
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) {
      scale_[row] = arch::prmt(scales, scales, row == 0 ? 0x1010 : 0x3232);
      minus_zero_[row] = format.zero_points ? arch::prmt(zeros, zeros, row == 0 ? 0x1010 : 0x3232) : zeros;
    }
  }

  /// The integers at the bottom of each half of `bits`.
  [[nodiscard]] KUKRI_DEVICE uint32_t expand(uint32_t bits, int row) const {
    constexpr uint32_t kMask = 0x00010001U * ((1 << format.bits) - 1);
    uint32_t x = kTwoParts ? centred(bits) : arch::lop3<0xea>(bits, kMask, kPower);  // (a & b) | c
    if constexpr (!kTwoParts || format.zero_points) x = fma(x, kOne, minus_zero_[row]);
    return fma(x, scale_[row], kSigns);
  }

 private:
  static KUKRI_DEVICE uint32_t fma(uint32_t a, uint32_t b, uint32_t c) {
    return kF16 ? arch::fma_f16x2(a, b, c) : arch::fma_bf16x2(a, b, c);
  }
  /// Each byte less 128: 128 plus its low seven bits, less 128 if its top bit is set, or else 256.
  static KUKRI_DEVICE uint32_t centred(uint32_t bits) {
    return fma(arch::lop3<0xea>(bits, 0x007f007f, kPower), kOne,
               arch::lop3<0x6a>(bits, 0x00800080, 0xc380c380));  // (a & b) ^ c
  }

  uint32_t scale_[2];
  uint32_t minus_zero_[2];
};

template <MainLoopConfig shape>
class MixedInputMma {
  /// Of a batch. With more than two to a stage, ptxas loses track of their registers and serialises the wgmmas.
  static constexpr int kDepth = shape.a.depth / 2;
  static constexpr int kStrips = shape.strips;
  static constexpr int kVectors =
      shape.packed.bits * kDepth / 256;  ///< Of 16 bytes, for each thread and strip in a batch.
  static constexpr int kGroups = ceil_div(kDepth, shape.packed.group);

 public:
  using Accumulators = Accumulator<shape.strips, shape.b.extent>;

  /// The warpgroup's rows of A start at `first_row`.
  KUKRI_DEVICE explicit MixedInputMma(int first_row) : first_row_(first_row) {}

  /// Issues a stage's product, and leaves its last batch running. It calls `started()` once all earlier stages have
  /// been read.
  template <class Started>
  KUKRI_DEVICE void add(Accumulators& acc, arch::SharedAddress a_tile, arch::SharedAddress b_tile, Started started) {
    constexpr OperandTile kB = shape.b;
    const uint64_t b_start = kB.descriptor(b_tile);
    Packed packed;
    read(packed, a_tile, 0);
    KUKRI_UNROLL
    for (int k = 0; k < kB.depth; k += kDepth) {
      auto& a = expanded_[k / kDepth];
      expand(a, packed);
      if (k + kDepth < kB.depth) read(packed, a_tile, k + kDepth);
      a.pin();
      arch::wgmma_fence();
      KUKRI_UNROLL
      for (int i = 0; i < kDepth / 16; ++i) {
        KUKRI_UNROLL
        for (int s = 0; s < kStrips; ++s) {
          arch::wgmma<ElementOf<kB.type>, kB.major>(
              acc.strip[s], a.step[s][i], arch::advance_descriptor(b_start, kB.plain_offset(0, k + (16 * i))), true);
        }
      }
      arch::wgmma_commit_group();
      arch::wgmma_wait_group<1>();
      if (k == 0) started();
    }
  }

 private:
  using Expanded = RegisterOperand<shape.b.type, kStrips, kDepth>;

  struct Packed {
    Fragment<uint32_t, 4> words[kStrips][kVectors];
    Dequantizer<shape.b.type, shape.packed> groups[kStrips][kGroups];
  };

  KUKRI_DEVICE void read(Packed& packed, arch::SharedAddress tile, int k) const {
    constexpr WeightFormat format = shape.packed;
    constexpr OperandTile kA = shape.a;
    constexpr auto kPanelBytes = static_cast<int>(format.panel_bytes(kA.depth));
    const int thread = arch::thread_index() & (arch::kWarpgroupThreads - 1);
    const int in_block = k % WeightFormat::kBlockDepth;
    KUKRI_UNROLL
    for (int s = 0; s < kStrips; ++s) {
      const arch::SharedAddress block = tile + (((first_row_ + kA.strip_row(s, kStrips)) >> 6) * kPanelBytes) +
                                        (k / WeightFormat::kBlockDepth * format.block_bytes());
      KUKRI_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        packed.words[s][v] = arch::ld_shared<Fragment<uint32_t, 4>>(
            block + (format.bit_of(in_block + (v * kDepth / kVectors), 0) / 8) + (16 * thread));
      }
      KUKRI_UNROLL
      for (int g = 0; g < kGroups && in_block % format.group == 0; ++g) {
        const int first = in_block + (g * format.group);
        const arch::SharedAddress mine = block + (thread & ~3);
        packed.groups[s][g].set(
            arch::ld_shared<uint32_t>(mine + format.scale_byte(first, 0)),
            format.zero_points ? arch::ld_shared<uint32_t>(mine + format.zero_point_byte(first, 0)) : 0);
      }
    }
  }

  static KUKRI_DEVICE void expand(Expanded& a, const Packed& packed) {
    constexpr int kBits = shape.packed.bits;
    KUKRI_UNROLL
    for (int s = 0; s < kStrips; ++s) {
      KUKRI_UNROLL
      for (int r = 0; r < kDepth / 4; ++r) {
        const int word = r * kBits / 16;
        a.step[s][r / 4][r % 4] = packed.groups[s][r * kGroups / (kDepth / 4)].expand(
            packed.words[s][word / 4][word % 4] >> (r * kBits % 16), r % 2);
      }
    }
  }

  Expanded expanded_[2];
  int first_row_;
};

}  // namespace kukri::tile::detail
