#include "cli/support/shared_library.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "cli/support/error.hpp"

namespace kukri::cli {

SharedLibrary::SharedLibrary(const char* title, const std::string& file, std::vector<std::string> paths) : file_(file) {
  paths.insert(paths.begin(), file);
  std::string why;
  for (const std::string& path : paths) {
    handle_ = dlopen(path.c_str(), RTLD_NOW);
    if (handle_ != nullptr) return;
    if (why.empty()) why = dlerror();
  }
  fail("cannot load {} ({}): pip install 'kukri[profile]', or add its folder to LD_LIBRARY_PATH", title, why);
}

void* SharedLibrary::find(const char* name) const {
  void* const function = dlsym(handle_, name);
  if (function == nullptr) fail("{} has no {}", file_, name);
  return function;
}

std::string folder_of(const void* function) {
  Dl_info where{};
  return dladdr(function, &where) == 0 ? "" : std::filesystem::path(where.dli_fname).remove_filename().string();
}

std::string version_or_none(const std::function<size_t()>& number) try {
  return fmt::format("{}.{}.{}", number() / 10000, number() / 100 % 100, number() % 100);
} catch (const std::runtime_error& error) {
  return fmt::format("none: {}", error.what());
}

}  // namespace kukri::cli
