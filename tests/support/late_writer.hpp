// A kernel that is still writing when the next one in its stream starts.
#pragma once

#include <list>

#include "runtime/jit/platform.hpp"

namespace kukri::test {

/// Lets the next kernel start, and only a millisecond later copies `count` vectors.
inline const runtime::Source kLateWriter{R"(#include <kukri/arch.hpp>
struct Body {
  static constexpr kukri::arch::Launch kLaunch{.threads = 1024};
  static KUKRI_DEVICE void run(uint4* to, uint4* from, int count) {
    kukri::arch::griddepcontrol_launch_dependents();
    const auto start = kukri::arch::globaltimer();
    while (kukri::arch::globaltimer() < start + 1000000) __nanosleep(1000);
    for (int i = kukri::arch::thread_index(); i < count; i += 1024) to[i] = from[i];
  }
};
using Vectors = uint4*;
)",
                                         {"Vectors", "Vectors", "int"}};

/// Copies a number without waiting for the kernel ahead.
inline const runtime::Source kEarlyReader{R"(#include <kukri/arch.hpp>
struct Body {
  static constexpr kukri::arch::Launch kLaunch{.starts_early = true};
  static KUKRI_DEVICE void run(int* to, volatile int* from) {
    *to = *from;
    kukri::arch::griddepcontrol_wait();
  }
};
using Numbers = int*;
)",
                                          {"Numbers", "Numbers"}};

/// Compiles any source for an H100.
inline Status load(const runtime::Source& source, Kernel& kernel) {
  static std::list<runtime::Compiled> binaries;
  runtime::Compiled& compiled = binaries.emplace_back();
  KUKRI_TRY(runtime::kGpuPlatform.compile(source, 90, compiled));
  return runtime::kGpuPlatform.load(compiled.binary, kernel.function);
}

}  // namespace kukri::test
