// Many products in one call: experts whose sizes only the device knows, and a list of unrelated problems.
#include <vector>

#include <kukri/runtime.hpp>

#include "support.hpp"

kukri::Status run_experts(int rows, int n, int k, cudaStream_t stream) {
  const int experts = 3;
  const kukri::half_t* const x = example::filled(rows * k, __float2half(1));
  kukri::half_t* const w = example::filled(experts * k * n, __float2half(0));
  float* const bias = example::filled(experts * n, 0.F);
  float* const y = example::filled(rows * n, -1.F);
  int32_t* const ends = example::filled(experts, 7);  // The second expert gets no rows.
  ends[2] = rows;
  for (int expert = 0; expert < experts; ++expert) {
    std::fill_n(w + (expert * k * n), k * n, __int2half_rn(expert + 1));
    std::fill_n(bias + (expert * n), n, 1000 * expert);
  }

  // Expert e has the rows from ends[e - 1] up to ends[e], and weights and a bias of its own.
  KUKRI_TRY(kukri::grouped_matmul(kukri::row_major(x, rows, k), kukri::column_major(w, k, n).batched(experts, k * n),
                                  kukri::row_major(y, rows, n), {kukri::Grouping::rows, ends},
                                  {.bias = kukri::per_column(bias, n).batched(experts, n), .stream = stream}));

  return example::check("y", y, rows * n, [&](int i) { return i / n < 7 ? k : (3 * k) + 2000; });
}

auto matrix(int rows, int cols, float value) {
  return kukri::row_major(example::filled(rows * cols, value), rows, cols);
}

kukri::Status run_list(cudaStream_t stream) {
  const auto a0 = matrix(5, 9, 1);
  const auto b0 = matrix(9, 7, 2);
  const auto d0 = matrix(5, 7, -1);
  const auto a1 = matrix(20, 3, 4);
  const auto b1 = matrix(3, 11, 5);
  const auto d1 = matrix(20, 11, 6);

  const std::vector<kukri::MatmulProblem> problems{{a0, b0, d0}, {a1, b1, d1, /*alpha=*/2, /*beta=*/1, /*c=*/d1}};
  KUKRI_TRY(kukri::matmul_list(problems.data(), problems.size(), {.stream = stream}));

  KUKRI_TRY(example::check("d0", d0.data, 5 * 7, [](int) { return 9 * 2; }));
  return example::check("d1", d1.data, 20 * 11, [](int) { return (2 * 3 * 4 * 5) + 6; });
}

int main() {
  const kukri::Status status = run_experts(40, 24, 72, nullptr);
  return example::exit_code(status.ok() ? run_list(nullptr) : status);
}
