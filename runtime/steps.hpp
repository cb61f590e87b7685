// The launches of a blocked algorithm. It is written once and gone through twice: first to learn its kernels and its
// workspace, so that whatever can fail does so before anything is overwritten, and then to launch them.
#pragma once

#include <array>
#include <vector>

#include <kukri/gemm/problem.hpp>

#include "runtime/kernels.hpp"

namespace kukri::runtime {

/// The parts of a workspace: the algorithm's own matrices, and what the products of each stream need.
struct Areas {
  static constexpr size_t kAlignment = 256;

  size_t matrices = 0;
  std::array<size_t, 2> products{};

  [[nodiscard]] size_t bytes() const {
    const size_t sum = matrices + products[0] + products[1];
    return sum == 0 ? 0 : sum + kAlignment;
  }
};

/// After a failure it does nothing more, and finish() returns that.
class Steps {
 public:
  /// Only plans.
  Steps(const DeviceInfo& target, const Options& options);
  /// Launches, with a workspace for the areas that planning found.
  Steps(const Platform& platform, const DeviceInfo& target, const Options& options, const Areas& areas,
        char* workspace);
  Steps(const Steps&) = delete;
  Steps& operator=(const Steps&) = delete;
  ~Steps();

  [[nodiscard]] bool plans() const { return platform_ == nullptr; }
  [[nodiscard]] bool ok() const { return status_.ok(); }
  [[nodiscard]] const DeviceInfo& target() const { return target_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const std::vector<Instance>& kernels() const { return kernels_; }
  [[nodiscard]] const Areas& areas() const { return areas_; }

  /// A column-major batch in the workspace.
  AnyView take(DataType type, int64_t rows, int64_t cols, int64_t batches = 1);

  /// What is taken while it lives is free again afterwards.
  class Loan {
   public:
    explicit Loan(Steps& steps) : steps_(steps), taken_(steps.taken_) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { steps_.taken_ = taken_; }

   private:
    Steps& steps_;
    size_t taken_;
  };

  /// Of the problem's options only the terms and the precision count.
  void gemm(gemm::detail::Problem problem);

  template <class Params>
  void launch(const Leaf& leaf, Params params) {
    params.invites_next = options_.max_sms == 0;
    launch(leaf, params.jobs(), &params);
  }

  /// Waits for the steps so far, and copies. While planning it leaves `to` as it is.
  void fetch(void* to, const void* from, size_t bytes);

  /// The steps of `urgent()` go to a second stream, whose blocks go first, and run beside those of `bulk()`. All come
  /// after the earlier steps, and before the later ones.
  template <class Urgent, class Bulk>
  void overlap(Urgent urgent, Bulk bulk) {
    const Loan loan(*this);
    fork();
    urgent();
    lane_ = Lane::bulk;
    taken_ = most_taken_;  // What the urgent steps have given back is still in use.
    bulk();
    join();
  }

  Status finish() { return std::move(status_); }

 private:
  enum class Lane : uint8_t { alone, urgent, bulk };

  void launch(const Leaf& leaf, int64_t jobs, void* params);
  void fork();
  void join();
  Status try_gemm(gemm::detail::Problem& problem);
  [[nodiscard]] cudaStream_t stream() const { return lane_ == Lane::urgent ? urgent_ : options_.stream; }

  const Platform* platform_ = nullptr;
  const DeviceInfo& target_;
  const Options& options_;
  Areas areas_;
  char* workspace_;
  size_t taken_ = 0;
  size_t most_taken_ = 0;  ///< Since the last fork.
  std::vector<Instance> kernels_;
  Lane lane_ = Lane::alone;
  cudaStream_t urgent_ = nullptr;
  Status status_;
};

}  // namespace kukri::runtime
