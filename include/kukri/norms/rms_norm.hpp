// The kernels of RMSNorm. A block goes through its row twice: for the sums, and then from the cache for the results.
// A thread keeps to its own columns, and all sums have a fixed order.
#pragma once

#include <kukri/core/array.hpp>
#include <kukri/norms/params.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/for_each_job.hpp>
#include <kukri/tile/row_means.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::norms::detail {

/// A thread's view of one row, in the type that sums `type`.
template <RowConfig config, DataType type>
struct Row {
  using Real = ElementOf<sum_type(type)>;
  using Values = Array<Real, config.vector>;

  int64_t row;
  int64_t cols;

  template <class Visit>
  KUKRI_DEVICE void for_each_column(Visit visit) const {
    for (int64_t col = int64_t{config.vector} * arch::thread_index(); col < cols;
         col += config.vector * config.threads) {
      visit(col);
    }
  }

  template <DataType stored = type>
  [[nodiscard]] KUKRI_DEVICE Values load(const AnyConstView& view, int64_t col) const {
    using T = ElementOf<stored>;
    const T* const first = static_cast<const T*>(view.data) + view.offset(row, col);
    Values values;
    KUKRI_UNROLL
    for (int i = 0; i < config.vector; i += kPiece<T>) {
      const auto piece = arch::ld_global<AlignedArray<T, kPiece<T>>>(first + i);
      KUKRI_UNROLL
      for (int j = 0; j < kPiece<T>; ++j) values[i + j] = NumericConverter<Real, T>::convert(piece[j]);
    }
    return values;
  }

  /// It leaves the values rounded.
  template <DataType stored = type>
  KUKRI_DEVICE void store(const AnyView& view, int64_t col, Values& values) const {
    using T = ElementOf<stored>;
    KUKRI_UNROLL
    for (int i = 0; i < config.vector; i += kPiece<T>) {
      AlignedArray<T, kPiece<T>> piece;
      KUKRI_UNROLL
      for (int j = 0; j < kPiece<T>; ++j) {
        piece[j] = NumericConverter<T, Real>::convert(values[i + j]);
        values[i + j] = NumericConverter<Real, T>::convert(piece[j]);
      }
      arch::st_global(static_cast<T*>(view.data) + view.offset(row, col) + i, piece);
    }
  }

  template <DataType stored>
  [[nodiscard]] KUKRI_DEVICE Values weights(const AnyConstView& weight, int64_t col) const {
    if (weight.data != nullptr) return Row{0, cols}.load<stored>(weight, col);
    return kukri::detail::filled_array<Real, config.vector>(1);
  }

  template <int count, class Add>
  KUKRI_DEVICE auto measure(double eps, Real (&means)[count], Add add) const {
    return tile::detail::RowMeans<config.threads, Real>{cols}.measure(eps, means, add);
  }

 private:
  template <class T>
  static constexpr int kPiece = lesser<int>(config.vector, 16 / sizeof(T));
};

template <RowConfig config, DataType type, DataType weight_type>
struct RmsNormKernel {
  static constexpr arch::Launch kLaunch = config.launch();

  static KUKRI_DEVICE void run(const ForwardParams& params) {
    using Mine = Row<config, type>;
    const RmsNorm& call = params.call;
    const bool adds = call.residual.data != nullptr;
    tile::detail::for_each_job(params, [&](int64_t job) {
      const Mine row{job, call.x.cols};
      typename Mine::Real squares[1];
      const auto factors = row.measure(call.eps, squares, [&](typename Mine::Real boost, bool again) {
        row.for_each_column([&](int64_t col) {
          auto h = adds && again ? row.load(call.sum, col) : row.load(call.x, col);
          if (adds && !again) {
            const auto residual = row.load(call.residual, col);
            KUKRI_UNROLL
            for (int i = 0; i < config.vector; ++i) h[i] += residual[i];
            row.store(call.sum, col, h);
          }
          KUKRI_UNROLL
          for (int i = 0; i < config.vector; ++i) squares[0] += (h[i] * boost) * (h[i] * boost);
        });
      });
      row.for_each_column([&](int64_t col) {
        auto y = adds ? row.load(call.sum, col) : row.load(call.x, col);
        const auto weights = row.template weights<weight_type>(call.weight, col);
        KUKRI_UNROLL
        for (int i = 0; i < config.vector; ++i) y[i] = y[i] * factors.boost * factors.scale * weights[i];
        row.store(call.y, col, y);
      });
    });
  }
};

/// With n = h * scale and g = dy * weight: dx = scale * (g - n * mean(g * n)) + dsum, and dweight sums dy * n.
template <RowConfig config, DataType type, DataType weight_type>
struct RmsNormBackwardKernel {
  static constexpr arch::Launch kLaunch = config.launch();

  static KUKRI_DEVICE void run(const BackwardParams& params) {
    tile::detail::for_each_job(params, [&](int64_t job) {
      for (int64_t row = job; row < params.call.h.rows; row += params.slices) {
        if (row != job) arch::sync_block();
        run_row(params, {row, params.call.h.cols}, job);
      }
    });
  }

 private:
  using Mine = Row<config, type>;
  static constexpr DataType kSum = sum_type(type);

  static KUKRI_DEVICE void run_row(const BackwardParams& params, const Mine& row, int64_t job) {
    const RmsNormBackward& call = params.call;
    typename Mine::Real means[2];  // Of h * h, and of g * h.
    const auto factors = row.measure(call.eps, means, [&](typename Mine::Real boost, bool /*again*/) {
      row.for_each_column([&](int64_t col) {
        const auto h = row.load(call.h, col);
        const auto dy = row.load(call.dy, col);
        const auto weights = row.template weights<weight_type>(call.weight, col);
        KUKRI_UNROLL
        for (int i = 0; i < config.vector; ++i) {
          means[0] += (h[i] * boost) * (h[i] * boost);
          means[1] += dy[i] * weights[i] * (h[i] * boost);
        }
      });
    });
    const Mine partials{job, row.cols};
    row.for_each_column([&](int64_t col) {
      const auto h = row.load(call.h, col);
      const auto dy = row.load(call.dy, col);
      const auto weights = row.template weights<weight_type>(call.weight, col);
      const auto zeros = kukri::detail::filled_array<typename Mine::Real, config.vector>(0);
      const bool sums = params.partials.data != nullptr;
      auto dx = call.dsum.data != nullptr ? row.load(call.dsum, col) : zeros;
      auto dweight = sums && row.row != job ? partials.template load<kSum>(params.partials, col) : zeros;
      KUKRI_UNROLL
      for (int i = 0; i < config.vector; ++i) {
        const auto n = h[i] * factors.boost * factors.scale;
        dx[i] += factors.scale * ((dy[i] * weights[i]) - (n * (means[1] * factors.scale))) * factors.boost;
        dweight[i] += dy[i] * n;
      }
      row.store(call.dx, col, dx);
      if (sums) partials.template store<kSum>(params.partials, col, dweight);
    });
  }
};

/// A block sums 32 columns, and each of its warps some of the rows.
template <DataType partial_type, DataType type>
struct ColumnSumKernel {
  static constexpr arch::Launch kLaunch = ColumnSumParams::kLaunch;

  static KUKRI_DEVICE void run(const ColumnSumParams& params) {
    using Real = ElementOf<partial_type>;
    constexpr int kWarps = kLaunch.threads / arch::kWarpThreads;
    const int warp = arch::thread_index() >> 5;
    const auto place = [](int of_warp) { return arch::shared_memory() + (8 * ((32 * of_warp) + tile::lane_index())); };
    tile::detail::for_each_job(params, [&](int64_t job) {
      const int64_t col = (job * arch::kWarpThreads) + tile::lane_index();
      Real sum = 0;
      for (int64_t row = warp; row < params.partials.rows && col < params.totals.cols; row += kWarps) {
        sum += static_cast<const Real*>(params.partials.data)[params.partials.offset(row, col)];
      }
      arch::st_shared(place(warp), sum);
      arch::sync_block();
      if (warp != 0 || col >= params.totals.cols) return;
      for (int other = 1; other < kWarps; ++other) sum += arch::ld_shared<Real>(place(other));
      static_cast<ElementOf<type>*>(params.totals.data)[params.totals.offset(0, col)] =
          NumericConverter<ElementOf<type>, Real>::convert(sum);
    });
  }
};

}  // namespace kukri::norms::detail
