#include "python/src/common/device_context.hpp"

#include <atomic>
#include <cstring>

#include <kukri/host/cuda_device.hpp>

namespace kukri::python {
namespace {

std::atomic<int> emulations = 0;
thread_local DeviceContext* current_context = nullptr;

/// A device whose workspaces come from the current DeviceContext. The runtime thus asks for memory only when its plan
/// needs some, and plans once.
class LendingDevice final : public Device {
 public:
  explicit LendingDevice(Device& inner) : inner_(inner) {}

  Status borrow(void*& data, size_t bytes, cudaStream_t stream) override {
    KUKRI_TRY(current_context->lend(data, bytes));
    return data != nullptr ? Status{} : inner_.borrow(data, bytes, stream);
  }
  void give_back(void* data, cudaStream_t stream) override {
    if (!current_context->has_lent(data)) inner_.give_back(data, stream);
  }

  Status describe(DeviceInfo& info) override { return inner_.describe(info); }
  Status allocate(void*& data, size_t bytes) override { return inner_.allocate(data, bytes); }
  void release(void* data) override { inner_.release(data); }
  Status copy(void* to, const void* from, size_t bytes) override { return inner_.copy(to, from, bytes); }
  Status encode(const TensorDescription& tensor, arch::TensorMap& map) override { return inner_.encode(tensor, map); }
  Status encode_im2col(const Im2colDescription& tensor, arch::TensorMap& map) override {
    return inner_.encode_im2col(tensor, map);
  }
  Status resident_clusters(const Kernel& kernel, int& count) override {
    return inner_.resident_clusters(kernel, count);
  }
  Status launch(const Kernel& kernel, int blocks, void** arguments, cudaStream_t stream) override {
    return inner_.launch(kernel, blocks, arguments, stream);
  }
  Status synchronize(cudaStream_t stream) override { return inner_.synchronize(stream); }
  Status narrow(cudaStream_t stream, DeviceInfo& info) override { return inner_.narrow(stream, info); }
  Status open_urgent_stream(cudaStream_t beside, cudaStream_t& stream) override {
    return inner_.open_urgent_stream(beside, stream);
  }
  void close_stream(cudaStream_t stream) override { inner_.close_stream(stream); }
  Status order(cudaStream_t earlier, cudaStream_t later) override { return inner_.order(earlier, later); }
  bool is_capturing(cudaStream_t stream) override { return inner_.is_capturing(stream); }
  Status fetch(void* to, const void* from, size_t bytes, cudaStream_t stream) override {
    return inner_.fetch(to, from, bytes, stream);
  }

 private:
  Device& inner_;
};

template <runtime::DeviceKind kind>
const runtime::Platform& lending_platform() {
  static const runtime::Platform* const inner = [] {
    const runtime::Platform* found = nullptr;
    check(runtime::find_platform(kind, found));
    return found;
  }();
  static auto* const device = new LendingDevice(inner->device());  // Never destroyed: threads may outlive main().
  static const runtime::Platform platform{[]() -> Device& { return *device; }, inner->compile, inner->load};
  return platform;
}

std::string place_of(int device) { return device == kHost ? "the CPU" : "GPU " + std::to_string(device); }

}  // namespace

void enter_emulation() { ++emulations; }
void leave_emulation() { --emulations; }

bool is_emulating() {
  if (emulations > 0) return true;
  runtime::DeviceKind kind{};
  check(runtime::device_from_environment(kind));
  return kind == runtime::DeviceKind::emulator;
}

DeviceContext::DeviceContext(Request& request, nb::handle object, const Array& first)
    : request_(request), like_(object), first_(first) {
  if (first_.device == kHost) {
    if (!framework().emulates() && !is_emulating()) {
      fail(PyExc_ValueError,
           "%s is on the CPU, and kukri's kernels run on a GPU: move it there, or make the call inside "
           "`with kukri.emulate():` to run them on the CPU emulator, which is for tests",
           first.name);
    }
    platform_.emplace(lending_platform<runtime::DeviceKind::emulator>());
  } else {
    platform_.emplace(lending_platform<runtime::DeviceKind::gpu>());
    gpu_.emplace(first_.device);
  }
  outer_ = std::exchange(current_context, this);
}

DeviceContext::~DeviceContext() { current_context = outer_; }

Array DeviceContext::read(const char* name, nb::handle object) const {
  Array array = framework().read(name, object);
  if (array.device != first_.device) {
    fail(PyExc_ValueError, "%s is on %s and %s on %s: they must be on one device", name, place_of(array.device).c_str(),
         first_.name, place_of(first_.device).c_str());
  }
  return array;
}

Array DeviceContext::read_writable(const char* name, nb::handle object) const {
  Array array = read(name, object);
  if (!array.writable) fail(PyExc_ValueError, "%s is read-only, and the call writes it", name);
  return array;
}

Array DeviceContext::read_output(const char* name, nb::handle object) {
  request_.written.at(request_.written_count++) = object;
  return read_writable(name, object);
}

std::optional<Array> DeviceContext::read_workspace(nb::handle object, Workspace& workspace) const {
  if (object.is_none()) return {};
  const Array array = read_writable("workspace", object);
  if (array.rank() != 1 || (array.shape[0] > 1 && array.strides[0] != 1)) {
    fail(PyExc_ValueError, "workspace has the shape %s and the strides %s: it must be 1-D and contiguous",
         array.shape.text().c_str(), array.strides.text().c_str());
  }
  workspace = {array.data, static_cast<size_t>(array.shape[0]) * size_of(array.type)};
  return array;
}

Array DeviceContext::add_result(const Axes& shape, DataType type, const ResultOptions& given) {
  if (!given.dtype.is_none()) type = framework().read_type("out_dtype", given.dtype);
  const int innermost = given.innermost < 0 ? shape.size() - 1 : given.innermost;
  const bool runs = request_.mode == Mode::run;
  if (runs && given.out.is_none()) {
    const nb::object result = framework().empty(like_, first_.device, shape, type, innermost);
    request_.results.append(result);
    return read("the result", result);
  }
  if (given.out.is_none()) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing reads a placeholder
    void* const placeholder = reinterpret_cast<void*>(request_.results.size() << 57);
    request_.results.append(nb::make_tuple(to_tuple(shape), dtype_name(type)));
    return {"the result", placeholder, type, shape, packed_strides(shape, innermost), first_.device};
  }
  Array array = read_output(given.name, given.out);
  check_shape(array, shape);
  if (!given.dtype.is_none() && array.type != type) {
    fail(PyExc_TypeError, "out has the dtype %s, and out_dtype is %s", dtype_name(array.type), dtype_name(type));
  }
  request_.results.append(runs ? nb::borrow(given.out) : nb::make_tuple(to_tuple(shape), dtype_name(array.type)));
  return array;
}

void DeviceContext::clear(const Array& array, cudaStream_t stream) const {
  const auto bytes = static_cast<size_t>(array.shape.product()) * size_of(array.type);
  if (bytes == 0) return;
  if (first_.device == kHost) {
    std::memset(array.data, 0, bytes);
  } else {
    check(kukri::detail::to_status(cudaMemsetAsync(array.data, 0, bytes, stream), "clear the result"));
  }
}

Status DeviceContext::lend(void*& data, size_t bytes) {
  if (bytes > lent_bytes_) {
    const nb::gil_scoped_acquire acquired;
    try {
      lent_ = nullptr;
      lent_bytes_ = 0;
      scratch_ = framework().scratch(like_, first_.device, bytes);
      if (!scratch_.is_none()) {
        lent_ = framework().read("workspace", scratch_).data;
        lent_bytes_ = bytes;
      }
    } catch (...) {
      refusal_ = std::current_exception();
      return Status::error(StatusCode::out_of_memory, "could not allocate a workspace of %zu bytes", bytes);
    }
  }
  data = lent_;
  return {};
}

}  // namespace kukri::python
