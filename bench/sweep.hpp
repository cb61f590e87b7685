// Measured times of the planner's candidates, as bench/compact_sweep.py writes them.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <kukri/host/packed_weights.hpp>

#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::bench {

struct SweptCase {
  gemm::detail::Problem problem;               ///< Its matrices are packed, and lie nowhere.
  std::map<std::string, double> microseconds;  ///< By the initializer of the configuration.
};

/// From the rest of a line such as `case M N K BATCH f32 rc tf32`, with the orders of A and B and the precision.
/// `tensor` or `block` may follow for scales, and `int4` or `int8` for packed weights.
inline gemm::detail::Problem read_case(std::istream& file) {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t batch = 0;
  std::string type;
  std::string orders;
  std::string precision;
  std::string extra;
  std::getline(file >> m >> n >> k >> batch >> type >> orders >> precision, extra);
  const auto matrix = [&](DataType of, int64_t rows, int64_t cols, char order) {
    return AnyView(nullptr, of, {rows, cols, order == 'r' ? cols : 1, order == 'r' ? 1 : rows, batch, rows * cols});
  };
  const DataType in = runtime::enumerator_named<DataType>(type).value();
  gemm::detail::Problem problem{matrix(in, m, k, orders.at(0)),
                                matrix(in, k, n, orders.at(1)),
                                matrix(is_fp8(in) ? DataType::bf16 : in, m, n, 'r'),
                                {.precision = runtime::enumerator_named<Precision>(precision).value()}};
  Options& options = problem.options;
  const auto blocks = [](int64_t length) { return ceil_div<int64_t>(length, 128); };
  if (extra == " tensor") options.scale_a = options.scale_b = {matrix(DataType::f32, 1, 1, 'r')};
  if (extra == " block") {
    options.scale_a = {matrix(DataType::f32, m, blocks(k), 'c'), 1, 128};
    options.scale_b = {matrix(DataType::f32, blocks(k), blocks(n), 'c'), 128, 128};
  }
  if (extra.starts_with(" int")) {
    options.packing.format = {.bits = extra.back() - '0', .scale_type = in};
    problem.b = PackedWeights{nullptr, k, n}.view();
  }
  return runtime::with_placeholders(problem);
}

/// Each line of a case is followed by lines of a time and a configuration.
inline std::vector<SweptCase> read_sweep(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::vector<SweptCase> cases;
  for (std::string word; file >> word;) {
    if (word == "case") {
      cases.push_back({read_case(file), {}});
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
