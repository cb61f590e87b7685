// Quantisation against its definition, through C++ and through C.
#include <kukri/kukri.h>

#include <cfloat>

#include <kukri/quantization.hpp>
#include <kukri/testing.hpp>

#include "c/c_structs.hpp"
#include "harness/promises.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using enum Order;

/// The nearest value of a narrow type, with ties to even, from its format alone.
double rounded(double x, DataType narrow) {
  if (narrow == s8) return std::isnan(x) ? 0 : std::nearbyint(x);
  if (x == 0 || std::isnan(x)) return x;
  const int step = narrow == e4m3 ? std::max(std::ilogb(x), -6) - 3 : std::max(std::ilogb(x), -14) - 2;
  return std::ldexp(std::nearbyint(std::ldexp(x, -step)), step);
}

struct QuantizeAdapter {
  struct Case {
    int rows = 7;
    int cols = 40;
    int block_rows = 1;
    int block_cols = 0;
    bool transposed = false;
    bool power_of_two = false;
    Order order = row_major;
    Order values_order = row_major;
    int offset = 0;
    int batches = 1;
    DataType type = bf16;
    DataType narrow = e4m3;

    [[nodiscard]] bool needs_workspace() const { return transposed && block_rows * block_cols == 0; }
    friend std::ostream& operator<<(std::ostream& out, const Case& given) {
      return out << given.rows << " x " << given.cols << " " << name_of(given.type) << " to " << name_of(given.narrow)
                 << " in blocks of " << given.block_rows << " x " << given.block_cols;
    }
  };

  /// Magnitudes differ by row and by column. Some rows are zeros, subnormal or huge, and some elements not finite.
  QuantizeAdapter(Device& device, const Case& stated, uint64_t seed)
      : given(stated),
        x(device, {given.type, given.rows, given.cols, given.order, 0, given.batches, -1, given.offset}),
        values(device, layout(given.rows, given.cols)),
        scales(device, scales_layout(given.rows, given.cols)),
        turned(device, layout(given.cols, given.rows)),
        turned_scales(device, scales_layout(given.cols, given.rows)) {
    std::mt19937_64 engine(seed);
    const bool extreme = given.rows == kExtremeRows;
    x.fill([&](int64_t row, int64_t col, int64_t /*batch*/) {
      const double drawn =
          std::ldexp(std::uniform_real_distribution(-1.0, 1.0)(engine), static_cast<int>((row % 7) + (col % 5)));
      const double special[] = {0, drawn * 1e-41, drawn * 1e35, col == 3 ? -HUGE_VAL : drawn, col == 9 ? NAN : drawn};
      return extreme && row < 5 ? special[row] : drawn;
    });
    call = {x.view(),
            values.view(),
            scales.view(),
            given.block_rows,
            given.block_cols,
            given.transposed ? turned.view() : AnyView{},
            given.transposed ? turned_scales.view() : AnyView{},
            given.power_of_two};
  }

  static PromiseCases<Case> cases(bool on_gpu) {
    PromiseCases<Case> all{.shapes = {{3, 4104}}, .deep_sums = {}, .rounding = {{on_gpu ? 999 : 9, 136, 1, 0, true}}};
    all.launching = all.concurrent = all.rounding;
    for (const auto& [rows, cols] : {std::pair{1, 0}, {0, 1}, {0, 0}, {1, 128}, {128, 1}, {128, 128}}) {
      all.shapes.insert(all.shapes.end(), {{0, 5, rows, cols, true},
                                           {5, 0, rows, cols},
                                           {1, 1, rows, cols, true},
                                           {kExtremeRows, 136, rows, cols, false, true},
                                           {kExtremeRows, 136, rows, cols, true},
                                           {136, 144, rows, cols, true},
                                           {130, 24, rows, cols, false, false, column_major, column_major},
                                           {131, 13, rows, cols, true, false, column_major, row_major, 1, 2}});
      if (!on_gpu) continue;
      for (const bool transposed : {false, true}) {
        all.shapes.insert(all.shapes.end(),
                          {{777, 2056, rows, cols, transposed, false, row_major, row_major, 0, 2, f16, e5m2},
                           {1024, 1000, rows, cols, transposed, true, row_major, row_major, 0, 1, f32, s8}});
      }
    }
    all.shapes.push_back({kExtremeRows, 136, 1, 128, true, false, row_major, row_major, 0, 1, f32, s8});
    return all;
  }
  static std::vector<BadCall<QuantizeAdapter>> bad_calls() {
    using Bad = QuantizeAdapter;
    constexpr StatusCode kInvalid = StatusCode::invalid_argument;
    constexpr StatusCode kUnsupported = StatusCode::unsupported;
    return {
        {{}, kInvalid, "values is 7 x 39", [](Bad& bad) { --bad.call.values.cols; }},
        {{}, kInvalid, "scales is 7 x 1", [](Bad& bad) { bad.call.block_rows = 0; }},
        {{}, kInvalid, "a block is 1 x 1", [](Bad& bad) { bad.call.block_cols = 1; }},
        {{}, kInvalid, "a block is 128 x 0", [](Bad& bad) { bad.call.block_rows = 128; }},
        {{}, kInvalid, "transposed_scales is 0 x 0", [](Bad& bad) { bad.call.transposed_values = bad.turned.view(); }},
        {{}, kInvalid, "values overlaps x", [](Bad& bad) { bad.call.values.data = bad.x.view().data; }},
        {{}, kInvalid, "values is 7 x 40", [](Bad& bad) { bad.call.activation = Activation::swiglu; }},
        {{},
         kInvalid,
         "activation is 9",
         [](Bad& bad) { bad.call.activation = std::bit_cast<Activation>(uint8_t{9}); }},
        {{}, kInvalid, "norm_weight is 7 x 40", [](Bad& bad) { bad.call.norm_weight = bad.call.x; }},
        {{}, kUnsupported, "values is u8", [](Bad& bad) { bad.call.values.type = u8; }},
        {{}, kUnsupported, "scales is bf16", [](Bad& bad) { bad.call.scales.type = bf16; }},
        {{}, kUnsupported, "x is f64", [](Bad& bad) { bad.call.x.type = f64; }}};
  }

  [[nodiscard]] Status run(const Execution& execution) const { return quantize(call, execution); }
  Status prepare(const Execution& execution, bool loads, size_t& bytes) const {
    return (loads ? prepare_quantize : quantize_workspace)(call, execution, bytes);
  }
  Status check() {
    KUKRI_TRY(x.check_unchanged());
    for (testing::Matrix* const output : {&values, &scales, &turned, &turned_scales}) KUKRI_TRY(output->check_guards());
    for (int batch = 0; batch < given.batches; ++batch) {
      KUKRI_TRY(compare(values, scales, batch, false));
      if (given.transposed) KUKRI_TRY(compare(turned, turned_scales, batch, true));
    }
    return {};
  }

  static constexpr int kExtremeRows = 16;
  Case given;
  testing::Matrix x;
  testing::Matrix values;
  testing::Matrix scales;
  testing::Matrix turned;
  testing::Matrix turned_scales;
  Quantize call{};

 private:
  [[nodiscard]] testing::MatrixLayout layout(int rows, int cols) const {
    return {given.narrow, rows, cols, given.values_order, 0, given.batches, -1, given.offset};
  }
  [[nodiscard]] testing::MatrixLayout scales_layout(int rows, int cols) const {
    const auto blocks = [](int extent, int side) { return side == 0 ? 1 : (extent + side - 1) / side; };
    return {f32, blocks(rows, given.block_rows), blocks(cols, given.block_cols), given.order, 0, given.batches};
  }

  [[nodiscard]] float scale_for(double largest) const {
    if (!std::isfinite(largest)) return NAN;
    const float limit = given.narrow == e4m3 ? 448 : (given.narrow == e5m2 ? 57344 : 127);
    const float scale = std::max(static_cast<float>(largest) / limit, FLT_MIN);
    return given.power_of_two ? static_cast<float>(std::exp2(std::ceil(std::log2(double{scale})))) : scale;
  }

  Status compare(const testing::Matrix& found, const testing::Matrix& found_scales, int batch, bool turns) const {
    const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    const auto for_each_element = [&](int64_t down, int64_t across, auto visit) {
      const auto [rows, cols] = std::pair(found.layout().rows, found.layout().cols);
      const int64_t height = given.block_rows != 0 ? given.block_rows : rows;
      const int64_t width = given.block_cols != 0 ? given.block_cols : cols;
      for (int64_t i = down * height; i < std::min(rows, (down + 1) * height); ++i) {
        for (int64_t j = across * width; j < std::min(cols, (across + 1) * width); ++j)
          visit(static_cast<float>(turns ? x.get(j, i, batch) : x.get(i, j, batch)), found.get(i, j, batch));
      }
    };
    for (int64_t down = 0; down < found_scales.layout().rows; ++down) {
      for (int64_t across = 0; across < found_scales.layout().cols; ++across) {
        double largest = 0;
        for_each_element(down, across, [&](float each, double /*value*/) {
          largest = std::isnan(each) ? HUGE_VAL : std::max<double>(largest, std::abs(each));
        });
        const float scale = scale_for(largest);
        bool right = same(found_scales.get(down, across, batch), scale);
        for_each_element(down, across, [&](float each, double value) {
          right = right && same(value, rounded(each * (1 / scale), given.narrow));
        });
        if (right) continue;
        return Status::error(StatusCode::device_error, "block (%ld, %ld)%s is wrong: its scale is %g, and should be %g",
                             down, across, turns ? " of the transpose" : "", found_scales.get(down, across, batch),
                             scale);
      }
    }
    return {};
  }
};
TEST_PROMISES(Quantize, QuantizeAdapter);

using Quantizers = RuntimeTest;
RUN_ON(Quantizers, kGpu, kEmulator);

TEST_P(Quantizers, FromC) {
  QuantizeAdapter subject(device(), {7, 43, 1, 0, true, true}, 0);
  const auto of = [](const testing::Matrix& matrix) { return describe(matrix.view()); };
  const kukri_matrix m[] = {of(subject.x), of(subject.values), of(subject.scales), of(subject.turned),
                            of(subject.turned_scales)};
  const kukri_quantize_call call{sizeof call, 1, m, m + 1, m + 2, m + 3, m + 4, 1, 0, nullptr, nullptr, nullptr, 0, 0};
  uint64_t asked = 0;
  uint64_t prepared = 1;
  EXPECT_EQ(kukri_quantize_workspace(&call, nullptr, &asked), KUKRI_SUCCESS);
  EXPECT_EQ(kukri_prepare_quantize(&call, nullptr, &prepared), KUKRI_SUCCESS);
  EXPECT_EQ(asked, prepared);
  EXPECT_EQ(kukri_quantize(&call, nullptr), KUKRI_SUCCESS);
  EXPECT_OK(subject.check());
  EXPECT_EQ(kukri_quantize(nullptr, nullptr), KUKRI_INVALID_ARGUMENT);
}

TEST_P(Quantizers, TakeAGradientAndItsAmaxFromC) {
  QuantizeAdapter subject(device(), {7, 43, 0, 0}, 0);
  testing::Matrix dy(device(), {bf16, 7, 43});
  testing::Matrix amax(device(), {f32, 1, 1});
  dy.fill([](int64_t row, int64_t col, int64_t /*batch*/) { return static_cast<double>(row - col); });
  amax.fill([](int64_t /*row*/, int64_t /*col*/, int64_t /*batch*/) { return 112.0; });
  const kukri_matrix m[] = {describe(subject.x.view()), describe(subject.values.view()),
                            describe(subject.scales.view()), describe(dy.view()), describe(amax.view())};
  const kukri_quantize_call call{sizeof call, 0, m,     m + 1,   m + 2, nullptr, nullptr,
                                 0,           0, m + 3, nullptr, m + 4, 0,       KUKRI_ACTIVATION_RELU};
  ASSERT_EQ(kukri_quantize(&call, nullptr), KUKRI_SUCCESS);
  EXPECT_OK(subject.values.check_guards());
  EXPECT_OK(subject.scales.check_guards());
  EXPECT_EQ(subject.scales.get(0, 0), 0.25);
  for (int at = 0; at < 7 * 43; ++at) {
    const auto [row, col] = std::div(at, 43);
    EXPECT_EQ(subject.values.get(row, col), subject.x.get(row, col) > 0 ? rounded(4.0 * (row - col), e4m3) : 0);
  }
}

}  // namespace
}  // namespace kukri::test
