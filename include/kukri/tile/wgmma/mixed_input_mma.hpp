// A warpgroup's share of a product whose A is packed weights. They are dequantised in registers, half a stage
// at a time, while the tensor cores work on the half before.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/main_loop_config.hpp>
#include <kukri/tile/warpgroup_mma.hpp>
#include <kukri/tile/wgmma/packed_fragments.hpp>

namespace kukri::tile::detail {

template <MainLoopConfig shape>
class MixedInputMma {
  /// Of a batch. With more than two to a stage, ptxas loses track of their registers and serialises the wgmmas.
  static constexpr int kDepth = shape.a.depth / 2;
  static constexpr int kStrips = shape.strips;
  static constexpr int kWgmmaDepth = 32 / size_of(shape.b.type);
  static constexpr int kWgmmas = kDepth / kWgmmaDepth;  ///< For each strip in a batch.

  using Packed = PackedFragmentsFor<shape, kDepth>;

 public:
  using Accumulators = Accumulator<shape.strips, shape.b.extent, ElementOf<sum_type(shape.b.type)>>;

  /// The warpgroup's rows of A start at `first_row`.
  KUKRI_DEVICE explicit MixedInputMma(int first_row) : first_row_(first_row) {}

  /// Issues a stage's product, and leaves its last batch running. It calls `started()` once all earlier stages have
  /// been read.
  template <class Started>
  KUKRI_DEVICE void add(Accumulators& acc, arch::SharedAddress a_tile, arch::SharedAddress b_tile, Started started) {
    constexpr OperandTile kB = shape.b;
    const uint64_t b_start = kB.descriptor(b_tile);
    Packed packed[kStrips];
    read(packed, a_tile, 0);
    KUKRI_UNROLL
    for (int k = 0; k < kB.depth; k += kDepth) {
      auto& a = expanded_[k / kDepth];
      KUKRI_UNROLL
      for (int s = 0; s < kStrips; ++s) packed[s].expand(a[s]);
      if (k + kDepth < kB.depth) read(packed, a_tile, k + kDepth);
      KUKRI_UNROLL
      for (int i = 0; i < kStrips * kWgmmas; ++i) arch::pin(a[i / kWgmmas][i % kWgmmas]);
      arch::wgmma_fence();
      KUKRI_UNROLL
      for (int i = 0; i < kWgmmas; ++i) {
        KUKRI_UNROLL
        for (int s = 0; s < kStrips; ++s) {
          arch::wgmma<ElementOf<kB.type>, kB.major>(
              acc.strip[s], a[s][i], arch::advance_descriptor(b_start, kB.plain_offset(0, k + (kWgmmaDepth * i))),
              true);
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
    if constexpr (Packed::Dequantizer::kSumScale != 1) {
      KUKRI_UNROLL
      for (int i = 0; i < kStrips * kCount; ++i) acc.strip[i / kCount][i % kCount] *= Packed::Dequantizer::kSumScale;
    }
  }

 private:
  KUKRI_DEVICE void read(Packed (&packed)[kStrips], arch::SharedAddress tile, int k) const {
    constexpr OperandTile kA = shape.a;
    KUKRI_UNROLL
    for (int s = 0; s < kStrips; ++s)
      packed[s].read(packed_block<shape>(tile, first_row_ + kA.strip_row(s, kStrips), k),
                     k % WeightFormat::kBlockDepth);
  }

  Fragment<uint32_t, 4> expanded_[2][kStrips][kWgmmas];
  int first_row_;
};

}  // namespace kukri::tile::detail
