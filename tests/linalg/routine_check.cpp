// What a trial requires of the device's memory after its call.
#include "residuals.hpp"
#include "routine_trial.hpp"

namespace kukri::test {
namespace {

using enum Routine;

constexpr StatusCode kWrong = StatusCode::device_error;

Status mismatch(const char* what, int row, int col, Number found, Number wanted) {
  return Status::error(kWrong, "%s (%d, %d) is (%.17g, %.17g), not (%.17g, %.17g)", what, row, col, found.real(),
                       found.imag(), wanted.real(), wanted.imag());
}

}  // namespace

Dense RoutineTrial::expected_product(int batch) const {
  const Dense& a = a_.at(batch);
  const Dense& d = d_.at(batch);
  const bool hermitian = given.is_hermitian();
  const Dense old = beta_ * (given.updates_triangle() ? d.mirrored(given.triangle, hermitian) : d);
  const auto beside = [&](const Dense& square, const Dense& b) {
    return given.side == Side::left ? square * b : b * square;
  };
  if (given.routine == gemv) return (alpha_ * (a * b_.at(batch))) + old;
  if (given.routine == trmm) return alpha_ * beside(a.half(given.triangle, given.diagonal), d);
  if (given.is({symm, hemm})) return (alpha_ * beside(a.mirrored(given.triangle, hermitian), b_.at(batch))) + old;
  if (given.is({syrk, herk})) return (alpha_ * (a * a.transposed(hermitian))) + old;
  const Dense term = alpha_ * (a * b_.at(batch).transposed(hermitian));
  return term + term.transposed(hermitian) + old;
}

Status RoutineTrial::check_product(int batch) const {
  const Dense wanted = MatrixMaker(call.d.type, {}, 0).rounded(expected_product(batch));
  Status first;
  wanted.for_each([&](int row, int col) {
    if (given.updates_triangle() && !lies_in(given.triangle, row, col)) return;
    const Number found = results[batch](row, col);
    if (first.ok() && found != wanted(row, col)) first = mismatch("element", row, col, found, wanted(row, col));
  });
  return first;
}

Status RoutineTrial::check_unused_half(int batch) const {
  Status first;
  results[batch].for_each([&](int row, int col) {
    const Number found = results[batch](row, col);
    const Number before = d_.at(batch)(row, col);
    const bool same = std::isnan(before.real()) ? std::isnan(found.real()) : found == before;
    if (first.ok() && !same && !lies_in(given.triangle, row, col))
      first = mismatch("unused element", row, col, found, before);
  });
  return first;
}

Status RoutineTrial::check_pivots(int batch) const {
  std::vector<int32_t> wanted;
  if (given.content == Content::tied) eliminate(systems_.at(batch), wanted);
  for (int row = 0; row < pivot_count(); ++row) {
    const int32_t pivot = pivots[(batch * pivot_count()) + row];
    if (pivot <= row || pivot > given.n) return Status::error(kWrong, "pivots[%d] is %d, out of range", row, pivot);
    if (wanted.empty() || pivot == wanted[row]) continue;
    return Status::error(kWrong, "pivots[%d] is %d, not %d", row, pivot, wanted[row]);
  }
  const double rival = largest_rival(results[batch]);
  if (rival <= 1 + (16 * unit_roundoff(given.type))) return {};
  return Status::error(kWrong, "a candidate was %.17g times as large as its pivot", rival);
}

double RoutineTrial::residual_of(int batch) const {
  const bool coarse = given.precision == Precision::tf32 && given.routine != refined_solve;
  const double eps = coarse ? 0x1p-11 : unit_roundoff(given.type);
  const Dense& system = systems_.at(batch);
  const Dense& result = results[batch];
  if (given.routine == cholesky) {
    const Dense factor = result.half(given.triangle);
    return cholesky_residual(system, given.triangle == Triangle::lower ? factor : factor.transposed(true), eps);
  }
  if (given.routine == lu_factor) {
    return lu_residual(system, result, std::span(pivots).subspan(batch * pivot_count(), pivot_count()), eps);
  }
  const Dense& b = given.routine == refined_solve ? b_.at(batch) : d_.at(batch);
  return solve_residual(leftward(system), leftward(result), leftward(alpha_ * b), eps);
}

Status RoutineTrial::check_matrix(int batch, int32_t info) {
  if (given.updates_triangle() || given.routine == cholesky) KUKRI_TRY(check_unused_half(batch));
  if (given.is_product()) return check_product(batch);
  if (given.routine == lu_factor) KUKRI_TRY(check_pivots(batch));

  int32_t wanted = given.info.empty() ? 0 : given.info[batch];
  if (std::vector<int32_t> unused; given.content == Content::tied) wanted = eliminate(systems_.at(batch), unused);
  if (info != wanted) return Status::error(kWrong, "info is %d, not %d", info, wanted);
  // LU goes on past a zero pivot. The others promise nothing then, and none does for a matrix with NaNs.
  if ((info != 0 && given.routine != lu_factor) || std::isnan(systems_.at(batch).norm())) return {};

  const double ratio = residual_of(batch);
  residual = std::max(residual, ratio);
  return ratio < kResidualLimit ? Status{} : Status::error(kWrong, "the scaled residual is %g", ratio);
}

Status RoutineTrial::check() {
  KUKRI_TRY(device_->synchronize(options.stream));
  const auto download = [](Argument& argument, std::vector<int32_t>& integers) -> Status {
    std::vector<Dense> lists;
    if (argument.placed) KUKRI_TRY(argument.placed->read(lists));
    integers.clear();
    for (const Dense& list : lists) list.for_each([&](int i, int) { integers.push_back(list(i, 0).real()); });
    return {};
  };
  for (Argument* const input : {&a_, &b_, given.factors() ? nullptr : &pivots_}) {
    if (input != nullptr && input->placed) KUKRI_TRY(input->placed->check_unchanged());
  }
  std::vector<int32_t> info;
  KUKRI_TRY(download_results());
  KUKRI_TRY(download(pivots_, pivots));
  KUKRI_TRY(download(info_, info));
  info.resize(given.batches, given.routine == refined_solve ? outcome.info : 0);
  residual = 0;
  for (int batch = 0; batch < given.batches; ++batch) {
    const Status status = check_matrix(batch, info[batch]);
    if (!status.ok()) return Status::error(kWrong, "in matrix %d, %s", batch, status.message());
  }
  return {};
}

Status RoutineTrial::check_nothing_written() {
  for (Argument* const argument : {&a_, &b_, &d_, &pivots_, &info_}) {
    if (argument->placed) KUKRI_TRY(argument->placed->check_unchanged());
  }
  return {};
}

}  // namespace kukri::test
