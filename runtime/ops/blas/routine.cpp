#include "runtime/ops/blas/routine.hpp"

#include <algorithm>
#include <tuple>

#include <kukri/gemm/check.hpp>

namespace kukri::runtime {
namespace {

Status check_extents(const char* name, const Geometry& view, int64_t rows, int64_t cols, const char* other,
                     const Geometry& of_other) {
  if (view.rows == rows && view.cols == cols) return {};
  return Status::error(StatusCode::invalid_argument, "%s is %ld x %ld: it must be %ld x %ld, since %s is %ld x %ld",
                       name, view.rows, view.cols, rows, cols, other, of_other.rows, of_other.cols);
}

Status check_square(const char* name, const Geometry& view) {
  if (view.rows == view.cols) return {};
  return Status::error(StatusCode::invalid_argument, "%s is %ld x %ld: it must be square", name, view.rows, view.cols);
}

Status check_shapes(const RoutineCall& call, const Parameters& names) {
  const Routine routine = call.routine;
  const auto& [a, b, d] = std::tie(call.a, call.b, call.d);
  if (routine == Routine::lu_factor) return {};
  if (routine == Routine::cholesky) return check_square(names.d, d);
  if (routine == Routine::gemv) {
    KUKRI_TRY(check_extents(names.b, b, a.cols, 1, names.a, a));
    return check_extents(names.d, d, a.rows, 1, names.a, a);
  }
  if (routine <= Routine::her2k) {
    if (names.b != nullptr) KUKRI_TRY(check_extents(names.b, b, a.rows, a.cols, names.a, a));
    return check_extents(names.d, d, a.rows, a.rows, names.a, a);
  }
  KUKRI_TRY(check_square(names.a, a));
  const bool right =
      call.side == Side::right && routine != Routine::cholesky_solve && routine != Routine::refined_solve;
  KUKRI_TRY(check_extents(names.d, d, right ? d.rows : a.rows, right ? a.rows : d.cols, names.a, a));
  if (names.b != nullptr) KUKRI_TRY(check_extents(names.b, b, d.rows, d.cols, names.d, d));
  if (routine != Routine::refined_solve || d.batch_count == 1) return {};
  return Status::error(StatusCode::unsupported, "X has a batch count of %ld: solve for one matrix at a time",
                       d.batch_count);
}

Status check_types(const RoutineCall& call, const Parameters& names) {
  const DataType type = names.a != nullptr ? call.a.type : call.d.type;
  const char* const first = names.a != nullptr ? names.a : names.d;
  const bool wide = type == DataType::f64 || type == DataType::c128;
  const bool half = call.routine == Routine::syrk && (type == DataType::f16 || type == DataType::bf16);
  if (call.routine == Routine::refined_solve && !wide) {
    return Status::error(StatusCode::invalid_argument, "A is %s: it must be f64 or c128", name_of(type));
  }
  if (!wide && !half && type != DataType::f32 && type != DataType::c64) {
    return Status::error(StatusCode::invalid_argument, "%s is %s: it must be f32, f64, c64 or c128%s", first,
                         name_of(type), call.routine == Routine::syrk ? ", f16 or bf16" : "");
  }
  const bool b_differs = names.b != nullptr && call.b.type != type;
  if (!b_differs && (call.d.type == type || (half && call.d.type == DataType::f32))) return {};
  return Status::error(StatusCode::invalid_argument, "%s is %s: it must be %s like %s%s", b_differs ? names.b : names.d,
                       name_of(b_differs ? call.b.type : call.d.type), name_of(type), first, half ? ", or f32" : "");
}

Status check_coefficient(const char* name, const Scalar& scalar, DataType type) {
  if (scalar.on_device()) {
    if (scalar.view().type == type) return kukri::detail::check_pointer(name, scalar.view());
    return Status::error(StatusCode::invalid_argument, "%s points to %s: it must point to %s", name,
                         name_of(scalar.view().type), name_of(type));
  }
  if (scalar.imag() == 0 || is_complex(type)) return {};
  return Status::error(StatusCode::invalid_argument, "%s is %g%+gi: it must be real", name, scalar.real(),
                       scalar.imag());
}

Status check_options(const RoutineCall& call, const Parameters& takes, const Options& options) {
  Options others = options;
  if (takes.alpha) others.alpha = 1;
  if (takes.beta) others.beta = 0;
  if (!gemm::detail::has_only_settings(others) || options.batch_invariant) {
    return Status::error(StatusCode::invalid_argument,
                         "options has a field that this routine does not take: it may set only %s%sprecision, max_sms, "
                         "workspace and stream",
                         takes.alpha ? "alpha, " : "", takes.beta ? "beta, " : "");
  }
  const DataType type = sum_type(call.d.type);
  const DataType real = type == DataType::c128 || type == DataType::f64 ? DataType::f64 : DataType::f32;
  const bool herk = call.routine == Routine::herk;
  KUKRI_TRY(check_coefficient("options.alpha", options.alpha, herk ? real : type));
  KUKRI_TRY(check_coefficient("options.beta", options.beta, herk || call.routine == Routine::her2k ? real : type));
  if (options.precision == Precision::f16_sums) {
    return Status::error(StatusCode::invalid_argument,
                         "options.precision is f16_sums: it must be full, tf32, f32x3 or fma");
  }
  gemm::detail::Problem product{takes.a != nullptr ? call.a : AnyConstView(call.d), {}, {}, options};
  if (call.routine == Routine::refined_solve) product.a.type = is_complex(type) ? DataType::c64 : DataType::f32;
  return gemm::detail::check_settings(product);
}

Status check_numbers(const char* name, const int32_t* numbers, int64_t count) {
  if (count == 0) return {};
  return kukri::detail::check_pointer(name, per_row(numbers, count));
}

Status check_apart(const char* name, const AnyConstView& view, const char* output, const AnyConstView& of_output) {
  if (kukri::detail::check_apart(name, view, of_output).ok()) return {};
  return Status::error(StatusCode::invalid_argument, "%s at %p overlaps %s at %p: give that memory of its own", name,
                       view.data, output, of_output.data);
}

Status check_memory(const RoutineCall& call, const Parameters& names, const Options& options) {
  const AnyView& d = call.d;
  if (factors(call.routine)) KUKRI_TRY(check_numbers("info", call.info, d.batch_count));
  if (call.routine == Routine::refined_solve && call.outcome == nullptr) {
    return Status::error(StatusCode::invalid_argument,
                         "outcome is a null pointer: it needs a Refinement in host memory");
  }
  if (d.empty()) return {};
  KUKRI_TRY(kukri::detail::check_pointer(names.d, d));
  KUKRI_TRY(kukri::detail::check_distinct(names.d, d.pointers != nullptr ? d.batched(1, 0) : d));
  const AnyConstView info = per_row(call.info, factors(call.routine) ? d.batch_count : 0);
  KUKRI_TRY(check_apart("info", info, names.d, d));
  if (call.routine == Routine::lu_factor || call.routine == Routine::lu_solve) {
    const Geometry& lu = call.routine == Routine::lu_factor ? static_cast<const Geometry&>(d) : call.a;
    const AnyConstView pivots = per_row(call.pivots, std::min(lu.rows, lu.cols) * lu.batch_count);
    KUKRI_TRY(check_numbers("pivots", call.pivots, pivots.rows));
    KUKRI_TRY(check_apart("pivots", pivots, names.d, d));
    KUKRI_TRY(check_apart("info", info, "pivots", pivots));
  }
  for (const auto& [name, view] : {std::pair{names.a, call.a}, std::pair{names.b, call.b}}) {
    if (name == nullptr || view.empty() || options.alpha.is(0)) continue;
    KUKRI_TRY(kukri::detail::check_pointer(name, view));
    KUKRI_TRY(check_apart(name, view, names.d, d));
  }
  return {};
}

Status check_call(const RoutineCall& call, const Options& options) {
  if (call.side > Side::right || call.triangle > Triangle::upper || call.diagonal > Diagonal::unit) {
    return Status::error(StatusCode::invalid_argument, "side is %d, triangle %d and diagonal %d: each must be 0 or 1",
                         static_cast<int>(call.side), static_cast<int>(call.triangle), static_cast<int>(call.diagonal));
  }
  const Parameters names = parameters_of(call.routine);
  KUKRI_TRY(kukri::detail::check_geometry(names.d, call.d));
  for (const auto& [name, view] : {std::pair{names.a, &call.a}, std::pair{names.b, &call.b}}) {
    if (name == nullptr) continue;
    KUKRI_TRY(kukri::detail::check_geometry(name, *view));
    KUKRI_TRY(kukri::detail::check_batches(name, *view, call.d, names.d));
  }
  KUKRI_TRY(check_shapes(call, names));
  KUKRI_TRY(check_types(call, names));
  KUKRI_TRY(check_options(call, names, options));
  return check_memory(call, names, options);
}

}  // namespace

Parameters parameters_of(Routine routine) {
  switch (routine) {
    case Routine::gemv:
      return {"A", "x", "y", true, true};
    case Routine::syrk:
    case Routine::herk:
      return {"A", nullptr, "C", true, true};
    case Routine::trmm:
    case Routine::trsm:
      return {"A", nullptr, "B", true};
    case Routine::cholesky:
    case Routine::lu_factor:
      return {nullptr, nullptr, "A"};
    case Routine::cholesky_solve:
    case Routine::lu_solve:
      return {"the factored A", nullptr, "B"};
    case Routine::refined_solve:
      return {"A", "B", "X"};
    default:
      return {"A", "B", "C", true, true};
  }
}

RoutineProblem::RoutineProblem(const RoutineCall& given, const Options& settings) : call(given), options(settings) {
  const Parameters names = parameters_of(call.routine);
  if (names.a == nullptr) call.a = {};
  if (names.b == nullptr) call.b = {};
}

std::optional<RoutineKey> RoutineOperation::tuning_key(const Problem& problem) {
  const auto& [call, options] = problem;
  if (call.a.pointers != nullptr || call.b.pointers != nullptr || call.d.pointers != nullptr) return std::nullopt;
  return Key{call.routine,
             static_cast<int>(call.d.rows),
             static_cast<int>(call.d.cols),
             static_cast<int>(call.a.cols),
             static_cast<int>(call.d.batch_count),
             call.a.present() ? std::optional(kind_of(call.a)) : std::nullopt,
             kind_of(call.d),
             call.side,
             call.triangle,
             options.precision};
}

Status RoutineOperation::check_target(Routine routine, const DeviceInfo& target) {
  if (target.capability >= 80) return {};
  return Status::error(StatusCode::wrong_target, "%s needs an sm_80 GPU or a later one, and this one is sm_%d",
                       name_of(routine), target.capability);
}

Status RoutineOperation::check(const Problem& problem) {
  const auto& [call, options] = problem;
  if (call.routine > Routine::refined_solve) {
    return Status::error(StatusCode::invalid_argument, "routine is %d: it must be one of kukri::Routine",
                         static_cast<int>(call.routine));
  }
  const Status status = check_call(call, options);
  return status.ok() ? Status{} : Status::error(status.code(), "%s: %s", name_of(call.routine), status.message());
}

}  // namespace kukri::runtime
