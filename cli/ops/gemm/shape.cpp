#include "cli/ops/gemm/shape.hpp"

namespace kukri::cli {
namespace {

/// Each with its usual group size.
constexpr Name<Weights> kWeights[] = {{"none", {}},
                                      {"int4", {4}},
                                      {"int8", {8}},
                                      {"fp8", {8, 128, false, Encoding::e4m3}},
                                      {"mxfp4", {4, 32, false, Encoding::e2m1, DataType::u8}},
                                      {"nvfp4", {4, 16, false, Encoding::e2m1, DataType::e4m3}},
                                      {"nf4", {4, 64, false, Encoding::nf4}}};
constexpr Name<int> kGroupSizes[] = {{"16", 16}, {"32", 32}, {"64", 64}, {"128", 128}, {"0", 0}};

const Name<Weights>& kind_of(const Weights& weights) {
  return *std::ranges::find_if(kWeights, [&](const Name<Weights>& kind) {
    const Weights& usual = kind.second;
    return usual.bits == weights.bits && usual.encoding == weights.encoding && usual.scale_type == weights.scale_type;
  });
}

/// As in BLAS, a matrix that is not transposed (n) is column-major.
Order parse_order(std::string_view word) {
  if (word == "row" || word == "r" || word == "t") return Order::row_major;
  if (word == "column" || word == "col" || word == "c" || word == "n") return Order::column_major;
  fail("'{}' is not an order: write row (or r, t) or column (or col, c, n)", word);
}

/// `TYPE` or `TYPE:ORDER`.
Operand parse_operand(std::string_view text, Order default_order) {
  const std::vector<std::string> parts = split(text, ':');
  if (parts.size() > 2) fail("'{}' is not TYPE:ORDER, such as bf16:row", text);
  return {parse_value<DataType>(parts[0]), parts.size() == 2 ? parse_order(parts[1]) : default_order};
}

Scales usual_scales(const GemmShape& shape) { return is_fp8(shape.a.type) ? Scales::tensor : Scales::none; }

void read_inputs(Fields& fields, GemmShape& shape) {
  fields.add_custom({.name = "layout", .column = Column::filled}, [&](const std::string& word) {
    one_of({"rc", "rr", "cr", "cc"}, word);
    shape.a.order = parse_order(word.substr(0, 1));
    shape.b.order = parse_order(word.substr(1));
  });
  const bool has_dtype = fields.add_custom({.name = "dtype", .column = Column::filled}, [&](const std::string& word) {
    std::tie(shape.a.type, shape.b.type, shape.precision) = parse_dtype(word);
  });
  fields.add({"A", "TYPE:ORDER,...", "Such as f16:column (bf16:row)", Column::none}, shape.a,
             [](const std::string& word) { return parse_operand(word, Order::row_major); });
  const bool has_b = fields.add({"B", "TYPE:ORDER,...", "(A's type, column)", Column::none}, shape.b,
                                [](const std::string& word) { return parse_operand(word, Order::column_major); });
  if (!has_dtype && !has_b) shape.b.type = shape.a.type;
}

void read_weights(Fields& fields, Weights& weights) {
  const auto if_packed = [&](const auto& value) {
    return [&weights, &value] { return weights.bits != 0 ? text_of(value) : ""; };
  };
  fields.add_custom(
      {"weights", "NAME,...", "none, or for a packed B int4, int8, fp8, mxfp4, nvfp4 or nf4 (none)"},
      [&](const std::string& word) { weights = value_named(kWeights, word); }, [&] { return kind_of(weights).first; });
  fields.add_custom(
      {.name = "group_size",
       .value = "N,...",
       .help = "Weights that share a scale: 16, 32, 64, 128, or 0 for a whole column (128; mxfp4 32, nvfp4 16, nf4 64)",
       .needs = "--weights"},
      [&](const std::string& word) { weights.group_size = value_named(kGroupSizes, word); },
      if_packed(weights.group_size));
  fields.add_custom(
      {.name = "zero_points",
       .value = "{true}",
       .help = "The weights have zero points; --zero_points=0,1 tries both",
       .needs = "--weights"},
      [&](const std::string& word) { weights.zero_points = parse_bool(word); }, if_packed(weights.zero_points));
  if (weights.bits != 0 || weights == Weights{}) return;
  // A list of flags may cross plain weights with these two, but a row has no reason to.
  if (!fields.given.place.empty()) fail("'group_size' and 'zero_points' need packed weights in column 'weights'");
  weights = {};
}

}  // namespace

void GemmShape::read(Fields& fields) {
  if (fields.given.emulated) m = n = k = 256;
  fields.add(
      {"m", "LIST", "Rows of A and D (4096; 256 on the emulator). A LIST is like 64,128:512:128", Column::required}, m);
  fields.add({"n", "LIST", "Columns of B (4096; 256)", Column::required}, n);
  fields.add({"k", "LIST", "Columns of A and rows of B (4096; 256)", Column::required}, k);
  fields.add({"batch", "LIST", "Matrices in a batch (1)", Column::filled, "--batch_count"}, batch_count);
  read_inputs(fields, *this);
  const auto parse_output = [&](const std::string& word) { return parse_operand(word, d.order); };
  const bool has_c = fields.add({"C", "TYPE:ORDER,...", "(as D)", Column::none}, c, parse_output);
  const bool has_d =
      fields.add({"D", "TYPE:ORDER,...",
                  "(as --C if that is given, else row, and A's type; bf16 for FP8, s32 for integers)", Column::none},
                 d, parse_output);
  const bool has_output = fields.add_custom({"output"}, [&](const std::string& word) { d = parse_output(word); });
  fields.add({"alpha", "X,...", "Coefficient of A * B (1)", Column::none}, alpha);
  fields.add({"beta", "X,...", "Coefficient of C (0)", Column::none}, beta);
  add_precision(fields, precision,
                "full; tf32 for f32; f32x3 or fma for f32 and c64; f16_sums for f16; fast_sums for FP8 (full)");
  scales = usual_scales(*this);
  fields.add({"scales", "NAME,...", "none, tensor, row or block (tensor for FP8, else none)"}, scales);
  fields.add({"epilogue", "NAME,...", "none, or bias, residual and an activation joined by _, such as bias_gelu (none)",
              Column::filled},
             epilogue, parse_epilogue);
  fields.add(
      {"groups", "LIST", "Cut the M rows at random places into groups that each have their own B (0: no groups)"},
      groups, [](const std::string& word) { return parse_integer(word, 0); });
  read_weights(fields, weights);

  if (!has_d && !has_output) d = has_c ? c : Operand{usual_output(*this)};
  c = has_c ? parse_output(fields.given.words.at("C")) : d;  // Only now is its default order known.
  if (epilogue.residual && beta == 0) beta = 1;
}

WeightFormat format_of(const GemmShape& shape) {
  if (!is_packed(shape)) return {};
  const auto [bits, group_size, zero_points, encoding, scale_type] = shape.weights;
  return {bits, group_size == 0 ? WeightFormat::kBlockDepth : group_size, zero_points,
          scale_type.value_or(shape.a.type == DataType::bf16 ? DataType::bf16 : DataType::f16), encoding};
}

// It is Python's default wherever that is valid, so that `kukri compile` serves a call that names no out_dtype.
DataType usual_output(const GemmShape& shape) {
  if (is_fp8(shape.a.type)) return DataType::bf16;
  if (!is_int8(shape.a.type)) return shape.a.type;
  if (shape.scales != Scales::none) return DataType::f32;
  return shape.epilogue.activation <= Activation::relu ? DataType::s32 : DataType::bf16;
}

DataType bias_type(const GemmShape& shape) {
  const DataType d = shape.d.type;
  if (is_int8(d)) return DataType::f32;
  return is_fp8(d) || (is_fp8(shape.a.type) && d == DataType::f32) ? DataType::bf16 : d;
}

GemmShape plain_of(GemmShape shape) {
  shape.a.order = shape.d.order = Order::row_major;
  shape.b.order = Order::column_major;
  shape.c = shape.d;
  shape.beta = 0;
  if (shape.scales != Scales::none) shape.scales = Scales::tensor;
  shape.epilogue = {};
  shape.weights = {};
  shape.groups = 0;
  return shape;
}

std::string label(const GemmShape& shape) {
  const auto letter = [](const Operand& operand) { return operand.order == Order::row_major ? 'r' : 'c'; };
  const std::string layout{' ', letter(shape.a), letter(shape.b)};
  std::string text = fmt::format("{}x{}x{} {}", shape.m, shape.n, shape.k,
                                 label_of_types(shape.a.type, shape.b.type, shape.precision, layout.c_str()));
  if (shape.batch_count != 1) text += fmt::format(" batch={}", shape.batch_count);
  if (shape.groups > 0) text += fmt::format(" groups={}", shape.groups);
  const auto& [kind, usual] = kind_of(shape.weights);
  if (is_packed(shape)) text += fmt::format(" {}", kind);
  if (shape.weights.group_size != usual.group_size) text += fmt::format(" group_size={}", shape.weights.group_size);
  if (shape.weights.zero_points) text += " zero_points";
  if (shape.scales != usual_scales(shape)) text += fmt::format(" scales={}", name_of(shape.scales));
  if (shape.alpha != 1) text += fmt::format(" alpha={}", shape.alpha);
  if (shape.beta != (shape.epilogue.residual ? 1 : 0)) text += fmt::format(" beta={}", shape.beta);
  if (shape.beta != 0 && shape.c != shape.d) text += " C=" + label(shape.c);
  if (shape.d != Operand{usual_output(shape)}) text += " D=" + label(shape.d);
  if (shape.epilogue != Epilogue{}) text += " " + label(shape.epilogue);
  return text;
}

std::string label(const Epilogue& epilogue) {
  std::vector<std::string_view> terms;
  if (epilogue.bias) terms.emplace_back("bias");
  if (epilogue.residual) terms.emplace_back("residual");
  if (epilogue.activation != Activation::none) terms.emplace_back(name_of(epilogue.activation));
  return terms.empty() ? "none" : fmt::to_string(fmt::join(terms, "_"));
}

std::string label_of_types(DataType a, DataType b, Precision precision, const char* between) {
  const bool by_precision = a == DataType::f32 && (precision == Precision::tf32 || precision == Precision::f32x3);
  const std::string types = joined(by_precision ? name_of(precision) : name_of(a), "*", b != a ? name_of(b) : "");
  return joined(types + between, " ", by_precision || precision == Precision::full ? "" : name_of(precision));
}

Epilogue parse_epilogue(std::string_view text) {
  Epilogue epilogue;
  if (text == "none") return epilogue;
  std::vector<std::string> others;
  for (const std::string& term : split(text, '_')) {
    if (term == "bias") {
      epilogue.bias = true;
    } else if (term == "residual") {
      epilogue.residual = true;
    } else {
      others.push_back(term);
    }
  }
  if (others.empty()) return epilogue;
  epilogue.activation = within("write none, or bias, residual and at most one activation joined by _", [&] {
    return parse_enum<Activation>(fmt::to_string(fmt::join(others, "_")),
                                  {{"gelu_erf", Activation::gelu}, {"geglu_erf", Activation::geglu}},
                                  "the activations ");
  });
  return epilogue;
}

std::tuple<DataType, DataType, Precision> parse_dtype(const std::string& word) {
  if (word == name_of(Precision::tf32) || word == name_of(Precision::f32x3)) {
    return {DataType::f32, DataType::f32, parse_value<Precision>(word)};
  }
  const std::vector<std::string> types = split(word, '*');
  if (types.size() > 2) fail("'{}' is not a type, or two such as e4m3*e5m2", word);
  return {parse_value<DataType>(types.front()), parse_value<DataType>(types.back()), Precision::full};
}

void add_precision(Fields& fields, Precision& precision, const char* help) {
  fields.add({"precision", "NAME,...", help}, precision, [&](const std::string& word) {
    const auto named = parse_value<Precision>(word);
    if (precision != Precision::full && named != precision) fail("'dtype' and 'precision' disagree");
    return named;
  });
}

}  // namespace kukri::cli
