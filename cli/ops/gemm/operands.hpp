// The arrays that a product reads and writes: their layouts, their random values, and where they lie.
#pragma once

#include "cli/harness/experiment.hpp"
#include "cli/ops/gemm/shape.hpp"
#include "cli/ops/gemm/weights.hpp"
#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::cli {

inline constexpr int64_t kCublasWorkspaceBytes = int64_t{64} << 20;

/// The side of Scales::block.
inline constexpr int kScaleBlock = 128;

/// What a case does not have is empty.
struct Operands {
  RotatingBuffer a;
  RotatingBuffer b;  ///< Of bytes, for packed weights.
  RotatingBuffer c;
  RotatingBuffer scale_a;
  RotatingBuffer scale_b;
  RotatingBuffer bias;
  RotatingBuffer d;          ///< Has no more copies than the inputs have, so one lap of those writes them all.
  AnyView reference;         ///< What the activation should get.
  int32_t* ends = nullptr;   ///< Of the groups.
  void* ungated = nullptr;   ///< M x N of D's type, for a baseline that applies the gate in a second kernel.
  void* verdict = nullptr;   ///< Room for the outcome of a comparison.
  Workspace workspace;       ///< cuBLASLt uses kCublasWorkspaceBytes of it. kukri and cuDNN may use it all.
  void* eviction = nullptr;  ///< See Experiment::eviction.
};

/// Normal with a mean of 0, but over the whole range for 8-bit integers. Scales are positive and differ by up to 3
/// times. With scales or an epilogue they are sized so that the product is of order 1, or fills an 8-bit integer D.
struct Values {
  Distribution a;
  Distribution b;
  Distribution c;
  Distribution bias;
  Distribution scale_a;
  Distribution scale_b;
};

Values values_of(const GemmShape& shape);
RandomScales random_scales(const GemmShape& shape);

/// Where each group's rows end. The places are uniformly random, but the same in every run, and the last is M.
std::vector<int32_t> ends_of_groups(const GemmShape& shape);

struct Input {
  RotatingBuffer Operands::* buffer;
  testing::MatrixLayout layout;
  Distribution values;
  bool rotates;  ///< Each set of inputs has its own. Otherwise it is small, and there is one.
};

/// All that a product needs in memory.
struct Arrays {
  std::vector<Input> inputs;  ///< A packed B is random bytes, and needs random_scales() afterwards.
  testing::MatrixLayout d;
  testing::MatrixLayout reference;  ///< In D's order, of f64 or c128. It is twice as wide as a gated D.
  double workspace_bytes = 0;
  int groups = 0;
};

Arrays arrays_of(const GemmShape& shape);

Operands place(const Arrays& arrays, Arena& arena, const Setup& setup);

/// With placeholder addresses.
Operands placeholders_for(const Arrays& arrays);

/// The arguments of one call in the rotation.
runtime::Matmul::Problem problem_of(const GemmShape& shape, const Operands& operands, int call, cudaStream_t stream);

/// The same with placeholder addresses, for planning and compiling.
runtime::Matmul::Problem problem_of(const GemmShape& shape);

}  // namespace kukri::cli
