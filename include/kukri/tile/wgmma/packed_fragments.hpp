// A thread's share of `depth` of K of a strip of packed weights, on its way from shared memory to wgmma's A. Each has:
//
// - `read(block, k)`, for the weights from `k` of that block on. A group that started before `k` keeps its scales.
// - `expand(a)`, which fills in the fragment of each wgmma.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/fragment.hpp>
#include <kukri/tile/main_loop_config.hpp>
#include <kukri/tile/wgmma/byte_dequantizer.hpp>
#include <kukri/tile/wgmma/dequantizers.hpp>

namespace kukri::tile::detail {

/// The block in a stage that has this row of the kernel's A, and this place in K.
template <MainLoopConfig config>
KUKRI_DEVICE arch::SharedAddress packed_block(arch::SharedAddress tile, int row, int k) {
  constexpr WeightFormat format = config.packed;
  constexpr auto kPanelBytes = static_cast<int>(format.panel_bytes(config.a.depth));
  return tile + ((row >> 6) * kPanelBytes) + (k / WeightFormat::kBlockDepth * format.block_bytes());
}

/// Sets the dequantizers of the groups from `k` of a block on, if one starts there. They take scales of `scale_type`.
template <WeightFormat stored, DataType scale_type, class Dequantizer, int count>
KUKRI_DEVICE void read_groups(Dequantizer (&groups)[count], arch::SharedAddress block, int k, int thread) {
  constexpr WeightFormat format = stored;
  constexpr int kScaleBytes = size_of(format.scale_type);
  KUKRI_UNROLL
  for (int g = 0; g < count && k % format.group == 0; ++g) {
    const int first = k + (g * format.group);
    const arch::SharedAddress mine = block + ((thread & ~3) >> (2 - kScaleBytes));
    const auto scales = arch::ld_shared<kukri::detail::Unsigned<16 * kScaleBytes>>(mine + format.scale_byte(first, 0));
    groups[g].set(scales_as<scale_type, format.scale_type>(scales),
                  format.zero_points ? arch::ld_shared<uint32_t>(mine + format.zero_point_byte(first, 0)) : 0);
  }
}

/// For f16 and bf16, whose fragments the format follows.
template <MainLoopConfig config, int depth>
class PackedHalves {
  static constexpr int kBits = config.packed.bits;
  static constexpr int kVectors = kBits * depth / 256;  ///< Of 16 bytes.
  static constexpr int kGroups = ceil_div(depth, config.packed.group);

 public:
  using Dequantizer = DequantizerFor<config>;

  KUKRI_DEVICE void read(arch::SharedAddress block, int k) {
    constexpr WeightFormat format = config.packed;
    const int thread = arch::thread_index() & (arch::kWarpgroupThreads - 1);
    KUKRI_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      words_[v] = arch::ld_shared<Fragment<uint32_t, 4>>(block + (format.bit_of(k + (v * depth / kVectors), 0) / 8) +
                                                         (16 * thread));
    }
    read_groups<config.packed, config.b.type>(groups_, block, k, thread);
  }

  KUKRI_DEVICE void expand(Fragment<uint32_t, 4>* a) const {
    KUKRI_UNROLL
    for (int r = 0; r < depth / 4; ++r) {
      const int word = r * kBits / 16;
      a[r / 4][r % 4] = groups_[r * kGroups / (depth / 4)].expand(words_[word / 4][word % 4], r * kBits % 16, r % 2);
    }
  }

 private:
  Fragment<uint32_t, 4> words_[kVectors];
  Dequantizer groups_[kGroups];
};

/// For 4-bit integers into e4m3 or s8. Of each 16 of K, lane t of a quad needs 4t to 4t + 3, while the bytes of the
/// word that is stored for lane u have 2u, 2u + 8, 2u + 1 and 2u + 9. So it takes two bytes from each of two lanes'
/// words.
template <MainLoopConfig config, int depth>
class PackedBytes {
  static constexpr int kVectors = depth / 64;  ///< Of 16 bytes, from each of those lanes.
  static constexpr int kGroups = ceil_div(depth, config.packed.group);

 public:
  using Dequantizer = ByteDequantizer<config.b.type, config.packed>;

  KUKRI_DEVICE void read(arch::SharedAddress block, int k) {
    constexpr WeightFormat format = config.packed;
    const int thread = arch::thread_index() & (arch::kWarpgroupThreads - 1);
    const int first_source = (thread & ~3) + (2 * (thread & 1));
    KUKRI_UNROLL
    for (int i = 0; i < 2 * kVectors; ++i) {
      words_[i / 2][i % 2] = arch::ld_shared<Fragment<uint32_t, 4>>(block + (format.bit_of(k + (64 * (i / 2)), 0) / 8) +
                                                                    (16 * (first_source + (i % 2))));
    }
    read_groups<config.packed, format.scale_type>(groups_, block, k, thread);
  }

  KUKRI_DEVICE void expand(Fragment<uint32_t, 4>* a) const {
    const uint32_t bytes = (arch::thread_index() & 2) == 0 ? 0x6240 : 0x7351;
    KUKRI_UNROLL
    for (int word = 0; word < depth / 16; ++word) {
      const uint32_t codes = arch::prmt(words_[word / 4][0][word % 4], words_[word / 4][1][word % 4], bytes);
      KUKRI_UNROLL
      for (int row = 0; row < 2; ++row)
        a[word / 2][(2 * (word % 2)) + row] = groups_[word * kGroups / (depth / 16)].expand(codes, row);
    }
  }

 private:
  Fragment<uint32_t, 4> words_[kVectors][2];
  Dequantizer groups_[kGroups];
};

template <MainLoopConfig config, int depth>
using PackedFragmentsFor =
    kukri::detail::Conditional<size_of(config.b.type) == 1, PackedBytes<config, depth>, PackedHalves<config, depth>>;

}  // namespace kukri::tile::detail
