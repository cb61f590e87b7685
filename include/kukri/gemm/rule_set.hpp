// Rules say what makes a Spec possible. One list serves the template front's compile errors and the runtime's messages.
#pragma once

#include <kukri/gemm/spec.hpp>

namespace kukri::gemm::detail {

template <class T, class... Choices>
constexpr bool is_one_of(T value, Choices... choices) {
  return ((value == choices) || ...);
}

/// The names that a rule may use.
struct RuleSet {
  const Spec& spec;
  const Config& config = spec.config;
  const Extent& tile = config.tile;
  const Extent& cluster = config.cluster;
  Backend backend = config.backend;
  DataType in = spec.a.type;
  DataType out = spec.d.type;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types
#define KUKRI_RULE_NAME(name, applies, holds, message) name,
#define KUKRI_RULE_TEST(name, applies, holds, message) \
  if (const bool kept = !(applies) || (holds); !kept) return {Rule::name, message};
#define KUKRI_RULE_ASSERT(name, applies, holds, message) static_assert(broken != Rule::name, message);

/// The members of a struct that derives from RuleSet. `LIST(RULE)` has `RULE(name, when it applies, what must then
/// hold, message)` for each rule, which may rely on those above it. `assert_kept()` is true for a Spec that keeps them
/// all. For any other it raises one compile error, and is false so that no more follow.
#define KUKRI_RULES(Type, LIST)                                  \
  enum class Rule : uint8_t { none, LIST(KUKRI_RULE_NAME) };     \
  struct Broken {                                                \
    Rule rule = Rule::none;                                      \
    const char* message = nullptr;                               \
  };                                                             \
  constexpr Broken first_broken() {                              \
    LIST(KUKRI_RULE_TEST)                                        \
    return {};                                                   \
  }                                                              \
  template <Spec checked, class Self = Type>                     \
  static constexpr bool assert_kept() {                          \
    constexpr Rule broken = Self{{checked}}.first_broken().rule; \
    LIST(KUKRI_RULE_ASSERT)                                      \
    return broken == Rule::none;                                 \
  }
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace kukri::gemm::detail
