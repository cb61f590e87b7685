// A platform that compiles and runs nothing, so that thousands of calls cost little.
#pragma once

#include <deque>

#include <kukri/gemm/problem.hpp>
#include <kukri/runtime.hpp>

#include "runtime/exec/tuning.hpp"
#include "runtime/jit/platform.hpp"
#include "support/empty_cache.hpp"
#include "support/fake_device.hpp"

namespace kukri::test {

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
