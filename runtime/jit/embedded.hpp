// The text of kukri's headers, built into the library for its compilers. cmake/embed-headers.cmake writes
// the definitions.
#pragma once

#include <span>

namespace kukri::runtime {

struct EmbeddedHeader {
  const char* name;  ///< As an #include spells it, such as "kukri/core/view.hpp".
  const char* text;
};

/// Every header under include/kukri, except testing.hpp and those in testing/, and the emulator's if it is built.
std::span<const EmbeddedHeader> embedded_headers();

/// The SHA-256 of all the names and texts, in hexadecimal.
const char* embedded_headers_hash();

}  // namespace kukri::runtime
