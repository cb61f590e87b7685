// Measured times of the planner's candidates, as bench/planner/sweep_planner.cpp prints them.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <kukri/host/packed_weights.hpp>

#include "runtime/ops/conv/convolve.hpp"

namespace kukri::bench {

template <class Problem>
struct Swept {
  std::string name;
  Problem problem;                             ///< Its arrays are packed, and lie nowhere.
  std::map<std::string, double> microseconds;  ///< By the initializer of the configuration.
};
using SweptCase = Swept<gemm::detail::Problem>;

/// From the rest of a line such as `case M N K BATCH f32 rc tf32`, with the orders of A and B and the precision.
/// `tensor` or `block` may follow for scales, `int4` or `int8` for packed weights, or `swiglu`.
inline gemm::detail::Problem read_case(const std::string& name) {
  std::istringstream file(name);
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
  const DataType out = is_fp8(in) ? DataType::bf16 : (is_int8(in) ? DataType::s32 : in);
  gemm::detail::Problem problem{matrix(in, m, k, orders.at(0)),
                                matrix(in, k, n, orders.at(1)),
                                matrix(out, m, extra == " swiglu" ? n / 2 : n, 'r'),
                                {.precision = runtime::enumerator_named<Precision>(precision).value()}};
  Options& options = problem.options;
  const auto blocks = [](int64_t length) { return ceil_div<int64_t>(length, 128); };
  if (extra == " swiglu") options.activation = Activation::swiglu;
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

/// From the rest of a line such as `case forward IMAGES CHANNELS SIDE FILTERS TAPS STRIDE GROUPS bf16`, or with tf32.
inline conv::detail::Problem read_conv_case(const std::string& name) {
  std::istringstream file(name);
  std::string pass_name;
  std::string type;
  int64_t images = 0;
  int64_t channels = 0;
  int64_t side = 0;
  int64_t filters = 0;
  int64_t taps = 0;
  int64_t stride = 0;
  int64_t groups = 0;
  file >> pass_name >> images >> channels >> side >> filters >> taps >> stride >> groups >> type;
  const Pass pass = runtime::enumerator_named<Pass>(pass_name).value();
  const Convolution convolution{.stride = stride, .padding = (taps - 1) / 2, .groups = groups};
  const auto tensor = [&](int64_t count, int64_t size, int64_t width) {
    return AnyTensor(nullptr, type == "tf32" ? DataType::f32 : DataType::bf16,
                     channels_last<char>(nullptr, count, {size, size}, width));
  };
  const AnyTensor x = tensor(images, side, channels);
  const AnyTensor w = tensor(filters, taps, channels / groups);
  const AnyTensor y = tensor(images, convolution.output_size(0, side, taps), filters);
  return runtime::with_placeholders(
      conv::detail::Problem{pass,
                            pass == Pass::data_gradient ? y : x,
                            pass == Pass::weight_gradient ? y : w,
                            pass == Pass::forward ? y : (pass == Pass::data_gradient ? x : w),
                            convolution,
                            {.precision = type == "tf32" ? Precision::tf32 : Precision::full}});
}

/// The line of a case may be followed by lines of a time and a configuration.
template <class Problem = gemm::detail::Problem>
std::vector<Swept<Problem>> read_sweep(const std::filesystem::path& path,
                                       Problem (*read)(const std::string&) = read_case) {
  std::ifstream file(path);
  std::vector<Swept<Problem>> cases;
  for (std::string word; file >> word;) {
    std::string rest;
    std::getline(file >> std::ws, rest);
    if (word == "case") {
      cases.push_back({rest, read(rest), {}});
    } else if (!cases.empty()) {
      cases.back().microseconds[rest] = std::stod(word);
    } else {
      break;
    }
  }
  if (cases.empty() || !file.eof())
    throw std::runtime_error(path.string() + " is not an output of planner_cases.py or bench_sweep_planner");
  return cases;
}

/// For a CLI::App.
inline void add_device_options(auto& app, DeviceInfo& device) {
  app.add_option("--memory", device.memory_gb_per_s, "The GPU's peak in GB/s (an H100's by default)");
  app.add_option("--l2", device.l2_bytes, "The bytes of its L2 (an H100's by default)");
}

}  // namespace kukri::bench
