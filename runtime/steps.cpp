#include "runtime/steps.hpp"

#include <algorithm>

#include "runtime/choice.hpp"
#include "runtime/needs.hpp"

namespace kukri::runtime {

// Planning has an address for the workspace that is far from any real one, and from give_stand_ins()'s.
Steps::Steps(const DeviceInfo& target, const Options& options)
    : target_(target), options_(options), workspace_(reinterpret_cast<char*>(uintptr_t{1} << 57)) {}

Steps::Steps(const Platform& platform, const DeviceInfo& target, const Options& options, const Areas& areas,
             char* workspace)
    : platform_(&platform),
      target_(target),
      options_(options),
      areas_(areas),
      workspace_(workspace + (-reinterpret_cast<uintptr_t>(workspace) % Areas::kAlignment)) {}

Steps::~Steps() {
  if (urgent_ != nullptr) platform_->device().close_stream(urgent_);
}

AnyView Steps::take(DataType type, int64_t rows, int64_t cols, int64_t batches) {
  const int64_t leading = round_up<int64_t>(rows, (rows < 128 ? 16 : 128) / size_of(type));
  const AnyView view(workspace_ + taken_, type, {rows, cols, 1, leading, batches, leading * cols});
  taken_ += round_up(static_cast<size_t>(leading * cols * batches) * size_of(type), Areas::kAlignment);
  most_taken_ = std::max(most_taken_, taken_);
  if (plans()) areas_.matrices = std::max(areas_.matrices, taken_);
  return view;
}

void Steps::gemm(gemm::detail::Problem problem) {
  if (ok() && !problem.empty()) status_ = try_gemm(problem);
}

Status Steps::try_gemm(gemm::detail::Problem& problem) {
  const bool urgent = lane_ == Lane::urgent;
  size_t& bytes = areas_.products[urgent ? 1 : 0];
  problem.duty.yields = lane_ == Lane::bulk;
  problem.options.max_sms = options_.max_sms;
  problem.options.stream = stream();
  gemm::Config config;
  KUKRI_TRY(find_config(problem, target_, config));
  if (plans()) {
    Needs needs;
    KUKRI_TRY(find_needs(problem, config, target_, needs));
    for (const Instance& kernel : needs.kernels) add_once(kernels_, kernel);
    bytes = std::max(bytes, round_up(needs.workspace_bytes, Areas::kAlignment));
    return {};
  }
  problem.options.workspace = {workspace_ + areas_.matrices + (urgent ? areas_.products[0] : 0), bytes};
  return execute_on(*platform_, target_, problem, config);
}

void Steps::launch(const Leaf& leaf, int64_t jobs, void* params) {
  if (!ok() || jobs == 0) return;
  const Instance instance{.job = Job::leaf, .leaf = leaf};
  const arch::Launch needs = leaf.launch();
  if (plans()) {
    status_ = check_fits(needs, target_);
    add_once(kernels_, instance);
    return;
  }
  const Kernel* kernel = nullptr;
  status_ = find_kernel(*platform_, instance, target_.capability, kernel);
  const int64_t clusters = std::min(jobs, (options_.max_sms > 0 ? options_.max_sms : kMaxExtent) / needs.cluster);
  if (ok())
    status_ = platform_->device().launch(*kernel, static_cast<int>(clusters * needs.cluster), &params, stream());
}

void Steps::fetch(void* to, const void* from, size_t bytes) {
  if (ok() && !plans()) status_ = platform_->device().fetch(to, from, bytes, stream());
}

void Steps::fork() {
  lane_ = Lane::urgent;
  most_taken_ = taken_;
  if (!ok() || plans()) return;
  if (urgent_ == nullptr) status_ = platform_->device().open_urgent_stream(options_.stream, urgent_);
  if (ok()) status_ = platform_->device().order(options_.stream, urgent_);
}

// Also after a failure, since the workspace goes back in the order of the caller's stream.
void Steps::join() {
  lane_ = Lane::alone;
  if (urgent_ == nullptr) return;
  Status joined = platform_->device().order(urgent_, options_.stream);
  if (ok()) status_ = std::move(joined);
}

}  // namespace kukri::runtime
