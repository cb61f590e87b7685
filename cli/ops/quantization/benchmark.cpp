// Quantisation in the tool, which compiles its kernels ahead and shows its plans.
#include "cli/harness/benchmark.hpp"
#include "runtime/ops/quantization/quantizer.hpp"

namespace kukri::cli {
namespace {

struct QuantizeCase final : Case {
  int width = 4096;
  int block_rows = 1;
  int block_cols = Quantize::kAll;
  bool transposed = false;
  DataType dtype = DataType::bf16;
  DataType narrow = DataType::e4m3;
  Activation activation = Activation::none;
  bool gradient = false;
  bool norm = false;

  void read(Fields& fields) override {
    const auto side = [](const std::string& word) { return word == "0" ? Quantize::kAll : parse_value<int>(word); };
    fields.add({"width", "LIST", ""}, width);
    fields.add({"block-rows", "LIST", "That share a scale; 0 is all (1)"}, block_rows, side);
    fields.add({"block-cols", "LIST", "The same (0)"}, block_cols, side);
    fields.add({"transposed", "BOOL,...", "With the transpose too (false)"}, transposed);
    fields.add({"dtype", "TYPE,...", "bf16"}, dtype);
    fields.add({"narrow", "TYPE,...", "Of the values (e4m3)"}, narrow);
    fields.add({"activation", "NAME,...", "Whose result is quantised (none)"}, activation);
    fields.add({"gradient", "BOOL,...", "Of its argument instead (false)"}, gradient);
    fields.add({"norm", "BOOL,...", "RMSNorm's result is quantised (false)"}, norm);
  }

  /// The kernels do not depend on the number of rows.
  [[nodiscard]] std::unique_ptr<AnyProblem> problem() const override {
    const auto square = [&](DataType type, int rows = 1, int cols = 1) {
      const int64_t across = runtime::count_blocks(width, cols);
      return AnyView(nullptr, type, {runtime::count_blocks(width, rows), across, across, 1});
    };
    const AnyView values = square(narrow);
    const AnyView scales = square(DataType::f32, block_rows, block_cols);
    const auto input = [&](int64_t rows, int64_t cols) { return AnyView(nullptr, dtype, {rows, cols, cols, 1}); };
    const int halves = is_gated(activation) ? 2 : 1;
    return any_problem<runtime::Quantizer>({{.x = input(width, gradient ? width : int64_t{halves} * width),
                                             .values = values,
                                             .scales = scales,
                                             .block_rows = block_rows,
                                             .block_cols = block_cols,
                                             .transposed_values = transposed ? values : AnyView{},
                                             .transposed_scales = transposed ? scales : AnyView{},
                                             .activation = activation,
                                             .dy = gradient ? input(width, width / halves) : AnyView{},
                                             .norm_weight = norm ? input(1, width) : AnyView{}}});
  }
};

}  // namespace

Benchmark quantization_benchmark() { return {{"quantisers", {"quantize"}}, make_case<QuantizeCase>}; }

}  // namespace kukri::cli
