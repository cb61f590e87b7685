#include "placed_batch.hpp"

namespace kukri::test {
namespace {

/// How far the views of an array of pointers start past each pointer.
constexpr int kStart = 8;

Geometry geometry_of(int rows, int cols, int count, Lay lay) {
  if (lay.order == Order::column_major)
    return geometry_of(cols, rows, count, {Order::row_major, lay.spacing}).transposed();
  const int64_t length = std::max(cols, 1);
  switch (lay.spacing) {
    case Spacing::packed:
      return {rows, cols, length, 1, count, rows * length};
    case Spacing::odd:
      return {rows, cols, (length + 1) | 1, 1, count, (rows * ((length + 1) | 1)) + 1};
    case Spacing::scattered:
      return {rows, cols, -3 * length, 2, count, 3 * length * rows};
    default:
      const int64_t leading = ((length / 8) + 1) * 8;
      return {rows, cols, leading, 1, count, (rows * leading) + 8};
  }
}

int64_t origin_of(const Geometry& geometry, Spacing spacing) {
  return spacing == Spacing::scattered ? geometry.batch_stride : spacing == Spacing::odd ? 1 : 0;
}

Status report(const std::optional<int64_t>& offset, const char* fault) {
  return offset ? Status::error(StatusCode::device_error, "%s, first at offset %ld", fault, *offset) : Status{};
}

}  // namespace

PlacedBatch::PlacedBatch(Device& device, DataType type, int rows, int cols, int count, const Lay& lay)
    : type_(type),
      lay_(lay),
      geometry_(geometry_of(rows, cols, lay.batch == BatchForm::shared ? 1 : count, lay)),
      memory_(device, type, origin_of(geometry_, lay.spacing), geometry_.batch_count * geometry_.batch_stride),
      pointers_(device, lay.batch == BatchForm::pointers ? count * sizeof(void*) : 0) {
  if (pointers_.bytes() == 0) return;
  std::vector<char*> addresses;
  for (int batch = 0; batch < count; ++batch) {
    addresses.push_back(static_cast<char*>(memory_.on_device()) + ((offset(0, 0, batch) - kStart) * size_of(type)));
  }
  testing::detail::require(device.copy(pointers_.data(), static_cast<void*>(addresses.data()), pointers_.bytes()));
}

int64_t PlacedBatch::offset(int row, int col, int batch) const {
  return geometry_.offset(row, col, lay_.batch == BatchForm::pointers ? count() - 1 - batch : batch);
}

AnyView PlacedBatch::view() const {
  if (pointers_.bytes() == 0) return {memory_.on_device(), type_, geometry_, lay_.conjugate};
  AnyView listed(nullptr, type_, geometry_.batched(count(), 0), lay_.conjugate);
  listed.pointers = pointers_.data<void*>();
  listed.start = kStart;
  return listed;
}

void PlacedBatch::write(const std::vector<Dense>& matrices) {
  for (int batch = 0; batch < count(); ++batch) {
    matrices[batch].for_each([&](int row, int col) {
      testing::detail::write_number(type_, memory_.on_host(offset(row, col, batch)),
                                    as_viewed(matrices[batch](row, col)));
    });
  }
  memory_.upload();
}

Status PlacedBatch::read(std::vector<Dense>& matrices) {
  matrices.assign(count(), Dense(geometry_.rows, geometry_.cols));
  const auto elements = [&](auto allow) {
    for (int batch = 0; batch < count(); ++batch) {
      matrices[batch].for_each([&](int row, int col) {
        const int64_t at = offset(row, col, batch);
        allow(at, 1);
        matrices[batch](row, col) = as_viewed(testing::detail::read_number(type_, memory_.on_host(at)));
      });
    }
  };
  std::optional<int64_t> stray;
  KUKRI_TRY(memory_.find_stray(elements, stray));
  return report(stray, "memory outside the output's elements was written");
}

Status PlacedBatch::check_unchanged() {
  std::optional<int64_t> changed;
  KUKRI_TRY(memory_.find_change(changed));
  return report(changed, "a matrix that should stay as it was has been written");
}

}  // namespace kukri::test
