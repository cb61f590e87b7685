// The kernel that multiplies a matrix by a few vectors. Memory bounds it, so all that counts is to keep loads in
// flight.
#pragma once

#include <kukri/blas/params.hpp>
#include <kukri/blas/strided.hpp>

namespace kukri::blas::detail {

/// A block takes a strip of rows and a slice of K. The threads that share a row add up their sums in a fixed order.
template <DataType type>
class Gemv {
  using T = ElementOf<type>;

 public:
  static constexpr arch::Launch kLaunch = GemvParams::launch(type);

  static KUKRI_DEVICE void run(const GemvParams& params) {
    const int thread = arch::thread_index();
    const int part = params.along_k ? thread & 31 : thread >> 5;
    const int line = params.along_k ? thread >> 5 : thread & 31;
    const auto slot = [&](int of_part) {
      return arch::shared_memory() + (((of_part * params.rows()) + line) * sizeof(T));
    };
    for_each_job(params, [&](int64_t job) {
      const int64_t vector = job % params.vectors;
      const int64_t rest = job / params.vectors;
      const int64_t row = (rest % params.strips() * params.rows()) + line;
      const int64_t slice = rest / params.strips() % params.slices;
      const int64_t batch = rest / params.strips() / params.slices;
      const bool inside = row < params.y.rows;
      const T alpha = params.alpha.get<T>();

      T sum{0};
      if (inside && alpha != T{0} && params.a.cols > 0) {
        const int64_t depth = round_up<int64_t>(ceil_div<int64_t>(params.a.cols, params.slices), 32);
        const int64_t first = (slice * depth) + part;
        const auto count = static_cast<int>(greater<int64_t>(lesser(params.a.cols, (slice + 1) * depth) - first, 0));
        sum = dot(params, Strided<T>(params.a, batch).shifted(vector * params.shift).from(row, first),
                  Strided<T>(params.x, batch).from(first, vector), count);
      }
      arch::st_shared(slot(part), sum);
      arch::sync_block();
      if (part != 0 || !inside) return;
      for (int other = 1; other < params.parts(); ++other) sum = sum + arch::ld_shared<T>(slot(other));

      const Strided<T> y = Strided<T>(params.y, batch).from(row, (slice * params.vectors) + vector);
      const T beta = params.beta.get<T>();
      if (alpha != T{1} && params.a.cols > 0) sum = alpha * sum;
      y.store(0, 0, beta == T{0} ? sum : fused_add(beta, y.load(0, 0), sum));
    });
  }

 private:
  /// Of this thread's share of the next `count` of K.
  static KUKRI_DEVICE T dot(const GemvParams& params, Strided<T> a, Strided<T> x, int count) {
    constexpr int kBatch = lesser<int>(64 / sizeof(T), 12);  // More would not fit the registers.
    const int step = params.parts();
    const bool ones = !params.x.present();
    T sum{0};
    for (; count > 0; count -= kBatch * step) {
      T left[kBatch];
      T right[kBatch];
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        left[i] = i * step < count ? a.load(0, 0) : T{0};
        right[i] = i * step < count && !ones ? x.load(0, 0) : T{1};
        a = a.from(0, step);
        x = x.from(step, 0);
      }
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) sum = fused_add(left[i], right[i], sum);
    }
    return sum;
  }
};

}  // namespace kukri::blas::detail
