#include "runtime/support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace kukri::runtime {
namespace {

/// Returns 0 or an errno.
int spawn(const std::vector<std::string>& command, int output, pid_t& child) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = const_cast<char*>(command[i].c_str());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

std::string read_to_end(int descriptor) {
  std::string text;
  char buffer[4096];
  for (ssize_t count = 0; (count = TEMP_FAILURE_RETRY(read(descriptor, buffer, sizeof buffer))) > 0;) {
    text.append(buffer, count);
  }
  return text;
}

}  // namespace

Status run_process(const std::vector<std::string>& command, std::string& output) {
  const char* const name = command.front().c_str();
  pid_t child = 0;
  int ends[2];
  // Closed on exec, or a child of another thread would keep the pipe open.
  int error = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
  if (error == 0) {
    error = spawn(command, ends[1], child);
    close(ends[1]);
    output = read_to_end(ends[0]);
    close(ends[0]);
  }
  if (error != 0) {
    return Status::error(StatusCode::device_error, "cannot run %s: %s", name,
                         std::generic_category().message(error).c_str());
  }
  int result = 0;  // A program that ignores SIGCHLD never learns it, and then the output must tell.
  TEMP_FAILURE_RETRY(waitpid(child, &result, 0));
  if (WIFSIGNALED(result)) return Status::error(StatusCode::device_error, "%s got signal %d", name, WTERMSIG(result));
  if (result != 0) return Status::error(StatusCode::device_error, "%s exited with %d", name, WEXITSTATUS(result));
  return {};
}

}  // namespace kukri::runtime
