// cuBLAS and cuBLASLt, which are loaded when they are first needed, and a GEMM by cuBLASLt.
#pragma once

#include <library_types.h>

#include "cli/ops/gemm/operands.hpp"
#include "cli/support/shared_library.hpp"

/// Each is a pointer to the function of that name, and throws if its library cannot be loaded.
#define KUKRI_CUBLAS(name) KUKRI_FUNCTION_IN(cublas_library(), name)
#define KUKRI_CUBLASLT(name) KUKRI_FUNCTION_IN(cublaslt_library(), name)

namespace kukri::cli {

const SharedLibrary& cublas_library();
const SharedLibrary& cublaslt_library();

cudaDataType cuda_type(DataType type);

/// Such as "13.1.0", or "none: " and why. It needs no GPU.
std::string cublaslt_version();

/// The first choices of cuBLASLt's heuristic, with sums as exact as the case asks for. With groups, each is a loop over
/// those that have rows. Throws if there is none. `handles` is as in Experiment::baselines().
std::vector<Call> cublaslt_calls(const GemmShape& shape, const Operands& operands, int most_choices,
                                 cudaStream_t stream, std::any& handles);

}  // namespace kukri::cli
