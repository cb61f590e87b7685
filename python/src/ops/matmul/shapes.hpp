// The shapes of a product by the rules of torch.matmul, and how each term's array fits them.
#pragma once

#include <kukri/host/options.hpp>

#include "python/src/common/batches.hpp"
#include "python/src/common/errors.hpp"
#include "python/src/common/keywords.hpp"

namespace kukri::python {

inline DataType default_result_type(DataType input, bool scaled) {
  if (is_fp8(input)) return DataType::bf16;
  if (is_int8(input)) return scaled ? DataType::f32 : DataType::s32;
  return input;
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

/// Its functions raise ValueError with the shapes that they found.
class Shapes {
 public:
  Shapes(const Array& a, const Array& b, Activation activation, const GroupShape& grouping)
      : has_m_(a.rank() > 1),
        has_n_(b.rank() > 1),
        groups_rows_(grouping.kind == Grouping::rows),
        a_rows_(a.shape.from_end(1)),
        m_(grouping.rows < 0 ? a_rows_ : grouping.rows),
        result_m_(grouping.result_rows < 0 ? m_ : grouping.result_rows),
        k_(a.shape.from_end(0)),
        n_(has_n_ ? b.shape.from_end(0) : 1),
        result_n_(is_gated(activation) ? n_ / 2 : n_) {
    const auto refuse = [&](const char* rule) {
      fail(PyExc_ValueError, "a has the shape %s and b %s: %s", a.shape.text().c_str(), b.shape.text().c_str(), rule);
    };
    if (a.rank() == 0 || b.rank() == 0) refuse("each needs at least one dimension");
    if (k_ != b.shape.from_end(has_n_ ? 1 : 0)) refuse("b needs as many rows as a has columns");
    if (is_gated(activation) && n_ % 2 != 0) refuse("a gated activation needs an even number of columns in b");
    for (int place = std::max(a.rank(), b.rank()) - 1; place >= 2; --place) {
      const int64_t of_a = a.shape.from_end(place);
      const int64_t of_b = b.shape.from_end(place);
      if (of_a != of_b && of_a != 1 && of_b != 1) refuse("their batch dimensions must be equal, or 1");
      batch_.push_back(of_a == 1 ? of_b : of_a);
    }
    if (grouping.kind == Grouping::depth) batch_.push_back(grouping.groups);
  }

  [[nodiscard]] const Axes& batch() const { return batch_; }
  /// What terms broadcast to, before the activation and after it. Groups are a batch axis here.
  [[nodiscard]] Axes product() const { return with(batch_, m_, n_); }
  [[nodiscard]] Axes activated() const { return with(batch_, m_, result_n_); }
  /// The shapes of the outputs. Groups of rows share one matrix of each.
  [[nodiscard]] Axes pre_activation() const { return with(groups_rows_ ? Axes() : batch_, m_, n_); }
  [[nodiscard]] Axes result() const { return with(groups_rows_ ? Axes() : batch_, result_m_, result_n_); }

  [[nodiscard]] Stack left(const Array& a) const { return stack(a, has_m_, true, a_rows_, k_); }
  [[nodiscard]] Stack right(const Array& b) const { return shared_by_rows(stack(b, true, has_n_, k_, n_)); }

  /// For an array that broadcasts to `shape`, which is product() or activated().
  [[nodiscard]] Stack input(const Array& array, const Axes& shape) const {
    if (!broadcasts(array.shape, 0, shape)) {
      fail(PyExc_ValueError, "%s has the shape %s, which does not broadcast to %s", array.name,
           array.shape.text().c_str(), shape.text().c_str());
    }
    return stack(array, has_m_, has_n_, m_, has_n_ ? shape.from_end(0) : 1);
  }

  [[nodiscard]] Stack output(const Array& array, const Axes& shape) const {
    check_shape(array, shape);
    return stack(array, has_m_, has_n_);
  }

  /// Each sets the block shape of `scale`, which the array's shape implies.
  [[nodiscard]] Stack left_scale(const Array& array, Scale& scale) const {
    const bool is_column = array.rank() == 1 && has_m_;
    Stack values = stack(array, has_m_ || array.rank() > 1, !is_column);
    fit_scale(array, values.matrix, a_rows_, true, scale.block_rows, scale.block_cols);
    if (!scale.in_blocks() && values.matrix.rows == 1) values.matrix.row_stride = 0;
    if (scale.block_rows != kBlock) values.matrix.rows = a_rows_;
    return values;
  }
  [[nodiscard]] Stack right_scale(const Array& array, Scale& scale) const {
    const bool is_column = array.rank() == 1 && !has_n_;
    const Stack values = shared_by_rows(stack(array, true, !is_column));
    fit_scale(array, values.matrix.transposed(), n_, false, scale.block_cols, scale.block_rows);
    return values;
  }

  static constexpr int kBlock = 128;

 private:
  [[nodiscard]] Axes with(Axes shape, int64_t rows, int64_t cols) const {
    if (has_m_) shape.push_back(rows);
    if (has_n_) shape.push_back(cols);
    return shape;
  }

  /// Leaves out the last `skipped` axes of `from`.
  static bool broadcasts(const Axes& from, int skipped, const Axes& to) {
    for (int place = skipped; place < from.size(); ++place) {
      const int64_t extent = from.from_end(place);
      if (place - skipped >= to.size() || (extent != 1 && extent != to.from_end(place - skipped))) return false;
    }
    return true;
  }

  static Stack shared_by_rows(Stack stack) {
    stack.has_rows = false;
    return stack;
  }

  /// The array's last axes are its rows and columns, as far as it has them. A negative extent keeps the array's own.
  [[nodiscard]] Stack stack(const Array& array, bool row_axis, bool col_axis, int64_t rows = -1,
                            int64_t cols = -1) const {
    int place = 0;
    const auto next_stride = [&](int64_t& extent) {
      const int64_t own = array.shape.from_end(place);
      const int64_t stride = array.strides.from_end(place++, 0);
      if (extent < 0) extent = own;
      return own == extent ? stride : 0;
    };
    Geometry matrix{row_axis ? rows : 1, col_axis ? cols : 1};
    matrix.col_stride = col_axis ? next_stride(matrix.cols) : 1;
    matrix.row_stride = row_axis ? next_stride(matrix.rows) : matrix.cols * matrix.col_stride;
    Stack stack;
    stack.matrix = AnyView(array.data, array.type, matrix, array.conjugate);
    stack.strides = batch_;
    for (int axis = batch_.size() - 1; axis >= 0; --axis) {
      int64_t extent = batch_[axis];
      stack.strides[axis] = next_stride(extent);
    }
    return stack;
  }

  /// `values` has K along its columns, and belongs to an operand with `lines` rows (for A) or columns (for B).
  void fit_scale(const Array& array, const Geometry& values, int64_t lines, bool left, int& across, int& along) const {
    check_type(array, {DataType::f32});
    const auto line_blocks = ceil_div<int64_t>(lines, kBlock);
    const auto k_blocks = ceil_div<int64_t>(k_, kBlock);
    if (broadcasts(array.shape, 2, batch_)) {
      if (values.cols == 1 && (values.rows == 1 || values.rows == lines)) return;
      if (values.cols == k_blocks && (values.rows == lines || values.rows == line_blocks)) {
        across = values.rows == lines ? 1 : kBlock;
        along = kBlock;
        return;
      }
    }
    const auto pair = [&](int64_t first, int64_t second) {
      return "(" + std::to_string(left ? first : second) + ", " + std::to_string(left ? second : first) + ")";
    };
    fail(PyExc_ValueError,
         "%s has the shape %s: after any batch dimensions, which must broadcast to %s, it must be () for one factor, "
         "%s for one to a %s, or %s or %s for blocks of 128",
         array.name, array.shape.text().c_str(), batch_.text().c_str(), pair(lines, 1).c_str(), left ? "row" : "column",
         pair(lines, k_blocks).c_str(), pair(line_blocks, k_blocks).c_str());
  }

  bool has_m_;  ///< False where the operand is a vector, and the result lacks that axis.
  bool has_n_;
  bool groups_rows_;
  int64_t a_rows_;  ///< A gather makes it differ from m_, and a scatter result_m_.
  int64_t m_;
  int64_t result_m_;
  int64_t k_;
  int64_t n_;
  int64_t result_n_;
  Axes batch_;
};

}  // namespace kukri::python
