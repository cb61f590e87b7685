// Attention with a functor of the user's own, compiled into the program: forward and backward, with ALiBi.
#include <cmath>
#include <cstdio>
#include <vector>

#include <kukri/attention/run.hpp>
#include <kukri/testing.hpp>

namespace {

using kukri::half_t;

constexpr int kHeads = 2;
constexpr int kTokens = 150;
constexpr int kSize = 64;

/// Lowers a score by the distance of its key. The backward pass calls it with a number that carries a derivative.
struct Alibi {
  float slope;

  template <class Score>
  KUKRI_DEVICE Score operator()(Score score, const kukri::attention::Position& at) const {
    return score - (slope * static_cast<float>((1 + at.head) * (at.query - at.key)));
  }
};

template <kukri::attention::Backend backend>
kukri::Status train(const kukri::Attention& call, const kukri::AttentionGradients& gradients) {
  constexpr kukri::attention::Config kConfig{.type = kukri::DataType::f16, .head_size = kSize, .backend = backend};
  KUKRI_TRY(kukri::attention::forward<kConfig>(call, Alibi{0.25F}));
  return kukri::attention::backward<kConfig>(call, gradients, Alibi{0.25F});
}

/// With Q = 0 the weights are ALiBi's alone, so the output and V's gradient are plain sums.
template <kukri::attention::Backend backend>
bool is_right(kukri::Device& device) {
  const auto make = [&] {
    return kukri::testing::GuardedTensor(device, kukri::DataType::f16,
                                         kukri::heads_first<half_t>(nullptr, 1, kHeads, kTokens, kSize));
  };
  auto zeros = make(), v = make(), out = make(), dq = make(), dk = make(),
       dv = make();  // NOLINT(readability-isolate-declaration)
  const kukri::testing::Matrix lse(device, {kukri::DataType::f32, kHeads, kTokens});
  zeros.fill([](auto...) { return 0; });
  v.fill([](int64_t /*batch*/, int64_t place, int64_t head) { return std::sin(place + head); });

  kukri::Status status =
      train<backend>({zeros.view(), zeros.view(), v.view(), out.view(), lse.view(), {.causal = true}},
                     {v.view(), dq.view(), dk.view(), dv.view()});
  if (status.ok()) status = out.check_guards();
  if (status.ok()) status = dv.check_guards();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message());

  bool right = status.ok();
  out.for_each([&](int64_t /*batch*/, int64_t place, int64_t head) {
    const double ratio = std::exp(-0.25 * static_cast<double>(1 + head));
    const auto weight = [&](int64_t query, int64_t key) {
      return key > query ? 0 : std::pow(ratio, query - key) * (1 - ratio) / (1 - std::pow(ratio, query + 1));
    };
    double forward = 0;
    double backward = 0;
    for (int64_t other = 0; other < kTokens; ++other) {
      const double value = v.get(0, (other * kSize) + (place % kSize), head);
      forward += weight(place / kSize, other) * value;
      backward += weight(other, place / kSize) * value;
    }
    right = right && std::abs(out.get(0, place, head) - forward) < 2e-3 &&
            std::abs(dv.get(0, place, head) - backward) < 4e-3;
  });
  std::printf("%s: %s\n", name_of(backend), right ? "right" : "WRONG");
  return right;
}

}  // namespace

int main() {
  kukri::Device& device = kukri::default_device();
  kukri::DeviceInfo info;
  if (!device.describe(info).ok() || info.capability < 80) {
    std::printf("this needs a GPU of sm_80 or later\n");
    return 77;
  }
  using enum kukri::attention::Backend;
  return is_right<ampere>(device) && (info.capability != 90 || is_right<hopper>(device)) ? 0 : 1;
}
