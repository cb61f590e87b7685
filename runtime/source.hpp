// Values as the C++ that a user would type for them.
#pragma once

#include <string>

#include <kukri/epilogue/terms.hpp>
#include <kukri/gemm/config.hpp>
#include <kukri/gemm/spec.hpp>

namespace kukri::runtime {

/// Such as `{.tile = {128, 256, 64}, .cluster = {2, 1}}`. Fields at their defaults are left out.
std::string initializer(const gemm::Config& config);

std::string initializer(const epilogue::Terms& terms);
std::string initializer(const gemm::detail::Spec& spec);

/// Such as `bf16:row`, as the tool's flags and tuning files spell it.
std::string label(const gemm::detail::Operand& operand);

}  // namespace kukri::runtime
