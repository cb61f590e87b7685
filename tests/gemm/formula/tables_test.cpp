// Each table of calls, against the reference.
#include "calls.hpp"

namespace kukri::test {
namespace {

class Tables : public FormulaTest {
 protected:
  /// As it stands, with every input out of alignment, and with nothing to sum.
  void verify_variants(const std::vector<Call>& calls) const {
    for_each_in_parallel(calls, [&](Call call) {
      ASSERT_OK(Trial(device(), call).verify()) << call;
      Call shifted = call;
      for (Place* place : shifted.inputs()) place->gap = place->offset = 1;
      if (call.config || size_of(call.a.type) == 1) {
        EXPECT_OK(Trial(device(), shifted).verify()) << shifted;
      }
      call.size.k = 0;
      if (call.config) {
        EXPECT_OK(Trial(device(), call).verify()) << call;
      }
    });
  }
};
RUN_ON(Tables, kGpu, kEmulator);

TEST_P(Tables, CoreCalls) { verify_variants(core_calls()); }

TEST_P(Tables, NormalDataStaysWithinTheBoundOfItsPrecision) {
  for_each_in_parallel(core_calls(), [&](const Call& call) {
    if (is_integer(call.a.type) || call.epilogue != nullptr) return;
    Trial trial(device(), call);
    trial.use_normal_data();
    EXPECT_OK(trial.verify()) << call;
  });
}

class LongTables : public Tables {
 protected:
  void SetUp() override {
    if (!thorough()) GTEST_SKIP() << "set KUKRI_TEST_EVERYTHING to compile these for the emulator";
    RuntimeTest::SetUp();  // NOLINT(bugprone-parent-virtual-call): they need none of the core's kernels
  }
};
RUN_ON(LongTables, kGpu, kEmulator);

TEST_P(LongTables, EachTypeAndLayout) { verify_variants(each_type_and_layout()); }
TEST_P(LongTables, EachTermAlone) { verify_variants(each_term_alone()); }
TEST_P(LongTables, EachKindOfScale) { verify_variants(each_kind_of_scale()); }
TEST_P(LongTables, AllTermsOnEachRoute) { verify_variants(all_terms_on_each_route()); }

}  // namespace
}  // namespace kukri::test
