// Attention in the tool, which compiles its kernels ahead and shows its plans.
#include "cli/harness/benchmark.hpp"
#include "runtime/ops/attention/attention.hpp"

namespace kukri::cli {
namespace {

struct AttentionCase final : Case {
  bool backward = false;
  int sequences = 1;
  int heads = 32;
  int kv_heads = 32;
  int queries = 4096;
  int keys = 4096;
  int head_size = 128;
  bool causal = false;
  int page_size = 0;
  DataType dtype = DataType::bf16;
  DataType kv_dtype = DataType::bf16;

  void read(Fields& fields) override {
    backward = fields.operation == "attention_backward";
    fields.add({"sequences", "LIST", "In the batch (1)"}, sequences);
    fields.add({"heads", "LIST", "Of Q (32)"}, heads);
    kv_heads = heads;
    fields.add({"kv-heads", "LIST", "Of K and V (those of Q)"}, kv_heads);
    fields.add({"queries", "LIST", "In each sequence (4096)"}, queries);
    keys = queries;
    fields.add({"keys", "LIST", "In each sequence (as many as queries)"}, keys);
    fields.add({"head-size", "LIST", "128"}, head_size);
    fields.add({"causal", "BOOL,...", "With a causal mask (false)"}, causal);
    fields.add({"page-size", "LIST", "Tokens in a page of the cache (no pages)"}, page_size);
    fields.add({"dtype", "TYPE,...", "bf16"}, dtype);
    kv_dtype = dtype;
    fields.add({"kv-dtype", "TYPE,...", "The type of K and V (that of --dtype)"}, kv_dtype);
  }

  [[nodiscard]] std::unique_ptr<AnyProblem> problem() const override {
    const int64_t pages = page_size > 0 ? ceil_div(keys, page_size) : 1;
    const AnyTensor q(nullptr, dtype, heads_first<char>(nullptr, sequences, heads, queries, head_size));
    const AnyTensor k(
        nullptr, kv_dtype,
        heads_first<char>(nullptr, sequences * pages, kv_heads, page_size > 0 ? page_size : keys, head_size));
    Attention call{q,
                   k,
                   k,
                   q,
                   {nullptr, DataType::f32, {heads, queries, queries, 1, sequences, int64_t{heads} * queries}},
                   {.causal = causal}};
    if (page_size > 0)
      call.cache = {row_major<int32_t>(nullptr, 1, sequences), row_major<int32_t>(nullptr, sequences, pages)};
    return any_problem<runtime::AttentionOp>(
        {call, backward, backward ? AttentionGradients{q, q, k, k} : AttentionGradients{}});
  }
};

}  // namespace

Benchmark attention_benchmark() {
  return {{"attention", {"attention", "attention_backward"}}, make_case<AttentionCase>};
}

}  // namespace kukri::cli
