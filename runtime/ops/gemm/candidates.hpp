// The kernels that the planner chooses among. Each costs a user a compile, so each must be the best somewhere.
#pragma once

#include <span>
#include <vector>

#include <kukri/core/element.hpp>
#include <kukri/gemm/config.hpp>

namespace kukri::runtime {

inline constexpr auto kPingpong = gemm::Schedule::pingpong;

constexpr gemm::Config swapped(gemm::Config config) {
  config.swap = true;
  return config;
}

/// As they would be for a row-major D, and inputs of this type.
std::span<const gemm::Config> candidate_kernels(gemm::Backend backend, DataType type = DataType::f16);

/// For kukri::matmul on any back end but Hopper's. Beside those above they have smaller tiles, and ways to split K.
std::vector<gemm::Config> product_candidates(gemm::Backend backend, DataType type, Precision precision);

}  // namespace kukri::runtime
