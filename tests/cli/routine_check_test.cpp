// The check of a routine's result, shown results that plain loops have made, and those with one flaw.
#include <complex>

#include "cli/ops/linalg/operands.hpp"
#include "command.hpp"

namespace kukri::cli {
namespace {

using Value = std::complex<double>;

/// A case on the host, just before its call.
struct Staged {
  RoutineShape shape;
  std::vector<Number> memory;
  RoutineOperands operands;

  explicit Staged(const std::string& row)
      : shape(parse_shapes<RoutineShape>("operation,n,dtype,order,batch,m,k,triangle\n" + row).at(0)) {
    const auto place_in = [&](Arena arena) {
      operands = place(shape, arena, {.device = {.emulated = true}});
      return static_cast<size_t>(arena.bytes());
    };
    memory.resize(place_in(Arena()) / sizeof(Number));
    place_in(Arena(memory.data()));
    prepare_inputs(shape, operands, {});
    restore(operands, {});
    poison_results(shape, operands, {});
  }

  static Value get(const AnyView& view, int row, int col, int batch) {
    const Number value = element_at(view, row, col, batch);
    return {value.re, value.im};
  }
  [[nodiscard]] Value d(int row, int col, int batch) const { return get(operands.d, row, col, batch); }
  void set(int row, int col, int batch, Value value) const {
    write_element(shape.d.type, operands.d.address(row, col, batch), {value.real(), value.imag()});
  }
  [[nodiscard]] std::string mistakes(Author author = {}) const {
    return examine_routine(shape, operands, {}, author).mistakes;
  }

  void lower_herk(int batch) const {
    for (int row = 0; row < shape.n; ++row) {
      for (int col = 0; col <= row; ++col) {
        Value sum = 0;
        for (int k = 0; k < shape.k; ++k) {
          sum += get(operands.a.first, row, k, batch) * std::conj(get(operands.a.first, col, k, batch));
        }
        set(row, col, batch, sum);
      }
    }
  }

  void lower_cholesky(int batch) const {
    for (int col = 0; col < shape.n; ++col) {
      for (int row = col; row < shape.n; ++row) {
        Value rest = d(row, col, batch);
        for (int k = 0; k < col; ++k) rest -= d(row, k, batch) * std::conj(d(col, k, batch));
        set(row, col, batch, row == col ? std::sqrt(rest.real()) : rest / d(col, col, batch));
      }
    }
    operands.info[batch] = 0;
  }

  void lu(int batch, bool pivoting) const {
    for (int step = 0; step < shape.pivots(); ++step) {
      int best = step;
      for (int row = step; pivoting && row < shape.m; ++row) {
        if (std::abs(d(row, step, batch)) > std::abs(d(best, step, batch))) best = row;
      }
      operands.pivots[(batch * shape.pivots()) + step] = best + 1;
      for (int col = 0; col < shape.n; ++col) {
        const Value kept = d(step, col, batch);
        set(step, col, batch, d(best, col, batch));
        set(best, col, batch, kept);
      }
      for (int row = step + 1; row < shape.m; ++row) {
        set(row, step, batch, d(row, step, batch) / d(step, step, batch));
        for (int col = step + 1; col < shape.n; ++col) {
          set(row, col, batch, d(row, col, batch) - (d(row, step, batch) * d(step, col, batch)));
        }
      }
    }
    operands.info[batch] = 0;
  }
};

TEST(RoutineCheck, FindsOneWrongElementOfARankUpdate) {
  for (const char* row : {"herk,37,c64,row,2,,21", "syrk,37,f64,column,2,,300", "syrk,37,bf16,rc,2,,21"}) {
    SCOPED_TRACE(row);
    const Staged staged(row);
    staged.lower_herk(0);
    EXPECT_THAT(staged.mistakes(), HasSubstr("of batch 1"));
    staged.lower_herk(1);
    EXPECT_EQ(staged.mistakes(), "");

    staged.set(3, 20, 1, 7);
    EXPECT_EQ(staged.mistakes(), "row 3 of batch 1 has changed in the other triangle");
    EXPECT_EQ(staged.mistakes({.is_baseline = true}), "");
    const double slip = staged.shape.d.type == DataType::f64 ? 1e-9 : staged.shape.d.type == DataType::c64 ? 0.01 : 8;
    staged.set(30, 5, 0, staged.d(30, 5, 0) + slip);
    EXPECT_THAT(staged.mistakes(), ::testing::ContainsRegex("row 5 of batch 0 .* 2 of 74 rows"));
    for (const double special : {NAN, INFINITY}) {
      staged.set(2, 2, 0, special);
      EXPECT_THAT(staged.mistakes(), HasSubstr("row 2 of batch 0"));
    }
  }
}

TEST(RoutineCheck, CholeskysInputsArePositiveDefinite) {
  for (const char* row : {"cholesky,1,f32,row,500", "cholesky,3,c64,row,500", "cholesky,12,f32,column,300",
                          "cholesky,90,c128,column,2"}) {
    SCOPED_TRACE(row);
    const Staged staged(row);
    EXPECT_EQ(staged.mistakes(), "info of batch 0 is -1, not 0");
    for (int batch = 0; batch < staged.shape.batch_count; ++batch) staged.lower_cholesky(batch);
    EXPECT_EQ(staged.mistakes(), "");
    staged.set(0, 0, 1, staged.d(0, 0, 1) * 1.001);
    EXPECT_THAT(staged.mistakes(), HasSubstr("row 0 of batch 1"));
  }
}

TEST(RoutineCheck, JudgesLusPivots) {
  for (const char* row : {"lu,33,f32,column,1", "lu,20,c64,row,1,33", "lu,33,f64,row,1,20"}) {
    SCOPED_TRACE(row);
    const Staged staged(row);
    staged.lu(0, false);
    EXPECT_THAT(staged.mistakes(), HasSubstr("too large for partial pivoting"));
    restore(staged.operands, {});
    staged.lu(0, true);
    EXPECT_EQ(staged.mistakes(), "");

    int32_t* const pivots = staged.operands.pivots;
    EXPECT_THAT(staged.mistakes({.wide_pivots = true}), HasSubstr("pivot 0 of batch 0 is -1"));
    std::copy_n(pivots, staged.shape.pivots(), staged.operands.wide_pivots);
    pivots[4] = pivots[4] == 5 ? 6 : 5;
    EXPECT_THAT(staged.mistakes(), HasSubstr("scaled residual"));
    pivots[4] = 34;
    EXPECT_THAT(staged.mistakes(), HasSubstr("pivot 4 of batch 0 is 34, not from 5 to"));
    EXPECT_EQ(staged.mistakes({.wide_pivots = true}), "");
  }
}

TEST(RoutineCheck, NoRoutinePassesByDoingNothing) {
  for (int number = 0; number <= static_cast<int>(Routine::refined_solve); ++number) {
    const Staged staged(std::string(name_of(static_cast<Routine>(number))) + ",19");
    *staged.operands.info = 0;
    EXPECT_NE(staged.mistakes(), "") << number;
  }
}

TEST(RoutineInputs, DoNotDependOnTheOrder) {
  const Staged rows("lu,5,c64,row,2,7");
  const Staged columns("lu,5,c64,column,2,7");
  for (int index = 0; index < 70; ++index) {
    EXPECT_EQ(rows.d(index % 7, index % 5, index % 2), columns.d(index % 7, index % 5, index % 2));
  }
  EXPECT_NE(rows.d(1, 2, 0), rows.d(1, 2, 1));
}

}  // namespace
}  // namespace kukri::cli
