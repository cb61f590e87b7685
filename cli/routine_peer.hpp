// The same routine by cuBLAS or cuSOLVER, in each of the ways that a user of theirs might call it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/routine_operands.hpp"
#include "cli/site.hpp"
#include "cli/timing.hpp"

struct cublasContext;
struct cusolverDnContext;

namespace kukri::cli {

/// Such as "12.0.4", or "none: " and why. Neither needs a GPU.
std::string cusolver_version();
std::string cublas_version();

/// One way to do a case.
struct Way {
  std::string name;  ///< Of the entry points, without their letters for the type.
  Call call;         ///< It owns whatever it needs besides the operands.
  bool wide_pivots = false;
};

/// Holds the libraries' handles, each from its first use on. It must outlive the ways that it gives out.
class RoutinePeer {
 public:
  RoutinePeer(Device& device, const Site& site) : device_(device), site_(site) {}

  /// For a peer_form_of() a case. Throws with the reason if there is none.
  std::vector<Way> ways(const Case& gemm, const RoutineOperands& operands);

 private:
  /// Both throw. They are in blas_peer.cpp and solver_peer.cpp.
  void add_cublas(const Case& gemm, const RoutineOperands& operands, std::vector<Way>& ways);
  void add_cusolver(const Case& gemm, const RoutineOperands& operands, std::vector<Way>& ways);

  Device& device_;
  Site site_;
  std::shared_ptr<cublasContext> cublas_;
  std::shared_ptr<cusolverDnContext> cusolver_;
};

}  // namespace kukri::cli
