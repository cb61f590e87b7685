#include "runtime/source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

namespace kukri::runtime {
namespace {

std::string arguments(DataType type, Order order) {
  return fmt::format("kukri::DataType::{}, kukri::Order::{}", name_of(type),
                     order == Order::row_major ? "row_major" : "column_major");
}

std::string initializer(const gemm::detail::Operand& operand) {
  return fmt::format("{{{}, kukri::epilogue::Role::{}}}", arguments(operand.type, operand.order),
                     name_of(operand.scales));
}

}  // namespace

std::string initializer(const gemm::Config& config) {
  const auto& [tile, cluster, stages, schedule, swap, backend, slices, precision, unaligned] = config;
  std::string text = fmt::format("{{.tile = {{{}, {}, {}}}", tile.m, tile.n, tile.k);
  if (cluster.k != 1) {
    text += fmt::format(", .cluster = {{{}, {}, {}}}", cluster.m, cluster.n, cluster.k);
  } else if (cluster.m != 1 || cluster.n != 1) {
    text += fmt::format(", .cluster = {{{}, {}}}", cluster.m, cluster.n);
  }
  if (stages != 0) text += fmt::format(", .stages = {}", stages);
  if (schedule == gemm::Schedule::pingpong) text += ", .schedule = kukri::gemm::Schedule::pingpong";
  if (swap) text += ", .swap = true";
  if (backend != gemm::Backend::hopper) text += fmt::format(", .backend = kukri::gemm::Backend::{}", name_of(backend));
  if (slices == gemm::kStreamK) {
    text += ", .slices = kukri::gemm::kStreamK";
  } else if (slices != 1) {
    text += fmt::format(", .slices = {}", slices);
  }
  if (precision != Precision::full) text += fmt::format(", .precision = kukri::Precision::{}", name_of(precision));
  if (unaligned) text += ", .unaligned = true";
  return text + "}";
}

std::string initializer(const epilogue::Terms& terms) {
  const auto& [alpha, scale_a, scale_b, beta, c, bias, pre_activation, activation, clamp, amax, scale_d] = terms;
  std::vector<std::string> fields;
  const auto add = [&](const char* name, epilogue::Declared term) {
    if (!term.present()) return;
    fields.push_back(fmt::format(".{} = {{kukri::epilogue::Role::{}, {}}}", name, name_of(term.role),
                                 arguments(term.type, term.order)));
  };
  add("alpha", alpha);
  add("scale_a", scale_a);
  add("scale_b", scale_b);
  add("beta", beta);
  add("c", c);
  add("bias", bias);
  add("pre_activation", pre_activation);
  if (activation != Activation::none)
    fields.push_back(fmt::format(".activation = kukri::Activation::{}", name_of(activation)));
  if (clamp) fields.emplace_back(".clamp = true");
  if (amax) fields.emplace_back(".amax = true");
  add("scale_d", scale_d);
  return fmt::format("{{{}}}", fmt::join(fields, ", "));
}

std::string initializer(const gemm::detail::Spec& spec) {
  const auto& [config, a, b, d, whole_lines, gated, operands, grouping, packed, gathers, unfolds, renumbers, lower,
               wide_sums] = spec;
  return fmt::format(
      "{{.config = {}, .a = {}, .b = {}, .d = {}, .whole_lines = {}, .gated = {}, .operands = {{{:#x}U, {:#x}U, {}}}, "
      ".grouping = kukri::Grouping::{}, .packed = {{{}, {}, {}, kukri::DataType::{}}}, .gathers = {}, "
      ".unfolds = {}, .renumbers = {}, .lower = {}, .wide_sums = {}}}",
      initializer(config), initializer(a), initializer(b), initializer(d), whole_lines, gated, operands.first_half,
      operands.second_half, operands.count, name_of(grouping), packed.bits, packed.group, packed.zero_points,
      name_of(packed.scale_type), gathers, unfolds, renumbers, lower, wide_sums);
}

std::string label(const gemm::detail::Operand& operand) {
  return fmt::format("{}:{}", name_of(operand.type), operand.order == Order::row_major ? "row" : "column");
}

}  // namespace kukri::runtime
