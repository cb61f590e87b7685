#include "python/src/matmul.hpp"

#include <cctype>
#include <memory_resource>
#include <string_view>
#include <vector>

#include <kukri/runtime.hpp>

#include "python/src/groups.hpp"
#include "python/src/keywords.hpp"
#include "python/src/overlap.hpp"
#include "python/src/shapes.hpp"
#include "python/src/site.hpp"
#include "python/src/weights.hpp"

namespace kukri::python {
namespace {

/// In the order of the tuple, which may end before `packing`.
struct Keywords {
  nb::handle alpha, scale_a, scale_b, beta, c, bias, pre_activation, activation, clamp, epilogue, operands, amax,
      scale_d, precision, batch_invariant, max_sms, workspace, out, out_dtype;
  nb::handle packing, permutation, offsets, counts, gather, scatter, out_rows, zero_unused;

  static Keywords from(const nb::tuple& tuple) {
    return unpack<Keywords>(tuple, offsetof(Keywords, packing) / sizeof(nb::handle));
  }
};

void check_input_types(const Array& a, const Array& b, bool packed) {
  if (packed) {
    if (size_of(a.type) == 2) return;
    fail(PyExc_TypeError, "a has the dtype %s: packed weights need float16 or bfloat16", dtype_name(a.type));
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
class Call {
 public:
  /// Without `allocates`, a result that the caller does not provide has a null address.
  Call(const Framework& framework, nb::handle a, nb::handle b, const nb::tuple& keywords, bool allocates)
      : Call(framework, a, framework.read("a", a), b, Keywords::from(keywords), allocates) {}

  [[nodiscard]] const nb::object& result() const { return result_; }
  [[nodiscard]] const Array& result_array() const { return terms_[d_].array; }

  /// Calls `work(a, b, d, options)` for each launch, without the GIL.
  template <class Work>
  void for_each_launch(const Work& work) {
    const bool multiplies = shapes_.product().product() != 0;
    if (result_array().shape.product() == 0 || (!multiplies && !options_.groups.zero_unused)) return;
    Stack* stacks[kMaxTerms];
    size_t count = 0;
    for (Term& term : terms_) {
      if (term.role != Role::single) stacks[count++] = &term.stack;
    }
    const char* const text = options_.epilogue.text;
    const bool sees_place = text != nullptr && (mentions(text, "row") || mentions(text, "batch"));
    const bool may_fold_rows = !sees_place && options_.scale_a.block_rows <= 1 && cut_.kind == Grouping::none;
    const Batches batches(shapes_.batch(), {stacks, count}, may_fold_rows);
    if (batches.launches() > 1 && text != nullptr && mentions(text, "batch")) {
      fail(PyExc_ValueError,
           "the epilogue uses `batch`, and the batch dimensions %s do not have one stride in every array: make the "
           "arrays contiguous, with those dimensions in full",
           shapes_.batch().text().c_str());
    }
    const Status status = site_.run([&]() -> Status {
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

  void run() {
    options_.stream = site_.stream();
    for_each_launch([](const auto&... arguments) { return kukri::matmul(arguments...); });
    for (const nb::handle output : {given_.out, given_.pre_activation, given_.amax}) {
      if (!output.is_none()) site_.framework().wrote(output);
    }
  }

 private:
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

  Call(const Framework& framework, nb::handle a_object, const Array& a, nb::handle b_object, const Keywords& given,
       bool allocates)
      : given_(given),
        site_(framework, a_object, a),
        b_(read_b(b_object)),
        cut_(read_groups(a)),
        activation_(read_choice<Activation>("activation", given.activation, "none")),
        shapes_(a, b_, activation_, cut_) {
    check_input_types(a, b_, is_packed());
    terms_[kA] = {a, shapes_.left(a), Role::operand};
    terms_[kB].stack = shapes_.right(b_);
    read_sum();
    read_finish();
    read_settings();
    read_result(a.type, allocates);
    check_outputs_apart();
  }

  [[nodiscard]] bool is_packed() const { return options_.packing.format.bits != 0; }

  /// It makes the terms of A and B, and gives the matrices that B stands for.
  Array read_b(nb::handle object) {
    const Array b = site_.read("b", object);
    terms_.reserve(kMaxTerms);
    terms_.emplace_back();
    add(b, {}).role = Role::operand;
    if (given_.packing.is_none()) return b;
    const PackedWeights weights = read_packed(b, given_.packing);
    options_.packing = weights.packing;
    if (!given_.permutation.is_none()) {
      options_.packing.permutation = keep(read_indices(site_, "permutation", given_.permutation, weights.rows, "row"));
    }
    return outline_of(b, weights);
  }

  /// The runtime counts groups of rows by B's matrices, even where those are one and the same.
  [[nodiscard]] AnyView as_b(const AnyView& view) const {
    return view.batched(cut_.kind == Grouping::rows ? cut_.groups : view.batch_count,
                        is_packed() ? 1 : view.batch_stride);
  }

  /// An empty tensor may have no address, which to the runtime would mean no array at all.
  const int32_t* keep(const Array& indices) {
    static constexpr int32_t kUnread = 0;
    const void* const data = add_single(indices).array.data;
    return indices.shape[0] == 0 ? &kUnread : static_cast<const int32_t*>(data);
  }

  Cut read_groups(const Array& a) {
    const bool has_counts = !given_.counts.is_none();
    if (!has_counts && given_.offsets.is_none()) return {};
    Cut cut{grouping_of(a, b_, has_counts)};
    const Array sizes =
        read_indices(site_, has_counts ? "counts" : "offsets", has_counts ? given_.counts : given_.offsets,
                     b_.shape.from_end(2, -1), "matrix of b");
    cut.groups = sizes.shape[0];
    if (has_counts && a.shape[0] != cut.groups) {
      fail(PyExc_ValueError, "a has %ld slots and b %ld matrices: they need as many", a.shape[0], cut.groups);
    }
    Groups& groups = options_.groups = {cut.kind, keep(sizes)};
    groups.zero_unused = read_flag("zero_unused", given_.zero_unused) || given_.out.is_none();
    if (given_.gather.is_none() && given_.scatter.is_none()) return cut;
    if (cut.kind != Grouping::rows) fail(PyExc_ValueError, "gather and scatter need a 2-D a, a 3-D b and offsets");
    cut.rows = a.shape[0];
    if (!given_.gather.is_none()) {
      const Array gather = read_indices(site_, "gather", given_.gather);
      cut.rows = gather.shape[0];
      groups.gather = keep(gather);
    }
    if (!given_.scatter.is_none()) {
      groups.scatter = keep(read_indices(site_, "scatter", given_.scatter, cut.rows, "grouped row"));
      if (!given_.out_rows.is_none()) cut.result_rows = read_count("out_rows", given_.out_rows);
    }
    groups.rows = cut.rows;
    return cut;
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
    const Scalar scalar = python::read_scalar(site_, name, value, array);
    if (array) add_single(*array);
    return scalar;
  }

  void read_scale(const char* name, nb::handle value, Scale& scale, Stack (Shapes::*fit)(const Array&, Scale&) const) {
    if (value.is_none()) return;
    if (is_number(value))
      fail(PyExc_TypeError, "%s is %R: it must be an array; alpha takes a number", name, value.ptr());
    const Array array = site_.read(name, value);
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
    if (!given_.c.is_none()) {
      const Array c = site_.read("c", given_.c);
      const Stack stack = shapes_.input(c, shapes_.product());
      if (!options_.beta.is(0)) add(c, stack, &options_.c).may_be_result = true;
    } else if (!options_.beta.is(0)) {
      fail(PyExc_ValueError, "beta is %R, and there is no c for it to multiply", given_.beta.ptr());
    }
    if (!given_.bias.is_none()) {
      const Array bias = site_.read("bias", given_.bias);
      add(bias, shapes_.input(bias, shapes_.product()), &options_.bias).drops_repeats = true;
    }
    if (!given_.pre_activation.is_none()) {
      const Array x = site_.read_output("pre_activation", given_.pre_activation);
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
      const Array array = site_.read(operand->name, value);
      Term& term = add(array, shapes_.input(array, shapes_.activated()), &operand++->values);
      term.drops_repeats = term.may_be_result = true;
    }
  }

  void read_finish() {
    options_.activation = activation_;
    options_.clamp = read_clamp(given_.clamp);
    if (!given_.epilogue.is_none()) options_.epilogue.text = read_text("epilogue", given_.epilogue);
    if (!given_.operands.is_none()) read_operands();
    if (!given_.amax.is_none()) {
      const Array amax = site_.read_output("amax", given_.amax);
      check_single(amax);
      if (amax.type != DataType::f32) {
        fail(PyExc_TypeError, "amax has the dtype %s: it must be float32", dtype_name(amax.type));
      }
      add_single(amax).written = true;
      options_.amax = static_cast<float*>(amax.data);
    }
    options_.scale_d = read_scalar("scale_d", given_.scale_d);
  }

  void read_settings() {
    options_.precision = read_precision(site_, "matmul", given_.precision, terms_[kA].array.type);
    options_.batch_invariant = read_flag("batch_invariant", given_.batch_invariant);
    options_.max_sms = read_count("max_sms", given_.max_sms);
    if (given_.workspace.is_none()) return;
    const Array workspace = site_.read_output("workspace", given_.workspace);
    options_.workspace = to_workspace(workspace);
    add_single(workspace).written = true;
  }

  void read_result(DataType input, bool allocates) {
    const bool is_named = !given_.out_dtype.is_none();
    const DataType type = is_named ? site_.framework().read_type("out_dtype", given_.out_dtype)
                                   : default_result_type(input, !given_.scale_a.is_none() || !given_.scale_b.is_none());
    const Axes shape = shapes_.result();
    Array d;
    if (!given_.out.is_none()) {
      result_ = nb::borrow(given_.out);
      d = site_.read_output("out", result_);
      if (is_named) check_out_type(d, type);
    } else if (allocates) {
      result_ = site_.empty(shape, type);
      d = site_.read("the result", result_);
    } else {
      d = {.name = "the result", .type = type, .shape = shape, .strides = packed_strides(shape)};
    }
    d_ = static_cast<int>(terms_.size());
    Term& term = add(d, shapes_.output(d, shape));
    term.role = Role::operand;
    term.written = !given_.out.is_none();  // A new array overlaps nothing.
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

  Keywords given_;
  Site site_;
  Options options_;
  nb::object operands_;
  nb::object result_;
  int d_ = 0;

  alignas(Term) std::byte storage_[kMaxTerms * sizeof(Term)];
  std::pmr::monotonic_buffer_resource memory_{storage_, sizeof storage_};
  std::pmr::vector<Term> terms_{&memory_};  ///< A and B come first.

  Array b_;
  Cut cut_;
  Activation activation_;
  Shapes shapes_;
};

}  // namespace

DataType default_result_type(DataType input, bool scaled) {
  if (is_fp8(input)) return DataType::bf16;
  if (is_int8(input)) return scaled ? DataType::f32 : DataType::s32;
  return input;
}

nb::object matmul(const Framework& framework, nb::handle a, nb::handle b, const nb::tuple& keywords) {
  Call call(framework, a, b, keywords, true);
  call.run();
  return call.result();
}

nb::tuple plan_matmul(const Framework& framework, nb::handle a, nb::handle b, const nb::tuple& keywords, bool prepares,
                      nb::handle min_rows) {
  Call call(framework, a, b, keywords, false);
  const int fewest = min_rows.is_none() ? -1 : read_count("min_rows", min_rows);
  size_t most = 0;
  call.for_each_launch([&](const AnyView& left, const AnyView& right, const AnyView& d, const Options& options) {
    size_t bytes = 0;
    Status status = prepares ? prepare_matmul(left, right, d, options, fewest < 0 ? d.rows : fewest, bytes)
                             : matmul_workspace(left, right, d, options, bytes);
    most = std::max(most, bytes);
    return status;
  });
  const Array& d = call.result_array();
  return nb::make_tuple(to_tuple(d.shape), dtype_name(d.type), most);
}

}  // namespace kukri::python
