// The sizes, types and terms of a GEMM to measure, and the words for them.
#pragma once

#include <optional>

#include <kukri/core/packing.hpp>

#include "cli/args/fields.hpp"

namespace kukri::cli {

using Operand = runtime::MatrixKind;

/// What one factor covers: all of A or B, a row of A or a column of B, or 1 x 128 of A and 128 x 128 of B.
enum class Scales : uint8_t { none, tensor, row, block };

constexpr const char* name_of(Scales scales) { return detail::name_in({"none", "tensor", "row", "block"}, scales); }

struct Epilogue {
  bool bias = false;      ///< One value for each column.
  bool residual = false;  ///< Only names the case. GemmShape::beta decides whether C is added.
  Activation activation = Activation::none;

  bool operator==(const Epilogue&) const = default;
};

/// B as packed weights.
struct Weights {
  int bits = 0;          ///< 0 for a B that is not packed.
  int group_size = 128;  ///< 0 means a whole column.
  bool zero_points = false;
  Encoding encoding = Encoding::integer;
  std::optional<DataType> scale_type{};  ///< Without one they are bf16 for an A of bf16, and otherwise f16.

  bool operator==(const Weights&) const = default;
};

/// All matrices are packed, and every batch has its own. Batches and groups share the scales and the bias.
struct GemmShape {
  std::string suite{};
  int m = 4096;
  int n = 4096;  ///< Of B. See columns_of_d().
  int k = 4096;
  int batch_count = 1;
  Operand a{};
  Operand b{.order = Order::column_major};
  Operand c{};
  Operand d{};
  double alpha = 1;
  double beta = 0;
  Precision precision = Precision::full;
  Scales scales = Scales::none;
  Epilogue epilogue{};
  Weights weights{};
  int groups = 0;  ///< Of the M rows, each with its own B. 0 means that the product is not grouped.

  bool operator==(const GemmShape&) const = default;

  /// Adds the fields. Those that are not given follow from the others.
  void read(Fields& fields);
};

inline bool is_packed(const GemmShape& shape) { return shape.weights.bits != 0; }
inline int matrices_of_b(const GemmShape& shape) { return shape.groups > 0 ? shape.groups : shape.batch_count; }
inline int columns_of_d(const GemmShape& shape) { return is_gated(shape.epilogue.activation) ? shape.n / 2 : shape.n; }

WeightFormat format_of(const GemmShape& shape);

/// The default type of D.
DataType usual_output(const GemmShape& shape);
/// D's type, unless cuBLASLt wants another.
DataType bias_type(const GemmShape& shape);

/// The same sizes and types as a linear layer, with at most one scale for each operand, one B of plain weights, and no
/// epilogue.
GemmShape plain_of(GemmShape shape);

/// Such as `4096x4096x1024 bf16 rc`, followed by whatever differs from the defaults.
std::string label(const GemmShape& shape);
/// Such as `bias_gelu`.
std::string label(const Epilogue& epilogue);
/// The inputs' part of a label, such as `bf16` or `tf32`. Then comes `between`, and the precision if it is not implied.
std::string label_of_types(DataType a, DataType b, Precision precision, const char* between = "");

/// `none`, or terms joined by `_`. An activation has the name of its enumerator.
Epilogue parse_epilogue(std::string_view text);

/// The types of A and B, and the precision, from one type, two joined by `*`, or a precision for f32.
std::tuple<DataType, DataType, Precision> parse_dtype(const std::string& word);

/// Adds the field `precision`, which must agree with the value that `dtype` has left there.
void add_precision(Fields& fields, Precision& precision, const char* help = "");

}  // namespace kukri::cli
