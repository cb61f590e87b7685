#include "cli/case_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "cli/conv_text.hpp"
#include "cli/error.hpp"
#include "cli/names.hpp"
#include "cli/routine_text.hpp"
#include "cli/text.hpp"
#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::cli {
namespace {

#define KUKRI_LIST(name, T) {#name, DataType::name},
constexpr Name<DataType> kTypes[] = {KUKRI_FOR_EACH_DATA_TYPE(KUKRI_LIST)};
#undef KUKRI_LIST
constexpr Name<Precision> kPrecisions[] = {{"full", Precision::full},         {"f32", Precision::f32},
                                           {"tf32", Precision::tf32},         {"f32x3", Precision::f32x3},
                                           {"f16_sums", Precision::f16_sums}, {"fast_sums", Precision::fast_sums}};
constexpr Name<Scales> kScales[] = {
    {"none", Scales::none}, {"tensor", Scales::tensor}, {"row", Scales::row}, {"block", Scales::block}};
constexpr Name<PeerKind> kPeers[] = {{"cublaslt", PeerKind::cublaslt}, {"plain", PeerKind::plain}};
constexpr Name<PeerKind> kConvPeers[] = {{"cudnn", PeerKind::cudnn}, {"none", PeerKind::none}};
constexpr Name<PeerKind> kRoutinePeers[] = {{"vendor", PeerKind::vendor}, {"none", PeerKind::none}};
constexpr Name<int> kWeightBits[] = {{"none", 0}, {"int4", 4}, {"int8", 8}};
constexpr Name<int> kGroupSizes[] = {{"32", 32}, {"64", 64}, {"128", 128}, {"0", 0}};
constexpr Name<Activation> kActivations[] = {
    {"relu", Activation::relu},           {"gelu", Activation::gelu},       {"gelu_erf", Activation::gelu},
    {"gelu_tanh", Activation::gelu_tanh}, {"silu", Activation::silu},       {"swiglu", Activation::swiglu},
    {"geglu", Activation::geglu},         {"geglu_erf", Activation::geglu}, {"geglu_tanh", Activation::geglu_tanh}};

/// As in BLAS, a matrix that is not transposed (n) is column-major.
Order parse_order(std::string_view word) {
  if (word == "row" || word == "r" || word == "t") return Order::row_major;
  if (word == "column" || word == "col" || word == "c" || word == "n") return Order::column_major;
  fail("'{}' is not an order: write row (or r, t) or column (or col, c, n)", word);
}

char letter(Order order) { return order == Order::row_major ? 'r' : 'c'; }

bool named_by_precision(const Case& gemm) {
  return gemm.a.type == DataType::f32 && (gemm.precision == Precision::tf32 || gemm.precision == Precision::f32x3);
}

}  // namespace

std::string label(const Operand& operand) { return runtime::label({operand.type, operand.order}); }
const char* label(const Weights& weights) { return name_in(kWeightBits, weights.bits); }
const char* label(Scales scales) { return name_in(kScales, scales); }
const char* label(PeerKind peer) {
  if (peer == PeerKind::vendor) return name_in(kRoutinePeers, peer);
  return name_in(peer < PeerKind::cudnn ? kPeers : kConvPeers, peer);
}

std::string label(const Epilogue& epilogue) {
  std::vector<std::string_view> terms;
  if (epilogue.bias) terms.emplace_back("bias");
  if (epilogue.residual) terms.emplace_back("residual");
  if (epilogue.activation != Activation::none) terms.emplace_back(name_of(epilogue.activation));
  return terms.empty() ? "none" : fmt::to_string(fmt::join(terms, "_"));
}

std::string label_of_types(const Case& gemm) {
  std::string text = named_by_precision(gemm) ? name_of(gemm.precision) : name_of(gemm.a.type);
  if (gemm.b.type != gemm.a.type) text += fmt::format("*{}", name_of(gemm.b.type));
  return text;
}

std::string label_of_precision(const Case& gemm) {
  return gemm.precision == Precision::full || named_by_precision(gemm) ? ""
                                                                       : fmt::format(" {}", name_of(gemm.precision));
}

std::string label(const Case& gemm) {
  if (gemm.conv) return conv_label(gemm);
  if (gemm.routine) return routine_label(gemm);
  std::string text = fmt::format("{}x{}x{} {} {}{}{}", gemm.m, gemm.n, gemm.k, label_of_types(gemm),
                                 letter(gemm.a.order), letter(gemm.b.order), label_of_precision(gemm));
  if (gemm.batch_count != 1) text += fmt::format(" batch={}", gemm.batch_count);
  if (gemm.groups > 0) text += fmt::format(" groups={}", gemm.groups);
  if (is_packed(gemm)) text += fmt::format(" {}", label(gemm.weights));
  if (gemm.weights.group_size != Weights{}.group_size) text += fmt::format(" group_size={}", gemm.weights.group_size);
  if (gemm.weights.zero_points) text += " zero_points";
  if (gemm.scales != Draft{gemm}.completed().scales) text += fmt::format(" scales={}", label(gemm.scales));
  if (gemm.alpha != 1) text += fmt::format(" alpha={}", gemm.alpha);
  if (gemm.beta != (gemm.epilogue.residual ? 1 : 0)) text += fmt::format(" beta={}", gemm.beta);
  if (gemm.beta != 0 && gemm.c != gemm.d) text += " C=" + label(gemm.c);
  if (gemm.d != Draft{.gemm = gemm, .scales = gemm.scales}.completed().d) text += " D=" + label(gemm.d);
  if (gemm.epilogue != Epilogue{}) text += " " + label(gemm.epilogue);
  if (gemm.peer == PeerKind::plain) text += " vs plain";
  return text;
}

DataType parse_type(std::string_view word) { return value_named(kTypes, word, "the types "); }
Precision parse_precision(std::string_view word) { return value_named(kPrecisions, word); }
Scales parse_scales(std::string_view word) { return value_named(kScales, word); }
PeerKind parse_peer(std::string_view word) { return value_named(kPeers, word); }
PeerKind parse_conv_peer(std::string_view word) { return value_named(kConvPeers, word); }
PeerKind parse_routine_peer(std::string_view word) { return value_named(kRoutinePeers, word); }
int parse_weight_bits(std::string_view word) { return value_named(kWeightBits, word); }
int parse_group_size(std::string_view word) { return value_named(kGroupSizes, word); }

void set_dtype(Draft& draft, const std::string& word) {
  if (word == name_of(Precision::tf32) || word == name_of(Precision::f32x3)) {
    draft.gemm.a.type = DataType::f32;
    draft.gemm.precision = parse_precision(word);
    return;
  }
  const std::vector<std::string> types = split(word, '*');
  if (types.size() > 2) fail("'{}' is not a type, or two such as e4m3*e5m2", word);
  draft.gemm.a.type = parse_type(types.front());
  draft.b_type = parse_type(types.back());
}

void settle_precision(Case& gemm, std::optional<Precision> precision) {
  if (precision && gemm.precision != Precision::full && precision != gemm.precision) {
    fail("'dtype' and 'precision' disagree");
  }
  gemm.precision = precision.value_or(gemm.precision);
}

Operand parse_operand(std::string_view text, Order default_order) {
  const std::vector<std::string> parts = split(text, ':');
  if (parts.size() > 2) fail("'{}' is not TYPE:ORDER, such as bf16:row", text);
  return {parse_type(parts[0]), parts.size() == 2 ? parse_order(parts[1]) : default_order};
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
    return value_named(kActivations, fmt::to_string(fmt::join(others, "_")), "the activations ");
  });
  return epilogue;
}

}  // namespace kukri::cli
