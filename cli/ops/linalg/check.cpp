// Whether a routine gave the right result. Both sides of the equation that defines it are multiplied by one random
// vector, in f64 and a factor at a time, which costs a few passes over the matrices.
#include "cli/ops/linalg/operands.hpp"

namespace kukri::cli {
namespace {

/// One for each batch, end to end.
using Vectors = std::vector<Probe>;

/// `left + factor * right`.
Vectors plus(Vectors left, double factor, const Vectors& right) {
  left.resize(right.size());
  for (size_t index = 0; index < left.size(); ++index) {
    left[index].value = left[index].value + (factor * right[index].value);
    left[index].squares += factor * factor * right[index].squares;
  }
  return left;
}

/// The most that an element of the residual may be, over the root sum of squares of its products.
double limit_of(const RoutineShape& shape) {
  constexpr double kMostRatio = 30;
  const double terms = (is_rank_update(shape.routine) ? shape.k : shape.n) + 8.0;
  // Refinement stops by a bound that is about the root of n times a factorisation's residual.
  if (shape.routine == Routine::refined_solve) return kMostRatio * 0x1p-53 * terms;
  const bool doubles = shape.a.type == DataType::f64 || shape.a.type == DataType::c128;
  double unit = (doubles ? 0x1p-53 : 0x1p-24) * std::sqrt(terms);
  if (shape.precision == Precision::f32x3) unit += 0x1p-21;
  if (shape.precision == Precision::tf32) unit += 0x1p-11;
  if (shape.d.type == DataType::f16) unit += 0x1p-13;
  if (shape.d.type == DataType::bf16) unit += 0x1p-10;
  return kMostRatio * unit;
}

Finding judge(const Vectors& residual, double limit, int batch_count) {
  double errors = 0;
  double squares = 0;
  int64_t wrong = 0;
  int64_t first = 0;
  for (int64_t index = 0; index < std::ssize(residual); ++index) {
    const Probe& one = residual[index];
    errors += squared(one.value);
    squares += one.squares;
    const bool right = std::isfinite(one.squares) && squared(one.value) <= limit * limit * one.squares;
    if (!right && wrong++ == 0) first = index;
  }
  Finding finding{.error = squares == 0 ? 0 : std::sqrt(errors / squares)};
  if (wrong == 0) return finding;
  const int64_t rows = std::ssize(residual) / batch_count;
  finding.mistakes = fmt::format(
      "the scaled residual of row {} of batch {} is {:.2g}, above {:.2g}; {} of {} rows are wrong", first % rows,
      first / rows, std::sqrt(squared(residual[first].value) / residual[first].squares), limit, wrong, residual.size());
  return finding;
}

class Examiner {
 public:
  Examiner(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device, Author author)
      : shape_(shape), operands_(operands), device_(device), v_(random_vectors()) {
    if (shape_.routine != Routine::lu_factor && shape_.routine != Routine::lu_solve) return;
    const size_t count = int64_t{shape_.pivots()} * shape.batch_count;
    if (author.wide_pivots) {
      pivots_ = device.get(operands.wide_pivots, count);
    } else {
      std::ranges::copy(device.get(operands.pivots, count), std::back_inserter(pivots_));
    }
  }

  /// Each of these says what is wrong, or nothing.
  [[nodiscard]] std::string flaw_in_info() const;
  [[nodiscard]] std::string flaw_in_pivots() const;
  [[nodiscard]] std::string flaw_in_other_triangle() const;

  /// Needs pivots without a flaw.
  [[nodiscard]] Vectors residual() const;

 private:
  /// As long as a row of D. No element is near zero, so every column counts.
  [[nodiscard]] Vectors random_vectors() const {
    const Distribution values = Distribution::uniform(-1, 1);
    Vectors v(shape_.size_of_d().cols * shape_.batch_count);
    for (int64_t index = 0; index < std::ssize(v); ++index) {
      const double drawn = values.draw(5, index).re;
      const double value = drawn + std::copysign(0.5, drawn);
      v[index] = {value, value * value};
    }
    return v;
  }

  [[nodiscard]] Vectors times(const Operator& matrix, const Vectors& x) const {
    device_.put(operands_.x, x);
    multiply_in_f64(matrix, operands_.x, operands_.y, device_);
    return device_.get(operands_.y, matrix.lines());
  }

  /// P x, or P^T x.
  [[nodiscard]] Vectors permuted(Vectors x, bool inverse) const {
    const int64_t rows = std::ssize(x) / shape_.batch_count;
    const int64_t steps = shape_.pivots();
    for (int64_t turn = 0; turn < std::ssize(pivots_); ++turn) {
      const int64_t index = inverse ? std::ssize(pivots_) - 1 - turn : turn;
      const int64_t top = index / steps * rows;
      std::swap(x[top + (index % steps)], x[top + pivots_[index] - 1]);
    }
    return x;
  }

  [[nodiscard]] Operator l_of(const AnyConstView& factors) const {
    return {factors.block(0, 0, factors.rows, shape_.pivots()), Form::unit_triangular, Triangle::lower};
  }
  /// P^T L U x.
  [[nodiscard]] Vectors times_lu(const AnyConstView& factors, const Vectors& x) const {
    const Operator u{factors.block(0, 0, shape_.pivots(), factors.cols), Form::triangular, Triangle::upper};
    return permuted(times(l_of(factors), times(u, x)), true);
  }
  /// L L^H x, or U^H U x.
  [[nodiscard]] Vectors times_cholesky(const AnyConstView& factor, const Vectors& x) const {
    const Operator stored{factor, Form::triangular, shape_.triangle};
    const Operator l = shape_.triangle == Triangle::lower ? stored : stored.adjoint();
    return times(l, times(l.adjoint(), x));
  }

  /// The matrix that the call's `a` stands for, times x.
  [[nodiscard]] Vectors times_a(const Vectors& x) const;
  /// A B v, or on the right B A v.
  [[nodiscard]] Vectors a_with(const AnyConstView& b) const {
    return shape_.side == Side::left ? times_a(times({b}, v_)) : times({b}, times_a(v_));
  }
  [[nodiscard]] Vectors rank_update() const;

  const RoutineShape& shape_;
  const RoutineOperands& operands_;
  const DeviceContext& device_;
  Vectors v_;
  std::vector<int64_t> pivots_;
};

Vectors Examiner::times_a(const Vectors& x) const {
  const AnyConstView a = operands_.a.first;
  switch (shape_.routine) {
    case Routine::symm:
      return times({a, Form::symmetric, shape_.triangle}, x);
    case Routine::hemm:
      return times({a, Form::hermitian, shape_.triangle}, x);
    case Routine::trmm:
    case Routine::trsm:
      return times({a, shape_.diagonal == Diagonal::unit ? Form::unit_triangular : Form::triangular, shape_.triangle},
                   x);
    case Routine::cholesky_solve:
      return times_cholesky(a, x);
    case Routine::lu_solve:
      return times_lu(a, x);
    default:
      return times({a}, x);
  }
}

Vectors Examiner::rank_update() const {
  const auto product = [&](const Operator& left, const Operator& right) {
    return times(left, times(is_hermitian(shape_.routine) ? right.adjoint() : right.transposed(), v_));
  };
  const Operator a{operands_.a.first};
  const Operator b{operands_.b.first};
  return b.stored.present() ? plus(product(a, b), 1, product(b, a)) : product(a, a);
}

Vectors Examiner::residual() const {
  const Routine routine = shape_.routine;
  Form form = Form::general;
  if (is_rank_update(routine)) form = Form::symmetric;
  if (routine == Routine::herk || routine == Routine::her2k || routine == Routine::cholesky) form = Form::hermitian;
  const auto before = [&] { return times({operands_.start, form, shape_.triangle}, v_); };
  const auto after = [&] { return times({operands_.d, form, shape_.triangle}, v_); };

  if (is_product(routine)) {
    const Vectors sum =
        plus(after(), -shape_.alpha, is_rank_update(routine) ? rank_update() : a_with(operands_.b.first));
    return shape_.beta == 0 ? sum : plus(sum, -shape_.beta, before());
  }
  if (routine == Routine::trmm) return plus(after(), -shape_.alpha, a_with(operands_.start));
  if (routine == Routine::cholesky) return plus(times_cholesky(operands_.d, v_), -1, before());
  if (routine == Routine::lu_factor) return plus(times_lu(operands_.d, v_), -1, before());
  return plus(a_with(operands_.d), -shape_.alpha, before());
}

std::string Examiner::flaw_in_info() const {
  if (!is_factorisation(shape_.routine)) return "";
  const std::vector<int32_t> info = device_.get(operands_.info, shape_.batch_count);
  const auto bad = std::ranges::find_if(info, [](int32_t one) { return one != 0; });
  return bad == info.end() ? "" : fmt::format("info of batch {} is {}, not 0", bad - info.begin(), *bad);
}

std::string Examiner::flaw_in_pivots() const {
  if (shape_.routine != Routine::lu_factor) return "";
  const int64_t steps = shape_.pivots();
  for (int64_t index = 0; index < std::ssize(pivots_); ++index) {
    if (pivots_[index] > index % steps && pivots_[index] <= shape_.m) continue;
    return fmt::format("pivot {} of batch {} is {}, not from {} to {}", index % steps, index / steps, pivots_[index],
                       (index % steps) + 1, shape_.m);
  }
  // Any pivots give a small residual, relative to their factors. The largest keep L's elements within 1, or within the
  // root of 2 where |re| + |im| chooses them.
  const double most = is_complex(shape_.a.type) ? 2.001 : 1.001;
  const Vectors rows = times(l_of(operands_.d), Vectors(pivots_.size(), Probe{1, 1}));
  for (int64_t index = 0; index < std::ssize(rows); ++index) {
    const int64_t row = index % shape_.m;
    if (rows[index].squares > (most * static_cast<double>(std::min(row, steps))) + (row < steps ? 1 : 0)) {
      return fmt::format("row {} of L in batch {} is too large for partial pivoting", row, index / shape_.m);
    }
  }
  return "";
}

std::string Examiner::flaw_in_other_triangle() const {
  if (!is_rank_update(shape_.routine) && shape_.routine != Routine::cholesky) return "";
  const Vectors before = times({operands_.start, Form::strict, transposed(shape_.triangle)}, v_);
  const Vectors after = times({operands_.d, Form::strict, transposed(shape_.triangle)}, v_);
  const int64_t index = std::ranges::mismatch(before, after, {}, &Probe::value, &Probe::value).in1 - before.begin();
  if (index == std::ssize(before)) return "";
  return fmt::format("row {} of batch {} has changed in the other triangle", index % shape_.n, index / shape_.n);
}

}  // namespace

Finding examine_routine(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device,
                        Author author) {
  constexpr double kBaselineSlack = 4;
  const Examiner examiner(shape, operands, device, author);
  std::string flaw = examiner.flaw_in_info();
  if (flaw.empty()) flaw = examiner.flaw_in_pivots();
  if (!flaw.empty()) return {flaw};
  Finding finding =
      judge(examiner.residual(), limit_of(shape) * (author.is_baseline ? kBaselineSlack : 1), shape.batch_count);
  if (finding.mistakes.empty() && !author.is_baseline) finding.mistakes = examiner.flaw_in_other_triangle();
  return finding;
}

}  // namespace kukri::cli
