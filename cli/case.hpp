// One thing to measure: a GEMM, the implicit one of a convolution, or a BLAS routine or solver.
#pragma once

#include <optional>
#include <string>

#include <kukri/core/formula.hpp>
#include <kukri/core/packing.hpp>
#include <kukri/core/view.hpp>

#include "cli/conv_shape.hpp"
#include "cli/routine_shape.hpp"

namespace kukri::cli {

struct Operand {
  DataType type = DataType::bf16;
  Order order = Order::row_major;

  bool operator==(const Operand&) const = default;
};

/// What one factor covers: all of A or B, a row of A or a column of B, or 1 x 128 of A and 128 x 128 of B.
enum class Scales : uint8_t { none, tensor, row, block };

struct Epilogue {
  bool bias = false;      ///< One value for each column.
  bool residual = false;  ///< Only names the case. Case::beta decides whether C is added.
  Activation activation = Activation::none;

  bool operator==(const Epilogue&) const = default;
};

/// B as packed integers, with scales of A's type.
struct Weights {
  int bits = 0;          ///< 0 for a B that is not packed.
  int group_size = 128;  ///< 0 means a whole column.
  bool zero_points = false;

  bool operator==(const Weights&) const = default;
};

/// What a case races against: cuBLASLt on the same case with plain weights, or kukri::matmul on plain_of() it. A
/// convolution has cuDNN or none. A routine has none, or the vendor's: cuBLAS or cuSOLVER.
enum class PeerKind : uint8_t { cublaslt, plain, cudnn, none, vendor };

/// All matrices are packed, and every batch has its own. Batches and groups share the scales and the bias.
struct Case {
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
  PeerKind peer = PeerKind::cublaslt;
  bool quick = false;  ///< See pace_of().
  /// Takes the place of the sizes and the orders. A convolution has no C, scales, packed weights or grouped rows.
  std::optional<ConvShape> conv{};
  /// Takes the place of the sizes. A routine has no C apart from D, and no scales, epilogue, weights or groups.
  std::optional<RoutineShape> routine{};
  int64_t workspace_bytes = 0;  ///< The most that the kernels of either need, once they are planned.

  bool operator==(const Case&) const = default;
};

enum class Kind : uint8_t { gemm, convolution, routine };

inline Kind kind_of(const Case& gemm) {
  if (gemm.routine) return Kind::routine;
  return gemm.conv ? Kind::convolution : Kind::gemm;
}

/// A case as flags or a file's row give it. What they leave out follows from the rest.
struct Draft {
  Case gemm{};
  std::optional<DataType> b_type{};
  std::optional<Operand> c{};
  std::optional<Operand> d{};
  std::optional<Scales> scales{};

  [[nodiscard]] Case completed() const;
};

/// The same sizes and types as a linear layer, with at most one scale for each operand, one B of plain weights, and no
/// epilogue.
Case plain_of(Case gemm);

/// What the peer runs, if that needs operands of its own.
std::optional<Case> separate_peer_of(Case gemm);

inline bool is_packed(const Case& gemm) { return gemm.weights.bits != 0; }
WeightFormat format_of(const Case& gemm);

/// K, or what stands for it in a convolution.
inline double terms_per_sum(const Case& gemm) { return gemm.conv ? gemm.conv->depth() : gemm.k; }

inline int matrices_of_b(const Case& gemm) { return gemm.groups > 0 ? gemm.groups : gemm.batch_count; }

inline int columns_of_d(const Case& gemm) { return is_gated(gemm.epilogue.activation) ? gemm.n / 2 : gemm.n; }

/// D's type, unless cuBLASLt wants another.
DataType bias_type(const Case& gemm);

/// The length of a timed graph. There are no more sets of inputs than calls.
struct Pace {
  double graph_seconds = 8e-3;
  int most_calls = 2048;
};

inline Pace pace_of(const Case& gemm) { return gemm.quick ? Pace{3e-4, 32} : Pace{}; }

/// A complex product and sum count as 8 operations.
double operations_of(const Case& gemm);

inline double tflops(const Case& gemm, double seconds) { return 1e-12 * operations_of(gemm) / seconds; }

}  // namespace kukri::cli
