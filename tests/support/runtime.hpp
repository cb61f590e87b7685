// What the tests that run the runtime's kernels have in common.
#pragma once

#include <cstdlib>
#include <list>
#include <optional>
#include <ostream>
#include <string>

#include "runtime/jit/platform.hpp"
#include "support/device.hpp"

namespace kukri::runtime {
inline void PrintTo(DeviceKind kind, std::ostream* out) { *out << (kind == DeviceKind::gpu ? "gpu" : "emu"); }
}  // namespace kukri::runtime

namespace kukri::test {

inline constexpr runtime::DeviceKind kGpu = runtime::DeviceKind::gpu;
inline constexpr runtime::DeviceKind kEmulator = runtime::DeviceKind::emulator;

/// KUKRI_TEST_EVERYTHING asks for every call of a test, where it would take a sample.
inline bool tests_everything() { return std::getenv("KUKRI_TEST_EVERYTHING") != nullptr; }

/// Points the runtime at the device that is the test's parameter, and skips if there is no such Hopper.
class RuntimeTest : public ::testing::TestWithParam<runtime::DeviceKind> {
 protected:
  void SetUp() override {
    Status status = runtime::find_platform(GetParam(), platform_);
    if (status.ok()) status = device().describe(info);
    if (status.code() == StatusCode::no_device) GTEST_SKIP() << status.message();
    ASSERT_OK(status);
    if (!arch::runs_on(arch::Target::sm_90a, info.capability)) GTEST_SKIP() << "needs an sm_90a GPU";
    runtime::choose_platform(platform_);
  }
  void TearDown() override { runtime::choose_platform(nullptr); }

  [[nodiscard]] Device& device() const { return platform_->device(); }

  /// Turns to a copy of the platform. The runtime keeps loaded kernels by a platform's address, so it has none for it.
  void forget_kernels() const {
    static std::list<runtime::Platform> copies;
    runtime::choose_platform(&copies.emplace_back(*platform_));
  }

  DeviceInfo info;

 private:
  const runtime::Platform* platform_ = nullptr;
};

/// Sets an environment variable, or with null unsets it, for as long as it lives.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* const old = std::getenv(name)) old_ = old;
    set(value);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { set(old_ ? old_->c_str() : nullptr); }

  void set(const char* value) const { EXPECT_EQ(value != nullptr ? setenv(name_, value, 1) : unsetenv(name_), 0); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace kukri::test

/// Runs each TEST_P of a RuntimeTest once on each of the devices named, such as `kGpu, kEmulator`.
#define RUN_ON(suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values(__VA_ARGS__), ::testing::PrintToStringParamName())
