// What the operations share that put a user's expression into a kernel's source.
#pragma once

#include <algorithm>
#include <cctype>
#include <string_view>
#include <vector>

namespace kukri::runtime {

/// CUDA has these built in, and the emulator's compiler lacks them.
inline constexpr std::string_view kMinAndMax = R"(#ifndef __CUDACC__
template <class X, class Y> auto min(X x, Y y) { return y < x || x != x ? y : x; }
template <class X, class Y> auto max(X x, Y y) { return y > x || x != x ? y : x; }
#endif
)";

/// Adds an operand's name to those that are taken, unless it is among them or is no C++ name.
inline bool take_name(std::string_view name, std::vector<std::string_view>& taken) {
  const auto allowed = [](unsigned char c) { return c < 128 && (std::isalnum(c) != 0 || c == '_'); };
  const bool is_identifier = !name.empty() && (name[0] < '0' || name[0] > '9') && std::ranges::all_of(name, allowed);
  if (!is_identifier || std::ranges::count(taken, name) > 0) return false;
  taken.push_back(name);
  return true;
}

}  // namespace kukri::runtime
