// The list of back ends, for host code. Each folder has a type with the back end's capabilities, rules and traits, a
// `prepare` for that type, which launch.hpp includes, and a kernel, which kernel.hpp includes.
#pragma once

#include <kukri/gemm/batched/backend.hpp>
#include <kukri/gemm/hopper/backend.hpp>
#include <kukri/gemm/multistage/backend.hpp>

namespace kukri::gemm::detail {

template <Backend backend>
using BackendOf = kukri::detail::Conditional<
    backend == Backend::hopper, HopperBackend,
    kukri::detail::Conditional<backend == Backend::batched, BatchedBackend, MultistageBackend>>;

/// Calls `use` with a value of the back end's type.
template <class Use>
constexpr auto with_backend(Backend backend, Use use) {
  if (backend == Backend::batched) return use(BatchedBackend{});
  return backend == Backend::hopper ? use(HopperBackend{}) : use(MultistageBackend{});
}

constexpr Capabilities capabilities_of(Backend backend) {
  return with_backend(backend, []<class Of>(Of /*backend*/) { return Of::kCapabilities; });
}

/// What each block of a possible Spec's kernel needs.
constexpr arch::Launch launch_of(const Spec& spec) {
  return with_backend(spec.config.backend,
                      [&]<class Of>(Of /*backend*/) { return typename Of::Traits(spec).launch(); });
}

/// With the orders in which the kernel reads A and B, from copies if need be.
constexpr Spec as_read(const Spec& spec) {
  return with_backend(spec.config.backend, [&](auto backend) { return backend.as_read(spec); });
}

/// Config::slices only shapes the launch, as does tile.n under Config::widest. A kernel that is not always ready for
/// partials knows whether there are any.
constexpr Spec as_compiled(Spec spec) {
  const bool always = capabilities_of(spec.config.backend).persistent || spec.im2col || spec.config.warps.k > 1;
  spec.config.slices = always || spec.config.slices == 1 ? 1 : kStreamK;
  if (spec.config.precision == Precision::fma) spec.config.precision = Precision::full;
  return spec.at_widest();
}

/// See Capabilities::splits_b.
constexpr bool splits_b(const Spec& spec) {
  return spec.config.precision == Precision::f32x3 && capabilities_of(spec.config.backend).splits_b;
}

}  // namespace kukri::gemm::detail
