// Calls that may need different plans have different keys, and the others share one.
#include <gtest/gtest.h>

#include <functional>
#include <map>

#include "runtime/ops/blas/routine.hpp"
#include "runtime/ops/conv/convolve.hpp"

namespace kukri::test {
namespace {

template <class T = float>
T* far_address(uintptr_t number) {
  return reinterpret_cast<T*>(number << 44);
}

template <class Problem>
using Changes = std::vector<void (*)(Problem&)>;

template <class Problem>
void expect_keys(const Problem& usual, const Changes<Problem>& telling, const Changes<Problem>& idle) {
  const auto key_after = [&](void (*change)(Problem&)) {
    Problem problem = usual;
    change(problem);
    return std::string(runtime::PlanKey(problem).bytes());
  };
  const std::string unchanged(runtime::PlanKey(usual).bytes());
  std::map<std::string, int> seen{{unchanged, -1}};
  for (int i = 0; i < std::ssize(telling); ++i) EXPECT_EQ(seen.emplace(key_after(telling[i]), i).first->second, i);
  for (int i = 0; i < std::ssize(idle); ++i) EXPECT_EQ(key_after(idle[i]), unchanged) << "change " << i;
}

TEST(PlanKeys, OfProducts) {
  using P = gemm::detail::Problem&;
  const auto square = [](uintptr_t number) { return row_major(far_address(number), 64, 64); };
  expect_keys<gemm::detail::Problem>({square(1), square(2), square(3), {.alpha = 2}},
                                     {[](P p) { p.a.rows += int64_t{1} << 32; },
                                      [](P p) { ++p.a.cols; },
                                      [](P p) { ++p.b.cols; },
                                      [](P p) { ++p.a.row_stride; },
                                      [](P p) { p.a.row_stride *= -1; },
                                      [](P p) { ++p.a.col_stride; },
                                      [](P p) { ++p.d.batch_count; },
                                      [](P p) { ++p.d.batch_stride; },
                                      [](P p) { p.d.type = DataType::f16; },
                                      [](P p) { p.b.conjugate = true; },
                                      [](P p) { p.a.data = far_address(1) + 1; },
                                      [](P p) { p.a.data = far_address(1) + 4; },
                                      [](P p) { p.a.pointers = far_address<void*>(4); },
                                      [](P p) { p.options.alpha = 0; },
                                      [](P p) { p.options.alpha = 1; },
                                      [](P p) { p.options.alpha = far_address(4); },
                                      [](P p) { p.options.alpha = far_address<double>(4); },
                                      [](P p) { p.options.beta = 1; },
                                      [](P p) { p.options.scale_d = 2; },
                                      [](P p) { p.options.c = p.d; },
                                      [](P p) { p.options.bias = p.d; },
                                      [](P p) { p.options.pre_activation = p.d; },
                                      [](P p) { p.options.scale_a = {p.a}; },
                                      [](P p) { p.options.scale_a = {p.a, 1, 128}; },
                                      [](P p) { p.options.scale_b = {p.a}; },
                                      [](P p) { p.options.activation = Activation::relu; },
                                      [](P p) { p.options.clamp = {0, 1}; },
                                      [](P p) { p.options.amax = far_address(4); },
                                      [](P p) { p.options.epilogue = {"x"}; },
                                      [](P p) { p.options.epilogue = {"-x"}; },
                                      [](P p) { p.options.epilogue = {"x", {{"y", p.a}}}; },
                                      [](P p) { p.options.epilogue = {"x", {{"z", p.a}}}; },
                                      [](P p) { p.options.groups.kind = Grouping::rows; },
                                      [](P p) { p.options.groups.gather = far_address<int32_t>(4); },
                                      [](P p) { p.options.groups.scatter = far_address<int32_t>(4); },
                                      [](P p) { p.options.groups.rows = 9; },
                                      [](P p) { p.options.groups.zero_unused = true; },
                                      [](P p) { p.options.packing.format = {4}; },
                                      [](P p) { p.options.packing.format = {4, 64}; },
                                      [](P p) { p.options.packing.permutation = far_address<int32_t>(4); },
                                      [](P p) { p.options.precision = Precision::tf32; },
                                      [](P p) { p.options.batch_invariant = true; },
                                      [](P p) { p.options.max_sms = 3; },
                                      [](P p) { p.mode.lower = true; },
                                      [](P p) { p.mode.non_persistent = true; }},
                                     {[](P p) { p.a.data = far_address(9); }, [](P p) { p.options.alpha = 3; },
                                      [](P p) { p.options.workspace = {far_address(4), 99}; },
                                      [](P p) { p.options.stream = far_address<CUstream_st>(4); }});
}

TEST(PlanKeys, OfConvolutions) {
  using P = conv::detail::Problem&;
  const auto images = [](uintptr_t number) { return channels_last(far_address(number), 8, {8, 8}, 8); };
  expect_keys<conv::detail::Problem>(
      {Pass::forward, images(1), images(2), images(3), {}, {}},
      {[](P p) { p.pass = Pass::data_gradient; }, [](P p) { ++p.a.count; }, [](P p) { ++p.a.channels; },
       [](P p) { ++p.a.size[0]; }, [](P p) { ++p.a.size[1]; }, [](P p) { ++p.b.size[1]; }, [](P p) { ++p.a.stride[1]; },
       [](P p) { ++p.a.count_stride; }, [](P p) { ++p.a.channel_stride; }, [](P p) { --p.a.dimensions; },
       [](P p) { p.d.type = DataType::f16; }, [](P p) { p.d.data = far_address(3) + 1; },
       [](P p) { p.convolution.stride = 2; }, [](P p) { p.convolution.stride = {1, 2}; },
       [](P p) { p.convolution.padding = 1; }, [](P p) { p.convolution.padding_after = 1; },
       [](P p) { p.convolution.dilation = 2; }, [](P p) { p.convolution.groups = 2; },
       [](P p) { p.options.activation = Activation::relu; }},
      {[](P p) { p.b.data = far_address(9); }});
}

TEST(PlanKeys, OfRoutines) {
  using P = runtime::RoutineProblem&;
  const auto square = [](uintptr_t number) { return column_major(far_address(number), 64, 64); };
  expect_keys<runtime::RoutineProblem>(
      {{Routine::symm, square(1), square(2), square(3)}, {}},
      {[](P p) { p.call.routine = Routine::hemm; }, [](P p) { p.call.side = Side::right; },
       [](P p) { p.call.triangle = Triangle::upper; }, [](P p) { p.call.diagonal = Diagonal::unit; },
       [](P p) { ++p.call.a.rows; }, [](P p) { ++p.call.b.col_stride; }, [](P p) { ++p.call.d.batch_count; },
       [](P p) { p.options.alpha = 0; }, [](P p) { p.options.precision = Precision::f32x3; }},
      {[](P p) { p.call.d.data = far_address(9); }});
}

TEST(PlanKeys, OfDevices) {
  using D = DeviceInfo&;
  expect_keys<DeviceInfo>(
      {},
      {[](D d) { ++d.capability; }, [](D d) { ++d.sm_count; }, [](D d) { ++d.shared_bytes; }, [](D d) { ++d.l2_bytes; },
       [](D d) { ++d.memory_gb_per_s; }, [](D d) { ++d.max_cluster; }, [](D d) { d.partition = true; }},
      {});
}

}  // namespace
}  // namespace kukri::test
