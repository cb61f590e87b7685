// The cross-entropy and its gradients against a reference in f64, through C++ and through C.
#include <kukri/kukri.h>

#include <kukri/loss.hpp>
#include <kukri/testing.hpp>

#include "c/c_structs.hpp"
#include "harness/promises.hpp"
#include "support/fake_platform.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using enum LossReduction;

constexpr int kIgnored = 2;

struct LossAdapter {
  struct Case {
    int tokens = 7;
    int classes = 40;
    int width = 16;
    LossReduction reduction = mean;
    int max_tokens = 0;
    double smoothing = 0;
    double softcap = 0;
    DataType type = bf16;
    bool with_dx = true;
    std::optional<DataType> dweight = type;
    Order order = Order::row_major;
    int offset = 0;

    [[nodiscard]] static bool needs_workspace() { return true; }
    friend std::ostream& operator<<(std::ostream& out, const Case& given) {
      return out << given.tokens << " x " << given.classes << " x " << given.width << " " << name_of(given.type) << " "
                 << name_of(given.reduction) << " in chunks of " << given.max_tokens;
    }
  };

  /// Each logit is a multiple of 1/16 and under 16, which every type holds.
  LossAdapter(Device& device, const Case& stated, uint64_t seed)
      : given(stated),
        x(device, layout(given.type, given.tokens)),
        weight(device, layout(given.type, given.classes)),
        target(device, {s32, given.tokens, 1, Order::row_major, 3}),
        dloss(device, loss_layout()),
        loss(device, loss_layout()),
        dx(device, layout(given.type, given.tokens)),
        dweight(device, layout(given.dweight.value_or(given.type), given.classes)) {
    std::mt19937_64 engine(seed);
    for (testing::Matrix* const input : {&x, &weight, &dloss})
      input->fill([&](int64_t, int64_t, int64_t) { return (static_cast<double>(engine() % 7) - 3) / 4; });
    target.fill([&](int64_t row, int64_t, int64_t) {
      const uint64_t drawn = row == 0 ? given.classes - 1 : engine() % std::max(given.classes, 1);
      return static_cast<double>(row % 5 == 3 || given.classes == 0 ? kIgnored : drawn);
    });
    call = {.x = x.view(),
            .weight = weight.view(),
            .target = target.view(),
            .loss = loss.view(),
            .reduction = given.reduction,
            .ignore_index = kIgnored,
            .label_smoothing = given.smoothing,
            .softcap = given.softcap,
            .dx = given.with_dx ? dx.view() : AnyView{},
            .dweight = given.dweight ? dweight.view() : AnyView{},
            .dloss = given.reduction != sum ? dloss.view() : AnyView{},
            .max_tokens = given.max_tokens};
  }

  static PromiseCases<Case> cases(bool on_gpu) {
    PromiseCases<Case> all{.shapes = {{0, 40, 16, sum},
                                      {0, 40, 16, none},
                                      {0},
                                      {7, 0},
                                      {7, 40, 0},
                                      {1, 1},
                                      {7, 40, 16, sum, 0, 0.25},
                                      {7, 43, 16, none, 3, 0, 2},
                                      {7, 43, 16, mean, 2, 0.125, 3},
                                      {7, 40, 16, mean, 0, 0, 0, bf16, false, std::nullopt},
                                      {7, 40, 16, mean, 3, 0, 0, bf16, false, f32},
                                      {7, 43, 15, none, 3, 1, 3, f64, true, f64, Order::column_major, 1}},
                           .deep_sums = {{2, 40003, 8, sum}, {600, 8, 16, sum, on_gpu ? 2 : 50}},
                           .rounding = {{on_gpu ? 700 : 7, on_gpu ? 4099 : 43, 16, mean, on_gpu ? 300 : 3}},
                           .launching = {{7, 43, 16, mean, 2}}};
    all.concurrent = all.rounding;
    if (on_gpu) {
      all.shapes.insert(all.shapes.end(), {{301, 50257, 24, mean, 128, 0.125, 3},
                                           {33, 1001, 13, sum, 10, 0, 0, f16},
                                           {33, 1001, 13, none, 10, 0.5, 5, f32, true, f32, Order::column_major, 1}});
    }
    return all;
  }

  static std::vector<BadCall<LossAdapter>> bad_calls() {
    constexpr StatusCode kInvalid = StatusCode::invalid_argument;
    constexpr StatusCode kUnsupported = StatusCode::unsupported;
    return {{{}, kInvalid, "weight is 40 x 15", [](LossAdapter& bad) { --bad.call.weight.cols; }},
            {{}, kInvalid, "target is 6 x 1", [](LossAdapter& bad) { --bad.call.target.rows; }},
            {{}, kInvalid, "dloss is 1 x 1", [](LossAdapter& bad) { bad.call.reduction = none; }},
            {{}, kInvalid, "loss is 0 x 0", [](LossAdapter& bad) { bad.call.loss = {}; }},
            {{}, kInvalid, "label_smoothing is 2", [](LossAdapter& bad) { bad.call.label_smoothing = 2; }},
            {{}, kInvalid, "softcap is -1", [](LossAdapter& bad) { bad.call.softcap = -1; }},
            {{}, kInvalid, "max_tokens is -1", [](LossAdapter& bad) { bad.call.max_tokens = -1; }},
            {{}, kInvalid, "precision is tf32", [](LossAdapter& bad) { bad.call.precision = Precision::tf32; }},
            {{}, kInvalid, "dx overlaps x", [](LossAdapter& bad) { bad.call.dx = bad.x.view(); }},
            {{}, kInvalid, "dweight overlaps itself", [](LossAdapter& bad) { bad.call.dweight.row_stride = 0; }},
            {{}, kUnsupported, "target is f32", [](LossAdapter& bad) { bad.call.target.type = f32; }},
            {{}, kUnsupported, "loss is bf16", [](LossAdapter& bad) { bad.call.loss.type = bf16; }},
            {{}, kUnsupported, "x is e4m3", [](LossAdapter& bad) { bad.call.x.type = e4m3; }}};
  }

  [[nodiscard]] Status run(const Execution& execution) const { return linear_cross_entropy(call, execution); }

  Status prepare(const Execution& execution, bool loads, size_t& bytes) const {
    return (loads ? prepare_linear_cross_entropy : linear_cross_entropy_workspace)(call, execution, bytes);
  }

  Status check() {
    for (testing::Matrix* const input : {&x, &weight, &target, &dloss}) KUKRI_TRY(input->check_unchanged());
    for (testing::Matrix* const output : {&loss, &dx, &dweight}) KUKRI_TRY(output->check_guards());
    int counted = 0;
    for (int token = 0; token < given.tokens; ++token) counted += target.get(token, 0) != kIgnored ? 1 : 0;
    const double divisor = given.reduction == mean ? counted : 1;
    std::vector<Sum> of_weight(static_cast<size_t>(given.classes) * given.width);
    double total = 0;
    for (int token = 0; token < given.tokens; ++token) {
      std::vector<double> gradients(given.classes);
      const double value = target.get(token, 0) != kIgnored ? loss_of(token, divisor, gradients) : 0;
      if (given.reduction == none) KUKRI_TRY(compare("loss", loss, token, 0, {value, value + 1}));
      total += value;
      for (int k = 0; k < given.width; ++k) {
        Sum of_x;
        for (int i = 0; i < given.classes; ++i) {
          of_x.add(gradients[i] * weight.get(i, k));
          of_weight[(i * given.width) + k].add(gradients[i] * x.get(token, k));
        }
        if (given.with_dx) KUKRI_TRY(compare("dx", dx, token, k, of_x));
      }
    }
    for (int i = 0; given.dweight && i < given.classes * given.width; ++i)
      KUKRI_TRY(compare("dweight", dweight, i / given.width, i % given.width, of_weight[i]));
    return given.reduction == none ? Status{} : compare("loss", loss, 0, 0, {total / divisor, (total + 1) / divisor});
  }

  const Case given;
  testing::Matrix x, weight, target, dloss, loss, dx, dweight;
  LinearCrossEntropy call{};

 private:
  struct Sum {
    double value = 0;
    double magnitude = 0;
    double squares = 0;

    void add(double term) {
      value += term;
      magnitude += std::abs(term);
      squares += term * term;
    }
  };

  [[nodiscard]] testing::MatrixLayout layout(DataType type, int rows) const {
    return {type, rows, given.width, given.order, (given.order == Order::row_major ? given.width : rows) + 8,
            1,    -1,   given.offset};
  }
  [[nodiscard]] testing::MatrixLayout loss_layout() const {
    return {sum_type(given.type), given.reduction == none ? given.tokens : 1, 1, Order::row_major, 2};
  }

  /// It also sets the gradients of the token's logits.
  double loss_of(int token, double divisor, std::vector<double>& gradients) const {
    std::vector<double> z(given.classes);
    double denominator = 0;
    for (int i = 0; i < given.classes; ++i) {
      for (int k = 0; k < given.width; ++k) z[i] += x.get(token, k) * weight.get(i, k);
      if (given.softcap != 0) z[i] = given.softcap * std::tanh(z[i] / given.softcap);
      denominator += std::exp(z[i]);
    }
    const double factor = given.reduction == sum ? 1 : dloss.get(given.reduction == none ? token : 0, 0) / divisor;
    double value = 0;
    for (int i = 0; i < given.classes; ++i) {
      const double wanted = (given.smoothing / given.classes) + (i == target.get(token, 0) ? 1 - given.smoothing : 0);
      const double slope = given.softcap != 0 ? 1 - std::pow(z[i] / given.softcap, 2) : 1;
      value += wanted * (std::log(denominator) - z[i]);
      gradients[i] = factor * slope * ((std::exp(z[i]) / denominator) - wanted);
    }
    return value;
  }

  /// The result is rounded once, and so is each gradient of a logit, independently.
  Status compare(const char* name, const testing::Matrix& matrix, int row, int col, const Sum& wanted) const {
    const auto rounding = [](DataType type) { return type == bf16 ? 0x1p-8 : (type == f16 ? 0x1p-11 : 0); };
    const double bound = (rounding(matrix.layout().type) * std::abs(wanted.value)) +
                         (3 * rounding(given.type) * std::sqrt(wanted.squares)) +
                         ((given.type == f64 ? 0x1p-46 : 0x1p-18) * (wanted.magnitude + 0.01)) +
                         (given.type == f16 ? 0x1p-18 : 0);
    const double found = matrix.get(row, col);
    if (std::isnan(wanted.value) ? std::isnan(found) : std::abs(found - wanted.value) <= bound) return {};
    return Status::error(StatusCode::device_error, "%s(%d, %d) is %g, not %g", name, row, col, found, wanted.value);
  }
};

TEST_PROMISES(Loss, LossAdapter);

using Losses = RuntimeTest;
RUN_ON(Losses, kGpu, kEmulator);

TEST_P(Losses, AreNanForATargetThatIsNoClass) {
  LossAdapter subject(device(), {.reduction = none}, 0);
  subject.target.fill([](int64_t row, int64_t, int64_t) { return row == 1 ? 40 : (row == 4 ? -1 : 5); });
  ASSERT_OK(subject.run({}));
  for (testing::Matrix* const output : {&subject.loss, &subject.dx}) {
    ASSERT_OK(output->check_guards());
    for (int row = 0; row < 7; ++row) EXPECT_EQ(std::isnan(output->get(row, 0)), row == 1 || row == 4) << row;
  }
}

TEST_P(Losses, FromC) {
  LossAdapter subject(device(), {7, 43, 16, none, 3, 0.25, 2}, 0);
  const auto of = [](const testing::Matrix& matrix) { return describe(matrix.view()); };
  const kukri_matrix m[] = {of(subject.x),  of(subject.weight),  of(subject.target), of(subject.loss),
                            of(subject.dx), of(subject.dweight), of(subject.dloss)};
  const kukri_linear_cross_entropy_call call{sizeof call, KUKRI_LOSS_NONE, m,         m + 1, m + 2, m + 3, m + 4,
                                             m + 5,       m + 6,           &kIgnored, 0.25,  2,     0,     3};
  uint64_t asked = 0;
  uint64_t prepared = 1;
  EXPECT_EQ(kukri_linear_cross_entropy_workspace(&call, nullptr, &asked), KUKRI_SUCCESS);
  EXPECT_EQ(kukri_prepare_linear_cross_entropy(&call, nullptr, &prepared), KUKRI_SUCCESS);
  EXPECT_EQ(asked, prepared);
  EXPECT_EQ(kukri_linear_cross_entropy(&call, nullptr), KUKRI_SUCCESS);
  EXPECT_OK(subject.check());
  EXPECT_EQ(kukri_linear_cross_entropy(nullptr, nullptr), KUKRI_INVALID_ARGUMENT);
}

using LossPlans = FakePlatformTest;

TEST_F(LossPlans, NeedBoundedMemoryForAnyNumberOfTokens) {
  for (const int64_t tokens : {1, 8192, 8577, 9000, 65536, 1 << 22}) {
    const AnyView x(nullptr, bf16, {tokens, 2048, 2048, 1});
    const AnyView weight(nullptr, bf16, {128256, 2048, 2048, 1});
    size_t bytes = 0;
    ASSERT_OK(linear_cross_entropy_workspace({.x = x,
                                              .weight = weight,
                                              .target = per_row<int32_t>(nullptr, tokens),
                                              .loss = per_tensor<float>(nullptr),
                                              .dx = x,
                                              .dweight = weight},
                                             {}, bytes));
    EXPECT_LE(bytes, 2'300'000'000) << tokens;
  }
}

}  // namespace
}  // namespace kukri::test
