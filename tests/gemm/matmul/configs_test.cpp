// The kernel under every kind of configuration, on ragged sizes.
#include <set>
#include <utility>

#include "pairwise.hpp"
#include "runtime/ops/gemm/candidates.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "support/gemm_case.hpp"
#include "support/parallel.hpp"
#include "support/runtime.hpp"

namespace kukri::test {
namespace {

using gemm::Config;
using gemm::Schedule;
using gemm::detail::Spec;
using pairwise::kOrders;
using pairwise::kSchedules;

class Configs : public RuntimeTest {
 protected:
  /// Each size is one launch of each kernel, on matrices with gaps between their rows.
  void check(const std::vector<Spec>& specs) {
    for_each_in_parallel(specs, [&](const Spec& spec) {
      for (const Size size : sizes(spec.config)) {
        GemmCase test(device(), spec, size);
        ASSERT_OK(test.verify([&] { return runtime::run<runtime::Matmul>(test.problem(), spec.config); }))
            << size << " with " << runtime::initializer(spec);
      }
    });
  }

 private:
  /// The last has enough batches to make every block go round its loop, with more steps than stages in all.
  [[nodiscard]] std::vector<Size> sizes(const Config& config) const {
    const auto [m, n, k] = config.tile;
    std::vector<Size> list{{1, 1, 1}, {16, 13, 16}, {9, 24, 0, 2}};
    if (GetParam() == kGpu) {
      list.insert(list.end(), {{(2 * m) + 9, (2 * n) + 5, 600}, {24, 40, (2 * k) + 3, (3 * info.sm_count) + 1}});
    } else {
      const int clusters = info.sm_count / (config.cluster.m * config.cluster.n * config.cluster.k);
      list.insert(list.end(), {{(2 * m) + 9, (2 * n) + 5, k + 3}, {24, 40, (3 * k) + 3, (3 * clusters) + 1}});
    }
    return list;
  }
};
RUN_ON(Configs, kGpu);

using PairwiseConfigs = Configs;
RUN_ON(PairwiseConfigs, kGpu, kEmulator);

TEST(PairwiseTable, HoldsEveryPairOfChoices) {
  for (size_t first = 0; first < pairwise::kChoices.size(); ++first) {
    for (size_t second = 0; second < first; ++second) {
      std::set<std::pair<size_t, size_t>> pairs;
      for (const pairwise::Row& row : pairwise::kRows) {
        ASSERT_LT(row[first], pairwise::kChoices[first]);
        ASSERT_LT(row[second], pairwise::kChoices[second]);
        pairs.emplace(row[first], row[second]);
      }
      EXPECT_EQ(pairs.size(), pairwise::kChoices[first] * pairwise::kChoices[second])
          << "columns " << second << " and " << first;
    }
  }
}

TEST_P(PairwiseConfigs, EveryPairOfChoicesAndTheLargestTiles) {
  std::vector<Spec> specs{{.config = {.tile = {128, 256, 64}, .cluster = {2, 1}}, .b = {DataType::bf16, kOrders[1]}},
                          {.config = {.tile = {256, 208, 64}, .stages = 2}}};
  for (const pairwise::Row& row : pairwise::kRows) specs.push_back(pairwise::spec_of(row));
  check(specs);
}

TEST_P(Configs, EveryScheduleLayoutAndType) {
  std::vector<Spec> specs;
  for (const Schedule schedule : kSchedules) {
    for (const DataType in : pairwise::kInputs) {
      for (const DataType out : pairwise::kOutputs) {
        for (int orders = 0; orders < 8; ++orders) {
          specs.push_back({{.tile = {128, 128, 64}, .cluster = {2, 1}, .schedule = schedule},
                           {in, kOrders[orders & 1]},
                           {in, kOrders[orders >> 1 & 1]},
                           {out, kOrders[orders >> 2]}});
        }
      }
    }
  }
  check(specs);
}

TEST_P(Configs, EveryTileWidth) {
  std::vector<Spec> specs;
  for (int n = 8; n <= 256; n += 8) {
    for (const Order order : kOrders) {
      specs.push_back({.config = {.tile = {128, n, 64}, .cluster = {2, 1}},
                       .b = {DataType::bf16, order},
                       .d = {n % 3 == 1 && order == Order::row_major ? DataType::f32 : DataType::bf16,
                             kOrders[(n / 16 + static_cast<int>(order)) % 2]}});
    }
  }
  check(specs);
}

TEST_P(Configs, TileHeightsDepthsClustersAndStages) {
  const Config configs[] = {
      {.tile = {64, 256, 32}, .cluster = {1, 2}},
      {.tile = {64, 8, 256}, .cluster = {8, 1}, .swap = true},
      {.tile = {64, 72, 128}, .cluster = {3, 1}, .schedule = Schedule::pingpong},
      {.tile = {128, 208, 64}, .cluster = {2, 2}, .schedule = Schedule::pingpong},
      {.tile = {128, 64, 64}, .cluster = {1, 4}, .stages = 2, .swap = true},
      {.tile = {192, 136, 32}, .stages = 3, .schedule = Schedule::pingpong},
      {.tile = {192, 192, 64}, .cluster = {1, 3}},
      {.tile = {192, 96, 128}},
      {.tile = {256, 208, 64}, .cluster = {2, 1}, .swap = true},
      {.tile = {256, 104, 32}, .cluster = {2, 4}, .schedule = Schedule::pingpong},
  };
  std::vector<Spec> specs;
  for (const Config& config : configs) {
    for (const Order order : kOrders) {
      specs.push_back({config, {DataType::f16, order}, {DataType::f16, transposed(order)}, {DataType::f16, order}});
    }
  }
  check(specs);
}

TEST_P(PairwiseConfigs, SlicesOfKInAClusterAndInTheWorkspace) {
  const gemm::detail::Operand by_columns{DataType::bf16, Order::column_major};
  std::vector<Spec> specs{
      {.config = {.tile = {64, 8, 128}, .cluster = {1, 1, 4}, .swap = true}, .b = by_columns},
      {.config = {.tile = {128, 40, 32}, .cluster = {1, 1, 3}}, .d = {DataType::f32, Order::column_major}},
      {.config = {.tile = {256, 72, 32}, .cluster = {1, 1, 2}}},
      {.config = {.tile = {192, 16, 64}, .cluster = {1, 1, 5}}},  // The last block finishes no warp's sums.
  };
  // These kernels are those of the pairwise table, so they cost no more compiles.
  for (const size_t row : {1, 4, 10}) {
    for (const int slices : {gemm::kStreamK, 2, 7}) {
      specs.push_back(pairwise::spec_of(pairwise::kRows[row]));
      specs.back().config.slices = slices;
    }
  }
  check(specs);
}

TEST_P(PairwiseConfigs, UnalignedOperandsAndOutputs) {
  using enum DataType;
  constexpr Order kColumns = Order::column_major;
  const std::vector<Spec> specs{
      {{.tile = {64, 40, 32}, .stages = 3, .unaligned = true}, {bf16}, {bf16, kColumns}, {bf16}},
      {{.tile = {128, 256, 64}, .unaligned = true}, {f16, kColumns}, {f16}, {f16}},
      {{.tile = {64, 24, 128}, .swap = true, .slices = 2, .unaligned = true}, {bf16}, {bf16, kColumns}, {bf16}},
      {{.tile = {64, 136, 32}, .schedule = Schedule::pingpong, .unaligned = true}, {bf16}, {bf16}, {f32}},
      {{.tile = {128, 176, 64}}, {bf16}, {bf16, kColumns}, {bf16}},
      {{.tile = {128, 128, 64}}, {bf16}, {bf16, kColumns}, {f32}},
  };
  for_each_in_parallel(specs, [&](const Spec& spec) {
    const auto [m, n, k] = spec.config.tile;
    // With a gap of 0 TMA reaches a matrix, with 2 cp.async does, and with 1 neither.
    for (const auto [of_a, of_b, of_d] : {std::array{1, 1, 1}, {2, 2, 2}, {0, 2, 3}, {1, 0, 0}}) {
      for (const Size size : {Size{1, 1, 1},
                              {9, 24, 0, 2},
                              {m + 9, n + 69, (2 * k) + 3},
                              {m + 2, n + 80, 2 * k},
                              {18, 134, k + 2, info.sm_count + 1}}) {
        GemmCase test(device(), padded(spec.a, size.m, size.k, size.batches, of_a),
                      padded(spec.b, size.k, size.n, size.batches, of_b),
                      padded(spec.d, size.m, size.n, size.batches, of_d));
        ASSERT_OK(test.verify([&] { return runtime::run<runtime::Matmul>(test.problem(), spec.config); }))
            << size << " with gaps " << of_a << of_b << of_d << " and " << runtime::initializer(spec);
      }
    }
  });
}

/// Each order of A and B, with D's order and type and the swap taking turns. `tiles` are taken in turn too.
std::vector<Spec> multistage_specs(gemm::Backend backend, const std::vector<gemm::Extent>& tiles) {
  std::vector<Spec> specs;
  for (size_t turn = 0; turn < std::max<size_t>(4, tiles.size()); ++turn) {
    DataType in = backend == gemm::Backend::cuda_cores ? DataType::f32 : DataType::f16;
    if (backend == gemm::Backend::ampere && turn % 2 == 1) in = DataType::bf16;
    // The swap would turn the two mixed orders into themselves, and the others into each other.
    specs.push_back({{.tile = tiles[turn % tiles.size()], .swap = turn % 4 == 1, .backend = backend},
                     {in, kOrders[turn & 1]},
                     {in, kOrders[turn >> 1 & 1]},
                     {pairwise::kOutputs[turn % 3], kOrders[turn % 4 == 1 || turn % 4 == 3 ? 1 : 0]}});
  }
  return specs;
}

TEST_P(PairwiseConfigs, Ampere) {
  check(multistage_specs(gemm::Backend::ampere, {{128, 256, 64}, {64, 128, 32}, {128, 64, 64}, {64, 64, 32}}));
}
TEST_P(PairwiseConfigs, Volta) { check(multistage_specs(gemm::Backend::volta, {{128, 128, 32}, {64, 64, 32}})); }
TEST_P(PairwiseConfigs, CudaCores) {
  check(multistage_specs(gemm::Backend::cuda_cores, {{128, 128, 16}, {64, 128, 8}, {256, 64, 8}, {64, 64, 16}}));
}
TEST_P(PairwiseConfigs, Half2) {
  check(multistage_specs(gemm::Backend::half2, {{64, 64, 32}, {64, 128, 32}, {128, 128, 32}}));
}

TEST_P(PairwiseConfigs, PortableKernelsOfOtherTypes) {
  using enum DataType;
  using enum gemm::Backend;
  constexpr Order kColumns = Order::column_major;
  check({
      {{.tile = {64, 128, 64}, .backend = ampere}, {s8}, {s8, kColumns}, {s32}},
      {{.tile = {64, 128, 64}, .backend = ampere}, {s8, kColumns}, {s8}, {s32}},
      {{.tile = {64, 64, 32}, .backend = ampere, .precision = Precision::tf32}, {f32}, {f32}, {f32}},
      {{.tile = {64, 64, 32}, .backend = ampere, .precision = Precision::f32x3},
       {f32, kColumns},
       {f32, kColumns},
       {f32}},
      {{.tile = {128, 96, 16}, .backend = ampere}, {f64}, {f64}, {f64}},
      {{.tile = {64, 64, 8}, .backend = ampere}, {c128, kColumns}, {c128, kColumns}, {c128}},
      {{.tile = {64, 64, 4}, .backend = cuda_cores}, {c64}, {c64}, {c64}},
  });
}

TEST_P(Configs, EveryKernelOfThePlanner) {
  using enum gemm::Backend;
  std::vector<Spec> specs;
  for (const gemm::Backend backend : {hopper, ampere, volta, cuda_cores, half2}) {
    const DataType type = backend == cuda_cores ? DataType::f32 : backend == hopper ? DataType::bf16 : DataType::f16;
    for (const Config& config : runtime::candidate_kernels(backend))
      specs.push_back({config, {type}, {type, Order::column_major}, {type}});
  }
  for (const DataType type : {DataType::s8, DataType::f32, DataType::f64, DataType::c64, DataType::c128}) {
    for (Config config : runtime::candidate_kernels(type == DataType::c64 ? cuda_cores : ampere, type)) {
      if (type == DataType::f32) config.precision = Precision::tf32;
      specs.push_back({config, {type}, {type, Order::column_major}, {sum_type(type)}});
    }
  }
  check(specs);
}

}  // namespace
}  // namespace kukri::test
