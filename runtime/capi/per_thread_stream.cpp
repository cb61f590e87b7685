// The entry points of callers that are built with a per-thread default stream, which the headers choose for them.
//
// The library itself is built for the legacy default stream. That would order such a caller's work correctly, but it
// makes all threads wait for each other, and using it while any thread captures its own default stream is an error.
// So each of these turns stream 0 into cudaStreamPerThread, and calls its twin.
#include <kukri/attention.hpp>
#include <kukri/linalg.hpp>
#include <kukri/loss.hpp>
#include <kukri/norms.hpp>
#include <kukri/quantization.hpp>

#include "runtime/capi/arguments.hpp"

namespace {

cudaStream_t or_per_thread(cudaStream_t stream) { return stream != nullptr ? stream : cudaStreamPerThread; }

template <class Settings>
Settings with_per_thread(Settings options) {
  options.stream = or_per_thread(options.stream);
  return options;
}

using Matrix = const kukri_matrix*;
using Images = const kukri_tensor*;
using Given = const kukri_options*;

/// The same for C. Options that cannot be read are passed on as they are, for the twin to refuse.
template <class Struct>
class PerThread {
 public:
  explicit PerThread(const Struct* given) {
    if (given != nullptr && !kukri::c_interface::read_struct("options", given, copy_).ok()) unreadable_ = given;
    copy_.size = sizeof copy_;
    copy_.stream = or_per_thread(copy_.stream);
  }

  operator const Struct*() const { return unreadable_ != nullptr ? unreadable_ : &copy_; }

 private:
  Struct copy_{};
  const Struct* unreadable_ = nullptr;
};

}  // namespace

#pragma GCC visibility push(default)

namespace kukri::per_thread_stream {

Status matmul(const AnyConstView& a, const AnyConstView& b, const AnyView& d, const Options& options) {
  return kukri::matmul(a, b, d, with_per_thread(options));
}
Status matmul_list(const MatmulProblem* problems, size_t count, const Options& options) {
  return kukri::matmul_list(problems, count, with_per_thread(options));
}
Status convolve(Pass pass, const AnyConstTensor& a, const AnyConstTensor& b, const AnyTensor& d,
                const Convolution& convolution, const Options& options) {
  return kukri::convolve(pass, a, b, d, convolution, with_per_thread(options));
}
Status run_routine(const RoutineCall& call, const Options& options) {
  return kukri::run_routine(call, with_per_thread(options));
}
Status rms_norm(const RmsNorm& call, const Execution& execution) {
  return kukri::rms_norm(call, with_per_thread(execution));
}
Status rms_norm_backward(const RmsNormBackward& call, const Execution& execution) {
  return kukri::rms_norm_backward(call, with_per_thread(execution));
}
Status quantize(const Quantize& call, const Execution& execution) {
  return kukri::quantize(call, with_per_thread(execution));
}
Status linear_cross_entropy(const LinearCrossEntropy& call, const Execution& execution) {
  return kukri::linear_cross_entropy(call, with_per_thread(execution));
}
Status attention_forward(const Attention& call, const Execution& execution) {
  return kukri::attention_forward(call, with_per_thread(execution));
}
Status attention_backward(const Attention& call, const AttentionGradients& gradients, const Execution& execution) {
  return kukri::attention_backward(call, gradients, with_per_thread(execution));
}

}  // namespace kukri::per_thread_stream

extern "C" {

kukri_status kukri_matmul_ptsz(Matrix a, Matrix b, Matrix d, Given options) {
  return kukri_matmul(a, b, d, PerThread(options));
}
kukri_status kukri_matmul_list_ptsz(const kukri_problem* problems, uint64_t count, Given options) {
  return kukri_matmul_list(problems, count, PerThread(options));
}
kukri_status kukri_convolve_ptsz(int32_t pass, Images a, Images b, Images d, const kukri_convolution* convolution,
                                 Given options) {
  return kukri_convolve(pass, a, b, d, convolution, PerThread(options));
}
kukri_status kukri_gemv_ptsz(Matrix a, Matrix x, Matrix y, Given options) {
  return kukri_gemv(a, x, y, PerThread(options));
}
kukri_status kukri_syrk_ptsz(int32_t triangle, Matrix a, Matrix c, Given options) {
  return kukri_syrk(triangle, a, c, PerThread(options));
}
kukri_status kukri_herk_ptsz(int32_t triangle, Matrix a, Matrix c, Given options) {
  return kukri_herk(triangle, a, c, PerThread(options));
}
kukri_status kukri_syr2k_ptsz(int32_t triangle, Matrix a, Matrix b, Matrix c, Given options) {
  return kukri_syr2k(triangle, a, b, c, PerThread(options));
}
kukri_status kukri_her2k_ptsz(int32_t triangle, Matrix a, Matrix b, Matrix c, Given options) {
  return kukri_her2k(triangle, a, b, c, PerThread(options));
}
kukri_status kukri_symm_ptsz(int32_t side, int32_t triangle, Matrix a, Matrix b, Matrix c, Given options) {
  return kukri_symm(side, triangle, a, b, c, PerThread(options));
}
kukri_status kukri_hemm_ptsz(int32_t side, int32_t triangle, Matrix a, Matrix b, Matrix c, Given options) {
  return kukri_hemm(side, triangle, a, b, c, PerThread(options));
}
kukri_status kukri_trmm_ptsz(int32_t side, int32_t triangle, int32_t diagonal, Matrix a, Matrix b, Given options) {
  return kukri_trmm(side, triangle, diagonal, a, b, PerThread(options));
}
kukri_status kukri_trsm_ptsz(int32_t side, int32_t triangle, int32_t diagonal, Matrix a, Matrix b, Given options) {
  return kukri_trsm(side, triangle, diagonal, a, b, PerThread(options));
}
kukri_status kukri_cholesky_ptsz(int32_t triangle, Matrix a, int32_t* info, Given options) {
  return kukri_cholesky(triangle, a, info, PerThread(options));
}
kukri_status kukri_cholesky_solve_ptsz(int32_t triangle, Matrix factor, Matrix b, Given options) {
  return kukri_cholesky_solve(triangle, factor, b, PerThread(options));
}
kukri_status kukri_lu_factor_ptsz(Matrix a, int32_t* pivots, int32_t* info, Given options) {
  return kukri_lu_factor(a, pivots, info, PerThread(options));
}
kukri_status kukri_lu_solve_ptsz(int32_t side, Matrix factors, const int32_t* pivots, Matrix b, Given options) {
  return kukri_lu_solve(side, factors, pivots, b, PerThread(options));
}
kukri_status kukri_refined_solve_ptsz(Matrix a, Matrix b, Matrix x, kukri_refinement* outcome, Given options) {
  return kukri_refined_solve(a, b, x, outcome, PerThread(options));
}
kukri_status kukri_rms_norm_ptsz(const kukri_rms_norm_call* call, const kukri_execution* execution) {
  return kukri_rms_norm(call, PerThread(execution));
}
kukri_status kukri_rms_norm_backward_ptsz(const kukri_rms_norm_backward_call* call, const kukri_execution* execution) {
  return kukri_rms_norm_backward(call, PerThread(execution));
}
kukri_status kukri_quantize_ptsz(const kukri_quantize_call* call, const kukri_execution* execution) {
  return kukri_quantize(call, PerThread(execution));
}
kukri_status kukri_linear_cross_entropy_ptsz(const kukri_linear_cross_entropy_call* call,
                                             const kukri_execution* execution) {
  return kukri_linear_cross_entropy(call, PerThread(execution));
}
kukri_status kukri_attention_forward_ptsz(const kukri_attention_call* call, const kukri_execution* execution) {
  return kukri_attention_forward(call, PerThread(execution));
}
kukri_status kukri_attention_backward_ptsz(const kukri_attention_call* call, const kukri_attention_gradients* gradients,
                                           const kukri_execution* execution) {
  return kukri_attention_backward(call, gradients, PerThread(execution));
}
kukri_status kukri_gemm_ex_ptsz(kukri_stream stream, int32_t transa, int32_t transb, int64_t m, int64_t n, int64_t k,
                                const void* alpha, const void* a, int32_t a_type, int64_t lda, const void* b,
                                int32_t b_type, int64_t ldb, const void* beta, void* c, int32_t c_type, int64_t ldc,
                                int32_t compute_type, int32_t algo) {
  return kukri_gemm_ex(or_per_thread(stream), transa, transb, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c,
                       c_type, ldc, compute_type, algo);
}

}  // extern "C"

#pragma GCC visibility pop
