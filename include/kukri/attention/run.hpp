// The template front: attention kernels that are compiled into the caller's program.
#pragma once

#include <kukri/attention/ampere_backward.hpp>
#include <kukri/attention/check_offsets.hpp>
#include <kukri/attention/decode.hpp>
#include <kukri/attention/hopper_backward.hpp>
#include <kukri/attention/hopper_forward.hpp>
#include <kukri/attention/launch.hpp>
#include <kukri/attention/merge.hpp>
#include <kukri/attention/statistics.hpp>
#include <kukri/attention/sum_parts.hpp>
#include <kukri/host/launch.hpp>
#include <kukri/host/workspace.hpp>

// The same code launches on another device in an emulated file, so it needs another name there.
#ifdef KUKRI_EMULATOR
namespace kukri::attention::inline on_emulator {
#else
namespace kukri::attention::inline on_gpu {
#endif

/// Launches the kernels of one Config and one functor. forward() and backward() make it.
template <Config config, class Change>
class TemplateLauncher {
  static_assert(config.type == DataType::f16 || config.type == DataType::bf16, "set type to f16 or bf16");
  static_assert(config.head_size >= 32 && config.head_size <= 256 && config.head_size % 32 == 0 && config.v_size >= 0 &&
                    config.v_size <= 256 && config.v_size % 32 == 0,
                "round head_size and v_size up to one of 32, 64, ... 256");
  static_assert(config.rows >= 64 && config.rows % 64 == 0 && config.step >= 16 && config.step % 16 == 0,
                "set rows to 64, 128 or 192, and step to one of 16, 32, ... 256");
  static_assert(config.backend != Backend::hopper || !(config.paged || config.strided || config.fp8 != Fp8::none),
                "TMA reads no pages, FP8 or unaligned heads here: set backend to ampere or decode");

 public:
  TemplateLauncher(const Execution& execution, const Change& change) : execution_(execution), change_(change) {}

  static constexpr detail::Spec spec(detail::Pass pass) {
    Config with_functor = config;
    with_functor.explicit_scores = config.explicit_scores || !kukri::detail::kSame<Change, KeepScore>;
    return detail::spec_of(with_functor, pass,
                           config.backend == Backend::hopper ? DeviceInfo{}.shared_bytes : detail::kLeastSharedBytes);
  }
  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  static Device* device() { return &default_device(); }

  /// For a call that is checked and not empty.
  Status open(const Attention& call, const AttentionGradients* gradients) {
    if (call.options.score_mod.text != nullptr) {
      return Status::error(StatusCode::unsupported, "options.score_mod needs the runtime: give a functor here");
    }
    if (execution_.max_sms < 0)
      return detail::invalid("max_sms is %d: it must be positive, or 0 for all", execution_.max_sms);
    KUKRI_TRY(detail::check_serves(spec(detail::Pass::forward).config, detail::needs_of(call, gradients)));
    return default_device().describe_for(execution_.stream, info_);
  }

  template <detail::Pass pass>
  Status launch(const detail::Params& params, int64_t blocks) const {
    using detail::Pass;
    constexpr detail::Spec kSpec = spec(pass);
    constexpr bool kHopper = config.backend == Backend::hopper;
    if constexpr (pass == Pass::forward && config.backend == Backend::decode) {
      return start<detail::Decode<kSpec, Change>>(blocks, params, change_);
    } else if constexpr (pass == Pass::forward) {
      using Body = kukri::detail::Conditional<kHopper, detail::HopperForward<kSpec, Change>,
                                              detail::AmpereForward<kSpec, Change>>;
      return start<Body>(blocks, params, change_);
    } else if constexpr (pass == Pass::dq || (pass == Pass::dk_dv) == detail::sums_keys_at_once(config)) {
      using Body = kukri::detail::Conditional<kHopper, detail::HopperBackward<kSpec, Change>,
                                              detail::AmpereBackward<kSpec, Change>>;
      return start<Body>(blocks, params, change_);
    } else {
      return {};  // enqueue_backward() takes the other way.
    }
  }
  Status launch(const detail::MergeParams& params) const {
    return start<detail::MergeKernel<config.type>>(params.jobs(), params);
  }
  Status launch(const detail::StatisticsParams& params) const {
    return start<detail::StatisticsKernel<config.type, config.strided>>(params.jobs(), params);
  }
  Status launch(const detail::SumPartsParams& params) const {
    return start<detail::SumPartsKernel<config.type, config.strided>>(params.jobs(), params);
  }
  Status launch(const detail::CheckOffsetsParams& params) const {
    return start<detail::CheckOffsetsKernel>(detail::CheckOffsetsParams::jobs(), params);
  }
  Status launch(const detail::SinkGradientParams& params) const {
    return start<detail::SinkGradientKernel>(params.jobs(), params);
  }

 private:
  template <class Body, class Params, class... Others>
  Status start(int64_t blocks, Params params, const Others&... others) const {
    if (blocks == 0) return {};
    params.enable_pdl = execution_.max_sms == 0;
    if (execution_.max_sms > 0) blocks = lesser<int64_t>(blocks, execution_.max_sms);
    return kukri::launch<Body>(static_cast<int>(blocks), execution_.stream, params, others...);
  }

  Execution execution_;
  Change change_;
  DeviceInfo info_;
};

/// Enqueues the forward pass, with each score as `change(score, position)` gives it.
template <Config config, class Change = KeepScore>
Status forward(const Attention& call, const Change& change = {}, const Execution& execution = {}) {
  KUKRI_TRY(detail::check(call));
  if (call.out.empty()) return {};
  TemplateLauncher<config, Change> launcher(execution, change);
  KUKRI_TRY(launcher.open(call, nullptr));
  const detail::Spec spec = launcher.spec(detail::Pass::forward);
  const detail::Cuts cuts = detail::cut_keys(call, spec, launcher.info());
  kukri::detail::Scratch scratch(default_device(), execution.workspace, execution.stream);
  KUKRI_TRY(scratch.take(detail::forward_workspace(call, spec, cuts)));
  return detail::enqueue_forward(launcher, call, cuts, scratch.data());
}

/// `call` and `change` are the forward pass's.
template <Config config, class Change = KeepScore>
Status backward(const Attention& call, const AttentionGradients& gradients, const Change& change = {},
                const Execution& execution = {}) {
  KUKRI_TRY(detail::check(call, gradients));
  if (detail::writes_nothing(gradients)) return {};
  TemplateLauncher<config, Change> launcher(execution, change);
  KUKRI_TRY(launcher.open(call, &gradients));
  const detail::Spec spec = launcher.spec(detail::first_key_pass(config));
  const int splits = detail::choose_query_splits(call, spec, launcher.info());
  kukri::detail::Scratch scratch(default_device(), execution.workspace, execution.stream);
  KUKRI_TRY(scratch.take(detail::backward_workspace(call, spec, splits)));
  return detail::enqueue_backward(launcher, call, gradients, splits, scratch.data());
}

}  // namespace kukri::attention::inline on_emulator or on_gpu
