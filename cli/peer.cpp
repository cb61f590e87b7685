// cuBLAS is column-major. A row-major matrix is its own transpose stored column-major, so a row-major input is passed
// with CUBLAS_OP_T, and a row-major D is computed as the transpose of B times the transpose of A.
#include "cli/peer.hpp"

#include <algorithm>

#include "cli/cublas_library.hpp"
#include "cli/error.hpp"
#include "cli/inputs.hpp"
#include "cli/kernels.hpp"

namespace kukri::cli {
namespace {

Status status_of(cublasStatus_t result, const char* action) {
  if (result == CUBLAS_STATUS_SUCCESS) return {};
  return Status::error(StatusCode::device_error, "cuBLASLt cannot %s: %s", action,
                       KUKRI_CUBLASLT(cublasLtGetStatusString)(result));
}

void check(cublasStatus_t result, const char* action) { require(status_of(result, action)); }

/// cuBLASLt refuses a value whose size is not that of the attribute, so each caller names the type.
template <class Value>
void set(auto setter, const auto& object, auto attribute, std::type_identity_t<Value> value) {
  check(setter(object.get(), attribute, static_cast<const void*>(&value), sizeof value), "set an attribute");
}

template <class Value>
void set(const std::shared_ptr<cublasLtMatmulDescOpaque_t>& operation, cublasLtMatmulDescAttributes_t attribute,
         std::type_identity_t<Value> value) {
  set<Value>(KUKRI_CUBLASLT(cublasLtMatmulDescSetAttribute), operation, attribute, value);
}

/// The compute type, and the type of alpha and beta. Plain CUBLAS_COMPUTE_32F keeps f32 off the tensor cores.
std::pair<cublasComputeType_t, DataType> arithmetic_of(const Case& gemm) {
  const DataType input = gemm.a.type;
  if (gemm.precision == Precision::f16_sums) return {CUBLAS_COMPUTE_16F, DataType::f16};
  if (gemm.precision == Precision::tf32) return {CUBLAS_COMPUTE_32F_FAST_TF32, DataType::f32};
  if (input == DataType::f64 || input == DataType::c128) return {CUBLAS_COMPUTE_64F, input};
  if (input == DataType::c64) return {CUBLAS_COMPUTE_32F, input};
  if (gemm.d.type == DataType::s32) return {CUBLAS_COMPUTE_32I, DataType::s32};
  return {is_int8(input) && is_int8(gemm.d.type) ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F, DataType::f32};
}

/// cuBLASLt wants C described even where it is not read, and never as FP8.
Operand c_of(const Case& gemm) {
  if (gemm.beta != 0) return gemm.c;
  return {is_fp8(gemm.d.type) ? DataType::bf16 : gemm.d.type, gemm.d.order};
}

bool needs_second_kernel(Activation activation) {
  return activation != Activation::none && activation != Activation::relu && activation != Activation::gelu_tanh;
}

/// Refuses what cuBLASLt might take for another problem.
void require_possible(const Case& gemm) {
  if (gemm.beta != 0 && gemm.c.order != gemm.d.order) fail("cuBLASLt needs C and D to have the same order");
  if (gemm.epilogue.bias && gemm.d.order != Order::row_major) fail("cuBLASLt needs a row-major D for this bias");
  if (gemm.scales != Scales::none && !is_fp8(gemm.a.type)) fail("cuBLASLt takes scales only with FP8");
  if (gemm.scales > Scales::tensor && gemm.batch_count > 1) fail("batches share only per-tensor scales in cuBLASLt");
  const DataType d = gemm.d.type;
  if (needs_second_kernel(gemm.epilogue.activation) && d != DataType::f16 && d != DataType::bf16 &&
      d != DataType::f32) {
    fail("cuBLASLt lacks the activation, and the kernel that adds it takes a D of f16, bf16 or f32");
  }
}

cublasOperation_t operation_on(const Operand& operand, Order output) {
  return operand.order == output ? CUBLAS_OP_N : CUBLAS_OP_T;
}

}  // namespace

PeerLibrary open_peer_library() {
  cublasLtHandle_t handle = nullptr;
  check(KUKRI_CUBLASLT(cublasLtCreate)(&handle), "start");
  return {handle, KUKRI_CUBLASLT(cublasLtDestroy)};
}

cudaDataType cuda_type(DataType type) {
  switch (type) {
    case DataType::f16:
      return CUDA_R_16F;
    case DataType::bf16:
      return CUDA_R_16BF;
    case DataType::f32:
      return CUDA_R_32F;
    case DataType::f64:
      return CUDA_R_64F;
    case DataType::e4m3:
      return CUDA_R_8F_E4M3;
    case DataType::e5m2:
      return CUDA_R_8F_E5M2;
    case DataType::s8:
      return CUDA_R_8I;
    case DataType::u8:
      return CUDA_R_8U;
    case DataType::s32:
      return CUDA_R_32I;
    case DataType::c64:
      return CUDA_C_32F;
    case DataType::c128:
      return CUDA_C_64F;
  }
  fail("cuBLASLt has no {}", name_of(type));
}

std::string peer_version() {
  return version_or_none([] {
    const size_t version = KUKRI_CUBLASLT(cublasLtGetVersion)();
    return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  });
}

/// The memory of a packed operand, seen as a column-major matrix.
PeerCall::Layout PeerCall::describe(const Operand& operand, int rows, int cols, int batch_count) {
  if (operand.order == Order::row_major) std::swap(rows, cols);
  cublasLtMatrixLayout_t handle = nullptr;
  check(KUKRI_CUBLASLT(cublasLtMatrixLayoutCreate)(&handle, cuda_type(operand.type), rows, cols, rows),
        "describe a matrix");
  Layout layout(handle, KUKRI_CUBLASLT(cublasLtMatrixLayoutDestroy));
  if (batch_count > 1) {
    set<int32_t>(KUKRI_CUBLASLT(cublasLtMatrixLayoutSetAttribute), layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                 batch_count);
    set<int64_t>(KUKRI_CUBLASLT(cublasLtMatrixLayoutSetAttribute), layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                 int64_t{rows} * cols);
  }
  return layout;
}

PeerCall::PeerCall(const PeerLibrary& library, const Case& gemm, const Operands& operands, int most_choices)
    : library_(library.get()),
      gemm_(gemm),
      operands_(operands),
      transposed_(gemm.d.order == Order::row_major),
      left_(describe(gemm.a, gemm.m, gemm.k, gemm.batch_count)),
      right_(describe(gemm.b, gemm.k, gemm.n, gemm.batch_count)),
      c_(describe(c_of(gemm), gemm.m, gemm.n, gemm.batch_count)),
      d_(describe(gemm.d, gemm.m, gemm.n, gemm.batch_count)) {
  require_possible(gemm);
  if (transposed_) std::swap(left_, right_);
  describe_arithmetic();
  if (gemm.scales != Scales::none) describe_scales();
  describe_epilogue();
  choose(most_choices);
}

void PeerCall::describe_arithmetic() {
  const auto [compute, scalars] = arithmetic_of(gemm_);
  cublasLtMatmulDesc_t operation = nullptr;
  check(KUKRI_CUBLASLT(cublasLtMatmulDescCreate)(&operation, compute, cuda_type(scalars)), "describe the product");
  operation_.reset(operation, KUKRI_CUBLASLT(cublasLtMatmulDescDestroy));
  write_element(scalars, &alpha_, gemm_.alpha);
  write_element(scalars, &beta_, gemm_.beta);
  set<int32_t>(operation_, CUBLASLT_MATMUL_DESC_TRANSA, operation_on(transposed_ ? gemm_.b : gemm_.a, gemm_.d.order));
  set<int32_t>(operation_, CUBLASLT_MATMUL_DESC_TRANSB, operation_on(transposed_ ? gemm_.a : gemm_.b, gemm_.d.order));
  if (gemm_.precision == Precision::fast_sums) {
    set<int8_t>(operation_, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1);
  }
}

void PeerCall::describe_scales() {
  struct Scaling {
    const void* values;
    cublasLtMatmulMatrixScale_t mode = CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  };
  Scaling left{operands_.scale_a.first.data};
  Scaling right{operands_.scale_b.first.data};
  if (gemm_.scales == Scales::row) left.mode = right.mode = CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
  if (gemm_.scales == Scales::block) {
    left.mode = CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
    right.mode = CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
  }
  if (transposed_) std::swap(left, right);
  set<int32_t>(operation_, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, left.mode);
  set<int32_t>(operation_, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, right.mode);
  set<const void*>(operation_, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, left.values);
  set<const void*>(operation_, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, right.values);
}

/// The bias has the type that cuBLASLt takes by default: see bias_type().
void PeerCall::describe_epilogue() {
  uint32_t flags = 0;
  if (gemm_.epilogue.activation == Activation::relu) flags = CUBLASLT_EPILOGUE_RELU;
  if (gemm_.epilogue.activation == Activation::gelu_tanh) flags = CUBLASLT_EPILOGUE_GELU;
  if (gemm_.epilogue.bias) {
    flags |= CUBLASLT_EPILOGUE_BIAS;
    set<const void*>(operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands_.bias.first.data);
  }
  if (flags != 0) set<uint32_t>(operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, flags);
}

void PeerCall::choose(int most_choices) {
  // The other preferences stay at their defaults, which rule out no kernel: any reduction, 256-byte alignment.
  cublasLtMatmulPreference_t handle = nullptr;
  check(KUKRI_CUBLASLT(cublasLtMatmulPreferenceCreate)(&handle), "take preferences");
  const std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> preference(handle,
                                                                     KUKRI_CUBLASLT(cublasLtMatmulPreferenceDestroy));
  set<uint64_t>(KUKRI_CUBLASLT(cublasLtMatmulPreferenceSetAttribute), preference,
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kPeerWorkspaceBytes);

  choices_.resize(most_choices);
  int found = 0;
  check(
      KUKRI_CUBLASLT(cublasLtMatmulAlgoGetHeuristic)(library_, operation_.get(), left_.get(), right_.get(), c_.get(),
                                                     d_.get(), preference.get(), most_choices, choices_.data(), &found),
      "choose a kernel");
  choices_.resize(found);
  std::erase_if(choices_, [](const auto& choice) { return choice.state != CUBLAS_STATUS_SUCCESS; });
  if (choices_.empty()) check(CUBLAS_STATUS_NOT_SUPPORTED, "choose a kernel");
}

Status PeerCall::run(int call, size_t choice, cudaStream_t stream) const {
  const Activation activation = gemm_.epilogue.activation;
  const void* const a = operands_.a.at(call).data;
  const void* const b = operands_.b.at(call).data;
  const AnyView d = operands_.d.at(call);
  void* const product = is_gated(activation) ? operands_.ungated : d.data;
  const void* c = operands_.c.at(call).data;
  // A C that is not read is D itself, which is allowed only if both are described alike.
  if (gemm_.beta == 0 && c_of(gemm_) == gemm_.d) c = product;
  KUKRI_TRY(status_of(
      KUKRI_CUBLASLT(cublasLtMatmul)(library_, operation_.get(), &alpha_, transposed_ ? b : a, left_.get(),
                                     transposed_ ? a : b, right_.get(), &beta_, c, c_.get(), product, d_.get(),
                                     &choices_.at(choice).algo, operands_.workspace.data, kPeerWorkspaceBytes, stream),
      "multiply"));
  if (!needs_second_kernel(activation)) return {};
  const cudaError_t error = activate(product, d, gemm_.d.order, activation, stream);
  if (error == cudaSuccess) return {};
  return Status::error(StatusCode::device_error, "cannot launch the activation: %s", cudaGetErrorString(error));
}

Peer::Peer(const PeerLibrary& library, const Case& gemm, const Operands& operands, int most_choices) {
  if (gemm.groups == 0) {
    calls_.emplace_back(library, gemm, operands, most_choices);
    return;
  }
  if (gemm.a.order != Order::row_major || gemm.d.order != Order::row_major || gemm.scales > Scales::tensor) {
    fail("the loop of cuBLASLt calls needs a row-major A and D, and scales per tensor or none");
  }
  const std::vector<int32_t> ends = ends_of_groups(gemm);
  for (int group = 0; group < gemm.groups; ++group) {
    const int begin = group == 0 ? 0 : ends[group - 1];
    Case part = gemm;
    part.groups = 0;
    part.m = ends[group] - begin;
    if (part.m == 0) continue;
    Operands own = operands;
    for (Ring* ring : {&own.a, &own.c, &own.d}) ring->first = ring->first.block(begin, 0, part.m, ring->first.cols);
    own.b.first.data = own.b.first.matrix(group);
    calls_.emplace_back(library, part, own, most_choices);
  }
}

size_t Peer::choices() const { return std::ranges::min_element(calls_, {}, &PeerCall::choices)->choices(); }

Status Peer::run(int call, size_t choice, cudaStream_t stream) const {
  for (const PeerCall& part : calls_) KUKRI_TRY(part.run(call, choice, stream));
  return {};
}

}  // namespace kukri::cli
