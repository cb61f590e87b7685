// How every host function reports success or failure.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace kukri {

/// What kind of failure a Status is. New codes are appended.
enum class StatusCode : int {  // NOLINT(performance-enum-size): the numbers cross library boundaries
  success = 0,
  invalid_argument = 1,  ///< The call makes no sense, such as extents that do not match.
  unsupported = 2,       ///< The call makes sense, but this kernel or this GPU cannot do it.
  no_device = 3,         ///< There is no GPU, or no driver.
  wrong_target = 4,      ///< The program was not compiled for this GPU.
  compile_failed = 5,    ///< The runtime could not compile a kernel.
  out_of_memory = 6,
  device_error = 7,  ///< CUDA reported an error.
};

/// Success, or a code and a sentence for a person. Success allocates nothing.
/// The text is not a std::string, because <string> would add 40% to the time that a kernel takes to compile.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(const Status& other) : code_(other.code_), text_(other.text_ != nullptr ? strdup(other.text_) : nullptr) {}
  Status(Status&& other) noexcept : code_(other.code_), text_(other.text_) { other.text_ = nullptr; }
  /// It returns nothing because nvcc would warn that every assignment discards a Status.
  void operator=(Status other) noexcept {  // NOLINT(misc-unconventional-assign-operator)
    char* const old = text_;
    code_ = other.code_;
    text_ = other.text_;
    other.text_ = old;
  }
  ~Status() {
    if (text_ != nullptr) std::free(text_);  // A warm call ends dozens of successes, and free() is never inlined.
  }

  /// A failure whose message is formatted as by printf.
  __attribute__((format(printf, 2, 3))) static Status error(StatusCode code, const char* format, ...) {
    Status status;
    status.code_ = code;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&status.text_, format, arguments) < 0) status.text_ = nullptr;
    va_end(arguments);
    return status;
  }

  [[nodiscard]] bool ok() const { return code_ == StatusCode::success; }
  [[nodiscard]] StatusCode code() const { return code_; }
  /// Never null, and valid for as long as this Status is.
  [[nodiscard]] const char* message() const {
    if (text_ != nullptr) return text_;
    return ok() ? "success" : "failure";
  }

 private:
  StatusCode code_ = StatusCode::success;
  char* text_ = nullptr;
};

}  // namespace kukri

/// Returns from the calling function if the Status is a failure.
#define KUKRI_TRY(...)                                                                         \
  do {                                                                                         \
    if (::kukri::Status kukri_status = (__VA_ARGS__); !kukri_status.ok()) return kukri_status; \
  } while (false)
