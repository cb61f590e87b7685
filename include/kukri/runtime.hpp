// Call a GEMM or a convolution without compiling one. Plain C++17; link kukri::runtime.
#pragma once

#include <kukri/per_thread_stream.h>

#include <kukri/core/view.hpp>
#include <kukri/host/convolution.hpp>
#include <kukri/host/options.hpp>
#include <kukri/host/packed_weights.hpp>
#include <kukri/host/status.hpp>

#define KUKRI_EXPORT __attribute__((visibility("default")))

namespace kukri {

KUKRI_BEGIN_ENQUEUING
/// Enqueues the formula of Options on `options.stream`, for A of M x K, B of K x N and D of M x N in device memory.
/// The first call that needs a kernel compiles it, or loads it from the cache on disk.
KUKRI_EXPORT Status matmul(const AnyConstView& a, const AnyConstView& b, const AnyView& d, const Options& options = {});

/// The same with integer weights, for an A of f16 or bf16.
inline Status matmul(const AnyConstView& a, const PackedWeights& b, const AnyView& d, Options options = {}) {
  options.packing = b.packing;
  return matmul(a, b.view(), d, options);
}

/// matmul() with these Options::groups. B is a view or PackedWeights.
template <class B>
Status grouped_matmul(const AnyConstView& a, const B& b, const AnyView& d, const Groups& groups, Options options = {}) {
  options.groups = groups;
  return matmul(a, b, d, options);
}
KUKRI_END_ENQUEUING

/// D = alpha * A * B + beta * C, with the meanings that those have in Options.
struct MatmulProblem {
  AnyConstView a{};
  AnyConstView b{};
  AnyView d{};
  Scalar alpha = 1;
  Scalar beta = Scalar::unset();
  AnyConstView c{};
};

KUKRI_BEGIN_ENQUEUING
/// Enqueues problems of any sizes and types, of which none may read or write what another writes. Small ones share
/// launches. All are checked before any runs. `options` says how to run, and may have no term of the formula.
KUKRI_EXPORT Status matmul_list(const MatmulProblem* problems, size_t count, const Options& options = {});
KUKRI_END_ENQUEUING

/// The bytes of `options.workspace` that matmul() would use for these arguments. It compiles and launches nothing.
/// A null data pointer stands for memory that is yet to be allocated, and counts as aligned.
KUKRI_EXPORT Status matmul_workspace(const AnyConstView& a, const AnyConstView& b, const AnyView& d,
                                     const Options& options, size_t& bytes);

/// Compiles in parallel, and loads, every kernel that matmul() needs for any M from `min_rows` to `d.rows`, and gives
/// the largest workspace of those calls. Null data pointers are as for matmul_workspace().
///
/// It covers the first M rows of A, C and D with the strides given. Where a view's columns or batches lie end to end,
/// it also covers their lying end to end for each M, as they do in a buffer that is packed anew for each call.
/// With a gather or a scatter, A's rows and Groups::rows shrink in proportion to D's.
KUKRI_EXPORT Status prepare_matmul(const AnyConstView& a, const AnyConstView& b, const AnyView& d,
                                   const Options& options, int64_t min_rows, size_t& workspace_bytes);

KUKRI_BEGIN_ENQUEUING
/// Enqueues one pass of a convolution, and finishes it with the formula of Options. The tensors may have any strides;
/// channels last is the fast format.
KUKRI_EXPORT Status convolve(Pass pass, const AnyConstTensor& a, const AnyConstTensor& b, const AnyTensor& d,
                             const Convolution& convolution = {}, const Options& options = {});
KUKRI_END_ENQUEUING

/// As matmul_workspace(), for convolve().
KUKRI_EXPORT Status convolve_workspace(Pass pass, const AnyConstTensor& a, const AnyConstTensor& b, const AnyTensor& d,
                                       const Convolution& convolution, const Options& options, size_t& bytes);

/// The same, and it also compiles and loads the kernels of that call.
KUKRI_EXPORT Status prepare_convolve(Pass pass, const AnyConstTensor& a, const AnyConstTensor& b, const AnyTensor& d,
                                     const Convolution& convolution, const Options& options, size_t& workspace_bytes);

/// While set, a call in any thread that would have to compile a kernel fails and names it. Kernels still load from
/// the cache on disk. Until the first call of this, KUKRI_NO_COMPILE=1 in the environment sets it.
KUKRI_EXPORT void forbid_compiling(bool forbidden);

/// Makes later calls in all threads use the kernels that a file from `kukri tune` lists, in place of any earlier
/// file's. Null means no file. A failure changes nothing. Until this first succeeds, KUKRI_TUNING_FILE names the file.
KUKRI_EXPORT Status load_tuning(const char* path);

}  // namespace kukri
