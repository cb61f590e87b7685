#include <algorithm>
#include <type_traits>

#include "cli/kernels.hpp"

namespace kukri::cli {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kBlocks = 8192;  // Enough to fill any GPU.

// Kernels over a Ring give each copy one row of the grid, whose threads stride through its elements.

dim3 grid_over(const Ring& ring) {
  const int64_t across = std::min(ceil_div<int64_t>(ring.elements(), kThreads), ceil_div<int64_t>(kBlocks, ring.count));
  return {static_cast<unsigned>(across), static_cast<unsigned>(ring.count)};
}
__device__ int my_copy() { return static_cast<int>(blockIdx.y); }
__device__ int64_t my_first_element() { return (int64_t{blockIdx.x} * kThreads) + threadIdx.x; }
__device__ int64_t threads_in_row() { return int64_t{gridDim.x} * kThreads; }

__global__ void __launch_bounds__(kThreads) fill_kernel(Ring ring, Distribution values, uint64_t seed) {
  const AnyView copy = ring.at(my_copy());
  for (int64_t index = my_first_element(); index < ring.elements(); index += threads_in_row()) {
    values.fill(copy, seed, index);
  }
}

__global__ void __launch_bounds__(kThreads) matrix_kernel(Ring ring, RandomMatrix matrix) {
  const AnyView copy = ring.at(my_copy());
  for (int64_t index = my_first_element(); index < ring.elements(); index += threads_in_row()) matrix.fill(copy, index);
}

__global__ void __launch_bounds__(kThreads) scales_kernel(Ring ring, RandomScales scales) {
  void* const copy = ring.at(my_copy()).data;
  for (int64_t place = my_first_element(); place < scales.places(); place += threads_in_row()) scales.fill(copy, place);
}

/// All of a warp's threads call these two.
__device__ double sum_over_warp(double mine) {
  for (int distance = 16; distance > 0; distance /= 2) mine += __shfl_xor_sync(~0U, mine, distance);
  return mine;
}
__device__ void add_up(double* total, double mine) {
  const double sum = sum_over_warp(mine);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

/// A warp takes a row at a time. Left to aim at more than 2 blocks on an SM, the compiler would spill registers.
__global__ void __launch_bounds__(kThreads, 2) vector_kernel(Operator matrix, const Probe* x, Probe* y) {
  const int lane = static_cast<int>(threadIdx.x) % 32;
  for (int64_t line = my_first_element() / 32; line < matrix.lines(); line += threads_in_row() / 32) {
    const Probe mine = matrix.times(x, line, lane, 32);
    const Probe sum{{sum_over_warp(mine.value.re), sum_over_warp(mine.value.im)}, sum_over_warp(mine.squares)};
    if (lane == 0) y[line] = sum;
  }
}

__global__ void __launch_bounds__(kThreads) compare_kernel(Ring ring, Judge judge, Verdict* verdict) {
  const AnyConstView copy = ring.at(my_copy());
  Verdict mine;
  for (int64_t index = my_first_element(); index < ring.elements(); index += threads_in_row()) {
    judge.judge(copy, my_copy(), index, mine);
  }
  add_up(&verdict->squared_errors, mine.squared_errors);
  add_up(&verdict->squared_values, mine.squared_values);
  if (mine.wrong == 0) return;
  atomicAdd(&verdict->wrong, mine.wrong);
  atomicMin(&verdict->first, mine.first);
}

__global__ void __launch_bounds__(kThreads) sample_kernel(Ring ring, Judge judge, Comparison* comparison) {
  if (threadIdx.x != 0 || comparison->verdict.wrong == 0) return;
  const auto first = static_cast<int64_t>(comparison->verdict.first);
  comparison->first = judge.sample(ring.at(static_cast<int>(first / ring.elements())), first % ring.elements());
}

// The reference gives a block a square tile of x. Its threads form a square too, and each sums a lattice of outputs.

constexpr int kSide = 16;
constexpr int kLattice = 4;
constexpr int kTile = kSide * kLattice;
constexpr int kDepth = 16;
static_assert(kSide * kSide == kThreads);

/// The odd length spreads a column over the banks of shared memory.
template <class Sum>
using Panel = Sum[kDepth][kTile + 1];

/// Copies kTile rows by kDepth columns, with zeros past the edges. Neighbouring threads read neighbouring elements.
template <class Sum>
__device__ void load_panel(Panel<Sum>& panel, const Factor& factor, int64_t top, int64_t left, int64_t batch) {
  const bool along_rows = factor.elements.col_stride == 1;
  KUKRI_NO_UNROLL
  for (unsigned index = threadIdx.x; index < kTile * kDepth; index += kThreads) {
    const unsigned row = along_rows ? index / kDepth : index % kTile;
    const unsigned col = along_rows ? index % kDepth : index / kTile;
    const bool inside = top + row < factor.elements.rows && left + col < factor.elements.cols;
    panel[col][row] = narrowed<Sum>(inside ? factor.at(top + row, left + col, batch) : 0);
  }
}

template <class Sum>
__global__ void __launch_bounds__(kThreads) reference_kernel(Terms terms, AnyView result) {
  __shared__ Panel<Sum> a;
  __shared__ Panel<Sum> b;
  const int64_t across = ceil_div<int64_t>(result.cols, kTile);
  const int64_t down = ceil_div<int64_t>(result.rows, kTile);
  const int64_t left = blockIdx.x % across * kTile;
  const int64_t top = blockIdx.x / across % down * kTile;
  const int64_t batch = blockIdx.x / across / down;
  const Rows rows = terms.rows_of(batch);
  if (top >= rows.end || top + kTile <= rows.begin) return;
  const int x = static_cast<int>(threadIdx.x) % kSide;
  const int y = static_cast<int>(threadIdx.x) / kSide;

  Sum sums[kLattice * kLattice] = {};
  for (int64_t start = 0; start < terms.a.elements.cols; start += kDepth) {
    load_panel<Sum>(a, terms.a, top, start, batch);
    load_panel<Sum>(b, terms.b, left, start, batch);
    __syncthreads();
    for (int k = 0; k < kDepth; ++k) {
      KUKRI_UNROLL
      for (int i = 0; i < kLattice * kLattice; ++i) {
        sums[i] = sums[i] + (a[k][y + (i / kLattice * kSide)] * b[k][x + (i % kLattice * kSide)]);
      }
    }
    __syncthreads();
  }

  // Only this copy is indexed at run time, so the sums stay in registers and the formula is compiled once.
  Sum finished[kLattice * kLattice];
  KUKRI_UNROLL
  for (int i = 0; i < kLattice * kLattice; ++i) finished[i] = sums[i];
  KUKRI_NO_UNROLL
  for (int i = 0; i < kLattice * kLattice; ++i) {
    const int64_t row = top + (y + (i / kLattice * kSide));
    const int64_t col = left + (x + (i % kLattice * kSide));
    if (row < rows.begin || row >= rows.end || col >= result.cols) continue;
    *static_cast<Sum*>(result.address(row, col, batch)) = narrowed<Sum>(terms.x_at(finished[i], row, col, batch));
  }
}

/// Each row of the grid adds one share of every element to a result that starts as zeros.
__global__ void __launch_bounds__(kThreads) convolution_kernel(ConvTerms terms, double* result) {
  for (int64_t index = my_first_element(); index < terms.elements(); index += threads_in_row()) {
    atomicAdd(result + index, terms.share_of(index, blockIdx.y, gridDim.y));
  }
}

// The peer's activation gives each thread one vector of D.

template <class T, int width>
struct alignas(sizeof(T) * width) Vector {
  T elements[width];
};

/// For a gate, `x` is runs of `run` vectors that go through the function, each followed by as many that multiply them.
template <class T, int width>
__global__ void __launch_bounds__(kThreads)
    activation_kernel(const Vector<T, width>* x, Vector<T, width>* d, unsigned vectors, unsigned run, Activation kind) {
  const unsigned index = (blockIdx.x * kThreads) + threadIdx.x;
  if (index >= vectors) return;
  const bool gated = is_gated(kind);
  const unsigned from = gated ? index + (index / run * run) : index;
  const Vector<T, width> left = x[from];
  const Vector<T, width> right = x[gated ? from + run : from];
  const auto store = [&](auto function) {
    Vector<T, width> result;
    KUKRI_UNROLL
    for (int i = 0; i < width; ++i) {
      const float factor = gated ? static_cast<float>(right.elements[i]) : 1;
      result.elements[i] = static_cast<T>(function(static_cast<float>(left.elements[i])) * factor);
    }
    d[index] = result;
  };
  // One branch for the whole vector. The tanh form of GELU is v times a logistic function too.
  if (kind == Activation::silu || kind == Activation::swiglu) {
    store([](float v) { return __fdividef(v, 1 + __expf(-v)); });
  } else if (kind == Activation::gelu || kind == Activation::geglu) {
    store([](float v) { return v * (0.5F + (0.5F * erff(v * 0.70710678F))); });
  } else {
    store([](float v) { return __fdividef(v, 1 + __expf(-v * (1.5957691F + (0.07135482F * v * v)))); });
  }
}

/// Returns this launch's own error, where cudaGetLastError() might return one that the library has handled.
template <class... Parameters>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, cudaStream_t stream,
                   std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {static_cast<void*>(&arguments)...};
  return cudaLaunchKernel(kernel, grid, kThreads, addresses, 0, stream);
}

template <class T, int width = 16 / sizeof(T)>
cudaError_t activate_as(const void* x, void* d, int64_t elements, int64_t run, Activation kind, cudaStream_t stream) {
  if constexpr (width > 1) {
    const bool aligned = reinterpret_cast<uintptr_t>(d) % sizeof(Vector<T, width>) == 0;
    if (run % width != 0 || !aligned) return activate_as<T, 1>(x, d, elements, run, kind, stream);
  }
  if (elements / width > kMaxExtent) return cudaErrorInvalidValue;
  const auto vectors = static_cast<unsigned>(elements / width);
  return launch(activation_kernel<T, width>, ceil_div<unsigned>(vectors, kThreads), stream,
                static_cast<const Vector<T, width>*>(x), static_cast<Vector<T, width>*>(d), vectors,
                static_cast<unsigned>(run / width), kind);
}

}  // namespace

cudaError_t fill(const Ring& ring, const Distribution& values, uint64_t seed, cudaStream_t stream) {
  return launch(fill_kernel, grid_over(ring), stream, ring, values, seed);
}

cudaError_t fill(const Ring& ring, const RandomMatrix& matrix, cudaStream_t stream) {
  return launch(matrix_kernel, grid_over(ring), stream, ring, matrix);
}

cudaError_t fill(const Ring& weights, const RandomScales& scales, cudaStream_t stream) {
  return launch(scales_kernel, grid_over(weights), stream, weights, scales);
}

cudaError_t multiply_in_f64(const Terms& terms, const AnyView& x, cudaStream_t stream) {
  const int64_t tiles = ceil_div<int64_t>(x.rows, kTile) * ceil_div<int64_t>(x.cols, kTile) * terms.batch_count();
  if (tiles > kMaxExtent) return cudaErrorInvalidValue;
  return launch(is_complex(x.type) ? reference_kernel<Number> : reference_kernel<double>, static_cast<unsigned>(tiles),
                stream, terms, x);
}

cudaError_t multiply_in_f64(const Operator& matrix, const Probe* x, Probe* y, cudaStream_t stream) {
  const int64_t blocks = std::min(ceil_div<int64_t>(matrix.lines(), kThreads / 32), kBlocks);
  return launch(vector_kernel, static_cast<unsigned>(blocks), stream, matrix, x, y);
}

cudaError_t convolve_in_f64(const ConvTerms& terms, double* x, cudaStream_t stream) {
  const cudaError_t error = cudaMemsetAsync(x, 0, terms.elements() * sizeof(double), stream);
  if (error != cudaSuccess) return error;
  const int64_t across = std::min(ceil_div<int64_t>(terms.elements(), kThreads), kBlocks);
  const int64_t shares = std::min(kBlocks / across, terms.most_shares());
  return launch(convolution_kernel, {static_cast<unsigned>(across), static_cast<unsigned>(shares)}, stream, terms, x);
}

cudaError_t compare(const Ring& ring, const Judge& judge, Comparison* comparison, cudaStream_t stream) {
  const cudaError_t error = launch(compare_kernel, grid_over(ring), stream, ring, judge, &comparison->verdict);
  return error != cudaSuccess ? error : launch(sample_kernel, 1, stream, ring, judge, comparison);
}

cudaError_t activate(const void* x, const AnyView& d, Order order, Activation activation, cudaStream_t stream) {
  const int64_t elements = d.batch_count * d.rows * d.cols;
  int64_t run = elements;
  if (is_gated(activation)) run = order == Order::row_major ? d.cols : d.rows * d.cols;
  if (d.type == DataType::f16) return activate_as<half_t>(x, d.data, elements, run, activation, stream);
  if (d.type == DataType::bf16) return activate_as<bfloat16_t>(x, d.data, elements, run, activation, stream);
  if (d.type == DataType::f32) return activate_as<float>(x, d.data, elements, run, activation, stream);
  return cudaErrorInvalidValue;
}

}  // namespace kukri::cli
