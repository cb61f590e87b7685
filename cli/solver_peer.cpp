#include "cli/error.hpp"
#include "cli/routine_peer.hpp"

#if __has_include(<cusolverDn.h>)
#include <cusolverDn.h>

#include "cli/cublas_library.hpp"
#include "cli/peer.hpp"
#include "cli/vendor_call.hpp"

#define KUKRI_SOLVER(name)                                                                                    \
  for_type<T>(library().cusolverDnS##name##_, library().cusolverDnD##name##_, library().cusolverDnC##name##_, \
              library().cusolverDnZ##name##_)

namespace kukri::cli {
namespace {

struct Functions {
  // A toolkit and NVIDIA's wheels both keep it beside cuBLAS.
  const std::string name = fmt::format("libcusolver.so.{}", CUSOLVER_VER_MAJOR);
  const SharedLibrary file{"cuSOLVER", name, {folder_of(cublas_library().find("cublasGetProperty")) + name}};

  KUKRI_FUNCTION_OF(file, cusolverGetProperty);
  KUKRI_FUNCTION_OF(file, cusolverDnCreate);
  KUKRI_FUNCTION_OF(file, cusolverDnDestroy);
  KUKRI_FUNCTION_OF(file, cusolverDnSetStream);
  KUKRI_FUNCTION_OF(file, cusolverDnCreateParams);
  KUKRI_FUNCTION_OF(file, cusolverDnDestroyParams);
  KUKRI_FUNCTION_OF(file, cusolverDnXpotrf_bufferSize);
  KUKRI_FUNCTION_OF(file, cusolverDnXpotrf);
  KUKRI_FUNCTION_OF(file, cusolverDnXpotrs);
  KUKRI_FUNCTION_OF(file, cusolverDnXgetrf_bufferSize);
  KUKRI_FUNCTION_OF(file, cusolverDnXgetrf);
  KUKRI_FUNCTION_OF(file, cusolverDnXgetrs);
  KUKRI_FUNCTION_OF(file, cusolverDnSpotrfBatched);
  KUKRI_FUNCTION_OF(file, cusolverDnDpotrfBatched);
  KUKRI_FUNCTION_OF(file, cusolverDnCpotrfBatched);
  KUKRI_FUNCTION_OF(file, cusolverDnZpotrfBatched);
  KUKRI_FUNCTION_OF(file, cusolverDnSpotrsBatched);
  KUKRI_FUNCTION_OF(file, cusolverDnDpotrsBatched);
  KUKRI_FUNCTION_OF(file, cusolverDnCpotrsBatched);
  KUKRI_FUNCTION_OF(file, cusolverDnZpotrsBatched);
};

const Functions& library() {
  static const Functions functions;
  return functions;
}

Status status_of(cusolverStatus_t result, const char* call) {
  if (result == CUSOLVER_STATUS_SUCCESS) return {};
  return Status::error(StatusCode::device_error, "cuSOLVER's %s returned status %d", call, static_cast<int>(result));
}

/// One matrix at a time, by the 64-bit interface with its default algorithms, and the workspaces that it asks for.
class Solver : VendorCall {
 public:
  Solver(cusolverDnHandle_t handle, const Case& gemm, const RoutineOperands& operands, Device& device)
      : VendorCall(gemm),
        handle_(handle),
        shape_(gemm.routine.value()),
        operands_(operands),
        type_(cuda_type(gemm.a.type)),
        factored_(shape_.routine == Routine::refined_solve ? operands.scratch : operands.d) {
    cusolverDnParams_t created = nullptr;
    require(status_of(library().cusolverDnCreateParams_(&created), "CreateParams"));
    params_.reset(created, library().cusolverDnDestroyParams_);
    size_t on_device = 0;
    size_t on_host = 0;
    if (shape_.routine == Routine::cholesky) {
      require(status_of(library().cusolverDnXpotrf_bufferSize_(handle, created, uplo, n, type_, factored_.data, n,
                                                               type_, &on_device, &on_host),
                        "Xpotrf_bufferSize"));
    } else if (shape_.routine == Routine::lu_factor || shape_.routine == Routine::refined_solve) {
      require(
          status_of(library().cusolverDnXgetrf_bufferSize_(handle, created, factored_.rows, factored_.cols, type_,
                                                           factored_.data, factored_.rows, type_, &on_device, &on_host),
                    "Xgetrf_bufferSize"));
    }
    device_space_.emplace(device, on_device);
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
    return status_of(library().cusolverDnXpotrf_(handle_, params_.get(), uplo, n, type_, factored_.matrix(batch), n,
                                                 type_, device_space_->data(), device_space_->bytes(),
                                                 host_space_.data(), host_space_.size(), operands_.info + batch),
                     "Xpotrf");
  }
  Status potrs(int batch) const {
    return status_of(
        library().cusolverDnXpotrs_(handle_, params_.get(), uplo, m, n, type_, operands_.a.first.matrix(batch), m,
                                    type_, operands_.d.matrix(batch), m, operands_.info + batch),
        "Xpotrs");
  }
  Status getrf(int batch) {
    return status_of(library().cusolverDnXgetrf_(handle_, params_.get(), factored_.rows, factored_.cols, type_,
                                                 factored_.matrix(batch), factored_.rows, pivots(batch), type_,
                                                 device_space_->data(), device_space_->bytes(), host_space_.data(),
                                                 host_space_.size(), operands_.info + batch),
                     "Xgetrf");
  }
  Status getrs(const AnyView& factors, int batch) const {
    return status_of(
        library().cusolverDnXgetrs_(handle_, params_.get(), trans, m, n, type_, factors.matrix(batch), m, pivots(batch),
                                    type_, operands_.d.matrix(batch), m, operands_.info + batch),
        "Xgetrs");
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
Way batched_cholesky(cusolverDnHandle_t handle, const Case& gemm, int32_t* info, const Addresses& a,
                     const Addresses& d) {
  const cublasFillMode_t uplo = VendorCall(gemm).uplo;
  const int n = gemm.routine->n;
  const int batches = gemm.batch_count;
  if (gemm.routine->routine == Routine::cholesky) {
    return {"cusolverDn potrfBatched", [=](int) {
              return status_of(KUKRI_SOLVER(potrfBatched)(handle, uplo, n, d.of<T>(), n, info, batches),
                               "potrfBatched");
            }};
  }
  return {"cusolverDn potrsBatched", [=](int) {
            return status_of(KUKRI_SOLVER(potrsBatched)(handle, uplo, n, 1, a.of<T>(), n, d.of<T>(), n, info, batches),
                             "potrsBatched");
          }};
}

}  // namespace

std::string cusolver_version() {
  const auto part = [](libraryPropertyType which) {
    int number = 0;
    require(status_of(library().cusolverGetProperty_(which, &number), "GetProperty"));
    return number;
  };
  return version_or_none(
      [&] { return fmt::format("{}.{}.{}", part(MAJOR_VERSION), part(MINOR_VERSION), part(PATCH_LEVEL)); });
}

void RoutinePeer::add_cusolver(const Case& gemm, const RoutineOperands& operands, std::vector<Way>& ways) {
  if (!cusolver_) {
    cusolverDnHandle_t created = nullptr;
    require(status_of(library().cusolverDnCreate_(&created), "Create"));
    cusolver_.reset(created, library().cusolverDnDestroy_);
  }
  cusolverDnHandle_t handle = cusolver_.get();
  require(status_of(library().cusolverDnSetStream_(handle, site_.stream), "SetStream"));

  if (gemm.batch_count <= kLongestLoop) {
    const auto solver = std::make_shared<Solver>(handle, gemm, operands, device_);
    ways.push_back(loop_of(solver->name(), gemm.batch_count, [=](int, int batch) { return solver->run(batch); }));
    ways.back().wide_pivots = true;
  }
  const RoutineShape& shape = gemm.routine.value();
  const bool has_batched =
      shape.routine == Routine::cholesky || (shape.routine == Routine::cholesky_solve && shape.rhs == 1);
  if (gemm.batch_count == 1 || !has_batched) return;
  const Addresses a(operands.a.first, device_, site_);
  const Addresses d(operands.d, device_, site_);
  visit_blas_type(gemm.a.type,
                  [&]<class T>(T) { ways.push_back(batched_cholesky<T>(handle, gemm, operands.info, a, d)); });
}

}  // namespace kukri::cli

#else

namespace kukri::cli {

constexpr const char* kAbsent = "this kukri was built without cuSOLVER's headers";

std::string cusolver_version() { return fmt::format("none: {}", kAbsent); }
void RoutinePeer::add_cusolver(const Case&, const RoutineOperands&, std::vector<Way>&) { fail("{}", kAbsent); }

}  // namespace kukri::cli

#endif
