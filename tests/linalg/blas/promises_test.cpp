// The BLAS routines keep the promises of every operation.
#include "harness/promises.hpp"
#include "linalg/adapter.hpp"

namespace kukri::test {
namespace {

struct BlasAdapter : RoutineAdapter {
  using RoutineAdapter::RoutineAdapter;

  static PromiseCases<Case> cases(bool on_gpu) {
    using enum Routine;
    using enum DataType;
    using Cases = RoutineCases;
    const bool thorough = on_gpu || tests_everything();
    const std::vector<Routine> all{gemv, syrk, herk, syr2k, her2k, symm, hemm, trmm, trsm};
    const Cases empty{{.n = 0}, {.n = 0, .k = 0}, {.k = 0}, {.n = 0, .batches = 3}, {.batches = 0}};
    // The trial fills an operand whose coefficient is 0 with NaNs.
    const Cases zeros =
        Cases{{.beta = 0}, {.alpha = 0}, {.alpha = 0, .beta = 0}, {.alpha = 1, .beta = 1}}.of(all).sized({37, 133});
    // These take a workspace for split-K and for an aligned copy, as symm does for its mirrored A.
    const Cases deep{{.routine = gemv, .n = 5, .k = 5003},
                     {.routine = syrk, .type = f16, .k = 4099, .a = {.spacing = Spacing::odd}, .d_type = f32}};
    const Cases large{{.n = on_gpu ? 777 : 133, .k = 6}};
    return {.shapes = empty.of(all).in_every_form() + Cases{{}}.of(all).spaced({Spacing::odd, Spacing::scattered}),
            .unread = zeros + (thorough ? zeros.of({c128}) + zeros.in_every_form() : Cases{}),
            .deep_sums = deep,
            .rounding = large.of({trsm}),
            .launching = Cases{{.n = 133, .k = 9}}.of(all) + deep,
            .concurrent = large.of({gemv, syrk, symm, trmm, trsm}),
            .sm_limits = thorough ? std::vector{1, 3, 11} : std::vector{3}};
  }

  static auto bad_calls() { return bad_calls_of(/*blas=*/true); }
};

TEST_PROMISES(Blas, BlasAdapter);

}  // namespace
}  // namespace kukri::test
