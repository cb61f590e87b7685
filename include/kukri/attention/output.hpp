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

/// Calls `write(col, pair)` for the thread's columns of one of its rows, unrounded.
template <int cols, class Write>
KUKRI_DEVICE void write_floats(const tile::Accumulator<1, cols>& sums, int row, float factor, Write write) {
  KUKRI_UNROLL
  for (int col = 0; col < cols; col += 8) {
    const int i = (col / 2) + (2 * row);
    write(col + (2 * (tile::lane_index() & 3)), FloatPair{{sums.strip[0][i] * factor, sums.strip[0][i + 1] * factor}});
  }
}

/// The same for a part: see merge.hpp.
template <int cols, class Write>
KUKRI_DEVICE void write_part(const ForwardResult<cols>& result, int row, Write write) {
  write_floats(result.sums, row, result.factor, write);
  if ((tile::lane_index() & 3) == 0) write(cols, FloatPair{{result.tops[row], result.totals[row]}});
}

/// For rows that have seen all their keys.
template <Spec spec, int cols>
KUKRI_DEVICE void store_output(const Params& params, const Work& work, const Rows& rows,
                               const ForwardResult<cols>& result) {
  RowPair factors;
  KUKRI_UNROLL
  for (int row = 0; row < 2; ++row) {
    const float sink = work.padding ? -infinity() : sink_of(params.problem, rows.head[row]);
    const Conclusion end(result.tops[row], result.totals[row], sink);
    factors[row] = end.factor() * result.factor;
    if (rows.index[row] < work.rows.length && (tile::lane_index() & 3) == 0) {
      end.store_lse(params.problem, work.batch, rows.head[row], work.rows.begin + rows.index[row]);
    }
  }
  store_rows<spec>(params.results[1], work, rows, result.sums, factors);
}

/// For one of several pieces, whose parts MergeKernel combines.
template <int cols>
KUKRI_DEVICE void store_part(const Params& params, const Work& work, const Rows& rows,
                             const ForwardResult<cols>& result) {
  KUKRI_UNROLL
  for (int row = 0; row < 2; ++row) {
    if (rows.index[row] >= work.rows.length) continue;
    float* const part = params.problem.part(work.piece, rows.head[row], rows.index[row], cols);
    write_part(result, row, [&](int offset, const FloatPair& pair) { arch::st_global(part + offset, pair); });
  }
}

}  // namespace kukri::attention::detail
