#include "runtime/ops/gemm/copies.hpp"

#include <kukri/gemm/repacking.hpp>

#include "runtime/exec/context.hpp"
#include "runtime/ops/gemm/kernels.hpp"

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

template <class Params>
Status launch_alone(const JitKernel& kernel, const Params& params, cudaStream_t stream) {
  const Platform* platform = nullptr;
  DeviceInfo target;
  KUKRI_TRY(open_device(platform, target));
  const WorkspaceLayout none;
  Context context(*platform, target, {.stream = stream}, none, nullptr);
  context.launch(kernel, params, params.pieces());
  return context.status();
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
  const gemm::detail::Problem problem = product_of(matrix);
  gemm::detail::GemmOperands inputs(problem);
  gemm::detail::Repacking::Jobs jobs;
  repacking_of(problem).place(static_cast<char*>(memory), inputs, jobs);
  row_stride = inputs.of[0].row_stride;
  return launch_alone(repack_kernel(), jobs.repack, stream);
}

Status dequantize_weights(const copies::detail::DequantizeParams& params, cudaStream_t stream) {
  return launch_alone(dequantize_kernel(params.to_type), params, stream);
}

}  // namespace kukri::runtime
