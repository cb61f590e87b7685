// A convolution layer with a bias and a ReLU, and both its gradients, from plain C++17.
#include <kukri/runtime.hpp>

#include "support.hpp"

using kukri::half_t;
using kukri::Pass;

constexpr int kImages = 2;
constexpr int kSide = 12;
constexpr int kChannels = 32;
constexpr int kFilters = 64;
constexpr int kPixels = kImages * kSide * kSide;

kukri::Status train(const half_t* images, const half_t* filters, const float* bias, const half_t* gradient, float* y,
                    float* dx, float* dw) {
  const kukri::PerAxis size{kSide, kSide};
  const auto x = kukri::channels_last(images, kImages, size, kChannels);
  const auto w = kukri::channels_last(filters, kFilters, {3, 3}, kChannels);
  const auto dy = kukri::channels_last(gradient, kImages, size, kFilters);
  const kukri::Convolution same{.padding = 1};

  KUKRI_TRY(kukri::convolve(Pass::forward, x, w, kukri::channels_last(y, kImages, size, kFilters), same,
                            {.bias = kukri::per_column(bias, kFilters), .activation = kukri::Activation::relu}));
  KUKRI_TRY(kukri::convolve(Pass::data_gradient, dy, w, kukri::channels_last(dx, kImages, size, kChannels), same));
  return kukri::convolve(Pass::weight_gradient, x, dy, kukri::channels_last(dw, kFilters, {3, 3}, kChannels), same);
}

kukri::Status run() {
  using example::filled;
  float* const y = filled(kPixels * kFilters, -1.F);
  float* const dx = filled(kPixels * kChannels, -1.F);
  float* const dw = filled(kFilters * 9 * kChannels, -1.F);
  KUKRI_TRY(train(filled(kPixels * kChannels, __float2half(1)), filled(kFilters * 9 * kChannels, __float2half(2)),
                  filled(kFilters, -300.F), filled(kPixels * kFilters, __float2half(3)), y, dx, dw));

  // The inputs are constant, so each result counts the products that the padding leaves it.
  const auto along = [](int at) { return at % kSide == 0 || at % kSide == kSide - 1 ? 2 : 3; };
  const auto taps = [&](int pixel) { return along(pixel) * along(pixel / kSide); };
  const auto pixels = [](int tap) {
    return kImages * (kSide - std::abs((tap % 3) - 1)) * (kSide - std::abs((tap / 3) - 1));
  };
  KUKRI_TRY(example::check("y", y, kPixels * kFilters,
                           [&](int i) { return std::max((2 * kChannels * taps(i / kFilters)) - 300, 0); }));
  KUKRI_TRY(
      example::check("dx", dx, kPixels * kChannels, [&](int i) { return 3 * 2 * kFilters * taps(i / kChannels); }));
  return example::check("dw", dw, kFilters * 9 * kChannels, [&](int i) { return 3 * pixels(i / kChannels % 9); });
}

int main() { return example::exit_code(run()); }
