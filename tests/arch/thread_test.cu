#include <gmock/gmock.h>

#include "arch/conformance.hpp"

namespace kukri::test {
namespace {

using namespace arch;
using ::testing::Each;
using ::testing::ElementsAre;

struct Indices {
  static constexpr Launch kLaunch = hopper(64, 1024, 3);
  static KUKRI_DEVICE void run(int* out) {
    out[(block_index() * 64) + thread_index()] =
        (block_count() * 1000) + (cluster_rank() * 100) + thread_index() + static_cast<int>(shared_memory() % 1024);
  }
};

TEST_F(Conformance, ThreadsKnowTheirPlace) {
  const DeviceVector<int> out(device, 6 * 64, -1);
  ASSERT_OK(launch<Indices>(6, nullptr, out.data()));
  const std::vector<int> got = out.download();
  for (int i = 0; i < 6 * 64; ++i) ASSERT_EQ(got[i], 6000 + (i / 64 % 3 * 100) + (i % 64)) << i;
}

struct Lanes {
  static constexpr Launch kLaunch = hopper(64);
  static KUKRI_DEVICE void run(int* out) {
    const int me = thread_index();
    out[me] = shfl_sync(me, (me + 5) % 32);
    out[64 + me] = static_cast<int>(shfl_xor_sync(static_cast<float>(me), 9));
    const int first = elect_sync() ? 1 : 0;
    out[128 + me] = first + (elect_sync() ? 2 : 0);
    out[192 + me] = any_sync(me == 45) ? 1 : 0;
  }
};

TEST_F(Conformance, ShufflesVotesAndElection) {
  const DeviceVector<int> out(device, 256, -1);
  ASSERT_OK(launch<Lanes>(1, nullptr, out.data()));
  const std::vector<int> got = out.download();
  for (int i = 0; i < 64; ++i) {
    EXPECT_EQ(got[i], (i / 32 * 32) + ((i + 5) % 32));
    EXPECT_EQ(got[64 + i], i ^ 9);
    EXPECT_EQ(got[192 + i], i / 32);
  }
  for (const auto warp : {got.begin() + 128, got.begin() + 160}) {
    EXPECT_EQ(std::count(warp, warp + 32, 3), 1);
    EXPECT_EQ(std::count(warp, warp + 32, 0), 31);
  }
}

/// Warp 0 hands a value to warp 2 past a named barrier that warp 1 never reaches, and warp 2 hands it to all.
struct NamedBarrier {
  static constexpr Launch kLaunch = hopper(96, 256);
  static KUKRI_DEVICE void run(int* out) {
    const int lane = thread_index() % 32;
    if (thread_index() < 32) {
      st_shared(shared_memory() + (4 * lane), lane + 1);
      bar_arrive(3, 64);
    } else if (thread_index() >= 64) {
      bar_sync(3, 64);
      st_shared(shared_memory() + 128 + (4 * lane), 2 * ld_shared<int>(shared_memory() + (4 * (31 - lane))));
    }
    sync_block();
    out[thread_index()] = ld_shared<int>(shared_memory() + 128 + (4 * lane));
  }
};

TEST_F(Conformance, NamedBarrierJoinsSomeWarps) {
  const DeviceVector<int> out(device, 96, -1);
  ASSERT_OK(launch<NamedBarrier>(1, nullptr, out.data()));
  const std::vector<int> got = out.download();
  for (int i = 0; i < 96; ++i) EXPECT_EQ(got[i], 2 * (32 - (i % 32)));
}

struct Phases {
  static constexpr Launch kLaunch = hopper(32, 8);
  static KUKRI_DEVICE void run(int* out) {
    const SharedAddress barrier = shared_memory();
    init_barrier(barrier, 2);
    if (thread_index() != 0) return;
    for (int step = 0; step < 5; ++step) {
      out[step] = (mbarrier_try_wait(barrier, 0) ? 1 : 0) + (mbarrier_try_wait(barrier, 1) ? 2 : 0);
      if (step == 2) {
        mbarrier_arrive_expect_tx(barrier, 0);
      } else {
        mbarrier_arrive(barrier);
      }
    }
  }
};

TEST_F(Conformance, MbarrierPhaseFlipsWhenAllHaveArrived) {
  const DeviceVector<int> out(device, 5, -1);
  ASSERT_OK(launch<Phases>(1, nullptr, out.data()));
  EXPECT_THAT(out.download(), ElementsAre(2, 2, 1, 1, 2));
}

struct RemoteArrivals {
  static constexpr Launch kLaunch = hopper(32, 8, 4);
  static KUKRI_DEVICE void run(int* out) {
    init_barrier(shared_memory(), 4);
    if (thread_index() < 4) mbarrier_arrive_cluster(mapa(shared_memory(), thread_index()));
    mbarrier_wait_cluster(shared_memory(), 0);
    if (thread_index() == 0) out[block_index()] = 1;
  }
};

TEST_F(Conformance, BlocksArriveAtEachOthersBarriers) {
  const DeviceVector<int> out(device, 8, 0);
  ASSERT_OK(launch<RemoteArrivals>(8, nullptr, out.data()));
  EXPECT_THAT(out.download(), Each(1));
}

struct TradeRegisters {
  static constexpr Launch kLaunch = hopper(384);
  static KUKRI_DEVICE void run(int* out) {
    if (shfl_sync(thread_index(), 0) < 128) {
      setmaxnreg_dec<24>();
      out[thread_index()] = 1;
    } else {
      setmaxnreg_inc<240>();
      out[thread_index()] = 2;
    }
  }
};

TEST_F(Conformance, WarpgroupsTradeRegisters) {
  const DeviceVector<int> out(device, 384, 0);
  ASSERT_OK(launch<TradeRegisters>(1, nullptr, out.data()));
  const std::vector<int> got = out.download();
  for (int i = 0; i < 384; ++i) ASSERT_EQ(got[i], i < 128 ? 1 : 2);
}

/// Lets the next kernel start at once, and only a millisecond later adds one to the value.
struct LateIncrement {
  static constexpr Launch kLaunch{.target = Target::sm_90a, .starts_early = true};
  static KUKRI_DEVICE void run(int* value) {
    griddepcontrol_launch_dependents();
    griddepcontrol_wait();
    if (thread_index() != 0) return;
    const int before = *value;
    for (const uint64_t start = globaltimer(); globaltimer() - start < 1000000;) {
    }
    *value = before + 1;
  }
};

TEST_F(Conformance, DependentLaunchSeesTheEarlierKernelsWrites) {
  const DeviceVector<int> value(device, 1, 0);
  for (int i = 0; i < 4; ++i) ASSERT_OK(launch<LateIncrement>(1, nullptr, value.data()));
  EXPECT_THAT(value.download(), ElementsAre(4));
}

}  // namespace
}  // namespace kukri::test
