// Words, numbers and lists, as flags and case files spell them. Each parser throws with the text that it refused.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cli/support/error.hpp"

namespace kukri::cli {

/// The most values in a list, and the most cases or configurations in a cross product.
inline constexpr size_t kMaxListSize = 100000;

/// In lower case, without the spaces around it.
std::string normalized(std::string_view text);

/// The normalized() pieces between separators.
std::vector<std::string> split(std::string_view text, char separator);

/// A whole number from `least` to 2^31 - 1.
int parse_integer(std::string_view text, int least = 1);

/// The words between commas. An inclusive range of whole numbers, such as `128:512:128` or `1:8`, is written out.
std::vector<std::string> parse_list(std::string_view text);

/// A number in the range of f32.
double parse_real(std::string_view text);

bool parse_bool(std::string_view text);

/// The separator appears only if neither text is empty.
std::string joined(const std::string& first, const char* separator, const std::string& second);

/// Such as "a, b and c", for the conjunction "and". There is at least one word.
std::string in_prose(const std::vector<std::string>& words, const char* conjunction);

bool contains(const auto& words, std::string_view word) { return std::ranges::find(words, word) != std::end(words); }

/// Returns `word`, if it is among `words`.
template <class Words = std::vector<std::string_view>>
std::string one_of(const Words& words, std::string_view word, const char* kind = "") {
  if (!contains(words, word)) fail("'{}' is not one of {}{}", word, kind, fmt::join(words, ", "));
  return std::string(word);
}

/// A row in a table of names. A value may have several, and is printed by its first.
template <class Value>
using Name = std::pair<const char*, Value>;

auto value_named(const auto& names, std::string_view word, const char* kind = "") {
  std::vector<std::string_view> known;
  for (const auto& [name, value] : names) known.emplace_back(name);
  return names[std::ranges::find(known, one_of(known, word, kind)) - known.begin()].second;
}

template <class Value, size_t count>
const char* name_in(const Name<Value> (&names)[count], Value value) {
  return std::ranges::find(names, value, &Name<Value>::second)->first;
}

}  // namespace kukri::cli
