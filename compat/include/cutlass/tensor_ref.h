// A pointer and a layout.
#pragma once

#include <cutlass/layout/matrix.h>
#include <cutlass/numeric_types.h>
#include <cutlass/platform/platform.h>

namespace cutlass {

template <class Element_, class Layout_>
class TensorRef {
 public:
  using Element = Element_;
  using Layout = Layout_;
  using Reference = Element&;
  using Index = typename Layout::Index;
  using LongIndex = typename Layout::LongIndex;
  using TensorCoord = typename Layout::TensorCoord;
  using Stride = typename Layout::Stride;
  using ConstTensorRef = TensorRef<const Element, Layout>;
  using NonConstTensorRef = TensorRef<std::remove_const_t<Element>, Layout>;
  static constexpr int kRank = Layout::kRank;

  TensorRef() = default;
  CUTLASS_HOST_DEVICE TensorRef(Element* pointer, const Layout& layout) : pointer_(pointer), layout_(layout) {}
  template <class Mutable>
    requires std::is_same_v<const Mutable, Element>
  CUTLASS_HOST_DEVICE TensorRef(const TensorRef<Mutable, Layout>& other) : TensorRef(other.data(), other.layout()) {}

  CUTLASS_HOST_DEVICE ConstTensorRef const_ref() const { return {pointer_, layout_}; }
  CUTLASS_HOST_DEVICE NonConstTensorRef non_const_ref() const {
    return {const_cast<std::remove_const_t<Element>*>(pointer_), layout_};
  }

  CUTLASS_HOST_DEVICE void reset(Element* pointer = nullptr) { pointer_ = pointer; }
  CUTLASS_HOST_DEVICE void reset(Element* pointer, const Layout& layout) { *this = {pointer, layout}; }
  CUTLASS_HOST_DEVICE bool good() const { return pointer_ != nullptr; }

  CUTLASS_HOST_DEVICE Element* data() const { return pointer_; }
  CUTLASS_HOST_DEVICE Reference data(LongIndex i) const { return pointer_[i]; }
  CUTLASS_HOST_DEVICE Layout& layout() { return layout_; }
  CUTLASS_HOST_DEVICE Layout layout() const { return layout_; }
  CUTLASS_HOST_DEVICE Stride stride() const { return layout_.stride(); }
  CUTLASS_HOST_DEVICE Stride& stride() { return layout_.stride(); }
  CUTLASS_HOST_DEVICE typename Stride::Index stride(int i) const { return layout_.stride()[i]; }
  CUTLASS_HOST_DEVICE typename Stride::Index& stride(int i) { return layout_.stride()[i]; }

  CUTLASS_HOST_DEVICE LongIndex offset(const TensorCoord& coord) const { return layout_(coord); }
  CUTLASS_HOST_DEVICE Reference at(const TensorCoord& coord) const { return pointer_[layout_(coord)]; }
  CUTLASS_HOST_DEVICE Reference operator[](const TensorCoord& coord) const { return at(coord); }

  CUTLASS_HOST_DEVICE TensorRef& add_pointer_offset(LongIndex elements) {
    pointer_ += elements;
    return *this;
  }
  CUTLASS_HOST_DEVICE TensorRef& add_coord_offset(const TensorCoord& coord) {
    return add_pointer_offset(offset(coord));
  }
  CUTLASS_HOST_DEVICE TensorRef operator+(const TensorCoord& coord) const {
    return {pointer_ + offset(coord), layout_};
  }

 private:
  Element* pointer_ = nullptr;
  Layout layout_{};
};

template <class Element, class Layout>
CUTLASS_HOST_DEVICE TensorRef<Element, Layout> make_TensorRef(Element* pointer, const Layout& layout) {
  return {pointer, layout};
}

}  // namespace cutlass
