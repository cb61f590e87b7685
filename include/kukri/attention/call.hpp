// The arguments of attention.
//
// Q, K, V and the output are tensors of (batch, heads, tokens, size) with any strides: heads are a Tensor's channels,
// and tokens and size its two spatial axes. An argument that is left at its default is absent.
#pragma once

#include <kukri/core/bits.hpp>
#include <kukri/core/tensor.hpp>

namespace kukri {

/// Packed, in the order (batch, heads, tokens, size).
template <class T>
KUKRI_HOST_DEVICE constexpr Tensor<T> heads_first(T* data, int64_t batch, int64_t heads, int64_t tokens, int64_t size) {
  return channels_first(data, batch, heads, {tokens, size});
}

/// Packed, in the order (batch, tokens, heads, size). The pages of a cache are a batch too.
template <class T>
KUKRI_HOST_DEVICE constexpr Tensor<T> tokens_first(T* data, int64_t batch, int64_t tokens, int64_t heads,
                                                   int64_t size) {
  return {{2, batch, heads, {tokens, size}, tokens * heads * size, size, {heads * size, 1}}, data};
}

/// How many keys a query sees before and after its own position. -1 is no limit.
struct Window {
  int64_t left = -1;
  int64_t right = -1;
};
KUKRI_FIELDS(Window, left, right);

/// `values` broadcasts to (batch, heads, queries, keys), and is f16, bf16, f32, s32 or u8.
struct ScoreOperand {
  const char* name = nullptr;
  AnyConstTensor values{};
};
KUKRI_FIELDS(ScoreOperand, name, values);

/// A C++ expression that replaces each score `x`. It may use `batch`, `head`, `query`, `key` and its operands.
struct ScoreExpression {
  static constexpr int kMaxOperands = 4;

  const char* text = nullptr;
  ScoreOperand operands[kMaxOperands] = {{}, {}, {}, {}};  ///< Spelt out for g++ 12, as in Expression.
};
KUKRI_FIELDS(ScoreExpression, text, operands);

/// A score is scaled, capped, changed by `score_mod` and masked, in that order.
struct AttentionOptions {
  double scale = bit_cast<double>(~uint64_t{0});  ///< NaN stands for 1 / sqrt(Q's size).
  bool causal = false;
  /// For `causal`, `window` and `score_mod`: the last query has the last key's position. Otherwise the first ones
  /// match.
  bool bottom_right = false;
  Window window{};
  double softcap = 0;  ///< Above 0, a score x becomes softcap * tanh(x / softcap).
  ScoreExpression score_mod{};
  /// It broadcasts to (batch, heads, queries, keys). Of u8, 0 hides a key. Of f16, bf16 or f32, it is added.
  AnyConstTensor mask{};
  AnyConstView sinks{};  ///< 1 x heads f32: the score of one more key for each query, whose value is 0.
  double dropout = 0;    ///< The share of weights that become 0, rounded to a multiple of 2^-16.
  AnyConstView seed{};   ///< 1 x 2 s32 in device memory, which dropout needs.
  /// A sequence's bits depend on neither the rest of the batch nor the size of a cache.
  bool batch_invariant = false;
};
KUKRI_FIELDS(AttentionOptions, scale, causal, bottom_right, window, softcap, score_mod, mask, sinks, dropout, seed,
             batch_invariant);

/// For sequences of different lengths in a batch of one. Each is 1 x (sequences + 1) s32 in device memory, and never
/// falls: sequence i has the tokens from element i to before the next. Tokens outside all sequences get zeros.
/// Offsets that fall, or lie outside the tokens, make every result NaN.
struct SequenceOffsets {
  AnyConstView queries{};
  AnyConstView keys{};
};
KUKRI_FIELDS(SequenceOffsets, queries, keys);

/// For K and V that are a cache. All are in device memory. There is no backward pass with any of them.
struct KvCache {
  AnyConstView lengths{};  ///< 1 x batch s32: how many keys each sequence has. More than K holds gives it NaN.
  /// Batch x pages s32. With it, K and V are (pages, heads, page size, size), and `lengths` is needed.
  AnyConstView page_table{};
  AnyConstView k_scale{};  ///< 1 x 1 or 1 x KV heads f32, for K and V of e4m3 or e5m2: their elements are times this.
  AnyConstView v_scale{};
};
KUKRI_FIELDS(KvCache, lengths, page_table, k_scale, v_scale);

/// out = softmax(scores of Q * K^T) * V. A query that sees no key gets zeros.
struct Attention {
  AnyConstTensor q;  ///< f16 or bf16. Sizes are multiples of 8, up to 256.
  AnyConstTensor k;  ///< Its heads divide Q's, and each serves that many neighbouring ones.
  AnyConstTensor v;
  AnyTensor out;
  AnyView lse{};  ///< A batch of heads x queries f32: log(sum(exp(scores))). The backward pass needs it.
  AttentionOptions options{};
  SequenceOffsets offsets{};
  KvCache cache{};
};
KUKRI_FIELDS(Attention, q, k, v, out, lse, options, offsets, cache);

/// What the backward pass takes besides the forward pass's call, whose `out` and `lse` it only reads.
struct AttentionGradients {
  AnyConstTensor dout;
  AnyTensor dq;
  AnyTensor dk;
  AnyTensor dv;
  AnyConstView dlse{};  ///< If the loss depends on `lse`.
  AnyTensor dmask{};    ///< For an added mask: all of (batch, heads, queries, keys), of the mask's type.
  AnyView dsinks{};
};
KUKRI_FIELDS(AttentionGradients, dout, dq, dk, dv, dlse, dmask, dsinks);

}  // namespace kukri
