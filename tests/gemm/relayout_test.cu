// The kernel that transposes and splits operands, on its own.
#include <cmath>
#include <vector>

#include <kukri/copies/relayout.hpp>
#include <kukri/host/launch.hpp>
#include <kukri/testing.hpp>

#include "support/device.hpp"

namespace kukri::test {
namespace {

using copies::detail::RelayoutParams;
using testing::Matrix;
using testing::MatrixLayout;

/// A source, the poisoned place for its copy, and what must appear there.
struct Job {
  Job(Device& device, const MatrixLayout& layout, bool splits)
      : split(splits),
        width(split ? 3 * round_up<int64_t>(layout.cols, 32)
                    : round_up<int64_t>(layout.cols, 16 / size_of(layout.type))),
        from(device, layout),
        to(device, {.type = split ? DataType::bf16 : layout.type,
                    .rows = layout.rows,
                    .cols = width,
                    .leading = width + 16,
                    .batch_count = layout.batch_stride == 0 ? 1 : layout.batch_count}) {
    if (layout.type == DataType::f32) {
      testing::fill_normal(from, 1);
    } else {
      testing::fill_integers(from, 0, 255, 1);
    }
  }

  [[nodiscard]] copies::detail::RelayoutCopy copy(const AnyConstView& source) const {
    return copies::detail::describe_relayout(source, to.view().data, (width + 16) * size_of(to.layout().type), split);
  }

  [[nodiscard]] double expected(int64_t row, int64_t place, int64_t batch) const {
    const int64_t col = split ? (place / 96 * 32) + (place % 32 / 8 * 8) + (place % 8 / 2) + (4 * (place % 2)) : place;
    double rest = col < from.layout().cols ? from.get(row, col, batch) : 0;
    if (!split) return rest;
    rest *= 0x1p23;
    double part = 0;
    for (int64_t i = 0; i <= place % 96 / 32; ++i) {
      rest -= part;
      const double unit = rest == 0 ? 1 : std::ldexp(1, std::ilogb(rest) - 7);
      part = std::nearbyint(rest / unit) * unit;
    }
    return part;
  }

  Status check() {
    testing::Reference reference;
    for (int64_t batch = 0; batch < to.layout().batch_count; ++batch) {
      for (int64_t row = 0; row < to.layout().rows; ++row) {
        for (int64_t place = 0; place < width; ++place) reference.push_back({expected(row, place, batch)});
      }
    }
    return testing::check_exact(to, reference);
  }

  bool split;
  int64_t width;
  Matrix from;
  Matrix to;
};

using Relayout = DeviceTest<default_device, arch::Target::sm_70>;

TEST_F(Relayout, CopiesThreeBatchesOfAnyLayoutAtOnce) {
  const MatrixLayout layouts[] = {{.rows = 1, .cols = 1},
                                  {.rows = 256, .cols = 128},
                                  {.rows = 150, .cols = 133, .leading = 160, .batch_count = 2},
                                  {.rows = 131, .cols = 67, .batch_count = 2, .offset = 1},
                                  {.rows = 16, .cols = 260, .batch_count = 3, .batch_stride = 0}};
  for (MatrixLayout layout : layouts) {
    for (const Order order : {Order::column_major, Order::row_major}) {
      layout.order = order;
      MatrixLayout bytes = layout;
      bytes.type = DataType::u8;
      Job jobs[] = {{device, bytes, false}, {device, layout, false}, {device, layout, true}};
      RelayoutParams params;
      for (int i = 0; i < 3; ++i) params.copies[i] = jobs[i].copy(jobs[i].from.view());
      ASSERT_OK(launch<copies::detail::Relayout>(3, nullptr, params));
      for (Job& job : jobs) EXPECT_OK(job.check()) << layout.rows << " x " << layout.cols;
    }
  }
}

TEST_F(Relayout, FollowsPointersAndNegativeStrides) {
  Job job(device, {.type = DataType::u8, .rows = 40, .cols = 130, .order = Order::column_major, .batch_count = 2},
          false);
  const AnyConstView matrices = job.from.view();
  const auto last = [&](int batch) { return reinterpret_cast<uintptr_t>(matrices.address(39, 129, batch)); };
  const DeviceVector<uintptr_t> lasts(device, {last(1), last(0)});
  AnyConstView backwards(nullptr, DataType::u8, {40, 130, -1, -40, 2});
  backwards.pointers = reinterpret_cast<const void* const*>(lasts.data());
  RelayoutParams params;
  params.copies[1] = job.copy(backwards);
  ASSERT_OK(launch<copies::detail::Relayout>(8, nullptr, params));

  ASSERT_OK(job.to.check_guards());
  for (int i = 0; i < 2 * 40 * 130; ++i) {
    const int col = i % 130;
    const int row = i / 130 % 40;
    const int batch = i / 130 / 40;
    ASSERT_EQ(job.to.get(row, col, batch), job.from.get(39 - row, 129 - col, 1 - batch));
  }
}

}  // namespace
}  // namespace kukri::test
