// The real kernels: right results and no report under any seed, and soon enough.
#include <ctime>

#include <kukri/gemm.hpp>

#include "emulator/support.hpp"
#include "support/gemm_case.hpp"

namespace kukri::test {
namespace {

constexpr gemm::detail::Spec kCooperative{.config = {.tile = {128, 256, 64}, .cluster = {2, 1}},
                                          .b = {DataType::bf16, Order::column_major}};
constexpr gemm::detail::Spec kPingpong{
    .config = {.tile = {64, 64, 64}, .stages = 3, .schedule = gemm::Schedule::pingpong},
    .a = {DataType::f16, Order::column_major},
    .b = {DataType::f16, Order::row_major},
    .d = {DataType::f32, Order::row_major}};

/// With a type of this file's own, no kernel here has the name of one that was compiled for a GPU.
struct Unchanged {
  __device__ float operator()(float sum, int /*row*/, int /*col*/) const { return sum; }
};

template <gemm::detail::Spec spec>
Status run(const GemmCase& test) {
  return gemm::run<spec.config>(test.a.typed<ElementOf<spec.a.type>, spec.a.order>(),
                                test.b.typed<ElementOf<spec.b.type>, spec.b.order>(),
                                test.d.typed<ElementOf<spec.d.type>, spec.d.order>(), Unchanged{});
}

/// The sizes are ragged, go round the ring, and give each block several tiles.
template <gemm::detail::Spec spec>
void check_seeds(Device& device, emulator::Settings& settings, Size size) {
  for (settings.seed = 0; settings.seed < 20; ++settings.seed) {
    settings.info.sm_count = 1 + static_cast<int>(settings.seed % 4);
    GemmCase test(device, spec, size);
    ASSERT_OK(test.verify([&] { return run<spec>(test); }));
  }
}

TEST_F(Emulator, CooperativeKernelIsCleanUnder20Seeds) { check_seeds<kCooperative>(device, settings, {300, 270, 200}); }

TEST_F(Emulator, PingpongKernelIsCleanUnder20Seeds) { check_seeds<kPingpong>(device, settings, {150, 131, 270}); }

TEST_F(Emulator, Multiplies512CubedInUnderTwoSeconds) {
  GemmCase test(device, kCooperative, {512, 512, 512});
  double seconds = 0;
  ASSERT_OK(test.verify([&] {
    const std::clock_t start = std::clock();
    Status status = run<kCooperative>(test);
    seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    return status;
  }));
  RecordProperty("seconds", std::to_string(seconds));
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
  EXPECT_LT(seconds, 2);
#endif
}

}  // namespace
}  // namespace kukri::test
