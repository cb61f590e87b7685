// Attention through the runtime's public functions: the promises, and C.
#include <kukri/kukri.h>

#include <kukri/attention.hpp>

#include "attention/trial.hpp"
#include "c/c_structs.hpp"
#include "harness/promises.hpp"

namespace kukri::test {
namespace {

struct AttentionAdapter : AttentionTrial {
  using Case = AttentionCase;

  AttentionAdapter(Device& on, const Case& stated, uint64_t seed) : AttentionTrial(on, stated, seed), device(on) {}

  static PromiseCases<Case> cases(bool on_gpu) {
    const Case training{
        .shape = {2, 2, 1, on_gpu ? 400 : 70, on_gpu ? 300 : 90}, .backward = true, .causal = true, .sinks = true};
    const Case decoding{.shape = {2, 4, 1, 1, 600},
                        .type = DataType::bf16,
                        .bottom_right = true,
                        .lengths = {600, 41},
                        .page_size = 16};
    PromiseCases<Case> all;
    for (const AttentionShape shape :
         {AttentionShape{0}, {1, 2, 1, 0, 20}, {1, 2, 1, 20, 0}, {1, 2, 1, 200, 0}, {1, 2, 1, 1, 1}, {}}) {
      all.shapes.push_back({.shape = shape, .backward = true, .sinks = true});
    }
    all.shapes.push_back({.shape = {2, 2, 1, 70, 90, 24, 32}, .backward = true, .layout = HeadLayout::transposed});
    all.unread = {decoding};
    all.deep_sums = {{.shape = {1, 1, 1, 2, on_gpu ? 131072 : 20000}, .backward = true, .scale = 1e-3}};
    const Case few_keys{.shape = {1, 8, 1, 130, 9}, .backward = true};
    all.rounding = all.launching = all.concurrent = {training, decoding, few_keys};
    return all;
  }

  static std::vector<BadCall<AttentionAdapter>> bad_calls() {
    using It = AttentionAdapter;
    constexpr StatusCode kInvalid = StatusCode::invalid_argument;
    constexpr StatusCode kUnsupported = StatusCode::unsupported;
    const Case paged{.lengths = {9}, .page_size = 16};
    const Case varlen{.q_offsets = {0, 70}, .k_offsets = {0, 150}};
    return {{{}, kInvalid, "out is (1, 2, 69, 64): it must be (1, 2, 70, 64)", [](It& it) { --it.call.out.size[0]; }},
            {{}, kInvalid, "v is (1, 1, 149, 64)", [](It& it) { --it.call.v.size[0]; }},
            {{}, kInvalid, "k has 3 heads", [](It& it) { it.call.k.channels = it.call.v.channels = 3; }},
            {{}, kUnsupported, "v has a head size of 60", [](It& it) { it.call.v.size[1] = 60; }},
            {{}, kUnsupported, "q is f32", [](It& it) { it.call.q.type = DataType::f32; }},
            {{}, kInvalid, "q is a null pointer", [](It& it) { it.call.q.data = nullptr; }},
            {{}, kInvalid, "overlaps out", [](It& it) { it.call.q = it.call.out; }},
            {{}, kInvalid, "out overlaps itself", [](It& it) { it.call.out.channel_stride = 0; }},
            {{}, kInvalid, "options.dropout is 2", [](It& it) { it.call.options.dropout = 2; }},
            {{.dropout = 0.5}, kInvalid, "options.seed is absent", [](It& it) { it.call.options.seed = {}; }},
            {{}, kInvalid, "options.softcap is -1", [](It& it) { it.call.options.softcap = -1; }},
            {{}, kInvalid, "options.window is (-2, -1)", [](It& it) { it.call.options.window.left = -2; }},
            {{.mask = DataType::u8},
             kInvalid,
             "it must broadcast to (1, 2, 70, 150)",
             [](It& it) { --it.call.options.mask.size[1]; }},
            {{.alibi = true},
             kInvalid,
             "an operand named 'key'",
             [](It& it) { it.call.options.score_mod.operands[0].name = "key"; }},
            {{},
             StatusCode::compile_failed,
             "options.score_mod does not compile",
             [](It& it) { it.call.options.score_mod.text = "y"; }},
            {paged, kInvalid, "cache.lengths is absent", [](It& it) { it.call.cache.lengths = {}; }},
            {paged, kInvalid, "only FP8 has scales", [](It& it) { it.call.cache.k_scale = it.call.lse; }},
            {varlen, kInvalid, "offsets.keys is 1 x 1", [](It& it) { --it.call.offsets.keys.cols; }}};
  }

  [[nodiscard]] Status run(const Execution& execution) const {
    size_t bytes = 0;  // So that neither pass runs if the second will refuse the workspace.
    KUKRI_TRY(prepare(execution, false, bytes));
    if (execution.workspace.data != nullptr)
      KUKRI_TRY(detail::Scratch(device, execution.workspace, nullptr).take(bytes));
    KUKRI_TRY(attention_forward(call, execution));
    return given.backward ? attention_backward(call, gradients, execution) : Status{};
  }

  Status prepare(const Execution& execution, bool loads, size_t& bytes) const {
    KUKRI_TRY((loads ? prepare_attention_forward : attention_forward_workspace)(call, execution, bytes));
    if (!given.backward) return {};
    return (loads ? prepare_attention_backward : attention_backward_workspace)(call, gradients, execution, bytes);
  }

  Device& device;
};

TEST_PROMISES(Attention, AttentionAdapter);

using AttentionCalls = RuntimeTest;
RUN_ON(AttentionCalls, kGpu, kEmulator);

TEST_P(AttentionCalls, RefuseABackwardPassThatCannotBe) {
  AttentionTrial trial(device(), {.backward = true});
  const auto spoiled = [&](auto spoil) {
    auto [call, gradients] = std::pair(trial.call, trial.gradients);
    spoil(call, gradients);
    return attention_backward(call, gradients);
  };
  constexpr StatusCode kInvalid = StatusCode::invalid_argument;
  EXPECT_TRUE(refused(spoiled([](Attention& call, auto&) { call.lse = {}; }), kInvalid, "lse is absent"));
  EXPECT_TRUE(refused(spoiled([](auto&, AttentionGradients& of) { of.dv = of.dk; }), kInvalid, "overlaps dv"));
  EXPECT_TRUE(refused(spoiled([](auto&, AttentionGradients& of) { of.dmask = of.dq; }), kInvalid, "dmask is given"));
  EXPECT_TRUE(refused(spoiled([](Attention& call, auto&) { call.k.type = call.v.type = DataType::e4m3; }),
                      StatusCode::unsupported, "no backward pass"));
  EXPECT_TRUE(refused(spoiled([](Attention& call, auto&) { call.options.score_mod.text = "sinf(x)"; }),
                      StatusCode::compile_failed, "options.score_mod does not compile"));
}

kukri_tensor tensor_for_c(const AnyConstTensor& tensor) {
  return {sizeof(kukri_tensor),
          cuda_type(tensor.type),
          tensor.data,
          2,
          tensor.count,
          tensor.channels,
          {tensor.size[0], tensor.size[1]},
          tensor.count_stride,
          tensor.channel_stride,
          {tensor.stride[0], tensor.stride[1]}};
}

TEST_P(AttentionCalls, ComeFromC) {
  AttentionTrial trial(device(), {.shape = {2, 4, 2, 70, 150, 32},
                                  .backward = true,
                                  .scale = 0.2,
                                  .causal = true,
                                  .bottom_right = true,
                                  .window = {50, 0},
                                  .softcap = 2,
                                  .alibi = true,
                                  .mask = DataType::u8,
                                  .sinks = true});
  const Attention& stated = trial.call;
  const AttentionGradients& wanted = trial.gradients;
  std::list<kukri_tensor> tensors;
  std::list<kukri_matrix> matrices;
  const auto tensor = [&](const AnyConstTensor& each) { return &tensors.emplace_back(tensor_for_c(each)); };
  const auto matrix = [&](const AnyConstView& each) { return &matrices.emplace_back(describe(each)); };
  const int64_t window[] = {50, 0};
  kukri_attention_call call{};
  call.size = sizeof call;
  call.causal = call.bottom_right = 1;
  std::tie(call.q, call.k, call.v, call.out) =
      std::tuple(tensor(stated.q), tensor(stated.k), tensor(stated.v), tensor(stated.out));
  call.lse = matrix(stated.lse);
  call.scale = &stated.options.scale;
  call.window = window;
  call.softcap = 2;
  call.mask = tensor(stated.options.mask);
  call.sinks = matrix(stated.options.sinks);
  call.score_mod = AttentionTrial::kAlibi;
  call.operands[0] = {"slope", tensor(stated.options.score_mod.operands[0].values)};
  const kukri_attention_gradients gradients{sizeof gradients,    tensor(wanted.dout),  tensor(wanted.dq),
                                            tensor(wanted.dk),   tensor(wanted.dv),    nullptr,
                                            matrix(wanted.dlse), matrix(wanted.dsinks)};
  uint64_t bytes = 1;
  EXPECT_EQ(kukri_prepare_attention(&call, nullptr, nullptr, &bytes), KUKRI_SUCCESS);
  EXPECT_EQ(bytes, 0);
  EXPECT_EQ(kukri_attention_workspace(&call, &gradients, nullptr, &bytes), KUKRI_SUCCESS);
  EXPECT_EQ(bytes, 12 * 2 * 4 * 70);
  EXPECT_EQ(kukri_attention_forward(&call, nullptr), KUKRI_SUCCESS) << kukri_last_error();
  EXPECT_EQ(kukri_attention_backward(&call, &gradients, nullptr), KUKRI_SUCCESS) << kukri_last_error();
  EXPECT_OK(trial.check());
  EXPECT_EQ(kukri_attention_backward(&call, nullptr, nullptr), KUKRI_INVALID_ARGUMENT);
}

TEST_P(AttentionCalls, NeedMemoryInProportionToTheLength) {
  for (const int64_t length : {4096, 131072}) {
    const AnyTensor heads = heads_first<half_t>(nullptr, 1, 32, length, 128);
    const Attention call{heads, heads, heads, heads, row_major<float>(nullptr, 32, length), {.causal = true}};
    size_t bytes = 1;
    ASSERT_OK(attention_forward_workspace(call, {}, bytes));
    EXPECT_EQ(bytes, 0);
    ASSERT_OK(attention_backward_workspace(call, {heads, heads, heads, heads}, {}, bytes));
    EXPECT_EQ(bytes, length * 32 * 12);
  }
}

}  // namespace
}  // namespace kukri::test
