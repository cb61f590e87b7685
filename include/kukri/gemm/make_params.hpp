// Fills in what a GEMM kernel is told about its matrices: tensor maps, strides, scales and the functor's operands.
#pragma once

#include <kukri/epilogue/make_output.hpp>
#include <kukri/gemm/hopper_shape.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/gemm/repacking.hpp>
#include <kukri/gemm/terms.hpp>
#include <kukri/host/device.hpp>
#include <kukri/tile/sources.hpp>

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

/// With nothing to sum, the kernel loads only from outside its operands. Their maps still need a legal address.
inline AnyConstView unread(DataType type, const AnyView& d) {
  const char* const address =
      d.pointers != nullptr ? reinterpret_cast<const char*>(d.pointers) : static_cast<const char*>(d.data);
  return {address - (reinterpret_cast<uintptr_t>(address) % 16), type, {.rows = 1, .cols = 1}};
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

inline Status prepare_hopper(Device& device, const Spec& spec, const HopperShape& shape, const Problem& problem,
                             const Factors& factors, Params& params) {
  const Config& config = spec.config;
  const Geometry d = as_computed(problem.results(), config);
  for (int i = 0; i < factors.count; ++i) {
    const bool is_b = Factors::is_b(spec, i);
    const tile::OperandTile tile = (is_b ? shape.product.b : shape.product.a).half();
    const AnyConstView view = problem.depth() > 0 ? factors.of[i] : unread(spec.a.type, problem.d);
    const Order order = Factors::order(spec, i);
    tile::TmaSource& source = i == 2 ? params.second_half : (is_b ? params.b : params.a);
    const int peers = is_b ? config.cluster.m : config.cluster.n;
    const bool to_tf32 = config.precision == Precision::tf32;
    // For F32x3Redo, which reads B as it was before the split.
    if (spec.splits_b()) params.strided(i == 2, is_b).lines = is_b ? Factors(problem).of[i] : view;
    if ((spec.gathers && i == 0) ||
        (config.unaligned && !tma_reaches(view, order) && tile::detail::words_reach(view, order))) {
      params.strided(false, is_b) = tile::strided_source(view, tile.major);
      continue;
    }
    if (spec.packed.bits != 0 && i > 0) {
      KUKRI_TRY(tile::detail::make_packed_source(device, problem.depth() > 0 ? problem.b : view, spec.packed,
                                                 tile.depth, i == 2 && problem.depth() > 0 ? problem.d.cols : 0,
                                                 source));
    } else if (spec.grouping == Grouping::depth && problem.depth() > 0) {
      KUKRI_TRY(tile::detail::make_ragged_source(device, view, tile, peers, source));
    } else {
      // B is mapped as the caller has it, which matters only to a refusal's message.
      KUKRI_TRY(tile::make_source(device, i == 0 ? "A" : "B", i == 0 ? view : view.transposed(),
                                  i == 0 ? order : transposed(order), tile.share(peers), source, to_tf32));
      KUKRI_TRY(tile::trim_edge(device, view, order, tile, static_cast<int>(is_b ? d.cols : d.rows), source, to_tf32));
    }
    // Few groups have twice the mean.
    const int64_t groups = i > 0 && problem.grouping() == Grouping::rows ? greater<int64_t>(d.batch_count / 2, 1) : 1;
    const int64_t uses = (is_b ? d.rows : d.cols) / groups;
    const bool read_once = uses <= (is_b ? config.tile.m * config.cluster.m : config.tile.n * config.cluster.n) &&
                           (!source.shared || d.batch_count == 1);
    // What nobody will read again should not push out of L2 what others will. But with a short K that would leave
    // L2 to the results, and memory is then up to 15% slower.
    if (read_once && 6 * uses <= problem.depth()) source.policy = arch::CachePolicy::evict_first;
  }
  const Options& options = problem.options;
  (config.swap ? params.scale_b : params.scale_a) = scale_source(
      factors.of[Factors::kScales], options.scale_a.block_rows, problem.results().rows, problem.depth() > 0);
  (config.swap ? params.scale_a : params.scale_b) = scale_source(
      options.scale_b.values.transposed(), options.scale_b.block_cols, problem.d.cols, problem.depth() > 0);
  // TMA works in order, so more would hold up the first loads.
  params.prefetch_steps = ceil_div(32 << 10, shape.stage_bytes());
  return epilogue::make_output(device, params.d.view, shape.finisher.d, params.d);
}

inline void prepare_portable(const Spec& spec, const Problem& problem, const Factors& factors, Params& params) {
  for (int i = 0; i < factors.count && problem.depth() > 0; ++i) {  // Otherwise the sources stay empty.
    const bool is_b = Factors::is_b(spec, i);
    params.strided(i == 2, is_b) =
        tile::strided_source(factors.of[i], (is_b ? spec.tile_of_b() : spec.tile_of_a()).major);
  }
  // A group may start at any element of a line that runs along the caller's rows.
  const bool starts_lines = spec.grouping != Grouping::rows || (!spec.config.swap && params.d.scatter == nullptr);
  params.d.aligned = starts_lines && kukri::detail::has_aligned_strides(params.d.view, spec.as_computed().d.order);
}

/// One half of an operand, with D's extents and a stride of 0 along an axis that it lacks.
inline AnyView stretched(AnyConstView view, const Geometry& d, int half) {
  if (half == 1 && view.cols == 2 * d.cols) view = view.block(0, d.cols, view.rows, d.cols);
  if (view.rows == 1 && d.rows > 1) view.row_stride = 0;
  if (view.cols == 1 && d.cols > 1) view.col_stride = 0;
  AnyView result(const_cast<void*>(view.data), view.type, view.resized(d.rows, d.cols), view.conjugate);
  result.pointers = const_cast<void* const*>(view.pointers);
  result.start = view.start;
  if (kukri::detail::shares_matrix(view)) result.batch_count = 1;
  return result;
}

/// `finisher` is null for a kernel that reaches the operands directly. `numbers` is for Signature::renumbers.
inline Status bind(Device& device, const Spec& spec, const epilogue::FinisherShape* finisher, const Geometry& d,
                   const BoundOperands& operands, epilogue::Output* bindings, const int32_t* numbers = nullptr) {
  const epilogue::detail::OperandList list = spec.signature().operands;
  // A group may start at any line of a matrix, but TMA cannot start inside one.
  const auto suits_groups = [&](int i) {
    return spec.grouping != Grouping::rows || spec.operands[i].order == Order::row_major;
  };
  bool by_tma = numbers == nullptr;
  for (int n = 0; n < spec.binding_count(); ++n) {
    bindings[n].scatter = numbers;
    const Declared operand = list[n / spec.halves()];
    const AnyView& view = bindings[n].view =
        as_computed(stretched(operands.views[n / spec.halves()], d, n % spec.halves()), spec.config);
    // A box must start at a multiple of 16 bytes.
    const bool tiles_align = operand.order == Order::column_major || spec.config.tile.n * size_of(view.type) % 16 == 0;
    if (operand.role == Role::per_element)
      by_tma = by_tma && tma_reaches(view, operand.order) && tiles_align && suits_groups(n / spec.halves());
  }
  for (int n = 0; n < spec.binding_count() && finisher != nullptr; ++n) {
    const int i = n / spec.halves();
    epilogue::Output& binding = bindings[n];
    if (list[i].role == Role::second_output) {
      KUKRI_TRY(epilogue::make_output(device, binding.view, finisher->second, binding));
    } else if (list[i].role == Role::per_element && by_tma) {
      binding.last_tma_start = 0;
      KUKRI_TRY(make_tensor_map(device, operands.names[i], binding.view, list[i].order, finisher->staging.piece(i),
                                binding.map));
    }
  }
  return {};
}

}  // namespace kukri::gemm::detail
