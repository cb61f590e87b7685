// Fetches operand tiles whose lines lie anywhere in a matrix, which TMA cannot do on Hopper.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/operand_tile.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::tile::detail {

/// A warp copies whole tiles with cp.async. K runs along their lines, which in the source are whole aligned vectors of
/// 16 bytes, fewer than 2^32 in all.
template <OperandTile tile>
class GatherLoader {
  static constexpr int kSize = size_of(tile.type);
  static constexpr int kLanes = tile.depth * kSize / 16;  ///< That share a line.
  static constexpr int kLines = arch::kWarpThreads / kLanes;
  static constexpr uint32_t kNone = ~0U;

 public:
  /// Line i of the tile is row `rows[i]` of the source, or zeros if there is none. Those from `count` on are left out.
  KUKRI_DEVICE GatherLoader(const StridedSource& source, const int32_t* rows, int count)
      : source_(source), count_(count) {
    KUKRI_UNROLL
    for (int first = 0; first < tile.extent; first += arch::kWarpThreads) {
      const int line = first + lane_index();
      const int row = line < lesser(count, tile.extent) ? rows[line] : -1;
      const auto vectors = static_cast<uint32_t>(row * (source.lines.row_stride * kSize / 16));
      starts_[first / arch::kWarpThreads] = row >= 0 && row < source.lines.rows ? vectors : kNone;
    }
  }

  /// Returns when the tile from `k` on has landed, and wgmma may read it after a barrier.
  KUKRI_DEVICE void load(arch::SharedAddress to, int k) const {
    constexpr layout::SwizzledTile storage = tile.storage();
    const auto lane = static_cast<unsigned>(lane_index());
    const auto along = static_cast<int>(lane % kLanes * (16 / kSize));
    const auto first_line = static_cast<int>(lane / kLanes);
    const bool inside = along < static_cast<int>(source_.lines.cols) - k;
    const char* const column = static_cast<const char*>(source_.lines.data) + (kSize * (int64_t{k} + along));
    const int start = storage.offset(along, first_line);
    KUKRI_UNROLL
    for (int line = 0; line < tile.extent; line += kLines) {
      if (line % 16 == 0 && line >= count_) break;
      const uint32_t from =
          arch::shfl_sync(starts_[line / arch::kWarpThreads], (line % arch::kWarpThreads) + first_line);
      arch::cp_async<16>(to + storage.moved(start, 0, line), column + (uint64_t{from} * 16),
                         inside && from != kNone ? 16 : 0);
    }
    arch::cp_async_commit_group();
    arch::cp_async_wait_group<0>();
    arch::fence_proxy_async();
  }

 private:
  const StridedSource& source_;
  int count_;
  uint32_t starts_[ceil_div(tile.extent, arch::kWarpThreads)];  ///< Of the lines, in vectors. Each lane has some.
};

}  // namespace kukri::tile::detail
