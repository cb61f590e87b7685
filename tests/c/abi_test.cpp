// What programs built against any earlier <kukri/kukri.h> rely on. Lines may be added here; only the sizes may change.
#include <gtest/gtest.h>
#include <kukri/kukri.h>
#include <library_types.h>

#include <cstddef>
#include <type_traits>

#include <kukri/host/convolution.hpp>
#include <kukri/host/options.hpp>
#include <kukri/host/routine.hpp>
#include <kukri/host/status.hpp>

namespace kukri::test {
namespace {

#define EXPECT_FIELD(Struct, field, Type, offset)                         \
  EXPECT_TRUE((std::is_same_v<decltype(Struct::field), Type>)) << #field; \
  EXPECT_EQ(offsetof(Struct, field), offset##U)

TEST(Abi, MatrixLayout) {
  EXPECT_FIELD(kukri_matrix, size, uint32_t, 0);
  EXPECT_FIELD(kukri_matrix, type, int32_t, 4);
  EXPECT_FIELD(kukri_matrix, data, const void*, 8);
  EXPECT_FIELD(kukri_matrix, rows, int64_t, 16);
  EXPECT_FIELD(kukri_matrix, cols, int64_t, 24);
  EXPECT_FIELD(kukri_matrix, row_stride, int64_t, 32);
  EXPECT_FIELD(kukri_matrix, col_stride, int64_t, 40);
  EXPECT_FIELD(kukri_matrix, offset, int64_t, 48);
  EXPECT_FIELD(kukri_matrix, batching, int64_t, 56);
  EXPECT_FIELD(kukri_matrix, batch_count, int64_t, 64);
  EXPECT_FIELD(kukri_matrix, batch_stride, int64_t, 72);
  EXPECT_FIELD(kukri_matrix, conjugate, int64_t, 80);
  EXPECT_EQ(sizeof(kukri_matrix), 88U);
}

// These have no size of their own, so they can never grow.
TEST(Abi, TermLayouts) {
  EXPECT_FIELD(kukri_scalar, real, double, 0);
  EXPECT_FIELD(kukri_scalar, imag, double, 8);
  EXPECT_FIELD(kukri_scalar, on_device, const void*, 16);
  EXPECT_FIELD(kukri_scalar, type, int64_t, 24);
  EXPECT_EQ(sizeof(kukri_scalar), 32U);
  EXPECT_FIELD(kukri_scale, values, const kukri_matrix*, 0);
  EXPECT_FIELD(kukri_scale, block_rows, int32_t, 8);
  EXPECT_FIELD(kukri_scale, block_cols, int32_t, 12);
  EXPECT_EQ(sizeof(kukri_scale), 16U);
  EXPECT_FIELD(kukri_operand, name, const char*, 0);
  EXPECT_FIELD(kukri_operand, values, const kukri_matrix*, 8);
  EXPECT_EQ(sizeof(kukri_operand), 16U);
  EXPECT_FIELD(kukri_output, text, const char*, 0);
  EXPECT_FIELD(kukri_output, values, const kukri_matrix*, 8);
  EXPECT_FIELD(kukri_output, reduction, int32_t, 16);
  EXPECT_FIELD(kukri_output, block_rows, int32_t, 20);
  EXPECT_FIELD(kukri_output, block_cols, int32_t, 24);
  EXPECT_EQ(sizeof(kukri_output), 32U);
}

TEST(Abi, OptionsLayout) {
  EXPECT_FIELD(kukri_options, size, uint32_t, 0);
  EXPECT_FIELD(kukri_options, precision, int32_t, 4);
  EXPECT_FIELD(kukri_options, alpha, const kukri_scalar*, 8);
  EXPECT_FIELD(kukri_options, beta, const kukri_scalar*, 16);
  EXPECT_FIELD(kukri_options, c, const kukri_matrix*, 24);
  EXPECT_FIELD(kukri_options, batch_invariant, int32_t, 32);
  EXPECT_FIELD(kukri_options, max_sms, int32_t, 36);
  EXPECT_FIELD(kukri_options, workspace, void*, 40);
  EXPECT_FIELD(kukri_options, workspace_bytes, uint64_t, 48);
  EXPECT_FIELD(kukri_options, stream, cudaStream_t, 56);
  EXPECT_FIELD(kukri_options, scale_a, kukri_scale, 64);
  EXPECT_FIELD(kukri_options, scale_b, kukri_scale, 80);
  EXPECT_FIELD(kukri_options, bias, const kukri_matrix*, 96);
  EXPECT_FIELD(kukri_options, pre_activation, const kukri_matrix*, 104);
  EXPECT_FIELD(kukri_options, activation, int32_t, 112);
  EXPECT_FIELD(kukri_options, operand_count, int32_t, 116);
  EXPECT_FIELD(kukri_options, operands, const kukri_operand*, 120);
  EXPECT_FIELD(kukri_options, epilogue, const char*, 128);
  EXPECT_FIELD(kukri_options, clamp_low, const double*, 136);
  EXPECT_FIELD(kukri_options, clamp_high, const double*, 144);
  EXPECT_FIELD(kukri_options, amax, float*, 152);
  EXPECT_FIELD(kukri_options, scale_d, const kukri_scalar*, 160);
  EXPECT_FIELD(kukri_options, groups, const kukri_groups*, 168);
  EXPECT_FIELD(kukri_options, packed_b, const kukri_packed_weights*, 176);
  EXPECT_FIELD(kukri_options, bias_gradient, const kukri_matrix*, 184);
  EXPECT_FIELD(kukri_options, outputs, const kukri_output*, 192);
  EXPECT_FIELD(kukri_options, output_count, int32_t, 200);
  EXPECT_FIELD(kukri_options, pairs, int32_t, 204);
  EXPECT_FIELD(kukri_options, b_right, const kukri_matrix*, 208);
  EXPECT_EQ(sizeof(kukri_options), 216U);
}

TEST(Abi, GroupLayouts) {
  EXPECT_FIELD(kukri_groups, size, uint32_t, 0);
  EXPECT_FIELD(kukri_groups, kind, int32_t, 4);
  EXPECT_FIELD(kukri_groups, sizes, const int32_t*, 8);
  EXPECT_FIELD(kukri_groups, gather, const int32_t*, 16);
  EXPECT_FIELD(kukri_groups, scatter, const int32_t*, 24);
  EXPECT_FIELD(kukri_groups, rows, int64_t, 32);
  EXPECT_FIELD(kukri_groups, zero_unused, int64_t, 40);
  EXPECT_EQ(sizeof(kukri_groups), 48U);
  EXPECT_FIELD(kukri_problem, a, const kukri_matrix*, 0);
  EXPECT_FIELD(kukri_problem, b, const kukri_matrix*, 8);
  EXPECT_FIELD(kukri_problem, d, const kukri_matrix*, 16);
  EXPECT_FIELD(kukri_problem, alpha, const kukri_scalar*, 24);
  EXPECT_FIELD(kukri_problem, beta, const kukri_scalar*, 32);
  EXPECT_FIELD(kukri_problem, c, const kukri_matrix*, 40);
  EXPECT_EQ(sizeof(kukri_problem), 48U);
}

TEST(Abi, WeightLayouts) {
  EXPECT_FIELD(kukri_packed_weights, size, uint32_t, 0);
  EXPECT_FIELD(kukri_packed_weights, version, int32_t, 4);
  EXPECT_FIELD(kukri_packed_weights, data, const void*, 8);
  EXPECT_FIELD(kukri_packed_weights, bytes, uint64_t, 16);
  EXPECT_FIELD(kukri_packed_weights, rows, int64_t, 24);
  EXPECT_FIELD(kukri_packed_weights, cols, int64_t, 32);
  EXPECT_FIELD(kukri_packed_weights, count, int64_t, 40);
  EXPECT_FIELD(kukri_packed_weights, bits, int32_t, 48);
  EXPECT_FIELD(kukri_packed_weights, group, int32_t, 52);
  EXPECT_FIELD(kukri_packed_weights, zero_points, int32_t, 56);
  EXPECT_FIELD(kukri_packed_weights, scale_type, int32_t, 60);
  EXPECT_FIELD(kukri_packed_weights, permuted, int64_t, 64);
  EXPECT_FIELD(kukri_packed_weights, scale_beyond_f16, double, 72);
  EXPECT_FIELD(kukri_packed_weights, encoding, int64_t, 80);
  EXPECT_EQ(sizeof(kukri_packed_weights), 88U);
  EXPECT_FIELD(kukri_weight_source, size, uint32_t, 0);
  EXPECT_FIELD(kukri_weight_source, kind, int32_t, 4);
  EXPECT_FIELD(kukri_weight_source, values, const kukri_matrix*, 8);
  EXPECT_FIELD(kukri_weight_source, scales, const kukri_matrix*, 16);
  EXPECT_FIELD(kukri_weight_source, zero_points, const kukri_matrix*, 24);
  EXPECT_FIELD(kukri_weight_source, g_idx, const kukri_matrix*, 32);
  EXPECT_FIELD(kukri_weight_source, group, int64_t, 40);
  EXPECT_FIELD(kukri_weight_source, bits, int32_t, 48);
  EXPECT_FIELD(kukri_weight_source, f32_scales_as, int32_t, 52);
  EXPECT_EQ(sizeof(kukri_weight_source), 56U);
}

TEST(Abi, ConvolutionLayouts) {
  using Axes = int64_t[3];
  EXPECT_FIELD(kukri_tensor, size, uint32_t, 0);
  EXPECT_FIELD(kukri_tensor, type, int32_t, 4);
  EXPECT_FIELD(kukri_tensor, data, const void*, 8);
  EXPECT_FIELD(kukri_tensor, dimensions, int64_t, 16);
  EXPECT_FIELD(kukri_tensor, count, int64_t, 24);
  EXPECT_FIELD(kukri_tensor, channels, int64_t, 32);
  EXPECT_FIELD(kukri_tensor, extent, Axes, 40);
  EXPECT_FIELD(kukri_tensor, count_stride, int64_t, 64);
  EXPECT_FIELD(kukri_tensor, channel_stride, int64_t, 72);
  EXPECT_FIELD(kukri_tensor, stride, Axes, 80);
  EXPECT_EQ(sizeof(kukri_tensor), 104U);
  EXPECT_FIELD(kukri_convolution, size, uint32_t, 0);
  EXPECT_FIELD(kukri_convolution, groups, int32_t, 4);
  EXPECT_FIELD(kukri_convolution, stride, Axes, 8);
  EXPECT_FIELD(kukri_convolution, dilation, Axes, 32);
  EXPECT_FIELD(kukri_convolution, padding, Axes, 56);
  EXPECT_FIELD(kukri_convolution, padding_after, const int64_t*, 80);
  EXPECT_EQ(sizeof(kukri_convolution), 88U);
}

TEST(Abi, RefinementLayout) {
  EXPECT_FIELD(kukri_refinement, size, uint32_t, 0);
  EXPECT_FIELD(kukri_refinement, fell_back, int32_t, 4);
  EXPECT_FIELD(kukri_refinement, iterations, int32_t, 8);
  EXPECT_FIELD(kukri_refinement, info, int32_t, 12);
  EXPECT_EQ(sizeof(kukri_refinement), 16U);
}

// Padding would hold garbage, which a library that has put a field there would take for a setting.
static_assert(std::has_unique_object_representations_v<kukri_matrix>);
static_assert(std::has_unique_object_representations_v<kukri_options>);
static_assert(std::has_unique_object_representations_v<kukri_groups>);
static_assert(std::has_unique_object_representations_v<kukri_weight_source>);
static_assert(std::has_unique_object_representations_v<kukri_tensor>);
static_assert(std::has_unique_object_representations_v<kukri_convolution>);
static_assert(std::has_unique_object_representations_v<kukri_refinement>);

template <class Twin>
bool is(int number, int constant, Twin twin) {
  return constant == number && static_cast<int>(twin) == number;
}

TEST(Abi, Constants) {
  EXPECT_TRUE(is(0, KUKRI_SUCCESS, StatusCode::success));
  EXPECT_TRUE(is(1, KUKRI_INVALID_ARGUMENT, StatusCode::invalid_argument));
  EXPECT_TRUE(is(2, KUKRI_UNSUPPORTED, StatusCode::unsupported));
  EXPECT_TRUE(is(3, KUKRI_NO_DEVICE, StatusCode::no_device));
  EXPECT_TRUE(is(4, KUKRI_WRONG_TARGET, StatusCode::wrong_target));
  EXPECT_TRUE(is(5, KUKRI_COMPILE_FAILED, StatusCode::compile_failed));
  EXPECT_TRUE(is(6, KUKRI_OUT_OF_MEMORY, StatusCode::out_of_memory));
  EXPECT_TRUE(is(7, KUKRI_DEVICE_ERROR, StatusCode::device_error));
  EXPECT_TRUE(is(0, KUKRI_F32, CUDA_R_32F));
  EXPECT_TRUE(is(2, KUKRI_F16, CUDA_R_16F));
  EXPECT_TRUE(is(14, KUKRI_BF16, CUDA_R_16BF));
  EXPECT_TRUE(is(1, KUKRI_F64, CUDA_R_64F));
  EXPECT_TRUE(is(3, KUKRI_S8, CUDA_R_8I));
  EXPECT_TRUE(is(4, KUKRI_C64, CUDA_C_32F));
  EXPECT_TRUE(is(5, KUKRI_C128, CUDA_C_64F));
  EXPECT_TRUE(is(8, KUKRI_U8, CUDA_R_8U));
  EXPECT_TRUE(is(10, KUKRI_S32, CUDA_R_32I));
  EXPECT_TRUE(is(28, KUKRI_E4M3, CUDA_R_8F_E4M3));
  EXPECT_TRUE(is(29, KUKRI_E5M2, CUDA_R_8F_E5M2));
  EXPECT_TRUE(is(0, KUKRI_PRECISION_FULL, Precision::full));
  EXPECT_TRUE(is(1, KUKRI_PRECISION_F16_SUMS, Precision::f16_sums));
  EXPECT_TRUE(is(2, KUKRI_PRECISION_TF32, Precision::tf32));
  EXPECT_TRUE(is(3, KUKRI_PRECISION_F32X3, Precision::f32x3));
  EXPECT_TRUE(is(4, KUKRI_PRECISION_FAST_SUMS, Precision::fast_sums));
  EXPECT_TRUE(is(0, KUKRI_ACTIVATION_NONE, Activation::none));
  EXPECT_TRUE(is(1, KUKRI_ACTIVATION_RELU, Activation::relu));
  EXPECT_TRUE(is(2, KUKRI_ACTIVATION_GELU, Activation::gelu));
  EXPECT_TRUE(is(3, KUKRI_ACTIVATION_GELU_TANH, Activation::gelu_tanh));
  EXPECT_TRUE(is(4, KUKRI_ACTIVATION_SILU, Activation::silu));
  EXPECT_TRUE(is(5, KUKRI_ACTIVATION_SWIGLU, Activation::swiglu));
  EXPECT_TRUE(is(6, KUKRI_ACTIVATION_GEGLU, Activation::geglu));
  EXPECT_TRUE(is(7, KUKRI_ACTIVATION_GEGLU_TANH, Activation::geglu_tanh));
  EXPECT_TRUE(is(0, KUKRI_GROUPING_NONE, Grouping::none));
  EXPECT_TRUE(is(1, KUKRI_GROUPING_ROWS, Grouping::rows));
  EXPECT_TRUE(is(2, KUKRI_GROUPING_SLOTS, Grouping::slots));
  EXPECT_TRUE(is(3, KUKRI_GROUPING_DEPTH, Grouping::depth));
  EXPECT_TRUE(is(0, KUKRI_PASS_FORWARD, Pass::forward));
  EXPECT_TRUE(is(1, KUKRI_PASS_DATA_GRADIENT, Pass::data_gradient));
  EXPECT_TRUE(is(2, KUKRI_PASS_WEIGHT_GRADIENT, Pass::weight_gradient));
  EXPECT_EQ(KUKRI_WEIGHTS_INTEGERS, 0);
  EXPECT_EQ(KUKRI_WEIGHTS_GPTQ, 1);
  EXPECT_EQ(KUKRI_WEIGHTS_GPTQ_V2, 2);
  EXPECT_EQ(KUKRI_WEIGHTS_AWQ, 3);
  EXPECT_EQ(KUKRI_SINGLE, 0);
  EXPECT_EQ(KUKRI_STRIDED, 1);
  EXPECT_EQ(KUKRI_POINTER_ARRAY, 2);
}

TEST(Abi, RoutineConstants) {
  EXPECT_TRUE(is(0, KUKRI_SIDE_LEFT, Side::left));
  EXPECT_TRUE(is(1, KUKRI_SIDE_RIGHT, Side::right));
  EXPECT_TRUE(is(0, KUKRI_TRIANGLE_LOWER, Triangle::lower));
  EXPECT_TRUE(is(1, KUKRI_TRIANGLE_UPPER, Triangle::upper));
  EXPECT_TRUE(is(0, KUKRI_DIAGONAL_STORED, Diagonal::stored));
  EXPECT_TRUE(is(1, KUKRI_DIAGONAL_UNIT, Diagonal::unit));
  EXPECT_TRUE(is(0, KUKRI_ROUTINE_GEMV, Routine::gemv));
  EXPECT_TRUE(is(1, KUKRI_ROUTINE_SYRK, Routine::syrk));
  EXPECT_TRUE(is(2, KUKRI_ROUTINE_HERK, Routine::herk));
  EXPECT_TRUE(is(3, KUKRI_ROUTINE_SYR2K, Routine::syr2k));
  EXPECT_TRUE(is(4, KUKRI_ROUTINE_HER2K, Routine::her2k));
  EXPECT_TRUE(is(5, KUKRI_ROUTINE_SYMM, Routine::symm));
  EXPECT_TRUE(is(6, KUKRI_ROUTINE_HEMM, Routine::hemm));
  EXPECT_TRUE(is(7, KUKRI_ROUTINE_TRMM, Routine::trmm));
  EXPECT_TRUE(is(8, KUKRI_ROUTINE_TRSM, Routine::trsm));
  EXPECT_TRUE(is(9, KUKRI_ROUTINE_CHOLESKY, Routine::cholesky));
  EXPECT_TRUE(is(10, KUKRI_ROUTINE_CHOLESKY_SOLVE, Routine::cholesky_solve));
  EXPECT_TRUE(is(11, KUKRI_ROUTINE_LU_FACTOR, Routine::lu_factor));
  EXPECT_TRUE(is(12, KUKRI_ROUTINE_LU_SOLVE, Routine::lu_solve));
  EXPECT_TRUE(is(13, KUKRI_ROUTINE_REFINED_SOLVE, Routine::refined_solve));
}

TEST(Abi, Signatures) {
  using Matrix = const kukri_matrix*;
  using Settings = const kukri_options*;
  using Images = const kukri_tensor*;
  using Window = const kukri_convolution*;
  using In = const void*;
  using ::testing::StaticAssertTypeEq;
  StaticAssertTypeEq<decltype(kukri_version), const char*()>();
  StaticAssertTypeEq<decltype(kukri_last_error), const char*()>();
  StaticAssertTypeEq<decltype(kukri_matmul), int32_t(Matrix, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_matmul_workspace), int32_t(Matrix, Matrix, Matrix, Settings, uint64_t*)>();
  StaticAssertTypeEq<decltype(kukri_prepare_matmul), int32_t(Matrix, Matrix, Matrix, Settings, int64_t, uint64_t*)>();
  StaticAssertTypeEq<decltype(kukri_matmul_list), int32_t(const kukri_problem*, uint64_t, Settings)>();
  StaticAssertTypeEq<decltype(kukri_pack_weights), int32_t(const kukri_weight_source*, kukri_packed_weights*)>();
  StaticAssertTypeEq<decltype(kukri_free_weights), void(In)>();
  StaticAssertTypeEq<decltype(kukri_unpack_weights), int32_t(const kukri_packed_weights*, Matrix)>();
  StaticAssertTypeEq<decltype(kukri_convolve), int32_t(int32_t, Images, Images, Images, Window, Settings)>();
  using Sizing = int32_t(int32_t, Images, Images, Images, Window, Settings, uint64_t*);
  StaticAssertTypeEq<decltype(kukri_convolve_workspace), Sizing>();
  StaticAssertTypeEq<decltype(kukri_prepare_convolve), Sizing>();
  StaticAssertTypeEq<decltype(kukri_gemv), int32_t(Matrix, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_syrk), int32_t(int32_t, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_herk), int32_t(int32_t, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_syr2k), int32_t(int32_t, Matrix, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_her2k), int32_t(int32_t, Matrix, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_symm), int32_t(int32_t, int32_t, Matrix, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_hemm), int32_t(int32_t, int32_t, Matrix, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_trmm), int32_t(int32_t, int32_t, int32_t, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_trsm), int32_t(int32_t, int32_t, int32_t, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_cholesky), int32_t(int32_t, Matrix, int32_t*, Settings)>();
  StaticAssertTypeEq<decltype(kukri_cholesky_solve), int32_t(int32_t, Matrix, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_lu_factor), int32_t(Matrix, int32_t*, int32_t*, Settings)>();
  StaticAssertTypeEq<decltype(kukri_lu_solve), int32_t(int32_t, Matrix, const int32_t*, Matrix, Settings)>();
  StaticAssertTypeEq<decltype(kukri_refined_solve), int32_t(Matrix, Matrix, Matrix, kukri_refinement*, Settings)>();
  using RoutineSizing = int32_t(int32_t, int32_t, int32_t, int32_t, Matrix, Matrix, Matrix, Settings, uint64_t*);
  StaticAssertTypeEq<decltype(kukri_routine_workspace), RoutineSizing>();
  StaticAssertTypeEq<decltype(kukri_prepare_routine), RoutineSizing>();
  StaticAssertTypeEq<decltype(kukri_forbid_compiling), void(int32_t)>();
  StaticAssertTypeEq<decltype(kukri_load_tuning), int32_t(const char*)>();
  StaticAssertTypeEq<decltype(kukri_gemm_ex),
                     int32_t(cudaStream_t, int32_t, int32_t, int64_t, int64_t, int64_t, In, In, int32_t, int64_t, In,
                             int32_t, int64_t, In, void*, int32_t, int64_t, int32_t, int32_t)>();
  EXPECT_STREQ(kukri_version(), KUKRI_VERSION);
}

}  // namespace
}  // namespace kukri::test
