// Fills in what every GEMM kernel is told: its groups, and its functor's operands.
#pragma once

#include <kukri/epilogue/make_output.hpp>
#include <kukri/epilogue/staging.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/gemm/repacking.hpp>
#include <kukri/gemm/terms.hpp>
#include <kukri/host/device.hpp>

namespace kukri::gemm::detail {

template <class View>
View as_computed(const View& view, const Config& config) {
  return config.swap ? view.transposed() : view;
}

inline GroupSizes group_sizes(const Problem& problem) {
  const Geometry results = problem.results();
  const Groups& groups = problem.options.groups;
  return {groups.sizes,
          static_cast<int>(results.batch_count),
          static_cast<int>(groups.kind == Grouping::depth ? problem.depth() : results.rows),
          static_cast<int>(results.cols),
          groups.kind == Grouping::slots,
          groups.gather};
}

/// `values` has K along its rows, and one for every `across` of the `extent` lines in each half of its operand.
inline tile::detail::ScaleSource scale_source(const AnyConstView& values, int across, int64_t extent, bool has_steps) {
  return {static_cast<const float*>(values.data),
          values.row_stride,
          values.col_stride,
          values.batch_count == 1 ? 0 : values.batch_stride,
          across == 1 ? 0 : 7,
          static_cast<int>(extent),
          has_steps ? static_cast<int>(values.cols) : 0};
}

/// For a kernel with block scales.
inline void bind_scales(const Config& config, const Problem& problem, const GemmOperands& inputs, Params& params) {
  const Options& options = problem.options;
  (config.swap ? params.scale_b : params.scale_a) = scale_source(
      inputs.of[GemmOperands::kScales], options.scale_a.block_rows, problem.results().rows, problem.depth() > 0);
  (config.swap ? params.scale_a : params.scale_b) = scale_source(
      options.scale_b.values.transposed(), options.scale_b.block_cols, problem.d.cols, problem.depth() > 0);
}

/// With nothing to sum, the kernel loads only from outside its operands. Their maps still need a legal address.
inline AnyConstView unread(DataType type, const AnyView& d) {
  const char* const address =
      d.pointers != nullptr ? reinterpret_cast<const char*>(d.pointers) : static_cast<const char*>(d.data);
  return {address - (reinterpret_cast<uintptr_t>(address) % 16), type, {.rows = 1, .cols = 1}};
}

/// For an output, which BoundOperands holds among the inputs.
inline AnyView writable(const AnyConstView& view) {
  AnyView result(const_cast<void*>(view.data), view.type, view, view.conjugate);
  result.pointers = const_cast<void* const*>(view.pointers);
  result.start = view.start;
  return result;
}

/// One half of an operand, with D's extents and a stride of 0 along an axis that it lacks.
inline AnyView stretched(AnyConstView view, const Geometry& d, int half) {
  if (half == 1 && view.cols == 2 * d.cols) view = view.block(0, d.cols, view.rows, d.cols);
  if (view.rows == 1 && d.rows > 1) view.row_stride = 0;
  if (view.cols == 1 && d.cols > 1) view.col_stride = 0;
  AnyView result = writable(view.block(0, 0, d.rows, d.cols));
  if (kukri::detail::shares_matrix(view)) result.batch_count = 1;
  return result;
}

/// `finisher` is null for a kernel that reaches the operands directly. Under Signature::maps_rows they number their
/// rows as `numbered` does.
inline Status bind(Device& device, const Spec& spec, const epilogue::FinisherShape* finisher, const Geometry& d,
                   const BoundOperands& operands, epilogue::Output* bindings,
                   const epilogue::Output* numbered = nullptr) {
  const epilogue::detail::OperandList list = spec.signature().operands;
  // A group may start at any line of a matrix, but TMA cannot start inside one.
  const auto suits_groups = [&](int i) {
    return spec.grouping != Grouping::rows || spec.operands[i].order == Order::row_major;
  };
  bool by_tma = numbered == nullptr;
  for (int n = 0; n < spec.binding_count(); ++n) {
    bindings[n].scatter = numbered != nullptr ? numbered->scatter : nullptr;
    if (numbered != nullptr) {
      bindings[n].run = numbered->run;
      bindings[n].padded_run = numbered->padded_run;
    }
    const Declared operand = list[n / spec.halves()];
    const AnyConstView& given = operands.views[n / spec.halves()];
    const AnyView& view = bindings[n].view =
        as_computed(is_reduction(operand.role) ? writable(given) : stretched(given, d, n % spec.halves()), spec.config);
    bindings[n].tile_width = spec.config.tile.n;
    // A box must start at a multiple of 16 bytes.
    const bool tiles_align = operand.order == Order::column_major || spec.config.tile.n * size_of(view.type) % 16 == 0;
    if (operand.role == Role::per_element)
      by_tma = by_tma && tma_reaches(view, operand.order) && tiles_align && suits_groups(n / spec.halves());
  }
  for (int n = 0; n < spec.binding_count() && finisher != nullptr; ++n) {
    const int i = n / spec.halves();
    epilogue::Output& binding = bindings[n];
    if (is_stored(list[i].role)) {
      KUKRI_TRY(
          epilogue::make_output(device, binding.view, finisher->output_tile(list[i]), binding, spec.config.tile.n));
    } else if (list[i].role == Role::per_element && by_tma) {
      binding.last_tma_start = 0;
      KUKRI_TRY(make_tensor_map(device, operands.names[i], binding.view, list[i].order, finisher->staging.piece(i),
                                binding.map));
    }
  }
  return {};
}

}  // namespace kukri::gemm::detail
