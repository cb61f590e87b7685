#include "cli/harness/elements.hpp"
#include "cli/ops/linalg/vendor.hpp"

#define KUKRI_BLAS(name)                                                                             \
  for_type<T>(KUKRI_CUBLAS(cublasS##name), KUKRI_CUBLAS(cublasD##name), KUKRI_CUBLAS(cublasC##name), \
              KUKRI_CUBLAS(cublasZ##name))
/// For real numbers, Hermitian means symmetric.
#define KUKRI_HERMITIAN(name)                                                                              \
  for_type<T>(KUKRI_CUBLAS(cublasSsy##name), KUKRI_CUBLAS(cublasDsy##name), KUKRI_CUBLAS(cublasChe##name), \
              KUKRI_CUBLAS(cublasZhe##name))

namespace kukri::cli {
namespace {

Status status_of(cublasStatus_t result) {
  if (result == CUBLAS_STATUS_SUCCESS) return {};
  return Status::error(StatusCode::device_error, "cuBLAS returned %s", KUKRI_CUBLAS(cublasGetStatusName)(result));
}

/// Everything that a call needs, in the types that cuBLAS wants. Each baseline holds a copy.
template <class T>
struct Blas : BlasArguments {
  using Real = std::conditional_t<std::is_same_v<T, float> || std::is_same_v<T, cuComplex>, float, double>;

  cublasHandle_t handle;
  RoutineShape shape;
  RoutineOperands operands;
  int batches;
  Real real_alpha;
  Real real_beta;
  T alpha;
  T beta;

  Blas(cublasHandle_t library, const RoutineShape& given, const RoutineOperands& placed)
      : BlasArguments(given),
        handle(library),
        shape(given),
        operands(placed),
        batches(given.batch_count),
        real_alpha(static_cast<Real>(given.alpha)),
        real_beta(static_cast<Real>(given.beta)),
        alpha(number(real_alpha)),
        beta(number(real_beta)) {}

  static T number(Real real) {
    if constexpr (std::is_same_v<T, Real>) {
      return real;
    } else {
      return {real, 0};
    }
  }
  static T* matrix(const AnyView& view, int batch) { return static_cast<T*>(view.matrix(batch)); }

  /// The BLAS routine itself. trmm works in place unless it is `apart`.
  [[nodiscard]] cublasStatus_t run(int call, int batch, bool apart) const {
    const T* const a = matrix(operands.a.at(call), batch);
    const T* const b = matrix(operands.b.at(call), batch);
    T* const d = matrix(operands.d, batch);
    switch (shape.routine) {
      case Routine::gemv:
        return KUKRI_BLAS(gemv)(handle, trans, m, n, &alpha, a, lda, b, 1, &beta, d, 1);
      case Routine::syrk:
        return KUKRI_BLAS(syrk)(handle, uplo, trans, n, k, &alpha, a, lda, &beta, d, n);
      case Routine::herk:
        return KUKRI_HERMITIAN(rk)(handle, uplo, trans, n, k, &real_alpha, a, lda, &real_beta, d, n);
      case Routine::syr2k:
        return KUKRI_BLAS(syr2k)(handle, uplo, trans, n, k, &alpha, a, lda, b, lda, &beta, d, n);
      case Routine::her2k:
        return KUKRI_HERMITIAN(r2k)(handle, uplo, trans, n, k, &alpha, a, lda, b, lda, &real_beta, d, n);
      case Routine::symm:
        return KUKRI_BLAS(symm)(handle, side, uplo, m, n, &alpha, a, lda, b, m, &beta, d, m);
      case Routine::hemm:
        return KUKRI_HERMITIAN(mm)(handle, side, uplo, m, n, &alpha, a, lda, b, m, &beta, d, m);
      case Routine::trmm:
        return KUKRI_BLAS(trmm)(handle, side, uplo, trans, diag, m, n, &alpha, a, lda,
                                apart ? matrix(operands.start, batch) : d, m, d, m);
      default:
        return KUKRI_BLAS(trsm)(handle, side, uplo, trans, diag, m, n, &alpha, a, lda, d, m);
    }
  }

  [[nodiscard]] cublasStatus_t gemv_batched(int call) const {
    const AnyView a = operands.a.at(call);
    const AnyView x = operands.b.at(call);
    return KUKRI_BLAS(gemvStridedBatched)(handle, trans, m, n, &alpha, matrix(a, 0), lda, a.batch_stride, matrix(x, 0),
                                          1, x.batch_stride, &beta, matrix(operands.d, 0), 1, operands.d.batch_stride,
                                          batches);
  }

  /// trsm or a solver. None of them rotates its inputs.
  [[nodiscard]] cublasStatus_t solve_batched(T** a, T** d) const {
    const auto trsm = [&](cublasOperation_t operation) {
      return KUKRI_BLAS(trsmBatched)(handle, side, uplo, operation, diag, m, n, &alpha, a, lda, d, m, batches);
    };
    if (shape.routine == Routine::trsm) return trsm(trans);
    if (shape.routine == Routine::lu_factor) {
      return KUKRI_BLAS(getrfBatched)(handle, n, d, n, operands.pivots, operands.info, batches);
    }
    if (shape.routine == Routine::lu_solve) {
      int info = 0;  // On the host, and only for bad arguments.
      return KUKRI_BLAS(getrsBatched)(handle, trans, m, n, a, lda, operands.pivots, d, m, &info, batches);
    }
    const bool lower = uplo == CUBLAS_FILL_MODE_LOWER;
    const cublasStatus_t first = trsm(lower ? CUBLAS_OP_N : CUBLAS_OP_C);
    return first != CUBLAS_STATUS_SUCCESS ? first : trsm(lower ? CUBLAS_OP_C : CUBLAS_OP_N);
  }
};

/// The entry point of Blas::solve_batched(), or null if cuBLAS has none.
const char* batched_solver(const RoutineShape& shape) {
  if (shape.routine == Routine::trsm || shape.routine == Routine::cholesky_solve) return "cublas trsmBatched";
  if (shape.routine == Routine::lu_factor && shape.m == shape.n) return "cublas getrfBatched";
  return shape.routine == Routine::lu_solve ? "cublas getrsBatched" : nullptr;
}

template <class T>
void add_baselines(const Blas<T>& blas, const DeviceContext& device, std::vector<Baseline>& baselines) {
  const Routine routine = blas.shape.routine;
  const auto add_loop = [&](const std::string& name, bool apart) {
    baselines.push_back(
        loop_of(name, blas.batches, [=](int call, int batch) { return status_of(blas.run(call, batch, apart)); }));
  };
  if (is_blas(routine) && blas.batches <= kLongestLoop) {
    add_loop(fmt::format("cublas {}", name_of(routine)), false);
    if (routine == Routine::trmm) add_loop("cublas trmm out of place", true);
  }
  if (blas.batches == 1) return;
  if (routine == Routine::gemv) {
    baselines.push_back({"cublas gemvStridedBatched", [=](int call) { return status_of(blas.gemv_batched(call)); }});
  }
  if (const char* const name = batched_solver(blas.shape)) {
    const Addresses a(blas.operands.a.first, device);
    const Addresses d(blas.operands.d, device);
    baselines.push_back({name, [=](int) { return status_of(blas.solve_batched(a.of<T>(), d.of<T>())); }});
  }
}

/// cuBLAS's header overloads this name, so the type of the library's own function is spelled out.
auto strided_batched_gemm() {
  using Stride = long long;
  using Function =
      cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*, const void*,
                     cudaDataType, int, Stride, const void*, cudaDataType, int, Stride, const void*, void*,
                     cudaDataType, int, Stride, int, cublasComputeType_t, cublasGemmAlgo_t);
  using Checked = decltype(static_cast<Function*>(cublasGemmStridedBatchedEx));
  return reinterpret_cast<Checked>(cublas_library().find("cublasGemmStridedBatchedEx"));
}

/// All of A A^T or A A^H, since cuBLAS has no SYRK for batches or for 16-bit types.
Baseline gemm_for_syrk(cublasHandle_t handle, const RoutineShape& shape, const RoutineOperands& operands) {
  const DataType scalar_type = size_of(shape.a.type) == 2 ? DataType::f32 : shape.a.type;
  const bool doubles = scalar_type == DataType::f64 || scalar_type == DataType::c128;
  const cublasComputeType_t single =
      shape.precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  Number alpha = 0;  // These two start with a value of that type.
  Number beta = 0;
  write_element(scalar_type, &alpha, shape.alpha);
  write_element(scalar_type, &beta, shape.beta);
  const BlasArguments blas(shape);
  const cublasOperation_t across = is_hermitian(shape.routine) ? CUBLAS_OP_C : CUBLAS_OP_T;
  const cublasOperation_t second = blas.trans == CUBLAS_OP_N ? across : CUBLAS_OP_N;
  const auto multiply = strided_batched_gemm();
  return {"cublas GemmStridedBatchedEx", [=](int call) {
            const AnyView a = operands.a.at(call);
            const AnyView d = operands.d;
            return status_of(multiply(handle, blas.trans, second, blas.n, blas.n, blas.k, &alpha, a.data,
                                      cuda_type(a.type), blas.lda, a.batch_stride, a.data, cuda_type(a.type), blas.lda,
                                      a.batch_stride, &beta, d.data, cuda_type(d.type), blas.n, d.batch_stride,
                                      shape.batch_count, doubles ? CUBLAS_COMPUTE_64F : single, CUBLAS_GEMM_DEFAULT));
          }};
}

}  // namespace

std::string cublas_version() {
  return version_by_parts([](auto... asked) { require(status_of(KUKRI_CUBLAS(cublasGetProperty)(asked...))); });
}

void add_cublas(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device,
                VendorHandles& handles, std::vector<Baseline>& baselines) {
  if (!handles.cublas) {
    cublasHandle_t created = nullptr;
    require(status_of(KUKRI_CUBLAS(cublasCreate)(&created)));
    handles.cublas.reset(created, KUKRI_CUBLAS(cublasDestroy));
  }
  cublasHandle_t handle = handles.cublas.get();
  // Setting the stream forgets the workspace, so it comes first.
  require(status_of(KUKRI_CUBLAS(cublasSetStream)(handle, device.stream)));
  require(status_of(KUKRI_CUBLAS(cublasSetWorkspace)(handle, operands.workspace.data, operands.workspace.bytes)));
  const bool tf32 = shape.precision == Precision::tf32;
  require(status_of(KUKRI_CUBLAS(cublasSetMathMode)(handle, tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH)));

  visit_blas_type(shape.a.type,
                  [&]<class T>(T) { add_baselines(Blas<T>(handle, shape, operands), device, baselines); });
  const Routine routine = shape.routine;
  if ((routine == Routine::syrk || routine == Routine::herk) && (shape.batch_count > 1 || baselines.empty())) {
    baselines.push_back(gemm_for_syrk(handle, shape, operands));
  }
}

}  // namespace kukri::cli
