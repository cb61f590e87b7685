// The interface between the commands and an operation. Its folder derives a class from Case and returns a Benchmark,
// and cli/ops/registry.hpp lists that.
#pragma once

#include "cli/args/fields.hpp"
#include "cli/harness/experiment.hpp"

namespace kukri::cli {

struct Benchmark;

inline constexpr std::string_view kNoBaseline = "none";

/// The kernels that an operation's own flags ask for.
struct Selection {
  std::vector<Measurement> forced{};
  /// The planner's, if the flags narrow them. With none forced, the first is then run even without --sweep.
  std::optional<std::vector<AnyConfig>> candidates{};
};

/// What the head of a timed run says about a case's baseline.
struct BaselineNotes {
  std::vector<std::string> libraries{};  ///< With their versions.
  std::vector<std::string> caveats{};    ///< A sentence for each way in which its work differs from kukri's.
};

/// One thing to measure. read() and problem() are enough for `kukri compile` and `kukri profile --dry-run`. With
/// experiment() and operations() it can also be checked, timed and tuned.
class Case {
 public:
  virtual ~Case() = default;

  /// Adds each field. Throws if they disagree.
  virtual void read(Fields& fields) = 0;
  /// From any_problem(). Throws with the reason if there is no such problem.
  [[nodiscard]] virtual std::unique_ptr<AnyProblem> problem() const = 0;

  /// By default the operation, and each field with its value.
  [[nodiscard]] virtual std::string label() const;
  /// The cases of a suite that give the same word share a line of the summary.
  [[nodiscard]] virtual std::string group() const { return ""; }

  /// Reads the flags that hold for all cases: --peer, and Schema::kernel_flags.
  virtual void apply(const GivenFlags& /*given*/) {}
  [[nodiscard]] virtual Selection selection(const DeviceInfo& /*target*/) const { return {}; }
  /// Indented lines on why the library chooses the kernel that it does.
  [[nodiscard]] virtual std::string explain(const DeviceInfo& /*target*/) const { return ""; }

  /// Null if the tool cannot check the operation.
  [[nodiscard]] virtual std::unique_ptr<Experiment> experiment(Arena& /*arena*/, const Setup& /*setup*/) const {
    return nullptr;
  }
  /// The floating-point operations of one call. A complex multiply-add counts as 8.
  [[nodiscard]] virtual double operations() const { return 0; }
  /// Whether Finding::error says something about the kernel.
  [[nodiscard]] virtual bool reports_error() const { return true; }
  [[nodiscard]] virtual BaselineNotes baseline_notes() const { return {}; }
  /// For a baseline that is another call of kukri's, whose kernels are compiled with the case's.
  [[nodiscard]] virtual std::unique_ptr<AnyProblem> baseline_problem() const { return nullptr; }

  /// Empty if there is no such column.
  [[nodiscard]] std::string cell(std::string_view column) const;

  const Benchmark* benchmark = nullptr;
  Cells cells;
  std::string baseline{kNoBaseline};  ///< As the output's column `peer` names it.
};

using Cases = std::vector<std::shared_ptr<Case>>;

template <class Derived>
std::shared_ptr<Case> make_case() {
  return std::make_shared<Derived>();
}

/// How the table, the CSV file and messages differ between operations.
struct ReportStyle {
  const char* error_title = "RMS error";
  const char* baseline_error_title = "peer error";
  const char* extra_memory = "its f64 reference";
  bool has_algorithms = false;  ///< A CSV file has the column `route`.
  bool names_baseline = false;  ///< And `peer_engine`.
  /// The table's last column is for notes: it names the baseline, and gives a Config only if that was forced.
  bool ends_in_notes = false;
};

/// A family of operations that have the same fields.
struct Benchmark {
  Schema schema;
  std::shared_ptr<Case> (*make)();
  const char* baseline_help = "";                    ///< Its part of the help of --peer.
  std::vector<Name<std::string (*)()>> libraries{};  ///< For `kukri info`, each with what gives its version.
  ReportStyle style{};
};

using Benchmarks = std::vector<Benchmark>;

/// With their fields.
std::vector<Schema> schemas_of(const Benchmarks& benchmarks);

/// Throws with the place and the cause if a field is wrong. The cases point into `benchmarks`.
Cases complete_cases(const std::vector<PartialCase>& partial_cases, const Benchmarks& benchmarks);

/// The cases that the flags describe, or select from a file. There is at least one, and all have the same Benchmark.
Cases read_cases(const GivenFlags& given, const Benchmarks& benchmarks, bool emulated);

}  // namespace kukri::cli
