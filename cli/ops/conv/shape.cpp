#include "cli/ops/conv/shape.hpp"

namespace kukri::cli {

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
