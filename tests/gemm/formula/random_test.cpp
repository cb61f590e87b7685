// Random sizes, strides, batches and terms. KUKRI_TEST_SEED picks other ones.
#include "calls.hpp"
#include "support/dice.hpp"

namespace kukri::test {
namespace {

using enum DataType;

void scatter(Place& place, Dice& dice) {
  place.gap = dice.one_of({0, 0, 1, 3, 16});
  place.offset = dice.one_of({0, 0, 1, 5, 16});
}

/// The same terms, of other sizes and in other places.
Call varied(Call call, Dice& dice) {
  call.size = {dice.extent(64, 280), dice.extent(16, 280), dice.extent(128, 700), dice.one_of({1, 1, 2, 3})};
  for (Place* place : call.inputs()) {
    scatter(*place, dice);
    place->shared = dice.below(4) == 0;
  }
  scatter(call.d, dice);
  if (call.pre_activation) scatter(*call.pre_activation, dice);
  if (call.config && call.config->slices != 1) call.config->slices = dice.one_of({1, 2, 7, gemm::kStreamK});
  return call;
}

/// Any real inputs with any terms.
Call invented(Dice& dice) {
  const auto place = [&](std::initializer_list<DataType> types) {
    return Place{dice.one_of(types), dice.one_of({kRows, kColumns})};
  };
  const auto any_place = [&] { return place({f16, bf16, f32, f32, e4m3, e5m2, s8, u8}); };
  const auto sometimes = [&] { return dice.below(3) == 0; };
  const auto coefficient = [&](double value) {
    return Coefficient{value, sometimes() ? std::optional(dice.one_of({f16, f32, f64})) : std::nullopt};
  };

  Call call{.name = "invented", .a = place({f16, bf16, f32, f32, f64, e4m3, e4m3, e5m2, s8, u8})};
  const DataType in = call.a.type;
  call.b = is_fp8(in) ? place({e4m3, e5m2}) : is_int8(in) ? place({s8, u8}) : place({in});
  call.d = in == f64 ? place({f64}) : any_place();
  if (in == f32) call.precision = dice.one_of({Precision::full, Precision::tf32, Precision::f32x3});
  if (is_fp8(in) && sometimes()) {
    call.scale_a = {dice.one_of({Per::strip, Per::block}), place({f32})};
    call.scale_b = {dice.one_of({Per::strip, Per::block}), place({f32})};
  } else {
    if (is_fp8(in) && sometimes()) call.precision = Precision::fast_sums;
    call.scale_a = {dice.one_of({Per::nothing, Per::tensor, Per::row}), place({f32})};
    call.scale_b = {dice.one_of({Per::nothing, Per::tensor, Per::column}), place({f32})};
  }
  call.alpha = coefficient(0.125);
  call.activation = static_cast<Activation>(dice.below(8));
  if (sometimes()) {
    call.beta = coefficient(-2);
    if (is_gated(call.activation) || sometimes()) call.c = any_place();
  }
  call.bias = {dice.one_of({Per::nothing, Per::tensor, Per::row, Per::column, Per::element}), any_place()};
  if (sometimes()) call.pre_activation = any_place();
  if (sometimes()) call.clamp = {-1.5, 20};
  call.amax = sometimes();
  if (sometimes()) call.scale_d = coefficient(0.5);
  return varied(call, dice);
}

using Random = FormulaTest;
RUN_ON(Random, kGpu, kEmulator);

TEST_P(Random, VariationsOnTheCoreCalls) {
  for_each_in_parallel(core_calls(), [&](const Call& core) {
    Dice dice(&core - core_calls().data());
    runtime::Requirements compiled;
    ASSERT_OK(Trial(device(), core).needs(info, compiled)) << core;
    for (int rounds = thorough() ? 20 : 5; rounds > 0;) {
      const Call call = varied(core, dice);
      Trial trial(device(), call, dice.below(1 << 30));
      runtime::Requirements needs;
      ASSERT_OK(trial.needs(info, needs)) << call;
      if (needs.kernels.empty() || needs.kernels[0] != compiled.kernels[0]) continue;
      --rounds;
      // Few SMs make even small problems take many waves.
      trial.options.max_sms = dice.one_of({0, 4});
      ASSERT_OK(trial.verify()) << call << ", max_sms " << trial.options.max_sms;
    }
  });
}

TEST_P(Random, AnyTermsThroughThePlanner) {
  Dice dice(core_calls().size());
  std::vector<Call> calls(thorough() ? 20 : 2);
  for (Call& call : calls) call = invented(dice);
  verify(calls);
}

}  // namespace
}  // namespace kukri::test
