// The functor behind Options.
#pragma once

#include <kukri/epilogue/activations.hpp>
#include <kukri/epilogue/functor.hpp>
#include <kukri/epilogue/terms.hpp>
#include <kukri/numeric/field.hpp>
#include <kukri/numeric/saturating.hpp>

namespace kukri::epilogue::detail {

using kukri::detail::fused_add;

/// `Custom` is an Expression as the runtime wraps it: `Custom::apply(x, at)`, or for pairs `(x, at, y)`. Its operands
/// follow those of the terms.
template <Terms terms, DataType type, class Custom = void>
struct Formula : Constants {
  using Real = ElementOf<type>;

  template <class Sum, class Where>
  KUKRI_DEVICE Real operator()(Sum sum, const Where& at) const {
    return finish(activate<terms.activation>(linear(sum, at)), at);
  }
  template <class Sum, class Where>
  KUKRI_DEVICE Real operator()(Sum left, Sum right, const Where& at_left, const Where& at_right) const {
    const X x = activate<terms.activation>(linear(left, at_left));
    if constexpr (is_gated(terms.activation)) {
      return finish(x * linear(right, at_right), at_left);
    } else {
      return finish(x, at_left, convert<Real>(limited(activate<terms.activation>(linear(right, at_right)))));
    }
  }

  /// Saturating costs seven instructions for each element, which a plain integer product can skip.
  [[nodiscard]] KUKRI_DEVICE bool is_identity() const
    requires(type == DataType::s32 && terms == Terms{} && kukri::detail::kSame<Custom, void>)
  {
    return alpha.as<Real>() == 1;
  }

 private:
  /// In integers x has 64 bits, so that only the result saturates.
  static constexpr bool kWhole = type == DataType::s32;
  using X = kukri::detail::Conditional<kWhole, int64_t, Real>;

  template <Term term>
  static constexpr bool kHas = is_operand(terms, term);

  template <Term term, class Where>
  static KUKRI_DEVICE auto get(const Where& at) {
    constexpr size_t kIndex = operands_of(terms, term).count;
    return at.operands.template get<kIndex>();
  }
  /// The operand's value, or `otherwise` if the term is no operand.
  template <Term term, class Where>
  static KUKRI_DEVICE Real value([[maybe_unused]] const Where& at, [[maybe_unused]] Real otherwise) {
    if constexpr (kHas<term>) {
      return convert<Real>(get<term>(at));
    } else {
      return otherwise;
    }
  }

  template <class Sum, class Where>
  KUKRI_DEVICE X linear(Sum sum, const Where& at) const {
    const X x = terms_of_x(sum, at);
    if constexpr (kHas<Term::pre_activation>) get<Term::pre_activation>(at).put(x);
    return x;
  }

  template <class Sum, class Where>
    requires kWhole
  KUKRI_DEVICE X terms_of_x(Sum sum, const Where& at) const {
    return kukri::detail::combine_integers(value<Term::alpha>(at, alpha.as<Real>()), sum,
                                           value<Term::beta>(at, beta.as<Real>()), value<Term::c>(at, 0),
                                           value<Term::bias>(at, 0));
  }

  template <class Sum, class Where>
  KUKRI_DEVICE X terms_of_x(Sum sum, const Where& at) const {
    const Real first = value<Term::alpha>(at, alpha.as<Real>());
    Real factor = first;
    if constexpr (kHas<Term::scale_a>) factor = factor * (first == Real{0} ? 0.F : get<Term::scale_a>(at));
    if constexpr (kHas<Term::scale_b>) factor = factor * (first == Real{0} ? 0.F : get<Term::scale_b>(at));
    // An alpha of 0 wipes out the product, even if that or a scale is not finite.
    const Real product = kHas<Term::alpha> && first == Real{0} ? Real{0} : convert<Real>(sum);

    // Adding -0 changes no number, so without a bias the compiler leaves a plain product.
    Real x = add_multiple(factor, product, value<Term::bias>(at, -Real{0}));
    if constexpr (kHas<Term::c>) {
      const Real second = value<Term::beta>(at, beta.as<Real>());
      x = kHas<Term::beta> && second == Real{0} ? x : add_multiple(second, value<Term::c>(at, {}), x);
    }
    return x;
  }

  /// The imaginary part of a real factor meets nothing, since 0 times an infinity is NaN.
  static KUKRI_DEVICE Real add_multiple(Real factor, Real x, Real y) {
    if constexpr (kukri::detail::kIsComplex<Real>) {
      const Real across = factor.im == 0 ? Real{0} : x;
      return {fused_add(-factor.im, across.im, fused_add(factor.re, x.re, y.re)),
              fused_add(factor.im, across.re, fused_add(factor.re, x.im, y.im))};
    } else {
      return fused_add(factor, x, y);
    }
  }

  [[nodiscard]] KUKRI_DEVICE X limited(X x) const {
    if constexpr (terms.clamp) x = epilogue::clamp(x, low.as<X>(), high.as<X>());
    return x;
  }

  template <class Where, class... Partner>
  KUKRI_DEVICE Real finish(X x, [[maybe_unused]] const Where& at, [[maybe_unused]] Partner... y) const {
    x = limited(x);
    if constexpr (!kukri::detail::kSame<Custom, void>) x = Custom::apply(convert<Real>(x), at, y...);
    if constexpr (terms.amax) get<Term::amax>(at).put(static_cast<float>(x));
    if constexpr (terms.scale_d.present()) {
      const Real factor = value<Term::scale_d>(at, scale_d.as<Real>());
      if constexpr (kWhole) {
        x = kukri::detail::saturating_product(factor, x);
      } else {
        x = x * factor;
      }
    }
    return convert<Real>(x);
  }
};

template <Terms terms, DataType type>
inline constexpr bool kHarmless<Formula<terms, type, void>> = true;
template <Terms terms, DataType type, class Custom>
inline constexpr bool kHarmless<Formula<terms, type, Custom>> = Custom::kIsArithmetic;

}  // namespace kukri::epilogue::detail
