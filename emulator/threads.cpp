// Shuffles, barriers, the register pool and the timer.
#include <bit>

#include "units.hpp"

namespace kukri::emulator {
namespace {

struct Barrier {
  int arrived = 0;  ///< In threads.
  int expected = 0;
  uint32_t phase = 0;
  Clock gathering;
  Clock opened;
  Waiters waiters;
};

struct BlockState {
  std::vector<Barrier> barriers = std::vector<Barrier>(16);  ///< Number 0 is sync_block()'s.
  int free_registers = 0;                                    ///< For one lane.
  Waiters want_registers;
  /// One more than the last even and odd phases of sync_block() with a vote. No warp is two phases behind.
  uint32_t voted[2] = {};
};

struct Shuffle {
  uint64_t value = 0;
  int source = 0;
  uint64_t result = 0;
};

class Threads final : public Unit, public ThreadUnit {
 public:
  explicit Threads(Cluster& cluster)
      : cluster_(cluster), blocks_(cluster.blocks.size()), registers_(cluster.warps.size()) {}

  uint64_t shuffle(uint64_t value, int lane) override {
    Shuffle mine{value, lane & 31};
    cluster_.as_warp(&mine, 0, [](Warp& warp) {
      for (uint32_t lanes = warp.live; lanes != 0; lanes &= lanes - 1) {
        auto& reader = Cluster::operands_of<Shuffle>(warp, std::countr_zero(lanes));
        const bool there = ((warp.live >> reader.source) & 1) != 0;
        reader.result = there ? Cluster::operands_of<Shuffle>(warp, reader.source).value : ~uint64_t{0};
      }
    });
    return mine.result;
  }

  uint32_t maximum(uint32_t value) override {
    cluster_.as_warp(&value, 0, [](Warp& warp) {
      uint32_t largest = 0;
      for (uint32_t lanes = warp.live; lanes != 0; lanes &= lanes - 1) {
        largest = greater(largest, Cluster::operands_of<uint32_t>(warp, std::countr_zero(lanes)));
      }
      for (uint32_t lanes = warp.live; lanes != 0; lanes &= lanes - 1) {
        Cluster::operands_of<uint32_t>(warp, std::countr_zero(lanes)) = largest;
      }
    });
    return value;
  }

  bool elect() override {
    bool elected = false;
    cluster_.as_warp(&elected, 0, [this](Warp& warp) {
      const auto first = static_cast<int>(cluster_.grid.seed % 32);
      Cluster::operands_of<bool>(warp, (std::countr_zero(std::rotr(warp.live, first)) + first) % 32) = true;
    });
    return elected;
  }

  void sync_warp() override {
    cluster_.as_warp(nullptr, 0, [](Warp& /*warp*/) {});
  }

  bool sync_block(bool vote) override {
    cluster_.as_warp(&vote, 0, [&](Warp& warp) {
      BlockState& block = blocks_[warp.block->rank];
      const uint32_t phase = block.barriers[0].phase;
      if (vote) block.voted[phase % 2] = phase + 1;
      arrive(warp, 0, 32 * warp.block->live_warps, true);
      for (uint32_t lanes = warp.live; lanes != 0; lanes &= lanes - 1) {
        Cluster::operands_of<bool>(warp, std::countr_zero(lanes)) = block.voted[phase % 2] == phase + 1;
      }
    });
    return vote;
  }

  void named_barrier(int id, int threads, bool wait) override {
    if (id < 1 || id > 15 || threads <= 0 || threads % 32 != 0) {
      cluster_.fail(text("bad operand: %s takes a barrier from 1 to 15 and whole warps; found %d and %d threads",
                         cluster_.instruction(), id, threads));
    }
    cluster_.as_warp(nullptr, id, [&](Warp& warp) { arrive(warp, id, threads, wait); });
  }

  void cluster_arrive(bool relaxed) override {
    cluster_.as_warp(nullptr, 0, [&](Warp& warp) {
      if (warp.cluster_arrivals++ != warp.cluster_waits) {
        cluster_.fail(text("barrier misuse: a warp arrives at the cluster barrier twice without a wait between"));
      }
      if (!relaxed) warp.publish(cluster_barrier_.gathering);
      if (missing_from_cluster() == 0) open(cluster_barrier_);
    });
  }

  void cluster_wait() override {
    cluster_.as_warp(nullptr, 0, [this](Warp& warp) {
      if (warp.cluster_arrivals == warp.cluster_waits) {
        cluster_.fail(text("barrier misuse: a warp waits at the cluster barrier without having arrived"));
      }
      cluster_.wait(
          cluster_barrier_.waiters, [&] { return cluster_barrier_.phase >= warp.cluster_arrivals; },
          [&] {
            return text("waits at the cluster barrier, which %d warps have not reached", missing_from_cluster());
          });
      warp.clock.learn(cluster_barrier_.opened);
      ++warp.cluster_waits;
    });
  }

  void set_registers(int count, bool increase) override {
    cluster_.as_warp(nullptr, count, [&](Warp& warp) {
      // A warp is taken to start with the most that the launch bounds allow.
      const arch::Launch& launch = cluster_.grid.launch;
      int& set = registers_[warp.index];
      const int held = set != 0 ? set : std::min(65536 / (launch.threads * launch.blocks_per_sm) / 8 * 8, 256);
      if (count < 24 || count > 256 || count % 8 != 0 || (increase ? count < set : count > held)) {
        cluster_.fail(text("bad operand: %s cannot go from %d registers to %d", cluster_.instruction(), held, count));
      }
      BlockState& block = blocks_[warp.block->rank];
      cluster_.wait(
          block.want_registers, [&] { return block.free_registers >= count - held; },
          [&] { return text("waits for %d more registers; the pool has %d", count - held, block.free_registers); });
      block.free_registers -= count - held;
      set = count;
      cluster_.wake(block.want_registers);
    });
  }

  uint64_t time() override {
    cluster_.poll(nullptr, [] { return text("reads the timer"); });
    return cluster_.read_timer();
  }

  void trap() override { cluster_.fail(text("trap: the kernel called trap()")); }

  void check_global(const void* address, int bytes) override {
    if (reinterpret_cast<uintptr_t>(address) % bytes == 0) return;
    cluster_.fail(text("misaligned: %s needs a global address that is a multiple of %d; found %p",
                       cluster_.instruction(), bytes, address));
  }

  void refuse(int capability, bool exactly) override {
    cluster_.fail(text("missing instruction: %s needs sm_%d%s, and the emulated GPU is sm_%d", cluster_.instruction(),
                       capability, exactly ? "a" : " or later", cluster_.grid.capability));
  }

  // sync_block() and the cluster barrier do not wait for a warp that has exited.
  void warp_exits(Warp& warp) override {
    Barrier& barrier = blocks_[warp.block->rank].barriers[0];
    barrier.gathering.learn(warp.clock);
    barrier.expected = 32 * warp.block->live_warps;
    if (barrier.arrived > 0 && barrier.arrived == barrier.expected) open(barrier);

    cluster_barrier_.gathering.learn(warp.clock);
    if (missing_from_cluster() == 0) open(cluster_barrier_);
  }

 private:
  void arrive(Warp& warp, int id, int threads, bool wait) {
    Barrier& barrier = blocks_[warp.block->rank].barriers[id];
    if (barrier.arrived > 0 && barrier.expected != threads) {
      cluster_.fail(text("barrier misuse: barrier %d is given %d threads here, and %d by a warp that came earlier", id,
                         threads, barrier.expected));
    }
    const uint32_t phase = barrier.phase;
    warp.publish(barrier.gathering);
    barrier.expected = threads;
    barrier.arrived += 32;
    if (barrier.arrived == threads) open(barrier);
    if (!wait) return;
    cluster_.wait(
        barrier.waiters, [&] { return barrier.phase != phase; },
        [&] { return text("waits at barrier %d, which has %d of %d threads", id, barrier.arrived, barrier.expected); });
    warp.clock.learn(barrier.opened);
  }

  void open(Barrier& barrier) {
    barrier.arrived = 0;
    ++barrier.phase;
    barrier.opened = barrier.gathering;
    cluster_.wake(barrier.waiters);
  }

  [[nodiscard]] int missing_from_cluster() const {
    return static_cast<int>(std::count_if(cluster_.warps.begin(), cluster_.warps.end(), [this](const Warp& warp) {
      return warp.live != 0 && warp.cluster_arrivals <= cluster_barrier_.phase;
    }));
  }

  Cluster& cluster_;
  std::vector<BlockState> blocks_;
  std::vector<int> registers_;  ///< What each warp last asked for, or 0.
  Barrier cluster_barrier_;
};

}  // namespace

ThreadUnit& add_threads(Cluster& cluster) { return cluster.add_unit<Threads>(); }

}  // namespace kukri::emulator
