#include "runtime/exec/context.hpp"

#include <algorithm>

namespace kukri::runtime {

void Requirements::add(const JitKernel& kernel) {
  if (std::ranges::count(kernels, &kernel) == 0) kernels.push_back(&kernel);
}

// Planning has an address for the workspace that is far from any real one, and from the arguments' placeholders.
Context::Context(const DeviceInfo& target, const Execution& execution, Requirements& found)
    : found_(&found),
      target_(target),
      execution_(execution),
      layout_(found.workspace),
      workspace_(reinterpret_cast<char*>(uintptr_t{1} << 57)) {}

Context::Context(const Platform& platform, const DeviceInfo& target, const Execution& execution,
                 const WorkspaceLayout& layout, char* workspace)
    : platform_(&platform), target_(target), execution_(execution), layout_(layout), workspace_(workspace) {
  if (layout.buffers > 0) workspace_ += -reinterpret_cast<uintptr_t>(workspace) % WorkspaceLayout::kAlignment;
}

Context::~Context() {
  if (look_ahead_ != nullptr) device().close_stream(look_ahead_);
}

AnyView Context::allocate(DataType type, int64_t rows, int64_t cols, int64_t batches) {
  const int64_t leading = round_up<int64_t>(rows, (rows < 128 ? 16 : 128) / size_of(type));
  const AnyView view(workspace_ + allocated_, type, {rows, cols, 1, leading, batches, leading * cols});
  allocated_ += round_up(static_cast<size_t>(leading * cols * batches) * size_of(type), WorkspaceLayout::kAlignment);
  most_allocated_ = std::max(most_allocated_, allocated_);
  if (plans()) found_->workspace.buffers = std::max(layout_.buffers, allocated_);
  return view;
}

Status Context::load(const JitKernel& kernel, const Kernel*& loaded) {
  if (!plans()) return kernel.load(*platform_, target_.capability, loaded);
  found_->add(kernel);
  return check_fits(kernel.launch, target_);
}

Status Context::take_scratch(size_t bytes, char*& data) {
  const int stream = lane_ == Lane::look_ahead ? 1 : 0;
  if (plans()) found_->workspace.scratch[stream] = std::max(layout_.scratch[stream], bytes);
  data = workspace_ + layout_.offset_of_scratch(stream);
  if (bytes <= layout_.scratch[stream]) return {};
  return Status::error(StatusCode::unsupported,
                       "the call needs more workspace than it was planned with, as after load_tuning(): call again");
}

Status Context::try_launch(const JitKernel& kernel, int64_t jobs, void* params) {
  const Kernel* loaded = nullptr;
  KUKRI_TRY(load(kernel, loaded));
  if (plans()) return {};
  const int cluster = kernel.launch.cluster;
  const int64_t clusters = std::min(jobs, (max_sms() > 0 ? max_sms() : kMaxExtent) / cluster);
  return device().launch(*loaded, static_cast<int>(clusters * cluster), &params, stream());
}

void Context::fetch(void* to, const void* from, size_t bytes) {
  if (ok() && !plans()) status_ = device().fetch(to, from, bytes, stream());
}

void Context::fork() {
  lane_ = Lane::look_ahead;
  most_allocated_ = allocated_;
  if (!ok() || plans()) return;
  if (look_ahead_ == nullptr) status_ = device().open_urgent_stream(execution_.stream, look_ahead_);
  if (ok()) status_ = device().order(execution_.stream, look_ahead_);
}

// Also after a failure, since the workspace goes back in the order of the caller's stream.
void Context::join() {
  lane_ = Lane::alone;
  if (look_ahead_ != nullptr) note(device().order(look_ahead_, execution_.stream));
}

}  // namespace kukri::runtime
