// From a warp's share of a tile's wgmma sums to memory: the operands, the functor, the rounding and the outboxes.
#pragma once

#include <kukri/core/array.hpp>
#include <kukri/epilogue/caller.hpp>
#include <kukri/epilogue/direct_operands.hpp>
#include <kukri/epilogue/outbox.hpp>
#include <kukri/epilogue/staged_operands.hpp>
#include <kukri/epilogue/staging.hpp>
#include <kukri/numeric/convert.hpp>

namespace kukri::epilogue {

/// Each warp has one for all its tiles. Under a gated functor the sums have twice the columns of the results, or with
/// Signature::swap twice the strips.
template <FinisherShape shape, class F>
class Finisher {
  static constexpr detail::Signature kSignature = shape.staging.signature;
  static constexpr int kHalves = kSignature.halves;
  static constexpr bool kSwap = kSignature.swap;
  static constexpr int kStrips = shape.d.strips;
  static constexpr int kCols = shape.d.cols;
  static constexpr int kChunkCols = shape.d.chunk_cols();

  /// A shape made from an OutputTile alone stages no operands.
  static constexpr bool kDirect = detail::kOperandsOf<F>.count > kSignature.operands.count;
  using Functor = kukri::detail::Conditional<kDirect, detail::DirectOperands<F>, F>;
  using Caller = detail::Caller<shape.staging.signature, Functor>;
  using Element = ElementOf<shape.d.type>;
  static constexpr int kSeconds = Caller::kSecond >= 0 ? kHalves : 0;

 public:
  /// `buffers` is this warp's FinisherShape::bytes_per_warp() of shared memory.
  KUKRI_DEVICE Finisher(const F& functor, const Output& d, arch::SharedAddress buffers,
                        const Output* operands = nullptr, int first_row = 0)
      : inputs(operands, first_row),
        functor_(functor),
        caller_(functor_, d, operands),
        outbox_(d, buffers),
        buffers_(buffers) {}

  /// With `hold`, results wait in registers for send_one(). Some may without it, until the next tile or close().
  template <class Sums>
  KUKRI_DEVICE void finish(const Sums& sums, const Patch& patch, bool hold = true) {
    if constexpr (kSeconds == 0) {
      finish_with(sums, patch, hold, static_cast<detail::Outbox<shape.d>*>(nullptr));
    } else {
      constexpr int kOffsets[] = {shape.second_offset(0), shape.second_offset(1)};
      detail::Outbox<shape.second> seconds[] = {
          {caller_.operand(Caller::kSecond, 0), buffers_ + kOffsets[0]},
          {caller_.operand(Caller::kSecond, kHalves - 1), buffers_ + kOffsets[1]}};
      finish_with(sums, patch, hold, seconds);
    }
  }

  KUKRI_DEVICE void send_one() { outbox_.send_one(); }

  /// Comes after the last tile.
  KUKRI_DEVICE void close() {
    if constexpr (kDirect) functor_.close();
    caller_.close();
    outbox_.close();
  }

  detail::StagedOperands<shape> inputs;

 private:
  template <class Sums, class Second>
  KUKRI_DEVICE void finish_with(const Sums& sums, const Patch& patch, bool hold, Second* seconds) {
    outbox_.begin(patch, hold);
    KUKRI_UNROLL
    for (int half = 0; half < kSeconds; ++half) seconds[half].begin(patch, false);
    finish_from<0>(sums, patch, seconds);
  }

  /// This chunk and all later ones. A loop of this size the compiler might not unroll, and the sums would go to memory.
  template <int chunk, class Sums, class Second>
  KUKRI_DEVICE void finish_from(const Sums& sums, const Patch& patch, Second* seconds) {
    constexpr int kStrip = chunk / shape.d.chunks_per_strip();
    constexpr int kFirst = chunk % shape.d.chunks_per_strip() * kChunkCols;
    if constexpr (detail::kHarmless<F>) {
      if (!pass_through<kStrip, kFirst>(sums)) compute<false, kStrip, kFirst>(sums, patch, seconds);
    } else if (!kSignature.renumbers &&
               MatrixCoord((64 * kStrip) + 16, lesser(kFirst + kChunkCols, kCols)) <= patch.extent) {
      // Without a test around each call, the compiler is free to share and hoist the functor's own loads.
      compute<false, kStrip, kFirst>(sums, patch, seconds);
    } else {
      compute<true, kStrip, kFirst>(sums, patch, seconds);
    }
    outbox_.template send_ready<kStrip, kFirst, kChunkCols>();
    if constexpr (kSeconds > 0) seconds[0].template send_ready<kStrip, kFirst, kChunkCols>();
    if constexpr (kSeconds > 1) seconds[1].template send_ready<kStrip, kFirst, kChunkCols>();
    if constexpr (chunk + 1 < shape.d.chunks()) finish_from<chunk + 1>(sums, patch, seconds);
  }

  /// Takes a chunk's sums for its results, if the functor can tell that they are.
  template <int strip, int first_col, class Sums>
  KUKRI_DEVICE bool pass_through([[maybe_unused]] const Sums& sums) {
    if constexpr (requires { functor_.is_identity(); }) {
      if (!functor_.is_identity()) return false;
      KUKRI_UNROLL
      for (int pair = first_col / 4; pair < lesser(first_col + kChunkCols, kCols) / 4; ++pair) {
        Array<typename Sums::Sum, 2> values;
        values[0] = sums.strip[strip][2 * pair];
        values[1] = sums.strip[strip][(2 * pair) + 1];
        outbox_.put(strip, pair, values);
      }
      return true;
    } else {
      return false;
    }
  }

  /// One chunk's worth of columns, 8 at a time.
  template <bool guarded, int strip, int first_col, class Sums, class Second>
  KUKRI_DEVICE void compute(const Sums& sums, const Patch& patch, Second* seconds) {
    const Patch mine = patch.from(layout::accumulator_coord(tile::lane_index(), 0) + MatrixCoord(64 * strip, 0));
    const int rows[] = {caller_.renumbered(mine.origin.row()), caller_.renumbered(mine.origin.row() + 8)};
    KUKRI_UNROLL
    for (int col = first_col; col < lesser(first_col + kChunkCols, kCols); col += 8) {
      typename Caller::Arguments arguments[4];
      KUKRI_UNROLL
      for (int e = 0; e < 4; ++e) {
        arguments[e] = caller_.arguments_at({rows[e / 2], mine.origin.column() + col + (e % 2)}, mine.batch);
      }
      read_inputs(arguments, strip, col);
      KUKRI_UNROLL
      for (int pair = 0; pair < 2; ++pair) {
        const int i = (col / 2) + (2 * pair);
        const auto* const left = &sums.strip[strip][i];
        const auto* const right = kHalves == 1 ? left : (kSwap ? &sums.strip[kStrips + strip][i] : left + (kCols / 2));
        MatrixCoord extent = mine.extent - layout::accumulator_coord(0, i);
        if (kSignature.renumbers && rows[pair] < 0) extent[0] = 0;
        compute_pair<guarded>(left, right, &arguments[2 * pair], extent, strip, i / 2, seconds);
      }
    }
  }

  /// Operand i and all later ones.
  template <int i = 0>
  KUKRI_DEVICE void read_inputs(typename Caller::Arguments (&arguments)[4], int strip, int col) const {
    if constexpr (i < kSignature.operands.count) {
      if constexpr (Caller::is_input(i)) {
        KUKRI_UNROLL
        for (int half = 0; half < kHalves; ++half) {
          const auto values = inputs.template read<i>(half, strip, col);
          KUKRI_UNROLL
          for (int e = 0; e < 4; ++e) Caller::template value<i>(arguments[e], half) = values[e];
        }
      }
      read_inputs<i + 1>(arguments, strip, col);
    }
  }

  /// Two neighbours in a row, of which the first has `extent` of D at and beyond it.
  template <bool guarded, class Sum, class Second>
  KUKRI_DEVICE void compute_pair(const Sum* left, const Sum* right, const typename Caller::Arguments* arguments,
                                 MatrixCoord extent, int strip, int pair, [[maybe_unused]] Second* seconds) {
    using Value = decltype(caller_.call(*left, *right, *arguments));
    Array<Value, 2> values;
    Array<decltype(caller_.second(0)), 2> extras[kHalves];
    values.clear();
    KUKRI_UNROLL
    for (int e = 0; e < 2; ++e) {
      const bool inside = MatrixCoord(0, e) < extent;
      if (!guarded || inside) values[e] = caller_.call(left[e], right[e], arguments[e], inside);
      KUKRI_UNROLL
      for (int half = 0; half < kSeconds; ++half) extras[half][e] = caller_.second(half);
    }
    outbox_.put(strip, pair, values);
    KUKRI_UNROLL
    for (int half = 0; half < kSeconds; ++half) seconds[half].put(strip, pair, extras[half]);
  }

  kukri::detail::Conditional<kDirect, Functor, const F&> functor_;
  Caller caller_;
  detail::Outbox<shape.d> outbox_;
  arch::SharedAddress buffers_;
};

}  // namespace kukri::epilogue
