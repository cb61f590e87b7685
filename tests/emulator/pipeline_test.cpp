// Planted bugs, and the report that each must give.
#include "emulator/pipeline.hpp"

#include <kukri/host/launch.hpp>

#include "emulator/support.hpp"

namespace kukri::test {
namespace {

/// Six seeds make every combination of late, mixed and early copies with and without preemption.
constexpr int kSeeds = 6;

class PlantedBug : public Emulator {
 protected:
  static constexpr int kDepth = 64 * Pipeline::kSteps;

  /// Element (row, k) of A is row + k % 3.
  static std::vector<bfloat16_t> make_a() {
    std::vector<bfloat16_t> values(size_t{64} * kDepth);
    for (int i = 0; i < 64 * kDepth; ++i) values[i] = __int2bfloat16_rn((i / kDepth) + (i % kDepth % 3));
    return values;
  }

  Status run(Bug bug) {
    Pipeline::Job job{{}, {}, ones.data(), bug};
    KUKRI_TRY(device.encode({a.data(), 2, kDepth, 64, 1, int64_t{2} * kDepth, 16, 64, 32, 128}, job.a));
    KUKRI_TRY(device.encode({d.data(), 4, 8, 64, 2, 32, 2048, 8, 64, 16}, job.d));
    return launch<Pipeline>(2, nullptr, job);
  }

  void expect(Bug bug, std::initializer_list<std::string> phrases, int seed_step = 1) {
    for (settings.seed = 0; settings.seed < kSeeds; settings.seed += seed_step) {
      const Status status = run(bug);
      ASSERT_TRUE(reports(status, phrases));
      ASSERT_TRUE(reports(status, {"block ", "warp ", "pipeline.hpp:"}));
    }
  }

  DeviceVector<bfloat16_t> a{device, make_a()};
  DeviceVector<bfloat16_t> ones{device, 4, __int2bfloat16_rn(1)};
  DeviceVector<float> d{device, size_t{2} * 64 * 8, 0.F};
};

TEST_F(PlantedBug, NoneGivesTheRightSums) {
  for (const Bug bug : {Bug::none, Bug::none_with_fence_in_readers}) {
    for (settings.seed = 0; settings.seed < kSeeds; ++settings.seed) {
      std::fill_n(d.data(), 2 * 64 * 8, -1.F);
      ASSERT_OK(run(bug));
      for (int i = 0; i < 2 * 64 * 8; ++i) ASSERT_EQ(d.data()[i], (i / 8 % 64 * kDepth) + kDepth - 1) << i;
    }
  }
}

TEST_F(PlantedBug, NoBarrierAfterInit) { expect(Bug::no_barrier_after_init, {"uninitialised mbarrier"}); }

TEST_F(PlantedBug, WrongPhase) {
  expect(Bug::wrong_phase, {"deadlock", "block 0, warps 0-3: mbarrier_wait at", "block 1, warp 4, lane ",
                            "parity 0 of the mbarrier at shared+19456, whose phase 0 has 0 of 1 arrivals",
                            "parity 0 of the mbarrier at shared+19472, whose phase 0 has 0 of 2 arrivals"});
}

TEST_F(PlantedBug, TooManyBytes) {
  expect(Bug::too_many_bytes, {"deadlock", "has 1 of 1 arrivals and 8192 of 8208 bytes (16 missing)"});
}

// What goes wrong first depends on when the surplus bytes land.
TEST_F(PlantedBug, TooFewBytes) {
  expect(Bug::too_few_bytes, {"race: ", "wgmma"}, 3);
  expect(Bug::too_few_bytes, {});
}

TEST_F(PlantedBug, NoWaitForAStage) { expect(Bug::no_wait_for_stage, {"race: ", "wgmma", "may still be"}); }

TEST_F(PlantedBug, StageReleasedEarly) {
  expect(Bug::stage_released_early, {"race: tma_load_multicast writes shared+", "a wgmma may still be reading"});
}

TEST_F(PlantedBug, NoCpAsyncWait) {
  expect(Bug::no_cp_async_wait,
         {"race: wgmma reads shared+16384, which a cp_async may still be writing", "cp_async_wait_group()"});
}

TEST_F(PlantedBug, NoFenceAfterCpAsync) {
  expect(Bug::no_fence_after_cp_async, {"missing fence: wgmma reads shared+16384", "fence_proxy_async()"});
}

TEST_F(PlantedBug, NoWgmmaFence) { expect(Bug::no_wgmma_fence, {"missing fence", "wgmma_fence()"}); }

TEST_F(PlantedBug, WrongSwizzle) {
  expect(Bug::wrong_swizzle, {"wrong swizzle", "a swizzle of 64 bytes, and TMA wrote it with one of 128"});
}

TEST_F(PlantedBug, SumsTouchedBeforeTheWait) {
  expect(Bug::sums_touched, {"missing wait: sum 2 of lane 0 was overwritten"});
}

TEST_F(PlantedBug, NoWgmmaWait) { expect(Bug::no_wgmma_wait, {"missing wait", "exits before a wgmma_wait_group()"}); }

TEST_F(PlantedBug, Overrun) {
  expect(Bug::overrun, {"out of range: st_shared touches 4 bytes at shared+2", "a block has 19488"});
}

TEST_F(PlantedBug, MbarrierOverwritten) {
  expect(Bug::mbarrier_overwritten, {"overrun: st_shared writes over an mbarrier at shared+194", "warp 3, lane "});
}

TEST_F(PlantedBug, MisalignedStore) { expect(Bug::misaligned_store, {"misaligned: st_shared needs a multiple of 4"}); }

TEST_F(PlantedBug, MisalignedCopy) {
  expect(Bug::misaligned_copy, {"misaligned: tma_load_multicast needs a multiple of 1024"});
}

TEST_F(PlantedBug, NoFenceAfterStores) {
  expect(Bug::no_fence_after_stores, {"missing fence: tma_store reads shared+17408", "warp 0, lane 0: tma_store at"});
}

TEST_F(PlantedBug, NoBarrierBeforeTheStore) { expect(Bug::no_barrier_before_store, {"race: ", "tma_store"}); }

TEST_F(PlantedBug, BufferReusedBeforeTheStoreWait) {
  expect(Bug::buffer_reused, {"race: st_shared writes shared+17472, which a tma_store may still be reading"});
}

TEST_F(PlantedBug, NoStoreWait) {
  expect(Bug::no_store_wait, {"exits while a tma_store may still be using shared+17408", "tma_wait_group_read()"});
}

TEST_F(PlantedBug, EarlyExit) { expect(Bug::early_exit, {"early exit: ", "end with a cluster barrier"}); }

}  // namespace
}  // namespace kukri::test
