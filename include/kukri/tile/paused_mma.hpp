// A warpgroup's share of a product that needs ordinary instructions between its wgmmas: to bring A through registers,
// or to promote and scale the sums. The tensor cores are kept busy meanwhile by a second warpgroup.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/numeric/tf32_split.hpp>
#include <kukri/tile/product_shape.hpp>
#include <kukri/tile/warpgroup.hpp>
#include <kukri/tile/warpgroup_mma.hpp>

namespace kukri::tile::detail {

template <ProductShape shape>
class PausedMma {
  static constexpr int kDepth = shape.depth();
  static constexpr int kEach = 32 / size_of(shape.a.type);  ///< Of K, in one wgmma.
  static constexpr int kPartCols = shape.part_cols();
  static constexpr bool kScaled = shape.scale_bytes() > 0;

  using A = WgmmaElement<shape.a.type>;
  using B = WgmmaElement<shape.b.type>;
  using Part = Fragment<float, kPartCols / 2>;

 public:
  using Sums = Accumulator<shape.strips, shape.b.extent>;

  struct Stage {
    arch::SharedAddress a;
    arch::SharedAddress b;
    arch::SharedAddress scales;
  };

  /// The warpgroup's rows of A start at `first_row`, and the warp's at `warp_row`.
  KUKRI_DEVICE PausedMma(int first_row, int warp_row) : first_row_(first_row), warp_row_(warp_row) {
    if constexpr (shape.scale_a.extent > 0) {
      // The shuffle keeps the compiler from working this out again between two wgmmas, which holds up the second.
      const int lane = lane_index();
      scale_offset_ = arch::shfl_sync(4 * (warp_row + layout::accumulator_coord(lane, 0).row()), lane);
    }
  }

  /// Adds a stage's product to the sums. It calls `meanwhile()` while the tensor cores work on its first batch,
  /// `ahead()` while they work on its last, and `release()` as soon as the stage has been read.
  template <class Meanwhile, class Ahead, class Release>
  KUKRI_DEVICE void add(Sums& sums, const Stage& stage, Meanwhile meanwhile, Ahead ahead, Release release) const {
    constexpr int kBatches = shape.a.depth / kDepth * shape.strips * shape.parts;
    constexpr OperandTile kA = shape.a;
    Registers a;
    KUKRI_UNROLL
    for (int batch = 0; batch < kBatches; ++batch) {
      const int k = batch / (shape.strips * shape.parts) * kDepth;
      const int strip = batch / shape.parts % shape.strips;
      const int col = batch % shape.parts * kPartCols;
      const int row = kA.strip_row(strip, shape.strips);
      if constexpr (shape.a_in_registers) {
        if (col == 0) load_a(a, stage.a, row, k);
      }

      Part scratch;
      Part& part = choose(scratch, sums, strip);
      if constexpr (!shape.promotes) arch::pin(part);
      arch::wgmma_fence();
      issue(part, a, stage, row, col, k);
      arch::wgmma_commit_group();
      const Scales scales = read_scales(stage.scales, batch);
      if (batch == 0) meanwhile();
      if (batch == kBatches - 1) ahead();
      arch::wgmma_wait_group<0>();
      arch::pin(part);
      if (batch == kBatches - 1) release();
      if constexpr (shape.promotes) promote(&sums.strip[strip][col / 2], part, scales, col);
    }
  }

 private:
  struct Registers {
    Fragment<uint32_t, 4> high[kDepth / kEach];
    Fragment<uint32_t, 4> low[kDepth / kEach];
  };
  struct Scales {
    float of_row[2];
    float of_column[shape.column_scales() + 1];
  };

  static KUKRI_DEVICE Part& choose([[maybe_unused]] Part& scratch, [[maybe_unused]] Sums& sums,
                                   [[maybe_unused]] int strip) {
    if constexpr (shape.promotes) {
      return scratch;
    } else {
      return sums.strip[strip];
    }
  }

  /// For elements of 4 bytes. ldmatrix moves each as two halves.
  KUKRI_DEVICE void load_a(Registers& a, arch::SharedAddress tile, int row, int first_k) const {
    constexpr OperandTile kA = shape.a;
    const int lane = lane_index();
    KUKRI_UNROLL
    for (int i = 0; i < kDepth / kEach; ++i) {
      const int k = first_k + (i * kEach);
      if constexpr (kA.major == arch::Major::k) {
        a.high[i] = arch::ldmatrix<4>(tile + kA.moved(kA.offset(warp_row_ + (lane & 15), 4 * (lane >> 4)), 0, k) +
                                      kA.plain_offset(row, 0));
      } else {
        KUKRI_UNROLL
        for (int j = 0; j < 4; ++j) {
          const int start = kA.offset(warp_row_ + (lane >> 2), lane & 3);
          a.high[i][j] = arch::ld_shared<uint32_t>(tile + kA.moved(start, 8 * (j % 2), k + (4 * (j / 2))) +
                                                   kA.plain_offset(row, 0));
        }
      }
    }
    KUKRI_UNROLL
    for (int i = 0; i < kDepth / kEach; ++i) {
      if constexpr (shape.splits) {
        KUKRI_UNROLL
        for (int j = 0; j < 4; ++j) {
          const Tf32Split parts = kukri::detail::split_scaled(bit_cast<float>(a.high[i][j]));
          a.high[i][j] = parts.high;
          a.low[i][j] = parts.low;
        }
        arch::pin(a.low[i]);
      }
      arch::pin(a.high[i]);
    }
  }

  KUKRI_DEVICE void issue(Part& part, [[maybe_unused]] Registers& a, const Stage& stage, [[maybe_unused]] int row,
                          int col, int first_k) const {
    constexpr OperandTile kA = shape.a;
    constexpr OperandTile kB = shape.b;
    const uint64_t b_start = kB.descriptor(stage.b);
    const auto b_at = [&](int k) { return arch::advance_descriptor(b_start, kB.plain_offset(col, k)); };
    // The small products come first, while the sums are small too, and in the same order whether or not A is swapped.
    KUKRI_UNROLL
    for (int pass = shape.splits ? 0 : 2; pass < 3; ++pass) {
      KUKRI_UNROLL
      for (int i = 0; i < kDepth / kEach; ++i) {
        const int k = first_k + (i * kEach);
        const bool adds = !shape.promotes || i > 0 || (shape.splits && pass > 0);
        if constexpr (shape.a_in_registers) {
          const bool low_a = pass == (shape.swap ? 1 : 0);
          const bool low_b = pass == (shape.swap ? 0 : 1);
          arch::wgmma<A, arch::Major::k, B>(part, low_a ? a.low[i] : a.high[i],
                                            b_at(shape.splits ? k + first_k + (low_b ? kDepth : 0) : k), adds);
        } else {
          const uint64_t a_start = kA.descriptor(stage.a + kA.plain_offset(first_row_, 0));
          arch::wgmma<A, arch::Major::k, arch::Major::k, B>(
              part, arch::advance_descriptor(a_start, kA.plain_offset(row, k)), b_at(k), adds);
        }
      }
    }
  }

  [[nodiscard]] KUKRI_DEVICE Scales read_scales(arch::SharedAddress in_stage, int batch) const {
    constexpr OperandTile kA = shape.a;
    constexpr int kBytes = shape.batch_scale_bytes();
    const arch::SharedAddress start = in_stage + (batch / (shape.strips * shape.parts) * kBytes);
    const int row = kA.strip_row(batch / shape.parts % shape.strips, shape.strips);
    const int col = batch % shape.parts * kPartCols;
    constexpr int kGranule = shape.scale_b.granule;
    const MatrixCoord mine = layout::accumulator_coord(lane_index(), 0);
    Scales scales{{1, 1}, {1}};
    KUKRI_UNROLL
    for (int i = 0; i < (shape.scale_a.extent > 0 ? 2 : 0); ++i) {
      scales.of_row[i] = arch::ld_shared<float>(start + scale_offset_ + (4 * (row + (8 * i))));
    }
    constexpr int kOffsetOfB = shape.scale_a.bytes();
    KUKRI_UNROLL
    for (int i = 0; i < (shape.scale_b.extent > 0 ? scale_of(col, (kPartCols / 2) - 1) + 1 : 0); ++i) {
      const int index = kGranule == 1 ? col + mine.column() + (8 * (i / 2)) + (i % 2) : (col / kGranule) + i;
      scales.of_column[i] = arch::ld_shared<float>(start + kOffsetOfB + (4 * index));
    }
    return scales;
  }

  /// Which of Scales::of_column goes with sum i of the part that starts at `col`.
  static KUKRI_DEVICE constexpr int scale_of(int col, int i) {
    constexpr int kGranule = shape.scale_b.granule;
    if (shape.scale_b.extent == 0) return 0;
    return kGranule == 1 ? (2 * (i / 4)) + (i % 2) : ((col + (8 * (i / 4))) / kGranule) - (col / kGranule);
  }

  static KUKRI_DEVICE void promote(float* totals, const Part& part, const Scales& scales, int col) {
    KUKRI_UNROLL
    for (int i = 0; i < kPartCols / 2; ++i) {
      if constexpr (kScaled) {
        totals[i] = fmaf(scales.of_row[i / 2 % 2] * scales.of_column[scale_of(col, i)], part[i], totals[i]);
      } else {
        totals[i] = shape.splits ? fmaf(kukri::detail::kSplitProductScale, part[i], totals[i]) : totals[i] + part[i];
      }
    }
  }

  int first_row_;
  int warp_row_;
  int scale_offset_ = 0;  ///< Of the scale of the lane's first row.
};

}  // namespace kukri::tile::detail
