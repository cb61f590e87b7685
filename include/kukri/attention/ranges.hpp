// Shares the keys of a batch evenly among blocks, whatever its lengths are. The sequences lie end to end, counted in
// units of keys, and that is cut into equal ranges. A piece is what a range has of a sequence.
#pragma once

#include <kukri/attention/elements.hpp>
#include <kukri/attention/params.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::attention::detail {

/// A part of an axis.
struct Span {
  int begin = 0;
  int length = 0;

  [[nodiscard]] KUKRI_DEVICE int end() const { return begin + length; }
  [[nodiscard]] KUKRI_DEVICE bool has(int place) const {
    return static_cast<unsigned>(place - begin) < static_cast<unsigned>(length);
  }
};

struct Piece {
  int sequence;
  int number;
  Span keys{0, kMaxTokens};  ///< From the first that the sequence's queries see. The last piece has no end.
};

/// The whole warp uses it. Each warp reads the lengths itself, so no kernel has to plan. `early` is as for index_of().
template <bool ragged, bool early>
class Ranges {
 public:
  KUKRI_DEVICE Ranges(const Problem& problem, const Cuts& cuts) : problem_(problem), cuts_(cuts), share_(cuts.share) {
    if (cuts.ranges == 0 || !has_lengths()) return;
    int total = 0;
    KUKRI_NO_UNROLL
    for (int sequence = tile::lane_index(); sequence < problem.batches; sequence += arch::kWarpThreads) {
      total += units_of(sequence) + Cuts::kGap;
    }
    share_ = cuts.share_of(tile::detail::sum_lanes(total));
  }

  /// Calls `visit(piece)` for a block's pieces. Without ranges it has one.
  template <class Visit>
  KUKRI_DEVICE void for_each_piece(int block, Visit visit) const {
    // Without ranges, a sequence of one unit fills a range of one.
    const bool cut = cuts_.ranges > 0;
    const Span mine = cut ? Span{block * share_, share_} : Span{0, 1};
    Place at{cuts_.splits.quotient(block), mine};
    if (cut) at = find([&](const Place& place) { return place.units.end() > mine.begin; });
    KUKRI_NO_UNROLL
    while (at.sequence < problem_.batches && at.units.begin < mine.end()) {
      const int begin = Cuts::kUnit * greater(mine.begin - at.units.begin, 0);
      const int end = at.units.end() <= mine.end() ? kMaxTokens : Cuts::kUnit * (mine.end() - at.units.begin);
      visit(Piece{at.sequence, block + (cut ? at.sequence : 0), {begin, end - begin}});
      if (early || !cut || ++at.sequence == problem_.batches) return;
      at.units = {at.units.end() + Cuts::kGap, units_of(at.sequence)};
    }
  }

  /// The numbers of a sequence's pieces. A range's piece has the range's number plus the sequence's.
  [[nodiscard]] KUKRI_DEVICE Span pieces_of(int sequence) const {
    if (cuts_.ranges == 0) return {sequence * cuts_.splits.value(), cuts_.splits.value()};
    const Span units = find([&](const Place& place) { return place.sequence >= sequence; }).units;
    const int first = units.begin / share_;
    return {first + sequence, ((units.end() - 1) / share_) - first + 1};
  }

 private:
  struct Place {
    int sequence;
    Span units;
  };

  [[nodiscard]] KUKRI_DEVICE bool has_lengths() const { return ragged && problem_.lengths.present(); }

  [[nodiscard]] KUKRI_DEVICE int units_of(int sequence) const {
    return cuts_.units_of(has_lengths() ? index_of<early>(problem_.lengths, 0, sequence) : kMaxTokens);
  }

  /// The first sequence that has reached something, or else one past the last.
  template <class Reached>
  [[nodiscard]] KUKRI_DEVICE Place find(Reached reached) const {
    constexpr int kLanes = arch::kWarpThreads;
    const int lane = tile::lane_index();
    KUKRI_NO_UNROLL
    for (int first = 0, before = 0; first < problem_.batches; first += kLanes) {
      const int units = units_of(lesser(first + lane, problem_.batches - 1));
      int upto = units + Cuts::kGap;
      KUKRI_UNROLL
      for (int reach = 1; reach < kLanes; reach *= 2) {
        const int lower = arch::shfl_sync(upto, (lane - reach) & (kLanes - 1));
        upto += lane >= reach ? lower : 0;
      }
      const Place mine{first + lane, {before + upto - units - Cuts::kGap, units}};
      const int found = kLanes - static_cast<int>(arch::redux_max_sync(reached(mine) ? kLanes - lane : 0));
      if (found < kLanes)
        return {first + found, {arch::shfl_sync(mine.units.begin, found), arch::shfl_sync(units, found)}};
      before += arch::shfl_sync(upto, kLanes - 1);
    }
    return {problem_.batches, {}};
  }

  const Problem& problem_;
  const Cuts& cuts_;
  int share_;
};

}  // namespace kukri::attention::detail
