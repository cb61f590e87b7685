// Fills tiles token by token with cp.async. Unlike TMA it can follow a page table, and stop at a sequence's end.
#pragma once

#include <kukri/attention/work.hpp>

namespace kukri::attention::detail {

/// What a line of a tile gets.
struct Token {
  enum class Kind : uint8_t { real, zeros, nans };

  Kind kind = Kind::zeros;
  int batch = 0;
  int head = 0;
  int index = 0;
};

/// Of the streamed tensors. What no row of the tile sees is never read, and a page that does not exist is NaN.
template <Spec spec>
KUKRI_DEVICE Token streamed_token(const Params& params, const Work& work, int head, int col) {
  if (static_cast<unsigned>(col - work.seen.begin) >= static_cast<unsigned>(work.seen.length)) return {};
  if constexpr (spec.config.paged) {
    const int page = element_of<int>(params.cache.page_table, work.sequence, params.page_size.quotient(col));
    if (page < 0 || page >= params.streamed[0].tensor.count) return {Token::Kind::nans};
    return {Token::Kind::real, page, head, params.page_size.remainder(col)};
  }
  return {Token::Kind::real, work.batch, head, work.cols.begin + col};
}

/// `lanes` neighbouring threads share each line of a tile whose elements are stored as `stored`. A tile of FP8 has the
/// same layout at half the size, and widen() makes the real one from it.
template <tile::OperandTile shape, DataType stored, int lanes, bool strided>
struct TokenLoader {
  using T = ElementOf<stored>;

  static KUKRI_DEVICE void load(arch::SharedAddress to, const AnyConstTensor& tensor, const Token& token, int line) {
    const T* const head = static_cast<const T*>(tensor.data) + offset_of(tensor, token.batch, token.head, token.index);
    const int size = token.kind == Token::Kind::real ? static_cast<int>(tensor.size[1]) : 0;
    for_each_chunk(line, [&](int col, int offset) {
      const arch::SharedAddress chunk = to + (offset / kShrink);
      if (token.kind == Token::Kind::nans) {
        arch::st_shared(chunk, filled(~0U));
      } else if constexpr (strided) {
        arch::st_shared(chunk, col < size ? load_chunk<true>(head, col, tensor.stride[1]) : filled(0));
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

  static KUKRI_DEVICE Chunk<T> filled(uint32_t word) {
    return bit_cast<Chunk<T>>(kukri::detail::filled_array<uint32_t, sizeof(Chunk<T>) / 4>(word));
  }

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
      arch::cp_async<4>(to + (4 * ((which * step) + col)), problem.statistics(static_cast<Statistic>(which)) + first + col,
                        at.col + col < work.cols.length ? 4 : 0);
    }
  }
}

}  // namespace kukri::attention::detail
