// The arguments of the cross-entropy of a linear layer's logits.
#pragma once

#include <kukri/core/formula.hpp>
#include <kukri/core/view.hpp>

namespace kukri {

/// How the tokens' losses become the result. New choices are appended.
enum class LossReduction : uint8_t {
  mean,  ///< Over the tokens that are not ignored. It is NaN if there are none.
  sum,
  none,
};

KUKRI_HOST_DEVICE constexpr const char* name_of(LossReduction reduction) {
  return detail::name_in({"mean", "sum", "none"}, reduction);
}

/// cross_entropy(x weight^T, target), for M tokens and V classes. The logits exist only in the workspace, a chunk of
/// tokens at a time, so the same call makes the gradients.
///
/// `x` and `weight` have one type: f16, bf16, f32 or f64. The loss and `dloss` are f32, or f64 for f64.
struct LinearCrossEntropy {
  AnyConstView x;       ///< M x K.
  AnyConstView weight;  ///< V x K.
  AnyConstView target;  ///< M x 1, of s32. One that is neither a class nor `ignore_index` gives NaN.
  AnyView loss;         ///< 1 x 1, or M x 1 under LossReduction::none.
  LossReduction reduction = LossReduction::mean;
  int32_t ignore_index = -100;
  double label_smoothing = 0;
  double softcap = 0;  ///< If not 0, a logit z counts as softcap * tanh(z / softcap).

  AnyView dx{};          ///< Like x, if it is wanted.
  AnyView dweight{};     ///< Like the weight, or of the loss's type, if it is wanted.
  AnyConstView dloss{};  ///< The gradient of `loss`. Without one it is all ones.

  Precision precision = Precision::full;  ///< Of the products.
  int64_t max_tokens = 0;                 ///< In a chunk. 0 leaves the choice open.
};
KUKRI_FIELDS(LinearCrossEntropy, x, weight, target, loss, reduction, ignore_index, label_smoothing, softcap, dx,
             dweight, dloss, precision, max_tokens);

}  // namespace kukri
