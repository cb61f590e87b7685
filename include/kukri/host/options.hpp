// Everything about a call besides its matrices.
#pragma once

#include <kukri/core/formula.hpp>
#include <kukri/core/packing.hpp>
#include <kukri/core/view.hpp>
#include <kukri/host/execution.hpp>

namespace kukri {

/// A coefficient: a real or complex number, or the address of one in device memory.
class Scalar {
 public:
  constexpr Scalar(double real, double imag = 0) : real_(real), imag_(imag) {}
  template <class T>
  constexpr Scalar(Complex<T> value) : Scalar(value.re, value.im) {}
  /// The kernel reads it, so a captured graph sees later values.
  template <class T>
  constexpr Scalar(const T* on_device) : Scalar(on_device, kDataTypeOf<T>) {}
  constexpr Scalar(const void* on_device, DataType type) : address_(on_device), type_(type), on_device_(true) {}

  /// A 0 that the caller did not ask for.
  static constexpr Scalar unset() {
    Scalar zero(0.0);
    zero.given_ = false;
    return zero;
  }

  [[nodiscard]] constexpr bool given() const { return given_; }
  [[nodiscard]] constexpr bool on_device() const { return on_device_; }
  /// Whether it is known, on the host, to be this number.
  [[nodiscard]] constexpr bool is(double value) const { return !on_device_ && real_ == value && imag_ == 0; }
  /// Both are 0 for one on the device.
  [[nodiscard]] constexpr double real() const { return real_; }
  [[nodiscard]] constexpr double imag() const { return imag_; }
  /// One on the device, as a matrix of 1 x 1.
  [[nodiscard]] constexpr AnyConstView view() const { return {address_, type_, {1, 1}}; }

 private:
  double real_ = 0;
  double imag_ = 0;
  const void* address_ = nullptr;
  DataType type_ = DataType::f32;
  bool on_device_ = false;
  bool given_ = true;
};

/// Factors for the elements of A or B, in f32. Each covers a block of `block_rows` by `block_cols` elements.
///
/// Without a block shape, `values` is per_tensor(), per_row() for A, or per_column() for B. FP8 operands may also have
/// blocks that are 128 long along K, and 1 or 128 across it: `{row_major(scales, m, k / 128), 1, 128}` for A, and
/// `{column_major(scales, k / 128, n / 128), 128, 128}` for B. The last blocks may be partial.
struct Scale {
  AnyConstView values{};
  int block_rows = 0;
  int block_cols = 0;

  constexpr Scale() = default;
  constexpr Scale(const AnyConstView& factors, int rows = 0, int cols = 0)
      : values(factors), block_rows(rows), block_cols(cols) {}
  template <class T, Order order>
  constexpr Scale(const View<T, order>& factors) : values(factors) {}

  [[nodiscard]] constexpr bool in_blocks() const { return block_rows != 0 || block_cols != 0; }
};
KUKRI_FIELDS(Scale, values, block_rows, block_cols);

/// Limits for each result. The defaults are none.
struct Clamp {
  double low = -__builtin_huge_val();
  double high = __builtin_huge_val();

  [[nodiscard]] constexpr bool limits() const { return low != Clamp{}.low || high != Clamp{}.high; }
};

/// `values` is 1 x 1, M x 1, 1 x N or M x N, of any element type.
struct NamedOperand {
  const char* name = nullptr;
  AnyConstView values{};
};
KUKRI_FIELDS(NamedOperand, name, values);

/// A further result of an Expression: `text` is worked out at each element of D, as the expression's own is.
struct ExpressionOutput {
  const char* text = nullptr;
  /// Like D, of any element type. For a reduction it is f32 or f64, with one value for each block of D.
  AnyView values{};
  Reduction reduction = Reduction::none;
  /// Without a block shape, `values` is per_row(), per_column() or per_tensor(). The last blocks may be partial.
  int block_rows = 0;
  int block_cols = 0;
};
KUKRI_FIELDS(ExpressionOutput, text, values, reduction, block_rows, block_cols);

/// C++ code that kukri::matmul compiles into the kernel: `{"x * gain + old", {{"gain", gain}, {"old", old}}}`.
/// It sees `x`, `row`, `col`, `batch`, its operands' values at that place, and <kukri/epilogue/activations.hpp>.
struct Expression {
  static constexpr int kMaxOperands = 6;
  static constexpr int kMaxOutputs = 4;

  const char* text = nullptr;
  /// Up to the first without a name. With a plain `{}` here, g++ 12 would refuse `{.epilogue = {"2 * x"}}`.
  NamedOperand operands[kMaxOperands] = {{}, {}, {}, {}, {}, {}};
  ExpressionOutput outputs[kMaxOutputs] = {{}, {}, {}, {}};  ///< Up to the first without a text.
  /// D has half the product's columns, as under a gated activation. `x` is from the left half, and `y` from the right.
  bool pairs = false;
};
KUKRI_FIELDS(Expression, text, operands, outputs, pairs);

/// Products whose sizes only the device knows. The arrays are in device memory, and are read when the kernel runs.
///
/// An end counts as at least the one before it, and an end or a count as from 0 to the extent that it divides. Rows
/// of D that belong to no group keep their values, unless `zero_unused` is set. A batched term of the formula has a
/// matrix for each group.
struct Groups {
  Grouping kind = Grouping::none;
  const int32_t* sizes =
      nullptr;  ///< One for each group: where it ends, or under Grouping::slots how many rows it has.

  // For Grouping::rows. With either array there are `rows` grouped rows, which is the M of the other terms. scale_a
  // still follows A.
  const int32_t* gather = nullptr;   ///< Grouped row i is row gather[i] of A, or zeros if there is no such row.
  const int32_t* scatter = nullptr;  ///< It goes to row scatter[i] of D, if there is one. No two may go to one row.
  int64_t rows = 0;
  /// Sets the rows of D that no group writes to zero, for a D that is new memory. It costs a small second kernel.
  bool zero_unused = false;
};
KUKRI_FIELDS(Groups, kind, sizes, gather, scatter, rows, zero_unused);

/// Says that B's data is packed integers. PackedWeights fills it in.
struct Packing {
  static constexpr int kVersion = 1;  ///< That of integer weights.

  int version = kVersion;  ///< WeightFormat::version().
  WeightFormat format{};
  /// If set, it is in device memory, and packed row k of B multiplies column permutation[k] of A. All of B's
  /// matrices share it. An entry out of range makes the product NaN.
  const int32_t* permutation = nullptr;
  /// If not 0, the magnitude of a scale whose weights would overflow f16 or lose its precision. A cannot then be f16.
  float scale_beyond_f16 = 0;
};
KUKRI_FIELDS(Packing, version, format, permutation, scale_beyond_f16);

/// The terms of
///
///     x = alpha * (scale_a A) * (scale_b B) + beta * C + bias
///     D = epilogue(clamp(activation(x))) * scale_d
///
/// in that order, and then how to run. Name the fields that you set: `{.beta = 1, .c = c, .stream = stream}`.
/// A view that is left at its default is absent. Each may have D's batch count, or one matrix for all batches.
struct Options {
  Scalar alpha = 1;  ///< If 0 on the host, A and B are not read.
  Scale scale_a{};
  Scale scale_b{};
  Scalar beta = Scalar::unset();  ///< If 0 on the host, C is not read. If 0 on the device, its values are ignored.
  AnyConstView c{};               ///< M x N, and may be D itself. It needs a beta.
  AnyConstView bias{};            ///< 1 x N, M x 1, 1 x 1 or M x N.
  AnyView pre_activation{};       ///< M x N. A second output, which gets x.
  Activation activation = Activation::none;
  Clamp clamp{};
  Expression epilogue{};
  /// On the device. It is raised to the largest magnitude of any result before scale_d, and never lowered.
  float* amax = nullptr;
  Scalar scale_d = 1;
  /// 1 x N. A further output, which gets the sum of each column of B, and none of the terms above. Where B is dy, as in
  /// a weight gradient, that is the gradient of a bias.
  AnyView bias_gradient{};
  /// Where columns come in pairs: the right half of B, if B is only the left. Its type and strides are B's.
  AnyConstView b_right{};

  Groups groups{};
  Packing packing{};
  Precision precision = Precision::full;  ///< For kukri::matmul. A Config has its own.
  /// The bits of a row of D depend on nothing but that row of A, on B, and on that row of the other terms.
  bool batch_invariant = false;
  int max_sms = 0;        ///< Leaves the GPU's other SMs free. 0 means all.
  Workspace workspace{};  ///< Without one, a call that needs some allocates it in the order of its stream.
  cudaStream_t stream = nullptr;
};
// NOLINTNEXTLINE(misc-misplaced-const): the stream itself is what stays constant
KUKRI_FIELDS(Options, alpha, scale_a, scale_b, beta, c, bias, pre_activation, activation, clamp, epilogue, amax,
             scale_d, bias_gradient, b_right, groups, packing, precision, batch_invariant, max_sms, workspace, stream);

}  // namespace kukri
