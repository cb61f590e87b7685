// The smallest kernel that runs on both a GPU and the emulator.
#include <cstdio>

#include <kukri/host/launch.hpp>

struct Count {
  static constexpr kukri::arch::Launch kLaunch{.threads = 128};

  static KUKRI_DEVICE void run(int* numbers, int first) {
    numbers[kukri::arch::thread_index()] = first + kukri::arch::thread_index();
  }
};

kukri::Status count(int* numbers, cudaStream_t stream) {
  return kukri::launch<Count>(/*blocks=*/1, stream, numbers, 5);
}

int main() {
  if (int gpus = 0; cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    std::puts("no GPU");
    return 77;
  }
  int found[128] = {};
  void* numbers = nullptr;
  cudaMalloc(&numbers, sizeof found);
  const kukri::Status status = count(static_cast<int*>(numbers), nullptr);
  cudaMemcpy(found, numbers, sizeof found, cudaMemcpyDeviceToHost);
  int wrong = 0;
  for (int i = 0; i < 128; ++i) wrong += found[i] != 5 + i ? 1 : 0;
  std::printf("%s: %d numbers are wrong\n", status.message(), wrong);
  return wrong == 0 ? 0 : 1;
}
