#include "python/src/ops/matmul/weights.hpp"

#include <bit>
#include <string_view>

#include <kukri/copies/dequantize_params.hpp>
#include <kukri/weights.hpp>

#include "python/src/common/keywords.hpp"
#include "python/src/common/operation.hpp"
#include "runtime/ops/gemm/copies.hpp"
#include "runtime/ops/weights/packed_blocks.hpp"
#include "runtime/support/fields.hpp"

namespace kukri::python {
namespace {

constexpr int kStoredFields = 8;
constexpr DataType kScaleTypes[] = {DataType::f16, DataType::bf16, DataType::e4m3, DataType::u8};

int field_of(nb::handle packing, int index) { return read_count("a field of the packed weights", packing[index]); }

/// See PackedWeights.packing in Python.
WeightFormat read_format(nb::handle packing) {
  const auto field = [&](int index) { return field_of(packing, index); };
  const int version = field(0);
  WeightFormat format;
  if (version == 1 || version == 2) {  // Another may have other fields.
    if (field(5) > (version == 1 ? 1 : 3) || field(6) > 3)
      fail(PyExc_ValueError, "no packing has the format %R", packing.ptr());
    format = {field(3), field(4), version == 1 && field(5) != 0, kScaleTypes[field(6)],
              static_cast<Encoding>(version == 1 ? 0 : field(5))};
  }
  check(detail::check_format({version, format}));
  return format;
}

nb::tuple packing_of(const PackedWeights& weights) {
  const auto& [version, format, permutation, scale_beyond_f16] = weights.packing;
  nb::list fields(nb::make_tuple(version, weights.rows, weights.cols, format.bits, format.group,
                                 version == 1 ? int{format.zero_points} : static_cast<int>(format.encoding),
                                 std::ranges::find(kScaleTypes, format.scale_type) - kScaleTypes,
                                 permutation != nullptr ? 1 : 0));
  if (scale_beyond_f16 != 0) fields.append(std::bit_cast<int32_t>(scale_beyond_f16));
  return nb::tuple(fields);
}

/// A vector is one row. None is an absent view.
AnyConstView host_matrices(const Framework& framework, const char* name, nb::handle object) {
  if (object.is_none()) return {};
  const Array array = framework.read(name, object);
  if (array.device != kHost || array.rank() < 1 || array.rank() > 3) {
    fail(PyExc_ValueError, "%s has the shape %s: it must be a matrix, or a stack of them, on the CPU", name,
         array.shape.text().c_str());
  }
  const Axes& shape = array.shape;
  const Axes& strides = array.strides;
  return {array.data,
          array.type,
          {shape.from_end(1), shape.from_end(0), strides.from_end(1, 0), strides.from_end(0), shape.from_end(2),
           strides.from_end(2, 0)}};
}

PackedWeights host_weights(const Framework& framework, nb::handle data, nb::handle permutation, nb::handle packing) {
  const Array bytes = framework.read("data", data);
  PackedWeights weights = read_packed(bytes, packing);
  if (bytes.device != kHost) fail(PyExc_ValueError, "the packed weights' data must be on the CPU to be checked");
  const AnyConstView order = host_matrices(framework, "permutation", permutation);
  if (!permutation.is_none() && (order.type != DataType::s32 || order.batch_count * order.rows != 1 ||
                                 order.cols != weights.rows || (order.cols > 1 && order.col_stride != 1))) {
    fail(PyExc_ValueError, "permutation is %s with the shape %R: it must be a contiguous vector of %ld int32",
         dtype_name(order.type), nb::tuple(permutation.attr("shape")).ptr(), weights.rows);
  }
  weights.packing.permutation = static_cast<const int32_t*>(order.data);
  return weights;
}

/// All arrays are on the host, and `out` is of f32.
void unpack(const Framework& framework, nb::handle data, nb::handle permutation, nb::handle packing, nb::handle out) {
  const PackedWeights weights = host_weights(framework, data, permutation, packing);
  const AnyView to = view_of(framework.read("out", out));
  check([&] {
    const nb::gil_scoped_release released;
    return unpack_weights(weights, to);
  }());
}

/// Refuses arrays on the host that no packing gives. It returns the packing as pack() would have.
nb::tuple check_stored(const Framework& framework, nb::handle data, nb::handle permutation, nb::handle packing) {
  PackedWeights weights = host_weights(framework, data, permutation, packing);
  check([&] {
    const nb::gil_scoped_release released;
    return runtime::packed::inspect(weights, weights.packing.scale_beyond_f16);
  }());
  return packing_of(weights);
}

/// Dequantises the weights' columns, in their packed order along K, into the rows of `out`. That is contiguous, of A's
/// type, and as wide as K rounded up to 16 bytes.
void expand(const Framework& framework, nb::handle data, nb::handle packing, nb::handle out) {
  Request request{framework};
  DeviceContext context(request, "b", data);
  const PackedWeights weights = read_packed(context.first(), packing);
  const Array to = context.read_output("out", out);
  check(detail::check_expansion(weights.packing.format, to.type));
  const auto line = round_up<int64_t>(weights.rows, 16 / size_of(to.type));
  if (to.shape.product() != weights.count * weights.cols * line) {
    fail(PyExc_ValueError, "out is %s with the shape %s, which does not fit the weights", dtype_name(to.type),
         to.shape.text().c_str());
  }
  check(detail::check_range(weights.packing, to.type));
  if (to.shape.product() == 0) return;
  const auto params = copies::detail::describe_dequantization(weights.view(), weights.packing.format, to.type, to.data,
                                                              size_of(to.type) * line);
  cudaStream_t stream = context.stream();
  check(context.run([&] { return runtime::dequantize_weights(params, stream); }));
}

/// Packs arrays on the host, of the `source` "integers", "gptq", "gptq_v2" or "awq", or an Encoding. It gives a
/// bytearray of data, one of any permutation, and the packing.
nb::tuple pack(const Framework& framework, nb::handle source, nb::handle values, nb::handle scales,
               nb::handle zero_points, nb::handle g_idx, int bits, int64_t group, bool as_bf16) {
  const std::string_view kind = read_text("source", source);
  const std::optional<Encoding> floats = runtime::enumerator_named<Encoding>(kind);
  const bool is_plain = kind == "integers" || floats;
  const AnyConstView q = host_matrices(framework, is_plain ? "values" : "qweight", values);
  const AnyConstView s = host_matrices(framework, "scales", scales);
  const AnyConstView z = host_matrices(framework, is_plain ? "zero_points" : "qzeros", zero_points);
  const AnyConstView order = host_matrices(framework, "g_idx", g_idx);
  const Quantization how{bits, group, as_bf16 ? DataType::bf16 : DataType::f16, floats.value_or(Encoding::integer)};
  HostWeights packed;
  check([&] {
    const nb::gil_scoped_release released;
    if (is_plain) return pack_weights({q, s, z}, how, packed);
    if (kind == "awq") return pack_awq_weights({q, z, s}, how, packed);
    return pack_gptq_weights({q, z, s, order, kind == "gptq_v2"}, how, packed);
  }());
  const uint8_t* const bytes = packed.bytes.data();
  const PackedWeights weights = packed.at(bytes);
  const auto size = static_cast<size_t>(weights.bytes());
  return nb::make_tuple(nb::bytearray(bytes, size), nb::bytearray(bytes + size, packed.bytes.size() - size),
                        packing_of(weights));
}

/// For kukri/nn/_quantized/packing.py. Two lists, for the places of a block of 64 columns by 128 of K, column after
/// column: the first bit of each code, and of each group's scale the first byte.
nb::tuple packed_places(nb::handle packing) {
  const WeightFormat format = read_format(packing);
  nb::list codes;
  nb::list scales;
  for (int at = 0; at < WeightFormat::kPanelCols * WeightFormat::kBlockDepth; ++at) {
    const auto [col, k] = std::div(at, WeightFormat::kBlockDepth);
    codes.append(format.bit_of(k, col));
    if (k % format.group == 0) scales.append(format.scale_byte(k, col));
  }
  return nb::make_tuple(codes, scales);
}

/// What each of the 16 codes of "e2m1" or "nf4" stands for.
nb::list code_values(nb::handle encoding) {
  const WeightFormat format{.bits = 4, .encoding = read_choice<Encoding>("encoding", encoding, "integer")};
  nb::list values;
  for (int code = 0; code < 16; ++code) values.append(format.value_of(code, format.zero_code()));
  return values;
}

const Registration kWeights([](nb::module_& module) {
  const auto optional = nb::arg().none();
  module.def("code_values", code_values);
  module.def("packed_places", packed_places);
  module.def("expand", expand);
  module.def("unpack", unpack, nb::arg(), nb::arg(), optional, nb::arg(), nb::arg());
  module.def("check_stored", check_stored, nb::arg(), nb::arg(), optional, nb::arg());
  module.def("pack", pack, nb::arg(), nb::arg(), optional, optional, optional, optional, nb::arg(), nb::arg(),
             nb::arg());
});

}  // namespace

PackedWeights read_packed(const Array& data, nb::handle packing) {
  const auto field = [&](int index) { return field_of(packing, index); };
  const WeightFormat format = read_format(packing);
  PackedWeights weights{data.data, field(1), field(2), data.shape.from_end(1), {format.version(), format}};
  if (nb::len(packing) > kStoredFields) weights.packing.scale_beyond_f16 = std::bit_cast<float>(field(kStoredFields));
  const int64_t bytes = format.matrix_bytes(weights.rows, weights.cols);
  const bool contiguous = data.shape.product() == 0 ||
                          (data.strides.from_end(0) == 1 && (weights.count == 1 || data.strides.from_end(1) == bytes));
  const bool fits = weights.count == 0 || data.shape.from_end(0) == bytes;
  if (data.type != DataType::u8 || data.rank() < 1 || data.rank() > 2 || !fits || !contiguous) {
    fail(PyExc_ValueError,
         "the packed weights' data is %s with the shape %s: it must be contiguous uint8, with %ld for each matrix",
         dtype_name(data.type), data.shape.text().c_str(), bytes);
  }
  return weights;
}

Array logical_matrices(const Array& data, const PackedWeights& weights) {
  Array matrices = data;
  const int last = data.rank() - 1;
  matrices.shape[last] = weights.rows;
  matrices.shape.push_back(weights.cols);
  matrices.strides[last] = 0;
  matrices.strides.push_back(0);
  return matrices;
}

}  // namespace kukri::python
