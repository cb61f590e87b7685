#include <cmath>

#include <kukri/gemm/check.hpp>

#include "runtime/exec/matrix_checks.hpp"
#include "runtime/ops/loss/cross_entropy.hpp"

namespace kukri::runtime {
namespace {

auto arguments_of(const LinearCrossEntropy& call) {
  const auto& [x, weight] = std::tie(call.x, call.weight);
  const DataType real = sum_type(x.type);
  const int64_t losses = call.reduction == LossReduction::none ? x.rows : 1;
  return std::to_array<MatrixArgument>(
      {{"x", x, x.rows, x.cols, x.type},
       {"weight", weight, weight.rows, x.cols, x.type},
       {"target", call.target, x.rows, 1, DataType::s32},
       {"dloss", call.dloss, losses, 1, real, false, true},
       {"loss", call.loss, losses, 1, real, true},
       {"dx", call.dx, x.rows, x.cols, x.type, true, true},
       {"dweight", call.dweight, weight.rows, x.cols, call.dweight.type == real ? real : x.type, true, true}});
}

Status check_settings(const LinearCrossEntropy& call) {
  constexpr StatusCode kInvalid = StatusCode::invalid_argument;
  const DataType type = call.x.type;
  if (is_integer(type) || is_fp8(type) || is_complex(type)) {
    return Status::error(StatusCode::unsupported, "x is %s: it must be f16, bf16, f32 or f64", name_of(type));
  }
  if (call.reduction > LossReduction::none) {
    return Status::error(kInvalid, "reduction is %d: it must be mean, sum or none", static_cast<int>(call.reduction));
  }
  if (const double share = call.label_smoothing; std::isnan(share) || share < 0 || share > 1) {
    return Status::error(kInvalid, "label_smoothing is %g: it must be from 0 to 1", share);
  }
  if (const double cap = call.softcap; std::isnan(cap) || (cap != 0 && (cap < 1e-30 || cap > 1e30))) {
    return Status::error(kInvalid, "softcap is %g: it must be from 1e-30 to 1e30, or 0 for none", cap);
  }
  if (call.precision == Precision::f16_sums || call.precision > Precision::fma ||
      !gemm::detail::suits(call.precision, type)) {
    return Status::error(kInvalid, "precision is %s, and x is %s: only f32 has a choice, of tf32, f32x3 and fma",
                         name_of(call.precision), name_of(type));
  }
  if (call.max_tokens >= 0) return {};
  return Status::error(kInvalid, "max_tokens is %ld: it must be positive, or 0 to leave it open", call.max_tokens);
}

}  // namespace

Status CrossEntropy::check(const Problem& problem) {
  KUKRI_TRY(check_settings(problem.call));
  return check_matrices(arguments_of(problem.call), problem.execution.workspace);
}

}  // namespace kukri::runtime
