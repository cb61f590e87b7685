// Source text to GPU machine code, through NVRTC and the cache on disk.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// Such as "13.0".
std::string compiler_version();

/// The folder that holds cuda_fp16.h and its kin. A failure lists where it looked. A host compiler needs more of them
/// than NVRTC does, and NVIDIA's wheels bring those in packages of their own.
Status find_toolkit_headers(std::filesystem::path& folder, bool for_host = false);

struct Compiled {
  std::string binary;
  std::string log;  ///< What the compiler said, with the assembler's count of registers. Empty if it came from disk.
  bool was_cached = false;
  bool is_cached = false;  ///< Whether a later process will find it on disk.
};

/// See kukri::forbid_compiling. With nothing, KUKRI_NO_COMPILE decides.
void set_compiling_forbidden(std::optional<bool> forbidden);
bool is_compiling_forbidden();

/// Takes the binary for `key` from the cache, or else has `build` fill in `compiled`, if compiling is allowed.
Status find_or_build(const std::string& key, Compiled& compiled, const std::function<Status()>& build);

/// Compiles `source`, which may include kukri's headers, for a GPU of this compute capability.
Status compile_for_gpu(const std::string& source, int capability, Compiled& compiled);

/// Whether compile_for_gpu() would find it in the cache.
bool is_cached_for_gpu(const std::string& source, int capability);

}  // namespace kukri::runtime
