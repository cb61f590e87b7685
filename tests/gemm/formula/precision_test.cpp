// How exact each precision is, and that the bits of a row can be kept from depending on the batch.
#include <cfloat>
#include <cmath>

#include "calls.hpp"

namespace kukri::test {
namespace {

using testing::Matrix;

class Precisions : public FormulaTest {
 protected:
  /// What a call of the core gives for x times y, in the last place of a K that is otherwise zeros.
  [[nodiscard]] double product(const char* name, double x, double y) const {
    Call call = core_call(name);
    call.size = {call.size.m, call.size.n, 37};
    Trial trial(device(), call);
    trial["A"].fill([&](int64_t, int64_t k, int64_t) { return k == 36 ? x : 0; });
    trial["B"].fill([&](int64_t k, int64_t, int64_t) { return k == 36 ? y : 0; });
    fill_with(trial["D"], 0);
    EXPECT_OK(trial.run());
    EXPECT_OK(trial["D"].check_guards());
    return trial["D"].get(9, 2);
  }
};
RUN_ON(Precisions, kGpu, kEmulator);

TEST_P(Precisions, Tf32RoundsBothInputsToNearest) {
  for (const char* name : {"tf32", "tf32 on ampere"}) {
    SCOPED_TRACE(name);
    for (const auto& [given, rounded] : {std::pair{2049.5, 2050.0}, {2048.5, 2048}, {-4095.5, -4096}}) {
      EXPECT_EQ(product(name, given, 1), rounded);
      EXPECT_EQ(product(name, 1, given), rounded);
    }
  }
}

TEST_P(Precisions, F32x3KeepsInfinitiesHugeValuesAndSubnormals) {
  constexpr double kInfinity = INFINITY;
  const std::tuple<double, double, double> products[] = {
      {kInfinity, 1, kInfinity},           {kInfinity, -0x1.ffffp0, -kInfinity},
      {-kInfinity, kInfinity, -kInfinity}, {0x1.fffcp127, 0.5, 0x1.fffcp126},
      {0x1p100, 0x1p100, kInfinity},       {0x1.8p-130, 0x1p100, 0x1.8p-30},
      {1 + 0x1p-22, 3, 3 + (3 * 0x1p-22)}, {8191.9F, kInfinity, kInfinity},
      {0x1p-149, -kInfinity, -kInfinity},  {FLT_MAX, 1, FLT_MAX},
      {0x1p-149, 0x1p100, 0x1p-49},        {0x1.00fff8p-127, 0x1p40, 0x1.00fff8p-87},
      {0x1p-100, 0x1.8p-48, 0x1.8p-148},   {0x1p60, 0x1.fffffep60, 0x1.fffffep120}};
  for (const char* name : {"f32x3", "f32x3 on ampere"}) {
    SCOPED_TRACE(name);
    for (const auto& [x, y, expected] : products) {
      EXPECT_EQ(product(name, x, y), expected) << x << " x " << y;
      EXPECT_EQ(product(name, y, x), expected) << y << " x " << x;
    }
    EXPECT_NEAR(product(name, 1e-42F, 1e30F) / (double{1e-42F} * 1e30F), 1, 0x1p-21);
    EXPECT_TRUE(std::isnan(product(name, kInfinity, 0)));
    EXPECT_TRUE(std::isnan(product(name, 1, NAN)));
  }
}

/// Values too large for the split make the kernels sum some elements again. Those must be the right ones, over the
/// right part of K, in the right half of a gated product.
TEST_P(Precisions, F32x3SumsHugeRowsAndColumnsExactly) {
  std::vector calls{core_call("f32x3"), core_call("f32x3 on ampere")};
  const auto add = [&](gemm::Config config, Activation activation) {
    config.precision = Precision::f32x3;
    calls.push_back({.name = "huge", .config = config, .a = {DataType::f32}, .activation = activation});
  };
  add({.tile = {64, 40, 32}, .swap = true}, Activation::swiglu);
  add({.tile = {128, 32, 32}}, Activation::swiglu);
  add({.tile = {128, 72, 32}, .slices = 3}, Activation::none);
  for_each_in_parallel(calls, [&](const Call& call) {
    Trial trial(device(), call);
    const int gate = is_gated(call.activation) ? call.size.n : 0;
    // The huge places of K meet tiny ones in the other operand.
    const auto spread = [](int64_t line, int64_t k, bool of_a) {
      const double small = static_cast<double>(((line * 7) + (k * 3)) % 5) - 2;
      if (k % 100 != (of_a ? 3 : 4)) return k % 100 == (of_a ? 4 : 3) ? small * 0x1p-120 : small;
      return line % 9 == 2 ? small * 0x1p120 : 0;
    };
    trial["A"].fill([&](int64_t row, int64_t k, int64_t batch) { return spread(row + batch, k, true); });
    trial["B"].fill([&](int64_t k, int64_t col, int64_t batch) { return spread(col + gate + batch, k, false); });
    EXPECT_OK(trial.verify()) << call;
  });
}

/// The root of the summed squares of D's errors, over that of a loop of fused multiply-adds in f32.
double error_beside_fma(Trial& trial) {
  const testing::Reference exact = trial.expected().d;
  EXPECT_OK(trial.run());
  EXPECT_OK(trial["D"].check_guards());
  const Matrix& a = trial["A"];
  const Matrix& b = trial["B"];
  const auto [m, n, depth, batches] = trial.call.size;
  std::vector<float> sums(exact.size());
  std::vector<float> right(n);
  for (int k = 0; k < depth; ++k) {
    for (int col = 0; col < n; ++col) right[col] = static_cast<float>(b.get(k, col));
    for (int row = 0; row < m; ++row) {
      const auto left = static_cast<float>(a.get(row, k));
      for (int col = 0; col < n; ++col) sums[(row * n) + col] = std::fma(left, right[col], sums[(row * n) + col]);
    }
  }
  double ours = 0;
  double theirs = 0;
  for (int i = 0; i < m * n; ++i) {
    ours += std::pow(trial["D"].get(i / n, i % n) - exact[i].value, 2);
    theirs += std::pow(sums[i] - exact[i].value, 2);
  }
  return std::sqrt(ours / theirs);
}

TEST_P(Precisions, F32x3HasAtMostTwiceTheErrorOfFmas) {
  std::vector<Call> calls;
  for (const char* name : {"f32x3", "f32x3 on ampere"}) {
    for (const int depth : {65536, 4096, 256, 32}) calls.emplace_back(core_call(name)).size = {14, 15, depth};
  }
  for_each_in_parallel(calls, [&](const Call& call) {
    Trial trial(device(), call);
    trial.use_normal_data();
    EXPECT_LE(error_beside_fma(trial), 2) << call;
  });
}

/// Every term is 1 + 2^-43. A sum past 2^10 has no room for that last bit, so one running sum would lose nearly all.
TEST_P(Precisions, DoublesAreSummedInTwoLevelsOnHopper) {
  constexpr int kDepth = 8192;
  for (const DataType type : {DataType::f64, DataType::c128}) {
    Trial trial(device(), {.config = gemm::Config{.tile = {64, 32, 16}}, .size = {3, 2, kDepth}, .a = {type}});
    trial["A"].fill([](int64_t row, int64_t k, int64_t) {
      return row == 2 && k == 700 ? std::numeric_limits<double>::infinity() : 1 + 0x1p-43;
    });
    trial["B"].fill([](int64_t, int64_t col, int64_t) { return col == 0 ? 1 : -1; });
    ASSERT_OK(trial.run());
    ASSERT_OK(trial["D"].check_guards());
    EXPECT_NEAR(trial["D"].get_complex(1, 0).real(), kDepth * (1 + 0x1p-43), kDepth * 0x1p-45);
    EXPECT_EQ(trial["D"].get_complex(2, 1).real(), -std::numeric_limits<double>::infinity());
  }
}

TEST_P(Precisions, BatchInvariantRowsKeepTheirBitsWhateverMIs) {
  const std::vector<Call> calls{
      {.name = "FP8", .a = {DataType::e4m3}, .scale_a = {Per::strip}, .scale_b = {Per::block}},
      {.name = "f32x3", .a = {DataType::f32}, .precision = Precision::f32x3}};
  for_each_in_parallel(calls, [&](Call call) {
    constexpr int kWidth = 72;
    std::vector<double> first;
    for (const int rows : thorough() ? std::vector{3, 40, 300, 3000} : std::vector{3, 150}) {
      call.size = {rows, kWidth, 1100};
      Trial trial(device(), call);  // Matrices are filled row by row, so the first rows are the same for every M.
      trial.use_normal_data();
      trial.options.batch_invariant = true;
      ASSERT_OK(trial.verify()) << call;
      std::vector<double> found(size_t{3} * kWidth);
      for (int i = 0; i < 3 * kWidth; ++i) found[i] = trial["D"].get(i / kWidth, i % kWidth);
      if (first.empty()) first = found;
      EXPECT_EQ(found, first) << call;
    }
  });
}

}  // namespace
}  // namespace kukri::test
