#include "runtime/support/fields.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace kukri::runtime {

std::string name_of_type(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                    std::free);
  if (name == nullptr) throw std::bad_alloc();
  return name.get();
}

}  // namespace kukri::runtime
