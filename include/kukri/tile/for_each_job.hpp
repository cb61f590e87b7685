// The outer loop of a simple kernel.
#pragma once

#include <kukri/arch.hpp>

namespace kukri::tile::detail {

/// Calls `work(job)` for this block's jobs, once the kernel ahead has finished. Only then may the next one start, so
/// that a chain of small kernels does not fill the GPU with blocks that wait.
template <class Params, class Work>
KUKRI_DEVICE void for_each_job(const Params& params, Work work) {
  const int64_t jobs = params.jobs();
  arch::griddepcontrol_wait();
  if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
  for (int64_t job = arch::block_index(); job < jobs; job += arch::block_count()) {
    if (job != arch::block_index()) arch::sync_block();
    work(job);
  }
}

}  // namespace kukri::tile::detail
