// Random sizes, strides, offsets, batches and coefficients for each kernel. KUKRI_TEST_SEED picks other ones.
#include <kukri/gemm/launch.hpp>

#include "promise.hpp"
#include "runtime/ops/gemm/planner.hpp"
#include "support/dice.hpp"

namespace kukri::test {
namespace {

using gemm::Config;

void scatter(Placement& placement, bool input, Dice& dice) {
  using enum Batching;
  placement.batching = input ? dice.one_of({strided, strided, strided, backwards, pointers, zero_stride, single})
                             : dice.one_of({strided, strided, strided, backwards, pointers});
  if (dice.below(3) == 0) return;
  placement.step = dice.one_of({1, 1, 1, 1, 1, 1, -1, 2, -3, input ? 0 : 1});
  placement.padded = dice.below(2) == 0;
  placement.gap = dice.one_of({0, 0, 1, 3, 8, 64});
  placement.flipped = dice.below(6) == 0;
  placement.offset = dice.below(2) * dice.below(8);
}

class Random : public PromiseTest {
 protected:
  [[nodiscard]] PlainCall draw(const KernelChoice& kernel, Dice& dice) const {
    const Config& config = kernel.spec.config;
    const int limit = on_gpu() ? 600 : 150;
    PlainCall call = kernel.call({.m = dice.extent(config.swap ? config.tile.n : config.tile.m, limit),
                                  .n = dice.extent(config.swap ? config.tile.m : config.tile.n, limit),
                                  .k = dice.extent(config.tile.k, on_gpu() ? 1500 : 600),
                                  .batches = dice.one_of({1, 1, 2, 3})});
    scatter(call.a, true, dice);
    scatter(call.b, true, dice);
    scatter(call.d, false, dice);
    call.alpha = dice.one_of<double>({1, 1, 1, 1, -1, 0.5, -0.25, 2, 3, 0});
    call.seed = dice.below(1 << 30);
    if (!call.c) return call;
    call.beta = dice.one_of<double>({1, -2, 0.5});
    scatter(*call.c, true, dice);
    if (kernel.c == kernel.spec.d && dice.below(3) == 0) call.c.reset();
    return call;
  }

  /// The ways to split K that the planner considers for this kernel, and one more.
  [[nodiscard]] std::vector<Config> variants(const KernelChoice& kernel, const Scene& scene, Dice& dice) const {
    Config own = kernel.spec.config;
    std::vector<Config> configs;
    if (kernel.on_menu) configs = runtime::candidate_configs(scene.problem(), info, own.backend);
    std::erase_if(configs, [&](const Config& config) { return as_compiled(gemm::detail::Spec{config}).config != own; });
    if (own.backend == gemm::Backend::hopper && own.cluster.k == 1) {
      own.slices = dice.one_of({1, 1, 2, 3, 7, 256, gemm::kStreamK});
    }
    if (std::ranges::find(configs, own) == configs.end()) configs.push_back(own);
    return configs;
  }

  void exercise(const KernelChoice& kernel, int rounds, Dice dice) const {
    while (rounds > 0) {
      const PlainCall call = draw(kernel, dice);
      Scene scene(device(), call);
      // Some strides suit the other order better, and that would be another kernel.
      gemm::detail::Spec spec = gemm::detail::spec_of(scene.problem(), kernel.spec.config);
      const epilogue::Declared c = std::exchange(spec.operands, {})[0];
      if (spec != kernel.spec) continue;
      if (kernel.c && (c.role != epilogue::Role::per_element || c.order != kernel.c->order)) continue;
      --rounds;
      // Few SMs make even small problems take many waves.
      scene.options.max_sms = dice.one_of({0, 0, 1, 2, 3, 5}) * gemm::detail::blocks_in(kernel.spec.config.cluster);
      for (const Config& config : variants(kernel, scene, dice)) {
        ASSERT_OK(scene.verify(config)) << call << runtime::initializer(config) << ", max_sms "
                                        << scene.options.max_sms;
      }
    }
  }
};
RUN_ON(Random, kGpu, kEmulator);

TEST_P(Random, CallsAreExactOnEveryKernel) {
  const std::vector<KernelChoice> list = kernels();
  for_each_in_parallel(list, [&](const KernelChoice& kernel) {
    exercise(kernel, kernel.on_menu ? 10 : 40, Dice(&kernel - list.data()));
  });
}

}  // namespace
}  // namespace kukri::test
