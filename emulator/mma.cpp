// mma.sync: the lanes' fragments are gathered into matrices, multiplied, and dealt out again.
#include <bit>
#include <cmath>

#include "tensor_core.hpp"
#include "units.hpp"

namespace kukri::emulator {
namespace {

template <class Word>
struct LaneOperands {
  Word* sums;
  const Word* a;
  const Word* b;
};
using Fragments = LaneOperands<uint32_t>;

/// The i-th 16-bit element of some registers.
uint32_t element(const uint32_t* words, int i) { return (words[i / 2] >> (16 * (i % 2))) & 0xffff; }

float f16_value(uint32_t bits) {
  const uint32_t exponent = (bits >> 10) & 31;
  const uint32_t fraction = bits & 1023;
  const float finite = static_cast<float>(exponent != 0 ? 1024 + fraction : 2 * fraction) *
                       static_cast<float>(1U << exponent) * 0x1p-25F;
  const float special = fraction == 0 ? INFINITY : NAN;
  return ((bits & 0x8000) != 0 ? -1.F : 1.F) * (exponent < 31 ? finite : special);
}

/// f64 is a chain of fused multiply-adds in the order of K.
#ifdef __x86_64__
[[gnu::target_clones("fma", "default")]]
#endif
void multiply_doubles(const Warp& warp) {
  const auto of = [&](int group, int member) {
    return Cluster::operands_of<LaneOperands<double>>(warp, (4 * group) + member);
  };
  double b[8][8];
  for (int i = 0; i < 64; ++i) b[i / 8][i % 8] = of(i % 8, i / 8 % 4).b[i / 32];
  for (int row = 0; row < 16; ++row) {
    const auto home = [&](int col) -> double& { return of(row % 8, col / 2).sums[(2 * (row / 8)) + (col % 2)]; };
    double sums[8];
    for (int col = 0; col < 8; ++col) sums[col] = home(col);
    for (int k = 0; k < 8; ++k) {
      const double a = of(row % 8, k % 4).a[(row / 8) + (2 * (k / 4))];
      for (int col = 0; col < 8; ++col) sums[col] = __builtin_fma(a, b[k][col], sums[col]);
    }
    for (int col = 0; col < 8; ++col) home(col) = sums[col];
  }
}

class Mma final : public Unit, public MmaUnit {
 public:
  explicit Mma(Cluster& cluster) : cluster_(cluster) {}

  void m16n8(Formats formats, void* sums, const uint32_t* a, const uint32_t* b) override {
    Fragments mine{static_cast<uint32_t*>(sums), a, b};
    const int variant = (8 * static_cast<int>(formats.a)) + static_cast<int>(formats.b);
    cluster_.as_warp(&mine, variant, [&](Warp& warp) { run_m16n8(warp, formats); });
  }

  void m16n8k8(double* sums, const double* a, const double* b) override {
    LaneOperands<double> mine{sums, a, b};
    cluster_.as_warp(&mine, -1, [&](Warp& warp) {
      cluster_.require_all_lanes();
      multiply_doubles(warp);
    });
  }

  void m8n8k4(arch::Major a_major, arch::Major b_major, float* sums, const uint32_t* a, const uint32_t* b) override {
    Fragments mine{reinterpret_cast<uint32_t*>(sums), a, b};
    cluster_.as_warp(&mine, (2 * static_cast<int>(a_major)) + static_cast<int>(b_major), [&](Warp& warp) {
      cluster_.require_all_lanes();
      for (int product = 0; product < 4; ++product) run_m8n8k4(warp, product, a_major, b_major);
    });
  }

 private:
  // Not inlined, so that the waiting lanes' stacks do not hold its matrices.
  [[gnu::noinline]] void run_m16n8(Warp& warp, Formats formats) {
    cluster_.require_all_lanes();
    const int depth = 32 / size_of(formats.a);
    uint32_t a[16 * Product::kMaxDepth];
    uint32_t b[Product::kMaxDepth][8];
    uint32_t sums[16][8];
    const auto sum = [&](int lane, int i) -> uint32_t& {
      return sums[(lane / 4) + (8 * (i / 2))][(2 * (lane % 4)) + (i % 2)];
    };
    for (int lane = 0; lane < 32; ++lane) {
      const auto& theirs = Cluster::operands_of<Fragments>(warp, lane);
      const int g = lane / 4;
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        const int k = depth / 8 * ((lane % 4) + (4 * half));
        unpack(theirs.a + (2 * half), 4, formats.a, &a[(g * depth) + k], 1);
        unpack(theirs.a + (2 * half) + 1, 4, formats.a, &a[((g + 8) * depth) + k], 1);
        unpack(theirs.b + half, 4, formats.a, &b[k][g], 8);
      }
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) sum(lane, i) = theirs.sums[i];
    }
    // Before Hopper the products are added in two halves, with one bit fewer.
    const bool halves = cluster_.grid.capability < 90;
    multiply_add({formats, 16, 8, depth, halves ? depth / 2 : depth, halves ? 24 : 25, a, b[0], sums[0]});
    for (int lane = 0; lane < 32; ++lane) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) Cluster::operands_of<Fragments>(warp, lane).sums[i] = sum(lane, i);
    }
  }

  [[gnu::noinline]] void run_m8n8k4(Warp& warp, int product, arch::Major a_major, arch::Major b_major) const {
    uint32_t a[8][4];
    uint32_t b[4][8];
    uint32_t sums[8][8];
    uint32_t* homes[8][8];
    for (int member = 0; member < 8; ++member) {
      const int t = member % 4;
      const int h = member / 4;
      const auto& theirs = Cluster::operands_of<Fragments>(warp, (16 * h) + (4 * product) + t);
      for (int i = 0; i < 4; ++i) {
        (a_major == arch::Major::k ? a[t + (4 * h)][i] : a[i + (4 * h)][t]) = element(theirs.a, i);
        (b_major == arch::Major::k ? b[i][t + (4 * h)] : b[t][i + (4 * h)]) = element(theirs.b, i);
      }
      for (int i = 0; i < 8; ++i) homes[(t & 1) + (i & 2) + (4 * h)][(i & 4) + (t & 2) + (i & 1)] = &theirs.sums[i];
    }
    for (int i = 0; i < 64; ++i) sums[i / 8][i % 8] = *homes[i / 8][i % 8];

    const int capability = cluster_.grid.capability;
    if (capability < 80) {
      multiply_add({{Format::f16, Format::f16}, 8, 8, 4, 4, capability == 70 ? 23 : 24, a[0], b[0], sums[0]});
    } else {
      multiply_add_on_cuda_cores(a, b, sums);
    }
    for (int i = 0; i < 64; ++i) *homes[i / 8][i % 8] = sums[i / 8][i % 8];
  }

  /// A product of two f16 is exact in a float, so each step rounds once, as a fused multiply-add does.
  static void multiply_add_on_cuda_cores(const uint32_t (&a)[8][4], const uint32_t (&b)[4][8], uint32_t (&sums)[8][8]) {
    for (int k = 0; k < 4; ++k) {
      float b_values[8];
      for (int col = 0; col < 8; ++col) b_values[col] = f16_value(b[k][col]);
      for (int row = 0; row < 8; ++row) {
        const float a_value = f16_value(a[row][k]);
        for (int col = 0; col < 8; ++col) {
          sums[row][col] = std::bit_cast<uint32_t>(std::bit_cast<float>(sums[row][col]) + (a_value * b_values[col]));
        }
      }
    }
  }

  Cluster& cluster_;
};

}  // namespace

MmaUnit& add_mma(Cluster& cluster) { return cluster.add_unit<Mma>(); }

}  // namespace kukri::emulator
