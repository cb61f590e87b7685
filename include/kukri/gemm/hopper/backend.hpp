// The traits of Backend::hopper.
#pragma once

#include <kukri/gemm/capabilities.hpp>
#include <kukri/gemm/hopper/rules.hpp>

namespace kukri::gemm::detail {

struct HopperBackend {
  static constexpr Capabilities kCapabilities{.tma = true, .persistent = true, .dequantizes = true, .splits_b = true};
  using Rules = HopperRules;
  using Traits = HopperTraits;

  static constexpr int blocks_per_sm(const Config& config, bool packed) {
    return HopperTraits::blocks_per_sm_of(config, packed);
  }

  /// wgmma takes only 16-bit elements in either order, though its A may also come through registers, which 32-bit ones
  /// do.
  static constexpr Spec as_read(Spec spec) {
    // A group may start at any row of a row-major operand, but TMA cannot start inside one. FP8 must be K-major
    // all the same: see EdgeMasker.
    if (spec.grouping == Grouping::rows) spec.a.order = spec.d.order = Order::row_major;
    if (spec.grouping == Grouping::depth) {
      spec.a.order = Order::column_major;
      spec.b.order = Order::row_major;
    }
    const int size = size_of(spec.a.type);
    if (size == 2 || spec.a.type == DataType::f64 || spec.a.type == DataType::c128) return spec;
    if (size == 1 || spec.config.swap) spec.a.order = Order::row_major;
    if (size == 1 || !spec.config.swap) spec.b.order = Order::column_major;
    return spec;
  }

  /// Whether the helper warps can gather for this Spec. They neither round nor split f32, they do not wait for a
  /// reduction to give the stages back, and beside three consumers they have no registers for scales as well.
  static constexpr bool can_gather(const Spec& spec) {
    return size_of(spec.a.type) <= 2 && spec.config.cluster.k == 1 &&
           !(spec.has_block_scales() && HopperTraits::consumers_of(spec.config) == 3);
  }
};

}  // namespace kukri::gemm::detail
