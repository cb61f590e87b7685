#include "python/src/site.hpp"

#include <atomic>
#include <cstring>

#include <kukri/host/cuda_device.hpp>

namespace kukri::python {
namespace {

std::atomic<int> emulations = 0;
thread_local Site* current_site = nullptr;

/// A device whose workspaces come from the current Site. The runtime thus asks for memory only when its plan needs
/// some, and plans once.
class LendingDevice final : public Device {
 public:
  explicit LendingDevice(Device& inner) : inner_(inner) {}

  Status borrow(void*& data, size_t bytes, cudaStream_t stream) override {
    KUKRI_TRY(current_site->lend(data, bytes));
    return data != nullptr ? Status{} : inner_.borrow(data, bytes, stream);
  }
  void give_back(void* data, cudaStream_t stream) override {
    if (!current_site->has_lent(data)) inner_.give_back(data, stream);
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

Site::Site(const Framework& framework, nb::handle object, const Array& first)
    : framework_(framework), like_(object), first_name_(first.name), device_(first.device) {
  if (device_ == kHost) {
    if (!framework.emulates() && !is_emulating()) {
      fail(PyExc_ValueError,
           "%s is on the CPU, and kukri's kernels run on a GPU: move it there, or make the call inside "
           "`with kukri.emulate():` to run them on the CPU emulator, which is for tests",
           first.name);
    }
    platform_.emplace(lending_platform<runtime::DeviceKind::emulator>());
  } else {
    platform_.emplace(lending_platform<runtime::DeviceKind::gpu>());
    gpu_.emplace(device_);
  }
  outer_ = std::exchange(current_site, this);
}

Site::~Site() { current_site = outer_; }

Array Site::read(const char* name, nb::handle object) const {
  Array array = framework_.read(name, object);
  if (array.device != device_) {
    fail(PyExc_ValueError, "%s is on %s and %s on %s: they must be on one device", name, place_of(array.device).c_str(),
         first_name_, place_of(device_).c_str());
  }
  return array;
}

Array Site::read_output(const char* name, nb::handle object) const {
  Array array = read(name, object);
  if (!array.writable) fail(PyExc_ValueError, "%s is read-only, and the call writes it", name);
  return array;
}

void Site::clear(const Array& array, cudaStream_t stream) const {
  const auto bytes = static_cast<size_t>(array.shape.product()) * size_of(array.type);
  if (bytes == 0) return;
  if (device_ == kHost) {
    std::memset(array.data, 0, bytes);
  } else {
    check(kukri::detail::to_status(cudaMemsetAsync(array.data, 0, bytes, stream), "clear the result"));
  }
}

Status Site::lend(void*& data, size_t bytes) {
  if (bytes > lent_bytes_) {
    const nb::gil_scoped_acquire acquired;
    try {
      lent_ = nullptr;
      lent_bytes_ = 0;
      scratch_ = framework_.scratch(like_, device_, bytes);
      if (!scratch_.is_none()) {
        lent_ = framework_.read("workspace", scratch_).data;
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
