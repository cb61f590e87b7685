// Packed weights. A `packing` is the field of PackedWeights in kukri/_packed.py.
#pragma once

#include <kukri/host/packed_weights.hpp>

#include "python/src/common/framework.hpp"

namespace kukri::python {

/// Checks that `data` holds one such matrix, or a stack of them. The result has no permutation.
PackedWeights read_packed(const Array& data, nb::handle packing);

/// The K x N matrices that `data` stands for. Only their batch stride means anything, and it counts bytes.
Array logical_matrices(const Array& data, const PackedWeights& weights);

}  // namespace kukri::python
