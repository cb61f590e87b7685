// Whether the operands of a functor, or of the formula, suit a Problem and each other.
#pragma once

#include <kukri/epilogue/reduction_params.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/gemm/terms.hpp>
#include <kukri/host/operand.hpp>
#include <kukri/host/status.hpp>

namespace kukri::gemm::detail {

using kukri::detail::check_apart;
using kukri::detail::check_batches;
using kukri::detail::check_geometry;
using kukri::detail::check_pointer;
using kukri::detail::same_elements;

/// `reason` ends the message about other extents.
inline Status check_output(const char* name, const AnyConstView& view, int64_t rows, int64_t cols, const char* reason,
                           const Problem& problem) {
  const auto& [a, b, d, options, mode] = problem;
  if (view.rows != rows || view.cols != cols || view.batch_count != d.batch_count) {
    return Status::error(StatusCode::invalid_argument,
                         "%s is %ld x %ld in %ld batches: it must be %ld x %ld in %ld, %s", name, view.rows, view.cols,
                         view.batch_count, rows, cols, d.batch_count, reason);
  }
  KUKRI_TRY(check_pointer(name, view));
  KUKRI_TRY(kukri::detail::check_distinct(name, view.pointers != nullptr ? view.batched(1, 0) : view));
  KUKRI_TRY(check_apart(name, view, d));
  if (problem.depth() == 0) return {};
  KUKRI_TRY(check_apart("A", a, view, name));
  KUKRI_TRY(check_apart("options.b_right", options.b_right, view, name));
  return check_apart("B", b, view, name);
}

inline Status check_reduction(const char* name, Role role, const AnyConstView& view, epilogue::detail::Block block,
                              const Problem& problem) {
  const AnyView& d = problem.d;
  if ((view.type != DataType::f32 && view.type != DataType::f64) || problem.grouping() != Grouping::none) {
    return Status::error(StatusCode::unsupported,
                         "%s is %s and options.groups.kind %s: sums and maxima are f32 or f64, and take no groups",
                         name, name_of(view.type), name_of(problem.grouping()));
  }
  if (d.empty()) {
    if (view.empty()) return {};
    return Status::error(StatusCode::unsupported, "%s is a reduction, which needs elements, but D is empty", name);
  }
  const int side = reduces_rows(role) ? block.cols : block.rows;
  const bool has_whole_runs =
      side % epilogue::detail::kLongestRun == 0 || side >= (reduces_rows(role) ? d.cols : d.rows);
  if (lesser(block.rows, block.cols) < 1 || !has_whole_runs) {
    return Status::error(StatusCode::unsupported,
                         "%s has blocks of %d x %d: their columns must be all of D's or a multiple of 64, or else be 1 "
                         "with rows that are so",
                         name, block.rows, block.cols);
  }
  return check_output(name, view, ceil_div<int64_t>(d.rows, block.rows), ceil_div<int64_t>(d.cols, block.cols),
                      "with a value for each block of D", problem);
}

/// One of a functor's operands. Under a gated functor an input may have D's columns, and then serves both halves.
inline Status check_operand(const char* name, Declared declared, const AnyConstView& view,
                            epilogue::detail::Block block, const Problem& problem) {
  const Geometry d = problem.results();
  KUKRI_TRY(check_geometry(name, view));
  if (is_complex(view.type) && !is_complex(problem.d.type)) {
    return Status::error(StatusCode::invalid_argument, "%s is %s: it must be real, since D is %s", name,
                         name_of(view.type), name_of(problem.d.type));
  }
  if (is_reduction(declared.role)) return check_reduction(name, declared.role, view, block, problem);
  if (d.empty()) return {};
  if (declared.role == Role::extra_output) return check_output(name, view, d.rows, d.cols, "like D", problem);
  if (is_stored(declared.role)) return check_output(name, view, d.rows, problem.cols(), "like the product", problem);
  const bool down = declared.role == Role::per_row || declared.role == Role::per_element;
  const bool across = declared.role == Role::per_column || declared.role == Role::per_element;
  const bool rows_fit = view.rows == 1 || (view.rows == d.rows && (down || view.row_stride == 0));
  const bool cols_fit =
      view.cols == 1 || ((view.cols == problem.cols() || view.cols == d.cols) && (across || view.col_stride == 0));
  if (!rows_fit || !cols_fit) {
    return Status::error(StatusCode::invalid_argument,
                         "%s is %ld x %ld: as an operand %s of a product of %ld x %ld it must be %ld x %ld", name,
                         view.rows, view.cols, name_of(declared.role), d.rows, problem.cols(), down ? d.rows : 1,
                         across ? problem.cols() : 1);
  }
  KUKRI_TRY(check_batches(name, view, d));
  KUKRI_TRY(check_pointer(name, view));
  const bool is_d = same_elements(view, problem.d) && problem.options.groups.scatter == nullptr;
  return is_d && declared.role != Role::maximum ? Status{} : check_apart(name, view, problem.d);
}

/// Only an input may share its memory with an output, and then element for element.
inline Status check_outputs_apart(const BoundOperands& operands, const Options& options) {
  const AnyConstView workspace(options.workspace.data, DataType::u8,
                               {options.workspace.data != nullptr ? 1 : 0, 1, 1, 1});
  for (int i = 0; i < operands.list.count; ++i) {
    const Role role = operands.list[i].role;
    if (is_input(role)) continue;
    const AnyConstView& output = operands.views[i];
    if (options.workspace.bytes > 0) KUKRI_TRY(check_apart("options.workspace", workspace, output, operands.names[i]));
    for (int other = 0; other < operands.list.count; ++other) {
      const bool in_place =
          is_stored(role) && is_input(operands.list[other].role) && same_elements(operands.views[other], output);
      if (other != i && !in_place)
        KUKRI_TRY(check_apart(operands.names[other], operands.views[other], output, operands.names[i]));
    }
  }
  return {};
}

}  // namespace kukri::gemm::detail
