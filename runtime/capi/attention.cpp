// The functions of <kukri/kukri.h> for attention.
#include <kukri/attention.hpp>

#include "runtime/capi/arguments.hpp"

namespace kukri::c_interface {
namespace {

Status read_score_mod(const kukri_attention_call& known, ScoreExpression& expression) {
  expression.text = known.score_mod;
  for (int i = 0; i < ScoreExpression::kMaxOperands; ++i) {
    const auto& [name, values] = known.operands[i];
    expression.operands[i].name = name;
    if (name != nullptr) KUKRI_TRY(read_tensor(name, values, expression.operands[i].values));
  }
  return {};
}

Status read_attention(const kukri_attention_call* given, Attention& call) {
  kukri_attention_call known{};
  KUKRI_TRY(read_struct("call", given, known));
  KUKRI_TRY(read_tensor("q", known.q, call.q));
  KUKRI_TRY(read_tensor("k", known.k, call.k));
  KUKRI_TRY(read_tensor("v", known.v, call.v));
  KUKRI_TRY(read_tensor("out", known.out, call.out));
  KUKRI_TRY(read_if_given("lse", known.lse, call.lse));

  AttentionOptions& options = call.options;
  if (known.scale != nullptr) options.scale = *known.scale;
  if (known.window != nullptr) options.window = {known.window[0], known.window[1]};
  options.causal = known.causal != 0;
  options.bottom_right = known.bottom_right != 0;
  options.batch_invariant = known.batch_invariant != 0;
  options.softcap = known.softcap;
  options.dropout = known.dropout;
  KUKRI_TRY(read_score_mod(known, options.score_mod));
  if (known.mask != nullptr) KUKRI_TRY(read_tensor("mask", known.mask, options.mask));
  KUKRI_TRY(read_if_given("sinks", known.sinks, options.sinks));
  KUKRI_TRY(read_if_given("seed", known.seed, options.seed));

  KUKRI_TRY(read_if_given("q_offsets", known.q_offsets, call.offsets.queries));
  KUKRI_TRY(read_if_given("k_offsets", known.k_offsets, call.offsets.keys));
  KUKRI_TRY(read_if_given("lengths", known.lengths, call.cache.lengths));
  KUKRI_TRY(read_if_given("page_table", known.page_table, call.cache.page_table));
  KUKRI_TRY(read_if_given("k_scale", known.k_scale, call.cache.k_scale));
  return read_if_given("v_scale", known.v_scale, call.cache.v_scale);
}

Status read_gradients(const kukri_attention_gradients* given, AttentionGradients& gradients) {
  kukri_attention_gradients known{};
  KUKRI_TRY(read_struct("gradients", given, known));
  KUKRI_TRY(read_tensor("dout", known.dout, gradients.dout));
  KUKRI_TRY(read_tensor("dq", known.dq, gradients.dq));
  KUKRI_TRY(read_tensor("dk", known.dk, gradients.dk));
  KUKRI_TRY(read_tensor("dv", known.dv, gradients.dv));
  if (known.dmask != nullptr) KUKRI_TRY(read_tensor("dmask", known.dmask, gradients.dmask));
  KUKRI_TRY(read_if_given("dlse", known.dlse, gradients.dlse));
  return read_if_given("dsinks", known.dsinks, gradients.dsinks);
}

template <class Use>
kukri_status with_attention(const kukri_attention_call* given, const kukri_execution* how, Use use) {
  return report([&]() -> Status {
    Attention call{};
    Execution execution;
    KUKRI_TRY(read_attention(given, call));
    KUKRI_TRY(read_execution(how, execution));
    return use(call, execution);
  });
}

kukri_status plan_attention(const kukri_attention_call* given, const kukri_attention_gradients* backward,
                            const kukri_execution* how, uint64_t* bytes, bool loads) {
  return with_attention(given, how, [&](const Attention& call, const Execution& execution) -> Status {
    KUKRI_TRY(require("bytes", bytes));
    if (backward == nullptr)
      return (loads ? prepare_attention_forward : attention_forward_workspace)(call, execution, *bytes);
    AttentionGradients gradients{};
    KUKRI_TRY(read_gradients(backward, gradients));
    return (loads ? prepare_attention_backward : attention_backward_workspace)(call, gradients, execution, *bytes);
  });
}

}  // namespace
}  // namespace kukri::c_interface

kukri_status kukri_attention_forward(const kukri_attention_call* call, const kukri_execution* execution) {
  return kukri::c_interface::with_attention(call, execution, kukri::attention_forward);
}

kukri_status kukri_attention_backward(const kukri_attention_call* call, const kukri_attention_gradients* gradients,
                                      const kukri_execution* execution) {
  using namespace kukri;
  return c_interface::with_attention(call, execution, [&](const Attention& known, const Execution& how) -> Status {
    AttentionGradients wanted{};
    KUKRI_TRY(c_interface::read_gradients(gradients, wanted));
    return attention_backward(known, wanted, how);
  });
}

kukri_status kukri_attention_workspace(const kukri_attention_call* call, const kukri_attention_gradients* gradients,
                                       const kukri_execution* execution, uint64_t* bytes) {
  return kukri::c_interface::plan_attention(call, gradients, execution, bytes, false);
}

kukri_status kukri_prepare_attention(const kukri_attention_call* call, const kukri_attention_gradients* gradients,
                                     const kukri_execution* execution, uint64_t* workspace_bytes) {
  return kukri::c_interface::plan_attention(call, gradients, execution, workspace_bytes, true);
}
