#include "calls.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using enum Per;
using gemm::Backend;
using gemm::Config;

constexpr gemm::Schedule kPingpong = gemm::Schedule::pingpong;

/// It brings the sums to where the smooth activations bend.
constexpr Coefficient kSmall{1.0 / 16};

std::vector<GroupedCall> grouped(Grouping kind, std::vector<Call> calls) {
  std::vector<GroupedCall> result;
  for (Call& call : calls) {
    if (call.size.k == kRagged.k) call.size = kGrouped;
    result.push_back({call, kind});
  }
  return result;
}

}  // namespace

std::vector<GroupedCall> calls_by_rows() {
  return grouped(Grouping::rows,
                 {{.name = "bias", .config = Config{.tile = {64, 64, 64}}, .d = {bf16}, .bias = {column, {bf16}}},
                  {.name = "all terms",
                   .config = Config{.tile = {64, 48, 64}, .cluster = {1, 2}, .swap = true},
                   .size = {150, 80, 150, 6},
                   .a = {f16},
                   .b = {f16, kRows},
                   .d = {f16},
                   .alpha = kSmall,
                   .beta = {-0.5},
                   .c = Place{f16},
                   .bias = {column},
                   .pre_activation = Place{f16},
                   .activation = Activation::swiglu,
                   .amax = true,
                   .scale_d = {4}},
                  {.name = "line scales",
                   .config = Config{.tile = {64, 64, 128}, .cluster = {2, 1}, .schedule = kPingpong},
                   .size = {150, 80, 150, 6},
                   .a = {e4m3},
                   .d = {bf16},
                   .scale_a = {row, {f32, kColumns}},
                   .scale_b = {column}},
                  {.name = "block scales",
                   .config = Config{.tile = {128, 128, 128}},
                   .size = {150, 139, 150, 6},
                   .a = {e4m3},
                   .scale_a = {strip},
                   .scale_b = {block}},
                  {.name = "ampere",
                   .config = Config{.tile = {64, 64, 32}, .backend = Backend::ampere},
                   .a = {bf16, kRows, 1},
                   .alpha = kSmall,
                   .bias = {column},
                   .activation = Activation::swiglu},
                  {.name = "f32", .a = {f32}, .d = {f32, kColumns}, .scale_b = {tensor}}});
}

std::vector<GroupedCall> calls_by_depth() {
  return grouped(Grouping::depth, {{.name = "weight gradient",
                                    .config = Config{.tile = {64, 64, 64}, .cluster = {2, 1}},
                                    .a = {bf16, kColumns},
                                    .b = {bf16, kRows}},
                                   {.name = "other orders",
                                    .config = Config{.tile = {64, 64, 64}, .schedule = kPingpong, .swap = true},
                                    .a = {f16},
                                    .d = {f16},
                                    .beta = {1},
                                    .c = Place{f32},
                                    .bias = {column}},
                                   {.name = "f32", .a = {f32}}});
}

std::vector<GroupedCall> packed_calls() {
  constexpr Size kDeep{21, 139, 523, 2};
  return {{.call = {.name = "planned", .size = {16, 256, 512}}, .format = {4, 64}},
          {.call = {.name = "slices",
                    .config = Config{.tile = {64, 16, 128}, .swap = true, .slices = 2},
                    .size = kDeep,
                    .a = {f16}},
           .format = {4, 32, true, bf16},
           .rounds = true},
          {.call = {.name = "split in a cluster",
                    .config = Config{.tile = {64, 16, 256}, .cluster = {1, 1, 2}, .swap = true},
                    .size = kDeep,
                    .bias = {column}},
           .format = {8, 128, false, f16},
           .permuted = true,
           .rounds = true},
          {.call = {.name = "experts",
                    .config = Config{.tile = {64, 32, 128}, .cluster = {2, 1}, .swap = true},
                    .size = {150, 64, 150, 6},
                    .d = {bf16},
                    .bias = {column},
                    .activation = Activation::swiglu},
           .kind = Grouping::rows,
           .format = {8, 64, true, bf16}},
          {.call = {.name = "expanded",
                    .config = Config{.tile = {64, 64, 32}, .backend = Backend::ampere},
                    .size = {150, 64, 150, 6},
                    .bias = {column},
                    .activation = Activation::swiglu},
           .kind = Grouping::rows,
           .format = {4, 32, true},
           .rounds = true}};
}

std::vector<GroupedCall> each_type_on_each_route() {
  const std::optional<Config> routes[] = {
      Config{.tile = {128, 128, 64}, .cluster = {2, 1}},
      Config{.tile = {64, 64, 64}, .cluster = {1, 2}, .schedule = kPingpong, .swap = true}, std::nullopt};
  std::vector<GroupedCall> calls;
  for (const std::optional<Config>& route : routes) {
    const Call types[] = {{.d = {bf16}},
                          {.a = {f16}, .b = {f16, kRows}},
                          {.a = {e4m3}, .b = {e5m2, kRows}, .scale_a = {row}, .scale_b = {column}},
                          {.a = {e4m3}, .d = {bf16}, .scale_a = {strip, {f32, kColumns}}, .scale_b = {block}},
                          {.a = {f32}, .precision = Precision::tf32}};
    for (Call call : types) {
      call.size = {150, 144, 150, 6};
      call.config = route;
      if (route) {
        call.config->tile.k = 128 / size_of(call.a.type);
        call.config->precision = call.precision;
      }
      calls.push_back({call, Grouping::rows});
      calls.push_back({call, Grouping::slots});
      calls.push_back({call, Grouping::rows, true, true});
      if (call.d.type == bf16) calls.back().call.size.k = 400;  // Rows that a kernel can gather by itself.
      if (call.scale_a.per != strip && (call.a.type != f32 || !route)) calls.push_back({call, Grouping::depth});
    }
  }
  return calls;
}

std::vector<GroupedCall> each_weight_format() {
  // The rows of A choose among the planner's tiles.
  constexpr int kRowsOfA[] = {1, 29, 60, 150, 7};
  std::vector<GroupedCall> calls;
  for (const WeightFormat& format : every_weight_format()) {
    // Each type of A meets every format, but each type of scale only for some group sizes.
    const bool same = format.group == 64;
    const DataType type = (format.scale_type == f16) == same ? f16 : bf16;
    calls.push_back(
        {.call = {.size = {kRowsOfA[calls.size() % 5], 139, 523}, .a = {type}}, .format = format, .rounds = true});
  }
  return calls;
}

}  // namespace kukri::test
