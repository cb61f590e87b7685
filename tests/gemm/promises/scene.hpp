// One call with its matrices laid out in any way that a view can describe, and its exact result.
#pragma once

#include <optional>
#include <ostream>
#include <vector>

#include "support/gemm_case.hpp"

namespace kukri::test {

enum class Batching : uint8_t {
  strided,
  backwards,
  pointers,     ///< Out of order, and each at another alignment.
  zero_stride,  ///< This and the next are for inputs only.
  single,
};

/// A line is a row, or a column for Order::column_major. Distances are in elements.
struct Placement {
  DataType type = DataType::bf16;
  Order order = Order::row_major;
  int step = 1;          ///< Between neighbours in a line. It may be negative, or for an input 0.
  bool padded = true;    ///< Lines are rounded up to 16 bytes,
  int gap = 0;           ///< and then lie this much further apart.
  bool flipped = false;  ///< The last line comes first in memory.
  int offset = 0;        ///< From an aligned address; under 8.
  Batching batching = Batching::strided;
};

struct PlainCall {
  Size size;
  Placement a{};
  Placement b{.order = Order::column_major};
  Placement d{};
  std::optional<Placement> c{};  ///< Without one, C is D itself.
  double alpha = 1;
  double beta = 0;
  uint32_t seed = 0;
};

std::ostream& operator<<(std::ostream& out, const PlainCall& call);

/// Device memory that holds one operand and any array of pointers to it, amid bytes of 0xFF: a NaN in every type.
class Arena {
 public:
  Arena(Device& device, const Placement& placement, int64_t rows, int64_t cols, int64_t batches);

  [[nodiscard]] const AnyView& view() const { return view_; }
  [[nodiscard]] const testing::Buffer& memory() const { return buffer_; }
  /// What upload() writes to memory().
  [[nodiscard]] const std::vector<uint8_t>& image() const { return image_; }
  /// Where an element lies in either, in bytes.
  [[nodiscard]] size_t position(int64_t row, int64_t col, int64_t batch) const {
    return (starts_[view_.batch_count == 1 ? 0 : batch] + view_.offset(row, col)) * size_of(view_.type);
  }

  /// Sets each element of the image to one of `values`, as the seed and its place decide. Rows and columns repeat
  /// with the periods given.
  void fill(const std::vector<double>& values, uint32_t seed, int row_period, int col_period);
  [[nodiscard]] double get(int64_t row, int64_t col, int64_t batch) const;

  Status upload() const;
  Status download(std::vector<uint8_t>& bytes) const;

 private:
  Device* device_;
  AnyView view_;
  std::vector<int64_t> starts_;  ///< Of element (0, 0) of each batch, in elements.
  std::vector<uint8_t> image_;
  testing::Buffer buffer_;
};

/// Operands hold whole numbers from -2 to 2, or if their coefficient is 0, NaNs and infinities.
class Scene {
 public:
  Scene(Device& device, const PlainCall& call);

  [[nodiscard]] gemm::detail::Problem problem() const { return {a.view(), b.view(), d.view(), options}; }
  /// With this configuration, or else through kukri::matmul.
  Status run(const std::optional<gemm::Config>& config = {}) const;
  /// D's elements are exact, and no other byte of any operand's memory has changed.
  Status check() const;
  /// Restores D, runs and checks.
  Status verify(const std::optional<gemm::Config>& config = {}) const;

  Arena a;
  Arena b;
  Arena d;
  std::optional<Arena> c;
  Options options;

 private:
  /// Primes, so that no mistake in tiles or offsets lands on a repeat. They keep the reference cheap at any size.
  static constexpr int kRowPeriod = 127;
  static constexpr int kColPeriod = 113;

  void multiply_on_host();
  Status check_d() const;

  int rows_;  ///< How many rows and columns of the product differ.
  int cols_;
  std::vector<float> product_;
};

}  // namespace kukri::test
