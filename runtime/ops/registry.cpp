// The operations that tuning files have entries for.
#include "runtime/exec/tuning_json.hpp"
#include "runtime/ops/blas/blas.hpp"
#include "runtime/ops/conv/convolve.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/solver/solver.hpp"

namespace kukri::runtime {

std::span<const EntryFormat> entry_formats() {
  static constexpr EntryFormat kFormats[] = {entry_format<Matmul>(), entry_format<Convolve>(), entry_format<Blas>(),
                                             entry_format<Solver>()};
  return kFormats;
}

}  // namespace kukri::runtime
