// A first pass over the text of a tuning file. nlohmann-json copies a nested value by recursion, and takes quadratic
// time over the fields of an ordered object, so the shape is checked before any value is built.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/exec/tuning.hpp"

namespace kukri::runtime {

/// Handles the events of nlohmann::json::sax_parse, and throws at the first limit that the text passes.
class TuningLimits {
 public:
  static constexpr size_t kMaxDepth = 16;
  static constexpr size_t kMaxFields = 64;

  bool null() { return count_value(); }
  bool boolean(bool /*value*/) { return count_value(); }
  bool number_integer(int64_t /*value*/) { return count_value(); }
  bool number_unsigned(uint64_t /*value*/) { return count_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return count_value(); }
  bool string(const std::string& /*value*/) { return count_value(); }
  bool binary(const std::vector<uint8_t>& /*value*/) { return count_value(); }
  bool start_object(size_t /*size*/) { return open(); }
  bool start_array(size_t /*size*/) { return open(); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  /// The parser would keep only the last of two fields with one name.
  bool key(const std::string& name) {
    std::vector<std::string>& names = open_.back().names;
    require_at_most(names.size() + 1, kMaxFields, "fields in an object");
    if (std::ranges::count(names, name) > 0) throw std::runtime_error("an object has the field \"" + name + "\" twice");
    names.push_back(name);
    return true;
  }

  template <class Exception>
  static bool parse_error(size_t /*position*/, const std::string& /*token*/, const Exception& mistake) {
    throw mistake;
  }

 private:
  struct Container {
    size_t values = 0;
    std::vector<std::string> names{};
  };

  static void require_at_most(size_t count, size_t limit, const char* what) {
    if (count > limit) throw std::runtime_error("it has more than the limit of " + std::to_string(limit) + " " + what);
  }

  bool count_value() {
    if (!open_.empty()) require_at_most(++open_.back().values, kMaxTuningEntries, "entries in a list");
    return true;
  }
  bool open() {
    count_value();
    open_.emplace_back();
    require_at_most(open_.size(), kMaxDepth, "levels of nested lists and objects");
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  std::vector<Container> open_;
};

}  // namespace kukri::runtime
