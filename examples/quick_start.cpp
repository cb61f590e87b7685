// The shortest way to a product, from plain C++17.
#include <kukri/runtime.hpp>

#include "support.hpp"

kukri::Status multiply(const kukri::half_t* a, const kukri::half_t* b, float* d, int m, int n, int k,
                       cudaStream_t stream) {
  return kukri::matmul(kukri::row_major(a, m, k), kukri::column_major(b, k, n), kukri::row_major(d, m, n),
                       {.stream = stream});
}

kukri::Status run(int m, int n, int k) {
  float* const d = example::filled(m * n, -1.F);
  KUKRI_TRY(multiply(example::filled(m * k, __float2half(2)), example::filled(k * n, __float2half(3)), d, m, n, k, {}));
  return example::check("D", d, m * n, [&](int) { return 2 * 3 * k; });
}

int main() { return example::exit_code(run(30, 200, 96)); }
