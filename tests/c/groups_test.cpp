// Groups, lists and packed weights through the C interface.
#include <gmock/gmock.h>

#include <memory>

#include "c_status.hpp"
#include "c_structs.hpp"
#include "gemm/weights/quantized.hpp"
#include "support/gemm_case.hpp"
#include "support/runtime.hpp"

namespace kukri::test {
namespace {

using ::testing::ElementsAre;
using Owner = std::unique_ptr<const void, decltype(&kukri_free_weights)>;
constexpr auto kInvalid = StatusCode::invalid_argument;

template <class Struct>
Struct zeroed() {
  Struct value{};
  value.size = sizeof value;
  return value;
}

/// A source of four bits as C states it, and what it packs into.
struct Packed {
  Packed(int32_t kind, const AnyConstView& integers, const AnyConstView& factors, const AnyConstView& zeros,
         const AnyConstView& groups = {})
      : matrices{describe(integers), describe(factors), describe(zeros), describe(groups)},
        source{sizeof source,
               kind,
               &matrices[0],
               &matrices[1],
               &matrices[2],
               groups.present() ? &matrices[3] : nullptr,
               32,
               4,
               KUKRI_BF16} {}

  Status pack() {
    KUKRI_TRY(from_c(kukri_pack_weights(&source, &weights)));
    owner.reset(weights.data);
    return {};
  }
  [[nodiscard]] std::vector<float> first_row() const {
    std::vector<float> values(weights.rows * weights.cols);
    const kukri_matrix to = describe(row_major(values.data(), weights.rows, weights.cols));
    EXPECT_OK(from_c(kukri_unpack_weights(&weights, &to)));
    values.resize(weights.cols);
    return values;
  }

  kukri_matrix matrices[4];
  kukri_weight_source source;
  kukri_packed_weights weights = zeroed<kukri_packed_weights>();
  Owner owner{nullptr, kukri_free_weights};
};

TEST(CWeights, EachKindOfCheckpointComesBack) {
  const std::vector<int32_t> words(8, 0x76543215);
  const int32_t zeros = 0x11111111;
  const std::vector<float> scales(8, 2);
  Packed awq(KUKRI_WEIGHTS_AWQ, per_tensor(words.data()), per_column(scales.data(), 8), per_tensor(&zeros));
  ASSERT_OK(awq.pack());
  EXPECT_THAT(awq.first_row(), ElementsAre(8, 6, 0, 8, 2, 10, 4, 12));
  for (const int32_t kind : {KUKRI_WEIGHTS_GPTQ, KUKRI_WEIGHTS_GPTQ_V2}) {
    Packed gptq(kind, per_column(words.data(), 8), per_column(scales.data(), 8), per_tensor(&zeros));
    ASSERT_OK(gptq.pack());
    EXPECT_EQ(gptq.weights.scale_type, KUKRI_BF16);
    EXPECT_THAT(gptq.first_row(), ::testing::Each(kind == KUKRI_WEIGHTS_GPTQ ? 6 : 8));
  }
}

TEST(CWeights, AClassicZeroPointOf0HasBorrowedFromTheNext) {
  const std::vector<int32_t> words(8, 0x9);
  const auto zeros = static_cast<int32_t>(0x0f888088 - 0x11111111);
  const std::vector<float> scales(8, 1);
  Packed gptq(KUKRI_WEIGHTS_GPTQ, per_column(words.data(), 8), per_column(scales.data(), 8), per_tensor(&zeros));
  ASSERT_OK(gptq.pack());
  EXPECT_THAT(gptq.first_row(), ElementsAre(1, 1, 9, 1, 1, 1, -6, 9));
}

TEST(CWeights, AScaleBeyondF16IsFoundAgainAndRefusesAnAOfF16) {
  const uint8_t integers[] = {1, 0};
  const float scale = 0x1p-30F;
  Packed packed(KUKRI_WEIGHTS_INTEGERS, per_tensor(&integers[0]), per_tensor(&scale), per_tensor(&integers[1]));
  // The struct of the first release ends before that field.
  packed.weights.size = 72;
  ASSERT_OK(packed.pack());
  ASSERT_OK(from_c(kukri_check_weights(&packed.weights)));
  EXPECT_EQ(packed.weights.scale_beyond_f16, 0);
  packed.weights.size = sizeof packed.weights;
  ASSERT_OK(from_c(kukri_check_weights(&packed.weights)));
  EXPECT_EQ(packed.weights.scale_beyond_f16, scale);

  half_t halves[2]{};
  const kukri_matrix a = describe(per_tensor(&halves[0]));
  const kukri_matrix d = describe(per_tensor(&halves[1]));
  kukri_options options = kNoOptions;
  options.packed_b = &packed.weights;
  EXPECT_TRUE(refused(from_c(kukri_matmul(&a, nullptr, &d, &options)), kInvalid, "a scale of 9.31e-10"));
  packed.source.f32_scales_as = 0;
  EXPECT_TRUE(refused(packed.pack(), kInvalid, "outside the normal range of f16"));
}

TEST(CWeights, APermutationTravelsInTheBytes) {
  const std::vector<int32_t> words(8, 0x7654321f);
  const int32_t zeros[] = {0, 0};
  const float scales[] = {1, 3};
  std::vector<int32_t> g_idx(64);
  for (int k = 0; k < 64; ++k) g_idx[k] = 1 - (k % 2);
  Packed gptq(KUKRI_WEIGHTS_GPTQ_V2, per_row(words.data(), 8), per_row(scales, 2), per_row(zeros, 2),
              per_column(g_idx.data(), 64));
  ASSERT_OK(gptq.pack());
  EXPECT_THAT(gptq.first_row(), ElementsAre(45));
  static_cast<uint8_t*>(const_cast<void*>(gptq.weights.data))[gptq.weights.bytes - 4] = 64;
  EXPECT_TRUE(refused(from_c(kukri_check_weights(&gptq.weights)), kInvalid, "permutation[63] is 64"));
  gptq.weights.permuted = 0;
  EXPECT_TRUE(refused(from_c(kukri_unpack_weights(&gptq.weights, gptq.matrices)), kInvalid, "as they were packed"));
  gptq.source.kind = KUKRI_WEIGHTS_AWQ;
  EXPECT_TRUE(refused(gptq.pack(), kInvalid, "only for GPTQ"));
  gptq.source.kind = 7;
  EXPECT_TRUE(refused(gptq.pack(), kInvalid, "source.kind is 7"));
}

using CGroups = RuntimeTest;
RUN_ON(CGroups, kGpu, kEmulator);

TEST_P(CGroups, GatherScatterAndPackedWeightsReachTheKernel) {
  const Quantized q({4, 32, true, DataType::bf16}, 75, 35, 2, true);
  const IntegerWeights from = q.source();
  Packed packed(KUKRI_WEIGHTS_INTEGERS, from.values, from.scales, from.zero_points);
  ASSERT_OK(packed.pack());
  const testing::Buffer copy(device(), packed.weights.bytes);
  ASSERT_OK(device().copy(copy.data(), packed.weights.data, copy.bytes()));
  packed.weights.data = copy.data();

  testing::Matrix a(device(), {DataType::bf16, 2, 75});
  testing::Matrix d(device(), {DataType::f32, 3, 35});
  testing::fill_integers(a, -2, 2, 1);
  const DeviceVector<int32_t> arrays(device(), {1, 3, /* gather */ 1, 0, 1, /* scatter */ 2, 0, 1});
  kukri_groups groups{sizeof groups, KUKRI_GROUPING_ROWS, arrays.data(), arrays.data() + 2, arrays.data() + 5, 3, 0};
  kukri_options options = kNoOptions;
  options.groups = &groups;
  options.packed_b = &packed.weights;
  const kukri_matrix left = describe(a.view());
  const kukri_matrix out = describe(d.view());
  ASSERT_OK(from_c(kukri_matmul(&left, nullptr, &out, &options)));

  testing::Reference reference;
  for (const auto& [row, group] : {std::pair{0, 1}, {1, 1}, {1, 0}}) {
    for (int col = 0; col < 35; ++col) {
      double& sum = reference.emplace_back().value;
      for (int k = 0; k < 75; ++k) sum += a.get(row, k) * q.weight(k, col, group);
    }
  }
  EXPECT_OK(testing::check_exact(d, reference));
  EXPECT_TRUE(refused(from_c(kukri_matmul(&left, &left, &out, &options)), kInvalid, "one must be NULL"));
  groups.kind = 4;
  EXPECT_TRUE(refused(from_c(kukri_matmul(&left, nullptr, &out, &options)), kInvalid, "options.groups.kind is 4"));
}

TEST_P(CGroups, EachProblemOfAListHasItsOwnTerms) {
  const gemm::detail::Spec spec{.b = {DataType::bf16, Order::column_major}};
  GemmCase tests[] = {{device(), spec, {5, 70, 33}}, {device(), spec, {66, 9, 70}}};
  const kukri_scalar factors[] = {{2, 0, nullptr, 0}, {-3, 0, nullptr, 0}};
  kukri_matrix matrices[2][3];
  kukri_problem problems[2];
  std::vector<testing::Reference> references;
  for (int i = 0; i < 2; ++i) {
    auto& [a, b, d] = tests[i];
    testing::fill_integers(d, -5, 5, 3);
    kukri_matrix* const own = matrices[i];
    own[0] = describe(a.view());
    own[1] = describe(b.view());
    own[2] = describe(d.view());
    problems[i] = {&own[0], &own[1], &own[2], &factors[i], &factors[1 - i], &own[2]};
    references.push_back(
        testing::reference_product(a, b, d, {.alpha = factors[i].real, .beta = factors[1 - i].real, .c = &d}));
  }
  ASSERT_OK(from_c(kukri_matmul_list(problems, 2, nullptr)));
  for (int i = 0; i < 2; ++i) EXPECT_OK(testing::check_exact(tests[i].d, references[i]));
  problems[1].b = nullptr;
  EXPECT_TRUE(refused(from_c(kukri_matmul_list(problems, 2, nullptr)), kInvalid, "problem 1: B is NULL"));
  EXPECT_OK(from_c(kukri_matmul_list(nullptr, 0, nullptr)));
}

}  // namespace
}  // namespace kukri::test
