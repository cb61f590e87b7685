#include "runtime/ops/blas/blas.hpp"

#include <algorithm>

#include <kukri/blas/params.hpp>
#include <kukri/gemm/launch.hpp>

#include "runtime/ops/gemm/planner.hpp"

namespace kukri::runtime {
namespace {

using blas::detail::Coefficient;
using blas::detail::CopyParams;
using blas::detail::GemvParams;
using blas::detail::Reading;

constexpr KernelTemplate kCopy{"blas", "copy", "Copy", "CopyParams"};
constexpr KernelTemplate kGemv{"blas", "gemv", "Gemv", "GemvParams"};

Coefficient coefficient(const Scalar& scalar, DataType type) {
  return {gemm::detail::constant_of(scalar, type), scalar.view().data};
}

void copy(RoutineContext& routine, const AnyConstView& from, const AnyView& to, const Scalar& alpha, Reading reading,
          bool adds = false) {
  routine.context.launch(jit_kernel(kCopy, CopyParams::launch(to.type), to.type, from.type),
                         CopyParams{from, to, coefficient(alpha, to.type), reading, adds});
}

void scale(RoutineContext& routine, const Scalar& alpha, const AnyView& b) {
  if (!alpha.is(1)) copy(routine, b, b, alpha, Reading::plain);
}

/// A deep K is cut into enough slices to fill the GPU, and a second launch adds up their sums.
void gemv(RoutineContext& routine, GemvParams params) {
  const AnyView y = params.y;
  const auto launch = [&](const GemvParams& given) {
    routine.context.launch(jit_kernel(kGemv, GemvParams::launch(y.type, given.each), y.type, given.each), given);
  };
  params.vectors = static_cast<int>(y.cols);
  params.along_k = params.a.cols >= 32 && (y.rows == 1 || detail::order_of(params.a) == Order::row_major);
  // A warp then reads 512 bytes of a column at once, which memory delivers sooner than 128 of each of four.
  if (!params.along_k && params.a.row_stride == 1 && y.rows >= 4096) params.each = 16 / size_of(y.type);
  // A second launch takes about as long as 32 more elements for each thread.
  const int64_t each_thread = params.a.cols / params.parts();
  const int64_t slices =
      each_thread < 48 ? 1 : std::min(4 * routine.context.target().sm_count / params.jobs(), each_thread / 12);
  if (slices <= 1) {
    launch(params);
    return;
  }
  const Context::Scope scope(routine.context);
  const AnyView sums = routine.context.allocate(y.type, y.rows, slices * y.cols, y.batch_count);
  AnyConstView of_first = sums;
  of_first.cols = slices;
  of_first.col_stride *= y.cols;
  const GemvParams total{of_first, {}, y, params.alpha, params.beta, params.vectors, 1, sums.col_stride};
  params.y = sums;
  params.slices = static_cast<int>(slices);
  params.alpha = coefficient(1, y.type);
  params.beta = {};
  launch(params);
  launch(total);
}

/// Only squares on the diagonal are mirrored, in the workspace. The other blocks serve twice where they lie.
void multiply_symmetric(RoutineContext& routine, const AnyConstView& a, bool hermitian, const AnyConstView& b,
                        const AnyView& c) {
  // A mirrored square may be as large as the B that it multiplies, which is then many times the work.
  const int64_t leaf = std::clamp<int64_t>(b.cols, 2048, 8192);
  const Options& options = routine.options;
  const int64_t n = a.rows;
  if (n <= leaf) {
    const Context::Scope scope(routine.context);
    const AnyView whole = routine.context.allocate(a.type, n, n, detail::shares_matrix(a) ? 1 : a.batch_count);
    copy(routine, a, whole, 1, hermitian ? Reading::hermitian : Reading::symmetric);
    multiply(routine, options.alpha, whole, b, options.beta, c);
    return;
  }
  const int64_t cut = first_half(n, 256);
  const AnyConstView under = a.block(cut, 0, n - cut, cut);
  multiply_symmetric(routine, a.block(0, 0, cut, cut), hermitian, rows_of(b, 0, cut), rows_of(c, 0, cut));
  multiply_symmetric(routine, corner_of(a, cut), hermitian, rows_of(b, cut, n), rows_of(c, cut, n));
  multiply(routine, options.alpha, under, rows_of(b, 0, cut), 1, rows_of(c, cut, n));
  multiply(routine, options.alpha, (hermitian ? under.conjugated() : under).transposed(), rows_of(b, cut, n), 1,
           rows_of(c, 0, cut));
}

void apply_triangular(RoutineContext& routine, const RoutineCall& call) {
  const Scalar& alpha = routine.options.alpha;
  const Triangular a{call.a, call.triangle, call.diagonal};
  const bool left = call.side == Side::left;
  scale(routine, alpha, call.d);
  if (alpha.is(0)) return;
  const auto apply = call.routine == Routine::trsm ? solve_triangular : multiply_triangular;
  apply(routine, left ? a : a.transposed(), left ? call.d : call.d.transposed());
  // A 0 that only the device knows of must also wipe out whatever came of A.
  if (alpha.on_device()) copy(routine, call.d, call.d, alpha, Reading::none);
}

void update_triangle(RoutineContext& routine, const RoutineCall& call) {
  const Options& options = routine.options;
  const bool hermitian = (call.routine == Routine::herk || call.routine == Routine::her2k) && is_complex(call.d.type);
  const bool of_two = call.routine == Routine::syr2k || call.routine == Routine::her2k;
  const auto add = [&](const AnyConstView& a, const AnyConstView& b, const Scalar& beta, const AnyView& c) {
    const bool lower = call.triangle == Triangle::lower;
    multiply(routine, options.alpha, lower ? a : b, (lower ? b : a).transposed(), beta, lower ? c : c.transposed(),
             {.lower = true});
  };
  const auto seen = [&](const auto& view) { return hermitian ? view.conjugated() : view; };

  if (hermitian && !options.beta.is(0)) make_diagonal_real(routine, call.d);
  add(call.a, seen(of_two ? call.b : call.a), options.beta, call.d);
  // The conjugate of conj(alpha) B A^H has alpha itself, which may be on the device.
  if (of_two && !options.alpha.is(0)) add(seen(call.b), call.a, 1, seen(call.d));
  if (hermitian) make_diagonal_real(routine, call.d);
}

void multiply_symmetric(RoutineContext& routine, const RoutineCall& call) {
  if (routine.options.alpha.is(0)) {
    scale(routine, routine.options.beta, call.d);
    return;
  }
  const bool hermitian = call.routine == Routine::hemm;
  const bool left = call.side == Side::left;
  const bool lower = call.triangle == Triangle::lower;
  // On the right it is A's transpose that multiplies B's. Transposing a Hermitian matrix conjugates it.
  AnyConstView a = lower ? call.a : call.a.transposed();
  if (hermitian && lower != left) a = a.conjugated();
  multiply_symmetric(routine, a, hermitian, left ? call.b : call.b.transposed(), left ? call.d : call.d.transposed());
}

/// A large product has an eighth of all the routine's multiplications, or more.
Status enqueue_routine(RoutineContext routine, const RoutineCall& call) {
  routine.large = static_cast<double>(call.d.rows) * static_cast<double>(call.d.cols * call.d.batch_count) *
                  static_cast<double>(call.a.cols) / 8;
  if (call.routine == Routine::gemv) {
    multiply(routine, routine.options.alpha, call.a, call.b, routine.options.beta, call.d);
  } else if (call.routine <= Routine::her2k) {
    update_triangle(routine, call);
  } else if (call.routine <= Routine::hemm) {
    multiply_symmetric(routine, call);
  } else {
    apply_triangular(routine, call);
  }
  return routine.context.status();
}

}  // namespace

void multiply(RoutineContext& routine, const Scalar& alpha, const AnyConstView& a, const AnyConstView& b,
              const Scalar& beta, const AnyView& d, gemm::detail::BlasMode mode) {
  if (d.empty()) return;
  if (!mode.lower && mode.square == 0 && std::min(d.rows, d.cols) <= kFewVectors) {
    const bool turns = d.rows < d.cols;
    const AnyConstView matrix = turns ? b.transposed() : a;
    gemv(routine, {alpha.is(0) ? columns_of(matrix, 0, 0) : matrix, turns ? a.transposed() : b,
                   turns ? d.transposed() : d, coefficient(alpha, d.type), coefficient(beta, d.type)});
    return;
  }
  Context& context = routine.context;
  mode.non_persistent = context.is_trailing();
  gemm::detail::Problem problem{
      a, b, d, {.alpha = alpha, .beta = beta, .c = d, .max_sms = context.max_sms(), .stream = context.stream()}, mode};
  if (gemm::detail::suits(routine.options.precision, a.type)) problem.options.precision = routine.options.precision;
  const double products =
      static_cast<double>(d.rows) * static_cast<double>(d.cols * d.batch_count) * static_cast<double>(a.cols);
  const bool large = products >= routine.large && a.cols >= kLeastSplitDepth;
  if (large && routine.first_large != nullptr && !*routine.first_large) *routine.first_large = problem;
  if (!context.ok()) return;
  context.note(large && routine.kernel ? Matmul::enqueue(context, problem, *routine.kernel)
                                       : enqueue<Matmul>(context, problem));
}

void copy(RoutineContext& routine, const AnyConstView& from, const AnyView& to, bool adds) {
  copy(routine, from, to, 1, Reading::plain, adds);
}

void make_diagonal_real(RoutineContext& routine, const AnyView& a) {
  AnyView diagonal = columns_of(a, 0, 1);
  diagonal.row_stride += diagonal.col_stride;
  copy(routine, diagonal, diagonal, 1, Reading::real);
}

Status Blas::enqueue(Context& context, const Problem& problem, const Config& config) {
  KUKRI_TRY(check_target(problem.call.routine, context.target()));
  return enqueue_routine({context, problem.options, config.kernel}, problem.call);
}

std::vector<BlasConfig> Blas::candidates(const Problem& problem, const DeviceInfo& target) {
  Requirements needed;
  Context context(target, execution(problem), needed);
  std::optional<gemm::detail::Problem> product;
  std::vector<Config> configs(1);
  if (!enqueue_routine({.context = context, .options = problem.options, .first_large = &product}, problem.call).ok() ||
      !product)
    return configs;
  for (const gemm::Config& kernel : Matmul::candidates(*product, target)) {
    if (find_requirements<Blas>(problem, {kernel}, target, needed).ok()) configs.push_back({kernel});
  }
  return configs;
}

Status Blas::check_entry(const Key& key, const Config& config, const DeviceInfo& target) {
  if (!is_blas(key.routine))
    return Status::error(StatusCode::invalid_argument, "%s is a solver, and not of BLAS", name_of(key.routine));
  if (!config.kernel) return {};
  KUKRI_TRY(check_precision(*config.kernel, key.precision, kLeastSplitDepth));
  const DataType type = key.a.value_or(key.d).type;
  const gemm::detail::Spec spec{*config.kernel, {type}, {type, Order::column_major}, {key.d.type}};
  KUKRI_TRY(gemm::detail::check(spec));
  return check_fits(gemm::detail::launch_of(spec), target);
}

}  // namespace kukri::runtime
