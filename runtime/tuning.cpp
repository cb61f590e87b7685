#include "runtime/tuning.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include <kukri/host/tensor_map.hpp>

#include "runtime/execute.hpp"
#include "runtime/planner.hpp"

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

bool allows(const gemm::detail::Problem& problem, const gemm::Config& config, const DeviceInfo& device) {
  const auto& [a, b, d, options, duty] = problem;
  // Entries are measured on strided batches and with the whole GPU.
  if (a.pointers != nullptr || b.pointers != nullptr || d.pointers != nullptr) return false;
  if (device.partition || detail::usable_sms(device, options.max_sms) < device.sm_count) return false;
  // Other sizes go to the planner, so only its own candidates are sure to give a row the same bits.
  if (options.batch_invariant && std::ranges::count(candidate_configs(problem, device), config) == 0) return false;
  Needs needs;
  return find_needs(problem, config, device, needs).ok();
}

}  // namespace

const char* tuning_file_from_environment() {
  const char* const path = std::getenv("KUKRI_TUNING_FILE");
  return path != nullptr && *path != '\0' ? path : nullptr;
}

Status set_tuning(const char* path) {
  std::shared_ptr<const Tuning> tuning;
  KUKRI_TRY(read_tuning(path, tuning));
  put_in_force(std::move(tuning));
  return {};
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

TuningKey tuning_key(const gemm::detail::Problem& problem, const DeviceInfo& device) {
  const auto& [a, b, d, options, duty] = problem;
  const auto operand = [](const AnyConstView& view) {
    return gemm::detail::Operand{view.type, detail::order_of(view)};
  };
  return {.capability = device.capability,
          .sm_count = device.sm_count,
          .m = static_cast<int>(problem.results().rows),
          .n = static_cast<int>(b.cols),
          .k = static_cast<int>(problem.depth()),
          .batch_count = static_cast<int>(problem.results().batch_count),
          .a = operand(a),
          .b = operand(b),
          .c = problem.reads_c() ? std::optional(operand(options.c)) : std::nullopt,
          .d = operand(d),
          .precision = options.precision,
          .block_scales = options.scale_a.in_blocks() || options.scale_b.in_blocks(),
          .activation = options.activation,
          .pre_activation = options.pre_activation.present(),
          .weight_bits = options.packing.format.bits,
          .grouping = problem.grouping()};
}

std::optional<Tuned> find_tuned(const TuningTable& table, const gemm::detail::Problem& problem,
                                const DeviceInfo& device) {
  if (problem.duty.lower) return std::nullopt;  // What is fastest for all of D says little about half.
  const auto entry = table.find(tuning_key(problem, device));
  if (entry == table.end() || !allows(problem, entry->second.config, device)) return std::nullopt;
  return entry->second;
}

}  // namespace kukri::runtime
