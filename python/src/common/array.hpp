// An array of any framework, as the extension sees it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include <kukri/core/element.hpp>

namespace kukri::python {

/// Extents or strides. A call allocates nothing for them.
class Axes {
 public:
  static constexpr int kMax = 16;

  Axes() = default;
  Axes(std::initializer_list<int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const int64_t* begin() const { return values_; }
  [[nodiscard]] const int64_t* end() const { return values_ + size_; }
  int64_t& operator[](int axis) { return values_[axis]; }
  int64_t operator[](int axis) const { return values_[axis]; }
  /// The last is 0. An axis that there is not gives `missing`.
  [[nodiscard]] int64_t from_end(int place, int64_t missing = 1) const {
    return place < size_ ? values_[size_ - 1 - place] : missing;
  }

  void push_back(int64_t value) { values_[size_++] = value; }
  void erase(int axis) {
    std::copy(values_ + axis + 1, values_ + size_, values_ + axis);
    --size_;
  }
  /// The others keep their order.
  void move(int from, int to) {
    for (; from < to; ++from) std::swap(values_[from], values_[from + 1]);
    for (; from > to; --from) std::swap(values_[from], values_[from - 1]);
  }

  [[nodiscard]] int64_t product() const {
    uint64_t product = 1;
    for (const int64_t value : *this) product *= value;
    return static_cast<int64_t>(product);
  }
  bool operator==(const Axes& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

  /// As Python prints a tuple.
  [[nodiscard]] std::string text() const {
    std::string text = "(";
    for (int axis = 0; axis < size_; ++axis) text += (axis > 0 ? ", " : "") + std::to_string(values_[axis]);
    return text + (size_ == 1 ? ",)" : ")");
  }

 private:
  int size_ = 0;
  int64_t values_[kMax];
};

inline Axes packed_strides(const Axes& shape) {
  Axes strides = shape;
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

/// With one axis moved to the end in memory.
inline Axes packed_strides(Axes shape, int innermost) {
  shape.move(innermost, shape.size() - 1);
  Axes strides = packed_strides(shape);
  strides.move(shape.size() - 1, innermost);
  return strides;
}

/// In place of a GPU's number.
inline constexpr int kHost = -1;

/// It owns nothing.
struct Array {
  const char* name = "";  ///< The argument's, for messages.
  void* data = nullptr;
  DataType type = DataType::f32;
  Axes shape;
  Axes strides;  ///< In elements.
  int device = kHost;
  bool conjugate = false;
  bool writable = true;

  [[nodiscard]] int rank() const { return shape.size(); }
};

inline bool is_contiguous(const Array& array) {
  const Axes packed = packed_strides(array.shape);
  for (int axis = 0; axis < array.rank(); ++axis) {
    if (array.shape[axis] > 1 && array.strides[axis] != packed[axis]) return array.shape.product() == 0;
  }
  return true;
}

/// What NumPy, CuPy, JAX and PyTorch all call the types, in the order of DataType.
inline constexpr const char* kDtypeNames[] = {"float16",       "bfloat16",    "float32",   "float64",
                                              "float8_e4m3fn", "float8_e5m2", "int8",      "uint8",
                                              "int32",         "complex64",   "complex128"};

inline const char* dtype_name(DataType type) { return kDtypeNames[static_cast<int>(type)]; }

}  // namespace kukri::python
