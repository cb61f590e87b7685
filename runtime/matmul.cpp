// The functions of <kukri/runtime.hpp>.
#include <kukri/runtime.hpp>

#include "runtime/execute.hpp"
#include "runtime/guard.hpp"
#include "runtime/needs.hpp"
#include "runtime/tuning.hpp"

namespace kukri {
namespace {

gemm::detail::Problem with_stand_ins(gemm::detail::Problem problem) {
  runtime::give_stand_ins(problem.a.data, problem.b.data, problem.d.data, problem.options);
  return problem;
}

}  // namespace

Status matmul(const AnyConstView& a, const AnyConstView& b, const AnyView& d, const Options& options) {
  return runtime::guarded([&] { return runtime::execute({a, b, d, options}); });
}

Status matmul_workspace(const AnyConstView& a, const AnyConstView& b, const AnyView& d, const Options& options,
                        size_t& bytes) {
  bytes = 0;
  return runtime::guarded([&]() -> Status {
    const gemm::detail::Problem problem = with_stand_ins({a, b, d, options});
    KUKRI_TRY(gemm::detail::check(problem));
    if (problem.empty()) return {};
    const runtime::Platform* platform = nullptr;
    DeviceInfo info;
    KUKRI_TRY(runtime::open_device(platform, options.stream, info));
    runtime::Needs needs;
    KUKRI_TRY(runtime::find_needs_of_matmul(problem, info, needs));
    bytes = needs.workspace_bytes;
    return {};
  });
}

Status prepare_matmul(const AnyConstView& a, const AnyConstView& b, const AnyView& d, const Options& options,
                      int64_t min_rows, size_t& workspace_bytes) {
  workspace_bytes = 0;
  return runtime::guarded([&]() -> Status {
    const gemm::detail::Problem problem = with_stand_ins({a, b, d, options});
    KUKRI_TRY(gemm::detail::check(problem));
    const runtime::Platform* platform = nullptr;
    DeviceInfo info;
    KUKRI_TRY(runtime::open_device(platform, options.stream, info));
    runtime::Needs needs;
    KUKRI_TRY(runtime::find_needs_of_range(problem, min_rows, info, needs));
    KUKRI_TRY(runtime::load_kernels(*platform, needs.kernels, info.capability));
    workspace_bytes = needs.workspace_bytes;
    return {};
  });
}

void forbid_compiling(bool forbidden) { runtime::set_compiling_forbidden(forbidden); }

Status load_tuning(const char* path) {
  return runtime::guarded([&] { return runtime::set_tuning(path); });
}

}  // namespace kukri
