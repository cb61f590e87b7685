#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>
#include <tuple>

#include <kukri/gemm/scheduler/scheduler.hpp>

namespace kukri::gemm::detail {
namespace {

TEST(Rasterizer, CoversEveryTileOnce) {
  std::mt19937 random(1);
  const auto draw = [&](int high) { return std::uniform_int_distribution(1, high)(random); };
  for (int trial = 0; trial < 300; ++trial) {
    const Config config{.tile = {64 * draw(4), 8 * draw(32), 64}, .cluster = {draw(3), draw(2)}};
    const Extent problem{draw(3000), draw(3000), draw(200)};
    const int batches = draw(3);
    const Rasterizer order(problem, batches, config, draw(132));
    std::set<std::tuple<int, int, int>> origins;
    int64_t area = 0;
    for (int index = 0; index < order.count(); ++index) {
      for (int rank = 0; rank < config.cluster.m * config.cluster.n; ++rank) {
        const Work work = order.work(index, config.tile, config.cluster, rank);
        ASSERT_TRUE(origins.emplace(work.batch, work.origin.row(), work.origin.column()).second);
        ASSERT_LT(work.batch, batches);
        ASSERT_EQ(work.origin + work.extent, MatrixCoord(problem.m, problem.n));
        area += MatrixCoord(work.extent).clamp(MatrixCoord(config.tile.m, config.tile.n)).product();
      }
    }
    ASSERT_EQ(area, int64_t{problem.m} * problem.n * batches) << "trial " << trial;
  }
}

TEST(Rasterizer, AWaveIsNearlySquare) {
  const Config config{.tile = {128, 128, 64}};
  const Rasterizer order({16384, 32768, 64}, 1, config, 64);
  std::set<int> rows;
  std::set<int> cols;
  for (int index = 640; index < 640 + 64; ++index) {
    const Work work = order.work(index, config.tile, config.cluster, 0);
    rows.insert(work.origin.row());
    cols.insert(work.origin.column());
  }
  EXPECT_EQ(rows.size(), 8U);
  EXPECT_EQ(cols.size(), 8U);
}

TEST(Rasterizer, ReachesTheLargestExtent) {
  const Config config{.tile = {192, 8, 64}, .cluster = {2, 1}};
  const Rasterizer order({0x7fffffff, 8, 64}, 1, config, 66);
  const Work last = order.work(order.count() - 1, config.tile, config.cluster, 0);
  EXPECT_EQ(last.extent.row(), 0x7fffffff % 384);
  EXPECT_EQ(order.work(order.count() - 1, config.tile, config.cluster, 1).extent.row(), (0x7fffffff % 384) - 192);
}

TEST(StreamK, IsNotCutWhereItsSharesWouldOverflowTheCount) {
  EXPECT_EQ(StreamK(0x7fffffff, 64, 132, kStreamK).shares(), 0);
  EXPECT_EQ(StreamK(0x7fffff00, 64, 132, kStreamK).shares(), 132);
}

/// Each step of each tile is dealt once, and a tile's slices have the consecutive slots that SplitKReduce reads.
TEST(Scheduler, DealsEveryStepOnce) {
  constexpr Config kConfig{.tile = {64, 64, 64}};
  std::mt19937 random(2);
  const auto draw = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  for (int trial = 0; trial < 500; ++trial) {
    const int wave = draw(1, 20);
    const int blocks = draw(1, wave);
    const int tiles = draw(1, 45);
    const int steps = draw(1, 30);
    const Rasterizer order({64, 64, 64 * steps}, tiles, kConfig, wave);
    const StreamK stream_k(tiles, steps, wave, draw(0, 5));
    std::map<std::pair<int, int>, Work> pieces;
    for (int block = 0; block < blocks; ++block) {
      for (Scheduler<kConfig, true> scheduler(order, stream_k, block, blocks); !scheduler.done();) {
        const Work work = scheduler.next();
        ASSERT_TRUE(pieces.emplace(std::pair(work.batch, work.first_step), work).second);
      }
    }
    for (int tile = 0; tile < tiles; ++tile) {
      const int in_tail = tile - stream_k.first_tile();
      int slot = in_tail < 0 ? -1 : stream_k.first_partial(in_tail);
      int step = 0;
      for (; step < steps; step += pieces.extract({tile, step}).mapped().steps) {
        ASSERT_EQ(pieces.at({tile, step}).partial, slot++) << "trial " << trial;
      }
      ASSERT_EQ(step, steps);
      ASSERT_EQ(slot, in_tail < 0 ? 0 : stream_k.last_partial(in_tail) + 1);
      ASSERT_LE(slot, stream_k.partials());
    }
    ASSERT_TRUE(pieces.empty());
  }
}

}  // namespace
}  // namespace kukri::gemm::detail
