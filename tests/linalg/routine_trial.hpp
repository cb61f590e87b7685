// One call of a BLAS routine or a solver: its description, its matrices on a device, and the check of what it wrote.
#pragma once

#include <functional>
#include <optional>
#include <ostream>

#include <kukri/linalg.hpp>

#include "matrix_maker.hpp"
#include "placed_batch.hpp"

namespace kukri::test {

struct RoutineCase {
  Routine routine = Routine::gemv;
  DataType type = DataType::f64;
  int n = 37;                 ///< The order of the square matrix, or the rows of the A of gemv and lu_factor.
  int k = 19;                 ///< The other extent, if there is one. For lu_factor see `cols`.
  std::optional<int> cols{};  ///< Of lu_factor's matrix, unless it is square.
  Side side = Side::left;
  Triangle triangle = Triangle::lower;
  Diagonal diagonal = Diagonal::stored;
  Lay a{};
  Lay b{};
  Lay d{};
  int batches = 1;
  /// Each counts where the routine takes it, and its imaginary part where that may be complex.
  Number alpha{2, -1};
  Number beta{-1, 3};
  bool scalars_on_device = false;
  Precision precision = Precision::full;
  std::optional<DataType> d_type{};
  Content content = Content::random;  ///< For the solvers. Products get whole numbers, and must be exact.
  /// Changes a solver's matrix, which is whole even where only a triangle counts.
  std::function<void(Dense& matrix, int batch)> edit{};
  std::vector<int32_t> info{};  ///< What each matrix must give, unless it is 0 for all.
  uint64_t seed = 0;

  [[nodiscard]] bool is(std::initializer_list<Routine> routines) const;
  [[nodiscard]] bool updates_triangle() const { return routine >= Routine::syrk && routine <= Routine::her2k; }
  [[nodiscard]] bool is_product() const { return routine <= Routine::trmm; }
  [[nodiscard]] bool factors() const { return is({Routine::cholesky, Routine::lu_factor}); }
  [[nodiscard]] bool has_alpha() const { return routine <= Routine::trsm; }
  [[nodiscard]] bool has_beta() const { return routine <= Routine::hemm; }
  [[nodiscard]] bool has_b() const;
  [[nodiscard]] bool has_side() const;
  [[nodiscard]] bool has_triangle() const { return routine > Routine::gemv && routine <= Routine::cholesky_solve; }
  [[nodiscard]] bool has_diagonal() const { return is({Routine::trmm, Routine::trsm}); }
  [[nodiscard]] bool is_hermitian() const;
};

std::ostream& operator<<(std::ostream& out, const RoutineCase& given);

/// Whatever a routine should not read holds NaNs, and whatever it should not write is checked.
class RoutineTrial {
 public:
  /// For a solve from factors, it runs the factorisation.
  RoutineTrial(Device& device, const RoutineCase& described);

  /// Gives the outputs their first values again.
  void reset();
  Status run() const { return run_routine(call, options); }
  /// Fills `results`, and checks only that nothing around them was written.
  Status download_results() { return d_.placed->read(results); }
  /// Downloads and checks everything.
  Status check();
  Status verify();
  /// For a call that was refused.
  Status check_nothing_written();

  const RoutineCase given;
  RoutineCall call;
  Options options;
  Refinement outcome{.iterations = -1, .info = -1};

  // These are from the last check().
  std::vector<Dense> results;
  std::vector<int32_t> pivots;
  double residual = 0;

 private:
  /// A matrix argument. Without a `placed`, the routine does not have it.
  struct Argument {
    std::vector<Dense> values;
    std::optional<PlacedBatch> placed;

    [[nodiscard]] const Dense& at(int batch) const { return values[values.size() == 1 ? 0 : batch]; }
  };

  [[nodiscard]] int count_of(const Lay& lay) const { return lay.batch == BatchForm::shared ? 1 : given.batches; }
  [[nodiscard]] int pivot_count() const;
  /// Turns a matrix of a call on the right into that of the same call on the left, and back.
  [[nodiscard]] Dense leftward(const Dense& matrix) const;
  AnyView place(Argument& argument, DataType type, int rows, int cols, const Lay& lay,
                const std::function<Dense(int batch)>& make);
  Scalar coefficient(Number value, DataType type);
  void set_up_product(MatrixMaker& maker);
  void set_up_solver(MatrixMaker& maker);
  [[nodiscard]] Dense expected_product(int batch) const;
  [[nodiscard]] Status check_unused_half(int batch) const;
  [[nodiscard]] Status check_product(int batch) const;
  [[nodiscard]] Status check_pivots(int batch) const;
  [[nodiscard]] double residual_of(int batch) const;
  Status check_matrix(int batch, int32_t info);

  Device* device_;
  Number alpha_ = 1;
  Number beta_ = 0;
  Argument a_;
  Argument b_;
  Argument d_;
  Argument systems_;  ///< The whole matrices that a solver is about.
  Argument pivots_;
  Argument info_;
  std::vector<PlacedBatch> scalars_;
};

}  // namespace kukri::test
