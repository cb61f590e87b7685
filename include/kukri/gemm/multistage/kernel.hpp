// The multistage GEMM kernel, for mma.sync and the CUDA cores. A block computes a tile at a time.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/gemm/multistage/element_loader.hpp>
#include <kukri/gemm/multistage/finish.hpp>
#include <kukri/gemm/multistage/main_loop.hpp>
#include <kukri/gemm/multistage/masking_cursor.hpp>
#include <kukri/gemm/multistage/prefetch.hpp>
#include <kukri/gemm/multistage/scaled_loader.hpp>
#include <kukri/gemm/multistage/widening_mma.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/gemm/scheduler/scheduler.hpp>
#include <kukri/layout/bank_conflicts.hpp>
#include <kukri/tile/complex_mma.hpp>
#include <kukri/tile/core_mma.hpp>
#include <kukri/tile/fma_mma.hpp>
#include <kukri/tile/predicated_loader.hpp>
#include <kukri/tile/promoting_mma.hpp>
#include <kukri/tile/split_mma.hpp>
#include <kukri/tile/volta_mma.hpp>
#include <kukri/tile/warp_mma.hpp>

namespace kukri::gemm::detail {

/// A null pointer to the warp-level product that a Spec needs.
template <Spec spec>
KUKRI_HOST_DEVICE constexpr auto warp_product_for() {
  constexpr MultistageTraits traits(spec);
  constexpr int rows = traits.warp_tile().m;
  constexpr int cols = traits.warp_tile().n;
  if constexpr (spec.config.backend == Backend::volta) {
    return static_cast<tile::VoltaMma<traits.a, traits.b, rows, cols>*>(nullptr);
  } else if constexpr (!traits.async) {
    return static_cast<tile::CoreMma<traits.a, traits.b, rows, cols>*>(nullptr);
  } else if constexpr (spec.config.backend == Backend::cuda_cores) {
    return static_cast<tile::FmaMma<traits.a, traits.b, rows, cols>*>(nullptr);
  } else if constexpr (traits.widens) {
    return static_cast<WideningMma<traits.a, traits.b, rows, cols>*>(nullptr);
  } else if constexpr (traits.splits) {
    return static_cast<tile::SplitMma<traits.a, traits.b, rows, cols, spec.config.swap>*>(nullptr);
  } else if constexpr (traits.promotes) {
    constexpr int run = lesser(traits.warp_tile().k, tile::detail::kScaleDepth);
    return static_cast<tile::PromotingMma<traits.a, traits.b, rows, cols, run, traits.scale_a, traits.scale_b>*>(
        nullptr);
  } else if constexpr (spec.a.type == DataType::c128) {
    return static_cast<tile::ComplexMma<traits.a, traits.b, rows, cols>*>(nullptr);
  } else {
    return static_cast<tile::WarpMma<traits.a, traits.b, rows, cols>*>(nullptr);
  }
}

template <Spec spec, class Functor>
class MultistageKernel {
  static constexpr MultistageTraits kTraits{spec};
  static constexpr int kThreads = kTraits.threads();
  static constexpr int kWarpDepth = kTraits.warp_tile().k;
  static constexpr bool kScaled = kTraits.scaled();
  static constexpr bool kSplitsK = spec.config.slices != 1 || (spec.config.warps.k > 1 && spec.config.cluster.k == 1);

  using Mma = decltype(kukri::detail::pointee(warp_product_for<spec>()));
  template <class Storage, template <tile::detail::Deal> class Cursor = tile::detail::Cursor>
  using VectorLoader = kukri::detail::Conditional<kTraits.async, tile::AsyncLoader<Storage, kThreads, Cursor>,
                                                  tile::RegisterLoader<Storage, kThreads, Cursor>>;
  template <class Storage, template <tile::detail::Deal> class Cursor>
  using PlainLoader = kukri::detail::Conditional<spec.config.unaligned, ElementLoader<Storage, kThreads>,
                                                 VectorLoader<Storage, Cursor>>;
  template <class Storage, template <tile::detail::Deal> class Cursor, tile::detail::ScaleTile scales>
  using Loader = kukri::detail::Conditional<kScaled, ScaledLoader<VectorLoader<Storage, Cursor>, scales>,
                                            PlainLoader<Storage, Cursor>>;

  /// Lines of under 64 bytes fill only a part of each row of banks.
  template <class Storage>
  static constexpr bool kSound =
      (copy_of<Storage::kTile>().storage().inner * kTraits.size() < 64 ||
       tile::detail::store_conflicts<VectorLoader<Storage>, Storage>() == 0) &&
      tile::detail::load_conflicts<Storage>() == 0 && Storage::kBytes == kTraits.bytes_of(Storage::kTile);
  static_assert(kSound<typename Mma::StorageA> && kSound<typename Mma::StorageB>, "a tile has bank conflicts");

 public:
  using Store = epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor>;
  static constexpr arch::Launch kLaunch = kTraits.launch();

  static KUKRI_DEVICE void run(const Params& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    Store store(functor, params.d, bindings.data());
    // There is a block for each tile, unless Options::max_sms allows fewer.
    auto tiles = scheduler_for<spec, kSplitsK>(params, arch::block_index(), arch::block_count());
    if constexpr (spec.grouping != Grouping::none) {
      wait_for_kernel_ahead(params);
      if (tiles.done()) return;
    }
    Work work = tiles.next();
    if constexpr (spec.grouping == Grouping::none) {
      if (arch::block_index() < params.prefetch_blocks) prefetch(params, work);
      wait_for_kernel_ahead(params);
    }
    for (;; work = tiles.next()) {
      const Sources whole{params.strided_a, params.strided_b, params.strided_second_half, &params.scale_a,
                          &params.scale_b};
      if constexpr (spec.grouping == Grouping::depth) {
        const auto part = [&](const tile::StridedSource& source, tile::OperandTile operand) {
          return source.along_k(operand.major, tiles.k_of(0), tiles.end());
        };
        compute({part(whole.a, copy_of<spec>().tile_of_a()), part(whole.b, copy_of<spec>().tile_of_b()),
                 part(whole.second_half, spec.config.swap ? copy_of<spec>().tile_of_a() : copy_of<spec>().tile_of_b()),
                 nullptr, nullptr, tiles.begin() - tiles.k_of(0)},
                store, work, params.partials);
      } else {
        compute(whole, store, work, params.partials);
      }
      if (tiles.done()) break;
      arch::sync_block();
    }
    store.close();
  }

  /// One tile of a product that is not gated, for a kernel that finds its own work.
  static KUKRI_DEVICE void run_tile(const tile::StridedSource& a, const tile::StridedSource& b,
                                    const epilogue::Output& d, const Functor& functor, const epilogue::Output* operands,
                                    const Work& work) {
    Store store(functor, d, operands);
    compute({a, b, b}, store, work, nullptr);
    store.close();
  }

  /// The same with other cursors, for real elements and a Work that may be a slice.
  template <template <tile::detail::Deal> class CursorA, template <tile::detail::Deal> class CursorB, class A, class B>
  static KUKRI_DEVICE void run_tile(const A& a, const B& b, Store& store, const Work& work, void* partials) {
    const arch::SharedAddress memory = tile::detail::shared_start();
    typename Mma::Sums acc[1];
    sum<CursorA, CursorB>(acc[0], memory, a, b, work);
    MultistageFinish<spec, Mma, true>::run(acc, warp_place(), memory, kTraits.splits, store, work, partials);
  }

 private:
  struct Sources {
    const tile::StridedSource& a;
    const tile::StridedSource& b;
    const tile::StridedSource& second_half;
    const tile::detail::ScaleSource* scale_a = nullptr;
    const tile::detail::ScaleSource* scale_b = nullptr;
    int head = 0;  ///< See MaskedSource.
  };

  static KUKRI_DEVICE void wait_for_kernel_ahead(const Params& params) {
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
  }

  /// Blocks that need the same rows of A, or columns of B, each ask for different steps of them.
  static KUKRI_DEVICE void prefetch(const Params& params, const Work& work) {
    constexpr int kSteps = kTraits.stages - 1;
    prefetch_steps<kTraits.a, kSteps, kThreads>(params.strided_a.lines, work, 0,
                                                work.origin.column() / spec.config.tile.n);
    prefetch_steps<kTraits.b, kSteps, kThreads>(params.strided_b.lines, work, 1,
                                                work.origin.row() / spec.config.tile.m);
  }

  static KUKRI_DEVICE WarpPlace warp_place() {
    constexpr unsigned kDown = kTraits.warps.m;
    constexpr unsigned kAcross = kTraits.warps.n;
    const unsigned warp = arch::thread_index() / static_cast<unsigned>(arch::kWarpThreads);
    const unsigned slice = kTraits.warps.k > 1 ? warp / (kDown * kAcross) : 0;
    return {{static_cast<int>(warp % kDown) * Mma::kRows,
             static_cast<int>((warp / kDown) - (slice * kAcross)) * Mma::kCols},
            static_cast<int>(slice)};
  }

  static KUKRI_DEVICE void compute(const Sources& sources, Store& store, const Work& work, void* partials) {
    // It gains up to 10% for a short K, but costs the large tiles of the CUDA cores 4%.
    if constexpr (kTraits.async)
      store.template prefetch<spec.config.tile.m, spec.config.tile.n, kThreads>(work.patch());
    const arch::SharedAddress memory = tile::detail::shared_start();
    // A gated kernel goes through K once for each half of the caller's B.
    constexpr int kHalves = spec.halves();
    using Totals = kukri::detail::Conditional<spec.wide_sums, WideMma, Mma>;
    typename Totals::Sums acc[kHalves];
    KUKRI_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      if (half > 0) arch::sync_block();
      const tile::StridedSource& a = half > 0 && spec.config.swap ? sources.second_half : sources.a;
      const tile::StridedSource& b = half > 0 && !spec.config.swap ? sources.second_half : sources.b;
      if constexpr (spec.wide_sums) {
        sum_widening(acc[half], memory, a, b, work);
      } else if constexpr (kScaled) {
        sum(acc[half], memory, ScaledSource{a, *sources.scale_a, spec.config.swap ? half : 0},
            ScaledSource{b, *sources.scale_b, spec.config.swap ? 0 : half}, work);
      } else if constexpr (copy_of<spec>().masks_groups()) {
        sum<MaskingCursor, MaskingCursor>(acc[half], memory, MaskedSource{a, sources.head},
                                          MaskedSource{b, sources.head}, work);
      } else {
        sum(acc[half], memory, a, b, work);
      }
    }
    MultistageFinish<spec, Totals, kSplitsK>::run(acc, warp_place(), memory, kTraits.splits, store, work, partials);
  }

  /// This warp's share of the product of two sources.
  template <class Product, class A, class B>
  static KUKRI_DEVICE Product product_of([[maybe_unused]] const A& a, [[maybe_unused]] const B& b) {
    const WarpPlace warp = warp_place();
    if constexpr (!kTraits.async) {
      return Product(warp.corner);
    } else if constexpr (is_complex(spec.a.type)) {
      return Product(warp.corner, a.lines.conjugate, b.lines.conjugate, warp.slice * kWarpDepth);
    } else if constexpr (spec.a.type == DataType::f32 && spec.config.precision != Precision::tf32) {
      return Product(warp.corner, false, false, warp.slice * kWarpDepth);
    } else {
      return Product(warp.corner, warp.slice * kWarpDepth);
    }
  }

  /// Sets `acc` to the product over the Work's steps. Under f32x3 it ends with a barrier.
  template <template <tile::detail::Deal> class CursorA = tile::detail::Cursor,
            template <tile::detail::Deal> class CursorB = tile::detail::Cursor, class A, class B>
  static KUKRI_DEVICE void sum(typename Mma::Sums& acc, arch::SharedAddress memory, const A& a, const B& b,
                               const Work& work) {
    using MainLoop = MultistageMainLoop<spec, Loader<typename Mma::StorageA, CursorA, kTraits.scale_a>,
                                        Loader<typename Mma::StorageB, CursorB, kTraits.scale_b>>;
    acc.clear();
    MainLoop(memory, a, b, work).run(acc, product_of<Mma>(a, b));
    if constexpr (kTraits.splits) {
      // What the split could not do is not finite. The CUDA cores sum that tile again, so the main loop tests nothing.
      using Fma = tile::FmaMma<kTraits.a, kTraits.b, Mma::kRows, Mma::kCols>;
      float poison = 0;
      KUKRI_UNROLL
      for (int i = 0; i < Mma::Sums::kElements; ++i) poison = fmaf(kukri::detail::magnitude(acc[i]), 0, poison);
      if (!arch::sync_block_or(poison != 0)) return;
      typename Fma::Sums again;
      again.clear();
      MainLoop(memory, a, b, work).run_plainly(again, product_of<Fma>(a, b));
      KUKRI_UNROLL
      for (int i = 0; i < Mma::Sums::kElements; ++i) {
        if (kukri::detail::magnitude(acc[i]) * 0 != 0) acc[i] = again[i];
      }
      arch::sync_block();
    }
  }

  /// The layout of a warp's share, with totals of 64 bits.
  struct WideMma : Mma {
    using Sums = Fragment<int64_t, Mma::Sums::kElements>;
    static KUKRI_DEVICE int64_t sum(const Sums& acc, int i) { return acc[i]; }
  };

  /// sum() in runs that cannot leave 32 bits.
  static KUKRI_DEVICE void sum_widening(typename WideMma::Sums& totals, arch::SharedAddress memory,
                                        const tile::StridedSource& a, const tile::StridedSource& b, Work run) {
    totals.clear();
    KUKRI_NO_UNROLL
    for (int left = run.steps; left > 0; left -= run.steps, run.first_step += run.steps) {
      run.steps = lesser(left, kExactIntegerDepth / spec.config.tile.k);
      typename Mma::Sums acc;
      sum(acc, memory, a, b, run);
      arch::sync_block();
      KUKRI_UNROLL
      for (int i = 0; i < Mma::Sums::kElements; ++i) totals[i] += Mma::sum(acc, i);
    }
  }
};

}  // namespace kukri::gemm::detail
