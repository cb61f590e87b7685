// The short way from accumulators to D: each lane reads the functor's operands from global memory, and stores its own
// results.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/epilogue/invoker.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::epilogue::detail {

/// Each thread has one for all its tiles.
template <Signature signature, class Element, class F>
class DirectStore {
  using Invoker = detail::Invoker<signature, F>;
  static constexpr int kHalves = signature.halves;
  /// NVVM 13.0 can stop with "Broken function found" where it meets a pointer to a struct of one byte, as FP8 is.
  template <class T>
  using Stored = kukri::detail::Conditional<sizeof(T) == 1, uint8_t, T>;

 public:
  KUKRI_DEVICE DirectStore(const F& functor, const Output& d, const Output* operands = nullptr)
      : invoker_(functor, d, operands), d_(d) {}

  /// Comes before the stores of each tile.
  KUKRI_DEVICE void select(int batch) {
    batch_ = batch;
    matrix_ = d_.view.template matrix_of<Stored<Element>>(batch);
    KUKRI_UNROLL
    for (int i = 0; i < signature.operands.count * kHalves; ++i) {
      bases_[i] = invoker_.operand(i / kHalves, i % kHalves).view.matrix(batch);
    }
  }

  /// So many threads, a warp or the block, ask L2 for a tile's part of matrix operand i and all later ones. Otherwise
  /// the tiles of a wave would all wait for memory together, and leave it idle while they multiply.
  template <int rows, int cols, int threads, int i = 0>
  KUKRI_DEVICE void prefetch(const Patch& tile) const {
    if constexpr (i < signature.operands.count) {
      if constexpr (constexpr Declared operand = signature.operands[i]; operand.role == Role::per_element) {
        constexpr bool kByRows = operand.order == Order::row_major;
        constexpr int kSector = 32 / size_of(operand.type);
        constexpr unsigned kPerLine = (kByRows ? cols : rows) / kSector;
        const AnyView& view = invoker_.operand(i, 0).view;
        const char* const first =
            static_cast<const char*>(view.address(tile.origin.row(), tile.origin.column(), tile.batch));
        KUKRI_NO_UNROLL
        for (unsigned sector = arch::thread_index() % unsigned{threads}; sector < rows * cols / kSector;
             sector += threads) {
          const auto line = static_cast<int>(sector / kPerLine);
          const auto along = static_cast<int>(sector % kPerLine * kSector);
          const MatrixCoord at(kByRows ? line : along, kByRows ? along : line);
          if (at < tile.extent)
            arch::prefetch_global_l2(first + (view.offset(at.row(), at.column()) * size_of(operand.type)));
        }
      }
      prefetch<rows, cols, threads, i + 1>(tile);
    }
  }

  /// One element inside D. `right` is the second sum for a gated functor.
  template <class Sum>
  KUKRI_DEVICE void store(MatrixCoord place, Sum left, Sum right = {}) {
    if (find(place)) write(place, results_of<1>(place, &left, &right)[0]);
  }

  /// Neighbours in a row of an Output that is aligned, from a multiple of their number on.
  template <class Sum, int count>
  KUKRI_DEVICE void store_run(MatrixCoord first, const Sum (&acc)[count]) {
    store_run(first, acc, d_.view.offset(first.row(), first.column()));
  }
  /// For a caller that has a quicker way to their `offset` in D.
  template <class Sum, int count>
  KUKRI_DEVICE void store_run(MatrixCoord first, const Sum (&acc)[count], int64_t offset) {
    constexpr int kRun = lesser<int>(count, 16 / sizeof(Element));
    KUKRI_UNROLL
    for (int i = 0; i < count; i += kRun) {
      AlignedArray<Element, kRun> run;
      run = results_of<kRun>(first + MatrixCoord(0, i), &acc[i], &acc[i]);
      arch::st_global_vector(matrix_ + offset + i, run);
    }
  }

  /// The elements at these constant distances from a patch's origin, those inside D at least. All their operands are
  /// loaded before any result is stored: a test around a load and its use would wait for each load in turn.
  template <class Sum, int count>
  KUKRI_DEVICE void store_batch(const Patch& patch, const MatrixCoord (&at)[count], const Sum (&sums)[kHalves][count]) {
    // Addresses share the origin's part, unless each row may be anywhere.
    constexpr bool kRegular = !signature.maps_rows && !signature.scatters;
    typename Invoker::Arguments arguments[count];
    MatrixCoord places[count];
    bool counts[count];
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) {
      places[i] = patch.origin + at[i];
      counts[i] = at[i] < patch.extent && find(places[i]);
      // The addresses of the outputs are set unconditionally. A choice of address would move this object to local
      // memory, and crashes NVRTC 13.0 for complex types.
      arguments[i] = invoker_.arguments_at(places[i], batch_);
    }
    read_inputs(
        arguments, [&](int i) { return counts[i]; }, [&](int i) { return kRegular ? patch.origin : places[i]; },
        [&](int i) { return kRegular ? at[i] : MatrixCoord(0, 0); });
    Stored<Element>* const first = matrix_ + d_.view.offset(patch.origin.row(), patch.origin.column());
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) {
      Stored<Element>* const address = first + d_.view.offset(at[i].row(), at[i].column());
      if (!counts[i]) continue;
      auto value = result_of(places[i], sums[0][i], sums[kHalves - 1][i], arguments[i]);
      const Element result = rounded(kukri::detail::filled_array<decltype(value), 1>(value))[0];
      if constexpr (kRegular) {
        arch::st_global(address, bit_cast<Stored<Element>>(result));
      } else {
        write(places[i], result);
      }
    }
  }

  /// Halves a batch of results until their operands, which are all loaded together, fit in 64 registers.
  static KUKRI_HOST_DEVICE constexpr int within_registers(int batch) {
    while (batch > 1 && batch * kOperandBytes > 256) batch /= 2;
    return batch;
  }

  /// Whether lanes can store runs of neighbours in this much of a patch of the selected batch, with no test for an
  /// edge.
  template <Order order>
  [[nodiscard]] KUKRI_DEVICE bool takes_runs(const Patch& patch, MatrixCoord size) const {
    return order == Order::row_major && d_.aligned && reinterpret_cast<uint64_t>(matrix_) % 16 == 0 &&
           size <= patch.extent;
  }

  /// All of a warp's accumulators, or for a gated functor both sets, where it takes_runs(). `Mma` is a warp-level
  /// product, such as tile::WarpMma.
  template <class Mma>
  KUKRI_DEVICE void store_warp_in_runs(const typename Mma::Sums (&acc)[kHalves], MatrixCoord origin) {
    if (!copy_of<signature.mask>().keeps_any(origin, Mma::kRows, Mma::kCols)) return;
    store_runs<Mma>(acc, origin + Mma::coord(tile::lane_index(), 0),
                    copy_of<signature.mask>().keeps_all(origin, Mma::kRows, Mma::kCols));
  }

  /// The same for any patch.
  template <Order order, class Mma>
  KUKRI_DEVICE void store_warp(const typename Mma::Sums (&acc)[kHalves], const Patch& warp_patch) {
    constexpr int kCount = Mma::kRows * Mma::kCols / arch::kWarpThreads;
    const Patch patch = warp_patch.from(Mma::coord(tile::lane_index(), 0));
    select(patch.batch);
    if (takes_runs<order>(warp_patch, {Mma::kRows, Mma::kCols})) {
      store_warp_in_runs<Mma>(acc, warp_patch.origin);
    } else if constexpr (signature.operands.count > 0) {
      store_batches<Mma>(acc, patch);
    } else {
      KUKRI_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const MatrixCoord at[] = {Mma::coord(0, i)};
        decltype(Mma::sum(acc[0], 0)) sums[kHalves][1];
        KUKRI_UNROLL
        for (int half = 0; half < kHalves; ++half) sums[half][0] = Mma::sum(acc[half], i);
        store_batch(patch, at, sums);
      }
    }
  }

  /// The whole warp calls it, after its last tile.
  KUKRI_DEVICE void close() { invoker_.close(); }

 private:
  /// About what the operands of one result take.
  static constexpr int kOperandBytes = signature.operands.count * kHalves * sizeof(Element);

  /// Whether an element inside D has a result. `place` becomes where the functor sees it.
  KUKRI_DEVICE bool find(MatrixCoord& place) const {
    if (!copy_of<signature.mask>().keeps(place)) return false;
    if constexpr (signature.maps_rows) place[0] = invoker_.mapped_row(place.row());
    return !signature.maps_rows || place.row() >= 0;
  }

  KUKRI_DEVICE void write(MatrixCoord place, Element result) const {
    if constexpr (signature.scatters) {
      int& row = place[signature.swap ? 1 : 0];
      row = d_.scattered(row, signature.swap ? d_.view.cols : d_.view.rows);
      if (row < 0) return;
    }
    matrix_[d_.view.offset(place.row(), place.column())] = bit_cast<Stored<Element>>(result);
  }

  /// D may be one of the operands, so no load can pass a store. Results are therefore worked out in batches.
  template <class Mma>
  KUKRI_DEVICE void store_runs(const typename Mma::Sums (&acc)[kHalves], MatrixCoord origin, bool unmasked) {
    constexpr int kCount = Mma::kRows * Mma::kCols / arch::kWarpThreads;
    constexpr int kRun = lesser<int>(Mma::kRun, 16 / sizeof(Element));
    constexpr int kBatch = lesser(kCount & -kCount, sizeof(Element) <= 4 ? 32 : greater(within_registers(16), kRun));
    Stored<Element>* const first = matrix_ + d_.view.offset(origin.row(), origin.column());
    const auto place_of = [&](int i) {
      return first + (Mma::coord(0, i).row() * d_.view.row_stride) + Mma::coord(0, i).column();
    };

    KUKRI_UNROLL
    for (int start = 0; start < kCount; start += kBatch) {
      AlignedArray<Element, kRun> runs[kBatch / kRun];
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; i += kRun) {
        decltype(Mma::sum(acc[0], 0)) run[kHalves][kRun];
        KUKRI_UNROLL
        for (int j = 0; j < kHalves * kRun; ++j)
          run[j / kRun][j % kRun] = Mma::sum(acc[j / kRun], start + i + (j % kRun));
        runs[i / kRun] = results_of<kRun>(origin + Mma::coord(0, start + i), run[0], run[kHalves - 1]);
      }
      if (!unmasked) {
        KUKRI_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          const Element result = runs[i / kRun][i % kRun];
          if (copy_of<signature.mask>().keeps(origin + Mma::coord(0, start + i)))
            arch::st_global(place_of(start + i), result);
        }
      } else if constexpr (Mma::kInQuads && sizeof(Element) == 2) {
        // A quad's four words are only half a sector. After a trade, each lane has 8 columns of its own.
        KUKRI_UNROLL
        for (int piece = 0; piece < kBatch / 8; ++piece) {
          const int i = (16 * (piece / 2)) + (2 * (piece % 2));
          Fragment<uint32_t, 4> words;
          KUKRI_UNROLL
          for (int j = 0; j < 4; ++j) words[j] = bit_cast<uint32_t>(runs[(i / 2) + (2 * j)]);
          tile::transpose_in_quad(words);
          arch::st_global(place_of(start + i) + (6 * (tile::lane_index() & 3)), words);
        }
      } else {
        KUKRI_UNROLL
        for (int i = 0; i < kBatch; i += kRun) arch::st_global(place_of(start + i), runs[i / kRun]);
      }
    }
  }

  /// The same where some of a lane's results fall outside D, or D is not aligned. Unrolled, it can take NVVM 13.0 over
  /// a minute.
  template <class Mma>
  KUKRI_DEVICE void store_batches(const typename Mma::Sums (&acc)[kHalves], const Patch& patch) {
    constexpr int kCount = Mma::kRows * Mma::kCols / arch::kWarpThreads;
    constexpr int kBatch = period<Mma>(kOperandBytes <= 8 ? 16 : within_registers(8));
    KUKRI_NO_UNROLL
    for (int start = 0; start < kCount; start += kBatch) {
      MatrixCoord at[kBatch];
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) at[i] = Mma::coord(0, i);
      decltype(Mma::sum(acc[0], 0)) batch[kHalves][kBatch] = {};
      KUKRI_UNROLL
      for (int i = 0; i < kHalves * kCount; ++i) {  // Registers can only be indexed by constants.
        if (i % kCount / kBatch * kBatch == start)
          batch[i / kCount][i % kBatch] = Mma::sum(acc[i / kCount], i % kCount);
      }
      store_batch(patch.from(Mma::coord(0, start)), at, batch);
    }
  }

  /// The greatest power of two, up to `most`, after which the places of a lane's accumulators repeat their pattern.
  template <class Mma>
  static KUKRI_HOST_DEVICE constexpr int period(int most) {
    constexpr int kCount = Mma::kRows * Mma::kCols / arch::kWarpThreads;
    bool repeats = kCount % most == 0;
    for (int i = 0; i < kCount; ++i)
      repeats = repeats && Mma::coord(0, i) == Mma::coord(0, i - (i % most)) + Mma::coord(0, i % most);
    return repeats ? most : period<Mma>(most / 2);
  }

  /// Of `count` neighbours in a row.
  template <int count, class Sum>
  KUKRI_DEVICE Array<Element, count> results_of(MatrixCoord first, const Sum* left, const Sum* right) {
    using Value = decltype(result_of(first, *left, *right, arguments_at(first)));
    Array<Value, count> values;
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) {
      const MatrixCoord place = first + MatrixCoord(0, i);
      values[i] = result_of(place, left[i], right[i], arguments_at(place));
    }
    return rounded(values);
  }

  template <class Value, int count>
  KUKRI_DEVICE Array<Element, count> rounded(const Array<Value, count>& values) const {
    Array<Element, count> results = NumericArrayConverter<Element, Value, count>::convert(values);
    if constexpr (kukri::detail::kIsComplex<Element>) {
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i) results[i] = as_seen(results[i], d_.view);
    }
    return results;
  }

  KUKRI_DEVICE typename Invoker::Arguments arguments_at(MatrixCoord place) {
    typename Invoker::Arguments arguments[] = {invoker_.arguments_at(place, batch_)};
    read_inputs(arguments, [](int) { return true; }, [&](int) { return place; }, [](int) { return MatrixCoord(0, 0); });
    return arguments[0];
  }

  template <class Sum>
  KUKRI_DEVICE auto result_of(MatrixCoord place, Sum left, Sum right, const typename Invoker::Arguments& arguments) {
    const auto result = invoker_.call(left, right, arguments);
    write_outputs(place);
    return result;
  }

  /// That of binding n, and all later ones. The partials of a reduction are single elements here.
  template <int n = signature.next_output(0)>
  KUKRI_DEVICE void write_outputs([[maybe_unused]] MatrixCoord place) const {
    if constexpr (n >= 0) {
      constexpr int kOperand = n / kHalves;
      using T = ElementOf<signature.operands[kOperand].type>;
      const auto value =
          as_seen(invoker_.template output<kOperand>(n % kHalves), invoker_.operand(kOperand, n % kHalves).view);
      *element<kOperand>(place, n % kHalves) = bit_cast<Stored<T>>(convert<T>(value));
      write_outputs<signature.next_output(n + 1)>(place);
    }
  }

  /// Operand i and all later ones, for each result n that is `wanted(n)`. It lies `distance(n)` from `origin(n)`.
  template <int i = 0, int count, class Wanted, class Origin, class Distance>
  KUKRI_DEVICE void read_inputs(typename Invoker::Arguments (&arguments)[count], Wanted wanted, Origin origin,
                                Distance distance) const {
    if constexpr (i < signature.operands.count) {
      if constexpr (is_input(signature.operands[i].role)) {
        KUKRI_UNROLL
        for (int n = 0; n < count * kHalves; ++n) {
          const int half = n % kHalves;
          const auto* const address = element<i>(origin(n / kHalves), half) + offset_in<i>(distance(n / kHalves), half);
          if (!wanted(n / kHalves)) continue;
          const auto stored = *address;  // Straight from memory, bit_cast would load byte by byte.
          const auto input = bit_cast<ElementOf<signature.operands[i].type>>(stored);
          Invoker::template value<i>(arguments[n / kHalves], half) = convert<Wide<signature.operands[i].type>>(input);
        }
        // Conjugating waits for a load, so it comes after them all.
        KUKRI_UNROLL
        for (int n = 0; n < count * kHalves; ++n) {
          auto& value = Invoker::template value<i>(arguments[n / kHalves], n % kHalves);
          if (is_complex(signature.operands[i].type) && wanted(n / kHalves))
            value = as_seen(value, invoker_.operand(i, n % kHalves).view);
        }
      }
      read_inputs<i + 1>(arguments, wanted, origin, distance);
    }
  }

  template <int i>
  [[nodiscard]] KUKRI_DEVICE int64_t offset_in(MatrixCoord place, int half) const {
    constexpr Declared operand = signature.operands[i];
    const bool by_row = operand.role != Role::per_tensor && operand.role != Role::per_column;
    const bool by_column = operand.role != Role::per_tensor && operand.role != Role::per_row;
    return invoker_.operand(i, half).view.offset(by_row ? place.row() : 0, by_column ? place.column() : 0);
  }
  template <int i>
  KUKRI_DEVICE auto* element(MatrixCoord place, int half) const {
    return static_cast<Stored<ElementOf<signature.operands[i].type>>*>(bases_[(i * kHalves) + half]) +
           offset_in<i>(place, half);
  }

  template <class T>
  static KUKRI_DEVICE T as_seen(T value, const AnyView& view) {
    return kukri::detail::kIsComplex<T> && view.conjugate ? conjugate(value) : value;
  }

  Invoker invoker_;
  const Output& d_;
  Stored<Element>* matrix_ = nullptr;
  void* bases_[greater(signature.operands.count * kHalves, 1)] = {};
  int batch_ = 0;
};

}  // namespace kukri::epilogue::detail
