// cuDNN's graph interface, loaded when it is first needed, so that the command starts where there is no cuDNN.
// Each function throws with the call that failed, its status and cuDNN's own account.
#pragma once

#if __has_include(<cudnn_graph.h>)
#include <cudnn_graph.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

/// A constant and its name.
#define KUKRI_NAMED(constant) {constant, #constant}

namespace kukri::cli::cudnn {

template <class Constant>
struct Named {
  Constant value;
  const char* name;
};

using Attribute = Named<cudnnBackendAttributeName_t>;
using Handle = std::shared_ptr<cudnnContext>;

Handle open(cudaStream_t stream);

/// Such as 91900. It needs no GPU.
size_t version();

/// Copies share one descriptor, which keeps alive all those that it refers to.
class Descriptor {
 public:
  explicit Descriptor(Named<cudnnBackendDescriptorType_t> kind);

  template <class T>
  Descriptor& set(Attribute attribute, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    return set_array(attribute, type, std::ssize(values), static_cast<const void*>(values.data()));
  }
  template <class T>
  Descriptor& set(Attribute attribute, cudnnBackendAttributeType_t type, T value) {
    return set_array(attribute, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(Attribute attribute, const std::vector<Descriptor>& others);
  Descriptor& set(Attribute attribute, const Handle& handle);
  Descriptor& finalize();

  /// At most `most` of them.
  template <class T>
  [[nodiscard]] std::vector<T> get(Attribute attribute, cudnnBackendAttributeType_t type, int64_t most) const {
    std::vector<T> values(most);
    values.resize(std::min(most, get_array(attribute, type, most, values.data())));
    return values;
  }
  /// An attribute that holds descriptors of this kind, and how many it holds.
  [[nodiscard]] std::vector<Descriptor> parts(Attribute attribute, Named<cudnnBackendDescriptorType_t> kind,
                                              int64_t most) const;
  [[nodiscard]] int64_t count_parts(Attribute attribute) const {
    return get_array(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  }

  /// Of a plan, on the handle's stream.
  void execute(const Handle& handle, const Descriptor& variant_pack) const;

 private:
  struct State;

  Descriptor& set_array(Attribute attribute, cudnnBackendAttributeType_t type, int64_t count, const void* values);
  int64_t get_array(Attribute attribute, cudnnBackendAttributeType_t type, int64_t most, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace kukri::cli::cudnn
#endif
