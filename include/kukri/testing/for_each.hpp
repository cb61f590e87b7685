// The plainest kernel, for references and fills on the device. Unlike the rest of testing/, it needs nvcc or the
// emulator, so <kukri/testing.hpp> leaves it out.
#pragma once

#include <kukri/host/launch.hpp>

namespace kukri::testing {
namespace detail {

struct ForEach {
  static constexpr arch::Launch kLaunch{.threads = 128};

  template <class F>
  static KUKRI_DEVICE void run(int64_t count, const F& visit) {
    const int64_t threads = int64_t{arch::block_count()} * kLaunch.threads;
    for (int64_t i = (int64_t{arch::block_index()} * kLaunch.threads) + arch::thread_index(); i < count; i += threads) {
      visit(i);
    }
  }
};

}  // namespace detail

/// Enqueues `visit(i)` for each i from 0 to `count` - 1, in no order, on default_device().
template <class F>
Status for_each_index(int64_t count, F visit, cudaStream_t stream = nullptr) {
  if (count <= 0) return {};
  DeviceInfo info;
  KUKRI_TRY(default_device().describe(info));
  const int64_t blocks =
      lesser<int64_t>(ceil_div<int64_t>(count, detail::ForEach::kLaunch.threads), 16 * info.sm_count);
  return launch<detail::ForEach>(static_cast<int>(blocks), stream, count, visit);
}

}  // namespace kukri::testing
