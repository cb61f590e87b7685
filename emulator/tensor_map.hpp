// What the emulator keeps in an arch::TensorMap, and how a box moves between a tensor and a dense image of it.
#pragma once

#include <kukri/host/device.hpp>

namespace kukri::emulator {

/// Both modes in one form: a tiled map is images whose H and D are its higher axes, and whose batches are the images.
struct TensorMap {
  static constexpr uint32_t kMagic = 0x726b756b;

  const void* data = nullptr;
  int64_t room = 0;  ///< Bytes from `data` to the end of its allocation.
  int64_t inner_bytes = 0;
  int64_t extents[4] = {1, 1, 1, 1};  ///< W, H, D and images.
  int64_t strides[4] = {};
  uint32_t magic = kMagic;
  int16_t lower[3] = {};  // Narrow types, since all this must fit in 128 bytes.
  int16_t upper[3] = {};
  uint16_t row_bytes = 0;
  uint16_t rows = 0;
  uint16_t batch_rows = 0;  ///< Of a tiled map: how many of those each batch has.
  uint8_t steps[3] = {1, 1, 1};
  uint8_t dimensions = 0;  ///< The spatial ones of im2col mode, or 0 for a tiled map.
  uint8_t rank = 0;        ///< Of a tiled map.
  uint8_t element_bytes = 0;
  uint8_t swizzle = 0;
  bool to_tf32 = false;

  [[nodiscard]] int box_bytes() const { return row_bytes * rows; }
  [[nodiscard]] int64_t last_base(int axis) const { return extents[axis] - 1 + upper[axis]; }

  /// How many bytes past `data` the copy of this box reaches.
  [[nodiscard]] int64_t reach(const arch::Im2colPosition& at, bool store) const;
  /// The image is the box as it lies in shared memory, swizzled.
  void read_box(const arch::Im2colPosition& at, uint8_t* image) const;
  void write_box(const arch::Im2colPosition& at, const uint8_t* image) const;
};

inline arch::Im2colPosition as_pixel(arch::TensorPosition at, int rank) {
  return {at.inner, {at.outer, rank > 3 ? at.higher[0] : 0, rank > 4 ? at.higher[1] : 0}, at.batch};
}

/// These apply the limits of the driver's cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col.
Status encode_tensor_map(const TensorDescription& tensor, int64_t room, arch::TensorMap& map);
Status encode_tensor_map(const Im2colDescription& tensor, int64_t room, arch::TensorMap& map);

}  // namespace kukri::emulator
