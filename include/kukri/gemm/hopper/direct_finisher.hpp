// The epilogue of the Hopper kernel for f64 and complex types, whose lanes store their own results.
#pragma once

#include <kukri/epilogue/direct_store.hpp>
#include <kukri/gemm/hopper/block.hpp>
#include <kukri/tile/warp_operands.hpp>
#include <kukri/tile/warpgroup_mma.hpp>

namespace kukri::gemm::detail {

/// A warp's two strips of accumulators as complex numbers, in the terms of a warp-level product.
template <int cols>
struct ComplexStrips : tile::AccumulatorStrips<Complex<float>, 16, cols> {
  using Sums = tile::Accumulator<2, cols>;
  static constexpr int kRows = 16;
  static constexpr int kCols = cols;

  static KUKRI_DEVICE Complex<float> sum(const Sums& acc, int i) { return {acc.strip[0][i], acc.strip[1][i]}; }

  /// The main loop cannot conjugate A. So B's copy is conjugated once more, and then the product.
  static KUKRI_DEVICE void conjugate_if(bool wanted, Sums& acc) {
    KUKRI_UNROLL
    for (int i = 0; i < cols / 2; ++i) acc.strip[1][i] = wanted ? -acc.strip[1][i] : acc.strip[1][i];
  }
};

/// It has the calls of an epilogue::Finisher. `Mma` says how a warp's accumulators lie.
template <Spec spec, class Functor, class Mma>
class DirectFinisher {
  using Store = epilogue::detail::DirectStore<spec.signature(), ElementOf<spec.d.type>, Functor>;

 public:
  KUKRI_DEVICE DirectFinisher(const Functor& functor, const epilogue::Output& d, arch::SharedAddress /*buffers*/,
                              const epilogue::Output* operands, int /*first_row*/)
      : inputs{Store(functor, d, operands)} {}

  KUKRI_DEVICE void finish(const typename Mma::Sums& acc, const epilogue::Patch& patch, bool /*hold*/) {
    const typename Mma::Sums halves[] = {acc};
    inputs.store.template store_warp<copy_of<spec>().as_computed().d.order, Mma>(halves, patch);
  }
  static KUKRI_DEVICE int held() { return 0; }
  static KUKRI_DEVICE void send_one() {}
  KUKRI_DEVICE void close() { inputs.store.close(); }

  struct Inputs {
    Store store;

    KUKRI_DEVICE void load_vectors(const epilogue::Patch& patch) const {
      store.template prefetch<Mma::kRows, Mma::kCols, arch::kWarpThreads>(patch);
    }
  } inputs;
};

}  // namespace kukri::gemm::detail
