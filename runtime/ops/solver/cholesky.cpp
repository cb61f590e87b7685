// Cholesky's factorisation.
#include <kukri/blas/params.hpp>
#include <kukri/solver/params.hpp>

#include "runtime/ops/solver/panels.hpp"

namespace kukri::runtime {
namespace {

using solver::detail::CholeskyParams;
using solver::detail::CholeskyShape;

constexpr KernelTemplate kCholesky{"solver", "cholesky", "Cholesky", "CholeskyParams"};
constexpr KernelTemplate kSmallCholesky{"solver", "small_cholesky", "SmallCholesky", "PanelParams"};

class Cholesky {
 public:
  Cholesky(RoutineContext& routine, const AnyView& a, int32_t* info) : routine_(routine), a_(a), info_(info) {
    if (a.rows <= 64) leaf_ = 64;
  }

  void run(const SolverConfig& config) {
    if (is_complex(a_.type) && a_.rows > 64) make_diagonal_real(routine_, a_);
    sweep(
        routine_, config, a_, [&](auto... range) { factor(range...); }, [&](auto... ranges) { update(ranges...); },
        [](auto...) {});
  }

 private:
  void factor(int64_t begin, int64_t end) {
    const int64_t width = end - begin;
    // While SMs would be idle, the kernel solves for the rows beneath too. Then only f32 has the registers for 128.
    const bool solves = a_.rows > 64 && ceil_div<int64_t>(a_.rows - begin, CholeskyShape::kHeight) * a_.batch_count <=
                                            routine_.context.usable_sms();
    const CholeskyShape shape{a_.type, solves && a_.type != DataType::f32 ? 64 : leaf_, solves};
    if (width > shape.order) {
      const int64_t cut = begin + first_half(width, shape.order);
      factor(begin, cut);
      update(begin, cut, cut, end);
      factor(cut, end);
      return;
    }
    const AnyView square = a_.block(begin, begin, width, width);
    const CholeskyParams params{
        {solves ? a_.block(begin, begin, a_.rows - begin, width) : square, static_cast<int>(begin), info_}, unwritten_};
    routine_.context.launch(jit_kernel(kCholesky, shape.launch(), shape.type, shape.order, shape.solves), params);
    unwritten_ = params.shares() > 1 ? static_cast<int>(width) : 0;
    if (!solves)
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
  int unwritten_ = 0;  ///< See CholeskyParams::earlier.
  int leaf_ = blas::detail::TriangularParams::order(a_.type);
};

}  // namespace

void factor_cholesky(RoutineContext& routine, const SolverConfig& config, const AnyView& a, int32_t* info) {
  if (a.rows > blas::detail::SmallShape::kMaxOrder) return Cholesky(routine, a, info).run(config);
  launch_small(routine, kSmallCholesky, {a, 0, info});
}

}  // namespace kukri::runtime
