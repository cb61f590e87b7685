// Any stride, any array of pointers, and offsets that need 64 bits.
#include <kukri/runtime.hpp>

#include "promise.hpp"
#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::test {
namespace {

using testing::Buffer;
using testing::Matrix;

/// The four operands of a PlainCall, for tests that change one at a time.
std::vector<Placement*> placements_of(PlainCall& call) { return {&call.a, &call.b, &*call.c, &call.d}; }

class Addressing : public PromiseTest {
 protected:
  /// Fills `count` elements with the first `period` at `pattern`, over and over, without leaving the device.
  void repeat(const void* pattern, int64_t period, bfloat16_t* to, int64_t count) const {
    ASSERT_OK(device().copy(to, pattern, std::min(period, count) * sizeof *to));
    for (int64_t done = period; done < count; done *= 2) {
      ASSERT_OK(device().copy(to + done, to, std::min(done, count - done) * sizeof *to));
    }
  }
};
RUN_ON(Addressing, kGpu, kEmulator);

TEST_P(Addressing, NegativeZeroAndLongStrides) {
  std::vector<PlainCall> calls;
  for (size_t operand = 0; operand < 4; ++operand) {
    for (const int step : {1, -1, 3, -2, 0}) {
      if (step == 0 && operand == 3) continue;
      PlainCall& call = calls.emplace_back(PlainCall{.size = {21, 35, 139, 2}, .c = Placement{}, .beta = -2});
      Placement& changed = *placements_of(call)[operand];
      changed.step = step;
      changed.flipped = step == 1 || step == -2;
      if (step < 0) changed.batching = Batching::backwards;
    }
  }
  calls.push_back({.size = {21, 35, 139, 2}, .d = {.step = -2, .flipped = true}, .beta = 1});
  verify_on_every_route(calls);
}

TEST_P(Addressing, ArraysOfPointersAtMixedAlignments) {
  std::vector<PlainCall> calls;
  for (size_t operand = 0; operand < 4; ++operand) {
    PlainCall& call = calls.emplace_back(PlainCall{.size = {21, 35, 139, 9}, .c = Placement{}, .beta = -2});
    placements_of(call)[operand]->batching = Batching::pointers;
  }
  for (const Size size : {Size{64, 64, 136, 9}, Size{21, 35, 139, 1}}) {
    PlainCall& call = calls.emplace_back(PlainCall{.size = size, .c = Placement{}, .beta = 1});
    for (Placement* placement : placements_of(call)) placement->batching = Batching::pointers;
    calls.push_back(call);
    calls.back().c.reset();
    calls.back().d.offset = 3;
  }
  verify_on_every_route(calls);
}

TEST_P(Addressing, ThePlannerTakesSmallAndLargeMatricesByPointer) {
  std::vector<PlainCall> calls{{{8, 24, 40, on_gpu() ? 3001 : 11}},
                               {on_gpu() ? Size{777, 1030, 520, 9} : Size{260, 270, 72, 2}}};
  for (PlainCall& call : calls) call.a.batching = call.b.batching = call.d.batching = Batching::pointers;
  verify_planned(calls);
}

// The emulator runs the tests from here on at sizes that it can reach.

TEST_P(Addressing, BatchesThatLieGigabytesApart) {
  const int64_t stride = (int64_t{1} << (on_gpu() ? 30 : 16)) + 64;
  constexpr int64_t kElements = 64 * 64;
  const Buffer far(device(), ((2 * stride) + kElements + 1) * sizeof(bfloat16_t));
  GemmCase test(device(), kUsual, {16, 64, 64, 3});
  for (const int offset : {0, 1}) {
    gemm::detail::Problem problem = test.problem();
    problem.b = column_major(far.data<bfloat16_t>() + offset, 64, 64).batched(3, stride);
    for (int batch = 0; batch < 3; ++batch) {
      ASSERT_OK(device().copy(const_cast<void*>(problem.b.matrix(batch)), test.b.view().matrix(batch),
                              kElements * sizeof(bfloat16_t)));
    }
    for (const gemm::Config& config : {kWhole, kPredicated}) {
      test.d.reset();
      EXPECT_OK(test.verify([&] { return runtime::run<runtime::Matmul>(problem, config); }))
          << runtime::initializer(config);
    }
  }
}

TEST_P(Addressing, AnAOfMoreThanTwoToThe31Elements) {
  constexpr int kPeriod = 61;
  const int rows = on_gpu() ? 65544 : 264;
  const int depth = on_gpu() ? 32768 : 128;
  const GemmCase period(device(), kUsual, {kPeriod, 8, depth});
  testing::Reference reference = testing::reference_product(period.a, period.b, period.d);
  reference.resize(size_t{8} * rows);
  for (size_t i = size_t{8} * kPeriod; i < reference.size(); ++i) reference[i] = reference[i - (size_t{8} * kPeriod)];

  const Buffer memory(device(), ((int64_t{rows} * depth) + 1) * sizeof(bfloat16_t));
  for (const int offset : {0, 1}) {
    const auto a = row_major(memory.data<bfloat16_t>() + offset, rows, depth);
    repeat(period.a.view().data, int64_t{kPeriod} * depth, a.data, a.rows * a.cols);
    Matrix d(device(), {DataType::bf16, rows, 8});
    ASSERT_OK(matmul(a, period.b.view(), d.view()));
    EXPECT_OK(testing::check_exact(d, reference)) << "offset " << offset;
    d.reset();
    ASSERT_OK(runtime::run<runtime::Matmul>({a, period.b.view(), d.view(), {}}, kPredicated));
    EXPECT_OK(testing::check_exact(d, reference)) << "offset " << offset << " without TMA";
  }
}

/// A vector as long as an extent may be, whose elements repeat, and room for two more.
class LongestExtent : public Addressing {
 protected:
  static constexpr int64_t kPeriod = 1021;
  static constexpr int64_t kWindow = 2048;
  static constexpr int kSamples = 32;

  static bfloat16_t element(int64_t index, float times = 1) {
    return __float2bfloat16(times * static_cast<float>(1 + ((index % kPeriod) * (index % kPeriod) % kPeriod % 4)));
  }

  [[nodiscard]] int64_t extent() const { return on_gpu() ? kMaxExtent : 4099; }
  /// From the first element to the last of those at which a window fits.
  [[nodiscard]] int64_t sample(int i, int64_t window) const { return (extent() - window) * i / (kSamples - 1); }

  [[nodiscard]] Buffer filled(const std::vector<bfloat16_t>& pattern) const {
    const int64_t count = extent() + kWindow;
    Buffer buffer(device(), count * sizeof(bfloat16_t));
    repeat(pattern.data(), static_cast<int64_t>(pattern.size()), buffer.data<bfloat16_t>(), count);
    return buffer;
  }
  [[nodiscard]] Buffer vector() const {
    std::vector<bfloat16_t> pattern(kPeriod);
    for (int64_t i = 0; i < kPeriod; ++i) pattern[i] = element(i);
    return filled(pattern);
  }

  /// Samples of `d` are three times the vector, and what follows it is still -1.
  void expect_tripled(const bfloat16_t* d) const {
    std::vector<bfloat16_t> window(2 * kWindow);
    for (int i = 0; i < kSamples; ++i) {
      const int64_t first = sample(i, kWindow);
      ASSERT_OK(device().copy(window.data(), d + first, window.size() * sizeof *d));
      for (int64_t at = first; at < first + (2 * kWindow); ++at) {
        ASSERT_EQ(__bfloat162float(window[at - first]), at < extent() ? __bfloat162float(element(at, 3)) : -1) << at;
      }
    }
  }
};
RUN_ON(LongestExtent, kGpu, kEmulator);

TEST_P(LongestExtent, AsMAndAsN) {
  const Buffer x = vector();
  const DeviceVector<bfloat16_t> three(device(), 1, __float2bfloat16(3));
  const Buffer outputs[] = {filled({__float2bfloat16(-1)}), filled({__float2bfloat16(-1)})};
  for_each_in_parallel(std::vector{0, 1}, [&](int as_n) {
    SCOPED_TRACE(as_n != 0 ? "as N" : "as M");
    auto* const d = outputs[as_n].data<bfloat16_t>();
    const auto* const data = x.data<bfloat16_t>();
    const auto scalar = row_major(three.data(), 1, 1);
    ASSERT_OK(as_n != 0 ? matmul(scalar, row_major(data, 1, extent()), row_major(d, 1, extent()))
                        : matmul(row_major(data, extent(), 1), scalar, row_major(d, extent(), 1)));
    expect_tripled(d);
  });
}

TEST_P(LongestExtent, AsK) {
  const Buffer x = vector();
  // Ones at the samples and past the end, and otherwise zeros.
  const Buffer picks = filled({__float2bfloat16(0)});
  const bfloat16_t one = __float2bfloat16(1);
  repeat(&one, 1, picks.data<bfloat16_t>() + extent(), kWindow);
  double sum = 0;
  for (int i = 0; i < kSamples; ++i) {
    ASSERT_OK(device().copy(picks.data<bfloat16_t>() + sample(i, 1), &one, sizeof one));
    sum += __bfloat162float(element(sample(i, 1)));
  }
  Matrix d(device(), {DataType::bf16, 1, 1});
  ASSERT_OK(matmul(row_major(x.data<bfloat16_t>(), 1, extent()), column_major(picks.data<bfloat16_t>(), extent(), 1),
                   d.view()));
  EXPECT_OK(testing::check_exact(d, {{sum}}));
}

}  // namespace
}  // namespace kukri::test
