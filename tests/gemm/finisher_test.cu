// A user's own kernel with a Finisher, by public names alone.
#include <kukri/epilogue/finisher.hpp>
#include <kukri/epilogue/make_output.hpp>
#include <kukri/host/launch.hpp>
#include <kukri/testing.hpp>
#include <kukri/tile.hpp>

#include "support/device.hpp"

namespace kukri::test {
namespace {

using OwnFinisher = DeviceTest<default_device>;
using enum DataType;
using testing::Matrix;

struct Affine {
  epilogue::Operands<epilogue::PerColumn<half_t>, epilogue::PerRow<float>, epilogue::PerElement<int8_t>,
                     epilogue::SecondOutput<float>, epilogue::Maximum>
      operands;

  __device__ float operator()(float sum, auto at) const {
    const auto [bias, gain, residual, plain_sum, maximum] = at.operands;
    const float result = (gain * sum) + bias + static_cast<float>(residual);
    plain_sum.put(sum);
    maximum.put(result);
    return result;
  }
};

/// One warpgroup, whose sums are 100 times their row plus their column.
struct Places {
  static constexpr epilogue::OutputTile kTile{.type = f32, .cols = 32};
  static constexpr int kBytes = kTile.bytes_per_warp();
  static constexpr arch::Launch kLaunch{.target = arch::Target::sm_90a, .threads = 128, .shared_bytes = 4 * kBytes};

  static KUKRI_DEVICE void run(const epilogue::Output& d, const Affine& functor) {
    const int warp = tile::warp_index();
    const MatrixCoord origin(16 * warp, 0);
    tile::Accumulator<1, 32> sums;
    KUKRI_UNROLL
    for (int i = 0; i < 16; ++i) {
      const MatrixCoord at = origin + layout::accumulator_coord(tile::lane_index(), i);
      sums.strip[0][i] = static_cast<float>((100 * at.row()) + at.column());
    }
    epilogue::Finisher<epilogue::FinisherShape{kTile}, Affine> finisher(functor, d,
                                                                        arch::shared_memory() + (warp * kBytes));
    finisher.finish(sums, {origin, MatrixCoord(static_cast<int>(d.view.rows), static_cast<int>(d.view.cols)) - origin});
    finisher.close();
  }
};

TEST_F(OwnFinisher, ServesDeclaredOperands) {
  constexpr int kRows = 37;
  constexpr int kCols = 21;
  constexpr Order kOrder = Order::row_major;
  Matrix bias(device, {f16, 1, kCols});
  Matrix gain(device, {f32, kRows, 1});
  Matrix residual(device, {s8, kRows, kCols});
  Matrix maximum(device, {f32, 1, 1});
  Matrix sums(device, {f32, kRows, kCols});
  Matrix d(device, {f32, kRows, kCols});
  testing::fill_integers(bias, -9, 9, 1);
  testing::fill_integers(gain, -3, 3, 2);
  testing::fill_integers(residual, -99, 99, 3);
  testing::fill_integers(maximum, 0, 0, 4);

  epilogue::Output output;
  ASSERT_OK(epilogue::make_output(device, d.view(), Places::kTile, output));
  const Affine functor{{bias.typed<half_t, kOrder>(), gain.typed<float, kOrder>(), residual.typed<int8_t, kOrder>(),
                        sums.typed<float, kOrder>(), maximum.typed<float, kOrder>()}};
  ASSERT_OK(launch<Places>(1, nullptr, output, functor));

  testing::Reference plain;
  testing::Reference results;
  double largest = 0;
  for (int row = 0; row < kRows; ++row) {
    for (int col = 0; col < kCols; ++col) {
      plain.push_back({(100.0 * row) + col});
      results.push_back({(gain.get(row, 0) * plain.back().value) + bias.get(0, col) + residual.get(row, col)});
      largest = std::max(largest, std::abs(results.back().value));
    }
  }
  EXPECT_OK(testing::check_exact(d, results));
  EXPECT_OK(testing::check_exact(sums, plain));
  EXPECT_OK(testing::check_exact(maximum, testing::Reference{{largest}}));
}

TEST_F(OwnFinisher, ASourceOfTheOtherOrderIsRefusedByItsOrder) {
  const Matrix a(device, {bf16, 64, 64, Order::column_major});
  tile::TmaSource source;
  EXPECT_TRUE(refused(tile::make_source(device, "A", a.view(), Order::row_major, tile::OperandTile{}.storage(), source),
                      StatusCode::unsupported, "A is column_major, and its tile is for Order::row_major"));
}

}  // namespace
}  // namespace kukri::test
