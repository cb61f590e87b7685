// The command line and the case file.
#include "cli/args/kernel_flags.hpp"
#include "cli/ops/gemm/operands.hpp"
#include "command.hpp"

namespace kukri::cli {
namespace {

using gemm::Config;

std::vector<Config> forced_by(const Words& flags) { return read_config_flags(profile_flags(flags)).configs; }

TEST(Flags, DefaultToOneLinearLayerByMatmul) {
  EXPECT_THAT(labels(cases_of({})), ElementsAre("4096x4096x4096 bf16 rc"));
  EXPECT_FALSE(planned({}).measurements.at(0).forced);
  EXPECT_EQ(read_rounds(profile_flags({})), 15);
}

TEST(Flags, TheEmulatorIsChosenByFlagOrVariableAndGetsSmallSizes) {
  EXPECT_THAT(labels(read_cases(profile_flags({"--n=8"}), all_benchmarks(), true)), ElementsAre("256x8x256 bf16 rc"));
  const test::ScopedVariable variable("KUKRI_DEVICE", nullptr);
  EXPECT_EQ(read_device(profile_flags({"--device=emu"})), runtime::DeviceKind::emulator);
  variable.set("emu");
  EXPECT_EQ(read_device(profile_flags({})), runtime::DeviceKind::emulator);
  EXPECT_EQ(read_device(profile_flags({"--device=gpu"})), runtime::DeviceKind::gpu);
  variable.set("cpu");
  EXPECT_THAT(run_tool({"profile"}), HasSubstr("KUKRI_DEVICE: 'cpu' is not a device"));
}

TEST(Flags, ListsAndRangesGiveTheCrossProduct) {
  EXPECT_THAT(labels(cases_of({"--operation=Gemm", "--m=1,8:20:8", "--n", "3:4", "--k=5"})),
              ElementsAre("1x3x5 bf16 rc", "1x4x5 bf16 rc", "8x3x5 bf16 rc", "8x4x5 bf16 rc", "16x3x5 bf16 rc",
                          "16x4x5 bf16 rc"));
  EXPECT_EQ(cases_of({"--m=2147483646:2147483647:2147483647"}).size(), 1U);
}

TEST(Flags, OperandsFollowEachOtherUnlessGiven) {
  const std::pair<Words, std::string> table[] = {
      {{"--A=f16"}, "f16 rc"},
      {{"--A=F16:n", "--B=f16:t"}, "f16 cr"},
      {{"--A=bf16:column", "--B=f16:col"}, "bf16*f16 cc"},
      {{"--C=f32:column"}, "bf16 rc D=f32:column"},
      {{"--D=f32", "--beta=1"}, "bf16 rc beta=1 D=f32:row"},
      {{"--C=f32", "--D=bf16:c", "--beta=-0.5"}, "bf16 rc beta=-0.5 C=f32:column D=bf16:column"},
      {{"--weights=int4", "--groups=8"}, "bf16 rc groups=8 int4"},
      {{"--weights=int8", "--group_size=0", "--zero_points"}, "bf16 rc int8 group_size=0 zero_points"},
      {{"--weights=nvfp4"}, "bf16 rc nvfp4"},
      {{"--weights=nf4", "--group_size=128"}, "bf16 rc nf4 group_size=128"},
      {{"--weights=none", "--group_size=32,64"}, "bf16 rc"},
      {{"--alpha=2", "--batch_count=3"}, "bf16 rc batch=3 alpha=2"},
      {{"--A=f32", "--precision=tf32"}, "tf32 rc"},
      {{"--A=e4m3", "--B=e5m2", "--precision=fast_sums", "--scales=none"}, "e4m3*e5m2 rc fast_sums scales=none"},
      {{"--epilogue=gelu_tanh_bias", "--peer=plain"}, "bf16 rc bias_gelu_tanh vs plain"},
      {{"--epilogue=residual_geglu_erf", "--beta=2"}, "bf16 rc beta=2 residual_geglu"},
  };
  for (const auto& [words, text] : table) EXPECT_THAT(labels(cases_of(words)), ElementsAre("4096x4096x4096 " + text));
}

TEST(Flags, TypesScalesAndEpiloguesCrossAndSetTheDefaults) {
  Words found;
  for (const Words& words : {Words{"--A=e4m3,u8,c64"}, Words{"--A=s8", "--scales=none,row"}}) {
    for (const auto& each : cases_of(words))
      found.push_back(each->cell("B") + " " + each->cell("scales") + " " + each->cell("D"));
  }
  EXPECT_THAT(found, ElementsAre("e4m3:column tensor bf16:row", "u8:column none s32:row", "c64:column none c64:row",
                                 "s8:column none s32:row", "s8:column row f32:row"));

  EXPECT_EQ(parse_epilogue("bias_gelu_tanh"), (Epilogue{.bias = true, .activation = Activation::gelu_tanh}));
  EXPECT_EQ(parse_epilogue("gelu"), Epilogue{.activation = Activation::gelu});
  EXPECT_EQ(shape_of<GemmShape>({"--epilogue=bias_residual"}).beta, 1);
}

TEST(Flags, ForceAndSweepConfigurations) {
  EXPECT_THAT(forced_by({"--cta_n=64,256", "--cluster_m=2", "--swap"}),
              ElementsAre(Config{.tile = {128, 64, 64}, .cluster = {2, 1}, .swap = true},
                          Config{.tile = {128, 256, 64}, .cluster = {2, 1}, .swap = true}));
  EXPECT_EQ(forced_by({"--swap=0,1", "--schedule=cooperative,pingpong", "--stages=0:2"}).size(), 12U);
  EXPECT_THAT(forced_by({"--config={}", "--config", "{.tile = {64, 8, 64}, .stages = 3}"}),
              ElementsAre(Config{}, Config{.tile = {64, 8, 64}, .stages = 3}));
  EXPECT_THAT(forced_by({"--config={.stages = 2},{.stages = 3}\n{.precision = tf32}"}),
              ElementsAre(Config{.stages = 2}, Config{.stages = 3}, Config{.precision = Precision::tf32}));
  EXPECT_THAT(forced_by({"--unaligned=0,1", "--config={.stages = 3, .unaligned = true}"}),
              ElementsAre(Config{}, Config{.unaligned = true}, Config{.stages = 3, .unaligned = true}));
  EXPECT_EQ(read_sweep(profile_flags({"--sweep=5"})), 5);
  EXPECT_GT(read_sweep(profile_flags({"--sweep", "--m=8"})), 1000);
}

TEST(Flags, MistakesNameTheFlagAndTheCause) {
  const std::pair<Words, const char*> table[] = {
      {{"--m=0"}, "--m: '0' is not a whole number from 1"},
      {{"--n=2147483648"}, "--n: '2147483648'"},
      {{"--k=8,,9"}, "--k: ''"},
      {{"--k=9:8"}, "ends before it starts"},
      {{"--k=1:8:0"}, "--k: '0'"},
      {{"--k=1:2000000000"}, "more than 100000 values"},
      {{"--m=1:1000", "--n=1:1000"}, "more than 100000 combinations"},
      {{"--m=1", "--m=2"}, "--m"},
      {{"--A=bf17:row"}, "--A: 'bf17' is not one of the types f16, bf16"},
      {{"--B=f16:diagonal"}, "--B: 'diagonal' is not an order"},
      {{"--precision=f64"}, "--precision: 'f64' is not one of full, f16_sums, tf32"},
      {{"--scales=column"}, "--scales: 'column' is not one of none, tensor, row, block"},
      {{"--epilogue=bias_relu_silu"}, "at most one activation joined by _: 'relu_silu' is not one of"},
      {{"--epilogue=bias_"}, "'' is not one of the activations"},
      {{"--weights=int3"}, "--weights: 'int3' is not one of none, int4, int8, fp8, mxfp4, nvfp4, nf4"},
      {{"--weights=int4", "--group_size=48"}, "--group_size: '48' is not one of 16, 32, 64, 128, 0"},
      {{"--zero_points"}, "requires --weights"},
      {{"--groups=-1"}, "--groups: '-1'"},
      {{"--alpha=nan"}, "--alpha: 'nan'"},
      {{"--operation=conv4d"}, "'conv4d' is not one of gemm, conv1d, conv2d, conv3d"},
      {{"--sweep=0"}, "--sweep: '0'"},
      {{"--rounds=1001"}, "--rounds: 1001 is more than 1000"},
      {{"--device=cpu"}, "--device: 'cpu' is not a device"},
      {{"--device=emu", "--rounds=3"}, "--rounds: the emulator times nothing"},
      {{"--suite=large"}, "--cases"},
      {{"--cases=missing.csv"}, "cannot read missing.csv"},
      {{"--cases=missing.csv", "--m=1"}, "excludes"},
      {{"--output=a.csv"}, "excludes"},
      {{"--append", "--overwrite"}, "--output"},
      {{"--config={.tiles = {1}}"}, "not .tiles"},
      {{"--config={.tile = {1, 2, 3, 4}}"}, "expected .m, .n or .k"},
      {{"--config={.stages = 2"}, "expected '}' at the end"},
      {{"--config={2}"}, "expected .tile, .cluster"},
      {{"--cta_m=0"}, "--cta_m: '0' is not a whole number from 1"},
      {{"--config={} x"}, "unexpected 'x'"},
  };
  for (const auto& [words, message] : table) EXPECT_THAT(dry_run(words), HasSubstr(message));
}

TEST(ConfigText, EveryFieldHasAFlag) {
  const Config wanted{{64, 8, 32},    {2, 3, 4},       5,   gemm::Schedule::pingpong, true, gemm::Backend::volta,
                      gemm::kStreamK, Precision::full, true};
  EXPECT_THAT(
      forced_by({"--cta_m=64", "--cta_n=8", "--cta_k=32", "--cluster_m=2", "--cluster_n=3", "--cluster_k=4",
                 "--stages=5", "--schedule=pingpong", "--swap", "--backend=volta", "--slices=0", "--unaligned"}),
      ElementsAre(wanted));
  EXPECT_THAT(parse_configs(runtime::initializer(wanted) + "{.precision = f32}"), ElementsAre(wanted, Config{}));
}

TEST(ConfigText, ReadsWhatTheToolPrints) {
  for (const Config& config :
       {Config{}, Config{.precision = Precision::f32x3}, Config{.tile = {64, 8, 256}, .cluster = {1, 2}},
        Config{{256, 96, 32}, {2, 1, 4}, 5, gemm::Schedule::pingpong, true}}) {
    EXPECT_EQ(parse_configs(runtime::initializer(config)).at(0), config) << runtime::initializer(config);
  }
  EXPECT_EQ(parse_configs(" {.cluster={.n=2},} ").at(0), Config{.cluster = {.n = 2}});
}

TEST(CaseFile, ReadsTheSameCaseHoweverItIsSaved) {
  const Operand column{DataType::f16, Order::column_major};
  const Operand row{DataType::f16, Order::row_major};
  const GemmShape expected{.m = 1, .n = 2, .k = 3, .batch_count = 4, .a = column, .b = row, .c = row, .d = row};
  for (const char* text : {
           "suite,m,n,k,batch,layout,dtype,epilogue\nbig,1,2,3,4,cr,f16,none\n",
           "\xef\xbb\xbfSuite,M,N,K,Batch,Layout,DType\r\nBig,1,2,3,4,CR,F16",
           "\n,,\ndtype, layout ,batch,k,n,m,suite,,\r\r \"f16\" ,cr,\"4\",3 ,\t2,1,\"big\",,\n,,,\n",
           "suite;m;n;k;batch;layout;dtype\nbig;1,0;\"2\";3.00;4e0;cr;f16\n",
           "\n\t\t\nsuite\tscales\tm\tn\tk\tbatch\tlayout\tdtype\nbig\t\t1.0\t2\t3\t4\t\"cr\"\tf16\n",
           "sep=;\n\"A; B\";\n\nsuite;m;n;k;batch;layout;dtype;Group Size;Notes\nbig;1;2;3;4;cr;f16;128.0;a, b",
       }) {
    EXPECT_THAT(parse_shapes<GemmShape>(text), ElementsAre(expected)) << text;
    EXPECT_EQ(parse_cases(text).at(0)->cell("suite"), "big");
  }
}

TEST(CaseFile, MistakesNameTheLineAndTheCause) {
  const std::pair<std::string, const char*> table[] = {
      {"", "there are no cases"},
      {"m,n,k\n", "there are no cases"},
      {"m,n\n1,2", "line 1: the header lacks column 'k'"},
      {"m,n,k,m", "column 'm' twice"},
      {"m|n|k\n1|2|3", "separated by commas, semicolons or tabs: 'm|n|k'"},
      {"m;n;k\n1;4.000;3", "line 2: column 'n': '4.000' is not a whole number"},
      {"m,n,k\n1,4096.5,3", "'4096.5' is not a whole number"},
      {"m,n,k\n1,2,3" + std::string(250000, '\n'), "it has 250001 lines, and the limit is 250000"},
      {"m,n,k\n1,2,3" + std::string(20000, ','), "line 2: it has more than the limit of 16384 fields"},
      {"m,n,k,alpha\n1,2,3,4", "'alpha' is not one of"},
      {"m,n,k\n\n1,2", "line 3: column 'k' has no value"},
      {"m,n,k\n1,2,3,4", "line 2: field 4, '4', has no name"},
      {"m,n,k\n1,\"2,048\",3", "line 2: column 'n': '2,048' is not a whole number"},
      {"suite,m,n,k\n\"a\nb\",1,2,3\nc,1,2,x", "line 4: column 'k'"},
      {"m,n,k,layout\n1,2,3,nt", "'nt' is not one of rc, rr, cr, cc"},
      {"m,n,k,dtype\n1,2,3,half", "column 'dtype': 'half'"},
      {"m,n,k,precision,dtype\n1,2,3,full,tf32", "'dtype' and 'precision' disagree"},
      {"m,n,k,group_size\n1,2,3,64", "need packed weights in column 'weights'"},
      {"m,n,k,peer\n1,2,3,best", "'best' is not one of cublaslt, plain"},
      {"m,n,k\n\"1,2,3", "line 2: a quote is never closed"},
      {"m,n,k\n\"1\"0,2,3", "line 2: a closing quote"},
      {std::string("\xff\xfem\0", 4), "UTF-8"},
  };
  for (const auto& [text, message] : table) EXPECT_THAT(refusal(parse_cases, text), HasSubstr(message));
}

TEST(CaseFile, ConvolutionsAndRoutinesTakeASpreadsheetsNumbersToo) {
  EXPECT_EQ(contents(parse_cases("images;channels;size;filters;filter size\n2.0;64;56.0;8;3x1")),
            contents(parse_cases("images,channels,size,filters,filter_size\n2,64,56,8,3x1")));
  EXPECT_EQ(contents(parse_cases("operation;n;alpha\ntrsm;4096,0;-0,125")),
            contents(parse_cases("operation,n,alpha\ntrsm,4096,-0.125")));
}

TEST(CaseFile, OneWithoutAnEndIsRefusedAtTheLimit) {
  EXPECT_EQ(refusal(cases_of, Words{"--cases=/dev/zero"}),
            "cannot read /dev/zero: it is larger than the limit of 16 MiB");
}

TEST(CaseFile, SelectsSuitesThatExist) {
  std::set<std::string> found;
  for (const auto& subject : cases_of({bench_cases("gemm.csv"), "--suite=medium,large"}))
    found.insert(subject->cell("suite"));
  EXPECT_THAT(found, ElementsAre("large", "medium"));
  EXPECT_THAT(refusal(cases_of, Words{bench_cases("gemm.csv"), "--suite=large,d"}),
              ContainsRegex("^--suite: 'd' is not one of .*large"));
}

TEST(CaseFile, SaysWhatTheFlagsSay) {
  const std::pair<const char*, Words> table[] = {
      {"f32x3,none,,,,", {"--A=f32", "--precision=f32x3"}},
      {"s8,none,,,,", {"--A=s8", "--D=s32"}},
      {"e4m3,swiglu,,,,plain", {"--A=e4m3", "--D=bf16", "--scales=tensor", "--epilogue=swiglu", "--peer=plain"}},
      {"e5m2*e4m3,none,row,fast_sums,f32,",
       {"--A=e5m2", "--B=e4m3", "--scales=row", "--precision=fast_sums", "--D=f32"}},
  };
  for (const auto& [row, words] : table) {
    EXPECT_EQ(
        contents(parse_cases(std::string("m,n,k,dtype,epilogue,scales,precision,output,peer\n4096,4096,4096,") + row)),
        contents(cases_of(words)))
        << row;
  }
  EXPECT_EQ(contents(parse_cases("m,n,k,groups,weights,group_size,zero_points\n4096,4096,4096,3,int8,32,true")),
            contents(cases_of({"--groups=3", "--weights=int8", "--group_size=32", "--zero_points"})));
}

}  // namespace
}  // namespace kukri::cli
