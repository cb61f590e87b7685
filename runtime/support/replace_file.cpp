// The new text goes into a draft beside the file, which is then renamed. The draft is also the lock.
#include "runtime/support/replace_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "runtime/support/guard.hpp"

namespace kukri::runtime {
namespace {

namespace fs = std::filesystem;

Status cannot_write(const fs::path& path, const std::string& cause = std::generic_category().message(errno)) {
  return Status::error(StatusCode::invalid_argument, "cannot write '%s': %s", path.c_str(), cause.c_str());
}

/// Waits until the draft is this caller's alone. Returns the descriptor that holds the lock, or -1 with errno set.
int lock_draft(const fs::path& draft) {
  while (true) {
    const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor < 0) return -1;
    struct stat locked{};
    struct stat named{};
    const bool held = flock(descriptor, LOCK_EX) == 0 && fstat(descriptor, &locked) == 0;
    // The one who held the lock before may have renamed or removed that draft.
    if (held && stat(draft.c_str(), &named) == 0 && named.st_ino == locked.st_ino) return descriptor;
    const int cause = errno;
    close(descriptor);
    errno = cause;
    if (!held && cause != EINTR) return -1;
  }
}

}  // namespace

Status replace_file(const fs::path& path, const std::function<Status(std::string& text)>& compose) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);  // A link stays a link.
  if (error) return cannot_write(path, error.message());
  struct stat old{};
  const bool exists = stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) return cannot_write(path, "it is not a plain file");
  if (exists && access(target.c_str(), W_OK) != 0) return cannot_write(path);

  const fs::path draft = target.string() + ".kukri-draft";
  const int lock = lock_draft(draft);
  if (lock < 0) return cannot_write(path);
  Status status = guarded([&]() -> Status {
    std::string text;
    KUKRI_TRY(compose(text));
    const bool replaced = std::ofstream(draft, std::ios::binary) << text << std::flush && fsync(lock) == 0 &&
                          (!exists || fchmod(lock, old.st_mode & ACCESSPERMS) == 0) &&
                          rename(draft.c_str(), target.c_str()) == 0;
    return replaced ? Status{} : cannot_write(path);
  });
  if (!status.ok()) unlink(draft.c_str());
  close(lock);
  return status;
}

}  // namespace kukri::runtime
