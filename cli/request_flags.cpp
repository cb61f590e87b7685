#include "cli/request_flags.hpp"

#include <algorithm>
#include <limits>

#include "cli/case_flags.hpp"
#include "cli/case_text.hpp"
#include "cli/config_text.hpp"
#include "cli/conv_text.hpp"
#include "cli/flag_tables.hpp"
#include "cli/routine_text.hpp"
#include "runtime/exec/tuning.hpp"

namespace kukri::cli {
namespace {

using gemm::Config;
using runtime::DeviceKind;

Selection read_selection(const GivenFlags& given) {
  Selection selection;
  given.with("--backend", [&](const std::string& text) { selection.backend = parse_backend(normalized(text)); });
  std::vector<Config> configs{{.backend = selection.backend.value_or(gemm::Backend::hopper)}};
  given.cross(configs, "--cta_m", sizes, [](Config& config, int m) { config.tile.m = m; });
  given.cross(configs, "--cta_n", sizes, [](Config& config, int n) { config.tile.n = n; });
  given.cross(configs, "--cta_k", sizes, [](Config& config, int k) { config.tile.k = k; });
  given.cross(configs, "--cluster_m", sizes, [](Config& config, int m) { config.cluster.m = m; });
  given.cross(configs, "--cluster_n", sizes, [](Config& config, int n) { config.cluster.n = n; });
  given.cross(configs, "--cluster_k", sizes, [](Config& config, int k) { config.cluster.k = k; });
  given.cross(configs, "--stages", counts, [](Config& config, int stages) { config.stages = stages; });
  given.cross(configs, "--schedule", list_of<parse_schedule>,
              [](Config& config, gemm::Schedule schedule) { config.schedule = schedule; });
  given.cross(configs, "--swap", list_of<parse_bool>, [](Config& config, bool swap) { config.swap = swap; });
  given.cross(configs, "--unaligned", list_of<parse_bool>, [](Config& config, bool on) { config.unaligned = on; });
  given.cross(configs, "--slices", counts, [](Config& config, int slices) { config.slices = slices; });

  const auto is_given = [&](const Flag& flag) { return given.has(flag.name); };
  if (given.has("--swap") || given.has("--unaligned") || std::ranges::any_of(kConfigFlags, is_given))
    selection.forced = configs;
  given.with("--config", [&](const std::string& text) {
    for (const Config& config : parse_configs(text)) selection.forced.push_back(config);
  });
  given.with("--sweep", [&](const std::string& text) {
    selection.sweep = text == "all" ? std::numeric_limits<int>::max() : parse_integer(text);
  });
  given.with("--route", [&](const std::string& text) { selection.route = parse_route(normalized(text)); });
  if ((selection.backend || selection.route) && selection.empty()) selection.sweep = 1;
  return selection;
}

DeviceKind read_device(const GivenFlags& given) {
  DeviceKind device{};
  if (!given.has("--device")) require(runtime::device_from_environment(device));
  given.with("--device", [&](const std::string& text) { require(runtime::parse_device(normalized(text), device)); });
  return device;
}

int read_rounds(const GivenFlags& given) {
  constexpr int kMaxRounds = 1000;
  int rounds = kRounds;
  given.with("--rounds", [&](const std::string& text) {
    rounds = parse_integer(text);
    if (rounds > kMaxRounds) fail("{} is more than {}", rounds, kMaxRounds);
  });
  return rounds;
}

void refuse_as_output(const std::filesystem::path& input, const char* what, const std::filesystem::path& output) {
  if (std::error_code error; std::filesystem::equivalent(input, output, error)) {
    fail("--output: {} is the {}; name another", input.string(), what);
  }
}

void set_peer(ProfileRequest& request, const std::string& text) {
  constexpr int kPeersForBest = 8;
  const std::string word = normalized(text);
  if (kind_of(request.cases.front()) != Kind::gemm) {
    for (Case& gemm : request.cases) gemm.peer = gemm.conv ? parse_conv_peer(word) : parse_routine_peer(word);
    return;
  }
  if (word != "first" && word != "best" && word != "plain") fail("'{}' is not one of first, best, plain", text);
  if (word == "best") request.peers = kPeersForBest;
  if (word != "plain") return;
  for (Case& gemm : request.cases) gemm.peer = PeerKind::plain;
}

/// `90`, `9.0`, `sm_90` or `sm_90a`.
int parse_capability(const std::string& text) {
  std::string word = normalized(text);
  if (word.starts_with("sm_")) word.erase(0, 3);
  if (word.ends_with('a')) word.pop_back();
  std::erase(word, '.');
  if (word.empty() || word.find_first_not_of("0123456789") != std::string::npos) {
    fail("'{}' is not a compute capability, such as 90 or sm_90a", text);
  }
  return parse_integer(word);
}

}  // namespace

ProfileRequest read_profile_flags(const GivenFlags& given) {
  const DeviceKind device = read_device(given);
  for (const char* flag : {"--rounds", "--peer"}) {
    if (device == DeviceKind::emulator && given.has(flag)) fail("{}: the emulator times nothing; leave it out", flag);
  }
  ProfileRequest request{.cases = read_cases(given, device),
                         .selection = read_selection(given),
                         .device = device,
                         .rounds = read_rounds(given),
                         .dry_run = given.is_set("--dry-run"),
                         .explain = given.is_set("--explain"),
                         .tuning = given.path("--tuning"),
                         .output = given.path("--output")};
  given.with("--peer", [&](const std::string& text) { set_peer(request, text); });
  if (given.is_set("--overwrite")) request.if_exists = IfExists::overwrite;
  if (given.is_set("--append")) request.if_exists = IfExists::append;
  refuse_as_output(given.path("--cases"), "case file", request.output);
  refuse_as_output(request.tuning, "tuning file", request.output);
  if (const char* named = runtime::tuning_file_from_environment())
    refuse_as_output(named, "tuning file", request.output);
  const bool quick = given.is_set("--quick");
  for (Case& gemm : request.cases) gemm.quick = quick;
  return request;
}

TuneRequest read_tune_flags(const GivenFlags& given) {
  DeviceKind device{};
  require(runtime::device_from_environment(device));
  if (device == DeviceKind::emulator) fail("tune needs a GPU, as the emulator times nothing: unset KUKRI_DEVICE");
  TuneRequest request{
      .cases = read_cases(given, device), .rounds = read_rounds(given), .output = given.path("--output")};
  given.with("--candidates", [&](const std::string& text) { request.candidates = parse_integer(text); });
  if (request.output.empty()) {
    const char* const named = runtime::tuning_file_from_environment();
    if (named == nullptr) fail("tune needs a file for its results: add --output=FILE.json or set KUKRI_TUNING_FILE");
    request.output = named;
  }
  return request;
}

CompileRequest read_compile_flags(const GivenFlags& given) {
  constexpr int kMaxSms = 4096;
  const DeviceKind device = read_device(given);
  CompileRequest request{.cases = read_cases(given, device),
                         .selection = read_selection(given),
                         .device = device,
                         .tuning = given.path("--tuning")};
  given.with("--arch", [&](const std::string& text) { request.capability = parse_capability(text); });
  given.with("--sms", [&](const std::string& text) {
    request.sm_count = parse_integer(text);
    if (request.sm_count > kMaxSms) fail("{} is more than {}", text, kMaxSms);
  });
  return request;
}

}  // namespace kukri::cli
