// Each thread's memory of what it has planned.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <kukri/host/status.hpp>

#include "runtime/exec/tuning.hpp"

namespace kukri::runtime {

/// Of one operation. The cache is emptied when it is full.
inline constexpr size_t kMaxCachedPlans = 16384;

struct KeyHash : std::hash<std::string_view> {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
};

/// What `make(plan)` gave this thread for the key, since the tuning last changed. A hit takes no lock and allocates
/// nothing.
template <class Plan, class Make>
Status cached_plan(std::string_view key, std::shared_ptr<const Plan>& plan, Make make) {
  thread_local bool gone = false;  // A call may still come from a destructor that runs after that of the cache.
  struct Cache {
    std::unordered_map<std::string, std::shared_ptr<const Plan>, KeyHash, std::equal_to<>> plans;
    uint64_t generation = 0;

    ~Cache() { gone = true; }
  };
  const auto make_anew = [&] {
    const auto made = std::make_shared<Plan>();
    plan = made;
    return make(*made);
  };
  if (gone) return make_anew();
  thread_local Cache cache;
  // Read before planning: if the tuning changes meanwhile, the next call drops this plan.
  const uint64_t generation = tuning_generation();
  if (std::exchange(cache.generation, generation) != generation) cache.plans.clear();

  if (const auto known = cache.plans.find(key); known != cache.plans.end()) {
    plan = known->second;
    return {};
  }
  KUKRI_TRY(make_anew());
  if (cache.plans.size() == kMaxCachedPlans) cache.plans.clear();
  cache.plans.emplace(key, plan);
  return {};
}

}  // namespace kukri::runtime
