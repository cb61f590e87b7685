// Stores the chunks of a row-major D that TMA cannot reach.
//
// A 32-byte sector that is written in parts costs the memory system far more than a whole one. So each row is cut where
// D's sectors begin, and what a chunk has of its last sector waits for the next chunk.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/epilogue/output.hpp>
#include <kukri/tile/vector.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::epilogue::detail {

/// One chunk of a warp, 128 bytes wide. Two lanes share each of its 16 rows, and each stores half of every sector.
template <OutputTile shape>
class SectorStore {
  using Element = ElementOf<shape.type>;
  using Vector = tile::detail::Vector;
  static constexpr int kSize = sizeof(Element);

 public:
  /// `follows` and `leads` say that another chunk of the strip ends where this one starts, and starts where it ends.
  /// If it follows, `previous` still holds the chunk before.
  KUKRI_DEVICE SectorStore(const AnyView& d, const Patch& chunk, bool follows, bool leads, arch::SharedAddress previous)
      : stride_(d.col_stride),
        row_(static_cast<char*>(d.matrix(chunk.batch)) + (kSize * d.offset(chunk.origin.row(), chunk.origin.column())) +
             (kSize * row() * d.row_stride)),
        first_((16 * half()) - static_cast<int>(reinterpret_cast<uint64_t>(row_) % 32)),
        begin_(follows ? -32 : 0),
        end_(row() < chunk.extent.row() ? kSize * lesser(chunk.extent.column(), copy_of<shape>().chunk_cols()) : -32),
        sectors_(leads && chunk.extent.column() > copy_of<shape>().chunk_cols() ? 4 : 5) {
    if (!follows) return;
    KUKRI_UNROLL
    for (int i = 0; i < 2; ++i) window_[i] = load(previous, first_ + (16 * i));
  }

  KUKRI_DEVICE void store(arch::SharedAddress buffer) {
    if (stride_ != 1) {
      KUKRI_NO_UNROLL
      for (int col = half(); kSize * col < end_; col += 2) {
        arch::st_global(row_ + (kSize * col * stride_),
                        arch::ld_shared<Element>(buffer + copy_of<shape>().offset(row(), col)));
      }
      return;
    }
    KUKRI_NO_UNROLL
    for (int sector = 0; sector < sectors_; ++sector) {
      const int byte = first_ + (32 * sector);
      KUKRI_UNROLL
      for (int i = 0; i < 2; ++i) {
        if (byte + (16 * i) >= 0) window_[i] = load(buffer, byte + (16 * i));
      }
      const Vector vector = tile::detail::shifted(window_, first_ & 15);
      if (byte >= begin_ && byte + 16 <= end_) {
        arch::st_global(row_ + byte, vector);
      } else if (byte + 16 > begin_ && byte < end_) {
        store_part(row_ + byte, vector, greater(begin_ - byte, 0), lesser(end_ - byte, 16));
      }
    }
  }

 private:
  static KUKRI_DEVICE int row() { return tile::lane_index() >> 1; }
  static KUKRI_DEVICE int half() { return tile::lane_index() & 1; }

  /// The aligned vector around a byte of this lane's row, which wraps round.
  static KUKRI_DEVICE Vector load(arch::SharedAddress buffer, int byte) {
    return arch::ld_shared<Vector>(buffer + copy_of<shape>().offset(row(), (byte & 112) / kSize));
  }

  /// The bytes of a vector from `begin` to before `end`. A piece goes if it lies inside them, and the piece of twice
  /// its size around it does not. That leaves at most one of each size at each end.
  template <int size = 8>
  static KUKRI_DEVICE void store_part(char* to, const Vector& vector, int begin, int end) {
    const int from = (begin + size - 1) & -size;
    const int until = end & -size;
    if ((from & size) != 0 && from < until) store_piece<size>(to, vector, from & (15 - (size - 1)));
    if ((until & size) != 0 && from < until) store_piece<size>(to, vector, until & (15 - ((2 * size) - 1)));
    if constexpr (size > kSize) store_part<size / 2>(to, vector, begin, end);
  }

  template <int size>
  static KUKRI_DEVICE void store_piece(char* to, const Vector& vector, int byte) {
    const bool high = (byte & 8) != 0;
    const uint32_t first = high ? vector[2] : vector[0];
    const uint32_t second = high ? vector[3] : vector[1];
    const uint32_t word = ((byte & 4) != 0 ? second : first) >> (8 * (byte & 3));
    if constexpr (size == 8) arch::st_global(to + byte, (uint64_t{second} << 32) | first);
    if constexpr (size == 4) arch::st_global(to + byte, word);
    if constexpr (size == 2) arch::st_global(to + byte, static_cast<uint16_t>(word));
  }

  int64_t stride_;
  char* row_;
  // In bytes from `row_` on.
  int first_;  ///< This lane's half of the first sector.
  int begin_;  ///< What is to be stored.
  int end_;
  int sectors_;
  Vector window_[2] = {};
};

}  // namespace kukri::epilogue::detail
