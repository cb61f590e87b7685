#include "runtime/aligned_copy.hpp"

#include <kukri/gemm/repacking.hpp>

#include "runtime/kernels.hpp"

namespace kukri::runtime {
namespace {

/// A product that reads the matrix as A, with a B that needs no copy.
gemm::detail::Problem product_of(const AnyConstView& matrix) {
  return {matrix, {nullptr, matrix.type, {matrix.cols, 1, 1, 0}}, {}, {}};
}

gemm::detail::Repacking repacking_of(const gemm::detail::Problem& problem) {
  const DataType type = problem.a.type;
  return {
      problem,
      {.config = {.backend = gemm::Backend::hopper}, .a = {type, Order::row_major}, .b = {type, Order::column_major}}};
}

}  // namespace

Status aligned_copy_bytes(const AnyConstView& matrix, size_t& bytes) {
  bytes = 0;
  const Platform* platform = nullptr;
  DeviceInfo info;
  KUKRI_TRY(open_device(platform, info));
  const gemm::detail::Repacking repacking = repacking_of(product_of(matrix));
  KUKRI_TRY(repacking.check());
  if (arch::runs_on(arch::Target::sm_90a, info.capability) && repacking.needs_repack()) bytes = repacking.bytes();
  return {};
}

Status make_aligned_copy(const AnyConstView& matrix, void* memory, cudaStream_t stream, int64_t& row_stride) {
  const Platform* platform = nullptr;
  DeviceInfo info;
  KUKRI_TRY(open_device(platform, info));
  const Kernel* kernel = nullptr;
  KUKRI_TRY(find_kernel(*platform, {.job = Job::repack}, info.capability, kernel));

  const gemm::detail::Problem problem = product_of(matrix);
  gemm::detail::Factors factors(problem);
  gemm::detail::Repacking::Jobs jobs;
  repacking_of(problem).place(static_cast<char*>(memory), factors, jobs);
  row_stride = factors.of[0].row_stride;
  void* arguments[] = {&jobs.repack};
  return platform->device().launch(*kernel, static_cast<int>(jobs.repack.pieces()), arguments, stream);
}

}  // namespace kukri::runtime
