// The functions of <kukri/kukri.h> for the cross-entropy.
#include <kukri/loss.hpp>

#include "runtime/capi/arguments.hpp"

namespace kukri::c_interface {
namespace {

Status read_loss(const kukri_linear_cross_entropy_call* given, LinearCrossEntropy& call) {
  kukri_linear_cross_entropy_call known{};
  KUKRI_TRY(read_struct("call", given, known));
  if (known.ignore_index != nullptr) call.ignore_index = *known.ignore_index;
  call.label_smoothing = known.label_smoothing;
  call.softcap = known.softcap;
  call.max_tokens = known.max_tokens;
  KUKRI_TRY(read_choice("reduction", "KUKRI_LOSS_", known.reduction, LossReduction::none, call.reduction));
  KUKRI_TRY(read_choice("precision", "KUKRI_PRECISION_", known.precision, Precision::fma, call.precision));
  KUKRI_TRY(read_matrix("x", known.x, call.x));
  KUKRI_TRY(read_matrix("weight", known.weight, call.weight));
  KUKRI_TRY(read_matrix("target", known.target, call.target));
  KUKRI_TRY(read_matrix("loss", known.loss, call.loss));
  KUKRI_TRY(read_if_given("dx", known.dx, call.dx));
  KUKRI_TRY(read_if_given("dweight", known.dweight, call.dweight));
  return read_if_given("dloss", known.dloss, call.dloss);
}

}  // namespace
}  // namespace kukri::c_interface

kukri_status kukri_linear_cross_entropy(const kukri_linear_cross_entropy_call* call, const kukri_execution* execution) {
  return kukri::c_interface::with_call(kukri::c_interface::read_loss, call, execution, kukri::linear_cross_entropy);
}

kukri_status kukri_linear_cross_entropy_workspace(const kukri_linear_cross_entropy_call* call,
                                                  const kukri_execution* execution, uint64_t* bytes) {
  return kukri::c_interface::plan_call(kukri::c_interface::read_loss, call, execution, bytes,
                                       kukri::linear_cross_entropy_workspace);
}

kukri_status kukri_prepare_linear_cross_entropy(const kukri_linear_cross_entropy_call* call,
                                                const kukri_execution* execution, uint64_t* workspace_bytes) {
  return kukri::c_interface::plan_call(kukri::c_interface::read_loss, call, execution, workspace_bytes,
                                       kukri::prepare_linear_cross_entropy);
}
