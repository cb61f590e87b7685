#include "cli/ops/conv/cudnn.hpp"

#include "cli/ops/conv/cudnn_library.hpp"
#include "cli/support/shared_library.hpp"

namespace kukri::cli {

#if __has_include(<cudnn_graph.h>)
namespace {

using cudnn::Attribute;
using cudnn::Descriptor;

/// The names of a graph's tensors. The last two are never in memory.
enum Id : int64_t { kA = 1, kB, kD, kBias, kSums, kBiased };

Descriptor describe_tensor(Id id, const TensorGeometry& tensor, DataType type) {
  std::vector<int64_t> extents{tensor.count, tensor.channels};
  std::vector<int64_t> strides{tensor.count_stride, tensor.channel_stride};
  extents.insert(extents.end(), tensor.size, tensor.size + tensor.dimensions);
  strides.insert(strides.end(), tensor.stride, tensor.stride + tensor.dimensions);
  const cudnnDataType_t narrow = type == DataType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return Descriptor(KUKRI_NAMED(CUDNN_BACKEND_TENSOR_DESCRIPTOR))
      .set(KUKRI_NAMED(CUDNN_ATTR_TENSOR_DATA_TYPE), CUDNN_TYPE_DATA_TYPE,
           type == DataType::f32 ? CUDNN_DATA_FLOAT : narrow)
      .set(KUKRI_NAMED(CUDNN_ATTR_TENSOR_DIMENSIONS), CUDNN_TYPE_INT64, extents)
      .set(KUKRI_NAMED(CUDNN_ATTR_TENSOR_STRIDES), CUDNN_TYPE_INT64, strides)
      .set(KUKRI_NAMED(CUDNN_ATTR_TENSOR_UNIQUE_ID), CUDNN_TYPE_INT64, int64_t{id})
      .set(KUKRI_NAMED(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT), CUDNN_TYPE_INT64, int64_t{32})
      .set(KUKRI_NAMED(CUDNN_ATTR_TENSOR_IS_VIRTUAL), CUDNN_TYPE_BOOLEAN, id >= kSums)
      .finalize();
}

/// cuDNN works out the groups from the channels of x and w.
Descriptor describe_window(const Convolution& convolution, int dimensions) {
  const auto listed = [&](const PerAxis& values) {
    std::vector<int64_t> list;
    for (int axis = 0; axis < dimensions; ++axis) list.push_back(values[axis]);
    return list;
  };
  return Descriptor(KUKRI_NAMED(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR))
      .set(KUKRI_NAMED(CUDNN_ATTR_CONVOLUTION_COMP_TYPE), CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(KUKRI_NAMED(CUDNN_ATTR_CONVOLUTION_CONV_MODE), CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(KUKRI_NAMED(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS), CUDNN_TYPE_INT64, int64_t{dimensions})
      .set(KUKRI_NAMED(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS), CUDNN_TYPE_INT64, listed(convolution.padding))
      .set(KUKRI_NAMED(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS), CUDNN_TYPE_INT64, listed(convolution.padding_after))
      .set(KUKRI_NAMED(CUDNN_ATTR_CONVOLUTION_DILATIONS), CUDNN_TYPE_INT64, listed(convolution.dilation))
      .set(KUKRI_NAMED(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES), CUDNN_TYPE_INT64, listed(convolution.stride))
      .finalize();
}

struct PassAttributes {
  cudnn::Named<cudnnBackendDescriptorType_t> kind;
  Attribute a, b, d, window, alpha, beta;
};

#define KUKRI_PASS(kind, prefix, a, b, d)                                                \
  {KUKRI_NAMED(kind),        KUKRI_NAMED(prefix##a),         KUKRI_NAMED(prefix##b),     \
   KUKRI_NAMED(prefix##d),   KUKRI_NAMED(prefix##CONV_DESC), KUKRI_NAMED(prefix##ALPHA), \
   KUKRI_NAMED(prefix##BETA)}

/// In the order of Pass.
constexpr PassAttributes kPassAttributes[] = {KUKRI_PASS(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                                                         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y),
                                              KUKRI_PASS(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DY, W, DX),
                                              KUKRI_PASS(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DY, DW)};

#undef KUKRI_PASS

Descriptor describe_pass(const runtime::Convolve::Problem& problem, const Descriptor& output) {
  const PassAttributes& names = kPassAttributes[static_cast<int>(problem.pass)];
  return Descriptor(names.kind)
      .set(names.a, {describe_tensor(kA, problem.a, problem.a.type)})
      .set(names.b, {describe_tensor(kB, problem.b, problem.b.type)})
      .set(names.d, {output})
      .set(names.window, {describe_window(problem.convolution, problem.d.dimensions)})
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

Descriptor describe_pointwise(cudnnPointwiseMode_t mode, const std::vector<Descriptor>& inputs,
                              const Descriptor& output) {
  Descriptor function(KUKRI_NAMED(CUDNN_BACKEND_POINTWISE_DESCRIPTOR));
  function.set(KUKRI_NAMED(CUDNN_ATTR_POINTWISE_MODE), CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(KUKRI_NAMED(CUDNN_ATTR_POINTWISE_MATH_PREC), CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .finalize();
  Descriptor operation(KUKRI_NAMED(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR));
  operation.set(KUKRI_NAMED(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR), {function})
      .set(KUKRI_NAMED(CUDNN_ATTR_OPERATION_POINTWISE_XDESC), {inputs.front()})
      .set(KUKRI_NAMED(CUDNN_ATTR_OPERATION_POINTWISE_YDESC), {output});
  if (inputs.size() > 1) operation.set(KUKRI_NAMED(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), {inputs.back()});
  return operation.finalize();
}

cudnnPointwiseMode_t mode_of(Activation activation) {
  if (activation == Activation::relu) return CUDNN_POINTWISE_RELU_FWD;
  if (activation == Activation::silu) return CUDNN_POINTWISE_SWISH_FWD;
  return activation == Activation::gelu ? CUDNN_POINTWISE_GELU_FWD : CUDNN_POINTWISE_GELU_APPROX_TANH_FWD;
}

/// One pixel of one image, or one tap and channel of each filter.
TensorGeometry geometry_of_bias(const ConvShape& shape, const runtime::Convolve::Problem& problem) {
  const bool of_filters = problem.pass == Pass::weight_gradient;
  const Extents extents{of_filters ? problem.cols() : 1, of_filters ? 1 : problem.cols(), {1, 1, 1}};
  return geometry_of(shape, extents, problem.d.dimensions);
}

/// The convolution, then the bias and the activation if the case has them.
std::vector<Descriptor> describe_operations(const ConvShape& shape, const Operands& operands) {
  const runtime::Convolve::Problem problem =
      problem_of(shape, operands, 0, nullptr, 2);  // cuDNN has none in one dimension.
  const Epilogue& epilogue = shape.implicit_gemm.epilogue;
  const bool activates = epilogue.activation != Activation::none;
  const Descriptor d = describe_tensor(kD, problem.d, problem.d.type);
  Descriptor last = epilogue.bias || activates ? describe_tensor(kSums, problem.d, DataType::f32) : d;
  std::vector<Descriptor> operations{describe_pass(problem, last)};
  if (epilogue.bias) {
    const Descriptor bias = describe_tensor(kBias, geometry_of_bias(shape, problem), bias_type(shape.implicit_gemm));
    const Descriptor biased = activates ? describe_tensor(kBiased, problem.d, DataType::f32) : d;
    operations.push_back(describe_pointwise(CUDNN_POINTWISE_ADD, {last, bias}, biased));
    last = biased;
  }
  if (activates) operations.push_back(describe_pointwise(mode_of(epilogue.activation), {last}, d));
  return operations;
}

Descriptor describe_addresses(const Operands& operands, int call) {
  std::vector<int64_t> ids{kA, kB, kD};
  std::vector<void*> addresses{operands.a.at(call).data, operands.b.at(call).data, operands.d.at(call).data};
  if (operands.bias.first.present()) {
    ids.push_back(kBias);
    addresses.push_back(operands.bias.first.data);
  }
  return Descriptor(KUKRI_NAMED(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR))
      .set(KUKRI_NAMED(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS), CUDNN_TYPE_VOID_PTR, addresses)
      .set(KUKRI_NAMED(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS), CUDNN_TYPE_INT64, ids)
      .set(KUKRI_NAMED(CUDNN_ATTR_VARIANT_PACK_WORKSPACE), CUDNN_TYPE_VOID_PTR, operands.workspace.data)
      .finalize();
}

std::vector<Descriptor> suggested_configs(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(KUKRI_NAMED(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR));
  heuristics.set(KUKRI_NAMED(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), {graph})
      .set(KUKRI_NAMED(CUDNN_ATTR_ENGINEHEUR_MODE), CUDNN_TYPE_HEUR_MODE, mode)
      .finalize();
  const Attribute results = KUKRI_NAMED(CUDNN_ATTR_ENGINEHEUR_RESULTS);
  return heuristics.parts(results, KUKRI_NAMED(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR), heuristics.count_parts(results));
}

/// Whether the engine would round f32 inputs further than the case allows.
bool rounds_inputs(const GemmShape& shape, const Descriptor& engine) {
  if (shape.a.type != DataType::f32) return false;
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(
      KUKRI_NAMED(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE), CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) > 0 ||
         (shape.precision != Precision::tf32 && std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0);
}

int64_t number_of(const Descriptor& descriptor, Attribute attribute) {
  const std::vector<int64_t> numbers = descriptor.get<int64_t>(attribute, CUDNN_TYPE_INT64, 1);
  return numbers.empty() ? 0 : numbers.front();
}

Engine build_engine(const ConvShape& shape, const Operands& operands, const cudnn::Handle& handle,
                    const Descriptor& config) {
  const std::vector<Descriptor> engines =
      config.parts(KUKRI_NAMED(CUDNN_ATTR_ENGINECFG_ENGINE), KUKRI_NAMED(CUDNN_BACKEND_ENGINE_DESCRIPTOR), 1);
  if (engines.empty()) fail("cudnnBackendGetAttribute(CUDNN_ATTR_ENGINECFG_ENGINE) gave no engine");
  const std::string name = fmt::format("engine {}", number_of(engines[0], KUKRI_NAMED(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)));
  if (rounds_inputs(shape.implicit_gemm, engines[0])) fail("{} rounds its inputs", name);
  Descriptor plan(KUKRI_NAMED(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR));
  plan.set(KUKRI_NAMED(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG), {config})
      .set(KUKRI_NAMED(CUDNN_ATTR_EXECUTION_PLAN_HANDLE), handle)
      .finalize();
  const int64_t bytes = number_of(plan, KUKRI_NAMED(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  if (static_cast<size_t>(bytes) > operands.workspace.bytes) fail("{} needs {} bytes of workspace", name, bytes);
  return {name, [=](int call) {
            std::string why;
            attempt(why, [&] { plan.execute(handle, describe_addresses(operands, call)); });
            return why.empty() ? Status{} : Status::error(StatusCode::device_error, "%s", why.c_str());
          }};
}

}  // namespace

std::string cudnn_version() { return version_or_none(cudnn::version); }

std::vector<Engine> cudnn_engines(const ConvShape& shape, const Operands& operands, cudaStream_t stream) {
  const cudnn::Handle handle = cudnn::open(stream);
  Descriptor graph(KUKRI_NAMED(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR));
  graph.set(KUKRI_NAMED(CUDNN_ATTR_OPERATIONGRAPH_OPS), describe_operations(shape, operands))
      .set(KUKRI_NAMED(CUDNN_ATTR_OPERATIONGRAPH_HANDLE), handle)
      .finalize();
  std::string why;
  std::vector<Descriptor> configs;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    attempt(why, [&] { std::ranges::copy(suggested_configs(graph, mode), std::back_inserter(configs)); });
    // The fallbacks alone would be a weak baseline.
    if (mode == CUDNN_HEUR_MODE_A && !why.empty()) fail("{}", why);
  }
  const EngineQuota quota;
  std::vector<Engine> engines;
  for (const Descriptor& config : configs) {
    if (quota.is_met_by(engines.size())) break;
    attempt(why, [&] { engines.push_back(build_engine(shape, operands, handle, config)); });
  }
  if (engines.empty()) fail("cuDNN has no engine among {} suggested{}{}", configs.size(), why.empty() ? "" : ": ", why);
  return engines;
}

void describe_to_cudnn(const ConvShape& shape, const Operands& operands) {
  describe_operations(shape, operands);
  describe_addresses(operands, 0);
}

#else

constexpr const char* kAbsent = "this kukri was built without cuDNN 9's headers";

std::string cudnn_version() { return fmt::format("none: {}", kAbsent); }
std::vector<Engine> cudnn_engines(const ConvShape&, const Operands&, cudaStream_t) { fail("{}", kAbsent); }
void describe_to_cudnn(const ConvShape&, const Operands&) { fail("{}", kAbsent); }

#endif

}  // namespace kukri::cli
