// RMSNorm in the tool, which compiles its kernels ahead and shows its plans.
#include "cli/harness/benchmark.hpp"
#include "runtime/ops/norms/rms_norm.hpp"

namespace kukri::cli {
namespace {

struct NormCase final : Case {
  bool backward = false;
  int width = 4096;
  DataType dtype = DataType::bf16;
  DataType weight_dtype = DataType::bf16;

  void read(Fields& fields) override {
    backward = fields.operation == "rms_norm_backward";
    fields.add({"width", "LIST", "Elements in each row (4096)"}, width);
    fields.add({"dtype", "TYPE,...", "bf16"}, dtype);
    weight_dtype = dtype;
    fields.add({"weight-dtype", "TYPE,...", "The weight's type (that of --dtype)"}, weight_dtype);
  }

  /// The kernels depend neither on the number of rows nor on a residual.
  [[nodiscard]] std::unique_ptr<AnyProblem> problem() const override {
    const AnyView rows(nullptr, dtype, {4096, width, width, 1});
    const AnyView weight(nullptr, weight_dtype, {1, width, width, 1});
    if (!backward) return any_problem<runtime::Norm<RmsNorm>>({{rows, weight, rows}});
    return any_problem<runtime::Norm<RmsNormBackward>>(
        {{.h = rows, .weight = weight, .dy = rows, .dx = rows, .dweight = weight}});
  }
};

}  // namespace

Benchmark norms_benchmark() { return {{"norms", {"rms_norm", "rms_norm_backward"}}, make_case<NormCase>}; }

}  // namespace kukri::cli
