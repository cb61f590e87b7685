// The operation behind Cholesky's and LU's factorisations and their solves.
#pragma once

#include "runtime/ops/blas/blas.hpp"

namespace kukri::runtime {

struct SolverConfig {
  int panel = 256;         ///< The columns of the narrowest panels: a multiple of 32, up to 2048.
  bool look_ahead = true;  ///< The next panel is factored on a second stream, while the rest is updated.

  bool operator==(const SolverConfig&) const = default;
};
KUKRI_FIELDS(SolverConfig, panel, look_ahead);

template <>
inline constexpr int kRequiredFields<SolverConfig> = 2;

struct Solver : RoutineOperation {
  using Config = SolverConfig;
  static constexpr const char* kName = "solver";

  static Status choose(const Problem& problem, const DeviceInfo& target, Config& config);
  static Status enqueue(Context& context, const Problem& problem, const Config& config);
  static std::vector<Config> candidates(const Problem& problem, const DeviceInfo& target);
  static Status check_entry(const Key& key, const Config& config, const DeviceInfo& target);
};

/// Of the lower triangle.
void factor_cholesky(RoutineContext& routine, const SolverConfig& config, const AnyView& a, int32_t* info);

void factor_lu(RoutineContext& routine, const SolverConfig& config, const AnyView& a, int32_t* pivots, int32_t* info);
void solve_lu(RoutineContext& routine, Side side, const AnyConstView& factors, const int32_t* pivots, const AnyView& b);

/// Planning goes through the fall-back too.
Refinement solve_refined(RoutineContext& routine, const SolverConfig& config, const AnyConstView& a,
                         const AnyConstView& b, const AnyView& x);

}  // namespace kukri::runtime
