// What a checked call needs of its kernels.
#pragma once

#include <kukri/attention/check.hpp>
#include <kukri/host/device.hpp>

namespace kukri::attention::detail {

/// Whether each head is contiguous, and starts at a multiple of 8 elements.
inline bool has_whole_chunks(const AnyConstTensor& tensor) {
  const auto steps = [](int64_t extent, int64_t stride) { return extent == 1 || stride % 8 == 0; };
  return tensor.empty() ||
         (tensor.stride[1] == 1 && reinterpret_cast<uintptr_t>(tensor.data) % (8 * size_of(tensor.type)) == 0 &&
          steps(tensor.count, tensor.count_stride) && steps(tensor.channels, tensor.channel_stride) &&
          steps(tensor.size[0], tensor.stride[0]));
}

/// For a tensor that has whole chunks. Only an axis along which a box has one index may have a stride of 0.
inline bool has_tma_strides(const AnyConstTensor& tensor, bool packs_heads = false) {
  const auto steps = [](int64_t extent, int64_t stride, int least) {
    return extent == 1 || (stride >= least && stride < int64_t{1} << 39);
  };
  return !tensor.empty() && steps(tensor.count, tensor.count_stride, 0) &&
         steps(tensor.channels, tensor.channel_stride, packs_heads ? 1 : 0) &&
         steps(tensor.size[0], tensor.stride[0], 1);
}

/// One query, or one key, may count as varying, and that takes no kernel of its own.
inline Broadcast broadcast_of(const AnyConstTensor& tensor, const Attention& call) {
  if (!is_given(tensor)) return {};
  const auto varies = [&](int axis, int64_t extent) {
    return extent <= 1 || (tensor.size[axis] > 1 && tensor.stride[axis] != 0);
  };
  return {true, tensor.type, varies(0, call.q.size[0]), varies(1, key_capacity(call))};
}

inline bool needs_explicit_scores(const AttentionOptions& options) {
  return options.scale < 1e-30 || options.score_mod.text != nullptr;
}

/// The features that the call uses. The back end is Hopper if that can take it. `gradients` is null in a forward pass.
inline Config needs_of(const Attention& call, const AttentionGradients* gradients) {
  Config config{call.q.type, round_up(static_cast<int>(call.q.size[1]), 32),
                round_up(static_cast<int>(call.v.size[1]), 32)};
  config.ragged = call.offsets.queries.present() || call.cache.lengths.present();
  config.paged = call.cache.page_table.present();
  if (is_fp8(call.k.type)) config.fp8 = call.k.type == DataType::e4m3 ? Fp8::e4m3 : Fp8::e5m2;
  config.strided = !has_whole_chunks(call.q) || !has_whole_chunks(call.k) || !has_whole_chunks(call.v) ||
                   !has_whole_chunks(call.out);
  const bool grouped = call.q.channels > call.k.channels;
  bool by_tma = has_tma_strides(call.q, grouped) && has_tma_strides(call.k) && has_tma_strides(call.v);
  if (gradients != nullptr) {
    config.strided = config.strided || !has_whole_chunks(gradients->dout) || !has_whole_chunks(gradients->dq) ||
                     !has_whole_chunks(gradients->dk) || !has_whole_chunks(gradients->dv);
    by_tma = by_tma && has_tma_strides(gradients->dout, grouped);
  }
  if (!by_tma || config.strided || config.paged || config.fp8 != Fp8::none) config.backend = Backend::ampere;
  config.explicit_scores = needs_explicit_scores(call.options);
  config.softcap = call.options.softcap > 0;
  config.mask = broadcast_of(call.options.mask, call);
  config.dropout = call.options.dropout > 0;
  return config;
}

/// Whether kernels of this Config take a call with these needs.
inline Status check_serves(const Config& config, const Config& needs) {
  const auto lacks = [](const char* field, const char* value) {
    return Status::error(StatusCode::unsupported, "the call needs a config whose .%s is %s", field, value);
  };
  const auto text = [](bool value) { return value ? "true" : "false"; };
  if (config.type != needs.type) return lacks("type", name_of(needs.type));
  if (config.head_size != needs.head_size || (config.v_size != 0 ? config.v_size : config.head_size) != needs.v_size) {
    return Status::error(StatusCode::unsupported, "the call needs a config whose .head_size is %d and .v_size %d",
                         needs.head_size, needs.v_size);
  }
  if (config.backend == Backend::hopper && needs.backend != Backend::hopper)
    return lacks("backend", "ampere or decode");
  if (needs.ragged && !config.ragged) return lacks("ragged", "true");
  if (config.paged != needs.paged) return lacks("paged", text(needs.paged));
  if (config.fp8 != needs.fp8) return lacks("fp8", name_of(needs.fp8));
  if (needs.strided && !config.strided) return lacks("strided", "true");
  if (needs.explicit_scores && !config.explicit_scores) return lacks("explicit_scores", "true");
  if (config.softcap != needs.softcap) return lacks("softcap", text(needs.softcap));
  if (config.dropout != needs.dropout) return lacks("dropout", text(needs.dropout));
  if (config.mask.present != needs.mask.present) return lacks("mask.present", text(needs.mask.present));
  if (!needs.mask.present) return {};
  if (config.mask.type != needs.mask.type) return lacks("mask.type", name_of(needs.mask.type));
  if (needs.mask.per_query && !config.mask.per_query) return lacks("mask.per_query", "true");
  return needs.mask.per_key && !config.mask.per_key ? lacks("mask.per_key", "true") : Status{};
}

}  // namespace kukri::attention::detail
