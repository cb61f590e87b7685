// Kernels that are compiled on demand, or read from the cache on disk, once in a process. It knows no operation.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <tuple>

#include "runtime/jit/platform.hpp"
#include "runtime/support/fields.hpp"

namespace kukri::runtime {

/// One instantiation of a kernel template. There is one object for each, which is never destroyed, so a call from
/// another thread or from a static destructor stays safe during exit.
class JitKernel {
 public:
  explicit JitKernel(const arch::Launch& needs) : launch(needs) {}
  JitKernel(const JitKernel&) = delete;
  JitKernel& operator=(const JitKernel&) = delete;
  virtual ~JitKernel() = default;

  [[nodiscard]] virtual Source source() const = 0;
  /// For people, such as `the kernel {.tile = {64, 64, 64}} for A bf16:row, B bf16:column, D bf16:row`.
  [[nodiscard]] virtual std::string description() const = 0;

  /// Goes through the cache on disk, and does not need the device. A failure names the kernel.
  Status compile(const Platform& platform, int capability, Compiled& compiled) const;

  /// `kernel` stays valid until the process ends. Threads that want different kernels do not wait for each other,
  /// and finding one that is loaded takes no lock.
  Status load(const Platform& platform, int capability, const Kernel*& kernel) const;
  [[nodiscard]] bool is_loaded(const Platform& platform, int capability) const;

  /// Compiles on all cores, and makes each kernel ready to launch on the calling thread's device.
  static Status load_all(std::span<const JitKernel* const> kernels, const Platform& platform, int capability);

  const arch::Launch launch;

 private:
  struct Build;

  Build& build_for(const Platform& platform, int capability) const;
  Status compile_once(Build& build) const;

  mutable std::atomic<Build*> builds_ = nullptr;
};

/// The node of a list that `matches`, or else the one that `make()` gives. The list only grows, at its front, so
/// readers need no lock.
template <class Node, class Matches, class Make>
Node& find_or_add(std::atomic<Node*>& list, Matches matches, Make make) {
  for (Node* first = list;;) {
    for (Node* node = first; node != nullptr; node = node->next) {
      if (matches(*node)) return *node;
    }
    std::unique_ptr<Node> added = make();
    added->next = first;
    if (list.compare_exchange_strong(first, added.get())) return *added.release();
  }
}

/// A value that stands for a kernel. Equal values are one kernel.
template <class T>
concept KernelDescriptor = std::equality_comparable<T> && requires(const T& descriptor) {
  { descriptor.hash() } -> std::same_as<size_t>;
  { descriptor.launch() } -> std::same_as<arch::Launch>;
  { descriptor.source() } -> std::same_as<Source>;
  { descriptor.description() } -> std::same_as<std::string>;
};

/// It allocates only the first time that it meets a descriptor.
template <KernelDescriptor Descriptor>
const JitKernel& jit_kernel(const Descriptor& descriptor) {
  struct Node final : JitKernel {
    explicit Node(const Descriptor& described) : JitKernel(described.launch()), of(described) {}
    [[nodiscard]] Source source() const override { return of.source(); }
    [[nodiscard]] std::string description() const override { return of.description(); }

    Descriptor of;
    Node* next = nullptr;
  };
  static std::atomic<Node*> lists[251];
  return find_or_add(
      lists[descriptor.hash() % std::size(lists)], [&](const Node& node) { return node.of == descriptor; },
      [&] { return std::make_unique<Node>(descriptor); });
}

/// The class `kukri::FOLDER::detail::BODY` of <kukri/FOLDER/HEADER.hpp>, and that of its first argument.
struct KernelTemplate {
  const char* folder;
  const char* header;
  const char* body;
  const char* params;

  /// `arguments` are its template arguments with their angle brackets, and `prelude` declares what they name.
  [[nodiscard]] Source source(const std::string& arguments, const std::string& prelude = "") const;
};

/// The descriptor of a kernel whose template arguments are plain values: numbers, enumerators and structs with
/// KUKRI_FIELDS.
template <class... Arguments>
struct Instantiation {
  const KernelTemplate* of;
  arch::Launch needs;
  std::tuple<Arguments...> arguments;

  bool operator==(const Instantiation& other) const { return of == other.of && arguments == other.arguments; }
  [[nodiscard]] size_t hash() const {
    return std::apply([&](const auto&... each) { return (hash_of(of) + ... + hash_of(each)); }, arguments);
  }
  [[nodiscard]] arch::Launch launch() const { return needs; }
  [[nodiscard]] Source source() const { return of->source(arguments_text()); }
  [[nodiscard]] std::string description() const { return "the kernel " + (of->body + arguments_text()); }

 private:
  [[nodiscard]] std::string arguments_text() const {
    std::string text;
    [[maybe_unused]] const auto add = [&]<class T>(const T& value) {
      text += (text.empty() ? "<" : ", ") + (std::is_class_v<T> ? name_of_type(typeid(T)) : "") + initializer(value);
    };
    std::apply([&](const auto&... each) { (add(each), ...); }, arguments);
    return text.empty() ? text : text + ">";
  }
};

/// `of` has static storage.
template <class... Arguments>
const JitKernel& jit_kernel(const KernelTemplate& of, const arch::Launch& launch, const Arguments&... arguments) {
  return jit_kernel(Instantiation<Arguments...>{&of, launch, {arguments...}});
}

}  // namespace kukri::runtime
