// kukri_gemm_ex, which takes the arguments of cublasGemmEx.
#include <library_types.h>

#include <algorithm>
#include <iterator>

#include <kukri/gemm/spec.hpp>

#include "runtime/capi/arguments.hpp"
#include "runtime/jit/platform.hpp"

namespace kukri::c_interface {
namespace {

/// A matrix of cublasGemmEx. Its extents are those after the operation.
struct BlasMatrix {
  const char* name;
  int32_t operation;
  const void* data;
  int32_t type;
  int64_t rows;
  int64_t cols;
  int64_t leading;
};

template <class Void>
Status read_blas_matrix(const BlasMatrix& matrix, ErasedView<Void>& view) {
  const auto& [name, operation, data, number, rows, cols, leading] = matrix;
  if (operation < 0 || operation > 2) {
    return Status::error(kInvalid, "%s's operation is %d: it must be CUBLAS_OP_N, CUBLAS_OP_T or CUBLAS_OP_C", name,
                         operation);
  }
  const bool transposed = operation != 0;
  if (const int64_t least = std::max<int64_t>(transposed ? cols : rows, 1); leading < least) {
    return Status::error(kInvalid, "%s's leading dimension is %ld: it must be at least %ld", name, leading, least);
  }
  DataType type{};
  KUKRI_TRY(read_type(name, number, type));
  view = {
      const_cast<void*>(data), type, {rows, cols, transposed ? leading : 1, transposed ? 1 : leading}, operation == 2};
  return {};
}

/// What a cublasComputeType_t asks for. cuBLAS's C++ overload takes a cudaDataType in its place.
struct Computation {
  int32_t number;
  DataType scalars;                     ///< The type of alpha and beta, if C is real.
  Precision for_f32 = Precision::full;  ///< A compute type is a floor, so other inputs get full precision.
};

constexpr Computation kComputations[] = {
    {64, DataType::f16},  // CUBLAS_COMPUTE_16F, and its _PEDANTIC
    {65, DataType::f16},
    {68, DataType::f32},  // CUBLAS_COMPUTE_32F
    {69, DataType::f32, Precision::fma},
    {70, DataType::f64},  // CUBLAS_COMPUTE_64F
    {71, DataType::f64},
    {72, DataType::s32},  // CUBLAS_COMPUTE_32I
    {73, DataType::s32},
    {74, DataType::f32, Precision::tf32},   // _FAST_16F
    {75, DataType::f32, Precision::tf32},   // _FAST_16BF
    {77, DataType::f32, Precision::tf32},   // _FAST_TF32
    {78, DataType::f32, Precision::f32x3},  // _EMULATED_16BFX9
    {79, DataType::f64},                    // _EMULATED_FIXEDPOINT
    {CUDA_R_16F, DataType::f16},
    {CUDA_R_32F, DataType::f32},
    {CUDA_C_32F, DataType::f32},
    {CUDA_R_64F, DataType::f64},
    {CUDA_C_64F, DataType::f64},
    {CUDA_R_32I, DataType::s32},
};

/// Why the types do not go together, or null.
const char* mismatch(DataType scalars, DataType a, DataType b, DataType c) {
  using enum DataType;
  if (a != b && !(is_fp8(a) && is_fp8(b)) && !(is_int8(a) && is_int8(b))) return "B needs A's type";
  if (scalars == f16) return a == f16 && c == f16 ? nullptr : "CUBLAS_COMPUTE_16F needs all to be f16";
  if (scalars == s32)
    return is_int8(a) && c == s32 ? nullptr : "CUBLAS_COMPUTE_32I needs 8-bit integers, and s32 for C";
  const bool doubles = a == f64 || a == c128;
  if (scalars == f64) return doubles && c == a ? nullptr : "CUBLAS_COMPUTE_64F needs all to be f64, or all c128";
  if (doubles) return "those need CUBLAS_COMPUTE_64F";
  if (is_fp8(a)) return c == f32 || c == f16 || c == bf16 ? nullptr : "with FP8, C needs to be f16, bf16 or f32";
  if (is_integer(a)) return c == f32 ? nullptr : "C needs to be f32, or s32 under CUBLAS_COMPUTE_32I";
  return c == a || (c == f32 && a != c64) ? nullptr : "C needs A's type, or f32 if that is real";
}

Scalar host_scalar(DataType real_type, bool complex, const void* address) {
  const auto part = [&](int i) -> double {
    if (real_type == DataType::f16) return __half2float(static_cast<const half_t*>(address)[i]);
    if (real_type == DataType::s32) return static_cast<const int32_t*>(address)[i];
    return real_type == DataType::f32 ? static_cast<const float*>(address)[i] : static_cast<const double*>(address)[i];
  };
  return {part(0), complex ? part(1) : 0};
}

/// A compute type only allows a lower precision, and tensor cores take f32 from sm_80 on.
Precision available(Precision allowed) {
  const runtime::Platform* platform = nullptr;
  DeviceInfo device;
  // If there is no device, the product says so.
  if (allowed == Precision::full || allowed == Precision::fma || !runtime::open_device(platform, device).ok())
    return allowed;
  return arch::runs_on(arch::Target::sm_80, device.capability) ? allowed : Precision::full;
}

Status read_computation(int32_t compute_type, const void* alpha, const void* beta, gemm::detail::Problem& problem) {
  const auto* const computation = std::ranges::find(kComputations, compute_type, &Computation::number);
  if (computation == std::end(kComputations)) {
    return Status::error(StatusCode::unsupported,
                         "compute_type is %d: it must be a cublasComputeType_t, such as CUBLAS_COMPUTE_32F",
                         compute_type);
  }
  auto& [a, b, c, options, mode] = problem;
  if (const char* const reason = mismatch(computation->scalars, a.type, b.type, c.type)) {
    return Status::error(StatusCode::unsupported, "A is %s, B is %s and C is %s: %s", name_of(a.type), name_of(b.type),
                         name_of(c.type), reason);
  }
  KUKRI_TRY(require("alpha", alpha));
  KUKRI_TRY(require("beta", beta));
  options.alpha = host_scalar(computation->scalars, is_complex(c.type), alpha);
  options.beta = host_scalar(computation->scalars, is_complex(c.type), beta);
  if (gemm::detail::suits(computation->for_f32, a.type)) options.precision = available(computation->for_f32);
  return {};
}

/// The planner chooses the kernel, whichever algorithm is named.
Status check_algorithm(int32_t algo) {
  if ((algo >= -1 && algo <= 23) || (algo >= 99 && algo <= 115) || algo == 999) return {};
  return Status::error(kInvalid, "algo is %d: it must be a cublasGemmAlgo_t, such as CUBLAS_GEMM_DEFAULT", algo);
}

}  // namespace
}  // namespace kukri::c_interface

using namespace kukri;
using namespace kukri::c_interface;

kukri_status kukri_gemm_ex(kukri_stream stream, int32_t transa, int32_t transb, int64_t m, int64_t n, int64_t k,
                           const void* alpha, const void* a, int32_t a_type, int64_t lda, const void* b, int32_t b_type,
                           int64_t ldb, const void* beta, void* c, int32_t c_type, int64_t ldc, int32_t compute_type,
                           int32_t algo) {
  return report([&]() -> Status {
    if (std::min({m, n, k}) < 0 || std::max({m, n, k}) > kMaxExtent) {
      return Status::error(kInvalid, "m, n and k are %ld, %ld and %ld: each must be from 0 to %ld", m, n, k,
                           kMaxExtent);
    }
    gemm::detail::Problem problem;
    KUKRI_TRY(read_blas_matrix({"A", transa, a, a_type, m, k, lda}, problem.a));
    KUKRI_TRY(read_blas_matrix({"B", transb, b, b_type, k, n, ldb}, problem.b));
    KUKRI_TRY(read_blas_matrix({"C", 0, c, c_type, m, n, ldc}, problem.d));
    KUKRI_TRY(read_computation(compute_type, alpha, beta, problem));
    KUKRI_TRY(check_algorithm(algo));
    problem.options.c = problem.d;
    problem.options.stream = stream;
    return matmul(problem.a, problem.b, problem.d, problem.options);
  });
}
