// Fills tiles token by token with cp.async. Unlike TMA it can follow a page table, and stop at a sequence's end.
#pragma once

#include <kukri/attention/work.hpp>

namespace kukri::attention::detail {

/// What a line of a tile gets: zeros, unless it is real.
struct Token {
  bool real = false;
  int batch = 0;
  int head = 0;
  int index = 0;
  bool missing = false;  ///< It is wanted, and the table names a page that does not exist.
};

/// The table's entry for a column, or for one that is seen if it is not. `early` is as for index_of().
template <Spec spec, bool early = false>
KUKRI_DEVICE int page_of(const Params& params, const Work& work, int col) {
  if constexpr (!spec.config.paged) return 0;
  // Without a branch, a thread's reads of the table are under way together.
  const int key = work.seen.has(col) ? col : work.seen.begin;
  return index_of<early>(params.cache.page_table, work.sequence, params.page_size.quotient(key));
}

/// Of the streamed tensors, for a Work that has steps. What no row of the tile sees is never read.
template <Spec spec>
KUKRI_DEVICE Token streamed_token(const Params& params, const Work& work, int head, int col, int page = 0) {
  if constexpr (spec.config.paged) {
    const bool exists = static_cast<unsigned>(page) < static_cast<unsigned>(params.streamed[0].tensor.count);
    return {work.seen.has(col) && exists, exists ? page : 0, head, params.page_size.remainder(col), !exists};
  }
  return {work.seen.has(col), work.batch, head, work.cols.begin + col};
}

/// `lanes` neighbouring threads share each line of a tile whose elements are stored as `stored`. A tile of FP8 has the
/// same layout at half the size, and widen() makes the real one from it.
template <tile::OperandTile shape, DataType stored, int lanes, bool strided>
struct TokenLoader {
  using T = ElementOf<stored>;

  static KUKRI_DEVICE void load(arch::SharedAddress to, const AnyConstTensor& tensor, const Token& token, int line) {
    const T* const head = static_cast<const T*>(tensor.data) + offset_of(tensor, token.batch, token.head, token.index);
    const int size = token.real ? static_cast<int>(tensor.size[1]) : 0;
    for_each_chunk(line, [&](int col, int offset) {
      const arch::SharedAddress chunk = to + (offset / kShrink);
      if constexpr (strided) {
        Chunk<T> elements;
        elements.clear();
        if (col < size) elements = load_chunk<true>(head, col, tensor.stride[1]);
        arch::st_shared(chunk, elements);
      } else {
        arch::cp_async<sizeof(Chunk<T>)>(chunk, head + col, col < size ? sizeof(Chunk<T>) : 0);
      }
    });
  }

  /// A thread reads only what it has loaded itself.
  static KUKRI_DEVICE void widen(arch::SharedAddress to, arch::SharedAddress from, int line) {
    using Wide = ElementOf<shape.type>;
    for_each_chunk(line, [&](int /*col*/, int offset) {
      const Array<T, 8> narrow = arch::ld_shared<Chunk<T>>(from + (offset / kShrink));
      arch::st_shared(to + offset, bit_cast<Chunk<Wide>>(NumericArrayConverter<Wide, T, 8>::convert(narrow)));
    });
  }

 private:
  static constexpr int kShrink = 2 / sizeof(T);

  template <class Visit>
  static KUKRI_DEVICE void for_each_chunk(int line, Visit visit) {
    constexpr tile::OperandTile kShape = shape;
    const int first = 8 * (arch::thread_index() % lanes);
    const int start = kShape.offset(line, first);
    KUKRI_UNROLL
    for (int col = 0; col < shape.depth; col += 8 * lanes) visit(first + col, kShape.moved(start, 0, col));
  }
};

/// Copies the statistics of a step's queries. Those past the sequence's end are zeros.
template <int step>
KUKRI_DEVICE void load_statistics(arch::SharedAddress to, const Params& params, const Work& work, const Cursor& at,
                                  int thread, int threads) {
  const Problem& problem = params.problem;
  const int64_t first = problem.row_of(work.batch, at.head, work.cols.begin + at.col);
  KUKRI_NO_UNROLL
  for (int col = thread; col < step; col += threads) {
    KUKRI_UNROLL
    for (int which = 0; which < kStatistics; ++which) {
      arch::cp_async<4>(to + (4 * ((which * step) + col)),
                        problem.statistics(static_cast<Statistic>(which)) + first + col,
                        at.col + col < work.cols.length ? 4 : 0);
    }
  }
}

}  // namespace kukri::attention::detail
