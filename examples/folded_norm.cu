// A residual, RMSNorm and SwiGLU, with no kernel of their own. The product before the norm adds the residual, applies
// the norm's weight and sums each row's squares. The product after it divides by the root, since that factor is the
// same for a whole row.
#include <cstdio>

#include <kukri/gemm.hpp>
#include <kukri/testing.hpp>

namespace epilogue = kukri::epilogue;
using Bf16 = kukri::bfloat16_t;
template <class T>
using Rows = kukri::View<T, kukri::Order::row_major>;
template <class T>
using Columns = kukri::View<T, kukri::Order::column_major>;

constexpr float kEps = 1e-6F;

struct AddAndWeigh {
  epilogue::Operands<epilogue::PerElement<Bf16>, epilogue::PerColumn<Bf16>, epilogue::ExtraOutput<Bf16>,
                     epilogue::RowSums<>>
      operands;

  __device__ float operator()(float sum, auto at) const {
    const auto [residual, weight, new_residual, squares] = at.operands;
    const float h = sum + residual;
    new_residual.put(h);
    squares.put(h * h);
    return h * weight;
  }
};

struct NormalisedSwiglu {
  epilogue::Operands<epilogue::PerRow<float>> operands;
  float inverse_width;

  __device__ float operator()(float gate, float up, auto at, auto /*at_up*/) const {
    const auto [squares] = at.operands;
    const float factor = rsqrtf((squares * inverse_width) + kEps);
    return epilogue::silu(factor * gate) * (factor * up);
  }
};

struct Weights {
  Columns<Bf16> out, gate, up;
  Rows<Bf16> norm;
};

/// `weighed` and `squares` are scratch. The residual is updated in place.
kukri::Status run_block(Rows<Bf16> x, const Weights& weights, Rows<Bf16> residual, Rows<Bf16> weighed,
                        Columns<float> squares, Rows<Bf16> hidden) {
  constexpr kukri::gemm::Config config{.tile = {128, 96, 64}};
  KUKRI_TRY(
      kukri::gemm::run<config>(x, weights.out, weighed, AddAndWeigh{{residual, weights.norm, residual, squares}}));
  const NormalisedSwiglu swiglu{{squares}, 1.F / static_cast<float>(weighed.cols)};
  return kukri::gemm::run<config>(weighed, weights.gate, hidden, swiglu, {.b_right = weights.up});
}

/// The same steps one by one, in f64.
kukri::Status run_and_check(kukri::Device& device) {
  using enum kukri::DataType;
  using enum kukri::Order;
  using namespace kukri::testing;
  constexpr int kTokens = 150;
  constexpr int kWidth = 200;
  constexpr int kHidden = 136;
  Matrix x(device, {bf16, kTokens, kWidth});
  Matrix residual(device, x.layout());
  Matrix weighed(device, x.layout());
  Matrix out(device, {bf16, kWidth, kWidth, column_major});
  Matrix gate(device, {bf16, kWidth, kHidden, column_major});
  Matrix up(device, gate.layout());
  Matrix norm(device, {bf16, 1, kWidth});
  Matrix squares(device, {f32, kTokens, 1, column_major});
  Matrix hidden(device, {bf16, kTokens, kHidden});
  uint64_t seed = 0;
  for (Matrix* input : {&x, &residual, &norm}) fill_normal(*input, ++seed);
  for (Matrix* weights : {&out, &gate, &up}) fill_normal(*weights, ++seed, 0.07);

  const Reference h = reference_product(x, out, residual, {.beta = 1, .c = &residual});
  Reference expected;
  for (int row = 0; row < kTokens; ++row) {
    const auto in_row = [&](int k) { return h[(row * kWidth) + k].value; };
    double mean = 0;
    for (int k = 0; k < kWidth; ++k) mean += in_row(k) * in_row(k) / kWidth;
    for (int col = 0; col < kHidden; ++col) {
      double halves[2] = {};
      for (int k = 0; k < 2 * kWidth; ++k)
        halves[k % 2] +=
            in_row(k / 2) / std::sqrt(mean + kEps) * norm.get(0, k / 2) * (k % 2 == 0 ? gate : up).get(k / 2, col);
      // The normalised values are rounded to bf16, as they are without the fusion.
      expected.push_back({halves[0] / (1 + std::exp(-halves[0])) * halves[1],
                          0.01 * (std::abs(halves[0]) + std::abs(halves[1]) + 0.1)});
    }
  }
  const auto rows = [](const Matrix& matrix) { return matrix.typed<Bf16, row_major>(); };
  const auto columns = [](const Matrix& matrix) { return matrix.typed<Bf16, column_major>(); };
  KUKRI_TRY(run_block(rows(x), {columns(out), columns(gate), columns(up), rows(norm)}, rows(residual), rows(weighed),
                      squares.typed<float, column_major>(), rows(hidden)));
  KUKRI_TRY(check_close(residual, h));
  return check_close(hidden, expected);
}

int main() {
  kukri::DeviceInfo info;
  if (!kukri::default_device().describe(info).ok() || info.capability != 90) {
    std::puts("no Hopper GPU");
    return 77;
  }
  const kukri::Status status = run_and_check(kukri::default_device());
  std::puts(status.message());
  return status.ok() ? 0 : 1;
}
