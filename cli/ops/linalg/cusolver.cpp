#include "cli/ops/linalg/vendor.hpp"

#if __has_include(<cusolverDn.h>)
#include <cusolverDn.h>

#define KUKRI_CUSOLVER(name) KUKRI_FUNCTION_IN(cusolver_library(), name)
/// The Status of a call.
#define KUKRI_SOLVE(name, ...) status_of(KUKRI_CUSOLVER(name)(__VA_ARGS__), #name)
#define KUKRI_SOLVER(name)                                                                                             \
  for_type<T>(KUKRI_CUSOLVER(cusolverDnS##name), KUKRI_CUSOLVER(cusolverDnD##name), KUKRI_CUSOLVER(cusolverDnC##name), \
              KUKRI_CUSOLVER(cusolverDnZ##name))

namespace kukri::cli {
namespace {

const SharedLibrary& cusolver_library() {
  // A toolkit and NVIDIA's wheels both keep it beside cuBLAS.
  static const std::string name = fmt::format("libcusolver.so.{}", CUSOLVER_VER_MAJOR);
  static const SharedLibrary library{"cuSOLVER", name, {folder_of(cublas_library().find("cublasGetProperty")) + name}};
  return library;
}

Status status_of(cusolverStatus_t result, const char* call) {
  if (result == CUSOLVER_STATUS_SUCCESS) return {};
  return Status::error(StatusCode::device_error, "%s returned status %d", call, static_cast<int>(result));
}

/// One matrix at a time, by the 64-bit interface with its default algorithms, and the workspaces that it asks for.
class Solver : BlasArguments {
 public:
  Solver(cusolverDnHandle_t handle, const RoutineShape& shape, const RoutineOperands& operands)
      : BlasArguments(shape),
        handle_(handle),
        shape_(shape),
        operands_(operands),
        type_(cuda_type(shape.a.type)),
        factored_(shape_.routine == Routine::refined_solve ? operands.scratch : operands.d) {
    cusolverDnParams_t created = nullptr;
    require(KUKRI_SOLVE(cusolverDnCreateParams, &created));
    params_.reset(created, KUKRI_CUSOLVER(cusolverDnDestroyParams));
    size_t on_device = 0;
    size_t on_host = 0;
    if (shape_.routine == Routine::cholesky) {
      require(KUKRI_SOLVE(cusolverDnXpotrf_bufferSize, handle, created, uplo, n, type_, factored_.data, n, type_,
                          &on_device, &on_host));
    } else if (shape_.routine == Routine::lu_factor || shape_.routine == Routine::refined_solve) {
      require(KUKRI_SOLVE(cusolverDnXgetrf_bufferSize, handle, created, factored_.rows, factored_.cols, type_,
                          factored_.data, factored_.rows, type_, &on_device, &on_host));
    }
    device_space_.emplace(cuda_device(), on_device);
    host_space_.resize(on_host);
  }

  [[nodiscard]] const char* name() const {
    if (shape_.routine == Routine::cholesky) return "cusolverDnXpotrf";
    if (shape_.routine == Routine::cholesky_solve) return "cusolverDnXpotrs";
    if (shape_.routine == Routine::lu_factor) return "cusolverDnXgetrf";
    return shape_.routine == Routine::lu_solve ? "cusolverDnXgetrs" : "cusolverDnXgetrf and Xgetrs";
  }

  Status run(int batch) {
    if (shape_.routine == Routine::cholesky) return potrf(batch);
    if (shape_.routine == Routine::cholesky_solve) return potrs(batch);
    if (shape_.routine == Routine::lu_factor) return getrf(batch);
    if (shape_.routine == Routine::lu_solve) return getrs(operands_.a.first, batch);
    const Status status = getrf(batch);
    return status.ok() ? getrs(factored_, batch) : status;
  }

 private:
  [[nodiscard]] int64_t* pivots(int64_t batch) const { return operands_.wide_pivots + (batch * shape_.pivots()); }

  Status potrf(int batch) {
    return KUKRI_SOLVE(cusolverDnXpotrf, handle_, params_.get(), uplo, n, type_, factored_.matrix(batch), n, type_,
                       device_space_->data(), device_space_->bytes(), host_space_.data(), host_space_.size(),
                       operands_.info + batch);
  }
  Status potrs(int batch) const {
    return KUKRI_SOLVE(cusolverDnXpotrs, handle_, params_.get(), uplo, m, n, type_, operands_.a.first.matrix(batch), m,
                       type_, operands_.d.matrix(batch), m, operands_.info + batch);
  }
  Status getrf(int batch) {
    return KUKRI_SOLVE(cusolverDnXgetrf, handle_, params_.get(), factored_.rows, factored_.cols, type_,
                       factored_.matrix(batch), factored_.rows, pivots(batch), type_, device_space_->data(),
                       device_space_->bytes(), host_space_.data(), host_space_.size(), operands_.info + batch);
  }
  Status getrs(const AnyView& factors, int batch) const {
    return KUKRI_SOLVE(cusolverDnXgetrs, handle_, params_.get(), trans, m, n, type_, factors.matrix(batch), m,
                       pivots(batch), type_, operands_.d.matrix(batch), m, operands_.info + batch);
  }

  cusolverDnHandle_t handle_;
  RoutineShape shape_;
  RoutineOperands operands_;
  cudaDataType type_;
  AnyView factored_;
  std::shared_ptr<cusolverDnParams> params_;
  std::optional<testing::Buffer> device_space_;
  std::vector<char> host_space_;
};

/// potrfBatched, or potrsBatched, which takes one right-hand side.
template <class T>
Baseline batched_cholesky(cusolverDnHandle_t handle, const RoutineShape& shape, int32_t* info, const Addresses& a,
                          const Addresses& d) {
  const cublasFillMode_t uplo = BlasArguments(shape).uplo;
  const int n = shape.n;
  const int batches = shape.batch_count;
  if (shape.routine == Routine::cholesky) {
    return {"cusolverDn potrfBatched", [=](int) {
              return status_of(KUKRI_SOLVER(potrfBatched)(handle, uplo, n, d.of<T>(), n, info, batches),
                               "cusolverDn potrfBatched");
            }};
  }
  return {"cusolverDn potrsBatched", [=](int) {
            return status_of(KUKRI_SOLVER(potrsBatched)(handle, uplo, n, 1, a.of<T>(), n, d.of<T>(), n, info, batches),
                             "cusolverDn potrsBatched");
          }};
}

}  // namespace

std::string cusolver_version() {
  return version_by_parts([](auto... asked) { require(KUKRI_SOLVE(cusolverGetProperty, asked...)); });
}

void add_cusolver(const RoutineShape& shape, const RoutineOperands& operands, const DeviceContext& device,
                  VendorHandles& handles, std::vector<Baseline>& baselines) {
  if (!handles.cusolver) {
    cusolverDnHandle_t created = nullptr;
    require(KUKRI_SOLVE(cusolverDnCreate, &created));
    handles.cusolver.reset(created, KUKRI_CUSOLVER(cusolverDnDestroy));
  }
  cusolverDnHandle_t handle = handles.cusolver.get();
  require(KUKRI_SOLVE(cusolverDnSetStream, handle, device.stream));

  if (shape.batch_count <= kLongestLoop) {
    const auto solver = std::make_shared<Solver>(handle, shape, operands);
    baselines.push_back(loop_of(solver->name(), shape.batch_count, [=](int, int batch) { return solver->run(batch); }));
    baselines.back().wide_pivots = true;
  }
  const bool has_batched =
      shape.routine == Routine::cholesky || (shape.routine == Routine::cholesky_solve && shape.rhs == 1);
  if (shape.batch_count == 1 || !has_batched) return;
  const Addresses a(operands.a.first, device);
  const Addresses d(operands.d, device);
  visit_blas_type(shape.a.type,
                  [&]<class T>(T) { baselines.push_back(batched_cholesky<T>(handle, shape, operands.info, a, d)); });
}

}  // namespace kukri::cli

#else

namespace kukri::cli {

constexpr const char* kAbsent = "this kukri was built without cuSOLVER's headers";

std::string cusolver_version() { return fmt::format("none: {}", kAbsent); }
void add_cusolver(const RoutineShape&, const RoutineOperands&, const DeviceContext&, VendorHandles&,
                  std::vector<Baseline>&) {
  fail("{}", kAbsent);
}

}  // namespace kukri::cli

#endif
