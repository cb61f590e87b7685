// Arrays as the tensors of a convolution.
#pragma once

#include <kukri/core/tensor.hpp>

#include "python/src/common/array.hpp"
#include "python/src/common/errors.hpp"

namespace kukri::python {

/// With so many spatial dimensions. An array without a batch axis is one image.
inline AnyTensor images_of(const Array& array, int dimensions) {
  if (array.rank() != dimensions + 1 && array.rank() != dimensions + 2) {
    fail(PyExc_ValueError, "%s has the shape %s: it needs channels and %d spatial dimensions", array.name,
         array.shape.text().c_str(), dimensions);
  }
  TensorGeometry geometry{.dimensions = dimensions,
                          .count = array.shape.from_end(dimensions + 1),
                          .channels = array.shape.from_end(dimensions),
                          .channel_stride = array.strides.from_end(dimensions)};
  for (int axis = 0; axis < dimensions; ++axis) {
    geometry.size[axis] = array.shape.from_end(dimensions - 1 - axis);
    geometry.stride[axis] = array.strides.from_end(dimensions - 1 - axis);
  }
  geometry.count_stride = array.strides.from_end(dimensions + 1, geometry.channels * geometry.pixels());
  return {array.data, array.type, geometry};
}

}  // namespace kukri::python
