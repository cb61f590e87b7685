// A TensorRef with extents.
#pragma once

#include <cutlass/tensor_ref.h>

namespace cutlass {

template <class Element_, class Layout_>
class TensorView : public TensorRef<Element_, Layout_> {
 public:
  using Element = Element_;
  using Layout = Layout_;
  using Base = cutlass::TensorRef<Element, Layout>;
  using TensorRef = Base;
  using TensorCoord = typename Layout::TensorCoord;
  using ConstTensorView = TensorView<const Element, Layout>;

  TensorView() = default;
  CUTLASS_HOST_DEVICE TensorView(Element* pointer, const Layout& layout, const TensorCoord& extent)
      : Base(pointer, layout), extent_(extent) {}
  CUTLASS_HOST_DEVICE TensorView(const Base& ref, const TensorCoord& extent) : Base(ref), extent_(extent) {}
  template <class Mutable>
    requires std::is_same_v<const Mutable, Element>
  CUTLASS_HOST_DEVICE TensorView(const TensorView<Mutable, Layout>& other) : Base(other), extent_(other.extent()) {}

  CUTLASS_HOST_DEVICE const TensorCoord& extent() const { return extent_; }
  CUTLASS_HOST_DEVICE typename Layout::Index extent(int i) const { return extent_[i]; }
  /// The elements inside the extents.
  CUTLASS_HOST_DEVICE typename Layout::LongIndex size() const { return extent_.product(); }
  /// Those, and the gaps that the layout leaves.
  CUTLASS_HOST_DEVICE std::size_t capacity() const { return this->layout().capacity(extent_); }
  CUTLASS_HOST_DEVICE bool contains(const TensorCoord& coord) const {
    return TensorCoord() <= coord && coord < extent_;
  }

  CUTLASS_HOST_DEVICE Base ref() const { return *this; }
  CUTLASS_HOST_DEVICE ConstTensorView const_view() const { return {this->const_ref(), extent_}; }
  /// The part that starts at `origin`, cut short at this view's edges.
  CUTLASS_HOST_DEVICE TensorView subview(TensorCoord extent, const TensorCoord& origin = TensorCoord()) const {
    extent.clamp(extent_ - origin);
    return {ref() + origin, extent};
  }

 private:
  TensorCoord extent_;
};

}  // namespace cutlass
