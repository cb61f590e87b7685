// All that an emulated kernel knows of the machine that runs it. It is handed over as a pointer, so a kernel needs no
// symbol from the emulator's library. Kernels call the functions of kukri::arch, and never these.
#pragma once

#include <source_location>

#include <kukri/arch/types.hpp>

namespace kukri::emulator {

using Site = std::source_location;

/// Which thread is running, and the instruction that it issued last.
struct Place {
  int thread = 0;
  int block = 0;
  int rank = 0;
  const char* instruction = "";
  Site site;
};

/// The element types of a product on the tensor cores.
enum class Format : uint8_t { f16, bf16, tf32, e4m3, e5m2, s8, u8 };
struct Formats {
  Format a = Format::f16;
  Format b = Format::f16;

  bool operator==(const Formats&) const = default;
};

/// What the 128 threads of a wgmma agree on.
struct Wgmma {
  Formats formats;
  int n = 0;
  bool a_in_registers = false;
  arch::Major a_major = arch::Major::k;
  arch::Major b_major = arch::Major::k;
  uint64_t a = 0;
  uint64_t b = 0;
  bool accumulate = false;

  bool operator==(const Wgmma&) const = default;
};

// Each unit carries out one family of instructions, and has one source file in emulator/.

struct ThreadUnit {
  virtual uint64_t shuffle(uint64_t value, int lane) = 0;
  virtual uint32_t maximum(uint32_t value) = 0;
  virtual bool elect() = 0;
  virtual void sync_warp() = 0;
  /// Says whether any warp has voted.
  virtual bool sync_block(bool vote) = 0;
  virtual void named_barrier(int id, int threads, bool wait) = 0;
  virtual void cluster_arrive(bool relaxed) = 0;
  virtual void cluster_wait() = 0;
  virtual void set_registers(int count, bool increase) = 0;
  virtual uint64_t time() = 0;
  virtual void trap() = 0;
  /// Reports an access to global memory that is misaligned.
  virtual void check_global(const void* address, int bytes) = 0;
  /// Reports that the GPU lacks the current instruction.
  virtual void refuse(int capability, bool exactly) = 0;
};

struct SharedUnit {
  virtual const void* load(arch::SharedAddress address, int bytes) = 0;
  virtual const void* load_in_cluster(arch::SharedAddress address, int bytes) = 0;
  virtual void* store(arch::SharedAddress address, int bytes) = 0;
  virtual arch::SharedAddress map(arch::SharedAddress address, int rank) = 0;
  virtual void fence_proxy() = 0;
  virtual void load_matrices(arch::SharedAddress row, uint32_t* words, int count, bool transpose) = 0;
  virtual void store_matrices(arch::SharedAddress row, const uint32_t* words, int count, bool transpose) = 0;
};

struct MbarrierUnit {
  virtual void init(arch::SharedAddress barrier, int arrivals) = 0;
  virtual void fence_init() = 0;
  virtual void arrive(arch::SharedAddress barrier, int bytes) = 0;
  virtual void arrive_cluster(arch::SharedAddress barrier) = 0;
  virtual bool try_wait(arch::SharedAddress barrier, int parity) = 0;
  virtual void wait(arch::SharedAddress barrier, int parity) = 0;
  virtual void store_async(arch::SharedAddress address, const void* from, int bytes, arch::SharedAddress barrier) = 0;
};

struct TmaUnit {
  virtual void prefetch(const arch::TensorMap& map) = 0;
  /// `blocks` has a bit for each rank that receives the box.
  virtual void load(arch::SharedAddress to, const arch::TensorMap& map, int rank, arch::TensorPosition at,
                    arch::SharedAddress barrier, unsigned blocks) = 0;
  virtual void load_im2col(arch::SharedAddress to, const arch::TensorMap& map, int dimensions,
                           const arch::Im2colPosition& at, arch::SharedAddress barrier, unsigned blocks) = 0;
  virtual void store(const arch::TensorMap& map, int rank, arch::TensorPosition at, arch::SharedAddress from) = 0;
  virtual void commit() = 0;
  virtual void wait(int pending) = 0;
};

struct CpAsyncUnit {
  virtual void copy(arch::SharedAddress to, const void* from, int bytes, int valid) = 0;
  virtual void arrive(arch::SharedAddress barrier) = 0;
  virtual void commit() = 0;
  virtual void wait(int pending) = 0;
};

struct MmaUnit {
  /// Any m16n8 shape that takes 32 bytes of K.
  virtual void m16n8(Formats formats, void* sums, const uint32_t* a, const uint32_t* b) = 0;
  virtual void m16n8k8(double* sums, const double* a, const double* b) = 0;
  virtual void m8n8k4(arch::Major a_major, arch::Major b_major, float* sums, const uint32_t* a, const uint32_t* b) = 0;
};

struct WgmmaUnit {
  virtual void fence() = 0;
  virtual void multiply(const Wgmma& wgmma, void* sums, const uint32_t* a) = 0;
  virtual void commit() = 0;
  virtual void wait(int pending) = 0;
};

struct Machine {
  Place* place = nullptr;
  int blocks = 0;
  int capability = 0;

  ThreadUnit* threads = nullptr;
  SharedUnit* shared = nullptr;
  MbarrierUnit* mbarriers = nullptr;
  TmaUnit* tma = nullptr;
  CpAsyncUnit* cp_async = nullptr;
  MmaUnit* mma = nullptr;
  WgmmaUnit* wgmma = nullptr;
};

/// As on an H100, a block's rank is the top byte of its shared addresses, and the first 1024 bytes are not its own.
constexpr arch::SharedAddress shared_base(int rank) { return (static_cast<uint32_t>(rank) << 24) + 1024; }

/// The machine that this host thread is running. entry() sets it.
inline thread_local Machine* machine = nullptr;

/// Begins an instruction that GPUs have from this compute capability on.
inline Machine& issue(const char* instruction, Site site, int capability = 0) {
  Machine& self = *machine;
  self.place->instruction = instruction;
  self.place->site = site;
  if (self.capability < capability) self.threads->refuse(capability, false);
  return self;
}

/// Begins an instruction of sm_90a, which later GPUs lack too.
inline Machine& issue_on_hopper(const char* instruction, Site site) {
  Machine& self = issue(instruction, site);
  if (self.capability != 90) self.threads->refuse(90, true);
  return self;
}

}  // namespace kukri::emulator

/// The functions of arch/, each with one more parameter, whose default tells reports the caller's source line.
namespace kukri::arch::inline emulated {
using emulator::issue;
using emulator::issue_on_hopper;
using emulator::Site;
}  // namespace kukri::arch::inline emulated
