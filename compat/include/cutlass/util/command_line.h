// Options of the forms --flag and --name=value.
#pragma once

#include <cutlass/core_io.h>

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

namespace cutlass {

struct CommandLine {
  std::vector<std::string> keys;
  std::vector<std::string> values;  ///< One for each key. That of a flag is empty.
  std::vector<std::string> args;    ///< Those that are not options.

  CommandLine(int argc, const char* const* argv) {
    for (int i = 1; i < argc; ++i) {
      const std::string word = argv[i];
      if (!word.starts_with("--")) {
        args.push_back(word);
        continue;
      }
      const std::size_t equals = std::min(word.find('='), word.size());
      keys.push_back(word.substr(2, equals - 2));
      values.push_back(word.substr(std::min(equals + 1, word.size())));
    }
  }

  bool check_cmd_line_flag(const char* name) const { return find(name) != nullptr; }

  /// Leaves `value` alone if the option is absent, and also, with a line on std::cerr, if it cannot be read. A bool is
  /// true unless it is given as 0 or false.
  template <class T>
  void get_cmd_line_argument(const char* name, T& value) const {
    const std::string* const text = find(name);
    if (text == nullptr) return;
    if constexpr (std::is_same_v<T, bool>) {
      value = *text != "0" && *text != "false";
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = *text;
    } else if (decltype(detail::printable(value)) read{}; std::istringstream(*text) >> read) {
      value = static_cast<T>(read);
    } else {
      std::cerr << "--" << name << " is ignored: '" << *text << "' is not a value of its type\n";
    }
  }
  template <class T>
  void get_cmd_line_argument(const char* name, T& value, const std::type_identity_t<T>& otherwise) const {
    value = otherwise;
    get_cmd_line_argument(name, value);
  }

 private:
  /// The last one counts.
  const std::string* find(const char* name) const {
    const auto key = std::find(keys.rbegin(), keys.rend(), name);
    return key == keys.rend() ? nullptr : &values[keys.rend() - key - 1];
  }
};

}  // namespace cutlass
