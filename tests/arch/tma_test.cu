#include <numeric>

#include "arch/load_box.hpp"

namespace kukri::test {
namespace {

using namespace arch;

// Two batches of 20 lines of 37 words, with gaps. A box is 16 lines of one swizzle width.
constexpr int kInner = 37;
constexpr int kOuter = 20;
constexpr int kLineWords = 44;
constexpr int kBatchWords = 1000;
constexpr int kBoxLines = 16;
constexpr TensorPosition kLoadPositions[] = {{0, 0, 0}, {32, 9, 1}, {-4, -3, 1}, {40, 0, 0}, {0, 0, 2}};

std::vector<uint32_t> counting(size_t count, uint32_t first) {
  std::vector<uint32_t> words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

TensorDescription describe(const uint32_t* data, int width) {
  return {data, 4, kInner, kOuter, 2, int64_t{4} * kLineWords, int64_t{4} * kBatchWords, width / 4, kBoxLines, width};
}

/// What shared memory holds after a load from a tensor whose word i is i + 1.
std::vector<uint32_t> loaded_box(TensorPosition at, int width) {
  std::vector<uint32_t> box(kBoxLines * width / 4);
  for (int byte = 0; byte < kBoxLines * width; byte += 4) {
    const int inner = at.inner + (byte % width / 4);
    const int outer = at.outer + (byte / width);
    const bool inside = inner >= 0 && inner < kInner && outer >= 0 && outer < kOuter && at.batch < 2;
    box[swizzled(byte, width) / 4] = inside ? (at.batch * kBatchWords) + (outer * kLineWords) + inner + 1 : 0;
  }
  return box;
}

struct TiledCopy {
  TensorPosition at;

  KUKRI_DEVICE void issue(SharedAddress to, const TensorMap& map, SharedAddress barrier, uint16_t blocks) const {
    if (blocks == 0) return tma_load(to, map, at, barrier, CachePolicy::evict_first);
    tma_load_multicast(to, map, at, barrier, blocks, CachePolicy::evict_last);
  }
};

void check_load(Device& device, int width, TensorPosition at, int receivers) {
  SCOPED_TRACE(::testing::Message() << "width " << width << " at " << at.inner << "," << at.outer << "," << at.batch);
  const DeviceVector<uint32_t> tensor(device, counting(size_t{2} * kBatchWords, 1));
  TensorMap map;
  ASSERT_OK(device.encode(describe(tensor.data(), width), map));
  EXPECT_EQ(load_box(device, map, TiledCopy{at}, kBoxLines * width, receivers),
            in_each_receiver(loaded_box(at, width), receivers));
}

TEST_F(Conformance, TmaLoadSwizzlesAndFillsWithZeros) {
  for (const int width : {16, 32, 64, 128}) {
    for (const TensorPosition at : kLoadPositions) check_load(device, width, at, 0);
  }
}

TEST_F(Conformance, TmaMulticastReachesTheBlocksOfItsMask) {
  for (const int receivers : {0b0010, 0b0011, 0b1010, 0b1111}) check_load(device, 128, {32, 9, 1}, receivers);
}

/// Loads a box of one line of 128 bytes, from a tensor that is just that line.
std::vector<uint32_t> load_line(Device& device, std::vector<uint32_t> words, TensorDescription tensor, int first = 0) {
  words.resize(32);
  const DeviceVector<uint32_t> line(device, words);
  tensor.data = line.data();
  tensor.outer_stride = tensor.batch_stride = tensor.swizzle = 128;
  tensor.box_inner = 128 / tensor.element_bytes;
  tensor.box_outer = 1;
  TensorMap map;
  EXPECT_OK(device.encode(tensor, map));
  words = load_box(device, map, TiledCopy{{first}}, 128, 0);
  words.resize(32);
  return words;
}

TEST_F(Conformance, TmaCountsPositionsAndExtentsInElementsOfAnySize) {
  for (const int size : {1, 2, 4, 8}) {
    std::vector<uint32_t> wanted = counting(22, 5);  // Bytes 16 to 103.
    wanted.resize(32);
    EXPECT_EQ(load_line(device, counting(32, 1), {.element_bytes = size, .inner = 104 / size}, 16 / size), wanted)
        << size;
  }
}

TEST_F(Conformance, TmaRoundsToTheNearestTf32) {
  struct Case {
    const char* what;
    uint32_t from, to;
  };
  constexpr Case kCases[] = {
      {"exact", 0x3f802000, 0x3f802000},
      {"below a tie", 0x3f800fff, 0x3f800000},
      {"above a tie", 0x3f801001, 0x3f802000},
      {"negative, above a tie", 0xbf801001, 0xbf802000},
      {"tie after an even number", 0x3f801000, 0x3f800000},
      {"negative tie after an even number", 0xbf801000, 0xbf800000},
      {"tie after an odd number", 0x3f803000, 0x3f804000},
      {"carry into the exponent", 0x3fffffff, 0x40000000},
      {"overflow", 0x7f7fffff, 0x7f800000},
      {"infinity", 0x7f800000, 0x7f800000},
      {"negative infinity", 0xff800000, 0xff800000},
      {"negative zero", 0x80000000, 0x80000000},
      {"exact subnormal", 0x00402000, 0x00402000},
      {"subnormal above a tie", 0x00001001, 0x00002000},
      {"smallest subnormal", 0x00000001, 0x00000000},
      {"largest subnormal", 0x007fffff, 0x00800000},
  };
  std::vector<uint32_t> words = {0x7fc00000, 0x7fffffff, 0xffffffff, 0x7f800001};
  const size_t nans = words.size();
  for (const Case& one : kCases) words.push_back(one.from);
  const std::vector<uint32_t> got = load_line(device, words, {.element_bytes = 4, .inner = 32, .to_tf32 = true});
  // A tensor core sees only the top 19 bits.
  for (size_t i = 0; i < nans; ++i) {
    EXPECT_GT(got[i] & 0x7fffe000, 0x7f800000U) << std::hex << "the NaN " << words[i] << " became " << got[i];
  }
  for (size_t i = nans; const Case& one : kCases) {
    EXPECT_EQ(got[i] & 0xffffe000, one.to) << one.what << std::hex << ": " << one.from << " became " << got[i];
    ++i;
  }
}

template <int rank>
struct CopyOfRank {
  static constexpr Launch kLaunch = hopper(32, 1024 + 8);
  static KUKRI_DEVICE void run(const TensorMap& map, TensorPosition from, TensorPosition to) {
    const SharedAddress barrier = shared_memory() + 1024;
    init_barrier(barrier, 1);
    if (!elect_sync()) return;
    tma_prefetch<rank>(map, from);
    mbarrier_arrive_expect_tx(barrier, 32);
    tma_load<rank>(shared_memory(), map, from, barrier);
    mbarrier_wait(barrier, 0);
    tma_store<rank>(map, to, shared_memory());
    tma_commit_group();
    tma_wait_group_read<0>();
  }
};

/// The axes are in another order than their strides, as heads and tokens are in attention.
template <int rank>
void check_rank(Device& device) {
  constexpr int64_t kStrides[] = {12, 4, 48, 96};  // In words.
  const std::vector<uint32_t> before = counting(192, 1);
  const auto first_word = [&](TensorPosition at) {
    return (at.outer * kStrides[0]) + (at.batch * kStrides[1]) + (at.higher[0] * kStrides[2]) +
           (rank == 5 ? at.higher[1] * kStrides[3] : 0);
  };
  for (const TensorPosition from : {TensorPosition{0, 1, 2, {1, 1}}, {0, 0, 0, {2, 0}}}) {
    const DeviceVector<uint32_t> tensor(device, before);
    TensorDescription description{tensor.data(), 4, 4, 4, 3, 4 * kStrides[0], 4 * kStrides[1], 4, 2};
    description.rank = rank;
    description.higher[0] = {2, 4 * kStrides[2]};
    description.higher[1] = {2, 4 * kStrides[3]};
    TensorMap map;
    ASSERT_OK(device.encode(description, map));
    const TensorPosition to{0, 2, 1, {0, 1}};
    ASSERT_OK(launch<CopyOfRank<rank>>(1, nullptr, map, from, to));
    std::vector<uint32_t> wanted = before;
    for (const int word : {0, 1, 2, 3, 12, 13, 14, 15}) {
      wanted[first_word(to) + word] = from.higher[0] < 2 ? before[first_word(from) + word] : 0;
    }
    EXPECT_EQ(tensor.download(), wanted) << "rank " << rank;
  }
}

TEST_F(Conformance, TmaTakesFourAndFiveDimensions) {
  check_rank<4>(device);
  check_rank<5>(device);
}

/// Two rows of each of three batches, of which the last is past the end.
struct CopyOfBatches {
  static constexpr Launch kLaunch = hopper(32, 1024 + 8);
  static KUKRI_DEVICE void run(const TensorMap& map, uint32_t* words) {
    const SharedAddress barrier = shared_memory() + 1024;
    init_barrier(barrier, 1);
    if (!elect_sync()) return;
    mbarrier_arrive_expect_tx(barrier, 96);
    tma_load(shared_memory(), map, {0, 1, 1}, barrier);
    mbarrier_wait(barrier, 0);
    for (int i = 0; i < 6; ++i) words[i] = ld_shared<uint32_t>(shared_memory() + (16 * i));
  }
};

TEST_F(Conformance, ABoxMayHaveSeveralBatches) {
  const DeviceVector<uint32_t> tensor(device, counting(48, 1));
  const DeviceVector<uint32_t> words(device, std::vector<uint32_t>(6, 99));
  TensorDescription description{tensor.data(), 4, 4, 4, 3, 16, 64, 4, 2};
  description.box_batches = 3;
  TensorMap map;
  ASSERT_OK(device.encode(description, map));
  ASSERT_OK(launch<CopyOfBatches>(1, nullptr, map, words.data()));
  const std::vector<uint32_t> all = tensor.download();
  EXPECT_EQ(words.download(), (std::vector<uint32_t>{all[20], all[24], all[36], all[40], 0, 0}));
}

struct Store {
  static constexpr Launch kLaunch = hopper(32, 2048);
  static KUKRI_DEVICE void run(const TensorMap& map, TensorPosition at, const uint32_t* words) {
    upload(shared_memory(), words, 512, 32);
    if (elect_sync()) {
      tma_store(map, at, shared_memory());
      tma_commit_group();
      tma_commit_group();
      tma_wait_group_read<1>();
      st_shared(shared_memory(), 0);
    }
  }
};

TEST_F(Conformance, TmaStoreClipsInUnitsOf16Bytes) {
  const DeviceVector<uint32_t> words(device, counting(512, 1));
  for (const int width : {16, 32, 64, 128}) {
    for (const TensorPosition at : {TensorPosition{0, 0, 0}, {36, 9, 1}, {16, 19, 0}, {40, 0, 0}}) {
      const DeviceVector<uint32_t> tensor(device, size_t{2} * kBatchWords, 0);
      TensorMap map;
      ASSERT_OK(device.encode(describe(tensor.data(), width), map));
      ASSERT_OK(launch<Store>(1, nullptr, map, at, static_cast<const uint32_t*>(words.data())));
      std::vector<uint32_t> wanted(size_t{2} * kBatchWords, 0);
      for (int byte = 0; byte < kBoxLines * width; byte += 4) {
        const int inner = at.inner + (byte % width / 4);
        const int outer = at.outer + (byte / width);
        if (inner < round_up(kInner, 4) && outer < kOuter) {
          wanted[(at.batch * kBatchWords) + (outer * kLineWords) + inner] = (swizzled(byte, width) / 4) + 1;
        }
      }
      EXPECT_EQ(tensor.download(), wanted) << "width " << width << " at " << at.inner << "," << at.outer;
    }
  }
}

TEST_F(Conformance, TensorMapsOutsideTheDriversLimitsAreRefused) {
  const DeviceVector<uint32_t> tensor(device, size_t{2} * kBatchWords, 0);
  const auto refuses = [&](auto change) {
    TensorDescription description = describe(tensor.data(), 64);
    change(description);
    TensorMap map;
    return !device.encode(description, map).ok();
  };
  EXPECT_FALSE(refuses([](TensorDescription&) {}));
  EXPECT_TRUE(refuses([&](TensorDescription& t) { t.data = tensor.data() + 1; }));
  EXPECT_TRUE(refuses([](TensorDescription& t) { t.inner = 0; }));
  EXPECT_TRUE(refuses([](TensorDescription& t) { t.outer = (int64_t{1} << 32) + 1; }));
  EXPECT_TRUE(refuses([](TensorDescription& t) { t.outer_stride += 4; }));
  EXPECT_TRUE(refuses([](TensorDescription& t) { t.batch_stride = int64_t{1} << 40; }));
  EXPECT_TRUE(refuses([](TensorDescription& t) { t.box_outer = 257; }));
  EXPECT_TRUE(refuses([](TensorDescription& t) { t.box_inner = 32; }));
  EXPECT_TRUE(refuses([](TensorDescription& t) { t.box_inner = 3; }));
}

}  // namespace
}  // namespace kukri::test
