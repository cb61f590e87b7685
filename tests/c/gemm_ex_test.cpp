// kukri_gemm_ex beside the reference, and on a GPU beside cublasGemmEx with the very same arguments.
#include <cublas_v2.h>

#include <functional>
#include <memory>

#include "c_status.hpp"
#include "cuda_type.hpp"
#include "support/fake_platform.hpp"
#include "support/gemm_case.hpp"
#include "support/parallel.hpp"
#include "support/runtime.hpp"
#include "support/stream.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using enum StatusCode;

struct Arguments {
  cublasOperation_t transa;
  cublasOperation_t transb;
  int m, n, k;
  const void* alpha;
  const void* a;
  cudaDataType a_type;
  int lda;
  const void* b;
  cudaDataType b_type;
  int ldb;
  const void* beta;
  void* c;
  cudaDataType c_type;
  int ldc;
  cublasComputeType_t compute;
  cublasGemmAlgo_t algo = CUBLAS_GEMM_DEFAULT;

  Status to_kukri(cudaStream_t stream = nullptr) const {
    return from_c(kukri_gemm_ex(stream, transa, transb, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type,
                                ldc, compute, algo));
  }
  [[nodiscard]] cublasStatus_t to_cublas(cublasHandle_t handle) const {
    return cublasGemmEx(handle, transa, transb, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc,
                        compute, algo);
  }
};

struct Variant {
  cublasOperation_t transa = CUBLAS_OP_T;
  cublasOperation_t transb = CUBLAS_OP_N;
  DataType in = bf16;
  DataType out = bf16;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  testing::Number alpha = 1;
  testing::Number beta = 0;
  int gap = 0;
  Size size{21, 35, 43};  ///< No sum can pass 256, so even bf16 holds them all, however cuBLAS splits K.
};

/// Transposing a column-major matrix gives a row-major one.
class Product {
 public:
  Product(Device& device, const Variant& variant)
      : test(device, layout(variant.in, variant.transa, variant.size.m, variant.size.k, variant.gap),
             layout(variant.in, variant.transb, variant.size.k, variant.size.n, variant.gap),
             layout(variant.out, CUBLAS_OP_N, variant.size.m, variant.size.n, variant.gap)),
        variant_(variant) {
    const DataType scalars = variant.compute == CUBLAS_COMPUTE_16F ? f16 : sum_type(variant.out);
    testing::detail::write_number(scalars, &alpha_, variant.alpha);
    testing::detail::write_number(scalars, &beta_, variant.beta);
  }

  [[nodiscard]] Arguments arguments() const {
    const auto [m, n, k, batches] = variant_.size;
    const auto leading = [](const testing::Matrix& matrix) { return static_cast<int>(matrix.layout().leading); };
    const cudaDataType in = cuda_type(variant_.in);
    return {variant_.transa,
            variant_.transb,
            m,
            n,
            k,
            &alpha_,
            test.a.view().data,
            in,
            leading(test.a),
            test.b.view().data,
            in,
            leading(test.b),
            &beta_,
            test.d.view().data,
            cuda_type(variant_.out),
            leading(test.d),
            variant_.compute};
  }

  /// `call` takes the Arguments and returns a Status.
  template <class Call>
  Status verify(Call call) {
    test.d.reset();
    if (variant_.beta != 0.0) testing::fill_integers(test.d, -9, 9, 3);
    return test.verify([&] { return call(arguments()); },
                       {.alpha = variant_.alpha, .beta = variant_.beta, .c = &test.d});
  }

  GemmCase test;

 private:
  static testing::MatrixLayout layout(DataType type, cublasOperation_t operation, int rows, int cols, int gap) {
    testing::MatrixLayout matrix =
        padded({type, operation == CUBLAS_OP_N ? Order::column_major : Order::row_major}, rows, cols, 1, gap);
    matrix.conjugate = operation == CUBLAS_OP_C;
    return matrix;
  }

  Variant variant_;
  Complex<double> alpha_{};  ///< Room for a scalar of any type.
  Complex<double> beta_{};
};

const std::vector<Variant> kVariants{
    {},
    {CUBLAS_OP_N, CUBLAS_OP_N, f16, f16, CUBLAS_COMPUTE_16F, -0.5, 2},
    {CUBLAS_OP_N, CUBLAS_OP_T, f32, f32, CUBLAS_COMPUTE_32F_FAST_TF32, 2, -1, 3},
    {CUBLAS_OP_C, CUBLAS_OP_C, f16, f32, CUBLAS_COMPUTE_32F_PEDANTIC, 0.5, 1, 1},
    {CUBLAS_OP_N, CUBLAS_OP_T, f32, f32, CUBLAS_COMPUTE_32F, 2, -1, 0, {21, 35, 0}},
    {.size = {0, 35, 43}},
    {CUBLAS_OP_T, CUBLAS_OP_N, s8, s32, CUBLAS_COMPUTE_32I, 1, 1, 0, {24, 36, 48}},  // cuBLAS needs multiples of 4.
    {CUBLAS_OP_N, CUBLAS_OP_T, f64, f64, CUBLAS_COMPUTE_64F, 0.5, -3, 1},
    {CUBLAS_OP_C, CUBLAS_OP_N, c64, c64, CUBLAS_COMPUTE_32F, {2, -1}},
    {CUBLAS_OP_T, CUBLAS_OP_C, c128, c128, CUBLAS_COMPUTE_64F, {0, 1}, {2, 3}},
};

struct Mistake {
  const char* text;
  StatusCode code;
  std::function<void(Arguments&)> make;
};

const Mistake kMistakes[] = {
    {"are -1, 35 and 43", invalid_argument, [](Arguments& x) { x.m = -1; }},
    {"are 21, 35 and -1", invalid_argument, [](Arguments& x) { x.k = -1; }},
    {"A's leading dimension is 42: it must be at least 43", invalid_argument, [](Arguments& x) { x.lda = 42; }},
    {"B's leading dimension is 42: it must be at least 43", invalid_argument, [](Arguments& x) { x.ldb = 42; }},
    {"C's leading dimension is 20: it must be at least 21", invalid_argument, [](Arguments& x) { x.ldc = 20; }},
    {"A is bf16, B is f16", unsupported, [](Arguments& x) { x.b_type = CUDA_R_16F; }},
    {"and C is f16", unsupported, [](Arguments& x) { x.c_type = CUDA_R_16F; }},
    {"needs all to be f16", unsupported, [](Arguments& x) { x.compute = CUBLAS_COMPUTE_16F; }},
};

using GemmEx = RuntimeTest;
RUN_ON(GemmEx, kGpu, kEmulator);

TEST_P(GemmEx, MatchesTheReference) {
  for_each_in_parallel(kVariants, [&](const Variant& variant) {
    EXPECT_OK(Product(device(), variant).verify([](const Arguments& x) { return x.to_kukri(); }))
        << "variant " << &variant - kVariants.data();
  });
}

TEST_P(GemmEx, TakesTheOlderComputeTypesAndEveryAlgorithm) {
  for (const cublasGemmAlgo_t algo :
       {CUBLAS_GEMM_ALGO23, CUBLAS_GEMM_DEFAULT_TENSOR_OP, CUBLAS_GEMM_ALGO15_TENSOR_OP}) {
    EXPECT_OK(Product(device(), {}).verify([&](Arguments x) {
      x.compute = static_cast<cublasComputeType_t>(CUDA_R_32F);
      x.algo = algo;
      return x.to_kukri();
    }));
  }
}

TEST_P(GemmEx, OnlyTheFastComputeTypesRoundFloats) {
  for (const auto& [compute, kept] : {std::pair{CUBLAS_COMPUTE_32F, 2049.5}, {CUBLAS_COMPUTE_32F_FAST_TF32, 2050}}) {
    Product product(device(), {CUBLAS_OP_N, CUBLAS_OP_T, f32, f32, compute, 2, -1, 3, {21, 35, 1}});
    product.test.a.fill([](int64_t, int64_t, int64_t) { return 2049.5; });
    testing::fill_integers(product.test.b, 1, 1, 1);
    testing::fill_integers(product.test.d, 0, 0, 1);
    ASSERT_OK(product.arguments().to_kukri());
    EXPECT_OK(testing::check_exact(product.test.d, testing::Reference(size_t{21} * 35, {2 * kept})));
  }
}

TEST_P(GemmEx, RefusesBadArguments) {
  std::vector<Mistake> mistakes{
      {"alpha is NULL", invalid_argument, [](Arguments& x) { x.alpha = nullptr; }},
      {"beta is NULL", invalid_argument, [](Arguments& x) { x.beta = nullptr; }},
      {"B's operation is 3", invalid_argument, [](Arguments& x) { x.transb = CUBLAS_OP_CONJG; }},
      {"dimension is 0: it must be at least 1", invalid_argument, [](Arguments& x) { x.k = x.lda = 0; }},
      {"algo is 50", invalid_argument, [](Arguments& x) { x.algo = static_cast<cublasGemmAlgo_t>(50); }},
      {"A has type 7", unsupported, [](Arguments& x) { x.a_type = CUDA_C_8I; }},
      {"compute_type is 66", unsupported, [](Arguments& x) { x.compute = static_cast<cublasComputeType_t>(66); }},
      {"32I needs 8-bit integers", unsupported, [](Arguments& x) { x.compute = CUBLAS_COMPUTE_32I; }},
      {"64F needs all to be f64", unsupported, [](Arguments& x) { x.compute = CUBLAS_COMPUTE_64F; }},
      {"those need CUBLAS_COMPUTE_64F", unsupported, [](Arguments& x) { x.a_type = x.b_type = x.c_type = CUDA_R_64F; }},
  };
  mistakes.insert(mistakes.end(), std::begin(kMistakes), std::end(kMistakes));
  Product product(device(), {});
  for (const Mistake& mistake : mistakes) {
    Arguments arguments = product.arguments();
    mistake.make(arguments);
    EXPECT_TRUE(refused(arguments.to_kukri(), mistake.code, mistake.text));
  }
  EXPECT_OK(product.test.d.check_unchanged());
}

using PlannedGemmEx = FakePlatformTest;

TEST_F(PlannedGemmEx, ALowerPrecisionThatTheGpuLacksBecomesTheFullOne) {
  constexpr auto kEmulated = static_cast<cublasComputeType_t>(78);  // CUBLAS_COMPUTE_32F_EMULATED_16BFX9
  const float one = 1;
  for (const int capability : {70, 75, 80}) {
    fake.info.capability = capability;
    for (const cublasComputeType_t compute :
         {CUBLAS_COMPUTE_32F_FAST_16F, CUBLAS_COMPUTE_32F_FAST_16BF, CUBLAS_COMPUTE_32F_FAST_TF32, kEmulated}) {
      ASSERT_OK(from_c(kukri_gemm_ex(nullptr, CUBLAS_OP_T, CUBLAS_OP_N, 64, 64, 64, &one, nowhere(1), CUDA_R_32F, 64,
                                     nowhere(2), CUDA_R_32F, 64, &one, nowhere(3), CUDA_R_32F, 64, compute, -1)));
      EXPECT_EQ(fake.last_source.load()->find("cuda_cores") != std::string::npos, capability < 80) << compute;
    }
  }
}

using GpuGemmEx = RuntimeTest;
RUN_ON(GpuGemmEx, kGpu);

/// Each is held to the exact result, so the two agree bit for bit but for the sign of a zero.
TEST_P(GpuGemmEx, CublasComputesAndRefusesTheSame) {
  cublasHandle_t handle = nullptr;
  ASSERT_EQ(cublasCreate(&handle), CUBLAS_STATUS_SUCCESS);
  const std::unique_ptr<cublasContext, decltype(&cublasDestroy)> owner(handle, cublasDestroy);
  for (const Variant& variant : kVariants) {
    SCOPED_TRACE(&variant - kVariants.data());
    Product product(device(), variant);
    EXPECT_OK(product.verify([&](const Arguments& x) {
      const cublasStatus_t status = x.to_cublas(handle);
      return status == CUBLAS_STATUS_SUCCESS ? Status{}
                                             : Status::error(device_error, "%s", cublasGetStatusName(status));
    }));
    EXPECT_OK(product.verify([](const Arguments& x) { return x.to_kukri(); }));
  }
  const Product product(device(), {});
  for (const Mistake& mistake : kMistakes) {
    Arguments arguments = product.arguments();
    mistake.make(arguments);
    EXPECT_NE(arguments.to_cublas(handle), CUBLAS_STATUS_SUCCESS) << mistake.text;
  }
}

TEST_P(GpuGemmEx, TheWorkGoesToTheCallersStream) {
  Product product(device(), {});
  const Stream stream;
  Graph graph;
  ASSERT_OK(graph.capture(stream, [&] { return product.arguments().to_kukri(stream); }));
  EXPECT_OK(product.test.d.check_unchanged());
  EXPECT_OK(product.verify([&](const Arguments&) { return graph.replay(stream); }));
}

}  // namespace
}  // namespace kukri::test
