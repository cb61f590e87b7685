// Measured configurations of any operation, the files that hold them, and which file is in force. docs/serving.md has
// the format.
#pragma once

#include <any>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include <kukri/host/device.hpp>

#include "runtime/support/fields.hpp"

namespace kukri::runtime {

struct TuningEntry {
  std::string_view operation;
  int capability = 0;
  int sm_count = 0;
  std::any key;  ///< The operation's Key and Config.
  std::any config;
  double microseconds = 0;

  template <class Op>
  [[nodiscard]] const Op::Config& config_of() const {
    return std::any_cast<const typename Op::Config&>(config);
  }
};

/// By a text that names the operation, the GPU and the key.
using TuningTable = std::map<std::string, TuningEntry>;

template <class Op>
TuningTable::value_type tuning_entry(const typename Op::Key& key, const DeviceInfo& gpu,
                                     const typename Op::Config& config = {}, double microseconds = 0) {
  std::string name = Op::kName;
  for_each_value(key, [&](const auto& field) { name += " " + initializer(field); });
  return {std::to_string(gpu.capability) + " " + std::to_string(gpu.sm_count) + " " + name,
          {Op::kName, gpu.capability, gpu.sm_count, key, config, microseconds}};
}

/// How many of a struct's first fields a file must have. It may leave out the others, which then have their defaults.
template <class T>
inline constexpr int kRequiredFields = 0;

inline constexpr size_t kMaxTuningEntries = 100000;
inline constexpr size_t kMaxTuningMebibytes = 64;

/// Refuses a file of this many entries if it could not be read back.
Status check_entry_count(const std::filesystem::path& path, size_t count);

/// A failure names the file, the entry and the cause.
Status read_tuning_file(const std::filesystem::path& path, TuningTable& table);

/// Puts `table` into the file, which may be missing or empty, and adds the file's entries for other keys to `table`.
/// The file changes all at once or not at all, and any number of threads and processes may do this together.
Status merge_into_tuning_file(const std::filesystem::path& path, TuningTable& table);

struct Tuning {
  std::string path{};  ///< Empty if there is no file.
  TuningTable table{};
};

/// What KUKRI_TUNING_FILE names, or null if it is unset or empty.
const char* tuning_file_from_environment();

/// Goes back to the start, when KUKRI_TUNING_FILE has yet to be read.
void reset_tuning();

/// Fails for as long as KUKRI_TUNING_FILE decides and its file cannot be read.
Status current_tuning(std::shared_ptr<const Tuning>& tuning);

/// Changes whenever current_tuning() may. It takes no lock.
uint64_t tuning_generation();

}  // namespace kukri::runtime
