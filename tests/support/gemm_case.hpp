// One GEMM with guarded, poisoned matrices, checked exactly against the reference.
#pragma once

#include <optional>
#include <ostream>

#include <kukri/gemm/check.hpp>
#include <kukri/gemm/spec.hpp>
#include <kukri/testing.hpp>

#include "support/device.hpp"

namespace kukri::test {

struct Size {
  int m;
  int n;
  int k;
  int batches = 1;

  friend std::ostream& operator<<(std::ostream& out, const Size& size) {
    return out << size.m << " x " << size.n << " x " << size.k << " in " << size.batches << " batches";
  }
};

/// Lines are padded to 16 bytes and then `gap` elements more, and so are batches.
inline testing::MatrixLayout padded(gemm::detail::Operand operand, int rows, int cols, int batches = 1, int gap = 0) {
  const bool by_rows = operand.order == Order::row_major;
  const int unit = 16 / size_of(operand.type);
  const int64_t leading = round_up(greater(by_rows ? cols : rows, 1), unit) + gap;
  return {operand.type, rows, cols, operand.order, leading, batches, (leading * (by_rows ? rows : cols)) + unit + gap};
}

/// A and B hold whole numbers from -2 to 2.
struct GemmCase {
  testing::Matrix a;
  testing::Matrix b;
  testing::Matrix d;

  GemmCase(Device& device, const testing::MatrixLayout& a_layout, const testing::MatrixLayout& b_layout,
           const testing::MatrixLayout& d_layout)
      : a(device, a_layout), b(device, b_layout), d(device, d_layout) {
    testing::fill_integers(a, -2, 2, 1);
    testing::fill_integers(b, -2, 2, 2);
  }
  GemmCase(Device& device, const gemm::detail::Spec& spec, Size size)
      : GemmCase(device, padded(spec.a, size.m, size.k, size.batches), padded(spec.b, size.k, size.n, size.batches),
                 padded(spec.d, size.m, size.n, size.batches)) {}

  [[nodiscard]] gemm::detail::Problem problem(const Options& options = {}) const {
    return {a.view(), b.view(), d.view(), options};
  }

  /// Calls `run`, which returns a Status, and checks D, its guards, and that A and B are as they were.
  template <class Run>
  Status verify(Run run, const testing::Formula& formula = {}) {
    const testing::Reference reference = testing::reference_product(a, b, d, formula);
    KUKRI_TRY(run());
    KUKRI_TRY(testing::check_exact(d, reference));
    KUKRI_TRY(a.check_unchanged());
    return b.check_unchanged();
  }
};

}  // namespace kukri::test
