// A layer's tensors as matrices, and the numbers of tokens for which its kernels are chosen.
#pragma once

#include <optional>
#include <vector>

#include "python/src/common/torch.hpp"

namespace kukri::python {

/// With its leading axes as one, if it is then a row-major matrix whose rows are as aligned as packed ones.
inline std::optional<AnyView> as_rows(const Array& array) {
  const int64_t cols = array.shape.from_end(0);
  int64_t rows = 1;
  int64_t pitch = cols;
  for (int axis = array.rank() - 2; axis >= 0; rows *= array.shape[axis--]) {
    if (array.shape[axis] == 1) continue;
    if (rows == 1) pitch = array.strides[axis];
    if (array.strides[axis] != rows * pitch) return {};
  }
  const bool lines = pitch == cols || (pitch > cols && pitch % 8 == 0);
  if (!lines || (cols > 1 && array.strides.from_end(0) != 1)) return {};
  return AnyView(array.data, array.type, {rows, cols, pitch, 1});
}

struct Reading {
  nb::object owner;
  Array array;
  AnyView rows;

  /// False for what is not a dense tensor that kukri can read, and has work to do on.
  bool read(const Torch& torch, nb::handle object, bool may_copy = true) {
    if (!torch.try_read_floats(object, array) || array.rank() == 0) return false;
    owner = nb::borrow(object);
    const std::optional<AnyView> found = as_rows(array);
    if (found) rows = *found;
    return found ? rows.rows <= kMaxExtent : may_copy && read(torch, object.attr("contiguous")(), false);
  }

  /// For a matrix of each group. It makes no copy.
  bool read_groups(const Torch& torch, nb::handle object) {
    if (!torch.try_read_floats(object, array) || array.rank() != 3 || array.strides[2] != 1) return false;
    owner = nb::borrow(object);
    const Axes& shape = array.shape;
    rows = AnyView(array.data, array.type, {shape[1], shape[2], array.strides[1], 1, shape[0], array.strides[0]});
    return true;
  }
};

/// They are a quarter apart, and most of them fill no tile. Under `sparse_below` there are only a few.
inline std::vector<int64_t> sampled_tokens(int64_t sparse_below = 0) {
  std::vector<int64_t> counts;
  for (int64_t tokens = 1; tokens <= 1 << 16; tokens += 1 + (tokens < sparse_below ? 2 * tokens : tokens / 4))
    counts.push_back(tokens);
  return counts;
}

}  // namespace kukri::python
