#include "shared_memory.hpp"

#include <cstring>

namespace kukri::emulator {
namespace {

/// A span is either a part of one cell or a run of whole cells.
uint16_t bytes_in_cell(Span span) { return span.bytes >= 16 ? 0xffff : ((1U << span.bytes) - 1) << (span.offset & 15); }

Span part_of(Span span, int cell) { return {span.rank, span.offset + (16 * cell), 16}; }

void record(Access& slot, const Access& access, uint16_t bytes) {
  // Field by field: a wide copy of an Access that was only just put together stalls the processor.
  slot.bytes = slot.stamp == access.stamp ? slot.bytes | bytes : bytes;
  slot.stamp = access.stamp;
  slot.site = access.site;
  slot.thread = access.thread;
  slot.swizzle = access.swizzle;
}

const char* name_of(AgentKind kind) {
  switch (kind) {
    case AgentKind::cp_async:
      return "a cp_async";
    case AgentKind::tma_store:
      return "a tma_store";
    case AgentKind::wgmma:
      return "a wgmma";
    case AgentKind::mbarrier:
      return "an asynchronous copy";
    default:
      return "another warp";
  }
}

struct MatrixOperands {
  arch::SharedAddress row;
  uint32_t* words;
};

}  // namespace

SharedMemory::SharedMemory(Cluster& cluster, SharedStorage& storage)
    : cluster_(cluster),
      size_(cluster.grid.launch.shared_bytes),
      block_cells_(ceil_div(cluster.grid.launch.shared_bytes, 16)),
      fences_(cluster.threads.size()),
      fenced_(cluster.warps.size()),
      visits_(cluster.blocks.size() * cluster.warps.size()) {
  const size_t count = std::max<size_t>(cluster.blocks.size() * block_cells_, 1);
  if (storage.cells.size() < count) {
    storage.cells.resize(count);
    storage.data.resize(count);
  }
  data_ = reinterpret_cast<uint8_t*>(storage.data.data());
  cells_ = storage.cells.data();
  std::memset(data_, 0xff, 16 * count);  // A NaN of every floating-point type.
  std::memset(static_cast<void*>(cells_), 0, sizeof(Cell) * count);
}

Span SharedMemory::locate_in_cluster(arch::SharedAddress address, int bytes, int alignment) {
  const int rank = std::min(static_cast<int>(address >> 24), cluster_.grid.launch.cluster - 1);
  const uint32_t offset = address - shared_base(rank);
  if (uint64_t{offset} + bytes > size_ || address % alignment != 0) refuse(address, rank, bytes, alignment);
  const Span span{rank, static_cast<int>(offset), bytes};
  if (cluster_.blocks[rank].live_warps == 0) {
    cluster_.fail(text("early exit: %s addresses %s, which has exited", cluster_.instruction(), name(span).chars),
                  text("a block must outlive its peers' accesses: wait for them, or end with a cluster barrier"));
  }
  return span;
}

void SharedMemory::refuse(arch::SharedAddress address, int rank, int bytes, int alignment) {
  const Span span{rank, static_cast<int>(address - shared_base(rank)), bytes};
  const auto other = static_cast<int>(address >> 24);
  if (other != rank && other < cluster_.grid.launch.cluster && address - shared_base(other) < size_) {
    cluster_.fail(text("out of range: %s takes an address in its own block; found one in the block of rank %d",
                       cluster_.instruction(), other));
  }
  if (span.offset < 0 || int64_t{span.offset} + bytes > size_) {
    cluster_.fail(text("out of range: %s touches %d bytes at %s, and a block has %u", cluster_.instruction(), bytes,
                       name(span).chars, size_));
  }
  cluster_.fail(
      text("misaligned: %s needs a multiple of %d; found %s", cluster_.instruction(), alignment, name(span).chars));
}

void SharedMemory::visit(int rank) {
  const Warp& warp = cluster_.warp();
  if (rank != warp.block->rank) last_visit(rank, warp.index) = {access(warp.now), warp.cluster_arrivals};
}

void SharedMemory::note_read(Span span, const Access& access) {
  const Clock& clock = cluster_.warp().clock;
  const uint16_t bytes = bytes_in_cell(span);
  Cell* const first = cells(span);
  for (int i = 0; 16 * i < span.bytes; ++i) {
    auto& [write, reads, mbarrier_bytes] = first[i];
    if ((write.bytes & bytes) != 0 && !clock.knows(write.stamp)) report_race(part_of(span, i), false, write, true);
    const bool replaces_first = reads[0].stamp.agent == access.stamp.agent || clock.knows(reads[0].stamp);
    record(reads[replaces_first ? 0 : 1], access, bytes);
  }
}

void SharedMemory::note_write(Span span, const Access& access) {
  const Clock& clock = cluster_.warp().clock;
  const uint16_t bytes = bytes_in_cell(span);
  Cell* const first = cells(span);
  for (int i = 0; 16 * i < span.bytes; ++i) {
    auto& [write, reads, mbarrier_bytes] = first[i];
    if ((mbarrier_bytes & bytes) != 0) report_overrun(part_of(span, i));
    for (Access& read : reads) {
      if ((read.bytes & bytes) != 0 && !clock.knows(read.stamp)) report_race(part_of(span, i), true, read, false);
      read.bytes &= ~bytes;
    }
    if ((write.bytes & bytes) != 0 && !clock.knows(write.stamp)) report_race(part_of(span, i), true, write, true);
    record(write, access, bytes);
  }
}

void SharedMemory::note_async_read(Span span, const Access& access) {
  note_read(span, access);
  for (int i = 0; 16 * i < span.bytes; ++i) {
    const Access& write = cells(span)[i].write;
    if (write.bytes == 0) continue;
    if (kind_of(write) == AgentKind::mbarrier) {
      // A copy without a swizzle may bring data that was swizzled beforehand.
      if (kind_of(access) != AgentKind::wgmma || write.swizzle <= 16 || write.swizzle == access.swizzle) continue;
      // What an earlier phase of the barrier brought is left over, in rows that a ragged tile does not load.
      if (cluster_.warp().clock.knows({write.stamp.agent, write.stamp.time + 1})) continue;
      cluster_.fail(text("wrong swizzle: wgmma reads %s with a swizzle of %d bytes, and TMA wrote it with one of %d",
                         name(part_of(span, i)).chars, access.swizzle, write.swizzle),
                    text("the copy: %s", origin(write).chars));
    }
    // The reader may fence instead, after the barrier that brings it another warp's write.
    const int reader = cluster_.warp().index;
    if (write.thread / arch::kWarpThreads != reader && fenced_[reader].knows(write.stamp)) continue;
    const Fences& fences = fences_[write.thread];
    const uint32_t fence = kind_of(write) == AgentKind::cp_async ? fences.of_cp_async : fences.of_stores;
    if (fence != 0 && cluster_.warp().clock.knows({fence, write.stamp.time})) continue;
    cluster_.fail(text("missing fence: %s reads %s through the async proxy, which may not see the last write to it",
                       cluster_.instruction(), name(part_of(span, i)).chars),
                  text("the write: %s\n  that thread must call fence_proxy_async() after it and before the barrier",
                       origin(write).chars));
  }
}

void SharedMemory::note_landing(Span span, Stamp stamp) {
  for (int i = 0; 16 * i < span.bytes; ++i) cells(span)[i].write.stamp = stamp;
}

void SharedMemory::reserve_for_mbarrier(Span span) {
  cells(span)->mbarrier_bytes &= ~bytes_in_cell(span);
  note_write(span, access(cluster_.warp().now));
  cells(span)->mbarrier_bytes |= bytes_in_cell(span);
}

Text SharedMemory::name(Span span) const {
  if (span.rank == cluster_.block().rank) return text("shared%+d", span.offset);
  return text("shared%+d of block %d", span.offset, cluster_.blocks[span.rank].index);
}

Text SharedMemory::origin(const Access& access) const {
  const Place& place = cluster_.threads[access.thread].place;
  return text("%s at %s:%u", name_thread(place.block, place.thread).chars, access.site.file_name(), access.site.line());
}

Text SharedMemory::remedy(const Access& earlier) const {
  const char* const then = "and then a barrier for other warps";
  switch (kind_of(earlier)) {
    case AgentKind::cp_async:
      return text("it is over only after cp_async_wait_group(), %s, or a wait for its arrival at an mbarrier", then);
    case AgentKind::tma_store:
      return text("it is over only after tma_wait_group_read() in the thread that issued it, %s", then);
    case AgentKind::wgmma:
      return text("it is over only after wgmma_wait_group(), %s", then);
    case AgentKind::mbarrier:
      return text("it is over only after a wait at the mbarrier at shared%+d, for a phase that expects all its bytes",
                  cluster_.agents[earlier.stamp.agent].barrier);
    default:
      return text("no barrier orders the two");
  }
}

void SharedMemory::report_overrun(Span span) {
  cluster_.fail(text("overrun: %s writes over an mbarrier at %s", cluster_.instruction(), name(span).chars));
}

void SharedMemory::report_race(Span span, bool writes, const Access& earlier, bool earlier_writes) {
  cluster_.fail(text("race: %s %s %s, which %s may still be %s", cluster_.instruction(), writes ? "writes" : "reads",
                     name(span).chars, name_of(kind_of(earlier)), earlier_writes ? "writing" : "reading"),
                text("the other access: %s\n  %s", origin(earlier).chars, remedy(earlier).chars));
}

void SharedMemory::block_exits(Block& block, const Clock& known) {
  // A peer's access is over once the block has heard from that warp, or has passed a later cluster barrier.
  uint32_t cluster_waits = 0;
  for (int i = 0; i < cluster_.block_warps; ++i) cluster_waits = std::max(cluster_waits, block.warps[i].cluster_waits);
  for (const Warp& peer : cluster_.warps) {
    const Visit& visit = last_visit(block.rank, peer.index);
    if (known.knows(visit.access.stamp) || cluster_waits > visit.cluster_arrivals) continue;
    cluster_.fail_at_exit(
        text("early exit: block %d exits while a peer may still address it", block.index),
        text("the peer: %s\n  wait for it, or end with a cluster barrier", origin(visit.access).chars));
  }

  const auto check = [&](const Access& access, int cell) {
    if (access.bytes == 0 || known.knows(access.stamp)) return;
    if (kind_of(access) == AgentKind::warp || kind_of(access) == AgentKind::cp_async) return;
    cluster_.fail_at_exit(text("early exit: block %d exits while %s may still be using shared%+d", block.index,
                               name_of(kind_of(access)), 16 * cell),
                          text("the access: %s\n  %s", origin(access).chars, remedy(access).chars));
  };
  const Cell* const first = cells({block.rank});
  for (int i = 0; i < block_cells_; ++i) {
    check(first[i].write, i);
    for (const Access& read : first[i].reads) check(read, i);
  }
}

[[gnu::flatten]] const void* SharedMemory::load(arch::SharedAddress address, int bytes) {
  const Span span = locate(address, bytes, bytes);
  note_read(span, access(cluster_.warp().now));
  return data(span);
}

const void* SharedMemory::load_in_cluster(arch::SharedAddress address, int bytes) {
  const Span span = locate_in_cluster(address, bytes, bytes);
  note_read(span, access(cluster_.warp().now));
  visit(span.rank);
  return data(span);
}

[[gnu::flatten]] void* SharedMemory::store(arch::SharedAddress address, int bytes) {
  const Span span = locate(address, bytes, bytes);
  note_write(span, access(cluster_.warp().now));
  return data(span);
}

arch::SharedAddress SharedMemory::map(arch::SharedAddress address, int rank) {
  if (rank < 0 || rank >= cluster_.grid.launch.cluster) {
    cluster_.fail(text("out of range: mapa takes a rank below %d; found %d", cluster_.grid.launch.cluster, rank));
  }
  return (address & 0xffffff) | (static_cast<uint32_t>(rank) << 24);
}

void SharedMemory::fence_proxy() {
  const Thread& thread = cluster_.thread();
  Warp& warp = cluster_.warp();
  const auto cover = [&](uint32_t& fence, uint32_t time) {
    if (fence == 0) fence = cluster_.add_agent({AgentKind::fence});
    warp.clock.learn({fence, time});
  };
  cover(fences_[thread.index].of_stores, warp.now.time);
  if (thread.cp_async.agent != 0) cover(fences_[thread.index].of_cp_async, thread.cp_async.finished);
  if (&thread == warp.lanes) fenced_[warp.index] = warp.clock;
  warp.tick();
}

void SharedMemory::load_matrices(arch::SharedAddress row, uint32_t* words, int count, bool transpose) {
  move_matrices(row, words, count, transpose, false);
}

void SharedMemory::store_matrices(arch::SharedAddress row, const uint32_t* words, int count, bool transpose) {
  move_matrices(row, const_cast<uint32_t*>(words), count, transpose, true);
}

void SharedMemory::move_matrices(arch::SharedAddress row, uint32_t* words, int count, bool transpose, bool store) {
  MatrixOperands mine{row, words};
  cluster_.as_warp(&mine, (2 * count) + (transpose ? 1 : 0), [&](Warp& warp) {
    cluster_.require_all_lanes();
    Access by_lane = access(warp.now);
    for (int j = 0; j < count; ++j) {
      uint16_t* rows[8];
      for (int r = 0; r < 8; ++r) {
        const Span span = locate(Cluster::operands_of<MatrixOperands>(warp, (8 * j) + r).row, 16, 16);
        by_lane.thread = warp.lanes[(8 * j) + r].index;
        store ? note_write(span, by_lane) : note_read(span, by_lane);
        rows[r] = reinterpret_cast<uint16_t*>(data(span));
      }
      for (int lane = 0; lane < 32; ++lane) {
        uint32_t& word = Cluster::operands_of<MatrixOperands>(warp, lane).words[j];
        const int group = lane / 4;
        const int along = 2 * (lane % 4);
        uint16_t& low = transpose ? rows[along][group] : rows[group][along];
        uint16_t& high = transpose ? rows[along + 1][group] : rows[group][along + 1];
        if (store) {
          low = static_cast<uint16_t>(word);
          high = static_cast<uint16_t>(word >> 16);
        } else {
          word = low | (uint32_t{high} << 16);
        }
      }
    }
  });
}

}  // namespace kukri::emulator
