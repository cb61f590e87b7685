// Options::epilogue as C++ that a kernel's source can hold.
#pragma once

#include <string>

#include <kukri/gemm/problem.hpp>
#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// Defines the class kukri::epilogue::UserExpression, or is empty if the problem has no expression.
Status expression_source(const gemm::detail::Problem& problem, std::string& source);

}  // namespace kukri::runtime
