// Where the matrices of a routine's case lie in the run's one allocation. Nothing here touches them.
#pragma once

#include <kukri/host/options.hpp>

#include "cli/case.hpp"
#include "cli/ring.hpp"
#include "cli/routine_reference.hpp"

namespace kukri::cli {

/// What a case does not have is empty.
struct RoutineOperands {
  Ring a;
  Ring b;
  AnyView start;  ///< What D holds before each call.
  AnyView d;
  AnyView scratch;  ///< A copy of A, which the peer of refined_solve factors in place.
  int32_t* pivots = nullptr;
  int64_t* wide_pivots = nullptr;  ///< The same for cuSOLVER's 64-bit interface.
  int32_t* info = nullptr;
  Probe* x = nullptr;  ///< Room for the two vectors of a product with any of the matrices.
  Probe* y = nullptr;
  Workspace workspace;
  double bytes = 0;  ///< Of all the above. Beyond kMostBytes, the addresses mean nothing.

  /// The call with this number in the rotation. It has no outcome.
  [[nodiscard]] RoutineCall call(const Case& gemm, int number) const;
  [[nodiscard]] Options options(const Case& gemm, cudaStream_t stream) const;
};

/// Who the operands are for. Only on a GPU do they rotate.
enum class User : uint8_t { emulator, kukri, peer };

/// Whether calls can follow each other in a graph, and are short enough to need it. Otherwise each is timed by itself.
bool is_timed_in_graphs(const Case& gemm);

/// The case as cuBLAS or cuSOLVER runs it: column-major, unless their options cover its orders.
Case peer_form_of(Case gemm);

/// `base` is aligned to 256 bytes, and so is everything placed after it.
RoutineOperands place_routine(const Case& gemm, User user, void* base);

/// With addresses that hold nothing, for planning.
RoutineOperands outline_routine(const Case& gemm, User user);

/// On a GPU: room to clear the L2 cache, kukri's operands, and the peer's.
double routine_bytes_needed(const Case& gemm);

}  // namespace kukri::cli
