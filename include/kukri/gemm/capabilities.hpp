// What the code that all back ends share needs to know about one.
#pragma once

namespace kukri::gemm::detail {

struct Capabilities {
  /// Operands come through tensor maps, so one that TMA cannot reach is copied first. Results leave by TMA too.
  bool tma = false;
  bool persistent = false;   ///< A block stays on its SM for tile after tile, and takes any Config::slices.
  bool dequantizes = false;  ///< The kernel itself reads packed weights.
  bool splits_b = false;     ///< For Precision::f32x3, the kernel's B is split into its three parts in the workspace.
};

}  // namespace kukri::gemm::detail
