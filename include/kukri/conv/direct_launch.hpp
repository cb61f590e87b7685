// The launches of DirectKernel, and what they share with those of StripKernel.
#pragma once

#include <kukri/conv/launch.hpp>

namespace kukri::conv::detail {

/// For the Lowering of either kernel on the CUDA cores, whose threads read `run` neighbouring channels at a time.
inline gemm::Config direct_config(int run) { return {.tile = {1, run, 1}, .backend = gemm::Backend::cuda_cores}; }

/// Fills in the tensors, and calls `add(params)` between the copies.
template <class Params, class Add>
Status launch_direct(const Launcher& launcher, Lowering& lowering, const Spec& spec, const BoundOperands& operands,
                     Params params, Add add) {
  return with_copies(launcher, lowering, [&](char* rest, auto start) -> Status {
    params.d.view = lowering.d();
    params.im2col = lowering.im2col;
    params.images = lowering.strided_images();
    params.b = lowering.direct_b();
    params.partial_sums = reinterpret_cast<float*>(rest);
    params.enable_pdl = launcher.options.max_sms == 0;
    KUKRI_TRY(gemm::detail::bind(launcher.device, spec, nullptr, params.d.view, operands, launcher.bindings));
    KUKRI_TRY(start());
    return add(params);
  });
}

/// How a problem that sums something is dealt out to threads.
class DirectDivision {
 public:
  DirectDivision(const Problem& problem, const Lowering& lowering, const DeviceInfo& device)
      : weights_(problem.pass == Pass::weight_gradient) {
    params_.rows = static_cast<int>(lowering.rows);
    params_.runs = Divisor(static_cast<int>(lowering.cols));
    params_.group_cols = Divisor(static_cast<int>(lowering.cols / problem.convolution.groups));
    if (!weights_) return;
    // Enough threads to fill the GPU twice, unless they would each have only a few pixels.
    const int64_t wanted = ceil_div<int64_t>(int64_t{2048} * device.sm_count, params_.jobs());
    params_.slice_pixels = static_cast<int>(greater<int64_t>(ceil_div(lowering.depth, wanted), 16));
    params_.slices = static_cast<int>(ceil_div<int64_t>(lowering.depth, params_.slice_pixels));
    workspace_bytes_ = sizeof(float) * params_.slices * lowering.rows * lowering.cols;
  }

  [[nodiscard]] size_t workspace_bytes() const { return workspace_bytes_; }

  Status launch(const Launcher& launcher, Lowering& lowering, const Spec& spec, const BoundOperands& operands) const {
    return launch_direct(launcher, lowering, spec, operands, params_, [&](DirectParams& params) -> Status {
      constexpr int64_t kThreads = DirectParams::kLaunch.threads;
      KUKRI_TRY(launcher.add(*launcher.kernels.gemm, ceil_div(params.jobs(), kThreads), &params));
      if (!weights_) return {};
      params.second = true;
      return launcher.add(*launcher.kernels.gemm, ceil_div(params.jobs(), kThreads / arch::kWarpThreads), &params);
    });
  }

 private:
  DirectParams params_;
  bool weights_;
  size_t workspace_bytes_ = 0;
};

}  // namespace kukri::conv::detail
