// The kernel for batches of small matrices. A block copies several whole products' operands to shared memory as they
// lie, so memory sees only long, aligned reads. Each warp then takes a tile of one of them at a time. There is no
// pipeline: the other blocks on the SM copy while this one multiplies.
#pragma once

#include <kukri/epilogue/shared_sums.hpp>
#include <kukri/gemm/batched/operand.hpp>
#include <kukri/gemm/batched/traits.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/tile/fma_mma.hpp>
#include <kukri/tile/warp_mma.hpp>

namespace kukri::gemm::detail {

template <Spec spec, class Functor>
class BatchedKernel {
  static constexpr BatchedTraits kTraits{spec};
  static constexpr int kRows = spec.config.tile.m;
  static constexpr int kCols = spec.config.tile.n;
  static constexpr int kSize = size_of(spec.a.type);
  static constexpr int kSumsBytes = kTraits.sums.bytes();
  static constexpr bool kByFma =
      is_complex(spec.a.type) || (spec.a.type == DataType::f32 && spec.config.precision != Precision::tf32);
  static constexpr tile::OperandTile kA = spec.tile_of_a();
  static constexpr tile::OperandTile kB = spec.tile_of_b();
  /// The warp-level product only multiplies, so where it would load from means nothing.
  static constexpr tile::OperandTile kPlainA{kA.type, kRows, 128 / kSize};
  static constexpr tile::OperandTile kPlainB{kB.type, kCols, 128 / kSize};

  using Mma = kukri::detail::Conditional<kByFma, tile::FmaMma<kPlainA, kPlainB, kRows, kCols>,
                                         tile::WarpMma<kPlainA, kPlainB, kRows, kCols>>;
  /// A lane's rows are 8 apart. So are its columns, which for FmaMma come in pairs.
  template <bool pairs>
  struct Places {
    static KUKRI_DEVICE constexpr int of(int i) { return pairs ? (8 * (i / 2)) + (i % 2) : 8 * i; }
  };
  using Rows = typename HeldOperand<kA>::template Lines<kRows / 8, Places<false>>;
  using Columns = typename HeldOperand<kB>::template Lines<kByFma ? kCols / 4 : kCols / 8, Places<kByFma>>;
  using Store = epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor>;
  using Sums = epilogue::detail::SharedSums<kTraits.sums, SumOf<spec>>;

 public:
  static constexpr arch::Launch kLaunch = kTraits.launch();

  static KUKRI_DEVICE void run(const Params& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    Store store(functor, params.d, bindings.data());
    const BatchLayout& layout = params.batch;
    const arch::SharedAddress memory = tile::detail::shared_start();
    const int warp = tile::warp_index();
    const Sums sums(memory + (kTraits.warps * BatchedTraits::kBytesPerWarp) + (warp * kSumsBytes));
    const auto batches = static_cast<int>(params.d.view.batch_count);
    const int group = ceil_div(batches, params.stream_k.first_tile());
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();

    for (int64_t start = int64_t{group} * arch::block_index(); start < batches;
         start += int64_t{group} * arch::block_count()) {
      const auto first = static_cast<int>(start);
      const int count = lesser(group, batches - first);
      if (first != group * arch::block_index()) arch::sync_block();
      const HeldOperand<kA> a(params.strided_a.lines, layout.a, memory, first);
      const HeldOperand<kB> b(params.strided_b.lines, layout.b,
                              memory + round_up((group * layout.a.matrix_bytes) + 16, 16), first);
      a.template fetch<kLaunch.threads>(count);
      b.template fetch<kLaunch.threads>(count);
      arch::cp_async_commit_group();
      arch::cp_async_wait_group<0>();
      arch::sync_block();
      KUKRI_NO_UNROLL
      for (int job = warp; job < count * layout.tiles.value(); job += kTraits.warps) {
        const int held = layout.tiles.quotient(job);
        const int tile = layout.tiles.remainder(job);
        const MatrixCoord origin(kRows * layout.across.quotient(tile), kCols * layout.across.remainder(tile));
        if (!copy_of<spec>().mask().keeps_any(origin, kRows, kCols)) continue;
        const MatrixCoord size(static_cast<int>(params.d.view.rows), static_cast<int>(params.d.view.cols));
        compute(params, a, b, held, {origin, size - origin, first + held}, sums, store);
      }
    }
    store.close();
  }

 private:
  static KUKRI_DEVICE void compute(const Params& params, const HeldOperand<kA>& a, const HeldOperand<kB>& b, int held,
                                   const epilogue::Patch& patch, const Sums& sums, Store& store) {
    const int lane = tile::lane_index();
    const int first_k = kByFma ? 0 : Mma::kDepth / 8 * (lane & 3);
    Rows rows(a, held, patch.origin.row() + (lane >> 2), first_k);
    Columns columns(b, held, patch.origin.column() + (kByFma ? 2 * (lane & 3) : lane >> 2), first_k);
    typename Mma::Sums acc[1];
    acc[0].clear();
    int left = params.batch.depth;
    KUKRI_NO_UNROLL
    for (; left >= Mma::kDepth; left -= Mma::kDepth) {
      add(acc[0], params, rows, columns, Mma::kDepth);
      rows.advance(Mma::kDepth);
      columns.advance(Mma::kDepth);
    }
    if (left > 0) add(acc[0], params, rows, columns, left - first_k);

    arch::sync_warp();
    sums.template put<Mma>(acc, {0, 0});
    arch::sync_warp();
    Sums::template drain<copy_of<spec>().as_computed().d.order, arch::kWarpThreads>(
        store, patch, lane, 0, [&](MatrixCoord at, int half) { return sums.total(at, half); });
  }

  /// The next Mma::kDepth of K. The matrices end `depth` after the lane's first.
  static KUKRI_DEVICE void add(typename Mma::Sums& acc, const Params& params, const Rows& rows, const Columns& columns,
                               int depth) {
    typename Mma::Operands operands;
    if constexpr (kByFma) {
      using T = ElementOf<spec.a.type>;
      KUKRI_UNROLL
      for (int step = 0; step < Mma::kDepth; ++step) {
        const bool inside = step < depth;
        KUKRI_UNROLL
        for (int i = 0; i < kRows / 8; ++i) operands.of_a[i][step] = rows.template read<T>(i, step, inside);
        KUKRI_UNROLL
        for (int j = 0; j < kCols / 4; ++j) operands.of_b[j][step] = columns.template read<T>(j, step, inside);
      }
      Mma({0, 0}, params.strided_a.lines.conjugate, params.strided_b.lines.conjugate).multiply(acc, operands);
    } else {
      KUKRI_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int mine = half * Mma::kDepth / 2;
        KUKRI_UNROLL
        for (int i = 0; i < kRows / 8; ++i) operands.of_a[i / 2][(i % 2) + (2 * half)] = word(rows, i, mine, depth);
        KUKRI_UNROLL
        for (int j = 0; j < kCols / 8; ++j) operands.of_b[j / 2][(2 * (j % 2)) + half] = word(columns, j, mine, depth);
      }
      Mma::multiply(acc, operands);
    }
  }

  /// One register of an mma.sync fragment: the elements of line i from `k` on.
  template <class Lines>
  static KUKRI_DEVICE auto word(const Lines& lines, int i, int k, int depth) {
    if constexpr (kSize == 8) {
      return lines.template read<double>(i, k, k < depth);
    } else {
      uint32_t bits = 0;
      KUKRI_UNROLL
      for (int e = 0; e < 4 / kSize; ++e) {
        bits |= uint32_t{lines.template read<kukri::detail::Unsigned<8 * kSize>>(i, k + e, k + e < depth)}
                << (8 * kSize * e);
      }
      return bits;
    }
  }
};

}  // namespace kukri::gemm::detail
