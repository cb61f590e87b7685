#include "cli/routine_inputs.hpp"

#include <cmath>

namespace kukri::cli {
namespace {

constexpr Distribution kNormal{};
/// Uniform values are real, as the diagonal of a Hermitian matrix must be.
constexpr Distribution kReal{.normal = false};

/// Such elements of a Hermitian matrix have eigenvalues within about 1.6 of zero. They are no smaller, or a mistake
/// among them would hide behind the diagonal.
Distribution off_diagonal(const Case& gemm) {
  return {.deviation = 0.8 / std::sqrt((is_complex(gemm.a.type) ? 2.0 : 1.0) * gemm.routine->n)};
}

RandomMatrix values_of_a(const Case& gemm) {
  const Routine routine = gemm.routine->routine;
  if (routine == Routine::cholesky_solve) return {off_diagonal(gemm), Distribution::uniform(1, 2), 1};
  if (routine == Routine::trsm || routine == Routine::lu_solve) {
    return {off_diagonal(gemm), {.mean = 1.5, .deviation = 0.1}, 1};
  }
  if (gemm.a.type == DataType::f16) {  // The diagonal of A A^T must stay in its range.
    const Distribution small{.deviation = std::pow(gemm.routine->k, -0.25)};
    return {small, small, 1};
  }
  return {kNormal, routine == Routine::hemm ? kReal : kNormal, 1};
}

RandomMatrix values_of_d(const Case& gemm) {
  const RoutineShape& shape = gemm.routine.value();
  if (shape.routine != Routine::cholesky) return {kNormal, is_rank_update(shape.routine) ? kReal : kNormal, 3};
  // The eigenvalues of small matrices stray further.
  const double least = 2 + (8.0 / shape.n);
  return {off_diagonal(gemm), Distribution::uniform(least, least + 0.5), 3};
}

void put_pivots(const std::vector<int32_t>& pivots, const RoutineOperands& operands, const Site& site) {
  site.put(operands.pivots, pivots);
  site.put(operands.wide_pivots, std::vector<int64_t>(pivots.begin(), pivots.end()));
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

void copy(const AnyView& to, const AnyView& from, const Site& site) {
  site.copy(to.data, from.data, to.batch_count * to.batch_stride * size_of(to.type));
}

}  // namespace

void prepare_inputs(const Case& gemm, const RoutineOperands& operands, const Site& site) {
  const RoutineShape& shape = gemm.routine.value();
  site.fill(operands.a, values_of_a(gemm));
  site.fill(operands.b, {kNormal, kNormal, 2});
  if (operands.start.data != operands.b.first.data) site.fill({operands.start}, values_of_d(gemm));
  if (shape.routine == Routine::lu_solve) put_pivots(random_pivots(shape.n, gemm.batch_count), operands, site);
}

void restore(const RoutineOperands& operands, const Site& site) {
  copy(operands.d, operands.start, site);
  copy(operands.scratch, operands.a.first, site);
}

void poison_results(const Case& gemm, const RoutineOperands& operands, const Site& site) {
  const RoutineShape& shape = gemm.routine.value();
  if (!is_factorisation(shape.routine)) return;
  site.put(operands.info, std::vector<int32_t>(gemm.batch_count, -1));
  put_pivots(std::vector<int32_t>(int64_t{shape.pivots()} * gemm.batch_count, -1), operands, site);
}

}  // namespace kukri::cli
