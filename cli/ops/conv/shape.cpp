#include "cli/ops/conv/shape.hpp"

namespace kukri::cli {
namespace {

constexpr Name<bool> kLayouts[] = {{"channels_last", false}, {"channels_first", true}, {"nhwc", false}, {"nchw", true}};

/// One number for all axes, or one for each, joined by `x`. `least` is also what an axis that is not there holds.
Axes parse_axes(const std::string& word, int dimensions, int least) {
  const std::vector<std::string> numbers = split(word, 'x');
  if (numbers.size() != 1 && std::ssize(numbers) != dimensions) {
    fail("'{}' has {} numbers: conv{}d takes one{}", word, numbers.size(), dimensions,
         dimensions == 1 ? "" : fmt::format(", or {} joined by x", dimensions));
  }
  Axes axes{least, least, least};
  for (int axis = 0; axis < dimensions; ++axis) {
    axes.at(3 - dimensions + axis) = parse_integer(numbers[axis % numbers.size()], least);
  }
  return axes;
}

std::string text_of_axes(const Axes& axes, int dimensions) {
  return fmt::to_string(fmt::join(axes.end() - dimensions, axes.end(), "x"));
}

/// What keeps an image's size, for an odd filter and a stride of 1.
Axes usual_padding(const ConvShape& shape) {
  Axes padding{};
  for (int axis = 0; axis < 3; ++axis) padding[axis] = shape.filter_size[axis] / 2 * shape.dilation[axis];
  return padding;
}

void require_extent(const char* what, double count) {
  if (count > kMaxExtent) fail("{:.0f} {} are more than the {} that a convolution takes", count, what, kMaxExtent);
}

Epilogue parse_conv_epilogue(const std::string& word) {
  const Epilogue epilogue = parse_epilogue(word);
  if (!epilogue.residual && !is_gated(epilogue.activation)) return epilogue;
  fail("'{}' is not for convolutions, which are timed with a bias and an activation that is not gated", word);
}

void read_types(Fields& fields, GemmShape& product) {
  fields.add_custom(
      {"dtype", "TYPE,...", "Of the inputs: f16, bf16, f32, or tf32 or f32x3 for f32 with that precision (bf16)"},
      [&](const std::string& word) { std::tie(product.a.type, product.b.type, product.precision) = parse_dtype(word); },
      [&] { return name_of(product.a.type); });
  add_precision(fields, product.precision);
  product.d.type = usual_output(product);
  fields.add({"output", "TYPE,...", "a TYPE", Column::optional, "--D"}, product.d.type);
  fields.add({"epilogue", "NAME,..."}, product.epilogue, parse_conv_epilogue);
}

}  // namespace

void ConvShape::read(Fields& fields) {
  dimensions = parse_integer(fields.operation.substr(4, 1));  // As in conv2d.
  const auto add_axes = [&](const Field& field, Axes& axes, int least) {
    return fields.add_custom(
        field, [&](const std::string& word) { axes = parse_axes(word, dimensions, least); },
        [this, &axes] { return text_of_axes(axes, dimensions); });
  };
  const bool small = fields.given.emulated;
  images = small ? 2 : 32;
  channels = small ? 64 : 128;
  size = parse_axes(small ? "10" : "28", dimensions, 1);
  filter_size = parse_axes("3", dimensions, 1);

  fields.add({.name = "pass",
              .value = "NAME,...",
              .help = "forward, data_gradient or weight_gradient (forward; all that a case file has)",
              .each = runtime::enumerator_names<Pass>()},
             pass);
  fields.add({"images", "LIST", "Images in the batch (32; 2 on the emulator)", Column::required}, images);
  fields.add({"channels", "LIST", "Channels of x, in all groups (128; 64)", Column::required}, channels);
  add_axes({"size", "AXES,...", "Pixels of x. AXES is a number for all axes, a range of those, or like 56x48 (28; 10)",
            Column::required},
           size, 1);
  filters = channels;
  fields.add({"filters", "LIST", "Filters, which are the channels of y (as --channels)", Column::required}, filters);
  add_axes({"filter_size", "AXES,...", "Taps of a filter (3)", Column::required}, filter_size, 1);
  add_axes({"stride", "AXES,...", "(1)"}, stride, 1);
  const bool has_padding =
      add_axes({"padding", "AXES,...", "Zeros ahead of each axis (half the filter, rounded down, times the dilation)"},
               padding, 0);
  const bool has_after =
      add_axes({"padding_after", "AXES,...", "Zeros after each axis (as --padding)"}, padding_after, 0);
  add_axes({"dilation", "AXES,...", "(1)"}, dilation, 1);
  fields.add({"groups", "LIST"}, groups);
  fields.add_custom(
      {"layout", "NAME,...", "channels_last or channels_first, for all three tensors (channels_last)"},
      [&](const std::string& word) { channels_first = value_named(kLayouts, word); },
      [this] { return name_in(kLayouts, channels_first); });
  read_types(fields, implicit_gemm);

  if (!has_padding) padding = usual_padding(*this);
  if (!has_after) padding_after = padding;
  require_extent("pixels of x", images * product_of(size));
  require_extent("elements of a filter", 1.0 * w().channels * product_of(filter_size));
  require_extent("taps", product_of(filter_size));
  require_extent("pixels of y", images * product_of(y().size));
  implicit_gemm.k = static_cast<int>(std::clamp<double>(depth(), 1, kMaxExtent));
}

std::string label(const ConvShape& shape) {
  const GemmShape& product = shape.implicit_gemm;
  const ConvShape usual;
  std::string text =
      fmt::format("{} {}x{} {}>{} {} {}", name_of(shape.pass), shape.images, text_of_axes(shape.size, shape.dimensions),
                  shape.channels, shape.filters, text_of_axes(shape.filter_size, shape.dimensions),
                  label_of_types(product.a.type, product.b.type, product.precision));
  const auto add = [&](const char* name, const Axes& axes, const Axes& unless) {
    if (axes != unless) text += fmt::format(" {}={}", name, text_of_axes(axes, shape.dimensions));
  };
  add("stride", shape.stride, usual.stride);
  add("padding", shape.padding, usual_padding(shape));
  add("padding_after", shape.padding_after, shape.padding);
  add("dilation", shape.dilation, usual.dilation);
  if (shape.groups != 1) text += fmt::format(" groups={}", shape.groups);
  if (shape.channels_first) text += " channels_first";
  if (product.d.type != product.a.type) text += fmt::format(" D={}", name_of(product.d.type));
  if (product.epilogue != Epilogue{}) text += " " + label(product.epilogue);
  return text;
}

Convolution ConvShape::convolution(int seen) const {
  return {per_axis(stride, seen), per_axis(padding, seen), per_axis(padding_after, seen), per_axis(dilation, seen),
          groups};
}

Extents ConvShape::y() const {
  Extents extents{images, filters, {}};
  for (int axis = 0; axis < 3; ++axis) {
    extents.size[axis] = convolution(3).output_size(axis, size[axis], filter_size[axis]);
  }
  return extents;
}

Extents ConvShape::d() const {
  if (pass == Pass::forward) return y();
  return pass == Pass::data_gradient ? x() : w();
}

double ConvShape::depth() const {
  if (pass == Pass::weight_gradient) return images * product_of(y().size);
  return product_of(filter_size) * (pass == Pass::forward ? channels : filters) / groups;
}

double ConvShape::products() const {
  return images * product_of(y().size) * filters * product_of(filter_size) * channels / groups;
}

Arrays arrays_of(const ConvShape& shape, size_t workspace_bytes) {
  constexpr size_t kCudnnWorkspaceBytes = size_t{1} << 30;
  // A matrix for each image or filter, with a row for each pixel and a column for each channel.
  const auto tensor = [&](DataType type, const Extents& extents) {
    return testing::MatrixLayout{.type = type,
                                 .rows = static_cast<int64_t>(product_of(extents.size)),
                                 .cols = extents.channels,
                                 .order = shape.channels_first ? Order::column_major : Order::row_major,
                                 .batch_count = extents.count};
  };
  const GemmShape& product = shape.implicit_gemm;
  const Values values = values_of(product);
  std::vector<Input> inputs{{&Operands::a, tensor(product.a.type, shape.a()), values.a, true},
                            {&Operands::b, tensor(product.b.type, shape.b()), values.b, true}};
  const int cols = shape.pass == Pass::data_gradient ? shape.channels : shape.filters;
  if (product.epilogue.bias) inputs.push_back({&Operands::bias, {bias_type(product), 1, cols}, values.bias, false});
  return {inputs, tensor(product.d.type, shape.d()), tensor(DataType::f64, shape.d()),
          static_cast<double>(std::max(kCudnnWorkspaceBytes, workspace_bytes))};
}

TensorGeometry geometry_of(const ConvShape& shape, const Extents& extents, int dimensions) {
  const PerAxis size = per_axis(extents.size, dimensions);
  return shape.channels_first ? channels_first<void>(nullptr, extents.count, extents.channels, size)
                              : channels_last<void>(nullptr, extents.count, size, extents.channels);
}

runtime::Convolve::Problem problem_of(const ConvShape& shape, const Operands& operands, int call, cudaStream_t stream,
                                      int dimensions) {
  const int seen = std::max(dimensions, shape.dimensions);
  const auto tensor = [&](const RotatingBuffer& buffer, const Extents& extents) {
    return AnyTensor(buffer.at(call).data, buffer.first.type, geometry_of(shape, extents, seen));
  };
  return {shape.pass,
          tensor(operands.a, shape.a()),
          tensor(operands.b, shape.b()),
          tensor(operands.d, shape.d()),
          shape.convolution(seen),
          {.bias = operands.bias.first,
           .activation = shape.implicit_gemm.epilogue.activation,
           .precision = shape.implicit_gemm.precision,
           .workspace = operands.workspace,
           .stream = stream}};
}

runtime::Convolve::Problem problem_of(const ConvShape& shape) {
  if (shape.channels % shape.groups != 0 || shape.filters % shape.groups != 0) {
    fail("{} groups do not divide both the {} channels and the {} filters", shape.groups, shape.channels,
         shape.filters);
  }
  if (product_of(shape.y().size) <= 0) fail("the filter is longer than the image with its padding, so y has no pixels");
  return problem_of(shape, placeholders_for(arrays_of(shape)), 0, nullptr);
}

}  // namespace kukri::cli
