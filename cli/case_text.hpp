// A case and its parts in words. Each parser takes normalized() text, and throws with what would work.
#pragma once

#include <string>
#include <string_view>

#include "cli/case.hpp"

namespace kukri::cli {

/// Such as `4096x4096x1024 bf16 rc`, followed by whatever differs from the defaults.
std::string label(const Case& gemm);

/// The inputs' part of that, such as `bf16` or `tf32`, and a space and the precision if that part does not say it.
std::string label_of_types(const Case& gemm);
std::string label_of_precision(const Case& gemm);

/// Such as `bf16:row`.
std::string label(const Operand& operand);

/// Such as `bias_gelu`.
std::string label(const Epilogue& epilogue);

/// `none`, `int4` or `int8`.
const char* label(const Weights& weights);

const char* label(Scales scales);
const char* label(PeerKind peer);

DataType parse_type(std::string_view word);

/// A type, A's and B's joined by `*`, or a precision for f32.
void set_dtype(Draft& draft, const std::string& word);

/// Applies a precision that was given beside set_dtype(), and throws if the two disagree.
void settle_precision(Case& gemm, std::optional<Precision> precision);

/// `TYPE` or `TYPE:ORDER`.
Operand parse_operand(std::string_view text, Order default_order);

Precision parse_precision(std::string_view word);
Scales parse_scales(std::string_view word);
PeerKind parse_peer(std::string_view word);
PeerKind parse_conv_peer(std::string_view word);
PeerKind parse_routine_peer(std::string_view word);
int parse_weight_bits(std::string_view word);
int parse_group_size(std::string_view word);

/// `none`, or terms joined by `_`. An activation has the name of its enumerator.
Epilogue parse_epilogue(std::string_view text);

}  // namespace kukri::cli
