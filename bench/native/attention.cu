// The attention example as a shared library for attention.py, for bf16 and a head size of 128.
#include "../../examples/attention.hpp"

constexpr int kHeadSize = 128;

/// Each tensor is heads x tokens x 128, packed. Returns null, or a message that lasts until the thread's next call.
extern "C" const char* attention_forward(const kukri::bfloat16_t* q, const kukri::bfloat16_t* k,
                                         const kukri::bfloat16_t* v, kukri::bfloat16_t* o, int heads, int tokens,
                                         bool causal, cudaStream_t stream) {
  const auto view = [&](auto* data) {
    return kukri::row_major(data, tokens, kHeadSize).batched(heads, int64_t{tokens} * kHeadSize);
  };
  thread_local kukri::Status status;
  status = attention::run<kHeadSize>(view(q), view(k), view(v), view(o), {.causal = causal, .stream = stream});
  return status.ok() ? nullptr : status.message();
}
