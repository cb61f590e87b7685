// A library that is loaded when it is first needed, so that the command starts where it is missing.
#pragma once

#include <functional>
#include <string>
#include <vector>

/// A pointer to one function of `library`, which is looked up once. The name may be a macro for a versioned one.
#define KUKRI_FUNCTION_IN(library, name)                                                                   \
  ([] {                                                                                                    \
    static const auto function = reinterpret_cast<decltype(&(name))>((library).find(KUKRI_SPELLED(name))); \
    return function;                                                                                       \
  }())
#define KUKRI_SPELLED(name) #name

namespace kukri::cli {

/// It stays loaded.
class SharedLibrary {
 public:
  /// Loads `file` by the loader's own search, or else from the first of `paths` that works. Throws if none does.
  SharedLibrary(const char* title, const std::string& file, std::vector<std::string> paths);

  /// Throws if there is no such function.
  [[nodiscard]] void* find(const char* name) const;

 private:
  std::string file_;
  void* handle_ = nullptr;
};

/// The folder of the loaded library that holds this function, with a slash at its end.
std::string folder_of(const void* function);

/// Such as "13.1.0" if `number()` gives 130100, or "none: " and why it threw.
std::string version_or_none(const std::function<size_t()>& number);

}  // namespace kukri::cli
