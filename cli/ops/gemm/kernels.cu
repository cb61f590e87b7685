#include "cli/harness/launch.cuh"
#include "cli/ops/gemm/reference.hpp"

namespace kukri::cli {
namespace {

struct SeededValues {
  Distribution values;
  uint64_t seed;

  /// Sets the element that lies `index` after the view's first.
  KUKRI_HOST_DEVICE void fill(const AnyView& view, int64_t index) const {
    write_element(view.type, static_cast<char*>(view.data) + (index * size_of(view.type)), values.draw(seed, index));
  }
};

/// All of a warp's threads call it.
__device__ void add_up(double* total, double mine) {
  const double sum = sum_over_warp(mine);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

__global__ void __launch_bounds__(kThreads) compare_kernel(RotatingBuffer buffer, Judge judge, Verdict* verdict) {
  const AnyConstView copy = buffer.at(my_copy());
  Verdict mine;
  for (int64_t index = my_first_element(); index < buffer.elements(); index += threads_in_row()) {
    judge.judge(copy, my_copy(), index, mine);
  }
  add_up(&verdict->squared_errors, mine.squared_errors);
  add_up(&verdict->squared_values, mine.squared_values);
  if (mine.wrong == 0) return;
  atomicAdd(&verdict->wrong, mine.wrong);
  atomicMin(&verdict->first, mine.first);
}

__global__ void __launch_bounds__(kThreads) sample_kernel(RotatingBuffer buffer, Judge judge, Comparison* comparison) {
  if (threadIdx.x != 0 || comparison->verdict.wrong == 0) return;
  const auto first = static_cast<int64_t>(comparison->verdict.first);
  comparison->first = judge.sample(buffer.at(static_cast<int>(first / buffer.elements())), first % buffer.elements());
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

/// The rows of one batch, side by side.
std::vector<Number> rows_of(const Factor& factor, int64_t batch) {
  std::vector<Number> rows;
  rows.reserve(factor.elements.rows * factor.elements.cols);
  for (int64_t row = 0; row < factor.elements.rows; ++row) {
    for (int64_t k = 0; k < factor.elements.cols; ++k) rows.push_back(factor.at(row, k, batch));
  }
  return rows;
}

void multiply_on_host(const Terms& terms, const AnyView& x) {
  const int64_t depth = terms.a.elements.cols;
  for (int64_t batch = 0; batch < terms.batch_count(); ++batch) {
    const std::vector<Number> a = rows_of(terms.a, batch);
    const std::vector<Number> b = rows_of(terms.b, batch);
    const auto [begin, end] = terms.rows_of(batch);
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t col = 0; col < x.cols; ++col) {
        Number sum = 0;
        for (int64_t k = 0; k < depth; ++k) sum = sum + (a[(row * depth) + k] * b[(col * depth) + k]);
        write_element(x.type, x.address(row, col, batch), terms.x_at(sum, row, col, batch));
      }
    }
  }
}

// The baseline's activation gives each thread one vector of D.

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

template <class T, int width = 16 / sizeof(T)>
cudaError_t activate_as(const void* x, void* d, int64_t elements, int64_t run, Activation kind, cudaStream_t stream) {
  if constexpr (width > 1) {
    const bool aligned = reinterpret_cast<uintptr_t>(d) % sizeof(Vector<T, width>) == 0;
    if (run % width != 0 || !aligned) return activate_as<T, 1>(x, d, elements, run, kind, stream);
  }
  if (elements / width > kMaxExtent) return cudaErrorInvalidValue;
  const auto vectors = static_cast<unsigned>(elements / width);
  return try_launch(activation_kernel<T, width>, ceil_div<unsigned>(vectors, kThreads), stream,
                    static_cast<const Vector<T, width>*>(x), static_cast<Vector<T, width>*>(d), vectors,
                    static_cast<unsigned>(run / width), kind);
}

}  // namespace

void fill(const RotatingBuffer& buffer, const Distribution& values, uint64_t seed, const DeviceContext& device) {
  fill_copies(buffer, SeededValues{values, seed}, buffer.elements(), device);
}

void fill(const RotatingBuffer& weights, const RandomScales& scales, const DeviceContext& device) {
  fill_copies(weights, scales, scales.places(), device);
}

void fill(const RotatingBuffer& samples, const PreciseErrors& errors, const DeviceContext& device) {
  fill_copies(samples, errors, PreciseErrors::kSamples, device);
}

void multiply_in_f64(const Terms& terms, const AnyView& x, const DeviceContext& device) {
  if (device.emulated) return multiply_on_host(terms, x);
  const int64_t tiles = ceil_div<int64_t>(x.rows, kTile) * ceil_div<int64_t>(x.cols, kTile) * terms.batch_count();
  const auto kernel = is_complex(x.type) ? reference_kernel<Number> : reference_kernel<double>;
  const cudaError_t error = tiles > kMaxExtent
                                ? cudaErrorInvalidValue
                                : try_launch(kernel, static_cast<unsigned>(tiles), device.stream, terms, x);
  DeviceContext::require_launch(error, "compute the reference");
}

void compare(const RotatingBuffer& d, const Judge& judge, Comparison* comparison, const DeviceContext& device) {
  if (device.emulated) {
    Verdict& verdict = comparison->verdict;
    for (int64_t index = 0; index < d.elements(); ++index) judge.judge(d.first, 0, index, verdict);
    if (verdict.wrong > 0) comparison->first = judge.sample(d.first, static_cast<int64_t>(verdict.first));
    return;
  }
  DeviceContext::require_launch(try_launch(compare_kernel, grid_over(d), device.stream, d, judge, &comparison->verdict),
                                "compare D");
  DeviceContext::require_launch(try_launch(sample_kernel, 1, device.stream, d, judge, comparison), "compare D");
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
