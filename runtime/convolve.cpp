// The convolution functions of <kukri/runtime.hpp>.
#include <kukri/runtime.hpp>

#include "runtime/choice.hpp"
#include "runtime/guard.hpp"
#include "runtime/needs.hpp"

namespace kukri {
namespace {

/// Checks the problem and, unless it is empty, calls `use(platform, info, plan)`.
template <class Use>
Status with_plan(const conv::detail::Problem& problem, Use use) {
  return runtime::guarded([&]() -> Status {
    KUKRI_TRY(conv::detail::check(problem));
    if (problem.d.empty()) return {};
    const runtime::Platform* platform = nullptr;
    DeviceInfo info;
    KUKRI_TRY(runtime::open_device(platform, problem.options.stream, info));
    runtime::ConvPlan plan;
    KUKRI_TRY(runtime::find_plan(problem, info, plan));
    return use(*platform, info, plan);
  });
}

Status prepare(conv::detail::Problem problem, bool loads, size_t& bytes) {
  bytes = 0;
  runtime::give_stand_ins(problem.a.data, problem.b.data, problem.d.data, problem.options);
  return with_plan(
      problem, [&](const runtime::Platform& platform, const DeviceInfo& info, const runtime::ConvPlan& plan) -> Status {
        runtime::Needs needs;
        KUKRI_TRY(runtime::find_needs(problem, plan, info, needs));
        if (loads) KUKRI_TRY(runtime::load_kernels(platform, needs.kernels, info.capability));
        bytes = needs.workspace_bytes;
        return {};
      });
}

}  // namespace

Status convolve(Pass pass, const AnyConstTensor& a, const AnyConstTensor& b, const AnyTensor& d,
                const Convolution& convolution, const Options& options) {
  const conv::detail::Problem problem{pass, a, b, d, convolution, options};
  return with_plan(problem,
                   [&](const runtime::Platform& platform, const DeviceInfo& info, const runtime::ConvPlan& plan) {
                     return runtime::execute_on(platform, info, problem, plan);
                   });
}

Status convolve_workspace(Pass pass, const AnyConstTensor& a, const AnyConstTensor& b, const AnyTensor& d,
                          const Convolution& convolution, const Options& options, size_t& bytes) {
  return prepare({pass, a, b, d, convolution, options}, false, bytes);
}

Status prepare_convolve(Pass pass, const AnyConstTensor& a, const AnyConstTensor& b, const AnyTensor& d,
                        const Convolution& convolution, const Options& options, size_t& workspace_bytes) {
  return prepare({pass, a, b, d, convolution, options}, true, workspace_bytes);
}

}  // namespace kukri
