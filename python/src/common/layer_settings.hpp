// The settings of a layer of kukri.nn, which the extension reads once.
#pragma once

#include <optional>

#include <kukri/gemm/spec.hpp>
#include <kukri/host/convolution.hpp>

#include "python/src/common/keywords.hpp"

namespace kukri::python {

class LayerSettings {
 public:
  /// A precision of None follows the framework's TF32 switch for `operation`.
  LayerSettings(const char* operation, nb::handle precision, bool batch_invariant)
      : operation_(operation), batch_invariant_(batch_invariant) {
    if (!precision.is_none()) precision_ = read_choice<Precision>("precision", precision, "f32");
  }

  /// The layer's own applies to the type that it is for.
  [[nodiscard]] Precision precision_for(const Framework& framework, const Array& first) const {
    if (precision_) return gemm::detail::suits(*precision_, first.type) ? *precision_ : Precision::full;
    const bool rounds = first.type == DataType::f32 && framework.allows_tf32(operation_, first.device);
    return rounds ? Precision::tf32 : Precision::full;
  }

  /// A weight's gradient sums over the batch.
  [[nodiscard]] bool is_batch_invariant(Pass pass) const { return batch_invariant_ && pass != Pass::weight_gradient; }

 private:
  const char* operation_;
  std::optional<Precision> precision_;
  bool batch_invariant_;
};

}  // namespace kukri::python
