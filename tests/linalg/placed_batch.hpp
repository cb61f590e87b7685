// Host matrices laid out on a device, with poison around them and in their gaps.
#pragma once

#include <kukri/testing/mirror.hpp>

#include "dense.hpp"

namespace kukri::test {

enum class Spacing : uint8_t {
  aligned,    ///< Each line starts at a multiple of 16 bytes.
  packed,     ///< There are no gaps.
  odd,        ///< The leading dimension is odd, and the pointer one element past an aligned address.
  scattered,  ///< No two elements are adjacent, and the lines run backwards.
};

enum class BatchForm : uint8_t { strided, shared, pointers };

struct Lay {
  Order order = Order::column_major;
  Spacing spacing = Spacing::aligned;
  bool conjugate = false;
  BatchForm batch = BatchForm::strided;
};

class PlacedBatch {
 public:
  PlacedBatch(Device& device, DataType type, int rows, int cols, int count, const Lay& lay);

  [[nodiscard]] AnyView view() const;

  /// Gives the device these values.
  void write(const std::vector<Dense>& matrices);
  /// For an output. It fails if anything but the elements was written.
  Status read(std::vector<Dense>& matrices);
  /// Fails unless the device still has what write() gave it, bit for bit.
  Status check_unchanged();
  [[nodiscard]] int count() const { return static_cast<int>(geometry_.batch_count); }

 private:
  /// An array of pointers lists the matrices backwards.
  [[nodiscard]] int64_t offset(int row, int col, int batch) const;
  [[nodiscard]] Number as_viewed(Number value) const { return lay_.conjugate ? std::conj(value) : value; }

  DataType type_;
  Lay lay_;
  Geometry geometry_;
  testing::detail::Mirror memory_;
  testing::Buffer pointers_;
};

}  // namespace kukri::test
