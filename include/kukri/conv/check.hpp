// Whether a convolution makes sense. No kernel or GPU comes into it.
#pragma once

#include <kukri/conv/problem.hpp>
#include <kukri/gemm/check.hpp>
#include <kukri/host/tensor_operand.hpp>

namespace kukri::conv::detail {

struct Names {
  const char* x;
  const char* w;
  const char* y;
  const char* a;
  const char* b;
  const char* d;
};

inline Names names_of(Pass pass) {
  if (pass == Pass::forward) return {"x", "w", "y", "x", "w", "y"};
  return pass == Pass::data_gradient ? Names{"dx", "w", "dy", "dy", "w", "dx"}
                                     : Names{"x", "dw", "dy", "x", "dy", "dw"};
}

inline Status check_per_axis(const char* name, const PerAxis& values, int dimensions, int64_t least) {
  if (values.count() != 1 && values.count() != dimensions) {
    return Status::error(StatusCode::invalid_argument,
                         "convolution.%s has %d numbers: it needs one, or one for each of %d spatial dimensions", name,
                         values.count(), dimensions);
  }
  for (int axis = 0; axis < dimensions; ++axis) {
    if (values[axis] >= least && values[axis] <= kMaxExtent) continue;
    return Status::error(StatusCode::invalid_argument,
                         "convolution.%s is %ld along axis %d: it must be from %ld to %ld", name, values[axis], axis,
                         greater<int64_t>(least, 0), kMaxExtent);
  }
  return {};
}

inline Status check_channels(const Problem& problem, const Names& names) {
  const AnyConstTensor x = problem.x();
  const AnyConstTensor w = problem.w();
  const AnyConstTensor y = problem.y();
  const int64_t groups = problem.convolution.groups;
  if (groups < 1 || groups > kMaxExtent || w.count % groups != 0) {
    return Status::error(StatusCode::invalid_argument,
                         "convolution.groups is %ld: it must be positive, and divide the %ld filters of %s", groups,
                         w.count, names.w);
  }
  if (x.channels != groups * w.channels) {
    return Status::error(StatusCode::invalid_argument,
                         "%s has %ld channels: it needs %ld, since %s has %ld and convolution.groups is %ld", names.x,
                         x.channels, groups * w.channels, names.w, w.channels, groups);
  }
  if (y.count == x.count && y.channels == w.count) return {};
  return Status::error(StatusCode::invalid_argument,
                       "%s has %ld images of %ld channels: it needs the %ld images of %s, and a channel for each of "
                       "the %ld filters of %s",
                       names.y, y.count, y.channels, x.count, names.x, w.count, names.w);
}

inline Status check_axes(const Problem& problem, const Names& names) {
  const Convolution& convolution = problem.convolution;
  const AnyConstTensor x = problem.x();
  const AnyConstTensor w = problem.w();
  const AnyConstTensor y = problem.y();
  if (w.dimensions != x.dimensions || y.dimensions != x.dimensions) {
    return Status::error(StatusCode::invalid_argument,
                         "%s, %s and %s have %d, %d and %d spatial dimensions: they need the same number", names.x,
                         names.w, names.y, x.dimensions, w.dimensions, y.dimensions);
  }
  KUKRI_TRY(check_per_axis("stride", convolution.stride, x.dimensions, 1));
  KUKRI_TRY(check_per_axis("padding", convolution.padding, x.dimensions, 0));
  KUKRI_TRY(check_per_axis("padding_after", convolution.padding_after, x.dimensions, Convolution::kAsBefore));
  KUKRI_TRY(check_per_axis("dilation", convolution.dilation, x.dimensions, 1));
  for (int axis = 0; axis < x.dimensions; ++axis) {
    const int64_t padded = x.size[axis] + convolution.padding[axis] + convolution.after(axis);
    if (w.size[axis] == 0 || padded > kMaxExtent) {
      return Status::error(StatusCode::invalid_argument,
                           "along axis %d, %s has %ld taps and %s with its padding has %ld pixels: there must be a "
                           "tap, and at most %ld pixels",
                           axis, names.w, w.size[axis], names.x, padded, kMaxExtent);
    }
    const int64_t size = convolution.output_size(axis, x.size[axis], w.size[axis]);
    if (y.size[axis] == size) continue;
    return Status::error(StatusCode::invalid_argument,
                         "%s has %ld pixels along axis %d: it needs %ld, for %ld in %s, %ld taps, a stride of %ld, "
                         "padding of %ld and %ld, and a dilation of %ld",
                         names.y, y.size[axis], axis, size, x.size[axis], names.x, w.size[axis],
                         convolution.stride[axis], convolution.padding[axis], convolution.after(axis),
                         convolution.dilation[axis]);
  }
  return {};
}

inline Status check_kinds(const Problem& problem, const Names& names) {
  const auto& [pass, a, b, d, convolution, options] = problem;
  const auto is_float = [](DataType type) {
    return type == DataType::f16 || type == DataType::bf16 || type == DataType::f32;
  };
  if (a.type != b.type || !is_float(a.type) || !is_float(d.type)) {
    return Status::error(StatusCode::unsupported,
                         "%s is %s, %s is %s and %s is %s: each must be f16, bf16 or f32, and the first two the same",
                         names.a, name_of(a.type), names.b, name_of(b.type), names.d, name_of(d.type));
  }
  if (options.epilogue.pairs || options.epilogue.outputs[0].text != nullptr || options.b_right.present()) {
    return Status::error(StatusCode::unsupported,
                         "a convolution takes no options.b_right, and no pairs or outputs in options.epilogue");
  }
  if (is_gated(options.activation) || options.groups.kind != Grouping::none || options.packing.format.bits != 0 ||
      options.precision == Precision::f16_sums) {
    return Status::error(StatusCode::unsupported,
                         "options.activation is %s and options.precision %s: a convolution takes no gated activation, "
                         "f16_sums, options.groups or options.packing",
                         name_of(options.activation), name_of(options.precision));
  }
  return {};
}

/// An aligned address far from any real one, for an operand that only has to have extents.
inline void* nowhere(uintptr_t number) { return reinterpret_cast<void*>(number << 58); }

/// A product with the extents of d's matrix, to which the terms of the formula have to fit.
inline gemm::detail::Problem as_gemm(const Problem& problem) {
  const int64_t rows = problem.rows();
  const int64_t cols = problem.cols();
  AnyView d(nowhere(3), problem.d.type, {rows, cols, cols, 1});
  kukri::detail::as_matrix(problem.d, problem.pass == Pass::weight_gradient, d);
  return {AnyConstView(nowhere(1), problem.a.type, {rows, 1, 1, 1}),
          AnyConstView(nowhere(2), problem.a.type, {1, cols, 1, 1}), d, problem.options};
}

/// What the checks of as_gemm() cannot tell about a formula's or a functor's operands.
inline Status check_operands(const Problem& problem, const gemm::detail::BoundOperands& operands) {
  for (int i = 0; i < operands.list.count; ++i) {
    if (operands.views[i].pointers == nullptr) continue;
    return Status::error(StatusCode::unsupported, "%s is an array of pointers: a convolution takes plain matrices",
                         operands.names[i]);
  }
  const int second = operands.list.find(epilogue::Role::second_output);
  if (second < 0 || problem.d.empty()) return {};
  const Names names = names_of(problem.pass);
  const char* const name = operands.names[second];
  const void* const first = operands.views[second].data;
  KUKRI_TRY(kukri::detail::check_apart(names.d, problem.d, name, first));
  KUKRI_TRY(kukri::detail::check_apart(names.a, problem.a, name, first));
  return kukri::detail::check_apart(names.b, problem.b, name, first);
}

/// What the checks of as_gemm() cannot tell about it.
inline Status check_bias_gradient(const Problem& problem) {
  constexpr const char* kName = "options.bias_gradient";
  const AnyView& sums = problem.options.bias_gradient;
  if (problem.pass != Pass::weight_gradient) {
    return Status::error(StatusCode::invalid_argument, "the pass is %s: %s needs weight_gradient",
                         name_of(problem.pass), kName);
  }
  if (sums.empty() || problem.b.empty()) return {};
  if (problem.a.empty())
    return Status::error(StatusCode::unsupported, "x is empty and dy is not: %s needs both", kName);
  KUKRI_TRY(kukri::detail::check_apart("dw", problem.d, kName, sums.data));
  KUKRI_TRY(kukri::detail::check_apart("x", problem.a, kName, sums.data));
  return kukri::detail::check_apart("dy", problem.b, kName, sums.data);
}

inline Status check_terms(const Problem& problem) {
  if (problem.options.bias_gradient.present()) KUKRI_TRY(check_bias_gradient(problem));
  KUKRI_TRY(gemm::detail::check(as_gemm(problem)));
  return check_operands(problem, gemm::detail::bind_operands(gemm::detail::terms_of(problem.options), problem.options));
}

/// Refuses a problem that no kernel could run. A tensor that would not be read or written may be null.
inline Status check(const Problem& problem) {
  namespace base = kukri::detail;
  const auto& [pass, a, b, d, convolution, options] = problem;
  if (pass > Pass::weight_gradient) {
    return Status::error(StatusCode::invalid_argument, "the pass is %d, which is unknown", static_cast<int>(pass));
  }
  const Names names = names_of(pass);
  KUKRI_TRY(base::check_geometry(names.x, problem.x(), false));
  KUKRI_TRY(base::check_geometry(names.w, problem.w(), true));
  KUKRI_TRY(base::check_geometry(names.y, problem.y(), false));
  KUKRI_TRY(check_axes(problem, names));
  KUKRI_TRY(check_channels(problem, names));
  KUKRI_TRY(check_kinds(problem, names));
  if (!d.empty()) {
    KUKRI_TRY(base::check_pointer(names.d, d));
    KUKRI_TRY(base::check_distinct(names.d, d));
  }
  if (!d.empty() && problem.sums()) {
    KUKRI_TRY(base::check_pointer(names.a, a));
    KUKRI_TRY(base::check_pointer(names.b, b));
    KUKRI_TRY(base::check_apart(names.a, a, names.d, d));
    KUKRI_TRY(base::check_apart(names.b, b, names.d, d));
  }
  return check_terms(problem);
}

}  // namespace kukri::conv::detail
