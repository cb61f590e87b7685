// One kernel of each back end and type that serves GPUs other than Hopper. scripts/check-targets compiles it for them
// all.
#include <kukri/gemm.hpp>

using kukri::gemm::Backend;

struct BiasRelu {
  const float* bias;
  __device__ float operator()(float sum, int /*row*/, int col) const { return fmaxf(sum + bias[col], 0.F); }
};

struct Plain {
  template <class Sum>
  __device__ Sum operator()(Sum sum, int /*row*/, int /*col*/) const {
    return sum;
  }
};

template <Backend backend, int depth, class T>
kukri::Status linear_relu(const T* a, const T* b, const float* bias, T* d, int m, int n, int k) {
  constexpr kukri::gemm::Config config{.tile = {64, 64, depth}, .backend = backend};
  return kukri::gemm::run<config>(kukri::row_major(a, m, k), kukri::row_major(b, k, n), kukri::row_major(d, m, n),
                                  BiasRelu{bias});
}

template <Backend backend, int depth, class T, kukri::Precision precision = kukri::Precision::full, class Sum = T>
kukri::Status product(const T* a, const T* b, Sum* d, int m, int n, int k) {
  constexpr kukri::gemm::Config config{.tile = {64, 64, depth}, .backend = backend, .precision = precision};
  return kukri::gemm::run<config>(kukri::row_major(a, m, k), kukri::row_major(b, k, n), kukri::row_major(d, m, n),
                                  Plain{});
}

template <class T>
kukri::Status block_scaled(const T* a, const T* b, float* d, int m, int n, int k, const kukri::Options& options) {
  using kukri::epilogue::Role;
  constexpr kukri::gemm::Config config{.tile = {64, 64, 128}, .backend = Backend::ampere};
  constexpr kukri::epilogue::Terms terms{.scale_a = {Role::per_strip, kukri::DataType::f32},
                                         .scale_b = {Role::per_block, kukri::DataType::f32}};
  return kukri::gemm::run<config, terms>(kukri::row_major(a, m, k), kukri::column_major(b, k, n),
                                         kukri::row_major(d, m, n), options);
}

auto* on_volta = linear_relu<Backend::volta, 32, kukri::half_t>;
auto* on_half2 = linear_relu<Backend::half2, 32, kukri::half_t>;
auto* on_cuda_cores = linear_relu<Backend::cuda_cores, 8, float>;
auto* in_c64 = product<Backend::cuda_cores, 4, kukri::Complex<float>>;

// These are empty before sm_80.
auto* on_ampere = linear_relu<Backend::ampere, 32, kukri::bfloat16_t>;
auto* in_tf32 = product<Backend::ampere, 32, float, kukri::Precision::tf32>;
auto* in_f32x3 = product<Backend::ampere, 32, float, kukri::Precision::f32x3>;
auto* in_int8 = product<Backend::ampere, 64, int8_t, kukri::Precision::full, int32_t>;
auto* in_f64 = product<Backend::ampere, 16, double>;
auto* in_c128 = product<Backend::ampere, 8, kukri::Complex<double>>;

// And these before sm_89.
auto* in_fp8 = product<Backend::ampere, 128, kukri::float_e4m3_t, kukri::Precision::full, float>;
auto* in_fast_fp8 = product<Backend::ampere, 64, kukri::float_e5m2_t, kukri::Precision::fast_sums, float>;
auto* with_block_scales = block_scaled<kukri::float_e4m3_t>;
