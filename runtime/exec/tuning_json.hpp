// The entries of a tuning file as JSON, for any operation. Inside it, a mistake in a file is an exception.
#pragma once

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "runtime/exec/operation.hpp"

namespace kukri::runtime {

using Json = nlohmann::ordered_json;

/// A value in the file, and the name by which messages call it.
class JsonField {
 public:
  JsonField(const Json& value, std::string name) : value_(&value), name_(std::move(name)) {}

  [[nodiscard]] const Json& value() const { return *value_; }

  [[noreturn]] void refuse(const std::string& wanted) const {
    std::string found = value_->is_object() ? "an object" : "a list of " + std::to_string(value_->size());
    if (value_->is_primitive()) found = value_->dump();
    throw std::runtime_error(name_ + " is " + found + ": it must be " + wanted);
  }

  JsonField operator[](const std::string& name) const {
    if (!value_->is_object()) refuse("an object");
    if (!value_->contains(name)) throw std::runtime_error(name_ + " lacks \"" + name + "\"");
    return {value_->at(name), Json(name).dump()};
  }

  [[nodiscard]] bool has(const std::string& name) const { return value_->contains(name); }

  /// Any other member would be a typing mistake, or would be lost when the file is next written.
  void allow_only(const std::vector<std::string_view>& names) const {
    if (!value_->is_object()) refuse("an object");
    for (auto member = value_->begin(); member != value_->end(); ++member) {
      if (std::ranges::find(names, member.key()) != names.end()) continue;
      throw std::runtime_error(name_ + " has the unknown field \"" + member.key() + "\"");
    }
  }

  [[nodiscard]] int integer(int least) const {
    constexpr int kMost = std::numeric_limits<int>::max();
    const double number = value_->is_number() ? value_->get<double>() : NAN;
    if (number >= least && number <= kMost && number == std::floor(number)) return static_cast<int>(number);
    refuse("a whole number from " + std::to_string(least) + " to " + std::to_string(kMost));
  }

  template <class T>
  [[nodiscard]] T as() const {
    if constexpr (kIsOptional<T>) {
      return as<typename T::value_type>();
    } else if constexpr (std::is_same_v<T, bool>) {
      if (!value_->is_boolean()) refuse("true or false");
      return value_->get<bool>();
    } else if constexpr (std::is_same_v<T, int>) {
      return integer(0);
    } else if constexpr (std::is_enum_v<T>) {
      if (const std::optional<T> named = enumerator_named<T>(text())) return *named;
      refuse("one of " + enumerator_names<T>());
    } else if constexpr (std::is_same_v<T, MatrixKind>) {
      for (const DataType type : enumerators<DataType>()) {
        for (const Order order : enumerators<Order>()) {
          if (text() == label({type, order})) return {type, order};
        }
      }
      refuse(R"(a type and an order, such as "bf16:row" or "f16:column")");
    } else {
      return is_list<T>() ? as_list<T>() : as_object<T>();
    }
  }

  /// Empty unless it is a string.
  [[nodiscard]] std::string text() const { return value_->is_string() ? value_->get<std::string>() : ""; }

 private:
  template <class T>
  [[nodiscard]] T as_list() const {
    T list;
    size_t count = 0;
    for_each_value(list, [&](auto&) { ++count; });
    if (!value_->is_array() || value_->size() != count) refuse("a list of " + std::to_string(count) + " numbers");
    auto item = value_->begin();
    for_each_value(list, [&]<class Item>(Item& each) { each = JsonField(*item++, "an item of " + name_).as<Item>(); });
    return list;
  }

  template <class T>
  [[nodiscard]] T as_object() const {
    T object;
    std::vector<std::string_view> names;
    for_each_field(object, [&](std::string_view name, auto&) { names.push_back(name); });
    allow_only(names);
    int place = 0;
    for_each_field(object, [&]<class Member>(std::string_view name, Member& member) {
      const bool required = place++ < kRequiredFields<T> && !kIsOptional<Member>;
      if (required || has(std::string(name))) member = (*this)[std::string(name)].template as<Member>();
    });
    return object;
  }

  const Json* value_;
  std::string name_;
};

template <class T>
Json json_of(const T& value) {
  if constexpr (kIsOptional<T>) {
    return value ? json_of(*value) : Json();
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (std::is_same_v<T, MatrixKind>) {
    return label(value);
  } else if constexpr (std::is_class_v<T>) {
    Json json = is_list<T>() ? Json::array() : Json::object();
    int place = 0;
    for_each_field(value, T{}, [&]<class Member>(std::string_view name, const Member& member, const Member& usual) {
      const bool required = place++ < kRequiredFields<T> && !kIsOptional<Member>;
      if (json.is_array()) {
        json.push_back(json_of(member));
      } else if (required || member != usual) {
        json[std::string(name)] = json_of(member);
      }
    });
    return json;
  } else {
    return value;
  }
}

/// How one operation's entries are read and written.
struct EntryFormat {
  std::string_view operation;
  TuningTable::value_type (*read)(const JsonField& entry, const DeviceInfo& gpu);
  void (*write)(const TuningEntry& entry, Json& json);
};

template <Tunable Op>
constexpr EntryFormat entry_format() {
  return {Op::kName,
          [](const JsonField& entry, const DeviceInfo& gpu) {
            const auto key = entry["problem"].as<typename Op::Key>();
            const auto config = entry["config"].as<typename Op::Config>();
            if (const Status status = Op::check_entry(key, config, gpu); !status.ok()) {
              throw std::runtime_error(status.message());
            }
            return tuning_entry<Op>(key, gpu, config);
          },
          [](const TuningEntry& entry, Json& json) {
            json["problem"] = json_of(std::any_cast<const typename Op::Key&>(entry.key));
            json["config"] = json_of(entry.config_of<Op>());
          }};
}

/// Of all operations, from runtime/ops/registry.cpp. An entry that names none is of the first.
std::span<const EntryFormat> entry_formats();

}  // namespace kukri::runtime
