// The tables of calls. Each is a kernel to compile, so the tests share them.
#pragma once

#include "grouped_trial.hpp"
#include "support/parallel.hpp"
#include "support/runtime.hpp"

namespace kukri::test {

// Few enough for the emulator. The first of each is the plainest.
std::vector<GroupedCall> calls_by_rows();
std::vector<GroupedCall> calls_by_depth();
std::vector<GroupedCall> packed_calls();

// For a GPU, or for the emulator if KUKRI_TEST_EVERYTHING is set.
std::vector<GroupedCall> each_type_on_each_route();
std::vector<GroupedCall> each_weight_format();

class GroupedTest : public RuntimeTest {
 protected:
  [[nodiscard]] bool thorough() const { return GetParam() == kGpu || tests_everything(); }

  /// Calls `test(trial, call)` for each in parallel, which is how their kernels are compiled too.
  template <class Test>
  void for_each_trial(const std::vector<GroupedCall>& calls, Test test) const {
    for_each_in_parallel(calls, [&](const GroupedCall& call) {
      SCOPED_TRACE(::testing::Message() << call);
      GroupedTrial trial(device(), call);
      test(trial, call);
    });
  }
  void verify(const std::vector<GroupedCall>& calls) const {
    for_each_trial(calls, [](GroupedTrial& trial, const GroupedCall&) { EXPECT_OK(trial.verify()); });
  }
};

}  // namespace kukri::test
