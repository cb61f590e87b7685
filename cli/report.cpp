#include "cli/report.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <set>
#include <system_error>

#include "cli/case_text.hpp"
#include "cli/conv_text.hpp"
#include "cli/error.hpp"
#include "cli/routine_text.hpp"

namespace kukri::cli {
namespace {

/// With other types the error is mostly that of rounding to D's type, or of the reference. A convolution's
/// sums can be so long that the bound on one element is loose, and this figure is not.
bool reports_error(const Case& gemm) {
  if (gemm.conv || gemm.routine) return true;
  return gemm.a.type == gemm.d.type && (gemm.a.type == DataType::f32 || gemm.a.type == DataType::c64);
}

/// Each is `missing` if it was not measured.
Figures figures_of(const Job& job, const Trial& trial, const char* missing) {
  const bool ours = trial.seconds > 0;
  const bool peer = job.peer_seconds > 0;
  const bool compared = trial.outcome == Outcome::right || trial.error != 0;
  return {ours ? fmt::format("{:.2f}", trial.seconds * 1e6) : missing,
          ours ? fmt::format("{:.2f}", tflops(job.gemm, trial.seconds)) : missing,
          peer ? fmt::format("{:.2f}", job.peer_seconds * 1e6) : missing,
          ours && peer ? fmt::format("{:.3f}", job.peer_seconds / trial.seconds) : missing,
          compared && reports_error(job.gemm) ? fmt::format("{:.2e}", trial.error) : missing,
          peer && reports_error(job.gemm) ? fmt::format("{:.2e}", job.peer_error) : missing};
}

std::string joined(const std::string& first, const char* separator, const std::string& second) {
  return first + (first.empty() || second.empty() ? "" : separator) + second;
}

/// What went amiss with the trial, and with the peer.
std::string notes(const Job& job, const Trial& trial) {
  return joined(trial.note, "; ", job.peer_note.empty() ? "" : "no peer: " + job.peer_note);
}

/// The cases that share a line of the summary: those of a suite, or of one pass or routine in it.
std::string heading_of(const Case& gemm) {
  if (gemm.conv) return joined(gemm.suite, " ", name_of(gemm.conv->pass));
  if (gemm.routine) return joined(gemm.suite, " ", name_of(gemm.routine->routine));
  return gemm.suite.empty() ? "all" : gemm.suite;
}

std::string suite_summary(const std::vector<Job>& jobs, const std::string& name) {
  int cases = 0;
  int compared = 0;
  double log_sum = 0;
  double least = INFINITY;
  const Job* slowest = nullptr;
  for (const Job& job : jobs) {
    if (heading_of(job.gemm) != name) continue;
    ++cases;
    const Trial* const best = job.fastest();
    if (best == nullptr || job.peer_seconds == 0) continue;
    const double speed_up = job.peer_seconds / best->seconds;
    ++compared;
    log_sum += std::log(speed_up);
    if (speed_up < least) slowest = &job;
    least = std::min(least, speed_up);
  }
  if (slowest == nullptr) return fmt::format("{}: 0 of {} cases compared\n", name, cases);
  return fmt::format("{}: geometric mean {:.3f}, minimum {:.3f} ({}), {} of {} cases compared\n", name,
                     std::exp(log_sum / compared), least, label(slowest->gemm), compared, cases);
}

std::string planner_summary(const std::vector<Job>& jobs, const std::string& name) {
  int cases = 0;
  double sum = 0;
  double most = 0;
  const Job* worst = nullptr;
  for (const Job& job : jobs) {
    if (heading_of(job.gemm) != name || job.trials.size() < 2 || job.first_choice_seconds() == 0) continue;
    const double ratio = job.first_choice_seconds() / job.fastest()->seconds;
    ++cases;
    sum += ratio;
    if (ratio > most) worst = &job;
    most = std::max(most, ratio);
  }
  if (worst == nullptr) return "";
  return fmt::format("  time of the planner's first choice over the best: mean {:.3f}, maximum {:.3f} ({})\n",
                     sum / cases, most, label(worst->gemm));
}

/// The columns of a CSV file that describe the case: their names and this case's values.
std::pair<std::vector<std::string>, std::vector<std::string>> description_of(const Case& gemm) {
  if (gemm.conv) return {conv_columns(), conv_fields(gemm)};
  if (gemm.routine) return {routine_columns(), routine_fields(gemm)};
  return {{"suite", "m", "n", "k", "batch", "A", "B", "C", "D", "alpha", "beta", "precision", "scales", "epilogue",
           "groups", "weights", "group_size", "zero_points"},
          {gemm.suite, fmt::to_string(gemm.m), fmt::to_string(gemm.n), fmt::to_string(gemm.k),
           fmt::to_string(gemm.batch_count), label(gemm.a), label(gemm.b), label(gemm.c), label(gemm.d),
           fmt::to_string(gemm.alpha), fmt::to_string(gemm.beta), name_of(gemm.precision), label(gemm.scales),
           label(gemm.epilogue), fmt::to_string(gemm.groups), label(gemm.weights),
           is_packed(gemm) ? fmt::to_string(gemm.weights.group_size) : "",
           is_packed(gemm) ? fmt::to_string(gemm.weights.zero_points) : ""}};
}

}  // namespace

const char* check_word(Outcome outcome) {
  if (outcome == Outcome::right) return "ok";
  if (outcome == Outcome::refused) return "refused";
  return outcome == Outcome::wrong ? "WRONG" : "not run";
}

void show(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write the output: {}", std::generic_category().message(errno));
  }
}

Table::Table(const std::vector<Job>& jobs, Results results) : results_(results) {
  for (const Job& job : jobs) {
    if (!job.gemm.suite.empty()) suite_width_ = std::max({suite_width_, job.gemm.suite.size(), sizeof "suite" - 1});
    case_width_ = std::max(case_width_, label(job.gemm).size());
    with_errors_ = with_errors_ || reports_error(job.gemm);
    of_routines_ = job.gemm.routine.has_value();
  }
}

std::string Table::line(std::string_view suite, std::string_view name, std::string_view rest) const {
  const std::string first = suite_width_ == 0 ? "" : fmt::format("{:<{}}  ", suite, suite_width_);
  return fmt::format("{}{:<{}}  {}\n", first, name, case_width_, rest);
}

std::string Table::figures(const Figures& cells, char star, std::string_view check) const {
  if (results_ == Results::none) return "";
  const bool timed = results_ == Results::times;
  std::string text;
  if (timed) {
    text = fmt::format("{:>10} {:>8} {:>10} {:>9}{} ", cells.microseconds, cells.rate, cells.peer_microseconds,
                       cells.speed_up, star);
  }
  if (with_errors_) text += fmt::format("{:>9}  ", cells.error);
  if (with_errors_ && timed) text += fmt::format("{:>10}  ", cells.peer_error);
  return fmt::format("{}{:<7} ", text, check);
}

std::string Table::header() const {
  const Figures titles{"kukri us",
                       "TFLOP/s",
                       "peer us",
                       "speed-up",
                       of_routines_ ? "residual" : "RMS error",
                       of_routines_ ? "peer's" : "peer error"};
  return line("suite", "case", figures(titles, ' ', "check") + (of_routines_ ? "notes" : "Config"));
}

std::string Table::rows(const Job& job) const {
  const Trial* const starred = job.trials.size() > 1 ? job.fastest() : nullptr;
  std::string text;
  for (const Trial& trial : job.trials) {
    Figures cells = figures_of(job, trial, "-");
    if (!job.peer_note.empty()) cells.peer_microseconds = "no peer";
    std::string rest = figures(cells, &trial == starred ? '*' : ' ', check_word(trial.outcome));
    if (results_ == Results::none && trial.outcome != Outcome::planned) rest = "cannot run: ";
    const std::string peer = of_routines_ && !job.peer_engine.empty() ? "vs " + job.peer_engine : "";
    rest += joined(joined(trial.kernel_text(), ": ", notes(job, trial)), "; ", peer);
    text += line(job.gemm.suite, label(job.gemm), rest);
  }
  return text;
}

std::string summary(const std::vector<Job>& jobs) {
  std::set<std::string> seen;
  std::string text;
  for (const Job& job : jobs) {
    const std::string name = heading_of(job.gemm);
    if (seen.insert(name).second) text += suite_summary(jobs, name) + planner_summary(jobs, name);
  }
  return text;
}

std::string tally(const std::vector<Job>& jobs) {
  size_t right = 0;
  size_t trials = 0;
  for (const Job& job : jobs) {
    right += std::ranges::count(job.trials, Outcome::right, &Trial::outcome);
    trials += job.trials.size() - std::ranges::count(job.trials, Outcome::refused, &Trial::outcome);
  }
  return fmt::format("{} of {} results are right\n", right, trials);
}

std::vector<std::string> csv_header(const Case& gemm) {
  std::vector<std::string> names = description_of(gemm).first;
  if (gemm.conv) names.insert(names.end(), {"route", "peer_engine"});
  if (gemm.routine) names.emplace_back("peer_engine");
  names.insert(names.end(), {"peer", "kukri_us", "tflops", "peer_us", "speed_up", "rms_error", "peer_rms_error",
                             "check", "config", "note", "gpu"});
  return names;
}

std::vector<std::string> csv_row(const Job& job, const Trial& trial, const std::string& gpu) {
  const Figures figures = figures_of(job, trial, "");
  std::vector<std::string> row = description_of(job.gemm).second;
  if (job.gemm.conv) row.insert(row.end(), {trial.route ? name_of(*trial.route) : "", job.peer_engine});
  if (job.gemm.routine) row.push_back(job.peer_engine);
  row.insert(row.end(), {label(job.gemm.peer), figures.microseconds, figures.rate, figures.peer_microseconds,
                         figures.speed_up, figures.error, figures.peer_error, check_word(trial.outcome),
                         trial.config_text(), notes(job, trial), gpu});
  return row;
}

}  // namespace kukri::cli
