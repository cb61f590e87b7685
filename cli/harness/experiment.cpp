#include "cli/harness/experiment.hpp"

namespace kukri::cli {

double bytes_of(const testing::MatrixLayout& layout) {
  return static_cast<double>(layout.geometry().batch_stride) * static_cast<double>(layout.batch_count) *
         size_of(layout.type);
}

void* Arena::take(double bytes) {
  if (emulator_ != nullptr) return buffers_.emplace_back(*emulator_, static_cast<size_t>(bytes)).data();
  const auto offset = static_cast<uintptr_t>(std::min(bytes_, kMostBytes));
  bytes_ += aligned(bytes);
  return reinterpret_cast<void*>(base_ + offset);
}

RotatingBuffer Arena::take(const testing::MatrixLayout& layout, int copies) {
  if (emulator_ != nullptr) return {matrices_.emplace_back(*emulator_, layout).view()};
  const double stride = aligned(bytes_of(layout));
  return {{take(copies * stride), layout.type, layout.geometry()},
          copies,
          static_cast<int64_t>(std::min(stride, kMostBytes))};
}

RotatingBuffer Arena::take_output(const testing::MatrixLayout& layout, int copies) {
  const RotatingBuffer buffer = take(layout, copies);
  if (emulator_ != nullptr) output_ = &matrices_.back();
  return buffer;
}

Workspace Arena::take_workspace(double bytes) {
  return bytes > 0 ? Workspace{take(bytes), static_cast<size_t>(std::min(bytes, kMostBytes))} : Workspace{};
}

int Setup::sets_to_rotate(double bytes) const {
  if (device.emulated) return 1;
  return static_cast<int>(std::min<double>(std::ceil(kRotationBytes / std::max(bytes, 1.0)), pace.most_calls));
}

}  // namespace kukri::cli
