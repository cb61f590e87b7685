// The ways to store a chunk from a warp's buffer in shared memory, where neither TMA nor SectorStore serves.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/epilogue/output.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::epilogue::detail {

/// For aligned lines that are scattered, and end at multiples of 16 bytes.
template <OutputTile shape>
KUKRI_DEVICE void scatter_store(const Output& output, const Patch& chunk, arch::SharedAddress buffer) {
  using Element = ElementOf<shape.type>;
  constexpr bool kRowMajor = shape.order == Order::row_major;
  const MatrixCoord start = chunk.origin;
  const MatrixCoord extent = chunk.extent;
  using Vector = Fragment<uint32_t, 4>;
  constexpr layout::SwizzledTile staged = shape.buffer();
  constexpr unsigned kLanes = staged.width / 16;  // That share a line.
  constexpr int kLines = arch::kWarpThreads / kLanes;
  const AnyView d = kRowMajor ? output.view : output.view.transposed();
  const auto along = static_cast<int>(tile::lane_index() % kLanes * (16 / sizeof(Element)));
  const auto first_line = static_cast<int>(tile::lane_index() / kLanes);
  const int lines = along < extent[kRowMajor ? 1 : 0] ? lesser(extent[kRowMajor ? 0 : 1], staged.outer) : 0;
  Element* const column = static_cast<Element*>(d.matrix(chunk.batch)) + start[kRowMajor ? 1 : 0] + along;
  // No load can pass a store, so the rows of a few lines are looked up together.
  constexpr int kBatch = lesser(4, ceil_div(staged.outer, kLines));
  KUKRI_NO_UNROLL
  for (int line = first_line; line < lines; line += kBatch * kLines) {
    int rows[kBatch];
    KUKRI_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const int next = line + (i * kLines);
      rows[i] = next < lines ? output.scattered(start[kRowMajor ? 0 : 1] + next, d.rows) : -1;
    }
    KUKRI_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (rows[i] < 0) continue;
      arch::st_global(column + (rows[i] * d.row_stride),
                      arch::ld_shared<Vector>(buffer + staged.offset(along, line + (i * kLines))));
    }
  }
}

/// For 16-bit elements, a pair to a lane. It stores nothing and returns false unless all pairs are whole and aligned.
template <OutputTile shape>
KUKRI_DEVICE bool pair_store(const Output& output, const Patch& chunk, arch::SharedAddress buffer) {
  constexpr int kAxis = shape.order == Order::row_major ? 1 : 0;
  constexpr layout::SwizzledTile staged = shape.buffer();
  constexpr unsigned kLanes = staged.inner / 2;  // That share a line.
  constexpr int kLines = arch::kWarpThreads / kLanes;
  const AnyView d = kAxis == 1 ? output.view : output.view.transposed();
  const int length = lesser(chunk.extent[kAxis], staged.inner);
  auto* const first =
      static_cast<uint16_t*>(d.matrix(chunk.batch)) + d.offset(chunk.origin[1 - kAxis], chunk.origin[kAxis]);
  if (d.col_stride != 1 || ((reinterpret_cast<uint64_t>(first) / 2) | d.row_stride | length) % 2 != 0) return false;

  const auto along = static_cast<int>(2 * (tile::lane_index() % kLanes));
  const auto line = static_cast<int>(tile::lane_index() / kLanes);
  uint32_t pairs[staged.outer / kLines];
  KUKRI_UNROLL
  for (int down = 0; down < staged.outer; down += kLines)
    pairs[down / kLines] = arch::ld_shared<uint32_t>(buffer + staged.offset(along, line + down));
  uint16_t* to = first + (line * d.row_stride) + along;
  KUKRI_UNROLL
  for (int down = 0; down < staged.outer; down += kLines, to += kLines * d.row_stride) {
    if (along < length && line + down < chunk.extent[1 - kAxis]) arch::st_global(to, pairs[down / kLines]);
  }
  return true;
}

/// Neighbouring lanes store neighbouring elements, so the stores coalesce at any alignment.
template <OutputTile shape>
KUKRI_DEVICE void element_store(const Output& output, const Patch& chunk, arch::SharedAddress buffer) {
  using Element = ElementOf<shape.type>;
  constexpr bool kRowMajor = shape.order == Order::row_major;
  const MatrixCoord start = chunk.origin;
  const MatrixCoord extent = chunk.extent;
  constexpr layout::SwizzledTile staged = shape.buffer();
  constexpr int kLanes = lesser(staged.inner, arch::kWarpThreads);  // That share a line.
  constexpr int kLines = arch::kWarpThreads / kLanes;
  const AnyView d = kRowMajor ? output.view : output.view.transposed();
  const int along = tile::lane_index() & (kLanes - 1);
  const auto first_line = static_cast<int>(static_cast<unsigned>(tile::lane_index()) / kLanes);
  const int length = extent[kRowMajor ? 1 : 0];
  const int lines = lesser(extent[kRowMajor ? 0 : 1], staged.outer);
  Element* const column =
      static_cast<Element*>(d.matrix(chunk.batch)) + d.offset(0, int64_t{start[kRowMajor ? 1 : 0]} + along);
  Element* to = column + d.offset(int64_t{start[kRowMajor ? 0 : 1]} + first_line, 0);
  // Four lines' loads go together, as a store has to wait for its load.
  constexpr int kBatch = lesser(4, staged.outer / kLines);
  KUKRI_NO_UNROLL
  for (int line = first_line; line < lines; line += kBatch * kLines) {
    Element held[kBatch][staged.inner / kLanes];
    KUKRI_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      KUKRI_UNROLL
      for (int j = 0; j < staged.inner / kLanes; ++j) {
        held[i][j] = arch::ld_shared<Element>(buffer + staged.offset(along + (j * kLanes), line + (i * kLines)));
      }
    }
    KUKRI_UNROLL
    for (int i = 0; i < kBatch; ++i, to += kLines * d.row_stride) {
      if (shape.grouped && line + (i * kLines) < lines) {
        const int row = output.scattered(start[kRowMajor ? 0 : 1] + line + (i * kLines), d.rows);
        if (row < 0) continue;
        to = column + d.offset(row, 0);
      }
      KUKRI_UNROLL
      for (int j = 0; j < staged.inner / kLanes; ++j) {
        const int down = line + (i * kLines);
        const int across = along + (j * kLanes);
        if (down < lines && across < length &&
            copy_of<shape.mask>().keeps(start + (kRowMajor ? MatrixCoord(down, across) : MatrixCoord(across, down))))
          to[int64_t{j} * kLanes * d.col_stride] = held[i][j];
      }
    }
  }
}

}  // namespace kukri::epilogue::detail
