// Tuning files, and what kukri::matmul makes of them. The other operations' folders test what they do.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "runtime/ops/conv/convolve.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"
#include "runtime/ops/solver/solver.hpp"
#include "support/fake_platform.hpp"

namespace kukri::test {
namespace {

namespace fs = std::filesystem;
using gemm::Config;
using runtime::TuningTable;
using ::testing::HasSubstr;

// Every release must read these texts. Add a sample for a new version, and leave the others as they are.
constexpr const char* kVersion1 = R"({"version":1,"entries":[
{"gpu":{"capability":90,"sms":132},"problem":{"m":300,"n":400,"k":512,"batch":1,"a":"bf16:row","b":"bf16:column","d":"bf16:row"},"config":{"tile":[64,24,32],"cluster":[1,2,1],"stages":3,"schedule":"pingpong","swap":true,"backend":"hopper","slices":1},"microseconds":4.25},
{"gpu":{"capability":90,"sms":132},"problem":{"m":5,"n":6,"k":7000,"batch":8,"a":"f16:column","b":"f16:row","c":"f32:column","d":"f32:row"},"config":{"tile":[128,8,64],"cluster":[1,1,1],"stages":0,"schedule":"cooperative","swap":false,"backend":"hopper","slices":0,"unaligned":true},"microseconds":12.0}
]}
)";

constexpr const char* kVersion2 = R"({"version":2,"entries":[
{"operation":"blas","gpu":{"capability":90,"sms":132},"problem":{"routine":"syrk","rows":900,"cols":900,"depth":700,"batch":1,"a":"f16:row","d":"f32:column","triangle":"upper"},"config":{"kernel":{"tile":[128,64,64],"cluster":[1,1,1],"stages":4,"schedule":"cooperative","swap":false,"backend":"hopper","slices":1}},"microseconds":9.5},
{"operation":"blas","gpu":{"capability":90,"sms":132},"problem":{"routine":"trsm","rows":30,"cols":800,"depth":800,"batch":2,"a":"f64:column","d":"f64:column","side":"right"},"config":{},"microseconds":80.0},
{"operation":"convolve","gpu":{"capability":90,"sms":132},"problem":{"pass":"forward","images":8,"channels":64,"filters":128,"size":[0,56,48],"filter_size":[0,3,3],"stride":[0,2,2],"padding":[0,1,1],"padding_after":[0,1,0],"dilation":[0,1,1],"dtype":"bf16","output":"bf16","activation":"relu"},"config":{"algorithm":"implicit","kernel":{"tile":[64,64,64],"cluster":[1,1,1],"stages":0,"schedule":"cooperative","swap":false,"backend":"hopper","slices":3}},"microseconds":21.0},
{"operation":"convolve","gpu":{"capability":90,"sms":132},"problem":{"pass":"weight_gradient","images":2,"channels":96,"filters":96,"size":[0,0,500],"filter_size":[0,0,7],"stride":[0,0,1],"padding":[0,0,3],"padding_after":[0,0,3],"dilation":[0,0,1],"dtype":"f16","output":"f32","groups":96,"channels_first":true},"config":{"algorithm":"direct"},"microseconds":6.0},
{"operation":"matmul","gpu":{"capability":90,"sms":132},"problem":{"m":300,"n":400,"k":512,"batch":1,"a":"bf16:row","b":"bf16:column","d":"bf16:row"},"config":{"tile":[64,24,32],"cluster":[1,2,1],"stages":3,"schedule":"pingpong","swap":true,"backend":"hopper","slices":1},"microseconds":4.25},
{"operation":"solver","gpu":{"capability":90,"sms":132},"problem":{"routine":"lu_factor","rows":3000,"cols":2000,"depth":0,"batch":1,"d":"f32:column","precision":"f32x3"},"config":{"panel":64,"look_ahead":false},"microseconds":2500.0}
]}
)";

constexpr Config kTuned{{64, 24, 32}, {1, 2, 1}, 3, gemm::Schedule::pingpong, true};

template <class Op = runtime::Matmul>
TuningTable::value_type entry(const typename Op::Key& key, const typename Op::Config& config = {}, double time = 0) {
  return runtime::tuning_entry<Op>(key, {}, config, time);
}

runtime::MatmulKey key_of(const gemm::detail::Problem& problem) { return runtime::Matmul::tuning_key(problem).value(); }

/// All that a table holds, in a form that can be compared and printed.
std::vector<std::string> lines_of(const TuningTable& table) {
  std::vector<std::string> lines;
  for (const auto& [name, tuned] : table) {
    std::string& line = lines.emplace_back(name + ": " + std::to_string(tuned.microseconds) + " us with ");
    const auto add = [&]<class T>(const T* config) { line += config != nullptr ? runtime::initializer(*config) : ""; };
    add(std::any_cast<Config>(&tuned.config));
    add(std::any_cast<runtime::ConvConfig>(&tuned.config));
    add(std::any_cast<runtime::BlasConfig>(&tuned.config));
    add(std::any_cast<runtime::SolverConfig>(&tuned.config));
  }
  return lines;
}

class Tuning : public FakePlatformTest {
 protected:
  [[nodiscard]] fs::path file() const { return folder / "tuning.json"; }
  void write(const std::string& text) const { std::ofstream(file(), std::ios::binary) << text; }
  [[nodiscard]] std::string text() const {
    std::ostringstream all;
    all << std::ifstream(file(), std::ios::binary).rdbuf();
    return all.str();
  }
  static std::string sample_with(const std::string& from, const std::string& to, std::string sample = kVersion1) {
    return sample.replace(sample.find(from), from.size(), to);
  }

  [[nodiscard]] TuningTable read() const {
    TuningTable table;
    EXPECT_OK(runtime::read_tuning_file(file(), table));
    return table;
  }
  [[nodiscard]] static Status merge(const fs::path& path, const gemm::detail::Problem& problem, const Config& config) {
    TuningTable table{entry(key_of(problem), config, 1)};
    return runtime::merge_into_tuning_file(path, table);
  }

  /// Whether the file's `config` is what the problem gets, where the planner would choose another.
  static bool uses(const Config& config, const gemm::detail::Problem& problem, const DeviceInfo& device = {}) {
    Config planned;
    Config found;
    EXPECT_OK(runtime::choose_config(problem, device, planned));
    EXPECT_OK(runtime::choose<runtime::Matmul>(problem, device, found));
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
  const TuningTable expected{entry({300, 400, 512, 1, {bf16, kRow}, {bf16, kColumn}, {}, {bf16, kRow}}, kTuned, 4.25),
                             entry({5, 6, 7000, 8, {f16, kColumn}, {f16, kRow}, {{f32, kColumn}}, {f32, kRow}},
                                   {.tile = {128, 8, 64}, .slices = gemm::kStreamK, .unaligned = true}, 12)};
  std::string windows = "\xef\xbb\xbf";
  for (const char letter : std::string(kVersion1)) windows += letter == '\n' ? "\r\n\t" : std::string(1, letter);
  for (const std::string& saved :
       {std::string(kVersion1), windows, sample_with(R"("m":300,"n":400)", R"("n" : 4e2, "m" : 300.0)")}) {
    write(saved);
    EXPECT_EQ(lines_of(read()), lines_of(expected)) << saved;
    TuningTable nothing;
    ASSERT_OK(runtime::merge_into_tuning_file(file(), nothing));
    EXPECT_EQ(lines_of(read()), lines_of(expected)) << text();
  }
}

TEST_F(Tuning, Version2IsReadAndWrittenWithEntriesForEveryOperation) {
  using enum DataType;
  using runtime::ConvAlgorithm;
  constexpr Order kColumn = Order::column_major;
  const TuningTable expected{
      entry<runtime::Blas>({Routine::syrk, 900, 900, 700, 1, {{f16}}, {f32, kColumn}, Side::left, Triangle::upper},
                           {Config{.tile = {128, 64, 64}, .stages = 4}}, 9.5),
      entry<runtime::Blas>({Routine::trsm, 30, 800, 800, 2, {{f64, kColumn}}, {f64, kColumn}, Side::right}, {}, 80),
      entry<runtime::Convolve>({Pass::forward,
                                8,
                                64,
                                128,
                                {0, 56, 48},
                                {0, 3, 3},
                                {0, 2, 2},
                                {0, 1, 1},
                                {0, 1, 0},
                                {0, 1, 1},
                                bf16,
                                bf16,
                                1,
                                false,
                                Precision::full,
                                Activation::relu},
                               {ConvAlgorithm::implicit, {.tile = {64, 64, 64}, .slices = 3}}, 21),
      entry<runtime::Convolve>({Pass::weight_gradient,
                                2,
                                96,
                                96,
                                {0, 0, 500},
                                {0, 0, 7},
                                {0, 0, 1},
                                {0, 0, 3},
                                {0, 0, 3},
                                {0, 0, 1},
                                f16,
                                f32,
                                96,
                                true},
                               {ConvAlgorithm::direct}, 6),
      entry(key_of(linear(300, 400, 512)), kTuned, 4.25),
      entry<runtime::Solver>({.routine = Routine::lu_factor,
                              .rows = 3000,
                              .cols = 2000,
                              .d = {f32, kColumn},
                              .precision = Precision::f32x3},
                             {64, false}, 2500)};
  TuningTable table = expected;
  ASSERT_OK(runtime::merge_into_tuning_file(file(), table));
  EXPECT_EQ(text(), kVersion2);
  write(kVersion2);
  EXPECT_EQ(lines_of(read()), lines_of(expected));
}

TEST_F(Tuning, MistakesNameTheFileTheEntryAndTheCauseAndAreNeverOverwritten) {
  const std::string sample = kVersion1;
  const size_t first = sample.find('\n');
  const auto repeated = [](const char* piece, int count) {
    std::string all;
    for (int i = 0; i < count; ++i) all += piece;
    return all;
  };
  const auto second_with = [](const char* from, const char* to) { return sample_with(from, to, kVersion2); };
  std::string many_fields = "{";
  for (int i = 0; i < 200000; ++i) many_fields += '"' + std::to_string(i) + "\":0,";
  const std::pair<std::string, const char*> table[] = {
      {sample.substr(0, 100), "not JSON in UTF-8: parse error at line 2"},
      {"[]", "the file is a list of 0: it must be an object"},
      {"{}", R"(the file lacks "version")"},
      {R"({"version":3,"other":0})", "it has version 3"},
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
      {second_with(R"("blas")", R"("fft")"),
       R"(entry 1: "operation" is "fft": it must be one of matmul, convolve, blas, solver)"},
      {second_with(R"("operation":"blas",)", ""), R"(entry 1: "problem" has the unknown field "routine")"},
      {second_with("syrk", "cholesky"), "entry 1: cholesky is a solver"},
      {second_with("[128,64,64]", "[128,60,64]"), "entry 1: Config::tile.n must be"},
      {second_with("90", "80"), "entry 1: the kernel needs an sm_90a GPU"},
      {second_with(R"("slices":1)", R"("slices":1,"precision":"f16_sums")"), R"(entry 1: the precision of "config")"},
      {second_with(R"("depth":800,)", ""), R"(entry 2: "problem" lacks "depth")"},
      {second_with("[0,56,48]", "[56,48]"), R"(entry 3: "size" is a list of 2)"},
      {second_with("[64,64,64]", "[64,60,64]"), "entry 3: Config::tile.n must be"},
      {second_with(R"("dtype":"bf16")", R"("dtype":"f64")"), "entry 3: "},
      {second_with("direct", "winograd"), "one of implicit, plain, direct, halo"},
      {second_with(R"("algorithm":"direct")", ""), R"(entry 4: "config" lacks "algorithm")"},
      {second_with("lu_factor", "trsm"), "entry 6: trsm is of BLAS"},
      {second_with(R"("panel":64)", R"("panel":48)"), "entry 6: panel is 48: it must be a multiple of 32"},
      {second_with(R"("panel":64)", R"("panel":0)"), "entry 6: panel is 0"},
      {second_with(R"("panel":64)", R"("panel":4096)"), "entry 6: panel is 4096"},
      {second_with(R"(,"look_ahead":false)", ""), R"(entry 6: "config" lacks "look_ahead")"},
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
  for (runtime::MatmulKey key = key_of(linear(1, 8, 8)); key.m < 100000; ++key.m) table.insert(entry(key));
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
  EXPECT_FALSE(runtime::find_tuned<runtime::Matmul>(read(), f16(300), {.shared_bytes = 64 << 10}));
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
  const auto key = [](const Options& options) { return entry(key_of(linear(300, 400, 512, options))).first; };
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
      entry({64, 256, 256, 1, {f32}, {f32}, {}, {f32}, Precision::tf32, false, Activation::gelu, true},
            {.tile = {128, 128, 32}, .precision = Precision::tf32}, 1),
      entry({64, 256, 256, 1, {e4m3}, {e4m3, kColumn}, {}, {bf16}, Precision::full, true, Activation::swiglu},
            {.tile = {128, 64, 128}}, 2),
      entry({64, 256, 256, 8, {bf16}, {u8}, {}, {bf16}, Precision::full, false, {}, false, 4, Grouping::rows},
            {.tile = {128, 16, 256}, .swap = true}, 3)};
  TuningTable table = saved;
  ASSERT_OK(runtime::merge_into_tuning_file(file(), table));
  EXPECT_EQ(lines_of(read()), lines_of(saved));
}

TEST_F(Tuning, MergingReplacesOneEntryAndKeepsTheRestWithTheLinkAndTheMode) {
  write(kVersion1);
  fs::permissions(file(), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(file(), folder / "link");
  TuningTable expected = read();
  const auto [name, replaced] = entry(key_of(linear(300, 400, 512)), {}, 1);
  expected.at(name) = replaced;
  ASSERT_OK(merge(folder / "link", linear(300, 400, 512), {}));
  EXPECT_EQ(lines_of(read()), lines_of(expected));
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
