// The traits of the back ends that share the multistage kernel.
#pragma once

#include <kukri/gemm/capabilities.hpp>
#include <kukri/gemm/multistage/rules.hpp>

namespace kukri::gemm::detail {

struct MultistageBackend {
  static constexpr Capabilities kCapabilities{};
  using Rules = MultistageRules;
  using Traits = MultistageTraits;

  static constexpr int blocks_per_sm(const Config& /*config*/, bool /*packed*/) { return 1; }
  static constexpr Spec as_read(const Spec& spec) { return spec; }
  static constexpr bool can_gather(const Spec& /*spec*/) { return false; }
};

}  // namespace kukri::gemm::detail
