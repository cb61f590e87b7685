// Under Config::unaligned, the multistage kernel fetches its tiles an element at a time. Neighbouring lanes take
// neighbouring elements, so their copies coalesce wherever a line starts.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::gemm::detail {

/// It has the calls of tile::AsyncLoader, for elements of 4 or 8 bytes that are adjacent, in lines under 2 GiB apart.
template <class Storage, int threads>
class ElementLoader {
  static constexpr tile::OperandTile kTile = Storage::kTile;
  static constexpr bool kAlongK = kTile.major == arch::Major::k;
  static constexpr int kSize = size_of(kTile.type);
  static constexpr int kInner = kAlongK ? kTile.depth : kTile.extent;
  static constexpr int kOuter = kAlongK ? kTile.extent : kTile.depth;
  /// One pass of the block takes this many elements from each of this many lines.
  static constexpr int kLength = greater(lesser(kInner & -kInner, arch::kWarpThreads), threads / (kOuter & -kOuter));
  static constexpr int kLines = threads / kLength;
  static constexpr int kAlong = kInner / kLength;
  static constexpr int kPasses = kAlong * (kOuter / kLines);
  static_assert(kInner % kLength == 0, "the block has more threads than the tile has elements");

 public:
  KUKRI_DEVICE ElementLoader(const tile::StridedSource& source, int mn, int k, int batch)
      : line_bytes_(static_cast<int>(source.lines.row_stride) * kSize) {
    const int thread = arch::thread_index();
    const auto along = static_cast<int>(thread % unsigned{kLength});
    const auto line = static_cast<int>(thread / unsigned{kLength});
    const int64_t inner = int64_t{kAlongK ? k : mn} + along;
    const int64_t outer = int64_t{kAlongK ? mn : k} + line;
    using Bits = kukri::detail::Unsigned<8 * kSize>;
    first_ = reinterpret_cast<int64_t>(source.lines.matrix_of<const Bits>(batch) + source.lines.offset(outer, inner));
    inner_left_ = static_cast<int>(source.lines.cols - inner);
    lines_left_ = k >= 0 ? static_cast<int>(source.lines.rows - outer) : 0;
    offset_ = arch::shfl_sync(Storage::store_offset(along, line), thread);  // Or it is worked out for every copy.
  }

  KUKRI_DEVICE void start(arch::SharedAddress /*tile*/) const {}

  KUKRI_DEVICE void proceed(arch::SharedAddress tile, int part, int parts, bool wanted) const {
    KUKRI_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (pass * parts / kPasses != part) continue;
      const int along = pass % kAlong * kLength;
      const int line = pass / kAlong * kLines;
      arch::cp_async_if<kSize>(
          wanted, tile + Storage::moved(offset_, along, line),
          reinterpret_cast<const char*>(line == 0 ? first_ : arch::mad_wide_s32(line_bytes_, line, first_)) +
              (along * kSize),
          line < (along < inner_left_ ? lines_left_ : 0) ? kSize : 0);
    }
  }

  KUKRI_DEVICE void finish(arch::SharedAddress /*tile*/) {
    first_ = kAlongK ? first_ + (kTile.depth * kSize) : arch::mad_wide_s32(line_bytes_, kTile.depth, first_);
    (kAlongK ? inner_left_ : lines_left_) -= kTile.depth;
  }

 private:
  int line_bytes_;
  int64_t first_;  ///< An address.
  int inner_left_;
  int lines_left_;
  int offset_;
};

}  // namespace kukri::gemm::detail
