// All the device memory of one call, whatever its arguments are.
#pragma once

#include <cstdint>
#include <vector>

#include "support/spy.hpp"
#include "support/stream.hpp"

namespace kukri::test {

/// A device that remembers what is allocated through it.
class TrialMemory final : public ForwardingDevice {
 public:
  /// The bytes of all the blocks, end to end.
  using Image = std::vector<uint8_t>;

  struct Block {
    void* data;
    size_t bytes;  ///< A multiple of 16.
  };

  explicit TrialMemory(Device& device) { real = &device; }

  Status allocate(void*& data, size_t bytes) override {
    bytes = round_up<size_t>(bytes, 16);
    KUKRI_TRY(real->allocate(data, bytes));
    blocks_.push_back({data, bytes});
    return {};
  }
  void release(void* data) override {
    std::erase_if(blocks_, [&](const Block& block) { return block.data == data; });
    real->release(data);
  }

  /// Calls `visit(block, its offset in an image)`, which returns a Status.
  template <class Visit>
  Status for_each_block(Visit visit) const {
    size_t offset = 0;
    for (const Block& block : blocks_) {
      KUKRI_TRY(visit(block, offset));
      offset += block.bytes;
    }
    return {};
  }

  /// These two wait for all the device's work.
  [[nodiscard]] Image read() const {
    Image image;
    testing::detail::require(for_each_block([&](Block block, size_t offset) {
      image.resize(offset + block.bytes);
      return real->copy(&image[offset], block.data, block.bytes);
    }));
    return image;
  }
  Status write(const Image& image) const {
    return for_each_block(
        [&](Block block, size_t offset) { return real->copy(block.data, &image.at(offset), block.bytes); });
  }

  /// These two only enqueue. The image is on the GPU.
  Status read(uint8_t* image, cudaStream_t stream) const {
    return for_each_block([&](Block block, size_t offset) {
      return cuda(cudaMemcpyAsync(image + offset, block.data, block.bytes, cudaMemcpyDefault, stream));
    });
  }
  Status write(const uint8_t* image, cudaStream_t stream) const {
    return for_each_block([&](Block block, size_t offset) {
      return cuda(cudaMemcpyAsync(block.data, image + offset, block.bytes, cudaMemcpyDefault, stream));
    });
  }

 private:
  std::vector<Block> blocks_;
};

}  // namespace kukri::test
