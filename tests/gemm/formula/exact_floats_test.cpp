// Whichever kernel runs f32 and c64 at their default precision, it gives up nothing beside fused multiply-adds in f32.
#include <bit>
#include <cmath>
#include <random>

#include "calls.hpp"

namespace kukri::test {
namespace {

using gemm::Backend;
using gemm::Config;
using testing::Number;

class ExactFloats : public FormulaTest {
 protected:
  /// Calls `test(trial)` for each type on each kind of kernel, and on the planner's choice.
  template <class Test>
  void for_each_kernel(Size size, Test test) {
    std::vector<Call> calls;
    for (const DataType type : {DataType::f32, DataType::c64}) {
      const int k = 128 / size_of(type);
      const std::optional<Config> configs[] = {
          {},
          Config{.tile = {64, 32, k}, .precision = Precision::f32x3},
          Config{.tile = {32, 32, k}, .backend = Backend::ampere, .precision = Precision::f32x3, .warps = {2, 1, 2}},
          Config{.tile = {32, 32, k}, .stages = 4, .backend = Backend::ampere, .warps = {2, 2}}};
      for (const std::optional<Config>& config : configs)
        calls.push_back({.name = "exact", .config = config, .size = size, .a = {type}});
    }
    for_each_in_parallel(calls, [&](const Call& call) {
      SCOPED_TRACE(::testing::PrintToString(call));
      Trial trial(device(), call);
      test(trial);
    });
  }

  /// Fills a matrix with `part()`, twice for a complex element.
  template <class Part>
  static void fill_parts(testing::Matrix& matrix, Part part) {
    matrix.fill([&](auto...) { return Number{part(), is_complex(matrix.layout().type) ? part() : 0}; });
  }

  static void run(Trial& trial) {
    EXPECT_OK(trial.run());
    EXPECT_OK(trial["D"].check_guards());
  }
};
RUN_ON(ExactFloats, kGpu, kEmulator);

TEST_P(ExactFloats, AnyFiniteMatrixTimesTheIdentityIsItself) {
  constexpr int kSide = 75;
  for_each_kernel({kSide, kSide, kSide}, [](Trial& trial) {
    std::mt19937 random(1);
    // Subnormal numbers, those that the split takes, and all.
    for (const uint32_t exponents : {2U, 200U, 255U}) {
      for (const auto& [any, identity] : {std::pair("A", "B"), {"B", "A"}}) {
        fill_parts(trial[any], [&] {
          return std::bit_cast<float>(static_cast<uint32_t>((random() & 0x807fffffU) | (random() % exponents) << 23));
        });
        trial[identity].fill([](int64_t row, int64_t col, int64_t) { return row == col ? 1 : 0; });
        run(trial);
        for (int i = 0; i < kSide * kSide; ++i)
          ASSERT_EQ(trial["D"].get_complex(i / kSide, i % kSide), trial[any].get_complex(i / kSide, i % kSide));
      }
    }
  });
}

/// Terms of one sign and of very different sizes are the worst for sums that the tensor cores truncate.
TEST_P(ExactFloats, EveryElementKeepsTheBoundOfFusedMultiplyAdds) {
  for (const int depth : {32, 33, 700}) {
    for_each_kernel({19, 21, depth}, [&](Trial& trial) {
      std::mt19937 random(depth);
      const double terms = depth * (is_complex(trial.call.a.type) ? 2 : 1);
      for (const unsigned spread : {1, 13, 40}) {
        for (const char* name : {"A", "B"}) {
          fill_parts(trial[name], [&] {
            return std::bit_cast<float>(
                static_cast<uint32_t>((random() & 0x7fffffU) | (127 - (random() % spread)) << 23));
          });
        }
        run(trial);
        for (int i = 0; i < 19 * 21; ++i) {
          Number exact = 0;
          Number magnitude = 0;
          for (int k = 0; k < depth; ++k) {
            const Number a = trial["A"].get_complex(i / 21, k);
            const Number b = trial["B"].get_complex(k, i % 21);
            exact += a * b;
            magnitude += Number((a.real() * b.real()) + (a.imag() * b.imag()), (a * b).imag());
          }
          const Number error = trial["D"].get_complex(i / 21, i % 21) - exact;
          ASSERT_LE(std::abs(error.real()), terms * 0x1p-24 * magnitude.real());
          ASSERT_LE(std::abs(error.imag()), terms * 0x1p-24 * magnitude.imag());
        }
      }
    });
  }
}

TEST_P(ExactFloats, TheLeastSubnormalKeepsTheBoundToo) {
  for_each_kernel({19, 21, 32}, [](Trial& trial) {
    trial["A"].fill([](int64_t, int64_t k, int64_t) { return k == 0 ? 0x1p40 : (k == 1 ? 0x1.fcp23 : 0); });
    trial["B"].fill([](auto...) { return 0x1p-149; });
    run(trial);
    EXPECT_EQ(trial["D"].get_complex(18, 20), Number(0x1p-109 + 0x1.fcp-126));
  });
}

TEST_P(ExactFloats, InfinitiesAndNansReachTheElementsThatTheyWouldByFma) {
  constexpr Size kSize{70, 41, 45};
  for_each_kernel(kSize, [&](Trial& trial) {
    std::mt19937 random(2);
    for (const char* name : {"A", "B"}) {
      fill_parts(trial[name], [&] {
        constexpr float kRare[] = {INFINITY, -INFINITY, INFINITY, NAN};
        return random() % 400 == 0 ? kRare[random() % 4] : static_cast<float>(random() % 7) - 2;
      });
    }
    run(trial);
    const auto same = [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); };
    for (int i = 0; i < kSize.m * kSize.n; ++i) {
      double re = 0;
      double im = 0;
      for (int k = 0; k < kSize.k; ++k) {
        const Number a = trial["A"].get_complex(i / kSize.n, k);
        const Number b = trial["B"].get_complex(k, i % kSize.n);
        re += (a.real() * b.real()) - (a.imag() * b.imag());
        if (is_complex(trial.call.a.type)) im += (a.real() * b.imag()) + (a.imag() * b.real());
      }
      const Number found = trial["D"].get_complex(i / kSize.n, i % kSize.n);
      ASSERT_TRUE(same(found.real(), re) && same(found.imag(), im)) << found << " for " << Number(re, im);
    }
  });
}

}  // namespace
}  // namespace kukri::test
