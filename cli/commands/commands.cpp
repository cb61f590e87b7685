#include "cli/commands/commands.hpp"

namespace kukri::cli {

std::vector<Command> all_commands(const Benchmarks& benchmarks) {
  return {profile_command(benchmarks), tune_command(benchmarks), compile_command(benchmarks), info_command(benchmarks),
          layout_command()};
}

bool run_command_line(int argc, const char* const* argv, const Benchmarks& benchmarks) {
  const std::vector<Command> commands = all_commands(benchmarks);
  const std::optional<GivenFlags> given = parse_command_line(argc, argv, commands);
  return !given || std::ranges::find(commands, given->command, &Command::name)->run(*given);
}

runtime::DeviceKind read_device(const GivenFlags& given) {
  runtime::DeviceKind device{};
  if (!given.has("--device")) require(runtime::device_from_environment(device));
  given.with("--device", [&](const std::string& text) { require(runtime::parse_device(normalized(text), device)); });
  return device;
}

int read_sweep(const GivenFlags& given) {
  int sweep = 0;
  given.with("--sweep", [&](const std::string& text) { sweep = text == "all" ? INT32_MAX : parse_integer(text); });
  return sweep;
}

}  // namespace kukri::cli
