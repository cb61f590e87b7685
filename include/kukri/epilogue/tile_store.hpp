// The way from a warp's registers to D: through shared memory, and then by TMA or by predicated stores.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/epilogue/lane_stores.hpp>
#include <kukri/epilogue/output.hpp>
#include <kukri/epilogue/sector_store.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/numeric/convert.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::epilogue::detail {

/// Rounds a tile's results and sends them a chunk at a time. The last OutputTile::held chunks wait in
/// registers, so that a kernel can send them during its next main loop. Each warp has its own, and waits for no other.
///
/// With `rolled_edges`, begin() is only for tiles that TMA stores whole, and any other goes through send_rolled().
template <OutputTile shape, bool rolled_edges = false>
class TileStore {
 public:
  /// `buffers` is this warp's OutputTile::bytes_per_warp() of shared memory.
  KUKRI_DEVICE TileStore(const Output& output, arch::SharedAddress buffers) : output_(output), buffers_(buffers) {}

  /// Comes before a tile's results. Without `hold` they leave as soon as they can, if that is by TMA.
  KUKRI_DEVICE void begin(const Patch& patch, bool hold) {
    flush();
    patch_ = patch;
    next_ = hold || !(rolled_edges || all_by_tma(patch)) ? kFirstHeld : kChunks;
  }

  [[nodiscard]] KUKRI_DEVICE bool all_by_tma(const Patch& patch) const {
    return by_tma(patch, (kStripStep * (shape.strips - 1)) + 16, shape.cols);
  }

  /// Sends a tile in a loop that is not unrolled, after a begin() without `hold`. `compute(strip, first_col)` puts that
  /// chunk's results, as if they were the first chunk's.
  template <class Compute>
  KUKRI_DEVICE void send_rolled(Compute compute) {
    KUKRI_NO_UNROLL
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      if (!(corner_of(chunk) < patch_.extent)) continue;
      compute(chunk / kChunksPerStrip, corner_of(chunk).column());
      send_from<false>(chunk, [&](arch::SharedAddress buffer) { write_chunk(buffer, 0, 0); });
    }
    // No chunk is held. Overwriting them shows the compiler that their registers were free.
    KUKRI_UNROLL
    for (int i = 0; i < shape.strips * shape.cols / 4; ++i) pairs_[i / (shape.cols / 4)][i % (shape.cols / 4)].clear();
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
      if (kChunk < kFirstHeld || next_ == kChunks)
        send<kChunk, kChunk + 1, (rolled_edges || kChunk >= kFirstHeld)>(kChunk);
      send_ready<strip, first, width, n + 1>();
    }
  }

  [[nodiscard]] KUKRI_DEVICE int held() const { return shape.held > 0 ? kChunks - next_ : 0; }

  /// Sends the next chunk that waits, if there is one.
  KUKRI_DEVICE void send_one() {
    if (shape.held > 0 && next_ < kChunks) send<kFirstHeld, kChunks, rolled_edges>(next_++);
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
  static constexpr int kBufferBytes = shape.buffer().bytes();
  static constexpr int kBufferInner = shape.buffer().inner;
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
           patch.origin[kAxis] <= output_.last_tma_start - (size[kAxis] - kBufferInner);
  }

  static KUKRI_DEVICE MatrixCoord corner_of(int chunk) {
    return {kStripStep * (chunk / kChunksPerStrip),
            lesser(chunk % kChunksPerStrip * kChunkCols, shape.cols - kChunkCols)};
  }

  /// `chunk` is from `lowest` to before `end`, which tells the compiler that the registers of the others are free.
  template <int lowest, int end, bool known>
  KUKRI_DEVICE void send(int chunk) {
    if (!(corner_of(chunk) < patch_.extent)) return;
    send_from<known>(chunk, [&](arch::SharedAddress buffer) { write_one_of<lowest, end>(buffer, chunk); });
  }

  /// Registers can only be indexed by constants. In a loop, the compiler may put `chunk` in place of the counter.
  template <int i, int end>
  KUKRI_DEVICE void write_one_of(arch::SharedAddress buffer, int chunk) const {
    if constexpr (i < end) {
      constexpr int kFirstCol = shape.first_col(i % kChunksPerStrip);
      if (i == chunk) write_chunk(buffer, i / kChunksPerStrip, kFirstCol);
      write_one_of<i + 1, end>(buffer, chunk);
    }
  }

  /// `write(buffer)` stages the chunk. If it is `known` to go by TMA, the other ways are not compiled.
  template <bool known, class Write>
  KUKRI_DEVICE void send_from(int chunk, Write write) {
    const MatrixCoord corner = corner_of(chunk);
    Patch part = patch_.from(corner);
    if constexpr (shape.maps_chunks) {
      part.origin[0] = output_.mapped_row<true>(part.origin.row());
      if (part.origin.row() < 0) return;
    }
    [[maybe_unused]] const arch::SharedAddress previous = buffers_ + (turn_ * kBufferBytes);
    turn_ = turn_ + 1 == shape.buffers ? 0 : turn_ + 1;
    const arch::SharedAddress buffer = buffers_ + (turn_ * kBufferBytes);
    const auto fill = [&] {
      arch::tma_wait_group_read<shape.buffers - 1>();
      arch::sync_warp();
      write(buffer);
    };

    const MatrixCoord start = part.origin;
    const arch::TensorPosition at{start[kRowMajor ? 1 : 0], start[kRowMajor ? 0 : 1],
                                  shape.grouped && output_.view.batch_count == 1 ? 0 : patch_.batch};
    if (known || by_tma(part, 16, kChunkCols)) {
      fill();
      arch::fence_proxy_async();
      arch::sync_warp();
      if (arch::elect_sync()) store_by_tma(buffer, at, part.extent.column());
    } else if constexpr (!known && shape.by_sectors()) {
      // A strip's last chunk may overlap the one before.
      const bool joins = output_.last_tma_start < 0;
      const int col = corner.column();
      SectorStore<shape> sectors(output_.view, part, joins && col > 0 && col % kChunkCols == 0,
                                 joins && col + (2 * kChunkCols) <= shape.cols, previous);
      fill();
      arch::sync_warp();
      sectors.store(buffer);
    } else if constexpr (!known) {
      fill();
      arch::sync_warp();
      const int length = part.extent[kRowMajor ? 1 : 0];
      if (shape.grouped && output_.aligned && (length >= kBufferInner || length * sizeof(Element) % 16 == 0)) {
        scatter_store<shape>(output_, part, buffer);
      } else if constexpr (shape.tries_pairs) {
        if (!pair_store<shape>(output_, part, buffer)) element_store<shape>(output_, part, buffer);
      } else {
        element_store<shape>(output_, part, buffer);
      }
    }
    arch::tma_commit_group();  // One group for each use of a buffer, even if it is empty.
  }

  KUKRI_DEVICE void store_by_tma(arch::SharedAddress buffer, arch::TensorPosition at, int cols_left) const {
    if (!shape.narrows || cols_left != output_.end_cols) return arch::tma_store(output_.map, at, buffer);
    if constexpr (kRowMajor) {
      constexpr unsigned kPerUnit = 16 / sizeof(Element);
      arch::tma_store<4>(output_.end_map, {0, at.outer, at.batch, {static_cast<int>(at.inner / kPerUnit)}}, buffer);
    } else {
      arch::tma_store(output_.end_map, at, buffer);
    }
  }

  static KUKRI_DEVICE int offset(int row, int col) {
    constexpr layout::SwizzledTile staged = shape.buffer();
    return kRowMajor ? staged.offset(col, row) : staged.offset(row, col);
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
        arch::stmatrix<kMatrices, !kRowMajor>(buffer + offset(mine.row(), mine.column() + col), words);
      }
    } else {
      KUKRI_UNROLL
      for (int i = 0; i < kChunkCols / 4; ++i) {
        const MatrixCoord mine = layout::accumulator_coord(lane, 2 * i);
        if constexpr (kRowMajor) {
          arch::st_shared(buffer + offset(mine.row(), mine.column()), pairs[i]);
        } else {
          arch::st_shared<Element>(buffer + offset(mine.row(), mine.column()), pairs[i][0]);
          arch::st_shared<Element>(buffer + offset(mine.row(), mine.column() + 1), pairs[i][1]);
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
