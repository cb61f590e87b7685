#include "runtime/ops/norms/rms_norm.hpp"

#include <cmath>

#include <kukri/host/operand.hpp>
#include <kukri/host/tensor_map.hpp>
#include <kukri/norms.hpp>

namespace kukri {
namespace runtime {
namespace {

using norms::detail::RowConfig;

struct NormArgument {
  const char* name;
  AnyConstView view;
  bool given = true;
  bool written = false;
  bool is_weight = false;
};

/// The first is M x N and the second is the weight.
auto arguments_of(const RmsNorm& call) {
  const bool adds = call.residual.present() || call.sum.present();
  return std::to_array<NormArgument>({{"x", call.x},
                                      {"weight", call.weight, call.weight.present(), false, true},
                                      {"residual", call.residual, adds},
                                      {"y", call.y, true, true},
                                      {"sum", call.sum, adds, true}});
}

auto arguments_of(const RmsNormBackward& call) {
  return std::to_array<NormArgument>(
      {{"h", call.h},
       {"weight", call.weight, call.weight.present() || call.dweight.present(), false, true},
       {"dy", call.dy},
       {"dsum", call.dsum, call.dsum.present()},
       {"dx", call.dx, true, true},
       {"dweight", call.dweight, call.dweight.present(), true, true}});
}

Status check_argument(const NormArgument& argument, const NormArgument& first, DataType weight_type) {
  const auto& [name, view, given, written, is_weight] = argument;
  KUKRI_TRY(detail::check_geometry(name, view));
  if (!view.present() && first.view.present()) {
    return Status::error(StatusCode::invalid_argument,
                         "%s is absent: the call needs it (residual and sum come together, and dweight needs weight)",
                         name);
  }
  const int64_t rows = is_weight ? 1 : first.view.rows;
  if (view.rows != rows || view.cols != first.view.cols || view.batch_count != 1 || view.pointers != nullptr) {
    return Status::error(StatusCode::invalid_argument,
                         "%s is %ld x %ld with a batch count of %ld: it must be one matrix of %ld x %ld", name,
                         view.rows, view.cols, view.batch_count, rows, first.view.cols);
  }
  if (const DataType type = is_weight ? weight_type : first.view.type; view.type != type) {
    return Status::error(StatusCode::unsupported, "%s is %s: with %s of %s it must be %s%s", name, name_of(view.type),
                         first.name, name_of(first.view.type), name_of(type),
                         is_weight && !written && type != DataType::f32 ? " or f32" : "");
  }
  if (view.empty()) return {};
  KUKRI_TRY(detail::check_pointer(name, view));
  return written ? detail::check_distinct(name, view) : Status{};
}

Status check_overlap(const NormArgument& output, const NormArgument& other) {
  const bool in_place =
      !other.written && !other.is_weight && !output.is_weight && detail::same_elements(output.view, other.view);
  if (in_place || detail::check_apart(other.name, other.view, output.view).ok()) return {};
  return Status::error(StatusCode::invalid_argument,
                       "%s overlaps %s: give it memory of its own, or make it an M x N input, element for element",
                       output.name, other.name);
}

/// Of the elements that a thread can move together.
int widest_vector(const auto& call) {
  const auto arguments = arguments_of(call);
  const int vector = 16 / size_of(arguments[0].view.type);
  const auto suits = [&](const NormArgument& each) {
    return !each.given || (each.is_weight && each.written) ||
           (each.view.cols % vector == 0 && tma_reaches(each.view, Order::row_major));
  };
  return std::ranges::all_of(arguments, suits) ? vector : 1;
}

const JitKernel& row_kernel(const KernelTemplate& of, const RowConfig& config, DataType type,
                            const AnyConstView& weight) {
  return jit_kernel(of, config.launch(), config, type, weight.present() ? weight.type : type);
}

void launch_norm(Context& context, const RmsNorm& call, const RowConfig& config) {
  static constexpr KernelTemplate kForward{"norms", "rms_norm", "RmsNormKernel", "ForwardParams"};
  // Starting a block takes longer than a narrow row does, so those blocks take row after row.
  const int64_t blocks =
      config.threads == 32 ? std::min<int64_t>(call.x.rows, int64_t{32} * context.usable_sms()) : call.x.rows;
  context.launch(row_kernel(kForward, config, call.x.type, call.weight), norms::detail::ForwardParams{call}, blocks);
}

void launch_norm(Context& context, const RmsNormBackward& call, const RowConfig& config) {
  static constexpr KernelTemplate kBackward{"norms", "rms_norm", "RmsNormBackwardKernel", "BackwardParams"};
  static constexpr KernelTemplate kColumnSum{"norms", "rms_norm", "ColumnSumKernel", "ColumnSumParams"};
  norms::detail::BackwardParams params{call, call.h.rows};
  if (call.dweight.present()) {
    // Enough threads for any GPU. The count depends on none, so neither do the bits.
    params.slices = std::min<int64_t>(call.h.rows, (1 << 17) / config.threads);
    params.partials = context.allocate(sum_type(call.h.type), call.h.cols, params.slices).transposed();
  }
  context.launch(row_kernel(kBackward, config, call.h.type, call.weight), params);
  if (!call.dweight.present()) return;
  using norms::detail::ColumnSumParams;
  context.launch(jit_kernel(kColumnSum, ColumnSumParams::kLaunch, params.partials.type, call.dweight.type),
                 ColumnSumParams{params.partials, call.dweight});
}

}  // namespace

template <class Call>
Status Norm<Call>::check(const Problem& problem) {
  const auto arguments = arguments_of(problem.call);
  const NormArgument& first = arguments[0];
  const DataType type = first.view.type;
  if (is_integer(type) || is_fp8(type) || is_complex(type)) {
    return Status::error(StatusCode::unsupported, "%s is %s: it must be f16, bf16, f32 or f64", first.name,
                         name_of(type));
  }
  if (const double eps = problem.call.eps; !std::isfinite(eps) || eps < 0) {
    return Status::error(StatusCode::invalid_argument, "eps is %g: it must be finite, and not negative", eps);
  }
  const DataType weight_type = problem.call.weight.type == DataType::f32 ? DataType::f32 : type;
  for (const NormArgument& each : arguments) {
    if (each.given) KUKRI_TRY(check_argument(each, first, weight_type));
  }
  for (const NormArgument& output : arguments) {
    for (const NormArgument& other : arguments) {
      if (output.given && output.written && other.given && &other < &output) KUKRI_TRY(check_overlap(output, other));
    }
  }
  return {};
}

/// With no rows, the weight's gradient is still zeros to write.
template <class Call>
bool Norm<Call>::is_empty(const Problem& problem) {
  return std::ranges::none_of(arguments_of(problem.call),
                              [](const NormArgument& each) { return each.written && !each.view.empty(); });
}

/// A thread gets about two vectors of a row. The width alone decides, so a row's bits do not depend on the others.
template <class Call>
Status Norm<Call>::choose(const Problem& problem, const DeviceInfo& /*target*/, Config& config) {
  config.vector = widest_vector(problem.call);
  const int64_t vectors = arguments_of(problem.call)[0].view.cols / config.vector;
  config.threads = vectors <= 64 ? 32 : (vectors <= 384 ? 128 : 256);
  return {};
}

template <class Call>
Status Norm<Call>::enqueue(Context& context, const Problem& problem, const Config& config) {
  launch_norm(context, problem.call, config);
  return context.status();
}

template struct Norm<RmsNorm>;
template struct Norm<RmsNormBackward>;

}  // namespace runtime

Status rms_norm(const RmsNorm& call, const Execution& execution) {
  return runtime::run<runtime::Norm<RmsNorm>>({call, execution});
}

Status rms_norm_backward(const RmsNormBackward& call, const Execution& execution) {
  return runtime::run<runtime::Norm<RmsNormBackward>>({call, execution});
}

Status rms_norm_backward_workspace(const RmsNormBackward& call, const Execution& execution, size_t& bytes) {
  return runtime::prepare<runtime::Norm<RmsNormBackward>>({call, execution}, false, bytes);
}

Status prepare_rms_norm(const RmsNorm& call, const Execution& execution) {
  size_t none = 0;
  return runtime::prepare<runtime::Norm<RmsNorm>>({call, execution}, true, none);
}

Status prepare_rms_norm_backward(const RmsNormBackward& call, const Execution& execution, size_t& workspace_bytes) {
  return runtime::prepare<runtime::Norm<RmsNormBackward>>({call, execution}, true, workspace_bytes);
}

}  // namespace kukri
