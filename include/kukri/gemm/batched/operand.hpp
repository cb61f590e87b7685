// One operand of the batched kernel: the copy of whole matrices to shared memory, and a lane's reads from there.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/gemm/batched/layout.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::gemm::detail {

/// Of `tile`, only the type and the Major count.
template <tile::OperandTile tile>
class HeldOperand {
  static constexpr int kSize = size_of(tile.type);
  static constexpr bool kAlongK = tile.major == arch::Major::k;

 public:
  /// For the group that starts at batch `first`.
  KUKRI_DEVICE HeldOperand(const AnyConstView& lines, const RunLayout& layout, arch::SharedAddress memory, int first)
      : lines_(lines), layout_(layout), first_(first), memory_(memory + (layout.packed ? skew(matrix(0)) : 0)) {}

  /// A block of `threads` threads starts to copy `count` matrices. The caller commits and waits.
  template <int threads>
  KUKRI_DEVICE void fetch(int count) const {
    const bool by_warps = !layout_.packed && count > 1;
    const int thread = by_warps ? arch::thread_index() & 31 : arch::thread_index();
    const int team = by_warps ? arch::kWarpThreads : threads;
    const auto lines = static_cast<int>(lines_.rows) * (layout_.packed ? count : 1);
    KUKRI_NO_UNROLL
    for (int held = by_warps ? arch::thread_index() >> 5 : 0; held < (by_warps ? count : 1); held += threads / 32) {
      if (layout_.dense) {
        copy_run(start_of(held), matrix(held), lines * layout_.line_bytes, thread, team);
      } else {
        copy_lines(start_of(held), matrix(held), lines, thread, team);
      }
    }
  }

  /// A lane's `count` rows of A or columns of B, from one place in K on. Number i lies `Places::of(i)` after the first.
  /// What those outside the matrix read is never used.
  template <int count, class Places>
  class Lines {
   public:
    KUKRI_DEVICE Lines(const HeldOperand& operand, int held, int first, int k)
        : line_bytes_(operand.layout_.line_bytes) {
      const arch::SharedAddress start =
          operand.start_of(held) + (kAlongK ? k * kSize : (k * line_bytes_) + (first * kSize));
      KUKRI_UNROLL
      for (int i = 0; i < kStarts; ++i) {
        starts_[i] =
            start +
            (kAlongK ? lesser(first + Places::of(i), static_cast<int>(operand.lines_.rows) - 1) * line_bytes_ : 0);
      }
    }

    template <class T>
    [[nodiscard]] KUKRI_DEVICE T read(int i, int k, bool inside) const {
      const arch::SharedAddress address =
          kAlongK ? starts_[i % kStarts] + (k * kSize) : starts_[0] + (k * line_bytes_) + (Places::of(i) * kSize);
      return inside ? arch::ld_shared<T>(address) : T{0};
    }

    KUKRI_DEVICE void advance(int k) {
      KUKRI_UNROLL
      for (arch::SharedAddress& start : starts_) start += k * (kAlongK ? kSize : line_bytes_);
    }

   private:
    static constexpr int kStarts = kAlongK ? count : 1;

    arch::SharedAddress starts_[kStarts];
    int line_bytes_;
  };

 private:
  using Bits = kukri::detail::Unsigned<8 * lesser(kSize, 8)>;

  static KUKRI_DEVICE int skew(const void* address) {
    return static_cast<int>(reinterpret_cast<uint64_t>(address) % 16);
  }

  [[nodiscard]] KUKRI_DEVICE const char* matrix(int held) const {
    return reinterpret_cast<const char*>(lines_.matrix_of<const ElementOf<tile.type>>(first_ + held));
  }
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress start_of(int held) const {
    const arch::SharedAddress start = memory_ + (held * layout_.matrix_bytes);
    if (layout_.packed) return start;
    return start + skew(matrix(held));
  }

  /// What comes before the first aligned vector goes an element to a thread.
  static KUKRI_DEVICE void copy_run(arch::SharedAddress to, const char* from, int bytes, int thread, int team) {
    const int head = lesser(-skew(from) & 15, bytes);
    int at = head + (16 * thread);
    KUKRI_UNROLL_4
    for (; at + 16 <= bytes; at += 16 * team) arch::cp_async<16>(to + at, from + at);
    if (at < bytes) arch::cp_async<16>(to + at, from + at, bytes - at);
    if (const int mine = thread * sizeof(Bits); mine < head)
      arch::st_shared(to + mine, arch::ld_global<Bits>(from + mine));
  }

  KUKRI_DEVICE void copy_lines(arch::SharedAddress to, const char* from, int lines, int thread, int team) const {
    const auto length = static_cast<int>(lines_.cols) * kSize;
    const int64_t stride = lines_.rows > 1 ? lines_.row_stride * kSize : length;
    KUKRI_NO_UNROLL
    for (int i = thread; i < lines * layout_.vectors.value(); i += team) {
      const int line = layout_.vectors.quotient(i);
      const char* const start = from + (line * stride);
      const arch::SharedAddress place = to + (line * layout_.line_bytes);
      const int along = (16 * layout_.vectors.remainder(i)) - skew(start);
      const int valid = lesser(length - along, 16);
      // What a first vector holds ahead of its line is never used, but has to be a part of the operand.
      if (start + along < from) {
        KUKRI_NO_UNROLL
        for (int at = 0; at < along + valid; at += sizeof(Bits))
          arch::st_shared(place + at, arch::ld_global<Bits>(start + at));
      } else if (valid > 0) {
        arch::cp_async<16>(place + along, start + along, valid);
      }
    }
  }

  const AnyConstView& lines_;
  const RunLayout& layout_;
  int first_;
  arch::SharedAddress memory_;
};

}  // namespace kukri::gemm::detail
