// Quantisation. Python gives it a matrix, or a batch of them.
#include <kukri/quantization.hpp>

#include "python/src/common/keywords.hpp"
#include "python/src/common/operation.hpp"
#include "runtime/ops/quantization/quantizer.hpp"

namespace kukri::python {
namespace {

class QuantizeCall {
 public:
  struct Fields {
    KUKRI_CALL_FIELDS(x, narrow, block_rows, block_cols, transposed, power_of_two, max_sms, activation, dy, norm_weight,
                      eps, amax);
  };

  QuantizeCall(Request& request, const Fields& given) : context_(request, "x", given.x) {
    const Array& x = context_.first();
    check_type(x, {DataType::f16, DataType::bf16, DataType::f32});
    if (x.rank() != 2 && x.rank() != 3) fail(PyExc_ValueError, "x must have two or three dimensions");
    call_.x = view_of(x);
    call_.block_rows = std::max(nb::cast<int>(given.block_rows), 0);
    call_.block_cols = std::max(nb::cast<int>(given.block_cols), 0);
    call_.power_of_two = read_flag("power_of_two", given.power_of_two);
    execution_.max_sms = read_count("max_sms", given.max_sms);
    const DataType narrow = type_named("dtype", given.narrow);
    read_origin(given);
    const AnyConstView quantized = call_.x.block(0, 0, call_.x.rows, runtime::quantized_cols(call_));
    add_results(quantized, narrow, call_.values, call_.scales);
    if (read_flag("transposed", given.transposed))
      add_results(quantized.transposed(), narrow, call_.transposed_values, call_.transposed_scales);
  }

  void run() {
    execution_.stream = context_.stream();
    check(context_.run([&] { return quantize(call_, execution_); }));
  }
  size_t plan(bool prepares) {
    size_t bytes = 0;
    check(context_.run([&] { return (prepares ? prepare_quantize : quantize_workspace)(call_, execution_, bytes); }));
    return bytes;
  }

 private:
  void read_origin(const Fields& given) {
    const auto like_x = [&](const char* name, nb::handle object) -> AnyConstView {
      if (object.is_none()) return {};
      const Array array = context_.read(name, object);
      check_same_type(array, context_.first());
      return view_of(array);
    };
    call_.activation = read_choice<Activation>("activation", given.activation, "none");
    call_.dy = like_x("dy", given.dy);
    call_.norm_weight = like_x("norm_weight", given.norm_weight);
    call_.eps = read_real("eps", given.eps);
    if (given.amax.is_none()) return;
    const Array amax = context_.read("amax", given.amax);
    check_single(amax);
    check_type(amax, {DataType::f32});
    call_.amax = view_of(amax);
  }

  void add_results(const Geometry& of, DataType narrow, AnyView& values, AnyView& scales) {
    const auto add = [&](int64_t rows, int64_t cols, DataType type) {
      return view_of(context_.add_result(
          context_.first().rank() == 3 ? Axes{of.batch_count, rows, cols} : Axes{rows, cols}, type));
    };
    values = add(of.rows, of.cols, narrow);
    scales = add(runtime::count_blocks(of.rows, call_.block_rows), runtime::count_blocks(of.cols, call_.block_cols),
                 DataType::f32);
  }

  DeviceContext context_;
  Quantize call_{};
  Execution execution_;
};

const Registration kQuantize([](nb::module_& /*module*/) { add_operation<QuantizeCall>("quantize"); });

}  // namespace
}  // namespace kukri::python
