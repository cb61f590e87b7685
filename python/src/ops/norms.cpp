// RMSNorm's two passes. Python gives them matrices, whose rows are normalised.
#include <kukri/norms.hpp>

#include "python/src/common/keywords.hpp"
#include "python/src/common/operation.hpp"
#include "runtime/ops/norms/rms_norm.hpp"

namespace kukri::python {
namespace {

/// What both passes share.
class NormCall {
 protected:
  NormCall(Request& request, const char* name, nb::handle first, const auto& given) : context(request, name, first) {
    check_type(context.first(), {DataType::f16, DataType::bf16, DataType::f32, DataType::f64});
    if (context.first().rank() != 2) fail(PyExc_ValueError, "%s must have two dimensions", name);
    eps = read_real("eps", given.eps);
    execution.max_sms = read_count("max_sms", given.max_sms);
    if (given.weight.is_none()) return;
    const Array array = context.read("weight", given.weight);
    check_shape(array, row_shape());
    if (array.type != DataType::f32 && array.type != context.first().type) {
      fail(PyExc_TypeError, "weight has the dtype %s: it must be float32, or %s's %s", dtype_name(array.type), name,
           dtype_name(context.first().type));
    }
    weight = view_of(array);
  }

  [[nodiscard]] Axes row_shape() const {
    Axes shape = context.first().shape;
    shape.erase(0);
    return shape;
  }
  [[nodiscard]] AnyView like_first(const char* name, nb::handle object) const {
    const Array array = context.read(name, object);
    check_shape(array, context.first().shape);
    check_same_type(array, context.first());
    return view_of(array);
  }
  AnyView new_rows() { return view_of(context.add_result(context.first().shape, context.first().type)); }

  template <class Work>
  void enqueue(const Work& work) {
    execution.stream = context.stream();
    check(context.run(work));
  }

  DeviceContext context;
  Execution execution;
  AnyView weight;
  double eps = 0;
};

class RmsNormCall : NormCall {
 public:
  struct Fields {
    KUKRI_CALL_FIELDS(x, weight, residual, eps, max_sms);
  };

  RmsNormCall(Request& request, const Fields& given)
      : NormCall(request, "x", given.x, given), call_{view_of(context.first()), weight, new_rows(), eps} {
    if (given.residual.is_none()) return;
    call_.residual = like_first("residual", given.residual);
    call_.sum = new_rows();
  }

  void run() {
    enqueue([&] { return rms_norm(call_, execution); });
  }
  size_t plan(bool prepares) {
    size_t bytes = 0;
    enqueue([&] { return runtime::prepare<runtime::Norm<RmsNorm>>({call_, execution}, prepares, bytes); });
    return bytes;
  }

 private:
  RmsNorm call_;
};

class RmsNormBackwardCall : NormCall {
 public:
  struct Fields {
    KUKRI_CALL_FIELDS(h, weight, dy, dsum, eps, max_sms, with_dweight);
  };

  RmsNormBackwardCall(Request& request, const Fields& given)
      : NormCall(request, "h", given.h, given),
        call_{view_of(context.first()), weight, like_first("dy", given.dy), new_rows(), eps} {
    if (!given.dsum.is_none()) call_.dsum = like_first("dsum", given.dsum);
    if (read_flag("with_dweight", given.with_dweight))
      call_.dweight = view_of(context.add_result(row_shape(), weight.type));
  }

  void run() {
    enqueue([&] { return rms_norm_backward(call_, execution); });
  }
  size_t plan(bool prepares) {
    size_t bytes = 0;
    enqueue(
        [&] { return (prepares ? prepare_rms_norm_backward : rms_norm_backward_workspace)(call_, execution, bytes); });
    return bytes;
  }

 private:
  RmsNormBackward call_;
};

const Registration kNorms([](nb::module_& /*module*/) {
  add_operation<RmsNormCall>("rms_norm");
  add_operation<RmsNormBackwardCall>("rms_norm_backward");
});

}  // namespace
}  // namespace kukri::python
