#include "cli/ops/gemm/check.hpp"

#include <cmath>

namespace kukri::cli {
namespace {

std::string text_of_element(Number value, DataType type) {
  const int digits = size_of(type) > 4 && type != DataType::c64 ? 17 : 10;
  const std::string real = fmt::format("{:.{}g}", value.re, digits);
  return is_complex(type) ? fmt::format("{}{:+.{}g}i", real, value.im, digits) : real;
}

Finding examine(const Operands& operands, const Judge& judge, const DeviceContext& device) {
  const RotatingBuffer& d = operands.d;
  auto* const comparison = static_cast<Comparison*>(operands.verdict);
  device.put(comparison, {Comparison{}});
  compare(d, judge, comparison, device);
  const auto [verdict, first] = device.get(comparison, 1).at(0);
  Finding finding{.error = verdict.squared_values > 0 ? std::sqrt(verdict.squared_errors / verdict.squared_values) : 0};
  if (verdict.wrong == 0) return finding;
  finding.mistakes =
      fmt::format("D({}, {}) of batch {} is {}, expected {} +- {:.2g}; {} of the {} elements of {} calls are wrong",
                  first.row, first.col, first.batch, text_of_element(first.found, d.first.type),
                  text_of_element(first.expected.value, d.first.type), first.expected.slack, verdict.wrong,
                  d.count * d.elements(), d.count);
  return finding;
}

}  // namespace

void fill_inputs(const Arrays& arrays, const Operands& operands, const DeviceContext& device) {
  uint64_t seed = 0;
  for (const Input& input : arrays.inputs) fill(operands.*input.buffer, input.values, ++seed, device);
}

Contender contender_of(Call call, const Operands& operands, Activation activation, Tolerance tolerance,
                       const DeviceContext& device) {
  const RotatingBuffer d = operands.d;
  return {.call = std::move(call),
          .sets = operands.a.count,
          .poison = [=] { device.set_bytes(d.first.data, 0xff, d.count * d.stride); },
          .examine = [=] { return examine(operands, {operands.reference, activation, tolerance}, device); }};
}

}  // namespace kukri::cli
