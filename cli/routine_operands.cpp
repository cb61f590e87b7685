#include "cli/routine_operands.hpp"

#include <algorithm>
#include <cmath>

#include "cli/operands.hpp"

namespace kukri::cli {
namespace {

constexpr double kAlignment = 1024;

double aligned(double bytes) { return std::ceil(bytes / kAlignment) * kAlignment; }

double bytes_of(MatrixSize size, const Operand& operand, int batch_count) {
  return aligned(1.0 * size.rows * size.cols * batch_count * size_of(operand.type));
}

Geometry packed(MatrixSize size, Order order, int batch_count) {
  const bool by_rows = order == Order::row_major;
  return {size.rows, size.cols, by_rows ? size.cols : 1, by_rows ? 1 : size.rows, batch_count, size.rows * size.cols};
}

}  // namespace

RoutineCall RoutineOperands::call(const Case& gemm, int number) const {
  const RoutineShape& shape = gemm.routine.value();
  return {shape.routine, a.at(number), b.at(number), d, shape.side, shape.triangle, shape.diagonal, pivots, info};
}

Options RoutineOperands::options(const Case& gemm, cudaStream_t stream) const {
  return {
      .alpha = gemm.alpha, .beta = gemm.beta, .precision = gemm.precision, .workspace = workspace, .stream = stream};
}

bool is_timed_in_graphs(const Case& gemm) {
  constexpr double kMostOperations = 1e12;
  return is_product(gemm.routine->routine) && gemm.beta == 0 && operations_of(gemm) < kMostOperations;
}

Case peer_form_of(Case gemm) {
  const RoutineShape& shape = gemm.routine.value();
  gemm.workspace_bytes = kPeerWorkspaceBytes;
  // BLAS cannot conjugate a matrix without transposing it.
  const bool needs_conjugate = is_hermitian(shape.routine) && is_complex(gemm.a.type) && gemm.a.order != gemm.d.order;
  if (is_blas(shape.routine) && !needs_conjugate) return gemm;
  gemm.a.order = gemm.b.order = gemm.d.order = Order::column_major;
  // LAPACK solves X A = B as A^T X^T = B^T.
  if (shape.routine == Routine::lu_solve && shape.side == Side::right) gemm.d.order = Order::row_major;
  return gemm;
}

RoutineOperands place_routine(const Case& gemm, User user, void* base) {
  const RoutineShape& shape = gemm.routine.value();
  const int batches = gemm.batch_count;
  RoutineOperands operands;
  const auto take = [&](double bytes) {
    const auto offset = static_cast<uintptr_t>(std::min(operands.bytes, kMostBytes));
    operands.bytes += aligned(bytes);
    return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(base) + offset);
  };
  const auto ring = [&](MatrixSize size, const Operand& operand, int count) {
    if (size.rows == 0) return Ring{};
    const double stride = bytes_of(size, operand, batches);
    return Ring{{take(count * stride), operand.type, packed(size, operand.order, batches)},
                count,
                static_cast<int64_t>(std::min(stride, kMostBytes))};
  };

  int sets = 1;
  if (user != User::emulator && is_timed_in_graphs(gemm)) {
    const double one_set = bytes_of(shape.a(), gemm.a, batches) + bytes_of(shape.b(), gemm.b, batches);
    sets = static_cast<int>(std::min<double>(std::ceil(kRotationBytes / one_set), pace_of(gemm).most_calls));
  }
  operands.a = ring(shape.a(), gemm.a, sets);
  operands.b = ring(shape.b(), gemm.b, sets);
  const bool refines = shape.routine == Routine::refined_solve;
  operands.start = refines ? operands.b.first : ring(shape.d(), gemm.d, 1).first;
  operands.d = ring(shape.d(), gemm.d, 1).first;
  if (refines && user == User::peer) operands.scratch = ring(shape.a(), gemm.a, 1).first;
  if (const double pivots = 1.0 * shape.pivots() * batches; pivots > 0) {
    operands.pivots = static_cast<int32_t*>(take(pivots * sizeof(int32_t)));
    operands.wide_pivots = static_cast<int64_t*>(take(pivots * sizeof(int64_t)));
  }
  operands.info = static_cast<int32_t*>(take(1.0 * batches * sizeof(int32_t)));
  const double longest = 1.0 * std::max({shape.m, shape.n, shape.k, shape.rhs}) * batches;
  operands.x = static_cast<Probe*>(take(longest * sizeof(Probe)));
  operands.y = static_cast<Probe*>(take(longest * sizeof(Probe)));
  if (gemm.workspace_bytes > 0) {
    operands.workspace = {take(static_cast<double>(gemm.workspace_bytes)), static_cast<size_t>(gemm.workspace_bytes)};
  }
  return operands;
}

RoutineOperands outline_routine(const Case& gemm, User user) { return place_routine(gemm, user, nowhere()); }

double routine_bytes_needed(const Case& gemm) {
  const double peer = gemm.peer == PeerKind::none ? 0 : outline_routine(peer_form_of(gemm), User::peer).bytes;
  return kRotationBytes + outline_routine(gemm, User::kukri).bytes + peer;
}

}  // namespace kukri::cli
