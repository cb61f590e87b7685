// Which tiles a block takes, and which columns their rows see.
#pragma once

#include <kukri/attention/ranges.hpp>

namespace kukri::attention::detail {

/// A tile of rows. Rows and columns are queries and keys, or keys and queries, and count from their sequence's start.
struct Work {
  int batch = 0;     ///< In the tensors.
  int sequence = 0;  ///< The same, unless there are offsets.
  int head = 0;      ///< Of K if the rows are keys, or else the first of the packed heads of Q.
  int piece = 0;
  bool partial = false;  ///< Its sequence has other pieces.
  Span rows;             ///< Under Schedule::lead, the first tile's end where the second's begin.
  Span cols;
  int first_row = 0;  ///< Counting every packed head.
  int shift = 0;      ///< Query i has the position of key i + shift.
  int lower = 0;      ///< Row i sees the columns from i + lower to i + upper, as far as there are any.
  int upper = 0;
  Span seen;  ///< The columns that any of the tile's rows sees. Of keys, only this piece's.
  int first_col = 0;
  int steps_per_head = 0;
  int first_step = 0;  ///< This and the next count through all the streamed heads.
  int steps = 0;
  bool padding = false;  ///< The rows belong to no sequence.
  bool invalid = false;  ///< Its length is not one that the cache can have.
};

struct Row {
  int index;  ///< In the sequence. Past its end the row is not real.
  int head;   ///< In the resident tensors.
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
  static constexpr bool kCutsKeys = spec.pass == Pass::forward && !spec.on_hopper();

 public:
  /// Calls `visit(work)` for this block's tiles.
  ///
  /// Under a causal mask the tiles' costs differ. So those of a section, which are about two for each block, are
  /// sorted by cost, and dealt out forwards and then backwards. Sections rise and fall in turn, ending with the
  /// cheapest tiles. Where those would be too many lines for L2, a section is one line, and all fall.
  template <class Visit>
  static KUKRI_DEVICE void for_each_work(const Params& params, Visit visit) {
    const int jobs = params.schedule.jobs;
    const int blocks = arch::block_count();
    int place = arch::block_index();
    KUKRI_NO_UNROLL
    for (int left = jobs; left > place; left -= blocks, place = blocks - 1 - place) {
      visit_job<false>(params, jobs - left + place, visit);
    }
  }

  /// Unless lengths or offsets leave it no rows. `early` is as for index_of().
  template <bool early, class Visit>
  static KUKRI_DEVICE void visit_job(const Params& params, int job, Visit visit) {
    const Schedule& schedule = params.schedule;
    const int section = schedule.section_jobs.quotient(job);
    const int within = schedule.section_jobs.remainder(job);
    const Divisor lines = section == schedule.last_section ? schedule.section_lines[1] : schedule.section_lines[0];
    const bool falls = ((schedule.last_section - section) & schedule.turns) == 0;
    const int rank = lines.quotient(within);
    const int line = (section * schedule.section_lines[0].value()) + lines.remainder(within);
    const int tile = falls == kByKeys ? rank : schedule.tiles - 1 - rank;
    const int block = schedule.heads.quotient(line);
    const auto visit_piece = [&](const Piece& piece) {
      const Work work = locate<early>(params, piece, schedule.heads.remainder(line), tile);
      if (!spec.config.ragged || work.first_row < work.rows.length * pack(params)) visit(work);
    };
    if constexpr (kCutsKeys) {
      Ranges<spec.config.ragged, early>(params.problem, schedule.cuts).for_each_piece(block, visit_piece);
    } else {
      const int sequence = kByKeys ? schedule.cuts.splits.quotient(block) : block;
      visit_piece({sequence, block});
    }
  }

  /// By its number in the tile.
  static KUKRI_DEVICE Row row_of(const Params& params, const Work& work, int number) {
    const int packed = work.first_row + number;
    if (!kPacks) return {packed, work.head};
    return {params.schedule.pack.quotient(packed), work.head + params.schedule.pack.remainder(packed)};
  }

  /// For a Work that has steps.
  static KUKRI_DEVICE Cursor start(const Params& params, const Work& work) {
    const Divisor& group = params.problem.group;
    if (!kByKeys) return {work.first_col, group.quotient(work.head), work.steps};
    return {work.first_col + (work.first_step % work.steps_per_head * kStep),
            (work.head * group.value()) + (work.first_step / work.steps_per_head), work.steps};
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
  static KUKRI_DEVICE int pack(const Params& params) { return kPacks ? params.schedule.pack.value() : 1; }

  template <bool early>
  static KUKRI_DEVICE Work locate(const Params& params, const Piece& piece, int head, int tile) {
    const Problem& problem = params.problem;
    const Divisor& splits = params.schedule.cuts.splits;
    const int split = piece.number - (piece.sequence * splits.value());
    Work work;
    work.head = head * pack(params);
    work.sequence = work.batch = piece.sequence;
    work.piece = piece.number;
    work.partial = (kByKeys || kCutsKeys) && (splits.value() > 1 || piece.keys.length < kMaxTokens);
    work.rows.length = kByKeys ? problem.keys : problem.queries;
    work.cols.length = kByKeys ? problem.queries : problem.keys;
    work.first_row = tile * kRows;
    if constexpr (spec.config.ragged) {
      if (early && params.offsets.queries.present()) return {};
      if (params.offsets.queries.present()) find_sequence(params, tile, work);
      if (problem.lengths.present()) {
        const int length = index_of<early>(problem.lengths, 0, work.sequence);
        work.cols.length = clamp(length, work.cols.length);
        work.invalid = work.cols.length != length;
      }
    }
    if (problem.bottom_right) work.shift = (work.cols.length - work.rows.length) * (kByKeys ? -1 : 1);
    if constexpr (spec.on_hopper() && !kByKeys) {
      const int lead = params.schedule.lead;
      if (lead > 0 && tile == 0) work.rows.length = row_of(params, work, kRows - lead).index;
      if (tile > 0) work.first_row -= lead;
    }
    work.lower = kByKeys ? -work.shift - problem.right : work.shift - problem.left;
    work.upper = kByKeys ? problem.left - work.shift : work.shift + problem.right;

    const int last_row = lesser(row_of(params, work, kRows - 1).index, work.rows.length - 1);
    int begin = clamp(row_of(params, work, 0).index + work.lower, work.cols.length);
    int end = clamp(last_row + work.upper + 1, work.cols.length);
    if (kByKeys && params.dmask.data != nullptr) {  // Hidden tiles have zeros to write.
      begin = 0;
      end = work.cols.length;
    }
    work.first_col = begin & ~15;  // Dropout draws for blocks of 16.
    if constexpr (kCutsKeys) {
      Span keys = piece.keys;
      if (splits.value() > 1) {
        keys.length = round_up(splits.quotient(greater(end - work.first_col, 0) + splits.value() - 1), Cuts::kUnit);
        keys.begin = split * keys.length;
      }
      end = lesser(end, work.first_col + keys.end());
      work.first_col += keys.begin;
      begin = greater(begin, work.first_col);
    }
    work.seen = {begin, greater(end - begin, 0)};
    work.steps = work.steps_per_head = end > begin ? ceil_div(end - work.first_col, kStep) : 0;
    if constexpr (kByKeys) {
      const int all = work.steps_per_head * problem.group.value();
      const int share = splits.quotient(all + splits.value() - 1);
      work.first_step = split * share;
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
  int index[2];  ///< These two as in Row.
  int head[2];
  int first;  ///< The least and the greatest index in the warp.
  int last;

  /// The warp has the 16 rows from `offset` on in the tile.
  template <Spec spec>
  static KUKRI_DEVICE Rows of(const Params& params, const Work& work, int offset) {
    const auto row_at = [&](int number) { return Scheduler<spec>::row_of(params, work, offset + number); };
    const Row upper = row_at(tile::lane_index() >> 2);
    const Row lower = row_at((tile::lane_index() >> 2) + 8);
    return {{upper.index, lower.index}, {upper.head, lower.head}, row_at(0).index, row_at(15).index};
  }
};

}  // namespace kukri::attention::detail
