// The tuning file that is in force, and when its entries apply.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <kukri/gemm/problem.hpp>
#include <kukri/host/device.hpp>

#include "runtime/tuning_file.hpp"

namespace kukri::runtime {

struct Tuning {
  std::string path{};  ///< Empty if there is no file.
  TuningTable table{};
};

/// What KUKRI_TUNING_FILE names, or null if it is unset or empty.
const char* tuning_file_from_environment();

/// See kukri::load_tuning.
Status set_tuning(const char* path);

/// Goes back to the start, when KUKRI_TUNING_FILE has yet to be read.
void reset_tuning();

/// Fails for as long as KUKRI_TUNING_FILE decides and its file cannot be read.
Status current_tuning(std::shared_ptr<const Tuning>& tuning);

/// Changes whenever current_tuning() may. It takes no lock.
uint64_t tuning_generation();

TuningKey tuning_key(const gemm::detail::Problem& problem, const DeviceInfo& device);

/// The table's entry for a problem that is not empty, if there is one and the problem's options allow it.
std::optional<Tuned> find_tuned(const TuningTable& table, const gemm::detail::Problem& problem,
                                const DeviceInfo& device);

}  // namespace kukri::runtime
