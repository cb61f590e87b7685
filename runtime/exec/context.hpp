// What an operation enqueues its kernels through. The operation is written once and run twice: first to learn its
// kernels and its workspace, so that whatever can fail does so before anything is overwritten, and then to launch.
#pragma once

#include <array>
#include <vector>

#include <kukri/host/execution.hpp>

#include "runtime/jit/kernel.hpp"

namespace kukri::runtime {

/// The parts of a workspace: the operation's own buffers, and for each stream the scratch of one step at a time.
struct WorkspaceLayout {
  static constexpr size_t kAlignment = 256;

  size_t buffers = 0;
  std::array<size_t, 2> scratch{};

  [[nodiscard]] size_t offset_of_scratch(int stream) const {
    return buffers + (stream == 0 ? 0 : round_up(scratch[0], kAlignment));
  }
  /// The caller's workspace is aligned to 16 bytes, which is enough for scratch.
  [[nodiscard]] size_t bytes() const {
    const int last = scratch[1] > 0 ? 1 : 0;
    return offset_of_scratch(last) + scratch[last] + (buffers > 0 ? kAlignment : 0);
  }
};

/// What a call needs besides its arguments.
struct Requirements {
  std::vector<const JitKernel*> kernels;  ///< Each once.
  WorkspaceLayout workspace;

  void add(const JitKernel& kernel);
};

/// After a failure it enqueues nothing more, and status() returns that.
class Context {
 public:
  /// Only plans, into `found`.
  Context(const DeviceInfo& target, const Execution& execution, Requirements& found);
  /// Launches, with a workspace of the layout that planning found.
  Context(const Platform& platform, const DeviceInfo& target, const Execution& execution, const WorkspaceLayout& layout,
          char* workspace);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  [[nodiscard]] bool plans() const { return platform_ == nullptr; }
  [[nodiscard]] bool ok() const { return status_.ok(); }
  Status status() const { return status_; }
  /// Keeps the first failure.
  void note(Status status) {
    if (ok()) status_ = std::move(status);
  }

  [[nodiscard]] const DeviceInfo& target() const { return target_; }
  [[nodiscard]] int max_sms() const { return execution_.max_sms; }
  [[nodiscard]] int usable_sms() const { return detail::usable_sms(target_, max_sms()); }
  [[nodiscard]] cudaStream_t stream() const { return lane_ == Lane::look_ahead ? look_ahead_ : execution_.stream; }
  /// Whether more urgent kernels run beside these, which should then not be persistent.
  [[nodiscard]] bool is_trailing() const { return lane_ == Lane::trailing; }

  /// A column-major batch in the workspace.
  AnyView allocate(DataType type, int64_t rows, int64_t cols, int64_t batches = 1);

  /// What is allocated while it lives is free again afterwards.
  class Scope {
   public:
    explicit Scope(Context& context) : context_(context), allocated_(context.allocated_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { context_.allocated_ = allocated_; }

   private:
    Context& context_;
    size_t allocated_;
  };

  /// For a kernel whose clusters loop over its jobs. It may get fewer than one for each.
  template <class Params>
  void launch(const JitKernel& kernel, Params params, int64_t jobs) {
    params.enable_pdl = max_sms() == 0;
    if (ok() && jobs > 0) status_ = try_launch(kernel, jobs, &params);
  }
  template <class Params>
  void launch(const JitKernel& kernel, const Params& params) {
    launch(kernel, params, params.jobs());
  }

  // For a step that makes its own launches on device(), once both have succeeded and unless this plans().
  Status load(const JitKernel& kernel, const Kernel*& loaded);
  Status take_scratch(size_t bytes, char*& data);
  [[nodiscard]] Device& device() const { return platform_->device(); }

  /// Waits for the steps so far, and copies. While planning it leaves `to` as it is.
  void fetch(void* to, const void* from, size_t bytes);

  /// The steps of `look_ahead()` go to a second stream of high priority, and run beside those of `trailing()`. All
  /// come after the earlier steps, and before the later ones.
  template <class LookAhead, class Trailing>
  void overlap(LookAhead look_ahead, Trailing trailing) {
    const Scope scope(*this);
    fork();
    look_ahead();
    lane_ = Lane::trailing;
    allocated_ = most_allocated_;  // What the look-ahead has freed is still in use.
    trailing();
    join();
  }

 private:
  enum class Lane : uint8_t { alone, look_ahead, trailing };

  Status try_launch(const JitKernel& kernel, int64_t jobs, void* params);
  void fork();
  void join();

  const Platform* platform_ = nullptr;
  Requirements* found_ = nullptr;
  const DeviceInfo& target_;
  Execution execution_;
  const WorkspaceLayout& layout_;
  char* workspace_;
  size_t allocated_ = 0;
  size_t most_allocated_ = 0;  ///< Since the last fork.
  Lane lane_ = Lane::alone;
  cudaStream_t look_ahead_ = nullptr;
  Status status_;
};

}  // namespace kukri::runtime
