#include "conv_trial.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include <kukri/runtime.hpp>

#include "runtime/ops/gemm/matmul.hpp"
#include "support/gemm_case.hpp"

namespace kukri::test {
namespace {

using testing::Matrix;

enum class Part : uint8_t { x, w, y };

TensorGeometry extents_of(const ConvShape& shape, Part part) {
  const int64_t groups = shape.convolution.groups;
  TensorGeometry tensor{shape.size.count(), shape.images, groups * (part == Part::x ? shape.channels : shape.filters)};
  if (part == Part::w) tensor = {tensor.dimensions, groups * shape.filters, shape.channels};
  for (int axis = 0; axis < tensor.dimensions; ++axis) {
    const int64_t sizes[] = {shape.size[axis], shape.taps[axis],
                             shape.convolution.output_size(axis, shape.size[axis], shape.taps[axis])};
    tensor.size[axis] = sizes[static_cast<int>(part)];
  }
  return tensor;
}

TensorGeometry stored(TensorGeometry tensor, Storage storage) {
  using enum Storage;
  std::vector<std::pair<int64_t, int64_t*>> axes{{tensor.channels, &tensor.channel_stride}};  // The fastest first.
  for (int axis = tensor.dimensions - 1; axis >= 0; --axis) axes.emplace_back(tensor.size[axis], &tensor.stride[axis]);
  axes.emplace_back(tensor.count, &tensor.count_stride);
  if (storage == first) std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
  if (storage == permuted) std::reverse(axes.begin() + 1, axes.end());

  int64_t step = storage == stepped ? 2 : 1;
  for (const auto& [extent, stride] : axes) {
    const bool channels = stride == &tensor.channel_stride;
    const bool images = stride == &tensor.count_stride;
    *stride = storage == reversed || (storage == mirrored && !channels) ? -step : step;
    if ((storage == repeated && images) || (storage == uniform && !images && !channels)) *stride = 0;
    if (*stride != 0) step *= std::max<int64_t>(extent, 1);
    if (storage == spaced || (storage == sliced && channels)) step = round_up<int64_t>(step + 1, 8);
    if (storage == ragged) ++step;
  }
  return tensor;
}

/// Argument 0, 1 or 2 of the call.
TensorGeometry geometry_of(const ConvCall& call, int argument) {
  using enum Part;
  constexpr Part kParts[3][3] = {{x, w, y}, {y, w, x}, {x, y, w}};
  return stored(extents_of(call.shape, kParts[static_cast<int>(call.pass)][argument]),
                std::array{call.a, call.b, call.d}[argument]);
}

}  // namespace

conv::detail::Problem ConvCall::outline() const {
  return {pass,
          {nullptr, input, geometry_of(*this, 0)},
          {nullptr, input, geometry_of(*this, 1)},
          {nullptr, output, geometry_of(*this, 2)},
          shape.convolution,
          {.alpha = terms.alpha, .precision = precision}};
}

std::ostream& operator<<(std::ostream& out, const ConvCall& call) {
  constexpr const char* kStorage[] = {"packed",  "first",    "spaced",   "sliced",   "ragged",   "shifted",
                                      "stepped", "mirrored", "reversed", "permuted", "repeated", "uniform"};
  const auto& [images, size, channels, filters, taps, convolution] = call.shape;
  out << name_of(call.pass) << " of " << images << " images, " << convolution.groups << " groups of " << channels
      << " channels and " << filters << " filters";
  for (int axis = 0; axis < size.count(); ++axis) {
    out << ", [" << convolution.padding[axis] << " + " << size[axis] << " + " << convolution.after(axis) << ", taps "
        << taps[axis] << ", stride " << convolution.stride[axis] << ", dilation " << convolution.dilation[axis] << "]";
  }
  out << ", " << name_of(call.input) << " to " << name_of(call.output) << " at " << name_of(call.precision);
  for (const Storage storage : {call.a, call.b, call.d}) out << ", " << kStorage[static_cast<int>(storage)];
  out << ", alpha " << call.terms.alpha << ", beta " << call.terms.beta << (call.terms.in_place ? " in place" : "");
  if (!call.plan) return out << ", planned";
  return out << ", " << name_of(call.plan->algorithm) << " " << runtime::initializer(call.plan->kernel);
}

ConvTrial::ConvTrial(Device& device, const ConvCall& stated)
    : call(stated),
      a(device, call.input, geometry_of(call, 0), call.a == Storage::shifted ? 1 : 0),
      b(device, call.input, geometry_of(call, 1), call.b == Storage::shifted ? 1 : 0),
      d(device, call.output, geometry_of(call, 2), call.d == Storage::shifted ? 1 : 0),
      device_(&device) {
  testing::fill_integers(a, -2, 2, (2 * call.seed) + 1);
  testing::fill_integers(b, -2, 2, (2 * call.seed) + 2);
  const auto input = [&](const std::string& name, DataType type, Covers covers, int most) {
    testing::fill_integers(add(name, type, covers), -most, most, call.seed + terms_.size());
    return terms_.at(name).view();
  };
  const ConvTerms& terms = call.terms;
  options = {.alpha = terms.alpha,
             .beta = terms.beta,
             .activation = terms.activation,
             .scale_d = terms.scale_d,
             .precision = call.precision};
  if (terms.scales) {
    options.scale_a = {input("scale_a", DataType::f32, Covers::row, 3)};
    options.scale_b = {input("scale_b", DataType::f32, Covers::column, 3)};
  }
  if (terms.beta != 0) options.c = input("c", call.output, Covers::element, 7);
  if (terms.in_place && !d.geometry().empty()) move_c_into_d();
  if (terms.bias != Covers::nothing) options.bias = input("bias", call.output, terms.bias, 7);
  if (terms.pre_activation) options.pre_activation = add("pre_activation", call.output, Covers::element).view();
  if (terms.expression) {
    options.epilogue = {"x * gain + row % 13 - 2 * (col % 11) + 3 * batch",
                        {{"gain", input("gain", DataType::f32, Covers::row, 2)}}};
  }
  if (terms.bias_gradient && call.pass == Pass::weight_gradient)
    options.bias_gradient = add("bias_gradient", DataType::f32, Covers::column).view();
  if (terms.amax) options.amax = static_cast<float*>(input("amax", DataType::f32, Covers::all, 0).data);
}

Matrix& ConvTrial::add(const std::string& name, DataType type, Covers covers) {
  const auto spans = [&](Covers line) { return covers == line || covers == Covers::element; };
  const bool by_columns =
      covers == Covers::element ? (call.pass == Pass::weight_gradient) != call.terms.crosswise : covers == Covers::row;
  const conv::detail::Problem whole = problem();
  return terms_
      .try_emplace(name, *device_,
                   padded({type, by_columns ? Order::column_major : Order::row_major},
                          spans(Covers::row) ? static_cast<int>(whole.rows()) : 1,
                          spans(Covers::column) ? static_cast<int>(whole.cols()) : 1))
      .first->second;
}

void ConvTrial::move_c_into_d() {
  const Matrix& c = terms_.at("c");
  const TensorGeometry& shape = d.geometry();
  const bool filters = call.pass == Pass::weight_gradient;
  d.fill([&](int64_t image, int64_t pixel, int64_t channel) {
    return filters ? c.get((pixel * shape.channels) + channel, image)
                   : c.get((image * shape.pixels()) + pixel, channel);
  });
  AnyView matrix;
  if (!detail::as_matrix(d.view(), filters, matrix)) throw std::invalid_argument("d is no matrix, so it cannot be C");
  options.c = matrix;
}

const Matrix* ConvTrial::find(const std::string& name) const {
  const auto found = terms_.find(name);
  return found == terms_.end() ? nullptr : &found->second;
}

Status ConvTrial::run(const conv::detail::Problem& other) const {
  if (call.plan) return runtime::run<runtime::Convolve>(other, *call.plan);
  return convolve(other.pass, other.a, other.b, other.d, other.convolution, other.options);
}

testing::Outputs ConvTrial::expected() const {
  testing::Formula formula{.alpha = options.alpha.real(),
                           .scale_a = {find("scale_a")},
                           .scale_b = {find("scale_b")},
                           .beta = options.beta.real(),
                           .c = find("c"),
                           .bias = find("bias"),
                           .activation = options.activation,
                           .clamp = options.clamp,
                           .scale_d = options.scale_d.real(),
                           .precision = call.precision,
                           .exact_sums = true};
  if (const Matrix* const gain = find("gain")) {
    formula.finish = [gain](double x, int64_t row, int64_t col, int64_t batch) {
      return (x * gain->get(row, 0)) + static_cast<double>((row % 13) - (2 * (col % 11)) + (3 * batch));
    };
  }
  return testing::reference_convolution(call.pass, a, b, d, call.shape.convolution, formula);
}

namespace {

testing::Reference channel_sums(const testing::GuardedTensor& dy) {
  const TensorGeometry& shape = dy.geometry();
  testing::Reference sums(shape.channels);
  for (int64_t row = 0; row < shape.count * shape.pixels(); ++row) {
    for (int64_t channel = 0; channel < shape.channels; ++channel)
      sums[channel].value += dy.get(row / shape.pixels(), row % shape.pixels(), channel);
  }
  return sums;
}

}  // namespace

Status ConvTrial::check(const testing::Outputs& outputs) {
  const auto compare = [&](auto& output, const testing::Reference& reference) {
    return options.activation <= Activation::relu ? testing::check_exact(output, reference)
                                                  : testing::check_close(output, reference);
  };
  KUKRI_TRY(compare(d, outputs.d));
  for (auto& [name, matrix] : terms_) {
    const Status status = name == "amax"             ? compare(matrix, {outputs.amax})
                          : name == "bias_gradient"  ? testing::check_exact(matrix, channel_sums(b))
                          : name == "pre_activation" ? compare(matrix, outputs.pre_activation)
                                                     : matrix.check_unchanged();
    if (!status.ok()) return Status::error(status.code(), "in %s: %s", name.c_str(), status.message());
  }
  KUKRI_TRY(a.check_unchanged());
  return b.check_unchanged();
}

Status ConvTrial::verify() {
  const testing::Outputs outputs = expected();
  KUKRI_TRY(run());
  return check(outputs);
}

}  // namespace kukri::test
