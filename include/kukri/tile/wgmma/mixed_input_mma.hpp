// A warpgroup's share of a product whose A is packed weights. They are dequantised in registers, half a stage
// at a time, while the tensor cores work on the half before.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/main_loop_config.hpp>
#include <kukri/tile/warpgroup_mma.hpp>
#include <kukri/tile/wgmma/dequantizers.hpp>

namespace kukri::tile::detail {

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

  /// Comes once the last batch has ended.
  static KUKRI_DEVICE void finish(Accumulators& acc) {
    constexpr int kCount = Accumulators::kCols / 2;
    KUKRI_UNROLL
    for (int i = 0; i < kStrips * kCount; ++i) acc.strip[i / kCount][i % kCount] *= DequantizerFor<shape>::kSumScale;
  }

 private:
  using Expanded = RegisterOperand<shape.b.type, kStrips, kDepth>;

  struct Packed {
    Fragment<uint32_t, 4> words[kStrips][kVectors];
    DequantizerFor<shape> groups[kStrips][kGroups];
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
        constexpr int kScaleBytes = size_of(format.scale_type);
        const arch::SharedAddress mine = block + ((thread & ~3) >> (2 - kScaleBytes));
        const auto scales =
            arch::ld_shared<kukri::detail::Unsigned<16 * kScaleBytes>>(mine + format.scale_byte(first, 0));
        packed.groups[s][g].set(
            scales_as<shape.b.type, format.scale_type>(scales),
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
            packed.words[s][word / 4][word % 4], r * kBits % 16, r % 2);
      }
    }
  }

  Expanded expanded_[2];
  int first_row_;
};

}  // namespace kukri::tile::detail
