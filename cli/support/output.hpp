// What the tool prints: results on stdout, and progress on stderr.
#pragma once

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <system_error>

#include "cli/support/error.hpp"

namespace kukri::cli {

/// Writes to stdout at once, and throws if that fails.
inline void show(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write the output: {}", std::generic_category().message(errno));
  }
}

/// Prints a line at most every few seconds, so short work prints nothing. Many threads may share one.
class Progress {
 public:
  Progress(const char* what, size_t total) : what_(what), total_(total) {}

  void advance() {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    if (++done_ == total_ || now - shown_ < std::chrono::seconds(5)) return;
    shown_ = now;
    const double elapsed = std::chrono::duration<double>(now - start_).count();
    const double left = elapsed * static_cast<double>(total_ - done_) / static_cast<double>(done_);
    std::fprintf(stderr, "kukri: %zu of %zu %s, about %.0f s left\n", done_, total_, what_, left);
  }

 private:
  using Clock = std::chrono::steady_clock;

  const char* what_;
  size_t total_;
  size_t done_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
  std::mutex mutex_;
};

}  // namespace kukri::cli
