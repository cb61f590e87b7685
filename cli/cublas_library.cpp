#include "cli/cublas_library.hpp"

#include <cublas_v2.h>

#include "cli/error.hpp"

namespace kukri::cli {
namespace {

/// A toolkit and NVIDIA's wheels both keep cuBLAS beside the CUDA runtime.
SharedLibrary load(const char* stem) {
  const std::string name = fmt::format("lib{}.so.{}", stem, CUBLAS_VER_MAJOR);
  return {"cuBLAS", name, {folder_of(reinterpret_cast<const void*>(cudaGetErrorString)) + name}};
}

}  // namespace

const SharedLibrary& cublas_library() {
  cublaslt_library();  // cuBLAS depends on it, and must get the same copy as the peer of products.
  static const SharedLibrary library = load("cublas");
  return library;
}

const SharedLibrary& cublaslt_library() {
  static const SharedLibrary library = load("cublasLt");
  return library;
}

}  // namespace kukri::cli
