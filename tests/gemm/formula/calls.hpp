// The tables of calls. Each call is a kernel to compile, so the tests share them.
#pragma once

#include <string>
#include <vector>

#include "support/parallel.hpp"
#include "support/runtime.hpp"
#include "trial.hpp"

namespace kukri::test {

/// Few enough for the emulator. Every type, precision, term and route is among them, and most pairs of those.
const std::vector<Call>& core_calls();
/// One of those.
Call core_call(const std::string& name);

/// With Config::widest. A test sets tile.n and the size.
std::vector<Call> widest_calls();

/// The rest is for a GPU, or for the emulator if KUKRI_TEST_EVERYTHING is set.
std::vector<Call> each_type_and_layout();
std::vector<Call> each_term_alone();
std::vector<Call> each_kind_of_scale();
std::vector<Call> all_terms_on_each_route();

class FormulaTest : public RuntimeTest {
 protected:
  /// The first test on a device compiles core_calls() in parallel.
  void SetUp() override;

  /// Whether there is time for more kernels than those of core_calls().
  [[nodiscard]] bool thorough() const { return GetParam() == kGpu || tests_everything(); }

  /// In parallel.
  void verify(const std::vector<Call>& calls) const;
};

}  // namespace kukri::test
