// Each thread's memory of what it has planned.
#pragma once

#include <string_view>
#include <unordered_map>
#include <utility>

#include <kukri/host/status.hpp>

#include "runtime/tuning.hpp"

namespace kukri::runtime {

struct HashOfBytes {
  template <class Key>
  size_t operator()(const Key& key) const {
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(key.data()), sizeof key});
  }
};

/// What `decide(answer)` gave this thread for the key, since the tuning last changed.
template <class Key, class Answer, class Decide>
Status remembered(const Key& key, Answer& answer, Decide decide) {
  constexpr size_t kMaxAnswers = (2 << 20) / sizeof(Key);
  thread_local bool gone = false;  // A call may still come from a destructor that runs after that of the memory.
  struct Memory {
    std::unordered_map<Key, Answer, HashOfBytes> answers;
    uint64_t generation = 0;

    ~Memory() { gone = true; }
  };
  if (gone) return decide(answer);
  thread_local Memory memory;
  // Read before deciding: if the tuning changes meanwhile, the next call drops this answer.
  const uint64_t generation = tuning_generation();
  if (std::exchange(memory.generation, generation) != generation) memory.answers.clear();

  if (const auto known = memory.answers.find(key); known != memory.answers.end()) {
    answer = known->second;
    return {};
  }
  KUKRI_TRY(decide(answer));
  if (memory.answers.size() == kMaxAnswers) memory.answers.clear();
  memory.answers.emplace(key, answer);
  return {};
}

}  // namespace kukri::runtime
