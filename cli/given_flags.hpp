// What a command line gave to each flag, and the lists that those texts can be.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/error.hpp"
#include "cli/text.hpp"

namespace kukri::cli {

/// It keeps CLI11, which is slow to compile, out of the files that read flags.
struct GivenFlags {
  std::string command;
  /// Every flag that the command has, such as "--m", with a text for each time that it was given.
  std::map<std::string, std::vector<std::string>> texts{};

  /// Only here may the flag be one that the command lacks.
  [[nodiscard]] bool has(const std::string& flag) const { return texts.contains(flag) && !texts.at(flag).empty(); }

  /// Calls `use(text)` for each time that the flag was given, and names the flag if that fails.
  template <class Use>
  void with(const char* flag, Use use) const {
    for (const std::string& text : texts.at(flag)) within(flag, [&] { use(text); });
  }

  /// Replaces each item by one copy for each value of the flag, if it was given. `set(item, value)` applies the value.
  template <class Item, class Parse, class Set>
  void cross(std::vector<Item>& items, const char* flag, Parse parse, Set set) const {
    with(flag, [&](const std::string& text) {
      const auto values = parse(text);
      if (items.size() * values.size() > kMaxListSize) fail("the lists give more than {} combinations", kMaxListSize);
      std::vector<Item> product;
      for (const Item& item : items) {
        for (const auto& value : values) set(product.emplace_back(item), value);
      }
      items = std::move(product);
    });
  }

  [[nodiscard]] bool is_set(const char* flag) const {
    bool set = false;
    with(flag, [&](const std::string& text) { set = parse_bool(text); });
    return set;
  }

  /// Empty if the flag was not given.
  [[nodiscard]] std::filesystem::path path(const char* flag) const {
    std::filesystem::path named;
    with(flag, [&](const std::string& text) {
      if (text.empty()) fail("the file's name is empty");
      named = text;
    });
    return named;
  }
};

template <auto parse>
auto list_of(const std::string& text) {
  std::vector<decltype(parse(text))> values;
  for (const std::string& word : split(text, ',')) values.push_back(parse(word));
  return values;
}

inline std::vector<int> sizes(const std::string& text) { return parse_integers(text); }
inline std::vector<int> counts(const std::string& text) { return parse_integers(text, 0); }

}  // namespace kukri::cli
