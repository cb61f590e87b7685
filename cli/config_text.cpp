#include "cli/config_text.hpp"

#include <algorithm>
#include <string>

#include "cli/case_text.hpp"
#include "cli/error.hpp"
#include "cli/text.hpp"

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

gemm::Extent read_extent(Tokens& tokens) {
  constexpr std::string_view kAxes = "mnk";
  int values[] = {1, 1, 1};
  size_t axis = 0;
  tokens.list([&](std::string_view name) {
    if (!name.empty()) axis = name.size() == 1 ? kAxes.find(name) : kAxes.size();
    if (axis >= kAxes.size()) fail("an extent has only the fields m, n and k");
    values[axis++] = parse_integer(tokens.word());
  });
  return {values[0], values[1], values[2]};
}

gemm::Config read_config(Tokens& tokens) {
  gemm::Config config;
  tokens.list([&](std::string_view name) {
    if (name == "tile") {
      config.tile = read_extent(tokens);
    } else if (name == "cluster") {
      config.cluster = read_extent(tokens);
    } else if (name == "stages") {
      config.stages = parse_integer(tokens.word(), 0);
    } else if (name == "schedule") {
      config.schedule = parse_schedule(tokens.word());
    } else if (name == "swap") {
      config.swap = parse_bool(tokens.word());
    } else if (name == "backend") {
      config.backend = parse_backend(tokens.word());
    } else if (name == "slices") {
      const std::string_view count = tokens.word();
      config.slices = count.ends_with("kStreamK") ? gemm::kStreamK : parse_integer(count, 0);
    } else if (name == "precision") {
      config.precision = parse_precision(split(tokens.word(), ':').back());
    } else if (name == "unaligned") {
      config.unaligned = parse_bool(tokens.word());
    } else {
      fail("expected .tile, .cluster, .stages, .schedule, .swap, .backend, .slices, .precision or .unaligned{}",
           name.empty() ? "" : fmt::format(", not .{}", name));
    }
  });
  return config;
}

}  // namespace

gemm::Schedule parse_schedule(std::string_view text) {
  const std::string name = split(text, ':').back();
  if (name == "cooperative") return gemm::Schedule::cooperative;
  if (name == "pingpong") return gemm::Schedule::pingpong;
  fail("'{}' is not one of cooperative, pingpong", text);
}

gemm::Backend parse_backend(std::string_view text) {
  using enum gemm::Backend;
  const std::string name = split(text, ':').back();
  for (const gemm::Backend backend : {hopper, ampere, volta, cuda_cores, half2}) {
    if (name == name_of(backend)) return backend;
  }
  fail("'{}' is not one of hopper, ampere, volta, cuda_cores, half2", text);
}

gemm::Config parse_config(std::string_view text) {
  Tokens tokens(text);
  const gemm::Config config = read_config(tokens);
  tokens.expect_end();
  return config;
}

std::vector<gemm::Config> parse_configs(std::string_view text) {
  Tokens tokens(text);
  std::vector<gemm::Config> configs;
  while (configs.empty() || tokens.comes('{')) {
    configs.push_back(read_config(tokens));
    tokens.take(',');
  }
  tokens.expect_end();
  return configs;
}

}  // namespace kukri::cli
