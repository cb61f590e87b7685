// The only source that compiles nlohmann-json, which is slow to compile. Inside it, a mistake in a file is an
// exception.
#include "runtime/tuning_file.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <kukri/host/packed_weights.hpp>

#include "runtime/execute.hpp"
#include "runtime/read_file.hpp"
#include "runtime/replace_file.hpp"
#include "runtime/source.hpp"
#include "runtime/tuning_limits.hpp"

namespace kukri::runtime {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

/// A change to the format takes the next number, and files with any earlier one must still be read.
constexpr int kVersion = 1;

#define KUKRI_LIST(name, T) DataType::name,
constexpr DataType kDataTypes[] = {KUKRI_FOR_EACH_DATA_TYPE(KUKRI_LIST)};
#undef KUKRI_LIST

std::string spelling(gemm::Schedule value) { return value == gemm::Schedule::pingpong ? "pingpong" : "cooperative"; }
template <class Value>
std::string spelling(Value value) {
  return name_of(value);
}

/// A value in the file, and the name by which messages call it.
class Field {
 public:
  Field(const Json& value, std::string name) : value_(&value), name_(std::move(name)) {}

  [[nodiscard]] const Json& value() const { return *value_; }

  [[noreturn]] void refuse(const std::string& wanted) const {
    std::string found = value_->is_object() ? "an object" : "a list of " + std::to_string(value_->size());
    if (value_->is_primitive()) found = value_->dump();
    throw std::runtime_error(name_ + " is " + found + ": it must be " + wanted);
  }

  Field operator[](const char* name) const {
    if (!value_->is_object()) refuse("an object");
    if (!value_->contains(name)) throw std::runtime_error(name_ + " lacks \"" + name + "\"");
    return {value_->at(name), Json(name).dump()};
  }

  [[nodiscard]] bool has(const char* name) const { return value_->contains(name); }

  /// Any other member would be a typing mistake, or would be lost when the file is next written.
  void allow_only(std::initializer_list<std::string_view> names) const {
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

  [[nodiscard]] bool boolean() const {
    if (!value_->is_boolean()) refuse("true or false");
    return value_->get<bool>();
  }

  [[nodiscard]] gemm::Extent extent() const {
    if (!value_->is_array() || value_->size() != 3) refuse("a list of m, n and k");
    const auto axis = [&](size_t index) { return Field(value_->at(index), "an item of " + name_).integer(1); };
    return {axis(0), axis(1), axis(2)};
  }

  template <class Value>
  [[nodiscard]] Value one_of(std::initializer_list<Value> values) const {
    std::string known;
    for (const Value value : values) {
      if (is(spelling(value))) return value;
      known += (known.empty() ? "one of " : ", ") + spelling(value);
    }
    refuse(known);
  }

  [[nodiscard]] gemm::detail::Operand operand() const {
    for (const DataType type : kDataTypes) {
      for (const Order order : {Order::row_major, Order::column_major}) {
        if (is(label({type, order}))) return {type, order};
      }
    }
    refuse(R"(a type and an order, such as "bf16:row" or "f16:column")");
  }

 private:
  [[nodiscard]] bool is(const std::string& text) const {
    return value_->is_string() && value_->get_ref<const std::string&>() == text;
  }

  const Json* value_;
  std::string name_;
};

Precision read_precision(const Field& owner) {
  using enum Precision;
  return owner.has("precision") ? owner["precision"].one_of({full, f16_sums, tf32, f32x3, fast_sums}) : full;
}

Activation read_activation(const Field& problem) {
  using enum Activation;
  if (!problem.has("activation")) return none;
  return problem["activation"].one_of({none, relu, gelu, gelu_tanh, silu, swiglu, geglu, geglu_tanh});
}

Grouping read_grouping(const Field& problem) {
  using enum Grouping;
  return problem.has("grouping") ? problem["grouping"].one_of({none, rows, slots, depth}) : none;
}

TuningKey read_key(const Field& gpu, const Field& problem) {
  gpu.allow_only({"capability", "sms"});
  problem.allow_only({"m", "n", "k", "batch", "a", "b", "c", "d", "precision", "block_scales", "activation",
                      "pre_activation", "weight_bits", "grouping"});
  return {gpu["capability"].integer(1),
          gpu["sms"].integer(1),
          problem["m"].integer(1),
          problem["n"].integer(1),
          problem["k"].integer(0),
          problem["batch"].integer(1),
          problem["a"].operand(),
          problem["b"].operand(),
          problem.has("c") ? std::optional(problem["c"].operand()) : std::nullopt,
          problem["d"].operand(),
          read_precision(problem),
          problem.has("block_scales") && problem["block_scales"].boolean(),
          read_activation(problem),
          problem.has("pre_activation") && problem["pre_activation"].boolean(),
          problem.has("weight_bits") ? problem["weight_bits"].integer(0) : 0,
          read_grouping(problem)};
}

gemm::Config read_config(const Field& config) {
  using enum gemm::Backend;
  config.allow_only({"tile", "cluster", "stages", "schedule", "swap", "backend", "slices", "precision", "unaligned"});
  return {.tile = config["tile"].extent(),
          .cluster = config["cluster"].extent(),
          .stages = config["stages"].integer(0),
          .schedule = config["schedule"].one_of({gemm::Schedule::cooperative, gemm::Schedule::pingpong}),
          .swap = config["swap"].boolean(),
          .backend = config["backend"].one_of({hopper, ampere, volta, cuda_cores, half2}),
          .slices = config["slices"].integer(0),
          .precision = read_precision(config),
          .unaligned = config.has("unaligned") && config["unaligned"].boolean()};
}

/// A call with this key, whose matrices are aligned and lie nowhere.
gemm::detail::Problem example_of(const TuningKey& key) {
  uintptr_t place = 0;
  const auto matrix = [&](gemm::detail::Operand operand, int64_t rows, int64_t cols) {
    const auto leading = [](int64_t length) { return round_up<int64_t>(length + 1, 16); };
    const Geometry geometry = operand.order == Order::row_major ? Geometry{rows, cols, leading(cols), 1}
                                                                : Geometry{rows, cols, 1, leading(rows)};
    return AnyView(reinterpret_cast<void*>(++place << 60), operand.type, geometry);
  };
  gemm::detail::Problem problem{matrix(key.a, key.m, key.k),
                                matrix(key.b, key.k, key.n),
                                matrix(key.d, key.m, is_gated(key.activation) ? key.n / 2 : key.n),
                                {.activation = key.activation, .precision = key.precision}};
  if (key.pre_activation) problem.options.pre_activation = matrix(key.d, key.m, key.n);
  if (key.grouping != Grouping::none) {
    problem.options.groups = {key.grouping, static_cast<const int32_t*>(matrix({DataType::s32}, 1, 1).data)};
  }
  if (key.weight_bits != 0) {
    problem.options.packing.format.bits = key.weight_bits;
    problem.b = PackedWeights{problem.b.data, key.k, key.n}.view();
  }
  if (key.block_scales) {
    const auto blocks = [](int length) { return ceil_div<int64_t>(length, 128); };
    problem.options.scale_a = {matrix({DataType::f32}, key.m, blocks(key.k)), 1, 128};
    problem.options.scale_b = {matrix({DataType::f32}, blocks(key.k), blocks(key.n)), 128, 128};
  }
  return problem;
}

void require_possible(const TuningKey& key, const gemm::Config& config) {
  const Precision kept = config.backend == gemm::Backend::half2 ? Precision::f16_sums : config.precision;
  if (kept != key.precision && kept != Precision::full) {
    throw std::runtime_error("the precision of \"config\" is " + spelling(kept) + ", but \"problem\" asks for " +
                             spelling(key.precision));
  }
  gemm::detail::Problem problem = example_of(key);
  // A file may hold a tile that has no room for the 64-bit totals of a deep integer sum. The planner then chooses.
  if (problem.needs_wide_sums()) problem.a.cols = problem.b.rows = problem.exact_depth();
  Needs needs;
  Status status = gemm::detail::check(problem);
  if (status.ok())
    status = find_needs(problem, config, {.capability = key.capability, .sm_count = key.sm_count}, needs);
  if (!status.ok()) throw std::runtime_error(status.message());
}

void read_entry(const Field& entry, TuningTable& table) {
  entry.allow_only({"gpu", "problem", "config", "microseconds"});
  const TuningKey key = read_key(entry["gpu"], entry["problem"]);
  const gemm::Config config = read_config(entry["config"]);
  require_possible(key, config);
  const Field time = entry["microseconds"];
  if (!time.value().is_number() || time.value().get<double>() < 0) time.refuse("a number, and not negative");
  if (!table.try_emplace(key, Tuned{config, time.value().get<double>()}).second) {
    throw std::runtime_error("an earlier entry has the same GPU and problem: remove one of them");
  }
}

TuningTable read_table(const Field& file) {
  if (const int version = file["version"].integer(1); version > kVersion) {
    throw std::runtime_error("it has version " + std::to_string(version) +
                             ", and kukri " KUKRI_VERSION " reads up to " + std::to_string(kVersion) +
                             ": use a newer kukri, or tune into a new file");
  }
  file.allow_only({"version", "entries"});
  const Field list = file["entries"];
  const Json& entries = list.value();
  if (!entries.is_array()) list.refuse("a list");
  TuningTable table;
  for (const Json& entry : entries) {
    try {
      read_entry({entry, "the entry"}, table);
    } catch (const std::runtime_error& mistake) {
      throw std::runtime_error("entry " + std::to_string(table.size() + 1) + ": " + mistake.what());
    }
  }
  return table;
}

Json json_of(const TuningKey& key, const Tuned& tuned) {
  const auto& [tile, cluster, stages, schedule, swap, backend, slices, precision, unaligned] = tuned.config;
  Json problem{{"m", key.m},        {"n", key.n},       {"k", key.k}, {"batch", key.batch_count},
               {"a", label(key.a)}, {"b", label(key.b)}};
  if (key.c) problem["c"] = label(*key.c);
  problem["d"] = label(key.d);
  if (key.precision != Precision::full) problem["precision"] = spelling(key.precision);
  if (key.block_scales) problem["block_scales"] = true;
  if (key.activation != Activation::none) problem["activation"] = spelling(key.activation);
  if (key.pre_activation) problem["pre_activation"] = true;
  if (key.weight_bits != 0) problem["weight_bits"] = key.weight_bits;
  if (key.grouping != Grouping::none) problem["grouping"] = spelling(key.grouping);
  Json config{{"tile", {tile.m, tile.n, tile.k}},
              {"cluster", {cluster.m, cluster.n, cluster.k}},
              {"stages", stages},
              {"schedule", spelling(schedule)},
              {"swap", swap},
              {"backend", spelling(backend)},
              {"slices", slices}};
  if (precision != Precision::full) config["precision"] = spelling(precision);
  if (unaligned) config["unaligned"] = true;
  return {{"gpu", {{"capability", key.capability}, {"sms", key.sm_count}}},
          {"problem", problem},
          {"config", config},
          {"microseconds", tuned.microseconds}};
}

/// An entry to a line, in a fixed order, so that files compare well under version control.
std::string text_of(const TuningTable& table) {
  std::string text = "{\"version\":" + std::to_string(kVersion) + ",\"entries\":[";
  const char* separator = "\n";
  for (const auto& [key, tuned] : table) text += std::exchange(separator, ",\n") + json_of(key, tuned).dump();
  return text + "\n]}\n";
}

/// The cause may quote a value of any length.
Status bad_file(const fs::path& path, const std::string& cause) {
  return Status::error(StatusCode::invalid_argument, "tuning file '%s': %.600s", path.c_str(), cause.c_str());
}

}  // namespace

Status check_entry_count(const fs::path& path, size_t count) {
  if (count <= kMaxTuningEntries) return {};
  return bad_file(path, "it would have " + std::to_string(count) + " entries, and the limit is " +
                            std::to_string(kMaxTuningEntries) + ": tune into another file");
}

Status read_tuning_file(const fs::path& path, TuningTable& table) {
  std::string json;
  if (const Status status = read_file(path, kMaxTuningMebibytes, json); !status.ok()) {
    return bad_file(path, status.message());
  }
  try {
    TuningLimits limits;
    Json::sax_parse(json, &limits);
    table = read_table({Json::parse(json), "the file"});
    return {};
  } catch (const Json::exception& mistake) {
    const std::string text = mistake.what();  // It starts with the exception's name in brackets.
    return bad_file(path, "not JSON in UTF-8:" + text.substr(text.find(']') + 1));
  } catch (const std::runtime_error& mistake) {
    return bad_file(path, mistake.what());
  }
}

Status merge_into_tuning_file(const fs::path& path, TuningTable& table) {
  return replace_file(path, [&](std::string& text) -> Status {
    if (fs::exists(path) && !fs::is_empty(path)) {
      TuningTable old;
      KUKRI_TRY(read_tuning_file(path, old));
      table.merge(old);
    }
    KUKRI_TRY(check_entry_count(path, table.size()));
    text = text_of(table);
    return {};
  });
}

}  // namespace kukri::runtime
