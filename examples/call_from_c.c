// The C interface, from C99: products, a convolution, a solver and packed weights.
#include <cuda_runtime_api.h>
#include <kukri/kukri.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { M = 30, N = 20, K = 9 };
enum { OP_N = 0, COMPUTE_32F = 68, GEMM_DEFAULT = -1 };  // As in cublas_api.h, whose own constants serve as well.

static int has_gpu(void) {
  int gpus = 0;
  return cudaGetDeviceCount(&gpus) == cudaSuccess && gpus > 0;
}

// Memory that the host, the GPU and the emulator can all use.
static void* allocate(size_t bytes) {
  void* memory = has_gpu() ? NULL : malloc(bytes);
  if (has_gpu()) cudaMallocManaged(&memory, bytes, cudaMemAttachGlobal);
  if (memory != NULL) return memory;
  fputs("out of memory\n", stderr);
  exit(1);
}

static float* filled(size_t count, float value) {
  float* memory = allocate(count * sizeof(float));
  for (size_t i = 0; i < count; ++i) memory[i] = value;
  return memory;
}

static kukri_matrix column_major(int32_t type, const void* data, int rows, int cols) {
  return (kukri_matrix){.size = sizeof(kukri_matrix),
                        .type = type,
                        .data = data,
                        .rows = rows,
                        .cols = cols,
                        .row_stride = 1,
                        .col_stride = rows};
}

// Square images, with the channels of each pixel side by side.
static kukri_tensor channels_last(const float* data, int64_t count, int64_t side, int64_t channels) {
  return (kukri_tensor){.size = sizeof(kukri_tensor),
                        .type = KUKRI_F32,
                        .data = data,
                        .dimensions = 2,
                        .count = count,
                        .channels = channels,
                        .extent = {side, side},
                        .count_stride = side * side * channels,
                        .channel_stride = 1,
                        .stride = {side * channels, channels}};
}

static void check(kukri_status status) {
  if (status == KUKRI_SUCCESS) return;
  fprintf(stderr, "%s\n", kukri_last_error());
  exit(status == KUKRI_NO_DEVICE ? 77 : 1);
}

static void expect(const char* name, const float* found, int count, float value) {
  if (has_gpu()) cudaDeviceSynchronize();
  int wrong = 0;
  for (int i = 0; i < count; ++i) wrong += found[i] != value;
  printf("%s: %d of %d elements are wrong\n", name, wrong, count);
  if (wrong > 0) exit(1);
}

static void multiply(void) {
  const float* a = filled(M * K, 2);
  const float* b = filled(K * N, 3);
  float* d = filled(M * N, 1);

  // D = A * B + 5 * D
  const kukri_matrix left = column_major(KUKRI_F32, a, M, K);
  const kukri_matrix right = column_major(KUKRI_F32, b, K, N);
  const kukri_matrix result = column_major(KUKRI_F32, d, M, N);
  const kukri_options options = {.size = sizeof options, .beta = &(kukri_scalar){.real = 5}, .c = &result};
  check(kukri_matmul(&left, &right, &result, &options));

  // D = 2 * A * B + D
  const float alpha = 2;
  const float beta = 1;
  check(kukri_gemm_ex(/*stream=*/NULL, OP_N, OP_N, M, N, K, &alpha, a, KUKRI_F32, M, b, KUKRI_F32, K, &beta, d,
                      KUKRI_F32, M, COMPUTE_32F, GEMM_DEFAULT));

  expect("products", d, M * N, (3 * (2 * 3 * K)) + 5);
}

static void convolve(void) {
  const float* images = filled(2 * 9 * 9 * 4, 2);
  const float* filters = filled(8 * 3 * 3 * 4, 3);
  float* results = filled(2 * 4 * 4 * 8, -1);

  const kukri_tensor x = channels_last(images, 2, 9, 4);
  const kukri_tensor w = channels_last(filters, 8, 3, 4);
  const kukri_tensor y = channels_last(results, 2, 4, 8);
  const kukri_convolution convolution = {.size = sizeof convolution, .stride = {2, 2}};
  check(kukri_convolve(KUKRI_PASS_FORWARD, &x, &w, &y, &convolution, NULL));

  expect("convolution", results, 2 * 4 * 4 * 8, 2 * 3 * (3 * 3 * 4));
}

// A has twos on its antidiagonal, so the rows must change places.
static void solve(void) {
  float* matrix = filled(N * N, 0);
  float* vector = filled(N, 6);
  int32_t* pivots = allocate(N * sizeof(int32_t));
  int32_t* info = allocate(sizeof(int32_t));
  for (int col = 0; col < N; ++col) matrix[(col * N) + N - 1 - col] = 2;
  const kukri_matrix a = column_major(KUKRI_F32, matrix, N, N);
  const kukri_matrix b = column_major(KUKRI_F32, vector, N, 1);

  uint64_t bytes = 0;
  check(kukri_prepare_routine(KUKRI_ROUTINE_LU_FACTOR, 0, 0, 0, NULL, NULL, &a, NULL, &bytes));

  check(kukri_lu_factor(&a, pivots, info, NULL));
  check(kukri_lu_solve(KUKRI_SIDE_LEFT, &a, pivots, &b, NULL));

  expect("solver", vector, N, 3);
}

static void multiply_by_packed_weights(void) {
  enum { ROWS = 8, COLS = 72, DEPTH = 128, HALF_ONE = 0x3c00 };
  uint16_t* ones = allocate(sizeof(uint16_t) * ROWS * DEPTH);
  for (int i = 0; i < ROWS * DEPTH; ++i) ones[i] = HALF_ONE;
  float* results = filled(ROWS * COLS, -1);
  const kukri_matrix a = column_major(KUKRI_F16, ones, ROWS, DEPTH);
  const kukri_matrix d = column_major(KUKRI_F32, results, ROWS, COLS);
  const kukri_matrix values = column_major(KUKRI_S8, memset(allocate(DEPTH * COLS), 3, DEPTH * COLS), DEPTH, COLS);
  const kukri_matrix scales = column_major(KUKRI_F32, filled(COLS, 0.5F), 1, COLS);

  const kukri_weight_source source = {
      .size = sizeof source, .kind = KUKRI_WEIGHTS_INTEGERS, .values = &values, .scales = &scales, .bits = 4};
  kukri_packed_weights weights = {.size = sizeof weights};
  check(kukri_pack_weights(&source, &weights));
  const void* on_device = memcpy(allocate(weights.bytes), weights.data, weights.bytes);  // Or cudaMemcpy.
  kukri_free_weights(weights.data);
  weights.data = on_device;
  check(kukri_matmul(&a, NULL, &d, &(kukri_options){.size = sizeof(kukri_options), .packed_b = &weights}));

  expect("packed weights", results, ROWS * COLS, 1.5F * DEPTH);
}

int main(void) {
  printf("kukri %s\n", kukri_version());
  multiply();
  convolve();
  solve();
  multiply_by_packed_weights();
  return 0;
}
