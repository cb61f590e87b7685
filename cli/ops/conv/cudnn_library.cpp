#include "cli/ops/conv/cudnn_library.hpp"

#if __has_include(<cudnn_graph.h>)
#include "cli/ops/gemm/cublas.hpp"

#define KUKRI_CUDNN(name) KUKRI_FUNCTION_IN(library(), name)

namespace kukri::cli::cudnn {
namespace {

/// In NVIDIA's wheel beside the Python package, and beside the build's headers.
std::vector<std::string> other_paths() {
  std::vector<std::string> paths{"$ORIGIN/../../nvidia/cudnn/lib/libcudnn.so.9"};
#ifdef KUKRI_CUDNN_LIBRARY
  paths.emplace_back(KUKRI_CUDNN_LIBRARY);
#endif
  return paths;
}

const SharedLibrary& library() {
  static const SharedLibrary file{"cuDNN 9", "libcudnn.so.9", other_paths()};
  return file;
}

void check(cudnnStatus_t status, const char* call, const char* subject = "") {
  if (status == CUDNN_STATUS_SUCCESS) return;
  char account[320] = {};
  KUKRI_CUDNN(cudnnGetLastErrorString)(account, sizeof account - 1);
  std::ranges::replace(account, '\n', ' ');
  fail("{}({}) returned {}{}{}", call, subject, KUKRI_CUDNN(cudnnGetErrorString)(status), account[0] != 0 ? ": " : "",
       static_cast<const char*>(account));
}

}  // namespace

Handle open(cudaStream_t stream) {
  // Some engines ask the loader for cuBLASLt by name, which finds it for certain only if it is loaded. Others need
  // none.
  std::string why;
  attempt(why, cublaslt_library);
  cudnnHandle_t created = nullptr;
  check(KUKRI_CUDNN(cudnnCreate)(&created), "cudnnCreate");
  Handle handle(created, KUKRI_CUDNN(cudnnDestroy));
  check(KUKRI_CUDNN(cudnnSetStream)(created, stream), "cudnnSetStream");
  return handle;
}

size_t version() { return KUKRI_CUDNN(cudnnGetVersion)(); }

/// The descriptor is destroyed before what it refers to.
struct Descriptor::State {
  const char* kind;
  std::vector<std::shared_ptr<const void>> kept{};
  std::shared_ptr<void> own{};
};

Descriptor::Descriptor(Named<cudnnBackendDescriptorType_t> kind) : state_(std::make_shared<State>(State{kind.name})) {
  cudnnBackendDescriptor_t created = nullptr;
  check(KUKRI_CUDNN(cudnnBackendCreateDescriptor)(kind.value, &created), "cudnnBackendCreateDescriptor", kind.name);
  state_->own.reset(created, KUKRI_CUDNN(cudnnBackendDestroyDescriptor));
}

Descriptor& Descriptor::set_array(Attribute attribute, cudnnBackendAttributeType_t type, int64_t count,
                                  const void* values) {
  check(KUKRI_CUDNN(cudnnBackendSetAttribute)(state_->own.get(), attribute.value, type, count, values),
        "cudnnBackendSetAttribute", attribute.name);
  return *this;
}

Descriptor& Descriptor::set(Attribute attribute, const std::vector<Descriptor>& others) {
  std::vector<cudnnBackendDescriptor_t> raw;
  for (const Descriptor& other : others) {
    raw.push_back(other.state_->own.get());
    state_->kept.push_back(other.state_);
  }
  return set(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, raw);
}

Descriptor& Descriptor::set(Attribute attribute, const Handle& handle) {
  state_->kept.push_back(handle);
  return set(attribute, CUDNN_TYPE_HANDLE, handle.get());
}

Descriptor& Descriptor::finalize() {
  check(KUKRI_CUDNN(cudnnBackendFinalize)(state_->own.get()), "cudnnBackendFinalize", state_->kind);
  return *this;
}

int64_t Descriptor::get_array(Attribute attribute, cudnnBackendAttributeType_t type, int64_t most, void* values) const {
  int64_t count = 0;
  check(KUKRI_CUDNN(cudnnBackendGetAttribute)(state_->own.get(), attribute.value, type, most, &count, values),
        "cudnnBackendGetAttribute", attribute.name);
  return count;
}

std::vector<Descriptor> Descriptor::parts(Attribute attribute, Named<cudnnBackendDescriptorType_t> kind,
                                          int64_t most) const {
  if (most <= 0) return {};
  // cuDNN fills in descriptors that the caller has created.
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> raw;
  while (std::ssize(found) < most) {
    State& part = *found.emplace_back(kind).state_;
    part.kept.push_back(state_);
    raw.push_back(part.own.get());
  }
  const int64_t count = get_array(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(raw.data()));
  found.erase(found.begin() + std::clamp<int64_t>(count, 0, most), found.end());
  return found;
}

void Descriptor::execute(const Handle& handle, const Descriptor& variant_pack) const {
  check(KUKRI_CUDNN(cudnnBackendExecute)(handle.get(), state_->own.get(), variant_pack.state_->own.get()),
        "cudnnBackendExecute");
}

}  // namespace kukri::cli::cudnn
#endif
