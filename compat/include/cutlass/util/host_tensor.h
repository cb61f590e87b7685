// A matrix on the host, with a twin on the device.
#pragma once

#include <cutlass/tensor_view.h>
#include <cutlass/util/device_memory.h>

#include <algorithm>
#include <vector>

namespace cutlass {

/// The host's elements start as zeros and the device's uninitialised. Only sync_host() and sync_device() copy them.
template <class Element_, class Layout_>
class HostTensor {
 public:
  using Element = Element_;
  using Layout = Layout_;
  using Index = typename Layout::Index;
  using LongIndex = typename Layout::LongIndex;
  using TensorCoord = typename Layout::TensorCoord;
  using Stride = typename Layout::Stride;
  using TensorRef = cutlass::TensorRef<Element, Layout>;
  using ConstTensorRef = cutlass::TensorRef<const Element, Layout>;
  using TensorView = cutlass::TensorView<Element, Layout>;
  using ConstTensorView = cutlass::TensorView<const Element, Layout>;
  using Reference = Element&;
  using ConstReference = const Element&;
  static constexpr int kRank = Layout::kRank;

  HostTensor() = default;
  HostTensor(const TensorCoord& extent, bool device_backed = true) { reset(extent, device_backed); }
  HostTensor(const TensorCoord& extent, const Layout& layout, bool device_backed = true) {
    reset(extent, layout, device_backed);
  }

  /// Frees the elements, and allocates new ones for any extents.
  void reset() { *this = {}; }
  void reset(const TensorCoord& extent, bool device_backed = true) {
    reset(extent, Layout::packed(extent), device_backed);
  }
  void reset(const TensorCoord& extent, const Layout& layout, bool device_backed = true) {
    const std::size_t count = count_elements(extent, layout);
    reset();
    reserve(count, device_backed);
    resize(extent, layout, device_backed);
  }

  /// Keeps the elements where they lie if there is room for the new extents.
  void resize(const TensorCoord& extent, bool device_backed = true) {
    resize(extent, Layout::packed(extent), device_backed);
  }
  void resize(const TensorCoord& extent, const Layout& layout, bool device_backed = true) {
    reserve(count_elements(extent, layout), device_backed);
    extent_ = extent;
    layout_ = layout;
  }

  /// Makes room for at least `count` elements. The device's are lost if that takes more.
  void reserve(std::size_t count, bool device_backed = true) {
    if (count > host_.size()) host_.resize(count);
    if ((device_backed || this->device_backed()) && device_.size() < host_.size()) device_.reset(host_.size());
  }

  /// The elements that the extents span under the layout, with its gaps.
  std::size_t size() const { return layout_.capacity(extent_); }
  /// The elements that are allocated.
  LongIndex capacity() const { return static_cast<LongIndex>(host_.size()); }
  bool device_backed() const { return device_.get() != nullptr; }

  TensorCoord extent() const { return extent_; }
  TensorCoord& extent() { return extent_; }
  Layout layout() const { return layout_; }
  Layout& layout() { return layout_; }
  Stride stride() const { return layout_.stride(); }
  Stride& stride() { return layout_.stride(); }
  LongIndex stride(int i) const { return layout_.stride()[i]; }
  LongIndex& stride(int i) { return layout_.stride()[i]; }
  LongIndex offset(const TensorCoord& coord) const { return layout_(coord); }

  Reference at(const TensorCoord& coord) { return host_[offset(coord)]; }
  ConstReference at(const TensorCoord& coord) const { return host_[offset(coord)]; }

  Element* host_data() { return host_.data(); }
  const Element* host_data() const { return host_.data(); }
  Reference host_data(LongIndex i) { return host_[i]; }
  ConstReference host_data(LongIndex i) const { return host_[i]; }
  Element* device_data() { return device_.get(); }
  const Element* device_data() const { return device_.get(); }

  // Each may start some elements in.
  TensorRef host_ref(LongIndex start = 0) { return {host_data() + start, layout_}; }
  ConstTensorRef host_ref(LongIndex start = 0) const { return {host_data() + start, layout_}; }
  TensorRef device_ref(LongIndex start = 0) { return {device_data() + start, layout_}; }
  ConstTensorRef device_ref(LongIndex start = 0) const { return {device_data() + start, layout_}; }
  TensorView host_view(LongIndex start = 0) { return {host_ref(start), extent_}; }
  ConstTensorView host_view(LongIndex start = 0) const { return {host_ref(start), extent_}; }
  TensorView device_view(LongIndex start = 0) { return {device_ref(start), extent_}; }
  ConstTensorView device_view(LongIndex start = 0) const { return {device_ref(start), extent_}; }

  void sync_host() { device_.copy_to_host(host_data()); }
  void sync_device() { device_.copy_from_host(host_data()); }

 private:
  static std::size_t count_elements(const TensorCoord& extent, const Layout& layout) {
    if (TensorCoord() <= extent && Stride() <= layout.stride()) return layout.capacity(extent);
    throw std::invalid_argument("a HostTensor's extents and leading dimension must not be negative");
  }

  TensorCoord extent_;
  Layout layout_;
  std::vector<Element> host_;
  DeviceAllocation<Element> device_;  ///< As many as the host has, or none.
};

}  // namespace cutlass
