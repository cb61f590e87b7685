// The tiles of a convolution.
#pragma once

#include <kukri/conv/params.hpp>

namespace kukri::conv::detail {

/// They are those of a GEMM, but with phases each has as many steps as its phase has taps for.
template <Spec spec>
class Scheduler : public gemm::detail::Scheduler<spec.config, true> {
  using Base = gemm::detail::Scheduler<spec.config, true>;

 public:
  KUKRI_HOST_DEVICE Scheduler(const Params& params, int block, int blocks)
      : Base(params.tiles, params.stream_k, block, blocks), im2col_(params.im2col) {}

  KUKRI_HOST_DEVICE gemm::detail::Work next() {
    gemm::detail::Work work = Base::next();
    if (spec.maps_rows && !sums_pixels(spec) && im2col_.has_phases()) {
      const int steps = im2col_.taps_in(im2col_.phase_of(work.origin.row())) *
                        static_cast<int>(static_cast<unsigned>(im2col_.tap_columns.value()) / spec.config.tile.k);
      work.first_step = steps > 0 ? 0 : -1;
      work.steps = greater(steps, 1);
    }
    return work;
  }

 private:
  const Im2col& im2col_;
};

}  // namespace kukri::conv::detail
