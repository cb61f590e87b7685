// RMSNorm against a reference in f64, through C++ and through C.
#include <kukri/kukri.h>

#include <kukri/norms.hpp>
#include <kukri/testing.hpp>

#include "c/c_structs.hpp"
#include "harness/promises.hpp"

namespace kukri::test {
namespace {

using enum DataType;

struct NormAdapter {
  struct Case {
    bool backward = false;
    int rows = 5;
    int cols = 64;
    DataType type = bf16;
    std::optional<DataType> weight_type = type;
    bool adds = true;  ///< A residual, or the gradient of the sum.
    Order order = Order::row_major;
    int offset = 0;

    [[nodiscard]] bool needs_workspace() const { return backward && weight_type; }
    friend std::ostream& operator<<(std::ostream& out, const Case& given) {
      return out << (given.backward ? "backward " : "forward ") << given.rows << " x " << given.cols << " "
                 << name_of(given.type) << " at " << given.offset;
    }
  };

  NormAdapter(Device& device, const Case& stated, uint64_t seed)
      : given(stated),
        x(device, rows_layout()),
        other(device, rows_layout()),
        dy(device, rows_layout()),
        weight(device, weight_layout()),
        out(device, rows_layout()),
        sum(device, rows_layout()),
        dweight(device, weight_layout()) {
    for (testing::Matrix* const input : {&x, &other, &dy, &weight}) testing::fill_normal(*input, 4 * seed++ + 1);
    const auto if_given = [](bool present, const testing::Matrix& matrix) {
      return present ? matrix.view() : AnyView{};
    };
    const bool weighs = given.weight_type.has_value();
    forward = {x.view(), if_given(weighs, weight),    out.view(),
               kEps,     if_given(given.adds, other), if_given(given.adds, sum)};
    backward = {x.view(), forward.weight, dy.view(), out.view(), kEps, forward.residual, if_given(weighs, dweight)};
  }

  static PromiseCases<Case> cases(bool on_gpu) {
    PromiseCases<Case> all;
    for (const bool backward : {false, true}) {
      all.shapes.insert(all.shapes.end(), {{backward, 0, 64},
                                           {backward, 3, 0},
                                           {backward, 1, 1, f32},
                                           {backward, 7, 1000, f16, f32},
                                           {backward, 3, 64, bf16, std::nullopt, false},
                                           {backward, 6, 523, bf16, bf16, true, Order::column_major, 1},
                                           {backward, 2, 64, f32, f32, true, Order::row_major, 1},
                                           {backward, 3, 130, f64}});
      all.deep_sums.push_back({backward, 2, 20000});
      all.launching.push_back({backward, 9, 64});
      all.rounding.push_back({backward, on_gpu ? 3000 : 3, 4104});
      all.concurrent.push_back({backward, on_gpu ? 700 : 4, 4104});
    }
    all.deep_sums.push_back({true, 520, 523, bf16, bf16, false});  // Some blocks take two rows.
    return all;
  }

  static std::vector<BadCall<NormAdapter>> bad_calls() {
    constexpr StatusCode kInvalid = StatusCode::invalid_argument;
    constexpr StatusCode kUnsupported = StatusCode::unsupported;
    return {{{}, kInvalid, "y is 4 x 64", [](NormAdapter& call) { --call.forward.y.rows; }},
            {{}, kInvalid, "sum is absent", [](NormAdapter& call) { call.forward.sum = {}; }},
            {{}, kInvalid, "eps is -1", [](NormAdapter& call) { call.forward.eps = -1; }},
            {{}, kInvalid, "x is a null pointer", [](NormAdapter& call) { call.forward.x.data = nullptr; }},
            {{}, kInvalid, "sum overlaps y", [](NormAdapter& call) { call.forward.sum = call.forward.y; }},
            {{}, kInvalid, "y overlaps itself", [](NormAdapter& call) { call.forward.y.row_stride = 0; }},
            {{}, kUnsupported, "weight is f16", [](NormAdapter& call) { call.forward.weight.type = f16; }},
            {{}, kUnsupported, "x is s8", [](NormAdapter& call) { call.forward.x.type = s8; }},
            {{true}, kInvalid, "weight is absent", [](NormAdapter& call) { call.backward.weight = {}; }},
            {{true}, kUnsupported, "dweight is f32", [](NormAdapter& call) { call.backward.dweight.type = f32; }}};
  }

  [[nodiscard]] Status run(const Execution& execution) const {
    return given.backward ? rms_norm_backward(backward, execution) : rms_norm(forward, execution);
  }

  Status prepare(const Execution& execution, bool loads, size_t& bytes) const {
    bytes = 0;
    if (!given.backward) return loads ? prepare_rms_norm(forward, execution) : Status{};
    return (loads ? prepare_rms_norm_backward : rms_norm_backward_workspace)(backward, execution, bytes);
  }

  Status check() {
    for (testing::Matrix* const input : {&x, &other, &dy, &weight}) KUKRI_TRY(input->check_unchanged());
    for (testing::Matrix* const output : {&out, &sum, &dweight}) KUKRI_TRY(output->check_guards());
    std::vector<double> totals(given.cols);
    std::vector<double> magnitudes(given.cols);
    for (int row = 0; row < given.rows; ++row) KUKRI_TRY(check_row(row, totals, magnitudes));
    for (int col = 0; col < given.cols && given.needs_workspace(); ++col) {
      KUKRI_TRY(compare("dweight", dweight, 0, col, totals[col], magnitudes[col]));
    }
    return {};
  }

  static constexpr double kEps = 0.25;

  const Case given;
  testing::Matrix x, other, dy, weight, out, sum, dweight;
  RmsNorm forward{};
  RmsNormBackward backward{};

 private:
  [[nodiscard]] testing::MatrixLayout rows_layout() const {
    const int line = given.order == Order::row_major ? given.cols : given.rows;
    return {given.type, given.rows, given.cols, given.order, line + 8, 1, -1, given.offset};
  }
  [[nodiscard]] testing::MatrixLayout weight_layout() const {
    return {given.weight_type.value_or(given.type), 1, given.cols};
  }

  /// One rounding to the matrix's type, and a few of terms as large as `magnitude` in the type of the sums.
  Status compare(const char* name, const testing::Matrix& matrix, int row, int col, double wanted,
                 double magnitude) const {
    const DataType type = matrix.layout().type;
    const double rounding = type == bf16 ? 0x1p-8 : (type == f16 ? 0x1p-11 : 0);
    const double bound =
        (rounding * std::abs(wanted)) + ((type == f64 ? 0x1p-48 : 0x1p-19) * magnitude) + (type == f16 ? 0x1p-25 : 0);
    if (std::abs(matrix.get(row, col) - wanted) <= bound) return {};
    return Status::error(StatusCode::device_error, "%s(%d, %d) is %g, not %g", name, row, col, matrix.get(row, col),
                         wanted);
  }

  Status check_row(int row, std::vector<double>& totals, std::vector<double>& magnitudes) const {
    const bool has_sum = given.adds && !given.backward;
    const auto h = [&](int col) { return (has_sum ? sum : x).get(row, col); };
    const auto w = [&](int col) { return given.weight_type ? weight.get(0, col) : 1; };
    double squares = 0;
    double dot = 0;
    double dot_magnitude = 0;
    for (int col = 0; col < given.cols; ++col) {
      const double added = x.get(row, col) + other.get(row, col);
      if (has_sum) KUKRI_TRY(compare("sum", sum, row, col, added, std::abs(added)));
      squares += h(col) * h(col);
      dot += dy.get(row, col) * w(col) * h(col);
      dot_magnitude += std::abs(dy.get(row, col) * w(col) * h(col));
    }
    const double rms = std::sqrt((squares / given.cols) + kEps);
    for (int col = 0; col < given.cols; ++col) {
      const double y = h(col) * w(col) / rms;
      const double direct = dy.get(row, col) * w(col) / rms;
      const double through_rms = h(col) / (given.cols * rms * rms * rms);
      const double dsum = given.adds ? other.get(row, col) : 0;
      KUKRI_TRY(given.backward ? compare("dx", out, row, col, direct - (through_rms * dot) + dsum,
                                         std::abs(direct) + std::abs(through_rms * dot_magnitude) + std::abs(dsum))
                               : compare("y", out, row, col, y, std::abs(y)));
      totals[col] += dy.get(row, col) * h(col) / rms;
      magnitudes[col] += std::abs(dy.get(row, col) * h(col) / rms);
    }
    return {};
  }
};

TEST_PROMISES(Norm, NormAdapter);

using Norms = RuntimeTest;
RUN_ON(Norms, kGpu, kEmulator);

TEST_P(Norms, WorkInPlace) {
  NormAdapter call(device(), {}, 0);
  ASSERT_OK(call.run({}));
  ASSERT_OK(call.check());
  ASSERT_OK(rms_norm(
      {call.x.view(), call.weight.view(), call.x.view(), NormAdapter::kEps, call.other.view(), call.other.view()}));
  ASSERT_OK(call.x.check_guards());
  ASSERT_OK(call.other.check_guards());
  for (int i = 0; i < 5 * 64; ++i) {
    EXPECT_EQ(call.x.get(i / 64, i % 64), call.out.get(i / 64, i % 64));
    EXPECT_EQ(call.other.get(i / 64, i % 64), call.sum.get(i / 64, i % 64));
  }
}

TEST_P(Norms, FromC) {
  for (const bool backward : {false, true}) {
    NormAdapter call(device(), {backward}, 0);
    const auto of = [](const testing::Matrix& matrix) { return describe(matrix.view()); };
    const kukri_matrix m[] = {of(call.x),   of(call.weight), of(call.out),    of(call.other),
                              of(call.sum), of(call.dy),     of(call.dweight)};
    const kukri_rms_norm_call forward_call{sizeof forward_call, NormAdapter::kEps, m, m + 1, m + 2, m + 3, m + 4};
    const kukri_rms_norm_backward_call backward_call{
        sizeof backward_call, NormAdapter::kEps, m, m + 1, m + 5, m + 2, m + 3, m + 6};
    uint64_t asked = 0;
    uint64_t prepared = 1;
    EXPECT_EQ(kukri_prepare_rms_norm(&forward_call, nullptr), KUKRI_SUCCESS);
    EXPECT_EQ(kukri_rms_norm_backward_workspace(&backward_call, nullptr, &asked), KUKRI_SUCCESS);
    EXPECT_EQ(kukri_prepare_rms_norm_backward(&backward_call, nullptr, &prepared), KUKRI_SUCCESS);
    EXPECT_EQ(asked, prepared);
    const kukri_execution execution{sizeof execution, 2, nullptr, 0, nullptr};
    EXPECT_EQ(
        backward ? kukri_rms_norm_backward(&backward_call, &execution) : kukri_rms_norm(&forward_call, &execution),
        KUKRI_SUCCESS);
    EXPECT_OK(call.check());
  }
  EXPECT_EQ(kukri_rms_norm(nullptr, nullptr), KUKRI_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace kukri::test
