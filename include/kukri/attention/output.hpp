// Writes a warp's 16 rows of sums straight from its registers, since the operands take all of shared memory.
#pragma once

#include <kukri/attention/softmax.hpp>
#include <kukri/attention/work.hpp>

namespace kukri::attention::detail {

/// Multiplies by `factors`, rounds, and stores the real rows and columns. The whole warp calls it.
template <Spec spec, int cols>
KUKRI_DEVICE void store_rows(const AnyTensor& tensor, const Work& work, const Rows& rows,
                             const tile::Accumulator<1, cols>& sums, const RowPair& factors) {
  using T = ElementOf<spec.config.type>;
  const int size = static_cast<int>(tensor.size[1]);
  KUKRI_UNROLL
  for (int row = 0; row < 2; ++row) {
    T* const head =
        static_cast<T*>(tensor.data) + offset_of(tensor, work.batch, rows.head[row], work.rows.begin + rows.index[row]);
    KUKRI_UNROLL
    for (int first = 0; first < cols; first += 32) {
      // A lane has two columns in each of four chunks, and trades them for one whole chunk.
      Fragment<uint32_t, 4> words;
      KUKRI_UNROLL
      for (int chunk = 0; chunk < 4; ++chunk) {
        Array<float, 2> pair;
        KUKRI_UNROLL
        for (int i = 0; i < 2; ++i) pair[i] = sums.strip[0][(first / 2) + (4 * chunk) + (2 * row) + i] * factors[row];
        words[chunk] = bit_cast<uint32_t>(NumericArrayConverter<T, float, 2>::convert(pair));
      }
      tile::transpose_in_quad(words);
      const int col = first + (8 * (tile::lane_index() & 3));
      if (rows.index[row] < work.rows.length && col < size) {
        store_chunk<spec.config.strided>(head, col, tensor.stride[1], bit_cast<Chunk<T>>(words));
      }
    }
  }
}

/// One of the thread's rows, unrounded, from `first` on.
template <int cols>
KUKRI_DEVICE void store_floats(float* first, const tile::Accumulator<1, cols>& sums, int row, float factor) {
  KUKRI_UNROLL
  for (int col = 0; col < cols; col += 8) {
    const int i = (col / 2) + (2 * row);
    arch::st_global(first + col + (2 * (tile::lane_index() & 3)),
                    Fragment<float, 2, 8>{{sums.strip[0][i] * factor, sums.strip[0][i + 1] * factor}});
  }
}

/// The end of the forward pass, for rows that have seen all their keys. `factor` is one more for the sums.
template <Spec spec, int cols>
KUKRI_DEVICE void store_output(const Params& params, const Work& work, const Rows& rows,
                               const tile::Accumulator<1, cols>& sums, const RowPair& tops, const RowPair& totals,
                               float factor) {
  RowPair factors;
  KUKRI_UNROLL
  for (int row = 0; row < 2; ++row) {
    const float sink = work.padding ? -infinity() : sink_of(params.problem, rows.head[row]);
    const Conclusion end = conclude(tops[row], totals[row], sink);
    factors[row] = end.factor * factor;
    if (rows.index[row] < work.rows.length && (tile::lane_index() & 3) == 0) {
      store_lse(params.problem, work.batch, rows.head[row], work.rows.begin + rows.index[row], end.lse);
    }
  }
  store_rows<spec>(params.results[1], work, rows, sums, factors);
}

/// The same for one of several splits, whose parts MergeKernel combines.
template <int cols>
KUKRI_DEVICE void store_part(const Params& params, const Work& work, const Rows& rows,
                             const tile::Accumulator<1, cols>& sums, const RowPair& tops, const RowPair& totals,
                             float factor) {
  KUKRI_UNROLL
  for (int row = 0; row < 2; ++row) {
    if (rows.index[row] >= work.rows.length) continue;
    const int64_t index = params.problem.row_of(work.batch, rows.head[row], rows.index[row]);
    float* const part = params.problem.scratch + (((index * params.schedule.splits) + work.split) * part_floats(cols));
    store_floats(part, sums, row, factor);
    if ((tile::lane_index() & 3) == 0) arch::st_global(part + cols, Fragment<float, 2, 8>{{tops[row], totals[row]}});
  }
}

}  // namespace kukri::attention::detail
