// How a trial's matrices are made. routine_check.cpp has the other half.
#include "routine_trial.hpp"

namespace kukri::test {
namespace {

using enum Routine;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr Lay kList{.spacing = Spacing::packed};

std::ostream& operator<<(std::ostream& out, const Lay& lay) {
  constexpr const char* kSpacings[] = {"", " packed", " odd", " scattered"};
  constexpr const char* kForms[] = {"", " shared", " by pointers"};
  return out << (lay.order == Order::row_major ? "row" : "column") << kSpacings[static_cast<int>(lay.spacing)]
             << (lay.conjugate ? " conjugated" : "") << kForms[static_cast<int>(lay.batch)];
}

/// Puts NaNs in all that the routine must not read of a square matrix. Some rows get a number instead, as a NaN would
/// survive being added to.
Dense with_unused_poisoned(Dense matrix, const RoutineCase& given) {
  matrix.for_each([&](int row, int col) {
    Number& value = matrix(row, col);
    if (!lies_in(given.triangle, row, col)) value = row % 3 == 1 ? Number(77) : Number(kNan, kNan);
    if (row == col && given.is_hermitian() && is_complex(given.type)) value.imag(kNan);
    if (row == col && given.diagonal == Diagonal::unit) value = {kNan, kNan};
  });
  return matrix;
}

}  // namespace

bool RoutineCase::is(std::initializer_list<Routine> routines) const {
  return std::ranges::find(routines, routine) != routines.end();
}
bool RoutineCase::has_b() const { return is({gemv, syr2k, her2k, symm, hemm, refined_solve}); }
bool RoutineCase::has_side() const { return is({symm, hemm, trmm, trsm, lu_solve}); }
bool RoutineCase::is_hermitian() const { return is({herk, her2k, hemm, cholesky}); }

std::ostream& operator<<(std::ostream& out, const RoutineCase& given) {
  constexpr const char* kContents[] = {"random",        "ill-conditioned", "near underflow",
                                       "near overflow", "graded",          "tied"};
  out << name_of(given.routine) << " of " << name_of(given.type) << ", n " << given.n;
  if (!given.factors()) out << ", k " << given.k;
  if (given.cols) out << ", cols " << *given.cols;
  if (given.has_side()) out << (given.side == Side::left ? ", left" : ", right");
  if (given.has_triangle()) out << (given.triangle == Triangle::lower ? ", lower" : ", upper");
  if (given.diagonal == Diagonal::unit) out << ", unit";
  out << ", A " << given.a << ", B " << given.b << ", D " << name_of(given.d_type.value_or(given.type)) << " "
      << given.d;
  if (given.has_alpha()) out << ", alpha " << given.alpha;
  if (given.has_beta()) out << ", beta " << given.beta;
  return out << (given.scalars_on_device ? " on the device, " : ", ") << given.batches << " batches, "
             << name_of(given.precision) << ", " << kContents[static_cast<int>(given.content)] << ", seed "
             << given.seed;
}

RoutineTrial::RoutineTrial(Device& device, const RoutineCase& described)
    : given(described),
      call{.routine = given.routine, .side = given.side, .triangle = given.triangle, .diagonal = given.diagonal},
      options{.precision = given.precision},
      device_(&device) {
  const DataType scalar_type = sum_type(given.type);
  const DataType real_type = testing::detail::part_type(scalar_type);
  if (given.has_alpha()) {
    const DataType type = given.routine == herk ? real_type : scalar_type;
    alpha_ = is_complex(type) ? given.alpha : given.alpha.real();
    options.alpha = coefficient(alpha_, type);
  }
  if (given.has_beta()) {
    const DataType type = given.is({herk, her2k}) ? real_type : scalar_type;
    beta_ = is_complex(type) ? given.beta : given.beta.real();
    options.beta = coefficient(beta_, type);
  }
  MatrixMaker maker(given.type, given.content, given.seed);
  if (given.is_product()) {
    set_up_product(maker);
  } else {
    set_up_solver(maker);
  }
}

Scalar RoutineTrial::coefficient(Number value, DataType type) {
  if (!given.scalars_on_device) return {value.real(), value.imag()};
  PlacedBatch& placed = scalars_.emplace_back(*device_, type, 1, 1, 1, kList);
  placed.write({Dense(1, 1, value)});
  return {placed.view().data, type};
}

AnyView RoutineTrial::place(Argument& argument, DataType type, int rows, int cols, const Lay& lay,
                            const std::function<Dense(int batch)>& make) {
  for (int batch = 0; batch < count_of(lay); ++batch) argument.values.push_back(make(batch));
  argument.placed.emplace(*device_, type, rows, cols, given.batches, lay).write(argument.values);
  return argument.placed->view();
}

Dense RoutineTrial::leftward(const Dense& matrix) const {
  return given.side == Side::left ? matrix : matrix.transposed();
}

int RoutineTrial::pivot_count() const { return std::min(given.n, given.cols.value_or(given.n)); }

void RoutineTrial::set_up_product(MatrixMaker& maker) {
  const auto operand = [&](Argument& argument, DataType type, int rows, int cols, const Lay& lay, bool read,
                           bool half) {
    return place(argument, type, rows, cols, lay, [&](int) {
      const Dense values = read ? maker.whole_numbers(rows, cols) : Dense(rows, cols, {kNan, kNan});
      return half ? with_unused_poisoned(values, given) : values;
    });
  };
  const auto input = [&](Argument& argument, int rows, int cols, const Lay& lay, bool half = false) {
    return operand(argument, given.type, rows, cols, lay, !options.alpha.is(0), half);
  };
  const auto output = [&](int rows, int cols) {
    const bool read = given.routine == trmm ? !options.alpha.is(0) : beta_ != 0.;
    return operand(d_, given.d_type.value_or(given.type), rows, cols, given.d, read, given.updates_triangle());
  };
  const int n = given.n;
  const int k = given.k;
  if (given.has_side()) {
    const auto [rows, cols] = given.side == Side::left ? std::pair(n, k) : std::pair(k, n);
    call.a = input(a_, n, n, given.a, true);
    if (given.routine != trmm) call.b = input(b_, rows, cols, given.b);
    call.d = output(rows, cols);
    return;
  }
  call.a = input(a_, n, k, given.a);
  if (given.routine == gemv) call.b = input(b_, k, 1, given.b);
  if (given.is({syr2k, her2k})) call.b = input(b_, n, k, given.b);
  call.d = output(n, given.routine == gemv ? 1 : n);
}

void RoutineTrial::set_up_solver(MatrixMaker& maker) {
  const int n = given.n;
  const int width = given.cols.value_or(n);
  for (int batch = 0; batch < count_of(given.factors() ? given.d : given.a); ++batch) {
    Dense& system =
        systems_.values.emplace_back(given.routine == trsm  ? maker.triangular(n, given.triangle, given.diagonal)
                                     : given.has_triangle() ? maker.positive_definite(n)
                                                            : maker.general(n, width));
    if (given.edit) given.edit(system, batch);
  }
  const auto stored = [&](int batch) {
    return given.has_triangle() ? with_unused_poisoned(systems_.at(batch), given) : systems_.at(batch);
  };
  const auto integers = [&](Argument& argument, int count, const Lay& lay, auto value) {
    const auto make = [&](int batch) {
      return Dense::of(count, 1, [&](int i, int) { return value((batch * count) + i); });
    };
    return static_cast<int32_t*>(place(argument, DataType::s32, count, 1, lay, make).data);
  };

  if (given.factors()) {
    call.d = place(d_, given.type, n, width, given.d, stored);
    call.info = integers(info_, 1, kList, [](int) { return -1; });
    if (given.routine == lu_factor) call.pivots = integers(pivots_, pivot_count(), kList, [](int) { return -1; });
    return;
  }

  if (given.is({cholesky_solve, lu_solve})) {
    // With this seed it makes the same matrices.
    RoutineTrial factoring(*device_, {.routine = given.routine == lu_solve ? lu_factor : cholesky,
                                      .type = given.type,
                                      .n = n,
                                      .triangle = given.triangle,
                                      .d = {given.a.order},
                                      .batches = count_of(given.a),
                                      .precision = given.precision,
                                      .content = given.content,
                                      .edit = given.edit,
                                      .seed = given.seed});
    testing::detail::require(factoring.verify());
    call.a = place(a_, given.type, n, n, given.a, [&](int batch) { return factoring.results[batch]; });
    const Lay list{.spacing = Spacing::packed,
                   .batch = count_of(given.a) == 1 ? BatchForm::shared : BatchForm::strided};
    if (given.routine == lu_solve) call.pivots = integers(pivots_, n, list, [&](int i) { return factoring.pivots[i]; });
  } else {
    const auto unread = [&](int) { return Dense(n, n, {kNan, kNan}); };
    call.a = options.alpha.is(0) ? place(a_, given.type, n, n, given.a, unread)
                                 : place(a_, given.type, n, n, given.a, stored);
  }

  // The solutions are of modest size, so the residual would show an algorithm that is not backward stable.
  const auto [rows, cols] = given.side == Side::left ? std::pair(n, given.k) : std::pair(given.k, n);
  const auto unread = [&, rows = rows, cols = cols](int) { return Dense(rows, cols, {kNan, kNan}); };
  const auto right_sides = [&](int batch) {
    if (options.alpha.is(0)) return unread(batch);
    if (int64_t{n} * n * given.k > 50'000'000) return leftward(maker.uniform(n, given.k));  // The host would be slow.
    return maker.rounded(leftward(leftward(systems_.at(batch)) * maker.uniform(n, given.k)));
  };
  if (given.routine != refined_solve) {
    call.d = place(d_, given.type, rows, cols, given.d, right_sides);
    return;
  }
  call.b = place(b_, given.type, rows, cols, given.b, right_sides);
  call.d = place(d_, given.type, rows, cols, given.d, unread);
  call.outcome = &outcome;
}

void RoutineTrial::reset() {
  for (Argument* const output : {&d_, &pivots_, &info_}) {
    if (output->placed) output->placed->write(output->values);
  }
}

Status RoutineTrial::verify() {
  KUKRI_TRY(run());
  return check();
}

}  // namespace kukri::test
