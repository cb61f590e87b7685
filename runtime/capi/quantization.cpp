// The functions of <kukri/kukri.h> for quantisation.
#include <kukri/quantization.hpp>

#include "runtime/capi/arguments.hpp"

namespace kukri::c_interface {
namespace {

Status read_quantize(const kukri_quantize_call* given, Quantize& call) {
  kukri_quantize_call known{};
  KUKRI_TRY(read_struct("call", given, known));
  call.block_rows = known.block_rows;
  call.block_cols = known.block_cols;
  call.power_of_two = known.power_of_two != 0;
  call.eps = known.eps;
  KUKRI_TRY(read_choice("activation", "KUKRI_ACTIVATION_", known.activation, Activation::geglu_tanh, call.activation));
  KUKRI_TRY(read_if_given("dy", known.dy, call.dy));
  KUKRI_TRY(read_if_given("norm_weight", known.norm_weight, call.norm_weight));
  KUKRI_TRY(read_if_given("amax", known.amax, call.amax));
  KUKRI_TRY(read_matrix("x", known.x, call.x));
  KUKRI_TRY(read_matrix("values", known.values, call.values));
  KUKRI_TRY(read_matrix("scales", known.scales, call.scales));
  KUKRI_TRY(read_if_given("transposed_values", known.transposed_values, call.transposed_values));
  return read_if_given("transposed_scales", known.transposed_scales, call.transposed_scales);
}

}  // namespace
}  // namespace kukri::c_interface

kukri_status kukri_quantize(const kukri_quantize_call* call, const kukri_execution* execution) {
  return kukri::c_interface::with_call(kukri::c_interface::read_quantize, call, execution, kukri::quantize);
}

kukri_status kukri_quantize_workspace(const kukri_quantize_call* call, const kukri_execution* execution,
                                      uint64_t* bytes) {
  return kukri::c_interface::plan_call(kukri::c_interface::read_quantize, call, execution, bytes,
                                       kukri::quantize_workspace);
}

kukri_status kukri_prepare_quantize(const kukri_quantize_call* call, const kukri_execution* execution,
                                    uint64_t* workspace_bytes) {
  return kukri::c_interface::plan_call(kukri::c_interface::read_quantize, call, execution, workspace_bytes,
                                       kukri::prepare_quantize);
}
