// What `kukri profile`, `tune` and `compile` have been asked to do.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include <kukri/gemm/config.hpp>

#include "cli/case.hpp"
#include "cli/csv.hpp"
#include "runtime/jit/platform.hpp"
#include "runtime/ops/conv/convolve.hpp"

namespace kukri::cli {

inline constexpr int kRounds = 15;

/// Which kernels to time. With nothing set, kukri::matmul or kukri::convolve chooses.
struct Selection {
  std::vector<gemm::Config> forced{};
  int sweep = 0;                           ///< How many of the planner's candidates to add.
  std::optional<gemm::Backend> backend{};  ///< Of those candidates. Otherwise the planner chooses.
  /// Of a convolution's candidates, and of its forced configurations, which are otherwise implicit.
  std::optional<runtime::Route> route{};

  [[nodiscard]] bool empty() const { return forced.empty() && sweep == 0; }
  /// Those with full precision take the case's.
  [[nodiscard]] std::vector<gemm::Config> forced_at(Precision precision) const {
    std::vector<gemm::Config> configs = forced;
    for (gemm::Config& config : configs) {
      if (config.precision == Precision::full) config.precision = precision;
    }
    return configs;
  }
};

struct ProfileRequest {
  std::vector<Case> cases;
  Selection selection{};
  runtime::DeviceKind device = runtime::DeviceKind::gpu;
  int rounds = kRounds;
  int peers = 1;  ///< How many of cuBLASLt's heuristics race.
  bool dry_run = false;
  bool explain = false;
  std::filesystem::path tuning{};  ///< If empty, KUKRI_TUNING_FILE decides.
  std::filesystem::path output{};
  IfExists if_exists = IfExists::refuse;
};

struct TuneRequest {
  std::vector<Case> cases;
  int candidates = 32;
  int rounds = kRounds;
  std::filesystem::path output{};
};

struct CompileRequest {
  std::vector<Case> cases;
  Selection selection{};
  runtime::DeviceKind device = runtime::DeviceKind::gpu;
  std::optional<int> capability{};  ///< These two replace those of the device.
  std::optional<int> sm_count{};
  std::filesystem::path tuning{};
};

}  // namespace kukri::cli
