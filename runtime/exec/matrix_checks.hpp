// Checks of the matrices of an operation that fixes their extents.
#pragma once

#include <span>

#include <kukri/host/execution.hpp>
#include <kukri/host/operand.hpp>

namespace kukri::runtime {

struct MatrixArgument {
  const char* name;
  AnyConstView view;
  int64_t rows;
  int64_t cols;
  DataType type;
  bool written = false;
  bool optional = false;
};

/// The first argument is named as the reason for its type.
inline Status check_matrix(const MatrixArgument& argument, const MatrixArgument& first, int64_t batches) {
  const auto& [name, view, rows, cols, type, written, optional] = argument;
  if (optional && !view.present()) return {};
  KUKRI_TRY(kukri::detail::check_geometry(name, view));
  if (view.rows != rows || view.cols != cols || view.batch_count != batches || view.pointers != nullptr) {
    return Status::error(StatusCode::invalid_argument,
                         "%s is %ld x %ld with a batch count of %ld: it must be %ld x %ld with one of %ld%s", name,
                         view.rows, view.cols, view.batch_count, rows, cols, batches,
                         view.pointers != nullptr ? ", and no array of pointers" : "");
  }
  if (view.type != type) {
    return Status::error(StatusCode::unsupported, "%s is %s: with %s of %s it must be %s", name, name_of(view.type),
                         first.name, name_of(first.view.type), name_of(type));
  }
  if (view.empty()) return {};
  KUKRI_TRY(kukri::detail::check_pointer(name, view));
  return written ? kukri::detail::check_distinct(name, view) : Status{};
}

/// The inputs come first. No output may overlap another argument, and none the workspace.
inline Status check_matrices(std::span<const MatrixArgument> arguments, const Workspace& given, int64_t batches = 1) {
  for (const MatrixArgument& each : arguments) KUKRI_TRY(check_matrix(each, arguments.front(), batches));
  const AnyConstView workspace(given.data, DataType::u8, {given.data != nullptr && given.bytes > 0 ? 1 : 0, 1, 1, 1});
  for (const MatrixArgument& each : arguments) {
    const char* overlapped = kukri::detail::check_apart("", workspace, each.view).ok() ? nullptr : "the workspace";
    for (const MatrixArgument* other = arguments.data(); each.written && other != &each; ++other) {
      if (!kukri::detail::check_apart("", other->view, each.view).ok()) overlapped = other->name;
    }
    if (overlapped == nullptr) continue;
    return Status::error(StatusCode::invalid_argument, "%s overlaps %s: give it memory of its own", each.name,
                         overlapped);
  }
  return {};
}

}  // namespace kukri::runtime
