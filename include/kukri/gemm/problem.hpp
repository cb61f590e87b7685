// A GEMM as the caller states it.
#pragma once

#include <kukri/core/view.hpp>
#include <kukri/epilogue/terms.hpp>
#include <kukri/host/options.hpp>

namespace kukri::gemm::detail {

/// What the BLAS routines and the solvers ask of a product, beyond what kukri::matmul can.
struct BlasMode {
  bool lower = false;  ///< Only the elements of D on and under its diagonal count. D is no wider than it is tall.
  bool non_persistent = false;  ///< No block stays for a second tile, so that a more urgent stream's kernels find room.
  /// If not 0, A is cut into squares of this side. Only those on and under the diagonal count, or with `upper_a` those
  /// on and above it.
  int square = 0;
  bool upper_a = false;
};
KUKRI_FIELDS(BlasMode, lower, non_persistent, square, upper_a);

struct Problem {
  AnyConstView a;
  AnyConstView b;
  AnyView d;
  Options options;
  BlasMode mode{};

  /// The K that is summed over. A zero alpha leaves nothing to sum, so A and B are not read.
  [[nodiscard]] int64_t depth() const { return options.alpha.is(0) ? 0 : a.cols; }
  /// The deepest K at which no integer sum can leave 32 bits.
  [[nodiscard]] int64_t exact_depth() const {
    const auto largest = [](DataType type) { return type == DataType::u8 ? 255 : 128; };
    return is_int8(a.type) ? 0x7fffffff / (largest(a.type) * largest(packed() ? a.type : b.type)) : kMaxExtent;
  }
  [[nodiscard]] bool needs_wide_sums() const { return depth() > exact_depth(); }
  [[nodiscard]] bool reads_c() const { return !options.beta.is(0); }
  [[nodiscard]] bool gated() const { return is_gated(options.activation) || options.epilogue.pairs; }
  /// The matrices that hold B, and the columns of the product.
  [[nodiscard]] int parts_of_b() const { return options.b_right.present() ? 2 : 1; }
  [[nodiscard]] int64_t cols() const { return b.cols * parts_of_b(); }
  /// Whether its expression has sums or maxima.
  [[nodiscard]] bool reduces() const {
    for (const ExpressionOutput& output : options.epilogue.outputs) {
      if (output.reduction != Reduction::none) return true;
    }
    return false;
  }
  [[nodiscard]] bool packed() const { return options.packing.format.bits != 0; }
  [[nodiscard]] Grouping grouping() const { return options.groups.kind; }
  [[nodiscard]] bool groups_rows() const { return grouping() == Grouping::rows || grouping() == Grouping::slots; }
  [[nodiscard]] bool reorders_rows() const {
    return options.groups.gather != nullptr || options.groups.scatter != nullptr;
  }

  /// D's extents as the formula sees them: before any scatter, and with a batch for each group.
  [[nodiscard]] Geometry results() const {
    if (grouping() != Grouping::rows) return d;
    return d.resized(reorders_rows() ? options.groups.rows : d.rows, d.cols).batched(b.batch_count, 0);
  }
  /// Whether there may be rows for Groups::zero_unused, which even an empty() problem can have.
  [[nodiscard]] bool zeroes_rows() const { return options.groups.zero_unused && groups_rows() && !d.empty(); }
  /// Whether the product has nothing to write.
  [[nodiscard]] bool empty() const { return d.empty() || results().empty(); }
  [[nodiscard]] DataType formula_type() const { return epilogue::detail::formula_type(a.type, d.type); }
};
KUKRI_FIELDS(Problem, a, b, d, options, mode);

}  // namespace kukri::gemm::detail
