#include "runtime/exec/tuning.hpp"

#include <atomic>
#include <cstdlib>
#include <mutex>

#include <kukri/runtime.hpp>

#include "runtime/support/guard.hpp"

namespace kukri::runtime {
namespace {

std::mutex tuning_mutex;
std::atomic<uint64_t> generation = 0;

/// Null until something has been chosen. Never destroyed, so that a call stays safe during exit.
std::shared_ptr<const Tuning>& in_force() {
  static auto& tuning = *new std::shared_ptr<const Tuning>;
  return tuning;
}

void put_in_force(std::shared_ptr<const Tuning> tuning) {
  const std::scoped_lock lock(tuning_mutex);
  in_force().swap(tuning);
  ++generation;
}

Status read_tuning(const char* path, std::shared_ptr<const Tuning>& tuning) {
  Tuning read;
  if (path != nullptr) {
    read.path = path;
    KUKRI_TRY(read_tuning_file(path, read.table));
  }
  tuning = std::make_shared<const Tuning>(std::move(read));
  return {};
}

}  // namespace

const char* tuning_file_from_environment() {
  const char* const path = std::getenv("KUKRI_TUNING_FILE");
  return path != nullptr && *path != '\0' ? path : nullptr;
}

void reset_tuning() { put_in_force(nullptr); }

Status current_tuning(std::shared_ptr<const Tuning>& tuning) {
  const std::scoped_lock lock(tuning_mutex);
  if (in_force() == nullptr) {
    const Status status = read_tuning(tuning_file_from_environment(), in_force());
    if (!status.ok()) return Status::error(status.code(), "KUKRI_TUNING_FILE: %s", status.message());
  }
  tuning = in_force();
  return {};
}

uint64_t tuning_generation() { return generation; }

}  // namespace kukri::runtime

kukri::Status kukri::load_tuning(const char* path) {
  return runtime::guarded([&]() -> Status {
    std::shared_ptr<const runtime::Tuning> tuning;
    KUKRI_TRY(runtime::read_tuning(path, tuning));
    runtime::put_in_force(std::move(tuning));
    return {};
  });
}
