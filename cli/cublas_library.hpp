// cuBLAS and cuBLASLt, loaded when they are first needed, so that the command starts where they are missing.
#pragma once

#include "cli/shared_library.hpp"

/// Each is a pointer to the function of that name, and throws if its library cannot be loaded.
#define KUKRI_CUBLAS(name) KUKRI_FUNCTION_IN(cublas_library(), name)
#define KUKRI_CUBLASLT(name) KUKRI_FUNCTION_IN(cublaslt_library(), name)

namespace kukri::cli {

const SharedLibrary& cublas_library();
const SharedLibrary& cublaslt_library();

}  // namespace kukri::cli
