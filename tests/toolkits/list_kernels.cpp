// list_kernels FOLDER: writes the source of the kernels that scripts/check-toolkits compiles, as NAME.smCAPABILITY.cu.
//
// It prepares ordinary calls on a platform that only writes down what it is asked to compile. So the kernels are the
// planner's own, in the words that the runtime gives NVRTC.
#include <bit>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <string>
#include <vector>

#include <kukri/attention.hpp>
#include <kukri/linalg.hpp>
#include <kukri/loss.hpp>
#include <kukri/norms.hpp>
#include <kukri/quantization.hpp>
#include <kukri/runtime.hpp>

#include "runtime/jit/platform.hpp"
#include "support/fake_device.hpp"

namespace {

using namespace kukri;  // NOLINT(google-build-using-namespace)
using enum DataType;

test::FakeDevice fake;
std::filesystem::path folder;
std::string family;
int written = 0;
bool failed = false;

Status write_down(const runtime::Source& source, int capability, runtime::Compiled& /*compiled*/) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::string name = family + "-" + std::to_string(written++) + ".sm" + std::to_string(capability) + ".cu";
  if (std::ofstream(folder / name) << runtime::translation_unit(source) << std::flush) return {};
  return Status::error(StatusCode::compile_failed, "cannot write to %s", folder.c_str());
}

const runtime::Platform kRecorder{[]() -> Device& { return fake; }, write_down,
                                  [](const std::string&, const void*&) { return Status{}; }};

/// `prepare(workspace_bytes)` makes the call. Kernels that an earlier call had are not written again.
template <class Prepare>
void list(const std::string& name, Prepare prepare) {
  family = name;
  written = 0;
  size_t bytes = 0;
  const Status status = prepare(bytes);
  if (!status.ok()) std::fprintf(stderr, "%s: %s\n", name.c_str(), status.message());
  failed |= !status.ok();
}

AnyView matrix(DataType type, int64_t rows, int64_t cols) { return {nullptr, type, {rows, cols, cols, 1}}; }

/// An address that holds nothing, and is far from every other.
template <class T>
T* nowhere(uintptr_t number) {
  return reinterpret_cast<T*>(number << 44);
}

void list_product(const std::string& name, const AnyConstView& a, const AnyConstView& b, const AnyView& d,
                  const Options& options = {}) {
  list(name, [&](size_t& bytes) { return prepare_matmul(a, b, d, options, d.rows, bytes); });
}

void list_layer(const std::string& name, DataType in, DataType out, int64_t m, int64_t n, int64_t k,
                const Options& options = {}) {
  list_product(name, matrix(in, m, k), matrix(in, n, k).transposed(),
               matrix(out, m, is_gated(options.activation) ? n / 2 : n), options);
}

void list_packed(const std::string& name, int64_t m, const WeightFormat& format, DataType type = bf16,
                 Precision precision = Precision::full) {
  list_product(name, matrix(type, m, 4096), PackedWeights{nullptr, 4096, 4096}.view(), matrix(bf16, m, 4096),
               {.scale_b = size_of(type) == 1 ? Scale(matrix(f32, 1, 4096)) : Scale(),
                .packing = {.format = format},
                .precision = precision});
}

void list_convolutions(const std::string& name, int64_t channels, int64_t groups, DataType type = bf16,
                       bool first = false) {
  const auto tensor = [&](int64_t count, int64_t side, int64_t depth) {
    return AnyTensor(nullptr, type,
                     first ? channels_first<float>(nullptr, count, depth, {side, side})
                           : channels_last<float>(nullptr, count, {side, side}, depth));
  };
  const AnyTensor x = tensor(128, 28, channels);
  const AnyTensor w = tensor(channels, 3, channels / groups);
  const AnyTensor y = tensor(128, 14, channels);
  const Convolution convolution{.stride = 2, .padding = 1, .groups = groups};
  const auto add = [&](Pass pass, const AnyTensor& a, const AnyTensor& b, const AnyTensor& d) {
    list(name + "_" + name_of(pass),
         [&](size_t& bytes) { return prepare_convolve(pass, a, b, d, convolution, {}, bytes); });
  };
  add(Pass::forward, x, w, y);
  add(Pass::data_gradient, y, w, x);
  add(Pass::weight_gradient, x, y, w);
}

void list_routine(const RoutineCall& call) {
  list(std::string(name_of(call.routine)) + "_" + name_of(call.d.type),
       [&](size_t& bytes) { return prepare_routine(call, {}, bytes); });
}

/// With one query it decodes from pages, and otherwise it has a backward pass too.
void list_attention(const std::string& name, int queries, int size, const AttentionOptions& options = {}) {
  const AnyTensor q = heads_first<bfloat16_t>(nullptr, 8, 32, queries, size);
  const AnyTensor k = heads_first<bfloat16_t>(nullptr, 8, 8, 8192, size);
  Attention call{q, k, k, q, matrix(f32, 32, queries).batched(8, int64_t{32} * queries), options};
  if (queries == 1) call.cache = {matrix(s32, 1, 8), matrix(s32, 8, 4)};
  list(name, [&](size_t& bytes) -> Status {
    KUKRI_TRY(prepare_attention_forward(call, {}, bytes));
    return queries == 1 ? Status{} : prepare_attention_backward(call, {q, q, k, k}, {}, bytes);
  });
}

void list_attention_with_offsets() {
  const AnyTensor heads = tokens_first<bfloat16_t>(nullptr, 1, 8192, 32, 128);
  const Attention call{
      .q = heads, .k = heads, .v = heads, .out = heads, .offsets = {matrix(s32, 1, 9), matrix(s32, 1, 9)}};
  list("varlen_attention", [&](size_t& bytes) { return prepare_attention_forward(call, {}, bytes); });
}

/// Each way of reducing, beside a further output.
void list_reductions(int64_t m, bool pairs) {
  const Options options{.epilogue = {.text = pairs ? "x * y" : "x",
                                     .outputs = {{"2 * x", matrix(bf16, m, 4096)},
                                                 {"x * x", matrix(f32, m, 1), Reduction::sum},
                                                 {"x", matrix(f32, 1, 4096), Reduction::max}},
                                     .pairs = pairs}};
  list_product("reductions" + std::to_string(m), matrix(bf16, m, 4096),
               matrix(bf16, pairs ? 8192 : 4096, 4096).transposed(), matrix(bf16, m, 4096), options);
}

void list_quantizers() {
  for (const int rows : {1, Quantize::kAll}) {
    const Quantize call{matrix(bf16, 512, 4096), matrix(e4m3, 512, 4096), matrix(f32, rows == 1 ? 512 : 1, 1), rows};
    list(rows == 1 ? "quantize_rows" : "quantize_tiles",
         [&](size_t& bytes) { return prepare_quantize(call, {}, bytes); });
  }
}

void list_loss(DataType type) {
  const AnyView x = matrix(type, 512, 256);
  const AnyView weight = matrix(type, 32768, 256);
  list(std::string("loss_") + name_of(type), [&](size_t& bytes) {
    return prepare_linear_cross_entropy({x, weight, matrix(s32, 512, 1), matrix(sum_type(type), 1, 1)}, {}, bytes);
  });
}

void list_norms() {
  const AnyView rows = matrix(bf16, 4096, 4096);
  const AnyView weight = matrix(f32, 1, 4096);
  list("rms_norm", [&](size_t& bytes) -> Status {
    KUKRI_TRY(prepare_rms_norm({rows, weight, rows}));
    return prepare_rms_norm_backward({.h = rows, .weight = weight, .dy = rows, .dx = rows, .dweight = weight}, {},
                                     bytes);
  });
}

void list_hopper_products() {
  constexpr int64_t n = 4096;
  const AnyView square = matrix(bf16, n, n);
  list_layer("large", bf16, bf16, n, n, n);
  list_layer("decode", bf16, bf16, 16, n, n);
  list_layer("split_k", bf16, bf16, 256, 256, 65536);
  list_layer("repacked", bf16, bf16, n - 1, n - 1, n - 1);
  list_layer("unaligned", bf16, bf16, 200, 201, 203);
  list_layer("gelu", bf16, bf16, n, n, 1024, {.bias = matrix(bf16, 1, n), .activation = Activation::gelu});
  list_layer("gated", bf16, bf16, n, n, n, {.activation = Activation::swiglu});
  list_product("transposed", square.transposed(), square, square, {.beta = 1, .c = square});
  list_layer("fp8", e4m3, bf16, n, n, n);
  list_layer("fp8_blocks", e4m3, bf16, n, n, n,
             {.scale_a = {matrix(f32, n, n / 128), 1, 128}, .scale_b = {matrix(f32, n / 128, n / 128), 128, 128}});
  list_product("int8", matrix(s8, n, n), matrix(s8, n, n), matrix(s32, n, n));
  list_layer("int8_deep", u8, f32, n, n, 65536);
  list_product("tf32", matrix(f32, n, n).transposed(), matrix(f32, n, n).transposed(), matrix(f32, n, n),
               {.precision = Precision::tf32});
  list_layer("f32x3", f32, f32, n, n, n, {.precision = Precision::f32x3});
  for (const DataType type : {f32, f64, c64, c128}) {
    list_layer(std::string("wide_") + name_of(type), type, type, n, n, n);
    list_layer(std::string("small_") + name_of(type), type, type, 96, 97, 1665);
    list_product(std::string("batch_") + name_of(type), matrix(type, 9, 6).batched(n, 54),
                 matrix(type, 6, 21).batched(n, 126), matrix(type, 9, 21).batched(n, 189));
  }
  list_packed("int4", 16, {4, 128, false, bf16});
  list_packed("int4_fp8", n, {4, 128, false, bf16}, e4m3, Precision::fast_sums);
  list_packed("int4_promoted", n, {4, 32, true, f16}, e4m3);
  list_packed("int8_weights", n, {8, 32, true, f16});

  const AnyView experts = square.transposed().batched(8, n * n);
  list_product("grouped", square, experts, square, {.groups = {Grouping::rows}});
  list_product(
      "gathered", square, experts, square,
      {.groups = {Grouping::rows, nullptr, nowhere<int32_t>(1), nowhere<int32_t>(2), n, /*zero_unused=*/true}});
  list_product("gathered_fp8_blocks", matrix(e4m3, n, n), matrix(e4m3, 2048, n).transposed().batched(8, 2048 * n),
               matrix(bf16, n, 2048),
               {.scale_a = {matrix(f32, n, n / 128), 1, 128},
                .scale_b = {matrix(f32, n / 128, 16), 128, 128},
                .groups = {Grouping::rows, nullptr, nowhere<int32_t>(1), nullptr, n}});
  list_product("grouped_split_k", matrix(bf16, 2, n), matrix(bf16, 256, n).transposed().batched(2, 256 * n),
               matrix(bf16, 2, 256), {.groups = {Grouping::rows}});
  list_layer("gated_split_k", bf16, bf16, 128, 512, 65536, {.activation = Activation::swiglu});
  list_product("grouped_depth_fp8", matrix(e4m3, n, n), matrix(e5m2, n, n).transposed(), square.batched(8, n * n),
               {.groups = {Grouping::depth}});
  list_product("grouped_depth", square.transposed(), square, square.batched(8, n * n), {.groups = {Grouping::depth}});
}

void list_other_products() {
  constexpr int64_t n = 4096;
  for (const DataType type : {f32, f64, c64, c128}) list_layer(name_of(type), type, type, n, n, n);
  list_layer("half2", f16, f16, n, n, n, {.precision = Precision::f16_sums});
  list("list", [](size_t& /*bytes*/) {
    const auto at = [](uintptr_t number) { return row_major(nowhere<half_t>(number), 64, 64); };
    const MatmulProblem problems[] = {{at(1), at(2), at(3)}, {at(1), at(2), at(4)}};
    return matmul_list(problems, 2);
  });
}

void list_routines() {
  const auto square = [](DataType type, int64_t n) { return matrix(type, n, n).transposed(); };
  list_routine({Routine::gemv, square(f32, 4096), matrix(f32, 4096, 1), matrix(f32, 4096, 1)});
  list_routine({Routine::syrk, square(bf16, 4096), {}, square(bf16, 4096)});
  list_routine({Routine::trmm, square(c64, 128), {}, square(c64, 128)});
  list_routine({Routine::cholesky, {}, {}, square(f32, 256)});
  list_routine({Routine::lu_factor, {}, {}, square(f64, 600)});
  list_routine({Routine::lu_factor, {}, {}, matrix(f32, 8, 40000).transposed()});
  list_routine({Routine::refined_solve, square(f64, 64), matrix(f64, 64, 1), matrix(f64, 64, 1)});
}

void list_other_gpus() {
  fake.info = {.capability = 75, .shared_bytes = 64 << 10};
  list_layer("volta", f16, f16, 4096, 4096, 4096);
  fake.info = {.capability = 80, .shared_bytes = 163 << 10};
  list_layer("ampere", bf16, bf16, 4096, 4096, 4096);
  list_layer("ampere_f32x3", f32, f32, 4096, 4096, 4096, {.precision = Precision::f32x3});
  list_packed("expanded", 4096, {4, 128, false, bf16});
  list_packed("expanded_s8", 4096, {4, 128, false, bf16}, s8);
  list_convolutions("ampere_conv", 64, 1);
  list_convolutions("ampere_grouped_conv", 64, 16);
  list_attention("ampere_attention", 8192, 128);
  fake.info = {.capability = 120, .shared_bytes = 99 << 10};
  list_product("ampere_int8", matrix(s8, 4096, 4096), matrix(s8, 4096, 4096), matrix(s32, 4096, 4096));
  list_layer("ampere_fp8", e4m3, bf16, 4096, 4096, 4096);
  fake.info = {};
}

/// Six calls in which every two of ten choices meet in all four ways: the first call makes all of them, and each choice
/// belongs to its own two of the other five.
void list_terms(DataType in, DataType out) {
  const DataType real = is_integer(in) ? s32 : out;
  const bool ordered = !is_complex(in);
  for (unsigned call = 0; call < 6; ++call) {
    std::vector<bool> chosen;
    for (unsigned calls = 0; calls < 32; ++calls) {
      if (std::popcount(calls) == 2) chosen.push_back((((2 * calls) + 1) >> call & 1) != 0);
    }
    const int64_t m = chosen[0] ? 8 : 512;
    const int64_t n = chosen[0] ? 194 : 512;
    Options options;
    if (chosen[1]) options.alpha = {nowhere<void>(1), real};
    if (chosen[2]) options.beta = chosen[1] ? Scalar(nowhere<void>(2), real) : Scalar(2);
    if (chosen[2]) options.c = matrix(real, m, n);
    if (chosen[3]) options.bias = matrix(real, 1, n);
    if (chosen[4]) options.pre_activation = matrix(out, m, n);
    if (chosen[5]) options.scale_d = {nowhere<void>(3), real};
    if (chosen[6] && out != s32) options.scale_a = AnyConstView(matrix(f32, m, 1));
    if (chosen[6] && out != s32) options.scale_b = AnyConstView(matrix(f32, 1, n));
    if (chosen[7] && ordered) options.activation = out == s32 ? Activation::relu : Activation::geglu;
    if (chosen[8] && ordered) options.clamp = {-3, 5};
    if (chosen[8] && ordered) options.amax = nowhere<float>(4);
    if (chosen[9]) options.epilogue = {"x + gain", {{"gain", matrix(real, m, 1)}}};
    list_layer(std::string("terms_") + name_of(in) + "_" + std::to_string(call), in, out, m, n, chosen[0] ? 715 : 512,
               options);
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) {
    std::fputs("usage: list_kernels FOLDER\n", stderr);
    return 2;
  }
  folder = arguments[1];
  runtime::choose_platform(&kRecorder);
  list_hopper_products();
  list_other_products();
  list_convolutions("conv", 256, 1);
  list_convolutions("depthwise", 256, 256);
  list_convolutions("depthwise_f32", 256, 256, DataType::f32);
  list_convolutions("depthwise_first", 256, 256, bf16, true);
  list_convolutions("grouped_conv", 256, 8);
  list_convolutions("narrow_conv", 3, 1);
  list_routines();
  list_reductions(4096, false);
  list_reductions(16, true);
  list_norms();
  for (const DataType type : {bf16, f64}) list_loss(type);
  list_quantizers();
  for (const int size : {64, 128, 256}) list_attention("attention" + std::to_string(size), 8192, size);
  list_attention("changed_attention", 8192, 128,
                 {.softcap = 30, .score_mod = {"key > query ? -INFINITY : min(x, 9.f) - abs(query - key)"}});
  list_attention("paged_attention", 1, 128);
  list_attention_with_offsets();
  list_other_gpus();
  for (const DataType type : {bf16, f32, f64, c64, c128}) list_terms(type, type);
  list_terms(e4m3, e4m3);
  list_terms(s8, s32);
  return failed ? 1 : 0;
}
