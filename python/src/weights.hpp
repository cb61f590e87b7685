// Packed weights. A `packing` is the field of PackedWeights in kukri/_packed.py.
#pragma once

#include <kukri/host/packed_weights.hpp>

#include "python/src/framework.hpp"

namespace kukri::python {

/// Checks that `data` holds one such matrix, or a stack of them. The result has no permutation.
PackedWeights read_packed(const Array& data, nb::handle packing);

/// The K x N matrices that `data` stands for. Only their batch stride means anything, and it counts bytes.
Array outline_of(const Array& data, const PackedWeights& weights);

/// Refuses arrays on the host that no packing gives. It returns the packing as pack() would have.
nb::tuple check_stored(const Framework& framework, nb::handle data, nb::handle permutation, nb::handle packing);

/// Writes the weights' columns, in their packed order along K, as the rows of `out`. That is contiguous, of f16 or
/// bf16, and as wide as K rounded up to 8.
void expand(const Framework& framework, nb::handle data, nb::handle packing, nb::handle out);

/// Packs arrays on the host, of the `source` "integers", "gptq", "gptq_v2" or "awq". It gives a bytearray of data, one
/// of any permutation, and the packing.
nb::tuple pack(const Framework& framework, nb::handle source, nb::handle values, nb::handle scales,
               nb::handle zero_points, nb::handle g_idx, int bits, int64_t group, bool as_bf16);

}  // namespace kukri::python
