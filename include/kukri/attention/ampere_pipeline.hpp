// The multistage loop of the mma.sync kernels, in which all warps load and all multiply, and their two products.
#pragma once

#include <kukri/attention/token_loader.hpp>
#include <kukri/tile/warpgroup_mma.hpp>

namespace kukri::attention::detail {

template <Spec spec>
class AmperePipeline {
  using Element = ElementOf<spec.config.type>;
  static constexpr int kThreads = spec.launch().threads;
  static constexpr int kLanes = spec.size(0) % 64 == 0 && spec.size(1) % 64 == 0 ? 8 : 4;
  static constexpr bool kWidens = spec.config.fp8 != Fp8::none;
  static constexpr DataType kStored =
      kWidens ? (spec.config.fp8 == Fp8::e4m3 ? DataType::e4m3 : DataType::e5m2) : spec.config.type;
  using Pages = Fragment<int, ceil_div(spec.config.step* kLanes, kThreads), 4>;  ///< Of a thread's lines of a step.

 public:
  /// Where the step's tiles are, and the statistics of its queries.
  struct Tiles {
    arch::SharedAddress streamed[2];
    arch::SharedAddress statistics;
  };

  /// Calls `visit(work)` for the block's tiles, once the kernel ahead has finished.
  template <class Visit>
  static KUKRI_DEVICE void for_each_work(const Params& params, Visit visit) {
    arch::griddepcontrol_wait();
    Scheduler<spec>::for_each_work(params, [&](const Work& work) {
      visit(work);
      arch::sync_block();
    });
  }

  /// Calls `step(cursor, tiles)` for each step. The whole block calls it. Returns whether a page was missing.
  template <class Step>
  static KUKRI_DEVICE bool stream(const Params& params, const Work& work, Step step) {
    if (work.steps == 0) return false;
    bool missing = false;
    Cursor at = Scheduler<spec>::start(params, work);
    Cursor ahead = at;
    // The table is read a step ahead of the copies, which would otherwise wait for it.
    Pages pages = pages_of(params, work, ahead);
    const auto load_next = [&](int slot) {
      const Cursor now = ahead;
      const Pages known = pages;
      Scheduler<spec>::advance(work, ahead);
      pages = pages_of(params, work, ahead);
      if (now.left > 0) missing |= load_step(params, work, now, known, stage(slot));
      arch::cp_async_commit_group();
    };
    load_resident(params, work);
    KUKRI_NO_UNROLL
    for (int slot = 0; slot < spec.stages - 1; ++slot) load_next(slot);
    KUKRI_NO_UNROLL
    for (int slot = 0, spare = spec.stages - 1; at.left > 0; Scheduler<spec>::advance(work, at)) {
      arch::cp_async_wait_group<spec.stages - 2>();
      arch::sync_block();
      load_next(spare);
      // Any sooner, what the next kernel asks L2 for would be gone again before its use.
      if (params.enable_pdl && at.left <= spec.stages) arch::griddepcontrol_launch_dependents();
      step(at, kWidens ? widened(stage(slot)) : stage(slot));
      spare = slot;
      slot = slot + 1 == spec.stages ? 0 : slot + 1;
    }
    return spec.config.paged && arch::sync_block_or(missing);
  }

  /// products = 16 rows of a resident tile, times the transpose of the streamed one's lines from `first_line` on.
  template <int which, int cols>
  static KUKRI_DEVICE void multiply_rows(tile::Accumulator<1, cols>& products, int first_row, const Tiles& tiles,
                                         int first_line) {
    constexpr tile::OperandTile kA = spec.resident(which);
    constexpr tile::OperandTile kB = spec.streamed(which);
    const int lane = tile::lane_index();
    const int a_start = kA.offset(first_row + (lane & 15), 8 * (lane >> 4));
    const int b_start = kB.offset(first_line + (lane & 7) + (8 * (lane >> 4)), lane & 8);
    products.clear();
    KUKRI_UNROLL
    for (int k = 0; k < kA.depth; k += 16) {
      const auto a = arch::ldmatrix<4>(resident<which>() + kA.moved(a_start, 0, k));
      KUKRI_UNROLL
      for (int n = 0; n < cols; n += 16) {
        multiply(products, n, a, arch::ldmatrix<4>(tiles.streamed[which] + kB.moved(b_start, n, k)));
      }
    }
  }

  /// sums += factors, rounded, times those lines.
  template <int which, int size, int cols>
  static KUKRI_DEVICE void add_lines(tile::Accumulator<1, size>& sums, const tile::Accumulator<1, cols>& factors,
                                     const Tiles& tiles, int first_line) {
    constexpr tile::OperandTile kB = spec.summed(which);
    const int lane = tile::lane_index();
    const int start = kB.offset(8 * (lane >> 4), first_line + (lane & 15));
    tile::RegisterOperand<spec.config.type, 1, cols> a;
    a.assign(factors);
    KUKRI_UNROLL
    for (int k = 0; k < cols; k += 16) {
      KUKRI_UNROLL
      for (int n = 0; n < size; n += 16) {
        multiply(sums, n, a.step[0][k / 16], arch::ldmatrix<4, true>(tiles.streamed[which] + kB.moved(start, n, k)));
      }
    }
  }

 private:
  template <int which>
  using StreamedLoader = TokenLoader<spec.streamed(which), kStored, kLanes, spec.config.strided>;

  /// For the 16 columns from `col` on.
  template <int cols>
  static KUKRI_DEVICE void multiply(tile::Accumulator<1, cols>& acc, int col, const Fragment<uint32_t, 4>& a,
                                    const Fragment<uint32_t, 4>& b) {
    arch::mma_m16n8k16<Element>(&acc.strip[0][col / 2], a, b[0], b[1]);
    arch::mma_m16n8k16<Element>(&acc.strip[0][(col / 2) + 4], a, b[2], b[3]);
  }

  template <int which>
  static KUKRI_DEVICE arch::SharedAddress resident() {
    constexpr int kOffset = which * spec.resident(0).footprint();
    return arch::shared_memory() + kOffset;
  }

  static KUKRI_DEVICE Tiles stage(int slot) {
    constexpr Spec kSpec = spec;
    const arch::SharedAddress first = arch::shared_memory() + kSpec.stages_offset(0) + (slot * kSpec.stage_bytes(0));
    return {{first, arch::shared_memory() + kSpec.stages_offset(1) + (slot * kSpec.stage_bytes(1))},
            first + kSpec.streamed(0).footprint()};
  }

  /// Calls `visit(i, line)` for this thread's lines of a tile.
  template <int lines, class Visit>
  static KUKRI_DEVICE void for_each_line(Visit visit) {
    KUKRI_UNROLL
    for (int i = 0; i < ceil_div(lines * kLanes, kThreads); ++i) {
      const int line = (arch::thread_index() / kLanes) + (i * (kThreads / kLanes));
      if (lines * kLanes % kThreads == 0 || line < lines) visit(i, line);
    }
  }

  static KUKRI_DEVICE void load_resident(const Params& params, const Work& work) {
    for_each_line<spec.config.rows>([&](int /*i*/, int line) {
      const Row row = Scheduler<spec>::row_of(params, work, line);
      Token token;
      if (row.index < work.rows.length) token = {true, work.batch, row.head, work.rows.begin + row.index};
      using First = TokenLoader<spec.resident(0), spec.config.type, kLanes, spec.config.strided>;
      using Second = TokenLoader<spec.resident(1), spec.config.type, kLanes, spec.config.strided>;
      First::load(resident<0>(), params.resident[0].tensor, token, line);
      if constexpr (spec.sums_first()) Second::load(resident<1>(), params.resident[1].tensor, token, line);
    });
  }

  static KUKRI_DEVICE Pages pages_of(const Params& params, const Work& work, const Cursor& at) {
    Pages pages{};
    for_each_line<spec.config.step>([&](int i, int line) { pages[i] = page_of<spec>(params, work, at.col + line); });
    return pages;
  }

  static KUKRI_DEVICE bool load_step(const Params& params, const Work& work, const Cursor& at, const Pages& pages,
                                     const Tiles& to) {
    constexpr Spec kSpec = spec;
    constexpr int kStep = spec.config.step;
    bool missing = false;
    for_each_line<spec.config.step>([&](int i, int line) {
      const Token token = streamed_token<spec>(params, work, at.head, at.col + line, pages[i]);
      missing |= token.missing;
      StreamedLoader<0>::load(to.streamed[0], params.streamed[0].tensor, token, line);
      StreamedLoader<1>::load(to.streamed[1], params.streamed[1].tensor, token, line);
    });
    if constexpr (kSpec.by_keys())
      load_statistics<kStep>(to.statistics, params, work, at, arch::thread_index(), kThreads);
    return missing;
  }

  static KUKRI_DEVICE Tiles widened(const Tiles& narrow) {
    constexpr Spec kSpec = spec;
    const arch::SharedAddress first = arch::shared_memory() + kSpec.rest_offset();
    const Tiles wide{{first, first + kSpec.streamed(0).footprint()}, 0};
    if constexpr (kWidens) {
      for_each_line<spec.config.step>([&](int /*i*/, int line) {
        StreamedLoader<0>::widen(wide.streamed[0], narrow.streamed[0], line);
        StreamedLoader<1>::widen(wide.streamed[1], narrow.streamed[1], line);
      });
      arch::sync_block();
    }
    return wide;
  }
};

}  // namespace kukri::attention::detail
