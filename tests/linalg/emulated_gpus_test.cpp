// The routines on other GPUs than Hopper, and under other orders of their threads.
#ifdef KUKRI_HAS_EMULATOR
#include <kukri/emulator/device.hpp>

#include "fixture.hpp"

namespace kukri::test {
namespace {

class LinalgEmulated : public LinalgTest {
 protected:
  void TearDown() override {
    emulator::settings() = before_;
    LinalgTest::TearDown();
  }

  /// Every kernel that is not a product's. The tall panel is one for a cluster, where the GPU has those.
  static Cases leaves() {
    const Cases panels{{.n = 20}, {.n = 60}, {.n = 133}};
    return panels.of(kFactorisations) + Cases{{.n = 133, .k = 9}}.of({gemv, symm, trmm, trsm, lu_solve}) +
           Cases{{.routine = lu_factor, .n = 700, .cols = 21}};
  }

 private:
  emulator::Settings before_ = emulator::settings();
};
RUN_ON(LinalgEmulated, kEmulator);

TEST_P(LinalgEmulated, InAnyOrderOfWarps) {
  for (int seed = 1; seed <= 5; ++seed) {
    SCOPED_TRACE(seed);
    emulator::settings().seed = seed;
    verify(leaves());
  }
}

TEST_P(LinalgEmulated, OnGpusWithoutClustersAndWithLessSharedMemory) {
  for (const int capability : {80, 86}) {
    SCOPED_TRACE(capability);
    emulator::settings().info = emulator::gpu_of(capability);
    verify(leaves() + Cases{{.n = 133, .k = 9}}.of(kSolvers).of({f32, c64, c128}));
  }
}

TEST_P(LinalgEmulated, OlderGpusAreToldWhatTheyLack) {
  emulator::settings().info = emulator::gpu_of(75);
  const AnyView a = column_major(static_cast<float*>(nullptr), 300, 300);
  size_t bytes = 0;
  const Status status = routine_workspace({lu_factor, {}, {}, a}, {}, bytes);
  EXPECT_EQ(status.code(), StatusCode::wrong_target);
  EXPECT_STREQ(status.message(), "lu_factor needs an sm_80 GPU or a later one, and this one is sm_75");
}

}  // namespace
}  // namespace kukri::test
#endif
