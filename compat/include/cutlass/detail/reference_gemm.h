// What the reference GEMMs of the host and the device share.
#pragma once

#include <cutlass/arch/mma.h>
#include <cutlass/detail/plain_product.h>
#include <cutlass/util/host_tensor.h>

namespace cutlass::detail {

/// `Runner::run(plain)` works out all the patches of a PlainProduct.
template <class Runner, class A, class LayoutA, class B, class LayoutB, class C, class LayoutC, class Scalar, class Sum,
          class Operator>
struct ReferenceGemm {
  static_assert(
      kukri::detail::kOneOf<Operator, arch::OpMultiplyAdd, arch::OpMultiplyAddSaturate>,
      "not supported by kukri's CUTLASS layer: InnerProductOp must be OpMultiplyAdd or OpMultiplyAddSaturate");

  /// D = alpha * (start + A * B) + beta * C. With a beta of 0, C is not read.
  template <Coefficient<Scalar> Alpha, Coefficient<Scalar> Beta, Coefficient<Sum> Start = int>
  void operator()(gemm::GemmCoord size, Alpha alpha, TensorRef<const A, LayoutA> a, TensorRef<const B, LayoutB> b,
                  Beta beta, TensorRef<const C, LayoutC> c, TensorRef<C, LayoutC> d, Start start = 0) const {
    if (!(gemm::GemmCoord() <= size)) throw std::invalid_argument("a reference GEMM's extents must not be negative");
    PlainProduct<Product<A, B, C, Coefficients<Scalar, false>>, Sum> plain{{}, static_cast<Sum>(start)};
    plain.product.set(size, a, b, c, d);
    plain.product.scalars.values = {static_cast<Scalar>(alpha), static_cast<Scalar>(beta), {}};
    Runner::run(plain);
  }

  /// The result overwrites C.
  template <Coefficient<Scalar> Alpha, Coefficient<Scalar> Beta, Coefficient<Sum> Start = int>
  void operator()(gemm::GemmCoord size, Alpha alpha, TensorRef<const A, LayoutA> a, TensorRef<const B, LayoutB> b,
                  Beta beta, TensorRef<C, LayoutC> c, Start start = 0) const {
    (*this)(size, alpha, a, b, beta, c, c, start);
  }
};

}  // namespace cutlass::detail
