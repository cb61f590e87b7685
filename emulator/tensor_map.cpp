#include "tensor_map.hpp"

#include <cstring>
#include <initializer_list>

#include <kukri/core/number_types.hpp>

#include "shared_memory.hpp"

namespace kukri::emulator {
namespace {

constexpr int kMaxRowBytes = 256 * 8;

/// Moves to the base pixel of a box's `row` from that of the one before.
void advance(const TensorMap& map, int row, int64_t (&base)[4]) {
  if (map.dimensions == 0) {
    const bool wraps = row % map.batch_rows == 0;
    base[0] += wraps ? 1 - map.batch_rows : 1;
    base[3] += wraps ? 1 : 0;
    return;
  }
  for (int axis = 0; axis < map.dimensions; ++axis) {
    base[axis] += map.steps[axis];
    if (base[axis] <= map.last_base(axis)) return;
    base[axis] = map.lower[axis];
  }
  ++base[3];
}

/// Calls `move(row, skipped, offset, bytes)` for each row of the box that meets the tensor: after `skipped` bytes, the
/// row's next `bytes` lie `offset` past the tensor's start. A store's rows end on a multiple of 16 bytes.
template <class Move>
void for_each_row(const TensorMap& map, const arch::Im2colPosition& at, bool store, Move move) {
  const int64_t start = int64_t{at.channel} * map.element_bytes;
  const int64_t first = std::max<int64_t>(start, 0);
  const int64_t last = std::min(start + map.row_bytes, round_up<int64_t>(map.inner_bytes, store ? 16 : 1));
  if (first >= last) return;
  int64_t base[] = {at.pixel[0], at.pixel[1], at.pixel[2], at.image};
  for (int row = 0; row < map.rows; advance(map, ++row, base)) {
    int64_t offset = first;
    bool inside = true;
    for (int axis = 0; axis < 4 && inside; ++axis) {
      const int64_t index = base[axis] + (axis < 3 ? at.offset[axis] : 0);
      inside = index >= 0 && index < map.extents[axis];
      if (inside) offset += index * map.strides[axis];
    }
    if (inside) move(row, first - start, offset, last - first);
  }
}

void round_to_tf32(uint8_t* floats, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += 4) {
    float value = 0;
    std::memcpy(&value, floats + i, 4);
    value = tfloat32_t(value);
    std::memcpy(floats + i, &value, 4);
  }
}

/// A limit of the driver's, and the value that it is about.
struct Rule {
  bool holds;
  const char* text;
  int64_t found;
};

Status check(std::initializer_list<Rule> rules, const char* where = "") {
  for (const Rule& rule : rules) {
    if (rule.holds) continue;
    return Status::error(StatusCode::device_error, "a tensor map needs %s; found %ld%s", rule.text, rule.found, where);
  }
  return {};
}

Rule within(int64_t value, int64_t most, const char* text) { return {value >= 1 && value <= most, text, value}; }
Rule extent_rule(int64_t extent) { return within(extent, int64_t{1} << 32, "extents of 1 to 2^32"); }

Status set_axis(TensorMap& map, int axis, int64_t extent, int64_t stride, const char* where) {
  map.extents[axis] = extent;
  map.strides[axis] = stride;
  const bool is_stride = stride >= 0 && stride < (int64_t{1} << 40) && stride % 16 == 0;
  return check({extent_rule(extent), {is_stride, "strides that are multiples of 16 below 2^40", stride}}, where);
}

Status set_walk(TensorMap& map, int axis, const Im2colDescription::Axis& along, const char* where) {
  constexpr const char* kCorners[] = {"corners of -32768 to 32767 with 1 spatial dimension",
                                      "corners of -128 to 127 with 2 spatial dimensions",
                                      "corners of -16 to 15 with 3 spatial dimensions"};
  const int limit = 1 << (arch::im2col_bits(map.dimensions) - 1);
  const auto corner = [&](int value) {
    return Rule{value >= -limit && value < limit, kCorners[map.dimensions - 1], value};
  };
  map.lower[axis] = static_cast<int16_t>(along.lower);
  map.upper[axis] = static_cast<int16_t>(along.upper);
  map.steps[axis] = static_cast<uint8_t>(along.step);
  const int64_t bases = along.extent + along.upper - along.lower;
  return check({corner(along.lower),
                corner(along.upper),
                {bases > 0, "extent + upper - lower to be at least 1", bases},
                within(along.step, 8, "steps of 1 to 8")},
               where);
}

/// Adds what the two modes have in common to a map that has its axes.
template <class Description>
Status finish(TensorMap map, const Description& tensor, int64_t inner, int box_inner, arch::TensorMap& opaque) {
  const auto power_of_two = [](int value, int least, int most, const char* text) {
    return Rule{value >= least && value <= most && (value & (value - 1)) == 0, text, value};
  };
  const auto excess = static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.data) % 16);
  const int64_t row_bytes = int64_t{box_inner} * tensor.element_bytes;
  KUKRI_TRY(check({
      power_of_two(tensor.element_bytes, 1, 8, "elements of 1, 2, 4 or 8 bytes"),
      {!tensor.to_tf32 || tensor.element_bytes == 4, "elements of 4 bytes to round to tf32", tensor.element_bytes},
      power_of_two(tensor.swizzle, 16, 128, "a swizzle of 16, 32, 64 or 128 bytes"),
      {excess == 0, "an address that is a multiple of 16, with no remainder", excess},
      extent_rule(inner),
      within(box_inner, 256, "box rows of 1 to 256 elements"),
      {row_bytes % 16 == 0, "box rows that are a multiple of 16 bytes", row_bytes},
      {tensor.swizzle == 16 || row_bytes <= tensor.swizzle, "box rows of no more bytes than the swizzle", row_bytes},
  }));
  map.data = tensor.data;
  map.inner_bytes = inner * tensor.element_bytes;
  map.row_bytes = static_cast<uint16_t>(row_bytes);
  map.element_bytes = static_cast<uint8_t>(tensor.element_bytes);
  map.swizzle = static_cast<uint8_t>(tensor.swizzle);
  map.to_tf32 = tensor.to_tf32;
  static_assert(sizeof map <= sizeof opaque.opaque);
  opaque = {};
  std::memcpy(opaque.opaque, &map, sizeof map);
  return {};
}

}  // namespace

int64_t TensorMap::reach(const arch::Im2colPosition& at, bool store) const {
  int64_t end = 0;
  for_each_row(*this, at, store,
               [&](int, int64_t, int64_t offset, int64_t bytes) { end = std::max(end, offset + bytes); });
  return end;
}

void TensorMap::read_box(const arch::Im2colPosition& at, uint8_t* image) const {
  std::memset(image, 0, box_bytes());
  uint8_t line[kMaxRowBytes] = {};
  for_each_row(*this, at, false, [&](int row, int64_t skipped, int64_t offset, int64_t bytes) {
    std::memcpy(line + skipped, static_cast<const uint8_t*>(data) + offset, bytes);
    if (to_tf32) round_to_tf32(line + skipped, bytes);
    for (int i = 0; i < row_bytes; i += 16) {
      std::memcpy(image + swizzled((row * row_bytes) + i, swizzle), line + i, 16);
    }
  });
}

void TensorMap::write_box(const arch::Im2colPosition& at, const uint8_t* image) const {
  uint8_t line[kMaxRowBytes];
  for_each_row(*this, at, true, [&](int row, int64_t skipped, int64_t offset, int64_t bytes) {
    for (int i = 0; i < row_bytes; i += 16) {
      std::memcpy(line + i, image + swizzled((row * row_bytes) + i, swizzle), 16);
    }
    std::memcpy(static_cast<uint8_t*>(const_cast<void*>(data)) + offset, line + skipped, bytes);
  });
}

Status encode_tensor_map(const TensorDescription& tensor, int64_t room, arch::TensorMap& map) {
  KUKRI_TRY(check({within(tensor.box_outer, 256, "a box of 1 to 256 rows"),
                   within(tensor.box_batches, 256, "a box of 1 to 256 batches"),
                   within(int64_t{tensor.box_outer} * tensor.box_batches, 1 << 14, "a box that fits in shared memory"),
                   {tensor.rank >= 3 && tensor.rank <= 5, "a rank of 3, 4 or 5", tensor.rank}}));
  TensorMap encoded{.room = room,
                    .rows = static_cast<uint16_t>(tensor.box_outer * tensor.box_batches),
                    .batch_rows = static_cast<uint16_t>(tensor.box_outer),
                    .rank = static_cast<uint8_t>(tensor.rank)};
  KUKRI_TRY(set_axis(encoded, 0, tensor.outer, tensor.outer_stride, " for the outer dimension"));
  KUKRI_TRY(set_axis(encoded, 3, tensor.batches, tensor.batch_stride, " for the batches"));
  for (int i = 0; i < tensor.rank - 3; ++i) {
    KUKRI_TRY(set_axis(encoded, 1 + i, tensor.higher[i].extent, tensor.higher[i].stride, " for a higher axis"));
  }
  return finish(encoded, tensor, tensor.inner, tensor.box_inner, map);
}

Status encode_tensor_map(const Im2colDescription& tensor, int64_t room, arch::TensorMap& map) {
  KUKRI_TRY(check({within(tensor.dimensions, 3, "1, 2 or 3 spatial dimensions"),
                   within(tensor.box_pixels, 1024, "a box of 1 to 1024 pixels")}));
  TensorMap encoded{.room = room,
                    .rows = static_cast<uint16_t>(tensor.box_pixels),
                    .dimensions = static_cast<uint8_t>(tensor.dimensions)};
  constexpr const char* kWhere[] = {" along W", " along H", " along D"};
  for (int axis = 0; axis < tensor.dimensions; ++axis) {
    KUKRI_TRY(set_axis(encoded, axis, tensor.axes[axis].extent, tensor.axes[axis].stride, kWhere[axis]));
    KUKRI_TRY(set_walk(encoded, axis, tensor.axes[axis], kWhere[axis]));
  }
  KUKRI_TRY(set_axis(encoded, 3, tensor.images, tensor.image_stride, " for the images"));
  return finish(encoded, tensor, tensor.channels, tensor.box_channels, map);
}

}  // namespace kukri::emulator
