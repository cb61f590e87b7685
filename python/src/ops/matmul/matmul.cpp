// kukri.matmul and kukri.grouped_matmul.
#include <cctype>
#include <memory_resource>
#include <string_view>
#include <vector>

#include <kukri/runtime.hpp>

#include "python/src/common/keywords.hpp"
#include "python/src/common/operation.hpp"
#include "python/src/common/overlap.hpp"
#include "python/src/common/torch.hpp"
#include "python/src/ops/matmul/shapes.hpp"
#include "python/src/ops/matmul/weights.hpp"
#include "runtime/ops/gemm/copies.hpp"

namespace kukri::python {
namespace {

/// The result's type where the caller names none.
void check_input_types(const Array& a, const Array& b, bool packed) {
  if (packed) {
    if (size_of(a.type) == 2 || a.type == DataType::e4m3 || a.type == DataType::s8) return;
    fail(PyExc_TypeError,
         "a has the dtype %s: packed weights need float16 or bfloat16, or with 4-bit integers float8_e4m3fn or int8",
         dtype_name(a.type));
  }
  const bool mix = (is_fp8(a.type) && is_fp8(b.type)) || (is_int8(a.type) && is_int8(b.type));
  if (mix || (a.type == b.type && a.type != DataType::s32)) return;
  fail(PyExc_TypeError,
       "a has the dtype %s and b %s: they must have the same floating-point or complex dtype, or both be float8, or "
       "both be 8-bit integers",
       dtype_name(a.type), dtype_name(b.type));
}

bool mentions(std::string_view text, std::string_view word) {
  const auto in_name = [&](size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!in_name(at - 1) && !in_name(at + word.size())) return true;
  }
  return false;
}

/// The runtime takes a term that is the same along an axis as a single row or column.
AnyView without_repeats(AnyView view) {
  if (view.row_stride == 0) view.rows = 1;
  if (view.col_stride == 0) view.cols = 1;
  return view;
}

/// One call: its arguments, checked and turned into the runtime's.
class MatmulCall {
 public:
  struct Fields {
    KUKRI_CALL_FIELDS(a, b, c, alpha, beta, bias, activation, scale_a, scale_b, out, out_dtype, precision,
                      batch_invariant, pre_activation, clamp, epilogue, operands, amax, scale_d, max_sms, workspace,
                      offsets, counts, gather, scatter, out_rows, zero_unused, packing, permutation, x_dtype,
                      finds_amax, min_rows);
  };

  MatmulCall(Request& request, const Fields& given)
      : given_(given),
        context_(request, "a", given.a),
        b_(read_b(given.b)),
        grouping_(read_groups(context_.first())),
        activation_(read_choice<Activation>("activation", given.activation, "none")),
        shapes_(context_.first(), b_, activation_, grouping_) {
    const Array& a = context_.first();
    check_input_types(a, b_, is_packed());
    terms_[kA] = {a, shapes_.left(a), Role::operand};
    terms_[kB].stack = shapes_.right(b_);
    read_sum();
    read_epilogue();
    if (const auto workspace = read_settings(context_, "matmul", given, options_))
      add_single(*workspace).written = true;
    add_results(request);
    check_outputs_apart();
  }

  void run() {
    options_.stream = context_.stream();
    for_each_launch([](const auto&... arguments) { return kukri::matmul(arguments...); });
  }

  size_t plan(bool prepares) {
    const int fewest = given_.min_rows.is_none() ? -1 : read_count("min_rows", given_.min_rows);
    size_t most = 0;
    for_each_launch([&](const AnyView& left, const AnyView& right, const AnyView& d, const Options& options) {
      size_t bytes = 0;
      Status status = prepares ? prepare_matmul(left, right, d, options, fewest < 0 ? d.rows : fewest, bytes)
                               : matmul_workspace(left, right, d, options, bytes);
      most = std::max(most, bytes);
      return status;
    });
    return most;
  }

 private:
  /// Calls `work(a, b, d, options)` for each launch, without the GIL.
  template <class Work>
  void for_each_launch(const Work& work) {
    const bool multiplies = shapes_.product().product() != 0;
    if (terms_[d_].array.shape.product() == 0 || (!multiplies && !options_.groups.zero_unused)) return;
    Stack* stacks[kMaxTerms];
    size_t count = 0;
    for (Term& term : terms_) {
      if (term.role != Role::single) stacks[count++] = &term.stack;
    }
    const char* const text = options_.epilogue.text;
    const bool sees_place = text != nullptr && (mentions(text, "row") || mentions(text, "batch"));
    const bool may_fold_rows = !sees_place && options_.scale_a.block_rows <= 1 && grouping_.kind == Grouping::none;
    const Batches batches(shapes_.batch(), {stacks, count}, may_fold_rows);
    if (batches.launches() > 1 && text != nullptr && mentions(text, "batch")) {
      fail(PyExc_ValueError,
           "the epilogue uses `batch`, and the batch dimensions %s do not have one stride in every array: make the "
           "arrays contiguous, with those dimensions in full",
           shapes_.batch().text().c_str());
    }
    const Status status = context_.run([&]() -> Status {
      for (int64_t launch = 0; launch < batches.launches(); ++launch) {
        const auto view = [&](int term) { return batches.view(terms_[term].stack, launch); };
        for (size_t term = 0; term < terms_.size(); ++term) {
          if (terms_[term].role == Role::optional) bind(terms_[term], view(static_cast<int>(term)));
        }
        KUKRI_TRY(work(view(kA), as_b(view(kB)), view(d_), options_));
      }
      return {};
    });
    if (status.code() == StatusCode::compile_failed && text != nullptr) fail(PyExc_ValueError, "%s", status.message());
    check(status);
  }

  enum class Role : uint8_t { operand, optional, single };

  struct Term {
    Array array;
    Stack stack;
    Role role = Role::optional;
    bool written = false;
    bool may_be_result = false;     ///< Element for element.
    bool drops_repeats = false;     ///< See without_repeats().
    AnyConstView* field = nullptr;  ///< Of Options. Null for the pre-activation.
  };

  static constexpr int kA = 0;
  static constexpr int kB = 1;
  static constexpr int kMaxTerms = 17 + Expression::kMaxOperands;

  [[nodiscard]] bool is_packed() const { return options_.packing.format.bits != 0; }

  /// Adds the terms of A and B, and gives B's logical matrices, which for packed weights differ from its array.
  Array read_b(nb::handle object) {
    const Array b = context_.read("b", object);
    terms_.reserve(kMaxTerms);
    terms_.emplace_back();
    add(b, {}).role = Role::operand;
    if (given_.packing.is_none()) return b;
    const PackedWeights weights = read_packed(b, given_.packing);
    options_.packing = weights.packing;
    if (!given_.permutation.is_none()) {
      options_.packing.permutation =
          keep(read_indices(context_, "permutation", given_.permutation, weights.rows, "row"));
    }
    return logical_matrices(b, weights);
  }

  /// The runtime counts groups of rows by B's matrices, even where those are one and the same.
  [[nodiscard]] AnyView as_b(const AnyView& view) const {
    return view.batched(grouping_.kind == Grouping::rows ? grouping_.groups : view.batch_count,
                        is_packed() ? 1 : view.batch_stride);
  }

  /// An empty tensor may have no address, which to the runtime would mean no array at all.
  const int32_t* keep(const Array& indices) {
    static constexpr int32_t kUnread = 0;
    const void* const data = add_single(indices).array.data;
    return indices.shape[0] == 0 ? &kUnread : static_cast<const int32_t*>(data);
  }

  GroupShape read_groups(const Array& a) {
    const bool has_counts = !given_.counts.is_none();
    if (!has_counts && given_.offsets.is_none()) return {};
    GroupShape grouping{grouping_of(a, b_, has_counts)};
    const Array sizes =
        read_indices(context_, has_counts ? "counts" : "offsets", has_counts ? given_.counts : given_.offsets,
                     b_.shape.from_end(2, -1), "matrix of b");
    grouping.groups = sizes.shape[0];
    if (has_counts && a.shape[0] != grouping.groups) {
      fail(PyExc_ValueError, "a has %ld slots and b %ld matrices: they need as many", a.shape[0], grouping.groups);
    }
    Groups& groups = options_.groups = {grouping.kind, keep(sizes)};
    groups.zero_unused = read_flag("zero_unused", given_.zero_unused) || given_.out.is_none();
    if (given_.gather.is_none() && given_.scatter.is_none()) return grouping;
    if (grouping.kind != Grouping::rows) fail(PyExc_ValueError, "gather and scatter need a 2-D a, a 3-D b and offsets");
    grouping.rows = a.shape[0];
    if (!given_.gather.is_none()) {
      const Array gather = read_indices(context_, "gather", given_.gather);
      grouping.rows = gather.shape[0];
      groups.gather = keep(gather);
    }
    if (!given_.scatter.is_none()) {
      groups.scatter = keep(read_indices(context_, "scatter", given_.scatter, grouping.rows, "grouped row"));
      if (!given_.out_rows.is_none()) grouping.result_rows = read_count("out_rows", given_.out_rows);
    }
    groups.rows = grouping.rows;
    return grouping;
  }

  Term& add(const Array& array, const Stack& stack, AnyConstView* field = nullptr) {
    Term& term = terms_.emplace_back(array, stack);
    term.field = field;
    return term;
  }

  Term& add_single(const Array& array) {
    Term& term = add(array, {});
    term.role = Role::single;
    return term;
  }

  void bind(const Term& term, const AnyView& view) {
    if (term.field == nullptr) {
      options_.pre_activation = view;
    } else {
      *term.field = term.drops_repeats ? without_repeats(view) : view;
    }
  }

  Scalar read_scalar(const char* name, nb::handle value) {
    std::optional<Array> array;
    const Scalar scalar = python::read_scalar(context_, name, value, array);
    if (array) add_single(*array);
    return scalar;
  }

  void read_scale(const char* name, nb::handle value, Scale& scale, Stack (Shapes::*fit)(const Array&, Scale&) const) {
    if (value.is_none()) return;
    if (is_number(value))
      fail(PyExc_TypeError, "%s is %R: it must be an array; alpha takes a number", name, value.ptr());
    const Array array = context_.read(name, value);
    const Stack stack = (shapes_.*fit)(array, scale);
    add(array, stack, &scale.values).drops_repeats = !scale.in_blocks();
  }

  void read_sum() {
    options_.alpha = read_scalar("alpha", given_.alpha);
    read_scale("scale_a", given_.scale_a, options_.scale_a, &Shapes::left_scale);
    read_scale("scale_b", given_.scale_b, options_.scale_b, &Shapes::right_scale);
    if (!given_.beta.is_none()) {
      options_.beta = read_scalar("beta", given_.beta);
    } else if (!given_.c.is_none()) {
      fail(PyExc_ValueError, "c is given, and beta is not: pass beta=1 to add c, or beta=0 to leave it unread");
    }
    check_beta_has_c(options_.beta, given_.beta, !given_.c.is_none());
    if (!given_.c.is_none()) {
      const Array c = context_.read("c", given_.c);
      const Stack stack = shapes_.input(c, shapes_.product());
      if (!options_.beta.is(0)) add(c, stack, &options_.c).may_be_result = true;
    }
    if (!given_.bias.is_none()) {
      const Array bias = context_.read("bias", given_.bias);
      add(bias, shapes_.input(bias, shapes_.product()), &options_.bias).drops_repeats = true;
    }
    if (!given_.pre_activation.is_none()) {
      const Array x = context_.read_output("pre_activation", given_.pre_activation);
      add(x, shapes_.output(x, shapes_.pre_activation())).written = true;
    }
  }

  void read_operands() {
    if (!PyDict_Check(given_.operands.ptr())) {
      fail(PyExc_TypeError, "operands has the type %s: it must be a dict of arrays", class_of(given_.operands));
    }
    operands_ = nb::steal(PyDict_Copy(given_.operands.ptr()));  // Another thread may change the caller's.
    const size_t count = nb::len(operands_);
    if (count > 0 && options_.epilogue.text == nullptr) fail(PyExc_ValueError, "there are operands, and no epilogue");
    if (count > Expression::kMaxOperands) {
      fail(PyExc_ValueError, "there are %zu operands: an epilogue may have %d", count, Expression::kMaxOperands);
    }
    NamedOperand* operand = options_.epilogue.operands;
    for (const auto [name, value] : nb::borrow<nb::dict>(operands_)) {
      operand->name = read_text("a key of operands", name);
      const Array array = context_.read(operand->name, value);
      Term& term = add(array, shapes_.input(array, shapes_.activated()), &operand++->values);
      term.drops_repeats = term.may_be_result = true;
    }
  }

  void read_epilogue() {
    options_.activation = activation_;
    options_.clamp = read_clamp(given_.clamp);
    if (!given_.epilogue.is_none()) options_.epilogue.text = read_text("epilogue", given_.epilogue);
    if (!given_.operands.is_none()) read_operands();
    if (!given_.amax.is_none()) {
      const Array amax = context_.read_output("amax", given_.amax);
      check_single(amax);
      check_type(amax, {DataType::f32});
      add_single(amax).written = true;
      options_.amax = static_cast<float*>(amax.data);
    }
    options_.scale_d = read_scalar("scale_d", given_.scale_d);
  }

  void add_results(const Request& request) {
    const bool scaled = !given_.scale_a.is_none() || !given_.scale_b.is_none();
    const Axes shape = shapes_.result();
    const Array d =
        context_.add_result(shape, default_result_type(context_.first().type, scaled), {given_.out, given_.out_dtype});
    d_ = static_cast<int>(terms_.size());
    Term& term = add(d, shapes_.output(d, shape));
    term.role = Role::operand;
    term.written = !given_.out.is_none();  // A new array overlaps nothing.
    if (!given_.x_dtype.is_none()) {
      const Array x = context_.add_result(shapes_.pre_activation(), d.type, {.dtype = given_.x_dtype});
      add(x, shapes_.output(x, x.shape));
    }
    if (given_.finds_amax.ptr() == Py_True) {
      options_.amax = static_cast<float*>(context_.add_result({}, DataType::f32).data);
      if (request.mode == Mode::run)
        context_.framework().assign(request.results[request.results.size() - 1], nb::int_(0));
    }
  }

  void check_outputs_apart() const {
    for (const Term& output : terms_) {
      if (!output.written) continue;
      check_distinct(output.array);
      for (const Term& other : terms_) {
        const bool is_result =
            &output == &terms_[d_] && other.may_be_result && same_elements(output.array, other.array);
        if (&other != &output && !is_result) check_apart(output.array, other.array);
      }
    }
  }

  Fields given_;
  DeviceContext context_;
  Options options_;
  nb::object operands_;
  int d_ = 0;

  alignas(Term) std::byte storage_[kMaxTerms * sizeof(Term)];
  std::pmr::monotonic_buffer_resource memory_{storage_, sizeof storage_};
  std::pmr::vector<Term> terms_{&memory_};  ///< A and B come first.

  Array b_;
  GroupShape grouping_;
  Activation activation_;
  Shapes shapes_;
};

/// A copy of a matrix with aligned rows, or None if products would not make one either.
nb::object try_aligned_copy(const Torch& torch, nb::handle object) try {
  if (!torch.is_unobserved(object)) return nb::none();
  Request request{torch};
  DeviceContext context(request, "the matrix", object);
  const Array& array = context.first();
  if (array.rank() != 2 || array.strides[1] != 1 || array.shape.product() == 0 || array.conjugate) return nb::none();
  const AnyConstView matrix(array.data, array.type, {array.shape[0], array.shape[1], array.strides[0], 1});
  size_t bytes = 0;
  check(runtime::aligned_copy_bytes(matrix, bytes));
  if (bytes == 0) return nb::none();
  Axes size;
  size.push_back(static_cast<int64_t>(bytes) / size_of(array.type));
  void* const memory = context.add_result(size, array.type).data;
  cudaStream_t stream = context.stream();
  int64_t row_stride = 0;
  check(context.run([&] { return runtime::make_aligned_copy(matrix, memory, stream, row_stride); }));
  return request.results[0].attr("as_strided")(to_tuple(array.shape), nb::make_tuple(row_stride, 1));
} catch (const Lazy&) {
  return nb::none();
}

const Registration kMatmul([](nb::module_& module) {
  add_operation<MatmulCall>("matmul");
  module.def("try_aligned_copy", try_aligned_copy);
  module.def("default_result_dtype", [](nb::handle name, bool scaled) {
    return dtype_name(default_result_type(type_named("a", name), scaled));
  });
});

}  // namespace
}  // namespace kukri::python
