// Wrote tuning.json, with the function that `kukri tune` saves its winners with.
#include <cstdio>

#include "runtime/tuning.hpp"
#include "tuned_calls.hpp"

int main() {
  using namespace kukri;
  runtime::TuningTable table;
  const std::vector<test::TunedCall> calls = test::tuned_calls();
  for (const auto& [problem, config] : calls) table[runtime::tuning_key(problem, {})] = {config, 4.25};
  table[runtime::tuning_key(calls[0].problem, {.sm_count = 4})] = {calls[0].config, 100};  // For the emulator.
  Status status = runtime::merge_into_tuning_file("tuning.json", table);
  if (status.ok()) status = runtime::read_tuning_file("tuning.json", table);
  std::puts(status.message());
  return status.ok() ? 0 : 1;
}
