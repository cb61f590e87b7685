// The operation behind kukri::matmul.
#pragma once

#include <kukri/gemm/check.hpp>
#include <kukri/gemm/config.hpp>

#include "runtime/exec/operation.hpp"

namespace kukri::runtime {

/// Such as `{.tile = {128, 256, 64}, .cluster = {2, 1}}`. It always has the tile.
std::string initializer(const gemm::Config& config);

inline MatrixKind kind_of(const AnyConstView& view) { return {view.type, detail::order_of(view)}; }

struct MatmulKey {
  int m = 0;
  int n = 0;  ///< Of B.
  int k = 0;
  int batch = 1;  ///< Or the number of groups.
  MatrixKind a{};
  MatrixKind b{};
  std::optional<MatrixKind> c{};  ///< Absent if beta is 0.
  MatrixKind d{};
  Precision precision = Precision::full;
  bool block_scales = false;
  Activation activation = Activation::none;
  bool pre_activation = false;
  int weight_bits = 0;  ///< 0 unless B is packed.
  Grouping grouping = Grouping::none;
};
KUKRI_FIELDS(MatmulKey, m, n, k, batch, a, b, c, d, precision, block_scales, activation, pre_activation, weight_bits,
             grouping);

template <>
inline constexpr int kRequiredFields<MatmulKey> = 8;
template <>
inline constexpr int kRequiredFields<gemm::Config> = 7;

struct Matmul {
  using Problem = gemm::detail::Problem;
  using Config = gemm::Config;
  using Key = MatmulKey;
  static constexpr const char* kName = "matmul";

  static Status check(const Problem& problem) { return gemm::detail::check(problem); }
  static Execution execution(const Problem& problem) { return execution_of(problem.options); }
  static bool is_empty(const Problem& problem) { return problem.empty() && !problem.zeroes_rows(); }
  static Status choose(const Problem& problem, const DeviceInfo& target, Config& config);
  static Status enqueue(Context& context, const Problem& problem, const Config& config);

  static std::vector<Config> candidates(const Problem& problem, const DeviceInfo& target);
  static std::optional<Key> tuning_key(const Problem& problem);
  static bool accepts(const Problem& problem, const Config& config, const DeviceInfo& target);
  static Status check_entry(const Key& key, const Config& config, const DeviceInfo& target);
};

/// Refuses a tuning entry whose kernel is less exact than its problem asks, for sums of at least this depth.
Status check_precision(const gemm::Config& config, Precision asked, int64_t depth = 0);

/// Each kernel once, and the largest workspace, for the calls that kukri::prepare_matmul covers.
Status find_requirements_of_rows(const Matmul::Problem& largest, int64_t min_rows, const DeviceInfo& target,
                                 Requirements& needed);

}  // namespace kukri::runtime
