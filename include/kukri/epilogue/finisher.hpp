// From a warp's share of a tile's wgmma accumulators to memory: the operands, the functor, the rounding and the stores.
#pragma once

#include <kukri/core/array.hpp>
#include <kukri/epilogue/direct_operands.hpp>
#include <kukri/epilogue/invoker.hpp>
#include <kukri/epilogue/staged_operands.hpp>
#include <kukri/epilogue/staged_outputs.hpp>
#include <kukri/epilogue/staging.hpp>
#include <kukri/epilogue/tile_store.hpp>
#include <kukri/numeric/convert.hpp>

namespace kukri::epilogue {

/// Each warp has one for all its tiles. Under a gated functor the accumulators have twice the columns of the results,
/// or with Signature::swap twice the strips.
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
  using Invoker = detail::Invoker<shape.staging.signature, Functor>;
  using Element = ElementOf<shape.d.type>;
  using Outputs = detail::StagedOutputs<shape>;
  /// A functor that must not be called outside D needs a guarded path for the tiles at its edges. One rolled loop is
  /// far quicker to compile than a copy for each chunk. It borrows the registers of the held chunks, and staged
  /// operands rule it out, as they are in registers too.
  static constexpr bool kRolledEdges = !detail::kHarmless<F> && kSignature.operands.count == 0 && kHalves == 1 &&
                                       !kSignature.maps_rows && !shape.d.narrows && kCols % kChunkCols == 0 &&
                                       shape.d.held * shape.d.chunk_registers() >= kChunkCols;

 public:
  /// `buffers` is this warp's FinisherShape::bytes_per_warp() of shared memory.
  KUKRI_DEVICE Finisher(const F& functor, const Output& d, arch::SharedAddress buffers,
                        const Output* operands = nullptr, int first_row = 0)
      : inputs(operands, first_row),
        functor_(functor),
        invoker_(functor_, d, operands),
        store_(d, buffers),
        operands_(operands),
        buffers_(buffers) {}

  /// With `hold`, results wait in registers for send_one(). Some may without it, until the next tile or close().
  template <class Accumulators>
  KUKRI_DEVICE void finish(const Accumulators& acc, const Patch& patch, bool hold = true) {
    Outputs outputs(operands_, buffers_);
    if constexpr (kRolledEdges) {
      const bool interior = MatrixCoord((64 * (kStrips - 1)) + 16, kCols) <= patch.extent && store_.all_by_tma(patch);
      store_.begin(patch, hold && interior);
      if (interior) {
        finish_from<0>(acc, patch, outputs);
      } else {
        store_.send_rolled([&](int strip, int first_col) { compute_edge(acc, patch, strip, first_col, outputs); });
      }
    } else {
      store_.begin(patch, hold);
      outputs.begin(patch);
      finish_from<0>(acc, patch, outputs);
    }
  }

  /// How many calls of send_one() it takes until no results wait.
  [[nodiscard]] KUKRI_DEVICE int held() const { return store_.held(); }
  KUKRI_DEVICE void send_one() { store_.send_one(); }

  /// Comes after the last tile.
  KUKRI_DEVICE void close() {
    if constexpr (kDirect) functor_.close();
    invoker_.close();
    store_.close();
  }

  detail::StagedOperands<shape> inputs;

 private:
  /// This chunk and all later ones. A loop of this size the compiler might not unroll, and the accumulators would go to
  /// memory.
  template <int chunk, class Accumulators>
  KUKRI_DEVICE void finish_from(const Accumulators& acc, const Patch& patch, Outputs& outputs) {
    constexpr int kStrip = chunk / shape.d.chunks_per_strip();
    constexpr int kFirst = chunk % shape.d.chunks_per_strip() * kChunkCols;
    // With further outputs the test also keeps the compiler from starting on all chunks at once, which would spill.
    constexpr bool kTests = shape.d.narrows || kSignature.operands.count_stored() > 0;
    if (!kTests || kFirst == 0 || kFirst < patch.extent.column()) {
      finish_chunk<kStrip, kFirst>(acc, patch, outputs);
    } else {
      outputs.template pass_over<kStrip, kFirst, kChunkCols>();
    }
    if constexpr (chunk + 1 < shape.d.chunks()) finish_from<chunk + 1>(acc, patch, outputs);
  }

  template <int strip, int first_col, class Accumulators>
  KUKRI_DEVICE void finish_chunk(const Accumulators& acc, const Patch& patch, Outputs& outputs) {
    if constexpr (detail::kHarmless<F> || kRolledEdges) {
      if (!pass_through<strip, first_col>(acc)) compute<false, strip, first_col>(acc, patch, outputs);
    } else if (!kSignature.maps_rows &&
               MatrixCoord((64 * strip) + 16, lesser(first_col + kChunkCols, kCols)) <= patch.extent) {
      // Without a test around each call, the compiler is free to share and hoist the functor's own loads.
      compute<false, strip, first_col>(acc, patch, outputs);
    } else {
      compute<true, strip, first_col>(acc, patch, outputs);
    }
    store_.template send_ready<strip, first_col, kChunkCols>();
    outputs.template send_ready<strip, first_col, kChunkCols>();
  }

  /// One chunk, which only the running kernel knows.
  template <class Accumulators>
  KUKRI_DEVICE void compute_edge(const Accumulators& acc, const Patch& patch, int strip, int first_col, Outputs& none) {
    struct {
      Fragment<typename Accumulators::Sum, kChunkCols / 2> strip[1];
    } chunk{};
    // Registers can only be indexed by constants, and the compiler would turn a test for equality into an index.
    KUKRI_UNROLL
    for (int i = 0; i < kStrips * kCols / 2; ++i) {
      const auto sum = acc.strip[2 * i / kCols][i % (kCols / 2)];
      auto& chosen = chunk.strip[0][i % (kChunkCols / 2)];
      chosen = i < kChunkCols / 2 || 2 * i / kChunkCols * kChunkCols <= (strip * kCols) + first_col ? sum : chosen;
    }
    compute<true, 0, 0>(chunk, patch.from({64 * strip, first_col}), none);
  }

  /// Takes a chunk's accumulators for its results, if the functor can tell that they are.
  template <int strip, int first_col, class Accumulators>
  KUKRI_DEVICE bool pass_through([[maybe_unused]] const Accumulators& acc) {
    if constexpr (detail::kHarmless<F> && requires { functor_.is_identity(); }) {
      if (!functor_.is_identity()) return false;
      KUKRI_UNROLL
      for (int pair = first_col / 4; pair < lesser(first_col + kChunkCols, kCols) / 4; ++pair) {
        Array<typename Accumulators::Sum, 2> values;
        values[0] = acc.strip[strip][2 * pair];
        values[1] = acc.strip[strip][(2 * pair) + 1];
        store_.put(strip, pair, values);
      }
      return true;
    } else {
      return false;
    }
  }

  /// One chunk's worth of columns, 8 at a time.
  template <bool guarded, int strip, int first_col, class Accumulators>
  KUKRI_DEVICE void compute(const Accumulators& acc, const Patch& patch, Outputs& outputs) {
    const Patch mine = patch.from(layout::accumulator_coord(tile::lane_index(), 0) + MatrixCoord(64 * strip, 0));
    const int rows[] = {invoker_.mapped_row(mine.origin.row()), invoker_.mapped_row(mine.origin.row() + 8)};
    KUKRI_UNROLL
    for (int col = first_col; col < lesser(first_col + kChunkCols, kCols); col += 8) {
      typename Invoker::Arguments arguments[4];
      KUKRI_UNROLL
      for (int e = 0; e < 4; ++e) {
        arguments[e] = invoker_.arguments_at({rows[e / 2], mine.origin.column() + col + (e % 2)}, mine.batch);
      }
      read_inputs(arguments, strip, col);
      KUKRI_UNROLL
      for (int pair = 0; pair < 2; ++pair) {
        const int i = (col / 2) + (2 * pair);
        const auto* const left = &acc.strip[strip][i];
        const auto* const right = kHalves == 1 ? left : (kSwap ? &acc.strip[kStrips + strip][i] : left + (kCols / 2));
        MatrixCoord extent = mine.extent - layout::accumulator_coord(0, i);
        if (kSignature.maps_rows && rows[pair] < 0) extent[0] = 0;
        compute_pair<guarded>(left, right, &arguments[2 * pair], extent, strip, i / 2, outputs);
      }
    }
  }

  /// Operand i and all later ones.
  template <int i = 0>
  KUKRI_DEVICE void read_inputs(typename Invoker::Arguments (&arguments)[4], int strip, int col) const {
    if constexpr (i < kSignature.operands.count) {
      if constexpr (is_input(kSignature.operands[i].role)) {
        KUKRI_UNROLL
        for (int half = 0; half < kHalves; ++half) {
          const auto values = inputs.template read<i>(half, strip, col);
          KUKRI_UNROLL
          for (int e = 0; e < 4; ++e) Invoker::template value<i>(arguments[e], half) = values[e];
        }
      }
      read_inputs<i + 1>(arguments, strip, col);
    }
  }

  /// Two neighbours in a row, of which the first has `extent` of D at and beyond it.
  template <bool guarded, class Sum>
  KUKRI_DEVICE void compute_pair(const Sum* left, const Sum* right, const typename Invoker::Arguments* arguments,
                                 MatrixCoord extent, int strip, int pair, Outputs& outputs) {
    using Value = decltype(invoker_.call(*left, *right, *arguments));
    Array<Value, 2> values;
    values.clear();
    KUKRI_UNROLL
    for (int e = 0; e < 2; ++e) {
      const bool inside = MatrixCoord(0, e) < extent;
      if (!guarded || inside) values[e] = invoker_.call(left[e], right[e], arguments[e], inside);
      outputs.collect(invoker_, e, !guarded || inside);
    }
    store_.put(strip, pair, values);
    outputs.put(strip, pair);
  }

  kukri::detail::Conditional<kDirect, Functor, const F&> functor_;
  Invoker invoker_;
  detail::TileStore<shape.d, kRolledEdges> store_;
  const Output* operands_;
  arch::SharedAddress buffers_;
};

}  // namespace kukri::epilogue
