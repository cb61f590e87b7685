// The launches of one call, on its stream and within its share of the SMs.
#pragma once

#include <kukri/gemm/decomposition.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/host/device.hpp>

namespace kukri::gemm::detail {

/// The kernels of one call, compiled for its Spec and functor. All but the first are there only if it may need them.
struct Kernels {
  const Kernel* gemm = nullptr;
  const Kernel* split_k_reduce = nullptr;
  const Kernel* repack = nullptr;
  const Kernel* relayout = nullptr;
  const Kernel* expand = nullptr;
  const Kernel* finish_reduction = nullptr;
  /// Where the first leaves partial sums of B's columns, under Spec::sums_b. It is f32 and row-major, with a row for
  /// each block or slice.
  AnyView column_sums{};
};

struct Launcher {
  Device& device;
  const Options& options;
  const Kernels& kernels;
  const void* functor;
  char* workspace;
  void* last_argument = nullptr;
  epilogue::Output* bindings = nullptr;  ///< Inside that, for the caller to fill in.
  int resident = 0;                      ///< Clusters of Kernels::gemm.

  /// Calls `use(queue)` if the device can run all the kernels.
  template <class Use>
  static Status open(Device& device, const Options& options, const Kernels& kernels, const void* functor,
                     char* workspace, int operands, Use use) {
    int resident = 0;
    for (const Kernel* const kernel : {kernels.finish_reduction, kernels.expand, kernels.relayout, kernels.repack,
                                       kernels.split_k_reduce, kernels.gemm}) {
      if (kernel != nullptr) KUKRI_TRY(device.resident_clusters(*kernel, resident));
    }
    if (operands == 0) {
      epilogue::detail::Bindings<0> none;
      return use(Launcher{device, options, kernels, functor, workspace, &none, nullptr, resident});
    }
    // A kernel takes as much of it as it has operands.
    epilogue::detail::Bindings<2 * epilogue::detail::OperandList::kCapacity> bindings;
    return use(Launcher{device, options, kernels, functor, workspace, &bindings, bindings.operands, resident});
  }

  /// For a kernel whose blocks go round as often as it takes.
  Status add(const Kernel& kernel, int64_t blocks, void* params) const {
    void* arguments[] = {params, const_cast<void*>(functor), last_argument};
    const int64_t most = options.max_sms > 0 ? options.max_sms : kMaxExtent;
    return device.launch(kernel, static_cast<int>(lesser(blocks, most)), arguments, options.stream);
  }

  /// Deals out the tiles, multiplies, and adds up any slices. The kernel's first argument starts with `params`.
  Status multiply(const Spec& spec, const Decomposition& decomposition, Params& params) const {
    const Config& config = spec.config;
    const bool persistent = capabilities_of(config.backend).persistent;
    const bool limited = options.max_sms > 0 || spec.sums_b ||
                         (persistent && (decomposition.partition || decomposition.stream_k.tiles() > 0));
    const int wave = limited ? lesser(resident, decomposition.wave) : resident;
    params.tiles = spec.lower ? Rasterizer::lower(decomposition.extent, decomposition.batches, config, wave)
                              : Rasterizer(decomposition.extent, decomposition.batches, config, wave);
    params.stream_k = decomposition.stream_k;
    params.column_sums = kernels.column_sums;
    params.enable_pdl = options.max_sms == 0;
    params.prefetch_blocks = lesser(resident, 2 * decomposition.wave);
    // Only the kernel knows how many tiles groups of rows have.
    int clusters = spec.grouping == Grouping::rows ? wave : params.stream_k.first_tile() + params.stream_k.shares();
    if ((persistent || limited) && !decomposition.non_persistent) clusters = lesser(clusters, wave);
    const bool holds_back = !persistent && clusters < resident && decomposition.holds_back_next_kernel(spec);
    if (holds_back && params.stream_k.tiles() == 0) params.enable_pdl = false;
    KUKRI_TRY(add(*kernels.gemm, int64_t{clusters} * kernels.gemm->launch.cluster, &params));
    if (params.stream_k.tiles() == 0) return {};
    SplitKReduceParams sum{params.d,          config,    params.tiles, params.stream_k, params.partials,
                           params.enable_pdl, holds_back};
    return add(*kernels.split_k_reduce, ceil_div(sum.jobs() * arch::kWarpThreads, SplitKReduceParams::kLaunch.threads),
               &sum);
  }
};

}  // namespace kukri::gemm::detail
