// One pass of a convolution.
#include <optional>

#include <kukri/runtime.hpp>

#include "python/src/common/keywords.hpp"
#include "python/src/common/operation.hpp"
#include "python/src/common/overlap.hpp"
#include "python/src/ops/conv/images.hpp"

namespace kukri::python {
namespace {

bool is_convolvable(DataType type) { return type == DataType::f16 || type == DataType::bf16 || type == DataType::f32; }

/// One call. kukri/_specs/conv.py has fitted the shapes of a, b and the result, and the runtime checks them again.
class ConvCall {
 public:
  struct Fields {
    KUKRI_CALL_FIELDS(a, b, which, shape, channels_last, stride, padding, padding_after, dilation, groups, precision,
                      batch_invariant, max_sms, bias, c, beta, activation, out_dtype, out, workspace, keeps_x,
                      bias_dtype);
  };

  ConvCall(Request& request, const Fields& given)
      : given_(given),
        pass_(static_cast<Pass>(std::min(read_count("the pass", given_.which), UINT8_MAX))),
        dimensions_(read_axes("stride", given_.stride, 1, 3).size()),
        shape_(read_axes("the result's shape", given_.shape, dimensions_ + 1, dimensions_ + 2)),
        channel_axis_(shape_.size() - dimensions_ - 1),
        context_(request, "input", given.a),
        b_(context_.read(pass_ == Pass::weight_gradient ? "the gradient" : "weight", given.b)),
        convolution_{per_axis("stride", given_.stride), per_axis("padding", given_.padding),
                     per_axis("padding", given_.padding_after), per_axis("dilation", given_.dilation),
                     read_count("groups", given_.groups)} {
    if (a_.type != b_.type || !is_convolvable(a_.type)) {
      fail(PyExc_TypeError, "%s has the dtype %s and %s %s: both must be float16, bfloat16 or float32", a_.name,
           dtype_name(a_.type), b_.name, dtype_name(b_.type));
    }
    read_formula();
    workspace_ = read_settings(context_, "conv", given, options_);
    add_results();
    check_outputs_apart();
  }

  void run() {
    options_.stream = context_.stream();
    call([](const auto&... arguments) { return kukri::convolve(arguments...); });
  }

  size_t plan(bool prepares) {
    size_t bytes = 0;
    call([&](const auto&... arguments) {
      return prepares ? prepare_convolve(arguments..., bytes) : convolve_workspace(arguments..., bytes);
    });
    return bytes;
  }

 private:
  template <class Work>
  void call(const Work& work) {
    const AnyTensor a = tensor_of(a_);
    const AnyTensor b = tensor_of(b_);
    const AnyTensor d = tensor_of(d_);
    check(context_.run([&] { return work(pass_, a, b, d, convolution_, options_); }));
  }

  [[nodiscard]] PerAxis per_axis(const char* name, nb::handle values) const {
    return PerAxis::of(read_axes(name, values, dimensions_, dimensions_).begin(), dimensions_);
  }

  [[nodiscard]] AnyTensor tensor_of(const Array& array) const { return images_of(array, dimensions_); }

  /// A term with an element for each of the result's comes packed, with its channel axis moved to the end. This
  /// moves it back, and gives the matrix that the runtime takes.
  [[nodiscard]] AnyView matrix_of(Array& term) const {
    const bool is_packed = is_contiguous(term);
    if (term.rank() > dimensions_) {
      for (Axes* const axes : {&term.shape, &term.strides}) axes->move(term.rank() - 1, term.rank() - dimensions_ - 1);
    }
    check_shape(term, shape_);
    if (!is_packed) fail(PyExc_ValueError, "%s must be packed, with its channels last", term.name);
    const TensorGeometry tensor = tensor_of(term);
    return {term.data, term.type, {tensor.count * tensor.pixels(), tensor.channels, tensor.channels, 1}};
  }

  void read_formula() {
    if (!is_number(given_.beta)) {
      fail(PyExc_TypeError, "beta has the type %s: it must be a number", class_of(given_.beta));
    }
    options_.beta = read_number(given_.beta);
    check_beta_has_c(options_.beta, given_.beta, !given_.c.is_none());
    if (!given_.c.is_none()) {
      const AnyView c = matrix_of(c_.emplace(context_.read("c", given_.c)));
      if (!options_.beta.is(0)) options_.c = c;
    }
    if (!given_.bias.is_none()) {
      const Array& bias = bias_.emplace(context_.read("bias", given_.bias));
      Axes channels;
      channels.push_back(shape_[channel_axis_]);
      check_shape(bias, channels);
      options_.bias = AnyConstView(bias.data, bias.type, {1, channels[0], 0, bias.strides[0]});
    }
    options_.activation = read_choice<Activation>("activation", given_.activation, "none");
    if (is_gated(options_.activation)) {
      fail(PyExc_ValueError, "activation is %R: a convolution takes no gated one", given_.activation.ptr());
    }
  }

  void add_results() {
    const int innermost = read_flag("channels_last", given_.channels_last) ? channel_axis_ : -1;
    d_ = context_.add_result(shape_, a_.type, {given_.out, given_.out_dtype, innermost});
    check_type(d_, {DataType::f16, DataType::bf16, DataType::f32});
    if (read_flag("keeps_x", given_.keeps_x)) {
      Axes shape = shape_;
      shape.move(channel_axis_, shape.size() - 1);
      Array x = context_.add_result(shape, d_.type);
      options_.pre_activation = matrix_of(x);
    }
    if (given_.bias_dtype.is_none()) return;
    const Axes filters{shape_[0]};
    const Array sums = context_.add_result(filters, d_.type, {.dtype = given_.bias_dtype});
    options_.bias_gradient = AnyView(sums.data, sums.type, {1, filters[0], filters[0], 1});
  }

  void check_outputs_apart() const {
    const auto check_inputs = [&](const Array& output, bool may_be_c) {
      check_distinct(output);
      check_apart(output, a_);
      check_apart(output, b_);
      if (bias_) check_apart(output, *bias_);
      if (c_ && !(may_be_c && same_elements(output, *c_))) check_apart(output, *c_);
    };
    if (!given_.out.is_none()) check_inputs(d_, true);
    if (!workspace_) return;
    check_inputs(*workspace_, false);
    if (!given_.out.is_none()) check_apart(*workspace_, d_);
  }

  Fields given_;
  Pass pass_;
  int dimensions_;  ///< The spatial ones.
  Axes shape_;      ///< Of the result.
  int channel_axis_;
  DeviceContext context_;
  const Array& a_ = context_.first();
  Array b_;
  Convolution convolution_;
  Options options_;
  std::optional<Array> c_, bias_, workspace_;
  Array d_;
};

const Registration kConvolve([](nb::module_&) { add_operation<ConvCall>("convolve"); });

}  // namespace
}  // namespace kukri::python
