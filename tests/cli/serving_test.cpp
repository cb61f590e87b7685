// What `kukri compile` puts in the cache is what a call that uses the same words needs.
#include "command.hpp"
#include "support/fake_platform.hpp"

namespace kukri::cli {
namespace {

using enum DataType;

class CompiledAhead : public test::FakePlatformTest {
 protected:
  /// Compiles only what the flags name, and then forbids compiling.
  void compile_ahead(Words flags) {
    std::filesystem::remove_all(folder);
    flags.insert(flags.begin(), {"--m=300", "--n=256", "--k=512"});
    forbid_compiling(false);
    std::vector<Job> jobs = jobs_of(cases_of(flags));
    plan_all(jobs, 0, fake.info);
    compile_all(jobs, fake.info);
    restart();
    forbid_compiling(true);
  }

  static AnyView matrix(uintptr_t number, DataType type, int64_t rows, int64_t cols) {
    return {nowhere(number), type, {rows, cols, cols, 1}};
  }
  static Status multiply(DataType in, DataType out, const Options& options) {
    return matmul(matrix(1, in, 300, 512), matrix(2, in, 256, 512).transposed(),
                  matrix(3, out, 300, is_gated(options.activation) ? 128 : 256), options);
  }
};

TEST_F(CompiledAhead, EachActivationServesItsNamesakeAndNoOther) {
  using enum Activation;
  const Activation activations[] = {relu, gelu, gelu_tanh, silu, swiglu, geglu, geglu_tanh};
  for (const Activation named : activations) {
    compile_ahead({std::string("--epilogue=bias_") + name_of(named)});
    for (const Activation called : activations) {
      const Status status = multiply(bf16, bf16, {.bias = matrix(4, bf16, 1, 256), .activation = called});
      EXPECT_EQ(status.ok(), called == named)
          << name_of(named) << " for " << name_of(called) << ": " << status.message();
    }
  }
}

TEST_F(CompiledAhead, TypesPrecisionsAndScalesServeTheirNamesakes) {
  const Options tensor{.scale_a = {matrix(4, f32, 1, 1)}, .scale_b = {matrix(5, f32, 1, 1)}};
  Options fast = tensor;
  fast.precision = Precision::fast_sums;
  const std::tuple<Words, DataType, DataType, Options> table[] = {
      {{"--A=f16", "--precision=f16_sums"}, f16, f16, {.precision = Precision::f16_sums}},
      {{"--A=f32", "--precision=f32"}, f32, f32, {.precision = Precision::f32}},
      {{"--A=f32", "--precision=tf32"}, f32, f32, {.precision = Precision::tf32}},
      {{"--A=f32", "--precision=f32x3"}, f32, f32, {.precision = Precision::f32x3}},
      {{"--A=c64"}, c64, c64, {}},
      {{"--A=u8"}, u8, s32, {}},
      {{"--A=e5m2"}, e5m2, bf16, tensor},
      {{"--A=e4m3", "--precision=fast_sums"}, e4m3, bf16, fast},
      {{"--A=s8", "--scales=row"}, s8, f32, {.scale_a = {matrix(4, f32, 300, 1)}, .scale_b = {matrix(5, f32, 1, 256)}}},
      {{"--A=e4m3", "--scales=block"},
       e4m3,
       bf16,
       {.scale_a = {matrix(4, f32, 300, 4), 1, 128}, .scale_b = {matrix(5, f32, 4, 2), 128, 128}}},
      {{"--epilogue=residual"}, bf16, bf16, {.beta = 1, .c = matrix(4, bf16, 300, 256)}},
  };
  for (const auto& [flags, in, out, options] : table) {
    compile_ahead(flags);
    EXPECT_OK(multiply(in, out, options)) << ::testing::PrintToString(flags);
  }
}

}  // namespace
}  // namespace kukri::cli
