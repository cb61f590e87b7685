// Measured times of the planner's candidates, as bench/compact_sweep.py writes them.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::bench {

struct SweptCase {
  gemm::detail::Problem problem;               ///< Its matrices are packed, and lie nowhere.
  std::map<std::string, double> microseconds;  ///< By the initializer of the configuration.
};

/// A line `case M N K BATCH` is followed by lines of a time and a configuration.
inline std::vector<SweptCase> read_sweep(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::vector<SweptCase> cases;
  for (std::string word; file >> word;) {
    if (word == "case") {
      int64_t m = 0;
      int64_t n = 0;
      int64_t k = 0;
      int64_t batch = 0;
      file >> m >> n >> k >> batch;
      const auto matrix = [&](int64_t rows, int64_t cols) {
        return AnyView(nullptr, DataType::bf16, {rows, cols, cols, 1, batch, rows * cols});
      };
      const gemm::detail::Problem problem{matrix(m, k), matrix(n, k).transposed(), matrix(m, n), {}};
      cases.push_back({runtime::with_placeholders(problem), {}});
    } else if (std::string config; !cases.empty() && std::getline(file >> std::ws, config)) {
      cases.back().microseconds[config] = std::stod(word);
    } else {
      break;
    }
  }
  if (cases.empty() || !file.eof())
    throw std::runtime_error(path.string() + " is not an output of bench/compact_sweep.py");
  return cases;
}

}  // namespace kukri::bench
