// A small pipelined kernel into which a bug can be switched at run time.
//
// Each of two blocks computes the row sums of A, as its product with a B of ones. A producer thread fetches half of
// each stage and multicasts it. A warpgroup loads B by cp.async, multiplies, and sends the sums out by TMA.
#pragma once

#include <kukri/arch.hpp>

namespace kukri::test {

enum class Bug : uint8_t {
  none,
  none_with_fence_in_readers,
  no_barrier_after_init,
  wrong_phase,
  too_many_bytes,
  too_few_bytes,
  no_wait_for_stage,
  stage_released_early,
  no_cp_async_wait,
  no_fence_after_cp_async,
  no_wgmma_fence,
  wrong_swizzle,
  sums_touched,
  no_wgmma_wait,
  overrun,
  mbarrier_overwritten,
  misaligned_store,
  misaligned_copy,
  no_fence_after_stores,
  no_barrier_before_store,
  buffer_reused,
  no_store_wait,
  early_exit,
};

class Pipeline {
 public:
  static constexpr int kSteps = 5;
  static constexpr int kStageBytes = 64 * 128;
  static constexpr int kB = 2 * kStageBytes;
  static constexpr int kOut = kB + 1024;
  static constexpr int kBarriers = kOut + 2048;
  static constexpr arch::Launch kLaunch{
      .target = arch::Target::sm_90a, .threads = 160, .shared_bytes = kBarriers + 32, .cluster = 2};

  struct Job {
    arch::TensorMap a;  ///< 64 rows of 64 * kSteps, in boxes of 32 rows of 64.
    arch::TensorMap d;  ///< 64 rows of 8 for each block.
    const bfloat16_t* ones;
    Bug bug;
  };

  static void run(const Job& job) {
    if (arch::thread_index() == 0) {
      for (int step = 0; step < 2; ++step) {
        arch::mbarrier_init(full(step), 1);
        arch::mbarrier_init(empty(step), 2);
      }
      arch::fence_mbarrier_init();
    }
    if (job.bug != Bug::no_barrier_after_init) {
      arch::barrier_cluster_arrive_relaxed();
      arch::barrier_cluster_wait();
    }
    if (arch::thread_index() < 128) {
      load_b(job);
      send(job, multiply(job.bug));
    } else if (arch::elect_sync()) {
      produce(job);
    }
  }

 private:
  using Sums = Fragment<float, 4>;

  static arch::SharedAddress at(int offset) { return arch::shared_memory() + offset; }
  static arch::SharedAddress stage(int step) { return at(step % 2 * kStageBytes); }
  static arch::SharedAddress full(int step) { return at(kBarriers + (8 * (step % 2))); }
  static arch::SharedAddress empty(int step) { return full(step) + 16; }
  static int parity(int step) { return step / 2 % 2; }

  static void produce(const Job& job) {
    const Bug bug = job.bug;
    const int rank = arch::cluster_rank();
    const int bytes = bug == Bug::too_few_bytes ? kStageBytes / 2 : kStageBytes + (bug == Bug::too_many_bytes ? 16 : 0);
    for (int step = 0; step < kSteps; ++step) {
      arch::mbarrier_wait(empty(step), parity(step) ^ (bug == Bug::wrong_phase ? 0 : 1));
      arch::mbarrier_arrive_expect_tx(full(step), bytes);
      const arch::SharedAddress half = stage(step) + (rank * kStageBytes / 2) + (bug == Bug::misaligned_copy ? 128 : 0);
      arch::tma_load_multicast(half, job.a, {64 * step, 32 * rank, 0}, full(step), 0b11);
    }
    if (bug == Bug::early_exit) return;
    for (int step = kSteps - 2; step < kSteps; ++step) arch::mbarrier_wait(empty(step), parity(step));
  }

  static void load_b(const Job& job) {
    arch::cp_async<8>(at(kB + (8 * arch::thread_index())), job.ones);
    arch::cp_async_commit_group();
    if (job.bug != Bug::no_cp_async_wait) arch::cp_async_wait_group<0>();
    const bool late = job.bug == Bug::none_with_fence_in_readers;
    if (job.bug != Bug::no_fence_after_cp_async && !late) arch::fence_proxy_async();
    arch::bar_sync(1, 128);
    if (late) arch::fence_proxy_async();
  }

  static void release(int step) {
    if (arch::thread_index() < 2) arch::mbarrier_arrive_cluster(arch::mapa(empty(step), arch::thread_index()));
  }

  static Sums multiply(Bug bug) {
    const int width = bug == Bug::wrong_swizzle ? 64 : 128;
    Sums sums{};
    for (int step = 0; step < kSteps; ++step) {
      if (bug != Bug::no_wait_for_stage || step != 1) arch::mbarrier_wait(full(step), parity(step));
      if (bug != Bug::no_wgmma_fence) arch::wgmma_fence();
      for (int byte = 0; byte < 128; byte += 32) {
        arch::wgmma<bfloat16_t, arch::Major::k, arch::Major::k>(
            sums, arch::matrix_descriptor(stage(step) + byte, 16, 8 * width, width),
            arch::matrix_descriptor(at(kB + byte), 16, 1024, 128), true);
      }
      arch::wgmma_commit_group();
      if (step == 0) continue;
      if (bug == Bug::stage_released_early) release(step - 1);
      arch::wgmma_wait_group<1>();
      if (bug != Bug::stage_released_early) release(step - 1);
    }
    if (bug == Bug::sums_touched) sums[2] = 0;
    if (bug != Bug::no_wgmma_wait) arch::wgmma_wait_group<0>();
    release(kSteps - 1);
    return sums;
  }

  static void send(const Job& job, const Sums& sums) {
    const Bug bug = job.bug;
    const int thread = arch::thread_index();
    const int skew = (bug == Bug::overrun ? 4096 : 0) + (bug == Bug::mbarrier_overwritten ? 32 : 0) +
                     (bug == Bug::misaligned_store ? 2 : 0);
    for (int i = 0; i < 4; ++i) {
      const int row = (16 * (thread / 32)) + (thread % 32 / 4) + (8 * (i / 2));
      arch::st_shared(at(kOut + skew + (32 * row) + (8 * (thread % 4)) + (4 * (i % 2))), sums[i]);
    }
    if (bug != Bug::no_fence_after_stores) arch::fence_proxy_async();
    if (bug == Bug::no_barrier_before_store) {
      arch::sync_warp();
    } else {
      arch::bar_sync(1, 128);
    }
    if (thread != 0) return;
    arch::tma_store(job.d, {0, 0, arch::block_index()}, at(kOut));
    arch::tma_commit_group();
    if (bug == Bug::buffer_reused) arch::st_shared(at(kOut + 64), 0.F);
    if (bug != Bug::no_store_wait) arch::tma_wait_group_read<0>();
  }
};

}  // namespace kukri::test
