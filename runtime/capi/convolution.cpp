// The convolutions of <kukri/kukri.h>.
#include <algorithm>

#include <kukri/conv/problem.hpp>

#include "runtime/capi/arguments.hpp"

namespace kukri::c_interface {
namespace {

Status read_convolution(const kukri_convolution* given, int dimensions, Convolution& convolution) {
  if (given == nullptr) return {};
  kukri_convolution known{};
  KUKRI_TRY(read_struct("convolution", given, known));
  std::ranges::replace(known.stride, 0, 1);
  std::ranges::replace(known.dilation, 0, 1);
  convolution = {.stride = PerAxis::of(known.stride, dimensions),
                 .padding = PerAxis::of(known.padding, dimensions),
                 .dilation = PerAxis::of(known.dilation, dimensions),
                 .groups = known.groups == 0 ? 1 : known.groups};
  if (known.padding_after != nullptr) convolution.padding_after = PerAxis::of(known.padding_after, dimensions);
  return {};
}

/// Calls `call(pass, a, b, d, convolution, options)` with the C++ forms of the arguments.
template <class Call>
kukri_status forward_pass(int32_t pass, const kukri_tensor* a, const kukri_tensor* b, const kukri_tensor* d,
                          const kukri_convolution* convolution, const kukri_options* options, Call call) {
  return report([&]() -> Status {
    conv::detail::Problem problem;
    gemm::detail::Problem terms;
    KUKRI_TRY(read_choice("pass", "KUKRI_PASS_", pass, Pass::weight_gradient, problem.pass));
    KUKRI_TRY(read_tensor("a", a, problem.a));
    KUKRI_TRY(read_tensor("b", b, problem.b));
    KUKRI_TRY(read_tensor("d", d, problem.d));
    KUKRI_TRY(read_convolution(convolution, problem.a.dimensions, problem.convolution));
    KUKRI_TRY(read_options(options, terms));
    return call(problem.pass, problem.a, problem.b, problem.d, problem.convolution, terms.options);
  });
}

}  // namespace
}  // namespace kukri::c_interface

using namespace kukri;
using namespace kukri::c_interface;

kukri_status kukri_convolve(int32_t pass, const kukri_tensor* a, const kukri_tensor* b, const kukri_tensor* d,
                            const kukri_convolution* convolution, const kukri_options* options) {
  return forward_pass(pass, a, b, d, convolution, options, convolve);
}

kukri_status kukri_convolve_workspace(int32_t pass, const kukri_tensor* a, const kukri_tensor* b, const kukri_tensor* d,
                                      const kukri_convolution* convolution, const kukri_options* options,
                                      uint64_t* bytes) {
  return forward_pass(pass, a, b, d, convolution, options, [&](const auto&... arguments) {
    KUKRI_TRY(require("bytes", bytes));
    return convolve_workspace(arguments..., *bytes);
  });
}

kukri_status kukri_prepare_convolve(int32_t pass, const kukri_tensor* a, const kukri_tensor* b, const kukri_tensor* d,
                                    const kukri_convolution* convolution, const kukri_options* options,
                                    uint64_t* workspace_bytes) {
  return forward_pass(pass, a, b, d, convolution, options, [&](const auto&... arguments) {
    KUKRI_TRY(require("workspace_bytes", workspace_bytes));
    return prepare_convolve(arguments..., *workspace_bytes);
  });
}
