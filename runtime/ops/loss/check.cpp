#include <cmath>

#include <kukri/gemm/check.hpp>

#include "runtime/ops/loss/cross_entropy.hpp"

namespace kukri::runtime {
namespace {

struct LossArgument {
  const char* name;
  AnyConstView view;
  int64_t rows;
  int64_t cols;
  DataType type;
  bool written = false;
  bool optional = false;
};

auto arguments_of(const LinearCrossEntropy& call) {
  const auto& [x, weight] = std::tie(call.x, call.weight);
  const DataType real = sum_type(x.type);
  const int64_t losses = call.reduction == LossReduction::none ? x.rows : 1;
  return std::to_array<LossArgument>(
      {{"x", x, x.rows, x.cols, x.type},
       {"weight", weight, weight.rows, x.cols, x.type},
       {"target", call.target, x.rows, 1, DataType::s32},
       {"dloss", call.dloss, losses, 1, real, false, true},
       {"loss", call.loss, losses, 1, real, true},
       {"dx", call.dx, x.rows, x.cols, x.type, true, true},
       {"dweight", call.dweight, weight.rows, x.cols, call.dweight.type == real ? real : x.type, true, true}});
}

Status check_argument(const LossArgument& argument, const AnyConstView& x) {
  const auto& [name, view, rows, cols, type, written, optional] = argument;
  if (optional && !view.present()) return {};
  KUKRI_TRY(detail::check_geometry(name, view));
  if (view.rows != rows || view.cols != cols || view.batch_count != 1 || view.pointers != nullptr) {
    return Status::error(StatusCode::invalid_argument,
                         "%s is %ld x %ld with a batch count of %ld: it must be one matrix of %ld x %ld", name,
                         view.rows, view.cols, view.batch_count, rows, cols);
  }
  if (view.type != type) {
    return Status::error(StatusCode::unsupported, "%s is %s: with x of %s it must be %s", name, name_of(view.type),
                         name_of(x.type), name_of(type));
  }
  if (view.empty()) return {};
  KUKRI_TRY(detail::check_pointer(name, view));
  return written ? detail::check_distinct(name, view) : Status{};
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
  const auto arguments = arguments_of(problem.call);
  for (const LossArgument& each : arguments) KUKRI_TRY(check_argument(each, problem.call.x));
  const Workspace& given = problem.execution.workspace;
  const AnyConstView workspace(given.data, DataType::u8, {given.data != nullptr && given.bytes > 0 ? 1 : 0, 1, 1, 1});
  for (const LossArgument& each : arguments) {
    const char* overlapped = detail::check_apart("", workspace, each.view).ok() ? nullptr : "the workspace";
    for (const LossArgument* other = arguments.data(); each.written && other != &each; ++other) {
      if (!detail::check_apart("", other->view, each.view).ok()) overlapped = other->name;
    }
    if (overlapped == nullptr) continue;
    return Status::error(StatusCode::invalid_argument, "%s overlaps %s: give it memory of its own", each.name,
                         overlapped);
  }
  return {};
}

}  // namespace kukri::runtime
