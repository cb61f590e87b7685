// What an operation gives so that its cases can be checked and timed: operands in memory, and the calls that use them.
#pragma once

#include <cmath>
#include <deque>

#include <kukri/testing/buffer.hpp>
#include <kukri/testing/matrix.hpp>

#include "cli/harness/device_context.hpp"
#include "cli/harness/problem.hpp"
#include "cli/harness/timing.hpp"

namespace kukri::cli {

/// More than any GPU has. Beyond it, an arena's addresses mean nothing.
inline constexpr double kMostBytes = 0x1p50;

/// A double, because the largest cases overflow 64 bits.
double bytes_of(const testing::MatrixLayout& layout);

/// Gives out the memory for one case's operands, aligned to 256 bytes.
class Arena {
 public:
  static constexpr double kAlignment = 1024;
  static double aligned(double bytes) { return std::ceil(bytes / kAlignment) * kAlignment; }

  /// With placeholder addresses, to count bytes and to plan.
  Arena() = default;
  /// Parts of one allocation on a GPU.
  explicit Arena(void* base) : base_(reinterpret_cast<uintptr_t>(base)) {}
  /// Separate allocations. Each matrix lies between guard bands of NaNs.
  explicit Arena(Device& emulator) : emulator_(&emulator) {}

  void* take(double bytes);
  RotatingBuffer take(const testing::MatrixLayout& layout, int copies = 1);
  /// The same, for the matrix that calls write.
  RotatingBuffer take_output(const testing::MatrixLayout& layout, int copies = 1);
  Workspace take_workspace(double bytes);

  [[nodiscard]] double bytes() const { return bytes_; }
  /// Null except on the emulator.
  [[nodiscard]] testing::Matrix* guarded_output() const { return output_; }

 private:
  uintptr_t base_ = uintptr_t{1} << 40;
  double bytes_ = 0;
  Device* emulator_ = nullptr;
  std::deque<testing::Buffer> buffers_;
  std::deque<testing::Matrix> matrices_;
  testing::Matrix* output_ = nullptr;
};

/// The conditions under which a case runs.
struct Setup {
  DeviceContext device{.emulated = false};
  Pace pace{};
  bool with_baselines = false;
  size_t workspace_bytes = 0;  ///< The most that the case's kernels need, once they are planned.

  /// How many sets of inputs of this size make up the rotation.
  [[nodiscard]] int sets_to_rotate(double bytes) const;
};

/// What the check of a result found.
struct Finding {
  std::string mistakes{};  ///< Empty if there are none.
  double error = 0;        ///< The root mean square of the errors, over that of the true values.
  std::string remark{};    ///< For the row of a right result.
};

enum class Outcome : uint8_t {
  planned,
  not_run,
  refused,  ///< One of several kernels cannot do the case, and others can. It does not fail the run.
  right,
  wrong,
};

/// One row of the table: a configuration for a case, and what became of it.
struct Measurement {
  AnyConfig config{};  ///< Empty if the case has no kernel at all.
  Outcome outcome = Outcome::planned;
  std::string note{};  ///< Why it was not run, or what was wrong.
  double seconds = 0;  ///< For one call; 0 until timed.
  double error = 0;    ///< See Finding.
  bool forced = true;  ///< Otherwise it is the library's choice, and the library is called as a user would call it.
  runtime::Requirements needed{};

  void give_up(std::string reason) {
    outcome = Outcome::not_run;
    note = std::move(reason);
  }

  /// Enqueues a call with this configuration. Like a call that finds its plan in the cache, it does not plan again.
  template <runtime::Operation Op>
  Status run(const typename Op::Problem& problem) const {
    const auto& chosen = std::any_cast<const typename Op::Config&>(config.value);
    return runtime::with_device<Op>(problem, [&](const runtime::Platform& platform, const DeviceInfo& target) {
      return runtime::launch(platform, target, Op::execution(problem), needed,
                             [&](runtime::Context& context) { return Op::enqueue(context, problem, chosen); });
    });
  }
};

/// One implementation of a case, kukri's or a baseline's, on its operands.
struct Contender {
  Call call;                              ///< It owns whatever its kernels need besides the operands.
  int sets = 1;                           ///< Of inputs, in the rotation.
  std::function<void()> poison;           ///< Gives the outputs values that no right call leaves there.
  std::function<Finding()> examine;       ///< Waits for the stream, and judges the outputs.
  std::function<void()> restore = [] {};  ///< Enqueues fresh copies of the inputs that a call overwrites.
  std::string name{};                     ///< Of a baseline's entry point or engine.
};

/// A case with its operands placed. The constructor takes their memory from an Arena, and does not touch it.
class Experiment {
 public:
  explicit Experiment(const Setup& conditions) : setup(conditions) {}
  virtual ~Experiment() = default;

  /// Enqueues random inputs, and whatever the check compares with.
  virtual void prepare() = 0;
  virtual Contender kukri(const Measurement& measurement) = 0;
  /// Throws with the reason if there is none. `handles` starts empty, and keeps the vendor's handles for the whole run.
  virtual std::vector<Contender> baselines(std::any& handles) = 0;

  const Setup setup;
  /// kRotationBytes to write between timings. Null if the rotation is large enough to clear the L2 cache by itself.
  void* eviction = nullptr;
  bool in_graphs = true;             ///< Otherwise each call is timed by itself, after an eviction.
  bool baselines_first = true;       ///< In the first round of the race.
  size_t most_baselines = SIZE_MAX;  ///< Once this many are right, the rest are not tried.
  double host_bytes = 0;             ///< What prepare() allocates for itself on the emulator.
};

}  // namespace kukri::cli
