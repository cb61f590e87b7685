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

/// A line such as `case M N K BATCH f32 rc tf32`, with the orders of A and B and the precision, is followed by lines of
/// a time and a configuration.
inline std::vector<SweptCase> read_sweep(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::vector<SweptCase> cases;
  for (std::string word; file >> word;) {
    if (word == "case") {
      int64_t m = 0;
      int64_t n = 0;
      int64_t k = 0;
      int64_t batch = 0;
      std::string type;
      std::string orders;
      std::string precision;
      file >> m >> n >> k >> batch >> type >> orders >> precision;
      const auto matrix = [&](int64_t rows, int64_t cols, char order) {
        return AnyView(nullptr, runtime::enumerator_named<DataType>(type).value(),
                       {rows, cols, order == 'r' ? cols : 1, order == 'r' ? 1 : rows, batch, rows * cols});
      };
      const gemm::detail::Problem problem{matrix(m, k, orders.at(0)),
                                          matrix(k, n, orders.at(1)),
                                          matrix(m, n, 'r'),
                                          {.precision = runtime::enumerator_named<Precision>(precision).value()}};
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
