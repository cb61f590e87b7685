// The same GEMM by cuBLASLt: its heuristic's first choices, with sums as exact as the case asks for.
#pragma once

#include <cublasLt.h>

#include <memory>
#include <string>
#include <vector>

#include "cli/case.hpp"
#include "cli/elements.hpp"
#include "cli/operands.hpp"

namespace kukri::cli {

using PeerLibrary = std::shared_ptr<cublasLtContext>;

/// Throws if cuBLASLt cannot be loaded.
PeerLibrary open_peer_library();

cudaDataType cuda_type(DataType type);

/// Such as "13.1.0", or "none: " and why. It needs no GPU.
std::string peer_version();

/// One call, for a case without groups or packed weights. An activation that cuBLASLt lacks is a second kernel.
class PeerCall {
 public:
  /// Throws if cuBLASLt has no kernel for the case.
  PeerCall(const PeerLibrary& library, const Case& gemm, const Operands& operands, int most_choices);

  /// At least one.
  [[nodiscard]] size_t choices() const { return choices_.size(); }

  /// Enqueues the call with this number in the rotation.
  Status run(int call, size_t choice, cudaStream_t stream) const;

 private:
  using Layout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;

  static Layout describe(const Operand& operand, int rows, int cols, int batch_count);
  void describe_arithmetic();
  void describe_scales();
  void describe_epilogue();
  void choose(int most_choices);

  cublasLtHandle_t library_;
  Case gemm_;
  Operands operands_;
  bool transposed_;
  Number alpha_{};  ///< These two start with a value of the operation's scale type.
  Number beta_{};
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
  Layout left_;
  Layout right_;
  Layout c_;
  Layout d_;
  std::vector<cublasLtMatmulHeuristicResult_t> choices_;
};

/// One call, or one for each group that has rows, with the sizes known on the host.
class Peer {
 public:
  /// Throws if cuBLASLt has no kernel for the case.
  Peer(const PeerLibrary& library, const Case& gemm, const Operands& operands, int most_choices);

  /// As many as every call has.
  [[nodiscard]] size_t choices() const;
  Status run(int call, size_t choice, cudaStream_t stream) const;

 private:
  std::vector<PeerCall> calls_;
};

}  // namespace kukri::cli
