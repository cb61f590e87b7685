// Times an f16 GEMM written for CUTLASS and Sm80 beside kukri::matmul, at 4096 cubed, in alternating rounds.
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/util/host_tensor.h>
#include <cutlass/util/reference/device/tensor_compare.h>
#include <cutlass/util/reference/device/tensor_fill.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include <kukri/runtime.hpp>

namespace {

using cutlass::half_t;
using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;

constexpr int kSide = 4096;
constexpr size_t kElements = size_t{kSide} * kSide;
constexpr int kRounds = 15;
constexpr int kCalls = 40;

template <class LayoutA, class LayoutB, class LayoutD>
using Gemm = cutlass::gemm::device::Gemm<
    half_t, LayoutA, half_t, LayoutB, half_t, LayoutD, float, cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    cutlass::gemm::GemmShape<128, 128, 32>, cutlass::gemm::GemmShape<64, 64, 32>, cutlass::gemm::GemmShape<16, 8, 16>>;

template <class Layout>
kukri::AnyView view_of(half_t* data) {
  const kukri::AnyView rows = kukri::row_major(reinterpret_cast<kukri::half_t*>(data), kSide, kSide);
  return std::is_same_v<Layout, Row> ? rows : rows.transposed();
}

/// The microseconds of one call in a run of them. It clears `ok` if one fails.
template <class Call>
double time_calls(Call call, bool& ok) {
  cudaEvent_t events[2] = {};
  for (cudaEvent_t& event : events) cudaEventCreate(&event);
  ok = ok && call();  // The GPU is busy by the time that the clock starts.
  cudaEventRecord(events[0]);
  for (int i = 0; i < kCalls; ++i) ok = ok && call();
  cudaEventRecord(events[1]);
  float milliseconds = 0;
  ok = ok && cudaEventSynchronize(events[1]) == cudaSuccess &&
       cudaEventElapsedTime(&milliseconds, events[0], events[1]) == cudaSuccess;
  for (cudaEvent_t event : events) cudaEventDestroy(event);
  return 1000.0 * milliseconds / kCalls;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// `memory` holds A, B, and a D for each side.
template <class LayoutA, class LayoutB, class LayoutD>
bool compare(const char* name, half_t* memory, float beta = 0) {
  half_t* const a = memory;
  half_t* const b = a + kElements;
  half_t* const d = b + kElements;
  half_t* const peer_d = d + kElements;
  const auto compat = [&] {
    return Gemm<LayoutA, LayoutB, LayoutD>()(
               {{kSide, kSide, kSide}, {a, kSide}, {b, kSide}, {a, kSide}, {d, kSide}, {1, beta}}) ==
           cutlass::Status::kSuccess;
  };
  const auto peer = [&] {
    const kukri::Status status = kukri::matmul(view_of<LayoutA>(a), view_of<LayoutB>(b), view_of<LayoutD>(peer_d),
                                               {.beta = beta, .c = view_of<LayoutD>(a)});
    if (!status.ok()) std::fprintf(stderr, "%s\n", status.message());
    return status.ok();
  };
  bool ok = compat() && peer() && cutlass::reference::device::BlockCompareEqual(d, peer_d, kElements);
  std::vector<double> times[2];
  for (int round = 0; round < kRounds; ++round) {
    times[0].push_back(time_calls(compat, ok));
    times[1].push_back(time_calls(peer, ok));
  }
  const double ours = median(times[0]);
  const double theirs = median(times[1]);
  std::printf("%-12s %4.0f %10.1f %8.0f %10.1f %6.3f%s\n", name, beta, ours, 2e-6 * kElements * kSide / ours, theirs,
              ours / theirs, ok ? "" : "  FAILED");
  return ok;
}

}  // namespace

int main() {
  if (int gpus = 0; cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    std::puts("no GPU");
    return 77;
  }
  // Sums of multiples of 1/16 up to 1 are exact in any order, so both sides must give the same values.
  const cutlass::DeviceAllocation<half_t> memory(4 * kElements);
  cutlass::reference::device::TensorFillRandomUniform(
      cutlass::TensorView<half_t, Row>(memory.get(), kSide, {2 * kSide, kSide}), 1, 1, -1, 4);
  std::puts("A, B, D      beta  layer, us  TFLOP/s matmul, us  ratio");
  const bool results[] = {
      compare<Row, Column, Row>("row col row", memory.get()), compare<Row, Column, Row>("row col row", memory.get(), 1),
      compare<Row, Column, Column>("row col col", memory.get()), compare<Row, Row, Row>("row row row", memory.get()),
      compare<Column, Column, Column>("col col col", memory.get())};
  return std::ranges::all_of(results, [](bool ok) { return ok; }) ? 0 : 1;
}
