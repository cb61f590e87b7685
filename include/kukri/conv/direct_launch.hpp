// The launches of DirectKernel, and what they share with those of the other kernels that are no GEMM.
#pragma once

#include <kukri/conv/launch.hpp>

namespace kukri::conv::detail {

inline Slices slices_of(const Lowering& lowering, int count, bool by_rows = true) {
  return {nullptr, count, static_cast<int>(lowering.rows), static_cast<int>(lowering.cols), by_rows};
}

/// Launches the main kernel between the copies, and then adds up any slices. `locate()` fills in the tensors once they
/// have their places.
template <class Params, class Locate>
Status launch_narrow(const Launcher& launcher, Lowering& lowering, const Spec& spec, const BoundOperands& operands,
                     Params& params, int64_t blocks, Locate locate) {
  return with_copies(launcher, lowering, [&](char* rest, auto start) -> Status {
    params.d.view = lowering.d();
    params.slices.data = reinterpret_cast<float*>(rest);
    params.slices.sums_of_dy = static_cast<float*>(launcher.kernels.column_sums.data);
    params.slices.sums_pitch = launcher.kernels.column_sums.row_stride;
    params.enable_pdl = launcher.options.max_sms == 0;
    KUKRI_TRY(gemm::detail::bind(launcher.device, spec, nullptr, params.d.view, operands, launcher.bindings));
    KUKRI_TRY(locate());
    KUKRI_TRY(start());
    KUKRI_TRY(launcher.add(*launcher.kernels.gemm, blocks, &params));
    const Slices& slices = params.slices;
    if (slices.count == 0) return {};
    int shares = 1;
    while (shares < 64 && 4 * shares < slices.count) shares *= 2;
    SliceSumParams sum{params.d,
                       slices,
                       Divisor(slices.by_rows ? slices.cols : slices.rows),
                       Divisor(4 * SliceSumParams::kLaunch.threads / shares),
                       shares,
                       params.enable_pdl};
    return launcher.add(*launcher.kernels.split_k_reduce, sum.jobs(), &sum);
  });
}

template <class Params>
Status launch_direct(const Launcher& launcher, Lowering& lowering, const Spec& spec, const BoundOperands& operands,
                     Params params, int64_t threads) {
  return launch_narrow(launcher, lowering, spec, operands, params,
                       ceil_div<int64_t>(threads, DirectParams::kLaunch.threads), [&] {
                         params.im2col = lowering.im2col;
                         params.images = lowering.strided_images();
                         params.b = lowering.direct_b();
                         return Status{};
                       });
}

/// How a problem that sums something is dealt out to threads.
class DirectDivision {
 public:
  DirectDivision(const Problem& problem, const Lowering& lowering, const DeviceInfo& device) {
    params_.rows = static_cast<int>(lowering.rows);
    params_.runs = Divisor(static_cast<int>(lowering.cols));
    params_.group_cols = Divisor(static_cast<int>(lowering.cols / problem.convolution.groups));
    if (problem.pass != Pass::weight_gradient) return;
    // Enough threads to fill the GPU twice, unless they would each have only a few pixels.
    const int64_t wanted = ceil_div<int64_t>(int64_t{2048} * device.sm_count, params_.jobs());
    params_.slice_pixels = static_cast<int>(greater<int64_t>(ceil_div(lowering.depth, wanted), 16));
    params_.slices = slices_of(lowering, static_cast<int>(ceil_div<int64_t>(lowering.depth, params_.slice_pixels)));
  }

  [[nodiscard]] const Slices& slices() const { return params_.slices; }

  Status launch(const Launcher& launcher, Lowering& lowering, const Spec& spec, const BoundOperands& operands) const {
    return launch_direct(launcher, lowering, spec, operands, params_, params_.jobs());
  }

 private:
  DirectParams params_;
};

}  // namespace kukri::conv::detail
