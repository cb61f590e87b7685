// A GemmCase through the template front.
#pragma once

#include <kukri/gemm.hpp>

#include "support/gemm_case.hpp"

namespace kukri::test {

inline constexpr Order kRow = Order::row_major;
inline constexpr Order kColumn = Order::column_major;

/// Runs the kernel of `spec` on a case made for it.
template <gemm::detail::Spec spec, epilogue::Terms terms = epilogue::Terms{}, class... Rest>
Status run(const GemmCase& test, const Rest&... rest) {
  return gemm::run<spec.config, terms>(test.a.typed<ElementOf<spec.a.type>, spec.a.order>(),
                                       test.b.typed<ElementOf<spec.b.type>, spec.b.order>(),
                                       test.d.typed<ElementOf<spec.d.type>, spec.d.order>(), rest...);
}

}  // namespace kukri::test
