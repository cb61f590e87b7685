// Seeded random convolutions against the reference. KUKRI_TEST_SEED gives others.
#include "fixture.hpp"
#include "support/dice.hpp"

namespace kukri::test {
namespace {

using enum DataType;
using gemm::Backend;

struct Axis {
  int64_t size, taps, stride, padding, after, dilation;
};

/// `wild` allows strides, padding and dilation beyond what TMA can express.
Axis random_axis(Dice& dice, int dimensions, bool wild) {
  const int reach = std::array{90, 13, 5}[dimensions - 1];
  Axis axis{0,
            dice.one_of({1, 2, 3, 3, dimensions == 3 ? 3 : 7}),
            dice.one_of({1, 1, 1, 2, 2, 3, 8}),
            dice.below(4),
            0,
            dice.one_of({1, 1, 1, 2, 3})};
  axis.after = dice.below(2) == 0 ? axis.padding : dice.below(4);
  if (wild && dice.below(2) == 0) axis.stride = 9 + dice.below(4);
  if (wild && dice.below(2) == 0) {
    // TMA's corners have 16, 8 and 5 bits. The padding spares x from being as long as the filter.
    axis.taps = 2;
    axis.dilation = std::array{1 << 15, 1 << 7, 1 << 4}[dimensions - 1] - 2 + dice.below(5);
    (dice.below(2) == 0 ? axis.padding : axis.after) = axis.dilation - dice.below(2);
  }
  const int64_t least = ((axis.taps - 1) * axis.dilation) + 1 - axis.padding - axis.after;
  axis.size = std::max<int64_t>(least, 1) + dice.below(reach * static_cast<int>(std::min<int64_t>(axis.stride, 2)));
  return axis;
}

ConvShape random_shape(Dice& dice, bool wild) {
  const int dimensions = 1 + dice.below(3);
  Axis axes[3] = {};
  for (int i = 0; i < dimensions; ++i) axes[i] = random_axis(dice, dimensions, wild);
  const auto all = [&](int64_t Axis::* field) {
    const int64_t values[] = {axes[0].*field, axes[1].*field, axes[2].*field};
    return PerAxis::of(values, dimensions);
  };
  const int groups = dice.one_of({1, 1, 1, 2, 3, 5 + dice.below(40)});
  const auto channels = [&] {
    if (groups > 3) return dice.one_of({1, 1, 1, 2, 4});
    return dice.below(2) == 0 ? 8 * (1 + dice.below(25 / groups)) : std::max(dice.extent(64, 192 / groups), 1);
  };
  return {
      1 + dice.below(4), all(&Axis::size),
      channels(),        channels(),
      all(&Axis::taps),  {all(&Axis::stride), all(&Axis::padding), all(&Axis::after), all(&Axis::dilation), groups}};
}

/// In multiplications, as a kernel pads them.
double cost_of(const ConvShape& shape) {
  double cost =
      1.0 * shape.images * shape.convolution.groups * std::max(shape.channels, 32) * std::max(shape.filters, 32);
  for (int axis = 0; axis < shape.size.count(); ++axis) {
    cost *= 1.0 * shape.taps[axis] * shape.convolution.output_size(axis, shape.size[axis], shape.taps[axis]);
  }
  return cost;
}

class ConvRandom : public ConvTest {
 protected:
  /// TMA has limits, and the phases of a strided data gradient cannot be sliced. Any other refusal is a failure.
  [[nodiscard]] bool beyond_its_plan(const ConvCall& call) const {
    if (!call.plan) return false;
    runtime::Requirements needs;
    const Status status = runtime::find_requirements<runtime::Convolve>(call.outline(), *call.plan, info, needs);
    return refused(status, StatusCode::unsupported, "Backend::hopper takes up to") ||
           refused(status, StatusCode::unsupported, "a data gradient with a stride needs 1");
  }

  /// Copies of each call with random shapes and storage.
  [[nodiscard]] Calls vary(const Calls& kinds, int each, uint64_t stream) const {
    Dice dice(stream);
    const auto storage = [&] {
      using enum Storage;
      return dice.one_of({packed, packed, packed, packed, first, first, spaced, sliced});
    };
    Calls calls;
    for (int round = 0; round < each; ++round) {
      for (ConvCall call : kinds) {
        do {
          call.shape = random_shape(dice, round % 3 == 2);
        } while (cost_of(call.shape) > (thorough() ? 4e7 : 5e6) || beyond_its_plan(call));
        call.a = storage();
        call.b = storage();
        call.d = storage();
        call.seed = calls.size();
        calls.push_back(call);
      }
    }
    return calls;
  }
};
RUN_ON(ConvRandom, kGpu, kEmulator);

TEST_P(ConvRandom, OnThePlannersPlan) { verify(vary(in_every_pass({{}}), thorough() ? 40 : 2, 1)); }

/// Groups that the strip kernel takes, with wider filters than the others have.
TEST_P(ConvRandom, InStrips) {
  Dice dice(7);
  Calls calls = vary(in_every_pass({{.plan = kDirect}}), thorough() ? 100 : 10, 8);
  for (ConvCall& call : calls) {
    ConvShape& shape = call.shape;
    if (dice.below(3) == 0) {
      const int taps = dice.one_of({4, 5, 7, 9, 16});
      shape = {2,
               {1 + dice.below(9), 1 + dice.below(40)},
               1,
               1,
               {dice.one_of({1, 3}), taps},
               {dice.one_of({1, 1, 2, 4}), {1, taps - 1}, {1, dice.below(taps)}}};
    }
    shape.channels = dice.one_of({1, 1, 1, 2, 4, 8});
    shape.filters = shape.channels < 4 ? shape.channels : dice.one_of({4, 12});
    shape.convolution.groups = shape.channels < 4 ? dice.one_of({4, 8, 24, 68}) : dice.one_of({1, 2, 5});
    if (dice.below(8) == 0) call.input = call.output = DataType::f32;
  }
  verify(calls);
}

/// Depthwise, with channels first.
TEST_P(ConvRandom, InPlanes) {
  Dice dice(9);
  Calls calls = vary(in_every_pass({{.plan = kDirect}}), thorough() ? 40 : 5, 10);
  for (ConvCall& call : calls) {
    call.shape.channels = call.shape.filters = 1;
    call.shape.convolution.groups = 1 + dice.below(12);
    call.a = Storage::first;
    call.b = dice.one_of({Storage::first, Storage::first, Storage::packed, Storage::mirrored});
    call.d = dice.one_of({Storage::first, Storage::first, Storage::packed, Storage::ragged});
    if (dice.below(4) == 0) call.input = call.output = DataType::f32;
    if (dice.below(4) == 0) call.terms = {.scales = true, .bias = Covers::column};
  }
  verify(calls);
}

TEST_P(ConvRandom, OnEveryRoute) {
  Calls kinds = in_every_pass(
      {{.plan = kByTma}, {.plan = kByTmaSliced}, {.plan = kByTmaStreamed}, {.plan = kDirect}, {.plan = kByThreads}});
  kinds.emplace_back(kinds.back()).plan->kernel.slices = 3;
  verify(vary(kinds, thorough() ? 45 : 6, 2));
}

TEST_P(ConvRandom, OnOtherBackEndsClustersAndTypes) {
  constexpr auto kPingpong = gemm::Schedule::pingpong;
  const Calls kinds{
      {.plan = implicit({.tile = {128, 64, 64}, .cluster = {2, 1}}), .input = f16},
      {.plan = implicit({.tile = {64, 64, 32}, .precision = Precision::tf32}), .input = f32},
      {.plan = implicit({.tile = {128, 128, 32}, .cluster = {1, 2}, .schedule = kPingpong}), .output = f32},
      {.plan = implicit({.tile = {64, 64, 64}, .cluster = {1, 1, 4}})},
      {.plan = implicit({.tile = {64, 64, 32}, .backend = Backend::volta}), .input = f16},
      {.plan = implicit({.tile = {64, 64, 16}, .backend = Backend::cuda_cores}), .input = f32},
      {.plan = implicit({.tile = {64, 64, 32}, .backend = Backend::ampere, .precision = Precision::tf32}),
       .input = f32,
       .output = f16},
      {.plan = implicit({.tile = {64, 64, 32}, .backend = Backend::ampere, .precision = Precision::f32x3}),
       .input = f32},
  };
  // Most have one pass each, which KUKRI_TEST_SEED changes. Hopper lays out tf32 in its own way for every pass.
  Calls chosen;
  size_t turn = Dice(4).below(3);
  for (const ConvCall& kind : kinds) {
    const bool special = kind.input == f32 && kind.plan->kernel.backend == Backend::hopper;
    for (const ConvCall& call : in_every_pass({kind})) {
      if (call.pass == kPasses[turn % 3] || exhaustive() || (special && thorough())) chosen.push_back(call);
    }
    ++turn;
  }
  verify(vary(chosen, thorough() ? 12 : 1, 3));
}

using ConvCandidates = ConvTest;
RUN_ON(ConvCandidates, kGpu, kEmulator);

TEST_P(ConvCandidates, AllGiveTheResult) {
  if (!thorough()) GTEST_SKIP() << "KUKRI_TEST_EVERYTHING is not set";
  Calls calls;
  for (const ConvCall& call :
       in_every_pass({{.shape = {3, {13, 11}, 136, 264, {2, 3}, {.stride = {1, 2}, .padding = 1}}}})) {
    const std::vector<runtime::ConvConfig> plans = runtime::Convolve::candidates(call.outline(), info);
    EXPECT_GT(plans.size(), 1U) << call;
    for (const runtime::ConvConfig& plan : plans) calls.emplace_back(call).plan = plan;
  }
  verify(calls);
}

}  // namespace
}  // namespace kukri::test
