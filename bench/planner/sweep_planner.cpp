// Times the planner's candidates for many cases, and prints what bench/planner/sweep.hpp reads. Unlike `kukri profile`
// it checks no result and never lets the GPU rest, so it is quick, and the card stays at the clock that its power limit
// allows.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <future>
#include <random>

#include <kukri/testing/element.hpp>

#include "bench/planner/sweep.hpp"
#include "cli/harness/timing.hpp"
#include "cli/support/error.hpp"
#include "runtime/ops/gemm/multistage_cost.hpp"
#include "runtime/ops/gemm/planner.hpp"
#include "runtime/support/parallel.hpp"

namespace {

using kukri::DataType;
using kukri::cli::require;
using kukri::runtime::Convolve;
using kukri::runtime::Matmul;

struct Settings {
  size_t count = 24;
  int rounds = 3;
  bool compile_only = false;
  std::optional<kukri::gemm::Backend> backend;
  kukri::DeviceInfo device;
};

template <class Op>
struct Trials {
  std::vector<typename Op::Config> configs;
  kukri::runtime::Requirements needed;
};

/// The most promising candidates and a sample of the next ones, with at most two of each kernel.
Trials<Matmul> choose_trials(const kukri::bench::SweptCase& swept, const Settings& settings) {
  std::mt19937 dice(std::hash<std::string>{}(swept.name));
  std::map<const kukri::runtime::JitKernel*, int> uses;
  Trials<Matmul> trials;
  for (const auto& config : kukri::runtime::candidate_configs(swept.problem, settings.device, settings.backend)) {
    if (trials.configs.size() == settings.count) break;
    if (3 * trials.configs.size() >= 2 * settings.count && dice() % 2 == 0) continue;
    kukri::runtime::Requirements needed;
    require(kukri::runtime::find_requirements<Matmul>(swept.problem, config, settings.device, needed));
    if (++uses[needed.kernels.front()] > 2) continue;
    trials.configs.push_back(config);
    for (const auto* const kernel : needed.kernels) trials.needed.add(*kernel);
  }
  return trials;
}

/// Up to that many for each algorithm that comes near the best. A halo kernel has many tiles, so those are a sample.
Trials<Convolve> choose_trials(const kukri::bench::Swept<Convolve::Problem>& swept, const Settings& settings) {
  using enum kukri::runtime::ConvAlgorithm;
  std::mt19937 dice(std::hash<std::string>{}(swept.name));
  std::map<kukri::runtime::ConvAlgorithm, size_t> counts;
  Trials<Convolve> trials;
  for (const auto& config : Convolve::candidates(swept.problem, settings.device, settings.backend)) {
    size_t& count = counts[config.algorithm];
    const bool is_hopeless =
        config.algorithm == implicit && swept.problem.convolution.groups > 4 && swept.problem.w().channels < 32;
    if (is_hopeless || count == (config.algorithm == plain ? 1 : settings.count)) continue;
    if (config.algorithm == halo && 4 * count >= settings.count && dice() % 200 >= settings.count) continue;
    ++count;
    kukri::runtime::Requirements needed;
    require(kukri::runtime::find_requirements<Convolve>(swept.problem, config, settings.device, needed));
    trials.configs.push_back(config);
    for (const auto* const kernel : needed.kernels) trials.needed.add(*kernel);
  }
  return trials;
}

/// Device memory of random numbers, which successive calls take in turn so that none finds its own in L2.
class Pool {
 public:
  static constexpr int64_t kBytes = int64_t{4} << 30;

  explicit Pool(DataType type) {
    std::vector<char> pattern(1 << 24);
    std::mt19937 dice;  // NOLINT(bugprone-random-generator-seed): every run gets the same numbers
    std::normal_distribution<double> normal(0, is_int8(type) ? 50 : 1);
    for (size_t at = 0; at < pattern.size(); at += size_of(type))
      kukri::testing::detail::write_number(type, &pattern[at], {normal(dice), is_complex(type) ? normal(dice) : 0});
    require(cudaMalloc(reinterpret_cast<void**>(&data_), kBytes), "allocate a pool");
    require(cudaMemcpy(data_, pattern.data(), pattern.size(), cudaMemcpyDefault), "fill a pool");
    for (size_t filled = pattern.size(); filled < kBytes; filled *= 2)
      require(cudaMemcpy(data_ + filled, data_, filled, cudaMemcpyDefault), "fill a pool");
    require(cudaDeviceSynchronize(), "fill a pool");
  }

  char* take(int64_t bytes) {
    if (bytes > kBytes / 2) kukri::cli::fail("a matrix has {} bytes: the most is {}", bytes, kBytes / 2);
    if (next_ > kBytes / 2) next_ = 0;
    return data_ + std::exchange(next_, next_ + kukri::round_up<int64_t>(bytes, 1024));
  }

 private:
  char* data_ = nullptr;
  int64_t next_ = 0;
};

class Recorder {
 public:
  template <class Cases>
  Recorder(const Cases& cases, const kukri::DeviceInfo& device) : device_(device) {
    for (const auto& each : cases) inputs_.try_emplace(each.problem.a.type, each.problem.a.type);
    inputs_.try_emplace(DataType::f32, DataType::f32);
  }

  /// A graph for each.
  template <class Op>
  std::vector<kukri::cli::Graph> record(Op::Problem problem, const std::vector<typename Op::Config>& configs) {
    problem.options.stream = stream_.get();
    problem.options.workspace = {workspace_.take(0), Pool::kBytes};
    const int calls = calls_for(problem, configs.front());
    std::vector<kukri::cli::Graph> graphs;
    for (const auto& config : configs) {
      const auto call = [&](int /*number*/) { return kukri::runtime::run<Op>(moved_on(problem), config); };
      graphs.push_back(kukri::cli::capture(call, calls, stream_.get()));
    }
    return graphs;
  }

 private:
  /// About a millisecond's worth.
  [[nodiscard]] int calls_for(const Matmul::Problem& problem, const Matmul::Config& config) const {
    return std::clamp(static_cast<int>(1000 / kukri::runtime::estimate_any(problem, config, device_).microseconds), 1,
                      48);
  }
  /// Enough to outgrow L2, unless each call is long.
  static int calls_for(const Convolve::Problem& problem, const Convolve::Config& /*config*/) {
    const double products = static_cast<double>(bytes_of(problem.y()) * problem.w().pixels() * problem.w().channels);
    const auto bytes = static_cast<double>(bytes_of(problem.x()) + bytes_of(problem.y()));
    return std::clamp(static_cast<int>(std::ceil(std::min(2e8 / bytes, 2e11 / products))), 2, 24);
  }
  static int64_t bytes_of(const kukri::AnyConstTensor& packed) {
    return packed.count * packed.count_stride * size_of(packed.type);
  }

  Convolve::Problem moved_on(Convolve::Problem problem) {
    for (kukri::AnyConstTensor* const input : {&problem.a, &problem.b})
      input->data = inputs_.at(input->type).take(bytes_of(*input));
    problem.d.data = outputs_.take(bytes_of(problem.d));
    return problem;
  }

  Matmul::Problem moved_on(Matmul::Problem problem) {
    const auto bytes = [](const auto& view) { return static_cast<int64_t>(kukri::runtime::distinct_bytes(view)); };
    auto& [a, b, d, options, mode] = problem;
    b.data = inputs_.at(a.type).take(problem.packed() ? options.packing.format.matrix_bytes(b.rows, b.cols) : bytes(b));
    d.data = outputs_.take(bytes(d));
    for (kukri::AnyConstView* const view : {&a, &options.scale_a.values, &options.scale_b.values}) {
      if (view->present()) view->data = inputs_.at(view->type).take(bytes(*view));
    }
    return problem;
  }

  kukri::DeviceInfo device_;
  std::map<DataType, Pool> inputs_;
  Pool outputs_{DataType::f64};
  Pool workspace_{DataType::f64};
  kukri::cli::Stream stream_{kukri::cli::create_stream()};
};

template <class Op>
void sweep(const std::vector<kukri::bench::Swept<typename Op::Problem>>& cases, const Settings& settings) {
  const int capability = settings.device.capability;
  std::vector<Trials<Op>> trials(cases.size());
  require(kukri::runtime::in_parallel(cases.size(), [&](size_t i) {
    trials[i] = choose_trials(cases[i], settings);
    return kukri::Status{};
  }));
  kukri::runtime::Requirements all;
  for (const Trials<Op>& each : trials) {
    for (const auto* const kernel : each.needed.kernels) all.add(*kernel);
  }
  fmt::print(stderr, "{} cases, {} kernels\n", cases.size(), all.kernels.size());
  if (settings.compile_only) {
    return require(kukri::runtime::in_parallel(all.kernels.size(), [&](size_t i) {
      kukri::runtime::Compiled compiled;
      return all.kernels[i]->compile(kukri::runtime::kGpuPlatform, capability, compiled);
    }));
  }

  Recorder recorder(cases, settings.device);
  require(kukri::runtime::JitKernel::load_all(all.kernels, kukri::runtime::kGpuPlatform, capability));
  const kukri::cli::Stream stream(kukri::cli::create_stream());
  // Each case is recorded while the one before it runs.
  const auto record = [&](size_t i) { return recorder.record<Op>(cases[i].problem, trials[i].configs); };
  auto next = std::async(std::launch::async, record, 0);
  for (size_t i = 0; i < cases.size(); ++i) {
    const std::vector<kukri::cli::Graph> graphs = next.get();
    if (i + 1 < cases.size()) next = std::async(std::launch::async, record, i + 1);
    const std::vector<double> seconds = race(graphs, settings.rounds, nullptr, stream.get());
    fmt::print("case {}\n", cases[i].name);
    for (size_t j = 0; j < seconds.size(); ++j)
      fmt::print("{:.5g} {}\n", 1e6 * seconds[j], kukri::runtime::initializer(trials[i].configs[j]));
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Times the planner's candidates on the GPU");
  std::string path;
  std::string backend_name;
  bool convolutions = false;
  Settings settings;
  app.add_option("cases", path, "An output of bench/planner_cases.py")->required()->check(CLI::ExistingFile);
  app.add_flag("--conv", convolutions, "The cases are convolutions");
  app.add_option("--candidates", settings.count, "For each case")->check(CLI::PositiveNumber);
  app.add_option("--rounds", settings.rounds, "Of which the median counts")->check(CLI::PositiveNumber);
  app.add_option("--backend", backend_name, "In place of the planner's choice")
      ->check(CLI::IsMember({"ampere", "cuda_cores"}));
  app.add_flag("--compile-only", settings.compile_only, "Fill the kernel cache, which needs no GPU");
  kukri::bench::add_device_options(app, settings.device);
  CLI11_PARSE(app, argc, argv);

  settings.backend = kukri::runtime::enumerator_named<kukri::gemm::Backend>(backend_name);
  if (convolutions) {
    sweep<Convolve>(kukri::bench::read_sweep(path, kukri::bench::read_conv_case), settings);
  } else {
    sweep<Matmul>(kukri::bench::read_sweep(path), settings);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
