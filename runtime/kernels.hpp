// The kernels that this process has loaded. Each is compiled or read from disk once, when it is first needed.
#pragma once

#include <span>
#include <string>

#include <kukri/epilogue/terms.hpp>
#include <kukri/gemm/spec.hpp>
#include <kukri/host/device.hpp>
#include <kukri/host/status.hpp>

#include "runtime/leaf.hpp"
#include "runtime/platform.hpp"

namespace kukri::runtime {

enum class Job : uint8_t { gemm, slice_sum, repack, relayout, expand, zero_rows, rearrange, list, direct, leaf };

/// One instantiation of a kernel. What its job does not depend on is left at the default.
struct Instance {
  gemm::detail::Spec spec{};
  epilogue::Terms terms{};
  DataType formula_type = DataType::f32;
  std::string expression{};  ///< From expression_source().
  Job job = Job::gemm;
  Leaf leaf{};

  bool operator==(const Instance&) const = default;
};

Source source_of(const Instance& instance);

/// For people, such as `the kernel {.tile = {64, 64, 64}} for A bf16:row, B bf16:column, D bf16:row`.
std::string description(const Instance& instance);

/// Goes through the cache on disk, and does not need the device. A failure names the kernel.
Status compile_kernel(const Platform& platform, const Instance& instance, int capability, Compiled& compiled);

/// `kernel` stays valid until the process ends. Threads that want different kernels do not wait for each other,
/// and finding one that is loaded takes no lock.
Status find_kernel(const Platform& platform, const Instance& instance, int capability, const Kernel*& kernel);

/// Compiles on all cores, and makes each kernel ready to launch on the calling thread's device.
Status load_kernels(const Platform& platform, std::span<const Instance> instances, int capability);

}  // namespace kukri::runtime
