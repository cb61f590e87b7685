#include "cli/routine_peer.hpp"

#include "cli/error.hpp"
#include "cli/vendor_call.hpp"

namespace kukri::cli {

std::vector<Way> RoutinePeer::ways(const Case& gemm, const RoutineOperands& operands) {
  const Routine routine = gemm.routine.value().routine;
  std::vector<Way> ways;
  // cuBLAS has some of the batched solvers, but they alone could be a weak peer.
  if (!is_blas(routine)) add_cusolver(gemm, operands, ways);
  if (is_blas(routine) || gemm.batch_count > 1) add_cublas(gemm, operands, ways);
  if (ways.empty()) fail("it has no batched form of this case, and a loop takes {} matrices at most", kLongestLoop);
  return ways;
}

}  // namespace kukri::cli
