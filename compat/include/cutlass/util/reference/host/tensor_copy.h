// A copy between views in host memory.
#pragma once

#include <cutlass/detail/for_each_coord.h>
#include <cutlass/tensor_view.h>

namespace cutlass::reference::host {

/// It casts the elements that lie inside both views, and leaves the others alone.
template <class To, class ToLayout, class From, class FromLayout>
void TensorCopy(const TensorView<To, ToLayout>& to, const TensorView<From, FromLayout>& from) {
  detail::for_each_coord<ToLayout>(from.subview(to.extent()).extent(),
                                   [&](const MatrixCoord& at) { to.at(at) = static_cast<To>(from.at(at)); });
}

}  // namespace cutlass::reference::host
