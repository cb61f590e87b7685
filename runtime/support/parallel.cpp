#include "runtime/support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "runtime/support/guard.hpp"

namespace kukri::runtime {

Status in_parallel(size_t count, const std::function<Status(size_t index)>& work) {
  constexpr size_t kMaxThreads = 32;  // A limit on memory, as each thread may hold a compiler.
  const size_t threads = std::min({count, size_t{std::thread::hardware_concurrency()}, kMaxThreads});
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  Status failure;
  const auto take_turns = [&] {
    for (size_t index = next++; index < count && !failed; index = next++) {
      Status status = guarded([&] { return work(index); });
      if (!status.ok() && !failed.exchange(true)) failure = std::move(status);
    }
  };
  {
    std::vector<std::jthread> helpers;
    // If the system refuses a thread, those that did start do its share.
    static_cast<void>(guarded([&] {
      while (helpers.size() + 1 < threads) helpers.emplace_back(take_turns);
      return Status{};
    }));
    take_turns();
  }
  return failure;
}

}  // namespace kukri::runtime
