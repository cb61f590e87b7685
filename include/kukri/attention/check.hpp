// Refuses a bad call of attention. Each message names the argument, what was found and what would work.
#pragma once

#include <cmath>
#include <initializer_list>

#include <kukri/attention/params.hpp>
#include <kukri/host/tensor_operand.hpp>

namespace kukri::attention::detail {

/// Unlike a null pointer, this holds for a tensor whose memory is yet to be allocated.
inline bool is_given(const TensorGeometry& tensor) {
  return tensor.count != 0 || tensor.channels != 0 || tensor.size[0] != 0 || tensor.size[1] != 0;
}

/// How many keys a sequence may have.
inline int64_t key_capacity(const Attention& call) {
  const AnyConstView& table = call.cache.page_table;
  return table.present() ? lesser<int64_t>(table.cols * call.k.size[0], kMaxTokens) : call.k.size[0];
}

struct Extents {
  int64_t batch;
  int64_t heads;
  int64_t tokens;
  int64_t size;

  bool operator==(const Extents&) const = default;
};

inline Extents extents_of(const TensorGeometry& tensor) {
  return {tensor.count, tensor.channels, tensor.size[0], tensor.size[1]};
}
inline Extents extents_of_scores(const Attention& call) {
  return {call.q.count, call.q.channels, call.q.size[0], key_capacity(call)};
}

template <class... Values>
Status invalid(const char* format, Values... values) {
  return Status::error(StatusCode::invalid_argument, format, values...);
}

inline Status check_type(const char* name, DataType type, std::initializer_list<DataType> allowed, const char* text) {
  for (const DataType each : allowed) {
    if (type == each) return {};
  }
  return Status::error(StatusCode::unsupported, "%s is %s: it must be %s", name, name_of(type), text);
}

inline Status check_memory(const char* name, const AnyConstTensor& tensor) {
  if (tensor.dimensions != 2) {
    return invalid("%s has %d spatial dimensions: it needs 2, for tokens and size", name, tensor.dimensions);
  }
  for (const int64_t extent : {tensor.count, tensor.channels, tensor.size[0], tensor.size[1]}) {
    if (extent < 0 || extent > kMaxTokens)
      return invalid("%s has an extent of %ld: each must be from 0 to 2^29", name, extent);
  }
  if (tensor.empty()) return {};
  return kukri::detail::check_pointer(name, AnyConstView(tensor.data, tensor.type, {tensor.size[0], tensor.size[1]}));
}

inline Status check_tensor(const char* name, const AnyConstTensor& tensor, DataType type, const Extents& wanted,
                           bool broadcasts = false) {
  KUKRI_TRY(check_memory(name, tensor));
  const Extents found = extents_of(tensor);
  const auto suits = [&](int64_t Extents::* axis) {
    return found.*axis == wanted.*axis || (broadcasts && found.*axis == 1);
  };
  if (!suits(&Extents::batch) || !suits(&Extents::heads) || !suits(&Extents::tokens) || !suits(&Extents::size)) {
    return invalid("%s is (%ld, %ld, %ld, %ld): it must %s (%ld, %ld, %ld, %ld)", name, found.batch, found.heads,
                   found.tokens, found.size, broadcasts ? "broadcast to" : "be", wanted.batch, wanted.heads,
                   wanted.tokens, wanted.size);
  }
  return check_type(name, tensor.type, {type}, name_of(type));
}

inline Status check_view(const char* name, const AnyConstView& view, DataType type, int64_t rows, int64_t cols,
                         int64_t batches = 1) {
  KUKRI_TRY(kukri::detail::check_geometry(name, view));
  if (!view.present() && rows * cols != 0)
    return invalid("%s is absent: the call needs it, as %ld x %ld %s", name, rows, cols, name_of(type));
  if (view.rows != rows || view.cols != cols || view.batch_count != batches || view.pointers != nullptr) {
    return invalid("%s is %ld x %ld with a batch count of %ld: it must be %ld x %ld with one of %ld, and strided", name,
                   view.rows, view.cols, view.batch_count, rows, cols, batches);
  }
  KUKRI_TRY(check_type(name, view.type, {type}, name_of(type)));
  return view.empty() ? Status{} : kukri::detail::check_pointer(name, view);
}

inline Status check_per_query(const char* name, const AnyConstView& view, const Attention& call) {
  return check_view(name, view, DataType::f32, call.q.channels, call.q.size[0], call.q.count);
}

inline Status check_heads(const Attention& call) {
  using enum DataType;
  const auto& [q, k, v, out, lse, options, offsets, cache] = call;
  KUKRI_TRY(check_memory("q", q));
  KUKRI_TRY(check_type("q", q.type, {f16, bf16}, "f16 or bf16"));
  KUKRI_TRY(check_type("k", k.type, {q.type, e4m3, e5m2}, "of q's type, e4m3 or e5m2"));
  KUKRI_TRY(
      check_tensor("k", k, k.type, {cache.page_table.present() ? k.count : q.count, k.channels, k.size[0], q.size[1]}));
  KUKRI_TRY(check_tensor("v", v, k.type, {k.count, k.channels, k.size[0], v.size[1]}));
  for (const AnyConstTensor* const each : {&q, &v}) {
    if (const int64_t size = each->size[1]; size < 8 || size > 256 || size % 8 != 0) {
      return Status::error(StatusCode::unsupported,
                           "%s has a head size of %ld: it must be a multiple of 8 up to 256, which zeros may fill up",
                           each == &q ? "q" : "v", size);
    }
  }
  if (k.channels == 0 ? q.channels != 0 : q.channels % k.channels != 0 || q.channels == 0) {
    return invalid("k has %ld heads: that must divide q's %ld", k.channels, q.channels);
  }
  KUKRI_TRY(check_tensor("out", out, q.type, {q.count, q.channels, q.size[0], v.size[1]}));
  if (lse.present()) KUKRI_TRY(check_per_query("lse", lse, call));
  const __int128_t spans = offsets.queries.cols + 2;
  if (__int128_t{q.count} * q.channels * (q.size[0] + (offsets.queries.present() ? spans : 0)) > kMaxExtent / 2) {
    return Status::error(StatusCode::unsupported, "q has over 2^30 queries in all its heads: split the call");
  }
  return {};
}

inline Status check_offsets(const Attention& call) {
  const auto& [queries, keys] = call.offsets;
  if (!queries.present() && !keys.present()) return {};
  KUKRI_TRY(check_view("offsets.queries", queries, DataType::s32, 1, greater<int64_t>(queries.cols, 1)));
  KUKRI_TRY(check_view("offsets.keys", keys, DataType::s32, 1, queries.cols));
  if (call.q.count != 1) return invalid("q has a batch of %ld: with offsets it must be 1", call.q.count);
  if (call.cache.lengths.present()) return invalid("%s and offsets are both given: give one", "cache.lengths");
  return {};
}

inline Status check_cache(const Attention& call) {
  const auto& [lengths, table, k_scale, v_scale] = call.cache;
  if (lengths.present() || table.present())
    KUKRI_TRY(check_view("cache.lengths", lengths, DataType::s32, 1, call.q.count));
  if (table.present()) {
    KUKRI_TRY(check_view("cache.page_table", table, DataType::s32, call.q.count, table.cols));
    if (call.k.size[0] == 0) return invalid("%s has pages of 0 tokens: they need at least 1", "k");
  }
  for (const AnyConstView* const scale : {&k_scale, &v_scale}) {
    const char* const name = scale == &k_scale ? "cache.k_scale" : "cache.v_scale";
    if (!scale->present()) continue;
    if (!is_fp8(call.k.type))
      return invalid("%s is given, and k is %s: only FP8 has scales", name, name_of(call.k.type));
    KUKRI_TRY(check_view(name, *scale, DataType::f32, 1, scale->cols == 1 ? 1 : call.k.channels));
  }
  return {};
}

inline Status check_options(const Attention& call) {
  using enum DataType;
  const AttentionOptions& options = call.options;
  if (std::isinf(static_cast<float>(options.scale)))
    return invalid("options.scale is %g: it must be finite in f32", options.scale);
  if (options.softcap != 0 && !(options.softcap >= 1e-30 && options.softcap <= 1e30)) {
    return invalid("options.softcap is %g: it must be from 1e-30 to 1e30, or 0 for none", options.softcap);
  }
  if (!(options.dropout >= 0 && options.dropout <= 1))
    return invalid("options.dropout is %g: it must be from 0 to 1", options.dropout);
  if (const auto [left, right] = options.window; left < -1 || right < -1) {
    return invalid("options.window is (%ld, %ld): each must be 0 or more, or -1 for no limit", left, right);
  }
  if (options.dropout > 0) KUKRI_TRY(check_view("options.seed", options.seed, s32, 1, 2));
  if (options.sinks.present()) KUKRI_TRY(check_view("options.sinks", options.sinks, f32, 1, call.q.channels));
  if (is_given(options.mask)) {
    KUKRI_TRY(check_type("options.mask", options.mask.type, {u8, f16, bf16, f32}, "u8, f16, bf16 or f32"));
    KUKRI_TRY(check_tensor("options.mask", options.mask, options.mask.type, extents_of_scores(call), true));
  }
  for (const auto& [name, values] : options.score_mod.operands) {
    if (name == nullptr) continue;
    if (options.score_mod.text == nullptr)
      return invalid("options.score_mod has the operand %s: it needs a text too", name);
    KUKRI_TRY(check_type(name, values.type, {f16, bf16, f32, s32, u8}, "f16, bf16, f32, s32 or u8"));
    KUKRI_TRY(check_tensor(name, values, values.type, extents_of_scores(call), true));
  }
  return {};
}

struct Named {
  const char* name;
  AnyConstTensor tensor;
};

template <class Void>
ErasedTensor<Void> as_tensor(const ErasedView<Void>& view) {
  return {view.data,
          view.type,
          {2, view.batch_count, 1, {view.rows, view.cols}, view.batch_stride, 0, {view.row_stride, view.col_stride}}};
}

/// No output may overlap itself, another, or an input.
inline Status check_outputs(std::initializer_list<Named> outputs, std::initializer_list<Named> inputs) {
  for (const Named& output : outputs) {
    if (output.tensor.empty()) continue;
    KUKRI_TRY(kukri::detail::check_distinct(output.name, output.tensor));
    for (const std::initializer_list<Named>& others : {outputs, inputs}) {
      for (const Named& other : others) {
        if (&other == &output) break;
        if (!other.tensor.empty())
          KUKRI_TRY(kukri::detail::check_apart(other.name, other.tensor, output.name, output.tensor));
      }
    }
  }
  return {};
}

inline Status check_arguments(const Attention& call) {
  KUKRI_TRY(check_heads(call));
  KUKRI_TRY(check_cache(call));
  KUKRI_TRY(check_offsets(call));
  return check_options(call);
}

inline Status check(const Attention& call) {
  KUKRI_TRY(check_arguments(call));
  return check_outputs({{"out", call.out}, {"lse", as_tensor(call.lse)}},
                       {{"q", call.q}, {"k", call.k}, {"v", call.v}, {"options.mask", call.options.mask}});
}

inline Status check(const Attention& call, const AttentionGradients& gradients) {
  const auto& [dout, dq, dk, dv, dlse, dmask, dsinks] = gradients;
  const AnyConstTensor& mask = call.options.mask;
  KUKRI_TRY(check_arguments(call));
  if (call.cache.lengths.present() || is_fp8(call.k.type)) {
    return Status::error(StatusCode::unsupported,
                         "k and v are a cache, with lengths or of FP8, which has no backward pass: use offsets or a "
                         "mask, and q's type");
  }
  if (call.lse.present() || !call.q.empty()) KUKRI_TRY(check_per_query("lse", call.lse, call));
  KUKRI_TRY(check_tensor("dout", dout, call.q.type, extents_of(call.out)));
  KUKRI_TRY(check_tensor("dq", dq, call.q.type, extents_of(call.q)));
  KUKRI_TRY(check_tensor("dk", dk, call.q.type, extents_of(call.k)));
  KUKRI_TRY(check_tensor("dv", dv, call.q.type, extents_of(call.v)));
  if (dlse.present()) KUKRI_TRY(check_per_query("dlse", dlse, call));
  if (is_given(dmask)) {
    if (!is_given(mask) || mask.type == DataType::u8 || call.offsets.queries.present()) {
      return invalid("%s is given: it needs an options.mask that is added, and no offsets", "dmask");
    }
    KUKRI_TRY(check_tensor("dmask", dmask, mask.type, extents_of_scores(call)));
  }
  if (dsinks.present()) {
    if (!call.options.sinks.present()) return invalid("%s is given: it needs options.sinks", "dsinks");
    KUKRI_TRY(check_view("dsinks", dsinks, DataType::f32, 1, call.q.channels));
  }
  return check_outputs({{"dq", dq}, {"dk", dk}, {"dv", dv}, {"dmask", dmask}, {"dsinks", as_tensor(dsinks)}},
                       {{"q", call.q},
                        {"k", call.k},
                        {"v", call.v},
                        {"out", call.out},
                        {"dout", dout},
                        {"lse", as_tensor(call.lse)},
                        {"options.mask", mask},
                        {"options.sinks", as_tensor(call.options.sinks)}});
}

}  // namespace kukri::attention::detail
