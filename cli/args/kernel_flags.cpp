#include "cli/args/kernel_flags.hpp"

#include "cli/args/fields.hpp"

namespace kukri::cli {
namespace {

class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) {}

  bool comes(char symbol) {
    skip_spaces();
    return rest_.starts_with(symbol);
  }
  /// Moves past the symbol if it comes next.
  bool take(char symbol) {
    if (!comes(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }
  void expect(char symbol) {
    if (!take(symbol)) fail("expected '{}' {}", symbol, rest_.empty() ? "at the end" : fmt::format("at '{}'", rest_));
  }
  void expect_end() {
    skip_spaces();
    if (!rest_.empty()) fail("unexpected '{}' after the closing brace", rest_);
  }

  /// A number, or a name with its scope.
  std::string_view word() {
    skip_spaces();
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t\r\n{},="));
    rest_.remove_prefix(word.size());
    return word;
  }

  /// Calls `item(name)` for each item of a list in braces, to read its value. The name is empty if the item has none.
  template <class Item>
  void list(Item item) {
    expect('{');
    while (!take('}')) {
      std::string_view name;
      if (take('.')) {
        name = word();
        expect('=');
      }
      item(name);
      if (!take(',')) {
        expect('}');
        return;
      }
    }
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  std::string_view rest_;
};

/// An enumerator may have its scope.
template <class T>
T parse_config_value(std::string_view word, int least) {
  if constexpr (std::is_same_v<T, int>) {
    return word.ends_with("kStreamK") ? gemm::kStreamK : parse_integer(word, least);
  } else {
    return parse_value<T>(split(word, ':').back());
  }
}

/// The fields of a list of numbers, such as an Extent, need no names, and are at least 1.
template <class T>
T read_initializer(Tokens& tokens, int least = 0) {
  if constexpr (runtime::HasFields<T>) {
    T value{};
    std::vector<std::string> names;
    runtime::for_each_field(value, [&](std::string_view name, auto&) { names.push_back(fmt::format(".{}", name)); });
    const bool is_list = runtime::is_list<T>();
    size_t place = 0;
    tokens.list([&](std::string_view given) {
      const std::string named = fmt::format(".{}", given);
      if (!given.empty() || !is_list) place = std::ranges::find(names, named) - names.begin();
      if (place == names.size()) fail("expected {}{}", in_prose(names, "or"), given.empty() ? "" : ", not " + named);
      size_t index = 0;
      runtime::for_each_value(value, [&]<class Member>(Member& member) {
        if (index++ == place) member = read_initializer<Member>(tokens, is_list ? 1 : 0);
      });
      ++place;
    });
    return value;
  } else {
    return parse_config_value<T>(tokens.word(), least);
  }
}

/// Calls `visit(path, value)` for each number, bool and enumerator, with paths such as `tile.m` and `stages`.
template <class T, class Visit>
void for_each_scalar(T& value, const Visit& visit, const std::string& path = "") {
  if constexpr (runtime::HasFields<T>) {
    runtime::for_each_field(value, [&](std::string_view name, auto& member) {
      for_each_scalar(member, visit, joined(path, ".", std::string(name)));
    });
  } else {
    visit(path, value);
  }
}

/// The flags that take lists, with the paths of their fields. The case has the precision, and --backend takes no list.
std::vector<std::pair<Flag, std::string>> list_flags() {
  const std::map<std::string, std::string> zero_means{{"stages", "as many as fit"}, {"slices", "stream-K"}};
  std::vector<std::pair<Flag, std::string>> flags;
  gemm::Config config;
  for_each_scalar(config, [&]<class T>(const std::string& path, T&) {
    if (path == "precision" || path == "backend") return;
    Flag flag{"--" + (path.starts_with("tile.") ? "cta" + path.substr(4) : path), "LIST", "Config::" + path};
    std::ranges::replace(flag.name, '.', '_');
    if (zero_means.contains(path)) flag.help += "; 0 means " + zero_means.at(path);
    if constexpr (std::is_enum_v<T>) flag = {flag.name, "NAME,...", flag.help + ": " + runtime::enumerator_names<T>()};
    if (std::is_same_v<T, bool>) flag = {flag.name, "{true}", flag.help + "; " + flag.name + "=0,1 tries both"};
    flags.emplace_back(flag, path);
  });
  return flags;
}

}  // namespace

std::vector<gemm::Config> parse_configs(std::string_view text) {
  Tokens tokens(text);
  std::vector<gemm::Config> configs;
  while (configs.empty() || tokens.comes('{')) {
    configs.push_back(read_initializer<gemm::Config>(tokens));
    tokens.take(',');
  }
  tokens.expect_end();
  return configs;
}

std::vector<Flag> config_flags() {
  std::vector<Flag> flags;
  for (const auto& [flag, path] : list_flags()) flags.push_back(flag);
  flags.push_back(
      {"--backend", "NAME", runtime::enumerator_names<gemm::Backend>() + "; alone, the planner picks its tile"});
  flags.push_back({.name = "--config",
                   .value = "'{...},...'",
                   .help = "Configs as the table prints them; may be repeated",
                   .repeats = true});
  return flags;
}

ForcedConfigs read_config_flags(const GivenFlags& given) {
  static const std::vector<std::pair<Flag, std::string>> flags = list_flags();
  ForcedConfigs forced;
  given.with("--backend", [&](const auto& text) { forced.backend = parse_config_value<gemm::Backend>(text, 0); });
  for (const auto& [flag, wanted] : flags) {
    if (!given.has(flag.name)) continue;
    if (forced.configs.empty()) forced.configs.push_back({.backend = forced.backend.value_or(gemm::Config{}.backend)});
    const int least = wanted.find('.') == std::string::npos || wanted.starts_with("warps") ? 0 : 1;
    given.cross(forced.configs, flag.name, [&, &wanted = wanted](gemm::Config& config, const std::string& word) {
      for_each_scalar(config, [&]<class T>(const std::string& path, T& value) {
        if (path == wanted) value = parse_config_value<T>(word, least);
      });
    });
  }
  given.with("--config",
             [&](const auto& text) { std::ranges::copy(parse_configs(text), std::back_inserter(forced.configs)); });
  return forced;
}

}  // namespace kukri::cli
