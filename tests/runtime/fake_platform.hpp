// An H100 that compiles and runs nothing and notes what it is asked, so that thousands of calls cost little.
#pragma once

#include <atomic>
#include <deque>

#include <kukri/runtime.hpp>

#include "empty_cache.hpp"
#include "runtime/platform.hpp"
#include "runtime/tuning.hpp"

namespace kukri::test {

class FakeDevice final : public Device {
 public:
  DeviceInfo info;
  std::atomic<int> compiles = 0;
  std::atomic<int> launches = 0;
  std::atomic<const std::string*> last_source = nullptr;  ///< Of the last kernel launched.

  Status describe(DeviceInfo& described) override {
    described = info;
    return {};
  }
  Status allocate(void*& data, size_t /*bytes*/) override {
    data = this;
    return {};
  }
  void release(void* /*data*/) override {}
  Status copy(void* /*to*/, const void* /*from*/, size_t /*bytes*/) override { return {}; }
  Status encode(const TensorDescription& /*tensor*/, arch::TensorMap& /*map*/) override { return {}; }
  Status encode_im2col(const Im2colDescription& /*tensor*/, arch::TensorMap& /*map*/) override { return {}; }
  Status resident_clusters(const Kernel& kernel, int& count) override {
    count = info.sm_count / kernel.launch.cluster;
    return {};
  }
  Status launch(const Kernel& kernel, int blocks, void** /*arguments*/, cudaStream_t /*stream*/) override {
    if (blocks <= 0) return Status::error(StatusCode::device_error, "a launch has %d blocks", blocks);
    ++launches;
    last_source = static_cast<const std::string*>(kernel.function);
    return {};
  }
  Status synchronize(cudaStream_t /*stream*/) override { return {}; }
};

/// Starts with no kernel loaded or cached, and with the environment yet to be read. A binary is its own source text.
class FakePlatformTest : public EmptyCacheTest {
 protected:
  static inline FakeDevice fake;

  void SetUp() override {
    EmptyCacheTest::SetUp();
    fake.info = {};
    fake.compiles = fake.launches = 0;
    runtime::reset_tuning();
    restart();
  }
  void TearDown() override {
    runtime::choose_platform(nullptr);
    runtime::reset_tuning();
    runtime::set_compiling_forbidden(std::nullopt);
    EmptyCacheTest::TearDown();
  }

  /// Like a new process, it has no kernels but those on disk: the runtime keeps loaded ones by platform.
  static void restart() {
    static auto& platforms = *new std::deque<runtime::Platform>;
    platforms.push_back({[]() -> Device& { return fake; }, compile, load});
    runtime::choose_platform(&platforms.back());
  }

  /// A bf16 linear layer at addresses that hold nothing.
  static gemm::detail::Problem linear(int64_t m, int64_t n, int64_t k, const Options& options = {}) {
    return {row_major(nowhere(1), m, k), column_major(nowhere(2), k, n), row_major(nowhere(3), m, n), options};
  }
  static bfloat16_t* nowhere(uintptr_t number) { return reinterpret_cast<bfloat16_t*>(number << 44); }
  static Status run(const gemm::detail::Problem& problem) {
    return matmul(problem.a, problem.b, problem.d, problem.options);
  }

  ScopedVariable tuning_variable{"KUKRI_TUNING_FILE", nullptr};
  ScopedVariable no_compile_variable{"KUKRI_NO_COMPILE", nullptr};

 private:
  static Status compile(const runtime::Source& source, int /*capability*/, runtime::Compiled& compiled) {
    return runtime::find_or_build(source.declarations, compiled, [&] {
      ++fake.compiles;
      compiled.binary = source.declarations;
      return Status{};
    });
  }
  static Status load(const std::string& binary, const void*& function) {
    function = &binary;
    return {};
  }
};

}  // namespace kukri::test
