#include "runtime/jit/kernel.hpp"

#include <fmt/format.h>

#include <mutex>
#include <optional>
#include <vector>

#include "runtime/support/parallel.hpp"

namespace kukri::runtime {

struct JitKernel::Build {
  const Platform& platform;
  int capability;
  Build* next = nullptr;
  std::atomic<bool> loaded = false;
  Kernel kernel{};
  std::mutex loading{};
  std::optional<Compiled> compiled{};  ///< CUDA may read it again when another GPU first runs the kernel.
};

JitKernel::Build& JitKernel::build_for(const Platform& platform, int capability) const {
  return find_or_add(
      builds_, [&](const Build& build) { return &build.platform == &platform && build.capability == capability; },
      [&] { return std::make_unique<Build>(platform, capability); });
}

Status JitKernel::compile(const Platform& platform, int capability, Compiled& compiled) const {
  const Source text = source();
  const Status status = platform.compile(text, capability, compiled);
  if (status.ok()) return {};
  // g++ and NVRTC each have their way to name a line of the user's code.
  const std::string_view log = status.message();
  const size_t line = std::min(log.find("\n" + text.user_code + "("), log.find("\n" + text.user_code + ":"));
  if (!text.user_code.empty() && line != std::string_view::npos) {
    return Status::error(status.code(), "options.%s does not compile:%s", text.user_code.c_str(),
                         status.message() + line);
  }
  return Status::error(status.code(), "%s on sm_%d: %s", description().c_str(), capability, status.message());
}

Status JitKernel::compile_once(Build& build) const {
  const std::scoped_lock lock(build.loading);
  if (build.compiled) return {};
  Compiled compiled;
  KUKRI_TRY(compile(build.platform, build.capability, compiled));
  build.compiled = std::move(compiled);
  return {};
}

Status JitKernel::load(const Platform& platform, int capability, const Kernel*& kernel) const {
  Build& build = build_for(platform, capability);
  if (!build.loaded) {
    KUKRI_TRY(compile_once(build));
    const std::scoped_lock lock(build.loading);
    if (!build.loaded) {
      build.kernel.launch = launch;
      KUKRI_TRY(platform.load(build.compiled->binary, build.kernel.function));
      build.loaded = true;
    }
  }
  kernel = &build.kernel;
  return {};
}

bool JitKernel::is_loaded(const Platform& platform, int capability) const {
  return build_for(platform, capability).loaded;
}

Status JitKernel::load_all(std::span<const JitKernel* const> kernels, const Platform& platform, int capability) {
  std::vector<const JitKernel*> missing;
  for (const JitKernel* const each : kernels) {
    if (!each->is_loaded(platform, capability)) missing.push_back(each);
  }
  // Other threads only compile: a CUDA call of theirs would go to GPU 0, whichever the caller has chosen.
  KUKRI_TRY(in_parallel(missing.size(), [&](size_t index) {
    return missing[index]->compile_once(missing[index]->build_for(platform, capability));
  }));
  for (const JitKernel* const each : kernels) {
    const Kernel* kernel = nullptr;
    KUKRI_TRY(each->load(platform, capability, kernel));
    int resident = 0;
    KUKRI_TRY(platform.device().resident_clusters(*kernel, resident));  // CUDA puts off loading until it is asked.
  }
  return {};
}

Source KernelTemplate::source(const std::string& arguments, const std::string& prelude) const {
  return {fmt::format("#include <kukri/{0}/{1}.hpp>\n{2}using Body = kukri::{0}::detail::{3}{4};\n", folder, header,
                      prelude, body, arguments),
          {fmt::format("kukri::{}::detail::{}", folder, params)}};
}

}  // namespace kukri::runtime
