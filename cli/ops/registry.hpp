// The operations that the commands know.
#pragma once

#include "cli/harness/benchmark.hpp"

// A line for each function that returns a Benchmark. The first is the default.
// clang-format off
#define KUKRI_FOR_EACH_BENCHMARK(X) \
  X(gemm_benchmark)                 \
  X(conv_benchmark)                 \
  X(linalg_benchmark)               \
  X(norms_benchmark)                \
  X(attention_benchmark)            \
  X(loss_benchmark)                 \
  X(quantization_benchmark)         \
  /* The end. */
// clang-format on

namespace kukri::cli {

#define KUKRI_DECLARE(function) Benchmark function();
KUKRI_FOR_EACH_BENCHMARK(KUKRI_DECLARE)
#undef KUKRI_DECLARE

inline const Benchmarks& all_benchmarks() {
#define KUKRI_CALL(function) function(),
  static const Benchmarks all{KUKRI_FOR_EACH_BENCHMARK(KUKRI_CALL)};
#undef KUKRI_CALL
  return all;
}

}  // namespace kukri::cli
