// Reads and writes tuning files.
#include "runtime/exec/tuning_json.hpp"
#include "runtime/exec/tuning_limits.hpp"
#include "runtime/support/read_file.hpp"
#include "runtime/support/replace_file.hpp"

namespace kukri::runtime {
namespace {

namespace fs = std::filesystem;

/// A change to the format takes the next number, and files with any earlier one must still be read. Version 1 has no
/// field "operation".
constexpr int kVersion = 2;

const EntryFormat& format_of(const JsonField& entry) {
  if (!entry.has("operation")) return entry_formats().front();
  std::string known;
  for (const EntryFormat& format : entry_formats()) {
    if (entry["operation"].text() == format.operation) return format;
    (known += known.empty() ? "one of " : ", ") += format.operation;
  }
  entry["operation"].refuse(known);
}

void read_entry(const JsonField& entry, TuningTable& table) {
  entry.allow_only({"operation", "gpu", "problem", "config", "microseconds"});
  const JsonField gpu = entry["gpu"];
  gpu.allow_only({"capability", "sms"});
  TuningTable::value_type read = format_of(entry).read(entry, {gpu["capability"].integer(1), gpu["sms"].integer(1)});
  const JsonField time = entry["microseconds"];
  if (!time.value().is_number() || time.value().get<double>() < 0) time.refuse("a number, and not negative");
  read.second.microseconds = time.value().get<double>();
  if (!table.insert(std::move(read)).second) {
    throw std::runtime_error("an earlier entry has the same GPU and problem: remove one of them");
  }
}

TuningTable read_table(const JsonField& file) {
  if (const int version = file["version"].integer(1); version > kVersion) {
    throw std::runtime_error("it has version " + std::to_string(version) +
                             ", and kukri " KUKRI_VERSION " reads up to " + std::to_string(kVersion) +
                             ": use a newer kukri, or tune into a new file");
  }
  file.allow_only({"version", "entries"});
  const JsonField list = file["entries"];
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

/// An entry to a line, in a fixed order, so that files compare well under version control.
std::string text_of(const TuningTable& table) {
  std::string text = "{\"version\":" + std::to_string(kVersion) + ",\"entries\":[";
  const char* separator = "\n";
  for (const auto& [name, entry] : table) {
    Json json{{"operation", entry.operation}, {"gpu", {{"capability", entry.capability}, {"sms", entry.sm_count}}}};
    std::ranges::find(entry_formats(), entry.operation, &EntryFormat::operation)->write(entry, json);
    json["microseconds"] = entry.microseconds;
    text += std::exchange(separator, ",\n") + json.dump();
  }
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
    if (text.size() <= kMaxTuningMebibytes << 20) return {};
    return bad_file(
        path, "it would pass the limit of " + std::to_string(kMaxTuningMebibytes) + " MiB: tune into another file");
  });
}

}  // namespace kukri::runtime
