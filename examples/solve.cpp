// Solves a linear system in three ways, from plain C++17. KUKRI_DEVICE=emu needs no GPU.
#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <kukri/linalg.hpp>

constexpr int kSize = 150;

const char* const kDevice = std::getenv("KUKRI_DEVICE");
const bool kEmulated = kDevice != nullptr && std::strcmp(kDevice, "emu") == 0;

/// Memory that both the host and the device can use.
template <class T>
T* allocate(size_t count) {
  void* memory = kEmulated ? std::malloc(count * sizeof(T)) : nullptr;
  if (!kEmulated) cudaMallocManaged(&memory, count * sizeof(T));
  if (memory == nullptr) std::exit(1);
  return static_cast<T*>(memory);
}

/// A is positive definite, and b is the sum of its columns, so x is all ones.
struct System {
  System() {
    for (int row = 0; row < kSize; ++row) {
      b(row, 0) = 0;
      for (int col = 0; col < kSize; ++col) b(row, 0) += a(row, col) = 1.0 / (1 + std::abs(row - col));
    }
  }

  kukri::View<double, kukri::Order::column_major> a =
      kukri::column_major(allocate<double>(kSize * kSize), kSize, kSize);
  kukri::View<double, kukri::Order::column_major> b = kukri::column_major(allocate<double>(kSize), kSize, 1);
};

/// `info` is 0 unless the matrix was singular, or for Cholesky not positive definite.
kukri::Status check(const char* method, const double* x, const int32_t* info) {
  if (!kEmulated) cudaDeviceSynchronize();
  int wrong = 0;
  for (int i = 0; i < kSize; ++i) wrong += std::abs(x[i] - 1) < 1e-12 ? 0 : 1;
  std::printf("%s: info is %d, and %d elements of x are wrong\n", method, *info, wrong);
  if (*info == 0 && wrong == 0) return {};
  return kukri::Status::error(kukri::StatusCode::device_error, "%s did not solve the system", method);
}

kukri::Status solve() {
  auto* const pivots = allocate<int32_t>(kSize);
  auto* const info = allocate<int32_t>(1);

  // The factors replace A, and x replaces b. Nothing here waits for the GPU until check() does.
  const System first;
  KUKRI_TRY(kukri::cholesky(kukri::Triangle::lower, first.a, info));
  KUKRI_TRY(kukri::cholesky_solve(kukri::Triangle::lower, first.a, first.b));
  KUKRI_TRY(check("Cholesky", first.b.data, info));

  const System second;
  KUKRI_TRY(kukri::lu_factor(second.a, pivots, info));
  KUKRI_TRY(kukri::lu_solve(kukri::Side::left, second.a, pivots, second.b));
  KUKRI_TRY(check("LU", second.b.data, info));

  // This one factors a copy in f32, and leaves A and b as they are.
  const System third;
  const auto x = kukri::column_major(allocate<double>(kSize), kSize, 1);
  kukri::Refinement outcome;
  KUKRI_TRY(kukri::refined_solve(third.a, third.b, x, outcome));
  std::printf("%d corrections, %s\n", outcome.iterations,
              outcome.fell_back ? "and then f64 after all" : "which converged");
  return check("refinement", x.data, &outcome.info);
}

int main() {
  if (int gpus = 0; !kEmulated && (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0)) {
    std::puts("no GPU");
    return 77;
  }
  const kukri::Status status = solve();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message());
  return status.ok() ? 0 : 1;
}
