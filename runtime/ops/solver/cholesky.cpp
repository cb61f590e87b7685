// Cholesky's factorisation.
#include <kukri/blas/params.hpp>
#include <kukri/solver/params.hpp>

#include "runtime/ops/solver/panels.hpp"

namespace kukri::runtime {
namespace {

using solver::detail::PanelParams;

constexpr KernelTemplate kCholesky{"solver", "cholesky", "Cholesky", "PanelParams"};
constexpr KernelTemplate kSmallCholesky{"solver", "small_cholesky", "SmallCholesky", "PanelParams"};

class Cholesky {
 public:
  Cholesky(RoutineContext& routine, const AnyView& a, int32_t* info) : routine_(routine), a_(a), info_(info) {
    if (a.rows <= 64) leaf_ = 64;
  }

  void run(const SolverConfig& config) {
    if (is_complex(a_.type) && a_.rows > leaf_) make_diagonal_real(routine_, a_);
    sweep(
        routine_, config, a_, [&](auto... range) { factor(range...); }, [&](auto... ranges) { update(ranges...); },
        [](auto...) {});
  }

 private:
  void factor(int64_t begin, int64_t end) {
    const int64_t width = end - begin;
    if (width > leaf_) {
      const int64_t cut = begin + first_half(width, leaf_);
      factor(begin, cut);
      update(begin, cut, cut, end);
      factor(cut, end);
      return;
    }
    const AnyView square = a_.block(begin, begin, width, width);
    routine_.context.launch(
        jit_kernel(kCholesky, solver::detail::CholeskyShape{a_.type, leaf_}.launch(), a_.type, leaf_),
        PanelParams{square, static_cast<int>(begin), info_});
    solve_triangular(routine_, {square.conjugated()}, a_.block(end, begin, a_.rows - end, width).transposed());
  }

  void update(int64_t begin, int64_t end, int64_t first, int64_t last) {
    const AnyView l = a_.block(first, begin, a_.rows - first, end - begin);
    multiply(routine_, -1, l, rows_of(l, 0, last - first).transposed().conjugated(), 1,
             a_.block(first, first, l.rows, last - first), {.lower = true});
  }

  RoutineContext& routine_;
  AnyView a_;
  int32_t* info_;
  int leaf_ = blas::detail::TriangularParams::order(a_.type);
};

}  // namespace

void factor_cholesky(RoutineContext& routine, const SolverConfig& config, const AnyView& a, int32_t* info) {
  if (a.rows > blas::detail::SmallShape::kMaxOrder) return Cholesky(routine, a, info).run(config);
  launch_small(routine, kSmallCholesky, {a, 0, info});
}

}  // namespace kukri::runtime
