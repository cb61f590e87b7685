#include "cli/args/flags.hpp"

#include <CLI/CLI.hpp>
#include <sstream>

#include "cli/support/output.hpp"

namespace kukri::cli {
namespace {

void declare(CLI::App& command, const Flag& flag) {
  const bool is_switch = flag.name.starts_with('-') && (flag.value.empty() || flag.value.starts_with('{'));
  CLI::Option* const option = is_switch ? command.add_flag(flag.name + flag.value)
                                        : command.add_option(flag.name, CLI::callback_t{})->type_name(flag.value);
  option->description(flag.help)->group(flag.heading);
  if (!flag.needs.empty()) option->needs(flag.needs);
  if (!flag.excludes.empty()) option->excludes(flag.excludes);
  if (flag.repeats) option->take_all();
}

}  // namespace

void GivenFlags::with(const std::string& flag, const std::function<void(const std::string&)>& use) const {
  if (!has(flag)) return;
  for (const std::string& text : texts.at(flag)) within(flag, [&] { use(text); });
}

bool GivenFlags::is_set(const char* flag) const {
  bool set = false;
  with(flag, [&](const std::string& text) { set = parse_bool(text); });
  return set;
}

std::optional<int> GivenFlags::number(const char* flag, int most) const {
  std::optional<int> found;
  with(flag, [&](const std::string& text) {
    found = parse_integer(text);
    if (found > most) fail("{} is more than {}", *found, most);
  });
  return found;
}

std::filesystem::path GivenFlags::path(const char* flag) const {
  std::filesystem::path named;
  with(flag, [&](const std::string& text) {
    if (text.empty()) fail("the file's name is empty");
    named = text;
  });
  return named;
}

void Command::add(const std::string& heading, const std::vector<Flag>& more) {
  for (const Flag& flag : more) {
    if (!has(flag.name)) flags.emplace_back(flag).heading = heading;
  }
}

std::optional<GivenFlags> parse_command_line(int argc, const char* const* argv, const std::vector<Command>& commands) {
  CLI::App app("Dense linear algebra on tensor cores", "kukri");
  app.set_version_flag("--version", "kukri " KUKRI_VERSION);
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App& declared = *app.add_subcommand(command.name, command.summary);
    for (const Flag& flag : command.flags) declare(declared, flag);
  }
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::CallForHelp();
  } catch (const CLI::Success& success) {
    std::ostringstream text;
    app.exit(success, text);
    show(text.str());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> named = app.get_subcommands();
    fail("{} (see kukri {}--help)", error.what(), named.empty() ? "" : named.front()->get_name() + " ");
  }
  const CLI::App& command = *app.get_subcommands().front();
  GivenFlags given{command.get_name()};
  for (const CLI::Option* const option : command.get_options()) {
    if (!option->results().empty()) given.texts[option->get_name()] = option->results();
  }
  return given;
}

}  // namespace kukri::cli
