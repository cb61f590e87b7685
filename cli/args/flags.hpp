// Commands, their flags, and what a command line gave to each. Only flags.cpp includes CLI11, which is slow to compile.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>

#include "cli/support/text.hpp"

namespace kukri::cli {

struct Flag {
  std::string name;     ///< Without dashes, it is a positional argument.
  std::string value{};  ///< For the help, such as `LIST`. A switch has none, or in braces what it means by itself.
  std::string help{};
  std::string needs{};  ///< These two name a flag that is declared earlier.
  std::string excludes{};
  bool repeats = false;
  std::string heading = "Options";
};

struct GivenFlags {
  std::string command;
  /// For each flag that was given, such as "--m", a text for each time.
  std::map<std::string, std::vector<std::string>> texts{};

  [[nodiscard]] bool has(const std::string& flag) const { return texts.contains(flag); }

  /// Calls `use(text)` for each time that the flag was given, and names the flag if that fails.
  void with(const std::string& flag, const std::function<void(const std::string& text)>& use) const;

  /// Replaces each item by one copy for each word of the flag's list. `set(item, word)` applies the word.
  template <class Item, class Set>
  void cross(std::vector<Item>& items, const std::string& flag, Set set) const {
    with(flag, [&](const std::string& text) {
      const std::vector<std::string> words = parse_list(text);
      if (items.size() * words.size() > kMaxListSize) fail("the lists give more than {} combinations", kMaxListSize);
      std::vector<Item> product;
      for (const Item& item : items) {
        for (const std::string& word : words) set(product.emplace_back(item), word);
      }
      items = std::move(product);
    });
  }

  [[nodiscard]] bool is_set(const char* flag) const;
  /// A whole number from 1 to `most`.
  [[nodiscard]] std::optional<int> number(const char* flag, int most = INT32_MAX) const;
  /// Empty if the flag was not given.
  [[nodiscard]] std::filesystem::path path(const char* flag) const;
};

struct Command {
  const char* name;
  const char* summary;
  /// Returns whether all went well, and throws if it cannot start or go on.
  std::function<bool(const GivenFlags& given)> run;
  std::vector<Flag> flags{};

  [[nodiscard]] bool has(const std::string& flag) const { return std::ranges::count(flags, flag, &Flag::name) > 0; }
  /// Declares those flags that it does not have yet, under one heading of its help.
  void add(const std::string& heading, const std::vector<Flag>& more);
};

/// If the line asks for the help or the version, it shows that and returns nothing.
std::optional<GivenFlags> parse_command_line(int argc, const char* const* argv, const std::vector<Command>& commands);

}  // namespace kukri::cli
