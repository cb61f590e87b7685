// A program as it would be written for CUTLASS and an A100: a linear layer in f16, with a bias and a ReLU.
// It builds against kukri::cutlass_compat, and on Hopper it gets the Hopper kernel.
#include <iostream>

#include "cutlass/cutlass.h"
#include "cutlass/epilogue/thread/linear_combination_relu.h"
#include "cutlass/gemm/device/gemm.h"
#include "cutlass/util/command_line.h"
#include "cutlass/util/host_tensor.h"
#include "cutlass/util/reference/device/gemm.h"
#include "cutlass/util/reference/host/tensor_compare.h"
#include "cutlass/util/reference/host/tensor_fill.h"

using Element = cutlass::half_t;
using RowMajor = cutlass::layout::RowMajor;
using ColumnMajor = cutlass::layout::ColumnMajor;

using BiasRelu =
    cutlass::epilogue::thread::LinearCombinationRelu<Element, 128 / cutlass::sizeof_bits<Element>::value, float, float,
                                                     cutlass::epilogue::thread::ScaleType::NoBetaScaling>;
using Gemm = cutlass::gemm::device::Gemm<
    Element, RowMajor, Element, ColumnMajor, Element, RowMajor, float, cutlass::arch::OpClassTensorOp,
    cutlass::arch::Sm80, cutlass::gemm::GemmShape<128, 128, 32>, cutlass::gemm::GemmShape<64, 64, 32>,
    cutlass::gemm::GemmShape<16, 8, 16>, BiasRelu, cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, 4>;

int main(int argc, const char** argv) {
  if (int gpus = 0; cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    std::cout << "no GPU\n";
    return 77;
  }
  cutlass::gemm::GemmCoord size(320, 264, 96);
  const cutlass::CommandLine options(argc, argv);
  options.get_cmd_line_argument("m", size.m());
  options.get_cmd_line_argument("n", size.n());
  options.get_cmd_line_argument("k", size.k());

  cutlass::HostTensor<Element, RowMajor> a(size.mk());
  cutlass::HostTensor<Element, ColumnMajor> b(size.kn());
  cutlass::HostTensor<Element, RowMajor> bias({1, size.n()});
  cutlass::HostTensor<Element, RowMajor> d(size.mn());
  cutlass::HostTensor<Element, RowMajor> expected(size.mn());
  // Whole numbers from -4 to 4, whose sums are exact in any order.
  cutlass::reference::host::TensorFillRandomUniform(a.host_view(), 1, 4, -4, 0);
  cutlass::reference::host::TensorFillRandomUniform(b.host_view(), 2, 4, -4, 0);
  cutlass::reference::host::TensorFillRandomUniform(bias.host_view(), 3, 4, -4, 0);
  a.sync_device();
  b.sync_device();
  bias.sync_device();

  // A leading dimension of 0 gives every row the same C.
  const float alpha = 0.5F;
  const Gemm::Arguments arguments{size,           a.device_ref(), b.device_ref(), {bias.device_data(), 0},
                                  d.device_ref(), {alpha}};
  const cutlass::device_memory::allocation<uint8_t> workspace(Gemm::get_workspace_size(arguments));
  Gemm gemm;
  if (const cutlass::Status status = gemm(arguments, workspace.get()); status != cutlass::Status::kSuccess) {
    std::cerr << cutlassGetStatusString(status) << '\n';
    return 1;
  }

  const cutlass::reference::device::Gemm<Element, RowMajor, Element, ColumnMajor, Element, RowMajor, float, float>
      reference;
  reference(size, alpha, a.device_ref(), b.device_ref(), 1.0F, {bias.device_data(), 0}, expected.device_ref());
  d.sync_host();
  expected.sync_host();
  for (int row = 0; row < size.m(); ++row) {
    for (int col = 0; col < size.n(); ++col) expected.at({row, col}) = std::max(expected.at({row, col}), 0_hf);
  }
  const bool passed = cutlass::reference::host::TensorEquals(d.host_view(), expected.host_view());
  std::cout << size << (passed ? ": passed\n" : ": failed\n");
  return passed ? 0 : 1;
}
