// Whether arrays share memory. The runtime sees one batch axis at a time, and only the corners of a matrix.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>

#include "python/src/common/array.hpp"
#include "python/src/common/errors.hpp"

namespace kukri::python {

/// The bytes of an array, as its lowest address plus a sum of multiples of strides.
class Footprint {
 public:
  explicit Footprint(const Array& array)
      : array_(array), low_(reinterpret_cast<intptr_t>(array.data)), span_(size_of(array.type) - 1) {
    for (int axis = 0; axis < array.rank(); ++axis) {
      const int64_t reach = (array.shape[axis] - 1) * array.strides[axis] * size_of(array.type);
      low_ += std::min<int64_t>(reach, 0);
      span_ += std::abs(reach);
    }
  }

  /// Exact, so that interleaved slices of one buffer pass. It gives false if the search would take too long.
  [[nodiscard]] bool meets(const Footprint& other) const {
    if (array_.shape.product() == 0 || other.array_.shape.product() == 0) return false;
    // Counting the other's bytes from its top down turns the equation of two addresses into one sum.
    const int64_t target = other.low_ + other.span_ - low_;
    if (target < 0 || target > span_ + other.span_) return false;
    Steps steps;
    add_steps(steps);
    other.add_steps(steps);
    int budget = 1 << 16;
    return reaches(steps, steps.begin(), target, span_ + other.span_, budget);
  }

  /// True unless each stride clears all that the smaller ones span.
  [[nodiscard]] bool meets_itself() const {
    for (int axis = 0; axis < array_.rank(); ++axis) {
      const int64_t stride = std::abs(array_.strides[axis]);
      int64_t spanned = 0;
      for (int other = 0; other < array_.rank(); ++other) {
        const int64_t smaller = std::abs(array_.strides[other]);
        if (other != axis && smaller <= stride) spanned += (array_.shape[other] - 1) * smaller;
      }
      if (array_.shape[axis] > 1 && stride <= spanned) return array_.shape.product() != 0;
    }
    return false;
  }

 private:
  using Steps = std::map<int64_t, int64_t, std::greater<>>;  ///< How often each stride may be taken.

  void add_steps(Steps& steps) const {
    steps[1] += size_of(array_.type) - 1;
    for (int axis = 0; axis < array_.rank(); ++axis) {
      const int64_t stride = std::abs(array_.strides[axis]) * size_of(array_.type);
      if (stride != 0) steps[stride] += array_.shape[axis] - 1;
    }
  }

  /// Whether the steps from `step` on, which span `span` bytes, can add up to `target`.
  // NOLINTNEXTLINE(misc-no-recursion): one level for each stride
  static bool reaches(const Steps& steps, Steps::const_iterator step, int64_t target, int64_t span, int& budget) {
    if (step == steps.end()) return target == 0;
    const auto [stride, most] = *step;
    const int64_t rest = span - (stride * most);
    for (int64_t count = std::min(most, target / stride); count >= 0 && target - (count * stride) <= rest; --count) {
      if (--budget < 0) return false;
      if (reaches(steps, std::next(step), target - (count * stride), rest, budget)) return true;
    }
    return false;
  }

  const Array& array_;
  int64_t low_;
  int64_t span_;  ///< From the lowest byte to the highest.
};

inline bool same_elements(const Array& x, const Array& y) {
  if (x.data != y.data || size_of(x.type) != size_of(y.type) || x.shape != y.shape) return false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] > 1 && x.strides[axis] != y.strides[axis]) return false;
  }
  return true;
}

inline void check_distinct(const Array& output) {
  if (!Footprint(output).meets_itself()) return;
  fail(PyExc_ValueError, "%s overlaps itself: it has the shape %s and the strides %s", output.name,
       output.shape.text().c_str(), output.strides.text().c_str());
}

/// `sharer` names the input that may be `out`, if there is one.
inline void check_apart(const Array& output, const Array& other, const char* sharer = "c") {
  if (!Footprint(output).meets(Footprint(other))) return;
  if (sharer == nullptr) fail(PyExc_ValueError, "%s overlaps %s: give it memory of its own", output.name, other.name);
  fail(PyExc_ValueError, "%s overlaps %s: give it memory of its own (only %s may be out, element for element)",
       output.name, other.name, sharer);
}

}  // namespace kukri::python
