// A spy for one thread, so that many can be watched at once.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <optional>

#include <kukri/testing/buffer.hpp>

#include "support/spy.hpp"

namespace kukri::test {

/// While it lives, the calling thread's calls go through `seen` to the current platform.
class Watch {
 public:
  /// With `cold`, those calls find no kernel loaded.
  explicit Watch(bool cold = false) {
    testing::detail::require(runtime::current_platform(real_));
    seen.real = &real_->device();
    current_ = this;

    // The runtime keeps loaded kernels by a platform's address.
    static std::mutex mutex;
    static std::map<const runtime::Platform*, std::list<runtime::Platform>> copies;
    const std::scoped_lock lock(mutex);
    std::list<runtime::Platform>& list = copies[real_];
    const runtime::Platform watched{[]() -> Device& { return current_->seen; }, real_->compile, load};
    if (list.empty()) list.push_back(watched);
    chosen_.emplace(cold ? list.emplace_back(watched) : list.front());
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { current_ = nullptr; }

  Spy seen;
  int loads = 0;  ///< Of kernels. Each was compiled, or read from the cache.

 private:
  static Status load(const std::string& binary, const void*& function) {
    ++current_->loads;
    return current_->real_->load(binary, function);
  }

  static inline thread_local Watch* current_ = nullptr;
  const runtime::Platform* real_ = nullptr;
  std::optional<runtime::ThreadPlatform> chosen_;
};

}  // namespace kukri::test
