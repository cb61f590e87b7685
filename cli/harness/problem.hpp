// A problem of any of the runtime's operations, so that planning, compiling and tuning are each written once.
#pragma once

#include <any>

#include "cli/support/text.hpp"
#include "runtime/exec/operation.hpp"

namespace kukri::cli {

/// An operation's Config. Two are equal if they print the same.
struct AnyConfig {
  std::any value{};
  std::string text{};       ///< As C++.
  std::string algorithm{};  ///< For an operation that has several. A CSV file calls it the route.

  bool operator==(const AnyConfig& other) const { return label() == other.label(); }
  [[nodiscard]] std::string label() const { return joined(algorithm, " ", text); }
};

/// Prints every field.
template <class Config>
AnyConfig config_by_fields(const Config& config) {
  std::vector<std::string> fields;
  if constexpr (runtime::HasFields<const Config>) {
    runtime::for_each_field(config, [&](std::string_view name, const auto& field) {
      fields.push_back(fmt::format(".{} = {}", name, runtime::initializer(field)));
    });
  }
  return {config, fmt::format("{{{}}}", fmt::join(fields, ", "))};
}

/// Each function does as its namesake in the runtime, and throws where that fails.
class AnyProblem {
 public:
  virtual ~AnyProblem() = default;

  [[nodiscard]] virtual AnyConfig choose(const DeviceInfo& target) const = 0;
  [[nodiscard]] virtual runtime::Requirements requirements(const AnyConfig& config, const DeviceInfo& target) const = 0;
  [[nodiscard]] virtual std::vector<AnyConfig> candidates(const DeviceInfo& target) const = 0;
  [[nodiscard]] virtual std::optional<AnyConfig> find_tuned(const runtime::TuningTable& table,
                                                            const DeviceInfo& target) const = 0;
  /// Throws if a tuning file could not hold it.
  [[nodiscard]] virtual runtime::TuningTable::value_type tuning_entry(const AnyConfig& config,
                                                                      const DeviceInfo& target) const = 0;
};

template <runtime::Operation Op>
class ProblemOf final : public AnyProblem {
 public:
  using Config = Op::Config;
  using Describe = AnyConfig (*)(const Config&);

  ProblemOf(const Op::Problem& problem, Describe describe)
      : problem_(runtime::with_placeholders(problem)), describe_(describe) {
    require(Op::check(problem_));
  }

  [[nodiscard]] AnyConfig choose(const DeviceInfo& target) const override {
    Config config{};
    if (!Op::is_empty(problem_)) require(runtime::choose<Op>(problem_, target, config));
    return describe_(config);
  }
  [[nodiscard]] runtime::Requirements requirements(const AnyConfig& config, const DeviceInfo& target) const override {
    runtime::Requirements needed;
    require(runtime::find_requirements<Op>(problem_, std::any_cast<Config>(config.value), target, needed));
    return needed;
  }
  [[nodiscard]] std::vector<AnyConfig> candidates(const DeviceInfo& target) const override {
    std::vector<AnyConfig> configs;
    if constexpr (runtime::Tunable<Op>) {
      std::ranges::transform(Op::candidates(problem_, target), std::back_inserter(configs), describe_);
    }
    return configs;
  }
  [[nodiscard]] std::optional<AnyConfig> find_tuned(const runtime::TuningTable& table,
                                                    const DeviceInfo& target) const override {
    if constexpr (runtime::Tunable<Op>) {
      if (const auto* entry = runtime::find_tuned<Op>(table, problem_, target))
        return describe_(entry->template config_of<Op>());
    }
    return std::nullopt;
  }
  [[nodiscard]] runtime::TuningTable::value_type tuning_entry(const AnyConfig& config,
                                                              const DeviceInfo& target) const override {
    if constexpr (runtime::Tunable<Op>) {
      if (const auto key = Op::tuning_key(problem_)) {
        require(Op::check_entry(*key, std::any_cast<Config>(config.value), target));
        return runtime::tuning_entry<Op>(*key, target, std::any_cast<Config>(config.value));
      }
    }
    fail("tuning files have no entries for such a case");
  }

 private:
  Op::Problem problem_;
  Describe describe_;
};

/// The problem's memory may be null. Throws if the operation refuses it.
template <runtime::Operation Op>
std::unique_ptr<AnyProblem> any_problem(const typename Op::Problem& problem,
                                        typename ProblemOf<Op>::Describe describe = config_by_fields) {
  return std::make_unique<ProblemOf<Op>>(problem, describe);
}

}  // namespace kukri::cli
