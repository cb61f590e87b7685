// Copies matrices that TMA cannot reach into aligned lines of a workspace, at the speed of memory.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/copies/repack_params.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/tile/vector.hpp>

namespace kukri::copies::detail {

struct Repack {
  static constexpr arch::Launch kLaunch = RepackParams::kLaunch;

  static KUKRI_DEVICE void run(const RepackParams& params) {
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    for (int64_t piece = arch::block_index(); piece < params.pieces(); piece += arch::block_count()) {
      int copy = 0;
      int64_t index = piece;
      while (index >= params.copies[copy].pieces) index -= params.copies[copy++].pieces;
      copy_piece(params.copies[copy], static_cast<int>(index));
    }
  }

 private:
  using Vector = tile::detail::Vector;

  static KUKRI_DEVICE void copy_piece(const Copy& copy, int piece) {
    const AnyConstView& from = copy.from;
    const int size = copy.element_bytes;
    const int batch = copy.per_batch.quotient(piece);
    const int in_batch = copy.per_batch.remainder(piece);
    const int thread = arch::thread_index();
    const int64_t line =
        (int64_t{copy.per_line.quotient(in_batch)} * copy.lines_per_piece()) + (thread >> copy.lane_bits);
    if (line >= copy.lines) return;
    const int64_t row = copy.rows != nullptr ? copy.rows[line] : line;
    const bool exists = row >= 0 && row < from.rows;

    const auto* const matrix = static_cast<const char*>(from.matrix(batch));
    const char* const source = matrix + (exists ? row * from.row_stride * size : 0);
    char* const target = static_cast<char*>(copy.to) + (((batch * copy.lines) + line) * copy.line_bytes);
    const int64_t first = (int64_t{copy.per_line.remainder(in_batch)} * copy.bytes_per_piece()) +
                          (16 * (thread & ((1 << copy.lane_bits) - 1)));
    const int step = 16 << copy.lane_bits;
    const int64_t bytes = from.cols * size;
    // A vector is cut out of the two aligned ones around it, if those lie inside the matrix.
    const auto shift = static_cast<int>(reinterpret_cast<uint64_t>(source) % 16);
    const int64_t before = source - shift - matrix;
    const auto in_window = [&](int64_t at) {
      return exists && at < bytes && before + at >= 0 && before + at + 32 <= copy.span_bytes;
    };

    Vector windows[Copy::kVectors][2] = {};
    KUKRI_UNROLL
    for (int i = 0; i < Copy::kVectors; ++i) {
      const int64_t at = first + (int64_t{i} * step);
      if (!in_window(at)) continue;
      windows[i][0] = arch::ld_global<Vector>(source - shift + at);
      windows[i][1] = arch::ld_global<Vector>(source - shift + at + 16);
    }
    KUKRI_UNROLL
    for (int i = 0; i < Copy::kVectors; ++i) {
      const int64_t at = first + (int64_t{i} * step);
      if (in_window(at)) arch::st_global(target + at, tile::detail::shifted(windows[i], shift));
    }
    KUKRI_NO_UNROLL
    for (int64_t at = first; at < lesser(bytes, first + (int64_t{Copy::kVectors} * step)); at += step) {
      if (in_window(at)) continue;
      copy_elements(target + at, source, at, exists ? bytes : 0, copy);
    }
  }

  /// The 16 bytes from `first` on, of a line that has `bytes`.
  static KUKRI_DEVICE void copy_elements(char* to, const char* line, int64_t first, int64_t bytes, const Copy& copy) {
    const int size = copy.element_bytes;
    const int shift = kukri::detail::highest_bit(static_cast<uint32_t>(size));
    Vector vector{};
    KUKRI_UNROLL
    for (int byte = 0; byte < 16; ++byte) {
      if (first + byte >= bytes) continue;
      int64_t column = (first + byte) >> shift;
      if (copy.columns != nullptr) column = copy.columns[column];
      // Bytes of all ones make a NaN.
      const bool inside = column >= 0 && column < copy.from.cols;
      const char value = inside ? line[((column * copy.from.col_stride) << shift) + (byte & (size - 1))] : '\xff';
      vector[byte / 4] |= uint32_t{static_cast<uint8_t>(value)} << (8 * (byte % 4));
    }
    arch::st_global(to, vector);
  }
};

}  // namespace kukri::copies::detail
