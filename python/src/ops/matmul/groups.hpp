// The arrays that divide a product into groups.
#pragma once

#include <kukri/host/options.hpp>

#include "python/src/common/device_context.hpp"
#include "python/src/common/errors.hpp"

namespace kukri::python {

/// Refuses all but a contiguous vector of int32, with `length` elements unless that is negative.
inline Array read_indices(const DeviceContext& context, const char* name, nb::handle object, int64_t length = -1,
                          const char* each = "") {
  const Array array = context.read(name, object);
  if (array.type != DataType::s32 || array.rank() != 1 || (array.shape[0] > 1 && array.strides[0] != 1)) {
    fail(PyExc_ValueError, "%s is %s with the shape %s: it must be 1-D, contiguous and int32", name,
         dtype_name(array.type), array.shape.text().c_str());
  }
  if (length >= 0 && array.shape[0] != length) {
    fail(PyExc_ValueError, "%s has %ld elements: it needs %ld, one for each %s", name, array.shape[0], length, each);
  }
  return array;
}

/// What the grouped forms change in the shapes of a product.
struct GroupShape {
  Grouping kind = Grouping::none;
  int64_t groups = 0;
  int64_t rows = -1;         ///< The grouped rows, if a gather makes them differ from a's.
  int64_t result_rows = -1;  ///< Likewise for a scatter.
};

/// Which form two operands and their `offsets` or `counts` ask for.
inline Grouping grouping_of(const Array& a, const Array& b, bool has_counts) {
  if (has_counts && a.rank() == 3 && b.rank() == 3) return Grouping::slots;
  if (!has_counts && a.rank() == 2 && b.rank() == 3) return Grouping::rows;
  if (!has_counts && a.rank() == 2 && b.rank() == 2) return Grouping::depth;
  fail(PyExc_ValueError,
       "a has the shape %s and b %s: offsets need (rows, K) by (groups, K, N) or (M, K) by (K, N), and counts need "
       "(groups, rows, K) by (groups, K, N)",
       a.shape.text().c_str(), b.shape.text().c_str());
}

}  // namespace kukri::python
