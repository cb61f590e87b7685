// Which tiles a block takes, and which columns their rows see.
#pragma once

#include <kukri/attention/elements.hpp>
#include <kukri/attention/params.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::attention::detail {

/// A sequence's part of a tensor's tokens.
struct Span {
  int begin = 0;
  int length = 0;
};

/// A tile of rows. Rows and columns are queries and keys, or keys and queries, and count from their sequence's start.
struct Work {
  int batch = 0;     ///< In the tensors.
  int sequence = 0;  ///< The same, unless there are offsets.
  int head = 0;      ///< Of Q, or of K if the rows are keys or have packed heads.
  int split = 0;
  Span rows;
  Span cols;
  int first_row = 0;  ///< Counting every packed head.
  int shift = 0;      ///< Query i has the position of key i + shift.
  int lower = 0;      ///< Row i sees the columns from i + lower to i + upper, as far as there are any.
  int upper = 0;
  Span seen;  ///< The columns that any of the tile's rows sees. Of keys, only this split's.
  int first_col = 0;
  int steps_per_head = 0;
  int first_step = 0;  ///< This and the next count through all the streamed heads.
  int steps = 0;
  bool padding = false;  ///< The rows belong to no sequence.
};

/// Where a step's columns lie. Keys meet each query head of their group in turn.
struct Cursor {
  int col = 0;
  int head = 0;  ///< In the streamed tensors.
  int left = 0;  ///< Steps, this one included.
};

template <Spec spec>
class Scheduler {
  static constexpr int kRows = spec.config.rows;
  static constexpr int kStep = spec.config.step;
  static constexpr bool kByKeys = spec.by_keys();
  static constexpr bool kPacks = spec.packs_heads();
  static constexpr bool kSplits = kByKeys || (spec.pass == Pass::forward && !spec.on_hopper());
  /// A shorter split spends more on its start and its partial result than on its keys.
  static constexpr int kLeastSplit = 128;

 public:
  /// Calls `visit(work)` for this block's tiles.
  ///
  /// Under a causal mask the tiles' costs differ. So those of a section, which are about two for each block, are
  /// sorted by cost, and dealt out forwards and then backwards. Sections rise and fall in turn, ending with the
  /// cheapest tiles. The lines in use at one time are few enough for L2.
  template <class Visit>
  static KUKRI_DEVICE void for_each_work(const Params& params, Visit visit) {
    const Schedule& schedule = params.schedule;
    const int blocks = arch::block_count();
    int place = arch::block_index();
    KUKRI_NO_UNROLL
    for (int left = schedule.jobs(); left > place; left -= blocks, place = blocks - 1 - place) {
      const int job = schedule.jobs() - left + place;
      const int section = job / (schedule.section * schedule.tiles);
      const int first_line = section * schedule.section;
      const int lines = lesser(schedule.section, schedule.lines - first_line);
      const int within = job - (first_line * schedule.tiles);
      const bool falls = ((schedule.lines - 1 - first_line) / schedule.section & 1) == 0;
      const int rank = within / lines;
      const Work work =
          locate(params, first_line + within - (rank * lines), falls == kByKeys ? rank : schedule.tiles - 1 - rank);
      if (!spec.config.ragged || work.first_row < work.rows.length * pack(params)) visit(work);
    }
  }

  /// Heads that take turns in the rows.
  static KUKRI_DEVICE int pack(const Params& params) { return kPacks ? params.problem.group : 1; }

  /// For a Work that has steps.
  static KUKRI_DEVICE Cursor start(const Params& params, const Work& work) {
    const int group = params.problem.group;
    if (!kByKeys) return {work.first_col, kPacks ? work.head : work.head / group, work.steps};
    return {work.first_col + (work.first_step % work.steps_per_head * kStep),
            (work.head * group) + (work.first_step / work.steps_per_head), work.steps};
  }

  static KUKRI_DEVICE void advance(const Work& work, Cursor& at) {
    --at.left;
    at.col += kStep;
    if (kByKeys && at.col == work.first_col + (work.steps_per_head * kStep)) {
      at.col = work.first_col;
      ++at.head;
    }
  }

 private:
  static KUKRI_DEVICE Work locate(const Params& params, int line, int tile) {
    const Problem& problem = params.problem;
    const int splits = kSplits ? params.schedule.splits : 1;
    Work work;
    work.head = line % params.schedule.heads;
    work.split = line / params.schedule.heads % splits;
    work.sequence = work.batch = line / params.schedule.heads / splits;
    work.rows.length = kByKeys ? problem.keys : problem.queries;
    work.cols.length = kByKeys ? problem.queries : problem.keys;
    work.first_row = tile * kRows;
    if constexpr (spec.config.ragged) {
      if (params.offsets.queries.present()) find_sequence(params, tile, work);
      if (params.cache.lengths.present()) {
        work.cols.length = clamp(element_of<int>(params.cache.lengths, 0, work.sequence), work.cols.length);
      }
    }
    if (problem.bottom_right) work.shift = (work.cols.length - work.rows.length) * (kByKeys ? -1 : 1);
    work.lower = kByKeys ? -work.shift - problem.right : work.shift - problem.left;
    work.upper = kByKeys ? problem.left - work.shift : work.shift + problem.right;

    const int last_row = lesser((work.first_row + kRows - 1) / pack(params), work.rows.length - 1);
    int begin = clamp((work.first_row / pack(params)) + work.lower, work.cols.length);
    int end = clamp(last_row + work.upper + 1, work.cols.length);
    if (kByKeys && params.dmask.data != nullptr) {  // Hidden tiles have zeros to write.
      begin = 0;
      end = work.cols.length;
    }
    work.first_col = begin & ~15;  // Dropout draws for blocks of 16.
    if (!kByKeys && splits > 1) {
      const int share = round_up(greater(ceil_div(greater(end - work.first_col, 0), splits), kLeastSplit), kStep);
      work.first_col += work.split * share;
      begin = greater(begin, work.first_col);
      end = lesser(end, work.first_col + share);
    }
    work.seen = {begin, greater(end - begin, 0)};
    work.steps = work.steps_per_head = end > begin ? ceil_div(end - work.first_col, kStep) : 0;
    if constexpr (kByKeys) {
      const int all = work.steps_per_head * problem.group;
      const int share = ceil_div(all, splits);
      work.first_step = work.split * share;
      work.steps = clamp(all - work.first_step, share);
    }
    return work;
  }

  static KUKRI_DEVICE int clamp(int value, int most) { return greater(lesser(value, most), 0); }

  /// The tokens ahead of the first sequence are span 0, and those after the last are one more span.
  static KUKRI_DEVICE int start_of(const AnyConstView& offsets, int span, int tokens) {
    if (span == 0) return 0;
    return span > offsets.cols ? tokens : clamp(element_of<int>(offsets, 0, span - 1), tokens);
  }

  /// Span i has the tiles from start_of(i) / kRows + i on, which leaves it enough and needs no sum over the others.
  static KUKRI_DEVICE void find_sequence(const Params& params, int tile, Work& work) {
    const AnyConstView& rows = kByKeys ? params.offsets.keys : params.offsets.queries;
    const AnyConstView& cols = kByKeys ? params.offsets.queries : params.offsets.keys;
    const auto first_tile = [&](int span) {
      return (start_of(rows, span, work.rows.length) * pack(params) / kRows) + span;
    };
    const auto span_of = [](const AnyConstView& offsets, int span, int tokens) -> Span {
      const int begin = start_of(offsets, span, tokens);
      return {begin, greater(start_of(offsets, span + 1, tokens) - begin, 0)};
    };
    int span = 0;
    for (int after = static_cast<int>(rows.cols) + 1; after - span > 1;) {
      const int middle = (span + after) / 2;
      if (first_tile(middle) <= tile) {
        span = middle;
      } else {
        after = middle;
      }
    }
    work.first_row = (tile - first_tile(span)) * kRows;
    work.sequence = span - 1;
    work.padding = span == 0 || span == rows.cols;
    work.rows = span_of(rows, span, work.rows.length);
    work.cols = work.padding ? Span{} : span_of(cols, span, work.cols.length);
  }
};

/// The two rows of which a thread has accumulators.
struct Rows {
  int index[2];  ///< In the sequence. Past its end they are not real.
  int head[2];   ///< In the resident tensors.
  int first;     ///< The least and the greatest index in the warp.
  int last;

  /// The warp has the 16 rows from `offset` on in the tile.
  template <Spec spec>
  static KUKRI_DEVICE Rows of(const Params& params, const Work& work, int offset) {
    const int pack = Scheduler<spec>::pack(params);
    const int first = work.first_row + offset;
    Rows rows{{}, {}, first / pack, (first + 15) / pack};
    KUKRI_UNROLL
    for (int row = 0; row < 2; ++row) {
      const int packed = first + (tile::lane_index() >> 2) + (8 * row);
      rows.index[row] = packed / pack;
      rows.head[row] = (work.head * pack) + (packed % pack);
    }
    return rows;
  }
};

}  // namespace kukri::attention::detail
