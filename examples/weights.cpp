// Packs 4-bit weights on the host, and multiplies by them.
#include <vector>

#include <kukri/weights.hpp>

#include "support.hpp"

/// Stands for cudaMalloc and cudaMemcpy.
const void* copy_to_device(const std::vector<uint8_t>& bytes) {
  auto* const copy = example::filled<uint8_t>(bytes.size(), 0);
  std::copy(bytes.begin(), bytes.end(), copy);
  return copy;
}

kukri::Status run(int m, int n, int k, cudaStream_t stream) {
  const kukri::half_t* const a = example::filled(m * k, __float2half(2));
  auto* const q = example::filled<int8_t>(k * n, 0);
  const float* const s = example::filled(k / 128 * n, 0.25F);
  float* const d = example::filled(m * n, -1.F);
  const auto of_column = [&](int i) { return (i % n % 16) - 8; };
  for (int i = 0; i < k * n; ++i) q[i] = static_cast<int8_t>(of_column(i));

  kukri::HostWeights packed;
  KUKRI_TRY(kukri::pack_weights({.values = kukri::row_major(q, k, n), .scales = kukri::row_major(s, k / 128, n)},
                                {.bits = 4, .group = 128}, packed));
  const kukri::PackedWeights b = packed.at(copy_to_device(packed.bytes));  // `packed` may go now.
  KUKRI_TRY(kukri::matmul(kukri::row_major(a, m, k), b, kukri::row_major(d, m, n), {.stream = stream}));

  return example::check("D", d, m * n, [&](int i) { return 2 * 0.25 * of_column(i) * k; });
}

int main() { return example::exit_code(run(5, 72, 256, nullptr)); }
