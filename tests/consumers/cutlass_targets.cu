// A CUTLASS program, to build for several targets. It prints the status of its product, and whether that is right.
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/util/host_tensor.h>
#include <cutlass/util/reference/host/gemm.h>
#include <cutlass/util/reference/host/tensor_compare.h>
#include <cutlass/util/reference/host/tensor_fill.h>

#include <unistd.h>

#include <filesystem>

int main() try {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) return 77;

  using Element = cutlass::bfloat16_t;
  using Row = cutlass::layout::RowMajor;
  using Column = cutlass::layout::ColumnMajor;
  const cutlass::gemm::GemmCoord size(150, 72, 200);
  cutlass::HostTensor<Element, Row> a(size.mk());
  cutlass::HostTensor<Element, Column> b(size.kn());
  cutlass::HostTensor<float, Row> d(size.mn());
  cutlass::HostTensor<float, Row> expected(size.mn());
  cutlass::reference::host::TensorFillRandomUniform(a.host_view(), 1, 4, -4, 0);
  cutlass::reference::host::TensorFillRandomUniform(b.host_view(), 2, 4, -4, 0);
  cutlass::reference::host::TensorFillRandomUniform(d.host_view(), 3, 4, -4, 0);
  a.sync_device();
  b.sync_device();
  d.sync_device();
  cutlass::reference::host::Gemm<Element, Row, Element, Column, float, Row, float, float>()(
      size, 2, a.host_ref(), b.host_ref(), -3, d.host_ref(), expected.host_ref());

  // Only the runtime makes a cache of kernels.
  const std::filesystem::path cache = "cutlass-targets-" + std::to_string(getpid());
  setenv("KUKRI_CACHE_DIR", cache.c_str(), 1);
  const cutlass::Status status = cutlass::gemm::device::Gemm<Element, Row, Element, Column, float, Row, float>()(
      {size, a.device_ref(), b.device_ref(), d.device_ref(), d.device_ref(), {2, -3}});
  d.sync_host();
  const bool right = cutlass::reference::host::TensorEquals(d.host_view(), expected.host_view());
  std::printf("%s: %s, by %s\n", cutlassGetStatusString(status), right ? "right" : "wrong",
              std::filesystem::remove_all(cache) > 0 ? "the runtime" : "the program");
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
