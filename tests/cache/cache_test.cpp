// The cache on disk, among real processes. They are forks of this one, which therefore starts neither CUDA nor NVRTC.
#include "runtime/jit/cache.hpp"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <future>
#include <thread>

#include "runtime/jit/compiler.hpp"
#include "support/empty_cache.hpp"

namespace kukri::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using runtime::read_cache;
using runtime::write_cache;
using ::testing::IsEmpty;

constexpr const char* kSource = "__global__ void kernel(int* out) { *out = 1; }";

/// Runs `body` in a new process, which succeeds unless an expectation in it fails, and lives a minute at most.
template <class Body>
pid_t start(Body body) {
  static_cast<void>(std::fflush(nullptr));
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("could not fork");
  if (child > 0) return child;
  alarm(60);
  [&]() noexcept { body(); }();
  static_cast<void>(std::fflush(nullptr));
  _exit(::testing::Test::HasFailure() ? 1 : 0);
}

::testing::AssertionResult succeeds(pid_t child) {
  int status = 0;
  if (waitpid(child, &status, 0) == child && status == 0) return ::testing::AssertionSuccess();
  if (WIFSIGNALED(status)) return ::testing::AssertionFailure() << "the process got signal " << WTERMSIG(status);
  return ::testing::AssertionFailure() << "the process exited with " << WEXITSTATUS(status);
}

class Cache : public EmptyCacheTest {
 protected:
  [[nodiscard]] std::vector<fs::path> drafts() const {
    std::vector<fs::path> found;
    for (const fs::path& file : fs::directory_iterator(folder)) {
      if (file.extension() == ".kernel-draft") found.push_back(file);
    }
    return found;
  }

  static runtime::Compiled compile() {
    runtime::Compiled compiled;
    EXPECT_OK(runtime::compile_for_gpu(kSource, 90, compiled));
    EXPECT_THAT(compiled.binary, ::testing::StartsWith("\177ELF"));
    return compiled;
  }
};

TEST_F(Cache, SixteenProcessesFillItTogetherAndALaterOneCompilesNothing) {
  cache.set((folder / "not" / "there" / "yet").c_str());
  int gate[2];
  ASSERT_EQ(pipe(gate), 0);
  std::vector<pid_t> children;
  for (int i = 0; i < 16; ++i) {
    children.push_back(start([&] {
      close(gate[1]);
      char byte = 0;
      EXPECT_EQ(read(gate[0], &byte, 1), 0);  // It returns when the last of the processes has closed its end.
      std::ofstream(folder / std::to_string(i), std::ios::binary) << compile().binary;
    }));
  }
  close(gate[0]);
  close(gate[1]);
  for (const pid_t child : children) EXPECT_TRUE(succeeds(child));
  EXPECT_EQ(std::distance(fs::directory_iterator(runtime::cache_directory()), {}), 1);

  EXPECT_TRUE(succeeds(start([&] {
    const runtime::Compiled later = compile();
    EXPECT_TRUE(later.was_cached);
    for (int i = 0; i < 16; ++i) {
      std::ifstream file(folder / std::to_string(i), std::ios::binary);
      EXPECT_TRUE(std::string(std::istreambuf_iterator<char>(file), {}) == later.binary) << "process " << i;
    }
  })));
}

TEST_F(Cache, AnEntryIsNeverMissingOrMixedWhileOthersReplaceIt) {
  constexpr size_t kBytes = 1 << 17;
  write_cache("key", std::string(kBytes, 'a'));
  std::vector<pid_t> children;
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    children.push_back(start([&] {
      for (int round = 0; round < 100; ++round) {
        write_cache("key", std::string(kBytes, letter));
        const std::optional<std::string> found = read_cache("key");
        ASSERT_TRUE(found && *found == std::string(kBytes, (*found)[0]));
      }
    }));
  }
  for (const pid_t child : children) EXPECT_TRUE(succeeds(child));
  EXPECT_THAT(drafts(), IsEmpty());
}

TEST_F(Cache, SurvivesKilledWritersAndClearsUpAfterThem) {
  const std::string binaries[] = {std::string(1 << 20, 'a'), std::string(1 << 20, 'b')};
  write_cache("key", binaries[0]);
  // Until a few have been caught in the middle of a write.
  for (int round = 0; round < 20 || drafts().size() < 3; ++round) {
    ASSERT_LT(round, 1000);
    const pid_t writer = start([&] {
      for (size_t turn = 0;; ++turn) write_cache("key", binaries[turn % 2]);
    });
    std::this_thread::sleep_for(1ms + (round % 50 * 370us));
    kill(writer, SIGKILL);
    ASSERT_FALSE(succeeds(writer));
    const std::optional<std::string> found = read_cache("key");
    ASSERT_TRUE(found == binaries[0] || found == binaries[1]);
  }
  EXPECT_EQ(runtime::cache_usage().kernels, 1U);

  // A recent draft may still have its writer, and other files are not the cache's to remove.
  const fs::path recent = drafts().front();
  std::ofstream(folder / "notes.tmp") << "someone else's";
  for (const fs::path& file : fs::directory_iterator(folder)) {
    if (file != recent) fs::last_write_time(file, fs::file_time_type::clock::now() - 11min);
  }
  write_cache("another key", "binary");
  EXPECT_EQ(drafts(), std::vector{recent});
  EXPECT_TRUE(fs::exists(folder / "notes.tmp"));
  EXPECT_EQ(runtime::cache_usage().kernels, 2U);
}

/// A limit on the size of files stops a write part of the way, as a full disk does, and raises SIGXFSZ besides.
TEST_F(Cache, AWriteThatRunsOutOfRoomCostsOnlyItsEntry) {
  write_cache("key", "old");
  for (const rlim_t limit : {0, 1000}) {
    EXPECT_TRUE(succeeds(start([&] {
      std::promise<void> done;
      const std::jthread bystander([&] { done.get_future().wait(); });  // The signal must not reach it either.
      rlimit before{};
      getrlimit(RLIMIT_FSIZE, &before);
      const rlimit small{limit, before.rlim_max};
      const int refused = setrlimit(RLIMIT_FSIZE, &small);
      write_cache("key", std::string(100000, 'a'));
      runtime::Compiled compiled;
      const Status status = runtime::compile_for_gpu(kSource, 90, compiled);
      setrlimit(RLIMIT_FSIZE, &before);  // The test's own output may go to a file.
      done.set_value();

      EXPECT_EQ(refused, 0);
      EXPECT_OK(status);
      sigset_t blocked;
      pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
      EXPECT_EQ(sigismember(&blocked, SIGXFSZ), 0);
    })));
    EXPECT_EQ(read_cache("key"), "old");
    EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
  }
}

TEST_F(Cache, AReadOnlyFolderStillServesItsEntries) {
  write_cache("key", "old");
  using enum fs::perms;
  fs::permissions(fs::directory_iterator(folder)->path(), owner_read | group_read | others_read);
  fs::permissions(folder, all & ~(owner_write | group_write | others_write));
  EXPECT_TRUE(succeeds(start([&] {
    constexpr uid_t kNobody = 65534;
    ASSERT_TRUE(geteuid() != 0 || setuid(kNobody) == 0) << "root may write anywhere, and cannot become another user";
    write_cache("key", "new");
    write_cache("another key", "new");
    EXPECT_EQ(read_cache("key"), "old");
    EXPECT_EQ(read_cache("another key"), std::nullopt);
  })));
  fs::permissions(folder, owner_all);
  EXPECT_THAT(drafts(), IsEmpty());
}

}  // namespace
}  // namespace kukri::test
