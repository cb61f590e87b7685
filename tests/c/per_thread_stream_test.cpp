// For a caller that is built with a per-thread default stream, stream 0 is that stream in the runtime too.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <gmock/gmock.h>
#include <kukri/kukri.h>

#include <functional>
#include <vector>

#include <kukri/linalg.hpp>

#include "c_status.hpp"
#include "c_structs.hpp"
#include "support/gemm_case.hpp"
#include "support/runtime.hpp"
#include "support/spy.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

constexpr gemm::detail::Spec kUsual{.b = {DataType::bf16, Order::column_major}};
constexpr Size kSize{21, 35, 75};

/// Each way to enqueue a product without naming a stream, or with stream 0.
std::vector<std::function<Status()>> products(GemmCase& test) {
  const kukri_matrix a = describe(test.a.view());
  const kukri_matrix b = describe(test.b.view());
  const kukri_matrix d = describe(test.d.view());
  const MatmulProblem problem{test.a.view(), test.b.view(), test.d.view()};
  return {[=] { return matmul(problem.a, problem.b, problem.d); },
          [=] { return matmul(problem.a, problem.b, problem.d, {.stream = nullptr}); },
          [=] { return from_c(kukri_matmul(&a, &b, &d, nullptr)); },
          [=] { return from_c(kukri_matmul(&a, &b, &d, &kNoOptions)); }};
}

using PerThreadStream = RuntimeTest;
RUN_ON(PerThreadStream, kGpu, kEmulator);

TEST_P(PerThreadStream, GetsTheWorkOfStreamZero) {
  GemmCase test(device(), kUsual, kSize);
  ASSERT_OK(start_spying(GetParam()));
  for (const auto& product : products(test)) {
    test.d.reset();
    spy.forget();
    EXPECT_OK(test.verify(std::cref(product)));
    EXPECT_THAT(spy.streams,
                ::testing::AllOf(::testing::Not(::testing::IsEmpty()), ::testing::Each(cudaStreamPerThread)));
  }
}

TEST_P(PerThreadStream, LeavesOtherStreamsAndMistakesAlone) {
  GemmCase test(device(), kUsual, kSize);
  const kukri_matrix a = describe(test.a.view());
  const kukri_matrix b = describe(test.b.view());
  const kukri_matrix d = describe(test.d.view());
  kukri_options options = kNoOptions;
  options.stream = cudaStreamLegacy;
  ASSERT_OK(start_spying(GetParam()));
  EXPECT_OK(test.verify([&] { return from_c(kukri_matmul(&a, &b, &d, &options)); }));
  EXPECT_OK(
      test.verify([&] { return matmul(test.a.view(), test.b.view(), test.d.view(), {.stream = cudaStreamLegacy}); }));
  EXPECT_THAT(spy.streams, ::testing::AllOf(::testing::Not(::testing::IsEmpty()), ::testing::Each(cudaStreamLegacy)));

  options.size = 12;
  EXPECT_EQ(kukri_matmul(&a, &b, &d, &options), KUKRI_INVALID_ARGUMENT);
  EXPECT_THAT(kukri_last_error(), ::testing::HasSubstr("options has a size of 12"));
}

using PerThreadStreamOnGpu = RuntimeTest;
RUN_ON(PerThreadStreamOnGpu, kGpu);

TEST_P(PerThreadStreamOnGpu, CanBeCaptured) {
  GemmCase test(device(), kUsual, kSize);
  for (const auto& product : products(test)) {
    ASSERT_OK(test.verify(std::cref(product)));
    test.d.reset();
    cudaGraph_t graph = nullptr;
    ASSERT_OK(cuda(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal)));
    EXPECT_OK(product());
    ASSERT_OK(cuda(cudaStreamEndCapture(cudaStreamPerThread, &graph)));
    cudaGraphExec_t runnable = nullptr;
    ASSERT_OK(cuda(cudaGraphInstantiate(&runnable, graph, 0)));
    EXPECT_OK(test.verify([&] { return cuda(cudaGraphLaunch(runnable, cudaStreamPerThread)); }));
    EXPECT_OK(cuda(cudaGraphExecDestroy(runnable)));
    EXPECT_OK(cuda(cudaGraphDestroy(graph)));
  }
}

// Taking their addresses makes the linker look for the twin of each function that enqueues work.
TEST(PerThreadSymbols, AreAllInTheLibrary) {
  const auto all_exist = [](auto*... functions) {
    const std::vector<const void*> addresses{reinterpret_cast<const void*>(functions)...};
    EXPECT_THAT(addresses, ::testing::Each(::testing::NotNull()));
  };
  all_exist(&per_thread_stream::matmul_list, &per_thread_stream::convolve, &per_thread_stream::run_routine,
            &per_thread_stream::cholesky, &kukri_matmul_list_ptsz, &kukri_convolve_ptsz, &kukri_gemv_ptsz,
            &kukri_syrk_ptsz, &kukri_herk_ptsz, &kukri_syr2k_ptsz, &kukri_her2k_ptsz, &kukri_symm_ptsz,
            &kukri_hemm_ptsz, &kukri_trmm_ptsz, &kukri_trsm_ptsz, &kukri_cholesky_ptsz, &kukri_cholesky_solve_ptsz,
            &kukri_lu_factor_ptsz, &kukri_lu_solve_ptsz, &kukri_refined_solve_ptsz, &kukri_gemm_ex_ptsz);
}

}  // namespace
}  // namespace kukri::test
