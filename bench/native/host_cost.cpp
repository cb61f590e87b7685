// Prints the host's time for one warm call of kukri::matmul and of cublasLtMatmul, whose descriptors and algorithm
// are prepared beforehand. Both get a workspace.
#include <cublasLt.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <kukri/runtime.hpp>

namespace {

constexpr size_t kBytes = size_t{64} << 20;  // For each of A, B, D and the workspace.

void require(bool ok, const char* what) {
  if (ok) return;
  std::printf("failed: %s\n", what);
  std::exit(1);
}

void require(const kukri::Status& status) { require(status.ok(), status.message()); }
void require(cudaError_t error) { require(error == cudaSuccess, cudaGetErrorString(error)); }
void require(cublasStatus_t status) { require(status == CUBLAS_STATUS_SUCCESS, cublasLtGetStatusString(status)); }

/// A burst starts on an idle stream and is far shorter than its queue, so no call waits for the GPU.
template <class Call>
double microseconds_per_call(cudaStream_t stream, const Call& call) {
  constexpr int kBurst = 50;
  require(cudaStreamSynchronize(stream));
  const auto start = std::chrono::steady_clock::now();
  for (int number = 0; number < kBurst; ++number) require(call());
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / kBurst;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// A bf16 linear layer. cuBLAS is column-major, so it gets the transpose of B times the transpose of A.
void compare(int m, int n, int k, char* memory, cublasLtHandle_t library, cudaStream_t stream) {
  const auto* const a = reinterpret_cast<const kukri::bfloat16_t*>(memory);
  const auto* const b = reinterpret_cast<const kukri::bfloat16_t*>(memory + kBytes);
  auto* const d = reinterpret_cast<kukri::bfloat16_t*>(memory + (2 * kBytes));
  kukri::Options options;
  options.workspace = {memory + (3 * kBytes), kBytes};
  options.stream = stream;
  const auto ours = [&] {
    return kukri::matmul(kukri::row_major(a, m, k), kukri::column_major(b, k, n), kukri::row_major(d, m, n), options);
  };

  cublasLtMatmulDesc_t product = nullptr;
  cublasLtMatrixLayout_t left = nullptr;
  cublasLtMatrixLayout_t right = nullptr;
  cublasLtMatrixLayout_t out = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  const int32_t transpose = CUBLAS_OP_T;
  require(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  require(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, sizeof transpose));
  require(cublasLtMatrixLayoutCreate(&left, CUDA_R_16BF, k, n, k));
  require(cublasLtMatrixLayoutCreate(&right, CUDA_R_16BF, k, m, k));
  require(cublasLtMatrixLayoutCreate(&out, CUDA_R_16BF, n, m, n));
  require(cublasLtMatmulPreferenceCreate(&preference));
  require(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kBytes,
                                               sizeof kBytes));
  cublasLtMatmulHeuristicResult_t choice{};
  int choices = 0;
  require(cublasLtMatmulAlgoGetHeuristic(library, product, left, right, out, out, preference, 1, &choice, &choices));
  require(choices > 0, "cuBLASLt has no kernel");
  const float alpha = 1;
  const float beta = 0;
  const auto theirs = [&] {
    return cublasLtMatmul(library, product, &alpha, b, left, a, right, &beta, d, out, d, out, &choice.algo,
                          options.workspace.data, kBytes, stream);
  };

  // The median leaves out the first burst, which loads the kernels.
  std::vector<double> our_times;
  std::vector<double> their_times;
  for (int round = 0; round < 101; ++round) {
    our_times.push_back(microseconds_per_call(stream, ours));
    their_times.push_back(microseconds_per_call(stream, theirs));
  }
  require(cudaStreamSynchronize(stream));
  std::printf("%6d %6d %6d %10.2f %12.2f\n", m, n, k, median(our_times), median(their_times));

  require(cublasLtMatmulPreferenceDestroy(preference));
  for (cublasLtMatrixLayout_t layout : {left, right, out}) require(cublasLtMatrixLayoutDestroy(layout));
  require(cublasLtMatmulDescDestroy(product));
}

}  // namespace

int main() {
  void* memory = nullptr;
  if (cudaMalloc(&memory, 4 * kBytes) != cudaSuccess) {
    std::puts("no GPU");
    return 77;
  }
  require(cudaMemset(memory, 0, 4 * kBytes));
  cudaStream_t stream = nullptr;
  cublasLtHandle_t library = nullptr;
  require(cudaStreamCreate(&stream));
  require(cublasLtCreate(&library));
  std::printf("%6s %6s %6s %10s %12s\n", "M", "N", "K", "kukri us", "cuBLASLt us");
  // The last two usually take a second launch: one to add up slices of K, and one to repack.
  const int shapes[][3] = {{64, 64, 64},       {512, 512, 512},   {1, 4096, 4096},
                           {1024, 1024, 1024}, {128, 128, 32768}, {127, 255, 511}};
  for (const auto& [m, n, k] : shapes) compare(m, n, k, static_cast<char*>(memory), library, stream);
  require(cublasLtDestroy(library));
  return 0;
}
