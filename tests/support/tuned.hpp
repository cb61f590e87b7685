// What the tests of each operation's tuning entries share.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <tuple>

#include <kukri/runtime.hpp>

#include "runtime/exec/operation.hpp"
#include "support/runtime.hpp"
#include "support/spy.hpp"

namespace kukri::test {

/// Puts a tuning file in force that has one entry, for this problem.
template <class Op>
Status load_entry(const typename Op::Problem& problem, const typename Op::Config& config, const DeviceInfo& gpu) {
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("kukri-tuning-" + std::to_string(getpid()));
  runtime::TuningTable table{runtime::tuning_entry<Op>(Op::tuning_key(problem).value(), gpu, config, 1)};
  Status status = runtime::merge_into_tuning_file(path, table);
  if (status.ok()) status = load_tuning(path.c_str());
  std::filesystem::remove(path);
  return status;
}

/// The kernels, the grids and the waits between streams.
using Launches = std::tuple<std::vector<const Kernel*>, std::vector<int>, int>;

/// Adds a spy to a RuntimeTest, and takes any tuning file out of force at the end.
template <class Fixture>
class Tuned : public Fixture {
 protected:
  void SetUp() override {
    Fixture::SetUp();
    if (this->IsSkipped() || this->HasFatalFailure()) return;
    ASSERT_OK(start_spying(this->GetParam()));
  }
  void TearDown() override {
    runtime::reset_tuning();
    Fixture::TearDown();
  }

  template <class Call>
  static Launches launches_of(Call call) {
    spy.forget();
    EXPECT_OK(call());
    return {spy.kernels, spy.grids, spy.stream_waits};
  }

  /// With an entry for the problem, `verify()` launches what the configuration does. It resets the outputs, makes the
  /// public call and checks the result.
  template <class Op, class Verify>
  Launches expect_to_follow(const typename Op::Problem& problem, const typename Op::Config& config, Verify verify) {
    SCOPED_TRACE(runtime::initializer(config));
    const Launches given = launches_of([&] { return runtime::run<Op>(problem, config); });
    EXPECT_OK(load_entry<Op>(problem, config, this->info));
    Launches tuned = launches_of(verify);
    EXPECT_EQ(tuned, given);
    return tuned;
  }
};

}  // namespace kukri::test
