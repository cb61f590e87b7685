// Packing on the host.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "gemm/weights/quantized.hpp"
#include "support/device.hpp"

namespace kukri::test {
namespace {

constexpr auto kInvalid = StatusCode::invalid_argument;

std::vector<float> unpacked(const HostWeights& packed) {
  std::vector<float> values(packed.count * packed.rows * packed.cols, NAN);
  const auto to = row_major(values.data(), packed.rows, packed.cols).batched(packed.count, packed.rows * packed.cols);
  EXPECT_OK(unpack_weights(packed.at(packed.bytes.data()), to));
  return values;
}

std::vector<float> weights_of(const Quantized& q) {
  std::vector<float> values;
  for (int64_t i = 0; i < q.count * q.rows * q.cols; ++i) {
    values.push_back(static_cast<float>(q.weight(i / q.cols % q.rows, i % q.cols, i / q.cols / q.rows)));
  }
  return values;
}

/// Words whose field i is `field(row, col, i)`, for all batches' rows.
template <class Field>
std::vector<int32_t> words_of(int64_t rows, int64_t cols, int bits, Field field) {
  std::vector<int32_t> words;
  for (int64_t at = 0; at < rows * cols; ++at) {
    uint32_t word = 0;
    for (int i = 0; i < 32 / bits; ++i) word |= static_cast<uint32_t>(field(at / cols, at % cols, i)) << (bits * i);
    words.push_back(static_cast<int32_t>(word));
  }
  return words;
}

AnyConstView batch_of(const std::vector<int32_t>& words, int64_t count, int64_t cols) {
  const auto rows = static_cast<int64_t>(words.size()) / count / cols;
  return row_major(words.data(), rows, cols).batched(count, rows * cols);
}

/// A GPTQ checkpoint whose row k is row `source[k]` of `q`.
struct Gptq {
  Gptq(const Quantized& q, bool v2, const std::vector<int>& source) {
    const int per_word = 32 / q.format.bits;
    qweight = words_of(q.count * q.rows / per_word, q.cols, q.format.bits, [&](int64_t row, int64_t col, int i) {
      const int64_t k = (row * per_word) + i;
      return q.values[((k - (k % q.rows) + source[k % q.rows]) * q.cols) + col];
    });
    qzeros = words_of(q.count * q.groups, q.cols / per_word, q.format.bits,
                      [&](int64_t row, int64_t col, int i) { return q.zeros[(row * q.cols) + (col * per_word) + i]; });
    // The classic writer takes 1 from all the fields in one subtraction on the word.
    const uint32_t ones = q.format.bits == 4 ? 0x11111111 : 0x01010101;
    for (int32_t& word : qzeros) word = static_cast<int32_t>(word - (v2 ? 0 : ones));
    for (const int k : source) g_idx.push_back(k / q.format.group);
    tensors = {batch_of(qweight, q.count, q.cols), batch_of(qzeros, q.count, q.cols / per_word), q.source().scales,
               per_column(g_idx.data(), q.rows), v2};
  }
  std::vector<int32_t> qweight, qzeros, g_idx;
  GptqWeights tensors;
};

std::vector<int> in_order(int count) {
  std::vector<int> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

TEST(Pack, EveryFormatComesBack) {
  for (const WeightFormat& format : every_weight_format()) {
    const Quantized q(format, 171, 75, 2);
    HostWeights packed;
    ASSERT_OK(pack_weights(q.source(), q.quantization(), packed));
    EXPECT_EQ(packed.format, format);
    EXPECT_TRUE(unpacked(packed) == weights_of(q)) << format.bits << " bits in groups of " << format.group;
  }
}

TEST(Pack, LongGroupsRepeatTheirScales) {
  for (const int group : {256, 0, -1, 300}) {
    const Quantized q({4, group == 256 ? 256 : 300, true}, 300, 9);
    HostWeights packed;
    ASSERT_OK(pack_weights(q.source(), {4, group}, packed));
    EXPECT_EQ(packed.format.group, 128);
    EXPECT_TRUE(unpacked(packed) == weights_of(q)) << group;
  }
}

TEST(Pack, TakesSignedValuesWithAnyStridesAndSharedScales) {
  const int8_t values[] = {-8, 7, 0, 1, 2, -3, 4, -5};
  const half_t scales[] = {__float2half(0.5F), __float2half(2)};
  const int8_t zeros[] = {-8, 1};
  IntegerWeights from{column_major(values, 2, 2).batched(2, 4), per_column(scales, 2)};
  HostWeights packed;
  ASSERT_OK(pack_weights(from, {}, packed));
  EXPECT_THAT(unpacked(packed), ::testing::ElementsAre(-4, 0, 3.5, 2, 1, 8, -1.5, -10));
  from.zero_points = per_column(zeros, 2);
  ASSERT_OK(pack_weights(from, {.bits = 8}, packed));
  EXPECT_THAT(unpacked(packed), ::testing::ElementsAre(0, -2, 7.5, 0, 5, 6, 2.5, -12));
}

TEST(Pack, EmptyWeightsHaveNoBytes) {
  for (const Quantized& q : {Quantized({4}, 0, 5), Quantized({4}, 5, 0), Quantized({4}, 5, 5, 0)}) {
    HostWeights packed;
    ASSERT_OK(pack_weights(q.source(), {}, packed));
    EXPECT_TRUE(packed.bytes.empty());
    EXPECT_TRUE(unpacked(packed).empty());
  }
}

// Stored weights must open in every later release. If this fails, add a version: do not change these numbers.
TEST(Pack, Version1KeepsItsBytes) {
  struct Stored {
    WeightFormat format;
    size_t size;
    std::map<size_t, uint8_t> bytes;  // The others are 0.
  };
  const Stored stored[] = {{{4, 32, true, DataType::f16},
                            40960,
                            {{0, 0x01},
                             {2, 0x30},
                             {2897, 0x05},
                             {4095, 0x70},
                             {4097, 0x3a},
                             {4099, 0x3a},
                             {4405, 0x3a},
                             {4607, 0x3a},
                             {4608, 0x02},
                             {4610, 0x02},
                             {4916, 0x02},
                             {5118, 0x02},
                             {5122, 0x09},
                             {9217, 0x3a},
                             {9728, 0x02},
                             {30800, 0x0b},
                             {34821, 0x3a},
                             {35332, 0x02}}},
                           {{8, 128, false, DataType::bf16},
                            66560,
                            {{0, 0x01},
                             {3, 0x03},
                             {4948, 0x05},
                             {8191, 0x07},
                             {8192, 0x40},
                             {8193, 0x3f},
                             {8194, 0x40},
                             {8195, 0x3f},
                             {8244, 0x40},
                             {8245, 0x3f},
                             {8318, 0x40},
                             {8319, 0x3f},
                             {8322, 0x09},
                             {16512, 0x40},
                             {16513, 0x3f},
                             {50000, 0x0b},
                             {58116, 0x40},
                             {58117, 0x3f}}}};
  // Two matrices of 256 x 128. The groups of these integers have a scale of 0.75, and any zero point is 2.
  const struct {
    int batch, k, col;
    uint8_t q;
  } places[] = {{0, 0, 0, 1}, {0, 1, 8, 3}, {0, 74, 21, 5}, {0, 127, 63, 7}, {0, 129, 0, 9}, {1, 2, 65, 11}};

  for (const auto& [format, size, bytes] : stored) {
    Quantized q(format, 256, 128, 2);
    std::ranges::fill(q.values, 0);
    std::ranges::fill(q.scales, 0);
    if (format.zero_points) std::ranges::fill(q.zeros, 0);
    for (const auto& [batch, k, col, value] : places) {
      const int group = ((((256 * batch) + k) / format.group) * 128) + col;
      q.values[(((256 * batch) + k) * 128) + col] = value;
      q.scales[group] = 0.75F;
      if (format.zero_points) q.zeros[group] = 2;
    }
    HostWeights old{std::vector<uint8_t>(size), 256, 128, 2, format};
    for (const auto& [at, byte] : bytes) old.bytes[at] = byte;
    EXPECT_TRUE(unpacked(old) == weights_of(q));
    HostWeights packed;
    ASSERT_OK(pack_weights(q.source(), q.quantization(), packed));
    EXPECT_TRUE(packed.bytes == old.bytes);
  }
}

// As for version 1. The places are worked out from the manual's formulas.
TEST(Pack, Version2KeepsItsBytes) {
  struct Stored {
    WeightFormat format;
    uint8_t code;
    size_t size;
    std::map<size_t, uint8_t> bytes;  // Those that differ from a matrix of zeros.
  };
  using enum DataType;
  const Stored stored[] = {{{8, 128, false, bf16, Encoding::e4m3}, 0x7e, 8320, {{607, 0x7e}, {8231, 0x3f}}},
                           {{4, 32, false, u8, Encoding::e2m1}, 0xd, 4352, {{599, 0xd0}, {4115, 126}}},
                           {{4, 16, false, e4m3, Encoding::e2m1}, 0xd, 4608, {{599, 0xd0}, {4179, 0x30}}},
                           {{4, 64, false, bf16, Encoding::nf4}, 0xd, 4352, {{599, 0xd7}, {4135, 0x3f}}}};
  constexpr int kRow = 27;
  constexpr int kCol = 25;
  for (const auto& [format, code, size, bytes] : stored) {
    Quantized q(format, 128, 64);
    std::ranges::fill(q.values, format.zero_code());
    std::ranges::fill(q.scales, 0);
    std::ranges::fill(q.scale_bytes, 0);
    HostWeights zeros;
    ASSERT_OK(pack_weights(q.source(), q.quantization(), zeros));
    q.values[(kRow * 64) + kCol] = code;
    const int group = (kRow / format.group * 64) + kCol;
    q.scales[group] = 0.5F;
    if (!q.scale_bytes.empty()) q.scale_bytes[group] = format.scale_type == u8 ? 126 : 0x30;
    HostWeights packed;
    ASSERT_OK(pack_weights(q.source(), q.quantization(), packed));
    ASSERT_EQ(packed.bytes.size(), size);
    EXPECT_EQ(packed.at(nullptr).packing.version, 2);
    std::map<size_t, uint8_t> found;
    for (size_t i = 0; i < size; ++i) {
      if (packed.bytes[i] != zeros.bytes[i]) found[i] = packed.bytes[i];
    }
    EXPECT_EQ(found, bytes) << name_of(format.encoding);
  }
}

TEST(Pack, RefusesFloatsThatAreNotFiniteOrHaveOtherBits) {
  const auto attempt = [](int index, const auto& change) {
    Quantized q(float_weight_formats()[index], 40, 9);
    change(q);
    HostWeights packed;
    return pack_weights(q.source(), q.quantization(), packed);
  };
  constexpr auto kInvalid = StatusCode::invalid_argument;
  EXPECT_TRUE(refused(attempt(0, [](Quantized& q) { q.values[29] = 0xff; }), kInvalid, "a NaN at (3, 2)"));
  EXPECT_TRUE(refused(attempt(1, [](Quantized& q) { q.scale_bytes[10] = 255; }), kInvalid, "at (32, 1)"));
  EXPECT_TRUE(refused(attempt(2, [](Quantized& q) { q.scale_bytes[10] = 0x7f; }), kInvalid, "nan at (16, 1)"));
  EXPECT_TRUE(refused(attempt(2, [](Quantized& q) { q.scale_bytes[0] = 0x80; }), kInvalid, "from +0 to 448"));
  EXPECT_TRUE(refused(attempt(3, [](Quantized& q) { q.values[0] = 16; }), kInvalid, "values has 16"));
  EXPECT_TRUE(refused(attempt(3, [](Quantized& q) { q.format.bits = 8; }), kInvalid, "nf4 with 8 bits"));
  EXPECT_TRUE(refused(attempt(3, [](Quantized& q) { q.format.zero_points = true; }), kInvalid, "and zero points"));
}

TEST(Gptq, BothFormatsGiveTheWeightsThatWereQuantised) {
  for (const int bits : {4, 8}) {
    for (const bool v2 : {false, true}) {
      Quantized q({bits, 64, true}, 168, 72, 2);
      const auto top = static_cast<uint8_t>((1 << bits) - 1);
      std::ranges::copy(std::vector<uint8_t>{0, 0, top, 0, 1, top, top, 0, 0, 0, 0, 0, 0, 0, 0, 0}, q.zeros.begin());
      const Gptq checkpoint(q, v2, in_order(168));
      HostWeights packed;
      ASSERT_OK(pack_gptq_weights(checkpoint.tensors, q.quantization(), packed));
      EXPECT_FALSE(packed.permuted);
      EXPECT_TRUE(unpacked(packed) == weights_of(q)) << bits << " bits, v2 " << v2;
    }
  }
}

TEST(Gptq, ActOrderBecomesAPermutationAndSymmetricZerosGo) {
  const Quantized q({4, 32}, 168, 8);
  std::vector<int> source = in_order(168);
  std::ranges::shuffle(source, std::mt19937(1));
  const Gptq checkpoint(q, false, source);
  HostWeights packed;
  ASSERT_OK(pack_gptq_weights(checkpoint.tensors, q.quantization(), packed));
  EXPECT_FALSE(packed.format.zero_points);

  std::vector<int> sorted = in_order(168);
  std::ranges::stable_sort(sorted, {}, [&](int k) { return checkpoint.g_idx[k]; });
  ASSERT_TRUE(packed.permuted);
  EXPECT_TRUE(std::equal(sorted.begin(), sorted.end(), packed.at(packed.bytes.data()).packing.permutation));
  const std::vector<float> values = unpacked(packed);
  for (int i = 0; i < 168 * 8; ++i) ASSERT_EQ(values[i], q.weight(source[i / 8], i % 8, 0));
}

TEST(Gptq, RefusesGroupsThatNoPermutationMends) {
  const Quantized q({4, 32}, 64, 8, 2);
  Gptq checkpoint(q, false, in_order(64));
  HostWeights packed;
  const auto pack = [&] { return pack_gptq_weights(checkpoint.tensors, q.quantization(), packed); };
  checkpoint.g_idx[40] = 2;
  EXPECT_TRUE(refused(pack(), kInvalid, "g_idx[40] is 2: it must be from 0 to 1"));
  checkpoint.g_idx[40] = 0;
  EXPECT_TRUE(refused(pack(), StatusCode::unsupported, "already has its 32 rows"));
  checkpoint.g_idx.resize(128, 1);
  checkpoint.tensors.g_idx = per_column(checkpoint.g_idx.data(), 64).batched(2, 64);
  EXPECT_TRUE(refused(pack(), StatusCode::unsupported, "g_idx[0] differs between matrices 0 and 1"));
  checkpoint.tensors.g_idx = per_column(checkpoint.g_idx.data(), 63);
  EXPECT_TRUE(refused(pack(), kInvalid, "one for each of 64 rows"));
}

TEST(Awq, GivesTheWeightsThatWereQuantised) {
  const Quantized q({4, 64, true}, 130, 72, 2);
  const auto interleaved = [&](const std::vector<uint8_t>& integers, int64_t rows) {
    constexpr int kOrder[] = {0, 2, 4, 6, 1, 3, 5, 7};
    return words_of(2 * rows, 9, 4,
                    [&](int64_t row, int64_t col, int i) { return integers[(row * 72) + (8 * col) + kOrder[i]]; });
  };
  const std::vector<int32_t> qweight = interleaved(q.values, q.rows);
  const std::vector<int32_t> qzeros = interleaved(q.zeros, q.groups);
  const AwqWeights tensors{batch_of(qweight, 2, 9), batch_of(qzeros, 2, 9), q.source().scales};
  HostWeights packed;
  ASSERT_OK(pack_awq_weights(tensors, q.quantization(), packed));
  EXPECT_TRUE(unpacked(packed) == weights_of(q));
  EXPECT_TRUE(refused(pack_awq_weights(tensors, {8, 64}, packed), StatusCode::unsupported, "bits is 8"));
}

TEST(Pack, RefusalsNameThePlace) {
  const Quantized good({4, 32, true}, 200, 70, 2);
  HostWeights packed;
  const auto pack = [&](const auto& change) {
    Quantized q = good;
    IntegerWeights from = q.source();
    Quantization how = q.quantization();
    change(q, from, how);
    return pack_weights(from, how, packed);
  };
#define EXPECT_REFUSED(change, text)                                                                       \
  EXPECT_THAT(pack([]([[maybe_unused]] auto& q, [[maybe_unused]] auto& from, [[maybe_unused]] auto& how) { \
                change;                                                                                    \
              }).message(),                                                                                \
              ::testing::HasSubstr(text))
  EXPECT_REFUSED(q.values.back() = 16, "values has 16 at (199, 69) of matrix 1: with 4 bits it must be from 0 to 15");
  EXPECT_REFUSED(q.zeros[71] = 17, "zero_points has 17 at (1, 1) of matrix 0");
  EXPECT_REFUSED(q.scales[3] = NAN, "scales has nan at (0, 3) of matrix 0");
  EXPECT_REFUSED(q.scales[3] = 1e5,
                 "scales has 100000 at (0, 3) of matrix 0, which is outside the normal range of f16");
  EXPECT_REFUSED(q.scales[3] = 1e-7F, "would become 1.19209e-07: for an A of bf16 set f32_scales_as to bf16");
  EXPECT_REFUSED(q.scales[3] = 2e-8F, "scales has 2e-08 at (0, 3)");
  EXPECT_REFUSED((how.f32_scales_as = DataType::bf16, q.scales[3] = 1e-42F), "range of bf16 and would become 0: move");
  EXPECT_REFUSED((how.f32_scales_as = DataType::bf16, q.scales[3] = 3e38F), "(q - z) * s must be finite as bf16");
  EXPECT_REFUSED(how.bits = 3, "bits is 3");
  EXPECT_REFUSED(how.group = 48, "the group size is 48");
  EXPECT_REFUSED(how.group = 64, "scales is 7 x 70: weights of 200 x 70 in groups of 64 need 4 x 70");
  EXPECT_REFUSED(how.f32_scales_as = DataType::f32, "f32_scales_as is f32");
  EXPECT_REFUSED(from.values.type = DataType::f16, "values is f16: it must be s8 or u8");
  EXPECT_REFUSED(from.values.data = nullptr, "values is a null pointer");
  EXPECT_REFUSED(from.scales.batch_count = 3, "scales has a batch count of 3");
#undef EXPECT_REFUSED
  EXPECT_TRUE(packed.bytes.empty());
}

TEST(Pack, FindsTheScalesWhoseWeightsF16CannotHold) {
  using enum DataType;
  const struct {
    int8_t value;
    float scale;
    DataType type;
    float beyond_f16;
  } table[] = {{7, 0x1p-24F, f16, 0},  // A subnormal scale that is exact.
               {0, 1e-8F, f16, 0},     // No weight depends on it.
               {0, 1e-8F, bf16, 0},      {7, 0x1.8p-24F, bf16, 0x1.8p-24F}, {3, 16384, f16, 0},
               {-4, -16384, f16, 16384}, {0, 0x1p20F, bf16, 0x1p20F}};  // 0 times infinity.
  for (const auto& [value, scale, type, beyond_f16] : table) {
    HostWeights packed;
    ASSERT_OK(pack_weights({per_tensor(&value), per_tensor(&scale)}, {.f32_scales_as = type}, packed));
    EXPECT_EQ(packed.at(nullptr).packing.scale_beyond_f16, beyond_f16) << scale;
    EXPECT_THAT(unpacked(packed), ::testing::ElementsAre(value * scale));
    packed.scale_beyond_f16 = 1;
    ASSERT_OK(check_weights(packed));
    EXPECT_EQ(packed.scale_beyond_f16, beyond_f16) << scale;
  }
}

TEST(CheckWeights, RefusesWhatNoPackingGives) {
  const Quantized q({4, 32, true}, 64, 8);
  std::vector<int> source = in_order(64);
  std::ranges::reverse(source);
  HostWeights good;
  ASSERT_OK(pack_gptq_weights(Gptq(q, false, source).tensors, q.quantization(), good));
  const auto check = [&](const auto& change) {
    HostWeights weights = good;
    change(weights);
    return check_weights(weights);
  };
  using W = HostWeights;
  EXPECT_TRUE(refused(check([](W& w) { w.bytes.end()[-4] = 64; }), kInvalid, "permutation[63] is 64"));
  EXPECT_TRUE(refused(check([](W& w) { w.bytes.end()[-4] = 0; }), kInvalid, "permutation[63] is 0"));
  EXPECT_TRUE(refused(check([](W& w) { w.permuted = false; }), kInvalid, "keep them as they were packed"));
  EXPECT_TRUE(refused(check([](W& w) { w.cols = 7; }), kInvalid, "(0, 7) of matrix 0: that is outside the matrix"));
  EXPECT_TRUE(refused(check([](W& w) { w.format.group = 0; }), kInvalid, "group size of 0"));
  EXPECT_TRUE(refused(check([](W& w) { w.bytes[w.format.zero_point_byte(32, 1)] = 17; }), kInvalid, "17 at (32, 1)"));
  EXPECT_TRUE(refused(check([](W& w) { w.bytes[w.format.scale_byte(0, 2) + 1] = 0x7e; }), kInvalid, "nan at (0, 2)"));
}

TEST(Unpack, RefusesWhatItCannotRead) {
  const Quantized q({4}, 2, 1);
  HostWeights packed;
  ASSERT_OK(pack_weights(q.source(), {}, packed));
  float to[2];
  const int32_t twice[] = {1, 1};
  PackedWeights weights = packed.at(packed.bytes.data());
  EXPECT_TRUE(refused(unpack_weights(weights, per_column(to, 2)), kInvalid, "the weights' 1 of 2 x 1"));
  weights.packing.permutation = twice;
  EXPECT_TRUE(refused(unpack_weights(weights, per_row(to, 2)), kInvalid, "permutation[1] is 1"));
  weights.packing.version = 2;
  EXPECT_THAT(unpack_weights(weights, per_row(to, 2)).message(), ::testing::HasSubstr("version"));
}

}  // namespace
}  // namespace kukri::test
