// A layer that compiles and allocates at start-up, and then serves any number of tokens without either.
#include <kukri/runtime.hpp>

#include "support.hpp"

kukri::Status serve(int max_tokens, int n, int k) {
  const kukri::half_t* const a = example::filled(max_tokens * k, __float2half(2));
  const auto weights = kukri::column_major(example::filled(k * n, __float2half(3)), k, n);
  float* const d = example::filled(max_tokens * n, -1.F);
  kukri::Options options;

  size_t bytes = 0;
  KUKRI_TRY(kukri::prepare_matmul(kukri::row_major(a, max_tokens, k), weights, kukri::row_major(d, max_tokens, n),
                                  options, /*min_rows=*/1, bytes));
  if (bytes > 0) options.workspace = {example::filled<char>(bytes, 0), bytes};  // Any device memory.
  kukri::forbid_compiling(true);

  for (const int tokens : {1, 5, max_tokens}) {
    KUKRI_TRY(kukri::matmul(kukri::row_major(a, tokens, k), weights, kukri::row_major(d, tokens, n), options));
    KUKRI_TRY(example::check("D", d, max_tokens * n, [&](int i) { return i < tokens * n ? 2 * 3 * k : -1; }));
  }
  return {};
}

int main() { return example::exit_code(serve(30, 200, 96)); }
