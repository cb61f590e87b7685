// The cross-entropy in the tool, which compiles its kernels ahead and shows its plans.
#include "cli/harness/benchmark.hpp"
#include "runtime/ops/loss/cross_entropy.hpp"

namespace kukri::cli {
namespace {

struct LossCase final : Case {
  int tokens = 8192;
  int classes = 32000;
  int width = 4096;
  bool gradients = true;
  DataType dtype = DataType::bf16;

  void read(Fields& fields) override {
    fields.add({"tokens", "LIST", "8192"}, tokens);
    fields.add({"classes", "LIST", "Rows of the weight (32000)"}, classes);
    fields.add({"width", "LIST", ""}, width);
    fields.add({"gradients", "BOOL,...", "With those of x and the weight (true)"}, gradients);
    fields.add({"dtype", "TYPE,...", "bf16"}, dtype);
  }

  [[nodiscard]] std::unique_ptr<AnyProblem> problem() const override {
    const AnyView x(nullptr, dtype, {tokens, width, width, 1});
    const AnyView weight(nullptr, dtype, {classes, width, width, 1});
    return any_problem<runtime::CrossEntropy>({{.x = x,
                                                .weight = weight,
                                                .target = per_row<int32_t>(nullptr, tokens),
                                                .loss = {nullptr, sum_type(dtype), {1, 1}},
                                                .dx = gradients ? x : AnyView{},
                                                .dweight = gradients ? weight : AnyView{}}});
  }
};

}  // namespace

Benchmark loss_benchmark() { return {{"losses", {"linear_cross_entropy"}}, make_case<LossCase>}; }

}  // namespace kukri::cli
