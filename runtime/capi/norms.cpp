// The functions of <kukri/kukri.h> for RMSNorm.
#include <kukri/norms.hpp>

#include "runtime/capi/arguments.hpp"

namespace kukri::c_interface {
namespace {

Status read_norm(const kukri_rms_norm_call* given, RmsNorm& call) {
  kukri_rms_norm_call known{};
  KUKRI_TRY(read_struct("call", given, known));
  call.eps = known.eps;
  KUKRI_TRY(read_matrix("x", known.x, call.x));
  KUKRI_TRY(read_if_given("weight", known.weight, call.weight));
  KUKRI_TRY(read_matrix("y", known.y, call.y));
  KUKRI_TRY(read_if_given("residual", known.residual, call.residual));
  return read_if_given("sum", known.sum, call.sum);
}

Status read_norm_backward(const kukri_rms_norm_backward_call* given, RmsNormBackward& call) {
  kukri_rms_norm_backward_call known{};
  KUKRI_TRY(read_struct("call", given, known));
  call.eps = known.eps;
  KUKRI_TRY(read_matrix("h", known.h, call.h));
  KUKRI_TRY(read_if_given("weight", known.weight, call.weight));
  KUKRI_TRY(read_matrix("dy", known.dy, call.dy));
  KUKRI_TRY(read_matrix("dx", known.dx, call.dx));
  KUKRI_TRY(read_if_given("dsum", known.dsum, call.dsum));
  return read_if_given("dweight", known.dweight, call.dweight);
}

}  // namespace
}  // namespace kukri::c_interface

kukri_status kukri_rms_norm(const kukri_rms_norm_call* call, const kukri_execution* execution) {
  return kukri::c_interface::with_call(kukri::c_interface::read_norm, call, execution, kukri::rms_norm);
}

kukri_status kukri_rms_norm_backward(const kukri_rms_norm_backward_call* call, const kukri_execution* execution) {
  return kukri::c_interface::with_call(kukri::c_interface::read_norm_backward, call, execution,
                                       kukri::rms_norm_backward);
}

kukri_status kukri_rms_norm_backward_workspace(const kukri_rms_norm_backward_call* call,
                                               const kukri_execution* execution, uint64_t* bytes) {
  return kukri::c_interface::plan_call(kukri::c_interface::read_norm_backward, call, execution, bytes,
                                       kukri::rms_norm_backward_workspace);
}

kukri_status kukri_prepare_rms_norm(const kukri_rms_norm_call* call, const kukri_execution* execution) {
  return kukri::c_interface::with_call(kukri::c_interface::read_norm, call, execution, kukri::prepare_rms_norm);
}

kukri_status kukri_prepare_rms_norm_backward(const kukri_rms_norm_backward_call* call, const kukri_execution* execution,
                                             uint64_t* workspace_bytes) {
  return kukri::c_interface::plan_call(kukri::c_interface::read_norm_backward, call, execution, workspace_bytes,
                                       kukri::prepare_rms_norm_backward);
}
