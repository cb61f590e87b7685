// The main loop of the multistage kernel. All warps both load and multiply. Two pipelines overlap: stages of shared
// memory fill while an earlier one is read, and the operands for the next few of K come into registers while the
// current ones are multiplied.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/gemm/multistage/traits.hpp>
#include <kukri/gemm/scheduler/work.hpp>

namespace kukri::gemm::detail {

/// It goes once through the steps of a Work. The loaders are those of tile/predicated_loader.hpp.
template <Spec spec, class LoaderA, class LoaderB>
class MultistageMainLoop {
  static constexpr MultistageTraits kTraits{spec};
  static constexpr int kStages = kTraits.stages;
  static constexpr int kStageBytes = kTraits.stage_bytes();
  static constexpr int kOffsetOfB = kTraits.offset_of_b();
  static constexpr int kWarpDepth = kTraits.warp_tile().k;
  /// No load from shared memory can sink below a copy. Where two whole sets of operands barely fit in registers, the
  /// copies come first so that the loads can wait for room.
  static constexpr bool kCopiesFirst = spec.a.type == DataType::f64 || (kTraits.async && spec.a.type == DataType::f32);

 public:
  template <class A, class B>
  KUKRI_DEVICE MultistageMainLoop(arch::SharedAddress memory, const A& a, const B& b, const Work& work)
      : a_(a, work.origin.row(), work.first_step * spec.config.tile.k, work.batch),
        b_(b, work.origin.column(), work.first_step * spec.config.tile.k, work.batch),
        memory_(memory),
        filling_(memory),
        reading_(memory),
        steps_(work.steps) {}

  template <class Mma>
  KUKRI_DEVICE void run(typename Mma::Sums& acc, const Mma& mma) {
    constexpr int kSlices = kWarpDepth / Mma::kDepth;
    constexpr int kParts = greater(kSlices - 1, 1);
    KUKRI_NO_UNROLL
    for (int stage = 0; stage < kStages - 1; ++stage) fill_stage(stage < steps_);
    wait_for_stage();
    typename Mma::Operands next;
    mma.load(next, reading_, reading_ + kOffsetOfB, 0);

    KUKRI_NO_UNROLL
    for (int left = steps_; left > 0; --left) {
      const bool wanted = left >= kStages;
      if (wanted) start_stage();
      if constexpr (kSlices == 1) proceed(0, 1, wanted);
      KUKRI_UNROLL
      for (int slice = 0; slice < kSlices; ++slice) {
        const typename Mma::Operands operands = next;
        if (slice == kSlices - 1) {
          finish_stage();
          wait_for_stage();
          reading_ = next_stage(reading_);
        }
        if constexpr (kSlices > 1 && kCopiesFirst) proceed(slice, kParts, wanted);
        // After the last step it loads whatever the stage holds, which is never multiplied.
        mma.load(next, reading_, reading_ + kOffsetOfB, (slice + 1) % kSlices * Mma::kDepth);
        if constexpr (kSlices > 1 && !kCopiesFirst) proceed(slice, kParts, wanted);
        mma.multiply(acc, operands);
      }
    }
  }

  /// The same in less code and fewer registers, without the second pipeline.
  template <class Mma>
  KUKRI_DEVICE void run_plainly(typename Mma::Sums& acc, const Mma& mma) {
    KUKRI_NO_UNROLL
    for (int step = 1 - kStages; step < steps_; ++step) {
      if (step >= 0) wait_for_stage();
      fill_stage(step + kStages - 1 < steps_);
      if (step < 0) continue;
      KUKRI_NO_UNROLL
      for (int k = 0; k < kWarpDepth; k += Mma::kDepth) {
        typename Mma::Operands operands;
        mma.load(operands, reading_, reading_ + kOffsetOfB, k);
        mma.multiply(acc, operands);
      }
      reading_ = next_stage(reading_);
    }
  }

 private:
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress next_stage(arch::SharedAddress stage) const {
    return stage == memory_ + ((kStages - 1) * kStageBytes) ? memory_ : stage + kStageBytes;
  }

  KUKRI_DEVICE void start_stage() {
    a_.start(filling_);
    b_.start(filling_ + kOffsetOfB);
  }
  KUKRI_DEVICE void proceed(int part, int parts, bool wanted) {
    a_.proceed(filling_, part, parts, wanted);
    b_.proceed(filling_ + kOffsetOfB, part, parts, wanted);
  }
  KUKRI_DEVICE void finish_stage() {
    a_.finish(filling_);
    b_.finish(filling_ + kOffsetOfB);
    if constexpr (kTraits.async) arch::cp_async_commit_group();
    filling_ = next_stage(filling_);
  }
  KUKRI_DEVICE void fill_stage(bool wanted) {
    if (wanted) {
      start_stage();
      proceed(0, 1, true);
    }
    finish_stage();
  }

  /// After this the oldest stage is full, and every warp has loaded all it needs from the one before.
  static KUKRI_DEVICE void wait_for_stage() {
    if constexpr (kTraits.async) arch::cp_async_wait_group<kStages - 2>();
    arch::sync_block();
  }

  LoaderA a_;
  LoaderB b_;
  arch::SharedAddress memory_;
  arch::SharedAddress filling_;
  arch::SharedAddress reading_;
  int steps_;
};

}  // namespace kukri::gemm::detail
