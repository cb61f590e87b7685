// Where an operation runs: on its arrays' device, in the framework's stream, with the framework's memory.
#pragma once

#include <array>
#include <exception>
#include <optional>

#include <kukri/host/options.hpp>

#include "python/src/common/framework.hpp"
#include "python/src/common/gpu_scope.hpp"
#include "runtime/jit/platform.hpp"

namespace kukri::python {

/// Counts the kukri.emulate() blocks that are open, in any thread.
void enter_emulation();
void leave_emulation();
bool is_emulating();

inline void check_shape(const Array& array, const Axes& shape) {
  if (array.shape == shape) return;
  fail(PyExc_ValueError, "%s has the shape %s: it must be %s", array.name, array.shape.text().c_str(),
       shape.text().c_str());
}

enum class Mode : uint8_t { run, plan, prepare };

/// What Python asks of an operation, and what it gets back.
struct Request {
  const Framework& framework;
  Mode mode = Mode::run;
  nb::list results{};                   ///< The arrays, or in a plan the shape and dtype of each.
  std::array<nb::handle, 8> written{};  ///< The caller's own arrays that the call changes.
  size_t written_count = 0;

  void report_writes() {
    while (written_count > 0) framework.wrote(written[--written_count]);
  }
};

struct ResultOptions {
  nb::handle out = Py_None;    ///< The caller's array for it. Its shape is checked, and its type only against `dtype`.
  nb::handle dtype = Py_None;  ///< The framework's dtype, in place of the default type.
  int innermost = -1;          ///< The axis of a new array that is last in memory, if that is not its last.
  const char* name = "out";
};

/// While it lives, the calling thread's calls of the runtime go to the device of an operation's first array.
class DeviceContext {
 public:
  /// Refuses an array on the host outside kukri.emulate().
  DeviceContext(Request& request, const char* name, nb::handle object)
      : DeviceContext(request, object, request.framework.read(name, object)) {}
  /// For an object that has been read already.
  DeviceContext(Request& request, nb::handle object, const Array& first);
  DeviceContext(const DeviceContext&) = delete;
  DeviceContext& operator=(const DeviceContext&) = delete;
  ~DeviceContext();

  [[nodiscard]] const Framework& framework() const { return request_.framework; }
  [[nodiscard]] const Array& first() const { return first_; }
  /// A plan has none: JAX makes it before there is one.
  [[nodiscard]] cudaStream_t stream() const {
    return first_.device == kHost || request_.mode != Mode::run ? nullptr : framework().stream(first_.device);
  }
  [[nodiscard]] bool allows_tf32(const char* operation) const {
    return framework().allows_tf32(operation, first_.device);
  }

  /// Each refuses an array on another device.
  [[nodiscard]] Array read(const char* name, nb::handle object) const;
  [[nodiscard]] Array read_output(const char* name, nb::handle object);
  /// None gives no array, and leaves `workspace` alone.
  std::optional<Array> read_workspace(nb::handle object, Workspace& workspace) const;

  /// Appends the request's next result. A plan allocates nothing: its first result has a null address, and the others
  /// have placeholders, since to the runtime a null one would mean that they are not wanted.
  Array add_result(const Axes& shape, DataType type, const ResultOptions& given = {});

  /// Sets every byte of a contiguous array to 0.
  void clear(const Array& array, cudaStream_t stream) const;

  /// Calls the runtime without the GIL, since a call may compile or wait for room in the stream.
  template <class Work>
  Status run(const Work& work) {
    Status status;
    {
      const nb::gil_scoped_release released;
      status = work();
    }
    if (refusal_) std::rethrow_exception(refusal_);
    return status;
  }

  /// For the runtime, during run(): a workspace that lasts until the next. Null if the framework has none to give.
  Status lend(void*& data, size_t bytes);
  [[nodiscard]] bool has_lent(const void* data) const { return data == lent_; }

 private:
  [[nodiscard]] Array read_writable(const char* name, nb::handle object) const;

  Request& request_;
  nb::handle like_;
  Array first_;
  std::optional<GpuScope> gpu_;
  DeviceContext* outer_ = nullptr;
  std::optional<runtime::ThreadPlatform> platform_;

  nb::object scratch_;
  void* lent_ = nullptr;
  size_t lent_bytes_ = 0;
  std::exception_ptr refusal_;  ///< The allocator's own exception, which callers know how to catch.
};

}  // namespace kukri::python
