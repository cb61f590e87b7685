// From arrays with any number of batch axes to the runtime's views, which have one.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include <kukri/core/view.hpp>

#include "python/src/common/array.hpp"

namespace kukri::python {

/// An array as matrices along the batch axes of a product.
struct Stack {
  AnyView matrix;
  Axes strides;  ///< One for each batch axis: 0 where the matrices are shared.
  /// Whether its rows are the product's. One that is shared by them has a row stride of 0.
  bool has_rows = true;
};

/// Divides the batch axes among the rows of one taller product, the kernel's batch, and a loop of launches.
class Batches {
 public:
  /// It changes the stacks to match. Those that do not lie end to end are never copied: they cost more launches.
  Batches(const Axes& extents, std::span<Stack* const> stacks, bool may_fold_rows)
      : extents_(extents), stacks_(stacks) {
    for (int axis = extents_.size() - 1; axis >= 0; --axis) {
      if (extents_[axis] == 1) erase(axis);
    }
    while (may_fold_rows && extents_.size() > 0 && continues_rows(extents_.size() - 1)) fold(extents_.size() - 1);
    for (int axis = extents_.size() - 2; axis >= 0; --axis) {
      if (!continues_next(axis)) continue;
      extents_[axis + 1] *= extents_[axis];
      erase(axis);
    }
    if (extents_.size() == 0) return;
    const auto longest = static_cast<int>(std::ranges::max_element(extents_) - extents_.begin());
    for (Stack* stack : stacks_) {
      const int64_t stride = stack->strides[longest];
      stack->matrix = stack->matrix.batched(stride == 0 ? 1 : extents_[longest], stride);
    }
    erase(longest);
  }

  [[nodiscard]] int64_t launches() const { return extents_.product(); }

  [[nodiscard]] AnyView view(const Stack& stack, int64_t launch) const {
    AnyView view = stack.matrix;
    for (int axis = extents_.size() - 1; axis >= 0; --axis) {
      view.data = static_cast<char*>(view.data) + (launch % extents_[axis] * stack.strides[axis] * size_of(view.type));
      launch /= extents_[axis];
    }
    return view;
  }

 private:
  [[nodiscard]] bool continues_rows(int axis) const {
    return std::ranges::all_of(stacks_, [&](const Stack* stack) {
      const AnyView& matrix = stack->matrix;
      if (!stack->has_rows) return stack->strides[axis] == 0;
      return matrix.rows * extents_[axis] <= kMaxExtent &&
             (matrix.rows == 1 || stack->strides[axis] == matrix.rows * matrix.row_stride);
    });
  }

  void fold(int axis) {
    for (Stack* stack : stacks_) {
      if (!stack->has_rows) continue;
      if (stack->matrix.rows == 1) stack->matrix.row_stride = stack->strides[axis];
      stack->matrix.rows *= extents_[axis];
    }
    erase(axis);
  }

  [[nodiscard]] bool continues_next(int axis) const {
    return extents_[axis] * extents_[axis + 1] <= kMaxExtent && std::ranges::all_of(stacks_, [&](const Stack* stack) {
             return stack->strides[axis] == extents_[axis + 1] * stack->strides[axis + 1];
           });
  }

  void erase(int axis) {
    extents_.erase(axis);
    for (Stack* stack : stacks_) stack->strides.erase(axis);
  }

  Axes extents_;
  std::span<Stack* const> stacks_;
};

}  // namespace kukri::python
