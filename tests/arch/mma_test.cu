#include <cmath>

#include "arch/conformance.hpp"

namespace kukri::test {
namespace {

using namespace arch;

/// Register j of lane l is word 32 * j + l.
template <class Word, class Sum>
struct WarpOperands {
  const Word* a;
  const Word* b;
  Sum* sums;
};

/// `count` registers for each lane, from `value(lane, j)`.
template <class F>
auto lane_registers(int count, F value) {
  std::vector<decltype(value(0, 0))> registers(size_t{32} * count);
  for (int i = 0; i < 32 * count; ++i) registers[i] = value(i % 32, i / 32);
  return registers;
}

template <class Body, class Word, class Sum>
std::vector<Sum> run_warp(Device& device, const std::vector<Word>& a, const std::vector<Word>& b,
                          const std::vector<Sum>& start) {
  const DeviceVector<Word> a_words(device, a);
  const DeviceVector<Word> b_words(device, b);
  const DeviceVector<Sum> sums(device, start);
  EXPECT_OK(launch<Body>(1, nullptr, WarpOperands<Word, Sum>{a_words.data(), b_words.data(), sums.data()}));
  return sums.download();
}

/// The m16n8 instruction that takes four registers of A.
template <class A, class B>
struct M16n8 {
  static constexpr Launch kLaunch{.target = kukri::detail::kOneOf<A, float_e4m3_t, float_e5m2_t> ? Target::sm_89
                                                                                                 : Target::sm_80};
  template <class Word, class Sum>
  static KUKRI_DEVICE void run(const WarpOperands<Word, Sum>& words) {
    const int lane = thread_index();
    Fragment<Word, 4> a;
    Sum sums[4];
    KUKRI_UNROLL
    for (int j = 0; j < 4; ++j) {
      a[j] = words.a[(32 * j) + lane];
      sums[j] = words.sums[(32 * j) + lane];
    }
    if constexpr (sizeof(A) == 1) {
      mma_m16n8k32<A, B>(sums, a, words.b[lane], words.b[32 + lane]);
    } else if constexpr (sizeof(A) == 2) {
      mma_m16n8k16<A>(sums, a, words.b[lane], words.b[32 + lane]);
    } else {
      mma_m16n8k8(sums, a, words.b[lane], words.b[32 + lane]);
    }
    KUKRI_UNROLL
    for (int j = 0; j < 4; ++j) words.sums[(32 * j) + lane] = sums[j];
  }
};

/// Register `i` along K of one line of an operand.
template <class Element>
auto register_of(auto value, int line, int i) {
  if constexpr (sizeof(Element) == 8) {
    return static_cast<double>(value(line, i));
  } else {
    return pack_word<Element>([&](int k) { return value(line, k); }, 4 / sizeof(Element) * i);
  }
}

/// Multiplies A(row, k) by B(col, k), adds C(row, col), and expects `wanted(row, col)`.
template <class A, class B = A>
void check_m16n8(Device& device, auto a, auto b, auto c, auto wanted) {
  const auto a_words = lane_registers(
      4, [&](int lane, int j) { return register_of<A>(a, (lane / 4) + (8 * (j % 2)), (lane % 4) + (4 * (j / 2))); });
  const auto b_words =
      lane_registers(2, [&](int lane, int j) { return register_of<B>(b, lane / 4, (lane % 4) + (4 * j)); });
  const auto sums = [](auto value) {
    return lane_registers(
        4, [&](int lane, int i) { return value((lane / 4) + (8 * (i / 2)), (2 * (lane % 4)) + (i % 2)); });
  };
  EXPECT_EQ((run_warp<M16n8<A, B>>(device, a_words, b_words, sums(c))), sums(wanted));
}

template <class A, class B = A>
void check_fragments(Device& device, int depth) {
  check_m16n8<A, B>(device, small_a<A>, small_b<B>, small_c<SumOf<A>>,
                    [depth](int row, int col) { return small_sum<A, B>(row, col, depth); });
}

TEST_F(Conformance, MmaM16n8k16PlacesItsFragments) {
  check_fragments<half_t>(device, 16);
  check_fragments<bfloat16_t>(device, 16);
}

TEST_F(Conformance, MmaM16n8k8PlacesItsFragments) {
  check_fragments<tfloat32_t>(device, 8);
  check_fragments<double>(device, 8);
}

TEST_F(Conformance, MmaM16n8k32TakesAnyMixOfBytesAndWraps) {
  check_fragments<int8_t, int8_t>(device, 32);
  check_fragments<int8_t, uint8_t>(device, 32);
  check_fragments<uint8_t, int8_t>(device, 32);
  check_fragments<uint8_t, uint8_t>(device, 32);
}

TEST_F(Conformance, MmaM16n8k32TakesAnyMixOfFp8) {
  check_fragments<float_e4m3_t, float_e4m3_t>(device, 32);
  check_fragments<float_e4m3_t, float_e5m2_t>(device, 32);
  check_fragments<float_e5m2_t, float_e4m3_t>(device, 32);
  check_fragments<float_e5m2_t, float_e5m2_t>(device, 32);
}

// As in wgmma, terms are cut to 25 bits below the largest exponent, and their exact sum is rounded toward zero.
template <class Element>
void check_mma_truncation(Device& device, int step) {
  const auto a = [](int row, int /*k*/) { return std::ldexp(row % 2 == 0 ? 1.F : -1.F, -20 - (row / 2)); };
  const auto b = [step](int col, int k) { return k <= step * col ? 1.F : 0.F; };
  const auto wanted = [&](int row, int col) {
    const double exact = 1 + (20 + (row / 2) <= 25 ? ((step * col) + 1.0) * a(row, 0) : 0);
    const double unit = exact >= 1 ? 0x1p-23 : 0x1p-24;
    return static_cast<float>(std::floor(exact / unit) * unit);
  };
  const auto ones = [](int, int) { return 1.F; };
  check_m16n8<Element>(device, a, b, ones, wanted);
}

TEST_F(Conformance, MmaTruncatesBf16) { check_mma_truncation<bfloat16_t>(device, 2); }
TEST_F(Conformance, MmaTruncatesTf32) { check_mma_truncation<tfloat32_t>(device, 1); }

TEST_F(Conformance, MmaOfDoublesIsAChainOfFusedMultiplyAdds) {
  const auto a = [](int row, int k) { return std::sin((8.0 * row) + k); };
  const auto b = [](int col, int k) { return std::cos((11.0 * col) + k); };
  const auto c = [](int row, int col) { return 1.0 / (1 + row + col); };
  check_m16n8<double>(device, a, b, c, [&](int row, int col) {
    double sum = c(row, col);
    for (int k = 0; k < 8; ++k) sum = std::fma(a(row, k), b(col, k), sum);
    return sum;
  });
}

template <Major a_major, Major b_major>
struct M8n8k4 {
  static constexpr Launch kLaunch{};
  static KUKRI_DEVICE void run(const WarpOperands<uint32_t, float>& words) {
    const int lane = thread_index();
    float sums[8];
    KUKRI_UNROLL
    for (int i = 0; i < 8; ++i) sums[i] = words.sums[(32 * i) + lane];
    mma_m8n8k4<a_major, b_major>(sums, words.a[lane], words.a[32 + lane], words.b[lane], words.b[32 + lane]);
    KUKRI_UNROLL
    for (int i = 0; i < 8; ++i) words.sums[(32 * i) + lane] = sums[i];
  }
};

/// Product q has rows and columns 8q to 8q + 7, so that all four differ.
template <Major a_major, Major b_major>
void check_m8n8k4(Device& device) {
  const auto first_of_product = [](int lane) { return 8 * (lane % 16 / 4); };
  const auto operand = [&](Major major, auto value) {
    return lane_registers(2, [&](int lane, int j) {
      const int first = first_of_product(lane) + (4 * (lane / 16));
      const auto element = [&](int i) {
        return major == Major::k ? value(first + (lane % 4), i) : value(first + i, lane % 4);
      };
      return pack_word<half_t>(element, 2 * j);
    });
  };
  const auto sums = [&](auto value) {
    return lane_registers(8, [&](int lane, int i) {
      const int first = first_of_product(lane);
      return value(first + (lane & 1) + (i & 2) + (4 * (lane / 16)), first + (i & 4) + (lane & 2) + (i & 1));
    });
  };
  const std::vector<float> got = run_warp<M8n8k4<a_major, b_major>>(
      device, operand(a_major, small_a<half_t>), operand(b_major, small_b<half_t>), sums(small_c<float>));
  EXPECT_EQ(got, sums([](int row, int col) { return small_sum<half_t>(row, col, 4); }))
      << "majors " << static_cast<int>(a_major) << " and " << static_cast<int>(b_major);
}

TEST_F(Conformance, MmaM8n8k4PlacesItsFragmentsInEveryOrder) {
  check_m8n8k4<Major::k, Major::k>(device);
  check_m8n8k4<Major::k, Major::mn>(device);
  check_m8n8k4<Major::mn, Major::k>(device);
  check_m8n8k4<Major::mn, Major::mn>(device);
}

}  // namespace
}  // namespace kukri::test
