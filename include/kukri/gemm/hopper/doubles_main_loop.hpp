// The main loop of the Hopper kernel for f64 and c128. See main_loops.hpp.
//
// Every other instruction takes time from the f64 tensor cores, since they share the ports of the registers. With TMA
// the loop has hardly any, and no barrier stops two warps of a scheduler at once.
#pragma once

#include <kukri/gemm/hopper/block.hpp>
#include <kukri/gemm/hopper/high_words.hpp>
#include <kukri/tile/complex_mma.hpp>
#include <kukri/tile/warp_mma.hpp>

namespace kukri::gemm::detail {

/// A lane's loads of mma.sync fragments from a tile as TMA has swizzled it.
///
/// An instruction may take K in any order that A and B agree on. The four lanes of a row take 0, 3, 12 and 15 of f64,
/// or 0, 2, 4 and 6 of c128, which have no bank conflict whichever way the tile lies.
template <tile::OperandTile tile, bool is_b>
class DoubleFragments {
  static constexpr bool kComplex = is_complex(tile.type);
  static constexpr int kSide = 128 / size_of(tile.type);  ///< Of the square in which the swizzle repeats.
  static constexpr int kTurns = kSide / 4;                ///< A lane's places along K in that.
  static constexpr int kHalves = kComplex || tile.major == arch::Major::k ? 1 : 2;

 public:
  KUKRI_DEVICE explicit DoubleFragments(int first) {
    const int lane = tile::lane_index();
    KUKRI_UNROLL
    for (int i = 0; i < kHalves * kTurns; ++i) {
      const int turn = i % kTurns;
      const int k =
          kComplex ? (2 * (lane & 3)) + turn : ((3 * (lane & 1)) + (6 * (lane & 2))) ^ ((turn & 1) + (2 * (turn & 2)));
      // The shuffle keeps the compiler from working it out again in the loop.
      offsets_[i] = arch::shfl_sync(copy_of<tile>().offset(first + (lane >> 2) + (8 * (i / kTurns)), k), lane);
    }
  }

  /// A tile::SwizzledStorage::Block of 16 along M or N, for the instructions of one `slice` of K.
  [[nodiscard]] KUKRI_DEVICE Fragment<double, 4> load(arch::SharedAddress start, int mn, int slice) const {
    Fragment<double, 4> block;
    const auto address = [&](int half, int turn) {
      return start + offsets_[(half % kHalves * kTurns) + turn] +
             copy_of<tile>().plain_offset(mn + (kHalves == 1 ? 8 * half : 0), slice / 2 * kSide);
    };
    KUKRI_UNROLL
    for (int half = 0; half < 2; ++half) {
      if constexpr (kComplex) {
        const auto element = arch::ld_shared<Complex<double>>(address(half, slice % 2));
        block[2 * half] = element.re;
        block[(2 * half) + 1] = element.im;
      } else {
        KUKRI_UNROLL
        for (int k = 0; k < 2; ++k)
          block[is_b ? (2 * half) + k : half + (2 * k)] = arch::ld_shared<double>(address(half, (2 * (slice % 2)) + k));
      }
    }
    return block;
  }

 private:
  int offsets_[kHalves * kTurns];
};

template <Spec spec, class Block = HopperBlock<spec>>
class DoublesMainLoop {
  static constexpr tile::OperandTile kA = Block::kTraits.main_loop.a;
  static constexpr tile::OperandTile kB = Block::kTraits.main_loop.b;
  static constexpr int kRows = kA.extent / 4;
  static constexpr int kCols = kB.extent / 2;
  /// The largest tile takes m16n8k16, which draws less power. It then has no registers to load ahead.
  static constexpr int kBlocks = !is_complex(kA.type) && kRows * kCols >= 2048 ? 2 : 1;
  /// Steps between two moves of the HighWords. One takes as long as about 4 of K.
  static constexpr int kPeriod = (Block::kTraits.main_loop.accumulator_registers() >= 96 ? 1024 : 512) / kA.depth;
  static constexpr int kOutputOffset = Block::kTraits.output_offset();

 public:
  using Mma = kukri::detail::Conditional<is_complex(kA.type), tile::ComplexMma<kA, kB, kRows, kCols>,
                                         tile::WarpMma<kA, kB, kRows, kCols, kBlocks>>;

  KUKRI_DEVICE DoublesMainLoop(const Params& params, const typename Block::WarpCoord& coord)
      : a_(coord.warp_row), b_(coord.warp_col), mma_(product_of(params)) {}

  template <class Overlap, class InLastStep>
  KUKRI_DEVICE void run(typename Mma::Sums& acc, Task task, const typename Block::WarpCoord& /*coord*/,
                        typename Block::Ring& ring, Overlap /*overlap*/, InLastStep /*in_last_step*/) const {
    acc.clear();
    const HighWords<Mma::Sums::kElements, 2 * arch::kWarpgroupThreads> high(
        ring.start() + kOutputOffset, arch::thread_index() - arch::kWarpgroupThreads);
    KUKRI_NO_UNROLL
    for (int left = task.steps; left > 0;) {
      const bool first = left == task.steps;
      const int steps = left <= kPeriod + (kPeriod / 4) ? left : kPeriod;
      add_steps(acc, steps, ring);
      left -= steps;
      if (!first || left > 0) high.exchange(acc, !first, left > 0);
    }
  }

 private:
  KUKRI_DEVICE void add_steps(typename Mma::Sums& acc, int steps, typename Block::Ring& ring) const {
    constexpr int kSlices = kA.depth / Mma::kDepth;
    if constexpr (kBlocks > 1) {
      KUKRI_NO_UNROLL
      for (int left = steps; left > 0; --left) {
        const arch::SharedAddress stage = ring.wait();
        KUKRI_UNROLL
        for (int slice = 0; slice < kSlices; ++slice) mma_.multiply(acc, load(stage, slice));
        release(ring);
      }
      return;
    }
    arch::SharedAddress stage = ring.wait();
    typename Mma::Operands next = load(stage, 0);
    // All but the last slice of a stage, whose operands are then in `next`.
    const auto start_step = [&] {
      KUKRI_UNROLL
      for (int slice = 1; slice < kSlices; ++slice) {
        const typename Mma::Operands operands = next;
        next = load(stage, slice);
        mma_.multiply(acc, operands);
      }
      release(ring);
    };
    start_step();
    KUKRI_NO_UNROLL
    for (int left = steps; left > 1; --left) {
      const typename Mma::Operands operands = next;
      stage = ring.wait();
      next = load(stage, 0);
      mma_.multiply(acc, operands);
      start_step();
    }
    mma_.multiply(acc, next);
  }

  /// The arrival does not wait for loads, so without the fence TMA can overwrite what they have yet to read.
  static KUKRI_DEVICE void release(typename Block::Ring& ring) {
    arch::fence_proxy_async();
    ring.release();
  }

  static KUKRI_DEVICE Mma product_of([[maybe_unused]] const Params& params) {
    if constexpr (is_complex(kA.type)) {
      return Mma({0, 0}, params.strided_a.lines.conjugate, params.strided_b.lines.conjugate);
    } else {
      return Mma({0, 0});
    }
  }

  [[nodiscard]] KUKRI_DEVICE typename Mma::Operands load(arch::SharedAddress stage, int slice) const {
    typename Mma::Operands operands;
    KUKRI_UNROLL
    for (int i = 0; i < kBlocks * kRows / 16; ++i)
      operands.of_a[i] = a_.load(stage, 16 * (i / kBlocks), (slice * kBlocks) + (i % kBlocks));
    KUKRI_UNROLL
    for (int j = 0; j < kBlocks * kCols / 16; ++j)
      operands.of_b[j] = b_.load(stage + Block::kOffsetOfB, 16 * (j / kBlocks), (slice * kBlocks) + (j % kBlocks));
    return operands;
  }

  DoubleFragments<kA, false> a_;
  DoubleFragments<kB, true> b_;
  Mma mma_;
};

}  // namespace kukri::gemm::detail
