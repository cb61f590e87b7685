// The way from a warp's registers to D: through shared memory, and then by TMA or by predicated stores.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/epilogue/output.hpp>
#include <kukri/epilogue/sector_store.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::epilogue::detail {

/// Rounds a tile's results and sends them a chunk at a time. The last OutputTile::held chunks wait in
/// registers, so that a kernel can send them during its next main loop. Each warp has its own, and waits for no other.
template <OutputTile shape>
class TileStore {
 public:
  /// `buffers` is this warp's OutputTile::bytes_per_warp() of shared memory.
  KUKRI_DEVICE TileStore(const Output& output, arch::SharedAddress buffers) : output_(output), buffers_(buffers) {}

  /// Comes before a tile's results. Without `hold` they leave as soon as they can, if that is by TMA.
  KUKRI_DEVICE void begin(const Patch& patch, bool hold) {
    flush();
    patch_ = patch;
    next_ = hold || !by_tma(patch, (kStripStep * (shape.strips - 1)) + 16, shape.cols) ? kFirstHeld : kChunks;
  }

  /// Results 2 * `pair` and the next of a strip, as layout::accumulator_coord() counts them.
  template <class Value>
  KUKRI_DEVICE void put(int strip, int pair, const Array<Value, 2>& values) {
    pairs_[strip][pair] = NumericArrayConverter<Element, Value, 2>::convert(values);
  }

  /// Says that a strip's `width` columns from `first` on have been put, as have all earlier ones.
  template <int strip, int first, int width, int n = first / shape.chunk_cols()>
  KUKRI_DEVICE void send_ready() {
    if constexpr (n < kChunksPerStrip && shape.first_col(n) + kChunkCols <= first + width) {
      constexpr int kChunk = (strip * kChunksPerStrip) + n;
      if (kChunk < kFirstHeld || next_ == kChunks) send<kChunk, kChunk + 1, (kChunk >= kFirstHeld)>(kChunk);
      send_ready<strip, first, width, n + 1>();
    }
  }

  /// Sends the next chunk that waits, if there is one.
  KUKRI_DEVICE void send_one() {
    if (shape.held > 0 && next_ < kChunks) send<kFirstHeld, kChunks, false>(next_++);
  }

  /// Sends all that waits. A block's shared memory must outlive the stores that read it.
  KUKRI_DEVICE void close() {
    flush();
    arch::tma_wait_group_read<0>();
  }

 private:
  using Element = ElementOf<shape.type>;
  static constexpr int kChunks = shape.chunks();
  static constexpr int kFirstHeld = kChunks - shape.held;
  static constexpr int kChunksPerStrip = shape.chunks_per_strip();
  static constexpr int kChunkCols = shape.chunk_cols();
  static constexpr int kStripStep = 64;
  static constexpr bool kRowMajor = shape.order == Order::row_major;

  KUKRI_DEVICE void flush() {
    KUKRI_NO_UNROLL
    while (shape.held > 0 && next_ < kChunks) send_one();
  }

  /// Whether TMA can store all the chunks in so many rows and columns of a patch.
  [[nodiscard]] KUKRI_DEVICE bool by_tma(const Patch& patch, int rows, int cols) const {
    constexpr int kAxis = kRowMajor ? 1 : 0;
    const MatrixCoord size(rows, cols);
    if (shape.grouped && patch.extent[1 - kAxis] < size[1 - kAxis]) return false;
    if (!copy_of<shape.mask>().keeps_all(patch.origin, rows, cols)) return false;
    return (shape.tma_only && !shape.grouped) ||
           patch.origin[kAxis] <= output_.last_tma_start - (size[kAxis] - copy_of<shape>().buffer().inner);
  }

  /// `chunk` is from `lowest` to before `end`, which tells the compiler that the registers of the others are free.
  /// If it is `known` to go by TMA, the other ways are not compiled.
  template <int lowest, int end, bool known>
  KUKRI_DEVICE void send(int chunk) {
    const MatrixCoord corner(kStripStep * (chunk / kChunksPerStrip),
                             copy_of<shape>().first_col(chunk % kChunksPerStrip));
    if (!(corner < patch_.extent)) return;

    const Patch part = patch_.from(corner);
    const arch::SharedAddress previous = buffers_ + (turn_ * copy_of<shape>().buffer().bytes());
    turn_ = turn_ + 1 == shape.buffers ? 0 : turn_ + 1;
    const arch::SharedAddress buffer = buffers_ + (turn_ * copy_of<shape>().buffer().bytes());
    const auto fill = [&] {
      arch::tma_wait_group_read<shape.buffers - 1>();
      arch::sync_warp();
      // Registers can only be indexed by constants.
      KUKRI_UNROLL
      for (int i = lowest; i < end; ++i) {
        if (i == chunk) write_chunk(buffer, i / kChunksPerStrip, copy_of<shape>().first_col(i % kChunksPerStrip));
      }
    };

    const MatrixCoord start = part.origin;
    const arch::TensorPosition at{start[kRowMajor ? 1 : 0], start[kRowMajor ? 0 : 1],
                                  shape.grouped && output_.view.batch_count == 1 ? 0 : patch_.batch};
    if (known || by_tma(part, 16, kChunkCols)) {
      fill();
      arch::fence_proxy_async();
      arch::sync_warp();
      if (arch::elect_sync()) arch::tma_store(output_.map, at, buffer);
    } else if constexpr (shape.by_sectors()) {
      // A strip's last chunk may overlap the one before.
      const bool joins = output_.last_tma_start < 0;
      const int col = corner.column();
      SectorStore<shape> sectors(output_.view, part, joins && col > 0 && col % kChunkCols == 0,
                                 joins && col + (2 * kChunkCols) <= shape.cols, previous);
      fill();
      arch::sync_warp();
      sectors.store(buffer);
    } else {
      fill();
      arch::sync_warp();
      if (shape.grouped && output_.aligned && part.extent[kRowMajor ? 1 : 0] >= copy_of<shape>().buffer().inner) {
        store_vectors(buffer, start, part.extent);
      } else {
        store_elements(buffer, start, part.extent);
      }
    }
    arch::tma_commit_group();  // One group for each use of a buffer, even if it is empty.
  }

  KUKRI_DEVICE void write_chunk(arch::SharedAddress buffer, int strip, int first_col) const {
    const Array<Element, 2>* const pairs = &pairs_[strip][first_col / 4];
    const int lane = tile::lane_index();
    if constexpr (sizeof(Element) == 2) {
      constexpr int kMatrices = kChunkCols == 8 ? 2 : 4;
      const MatrixCoord mine = layout::matrix_move_coord(lane % (8 * kMatrices), !kRowMajor);
      KUKRI_UNROLL
      for (int col = 0; col < kChunkCols; col += 16) {
        Fragment<uint32_t, kMatrices> words;
        KUKRI_UNROLL
        for (int i = 0; i < kMatrices; ++i) words[i] = bit_cast<uint32_t>(pairs[(col / 4) + i]);
        arch::stmatrix<kMatrices, !kRowMajor>(buffer + copy_of<shape>().offset(mine.row(), mine.column() + col), words);
      }
    } else {
      KUKRI_UNROLL
      for (int i = 0; i < kChunkCols / 4; ++i) {
        const MatrixCoord mine = layout::accumulator_coord(lane, 2 * i);
        if constexpr (kRowMajor) {
          arch::st_shared(buffer + copy_of<shape>().offset(mine.row(), mine.column()), pairs[i]);
        } else {
          arch::st_shared<Element>(buffer + copy_of<shape>().offset(mine.row(), mine.column()), pairs[i][0]);
          arch::st_shared<Element>(buffer + copy_of<shape>().offset(mine.row(), mine.column() + 1), pairs[i][1]);
        }
      }
    }
  }

  /// For whole, aligned lines that are scattered.
  KUKRI_DEVICE void store_vectors(arch::SharedAddress buffer, MatrixCoord start, MatrixCoord extent) const {
    using Vector = Fragment<uint32_t, 4>;
    constexpr layout::SwizzledTile staged = shape.buffer();
    constexpr unsigned kLanes = staged.width / 16;  // That share a line.
    constexpr int kLines = arch::kWarpThreads / kLanes;
    const AnyView d = kRowMajor ? output_.view : output_.view.transposed();
    const auto along = static_cast<int>(tile::lane_index() % kLanes * (16 / sizeof(Element)));
    const auto first_line = static_cast<int>(tile::lane_index() / kLanes);
    const int lines = lesser(extent[kRowMajor ? 0 : 1], staged.outer);
    Element* const column = static_cast<Element*>(d.matrix(patch_.batch)) + start[kRowMajor ? 1 : 0] + along;
    // No load can pass a store, so the rows of a few lines are looked up together.
    constexpr int kBatch = lesser(4, ceil_div(staged.outer, kLines));
    KUKRI_NO_UNROLL
    for (int line = first_line; line < lines; line += kBatch * kLines) {
      int rows[kBatch];
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const int next = line + (i * kLines);
        rows[i] = next < lines ? output_.scattered(start[kRowMajor ? 0 : 1] + next, d.rows) : -1;
      }
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        if (rows[i] < 0) continue;
        arch::st_global(column + (rows[i] * d.row_stride),
                        arch::ld_shared<Vector>(buffer + staged.offset(along, line + (i * kLines))));
      }
    }
  }

  /// Neighbouring lanes store neighbouring elements, so the stores coalesce at any alignment.
  KUKRI_DEVICE void store_elements(arch::SharedAddress buffer, MatrixCoord start, MatrixCoord extent) const {
    constexpr layout::SwizzledTile staged = shape.buffer();
    constexpr int kLanes = lesser(staged.inner, arch::kWarpThreads);  // That share a line.
    constexpr int kLines = arch::kWarpThreads / kLanes;
    const AnyView d = kRowMajor ? output_.view : output_.view.transposed();
    const int along = tile::lane_index() & (kLanes - 1);
    const auto first_line = static_cast<int>(static_cast<unsigned>(tile::lane_index()) / kLanes);
    const int length = extent[kRowMajor ? 1 : 0];
    const int lines = lesser(extent[kRowMajor ? 0 : 1], staged.outer);
    Element* const column =
        static_cast<Element*>(d.matrix(patch_.batch)) + d.offset(0, int64_t{start[kRowMajor ? 1 : 0]} + along);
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
          const int row = output_.scattered(start[kRowMajor ? 0 : 1] + line + (i * kLines), d.rows);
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

  const Output& output_;
  arch::SharedAddress buffers_;
  Array<Element, 2> pairs_[shape.strips][shape.cols / 4];  ///< In the order of the accumulators.
  Patch patch_;
  int next_ = kChunks;
  int turn_ = 0;
};

}  // namespace kukri::epilogue::detail
