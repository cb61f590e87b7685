// Adds up the slices of a weight gradient, always in the same order, and applies the formula.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/conv/params.hpp>
#include <kukri/epilogue/direct_store.hpp>
#include <kukri/tile/for_each_job.hpp>

namespace kukri::conv::detail {

/// A job is some neighbouring elements, four to a thread. Its threads share the slices, and meet in shared memory.
template <Spec spec, class Functor>
struct SliceSumKernel {
  static constexpr arch::Launch kLaunch = SliceSumParams::kLaunch;

  static KUKRI_DEVICE void run(const SliceSumParams& params, const Functor& functor,
                               const epilogue::detail::Bindings<spec.binding_count()>& bindings) {
    using Quad = Fragment<float, 4>;
    epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor> store(functor, params.d,
                                                                                           bindings.data());
    store.select(0);
    const Slices& slices = params.slices;
    const int thread = arch::thread_index();
    const int width = params.width.value();
    tile::detail::for_each_job(params, [&](int64_t job) {
      const int64_t first = job * width;
      const int64_t mine = first + params.width.remainder(4 * thread);
      Quad sums{};
      KUKRI_UNROLL_4
      for (int slice = params.width.quotient(4 * thread); slice < slices.count && mine < slices.elements();
           slice += params.shares) {
        const auto part = arch::ld_global<Quad>(slices.at(slice, 0, 0) + mine);
        KUKRI_UNROLL
        for (int i = 0; i < 4; ++i) sums[i] += part[i];
      }
      arch::st_shared(arch::shared_memory() + (16 * thread), sums);
      arch::sync_block();
      KUKRI_NO_UNROLL
      for (int i = thread; i < width && first + i < slices.elements(); i += kLaunch.threads) {
        float sum = 0;
        KUKRI_UNROLL_4
        for (int share = 0; share < params.shares; ++share)
          sum += arch::ld_shared<float>(arch::shared_memory() + (4 * ((share * width) + i)));
        const Place place = split_job(first + i, params.line);
        store.store(slices.by_rows ? MatrixCoord(place.row, place.col) : MatrixCoord(place.col, place.row), sum);
      }
    });
    store.close();
  }
};

}  // namespace kukri::conv::detail
