// `kukri profile` from its flags to its output, on the emulator.
#include "command.hpp"

namespace kukri::cli {
namespace {

using Profile = test::RuntimeTest;
RUN_ON(Profile, test::kEmulator);

std::string on_emulator(Words flags) {
  flags.insert(flags.begin(), {"profile", "--device=emu"});
  return run_tool(flags);
}

TEST_P(Profile, VerifiesAndGivesNoSpeed) {
  const std::string text = on_emulator({"--m=40", "--n=24", "--k=72", "--batch_count=2", "--alpha=2", "--B=bf16,f16"});
  EXPECT_THAT(text,
              ContainsRegex("^CPU emulator.*40x24x72.* ok .*f16 rc.* not run .*1 of 2 results are right.failed$"));
  EXPECT_THAT(text, Not(ContainsRegex("TFLOP| us |speed")));
}

TEST_P(Profile, PassesEveryTermGroupsAndWeightsToTheKernelAndTheReference) {
  for (const Words& flags :
       {Words{"--m=20", "--n=72", "--k=200", "--weights=int4", "--group_size=64", "--zero_points", "--groups=3"},
        Words{"--m=20", "--n=72", "--k=208", "--weights=int4", "--A=s8", "--scales=row"},
        Words{"--m=20", "--n=72", "--k=200", "--weights=nf4"},
        Words{"--m=20", "--n=272", "--k=144", "--A=e4m3", "--epilogue=bias_residual_swiglu", "--scales=block"}}) {
    EXPECT_THAT(on_emulator(flags), ContainsRegex("1 of 1 results are right.succeeded$"));
  }
}

TEST_P(Profile, RunsForcedConfigurations) {
  EXPECT_THAT(on_emulator({"--m=40", "--n=24", "--k=272", "--cta_m=64", "--cta_n=32", "--slices=1,2"}),
              ContainsRegex("2 of 2 results are right.succeeded$"));
}

TEST_P(Profile, RefusesACaseLargerThanTheMachine) {
  EXPECT_THAT(on_emulator({"--m=16777216", "--n=16777216"}), HasSubstr("of host memory"));
}

}  // namespace
}  // namespace kukri::cli
