#include "cli/ops/linalg/operands.hpp"

#include <cmath>

#include "cli/ops/gemm/operands.hpp"

namespace kukri::cli {
namespace {

constexpr Distribution kNormal{};
/// Uniform values are real, as the diagonal of a Hermitian matrix must be.
constexpr Distribution kReal{.normal = false};

/// Such elements of a Hermitian matrix have eigenvalues within about 1.6 of zero. They are no smaller, or a mistake
/// among them would hide behind the diagonal.
Distribution off_diagonal(const RoutineShape& shape) {
  return {.deviation = 0.8 / std::sqrt((is_complex(shape.a.type) ? 2.0 : 1.0) * shape.n)};
}

RandomMatrix values_of_a(const RoutineShape& shape) {
  const Routine routine = shape.routine;
  if (routine == Routine::cholesky_solve) return {off_diagonal(shape), Distribution::uniform(1, 2), 1};
  if (routine == Routine::trsm || routine == Routine::lu_solve) {
    return {off_diagonal(shape), {.mean = 1.5, .deviation = 0.1}, 1};
  }
  if (shape.a.type == DataType::f16) {  // The diagonal of A A^T must stay in its range.
    const Distribution small{.deviation = std::pow(shape.k, -0.25)};
    return {small, small, 1};
  }
  return {kNormal, routine == Routine::hemm ? kReal : kNormal, 1};
}

RandomMatrix values_of_d(const RoutineShape& shape) {
  if (shape.routine != Routine::cholesky) return {kNormal, is_rank_update(shape.routine) ? kReal : kNormal, 3};
  // The eigenvalues of small matrices stray further.
  const double least = 2 + (8.0 / shape.n);
  return {off_diagonal(shape), Distribution::uniform(least, least + 0.5), 3};
}

void put_pivots(const std::vector<int32_t>& pivots, const RoutineOperands& operands, const DeviceContext& device) {
  device.put(operands.pivots, pivots);
  device.put(operands.wide_pivots, std::vector<int64_t>(pivots.begin(), pivots.end()));
}

/// Each row changes places with itself or any that follows it.
std::vector<int32_t> random_pivots(int n, int batch_count) {
  const Distribution fraction = Distribution::uniform(0, 1);
  std::vector<int32_t> pivots(int64_t{n} * batch_count);
  for (int64_t index = 0; index < std::ssize(pivots); ++index) {
    const auto row = static_cast<int32_t>(index % n);
    pivots[index] = row + 1 + static_cast<int32_t>(fraction.draw(4, index).re * (n - row));
  }
  return pivots;
}

void copy(const AnyView& to, const AnyView& from, const DeviceContext& device) {
  device.copy(to.data, from.data, to.batch_count * to.batch_stride * size_of(to.type));
}

}  // namespace

bool is_timed_in_graphs(const RoutineShape& shape) {
  constexpr double kMostOperations = 1e12;
  return is_product(shape.routine) && shape.beta == 0 && shape.operations() < kMostOperations;
}

RoutineOperands place(const RoutineShape& shape, Arena& arena, const Setup& setup, bool for_baseline) {
  const int batches = shape.batch_count;
  const auto layout_of = [&](MatrixSize size, const Operand& operand) {
    return testing::MatrixLayout{operand.type, size.rows, size.cols, operand.order, 0, batches};
  };
  const testing::MatrixLayout a = layout_of(shape.size_of_a(), shape.a);
  const testing::MatrixLayout b = layout_of(shape.size_of_b(), shape.b);
  const testing::MatrixLayout d = layout_of(shape.size_of_d(), shape.d);
  const double one_set = Arena::aligned(bytes_of(a)) + Arena::aligned(bytes_of(b));
  const int sets = is_timed_in_graphs(shape) ? setup.sets_to_rotate(one_set) : 1;

  RoutineOperands operands;
  if (a.rows > 0) operands.a = arena.take(a, sets);
  if (b.rows > 0) operands.b = arena.take(b, sets);
  const bool refines = shape.routine == Routine::refined_solve;
  operands.start = refines ? operands.b.first : arena.take(d).first;
  operands.d = arena.take_output(d).first;
  if (refines && for_baseline) operands.scratch = arena.take(a).first;
  if (const double pivots = 1.0 * shape.pivots() * batches; pivots > 0) {
    operands.pivots = static_cast<int32_t*>(arena.take(pivots * sizeof(int32_t)));
    operands.wide_pivots = static_cast<int64_t*>(arena.take(pivots * sizeof(int64_t)));
  }
  operands.info = static_cast<int32_t*>(arena.take(1.0 * batches * sizeof(int32_t)));
  const double longest = 1.0 * std::max({shape.m, shape.n, shape.k, shape.rhs}) * batches;
  operands.x = static_cast<Probe*>(arena.take(longest * sizeof(Probe)));
  operands.y = static_cast<Probe*>(arena.take(longest * sizeof(Probe)));
  operands.workspace =
      arena.take_workspace(for_baseline ? kCublasWorkspaceBytes : static_cast<double>(setup.workspace_bytes));
  return operands;
}

void prepare_inputs(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device) {
  fill(operands.a, values_of_a(shape), device);
  fill(operands.b, {kNormal, kNormal, 2}, device);
  if (operands.start.data != operands.b.first.data) fill({operands.start}, values_of_d(shape), device);
  if (shape.routine == Routine::lu_solve) put_pivots(random_pivots(shape.n, shape.batch_count), operands, device);
}

void restore(const RoutineOperands& operands, const DeviceContext& device) {
  copy(operands.d, operands.start, device);
  copy(operands.scratch, operands.a.first, device);
}

void poison_results(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device) {
  if (!is_factorisation(shape.routine)) return;
  device.put(operands.info, std::vector<int32_t>(shape.batch_count, -1));
  put_pivots(std::vector<int32_t>(int64_t{shape.pivots()} * shape.batch_count, -1), operands, device);
}

}  // namespace kukri::cli
