// The kernels that the planner chooses among. Each costs a user a compile, so each must be the best somewhere.
#pragma once

#include <span>
#include <vector>

#include <kukri/core/element.hpp>
#include <kukri/gemm/config.hpp>

namespace kukri::runtime {

/// As they would be for a row-major D, and inputs of this type.
std::span<const gemm::Config> candidate_kernels(gemm::Backend backend, DataType type = DataType::f16);

/// For kukri::matmul on any back end but Hopper's. Beside those above they have smaller tiles, and ways to split K.
std::vector<gemm::Config> product_candidates(gemm::Backend backend, DataType type, Precision precision);

/// For Precision::f32x3, f64 and c128 on Backend::hopper, whose products take far longer than their loads.
std::span<const gemm::Config> heavy_candidates(DataType type);

/// For packed weights on Backend::hopper, whatever D's order.
std::span<const gemm::Config> packed_candidates();

/// The same for groups of rows.
std::span<const gemm::Config> grouped_candidates();

/// Hopper kernels with Config::unaligned.
std::span<const gemm::Config> unaligned_candidates();

/// More for Backend::hopper, which a plain product of 16-bit elements does not gain from.
std::span<const gemm::Config> hopper_extras();

/// For Backend::hopper, when the matrix operands of a functor fit the stages of no other.
std::span<const gemm::Config> last_resorts();

}  // namespace kukri::runtime
