// Solves a linear system in three ways, from plain C++17.
#include <kukri/linalg.hpp>

#include "support.hpp"

constexpr int kSize = 150;

/// A is positive definite, and b is the sum of its columns, so x is all ones.
struct System {
  System() {
    for (int row = 0; row < kSize; ++row) {
      for (int col = 0; col < kSize; ++col) b(row, 0) += a(row, col) = 1.0 / (1 + std::abs(row - col));
    }
  }

  kukri::View<double, kukri::Order::column_major> a =
      kukri::column_major(example::filled(kSize * kSize, 0.0), kSize, kSize);
  kukri::View<double, kukri::Order::column_major> b = kukri::column_major(example::filled(kSize, 0.0), kSize, 1);
};

/// `info` is 0 unless the matrix was singular, or for Cholesky not positive definite.
kukri::Status check(const char* method, const double* x, const int32_t* info) {
  KUKRI_TRY(example::check(method, x, kSize, [](int) { return 1; }, 1e-12));
  if (*info == 0) return {};
  return kukri::Status::error(kukri::StatusCode::device_error, "%s: info is %d", method, *info);
}

kukri::Status solve() {
  auto* const pivots = example::filled<int32_t>(kSize, 0);
  auto* const info = example::filled<int32_t>(1, -1);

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
  const auto x = kukri::column_major(example::filled(kSize, 0.0), kSize, 1);
  kukri::Refinement outcome;
  KUKRI_TRY(kukri::refined_solve(third.a, third.b, x, outcome));
  std::printf("%d corrections, %s\n", outcome.iterations,
              outcome.fell_back ? "and then f64 after all" : "which converged");
  return check("refinement", x.data, &outcome.info);
}

int main() { return example::exit_code(solve()); }
