#include "cli/ops/linalg/shape.hpp"

namespace kukri::cli {
namespace {

using Orders = std::pair<Order, Order>;

constexpr Order kRow = Order::row_major;
constexpr Order kColumn = Order::column_major;
constexpr Name<Orders> kOrders[] = {{"column", {kColumn, kColumn}}, {"row", {kRow, kRow}},      {"rc", {kRow, kColumn}},
                                    {"cr", {kColumn, kRow}},        {"cc", {kColumn, kColumn}}, {"rr", {kRow, kRow}}};

bool takes(Routine routine, std::string_view field) {
  const bool rectangular = routine == Routine::gemv || routine == Routine::lu_factor;
  const bool solves_by_lu = routine == Routine::lu_solve || routine == Routine::refined_solve;
  if (field == "m") return rectangular;
  if (field == "k") return is_rank_update(routine);
  if (field == "rhs") return routine >= Routine::symm && !is_factorisation(routine);
  if (field == "side") return (routine >= Routine::symm && is_blas(routine)) || routine == Routine::lu_solve;
  if (field == "triangle") return !rectangular && !solves_by_lu;
  if (field == "diagonal") return routine == Routine::trmm || routine == Routine::trsm;
  if (field == "alpha") return is_blas(routine);
  if (field == "beta") return is_product(routine);
  if (field == "output") return routine == Routine::syrk;
  return true;
}

int usual_rhs(const RoutineShape& shape) { return is_blas(shape.routine) ? shape.n : 1; }

const char* name_of_orders(const RoutineShape& shape) { return name_in(kOrders, Orders{shape.a.order, shape.d.order}); }

/// Adds the field if the routine takes it. Otherwise its column is empty, and a value for it is refused.
template <class T>
void add_if_taken(Fields& fields, Routine routine, const Field& field, T& value) {
  if (takes(routine, field.name)) return static_cast<void>(fields.add(field, value));
  const auto refuse = [&](const std::string& /*word*/) {
    std::vector<const char*> names;
    for (const Routine other : runtime::enumerators<Routine>()) {
      if (takes(other, field.name)) names.push_back(name_of(other));
    }
    fail("it is not for {}, only for {}", name_of(routine), fmt::join(names, ", "));
  };
  fields.add_custom(field, refuse, [] { return ""; });
}

void set_orders(RoutineShape& shape, const std::string& word) {
  std::tie(shape.a.order, shape.d.order) = value_named(kOrders, word);
  if (shape.a.order != shape.d.order && (is_factorisation(shape.routine) || shape.routine == Routine::gemv)) {
    fail("{} has one matrix: write column or row", name_of(shape.routine));
  }
}

}  // namespace

void RoutineShape::read(Fields& fields) {
  routine = parse_value<Routine>(fields.operation);
  const auto add = [&](const Field& field, auto& value) { add_if_taken(fields, routine, field, value); };
  n = fields.given.emulated ? 150 : 4096;
  if (routine == Routine::refined_solve) a.type = b.type = DataType::f64;

  add({"m", "LIST", "as --n"}, m);
  add({"n", "LIST", "", Column::required}, n);
  add({"k", "LIST", "as --n"}, k);
  add({"rhs", "LIST", "Columns of B, or its rows on the right (as --n; 1 for the solves)"}, rhs);
  add({"batch", "LIST", "", Column::optional, "--batch_count"}, batch_count);
  fields.add_custom(
      {"dtype", "TYPE,...", "f32"},
      [&](const std::string& word) { std::tie(a.type, b.type, precision) = parse_dtype(word); },
      [this] { return name_of(a.type); });
  add_precision(fields, precision);
  d.type = a.type;
  add({"output", "TYPE,...", "a TYPE", Column::optional, "--D"}, d.type);
  fields.add_custom(
      {"order", "NAME,...", "column or row, or rc or cr for A's order and then the output's (column)"},
      [&](const std::string& word) { set_orders(*this, word); }, [this] { return name_of_orders(*this); });
  add({"side", "NAME,...", "Where the square matrix stands: left or right (left)"}, side);
  add({"triangle", "NAME,...", "lower or upper (lower)"}, triangle);
  add({"diagonal", "NAME,...", "stored or unit (stored)"}, diagonal);
  add({"alpha", "X,..."}, alpha);
  add({"beta", "X,..."}, beta);

  if (b.type != a.type) fail("'dtype' must be one type, for all the matrices");
  b.order = is_rank_update(routine) ? a.order : d.order;
  if (m == 0) m = n;
  if (k == 0) k = n;
  if (rhs == 0) rhs = usual_rhs(*this);
}

std::string label(const RoutineShape& shape) {
  std::string text = name_of(shape.routine);
  if (shape.m != shape.n) text += fmt::format(" m={}", shape.m);
  text += fmt::format(" n={}", shape.n);
  if (shape.k != shape.n) text += fmt::format(" k={}", shape.k);
  if (shape.rhs != usual_rhs(shape)) text += fmt::format(" rhs={}", shape.rhs);
  text += " " + label_of_types(shape.a.type, shape.b.type, shape.precision);
  if (shape.a.order == kRow || shape.d.order == kRow) text += fmt::format(" {}", name_of_orders(shape));
  if (shape.side == Side::right) text += " right";
  if (shape.triangle == Triangle::upper) text += " upper";
  if (shape.diagonal == Diagonal::unit) text += " unit";
  if (shape.batch_count != 1) text += fmt::format(" batch={}", shape.batch_count);
  if (shape.alpha != 1) text += fmt::format(" alpha={}", shape.alpha);
  if (shape.beta != 0) text += fmt::format(" beta={}", shape.beta);
  if (shape.d.type != shape.a.type) text += fmt::format(" D={}", name_of(shape.d.type));
  return text;
}

MatrixSize RoutineShape::size_of_a() const {
  if (is_factorisation(routine)) return {};
  if (routine == Routine::gemv) return {m, n};
  return {n, is_rank_update(routine) ? k : n};
}

MatrixSize RoutineShape::size_of_b() const {
  if (routine == Routine::gemv) return {n, 1};
  if (routine == Routine::syr2k || routine == Routine::her2k) return size_of_a();
  return routine == Routine::symm || routine == Routine::hemm || routine == Routine::refined_solve ? size_of_d()
                                                                                                   : MatrixSize{};
}

MatrixSize RoutineShape::size_of_d() const {
  if (routine == Routine::gemv) return {m, 1};
  if (routine == Routine::lu_factor) return {m, n};
  if (is_rank_update(routine) || routine == Routine::cholesky) return {n, n};
  return side == Side::left ? MatrixSize{n, rhs} : MatrixSize{rhs, n};
}

int RoutineShape::pivots() const {
  if (routine == Routine::lu_factor) return std::min(m, n);
  return routine == Routine::lu_solve || routine == Routine::refined_solve ? n : 0;
}

double RoutineShape::real_operations() const {
  const double square = 1.0 * n * n;
  const double least = std::min(m, n);
  switch (routine) {
    case Routine::gemv:
      return 2.0 * m * n;
    case Routine::syrk:
    case Routine::herk:
      return square * k;
    case Routine::syr2k:
    case Routine::her2k:
      return 2 * square * k;
    case Routine::trmm:
    case Routine::trsm:
      return square * rhs;
    case Routine::cholesky:
      return square * n / 3;
    case Routine::lu_factor:
      return least * least * (std::max(m, n) - (least / 3));
    case Routine::refined_solve:
      return 2 * square * ((n / 3.0) + rhs);
    default:
      return 2 * square * rhs;
  }
}

}  // namespace kukri::cli
