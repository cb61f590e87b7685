// What the tests of kukri::matmul's promises share. Compiling takes most of their time, so they keep to a few kernels.
#pragma once

#include <optional>
#include <vector>

#include "runtime/ops/gemm/matmul.hpp"
#include "scene.hpp"
#include "support/parallel.hpp"
#include "support/runtime.hpp"

namespace kukri::test {

inline constexpr gemm::Config kWhole{.tile = {64, 64, 64}};
inline constexpr gemm::Config kSliced{.tile = kWhole.tile, .slices = 3};
inline constexpr gemm::Config kStreamed{.tile = kWhole.tile, .slices = gemm::kStreamK};
inline constexpr gemm::Config kInCluster{.tile = {64, 16, 128}, .cluster = {1, 1, 4}, .swap = true};
inline constexpr gemm::Config kPredicated{.tile = {64, 64, 64}, .backend = gemm::Backend::ampere};

/// One configuration for each way by which operands come in and sums go out.
inline constexpr gemm::Config kRoutes[] = {kWhole, kSliced, kStreamed, kInCluster, kPredicated};

/// The ways to cut up K.
inline constexpr gemm::Config kSplits[] = {
    {.tile = kWhole.tile, .slices = 4}, {.tile = kWhole.tile, .slices = 8}, kStreamed, kInCluster};

/// For those, and for fill_to_cancel().
inline Size deep_and_even(bool on_gpu) { return on_gpu ? Size{16, 256, 16384} : Size{16, 72, 2048}; }

/// Ragged, and with few enough tiles that kSliced and kStreamed cut them on any device.
inline constexpr Size kDeep{37, 75, 523};

/// The types and orders of a PlainCall that names none.
inline constexpr gemm::detail::Spec kUsual{.b = {DataType::bf16, Order::column_major}};

/// With no gaps between the lines.
inline PlainCall packed_call(Size size, DataType type) {
  return {size,
          {.type = type, .padded = false},
          {.type = type, .order = Order::column_major, .padded = false},
          {.type = type, .padded = false}};
}

/// Repacks A, B and C.
inline constexpr PlainCall kRepacked{.size = kDeep,
                                     .a = {.offset = 1},
                                     .b = {.order = Order::column_major, .padded = false},
                                     .c = Placement{.step = 2},
                                     .beta = 1};

/// What one compile gives.
struct KernelChoice {
  gemm::detail::Spec spec;
  std::optional<gemm::detail::Operand> c{};
  bool on_menu = false;

  /// Aligned, with the kernel's types and orders.
  [[nodiscard]] PlainCall call(Size size) const;
};

class PromiseTest : public RuntimeTest {
 protected:
  /// The first test on a device compiles kernels() in parallel.
  void SetUp() override;

  /// Those of kRoutes with and without C, a few of other types and orders, and on a GPU the planner's whole menu.
  [[nodiscard]] std::vector<KernelChoice> kernels() const;

  [[nodiscard]] bool on_gpu() const { return GetParam() == kGpu; }

  /// Through kukri::matmul, in parallel.
  void verify_planned(const std::vector<PlainCall>& calls) const;
  void verify_on_every_route(const std::vector<PlainCall>& calls) const;

  /// The planner's best configuration for each schedule, swap, kind of cluster and way to split K.
  [[nodiscard]] std::vector<gemm::Config> one_of_each_kind(const gemm::detail::Problem& problem) const;
};

/// Fills A and B with normal data whose products cancel in pairs. What reaches D is then the rounding errors of the
/// sums, so even a D of bf16 shows any change in their order. K is even.
void fill_to_cancel(GemmCase& test);

/// The elements on the device, in order. Poison among them is unequal to everything.
std::vector<double> elements_of(testing::Matrix& matrix);

}  // namespace kukri::test
