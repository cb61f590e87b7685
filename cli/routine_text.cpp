#include "cli/routine_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/case_text.hpp"
#include "cli/error.hpp"
#include "cli/names.hpp"
#include "cli/text.hpp"

namespace kukri::cli {
namespace {

using Orders = std::pair<Order, Order>;

constexpr Order kRow = Order::row_major;
constexpr Order kColumn = Order::column_major;
constexpr Name<Orders> kOrders[] = {{"column", {kColumn, kColumn}}, {"row", {kRow, kRow}},      {"rc", {kRow, kColumn}},
                                    {"cr", {kColumn, kRow}},        {"cc", {kColumn, kColumn}}, {"rr", {kRow, kRow}}};
constexpr Name<Side> kSides[] = {{"left", Side::left}, {"right", Side::right}};
constexpr Name<Triangle> kTriangles[] = {{"lower", Triangle::lower}, {"upper", Triangle::upper}};
constexpr Name<Diagonal> kDiagonals[] = {{"stored", Diagonal::stored}, {"unit", Diagonal::unit}};

template <class Holds>
std::string names_of_those(Holds holds) {
  std::vector<const char*> names;
  for (int number = 0; number <= static_cast<int>(Routine::refined_solve); ++number) {
    if (const auto routine = static_cast<Routine>(number); holds(routine)) names.push_back(name_of(routine));
  }
  return fmt::to_string(fmt::join(names, ", "));
}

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

const char* name_of_orders(const Case& gemm) { return name_in(kOrders, Orders{gemm.a.order, gemm.d.order}); }

}  // namespace

RoutineDraft::RoutineDraft(Routine routine) : shape_{.routine = routine} {
  draft_.gemm.a = {routine == Routine::refined_solve ? DataType::f64 : DataType::f32, kColumn};
  draft_.gemm.d.order = kColumn;
}

void RoutineDraft::set_order(const std::string& word) {
  const auto [a, d] = value_named(kOrders, word);
  if (a != d && (is_factorisation(shape_.routine) || shape_.routine == Routine::gemv)) {
    fail("{} has one matrix: write column or row", name_of(shape_.routine));
  }
  draft_.gemm.a.order = a;
  draft_.gemm.d.order = d;
}

void RoutineDraft::set(std::string_view field, const std::string& word) {
  if (!takes(shape_.routine, field)) {
    fail("it is not for {}, only for {}", name_of(shape_.routine),
         names_of_those([&](Routine routine) { return takes(routine, field); }));
  }
  Case& gemm = draft_.gemm;
  if (field == "suite") gemm.suite = word;
  if (field == "m") shape_.m = parse_integer(word);
  if (field == "n") shape_.n = parse_integer(word);
  if (field == "k") shape_.k = parse_integer(word);
  if (field == "rhs") shape_.rhs = parse_integer(word);
  if (field == "batch") gemm.batch_count = parse_integer(word);
  if (field == "dtype") set_dtype(draft_, word);
  if (field == "precision") precision_ = parse_precision(word);
  if (field == "output") output_ = parse_type(word);
  if (field == "order") set_order(word);
  if (field == "side") shape_.side = value_named(kSides, word);
  if (field == "triangle") shape_.triangle = value_named(kTriangles, word);
  if (field == "diagonal") shape_.diagonal = value_named(kDiagonals, word);
  if (field == "alpha") gemm.alpha = parse_real(word);
  if (field == "beta") gemm.beta = parse_real(word);
}

Case RoutineDraft::completed() const {
  Case whole = draft_.gemm;
  if (draft_.b_type.value_or(whole.a.type) != whole.a.type) fail("'dtype' must be one type, for all the matrices");
  settle_precision(whole, precision_);
  whole.b = {whole.a.type, is_rank_update(shape_.routine) ? whole.a.order : whole.d.order};
  whole.d.type = output_.value_or(whole.a.type);
  whole.peer = PeerKind::vendor;
  RoutineShape& shape = whole.routine.emplace(shape_);
  if (shape.m == 0) shape.m = shape.n;
  if (shape.k == 0) shape.k = shape.n;
  if (shape.rhs == 0) shape.rhs = usual_rhs(shape);
  return whole;
}

std::optional<Routine> find_routine(std::string_view word) {
  if (word == "lu") return Routine::lu_factor;
  for (int number = 0; number <= static_cast<int>(Routine::refined_solve); ++number) {
    if (const auto routine = static_cast<Routine>(number); word == name_of(routine)) return routine;
  }
  return std::nullopt;
}

Routine parse_routine(std::string_view word) {
  const std::optional<Routine> routine = find_routine(word);
  if (!routine) fail("'{}' is not one of {}", word, routine_names());
  return *routine;
}

std::string routine_names() {
  return names_of_those([](Routine) { return true; });
}

std::string routine_label(const Case& gemm) {
  const RoutineShape& shape = gemm.routine.value();
  std::string text = name_of(shape.routine);
  if (shape.m != shape.n) text += fmt::format(" m={}", shape.m);
  text += fmt::format(" n={}", shape.n);
  if (shape.k != shape.n) text += fmt::format(" k={}", shape.k);
  if (shape.rhs != usual_rhs(shape)) text += fmt::format(" rhs={}", shape.rhs);
  text += fmt::format(" {}{}", label_of_types(gemm), label_of_precision(gemm));
  if (gemm.a.order == kRow || gemm.d.order == kRow) text += fmt::format(" {}", name_of_orders(gemm));
  if (shape.side == Side::right) text += " right";
  if (shape.triangle == Triangle::upper) text += " upper";
  if (shape.diagonal == Diagonal::unit) text += " unit";
  if (gemm.batch_count != 1) text += fmt::format(" batch={}", gemm.batch_count);
  if (gemm.alpha != 1) text += fmt::format(" alpha={}", gemm.alpha);
  if (gemm.beta != 0) text += fmt::format(" beta={}", gemm.beta);
  if (gemm.d.type != gemm.a.type) text += fmt::format(" D={}", name_of(gemm.d.type));
  return text;
}

std::vector<std::string> routine_columns() {
  return {"suite",     "operation", "m",     "n",    "k",        "rhs",      "batch", "dtype",
          "precision", "output",    "order", "side", "triangle", "diagonal", "alpha", "beta"};
}

std::vector<std::string> routine_fields(const Case& gemm) {
  const RoutineShape& shape = gemm.routine.value();
  std::vector<std::string> fields{gemm.suite,
                                  name_of(shape.routine),
                                  fmt::to_string(shape.m),
                                  fmt::to_string(shape.n),
                                  fmt::to_string(shape.k),
                                  fmt::to_string(shape.rhs),
                                  fmt::to_string(gemm.batch_count),
                                  name_of(gemm.a.type),
                                  name_of(gemm.precision),
                                  name_of(gemm.d.type),
                                  name_of_orders(gemm),
                                  name_in(kSides, shape.side),
                                  name_in(kTriangles, shape.triangle),
                                  name_in(kDiagonals, shape.diagonal),
                                  fmt::to_string(gemm.alpha),
                                  fmt::to_string(gemm.beta)};
  const std::vector<std::string> columns = routine_columns();
  for (size_t index = 0; index < fields.size(); ++index) {
    if (!takes(shape.routine, columns[index])) fields[index].clear();
  }
  return fields;
}

}  // namespace kukri::cli
