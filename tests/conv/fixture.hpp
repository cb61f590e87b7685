// What the tests of convolutions share. Compiling takes most of their time, so they keep to a few kernels.
#pragma once

#include <functional>
#include <vector>

#include "conv_trial.hpp"
#include "support/runtime.hpp"

namespace kukri::test {

constexpr runtime::ConvConfig implicit(const gemm::Config& config) {
  return {runtime::ConvAlgorithm::implicit, config};
}

/// The three on Hopper are one kernel.
inline constexpr runtime::ConvConfig kByTma = implicit({.tile = {64, 64, 64}});
inline constexpr runtime::ConvConfig kByTmaSliced = implicit({.tile = {64, 64, 64}, .slices = 3});
inline constexpr runtime::ConvConfig kByTmaStreamed = implicit({.tile = {64, 64, 64}, .slices = gemm::kStreamK});
inline constexpr runtime::ConvConfig kByThreads = implicit({.tile = {64, 64, 64}, .backend = gemm::Backend::ampere});
inline constexpr runtime::ConvConfig kDirect{runtime::ConvAlgorithm::direct};

/// Few tiles and a deep sum in every pass, so that slices cut them on any device.
inline constexpr ConvShape kDeepShape{.images = 3, .size = {7, 9}, .channels = 40, .filters = 40};

/// Normal data whose products cancel: the second half of the sum undoes the first. What reaches d is then the rounding
/// errors, so even bf16 shows any change in their order. The channels, the filters and the images are even in number.
void fill_to_cancel(ConvTrial& trial);

/// Spoils some elements of an input. Only the results that the reference takes from them may be other than finite.
void expect_contained(ConvTrial& trial, testing::GuardedTensor& input,
                      const std::function<bool(int64_t, int64_t, int64_t)>& bad);

class ConvTest : public RuntimeTest {
 public:
  using Calls = std::vector<ConvCall>;

  /// Each call in each pass.
  static Calls in_every_pass(const Calls& calls);
  /// Each call with one plan for each way by which operands come in, and when exhaustive with the planner's too.
  static Calls on_every_route(const Calls& calls);
  static Calls everywhere(const Calls& calls) { return on_every_route(in_every_pass(calls)); }

 protected:
  [[nodiscard]] bool on_gpu() const { return GetParam() == kGpu; }
  /// Whether to compile every kernel that a test could use. KUKRI_TEST_EVERYTHING asks for it, on either device.
  [[nodiscard]] static bool exhaustive() { return tests_everything(); }
  /// Whether to afford many calls, and most of those kernels.
  [[nodiscard]] bool thorough() const { return on_gpu() || exhaustive(); }

  /// All when thorough, and otherwise a random one in `share`, which KUKRI_TEST_SEED changes.
  [[nodiscard]] Calls thinned(Calls calls, int share) const;

  /// Makes a trial of each call and hands it to `test`, on all cores.
  void for_each_trial(const Calls& calls, const std::function<void(ConvTrial&)>& test) const;
  void verify(const Calls& calls) const;
};

}  // namespace kukri::test
