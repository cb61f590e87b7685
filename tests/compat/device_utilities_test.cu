// The utilities that reach device memory.
#include <cutlass/util/host_tensor.h>
#include <cutlass/util/reference/device/gemm.h>
#include <cutlass/util/reference/device/tensor_compare.h>
#include <cutlass/util/reference/device/tensor_fill.h>
#include <cutlass/util/reference/host/tensor_compare.h>
#include <cutlass/util/reference/host/tensor_fill.h>
#include <gmock/gmock.h>

#include "support/gemm_case.hpp"

namespace cutlass {
namespace {

using CompatUtilities = kukri::test::DeviceTest<kukri::default_device>;
using Row = layout::RowMajor;
using Column = layout::ColumnMajor;
using ::testing::ElementsAre;

TEST_F(CompatUtilities, AllocationsCopyTheirElements) {
  int values[] = {1, 2, 3};
  DeviceAllocation<int> first(3);
  first.copy_from_host(values);
  const device_memory::allocation<int> second = first;
  EXPECT_EQ(second.bytes(), sizeof values);
  EXPECT_TRUE(reference::device::BlockCompareEqual(first.get(), second.get(), 3));
  device_memory::copy_device_to_device(first.get() + 2, second.get());
  EXPECT_FALSE(reference::device::BlockCompareEqual(first.get(), second.get(), 3));
  first.copy_to_host(values);
  EXPECT_THAT(values, ElementsAre(1, 2, 1));
  EXPECT_THROW(first.copy_from_host(values, 4), std::runtime_error);
  first.reset();
  EXPECT_EQ(first.get(), nullptr);
  EXPECT_THROW(first.reset(size_t{1} << 62), std::runtime_error);
}

TEST_F(CompatUtilities, TensorsKeepTheirMemoryUntilTheyOutgrowIt) {
  HostTensor<float, Row> tensor(make_Coord(4, 5));
  const float* const before = tensor.device_data();
  tensor.resize({2, 3});
  EXPECT_TRUE(tensor.device_data() == before && tensor.size() == 6 && tensor.capacity() == 20);
  tensor.resize({30, 40});
  tensor.at({29, 39}) = 7;
  tensor.sync_device();
  float last = 0;
  device_memory::copy_to_host(&last, &std::as_const(tensor).device_view().at({29, 39}));
  EXPECT_EQ(last, 7);
  tensor.reset({1, 1}, false);
  EXPECT_TRUE(!tensor.device_backed() && tensor.capacity() == 1);
}

TEST_F(CompatUtilities, FillsAreThoseOfTheHost) {
  HostTensor<half_t, Column> found({33, 70}, Column(40));
  HostTensor<half_t, Row> expected({33, 70}, false);
  const auto agree = [&] {
    found.sync_host();
    return reference::host::TensorEquals(found.host_view(), expected.host_view()) && found.host_data(35) == 0;
  };
  found.sync_device();
  reference::device::TensorFill(found.device_view(), 3_hf);
  reference::host::TensorFill(expected.host_view(), 3);
  EXPECT_TRUE(agree());
  reference::device::TensorFillRandomUniform(found.device_view(), 1, 4_hf, -4_hf, 0);
  reference::host::TensorFillRandomUniform(expected.host_view(), 1, 4, -4, 0);
  EXPECT_TRUE(agree());
  reference::device::TensorFillRandomGaussian(found.device_view(), 2, 0_hf, 5_hf, 0);
  reference::host::TensorFillRandomGaussian(expected.host_view(), 2, 0, 5, 0);
  EXPECT_TRUE(agree());
}

TEST_F(CompatUtilities, TheReferenceIsRightOnRaggedSizes) {
  constexpr kukri::gemm::detail::Spec kSpec{.b = {kukri::DataType::bf16, kukri::Order::column_major},
                                            .d = {kukri::DataType::f32}};
  for (const kukri::test::Size size : {kukri::test::Size{1, 1, 0}, {37, 70, 19}}) {
    kukri::test::GemmCase test(device, kSpec, size);
    const auto run = [&] {
      reference::device::Gemm<bfloat16_t, Row, bfloat16_t, Column, float, Row, float, float>()(
          {size.m, size.n, size.k}, 2, {static_cast<bfloat16_t*>(test.a.view().data), test.a.layout().leading},
          {static_cast<bfloat16_t*>(test.b.view().data), test.b.layout().leading}, 0,
          {static_cast<float*>(test.d.view().data), test.d.layout().leading});
      return kukri::Status{};
    };
    EXPECT_OK(test.verify(run, {.alpha = 2})) << size;
  }
}

}  // namespace
}  // namespace cutlass
