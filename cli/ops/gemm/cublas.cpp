// cuBLAS is column-major. A row-major matrix is its own transpose stored column-major, so a row-major input is passed
// with CUBLAS_OP_T, and a row-major D is computed as the transpose of B times the transpose of A.
#include "cli/ops/gemm/cublas.hpp"

#include <cublasLt.h>

#include "cli/ops/gemm/reference.hpp"

namespace kukri::cli {
namespace {

using Handle = std::shared_ptr<cublasLtContext>;

/// A toolkit and NVIDIA's wheels both keep cuBLAS beside the CUDA runtime.
SharedLibrary load(const char* stem) {
  const std::string name = fmt::format("lib{}.so.{}", stem, CUBLAS_VER_MAJOR);
  return {"cuBLAS", name, {folder_of(reinterpret_cast<const void*>(cudaGetErrorString)) + name}};
}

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
std::pair<cublasComputeType_t, DataType> arithmetic_of(const GemmShape& shape) {
  const DataType input = shape.a.type;
  if (shape.precision == Precision::f16_sums) return {CUBLAS_COMPUTE_16F, DataType::f16};
  if (shape.precision == Precision::tf32) return {CUBLAS_COMPUTE_32F_FAST_TF32, DataType::f32};
  if (input == DataType::f64 || input == DataType::c128) return {CUBLAS_COMPUTE_64F, input};
  if (input == DataType::c64) return {CUBLAS_COMPUTE_32F, input};
  if (shape.d.type == DataType::s32) return {CUBLAS_COMPUTE_32I, DataType::s32};
  return {is_int8(input) && is_int8(shape.d.type) ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F, DataType::f32};
}

/// cuBLASLt wants C described even where it is not read, and never as FP8.
Operand c_of(const GemmShape& shape) {
  if (shape.beta != 0) return shape.c;
  return {is_fp8(shape.d.type) ? DataType::bf16 : shape.d.type, shape.d.order};
}

bool needs_second_kernel(Activation activation) {
  return activation != Activation::none && activation != Activation::relu && activation != Activation::gelu_tanh;
}

/// Refuses what cuBLASLt might take for another problem.
void require_possible(const GemmShape& shape) {
  if (shape.beta != 0 && shape.c.order != shape.d.order) fail("cuBLASLt needs C and D to have the same order");
  if (shape.epilogue.bias && shape.d.order != Order::row_major) fail("cuBLASLt needs a row-major D for this bias");
  if (shape.scales != Scales::none && !is_fp8(shape.a.type)) fail("cuBLASLt takes scales only with FP8");
  if (shape.scales > Scales::tensor && shape.batch_count > 1) fail("batches share only per-tensor scales in cuBLASLt");
  const DataType d = shape.d.type;
  if (needs_second_kernel(shape.epilogue.activation) && d != DataType::f16 && d != DataType::bf16 &&
      d != DataType::f32) {
    fail("cuBLASLt lacks the activation, and the kernel that adds it takes a D of f16, bf16 or f32");
  }
}

cublasOperation_t operation_on(const Operand& operand, Order output) {
  return operand.order == output ? CUBLAS_OP_N : CUBLAS_OP_T;
}

/// One call, for a case without groups or packed weights. An activation that cuBLASLt lacks is a second kernel.
class LtMatmul {
 public:
  /// Throws if cuBLASLt has no kernel for the case.
  LtMatmul(const Handle& library, const GemmShape& shape, const Operands& operands, int most_choices);

  /// At least one.
  [[nodiscard]] size_t choices() const { return choices_.size(); }

  /// Enqueues the call with this number in the rotation.
  Status run(int call, size_t choice, cudaStream_t stream) const;

 private:
  using Layout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;

  static Layout describe(const Operand& operand, int rows, int cols, int batch_count);
  void describe_arithmetic();
  void describe_scales();
  void describe_epilogue();
  void choose(int most_choices);

  cublasLtHandle_t library_;
  GemmShape shape_;
  Operands operands_;
  bool transposed_;
  Number alpha_{};  ///< These two start with a value of the operation's scale type.
  Number beta_{};
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
  Layout left_;
  Layout right_;
  Layout c_;
  Layout d_;
  std::vector<cublasLtMatmulHeuristicResult_t> choices_;
};

/// The memory of a packed operand, seen as a column-major matrix.
LtMatmul::Layout LtMatmul::describe(const Operand& operand, int rows, int cols, int batch_count) {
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

LtMatmul::LtMatmul(const Handle& library, const GemmShape& shape, const Operands& operands, int most_choices)
    : library_(library.get()),
      shape_(shape),
      operands_(operands),
      transposed_(shape.d.order == Order::row_major),
      left_(describe(shape.a, shape.m, shape.k, shape.batch_count)),
      right_(describe(shape.b, shape.k, shape.n, shape.batch_count)),
      c_(describe(c_of(shape), shape.m, shape.n, shape.batch_count)),
      d_(describe(shape.d, shape.m, shape.n, shape.batch_count)) {
  require_possible(shape);
  if (transposed_) std::swap(left_, right_);
  describe_arithmetic();
  if (shape.scales != Scales::none) describe_scales();
  describe_epilogue();
  choose(most_choices);
}

void LtMatmul::describe_arithmetic() {
  const auto [compute, scalars] = arithmetic_of(shape_);
  cublasLtMatmulDesc_t operation = nullptr;
  check(KUKRI_CUBLASLT(cublasLtMatmulDescCreate)(&operation, compute, cuda_type(scalars)), "describe the product");
  operation_.reset(operation, KUKRI_CUBLASLT(cublasLtMatmulDescDestroy));
  write_element(scalars, &alpha_, shape_.alpha);
  write_element(scalars, &beta_, shape_.beta);
  set<int32_t>(operation_, CUBLASLT_MATMUL_DESC_TRANSA,
               operation_on(transposed_ ? shape_.b : shape_.a, shape_.d.order));
  set<int32_t>(operation_, CUBLASLT_MATMUL_DESC_TRANSB,
               operation_on(transposed_ ? shape_.a : shape_.b, shape_.d.order));
  if (shape_.precision == Precision::fast_sums) {
    set<int8_t>(operation_, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1);
  }
}

void LtMatmul::describe_scales() {
  struct Scaling {
    const void* values;
    cublasLtMatmulMatrixScale_t mode = CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  };
  Scaling left{operands_.scale_a.first.data};
  Scaling right{operands_.scale_b.first.data};
  if (shape_.scales == Scales::row) left.mode = right.mode = CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
  if (shape_.scales == Scales::block) {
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
void LtMatmul::describe_epilogue() {
  uint32_t flags = 0;
  if (shape_.epilogue.activation == Activation::relu) flags = CUBLASLT_EPILOGUE_RELU;
  if (shape_.epilogue.activation == Activation::gelu_tanh) flags = CUBLASLT_EPILOGUE_GELU;
  if (shape_.epilogue.bias) {
    flags |= CUBLASLT_EPILOGUE_BIAS;
    set<const void*>(operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands_.bias.first.data);
  }
  if (flags != 0) set<uint32_t>(operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, flags);
}

void LtMatmul::choose(int most_choices) {
  // The other preferences stay at their defaults, which rule out no kernel: any reduction, 256-byte alignment.
  cublasLtMatmulPreference_t handle = nullptr;
  check(KUKRI_CUBLASLT(cublasLtMatmulPreferenceCreate)(&handle), "take preferences");
  const std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> preference(handle,
                                                                     KUKRI_CUBLASLT(cublasLtMatmulPreferenceDestroy));
  set<uint64_t>(KUKRI_CUBLASLT(cublasLtMatmulPreferenceSetAttribute), preference,
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kCublasWorkspaceBytes);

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

Status LtMatmul::run(int call, size_t choice, cudaStream_t stream) const {
  const Activation activation = shape_.epilogue.activation;
  const void* const a = operands_.a.at(call).data;
  const void* const b = operands_.b.at(call).data;
  const AnyView d = operands_.d.at(call);
  void* const product = is_gated(activation) ? operands_.ungated : d.data;
  const void* c = operands_.c.at(call).data;
  // A C that is not read is D itself, which is allowed only if both are described alike.
  if (shape_.beta == 0 && c_of(shape_) == shape_.d) c = product;
  KUKRI_TRY(status_of(KUKRI_CUBLASLT(cublasLtMatmul)(library_, operation_.get(), &alpha_, transposed_ ? b : a,
                                                     left_.get(), transposed_ ? a : b, right_.get(), &beta_, c,
                                                     c_.get(), product, d_.get(), &choices_.at(choice).algo,
                                                     operands_.workspace.data, kCublasWorkspaceBytes, stream),
                      "multiply"));
  if (!needs_second_kernel(activation)) return {};
  const cudaError_t error = activate(product, d, shape_.d.order, activation, stream);
  if (error == cudaSuccess) return {};
  return Status::error(StatusCode::device_error, "cannot launch the activation: %s", cudaGetErrorString(error));
}

/// One call, or one for each group that has rows, with the sizes known on the host.
std::vector<LtMatmul> parts_of(const Handle& library, const GemmShape& shape, const Operands& operands,
                               int most_choices) {
  if (shape.groups == 0) return {LtMatmul(library, shape, operands, most_choices)};
  std::vector<LtMatmul> parts;
  if (shape.a.order != Order::row_major || shape.d.order != Order::row_major || shape.scales > Scales::tensor) {
    fail("the loop of cuBLASLt calls needs a row-major A and D, and scales per tensor or none");
  }
  const std::vector<int32_t> ends = ends_of_groups(shape);
  for (int group = 0; group < shape.groups; ++group) {
    const int begin = group == 0 ? 0 : ends[group - 1];
    GemmShape part = shape;
    part.groups = 0;
    part.m = ends[group] - begin;
    if (part.m == 0) continue;
    Operands own = operands;
    for (RotatingBuffer* buffer : {&own.a, &own.c, &own.d})
      buffer->first = buffer->first.block(begin, 0, part.m, buffer->first.cols);
    own.b.first.data = own.b.first.matrix(group);
    parts.emplace_back(library, part, own, most_choices);
  }
  return parts;
}

}  // namespace

const SharedLibrary& cublas_library() {
  cublaslt_library();  // cuBLAS depends on it, and must get the same copy as GEMM's baseline.
  static const SharedLibrary library = load("cublas");
  return library;
}

const SharedLibrary& cublaslt_library() {
  static const SharedLibrary library = load("cublasLt");
  return library;
}

cudaDataType cuda_type(DataType type) {
  constexpr std::pair<DataType, cudaDataType> kTypes[] = {
      {DataType::f16, CUDA_R_16F}, {DataType::bf16, CUDA_R_16BF},    {DataType::f32, CUDA_R_32F},
      {DataType::f64, CUDA_R_64F}, {DataType::e4m3, CUDA_R_8F_E4M3}, {DataType::e5m2, CUDA_R_8F_E5M2},
      {DataType::s8, CUDA_R_8I},   {DataType::u8, CUDA_R_8U},        {DataType::s32, CUDA_R_32I},
      {DataType::c64, CUDA_C_32F}, {DataType::c128, CUDA_C_64F}};
  for (const auto& [ours, theirs] : kTypes) {
    if (ours == type) return theirs;
  }
  fail("cuBLASLt has no {}", name_of(type));
}

std::string cublaslt_version() {
  return version_or_none([] { return KUKRI_CUBLASLT(cublasLtGetVersion)(); });
}

std::vector<Call> cublaslt_calls(const GemmShape& shape, const Operands& operands, int most_choices,
                                 cudaStream_t stream, std::any& handles) {
  if (!handles.has_value()) {
    cublasLtHandle_t created = nullptr;
    check(KUKRI_CUBLASLT(cublasLtCreate)(&created), "start");
    handles = Handle(created, KUKRI_CUBLASLT(cublasLtDestroy));
  }
  const std::vector<LtMatmul> parts = parts_of(std::any_cast<Handle>(handles), shape, operands, most_choices);
  std::vector<Call> calls;
  while (calls.size() < std::ranges::min(parts, {}, &LtMatmul::choices).choices()) {
    calls.emplace_back([parts, stream, choice = calls.size()](int call) -> Status {
      for (const LtMatmul& part : parts) KUKRI_TRY(part.run(call, choice, stream));
      return {};
    });
  }
  return calls;
}

}  // namespace kukri::cli
