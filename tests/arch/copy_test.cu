#include <numeric>

#include "arch/conformance.hpp"

namespace kukri::test {
namespace {

using namespace arch;

/// Lane l copies l % (bytes + 1) valid bytes, and in a second group all its bytes. Then it reads the next lane's.
template <int bytes>
struct CopyAsync {
  static constexpr Launch kLaunch{.target = Target::sm_80, .shared_bytes = 64 * bytes};
  static KUKRI_DEVICE void run(const uint8_t* from, uint8_t* out) {
    const int lane = thread_index();
    const auto report = [&](int group) {
      sync_block();
      const int first = ((32 * group) + ((lane + 1) % 32)) * bytes;
      for (int i = first; i < first + bytes; ++i) out[i] = ld_shared<uint8_t>(shared_memory() + i);
    };
    for (int i = lane; i < 16 * bytes; i += 32) st_shared(shared_memory() + (4 * i), ~0U);
    sync_block();
    cp_async<bytes>(shared_memory() + (lane * bytes), from + (lane * bytes), lane % (bytes + 1));
    cp_async_commit_group();
    cp_async<bytes>(shared_memory() + ((32 + lane) * bytes), from + (lane * bytes));
    cp_async_commit_group();
    cp_async_commit_group();
    cp_async_wait_group<2>();
    report(0);
    cp_async_wait_group<1>();
    report(1);
  }
};

template <int bytes>
void check_cp_async(Device& device) {
  std::vector<uint8_t> source(size_t{32} * bytes);
  for (int i = 0; i < 32 * bytes; ++i) source[i] = 1 + (i % 251);
  std::vector<uint8_t> wanted(size_t{64} * bytes);
  for (int i = 0; i < 32 * bytes; ++i) {
    wanted[i] = i % bytes < i / bytes % (bytes + 1) ? source[i] : 0;
    wanted[(32 * bytes) + i] = source[i];
  }
  const DeviceVector<uint8_t> from(device, source);
  const DeviceVector<uint8_t> out(device, wanted.size(), 254);
  ASSERT_OK(launch<CopyAsync<bytes>>(1, nullptr, static_cast<const uint8_t*>(from.data()), out.data()));
  EXPECT_EQ(out.download(), wanted) << bytes << " bytes";
}

TEST_F(Conformance, CpAsyncFillsWithZerosAndFinishesInGroups) {
  check_cp_async<4>(device);
  check_cp_async<8>(device);
  check_cp_async<16>(device);
}

/// Warp 0 copies two sets of words, each with an mbarrier of its own, and warp 1 reads them backwards.
struct CopyAndArrive {
  static constexpr Launch kLaunch = hopper(64, 272);
  static KUKRI_DEVICE void run(uint32_t* words) {
    const int lane = thread_index() % 32;
    for (int set = 0; set < 2; ++set) init_barrier(shared_memory() + 256 + (8 * set), 32);
    for (int set = 0; set < 2; ++set) {
      const SharedAddress slots = shared_memory() + (128 * set);
      const SharedAddress barrier = shared_memory() + 256 + (8 * set);
      if (thread_index() < 32) {
        cp_async<4>(slots + (4 * lane), words + (32 * set) + lane);
        cp_async_mbarrier_arrive_noinc(barrier);
      } else {
        mbarrier_wait(barrier, 0);
        words[64 + (32 * set) + lane] = ld_shared<uint32_t>(slots + (4 * (31 - lane)));
      }
    }
    sync_block();
  }
};

TEST_F(Conformance, CpAsyncArrivesAtAnMbarrierOnceItHasLanded) {
  std::vector<uint32_t> start(128);
  std::iota(start.begin(), start.end(), 0);
  const DeviceVector<uint32_t> words(device, start);
  ASSERT_OK(launch<CopyAndArrive>(1, nullptr, words.data()));
  const std::vector<uint32_t> got = words.download();
  for (uint32_t i = 0; i < 64; ++i) ASSERT_EQ(got[64 + i], i ^ 31) << i;
}

/// Each thread of a cluster of three passes its four words to the same thread of the next block.
struct PassOn {
  static constexpr Launch kLaunch = hopper(32, 520, 3);
  static KUKRI_DEVICE void run(uint32_t* words) {
    const SharedAddress slot = shared_memory() + (16 * thread_index());
    const SharedAddress barrier = shared_memory() + 512;
    auto& mine = reinterpret_cast<Fragment<uint32_t, 4>*>(words)[(32 * block_index()) + thread_index()];
    init_barrier(barrier, 1);
    const int next = (cluster_rank() + 1) % 3;
    st_async(mapa(slot, next), mine, mapa(barrier, next));
    if (thread_index() == 0) mbarrier_arrive_expect_tx(barrier, 512);
    mbarrier_wait(barrier, 0);
    mine = ld_shared<Fragment<uint32_t, 4>>(slot);
    sync_warp();
    barrier_cluster_arrive();
    barrier_cluster_wait();
  }
};

TEST_F(Conformance, StAsyncWritesAPeerAndCountsAtItsBarrier) {
  std::vector<uint32_t> start(size_t{6} * 128);
  std::iota(start.begin(), start.end(), 0);
  const DeviceVector<uint32_t> words(device, start);
  ASSERT_OK(launch<PassOn>(6, nullptr, words.data()));
  const std::vector<uint32_t> got = words.download();
  for (uint32_t i = 0; i < 6 * 128; ++i) ASSERT_EQ(got[i], (i / 384 * 384) + ((i + 256) % 384)) << i;
}

/// The largest value is 63 * 0x4000000, which would be negative as a signed number.
struct RaiseMaxima {
  static constexpr Launch kLaunch{};
  static KUKRI_DEVICE void run(uint32_t* maxima) {
    const uint32_t value = (((32 * block_index()) + thread_index()) * 37 % 64) * 0x4000000U;
    red_global_max(maxima, value);
    red_global_max(maxima + 1, value);
  }
};

TEST_F(Conformance, RedGlobalMaxKeepsTheLargestUnsignedValue) {
  const DeviceVector<uint32_t> maxima(device, std::vector<uint32_t>{1, 0xfc000001});
  ASSERT_OK(launch<RaiseMaxima>(2, nullptr, maxima.data()));
  EXPECT_EQ(maxima.download(), (std::vector<uint32_t>{0xfc000000, 0xfc000001}));
}

struct AddNeighbours {
  static constexpr Launch kLaunch{};
  static KUKRI_DEVICE void run(int* words) {
    if (thread_index() != 0) return;
    const auto sum = static_cast<uint32_t>(ld_global_relaxed(words + 1) + ld_global_relaxed(words + 2));
    st_global_vector(words, Fragment<uint32_t, 2, 8>{{sum, 1}});
    st_global_vector(words + 4, Fragment<uint32_t, 4>{{2, 3, 4, 5}});
  }
};

TEST_F(Conformance, RelaxedLoadsAndVectorStoresMoveTheirWords) {
  const DeviceVector<int> words(device, std::vector<int>{0, -70000, 3, 0, 0, 0, 0, 0});
  ASSERT_OK(launch<AddNeighbours>(1, nullptr, words.data()));
  EXPECT_EQ(words.download(), (std::vector<int>{-69997, 1, 3, 0, 2, 3, 4, 5}));
}

}  // namespace
}  // namespace kukri::test
