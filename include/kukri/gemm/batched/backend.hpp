// The traits of Backend::batched.
#pragma once

#include <kukri/gemm/batched/rules.hpp>
#include <kukri/gemm/multistage/backend.hpp>

namespace kukri::gemm::detail {

/// It reads its operands where they lie, as the multistage kernel does.
struct BatchedBackend : MultistageBackend {
  using Rules = BatchedRules;
  using Traits = BatchedTraits;

  static constexpr int blocks_per_sm(const Config& config, bool /*packed*/) {
    return BatchedTraits::blocks_per_sm_of(config);
  }
};

}  // namespace kukri::gemm::detail
