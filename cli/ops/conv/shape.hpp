// A convolution to measure: its sizes, its arrays, and the words for it.
#pragma once

#include <array>

#include "cli/ops/gemm/operands.hpp"
#include "runtime/ops/conv/convolve.hpp"

namespace kukri::cli {

/// Along D, H and W. An axis that a convolution lacks comes first, and has 0 for padding and otherwise 1.
using Axes = std::array<int64_t, 3>;

/// The last few, as the library takes them.
inline PerAxis per_axis(const Axes& axes, int dimensions) { return PerAxis::of(&axes.at(3 - dimensions), dimensions); }

inline double product_of(const Axes& axes) { return 1.0 * axes[0] * axes[1] * axes[2]; }

/// The extents of x, w or y.
struct Extents {
  int64_t count;
  int64_t channels;
  Axes size;
};

/// All three tensors are packed, and in the same layout.
struct ConvShape {
  int dimensions = 2;
  Pass pass = Pass::forward;
  int images = 1;
  int channels = 1;  ///< Of x, in all groups.
  int filters = 1;
  int groups = 1;
  Axes size{1, 1, 1};  ///< Of x.
  Axes filter_size{1, 1, 1};
  Axes stride{1, 1, 1};
  Axes padding{};
  Axes padding_after{};
  Axes dilation{1, 1, 1};
  bool channels_first = false;
  /// The types, the precision and the epilogue. Its K is depth(), so it gives the inputs' values and the tolerance.
  GemmShape implicit_gemm{};

  /// Adds the fields. Throws if they disagree, or if a tensor is larger than the library takes.
  void read(Fields& fields);

  /// Seen as having this many dimensions, which is at least its own.
  [[nodiscard]] Convolution convolution(int seen) const;

  [[nodiscard]] Extents x() const { return {images, channels, size}; }
  [[nodiscard]] Extents w() const { return {filters, channels / groups, filter_size}; }
  [[nodiscard]] Extents y() const;

  /// The pass's inputs and its output. See Pass.
  [[nodiscard]] Extents a() const { return pass == Pass::data_gradient ? y() : x(); }
  [[nodiscard]] Extents b() const { return pass == Pass::weight_gradient ? y() : w(); }
  [[nodiscard]] Extents d() const;

  /// The most products in one element of d.
  [[nodiscard]] double depth() const;
  /// Those of the forward pass, padding included, which count for the gradients too.
  [[nodiscard]] double products() const;
};

/// Such as `forward 128x56x56 64>64 3x3 bf16`, followed by whatever differs from the defaults.
std::string label(const ConvShape& shape);

/// `workspace_bytes` is what kukri needs.
Arrays arrays_of(const ConvShape& shape, size_t workspace_bytes = 0);

/// One of a convolution's tensors, seen as having this many spatial dimensions.
TensorGeometry geometry_of(const ConvShape& shape, const Extents& extents, int dimensions);

/// The arguments of one call in the rotation. It is seen as having `dimensions` spatial ones, if that is more.
runtime::Convolve::Problem problem_of(const ConvShape& shape, const Operands& operands, int call, cudaStream_t stream,
                                      int dimensions = 0);

/// The same with placeholder addresses. Throws if there is no such convolution to measure.
runtime::Convolve::Problem problem_of(const ConvShape& shape);

}  // namespace kukri::cli
