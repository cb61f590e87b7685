// Prints how long the first kukri::matmul of a process takes, once CUDA itself has started, and then a warm one.
#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdio>

#include <kukri/runtime.hpp>

int main() {
  constexpr int kSide = 4096;
  constexpr size_t kElements = size_t{kSide} * kSide;
  void* memory = nullptr;
  if (cudaMalloc(&memory, 3 * kElements * sizeof(kukri::bfloat16_t)) != cudaSuccess) {
    std::puts("no GPU");
    return 77;
  }
  auto* const a = static_cast<kukri::bfloat16_t*>(memory);
  for (const char* call : {"first", "second"}) {
    const auto start = std::chrono::steady_clock::now();
    const kukri::Status status =
        kukri::matmul(kukri::row_major(a, kSide, kSide), kukri::column_major(a + kElements, kSide, kSide),
                      kukri::row_major(a + (2 * kElements), kSide, kSide));
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
    std::printf("%s call: %.3f ms (%s)\n", call, took.count(), status.message());
    if (!status.ok()) return 1;
  }
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
