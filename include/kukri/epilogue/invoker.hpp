// Calls a functor for one element, in the caller's coordinates, and collects what it writes besides its result.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/coord.hpp>
#include <kukri/epilogue/functor.hpp>
#include <kukri/epilogue/output.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::epilogue::detail {

/// The whole warp raises a float in global memory to the largest of its lanes' magnitudes, which are given by their
/// bits. A maximum of integers is the same in any order.
KUKRI_DEVICE void raise_maximum(void* maximum, uint32_t bits) {
  bits = tile::detail::reduce_lanes(bits, [](uint32_t x, uint32_t y) { return greater(x, y); });
  if (tile::lane_index() == 0 && bits != 0) arch::red_global_max(static_cast<uint32_t*>(maximum), bits);
}

/// Each thread has one for all its tiles. Coordinates are the kernel's.
template <Signature signature, class F>
class Invoker {
 public:
  static constexpr int kHalves = signature.halves;
  static constexpr int kMaximum = signature.operands.find(Role::maximum);

  using Where = typename AtFor<signature.declared(), signature.operands.count>::Type;
  /// What the functor gets besides its accumulators.
  struct Arguments {
    Where half[kHalves];
  };

  KUKRI_DEVICE Invoker(const F& functor, const Output& d, const Output* operands)
      : functor_(functor), d_(d), operands_(operands) {}

  [[nodiscard]] KUKRI_DEVICE const Output& operand(int i, int half) const { return operands_[(i * kHalves) + half]; }

  /// The caller's number for one of the kernel's rows.
  [[nodiscard]] KUKRI_DEVICE int mapped_row(int row) const { return d_.mapped_row<signature.maps_rows>(row); }

  /// All but the inputs' values, which are for the kernel to fill in.
  KUKRI_DEVICE Arguments arguments_at(MatrixCoord place, int batch) {
    const auto width = static_cast<unsigned>(signature.swap ? d_.view.rows : d_.view.cols);
    if constexpr (signature.side_by_side) {
      place[1] = static_cast<int>(place[1] + (batch * width));
      batch = 0;
    }
    Arguments arguments{};
    KUKRI_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      static_cast<At&>(arguments.half[half]) = {
          place[signature.swap ? 1 : 0], static_cast<int>(place[signature.swap ? 0 : 1] + (half * width)), batch};
      connect_outputs(arguments, half);
      if constexpr (kMaximum >= 0) value<kMaximum>(arguments, half) = {&reported_};
    }
    return arguments;
  }

  template <int i>
  static KUKRI_DEVICE auto& value(Arguments& arguments, int half) {
    return arguments.half[half].operands.template place<i>();
  }

  /// A call that is not `inside` D counts for nothing.
  template <class Sum>
  KUKRI_DEVICE auto call(Sum left, [[maybe_unused]] Sum right, const Arguments& arguments, bool inside = true) {
    clear_outputs();
    reported_ = 0;
    const auto result = invoke(left, right, arguments.half[0], arguments.half[kHalves - 1]);
    if (kMaximum >= 0 && inside) maximum_ = greater(maximum_, reported_);
    return result;
  }

  /// What the last call put in operand i.
  template <int i>
  [[nodiscard]] KUKRI_DEVICE Wide<signature.operands[i].type> output(int half) const {
    return outputs_[half].template get<i>();
  }

  /// The whole warp calls it, after its last tile.
  KUKRI_DEVICE void close() {
    if constexpr (kMaximum >= 0) raise_maximum(operand(kMaximum, 0).view.data, maximum_);
  }

 private:
  /// Operand i and all later ones.
  template <int i = 0>
  KUKRI_DEVICE void connect_outputs([[maybe_unused]] Arguments& arguments, [[maybe_unused]] int half) {
    if constexpr (i < signature.operands.count) {
      if constexpr (constexpr Role kRole = signature.operands[i].role; is_stored(kRole) || is_reduction(kRole))
        value<i>(arguments, half) = {&outputs_[kRole == Role::second_output ? half : 0].template place<i>()};
      connect_outputs<i + 1>(arguments, half);
    }
  }
  /// That of binding n, and all later ones.
  template <int n = signature.next_output(0)>
  KUKRI_DEVICE void clear_outputs() {
    if constexpr (n >= 0) {
      constexpr Declared kOperand = signature.operands[n / kHalves];
      outputs_[n % kHalves].template place<n / kHalves>() = identity_of<Wide<kOperand.type>>(kOperand.role);
      clear_outputs<signature.next_output(n + 1)>();
    }
  }

  template <class Sum>
  KUKRI_DEVICE auto invoke(Sum left, [[maybe_unused]] Sum right, const Where& at,
                           [[maybe_unused]] const Where& at_right) const {
    if constexpr (kHalves == 2) {
      return functor_(left, right, at, at_right);
    } else if constexpr (kTakesAt<F, Sum, Where>) {
      return functor_(left, at);
    } else {
      return functor_(left, at.row, at.col);
    }
  }

  const F& functor_;
  const Output& d_;
  const Output* operands_;
  typename ValuesFor<signature.operands, signature.operands.count>::Type outputs_[kHalves] = {};
  uint32_t reported_ = 0;
  uint32_t maximum_ = 0;
};

}  // namespace kukri::epilogue::detail
