// The products and settings of <kukri/kukri.h>: each reads its C arguments and calls its twin in <kukri/runtime.hpp>.
#include <vector>

#include "runtime/capi/arguments.hpp"

namespace kukri::c_interface {
namespace {

/// Calls `call(a, b, d, options)` with the C++ forms of the arguments.
template <class Call>
kukri_status forward(const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d, const kukri_options* options,
                     Call call) {
  return report([&]() -> Status {
    gemm::detail::Problem problem;
    KUKRI_TRY(read_matrix("A", a, problem.a));
    KUKRI_TRY(read_matrix("D", d, problem.d));
    KUKRI_TRY(read_options(options, problem));
    if (!problem.packed()) {
      KUKRI_TRY(read_matrix("B", b, problem.b));
    } else if (b != nullptr) {
      return Status::error(kInvalid, "both B and options.packed_b are given: one must be NULL");
    }
    return call(problem.a, problem.b, problem.d, problem.options);
  });
}

Status read_problem(const kukri_problem& given, MatmulProblem& problem) {
  KUKRI_TRY(read_matrix("A", given.a, problem.a));
  KUKRI_TRY(read_matrix("B", given.b, problem.b));
  KUKRI_TRY(read_matrix("D", given.d, problem.d));
  KUKRI_TRY(read_scalar("alpha", given.alpha, problem.alpha));
  KUKRI_TRY(read_scalar("beta", given.beta, problem.beta));
  return problem.beta.is(0) && problem.beta.given() ? Status{} : read_if_given("C", given.c, problem.c);
}

}  // namespace
}  // namespace kukri::c_interface

using namespace kukri;
using namespace kukri::c_interface;

const char* kukri_version() { return KUKRI_VERSION; }

kukri_status kukri_matmul(const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d,
                          const kukri_options* options) {
  return forward(a, b, d, options, [](const auto&... arguments) { return matmul(arguments...); });
}

kukri_status kukri_matmul_list(const kukri_problem* problems, uint64_t count, const kukri_options* options) {
  return report([&]() -> Status {
    if (count > 0) KUKRI_TRY(require("problems", problems));
    gemm::detail::Problem shared;
    KUKRI_TRY(read_options(options, shared));
    std::vector<MatmulProblem> list;
    for (uint64_t i = 0; i < count; ++i) {
      const Status status = read_problem(problems[i], list.emplace_back());
      if (!status.ok()) return Status::error(status.code(), "problem %lu: %s", i, status.message());
    }
    return matmul_list(list.data(), count, shared.options);
  });
}

kukri_status kukri_matmul_workspace(const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d,
                                    const kukri_options* options, uint64_t* bytes) {
  return forward(a, b, d, options, [&](const auto&... arguments) {
    KUKRI_TRY(require("bytes", bytes));
    return matmul_workspace(arguments..., *bytes);
  });
}

kukri_status kukri_prepare_matmul(const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d,
                                  const kukri_options* options, int64_t min_rows, uint64_t* workspace_bytes) {
  return forward(a, b, d, options, [&](const auto&... arguments) {
    KUKRI_TRY(require("workspace_bytes", workspace_bytes));
    return prepare_matmul(arguments..., min_rows, *workspace_bytes);
  });
}

void kukri_forbid_compiling(int32_t forbidden) { forbid_compiling(forbidden != 0); }

kukri_status kukri_load_tuning(const char* path) {
  return report([&] { return load_tuning(path); });
}
