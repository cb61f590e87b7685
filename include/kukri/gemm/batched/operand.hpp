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
  /// The first matrix goes to `memory`, and each later one `stride` bytes further.
  KUKRI_DEVICE HeldOperand(const AnyConstView& lines, const RunLayout& layout, arch::SharedAddress memory, int stride)
      : lines_(lines), layout_(layout), memory_(memory), stride_(stride) {}

  /// A block of `threads` threads starts to copy `count` matrices. The caller commits and waits.
  template <int threads>
  KUKRI_DEVICE void fetch(int first, int count) const {
    KUKRI_NO_UNROLL
    for (int i = arch::thread_index(); i < count * layout_.runs.value() * layout_.vectors.value(); i += threads) {
      const int of_all = layout_.vectors.quotient(i);
      const int held = layout_.runs.quotient(of_all);
      const int run = layout_.runs.remainder(of_all);
      const auto* const matrix = static_cast<const char*>(lines_.matrix(first + held));
      const char* const start = matrix + (run * lines_.row_stride * kSize);
      const int along = (16 * layout_.vectors.remainder(i)) - skew(start);
      const int valid = lesser(layout_.run_bytes - along, 16);
      const arch::SharedAddress to = memory_ + (held * stride_) + skew(matrix) + (run * layout_.line_bytes) + along;
      // What a first vector holds ahead of its run is never used, but has to be a part of the operand.
      if (along < 0 && start + along < (layout_.packed ? static_cast<const char*>(lines_.data) : matrix)) {
        copy_elements(to - along, start, valid + along);
      } else if (valid > 0) {
        arch::cp_async<16>(to, start + along, valid);
      }
    }
  }

  /// A lane's `count` rows of A, or columns of B. Those outside the matrix repeat its last.
  template <int count>
  class Lines {
   public:
    /// Number i is `first + place_of(i)`.
    template <class PlaceOf>
    KUKRI_DEVICE Lines(const HeldOperand& operand, int batch, int held, int first, PlaceOf place_of)
        : k_bytes_(kAlongK ? kSize : operand.layout_.line_bytes) {
      const auto last = static_cast<int>(kAlongK ? operand.lines_.rows : operand.lines_.cols) - 1;
      const arch::SharedAddress matrix = operand.memory_ + (held * operand.stride_) + skew(operand.lines_.matrix(batch));
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i) {
        starts_[i] = matrix + (lesser(first + place_of(i), last) * (kAlongK ? operand.layout_.line_bytes : kSize));
      }
    }

    template <class T>
    [[nodiscard]] KUKRI_DEVICE T read(int i, int k, bool inside) const {
      return inside ? arch::ld_shared<T>(starts_[i] + (k * k_bytes_)) : T{0};
    }

   private:
    arch::SharedAddress starts_[count];
    int k_bytes_;
  };

 private:
  static KUKRI_DEVICE int skew(const void* address) { return static_cast<int>(reinterpret_cast<uint64_t>(address) % 16); }

  static KUKRI_DEVICE void copy_elements(arch::SharedAddress to, const char* from, int bytes) {
    using Bits = kukri::detail::Unsigned<8 * lesser(kSize, 8)>;
    KUKRI_NO_UNROLL
    for (int i = 0; i < bytes; i += sizeof(Bits)) arch::st_shared(to + i, arch::ld_global<Bits>(from + i));
  }

  const AnyConstView& lines_;
  const RunLayout& layout_;
  arch::SharedAddress memory_;
  int stride_;
};

}  // namespace kukri::gemm::detail
