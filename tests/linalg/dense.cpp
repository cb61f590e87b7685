#include "dense.hpp"

namespace kukri::test {

Dense Dense::transposed(bool conjugate) const {
  return of(cols_, rows_,
            [&](int row, int col) { return conjugate ? std::conj((*this)(col, row)) : (*this)(col, row); });
}

Dense Dense::half(Triangle triangle, Diagonal diagonal) const {
  return of(rows_, cols_, [&](int row, int col) -> Number {
    if (row == col && diagonal == Diagonal::unit) return 1;
    return lies_in(triangle, row, col) ? (*this)(row, col) : 0;
  });
}

Dense Dense::mirrored(Triangle triangle, bool hermitian) const {
  return of(rows_, cols_, [&](int row, int col) -> Number {
    if (row == col && hermitian) return (*this)(row, col).real();
    if (lies_in(triangle, row, col)) return (*this)(row, col);
    return hermitian ? std::conj((*this)(col, row)) : (*this)(col, row);
  });
}

double Dense::column_norm(int col) const {
  double sum = 0;
  for (int row = 0; row < rows_; ++row) sum += magnitude((*this)(row, col));
  return sum;
}

double Dense::norm() const {
  double largest = 0;
  for (int col = 0; col < cols_ && !std::isnan(largest); ++col) largest = std::max(column_norm(col), largest);
  return largest;
}

void Dense::swap_rows(int first, int second) {
  for (int col = 0; col < cols_; ++col) std::swap((*this)(first, col), (*this)(second, col));
}

Dense operator*(const Dense& a, const Dense& b) {
  Dense product(a.rows(), b.cols());
  b.for_each([&](int k, int col) {
    const Number factor = b(k, col);
    if (factor == 0.) return;
    for (int row = 0; row < a.rows(); ++row) product(row, col) += a(row, k) * factor;
  });
  return product;
}

Dense operator*(Number factor, const Dense& a) {
  return Dense::of(a.rows(), a.cols(), [&](int row, int col) { return factor == 0. ? 0 : factor * a(row, col); });
}

Dense operator+(const Dense& a, const Dense& b) {
  return Dense::of(a.rows(), a.cols(), [&](int row, int col) { return a(row, col) + b(row, col); });
}

Dense operator-(const Dense& a, const Dense& b) {
  return Dense::of(a.rows(), a.cols(), [&](int row, int col) { return a(row, col) - b(row, col); });
}

int eliminate(Dense a, std::vector<int32_t>& pivots) {
  int info = 0;
  for (int step = 0; step < std::min(a.rows(), a.cols()); ++step) {
    int best = step;
    for (int row = step + 1; row < a.rows(); ++row) {
      if (magnitude(a(row, step)) > magnitude(a(best, step))) best = row;
    }
    pivots.push_back(best + 1);
    a.swap_rows(step, best);
    if (a(step, step) == 0.) {
      if (info == 0) info = step + 1;
      continue;
    }
    for (int col = step + 1; col < a.cols(); ++col) {
      const Number factor = a(step, col) / a(step, step);
      for (int row = step + 1; row < a.rows() && factor != 0.; ++row) a(row, col) -= a(row, step) * factor;
    }
  }
  return info;
}

}  // namespace kukri::test
