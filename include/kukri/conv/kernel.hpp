// The convolution kernel that a Spec stands for: a GEMM kernel with other loaders.
#pragma once

#include <kukri/conv/cursors.hpp>
#include <kukri/conv/im2col_loader.hpp>
#include <kukri/gemm/kernel.hpp>

namespace kukri::conv::detail {

template <Spec spec, class Functor>
class MultistageKernel {
  using Gemm = gemm::detail::MultistageKernel<spec, Functor>;

 public:
  static constexpr arch::Launch kLaunch = Gemm::kLaunch;

  static KUKRI_DEVICE void run(const Params& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    typename Gemm::Store store(functor, params.d, bindings.data());
    Scheduler<spec> tiles(params, arch::block_index(), arch::block_count());
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    while (!tiles.done()) {
      const gemm::detail::Work work = tiles.next();
      if constexpr (sums_pixels(spec)) {
        Gemm::template run_tile<ImageCursor, tile::detail::Cursor>(params, params.strided_b, store, work,
                                                                   params.partials);
      } else {
        Gemm::template run_tile<ImageCursor, FilterCursor>(params, FilterSource{params, work.origin.row()}, store, work,
                                                           params.partials);
      }
      if (!tiles.done()) arch::sync_block();
    }
    store.close();
  }
};

template <Spec spec, class Functor>
using KernelFor = kukri::detail::Conditional<spec.config.backend == gemm::Backend::hopper,
                                             gemm::detail::HopperKernel<spec, Functor, Im2colLoader<spec>>,
                                             MultistageKernel<spec, Functor>>;

}  // namespace kukri::conv::detail
