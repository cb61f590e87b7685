// The multistage GEMM kernel, of every back end but Hopper. A block computes a tile at a time, and all its warps both
// load and multiply. Two pipelines overlap: stages of shared memory fill while an earlier one is read, and the operands
// for the next few of K come into registers while the current ones are multiplied.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/epilogue/direct_store.hpp>
#include <kukri/gemm/multistage/traits.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/gemm/scheduler/scheduler.hpp>
#include <kukri/gemm/split_k.hpp>
#include <kukri/layout/bank_conflicts.hpp>
#include <kukri/tile/complex_mma.hpp>
#include <kukri/tile/core_mma.hpp>
#include <kukri/tile/predicated_loader.hpp>
#include <kukri/tile/volta_mma.hpp>
#include <kukri/tile/warp_mma.hpp>

namespace kukri::gemm::detail {

template <Spec spec, class Functor>
class MultistageKernel {
  static constexpr MultistageTraits kTraits{spec};
  static constexpr int kStages = kTraits.stages;
  static constexpr int kStageBytes = kTraits.stage_bytes();
  static constexpr int kOffsetOfB = kTraits.bytes_of(kTraits.a);
  static constexpr int kWarpRows = kTraits.warp_rows;
  static constexpr int kWarpCols = kTraits.warp_cols;
  static constexpr int kThreads = kTraits.launch().threads;
  static constexpr bool kAsync = spec.config.backend == Backend::ampere;
  /// No load from shared memory can sink below a copy. Where two whole sets of operands barely fit in registers, the
  /// copies come first so that the loads can wait for room.
  static constexpr bool kCopiesFirst = spec.a.type == DataType::f64 || (kAsync && spec.a.type == DataType::f32);
  static constexpr bool kComplexMma = spec.a.type == DataType::c128;

  template <template <tile::OperandTile, tile::OperandTile, int, int> class Kind>
  using Sized = Kind<kTraits.a, kTraits.b, kWarpRows, kWarpCols>;
  using RealMma = tile::WarpMma<kTraits.a, kTraits.b, kWarpRows, kWarpCols, spec.config.precision, spec.config.swap>;
  using Mma = kukri::detail::Conditional<
      kAsync, kukri::detail::Conditional<kComplexMma, Sized<tile::ComplexMma>, RealMma>,
      kukri::detail::Conditional<spec.config.backend == Backend::volta, Sized<tile::VoltaMma>, Sized<tile::CoreMma>>>;
  template <class Storage, template <tile::detail::Deal> class Cursor = tile::detail::Cursor>
  using Loader = kukri::detail::Conditional<kAsync, tile::AsyncLoader<Storage, kThreads, Cursor>,
                                            tile::RegisterLoader<Storage, kThreads, Cursor>>;

  template <class Storage>
  static constexpr bool kSound =
      tile::detail::store_conflicts<Loader<Storage>, Storage>() == 0 && tile::detail::load_conflicts<Storage>() == 0 &&
      Storage::kBytes == kTraits.bytes_of(Storage::kTile);
  static_assert(kSound<typename Mma::StorageA> && kSound<typename Mma::StorageB>, "a tile has bank conflicts");

 public:
  using Store = epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor>;
  static constexpr arch::Launch kLaunch = kTraits.launch();

  static KUKRI_DEVICE void run(const Params& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    Store store(functor, params.d, bindings.data());
    // There is a block for each tile, unless Options::max_sms allows fewer.
    auto tiles = scheduler_for<spec, spec.config.slices != 1>(params, arch::block_index(), arch::block_count());
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    while (!tiles.done()) {
      const Work work = tiles.next();
      const Sources whole{params.strided_a, params.strided_b, params.strided_second_half};
      if constexpr (spec.grouping == Grouping::depth) {
        const auto part = [&](const tile::StridedSource& source, tile::OperandTile operand) {
          return source.along_k(operand.major, tiles.begin(), tiles.end());
        };
        compute({part(whole.a, copy_of<spec>().tile_of_a()), part(whole.b, copy_of<spec>().tile_of_b()),
                 part(whole.second_half, spec.config.swap ? copy_of<spec>().tile_of_a() : copy_of<spec>().tile_of_b())},
                store, work, params.partials);
      } else {
        compute(whole, store, work, params.partials);
      }
      if (!tiles.done()) arch::sync_block();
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

  /// The same with other cursors, for a Work that may be a slice.
  template <template <tile::detail::Deal> class CursorA, template <tile::detail::Deal> class CursorB, class A, class B>
  static KUKRI_DEVICE void run_tile(const A& a, const B& b, Store& store, const Work& work, void* partials) {
    const MatrixCoord corner = warp_corner();
    typename Mma::Sums acc[1];
    acc[0].clear();
    main_loop<CursorA, CursorB>(acc[0], Mma(corner), a, b, work);
    finish<Mma, true>(acc, corner, store, work, partials);
  }

 private:
  struct Sources {
    const tile::StridedSource& a;
    const tile::StridedSource& b;
    const tile::StridedSource& second_half;
  };

  static KUKRI_DEVICE MatrixCoord warp_corner() {
    constexpr unsigned kWarpsDown = spec.config.tile.m / kWarpRows;
    const unsigned warp = arch::thread_index() / static_cast<unsigned>(arch::kWarpThreads);
    return {static_cast<int>(warp % kWarpsDown) * kWarpRows, static_cast<int>(warp / kWarpsDown) * kWarpCols};
  }

  static KUKRI_DEVICE void compute(const Sources& sources, Store& store, const Work& work, void* partials) {
    const MatrixCoord corner = warp_corner();
    // It gains up to 10% for a short K, but costs the CUDA cores 4%.
    if constexpr (kAsync) store.template prefetch<spec.config.tile.m, spec.config.tile.n, kThreads>(work.patch());
    // A gated kernel goes through K once for each half of the caller's B.
    constexpr int kHalves = spec.halves();
    using Totals = kukri::detail::Conditional<spec.wide_sums, WideMma, Mma>;
    typename Totals::Sums acc[kHalves];
    KUKRI_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      if (half > 0) arch::sync_block();
      const tile::StridedSource& a = half > 0 && spec.config.swap ? sources.second_half : sources.a;
      const tile::StridedSource& b = half > 0 && !spec.config.swap ? sources.second_half : sources.b;
      acc[half].clear();
      if constexpr (spec.wide_sums) {
        widening_main_loop(acc[half], mma_at(corner, sources), a, b, work);
      } else {
        main_loop(acc[half], mma_at(corner, sources), a, b, work);
      }
    }
    finish<Totals, spec.config.slices != 1>(acc, corner, store, work, partials);
  }

  template <class Totals, bool splits_k, class Accumulators>
  static KUKRI_DEVICE void finish(const Accumulators& acc, MatrixCoord corner, Store& store, const Work& work,
                                  [[maybe_unused]] void* partials) {
    if constexpr (splits_k) {
      if (work.is_partial()) return Partials<spec>::template store<Totals>(acc, corner, partials, work);
    }
    store.template store_warp<spec.as_computed().d.order, Totals>(acc, work.patch().from(corner));
  }

  /// The layout of a warp's share, with totals of 64 bits.
  struct WideMma : Mma {
    using Sums = Fragment<int64_t, Mma::Sums::kElements>;
    static KUKRI_DEVICE int64_t sum(const Sums& acc, int i) { return acc[i]; }
  };

  /// main_loop() in runs that cannot leave 32 bits.
  static KUKRI_DEVICE void widening_main_loop(typename WideMma::Sums& totals, const Mma& mma,
                                              const tile::StridedSource& a, const tile::StridedSource& b, Work run) {
    KUKRI_NO_UNROLL
    for (int left = run.steps; left > 0; left -= run.steps, run.first_step += run.steps) {
      run.steps = lesser(left, kExactIntegerDepth / spec.config.tile.k);
      typename Mma::Sums acc;
      acc.clear();
      main_loop(acc, mma, a, b, run);
      arch::sync_block();
      KUKRI_UNROLL
      for (int i = 0; i < Mma::Sums::kElements; ++i) totals[i] += Mma::sum(acc, i);
    }
  }

  /// A warp's share of the product, from `corner` on.
  static KUKRI_DEVICE Mma mma_at(MatrixCoord corner, const Sources& sources) {
    if constexpr (kComplexMma) {
      return Mma(corner, sources.a.lines.conjugate, sources.b.lines.conjugate);
    } else {
      return Mma(corner);
    }
  }

  static KUKRI_DEVICE arch::SharedAddress next_stage(arch::SharedAddress stage) {
    return stage == arch::shared_memory() + ((kStages - 1) * kStageBytes) ? arch::shared_memory() : stage + kStageBytes;
  }

  /// After this the oldest stage is full, and every warp has loaded all it needs from the one before.
  static KUKRI_DEVICE void wait_for_stage() {
    if constexpr (kAsync) arch::cp_async_wait_group<kStages - 2>();
    arch::sync_block();
  }

  /// The loaders run past the end of K, where they read nothing and what they store is never multiplied.
  template <template <tile::detail::Deal> class CursorA = tile::detail::Cursor,
            template <tile::detail::Deal> class CursorB = tile::detail::Cursor, class A, class B>
  static KUKRI_DEVICE void main_loop(typename Mma::Sums& acc, const Mma& mma, const A& a_source, const B& b_source,
                                     const Work& work) {
    constexpr int kSlices = spec.config.tile.k / Mma::kDepth;
    const int first_k = work.first_step * spec.config.tile.k;
    Loader<typename Mma::StorageA, CursorA> a(a_source, work.origin.row(), first_k, work.batch);
    Loader<typename Mma::StorageB, CursorB> b(b_source, work.origin.column(), first_k, work.batch);
    arch::SharedAddress filling = arch::shared_memory();
    arch::SharedAddress reading = arch::shared_memory();
    const auto proceed = [&](int part, int parts) {
      a.proceed(filling, part, parts);
      b.proceed(filling + kOffsetOfB, part, parts);
    };
    const auto finish_stage = [&] {
      a.finish(filling);
      b.finish(filling + kOffsetOfB);
      if constexpr (kAsync) arch::cp_async_commit_group();
      filling = next_stage(filling);
    };

    KUKRI_NO_UNROLL
    for (int stage = 0; stage < kStages - 1; ++stage) {
      a.start(filling);
      b.start(filling + kOffsetOfB);
      proceed(0, 1);
      finish_stage();
    }
    wait_for_stage();
    typename Mma::Operands operands[2];
    mma.load(operands[0], reading, reading + kOffsetOfB, 0);

    KUKRI_NO_UNROLL
    for (int step = 0; step < work.steps; ++step) {
      if (step + kStages - 1 < work.steps) {
        a.start(filling);
        b.start(filling + kOffsetOfB);
      }
      KUKRI_UNROLL
      for (int slice = 0; slice < kSlices; ++slice) {
        if (slice == kSlices - 1) {
          finish_stage();
          wait_for_stage();
          reading = next_stage(reading);
        }
        if constexpr (kCopiesFirst) proceed(slice, kSlices - 1);
        mma.load(operands[(slice + 1) % 2], reading, reading + kOffsetOfB, (slice + 1) % kSlices * Mma::kDepth);
        if constexpr (!kCopiesFirst) proceed(slice, kSlices - 1);
        mma.multiply(acc, operands[slice % 2]);
      }
    }
    if constexpr (kAsync) arch::cp_async_wait_group<0>();
  }
};

}  // namespace kukri::gemm::detail
