// Serves a functor's declared operands straight from their views, in a kernel that does not stage them.
#pragma once

#include <kukri/epilogue/functor.hpp>
#include <kukri/epilogue/invoker.hpp>

namespace kukri::epilogue::detail {

/// A functor without operands that stands for F. It is called only inside D.
template <class F>
class DirectOperands {
  static constexpr OperandList kList = kOperandsOf<F>;
  using Where = typename AtOf<F>::Type;
  static_assert(kList.count_reductions() == 0, "sums and maxima need gemm::run, which finishes them");

 public:
  KUKRI_DEVICE DirectOperands(const F& functor) : functor_(functor) {}

  template <class Sum>
  KUKRI_DEVICE auto operator()(Sum sum, At at) const {
    Where where{};
    static_cast<At&>(where) = at;
    return call_from<0>(sum, where);
  }

  /// The whole warp calls it, after its last tile.
  KUKRI_DEVICE void close() const {
    if constexpr (constexpr int i = kList.find(Role::maximum); i >= 0) {
      raise_maximum(const_cast<void*>(functor_.operands.views[i].data), maximum_);
    }
  }

 private:
  /// Sets operand i and all later ones, calls the functor, and stores what it put.
  template <int i, class Sum>
  KUKRI_DEVICE auto call_from(Sum sum, Where& at) const {
    if constexpr (i == kList.count) {
      return functor_(sum, at);
    } else {
      constexpr Declared kOperand = kList[i];
      using Element = ElementOf<kOperand.type>;
      using Bits = kukri::detail::BitsOf<Element>;
      const AnyConstView& view = functor_.operands.views[i];
      const void* const address = view.address(view.rows == 1 ? 0 : at.row, view.cols == 1 ? 0 : at.col, at.batch);
      auto* const element = static_cast<Bits*>(const_cast<void*>(address));
      auto& item = at.operands.template place<i>();
      if constexpr (kOperand.role == Role::maximum) {
        uint32_t reported = 0;
        item = {&reported};
        const auto result = call_from<i + 1>(sum, at);
        maximum_ = greater(maximum_, reported);
        return result;
      } else if constexpr (is_stored(kOperand.role)) {
        Wide<kOperand.type> second = 0;
        item = {&second};
        const auto result = call_from<i + 1>(sum, at);
        *element = to_bits(convert<Element>(second));
        return result;
      } else {
        item = convert<Wide<kOperand.type>>(from_bits<Element>(*element));
        return call_from<i + 1>(sum, at);
      }
    }
  }

  const F& functor_;
  mutable uint32_t maximum_ = 0;
};

}  // namespace kukri::epilogue::detail
