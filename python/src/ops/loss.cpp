// The cross-entropy. Python gives it the tokens as the rows of a matrix.
#include <kukri/loss.hpp>

#include "python/src/common/keywords.hpp"
#include "python/src/common/operation.hpp"

namespace kukri::python {
namespace {

class CrossEntropyCall {
 public:
  struct Fields {
    KUKRI_CALL_FIELDS(x, weight, target, ignore_index, reduction, label_smoothing, softcap, precision, max_tokens,
                      max_sms, dloss, with_dx, with_dweight);
  };

  CrossEntropyCall(Request& request, const Fields& given) : context_(request, "x", given.x) {
    const Array& x = context_.first();
    const Array weight = context_.read("weight", given.weight);
    check_type(x, {DataType::f16, DataType::bf16, DataType::f32, DataType::f64});
    check_same_type(weight, x);
    if (x.rank() != 2 || weight.rank() != 2) fail(PyExc_ValueError, "x and weight must each have two dimensions");
    call_.x = view_of(x);
    call_.weight = view_of(weight);
    call_.target = column_of(read_indices(context_, "target", given.target, x.shape[0], "row of x"));
    call_.ignore_index = nb::cast<int32_t>(given.ignore_index);
    call_.reduction = read_choice<LossReduction>("reduction", given.reduction, "mean");
    call_.label_smoothing = read_real("label_smoothing", given.label_smoothing);
    call_.softcap = read_real("softcap", given.softcap);
    call_.precision = read_choice<Precision>("precision", given.precision, "f32");
    call_.max_tokens = read_count("max_tokens", given.max_tokens);
    execution_.max_sms = read_count("max_sms", given.max_sms);

    const Axes losses = call_.reduction == LossReduction::none ? Axes{x.shape[0]} : Axes{};
    if (!given.dloss.is_none()) {
      const Array dloss = context_.read("dloss", given.dloss);
      check_shape(dloss, losses);
      call_.dloss = column_of(dloss);
    }
    call_.loss = column_of(context_.add_result(losses, sum_type(x.type)));
    if (read_flag("with_dx", given.with_dx)) call_.dx = view_of(context_.add_result(x.shape, x.type));
    if (read_flag("with_dweight", given.with_dweight))
      call_.dweight = view_of(context_.add_result(weight.shape, x.type));
  }

  void run() {
    execution_.stream = context_.stream();
    check(context_.run([&] { return linear_cross_entropy(call_, execution_); }));
  }
  size_t plan(bool prepares) {
    size_t bytes = 0;
    const auto function = prepares ? prepare_linear_cross_entropy : linear_cross_entropy_workspace;
    check(context_.run([&] { return function(call_, execution_, bytes); }));
    return bytes;
  }

 private:
  static AnyView column_of(const Array& vector) { return view_of(vector).transposed(); }

  DeviceContext context_;
  LinearCrossEntropy call_{};
  Execution execution_;
};

const Registration kLoss([](nb::module_& /*module*/) { add_operation<CrossEntropyCall>("linear_cross_entropy"); });

}  // namespace
}  // namespace kukri::python
