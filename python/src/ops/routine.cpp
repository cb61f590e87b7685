// A BLAS routine or a solver. Its results are the matrix that it writes, and then any record and info.
#include <optional>
#include <vector>

#include <kukri/linalg.hpp>

#include "python/src/common/batches.hpp"
#include "python/src/common/keywords.hpp"
#include "python/src/common/operation.hpp"
#include "python/src/common/overlap.hpp"
#include "python/src/common/transfer.hpp"

namespace kukri::python {
namespace {

Routine read_routine(nb::handle value) {
  const char* const text = read_text("the routine", value);
  for (int index = 0; index <= static_cast<int>(Routine::refined_solve); ++index) {
    if (std::strcmp(text, name_of(static_cast<Routine>(index))) == 0) return static_cast<Routine>(index);
  }
  fail(PyExc_ValueError, "there is no routine %R", value.ptr());
}

bool factorises(Routine routine) { return routine == Routine::cholesky || routine == Routine::lu_factor; }
bool updates_triangle(Routine routine) { return routine >= Routine::syrk && routine <= Routine::her2k; }
/// Whether the routine turns each column of B into a column of the result, or on the right each row into a row.
bool overwrites_b(Routine routine) {
  return routine == Routine::trmm || routine == Routine::trsm || routine == Routine::cholesky_solve ||
         routine == Routine::lu_solve;
}

Axes without_last(Axes shape, int count) {
  for (; count > 0; --count) shape.erase(shape.size() - 1);
  return shape;
}

/// The array's last `own` axes are a matrix, a row or one element. The others must broadcast to `batch`.
Stack stack_of(const Array& array, int own, const Axes& batch) {
  Stack stack;
  stack.strides = batch;
  bool fits = array.rank() >= own && array.rank() - own <= batch.size();
  for (int place = 0; place < batch.size(); ++place) {
    const int64_t extent = array.shape.from_end(own + place);
    fits = fits && (extent == 1 || extent == batch.from_end(place));
    stack.strides[batch.size() - 1 - place] = extent == 1 ? 0 : array.strides.from_end(own + place);
  }
  if (!fits) {
    fail(PyExc_ValueError, "%s has the shape %s: it needs %d dimensions after a batch that broadcasts to %s",
         array.name, array.shape.text().c_str(), own, batch.text().c_str());
  }
  Geometry matrix{own > 1 ? array.shape.from_end(1) : 1, own > 0 ? array.shape.from_end(0) : 1};
  matrix.col_stride = matrix.cols > 1 ? array.strides.from_end(0) : 1;
  matrix.row_stride = matrix.rows > 1 ? array.strides.from_end(1) : matrix.cols * matrix.col_stride;
  stack.matrix = AnyView(array.data, array.type, matrix, array.conjugate);
  return stack;
}

/// One call. The Python functions have fitted the extents of the matrices, and the runtime checks them again.
class RoutineRun {
 public:
  struct Fields {
    KUKRI_CALL_FIELDS(routine, shape, a, b, start, pivots, original, alpha, beta, upper, left, unit, adjoint, checks,
                      precision, out_dtype, out, out_record, out_info);
  };

  RoutineRun(Request& request, const Fields& given)
      : request_(request),
        given_(given),
        routine_(read_routine(given_.routine)),
        shape_(read_axes("the result's shape", given_.shape, 2, Axes::kMax)),
        batch_(without_last(shape_, 2)),
        upper_(read_flag("upper", given_.upper)),
        left_(read_flag("left", given_.left)),
        unit_(read_flag("unitriangular", given_.unit)),
        adjoint_(read_flag("adjoint", given_.adjoint)),
        checks_(read_flag("check_errors", given_.checks)),
        context_(request, name_of_a(), factorises(routine_) ? given.start : given.a) {
    read_inputs();
    read_results();
    check_outputs_apart();
  }

  void run() {
    options_.stream = context_.stream();
    check_may_wait();
    if (pivots_ && first_.device == kHost) check_pivots(*pivots_);
    if (!given_.out.is_none()) static_cast<void>(plan(false));  // What the runtime refuses leaves `out` alone.
    start_results();
    for_each_launch([&](const RoutineCall& call) { return run_routine(call, options_); });
    if (routine_ == Routine::cholesky && shape_.product() != 0)
      context_.framework().keep_triangle(request_.results[0], upper_);
    if (routine_ == Routine::refined_solve) record_refinement();
    request_.report_writes();  // They have changed even if the check raises.
    if (checks_) check_info();
  }

  size_t plan(bool prepares) {
    size_t most = 0;
    for_each_launch([&](const RoutineCall& call) {
      size_t bytes = 0;
      Status status = prepares ? prepare_routine(call, options_, bytes) : routine_workspace(call, options_, bytes);
      most = std::max(most, bytes);
      return status;
    });
    return most;
  }

 private:
  /// The callers' names for the first matrix, and for the one that the result starts as.
  [[nodiscard]] const char* name_of_a() const {
    if (routine_ == Routine::cholesky_solve) return "factor";
    return routine_ == Routine::lu_solve && given_.original.is_none() ? "LU" : "a";
  }
  [[nodiscard]] const char* name_of_start() const {
    if (factorises(routine_)) return "a";
    return overwrites_b(routine_) ? "b" : "c";
  }

  void read_inputs() {
    using enum DataType;
    if (routine_ == Routine::refined_solve) check_type(first_, {f64, c128});
    if (routine_ == Routine::syrk) {
      check_type(first_, {f16, bf16, f32, f64, c64, c128});
    } else {
      check_type(first_, {f32, f64, c64, c128});
    }
    if (!factorises(routine_)) a_ = first_;
    if (!given_.b.is_none())
      check_same_type(b_.emplace(context_.read(routine_ == Routine::gemv ? "x" : "b", given_.b)), first_);
    if (!given_.start.is_none() || overwrites_b(routine_)) start_ = context_.read(name_of_start(), given_.start);
    if (routine_ == Routine::lu_solve) {
      check_integers(pivots_.emplace(context_.read("pivots", given_.pivots)), without_last(first_.shape, 1));
    }
    options_.alpha = read_scalar(context_, "alpha", given_.alpha, alpha_);
    options_.beta = read_scalar(context_, "beta", given_.beta, beta_);
    check_beta_has_c(options_.beta, given_.beta, start_.has_value());
    options_.precision = read_choice<Precision>("precision", given_.precision, "f32");
  }

  static void check_integers(const Array& array, const Axes& shape) {
    check_type(array, {DataType::s32});
    check_shape(array, shape);
    if (is_contiguous(array)) return;
    fail(PyExc_ValueError, "%s has the strides %s: it must be contiguous", array.name, array.strides.text().c_str());
  }

  /// On a GPU the host does not see them, and the kernel gives NaN instead.
  static void check_pivots(const Array& pivots) {
    const int64_t n = pivots.shape.from_end(0);
    for (int64_t index = 0; index < pivots.shape.product(); ++index) {
      const int32_t pivot = static_cast<const int32_t*>(pivots.data)[index];
      if (pivot > index % n && pivot <= n) continue;
      fail(PyExc_ValueError,
           "pivots has %d at place %ld: it must be from %ld to %ld, as lu_factor gives. Add 1 to pivots that count "
           "from 0, as SciPy's and JAX's do",
           pivot, index % n, (index % n) + 1, n);
    }
  }

  void add_integers(std::optional<Array>& array, const char* name, nb::handle out, const Axes& shape) {
    check_integers(array.emplace(context_.add_result(shape, DataType::s32, {.out = out, .name = name})), shape);
  }

  void read_results() {
    d_ = context_.add_result(shape_, first_.type, {given_.out, given_.out_dtype});
    if (d_.conjugate) throw Lazy("out");
    if (size_of(first_.type) != 2 || d_.type != DataType::f32) check_same_type(d_, first_);
    if (start_) check_same_type(*start_, factorises(routine_) || overwrites_b(routine_) ? first_ : d_);

    const bool refines = routine_ == Routine::refined_solve;
    if (refines && batch_.size() != 0) fail(PyExc_ValueError, "refined_solve takes one matrix, and no batch");
    if (refines || routine_ == Routine::lu_factor) {
      Axes shape = batch_;
      shape.push_back(refines ? 2 : std::min(shape_.from_end(0), shape_.from_end(1)));
      add_integers(record_, "out's pivots", given_.out_record, shape);
    }
    if (refines || factorises(routine_)) add_integers(info_, "out's info", given_.out_info, batch_);
  }

  [[nodiscard]] bool starts_in_place() const { return start_ && !start_->conjugate && same_elements(d_, *start_); }

  void check_outputs_apart() const {
    const auto check_output = [&](const Array& output) {
      check_distinct(output);
      for (const std::optional<Array>* other : {&a_, &b_, &start_, &pivots_, &alpha_, &beta_, &record_, &info_}) {
        if (!*other || &**other == &output || (other == &start_ && &output == &d_ && starts_in_place())) continue;
        check_apart(output, **other, routine_ == Routine::refined_solve ? nullptr : name_of_start());
      }
    };
    if (!given_.out.is_none()) check_output(d_);
    if (!given_.out_record.is_none() && record_) check_output(*record_);
    if (!given_.out_info.is_none() && info_) check_output(*info_);
  }

  void check_may_wait() const {
    const bool refines = routine_ == Routine::refined_solve;
    if (!refines && !checks_) return;
    const runtime::Platform* platform = nullptr;
    DeviceInfo target;
    check(runtime::open_device(platform, target));
    if (!platform->device().is_capturing(options_.stream)) return;
    fail(PyExc_RuntimeError, "this call waits for its stream to %s, and so cannot be captured in a CUDA graph: use %s",
         refines ? "see whether it has converged" : "look for a failed pivot",
         refines ? "solve_ex" : "cholesky_ex, lu_factor_ex or solve_ex, without check_errors");
  }

  /// Gives the results the values that the runtime reads or leaves.
  void start_results() {
    if (shape_.product() == 0) {
      if (info_) context_.clear(*info_, options_.stream);
    } else if (start_) {
      const bool is_unread = !updates_triangle(routine_) && routine_ <= Routine::hemm && options_.beta.is(0);
      if (!is_unread && !starts_in_place()) context_.framework().assign(request_.results[0], given_.start);
    } else if (updates_triangle(routine_)) {
      context_.framework().assign(request_.results[0], nb::int_(0));
    }
  }

  /// Calls `work(call)` for each launch, without the GIL.
  template <class Work>
  void for_each_launch(const Work& work) {
    if (shape_.product() == 0) return;
    // Those that the routine lacks stay empty.
    const auto input = [&](const std::optional<Array>& array, int own) {
      Stack stack = stack_of(array.value_or(Array{}), array ? own : 0, batch_);
      if (!array) stack.matrix = {};
      stack.has_rows = false;
      return stack;
    };
    Stack a = input(a_, 2);
    Stack b = input(b_, 2);
    Stack pivots = input(routine_ == Routine::lu_factor ? record_ : pivots_, 1);
    Stack info = input(info_, 0);
    Stack d = stack_of(d_, 2, batch_);
    // Right-hand sides that share a matrix become one wide B. Batches folds rows, which on the left are B's columns.
    const bool turns = overwrites_b(routine_) && left_;
    if (turns) d.matrix = d.matrix.transposed();
    Stack* const stacks[] = {&a, &b, &d, &pivots, &info};
    const Batches batches(batch_, stacks, overwrites_b(routine_));
    if (turns) d.matrix = d.matrix.transposed();

    check(context_.run([&]() -> Status {
      for (int64_t launch = 0; launch < batches.launches(); ++launch) {
        const auto view = [&](const Stack& stack) { return batches.view(stack, launch); };
        KUKRI_TRY(launch_batch(work, {view(a), view(b), view(d), view(pivots), view(info)}));
      }
      return {};
    }));
  }

  struct Views {
    AnyView a, b, d, pivots, info;
  };

  /// The runtime takes pivots and info packed, one set to a matrix. Where they lie otherwise, each matrix goes alone.
  template <class Work>
  Status launch_batch(const Work& work, const Views& views) {
    const auto is_packed = [](const AnyView& view) { return view.batch_count == 1 || view.batch_stride == view.cols; };
    const bool pairs = !pivots_ || views.pivots.batch_count == views.a.batch_count;
    if (pairs && is_packed(views.pivots) && is_packed(views.info)) return work(call_of(views));
    for (int64_t index = 0; index < views.d.batch_count; ++index) {
      const auto one = [&](const AnyView& view) {
        return AnyView(view.matrix(index), view.type, view.batched(1, 0), view.conjugate);
      };
      KUKRI_TRY(work(call_of({one(views.a), one(views.b), one(views.d), one(views.pivots), one(views.info)})));
    }
    return {};
  }

  /// A^H X = B is X^T conj(A) = B^T, and likewise on the right.
  RoutineCall call_of(const Views& views) {
    return {.routine = routine_,
            .a = adjoint_ ? views.a.conjugated() : views.a,
            .b = views.b,
            .d = adjoint_ ? views.d.transposed() : views.d,
            .side = left_ != adjoint_ ? Side::left : Side::right,
            .triangle = upper_ ? Triangle::upper : Triangle::lower,
            .diagonal = unit_ ? Diagonal::unit : Diagonal::stored,
            .pivots = static_cast<int32_t*>(views.pivots.data),
            .info = static_cast<int32_t*>(views.info.data),
            .outcome = &refinement_};
  }

  void record_refinement() {
    if (!record_ || !info_) return;
    const int32_t record[] = {refinement_.fell_back ? 1 : 0, refinement_.iterations};
    const int32_t info = refinement_.info;
    void* const record_to = record_->data;
    void* const info_to = info_->data;
    check(context_.run([&]() -> Status {
      KUKRI_TRY(transfer(record_to, record, sizeof record, first_.device, options_.stream));
      return transfer(info_to, &info, sizeof info, first_.device, options_.stream);
    }));
  }

  void check_info() {
    if (!info_) return;
    std::vector<int32_t> info(batch_.product());
    const void* const from = info_->data;
    check(context_.run(
        [&] { return transfer(info.data(), from, info.size() * sizeof(int32_t), first_.device, options_.stream); }));
    const auto failed = std::ranges::find_if(info, [](int32_t pivot) { return pivot != 0; });
    if (failed == info.end()) return;
    nb::module_::import_("kukri._base.failure")
        .attr("raise_failure")(given_.routine, *failed, failed - info.begin(), to_tuple(batch_));
  }

  Request& request_;
  Fields given_;
  Routine routine_;
  Axes shape_;  ///< Of the result.
  Axes batch_;
  bool upper_, left_, unit_, adjoint_, checks_;
  DeviceContext context_;
  const Array& first_ = context_.first();
  Options options_;
  std::optional<Array> a_, b_, start_, pivots_, alpha_, beta_;

  Array d_;
  std::optional<Array> record_, info_;
  Refinement refinement_;
};

const Registration kRoutine([](nb::module_&) { add_operation<RoutineRun>("routine"); });

}  // namespace
}  // namespace kukri::python
