// The BLAS routines: mostly GEMMs, on blocks of the caller's matrices.
#pragma once

#include "runtime/ops/blas/routine.hpp"

namespace kukri::runtime {

struct BlasConfig {
  /// The kernel for the routine's large products. Without one, each runs as kukri::matmul would.
  std::optional<gemm::Config> kernel{};

  bool operator==(const BlasConfig&) const = default;
};
KUKRI_FIELDS(BlasConfig, kernel);

struct Blas : RoutineOperation {
  using Config = BlasConfig;
  static constexpr const char* kName = "blas";

  static Status choose(const Problem& /*problem*/, const DeviceInfo& /*target*/, Config& config) {
    config = {};
    return {};
  }
  static Status enqueue(Context& context, const Problem& problem, const Config& config);
  static std::vector<Config> candidates(const Problem& problem, const DeviceInfo& target);
  static Status check_entry(const Key& key, const Config& config, const DeviceInfo& target);
};

/// What the steps of one routine share.
struct RoutineContext {
  Context& context;
  const Options& options;
  std::optional<gemm::Config> kernel{};  ///< For the products of at least `large` multiplications.
  double large = 0;
  std::optional<gemm::detail::Problem>* first_large = nullptr;  ///< If set, it gets the first of those.
};

/// A product with no more rows or columns than this runs as GEMV.
inline constexpr int64_t kFewVectors = 4;

/// D = alpha A B + beta D. A zero alpha leaves A and B unread.
void multiply(RoutineContext& routine, const Scalar& alpha, const AnyConstView& a, const AnyConstView& b,
              const Scalar& beta, const AnyView& d, gemm::detail::BlasMode mode = {});

/// `to` = `from`, in its own type, or `to` += `from`.
void copy(RoutineContext& routine, const AnyConstView& from, const AnyView& to, bool adds = false);

/// A triangle of a square view.
struct Triangular {
  AnyConstView a;
  Triangle triangle = Triangle::lower;
  Diagonal diagonal = Diagonal::stored;

  [[nodiscard]] Triangular transposed() const { return {a.transposed(), kukri::transposed(triangle), diagonal}; }
  [[nodiscard]] Triangular adjoint() const { return Triangular{a.conjugated(), triangle, diagonal}.transposed(); }
};

/// Overwrites B with the X of A X = B.
void solve_triangular(RoutineContext& routine, const Triangular& a, const AnyView& b);

/// Overwrites B with A B.
void multiply_triangular(RoutineContext& routine, const Triangular& a, const AnyView& b);

/// Clears the imaginary parts of a square matrix's diagonal. A NaN there would spread to the real part in a product.
void make_diagonal_real(RoutineContext& routine, const AnyView& a);

/// Where to cut an extent that is over `leaf`: near its middle, at a multiple of `leaf`.
inline int64_t first_half(int64_t extent, int64_t leaf) { return ceil_div(extent, 2 * leaf) * leaf; }

/// The rows, or the columns, from `begin` to before `end`.
template <class View>
View rows_of(const View& view, int64_t begin, int64_t end) {
  return view.block(begin, 0, end - begin, view.cols);
}
template <class View>
View columns_of(const View& view, int64_t begin, int64_t end) {
  return view.block(0, begin, view.rows, end - begin);
}
/// What lies at and beyond an element of the diagonal.
template <class View>
View corner_of(const View& view, int64_t first) {
  return view.block(first, first, view.rows - first, view.cols - first);
}

}  // namespace kukri::runtime
