// Makes stream 0 mean to the runtime what it means to its caller. <kukri/kukri.h> and <kukri/runtime.hpp> include this.
//
// As in CUDA's own headers, a file that is built with a per-thread default stream calls other symbols for whatever
// enqueues work. nvcc defines the macro for `--default-stream per-thread`.
#ifndef KUKRI_PER_THREAD_STREAM_H_
#define KUKRI_PER_THREAD_STREAM_H_

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define KUKRI_BEGIN_ENQUEUING inline namespace per_thread_stream {
#define KUKRI_END_ENQUEUING }

// NOLINTBEGIN(readability-identifier-naming): these rename functions
#define kukri_matmul kukri_matmul_ptsz
#define kukri_matmul_list kukri_matmul_list_ptsz
#define kukri_convolve kukri_convolve_ptsz
#define kukri_gemv kukri_gemv_ptsz
#define kukri_syrk kukri_syrk_ptsz
#define kukri_herk kukri_herk_ptsz
#define kukri_syr2k kukri_syr2k_ptsz
#define kukri_her2k kukri_her2k_ptsz
#define kukri_symm kukri_symm_ptsz
#define kukri_hemm kukri_hemm_ptsz
#define kukri_trmm kukri_trmm_ptsz
#define kukri_trsm kukri_trsm_ptsz
#define kukri_cholesky kukri_cholesky_ptsz
#define kukri_cholesky_solve kukri_cholesky_solve_ptsz
#define kukri_lu_factor kukri_lu_factor_ptsz
#define kukri_lu_solve kukri_lu_solve_ptsz
#define kukri_refined_solve kukri_refined_solve_ptsz
#define kukri_rms_norm kukri_rms_norm_ptsz
#define kukri_rms_norm_backward kukri_rms_norm_backward_ptsz
#define kukri_quantize kukri_quantize_ptsz
#define kukri_linear_cross_entropy kukri_linear_cross_entropy_ptsz
#define kukri_attention_forward kukri_attention_forward_ptsz
#define kukri_attention_backward kukri_attention_backward_ptsz
#define kukri_gemm_ex kukri_gemm_ex_ptsz
// NOLINTEND(readability-identifier-naming)
#else
#define KUKRI_BEGIN_ENQUEUING
#define KUKRI_END_ENQUEUING
#endif

#endif  // KUKRI_PER_THREAD_STREAM_H_
