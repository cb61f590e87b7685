// Two walks through all the arguments of a call, by their KUKRI_FIELDS: for its plan's key, and to stand in for memory.
#pragma once

#include <stdexcept>
#include <string_view>

#include <kukri/core/tensor.hpp>
#include <kukri/host/options.hpp>

#include "runtime/support/fields.hpp"

namespace kukri::runtime {

/// All that a plan may depend on: sizes, strides, types, alignments, choices, and which arguments there are. It leaves
/// out addresses and real numbers, which only kernels see.
class PlanKey {
 public:
  template <class... Values>
  explicit PlanKey(const Values&... values) {
    (add(values), ...);
  }

  [[nodiscard]] std::string_view bytes() const { return {bytes_, size_}; }

 private:
  static constexpr uintptr_t kAlignment = 256;
  static constexpr size_t kMostBytes = 10;  ///< Of one number.

  /// Each in as few bytes as it needs.
  template <class... Numbers>
  void add_numbers(Numbers... numbers) {
    if (size_ + (kMostBytes * sizeof...(numbers)) > sizeof bytes_)
      throw std::length_error("a call has too many arguments for its plan's key");
    char* end = bytes_ + size_;
    for (uint64_t number : {static_cast<uint64_t>(numbers)...}) {
      for (; number >= 0x80; number >>= 7) *end++ = static_cast<char>(0x80 | number);
      *end++ = static_cast<char>(number);
    }
    size_ = end - bytes_;
  }

  template <class T>
  void add(const T& value) {
    if constexpr (std::is_array_v<T>) {
      for (const auto& each : value) add(each);
    } else if constexpr (std::is_class_v<T>) {
      for_each_value(value, [this](const auto& field) { this->add(field); });
    } else if constexpr (std::is_pointer_v<T>) {
      add_numbers(value != nullptr);
    } else if constexpr (!std::is_floating_point_v<T>) {
      add_numbers(value);
    }
  }
  template <class Void>
  void add(const ErasedView<Void>& view) {
    if (!view.present()) return add_numbers(0);
    add_numbers(1 + static_cast<int>(view.type), view.rows, view.cols, view.row_stride, view.col_stride,
                view.batch_count, view.batch_stride, (view.conjugate ? 1 : 0) + (view.pointers != nullptr ? 2 : 0),
                (reinterpret_cast<uintptr_t>(view.data) + view.start) % kAlignment);
  }
  template <class Void>
  void add(const ErasedTensor<Void>& tensor) {
    add_numbers(tensor.type, tensor.dimensions, tensor.count, tensor.channels, tensor.count_stride,
                tensor.channel_stride, reinterpret_cast<uintptr_t>(tensor.data) % kAlignment);
    for (int axis = 0; axis < tensor.dimensions; ++axis) add_numbers(tensor.size[axis], tensor.stride[axis]);
  }
  void add(const Scalar& scalar) {
    add_numbers(scalar.on_device() ? 3 + static_cast<int>(scalar.view().type)
                                   : (scalar.is(0) ? 0 : (scalar.is(1) ? 1 : 2)));
  }
  void add(const char* text) { add_numbers(text != nullptr ? std::hash<std::string_view>{}(text) : 0); }
  void add(const PerAxis& axes) { add_numbers(axes[0] + 1, axes[1] + 1, axes[2] + 1); }
  void add(const Expression& expression) {
    if (expression.text == nullptr) return add_numbers(0);
    for_each_value(expression, [this](const auto& field) { this->add(field); });
  }
  void add(const Clamp& clamp) { add_numbers(clamp.limits()); }
  void add(const Packing& packing) {
    add(packing.format);
    add_numbers(packing.version, packing.permutation != nullptr, packing.scale_beyond_f16 != 0);
  }
  void add(const Workspace& /*workspace*/) {}
  void add(cudaStream_t /*stream*/) {}

  size_t size_ = 0;
  char bytes_[2048];
};

/// Gives each argument that lacks its memory an aligned address, far from the others and from any real one.
class Placeholders {
 public:
  template <class T>
  void give(T& value) {
    if constexpr (std::is_array_v<T>) {
      for (auto& each : value) give(each);
    } else if constexpr (HasFields<T>) {
      for_each_value(value, [this](auto& field) { this->give(field); });
    }
  }
  template <class Void>
  void give(ErasedView<Void>& view) {
    if (view.present()) place(view.data);
  }
  template <class Void>
  void give(ErasedTensor<Void>& tensor) {
    place(tensor.data);
  }
  void give(Scalar& scalar) {
    if (!scalar.on_device()) return;
    AnyConstView view = scalar.view();
    place(view.data);
    scalar = {view.data, view.type};
  }
  void give(Groups& groups) {
    if (groups.kind != Grouping::none) place(groups.sizes);
  }

 private:
  template <class T>
  void place(T*& data) {
    if (data == nullptr) data = reinterpret_cast<T*>(++count_ << 58);
  }

  uintptr_t count_ = 8;  ///< The lower ones are for the operations' and the fronts' own.
};

template <class Problem>
Problem with_placeholders(Problem problem) {
  Placeholders().give(problem);
  return problem;
}

}  // namespace kukri::runtime
