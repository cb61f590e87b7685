// The ring of stages through which a producer thread feeds consumer warpgroups.
//
// Each stage has two mbarriers. "Full" opens when the stage's bytes have landed. "Empty" opens when every consumer
// has released it, in all `blocks` of the cluster, since a multicast load overwrites the stage in each of them.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/main_loop_config.hpp>

namespace kukri::tile {

/// Each thread keeps its own copy, which remembers that thread's place in the ring.
///
/// One thread can release a stage for a whole warpgroup whose wgmmas have ended. If other instructions read the stages
/// too, set `by_warps`, and each warp does so for itself.
template <int stages, int stage_bytes, int blocks = 1, bool by_warps = false>
class Ring {
 public:
  static constexpr int kStages = stages;
  static constexpr int kBarrierBytes = 16 * stages;

  struct Stage {
    arch::SharedAddress data;
    arch::SharedAddress barrier;  ///< For the copies that fill it.
  };

  /// A `size` that only the launch knows may have fewer stages, and larger ones.
  KUKRI_DEVICE Ring(arch::SharedAddress data, arch::SharedAddress barriers,
                    detail::RingSize size = {stages, stage_bytes})
      : data_(data), barriers_(barriers), size_(size) {}

  /// One thread calls it, before a fence_mbarrier_init() and a barrier across all the blocks. `consumers` is the
  /// number of warpgroups in one block that read each stage, and `helpers` that of the threads that join(). Any
  /// further `warps` read each stage too, through a Ring with `by_warps`.
  KUKRI_DEVICE void init(int consumers, int helpers = 0, int warps = 0) const {
    for (int slot = 0; slot < stages; ++slot) {
      arch::mbarrier_init(full(slot), 1 + helpers);
      arch::mbarrier_init(empty(slot), blocks * ((consumers * (by_warps ? 4 : 1)) + warps));
    }
  }

  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress start() const { return data_; }
  [[nodiscard]] KUKRI_DEVICE detail::RingSize size() const { return size_; }
  /// The number of the stage that this thread comes to next.
  [[nodiscard]] KUKRI_DEVICE int slot() const { return slot_; }
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress next_data() const { return data(slot_); }

  /// Producer: waits until the next stage is free, and announces the bytes that will fill it.
  KUKRI_DEVICE Stage acquire(int bytes) {
    const Stage stage = join();
    arch::mbarrier_arrive_expect_tx(stage.barrier, bytes);
    return stage;
  }

  /// A thread that helps to fill each stage: waits until the next is free. It must then arrive at its barrier once.
  KUKRI_DEVICE Stage join() {
    wait_for(empty(slot_), parity_ ^ 1);
    const Stage stage{data(slot_), full(slot_)};
    advance();
    return stage;
  }

  /// Producer: keeps the block alive until no peer will arrive at its barriers any more.
  KUKRI_DEVICE void drain() {
    if constexpr (blocks > 1) {
      for (int i = 0; i < size_.stages; ++i, advance()) wait_for(empty(slot_), parity_ ^ 1);
    }
  }

  /// Consumer: waits until the next stage is full, and returns its data.
  KUKRI_DEVICE arch::SharedAddress wait() {
    wait_for(full(slot_), parity_);
    const arch::SharedAddress address = data(slot_);
    advance();
    return address;
  }

  /// Consumer: the warpgroup gives back the oldest stage it holds, after the wgmma wait that ends its use.
  KUKRI_DEVICE void release() {
    const int thread = arch::thread_index() & ((by_warps ? arch::kWarpThreads : arch::kWarpgroupThreads) - 1);
    if constexpr (by_warps) arch::sync_warp();
    if constexpr (blocks > 1) {
      // There is nothing to publish: the stage was only read, and the wgmma wait or a barrier has ended the reads.
      if (thread < blocks) arch::mbarrier_arrive_cluster_relaxed(arch::mapa(empty(held_), thread));
    } else {
      if (thread == 0) arch::mbarrier_arrive(empty(held_));
    }
    held_ = held_ + 1 == size_.stages ? 0 : held_ + 1;
  }

  /// Consumer, holding no stage: passes over those that another consumer reads. A parity tells only two phases
  /// apart, so the next wait() must come after the other consumer's last one.
  KUKRI_DEVICE void skip(int count) {
    const auto place = static_cast<unsigned>(slot_ + count);
    parity_ ^= static_cast<int>(place / size_.stages) & 1;
    held_ = slot_ = static_cast<int>(place % size_.stages);
  }

  /// For any barrier that the ring's copies or releases signal.
  static KUKRI_DEVICE void wait_for(arch::SharedAddress barrier, int parity) {
    if constexpr (blocks > 1) {
      arch::mbarrier_wait_cluster(barrier, parity);
    } else {
      arch::mbarrier_wait(barrier, parity);
    }
  }

 private:
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress data(int slot) const { return data_ + (slot * size_.stage_bytes); }
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress full(int slot) const { return barriers_ + (8 * slot); }
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress empty(int slot) const { return full(stages + slot); }

  KUKRI_DEVICE void advance() {
    if (++slot_ == size_.stages) {
      slot_ = 0;
      parity_ ^= 1;
    }
  }

  arch::SharedAddress data_;
  arch::SharedAddress barriers_;
  detail::RingSize size_;
  int slot_ = 0;
  int parity_ = 0;
  int held_ = 0;
};

}  // namespace kukri::tile
