#include "calls.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace kukri::test {
namespace {

using enum DataType;
using enum Activation;
using enum Per;
using gemm::Backend;
using gemm::Config;
using Values = std::vector<double>;

constexpr gemm::Schedule kPingpong = gemm::Schedule::pingpong;

/// It brings the sums to where the smooth activations bend.
constexpr Coefficient kSmall{1.0 / 16};

const Epilogue kSixOperands{"(x * gain + old) * all - left + right * other + row - 2 * col + 3 * batch",
                            {{"gain", {column, {f16}}},
                             {"old", {element, {bf16}}},
                             {"all", {tensor, {.type = f64, .shared = true}}},
                             {"left", {row, {s8, kColumns}}},
                             {"right", {column, {.type = e4m3, .offset = 1}}},
                             {"other", {element, {u8, kColumns, 1}}}},
                            [](double x, const Values& v) {
                              return (((x * v[0]) + v[1]) * v[2]) - v[3] + (v[4] * v[5]) + v[6] - (2 * v[7]) +
                                     (3 * v[8]);
                            }};

const Epilogue kGate{"x * sigmoid(gate)",
                     {{"gate", {element, {f32}}}},
                     [](double x, const Values& v) { return x / (1 + std::exp(-v[0])); },
                     true};

const Epilogue kCausal{"col > row ? -1.f : x", {}, [](double x, const Values& v) { return v[1] > v[0] ? -1 : x; }};

/// Adds what the call leaves out of the terms that go with any real type.
Call with_all_terms(Call call) {
  call.alpha.value = kSmall.value;
  if (call.scale_a.per == nothing) call.scale_a = {row, {f32, kColumns}};
  if (call.scale_b.per == nothing) call.scale_b = {column};
  call.beta.value = -0.5;
  if (!call.c) call.c = call.d;
  if (call.bias.per == nothing) call.bias = {column, {call.d.type}};
  if (!call.pre_activation) call.pre_activation = call.d;
  if (call.activation == none) call.activation = gelu;
  call.clamp = {-3, 9.5};
  call.amax = true;
  call.scale_d.value = 4;
  return call;
}

std::vector<Call> eight_bit_calls() {
  return {
      {.name = "tensor scales",
       .config = Config{.tile = {64, 64, 128}},
       .size = kWholeLines,
       .a = {e4m3},
       .scale_a = {tensor},
       .scale_b = {tensor}},
      {.name = "line scales",
       .config = Config{.tile = {128, 128, 128}, .slices = gemm::kStreamK},
       .size = kWholeLines,
       .a = {e4m3},
       .b = {e4m3, kRows},
       .d = {bf16},
       .scale_a = {row, {f32, kColumns}},
       .scale_b = {column}},
      {.name = "FP8 output",
       .config = Config{.tile = {64, 96, 64}, .schedule = kPingpong, .precision = Precision::fast_sums},
       .size = kWholeLines,
       .a = {e5m2, kColumns},
       .b = {e4m3, kColumns},
       .d = {e4m3},
       .bias = {tensor},
       .amax = true,
       .scale_d = {4, f32}},
      {.name = "block scales",
       .config = Config{.tile = {128, 96, 128}, .cluster = {2, 1}},
       .size = {141, 264, 523, 2},
       .a = {e5m2},
       .d = {f16},
       .scale_a = {strip, {f32, kColumns}},
       .scale_b = {block, {f32, kColumns}}},
      {.name = "block scales, swapped",
       .config = Config{.tile = {64, 24, 128}, .cluster = {1, 1, 2}, .swap = true},
       .size = {29, 267, 523, 2},
       .a = {e4m3},
       .b = {e5m2, kRows},
       .scale_a = {strip, {f32, kRows, 3, 1}},
       .scale_b = {block},
       .beta = {2}},
      {.name = "gated strips",
       .config = Config{.tile = {64, 32, 128}, .cluster = {1, 2}},
       .a = {e4m3},
       .d = {bf16, kColumns},
       .alpha = kSmall,
       .scale_a = {block},
       .scale_b = {strip},
       .activation = swiglu},
      {.name = "saturating",
       .config = Config{.tile = {128, 80, 128}, .slices = 2},
       .a = {s8, kColumns},
       .b = {u8, kRows},
       .alpha = {100003},
       .beta = {-3, s32},
       .bias = {row, {s8}},
       .activation = relu,
       .clamp = {.high = 2000000001}},
      {.name = "s8 output", .config = Config{.tile = {64, 48, 64}, .cluster = {1, 2}}, .a = {s8}, .d = {s8}},
      {.name = "dequantised",
       .config = Config{.tile = {128, 48, 256}, .schedule = kPingpong, .swap = true},
       .size = {144, 75, 523, 3},
       .a = {u8},
       .b = {s8, kColumns},
       .d = {u8, kColumns},
       .scale_a = {tensor},
       .scale_b = {column},
       .bias = {column, {s32}}},
      {.name = "u8 on ampere",
       .config = Config{.tile = {64, 64, 64}, .backend = Backend::ampere},
       .a = {u8, kColumns},
       .b = {u8, kRows}},
  };
}

std::vector<Call> sixteen_bit_calls() {
  return {
      with_all_terms({.name = "all terms",
                      .config = Config{.tile = {128, 64, 64}, .cluster = {2, 1}},
                      .size = kWholeLines,
                      .d = {bf16}}),
      with_all_terms({.name = "device scalars",
                      .config = Config{.tile = {64, 48, 64}, .schedule = kPingpong, .swap = true},
                      .a = {f16, kColumns},
                      .d = {e5m2, kRows, 1, 1},
                      .alpha = {.on_device = f32},
                      .beta = {.on_device = f16},
                      .c = Place{f32, kColumns, 1},
                      .bias = {row, {f64}},
                      .pre_activation = Place{bf16, kColumns, 3, 1},
                      .activation = silu,
                      .scale_d = {.on_device = bf16}}),
      with_all_terms({.name = "gated",
                      .config = Config{.tile = {64, 24, 64}, .cluster = {2, 1}, .swap = true},
                      .size = {29, 75, 523, 2},
                      .b = {bf16, kRows},
                      .d = {f16},
                      .bias = {element, {f32}},
                      .activation = geglu}),
      {.name = "expression", .config = Config{.tile = {64, 64, 64}, .slices = 2}, .epilogue = &kSixOperands},
      with_all_terms({.name = "all terms on ampere",
                      .config = Config{.tile = {64, 64, 32}, .backend = Backend::ampere},
                      .a = {f16},
                      .d = {f16, kColumns},
                      .activation = geglu_tanh,
                      .epilogue = &kGate}),
  };
}

std::vector<Call> wide_calls() {
  return {
      {.name = "tf32",
       .config = Config{.tile = {128, 64, 32}, .precision = Precision::tf32},
       .size = kWholeLines,
       .a = {f32, kColumns},
       .beta = {1}},
      {.name = "f32x3",
       .config = Config{.tile = {64, 32, 32}, .precision = Precision::f32x3},
       .a = {f32},
       .b = {f32, kRows}},
      {.name = "f32x3 on ampere",
       .config = Config{.tile = {64, 64, 32}, .backend = Backend::ampere, .precision = Precision::f32x3},
       .a = {f32, kColumns}},
      {.name = "tf32 on ampere",
       .config = Config{.tile = {64, 64, 32}, .swap = true, .backend = Backend::ampere, .precision = Precision::tf32},
       .a = {f32},
       .b = {f32, kRows},
       .epilogue = &kCausal},
      with_all_terms({.name = "f64",
                      .config = Config{.tile = {64, 64, 16}, .backend = Backend::ampere},
                      .a = {f64},
                      .activation = gelu_tanh}),
      {.name = "c64",
       .config = Config{.tile = {64, 64, 8}, .backend = Backend::cuda_cores},
       .size = {77, 75, 43, 2},
       .a = {.type = c64, .conjugate = true},
       .d = {c64, kColumns},
       .alpha = {{2, -1}, c64},
       .beta = {{0, 3}},
       .c = Place{.type = c128, .conjugate = true},
       .bias = {column, {f16}}},
      {.name = "c128",
       .config = Config{.tile = {64, 64, 8}, .backend = Backend::ampere},
       .size = {77, 75, 43, 2},
       .a = {c128, kColumns},
       .b = {.type = c128, .conjugate = true},
       .d = {.type = c128, .conjugate = true},
       .alpha = {{0.5, 1}},
       .scale_a = {row},
       .beta = {-1},
       .scale_d = {{1, 1}}},
  };
}

}  // namespace

const std::vector<Call>& core_calls() {
  static const std::vector<Call> calls = [] {
    std::vector<Call> all;
    for (const auto& part : {eight_bit_calls(), sixteen_bit_calls(), wide_calls()})
      all.insert(all.end(), part.begin(), part.end());
    return all;
  }();
  return calls;
}

Call core_call(const std::string& name) {
  return core_calls().at(std::ranges::find(core_calls(), name, &Call::name) - core_calls().begin());
}

std::vector<Call> each_type_and_layout() {
  struct Types {
    DataType a;
    DataType b;
    DataType d;
    Precision precision = Precision::full;
  };
  constexpr Types kTypes[] = {{e4m3, e4m3, bf16},
                              {e4m3, e5m2, f16, Precision::fast_sums},
                              {e5m2, e4m3, e5m2},
                              {e5m2, e5m2, s8},
                              {s8, s8, s32},
                              {s8, u8, s32},
                              {u8, s8, s32},
                              {u8, u8, f32},
                              {f32, f32, f32, Precision::tf32},
                              {f32, f32, f32, Precision::f32x3},
                              {f64, f64, f64},
                              {c64, c64, c64},
                              {c128, c128, c128}};
  std::vector<Call> calls;
  for (const auto& [a, b, d, precision] : kTypes) {
    for (int orders = 0; orders < 4; ++orders) {
      const auto order = [&](int bit) { return (orders & bit) != 0 ? kColumns : kRows; };
      calls.push_back({.name = name_of(precision),
                       .a = {.type = a, .order = order(1), .conjugate = orders < 2},
                       .b = {.type = b, .order = order(2), .conjugate = orders % 2 == 0},
                       .d = {d},
                       .precision = precision});
    }
  }
  return calls;
}

std::vector<Call> each_term_alone() {
  std::vector<Call> calls{{.name = "alpha", .alpha = {3, f64}},
                          {.name = "scale_a", .scale_a = {row}},
                          {.name = "scale_b", .scale_b = {column, {f32, kColumns}}},
                          {.name = "beta", .beta = {-2, f32}},
                          {.name = "8-bit C", .beta = {1}, .c = Place{e4m3, kColumns}},
                          {.name = "bias of a row", .bias = {row, {f16, kColumns}}},
                          {.name = "bias of a column", .bias = {column, {bf16}}},
                          {.name = "bias of an element", .bias = {element}},
                          {.name = "pre_activation", .pre_activation = Place{f16}},
                          {.name = "clamp", .clamp = {.low = -20.5}},
                          {.name = "epilogue", .epilogue = &kGate},
                          {.name = "amax", .amax = true},
                          {.name = "scale_d", .d = {s8}, .scale_d = {0.5}}};
  for (const Activation activation : {relu, gelu, gelu_tanh, silu, swiglu, geglu, geglu_tanh}) {
    calls.push_back({.name = name_of(activation), .alpha = kSmall, .activation = activation});
  }
  for (size_t i = 0; i < calls.size(); i += 2) calls[i].size = kWholeLines;
  return calls;
}

std::vector<Call> each_kind_of_scale() {
  std::vector<Call> calls;
  for (const auto& [of_a, of_b] : {std::pair{strip, block},
                                   {strip, strip},
                                   {block, block},
                                   {block, strip},
                                   {strip, column},
                                   {tensor, block},
                                   {strip, nothing}}) {
    calls.push_back({.name = "scales", .size = {269, 392, 523, 2}, .a = {e4m3}, .scale_a = {of_a}, .scale_b = {of_b}});
  }
  // A decoder's layer, whose right half starts inside a block.
  calls.push_back({.name = "gated blocks",
                   .size = {5, 200, 1100},
                   .a = {e4m3},
                   .d = {bf16},
                   .alpha = kSmall,
                   .scale_a = {strip, {f32, kColumns}},
                   .scale_b = {block, {f32, kColumns}},
                   .activation = swiglu});
  return calls;
}

std::vector<Call> widest_calls() {
  return {
      {.name = "multicast", .config = Config{.tile = {128, 192, 64}, .cluster = {2, 1}, .widest = 192}, .d = {bf16}},
      {.name = "by rows, in slices",
       .config = Config{.tile = {64, 128, 64}, .schedule = kPingpong, .slices = 2, .widest = 128},
       .a = {f16, kColumns},
       .b = {f16, kRows}},
      with_all_terms({.name = "all terms",
                      .config = Config{.tile = {128, 128, 64}, .cluster = {1, 2}, .swap = true, .widest = 128},
                      .d = {bf16}}),
      {.name = "gated, in a cluster",
       .config = Config{.tile = {64, 64, 128}, .cluster = {1, 1, 2}, .swap = true, .widest = 64},
       .alpha = kSmall,
       .activation = swiglu},
      {.name = "FP8",
       .config = Config{.tile = {128, 256, 128}, .widest = 256},
       .a = {e4m3},
       .d = {e4m3},
       .scale_b = {column},
       .amax = true},
      {.name = "FP8, overlapped", .config = Config{.tile = {64, 128, 128}, .widest = 128}, .a = {e4m3}, .beta = {1}},
      {.name = "int8", .config = Config{.tile = {64, 64, 128}, .cluster = {4, 1}, .widest = 64}, .a = {s8}},
  };
}

std::vector<Call> all_terms_on_each_route() {
  constexpr Config kRoutes[] = {{.tile = {128, 32, 64}, .cluster = {2, 2}},
                                {.tile = {64, 32, 64}, .schedule = kPingpong},
                                {.tile = {64, 48, 64}, .swap = true},
                                {.tile = {64, 32, 64}, .cluster = {1, 1, 2}},
                                {.tile = {64, 64, 64}, .swap = true, .slices = 3},
                                {.tile = {64, 64, 64}, .backend = Backend::ampere}};
  std::vector<Call> calls;
  for (Config config : kRoutes) {
    const auto add = [&](Call call) {
      call.config = config;
      call.config->precision = call.precision;
      call.config->tile.k = config.tile.k * 2 / size_of(call.a.type);
      calls.push_back(with_all_terms(call));
    };
    add({.name = "by columns", .size = {144, 75, 523, 3}, .a = {s8}, .d = {bf16, kColumns}, .epilogue = &kSixOperands});
    if (config.cluster.k > 1 || config.slices > 1) {
      add({.name = "split", .size = kWholeLines, .d = {e4m3}, .c = Place{bf16}, .pre_activation = Place{bf16}});
      continue;
    }
    add({.name = "gated, whole lines",
         .size = kWholeLines,
         .d = {e4m3},
         .c = Place{bf16},
         .pre_activation = Place{bf16},
         .activation = swiglu});
    add({.name = "gated, unaligned",
         .a = {f32},
         .d = {f32, kRows, 1, 1},
         .activation = geglu,
         .precision = Precision::f32x3});
  }
  return calls;
}

void FormulaTest::SetUp() {
  RuntimeTest::SetUp();
  static std::set<runtime::DeviceKind> compiled;
  if (IsSkipped() || HasFatalFailure() || !compiled.insert(GetParam()).second) return;
  // A failure here comes again in the test that needs the kernel.
  for_each_in_parallel(core_calls(), [&](const Call& call) { static_cast<void>(Trial(device(), call).run()); });
}

void FormulaTest::verify(const std::vector<Call>& calls) const {
  for_each_in_parallel(calls, [&](const Call& call) { EXPECT_OK(Trial(device(), call).verify()) << call; });
}

}  // namespace kukri::test
