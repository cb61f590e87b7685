// Tuning files, and what kukri::matmul makes of them.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "fake_platform.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::test {
namespace {

namespace fs = std::filesystem;
using gemm::Config;
using runtime::TuningTable;
using ::testing::HasSubstr;

// Every release must read this text. Add a sample for a new version, and leave this one as it is.
constexpr const char* kVersion1 = R"({"version":1,"entries":[
{"gpu":{"capability":90,"sms":132},"problem":{"m":300,"n":400,"k":512,"batch":1,"a":"bf16:row","b":"bf16:column","d":"bf16:row"},"config":{"tile":[64,24,32],"cluster":[1,2,1],"stages":3,"schedule":"pingpong","swap":true,"backend":"hopper","slices":1},"microseconds":4.25},
{"gpu":{"capability":90,"sms":132},"problem":{"m":5,"n":6,"k":7000,"batch":8,"a":"f16:column","b":"f16:row","c":"f32:column","d":"f32:row"},"config":{"tile":[128,8,64],"cluster":[1,1,1],"stages":0,"schedule":"cooperative","swap":false,"backend":"hopper","slices":0,"unaligned":true},"microseconds":12.0}
]}
)";

constexpr Config kTuned{{64, 24, 32}, {1, 2, 1}, 3, gemm::Schedule::pingpong, true};

class Tuning : public FakePlatformTest {
 protected:
  [[nodiscard]] fs::path file() const { return folder / "tuning.json"; }
  void write(const std::string& text) const { std::ofstream(file(), std::ios::binary) << text; }
  [[nodiscard]] std::string text() const {
    std::ostringstream all;
    all << std::ifstream(file(), std::ios::binary).rdbuf();
    return all.str();
  }
  static std::string sample_with(const std::string& from, const std::string& to) {
    std::string sample = kVersion1;
    return sample.replace(sample.find(from), from.size(), to);
  }

  [[nodiscard]] TuningTable read() const {
    TuningTable table;
    EXPECT_OK(runtime::read_tuning_file(file(), table));
    return table;
  }
  [[nodiscard]] static Status merge(const fs::path& path, const gemm::detail::Problem& problem, const Config& config) {
    TuningTable table{{runtime::tuning_key(problem, {}), {config, 1}}};
    return runtime::merge_into_tuning_file(path, table);
  }

  /// Whether the file's `config` is what the problem gets, where the planner would choose another.
  static bool uses(const Config& config, const gemm::detail::Problem& problem, const DeviceInfo& device = {}) {
    Config planned;
    Config found;
    EXPECT_OK(runtime::choose_config(problem, device, planned));
    EXPECT_OK(runtime::find_config(problem, device, found));
    EXPECT_NE(planned, config);
    EXPECT_THAT(found, ::testing::AnyOf(planned, config));
    return found == config;
  }
};

TEST_F(Tuning, AnEntryWithNoRoomForWideSumsIsKeptAndPassedOver) {
  auto* const bytes = reinterpret_cast<uint8_t*>(nowhere(1));
  gemm::detail::Problem deep = linear(512, 512, 65536);
  deep.a = row_major(bytes, 512, 65536);
  deep.b = deep.a.transposed();
  deep.d.type = DataType::f32;
  const Config wide{.tile = {128, 256, 128}};
  ASSERT_OK(merge(file(), deep, wide));
  EXPECT_EQ(read().size(), 1U);
  ASSERT_OK(load_tuning(file().c_str()));
  EXPECT_FALSE(uses(wide, deep));
}

TEST_F(Tuning, Version1IsReadHoweverItIsSaved) {
  using enum DataType;
  constexpr Order kRow = Order::row_major;
  constexpr Order kColumn = Order::column_major;
  const TuningTable expected{
      {{90, 132, 300, 400, 512, 1, {bf16, kRow}, {bf16, kColumn}, {}, {bf16, kRow}}, {kTuned, 4.25}},
      {{90, 132, 5, 6, 7000, 8, {f16, kColumn}, {f16, kRow}, {{f32, kColumn}}, {f32, kRow}},
       {{.tile = {128, 8, 64}, .slices = gemm::kStreamK, .unaligned = true}, 12}}};
  std::string windows = "\xef\xbb\xbf";
  for (const char letter : std::string(kVersion1)) windows += letter == '\n' ? "\r\n\t" : std::string(1, letter);
  for (const std::string& saved :
       {std::string(kVersion1), windows, sample_with(R"("m":300,"n":400)", R"("n" : 4e2, "m" : 300.0)")}) {
    write(saved);
    EXPECT_EQ(read(), expected) << saved;
    TuningTable nothing;
    ASSERT_OK(runtime::merge_into_tuning_file(file(), nothing));
    EXPECT_EQ(read(), expected) << text();
  }
}

TEST_F(Tuning, MistakesNameTheFileTheEntryAndTheCauseAndAreNeverOverwritten) {
  const std::string sample = kVersion1;
  const size_t first = sample.find('\n');
  const auto repeated = [](const char* piece, int count) {
    std::string all;
    for (int i = 0; i < count; ++i) all += piece;
    return all;
  };
  std::string many_fields = "{";
  for (int i = 0; i < 200000; ++i) many_fields += '"' + std::to_string(i) + "\":0,";
  const std::pair<std::string, const char*> table[] = {
      {sample.substr(0, 100), "not JSON in UTF-8: parse error at line 2"},
      {"[]", "the file is a list of 0: it must be an object"},
      {"{}", R"(the file lacks "version")"},
      {R"({"version":2,"other":0})", "it has version 2"},
      {R"({"version":1,"entries":{}})", R"("entries" is an object: it must be a list)"},
      {sample_with("7000", "2147483648"), R"(entry 2: "k" is 2147483648: it must be a whole number)"},
      {sample_with("300", R"("300")"), R"(entry 1: "m" is "300")"},
      {sample_with("400", "400.5"), R"(entry 1: "n" is 400.5)"},
      {sample_with("f16:column\",\"b", "half\",\"b"), R"(entry 2: "a" is "half")"},
      {sample_with("\"slices\":0", "\"slice\":0"), R"(entry 2: "config" has the unknown field "slice")"},
      {sample_with("\"stages\":3,", ""), R"(entry 1: "config" lacks "stages")"},
      {sample_with("[64,24,32]", "[64,24]"), R"(entry 1: "tile" is a list of 2)"},
      {sample_with("true", "1"), R"(entry 1: "swap" is 1)"},
      {sample_with("pingpong", "both"), "one of cooperative, pingpong"},
      {sample_with("[64,24,32]", "[64,100,32]"), "entry 1: Config::tile.n must be"},
      {sample_with("90", "80"), "entry 1: the kernel needs an sm_90a GPU"},
      {sample_with("\"batch\":8", R"("batch":8,"activation":"tanh")"), "one of none, relu, gelu"},
      {sample_with("\"batch\":8", R"("batch":8,"block_scales":1)"), R"("block_scales" is 1)"},
      {sample_with("\"slices\":0", R"("slices":0,"precision":"f16_sums")"), R"(f16_sums, but "problem" asks for full)"},
      {sample_with("\"n\":400", R"("n":400,"n":8)"), R"(an object has the field "n" twice)"},
      {R"({"entries":)" + repeated("[", 100000) + repeated("]", 100000) + R"(,"version":1})", "limit of 16 levels"},
      {many_fields + "\"version\":1}", "limit of 64 fields"},
      {R"({"version":1,"entries":[)" + repeated("{},", 100000) + "{}]}", "limit of 100000 entries"},
      {sample_with("4.25", "-1"), R"(entry 1: "microseconds" is -1)"},
      {sample.substr(0, sample.find('\n', first + 1)) + sample.substr(first), "entry 2: an earlier entry has the same"},
  };
  for (const auto& [saved, cause] : table) {
    write(saved);
    for (const Status& status : {load_tuning(file().c_str()), merge(file(), linear(8, 8, 8), {})}) {
      EXPECT_TRUE(refused(status, StatusCode::invalid_argument, cause));
      EXPECT_THAT(status.message(), HasSubstr(file().string()));
    }
    EXPECT_EQ(text(), saved);
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1) << "no draft is left";
  EXPECT_TRUE(refused(load_tuning(folder.c_str()), StatusCode::invalid_argument, "Is a directory"));
  EXPECT_TRUE(refused(merge(folder, linear(8, 8, 8), {}), StatusCode::invalid_argument, "not a plain file"));
  EXPECT_TRUE(refused(merge(folder / "no" / "t", linear(8, 8, 8), {}), StatusCode::invalid_argument, "cannot write"));
}

TEST_F(Tuning, NoFileIsReadOrWrittenPastTheLimits) {
  write(kVersion1);
  TuningTable table;
  for (runtime::TuningKey key = runtime::tuning_key(linear(1, 8, 8), {}); key.m < 100000; ++key.m) table[key] = {};
  EXPECT_TRUE(refused(runtime::merge_into_tuning_file(file(), table), StatusCode::invalid_argument,
                      "it would have 100001 entries, and the limit is 100000"));
  EXPECT_EQ(text(), kVersion1);

  constexpr size_t kSize = (64 << 20) + 1;
  fs::resize_file(file(), kSize);
  EXPECT_TRUE(refused(merge(file(), linear(8, 8, 8), {}), StatusCode::invalid_argument, "the limit of 64 MiB"));
  EXPECT_EQ(fs::file_size(file()), kSize);
}

TEST_F(Tuning, MatmulFollowsTheFileInForce) {
  const auto runs_tuned = [] {
    EXPECT_OK(run(linear(300, 400, 512)));
    return fake.last_source.load()->find("{64, 24, 32}") != std::string::npos;
  };
  write(kVersion1);
  EXPECT_FALSE(runs_tuned());
  std::jthread([&] { EXPECT_OK(load_tuning(file().c_str())); }).join();
  EXPECT_TRUE(runs_tuned());
  EXPECT_FALSE(load_tuning((folder / "missing").c_str()).ok());
  EXPECT_TRUE(runs_tuned());
  ASSERT_OK(load_tuning(nullptr));
  EXPECT_FALSE(runs_tuned());
}

TEST_F(Tuning, ABadFileInTheEnvironmentFailsEveryCallUntilItIsMended) {
  tuning_variable.set(file().c_str());
  const gemm::detail::Problem problem = linear(300, 400, 512);
  EXPECT_TRUE(refused(run(problem), StatusCode::invalid_argument, "KUKRI_TUNING_FILE: tuning file"));
  EXPECT_TRUE(refused(run(problem), StatusCode::invalid_argument, "No such file"));
  write("");
  EXPECT_TRUE(refused(run(problem), StatusCode::invalid_argument, "not JSON"));
  EXPECT_EQ(fake.launches, 0);
  write(kVersion1);
  EXPECT_TRUE(uses(kTuned, problem));
}

TEST_F(Tuning, AnEntryServesOnlyItsGpuProblemAndOptions) {
  const auto f16 = [](int m, const Options& options = {}) {
    gemm::detail::Problem problem = linear(m, 400, 512, options);
    problem.a.type = problem.b.type = DataType::f16;
    return problem;
  };
  constexpr Config kSplit{.tile = {64, 24, 32}, .cluster = {1, 1, 2}};
  constexpr Config kHalf2{.tile = {64, 256, 32}, .backend = gemm::Backend::half2};
  const Config invariant = runtime::candidate_configs(f16(302, {.batch_invariant = true}), {}).back();
  ASSERT_OK(merge(file(), f16(300), kSplit));
  ASSERT_OK(merge(file(), f16(301, {.precision = Precision::f16_sums}), kHalf2));
  ASSERT_OK(merge(file(), f16(302), invariant));
  ASSERT_OK(load_tuning(file().c_str()));

  EXPECT_TRUE(uses(kSplit, f16(300, {.alpha = 2, .max_sms = 132})));
  EXPECT_FALSE(uses(kSplit, f16(299)));
  EXPECT_FALSE(uses(kSplit, linear(300, 400, 512)));
  EXPECT_FALSE(uses(kSplit, f16(300, {.beta = 1, .c = f16(300).d})));
  EXPECT_FALSE(uses(kSplit, f16(300), {.sm_count = 114}));
  EXPECT_FALSE(runtime::find_tuned(read(), f16(300), {.shared_bytes = 64 << 10}));
  EXPECT_FALSE(uses(kSplit, f16(300, {.max_sms = 131})));
  EXPECT_FALSE(uses(kSplit, f16(300, {.precision = Precision::f16_sums})));
  EXPECT_FALSE(uses(kSplit, f16(300, {.batch_invariant = true})));
  EXPECT_TRUE(uses(invariant, f16(302, {.batch_invariant = true})));
  EXPECT_FALSE(uses(kHalf2, f16(301)));
  EXPECT_TRUE(uses(kHalf2, f16(301, {.precision = Precision::f16_sums})));
}

TEST_F(Tuning, WhatChangesTheBestKernelHasAnEntryOfItsOwn) {
  const gemm::detail::Problem plain = linear(300, 400, 512);
  const Scale blocks{plain.a, 1, 128};
  const Scale rows{plain.a};
  const auto key = [](const Options& options) { return runtime::tuning_key(linear(300, 400, 512, options), {}); };
  TuningTable table;
  for (const Options& options : {Options{}, Options{.scale_a = blocks}, Options{.pre_activation = plain.d},
                                 Options{.activation = Activation::relu}, Options{.precision = Precision::tf32},
                                 Options{.groups = {Grouping::rows}}, Options{.packing = {.format = {4}}}}) {
    EXPECT_TRUE(table.try_emplace(key(options)).second);
  }
  EXPECT_EQ(key({.scale_a = rows, .bias = plain.d}), key({}));
}

TEST_F(Tuning, EntriesForOtherTypesAndEpiloguesAreReadBack) {
  using enum DataType;
  constexpr Order kColumn = Order::column_major;
  const TuningTable saved{
      {{90, 132, 64, 256, 256, 1, {f32}, {f32}, {}, {f32}, Precision::tf32, false, Activation::gelu, true},
       {{.tile = {128, 128, 32}, .precision = Precision::tf32}, 1}},
      {{90, 132, 64, 256, 256, 1, {e4m3}, {e4m3, kColumn}, {}, {bf16}, Precision::full, true, Activation::swiglu},
       {{.tile = {128, 64, 128}}, 2}},
      {{90, 132, 64, 256, 256, 8, {bf16}, {u8}, {}, {bf16}, Precision::full, false, {}, false, 4, Grouping::rows},
       {{.tile = {128, 16, 256}, .swap = true}, 3}}};
  TuningTable table = saved;
  ASSERT_OK(runtime::merge_into_tuning_file(file(), table));
  EXPECT_EQ(read(), saved);
}

TEST_F(Tuning, MergingReplacesOneEntryAndKeepsTheRestWithTheLinkAndTheMode) {
  write(kVersion1);
  fs::permissions(file(), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(file(), folder / "link");
  TuningTable expected = read();
  expected.at(runtime::tuning_key(linear(300, 400, 512), {})) = {{}, 1};
  ASSERT_OK(merge(folder / "link", linear(300, 400, 512), {}));
  EXPECT_EQ(read(), expected);
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(fs::status(file()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Tuning, ConcurrentMergesLoseNothingAndReadersSeeWholeFiles) {
  constexpr int kWriters = 4;
  constexpr int kEach = 10;
  {
    std::vector<std::jthread> writers;
    for (int writer = 1; writer <= kWriters; ++writer) {
      writers.emplace_back([&, writer] {
        for (int m = 1; m <= kEach; ++m) {
          EXPECT_OK(merge(file(), linear(m, 8 * writer, 8), {}));
          EXPECT_GE(std::ssize(read()), m);
        }
      });
    }
  }
  EXPECT_EQ(std::ssize(read()), kWriters * kEach);
}

}  // namespace
}  // namespace kukri::test
