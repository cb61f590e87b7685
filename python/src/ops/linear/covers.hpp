// The few kernels with which each kind of a layer's products serves every number of tokens.
#pragma once

#include <map>

#include "python/src/common/operation.hpp"
#include "python/src/ops/linear/rows.hpp"
#include "runtime/ops/gemm/cover.hpp"

namespace kukri::python {

/// A `Signature` is all that a product's kernels depend on, but for its number of tokens.
template <class Signature>
class Covers {
 public:
  /// `load(kernels, like)` is called before the first launch of each kind. Calls of under `fewest_tokens` run as that
  /// many would.
  Covers(nb::object load, int64_t fewest_tokens) : load_(std::move(load)), fewest_tokens_(fewest_tokens) {}

  [[nodiscard]] int64_t fewest_tokens() const { return fewest_tokens_; }

  /// `sample(tokens)` is the same product for that many, without memory. A rehearsal gets the kernels of all of those.
  template <class Sample>
  void run(DeviceContext& context, nb::handle like, const Signature& signature, runtime::Matmul::Problem problem,
           int64_t tokens, const Sample& sample) {
    Kernels& kernels = kernels_for(context, signature, sample);
    if (runtime::rehearsal != nullptr) {
      for (const runtime::JitKernel* const kernel : kernels.set->kernels) runtime::rehearsal->add(*kernel);
    } else if (!kernels.is_loaded) {
      load_(nb::cast(kernels.set.get(), nb::rv_policy::reference), like);
      kernels.is_loaded = true;
    }
    problem.options.stream = context.stream();
    std::optional<runtime::Matmul::Problem> model;
    if (tokens < fewest_tokens_) model = sample(fewest_tokens_);
    check(context.run(
        [&] { return runtime::run_within<runtime::Matmul>(problem, *kernels.set, model ? &*model : nullptr); }));
  }

 private:
  struct Kernels {
    std::shared_ptr<runtime::KernelSet> set;
    bool is_loaded = false;
  };

  template <class Sample>
  Kernels& kernels_for(DeviceContext& context, const Signature& signature, const Sample& sample) {
    if (const auto known = kernels_.find(signature); known != kernels_.end()) return known->second;
    std::vector<runtime::Matmul::Problem> samples{sample(fewest_tokens_)};
    for (const int64_t tokens : sampled_tokens()) {
      if (tokens > fewest_tokens_) samples.push_back(sample(tokens));
    }
    auto set = std::make_shared<runtime::KernelSet>();
    check(context.run([&] { return runtime::cover(samples, *set); }));
    return kernels_.try_emplace(signature, Kernels{std::move(set)}).first->second;
  }

  nb::object load_;
  int64_t fewest_tokens_;
  std::map<Signature, Kernels> kernels_;  ///< The GIL guards it.
};

}  // namespace kukri::python
