// What an epilogue functor is.
//
// A functor turns one complete sum into one output: `f(sum, at)`, or for short `f(sum, row, col)`. It is called once
// for each element of D and for nothing outside D. It may return any number type, which is then rounded to D's.
//
// A gated functor turns two into one: `f(left, right, at_left, at_right)`. D then has half the columns of the product,
// and column j of it comes from column j of each half.
#pragma once

#ifdef __CUDACC_RTC__
// NVRTC has no <utility>.
namespace std {
template <class>
struct tuple_size;
template <unsigned long, class>
struct tuple_element;
template <class T>
struct tuple_size<const T> : tuple_size<T> {};
template <unsigned long i, class T>
struct tuple_element<i, const T> : tuple_element<i, T> {};
}  // namespace std
#else
#include <utility>
#endif

#include <kukri/core/bits.hpp>
#include <kukri/core/macros.hpp>
#include <kukri/core/traits.hpp>
#include <kukri/epilogue/operands.hpp>
#include <kukri/numeric/convert.hpp>

namespace kukri::epilogue {

/// Which element of the product a sum is. If the functor declares operands, `at.operands` has their values there.
struct At {
  int row;
  int col;
  int batch;
};

namespace detail {

template <DataType type>
using Wide = ElementOf<sum_type(type)>;

template <class To, class From>
KUKRI_HOST_DEVICE To convert(From value) {
  return NumericConverter<To, From>::convert(value);
}

template <class T>
struct OutputSink {
  T* place;

  template <class Value>
  KUKRI_DEVICE void put(Value value) const {
    *place = convert<T>(value);
  }
};

/// A sum, or a maximum that keeps a NaN.
template <class T>
struct Reducer {
  bool takes_maximum;

  [[nodiscard]] KUKRI_DEVICE T identity() const { return takes_maximum ? T{bit_cast<float>(0xff800000U)} : T{0}; }
  KUKRI_DEVICE T operator()(T x, T y) const {
    if (!takes_maximum) return x + y;
    return x > y || x != x ? x : y;  // NOLINT(misc-redundant-expression)
  }
};

/// What an output has where nothing is put.
template <class T>
KUKRI_DEVICE T identity_of(Role role) {
  if constexpr (kukri::detail::kOneOf<T, float, double>) {
    return Reducer<T>{takes_maximum(role)}.identity();
  } else {
    return T{0};
  }
}

/// Magnitudes compare as their bits do, and that puts NaN above all.
struct MaximumSink {
  uint32_t* bits;

  KUKRI_DEVICE void put(float value) const { *bits = greater(*bits, bit_cast<uint32_t>(value) & 0x7fffffffU); }
};

template <Role role, DataType type>
using ValueOf =
    kukri::detail::Conditional<role == Role::maximum, MaximumSink,
                               kukri::detail::Conditional<is_input(role), Wide<type>, OutputSink<Wide<type>>>>;

/// A tuple that a structured binding takes apart. The one in cuda/std would double the time to compile a kernel.
template <class... Types>
struct Values {};
template <class First, class... Others>
struct Values<First, Others...> {
  First first;
  Values<Others...> others;

  template <size_t i>
  [[nodiscard]] KUKRI_HOST_DEVICE auto& place() {
    if constexpr (i == 0) {
      return first;
    } else {
      return others.template place<i - 1>();
    }
  }
  template <size_t i>
  [[nodiscard]] KUKRI_HOST_DEVICE auto get() const {
    return Values(*this).template place<i>();
  }
};

template <class... Types>
struct AtWithOperands : At {
  Values<Types...> operands;
};

/// `Type` is what a functor with the first `count` operands of the list, and then those of `Types`, gets as `at`.
template <OperandList list, int count, class... Types>
struct AtFor {
  static constexpr Declared kLast = list[count - 1];
  using Type = typename AtFor<list, count - 1, ValueOf<kLast.role, kLast.type>, Types...>::Type;
};
template <OperandList list, class... Types>
struct AtFor<list, 0, Types...> {
  using Type = kukri::detail::Conditional<sizeof...(Types) == 0, At, AtWithOperands<Types...>>;
};

/// The same for a tuple with one value of each operand.
template <OperandList list, int count, class... Types>
struct ValuesFor : ValuesFor<list, count - 1, Wide<list[count - 1].type>, Types...> {};
template <OperandList list, class... Types>
struct ValuesFor<list, 0, Types...> {
  using Type = Values<Types...>;
};

template <class F>
inline constexpr OperandList kOperandsOf{};
template <class F>
  requires requires { decltype(F::operands)::kList; }
inline constexpr OperandList kOperandsOf<F> = decltype(F::operands)::kList;

template <class F>
struct AtOf : AtFor<kOperandsOf<F>, kOperandsOf<F>.count> {};

template <class T>
concept Value = !kukri::detail::kSame<T, void>;

// Variables and not concepts, in which clang would not let host code so much as mention a device function.
template <class F, class Sum, class Where = typename AtOf<F>::Type>
constexpr bool kTakesAt = requires(const F f, Sum sum, Where at) {
  { f(sum, at) } -> Value;
};
template <class F, class Sum>
constexpr bool kTakesRowAndCol = requires(const F f, Sum sum, int index) {
  { f(sum, index, index) } -> Value;
};
template <class F, class Sum>
constexpr bool kGated = requires(const F f, Sum sum, typename AtOf<F>::Type at) {
  { f(sum, sum, at, at) } -> Value;
};

/// nvcc shows its host pass only a stand-in for a `__device__` lambda. The device pass checks the real one.
template <class F>
#if defined(__CUDACC_EXTENDED_LAMBDA__) && !defined(__CUDA_ARCH__) && !defined(__clang__)
constexpr bool kHidden = __nv_is_extended_device_lambda_closure_type(F);
#else
constexpr bool kHidden = false;
#endif

/// A functor that is known to touch no memory, so that calling it outside D cannot be noticed.
template <class F>
inline constexpr bool kHarmless = false;

/// Converts to Sum, and a real one to double, and to nothing that would lose bits.
template <class Sum>
struct Lossless {
  template <class T>
    requires kukri::detail::kSame<T, Sum> || (kukri::detail::kSame<T, double> && !kukri::detail::kIsComplex<Sum>)
  KUKRI_HOST_DEVICE operator T() const;
};

/// Empty braces fit a parameter of any fixed type, and no deduced one.
template <class F>
constexpr bool kNamesSumType = requires(const F f, typename AtOf<F>::Type at) { f({}, at); } ||
                               requires(const F f, int index) { f({}, index, index); } ||
                               requires(const F f, typename AtOf<F>::Type at) { f({}, {}, at, at); };

}  // namespace detail

template <class F, class Sum>
concept Functor =
    detail::kHidden<F> || detail::kTakesAt<F, Sum> || detail::kTakesRowAndCol<F, Sum> || detail::kGated<F, Sum>;

namespace detail {

/// The functor's first parameter cannot hold every Sum.
template <class F, class Sum>
concept Narrows = kNamesSumType<F> && !Functor<F, Lossless<Sum>>;

}  // namespace detail

/// The functor that changes nothing.
struct Identity {
  template <class Sum>
  KUKRI_HOST_DEVICE Sum operator()(Sum sum, At /*at*/) const {
    return sum;
  }
};

template <>
inline constexpr bool detail::kHarmless<Identity> = true;

}  // namespace kukri::epilogue

// NOLINTBEGIN(bugprone-std-namespace-modification): structured bindings need them.
template <class... Types>
struct std::tuple_size<kukri::epilogue::detail::Values<Types...>> {
  static constexpr kukri::size_t value = sizeof...(Types);
};
template <kukri::size_t i, class... Types>
struct std::tuple_element<i, kukri::epilogue::detail::Values<Types...>> {
  using type = const decltype(kukri::epilogue::detail::Values<Types...>{}.template get<i>());
};
// NOLINTEND(bugprone-std-namespace-modification)
