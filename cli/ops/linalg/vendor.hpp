// A routine by cuBLAS or cuSOLVER, in each of the ways that their users might call it. Both are column-major, and a
// row-major matrix is its own transpose stored column-major. So a row-major D transposes the whole equation.
#pragma once

#include <cublas_v2.h>

#include <kukri/host/cuda_device.hpp>

#include "cli/ops/gemm/cublas.hpp"
#include "cli/ops/linalg/operands.hpp"

struct cusolverDnContext;

namespace kukri::cli {

/// Such as "12.0.4", or "none: " and why. Neither needs a GPU.
std::string cusolver_version();
std::string cublas_version();

/// One way to do a case.
struct Baseline {
  std::string name;  ///< Of the entry points, without their letters for the type.
  Call call;         ///< It owns whatever it needs besides the operands and the handles.
  bool wide_pivots = false;
};

/// Each is created when it is first needed.
struct VendorHandles {
  std::shared_ptr<cublasContext> cublas;
  std::shared_ptr<cusolverDnContext> cusolver;
};

/// Both throw if their library fails.
void add_cublas(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device,
                VendorHandles& handles, std::vector<Baseline>& baselines);
void add_cusolver(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device,
                  VendorHandles& handles, std::vector<Baseline>& baselines);

/// The largest batch that is also tried as one call for each matrix.
inline constexpr int kLongestLoop = 64;

/// A case in BLAS's terms.
struct BlasArguments {
  cublasSideMode_t side;
  cublasFillMode_t uplo;
  cublasOperation_t trans;
  cublasDiagType_t diag;
  int m;  ///< The rows and columns of D as it is stored, or of A for gemv. `m` is also their leading dimension.
  int n;
  int k;
  int lda;

  explicit BlasArguments(const RoutineShape& shape) {
    const bool a_by_rows = shape.a.order == Order::row_major;
    const bool d_by_rows = shape.d.order == Order::row_major;
    const bool updates = is_rank_update(shape.routine);
    const bool is_gemv = shape.routine == Routine::gemv;
    side = (shape.side == Side::left) != d_by_rows ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
    const bool lower = (shape.triangle == Triangle::lower) != (updates ? d_by_rows : a_by_rows);
    uplo = lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
    trans = (updates || is_gemv ? a_by_rows : a_by_rows != d_by_rows) ? CUBLAS_OP_T : CUBLAS_OP_N;
    if (trans == CUBLAS_OP_T && is_hermitian(shape.routine) && is_complex(shape.a.type)) trans = CUBLAS_OP_C;
    diag = shape.diagonal == Diagonal::unit ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    const MatrixSize size = is_gemv ? shape.size_of_a() : shape.size_of_d();
    m = static_cast<int>(d_by_rows ? size.cols : size.rows);
    n = static_cast<int>(d_by_rows ? size.rows : size.cols);
    k = shape.k;
    lda = static_cast<int>(a_by_rows ? shape.size_of_a().cols : shape.size_of_a().rows);
  }
};

/// As version_or_none(), for a library whose `get(property, &number)` throws if it fails.
std::string version_by_parts(auto get) {
  return version_or_none([&] {
    int parts[3] = {};
    for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) get(part, &parts[part]);
    return (parts[0] * 10000) + (parts[1] * 100) + parts[2];
  });
}

/// Of four things, the one for T.
template <class T>
auto for_type(auto... s_d_c_z) {
  constexpr int kIndex = std::is_same_v<T, float> ? 0 : std::is_same_v<T, double> ? 1 : sizeof(T) == 8 ? 2 : 3;
  return std::get<kIndex>(std::tuple{s_d_c_z...});
}

/// Calls `visit` with a zero of BLAS's type for `type`, if it has one.
void visit_blas_type(DataType type, auto visit) {
  if (type == DataType::f32) visit(float{});
  if (type == DataType::f64) visit(double{});
  if (type == DataType::c64) visit(cuComplex{});
  if (type == DataType::c128) visit(cuDoubleComplex{});
}

/// A baseline that calls `one(number, batch)` for each matrix.
Baseline loop_of(const std::string& name, int batch_count, const auto& one) {
  return {batch_count == 1 ? name : name + " in a loop", [=](int number) {
            Status status;
            for (int batch = 0; batch < batch_count && status.ok(); ++batch) status = one(number, batch);
            return status;
          }};
}

/// The addresses of a batch's matrices, on the device. Copies share them.
class Addresses {
 public:
  Addresses(const AnyView& view, const DeviceContext& device)
      : buffer_(std::make_shared<testing::Buffer>(cuda_device(), view.batch_count * sizeof(void*))) {
    std::vector<void*> addresses(view.batch_count);
    for (int64_t batch = 0; batch < view.batch_count; ++batch) addresses[batch] = view.matrix(batch);
    device.put(of<void>(), addresses);
  }

  template <class T>
  [[nodiscard]] T** of() const {
    return buffer_->data<T*>();
  }

 private:
  std::shared_ptr<testing::Buffer> buffer_;
};

}  // namespace kukri::cli
