// A GEMM with a fused epilogue, from plain C++17. The runtime picks the kernel and compiles it.
#include <kukri/runtime.hpp>

#include "support.hpp"

kukri::Status linear(const kukri::half_t* a, const kukri::half_t* b, const float* bias, const float* gains, float* d,
                     int m, int n, int k, cudaStream_t stream) {
  return kukri::matmul(kukri::row_major(a, m, k), kukri::column_major(b, k, n), kukri::row_major(d, m, n),
                       {.bias = kukri::per_column(bias, n),
                        .activation = kukri::Activation::relu,
                        .epilogue = {"fminf(x * gain, 1000.f)", {{"gain", kukri::per_row(gains, m)}}},
                        .stream = stream});
}

kukri::Status run(int m, int n, int k) {
  float* const bias = example::filled(n, 0.F);
  float* const gains = example::filled(m, 0.F);
  float* const d = example::filled(m * n, -1.F);
  for (int col = 0; col < n; ++col) bias[col] = static_cast<float>(-4 * col);
  for (int row = 0; row < m; ++row) gains[row] = static_cast<float>(row % 4);

  KUKRI_TRY(linear(example::filled(m * k, __float2half(2)), example::filled(k * n, __float2half(3)), bias, gains, d, m,
                   n, k, nullptr));
  return example::check(
      "D", d, m * n, [&](int i) { return std::min(std::max((2 * 3 * k) + bias[i % n], 0.F) * gains[i / n], 1000.F); });
}

int main() { return example::exit_code(run(300, 200, 96)); }
