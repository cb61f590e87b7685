// Reads the arguments of the functions in <kukri/kukri.h> into their C++ forms, and reports failures.
#pragma once

#include <kukri/kukri.h>

#include <algorithm>
#include <cstring>

#include <kukri/gemm/problem.hpp>
#include <kukri/runtime.hpp>

#include "runtime/support/guard.hpp"

namespace kukri::c_interface {

inline constexpr StatusCode kInvalid = StatusCode::invalid_argument;

/// Keeps a failure's message for kukri_last_error().
kukri_status code_of(const Status& status);

/// Every function that can fail goes through here.
template <class Call>
kukri_status report(const Call& call) {
  return code_of(runtime::guarded(call));
}

Status require(const char* name, const void* pointer);

Status read_type(const char* name, int64_t number, DataType& type);

Status read_scalar(const char* name, const kukri_scalar* given, Scalar& scalar);

Status read_weights(const char* name, const kukri_packed_weights* given, PackedWeights& weights);

/// Also reads any packed B.
Status read_options(const kukri_options* given, gemm::detail::Problem& problem);

/// The fields that an older caller lacks are 0. Those of a newer caller that this library lacks must be 0.
template <class Struct>
Status read_struct(const char* name, const Struct* given, Struct& known) {
  KUKRI_TRY(require(name, given));
  const size_t size = given->size;
  if (size < 16 || size > 4096 || size % 8 != 0) {
    return Status::error(kInvalid, "%s has a size of %zu: set it to the sizeof its struct, which is %zu in kukri %s",
                         name, size, sizeof known, KUKRI_VERSION);
  }
  const auto* const bytes = reinterpret_cast<const char*>(given);
  for (size_t byte = sizeof known; byte < size; ++byte) {
    if (bytes[byte] == 0) continue;
    return Status::error(StatusCode::unsupported,
                         "%s sets a field at byte %zu, and kukri %s knows only the first %zu: leave it 0, or load a "
                         "newer library",
                         name, byte, KUKRI_VERSION, sizeof known);
  }
  known = {};
  std::memcpy(&known, bytes, std::min(size, sizeof known));
  return {};
}

inline Status read_execution(const kukri_execution* given, Execution& execution) {
  kukri_execution known{};
  if (given != nullptr) KUKRI_TRY(read_struct("execution", given, known));
  execution = {known.max_sms, {known.workspace, known.workspace_bytes}, known.stream};
  return {};
}

/// For an operation with a struct of its own, which `read` makes from C's: gives `use(call, execution)`.
template <class Given, class Call, class Use>
kukri_status with_call(Status (*read)(const Given*, Call&), const Given* given, const kukri_execution* how, Use use) {
  return report([&]() -> Status {
    Call call{};
    Execution execution;
    KUKRI_TRY(read(given, call));
    KUKRI_TRY(read_execution(how, execution));
    return use(call, execution);
  });
}

/// The same with `plan(call, execution, bytes)`.
template <class Given, class Call, class Plan>
kukri_status plan_call(Status (*read)(const Given*, Call&), const Given* given, const kukri_execution* how,
                       uint64_t* bytes, Plan plan) {
  return with_call(read, given, how, [&](const Call& call, const Execution& execution) -> Status {
    KUKRI_TRY(require("bytes", bytes));
    return plan(call, execution, *bytes);
  });
}

/// The C constants have the numbers of the enumerators.
template <class Enum>
Status read_choice(const char* name, const char* prefix, int32_t number, Enum last, Enum& choice) {
  if (number < 0 || number > static_cast<int32_t>(last)) {
    return Status::error(kInvalid, "%s is %d: it must be one of the %s constants, from 0 to %d", name, number, prefix,
                         static_cast<int>(last));
  }
  choice = static_cast<Enum>(number);
  return {};
}

template <class Void>
Status read_matrix(const char* name, const kukri_matrix* given, ErasedView<Void>& view) {
  kukri_matrix matrix{};
  KUKRI_TRY(read_struct(name, given, matrix));
  const bool single = matrix.batching == KUKRI_SINGLE && (matrix.batch_count == 0 || matrix.batch_count == 1);
  if (!single && matrix.batching != KUKRI_STRIDED && matrix.batching != KUKRI_POINTER_ARRAY) {
    return Status::error(kInvalid,
                         "%s has a batching of %ld and a batch_count of %ld: a batch needs KUKRI_STRIDED or "
                         "KUKRI_POINTER_ARRAY",
                         name, matrix.batching, matrix.batch_count);
  }
  DataType type{};
  KUKRI_TRY(read_type(name, matrix.type, type));
  const int64_t count = single ? 1 : matrix.batch_count;
  const int64_t stride = matrix.batching == KUKRI_STRIDED ? matrix.batch_stride : 0;
  view = {nullptr,
          type,
          {matrix.rows, matrix.cols, matrix.row_stride, matrix.col_stride, count, stride},
          matrix.conjugate != 0};
  if (matrix.batching == KUKRI_POINTER_ARRAY) {
    // Without its array it would pass for a strided batch, whose plan is another.
    if (matrix.data == nullptr && !view.empty()) {
      return Status::error(kInvalid, "%s's data is NULL: it must be an array of pointers in device memory", name);
    }
    view.pointers = static_cast<Void* const*>(matrix.data);
    view.start = matrix.offset;
  } else if (matrix.data != nullptr) {
    view.data = static_cast<char*>(const_cast<void*>(matrix.data)) + (matrix.offset * size_of(type));
  }
  return {};
}

template <class Void>
Status read_if_given(const char* name, const kukri_matrix* given, ErasedView<Void>& view) {
  return given != nullptr ? read_matrix(name, given, view) : Status{};
}

template <class Void>
Status read_tensor(const char* name, const kukri_tensor* given, ErasedTensor<Void>& tensor) {
  kukri_tensor known{};
  KUKRI_TRY(read_struct(name, given, known));
  if (known.dimensions < 1 || known.dimensions > 3) {
    return Status::error(kInvalid, "%s has %ld spatial dimensions: it needs 1, 2 or 3", name, known.dimensions);
  }
  TensorGeometry geometry{.dimensions = static_cast<int>(known.dimensions),
                          .count = known.count,
                          .channels = known.channels,
                          .count_stride = known.count_stride,
                          .channel_stride = known.channel_stride};
  std::copy_n(known.extent, known.dimensions, geometry.size);
  std::copy_n(known.stride, known.dimensions, geometry.stride);
  tensor = {const_cast<void*>(known.data), {}, geometry};
  return read_type(name, known.type, tensor.type);
}

}  // namespace kukri::c_interface
