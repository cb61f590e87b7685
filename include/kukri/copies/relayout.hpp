// wgmma reads 8-bit and tf32 operands only along K. This kernel transposes them into a workspace at the speed of
// memory, and on the way splits floats for f32x3.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/copies/relayout_params.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/numeric/bf16_split.hpp>

namespace kukri::copies::detail {

/// A thread's share of a piece: 16 bytes of each of four neighbouring lines. Consecutive threads go along the lines.
template <class Element>
class PieceShare {
 public:
  static constexpr int kSize = sizeof(Element);
  static constexpr int kSide = RelayoutCopy::side(kSize);
  static constexpr int kLength = 16 / kSize;
  static constexpr int kLines = 4;
  static_assert(kLines * 16 * RelayoutParams::kLaunch.threads == kSide * kSide * kSize);

  /// The lines are the rows of `matrix`, and the piece starts at (row, col). What lies outside reads as zero.
  KUKRI_DEVICE void load(const void* data, const Geometry& matrix, int64_t row, int64_t col) {
    row += line_;
    col += along_;
    const Element* const first = static_cast<const Element*>(data) + matrix.offset(row, col);
    const bool aligned =
        (reinterpret_cast<uint64_t>(first) | static_cast<uint64_t>(matrix.row_stride * kSize)) % 16 == 0;
    if (aligned && matrix.col_stride == 1 && row + kLines <= matrix.rows && col + kLength <= matrix.cols) {
      KUKRI_UNROLL
      for (int i = 0; i < kLines; ++i) lines_[i] = arch::ld_global<Vector>(first + (i * matrix.row_stride));
      return;
    }
    KUKRI_UNROLL
    for (int i = 0; i < kLines; ++i) {
      const auto count = static_cast<int>(row + i < matrix.rows ? lesser<int64_t>(matrix.cols - col, kLength) : 0);
      lines_[i] = gather(first + (i * matrix.row_stride), matrix.col_stride, count);
    }
  }

  /// The whole block transposes its piece.
  KUKRI_DEVICE void transpose() {
    arch::sync_block();  // The last piece has been read.
    KUKRI_UNROLL
    for (int word = 0; word < 4; ++word) {
      const Vector across{{lines_[0][word], lines_[1][word], lines_[2][word], lines_[3][word]}};
      if constexpr (kSize == 4) {
        arch::st_shared(address(along_ + word, line_), across);
      } else {
        const Vector turned = transposed_bytes(across);
        KUKRI_UNROLL
        for (int byte = 0; byte < 4; ++byte) arch::st_shared(address(along_ + (4 * word) + byte, line_), turned[byte]);
      }
    }
    arch::sync_block();
    KUKRI_UNROLL
    for (int i = 0; i < kLines; ++i) lines_[i] = arch::ld_shared<Vector>(address(line_ + i, along_));
  }

  KUKRI_DEVICE void store(const RelayoutCopy& copy, int batch, int64_t row, int64_t col) const {
    row += line_;
    col += along_;
    char* const line = static_cast<char*>(copy.to) + (((batch * copy.from.rows) + row) * copy.line_bytes);
    KUKRI_UNROLL
    for (int i = 0; i < kLines; ++i) {
      const int64_t length = row + i < copy.from.rows ? copy.from.cols : 0;
      if (kSize == 4 && copy.split) {
        store_split(line + (i * copy.line_bytes), col, length, lines_[i]);
      } else if (col < length) {
        arch::st_global(line + (i * copy.line_bytes) + (kSize * col), lines_[i]);
      }
    }
  }

 private:
  using Vector = Fragment<uint32_t, 4>;

  static KUKRI_DEVICE Vector gather(const Element* from, int64_t stride, int count) {
    Vector vector{};
    KUKRI_UNROLL
    for (int i = 0; i < kLength; ++i) {
      if (i < count) vector[i * kSize / 4] |= uint32_t{arch::ld_global<Element>(from)} << (8 * (i * kSize % 4));
      from += stride;
    }
    return vector;
  }

  /// Neighbouring threads write lines that lie kLength apart, so each such run of lines permutes its 16-byte chunks
  /// differently. Then neither the writes nor the reads have bank conflicts.
  static KUKRI_DEVICE arch::SharedAddress address(unsigned line, unsigned along) {
    return arch::shared_memory() + (line * kSide * kSize) + ((along * kSize) ^ (16 * (line / kLength % 8)));
  }

  /// Byte j of word i becomes byte i of word j.
  static KUKRI_DEVICE Vector transposed_bytes(Vector words) {
    const auto trade = [&](int i, int j, int shift, uint32_t low) {
      const uint32_t upper = ((words[i] >> shift) & low) | (words[j] & ~low);
      words[i] = (words[i] & low) | ((words[j] << shift) & ~low);
      words[j] = upper;
    };
    trade(0, 1, 8, 0x00ff00ff);
    trade(2, 3, 8, 0x00ff00ff);
    trade(0, 2, 16, 0x0000ffff);
    trade(1, 3, 16, 0x0000ffff);
    return words;
  }

  /// The whole warp calls it. Two neighbouring lanes have eight floats, and each makes two of their pairs.
  static KUKRI_DEVICE void store_split(char* line, int64_t col, int64_t length, const Vector& floats) {
    constexpr int kGroup = RelayoutCopy::kSplitGroup;
    const bool second = (col & 4) != 0;
    kukri::detail::SplitPair pairs[2];
    KUKRI_UNROLL
    for (int i = 0; i < 2; ++i) {
      const uint32_t theirs = arch::shfl_xor_sync(second ? floats[i] : floats[2 + i], 1);
      pairs[i] = kukri::detail::split_words(second ? theirs : floats[i], second ? floats[2 + i] : theirs);
    }
    const int64_t group = col & -kGroup;
    if (group >= length) return;
    char* const first = line + (sizeof(bfloat16_t) * ((kukri::detail::kSplitParts * group) + col - group));
    KUKRI_UNROLL
    for (int part = 0; part < kukri::detail::kSplitParts; ++part) {
      arch::st_global(first + (sizeof(bfloat16_t) * part * kGroup),
                      Fragment<uint32_t, 2, 8>{{pairs[0].part[part], pairs[1].part[part]}});
    }
  }

  unsigned line_ = kLines * (static_cast<unsigned>(arch::thread_index()) / (kSide / kLength));
  unsigned along_ = kLength * (static_cast<unsigned>(arch::thread_index()) % (kSide / kLength));
  Vector lines_[kLines];
};

/// A piece of c64. Each warp takes a line at a time, and a lane an element.
struct ComplexPiece {
  using Element = Complex<float>;
  static constexpr int kSide = RelayoutCopy::side(sizeof(Element));
  static constexpr int kWarps = RelayoutParams::kLaunch.threads / arch::kWarpThreads;
  static constexpr int kEach = kSide / kWarps;

  static KUKRI_DEVICE void copy(const RelayoutCopy& copy, int batch, int64_t row, int64_t col) {
    const int lane = arch::thread_index() & 31;
    const int warp = arch::thread_index() >> 5;
    const AnyConstView& from = copy.from;
    const bool turn = from.col_stride != 1;
    Element mine[kEach];
    KUKRI_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const int64_t down = row + (turn ? lane : warp + (i * kWarps));
      const int64_t across = col + (turn ? warp + (i * kWarps) : lane);
      const Element* const element = static_cast<const Element*>(from.matrix(batch)) + from.offset(down, across);
      mine[i] = down < from.rows && across < from.cols ? arch::ld_global<Element>(element) : Element{0};
    }
    if (turn) {
      const auto address = [](int line, int along) {
        return arch::shared_memory() + (((line * (kSide + 1)) + along) * sizeof(Element));
      };
      arch::sync_block();  // The last piece has been read.
      KUKRI_UNROLL
      for (int i = 0; i < kEach; ++i) arch::st_shared(address(lane, warp + (i * kWarps)), mine[i]);
      arch::sync_block();
      KUKRI_UNROLL
      for (int i = 0; i < kEach; ++i) mine[i] = arch::ld_shared<Element>(address(warp + (i * kWarps), lane));
    }
    KUKRI_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const int64_t line = row + warp + (i * kWarps);
      if (line < from.rows)
        store(copy, static_cast<char*>(copy.to) + (((batch * from.rows) + line) * copy.line_bytes), col + lane,
              mine[i]);
    }
  }

 private:
  static KUKRI_DEVICE void store(const RelayoutCopy& copy, char* line, int64_t col, Element value) {
    constexpr int kGroup = RelayoutCopy::kSplitGroup / 2;
    const int64_t group = col & -kGroup;
    if ((copy.split ? group : col) >= copy.from.cols) return;
    if (!copy.split) return arch::st_global(line + (col * sizeof(Element)), value);
    value = (copy.from.conjugate ? conjugate(value) : value) * kukri::detail::kSplitScale;
    const kukri::detail::SplitPair pair = kukri::detail::split_pair(value.re, value.im);
    KUKRI_UNROLL
    for (int part = 0; part < kukri::detail::kSplitParts; ++part) {
      arch::st_global(line + (4 * ((kukri::detail::kSplitParts * group) + (part * kGroup) + col - group)),
                      pair.part[part]);
    }
  }
};

struct Relayout {
  static constexpr arch::Launch kLaunch = RelayoutParams::kLaunch;

  static KUKRI_DEVICE void run(const RelayoutParams& params) {
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    for (int64_t piece = arch::block_index(); piece < params.pieces(); piece += arch::block_count()) {
      const RelayoutCopy* copy = params.copies;
      int64_t index = piece;
      for (; index >= copy->pieces; ++copy) index -= copy->pieces;
      const int size = size_of(copy->from.type);
      const int batch = copy->per_batch.quotient(static_cast<int>(index));
      const int in_batch = copy->per_batch.remainder(static_cast<int>(index));
      const int64_t row = int64_t{copy->per_line.quotient(in_batch)} * RelayoutCopy::side(size);
      const int64_t col = int64_t{copy->per_line.remainder(in_batch)} * RelayoutCopy::side(size);
      if (size == 1) {
        copy_piece<uint8_t>(*copy, batch, row, col);
      } else if (size == 4) {
        copy_piece<uint32_t>(*copy, batch, row, col);
      } else {
        ComplexPiece::copy(*copy, batch, row, col);
      }
    }
  }

 private:
  template <class Element>
  static KUKRI_DEVICE void copy_piece(const RelayoutCopy& copy, int batch, int64_t row, int64_t col) {
    const Geometry& from = copy.from;
    const bool turn = from.col_stride != 1;

    PieceShare<Element> share;
    share.load(copy.from.matrix(batch), turn ? from.transposed() : from, turn ? col : row, turn ? row : col);
    if (turn) share.transpose();
    share.store(copy, batch, row, col);
  }
};

}  // namespace kukri::copies::detail
