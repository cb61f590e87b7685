#include "cli/harness/report.hpp"

#include <cmath>
#include <set>

namespace kukri::cli {
namespace {

/// Each is `missing` if it was not measured.
Figures figures_of(const Job& job, const Measurement& measurement, const char* missing) {
  const bool ours = measurement.seconds > 0;
  const bool raced = job.baseline_seconds > 0;
  const bool compared = measurement.outcome == Outcome::right || measurement.error != 0;
  return {ours ? fmt::format("{:.2f}", measurement.seconds * 1e6) : missing,
          ours ? fmt::format("{:.2f}", 1e-12 * job.subject->operations() / measurement.seconds) : missing,
          raced ? fmt::format("{:.2f}", job.baseline_seconds * 1e6) : missing,
          ours && raced ? fmt::format("{:.3f}", job.baseline_seconds / measurement.seconds) : missing,
          compared && job.subject->reports_error() ? fmt::format("{:.2e}", measurement.error) : missing,
          raced && job.subject->reports_error() ? fmt::format("{:.2e}", job.baseline_error) : missing};
}

/// What went amiss with the measurement, and with the baseline.
std::string notes(const Job& job, const Measurement& measurement) {
  return joined(measurement.note, "; ", job.baseline_note.empty() ? "" : "no peer: " + job.baseline_note);
}

/// The cases with one heading share a line of the summary.
std::string heading_of(const Case& subject) {
  const std::string heading = joined(subject.cell("suite"), " ", subject.group());
  return heading.empty() ? "all" : heading;
}

std::string suite_summary(const std::vector<Job>& jobs, const std::string& name) {
  int cases = 0;
  int compared = 0;
  double log_sum = 0;
  double least = INFINITY;
  const Job* slowest = nullptr;
  for (const Job& job : jobs) {
    if (heading_of(*job.subject) != name) continue;
    ++cases;
    const Measurement* const best = job.fastest();
    if (best == nullptr || job.baseline_seconds == 0) continue;
    const double speed_up = job.baseline_seconds / best->seconds;
    ++compared;
    log_sum += std::log(speed_up);
    if (speed_up < least) slowest = &job;
    least = std::min(least, speed_up);
  }
  if (slowest == nullptr) return fmt::format("{}: 0 of {} cases compared\n", name, cases);
  return fmt::format("{}: geometric mean {:.3f}, minimum {:.3f} ({}), {} of {} cases compared\n", name,
                     std::exp(log_sum / compared), least, slowest->subject->label(), compared, cases);
}

std::string planner_summary(const std::vector<Job>& jobs, const std::string& name) {
  int cases = 0;
  double sum = 0;
  double most = 0;
  const Job* worst = nullptr;
  for (const Job& job : jobs) {
    if (heading_of(*job.subject) != name || job.measurements.size() < 2 || job.first_choice_seconds() == 0) continue;
    const double ratio = job.first_choice_seconds() / job.fastest()->seconds;
    ++cases;
    sum += ratio;
    if (ratio > most) worst = &job;
    most = std::max(most, ratio);
  }
  if (worst == nullptr) return "";
  return fmt::format("  time of the planner's first choice over the best: mean {:.3f}, maximum {:.3f} ({})\n",
                     sum / cases, most, worst->subject->label());
}

/// Empty where the last column is for notes, unless the configuration was forced.
std::string config_text(const Job& job, const Measurement& measurement) {
  return measurement.forced || !job.subject->benchmark->style.ends_in_notes ? measurement.config.text : "";
}

}  // namespace

const char* check_word(Outcome outcome) {
  if (outcome == Outcome::right) return "ok";
  if (outcome == Outcome::refused) return "refused";
  return outcome == Outcome::wrong ? "WRONG" : "not run";
}

Table::Table(const std::vector<Job>& jobs, Results results)
    : results_(results), style_(jobs.at(0).subject->benchmark->style) {
  for (const Job& job : jobs) {
    const std::string suite = job.subject->cell("suite");
    if (!suite.empty()) suite_width_ = std::max({suite_width_, suite.size(), sizeof "suite" - 1});
    case_width_ = std::max(case_width_, job.subject->label().size());
    with_errors_ = with_errors_ || job.subject->reports_error();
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
    text = fmt::format("{:>10} {:>8} {:>10} {:>9}{} ", cells.microseconds, cells.rate, cells.baseline_microseconds,
                       cells.speed_up, star);
  }
  if (with_errors_) text += fmt::format("{:>9}  ", cells.error);
  if (with_errors_ && timed) text += fmt::format("{:>10}  ", cells.baseline_error);
  return fmt::format("{}{:<7} ", text, check);
}

std::string Table::header() const {
  const Figures titles{"kukri us", "TFLOP/s", "peer us", "speed-up", style_.error_title, style_.baseline_error_title};
  return line("suite", "case", figures(titles, ' ', "check") + (style_.ends_in_notes ? "notes" : "Config"));
}

std::string Table::rows(const Job& job) const {
  const Measurement* const starred = job.measurements.size() > 1 ? job.fastest() : nullptr;
  std::string text;
  for (const Measurement& measurement : job.measurements) {
    Figures cells = figures_of(job, measurement, "-");
    if (!job.baseline_note.empty()) cells.baseline_microseconds = "no peer";
    std::string rest = figures(cells, &measurement == starred ? '*' : ' ', check_word(measurement.outcome));
    if (results_ == Results::none && measurement.outcome != Outcome::planned) rest = "cannot run: ";
    const std::string kernel = joined(measurement.config.algorithm, " ", config_text(job, measurement));
    const std::string rival = style_.ends_in_notes && !job.baseline_name.empty() ? "vs " + job.baseline_name : "";
    rest += joined(joined(kernel, ": ", notes(job, measurement)), "; ", rival);
    text += line(job.subject->cell("suite"), job.subject->label(), rest);
  }
  return text;
}

std::string summary(const std::vector<Job>& jobs) {
  std::set<std::string> seen;
  std::string text;
  for (const Job& job : jobs) {
    const std::string name = heading_of(*job.subject);
    if (seen.insert(name).second) text += suite_summary(jobs, name) + planner_summary(jobs, name);
  }
  return text;
}

std::string tally(const std::vector<Job>& jobs) {
  size_t right = 0;
  size_t total = 0;
  for (const Job& job : jobs) {
    right += std::ranges::count(job.measurements, Outcome::right, &Measurement::outcome);
    total += job.measurements.size() - std::ranges::count(job.measurements, Outcome::refused, &Measurement::outcome);
  }
  return fmt::format("{} of {} results are right\n", right, total);
}

Cells csv_cells(const Job& job, const Measurement& measurement, const std::string& gpu) {
  const Figures figures = figures_of(job, measurement, "");
  const ReportStyle& style = job.subject->benchmark->style;
  Cells cells = job.subject->cells;
  if (style.has_algorithms) cells.emplace_back("route", measurement.config.algorithm);
  if (style.names_baseline) cells.emplace_back("peer_engine", job.baseline_name);
  cells.insert(cells.end(), {{"peer", job.subject->baseline},
                             {"kukri_us", figures.microseconds},
                             {"tflops", figures.rate},
                             {"peer_us", figures.baseline_microseconds},
                             {"speed_up", figures.speed_up},
                             {"rms_error", figures.error},
                             {"peer_rms_error", figures.baseline_error},
                             {"check", check_word(measurement.outcome)},
                             {"config", config_text(job, measurement)},
                             {"note", notes(job, measurement)},
                             {"gpu", gpu}});
  return cells;
}

}  // namespace kukri::cli
