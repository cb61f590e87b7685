#include "runtime/kernels.hpp"

#include <fmt/format.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include <kukri/conv/params.hpp>
#include <kukri/conv/rearrange_params.hpp>
#include <kukri/gemm/expand_params.hpp>
#include <kukri/gemm/params.hpp>
#include <kukri/gemm/relayout_params.hpp>
#include <kukri/gemm/repack_params.hpp>
#include <kukri/gemm/rules.hpp>
#include <kukri/gemm/zero_rows_params.hpp>

#include "runtime/parallel.hpp"
#include "runtime/source.hpp"

namespace kukri::runtime {
namespace {

struct Key {
  const Platform* platform;
  Instance instance;
  int capability;

  bool operator==(const Key&) const = default;
};

/// Never destroyed, so that a call from another thread or from a static destructor stays safe during exit.
struct Slot {
  Key key;
  Slot* next = nullptr;
  std::atomic<bool> loaded = false;
  Kernel kernel{};
  std::mutex loading{};
  std::optional<Compiled> compiled{};  ///< CUDA may read it again when another GPU first runs the kernel.
};

/// Slots lie in lists that only grow, at the front, so readers need no lock. Kernels with one tile share a list.
Slot& slot_of(const Key& key) {
  static std::atomic<Slot*> lists[251];
  const gemm::Extent& tile = key.instance.spec.config.tile;
  std::atomic<Slot*>& list = lists[((((tile.m * size_t{512}) + tile.n) * 512) + tile.k) % std::size(lists)];
  for (Slot* first = list;;) {
    for (Slot* slot = first; slot != nullptr; slot = slot->next) {
      if (slot->key == key) return *slot;
    }
    auto added = std::make_unique<Slot>(key, first);
    if (list.compare_exchange_strong(first, added.get())) return *added.release();
  }
}

Status compile_once(Slot& slot) {
  const std::scoped_lock lock(slot.loading);
  if (slot.compiled) return {};
  Compiled compiled;
  KUKRI_TRY(compile_kernel(*slot.key.platform, slot.key.instance, slot.key.capability, compiled));
  slot.compiled = std::move(compiled);
  return {};
}

/// A leaf's class, within its folder's namespace `detail`.
std::string class_of(const Leaf& leaf) {
  std::string arguments = fmt::format("kukri::DataType::{}", name_of(leaf.type));
  if (leaf.kind == Leaf::Kind::copy) arguments += fmt::format(", kukri::DataType::{}", name_of(leaf.from));
  for (const int number : {leaf.size, leaf.rows, leaf.blocks}) {
    if (number != 0) arguments += fmt::format(", {}", number);
  }
  return fmt::format("{}<{}>", leaf.names().body, arguments);
}

Source source_of(const Leaf& leaf) {
  const Leaf::Names names = leaf.names();
  return {fmt::format("#include <kukri/{0}/{1}.hpp>\nusing Body = kukri::{0}::detail::{2};\n", names.folder,
                      names.header, class_of(leaf)),
          {fmt::format("kukri::{}::detail::{}", names.folder, names.params)}};
}

/// The kernels that copy operands. Each has a header, a class, and parameters of that name with "Params" after it.
struct Copier {
  const char* folder;
  const char* header;
  const char* name;
  arch::Launch launch;
  const char* purpose;
};

const Copier* copier_of(Job job) {
  static constexpr Copier kCopiers[] = {
      {"gemm", "repack", "Repack", gemm::detail::RepackParams::kLaunch, "repacks operands"},
      {"gemm", "relayout", "Relayout", gemm::detail::RelayoutParams::kLaunch, "transposes and splits operands"},
      {"gemm", "expand", "Expand", gemm::detail::ExpandParams::kLaunch, "expands packed weights"},
      {"gemm", "zero_rows", "ZeroRows", gemm::detail::ZeroRowsParams::kLaunch, "zeroes the rows outside all groups"},
      {"conv", "rearrange", "Rearrange", conv::detail::RearrangeParams::kLaunch, "rearranges tensors"},
  };
  return job < Job::repack || job > Job::rearrange ? nullptr
                                                   : &kCopiers[static_cast<int>(job) - static_cast<int>(Job::repack)];
}

arch::Launch launch_of(const Instance& instance) {
  if (const Copier* const copier = copier_of(instance.job)) return copier->launch;
  if (instance.job == Job::leaf) return instance.leaf.launch();
  if (instance.job == Job::direct) return conv::detail::DirectParams::kLaunch;
  return instance.job == Job::slice_sum ? gemm::detail::SliceSumParams::kLaunch
                                        : gemm::detail::launch_of(instance.spec);
}

/// A kernel that has a Spec and a functor. The names are within the folder's namespace `detail`.
struct Product {
  const char* folder;
  const char* header;
  const char* name;
  const char* params;
};

Product product_of(const Instance& instance) {
  if (instance.job == Job::slice_sum) return {"gemm", "slices", "SliceSum", "SliceSumParams"};
  if (instance.job == Job::list) return {"gemm", "list_kernel", "ListKernel", "ListParams"};
  if (instance.job == Job::direct) return {"conv", "direct_kernel", "DirectKernel", "DirectParams"};
  return {instance.spec.unfolds ? "conv" : "gemm", "kernel", "KernelFor", "Params"};
}

}  // namespace

Source source_of(const Instance& instance) {
  if (const Copier* const copier = copier_of(instance.job)) {
    return {fmt::format("#include <kukri/{0}/{1}.hpp>\nusing Body = kukri::{0}::detail::{2};\n", copier->folder,
                        copier->header, copier->name),
            {fmt::format("kukri::{}::detail::{}Params", copier->folder, copier->name)}};
  }
  if (instance.job == Job::leaf) return source_of(instance.leaf);
  const auto [folder, header, name, params] = product_of(instance);
  Source source{
      fmt::format(R"(#include <kukri/epilogue/formula.hpp>
#include <kukri/{0}/{1}.hpp>
{2}using Functor = kukri::epilogue::detail::Formula<kukri::epilogue::Terms{3}, kukri::DataType::{4}{5}>;
using Body = kukri::{0}::detail::{6}<kukri::gemm::detail::Spec{7}, Functor>;
)",
                  folder, header, instance.expression, initializer(instance.terms), name_of(instance.formula_type),
                  instance.expression.empty() ? "" : ", kukri::epilogue::UserExpression", name,
                  initializer(instance.spec)),
      {fmt::format("kukri::{}::detail::{}", folder, params), "Functor",
       fmt::format("kukri::epilogue::detail::Bindings<{}>", instance.spec.binding_count())}};
  if (instance.job == Job::list) source.arguments.resize(1);
  return source;
}

std::string description(const Instance& instance) {
  if (const Copier* const copier = copier_of(instance.job)) return fmt::format("the kernel that {}", copier->purpose);
  if (instance.job == Job::leaf) return "the kernel " + class_of(instance.leaf);
  const gemm::detail::Spec& spec = instance.spec;
  epilogue::Terms others = instance.terms;
  const epilogue::Declared c = std::exchange(others.c, {});
  const std::string outputs =
      fmt::format("{}D {}{}{}", c.present() ? fmt::format("C {}, ", label({c.type, c.order})) : "",
                  instance.job != Job::slice_sum ? label(spec.d) : name_of(spec.d.type),
                  others == epilogue::Terms{} ? "" : " with " + initializer(others),
                  instance.expression.empty() ? "" : " and options.epilogue");
  if (instance.job == Job::slice_sum) return "the kernel that adds up slices for " + outputs;
  const char* const masked = spec.lower ? " in a triangle" : "";
  const char* const ungrouped = spec.unfolds ? " in a convolution" : masked;
  const char* const grouped = spec.grouping != Grouping::none ? " in groups" : ungrouped;
  return fmt::format("the kernel {} for A {}, B {}, {}{}", initializer(spec.config), label(spec.a),
                     spec.packed.bits != 0 ? fmt::format("int{}", spec.packed.bits) : label(spec.b), outputs,
                     instance.job == Job::list ? " in a list" : grouped);
}

Status compile_kernel(const Platform& platform, const Instance& instance, int capability, Compiled& compiled) {
  const Status status = platform.compile(source_of(instance), capability, compiled);
  if (status.ok()) return {};
  // g++ and NVRTC each have their way to name a line of the expression.
  const std::string_view log = status.message();
  if (const size_t line = std::min(log.find("\nepilogue("), log.find("\nepilogue:")); line != std::string_view::npos) {
    return Status::error(status.code(), "options.epilogue does not compile:%s", status.message() + line);
  }
  return Status::error(status.code(), "%s on sm_%d: %s", description(instance).c_str(), capability, status.message());
}

Status find_kernel(const Platform& platform, const Instance& instance, int capability, const Kernel*& kernel) {
  Slot& slot = slot_of({&platform, instance, capability});
  if (!slot.loaded) {
    KUKRI_TRY(compile_once(slot));
    const std::scoped_lock lock(slot.loading);
    if (!slot.loaded) {
      slot.kernel.launch = launch_of(instance);
      KUKRI_TRY(platform.load(slot.compiled->binary, slot.kernel.function));
      slot.loaded = true;
    }
  }
  kernel = &slot.kernel;
  return {};
}

Status load_kernels(const Platform& platform, std::span<const Instance> instances, int capability) {
  // Other threads only compile: a CUDA call of theirs would go to GPU 0, whichever the caller has chosen.
  KUKRI_TRY(in_parallel(instances.size(), [&](size_t index) {
    return compile_once(slot_of({&platform, instances[index], capability}));
  }));
  for (const Instance& instance : instances) {
    const Kernel* kernel = nullptr;
    KUKRI_TRY(find_kernel(platform, instance, capability, kernel));
    int resident = 0;
    KUKRI_TRY(platform.device().resident_clusters(*kernel, resident));  // CUDA puts off loading until it is asked.
  }
  return {};
}

}  // namespace kukri::runtime
