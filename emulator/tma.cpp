// TMA. A load reads global memory when it is issued and a store writes it when its block exits, so that a load which
// overtakes a store sees the old values.
#include <cstring>

#include "mbarrier.hpp"
#include "tensor_map.hpp"
#include "units.hpp"

namespace kukri::emulator {
namespace {

struct Store {
  TensorMap map;
  arch::Im2colPosition at;
  Span from;
  uint32_t group = 0;
  std::vector<uint8_t> image;  ///< Once it has read shared memory.
};

/// One thread's stores that have not been written, oldest first.
struct Stores {
  Groups groups;
  std::vector<Store> queue;
  size_t read = 0;  ///< How many have read shared memory.
};

class Tma final : public Unit, public TmaUnit {
 public:
  Tma(Cluster& cluster, SharedMemory& shared, Mbarriers& mbarriers)
      : cluster_(cluster), shared_(shared), mbarriers_(mbarriers), stores_(cluster.threads.size()) {}

  void prefetch(const arch::TensorMap& map) override { decode(map); }

  void load(arch::SharedAddress to, const arch::TensorMap& opaque, int rank, arch::TensorPosition at,
            arch::SharedAddress barrier, unsigned blocks) override {
    start_load(to, decode_tiled(opaque, rank), as_pixel(at, rank), barrier, blocks);
  }

  void load_im2col(arch::SharedAddress to, const arch::TensorMap& opaque, int dimensions,
                   const arch::Im2colPosition& at, arch::SharedAddress barrier, unsigned blocks) override {
    const TensorMap map = decode(opaque, dimensions);
    arch::Im2colPosition used{.channel = at.channel, .image = at.image};
    for (int axis = 0; axis < dimensions; ++axis) {
      used.pixel[axis] = at.pixel[axis];
      used.offset[axis] = at.offset[axis];
      check_start(map, axis, at.pixel[axis], at.offset[axis]);
    }
    start_load(to, map, used, barrier, blocks);
  }

  void store(const arch::TensorMap& opaque, int rank, arch::TensorPosition at, arch::SharedAddress from) override {
    const TensorMap map = decode_tiled(opaque, rank);
    const arch::Im2colPosition pixel = as_pixel(at, rank);
    if (at.inner < 0 || at.outer < 0 || at.batch < 0 || pixel.pixel[1] < 0 || pixel.pixel[2] < 0) {
      cluster_.fail(text("out of range: tma_store cannot start at (%d, %d, %d)", at.inner, at.outer, at.batch));
    }
    const Span span = check_copy(map, pixel, from, true);
    Stores& mine = stores_[cluster_.thread().index];
    const Stamp stamp = cluster_.stamp_in(mine.groups, AgentKind::tma_store);
    shared_.note_async_read(span, shared_.access(stamp, map.swizzle));
    if (cluster_.copies_early()) {
      map.write_box(pixel, shared_.data(span));
    } else {
      mine.queue.push_back({map, pixel, span, stamp.time, {}});
    }
  }

  void commit() override { ++stores_[cluster_.thread().index].groups.committed; }

  void wait(int pending) override {
    Stores& mine = stores_[cluster_.thread().index];
    mine.groups.wait(pending, cluster_.warp().clock);
    read_up_to(mine, int64_t{mine.groups.committed} - pending);
  }

  void block_exits(Block& block, const Clock& /*known*/) override {
    for (int i = 0; i < cluster_.grid.launch.threads; ++i) {
      Stores& stores = stores_[block.warps->lanes[i].index];
      read_up_to(stores, SharedMemory::kInFlight);
      for (const Store& store : stores.queue) store.map.write_box(store.at, store.image.data());
    }
  }

 private:
  TensorMap decode(const arch::TensorMap& opaque) {
    TensorMap map;
    std::memcpy(static_cast<void*>(&map), opaque.opaque, sizeof map);
    if (map.magic != TensorMap::kMagic) {
      cluster_.fail(text("bad operand: %s was given a tensor map that the emulator's encode() did not make",
                         cluster_.instruction()));
    }
    return map;
  }

  TensorMap decode(const arch::TensorMap& opaque, int dimensions) {
    const TensorMap map = decode(opaque);
    if (map.dimensions != dimensions) {
      const auto kind = [](int count) { return count == 0 ? text("a tiled map") : text("a %d-D im2col map", count); };
      cluster_.fail(text("bad operand: %s needs %s; found %s", cluster_.instruction(), kind(dimensions).chars,
                         kind(map.dimensions).chars));
    }
    return map;
  }

  TensorMap decode_tiled(const arch::TensorMap& opaque, int rank) {
    const TensorMap map = decode(opaque, 0);
    if (map.rank != rank) {
      cluster_.fail(text("bad operand: %s needs a map of rank %d; found %d", cluster_.instruction(), rank, map.rank));
    }
    return map;
  }

  void check_start(const TensorMap& map, int axis, int pixel, int offset) {
    const char name = "WHD"[axis];
    if (pixel < map.lower[axis] || pixel > map.last_base(axis)) {
      cluster_.fail(text("out of range: %s needs a base pixel of %d to %ld along %c; found %d", cluster_.instruction(),
                         map.lower[axis], map.last_base(axis), name, pixel));
    }
    if (const int most = (1 << arch::im2col_bits(map.dimensions)) - 1; offset < 0 || offset > most) {
      cluster_.fail(text("out of range: %s needs an offset of 0 to %d along %c; found %d", cluster_.instruction(), most,
                         name, offset));
    }
    if ((int64_t{pixel} - map.lower[axis]) % map.steps[axis] != 0) {
      cluster_.fail(text("not modelled: the base pixel %d along %c is not a whole number of steps of %d from %d", pixel,
                         name, map.steps[axis], map.lower[axis]));
    }
  }

  void start_load(arch::SharedAddress to, const TensorMap& map, const arch::Im2colPosition& at,
                  arch::SharedAddress barrier, unsigned blocks) {
    const Span own = check_copy(map, at, to, false);
    shared_.locate(barrier, 8, 8);
    const int ranks = cluster_.grid.launch.cluster;
    if (blocks == 0 || (blocks >> ranks) != 0) {
      cluster_.fail(text("out of range: the multicast mask is %#x, and the cluster has %d blocks", blocks, ranks));
    }
    image_.resize(own.bytes);
    map.read_box(at, image_.data());
    for (int rank = 0; rank < ranks; ++rank) {
      if (((blocks >> rank) & 1) == 0) continue;
      mbarriers_.start_copy(shared_.locate_in_cluster(shared_.map(to, rank), own.bytes, 128), image_.data(),
                            shared_.map(barrier, rank), map.swizzle);
    }
  }

  Span check_copy(const TensorMap& map, const arch::Im2colPosition& at, arch::SharedAddress address, bool store) {
    if (map.row_bytes < map.swizzle) {
      cluster_.fail(text("not modelled: the box's rows of %d bytes are narrower than its swizzle of %d", map.row_bytes,
                         map.swizzle));
    }
    if (int64_t{at.channel} * map.element_bytes % 16 != 0) {
      cluster_.fail(text("misaligned: %s needs an inner position that is a multiple of 16 bytes; found element %d",
                         cluster_.instruction(), at.channel));
    }
    if (const int64_t reach = map.reach(at, store); reach > map.room) {
      Text pixel = text("%d", at.pixel[0]);
      for (int axis = 1; axis < map.dimensions; ++axis) pixel = text("%s, %d", pixel.chars, at.pixel[axis]);
      cluster_.fail(text("out of range: %s at (%d, %s, %d) goes %ld bytes past the end of the tensor's allocation",
                         cluster_.instruction(), at.channel, pixel.chars, at.image, reach - map.room));
    }
    return shared_.locate(address, map.box_bytes(), 8 * map.swizzle);
  }

  void read_up_to(Stores& stores, int64_t group) {
    for (; stores.read < stores.queue.size() && stores.queue[stores.read].group <= group; ++stores.read) {
      Store& store = stores.queue[stores.read];
      store.image.assign(shared_.data(store.from), shared_.data(store.from) + store.from.bytes);
    }
  }

  Cluster& cluster_;
  SharedMemory& shared_;
  Mbarriers& mbarriers_;
  std::vector<Stores> stores_;  ///< For each thread.
  std::vector<uint8_t> image_;
};

}  // namespace

TmaUnit& add_tma(Cluster& cluster, SharedMemory& shared, Mbarriers& mbarriers) {
  return cluster.add_unit<Tma>(shared, mbarriers);
}

}  // namespace kukri::emulator
