// The functions of <kukri/linalg.hpp>.
#include <kukri/linalg.hpp>

#include <kukri/host/workspace.hpp>

#include "runtime/factor.hpp"
#include "runtime/guard.hpp"
#include "runtime/linalg_check.hpp"
#include "runtime/needs.hpp"
#include "runtime/remembered.hpp"

namespace kukri {
namespace runtime {
namespace {

/// For a checked call that has something to write.
void take_steps(Steps& steps, const RoutineCall& call) {
  const Options& options = steps.options();
  const bool lower = call.triangle == Triangle::lower;
  switch (call.routine) {
    case Routine::gemv:
      multiply(steps, options.alpha, call.a, call.b, options.beta, call.d);
      break;
    case Routine::syrk:
    case Routine::herk:
    case Routine::syr2k:
    case Routine::her2k:
      update_triangle(steps, call);
      break;
    case Routine::symm:
    case Routine::hemm:
      multiply_symmetric(steps, call);
      break;
    case Routine::trmm:
    case Routine::trsm:
      apply_triangular(steps, call);
      break;
    case Routine::cholesky:
      // The transpose of A is its conjugate, whose L is the transpose of A's U.
      factor_cholesky(steps, lower ? call.d : call.d.transposed(), call.info);
      break;
    case Routine::cholesky_solve: {
      const Triangular factor{call.a, call.triangle};
      solve_triangular(steps, lower ? factor : factor.adjoint(), call.d);
      solve_triangular(steps, lower ? factor.adjoint() : factor, call.d);
      break;
    }
    case Routine::lu_factor:
      factor_lu(steps, call.d, call.pivots, call.info);
      break;
    case Routine::lu_solve:
      solve_lu(steps, call.side, call.a, call.pivots, call.d);
      break;
    case Routine::refined_solve:
      if (const Refinement outcome = solve_refined(steps, call.a, call.b, call.d); !steps.plans())
        *call.outcome = outcome;
      break;
  }
}

bool writes_nothing(const RoutineCall& call) {
  return factors(call.routine) ? call.d.batch_count == 0 : call.d.empty();
}

/// Finds the areas, and unless `platform` is null loads the kernels.
Status plan(const RoutineCall& call, const Options& options, const DeviceInfo& target, const Platform* platform,
            Areas& areas) {
  if (target.capability < 80) {
    return Status::error(StatusCode::wrong_target, "%s needs an sm_80 GPU or a later one, and this one is sm_%d",
                         name_of(call.routine), target.capability);
  }
  Steps steps(target, options);
  take_steps(steps, call);
  KUKRI_TRY(steps.finish());
  areas = steps.areas();
  return platform != nullptr ? load_kernels(*platform, steps.kernels(), target.capability) : Status{};
}

/// All that planning looks at.
using CallSignature = std::array<int64_t, 44>;

CallSignature signature_of(const RoutineCall& call, const Options& options, const DeviceInfo& target,
                           const Platform* platform) {
  CallSignature signature{};
  int64_t* next = signature.data();
  const auto add = [&](auto... numbers) { ((*next++ = static_cast<int64_t>(numbers)), ...); };
  const auto kind = [](const Scalar& x) { return (x.on_device() ? 4 : 0) + (x.is(0) ? 2 : 0) + (x.is(1) ? 1 : 0); };
  add(call.routine, call.side, call.triangle, kind(options.alpha), kind(options.beta), options.precision,
      options.max_sms);
  add(reinterpret_cast<intptr_t>(platform), target.capability, target.sm_count, target.shared_bytes, target.l2_bytes,
      target.memory_gb_per_s, target.max_cluster);
  for (const AnyConstView& view : {call.a, call.b, AnyConstView(call.d)}) {
    add(view.rows, view.cols, view.row_stride, view.col_stride, view.batch_count, view.batch_stride, view.type,
        view.conjugate, view.pointers != nullptr ? -1 : 0, reinterpret_cast<uintptr_t>(view.data) % Areas::kAlignment);
  }
  return signature;
}

Status plan_ahead(RoutineCall call, Options options, bool loads, size_t& bytes) {
  bytes = 0;
  return guarded([&]() -> Status {
    Refinement outcome;
    give_stand_ins(call.a.data, call.b.data, call.d.data, options);
    call.pivots = reinterpret_cast<int32_t*>(uintptr_t{1} << 56);  // As far from all else as the other stand-ins.
    call.info = reinterpret_cast<int32_t*>(uintptr_t{1} << 55);
    call.outcome = &outcome;
    KUKRI_TRY(check_routine(call, options));
    if (writes_nothing(call)) return {};
    const Platform* platform = nullptr;
    DeviceInfo target;
    KUKRI_TRY(open_device(platform, options.stream, target));
    Areas areas;
    KUKRI_TRY(plan(call, options, target, loads ? platform : nullptr, areas));
    bytes = areas.bytes();
    return {};
  });
}

Status run(RoutineCall call, const Options& options) {
  KUKRI_TRY(check_routine(call, options));
  const bool refines = call.routine == Routine::refined_solve;
  if (refines) *call.outcome = {};
  if (writes_nothing(call)) return {};
  const Platform* platform = nullptr;
  DeviceInfo target;
  KUKRI_TRY(open_device(platform, options.stream, target));
  if (refines && platform->device().is_capturing(options.stream)) {
    return Status::error(StatusCode::unsupported,
                         "refined_solve: options.stream is being captured, and refinement has to wait for it: capture "
                         "lu_factor and lu_solve instead");
  }
  Areas areas;
  KUKRI_TRY(remembered(signature_of(call, options, target, platform), areas,
                       [&](Areas& found) { return plan(call, options, target, platform, found); }));
  detail::Scratch scratch(platform->device(), options);
  KUKRI_TRY(scratch.take(areas.bytes()));
  Steps steps(*platform, target, options, areas, scratch.data());
  take_steps(steps, call);
  return steps.finish();
}

}  // namespace
}  // namespace runtime

Status run_routine(const RoutineCall& call, const Options& options) {
  return runtime::guarded([&] { return runtime::run(call, options); });
}

Status routine_workspace(const RoutineCall& call, const Options& options, size_t& bytes) {
  return runtime::plan_ahead(call, options, false, bytes);
}

Status prepare_routine(const RoutineCall& call, const Options& options, size_t& workspace_bytes) {
  return runtime::plan_ahead(call, options, true, workspace_bytes);
}

}  // namespace kukri
