// The kernel that expands packed weights, on its own.
#include <kukri/copies/dequantize.hpp>
#include <kukri/host/launch.hpp>
#include <kukri/testing.hpp>

#include "gemm/weights/quantized.hpp"
#include "support/device.hpp"

namespace kukri::test {
namespace {

using Expand = DeviceTest<default_device, arch::Target::sm_70>;

/// Packs by WeightFormat's offsets, since a program for the emulator has no runtime.
std::vector<uint8_t> packed(const Quantized& q) {
  const WeightFormat& format = q.format;
  std::vector<uint8_t> bytes(q.count * format.matrix_bytes(q.rows, q.cols));
  for (int i = 0; i < q.count * q.rows * q.cols; ++i) {
    const auto col = static_cast<int>(i % q.cols);
    const auto k = static_cast<int>(i / q.cols % q.rows);
    const int64_t batch = i / q.cols / q.rows;
    const int64_t group = (((batch * q.groups) + (k / format.group)) * q.cols) + col;
    uint8_t* const block = &bytes[(batch * format.matrix_bytes(q.rows, q.cols)) +
                                  (col / 64 * format.panel_bytes(q.rows)) + (int64_t{k / 128} * format.block_bytes())];
    const int bit = format.bit_of(k % 128, col % 64);
    block[bit / 8] |= q.values[i] << (bit % 8);
    uint8_t* const scale = block + format.scale_byte(k % 128, col % 64);
    testing::detail::write(format.scale_type, scale, q.scales[group]);
    if (!q.scale_bytes.empty()) *scale = q.scale_bytes[group];
    if (format.zero_points) block[format.zero_point_byte(k % 128, col % 64)] = q.zeros[group];
  }
  return bytes;
}

TEST_F(Expand, RoundsEveryFormatToBothTypes) {
  constexpr int kRows = 171;
  constexpr int kPadded = 176;
  constexpr int kCols = 67;
  for (const WeightFormat& format : every_weight_format()) {
    const Quantized q(format, kRows, kCols, 2);
    const DeviceVector<uint8_t> bytes(device, packed(q));
    const PackedWeights weights{bytes.data(), kRows, kCols, 2};
    for (const DataType type : {DataType::f16, DataType::bf16}) {
      testing::Matrix to(device, {type, kPadded, kCols, Order::column_major, kPadded + 8, 2});
      const auto params = copies::detail::describe_dequantization(weights.view(), format, type, to.view().data,
                                                                  int64_t{2} * to.layout().leading);
      ASSERT_OK(launch<copies::detail::Dequantize>(3, nullptr, params));
      testing::Reference reference;
      for (int i = 0; i < 2 * kPadded * kCols; ++i) {
        const int k = i / kCols % kPadded;
        reference.push_back({k < kRows ? q.weight(k, i % kCols, i / kCols / kPadded, type) : 0});
      }
      EXPECT_OK(testing::check_exact(to, reference)) << format.bits << " bits in groups of " << format.group;
    }
  }
}

}  // namespace
}  // namespace kukri::test
