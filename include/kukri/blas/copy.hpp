// The kernel that copies, transposes, converts, scales or mirrors a matrix.
#pragma once

#include <kukri/blas/params.hpp>
#include <kukri/blas/strided.hpp>
#include <kukri/numeric/convert.hpp>

namespace kukri::blas::detail {

/// A tile passes through shared memory, so that each matrix is reached in its own order.
template <DataType type, DataType from_type>
class Copy {
  using T = ElementOf<type>;
  using From = ElementOf<from_type>;
  static constexpr int kSide = CopyParams::kSide;

 public:
  static constexpr arch::Launch kLaunch = CopyParams::launch(type);

  static KUKRI_DEVICE void run(const CopyParams& params) {
    for_each_job(params, [&](int64_t job) {
      const int64_t batch = job / params.tiles();
      const int64_t row = job % params.tiles() % params.tiles_down() * kSide;
      const int64_t col = job % params.tiles() / params.tiles_down() * kSide;
      const Strided<From> from(params.from, batch);
      const Strided<T> to(params.to, batch);
      const T alpha = params.alpha.get<T>();
      if (params.reading == Reading::none && alpha != T{0}) return;
      const auto inside = [&](Place at) { return row + at.row < params.to.rows && col + at.col < params.to.cols; };

      From values[kEach] = {};
      KUKRI_UNROLL
      for (int i = 0; i < kEach; ++i) {
        const Place at = place(i, from.by_columns());
        if (inside(at) && alpha != T{0}) values[i] = read(from, params.reading, row + at.row, col + at.col);
      }
      KUKRI_UNROLL
      for (int i = 0; i < kEach; ++i) {
        const T value = NumericConverter<T, From>::convert(values[i]);
        arch::st_shared(address_of(place(i, from.by_columns())), alpha == T{1} ? value : alpha * value);
      }
      arch::sync_block();
      KUKRI_UNROLL
      for (int i = 0; i < kEach; ++i) {
        const Place at = place(i, to.by_columns());
        if (!inside(at)) continue;
        const T value = arch::ld_shared<T>(address_of(at));
        to.store(row + at.row, col + at.col, params.adds ? to.load(row + at.row, col + at.col) + value : value);
      }
    });
  }

 private:
  static constexpr int kEach = kSide * kSide / kLaunch.threads;

  struct Place {
    int row;
    int col;
  };

  static KUKRI_DEVICE Place place(int i, bool by_columns) {
    const int inner = arch::thread_index() & (kSide - 1);
    const int outer = (arch::thread_index() / kSide) + (i * kSide / kEach);
    return by_columns ? Place{inner, outer} : Place{outer, inner};
  }
  static KUKRI_DEVICE arch::SharedAddress address_of(Place at) {
    return arch::shared_memory() + (((at.row * (kSide + 1)) + at.col) * sizeof(T));
  }

  static KUKRI_DEVICE From read(const Strided<From>& from, Reading reading, int64_t row, int64_t col) {
    const bool mirrors = reading >= Reading::symmetric && row < col;
    const From value = from.load(mirrors ? col : row, mirrors ? row : col);
    if (reading == Reading::real || (reading == Reading::hermitian && row == col)) return real_part(value);
    return mirrors && reading == Reading::hermitian ? conjugate(value) : value;
  }
};

}  // namespace kukri::blas::detail
