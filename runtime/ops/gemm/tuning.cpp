// What a tuning file's entries for kukri::matmul are matched by, and which of them can be.
#include <algorithm>

#include <kukri/host/packed_weights.hpp>

#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::runtime {
namespace {

/// A call with this key, whose matrices are aligned and lie nowhere.
gemm::detail::Problem example_of(const MatmulKey& key) {
  uintptr_t place = 0;
  const auto matrix = [&](MatrixKind operand, int64_t rows, int64_t cols) {
    const auto leading = [](int64_t length) { return round_up<int64_t>(length + 1, 16); };
    const Geometry geometry = operand.order == Order::row_major ? Geometry{rows, cols, leading(cols), 1}
                                                                : Geometry{rows, cols, 1, leading(rows)};
    return AnyView(reinterpret_cast<void*>(++place << 60), operand.type, geometry);
  };
  gemm::detail::Problem problem{matrix(key.a, key.m, key.k),
                                matrix(key.b, key.k, key.n),
                                matrix(key.d, key.m, is_gated(key.activation) ? key.n / 2 : key.n),
                                {.activation = key.activation, .precision = key.precision}};
  if (key.pre_activation) problem.options.pre_activation = matrix(key.d, key.m, key.n);
  if (key.grouping != Grouping::none) {
    problem.options.groups = {key.grouping, static_cast<const int32_t*>(matrix({DataType::s32}, 1, 1).data)};
  }
  if (key.weight_bits != 0) {
    problem.options.packing.format.bits = key.weight_bits;
    problem.b = PackedWeights{problem.b.data, key.k, key.n}.view();
    if (size_of(key.a.type) == 1) problem.options.scale_b = {matrix({DataType::f32}, 1, key.n)};
  }
  if (key.block_scales) {
    const auto blocks = [](int length) { return ceil_div<int64_t>(length, 128); };
    problem.options.scale_a = {matrix({DataType::f32}, key.m, blocks(key.k)), 1, 128};
    problem.options.scale_b = {matrix({DataType::f32}, blocks(key.k), blocks(key.n)), 128, 128};
  }
  return problem;
}

}  // namespace

std::vector<gemm::Config> Matmul::candidates(const Problem& problem, const DeviceInfo& target) {
  return candidate_configs(problem, target);
}

std::optional<MatmulKey> Matmul::tuning_key(const Problem& problem) {
  const auto& [a, b, d, options, mode] = problem;
  // Entries are measured on strided batches, and what is fastest for all of D says little about a triangle.
  if (a.pointers != nullptr || b.pointers != nullptr || d.pointers != nullptr || mode.lower || mode.square != 0 ||
      options.epilogue.pairs)
    return std::nullopt;
  return Key{.m = static_cast<int>(problem.results().rows),
             .n = static_cast<int>(problem.cols()),
             .k = static_cast<int>(problem.depth()),
             .batch = static_cast<int>(problem.results().batch_count),
             .a = kind_of(a),
             .b = kind_of(b),
             .c = problem.reads_c() ? std::optional(kind_of(options.c)) : std::nullopt,
             .d = kind_of(d),
             .precision = options.precision,
             .block_scales = options.scale_a.in_blocks() || options.scale_b.in_blocks(),
             .activation = options.activation,
             .pre_activation = options.pre_activation.present(),
             .weight_bits = options.packing.format.bits,
             .grouping = problem.grouping()};
}

// Other sizes go to the planner, so only its own candidates are sure to give a row the same bits.
bool Matmul::accepts(const Problem& problem, const Config& config, const DeviceInfo& target) {
  return !problem.options.batch_invariant || std::ranges::count(candidates(problem, target), config) > 0;
}

Status check_precision(const gemm::Config& config, Precision asked, int64_t depth) {
  const Precision kept = config.kept_precision();
  const bool splits = kept == Precision::f32x3 && asked == Precision::full && depth >= kLeastSplitDepth;
  const bool exact = config.multiplies_by_fma() || (kept == Precision::full && asked != Precision::fma);
  if (kept == asked || exact || splits) return {};
  return Status::error(StatusCode::invalid_argument, R"(the precision of "config" is %s, but "problem" asks for %s)",
                       name_of(kept), name_of(asked));
}

Status Matmul::check_entry(const Key& key, const Config& config, const DeviceInfo& target) {
  if (key.m == 0 || key.n == 0 || key.batch == 0) {
    return Status::error(StatusCode::invalid_argument, R"("m", "n" and "batch" must be at least 1)");
  }
  KUKRI_TRY(check_precision(config, key.precision, key.grouping == Grouping::depth ? 0 : key.k));
  Problem problem = example_of(key);
  // A file may hold a tile that has no room for the 64-bit totals of a deep integer sum. The planner then chooses.
  if (problem.needs_wide_sums()) problem.a.cols = problem.b.rows = problem.exact_depth();
  KUKRI_TRY(check(problem));
  Requirements needed;
  return find_requirements<Matmul>(problem, config, target, needed);
}

}  // namespace kukri::runtime
