// Makes the values that are quantised from what lies in memory, so that they are never stored in a wider type.
#pragma once

#include <kukri/epilogue/activations.hpp>
#include <kukri/quantization/runs.hpp>
#include <kukri/tile/row_means.hpp>

namespace kukri::quantization::detail {

template <Origin origin>
class Loader {
 public:
  /// A run from each of `count` rows. What lies outside the matrix is 0. A norm lacks its rows' factors,
  /// unless they are in Params::factors.
  template <int count>
  static KUKRI_DEVICE void load(const Params& params, int64_t batch, int64_t row, int64_t col, Run (&runs)[count]) {
    const bool right = is_right(params, col);
    const int64_t at = right ? col - params.inputs[0].cols : col;
    if (!params.aligned || at + kRun > params.inputs[0].cols) return load_elements(params, batch, row, col, runs);
    constexpr int kTogether = lesser(count, kRowsInFlight);
    KUKRI_UNROLL
    for (int i = 0; i < count; i += kTogether) load_pieces<kTogether>(params, batch, row + i, at, right, runs + i);
  }

 private:
  using T = ElementOf<origin.type>;
  static constexpr bool kHasHalves = origin.differentiates && is_gated(origin.activation);
  static constexpr int kInputs = 1 + (is_gated(origin.activation) || origin.normalises) + origin.differentiates;
  static constexpr int kPiece = 16 / sizeof(T);
  /// As many as leave room in the registers for the results.
  static constexpr int kRowsInFlight = kInputs == 1 ? kRun : (sizeof(T) == 2 ? 4 : 2);

  static KUKRI_DEVICE bool is_right(const Params& params, int64_t col) {
    return kHasHalves && col >= params.inputs[0].cols;
  }
  static KUKRI_DEVICE const T* address(const AnyConstView& input, int64_t batch, int64_t row, int64_t col) {
    return static_cast<const T*>(input.data) + (batch * input.batch_stride) + input.offset(row, col);
  }

  static KUKRI_DEVICE float factor_of(const Params& params, int64_t batch, int64_t row) {
    if (!origin.normalises || params.factors == nullptr || row >= params.rows()) return 1;
    return arch::ld_global<float>(params.factors + (batch * params.rows()) + row);
  }

  /// Of an element among an input's runs. All rows share a norm's weight.
  static KUKRI_DEVICE int place(int input, int at) { return origin.normalises && input == 1 ? at % kRun : at; }

  /// Zeros give 0.
  static KUKRI_DEVICE float produce(const float (&of)[kInputs], bool right) {
    constexpr Activation kActivation = origin.activation;
    if constexpr (kHasHalves) {
      const float of_gate = epilogue::activate_backward<kActivation>(of[2] * of[1], of[0]);
      return right ? of[2] * epilogue::activate<kActivation>(of[0]) : of_gate;
    } else if constexpr (origin.differentiates) {
      return epilogue::activate_backward<kActivation>(of[1], of[0]);
    } else if constexpr (kInputs == 2) {
      return epilogue::activate<kActivation>(of[0]) * of[1];
    } else {
      return epilogue::activate<kActivation>(of[0]);
    }
  }

  template <int count>
  static KUKRI_DEVICE void load_pieces(const Params& params, int64_t batch, int64_t row, int64_t col, bool right,
                                       Run* runs) {
    const auto rows = static_cast<int>(greater<int64_t>(lesser<int64_t>(params.rows() - row, count), 0));
    AlignedArray<T, kPiece> pieces[kInputs][count * kRun / kPiece] = {};
    KUKRI_UNROLL
    for (int input = 0; input < kInputs; ++input) {
      const T* const first = address(params.inputs[input], batch, row, col);
      KUKRI_UNROLL
      for (int at = 0; at < count * kRun; at += kPiece) {
        if (at / kRun >= rows || (right && input == 1) || at != place(input, at)) continue;
        pieces[input][at / kPiece] = arch::ld_global<AlignedArray<T, kPiece>>(
            first + (at / kRun * params.inputs[input].row_stride) + (at % kRun));
      }
    }
    KUKRI_UNROLL
    for (int i = 0; i < count; ++i) {
      const float factor = factor_of(params, batch, row + i);
      KUKRI_UNROLL
      for (int at = i * kRun; at < (i + 1) * kRun; ++at) {
        float values[kInputs];
        KUKRI_UNROLL
        for (int input = 0; input < kInputs; ++input)
          values[input] = NumericConverter<float, T>::convert(pieces[input][place(input, at) / kPiece][at % kPiece]);
        runs[i][at % kRun] = produce(values, right) * factor;
      }
    }
  }

  static KUKRI_DEVICE float load_element(const Params& params, int64_t batch, int64_t row, int64_t col) {
    if (row >= params.rows() || col >= params.cols) return 0;
    const bool right = is_right(params, col);
    float values[kInputs];
    KUKRI_UNROLL
    for (int input = 0; input < kInputs; ++input) {
      const T* const at = address(params.inputs[input], batch, row, right ? col - params.inputs[0].cols : col);
      values[input] = NumericConverter<float, T>::convert(arch::ld_global<T>(at));
    }
    return produce(values, right) * factor_of(params, batch, row);
  }

  /// Unrolled, its addresses would not fit in registers. So each element enters at the end, and the others move up.
  template <int count>
  static KUKRI_DEVICE void load_elements(const Params& params, int64_t batch, int64_t row, int64_t col,
                                         Run (&runs)[count]) {
    KUKRI_UNROLL
    for (Run& run : runs) run = {};
    KUKRI_NO_UNROLL
    for (int j = 0; j < kRun; ++j) {
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i) {
        KUKRI_UNROLL
        for (int k = 1; k < kRun; ++k) runs[i][k - 1] = runs[i][k];
        runs[i][kRun - 1] = load_element(params, batch, row + i, col + j);
      }
    }
  }
};

/// The threads of a block share the runs of one row.
template <int threads, Origin origin, class Visit>
KUKRI_DEVICE void for_each_run(const Params& params, int64_t batch, int64_t row, Visit visit) {
  for (int64_t col = int64_t{kRun} * arch::thread_index(); col < params.cols; col += int64_t{kRun} * threads) {
    Run runs[1];
    Loader<origin>::load(params, batch, row, col, runs);
    visit(col, runs[0]);
  }
}

/// What RMSNorm multiplies a row by. The whole block calls it.
template <int threads, DataType type>
KUKRI_DEVICE float norm_factor(const Params& params, int64_t batch, int64_t row) {
  const tile::detail::RowMeans<threads, float> line{params.cols};
  float squares[1];
  const auto factors = line.measure(params.eps, squares, [&](float boost, bool /*again*/) {
    for_each_run<threads, Origin{type}>(params, batch, row, [&](int64_t /*col*/, const Run& run) {
      KUKRI_UNROLL
      for (int j = 0; j < kRun; ++j) squares[0] += (run[j] * boost) * (run[j] * boost);
    });
  });
  return factors.boost * factors.scale;
}

}  // namespace kukri::quantization::detail
