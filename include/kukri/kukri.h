// Call a GEMM, a convolution, a BLAS routine or a solver from C99, or any language that can call C. Link
// kukri::runtime; no CUDA header is needed.
//
// The ABI is stable: numbers keep their meaning, and a struct that has a `size` only grows at its end, by fields for
// which 0 means what it meant without them. Zero it and set its size, as `{.size = sizeof(kukri_options)}` does.
#ifndef KUKRI_KUKRI_H_
#define KUKRI_KUKRI_H_

#include <kukri/per_thread_stream.h>
#include <stdint.h>

// NOLINTBEGIN(modernize-use-using, modernize-redundant-void-arg): this is C
#ifdef __cplusplus
extern "C" {
#endif

/// The same type as cudaStream_t and CUstream.
typedef struct CUstream_st* kukri_stream;

/// One of the codes below. After a failure, kukri_last_error() says why.
typedef int32_t kukri_status;
enum {
  KUKRI_SUCCESS = 0,
  KUKRI_INVALID_ARGUMENT = 1,  ///< The call makes no sense, such as extents that do not match.
  KUKRI_UNSUPPORTED = 2,       ///< The call makes sense, but this library or this GPU cannot do it.
  KUKRI_NO_DEVICE = 3,         ///< There is no GPU, or no driver.
  KUKRI_WRONG_TARGET = 4,      ///< No kernel for the call runs on this GPU.
  KUKRI_COMPILE_FAILED = 5,    ///< A kernel could not be compiled, or compiling is forbidden.
  KUKRI_OUT_OF_MEMORY = 6,
  KUKRI_DEVICE_ERROR = 7  ///< CUDA or the system reported an error.
};

/// Element types have the numbers of cudaDataType, so CUDA_R_16BF and its kin serve as well.
enum {
  KUKRI_F32 = 0,
  KUKRI_F64 = 1,
  KUKRI_F16 = 2,
  KUKRI_S8 = 3,
  KUKRI_C64 = 4,   ///< Two floats.
  KUKRI_C128 = 5,  ///< Two doubles.
  KUKRI_U8 = 8,
  KUKRI_S32 = 10,
  KUKRI_BF16 = 14,
  KUKRI_E4M3 = 28,
  KUKRI_E5M2 = 29
};

/// For kukri_matrix::batching.
enum {
  KUKRI_SINGLE = 0,        ///< One matrix. As an input it serves every batch of D.
  KUKRI_STRIDED = 1,       ///< `batch_count` matrices, `batch_stride` elements apart.
  KUKRI_POINTER_ARRAY = 2  ///< `data` is an array in device memory of `batch_count` pointers to matrices.
};

/// For kukri_options::precision.
enum {
  KUKRI_PRECISION_FULL = 0,       ///< Exact products, summed in f32, or in f64 or i32 for those inputs.
  KUKRI_PRECISION_F16_SUMS = 1,   ///< For f16 inputs: every partial sum is rounded to f16, on the CUDA cores.
  KUKRI_PRECISION_TF32 = 2,       ///< For f32 inputs: they are rounded to 11 significant bits, for the tensor cores.
  KUKRI_PRECISION_F32X3 = 3,      ///< For f32 and c64: each is split into three bf16 values, as exact as FULL.
  KUKRI_PRECISION_FAST_SUMS = 4,  ///< For FP8 inputs: sums stay in the tensor cores, which keep 14 significant bits.
  KUKRI_PRECISION_FMA = 5  ///< For f32 and c64: fused multiply-adds on the CUDA cores, where FULL may choose F32X3.
};

/// For kukri_options::activation.
enum {
  KUKRI_ACTIVATION_NONE = 0,
  KUKRI_ACTIVATION_RELU = 1,
  KUKRI_ACTIVATION_GELU = 2,
  KUKRI_ACTIVATION_GELU_TANH = 3,
  KUKRI_ACTIVATION_SILU = 4,
  // The gated ones give f(left half of the columns) * right half, so D has half as many columns as B.
  KUKRI_ACTIVATION_SWIGLU = 5,
  KUKRI_ACTIVATION_GEGLU = 6,
  KUKRI_ACTIVATION_GEGLU_TANH = 7
};

/// For kukri_groups::kind.
enum {
  KUKRI_GROUPING_NONE = 0,
  KUKRI_GROUPING_ROWS = 1,   ///< The rows of A and D are cut into groups, and B has a matrix for each.
  KUKRI_GROUPING_SLOTS = 2,  ///< A, B and D have a matrix for each group, of whose rows only the first count.
  KUKRI_GROUPING_DEPTH = 3   ///< K is cut into groups, and D has a matrix for each.
};

/// For kukri_weight_source::kind.
enum {
  KUKRI_WEIGHTS_INTEGERS = 0,  ///< One to an element, of KUKRI_S8 or KUKRI_U8.
  KUKRI_WEIGHTS_GPTQ = 1,      ///< A checkpoint's qweight and qzeros, of KUKRI_S32.
  KUKRI_WEIGHTS_GPTQ_V2 = 2,
  KUKRI_WEIGHTS_AWQ = 3,
  KUKRI_WEIGHTS_E4M3 = 4,  ///< The codes of floats, one to an element, of KUKRI_U8.
  KUKRI_WEIGHTS_E2M1 = 5,
  KUKRI_WEIGHTS_NF4 = 6
};

/// The products of a convolution y of images x with filters w. kukri_options sees d as a matrix.
enum {
  KUKRI_PASS_FORWARD = 0,  ///< y from x and w. The matrix has a row for each pixel, and a column for each channel.
  KUKRI_PASS_DATA_GRADIENT = 1,   ///< dx from dy and w. The matrix is as above.
  KUKRI_PASS_WEIGHT_GRADIENT = 2  ///< dw from x and dy. A column is a filter, and a row is `tap * channels + channel`.
};

/// For kukri_output::reduction.
enum { KUKRI_REDUCTION_NONE = 0, KUKRI_REDUCTION_SUM = 1, KUKRI_REDUCTION_MAX = 2 };

/// For kukri_linear_cross_entropy_call::reduction.
enum { KUKRI_LOSS_MEAN = 0, KUKRI_LOSS_SUM = 1, KUKRI_LOSS_NONE = 2 };

/// Where the square matrix stands in a product.
enum { KUKRI_SIDE_LEFT = 0, KUKRI_SIDE_RIGHT = 1 };

/// The half of a matrix that counts, with its diagonal. The other half is neither read nor written.
enum { KUKRI_TRIANGLE_LOWER = 0, KUKRI_TRIANGLE_UPPER = 1 };

/// A unit diagonal is taken to hold ones, and is not read.
enum { KUKRI_DIAGONAL_STORED = 0, KUKRI_DIAGONAL_UNIT = 1 };

/// For kukri_routine_workspace() and kukri_prepare_routine(). Each stands for the function of that name.
enum {
  KUKRI_ROUTINE_GEMV = 0,
  KUKRI_ROUTINE_SYRK = 1,
  KUKRI_ROUTINE_HERK = 2,
  KUKRI_ROUTINE_SYR2K = 3,
  KUKRI_ROUTINE_HER2K = 4,
  KUKRI_ROUTINE_SYMM = 5,
  KUKRI_ROUTINE_HEMM = 6,
  KUKRI_ROUTINE_TRMM = 7,
  KUKRI_ROUTINE_TRSM = 8,
  KUKRI_ROUTINE_CHOLESKY = 9,
  KUKRI_ROUTINE_CHOLESKY_SOLVE = 10,
  KUKRI_ROUTINE_LU_FACTOR = 11,
  KUKRI_ROUTINE_LU_SOLVE = 12,
  KUKRI_ROUTINE_REFINED_SOLVE = 13
};

/// Element (row, col) lies `offset + row * row_stride + col * col_stride` elements after its matrix's pointer.
typedef struct kukri_matrix {
  uint32_t size;  ///< sizeof(kukri_matrix)
  int32_t type;
  const void* data;  ///< In device memory. Those of D and pre_activation are written.
  int64_t rows;
  int64_t cols;
  int64_t row_stride;
  int64_t col_stride;
  int64_t offset;
  int64_t batching;
  int64_t batch_count;
  int64_t batch_stride;
  int64_t conjugate;  ///< If not 0, the elements are the complex conjugates of what memory holds.
} kukri_matrix;

/// Images, or filters. For filters `count` is theirs, `channels` is that of one group, and a pixel is a tap.
typedef struct kukri_tensor {
  uint32_t size;  ///< sizeof(kukri_tensor)
  int32_t type;
  const void* data;    ///< In device memory. That of d is written.
  int64_t dimensions;  ///< Spatial ones: 1, 2 or 3.
  int64_t count;
  int64_t channels;
  int64_t extent[3];     ///< Outermost first: {W}, {H, W} or {D, H, W}. The rest are ignored.
  int64_t count_stride;  ///< Strides are counted in elements.
  int64_t channel_stride;
  int64_t stride[3];
} kukri_tensor;

/// Along each axis, pixel p of y sums tap t of w times pixel `p * stride - padding + t * dilation` of x, which is zero
/// outside x. The arrays are in the order of kukri_tensor::extent.
typedef struct kukri_convolution {
  uint32_t size;   ///< sizeof(kukri_convolution)
  int32_t groups;  ///< 0 means 1, as it does in `stride` and `dilation`.
  int64_t stride[3];
  int64_t dilation[3];
  int64_t padding[3];            ///< Ahead of each axis.
  const int64_t* padding_after;  ///< A number for each axis, in host memory. NULL means the same as `padding`.
} kukri_convolution;

/// A coefficient: `{0.5}`, `{re, im}`, or `{.on_device = address, .type = KUKRI_F32}`.
typedef struct kukri_scalar {
  double real;
  double imag;
  const void* on_device;  ///< If set, the kernel reads the value there, and `real` and `imag` must be 0.
  int64_t type;           ///< Of the value on the device.
} kukri_scalar;

/// Factors in f32 for the elements of A or B. Without a block shape, `values` is 1 x 1, M x 1 for A, or 1 x N for B.
/// With FP8, each may instead cover a block that is 128 long along K, and 1 or 128 across it.
typedef struct kukri_scale {
  const kukri_matrix* values;
  int32_t block_rows;
  int32_t block_cols;
} kukri_scale;

/// A name that the epilogue may use. `values` is 1 x 1, M x 1, 1 x N or M x N, of any element type.
typedef struct kukri_operand {
  const char* name;
  const kukri_matrix* values;
} kukri_operand;

/// A further result of the epilogue, as kukri::ExpressionOutput in <kukri/host/options.hpp>.
typedef struct kukri_output {
  const char* text;
  const kukri_matrix* values;  ///< Like D, or with one value for each block of it.
  int32_t reduction;
  int32_t block_rows, block_cols;
} kukri_output;

/// Products whose sizes only the device knows. The arrays are in device memory, and are read when the kernel runs.
typedef struct kukri_groups {
  uint32_t size;  ///< sizeof(kukri_groups)
  int32_t kind;
  const int32_t* sizes;    ///< One for each group: where it ends, or for slots how many rows it has.
  const int32_t* gather;   ///< Grouped row i is row gather[i] of A, or zeros if there is no such row.
  const int32_t* scatter;  ///< It goes to row scatter[i] of D, if there is one. No two may go to one row.
  int64_t rows;            ///< The length of those two.
  int64_t zero_unused;     ///< If not 0, the rows of D that no group writes are set to zero.
} kukri_groups;

/// `count` matrices of `rows` (K) by `cols` (N), as kukri_pack_weights() makes them. Store all fields but `data`.
typedef struct kukri_packed_weights {
  uint32_t size;     ///< sizeof(kukri_packed_weights)
  int32_t version;   ///< Of the format. Every later release reads it.
  const void* data;  ///< For a product it is in device memory, at a multiple of 16.
  uint64_t bytes;
  int64_t rows;
  int64_t cols;
  int64_t count;
  int32_t bits;
  int32_t group;
  int32_t zero_points;
  int32_t scale_type;
  int64_t permuted;  ///< If not 0, the bytes end with a permutation of K.
  /// If not 0, the magnitude of a scale whose weights would overflow f16 or lose its precision. A cannot then be f16.
  double scale_beyond_f16;
  int64_t encoding;  ///< 0 for integers, or 1, 2 or 3 for e4m3, e2m1 or NF4.
} kukri_packed_weights;

/// Integer weights in host memory. Weight (k, n) is its integer less a zero point, times a scale.
typedef struct kukri_weight_source {
  uint32_t size;  ///< sizeof(kukri_weight_source)
  int32_t kind;
  const kukri_matrix* values;       ///< K x N integers, or qweight.
  const kukri_matrix* scales;       ///< ceil(K / group) x N, of f16, bf16 or f32.
  const kukri_matrix* zero_points;  ///< Shaped as `scales`, or NULL; or qzeros.
  const kukri_matrix* g_idx;        ///< For GPTQ: 1 x K, or NULL.
  int64_t group;                    ///< Rows that share a scale: 32, 64, a multiple of 128, or 0 for all.
  int32_t bits;                     ///< 4 or 8.
  int32_t f32_scales_as;            ///< KUKRI_F16 or KUKRI_BF16, to which scales of f32 are rounded. 0 means f16.
} kukri_weight_source;

/// D = alpha * A * B + beta * C, with the meanings that those have in kukri_options.
typedef struct kukri_problem {
  const kukri_matrix* a;
  const kukri_matrix* b;
  const kukri_matrix* d;
  const kukri_scalar* alpha;
  const kukri_scalar* beta;
  const kukri_matrix* c;
} kukri_problem;

/// The terms of
///
///     x = alpha * (scale_a A) * (scale_b B) + beta * C + bias
///     D = epilogue(clamp(activation(x))) * scale_d
///
/// and how to run. A term that is 0 or NULL is absent, so zeros give D = A * B on the default stream.
typedef struct kukri_options {
  uint32_t size;  ///< sizeof(kukri_options)
  int32_t precision;
  const kukri_scalar* alpha;  ///< NULL means 1. If it is 0 on the host, A and B are not read.
  const kukri_scalar* beta;   ///< NULL means 0, and no C. If it is 0 on the host, C is not read.
  const kukri_matrix* c;      ///< M x N, and may be D itself.
  int32_t batch_invariant;    ///< If not 0, the bits of a row of D depend neither on M nor on the other rows.
  int32_t max_sms;            ///< Leaves the GPU's other SMs free. 0 means all.
  void* workspace;            ///< Without one, a call that needs some allocates it in the order of its stream.
  uint64_t workspace_bytes;
  kukri_stream stream;
  kukri_scale scale_a;
  kukri_scale scale_b;
  const kukri_matrix* bias;            ///< 1 x N, M x 1, 1 x 1 or M x N.
  const kukri_matrix* pre_activation;  ///< M x N. A second output, which gets x.
  int32_t activation;
  int32_t operand_count;          ///< At most 6.
  const kukri_operand* operands;  ///< An array of that many.
  const char* epilogue;           ///< A C++ expression of `x`, `row`, `col`, `batch` and the operands.
  const double* clamp_low;
  const double* clamp_high;
  float* amax;  ///< On the device. It is raised to the largest magnitude of any result before scale_d.
  const kukri_scalar* scale_d;
  const kukri_groups* groups;
  const kukri_packed_weights* packed_b;  ///< It stands for B, which must then be NULL.
  const kukri_matrix* bias_gradient;     ///< 1 x N. A further output, which gets the sum of each column of B.
  const kukri_output* outputs;           ///< An array of `output_count`, which is at most 4.
  int32_t output_count;
  int32_t pairs;  ///< If not 0, D has half the product's columns, and the epilogue has `y` from the right half.
  const kukri_matrix* b_right;  ///< With pairs or a gate: the right half of B, if B is only the left.
} kukri_options;

/// How to run, for a function that takes no kukri_options. The fields mean what they do there, and NULL is all zeros.
typedef struct kukri_execution {
  uint32_t size;  ///< sizeof(kukri_execution)
  int32_t max_sms;
  void* workspace;
  uint64_t workspace_bytes;
  kukri_stream stream;
} kukri_execution;

/// As kukri::RmsNorm and kukri::RmsNormBackward in <kukri/norms/call.hpp>. A matrix that is absent is NULL.
typedef struct kukri_rms_norm_call {
  uint32_t size;  ///< sizeof(kukri_rms_norm_call)
  double eps;
  const kukri_matrix *x, *weight, *y, *residual, *sum;
} kukri_rms_norm_call;

typedef struct kukri_rms_norm_backward_call {
  uint32_t size;  ///< sizeof(kukri_rms_norm_backward_call)
  double eps;
  const kukri_matrix *h, *weight, *dy, *dx, *dsum, *dweight;
} kukri_rms_norm_backward_call;

/// As kukri::Quantize in <kukri/quantization/call.hpp>. What is absent is NULL, and a side of 0 is all.
typedef struct kukri_quantize_call {
  uint32_t size;  ///< sizeof(kukri_quantize_call)
  int32_t power_of_two;
  const kukri_matrix *x, *values, *scales, *transposed_values, *transposed_scales;
  int32_t block_rows, block_cols;
  const kukri_matrix *dy, *norm_weight, *amax;
  double eps;
  int32_t activation;
} kukri_quantize_call;

/// As the functions of <kukri/quantization.hpp>.
kukri_status kukri_quantize(const kukri_quantize_call* call, const kukri_execution* execution);
kukri_status kukri_quantize_workspace(const kukri_quantize_call* call, const kukri_execution* execution,
                                      uint64_t* bytes);
kukri_status kukri_prepare_quantize(const kukri_quantize_call* call, const kukri_execution* execution,
                                    uint64_t* workspace_bytes);

/// As kukri::LinearCrossEntropy in <kukri/loss/call.hpp>. What is absent is NULL or 0.
typedef struct kukri_linear_cross_entropy_call {
  uint32_t size;  ///< sizeof(kukri_linear_cross_entropy_call)
  int32_t reduction;
  const kukri_matrix *x, *weight, *target, *loss, *dx, *dweight, *dloss;
  const int32_t* ignore_index;  ///< In host memory. NULL means -100.
  double label_smoothing, softcap;
  int32_t precision, max_tokens;
} kukri_linear_cross_entropy_call;

/// As kukri::Attention and the structs inside it, in <kukri/attention/call.hpp>. What is absent is NULL or 0.
/// Each tensor has 2 spatial dimensions: its count, channels and extents are batch, heads, tokens and size.
typedef struct kukri_attention_call {
  uint32_t size;  ///< sizeof(kukri_attention_call)
  int32_t causal, bottom_right, batch_invariant;
  const kukri_tensor *q, *k, *v, *out;
  const kukri_matrix* lse;
  const double* scale;    ///< In host memory.
  const int64_t* window;  ///< Left and right, in host memory.
  double softcap, dropout;
  const kukri_tensor* mask;
  const kukri_matrix *sinks, *seed;
  const char* score_mod;
  struct {
    const char* name;
    const kukri_tensor* values;
  } operands[4];
  const kukri_matrix *q_offsets, *k_offsets;
  const kukri_matrix *lengths, *page_table, *k_scale, *v_scale;
} kukri_attention_call;

typedef struct kukri_attention_gradients {
  uint32_t size;  ///< sizeof(kukri_attention_gradients)
  const kukri_tensor *dout, *dq, *dk, *dv, *dmask;
  const kukri_matrix *dlse, *dsinks;
} kukri_attention_gradients;

/// What kukri_refined_solve() did. The caller sets `size`.
typedef struct kukri_refinement {
  uint32_t size;       ///< sizeof(kukri_refinement)
  int32_t fell_back;   ///< 1 if refinement did not converge, so that X comes from a factorisation in full precision.
  int32_t iterations;  ///< Corrections that were added, also where they did not converge.
  int32_t info;        ///< That of kukri_lu_factor() in full precision. Unless it is 0, X is no solution.
} kukri_refinement;

#pragma GCC visibility push(default)

/// Of the library that is loaded, such as "1.2.3".
const char* kukri_version(void);

/// Why the calling thread's latest failed call failed, or "" if none has. Its next failure overwrites the text.
const char* kukri_last_error(void);

/// Enqueues the product of A of M x K and B of K x N into D of M x N. `options` may be NULL, here and below. All that
/// lies in host memory has been read when a call returns.
kukri_status kukri_matmul(const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d,
                          const kukri_options* options);

/// Enqueues `count` problems, of which none may read or write what another writes. Small ones share launches. All are
/// checked before any runs. `options` says how to run, and may have no term of the formula.
kukri_status kukri_matmul_list(const kukri_problem* problems, uint64_t count, const kukri_options* options);

/// Packs on the host, and fills in `weights`, whose `size` the caller has set. Its `data` is then host memory, to be
/// copied to the device and given to kukri_free_weights().
kukri_status kukri_pack_weights(const kukri_weight_source* source, kukri_packed_weights* weights);

/// Takes NULL too.
void kukri_free_weights(const void* data);

/// For weights that were stored, while `data` is in host memory. It refuses fields or bytes that no packing gives, and
/// works out `scale_beyond_f16`, which therefore need not be stored.
kukri_status kukri_check_weights(kukri_packed_weights* weights);

/// The way back, with both in host memory: `to`, of K x N f32, gets each weight exactly.
kukri_status kukri_unpack_weights(const kukri_packed_weights* weights, const kukri_matrix* to);

/// How much workspace kukri_matmul() uses with these arguments. Here and in kukri_prepare_matmul(), a NULL `data`
/// stands for aligned memory that is yet to be allocated.
kukri_status kukri_matmul_workspace(const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d,
                                    const kukri_options* options, uint64_t* bytes);

/// Makes ready every kernel that kukri_matmul() may need for an M from `min_rows` to D's rows, and gives the largest
/// workspace that any of those calls uses.
kukri_status kukri_prepare_matmul(const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d,
                                  const kukri_options* options, int64_t min_rows, uint64_t* workspace_bytes);

/// Enqueues one pass of a convolution, and finishes it with the terms of `options`. `convolution` may be NULL too.
kukri_status kukri_convolve(int32_t pass, const kukri_tensor* a, const kukri_tensor* b, const kukri_tensor* d,
                            const kukri_convolution* convolution, const kukri_options* options);

/// As kukri_matmul_workspace(), for kukri_convolve().
kukri_status kukri_convolve_workspace(int32_t pass, const kukri_tensor* a, const kukri_tensor* b, const kukri_tensor* d,
                                      const kukri_convolution* convolution, const kukri_options* options,
                                      uint64_t* bytes);

/// The same, and it also makes ready the kernels of that call.
kukri_status kukri_prepare_convolve(int32_t pass, const kukri_tensor* a, const kukri_tensor* b, const kukri_tensor* d,
                                    const kukri_convolution* convolution, const kukri_options* options,
                                    uint64_t* workspace_bytes);

// BLAS and the solvers, for f32, f64 and their complex forms. All matrices of a call have one type. For a transpose,
// exchange the extents and the strides. Of kukri_options they take alpha and beta where the formula has them,
// precision, max_sms, the workspace and the stream.

/// y = alpha A x + beta y, for A of M x K, x of K x 1 and y of M x 1.
kukri_status kukri_gemv(const kukri_matrix* a, const kukri_matrix* x, const kukri_matrix* y,
                        const kukri_options* options);

/// One triangle of C = alpha A A^T + beta C, for A of N x K. A may also be f16 or bf16, with C of that type or f32.
kukri_status kukri_syrk(int32_t triangle, const kukri_matrix* a, const kukri_matrix* c, const kukri_options* options);

/// One triangle of C = alpha A A^H + beta C, for real alpha and beta. C's diagonal is read and written as real.
kukri_status kukri_herk(int32_t triangle, const kukri_matrix* a, const kukri_matrix* c, const kukri_options* options);

/// One triangle of C = alpha A B^T + alpha B A^T + beta C, for A and B of N x K.
kukri_status kukri_syr2k(int32_t triangle, const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* c,
                         const kukri_options* options);

/// One triangle of C = alpha A B^H + conj(alpha) B A^H + beta C, for a real beta. C's diagonal is as for kukri_herk().
kukri_status kukri_her2k(int32_t triangle, const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* c,
                         const kukri_options* options);

/// C = alpha A B + beta C, or on the right alpha B A + beta C, for the symmetric A that has this triangle.
kukri_status kukri_symm(int32_t side, int32_t triangle, const kukri_matrix* a, const kukri_matrix* b,
                        const kukri_matrix* c, const kukri_options* options);

/// The same for a Hermitian A, whose diagonal is read as real.
kukri_status kukri_hemm(int32_t side, int32_t triangle, const kukri_matrix* a, const kukri_matrix* b,
                        const kukri_matrix* c, const kukri_options* options);

/// Overwrites B with alpha A B, or on the right with alpha B A, for a triangular A.
kukri_status kukri_trmm(int32_t side, int32_t triangle, int32_t diagonal, const kukri_matrix* a, const kukri_matrix* b,
                        const kukri_options* options);

/// Overwrites B with the X of A X = alpha B, or on the right of X A = alpha B, for a triangular A.
kukri_status kukri_trsm(int32_t side, int32_t triangle, int32_t diagonal, const kukri_matrix* a, const kukri_matrix* b,
                        const kukri_options* options);

/// Overwrites a triangle of a Hermitian A with the L of A = L L^H, or the U of A = U^H U. `info` is on the device, one
/// for each matrix: 0, or the order of the first leading minor that is not positive definite.
kukri_status kukri_cholesky(int32_t triangle, const kukri_matrix* a, int32_t* info, const kukri_options* options);

/// Overwrites B with the X of A X = B, given what kukri_cholesky() left.
kukri_status kukri_cholesky_solve(int32_t triangle, const kukri_matrix* factor, const kukri_matrix* b,
                                  const kukri_options* options);

/// Overwrites A of M x N with the L and U of P A = L U. For each matrix, the device gets min(M, N) `pivots` and one
/// `info`. Row i changed places with row pivots[i], and `info` is 0 or the first zero pivot. Both count from 1.
kukri_status kukri_lu_factor(const kukri_matrix* a, int32_t* pivots, int32_t* info, const kukri_options* options);

/// Overwrites B with the X of A X = B, or on the right of X A = B, given what kukri_lu_factor() left of a square A.
kukri_status kukri_lu_solve(int32_t side, const kukri_matrix* factors, const int32_t* pivots, const kukri_matrix* b,
                            const kukri_options* options);

/// Solves A X = B for one matrix of f64 or c128. It factors a copy in f32, at the options' precision, and refines X
/// until it is as good as f64's own. It waits for the stream, to see when that is, and so cannot be captured in a
/// graph.
kukri_status kukri_refined_solve(const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* x,
                                 kukri_refinement* outcome, const kukri_options* options);

/// As kukri_matmul_workspace(), for the function that a KUKRI_ROUTINE_ constant names. `a` and `b` are the matrices
/// that it only reads, in their order, and `d` is the one that it writes. Pass 0 or NULL for what it does not have.
kukri_status kukri_routine_workspace(int32_t routine, int32_t side, int32_t triangle, int32_t diagonal,
                                     const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d,
                                     const kukri_options* options, uint64_t* bytes);

/// The same, and it also makes ready the kernels of that call.
kukri_status kukri_prepare_routine(int32_t routine, int32_t side, int32_t triangle, int32_t diagonal,
                                   const kukri_matrix* a, const kukri_matrix* b, const kukri_matrix* d,
                                   const kukri_options* options, uint64_t* workspace_bytes);

/// As the functions of <kukri/norms.hpp>.
kukri_status kukri_rms_norm(const kukri_rms_norm_call* call, const kukri_execution* execution);
kukri_status kukri_rms_norm_backward(const kukri_rms_norm_backward_call* call, const kukri_execution* execution);
kukri_status kukri_rms_norm_backward_workspace(const kukri_rms_norm_backward_call* call,
                                               const kukri_execution* execution, uint64_t* bytes);
kukri_status kukri_prepare_rms_norm(const kukri_rms_norm_call* call, const kukri_execution* execution);
kukri_status kukri_prepare_rms_norm_backward(const kukri_rms_norm_backward_call* call, const kukri_execution* execution,
                                             uint64_t* workspace_bytes);

/// As the functions of <kukri/loss.hpp>.
kukri_status kukri_linear_cross_entropy(const kukri_linear_cross_entropy_call* call, const kukri_execution* execution);
kukri_status kukri_linear_cross_entropy_workspace(const kukri_linear_cross_entropy_call* call,
                                                  const kukri_execution* execution, uint64_t* bytes);
kukri_status kukri_prepare_linear_cross_entropy(const kukri_linear_cross_entropy_call* call,
                                                const kukri_execution* execution, uint64_t* workspace_bytes);

/// As the functions of <kukri/attention.hpp>. The last two are for the backward pass if `gradients` is not NULL.
kukri_status kukri_attention_forward(const kukri_attention_call* call, const kukri_execution* execution);
kukri_status kukri_attention_backward(const kukri_attention_call* call, const kukri_attention_gradients* gradients,
                                      const kukri_execution* execution);
kukri_status kukri_attention_workspace(const kukri_attention_call* call, const kukri_attention_gradients* gradients,
                                       const kukri_execution* execution, uint64_t* bytes);
kukri_status kukri_prepare_attention(const kukri_attention_call* call, const kukri_attention_gradients* gradients,
                                     const kukri_execution* execution, uint64_t* workspace_bytes);

/// While `forbidden` is not 0, a call from any thread that would compile a kernel fails instead.
void kukri_forbid_compiling(int32_t forbidden);

/// Makes later calls use the kernels that a file from `kukri tune` lists. NULL means no file.
kukri_status kukri_load_tuning(const char* path);

/// Enqueues C = alpha * op(A) * op(B) + beta * C for column-major matrices. The arguments are those of cublasGemmEx,
/// with a stream for the handle, and take cuBLAS's own constants. `alpha` and `beta` point to host memory, to
/// values of the compute type, which are complex if C is.
kukri_status kukri_gemm_ex(kukri_stream stream, int32_t transa, int32_t transb, int64_t m, int64_t n, int64_t k,
                           const void* alpha, const void* a, int32_t a_type, int64_t lda, const void* b, int32_t b_type,
                           int64_t ldb, const void* beta, void* c, int32_t c_type, int64_t ldc, int32_t compute_type,
                           int32_t algo);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using, modernize-redundant-void-arg)

#endif  // KUKRI_KUKRI_H_
