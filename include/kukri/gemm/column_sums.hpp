// Adds up the columns of a matrix in f32, always in the same order.
#pragma once

#include <kukri/gemm/column_sums_params.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/for_each_job.hpp>

namespace kukri::gemm::detail {

class ColumnSums {
 public:
  static constexpr arch::Launch kLaunch = ColumnSumsParams::kLaunch;

  static KUKRI_DEVICE void run(const ColumnSumsParams& params) {
    const AnyConstView& input = params.input;
    const int thread = arch::thread_index();
    const int width = params.width.value();
    const int height = params.width.quotient(kLaunch.threads);
    // Neighbouring threads read neighbouring elements.
    const bool down = input.row_stride == 1;
    const int my_row = down ? thread % height : params.width.quotient(thread);
    const int my_col = down ? thread / height : params.width.remainder(thread);
    tile::detail::for_each_job(params, [&](int64_t job) {
      const int64_t slice = job / params.across();
      const int64_t col = (job % params.across() * width) + my_col;
      const Rows rows{(slice * height) + my_row, params.sums.rows * height};
      float sum = col < params.sums.cols ? sum_of(input, rows, col) : 0;
      const arch::SharedAddress parts = arch::shared_memory() + (4 * my_col);
      arch::st_shared(parts + (4 * my_row * width), sum);
      arch::sync_block();
      if (my_row != 0 || col >= params.sums.cols) return;
      KUKRI_UNROLL_4
      for (int row = 1; row < height; ++row) sum += arch::ld_shared<float>(parts + (4 * row * width));
      store(params.sums, slice, col, sum);
    });
  }

 private:
  static constexpr int kLoads = 8;  ///< That a thread has in flight.

  struct Rows {
    int64_t first;
    int64_t step;
  };

  static KUKRI_DEVICE void store(const AnyView& sums, int64_t row, int64_t col, float sum) {
    void* const to = sums.address(row, col);
    if (sums.type == DataType::f32) return arch::st_global(to, sum);
    if (sums.type == DataType::f16) return arch::st_global(to, NumericConverter<half_t, float>::convert(sum));
    arch::st_global(to, NumericConverter<bfloat16_t, float>::convert(sum));
  }

  static KUKRI_DEVICE float sum_of(const AnyConstView& input, Rows rows, int64_t col) {
    if (input.type == DataType::f32) return sum_as<float>(input, rows, col);
    return input.type == DataType::f16 ? sum_as<half_t>(input, rows, col) : sum_as<bfloat16_t>(input, rows, col);
  }

  template <class T>
  static KUKRI_DEVICE float sum_as(const AnyConstView& input, Rows rows, int64_t col) {
    const T* const column =
        static_cast<const T*>(input.data) + (col / input.cols * input.batch_stride) + input.offset(0, col % input.cols);
    float total = 0;
    KUKRI_NO_UNROLL
    for (int64_t row = rows.first; row < input.rows; row += kLoads * rows.step) {
      T values[kLoads];
      KUKRI_UNROLL
      for (int i = 0; i < kLoads; ++i) {
        const int64_t at = row + (i * rows.step);
        values[i] = at < input.rows ? arch::ld_global<T>(column + (at * input.row_stride)) : T{};
      }
      float sum = 0;
      KUKRI_UNROLL
      for (const T value : values) sum += NumericConverter<float, T>::convert(value);
      total += sum;
    }
    return total;
  }
};

}  // namespace kukri::gemm::detail
