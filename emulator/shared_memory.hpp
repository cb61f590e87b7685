// The shared memory of a cluster's blocks, and a record of who touched each part last. See clock.hpp for the method.
#pragma once

#include "cluster.hpp"

namespace kukri::emulator {

/// Bytes of one block's shared memory, counted from shared_memory().
struct Span {
  int rank = 0;
  int offset = 0;
  int bytes = 0;
};

struct Access {
  Stamp stamp;
  Site site;
  uint16_t thread = 0;  ///< In the cluster.
  uint16_t bytes = 0;   ///< A bit for each byte of the cell.
  uint8_t swizzle = 0;  ///< The pattern's width, for TMA and wgmma.
};

/// The history of 16 bytes.
struct Cell {
  Access write;
  Access reads[2];  ///< The oldest and the newest of those that nothing orders.
  uint16_t mbarrier_bytes = 0;
};

/// Kept from launch to launch, because fresh pages cost more than a small kernel.
struct SharedStorage {
  struct alignas(16) Bytes {
    uint8_t bytes[16];
  };
  std::vector<Bytes> data;
  std::vector<Cell> cells;
};

/// The swizzle of TMA and wgmma, for a pattern `width` bytes wide.
constexpr int swizzled(int address, int width) { return address ^ (((address >> 7) & ((width / 16) - 1)) << 4); }

class SharedMemory final : public Unit, public SharedUnit {
 public:
  /// The time of a copy that has not landed, which no clock reaches.
  static constexpr uint32_t kInFlight = ~0U;

  SharedMemory(Cluster& cluster, SharedStorage& storage);

  /// Checks an address in the running block.
  Span locate(arch::SharedAddress address, int bytes, int alignment) {
    const int rank = cluster_.thread().place.rank;
    const uint32_t offset = address - shared_base(rank);
    if (uint64_t{offset} + bytes > size_ || (address & (alignment - 1)) != 0) refuse(address, rank, bytes, alignment);
    return {rank, static_cast<int>(offset), bytes};
  }
  /// Checks an address in any block of the cluster that has not exited.
  Span locate_in_cluster(arch::SharedAddress address, int bytes, int alignment);
  /// Notes that the block must not exit before it knows that the running warp's instruction is over.
  void visit(int rank);

  [[nodiscard]] uint8_t* data(Span span) const { return data_ + (span.rank * 16 * block_cells_) + span.offset; }

  /// An access by the running thread's instruction.
  [[nodiscard]] Access access(Stamp stamp, int swizzle = 0) const {
    const Thread& thread = cluster_.thread();
    return {stamp, thread.place.site, static_cast<uint16_t>(thread.index), 0, static_cast<uint8_t>(swizzle)};
  }
  // These check an access of the running warp against the earlier ones, and record it. They move no data.
  void note_read(Span span, const Access& access);
  void note_write(Span span, const Access& access);
  /// A read of whole cells through the async proxy.
  void note_async_read(Span span, const Access& access);

  /// Gives a copy that was in flight its real time.
  void note_landing(Span span, Stamp stamp);
  /// From now on only the mbarrier instructions may write these 8 bytes.
  void reserve_for_mbarrier(Span span);

  /// Such as "shared+1024", or "shared+1024 of block 3" for a peer's.
  [[nodiscard]] Text name(Span span) const;
  /// Who made the access and where.
  [[nodiscard]] Text origin(const Access& access) const;

  const void* load(arch::SharedAddress address, int bytes) override;
  const void* load_in_cluster(arch::SharedAddress address, int bytes) override;
  void* store(arch::SharedAddress address, int bytes) override;
  arch::SharedAddress map(arch::SharedAddress address, int rank) override;
  void fence_proxy() override;
  void load_matrices(arch::SharedAddress row, uint32_t* words, int count, bool transpose) override;
  void store_matrices(arch::SharedAddress row, const uint32_t* words, int count, bool transpose) override;
  void block_exits(Block& block, const Clock& known) override;

 private:
  /// A fence is an agent whose time is that of the writes which it covers.
  struct Fences {
    uint32_t of_stores = 0;
    uint32_t of_cp_async = 0;
  };
  struct Visit {
    Access access;
    uint32_t cluster_arrivals = 0;
  };

  [[nodiscard]] Cell* cells(Span span) const { return cells_ + (span.rank * block_cells_) + (span.offset >> 4); }
  [[nodiscard]] AgentKind kind_of(const Access& access) const { return cluster_.agents[access.stamp.agent].kind; }
  Visit& last_visit(int rank, int warp) { return visits_[(rank * cluster_.warps.size()) + warp]; }
  void move_matrices(arch::SharedAddress row, uint32_t* words, int count, bool transpose, bool store);
  [[noreturn, gnu::noinline]] void refuse(arch::SharedAddress address, int rank, int bytes, int alignment);
  [[noreturn, gnu::noinline]] void report_overrun(Span span);
  [[noreturn, gnu::noinline]] void report_race(Span span, bool writes, const Access& earlier, bool earlier_writes);
  [[nodiscard]] Text remedy(const Access& earlier) const;

  Cluster& cluster_;
  uint32_t size_;
  int block_cells_;
  uint8_t* data_ = nullptr;
  Cell* cells_ = nullptr;
  std::vector<Fences> fences_;  ///< For each thread.
  std::vector<Clock> fenced_;   ///< What each warp knew at its first lane's last fence.
  std::vector<Visit> visits_;   ///< For each block and warp.
};

}  // namespace kukri::emulator
