// The forward pass with mma.sync, which also decodes on every GPU.
#pragma once

#include <kukri/attention/ampere_pipeline.hpp>
#include <kukri/attention/output.hpp>
#include <kukri/attention/weights.hpp>
#include <kukri/tile/quad.hpp>

namespace kukri::attention::detail {

template <Spec spec, class Change = KeepScore>
class AmpereForward {
  using Pipeline = AmperePipeline<spec>;
  using Sums = tile::Accumulator<1, spec.config.v_size>;
  static constexpr int kKeyWarps = spec.key_warps();
  static constexpr int kCols = spec.config.step / kKeyWarps;

 public:
  static constexpr arch::Launch kLaunch = spec.launch();

  static KUKRI_DEVICE void run(const Params& params, const Change& change = {}) {
    const int warp = tile::warp_index();
    const int first_row = 16 * (warp / kKeyWarps);
    const int first_line = kCols * (warp % kKeyWarps);
    Pipeline::for_each_work(params, [&](const Work& work) {
      const Rows rows = Rows::of<spec>(params, work, first_row);
      Weigher<spec, Change> weigher(params, change, work, rows);
      Sums sums;
      sums.clear();
      const bool lacks_page = Pipeline::stream(params, work, [&](const Cursor& at, const Pipeline::Tiles& tiles) {
        tile::Accumulator<1, kCols> weights;
        Pipeline::template multiply_rows<0>(weights, first_row, tiles, first_line);
        Softmax::rescale(sums, weigher.weigh(weights, at.col + first_line));
        Pipeline::template add_lines<1>(sums, weights, tiles, first_line);
      });

      RowPair tops = weigher.softmax().tops();
      RowPair totals = weigher.softmax().totals();
      // The host could not refuse it, and the result must not look right.
      if (lacks_page) totals[0] = totals[1] = bit_cast<float>(~0U);
      if constexpr (kKeyWarps > 1) {
        gather(warp, sums, tops, totals);
        if (warp > 0) return;
      }
      if (params.schedule.splits > 1) {
        store_part(params, work, rows, sums, tops, totals, weigher.factor());
      } else {
        store_output<spec>(params, work, rows, sums, tops, totals, weigher.factor());
      }
    });
  }

 private:
  /// Warp 0 takes in the others' results, through the memory of the stages.
  static KUKRI_DEVICE void gather(int warp, Sums& sums, RowPair& tops, RowPair& totals) {
    using Quad = Fragment<float, 4>;
    constexpr int kQuads = (Sums::kCols / 8) + 1;
    static_assert((kKeyWarps - 1) * kQuads * 512 <= kLaunch.shared_bytes);
    const auto place = [](int from, int quad) {
      return arch::shared_memory() + (512 * (((from - 1) * kQuads) + quad)) + (16 * tile::lane_index());
    };
    arch::sync_block();
    if (warp > 0) {
      arch::st_shared(place(warp, kQuads - 1), Quad{{tops[0], tops[1], totals[0], totals[1]}});
      tile::detail::for_each_quad(sums, Sums::kCols, [&](int quad, const float* four) {
        arch::st_shared(place(warp, quad), tile::detail::quad_at(four));
      });
    }
    arch::sync_block();
    KUKRI_NO_UNROLL
    for (int from = 1; warp == 0 && from < kKeyWarps; ++from) {
      const auto other = arch::ld_shared<Quad>(place(from, kQuads - 1));
      RowPair mine;
      RowPair theirs;
      KUKRI_UNROLL
      for (int row = 0; row < 2; ++row) {
        const float top = fmaxf(tops[row], other[row]);
        mine[row] = weight_below(tops[row], top);
        theirs[row] = weight_below(other[row], top);
        tops[row] = top;
        totals[row] = (totals[row] * mine[row]) + (other[2 + row] * theirs[row]);
      }
      tile::detail::for_each_quad(sums, Sums::kCols, [&](int quad, float* four) {
        const auto added = arch::ld_shared<Quad>(place(from, quad));
        KUKRI_UNROLL
        for (int i = 0; i < 4; ++i) four[i] = (four[i] * mine[i / 2]) + (added[i] * theirs[i / 2]);
      });
    }
  }
};

}  // namespace kukri::attention::detail
