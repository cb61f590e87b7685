// Choosing a device, and the emulator's compiler.
#include "runtime/jit/platform.hpp"

#include <gmock/gmock.h>

#include <fstream>

#include <kukri/runtime.hpp>

#include "runtime/jit/cache.hpp"
#include "runtime/jit/host_compiler.hpp"
#include "runtime/support/process.hpp"
#include "support/empty_cache.hpp"
#include "support/parallel.hpp"
#include "support/runtime.hpp"

namespace kukri::test {
namespace {

namespace fs = std::filesystem;

Status platform_for(const char* name, const runtime::Platform*& platform) {
  const ScopedVariable device("KUKRI_DEVICE", name);
  runtime::choose_platform(nullptr);
  Status status = runtime::current_platform(platform);
  runtime::choose_platform(nullptr);
  return status;
}

TEST(DeviceChoice, IsTheGpuUnlessTheEmulatorIsNamed) {
  const runtime::Platform* platform = nullptr;
  for (const char* name : {static_cast<const char*>(nullptr), "", "gpu"}) {
    ASSERT_OK(platform_for(name, platform));
    EXPECT_EQ(platform, &runtime::kGpuPlatform);
  }
#ifdef KUKRI_HAS_EMULATOR
  ASSERT_OK(platform_for("emu", platform));
  EXPECT_EQ(platform, &runtime::kEmulatorPlatform);
#else
  EXPECT_TRUE(refused(platform_for("emu", platform), StatusCode::no_device, "KUKRI_BUILD_EMULATOR"));
#endif
}

TEST(DeviceChoice, AnUnknownNameFailsTheCall) {
  const ScopedVariable device("KUKRI_DEVICE", "cpu");
  runtime::choose_platform(nullptr);
  const half_t input{};
  half_t output{};
  EXPECT_TRUE(refused(matmul(row_major(&input, 1, 1), row_major(&input, 1, 1), row_major(&output, 1, 1)),
                      StatusCode::invalid_argument, "KUKRI_DEVICE: 'cpu' is not a device"));
}

#ifdef KUKRI_HAS_EMULATOR

/// A source in the shape that the emulator's platform exports, whose entry returns `value`.
runtime::Source returning(int value) {
  return {"struct Body;\nnamespace kukri::emulator { template <class...> int entry() { return " +
              std::to_string(value) + "; } }\n",
          {"int"}};
}

/// CXX is a script that hands each compile to the real compiler, and notes a letter in a file: `p` if it precompiles
/// the headers, `u` if it uses those, and otherwise a dot.
class HostCompiler : public EmptyCacheTest {
 protected:
  void SetUp() override {
    EmptyCacheTest::SetUp();
    for (const std::string& word : runtime::host_compiler()) real += word + " ";
    install("1.0");
    compiler.set((folder / "cxx").c_str());
  }

  void install(const std::string& version) const {
    std::ofstream(folder / "cxx")
        << "#!/bin/sh\ncase $1 in --version | -dumpmachine) echo " << version
        << "; exit; esac\ncase $* in *c++-header*) printf p;; *-include*) printf u;; *) printf .;; esac >>"
        << folder / "compiles" << "\nexec " << real << "\"$@\"\n";
    fs::permissions(folder / "cxx", fs::perms::owner_all);
  }

  [[nodiscard]] uintmax_t compiles() const { return fs::file_size(folder / "compiles"); }

  static Status compile(const std::string& source) {
    runtime::Compiled compiled;
    return runtime::compile_for_emulator(source, compiled);
  }

  static void expect_to_run(int value) {
    runtime::Compiled compiled;
    const void* function = nullptr;
    ASSERT_OK(runtime::kEmulatorPlatform.compile(returning(value), 90, compiled));
    ASSERT_OK(runtime::kEmulatorPlatform.load(compiled.binary, function));
    EXPECT_EQ(reinterpret_cast<int (*)()>(const_cast<void*>(function))(), value);
  }

  std::string real;
  ScopedVariable compiler{"CXX", std::getenv("CXX")};
};

TEST_F(HostCompiler, CachesBySourceAndCompiler) {
  expect_to_run(1);
  expect_to_run(1);
  EXPECT_EQ(compiles(), 1U);
  expect_to_run(2);
  EXPECT_EQ(compiles(), 2U);
  install("2.0");
  expect_to_run(1);
  EXPECT_EQ(compiles(), 3U);
}

TEST_F(HostCompiler, ServesManyThreads) {
  for_each_in_parallel(std::vector{1, 1, 2, 3, 2, 4}, expect_to_run);
  EXPECT_EQ(runtime::cache_usage().kernels, 4U);
}

TEST_F(HostCompiler, WorksWithoutAWritableCache) {
  cache.set((folder / "cxx" / "cache").c_str());
  expect_to_run(1);
  expect_to_run(1);
  EXPECT_EQ(compiles(), 2U);
}

TEST_F(HostCompiler, LeavesNothingInTheTemporaryFolderWhateverItsName) {
  const fs::path temporary = folder / "a b; 'c'";
  const ScopedVariable variable("TMPDIR", temporary.c_str());
  EXPECT_TRUE(refused(compile(""), StatusCode::compile_failed, "TMPDIR"));
  fs::create_directory(temporary);
  expect_to_run(1);
  EXPECT_TRUE(fs::is_empty(temporary));
}

TEST_F(HostCompiler, SaysWhyItFailed) {
  EXPECT_TRUE(refused(compile("int x = missing_name;"), StatusCode::compile_failed, "missing_name"));
  compiler.set("/no/compiler");
  EXPECT_TRUE(refused(compile(""), StatusCode::compile_failed, "cannot run /no/compiler"));
  compiler.set("true");
  EXPECT_TRUE(refused(compile(""), StatusCode::compile_failed, "wrote no kernel"));
  EXPECT_EQ(runtime::cache_usage().kernels, 0U);
}

class PrecompiledHeaders : public HostCompiler {
 protected:
  /// Its binary holds the place of a line in one of kukri's headers, and that of a line of its own.
  static void expect_to_compile(int number) {
    const std::string source = R"(#include <kukri/tile/ring.hpp>
#include <kukri/layout/volta.hpp>
[[gnu::visibility("default")]] void kernel(kukri::tile::Ring<2, 16>& ring) {
  ring.wait();
  kukri::arch::sync_block();
} // )";
    runtime::Compiled compiled;
    ASSERT_OK(runtime::compile_for_emulator(source + std::to_string(number), compiled));
    EXPECT_THAT(compiled.binary, ::testing::HasSubstr(std::string("\0kukri/tile/ring.hpp\0", 21)));
    EXPECT_THAT(compiled.binary, ::testing::HasSubstr(std::string("\0kernel.cpp\0", 12)));
  }

  /// The letters since the last call.
  [[nodiscard]] std::string steps() const {
    std::string letters;
    std::ifstream(folder / "compiles") >> letters;
    fs::remove(folder / "compiles");
    return letters;
  }

  [[nodiscard]] std::vector<fs::path> folders() const {
    std::vector<fs::path> found;
    for (const fs::path& entry : fs::directory_iterator(folder)) {
      if (entry.extension() == ".precompiled") found.push_back(entry);
    }
    return found;
  }
};

TEST_F(PrecompiledHeaders, AreMadeOnceAndMadeAgainIfDamaged) {
  for_each_in_parallel(std::vector{1, 2, 3}, expect_to_compile);
  EXPECT_EQ(std::ranges::count(steps(), 'p'), 1);
  expect_to_compile(4);
  EXPECT_TRUE(refused(compile("#include <kukri/arch.hpp>\nint x = missing;"), StatusCode::compile_failed, "missing"));
  EXPECT_EQ(steps(), "uu.");

  ASSERT_EQ(folders().size(), 1U);
  fs::resize_file(folders()[0] / "prelude.hpp.gch", 100000);
  expect_to_compile(5);
  EXPECT_EQ(steps(), "u.");
  std::ofstream(folders()[0] / "kukri/layout/volta.hpp") << "#error";
  expect_to_compile(6);
  EXPECT_EQ(steps(), "pu");
}

TEST_F(PrecompiledHeaders, OfOtherBuildsMakeRoomByAge) {
  for (int age = 1; age <= 5; ++age) {
    const fs::path other = folder / (std::to_string(age) + ".precompiled");
    fs::create_directory(other);
    fs::last_write_time(other, fs::file_time_type::clock::now() - std::chrono::hours(age));
  }
  expect_to_compile(1);
  EXPECT_EQ(folders().size(), 4U);
  EXPECT_TRUE(fs::exists(folder / "3.precompiled"));
}

TEST_F(PrecompiledHeaders, AreDoneWithoutIfTheCacheCannotBeWritten) {
  cache.set((folder / "cxx" / "cache").c_str());
  expect_to_compile(1);
  EXPECT_EQ(steps(), ".");
}

TEST_F(PrecompiledHeaders, ServeClangToo) {
  if (std::string version; !runtime::run_process({"clang++-22", "--version"}, version).ok())
    GTEST_SKIP() << "no clang++-22";
  real = "clang++-22 ";
  install("clang");
  expect_to_compile(1);
  expect_to_compile(2);
  EXPECT_EQ(steps(), "puu");
}

#endif

}  // namespace
}  // namespace kukri::test
