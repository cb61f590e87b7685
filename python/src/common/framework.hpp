// What every operation needs from the caller's array library.
#pragma once

#include <driver_types.h>

#include <stdexcept>
#include <utility>

#include "python/src/common/array.hpp"
#include "python/src/common/errors.hpp"

namespace kukri::python {

/// For an array whose memory does not hold its values. PyTorch's dispatcher can make one that does.
struct Lazy : std::invalid_argument {
  explicit Lazy(const std::string& name)
      : invalid_argument(name + " has no memory that holds its values: pass a plain tensor that is on the device") {}
};

/// It asks an Adapter of kukri/_base/adapter.py. Every function needs the GIL.
class Framework {
 public:
  /// With `emulates`, arrays on the host are welcome even outside kukri.emulate().
  Framework(nb::object adapter, bool emulates)
      : adapter_(std::move(adapter)), array_type_(adapter_.attr("array_type")), emulates_(emulates) {}
  Framework(const Framework&) = delete;
  Framework& operator=(const Framework&) = delete;
  virtual ~Framework() = default;

  [[nodiscard]] bool emulates() const { return emulates_; }
  [[nodiscard]] bool owns(nb::handle object) const { return nb::isinstance(object, array_type_); }
  [[nodiscard]] DataType read_type(const char* name, nb::handle dtype) const;

  /// Raises TypeError for what is not this framework's array, or has an element type that kukri lacks.
  [[nodiscard]] virtual Array read(const char* name, nb::handle object) const;
  /// A packed array on the same device as `like`, from the framework's allocator. The axis `innermost` is the last
  /// in memory.
  [[nodiscard]] virtual nb::object empty(nb::handle like, int device, const Axes& shape, DataType type,
                                         int innermost) const;
  /// Bytes for the work that the current stream gets while the array lives. None leaves them to the runtime.
  [[nodiscard]] virtual nb::object scratch(nb::handle like, int device, size_t bytes) const;
  [[nodiscard]] virtual cudaStream_t stream(int device) const;
  /// Whether the framework's own "matmul" or "conv" would now multiply float32 as TF32.
  [[nodiscard]] bool allows_tf32(const char* operation, int device) const {
    return nb::cast<bool>(adapter_.attr("allows_tf32")(operation, device));
  }
  /// Each is one of the framework's own kernels, in its current stream. `source` is a number, or broadcasts.
  void assign(nb::handle object, nb::handle source) const { adapter_.attr("assign")(object, source); }
  void keep_triangle(nb::handle object, bool upper) const { adapter_.attr("keep_triangle")(object, upper); }
  /// Says that an array of the caller's has changed.
  void wrote(nb::handle object) const { wrote_(object); }

 protected:
  [[nodiscard]] nb::handle array_type() const { return array_type_; }

 private:
  nb::object adapter_;
  nb::object array_type_;
  nb::object wrote_ = adapter_.attr("wrote");
  bool emulates_;
};

/// Raises TypeError, which names the argument, for a dtype that kukri lacks.
DataType type_named(const char* argument, nb::handle name);
nb::object to_tuple(const Axes& axes);

}  // namespace kukri::python
