// The kernel that multiplies a matrix by a few vectors. Memory bounds it, so all that counts is to keep loads in
// flight.
#pragma once

#include <kukri/blas/params.hpp>
#include <kukri/blas/strided.hpp>

namespace kukri::blas::detail {

/// A block takes a strip of rows and a slice of K. The threads that share a row add up their sums in a fixed order.
template <DataType type, int each>
class Gemv {
  using T = ElementOf<type>;

 public:
  static constexpr arch::Launch kLaunch = GemvParams::launch(type, each);

  static KUKRI_DEVICE void run(const GemvParams& params) {
    const int thread = arch::thread_index();
    const int part = params.along_k ? thread & 31 : thread >> 5;
    const int line = params.along_k ? thread >> 5 : thread & 31;
    const auto slot = [&](int of_part, int of_line) {
      return arch::shared_memory() + (((of_part * params.rows()) + of_line) * sizeof(T));
    };
    for_each_job(params, [&](int64_t job) {
      const int64_t vector = job % params.vectors;
      const int64_t rest = job / params.vectors;
      const int64_t first_row = rest % params.strips() * params.rows();
      const int64_t slice = rest / params.strips() % params.slices;
      const int64_t batch = rest / params.strips() / params.slices;
      const auto rows = static_cast<int>(params.y.rows - first_row);
      const T alpha = params.alpha.get<T>();

      Fragment<T, each> sums{};
      if (line < rows && alpha != T{0} && params.a.cols > 0) {
        const int64_t depth = round_up<int64_t>(ceil_div<int64_t>(params.a.cols, params.slices), 32);
        const int64_t first = (slice * depth) + part;
        const auto count = static_cast<int>(greater<int64_t>(lesser(params.a.cols, (slice + 1) * depth) - first, 0));
        sums = dot(params, Strided<T>(params.a, batch).shifted(vector * params.shift).from(first_row + line, first),
                   Strided<T>(params.x, batch).from(first, vector), rows - line, count);
      }
      KUKRI_UNROLL
      for (int i = 0; i < each; ++i) arch::st_shared(slot(part, line + (32 * i)), sums[i]);
      arch::sync_block();
      if (thread >= lesser(rows, params.rows())) return;
      T sum = arch::ld_shared<T>(slot(0, thread));
      for (int other = 1; other < params.parts(); ++other) sum = sum + arch::ld_shared<T>(slot(other, thread));

      const Strided<T> y = Strided<T>(params.y, batch).from(first_row + thread, (slice * params.vectors) + vector);
      const T beta = params.beta.get<T>();
      if (alpha != T{1} && params.a.cols > 0) sum = alpha * sum;
      y.store(0, 0, beta == T{0} ? sum : fused_add(beta, y.load(0, 0), sum));
    });
  }

 private:
  /// Of this thread's share of the next `count` of K, in an A that has `rows` more.
  static KUKRI_DEVICE Fragment<T, each> dot(const GemvParams& params, Strided<T> a, Strided<T> x, int rows, int count) {
    constexpr int kBatch = lesser<int>(120 / ((each + 1) * sizeof(T)), 12);  // More would not fit the registers.
    const int step = params.parts();
    const bool ones = !params.x.present();
    Fragment<T, each> sums{};
    for (; count > 0; count -= kBatch * step) {
      T left[kBatch][each];
      T right[kBatch];
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        KUKRI_UNROLL
        for (int r = 0; r < each; ++r) {
          // Several rows are only for a row stride of 1.
          left[i][r] = i * step < count && 32 * r < rows ? a.as_stored().shifted(32 * r).load(0, 0) : T{0};
        }
        right[i] = i * step < count && !ones ? x.as_stored().load(0, 0) : T{1};
        a = a.from(0, step);
        x = x.from(step, 0);
      }
      KUKRI_UNROLL
      for (int i = 0; i < kBatch * each; ++i)
        sums[i % each] = fused_add(a.seen(left[i / each][i % each]), x.seen(right[i / each]), sums[i % each]);
    }
    return sums;
  }
};

}  // namespace kukri::blas::detail
