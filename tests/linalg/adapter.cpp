#include "adapter.hpp"

namespace kukri::test {
namespace {

/// For all routines.
class BadRoutineCalls : LinalgNames {
 public:
  BadRoutineCalls() {
    add_bad_shapes();
    add_bad_types_and_choices();
    add_bad_memory();
    add_bad_options();
  }

  std::vector<BadCall<RoutineAdapter>> list;

 private:
  using enum StatusCode;
  using C = RoutineCall&;
  using O = Options&;

  void add(const Cases& cases, StatusCode code, const char* text, void (*spoil)(C, O)) {
    for (const Case& given : cases) {
      list.push_back({given, code, text, [=](RoutineAdapter& made) { spoil(made.trial.call, made.trial.options); }});
    }
  }
  void add(const std::vector<Routine>& routines, const char* text, void (*spoil)(C, O)) {
    add(Cases{{.n = 7, .k = 5}}.of(routines), invalid_argument, text, spoil);
  }

  void add_bad_shapes() {
    add(kAsynchronous, "is -1 x", [](C call, O) { call.d.rows = -1; });
    add({gemv}, "gemv: x is 4 x 1: it must be 5 x 1, since A is 7 x 5", [](C call, O) { call.b.rows = 4; });
    add({gemv}, "y is 6 x 1: it must be 7 x 1", [](C call, O) { call.d.rows = 6; });
    add({syrk, herk, syr2k, her2k}, "C is 7 x 6: it must be 7 x 7", [](C call, O) { call.d.cols = 6; });
    add({syr2k, her2k, symm, hemm, refined_solve}, "B is 7 x 4: it must be 7 x 5", [](C call, O) { call.b.cols = 4; });
    add({symm, hemm, trmm, trsm, cholesky_solve, lu_solve, refined_solve}, "A is 7 x 6: it must be square",
        [](C call, O) { call.a.cols = 6; });
    add({cholesky}, "cholesky: A is 7 x 6: it must be square", [](C call, O) { call.d.cols = 6; });
    add({symm, trmm, trsm, lu_solve}, "is 7 x 5: it must be 7 x 7", [](C call, O) { call.side = Side::right; });
    add({gemv, syrk, trsm, lu_solve}, "A has a batch count of 2", [](C call, O) { call.a.batch_count = 2; });
    add({{.routine = refined_solve, .batches = 2}}, unsupported, "one matrix at a time", [](C, O) {});
  }

  void add_bad_types_and_choices() {
    add({gemv, herk, trsm, cholesky, lu_factor}, "A is f16: it must be f32, f64, c64 or c128",
        [](C call, O) { call.a.type = call.b.type = call.d.type = f16; });
    add({syrk}, "A is s8: it must be f32, f64, c64 or c128, f16 or bf16", [](C call, O) { call.a.type = s8; });
    add({syrk}, "C is f64: it must be bf16 like A, or f32", [](C call, O) { call.a.type = bf16; });
    add({syr2k, symm, refined_solve}, "B is f32: it must be f64 like A", [](C call, O) { call.b.type = f32; });
    add({trmm, trsm, cholesky_solve, lu_solve}, "B is f32: it must be f64", [](C call, O) { call.d.type = f32; });
    add({refined_solve}, "A is f32: it must be f64 or c128", [](C call, O) { call.a.type = f32; });
    add({trsm}, "routine is 14", [](C call, O) { call.routine = Routine{14}; });
    add({trsm}, "side is 2", [](C call, O) { call.side = Side{2}; });
    add({trsm}, "triangle 3", [](C call, O) { call.triangle = Triangle{3}; });
    add({trsm}, "diagonal 4", [](C call, O) { call.diagonal = Diagonal{4}; });
  }

  void add_bad_memory() {
    add(kAsynchronous, "is a null pointer", [](C call, O) { call.d.data = nullptr; });
    add(kAsynchronous, "overlaps itself", [](C call, O) { call.d.row_stride = 0; });
    add({gemv, syrk, trsm, lu_solve}, "A is a null pointer", [](C call, O) { call.a.data = nullptr; });
    add({symm}, "a multiple of 8", [](C call, O) { call.b.data = static_cast<const char*>(call.b.data) + 4; });
    add({syrk, trmm, trsm, cholesky_solve}, "memory of its own", [](C call, O) { call.a.data = call.d.data; });
    add({gemv, symm, refined_solve}, "memory of its own", [](C call, O) { call.b.data = call.d.data; });
    add(kFactorisations, "info is a null pointer", [](C call, O) { call.info = nullptr; });
    add({lu_factor, lu_solve}, "pivots is a null pointer", [](C call, O) { call.pivots = nullptr; });
    add({lu_factor}, "overlaps pivots", [](C call, O) { call.info = call.pivots; });
    add(kFactorisations, "overlaps A", [](C call, O) { call.info = static_cast<int32_t*>(call.d.data); });
    add({lu_solve}, "overlaps B", [](C call, O) { call.pivots = static_cast<int32_t*>(call.d.data); });
    add({refined_solve}, "outcome is a null pointer", [](C call, O) { call.outcome = nullptr; });
  }

  void add_bad_options() {
    const char* const text = "options has a field that this routine does not take";
    add({cholesky, cholesky_solve, lu_factor, lu_solve, refined_solve}, text, [](C, O options) { options.alpha = 2; });
    add({trmm, trsm, cholesky}, text, [](C, O options) { options.beta = 1; });
    add(kAsynchronous, text, [](C, O options) { options.activation = Activation::relu; });
    add({syrk}, "only alpha, beta, precision", [](C call, O options) { options.c = call.d; });
    add({gemv}, text, [](C call, O options) { options.bias = call.b; });
    add({gemv}, text, [](C, O options) { options.batch_invariant = true; });
    add({gemv, trsm}, "options.alpha is 1+2i: it must be real", [](C, O options) { options.alpha = {1, 2}; });
    const Cases complex{{.type = c128}};
    add(complex.of({herk}), invalid_argument, "options.alpha is 1+2i", [](C, O options) { options.alpha = {1, 2}; });
    add(complex.of({herk, her2k}), invalid_argument, "options.beta is 0-1i",
        [](C, O options) { options.beta = {0, -1}; });
    add({syrk, trmm}, "options.alpha points to f32: it must point to f64",
        [](C call, O options) { options.alpha = {call.a.data, f32}; });
    add(kAsynchronous, "needs f32 or c64 inputs", [](C, O options) { options.precision = Precision::f32x3; });
    add({syrk}, "options.precision is f16_sums", [](C, O options) { options.precision = Precision::f16_sums; });
  }
};

}  // namespace

Status RoutineAdapter::prepare(const Execution& execution, bool loads, size_t& bytes) const {
  // Memory that is yet to be allocated counts as aligned.
  RoutineCall ahead = trial.call;
  if (trial.given.a.spacing == Spacing::aligned) ahead.a.data = nullptr;
  if (trial.given.b.spacing == Spacing::aligned) ahead.b.data = nullptr;
  if (trial.given.d.spacing == Spacing::aligned) ahead.d.data = nullptr;
  ahead.pivots = ahead.info = nullptr;
  ahead.outcome = nullptr;
  return (loads ? prepare_routine : routine_workspace)(ahead, with_execution(trial.options, execution), bytes);
}

std::vector<BadCall<RoutineAdapter>> RoutineAdapter::bad_calls_of(bool blas) {
  std::vector<BadCall<RoutineAdapter>> list = BadRoutineCalls().list;
  std::erase_if(list, [&](const auto& bad) { return (bad.given.routine <= Routine::trsm) != blas; });
  return list;
}

}  // namespace kukri::test
