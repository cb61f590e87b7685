// Copies tensors into other layouts, with zeros as padding: channels first to last and back, or to aligned pixels.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/conv/transposer.hpp>
#include <kukri/core/fragment.hpp>

namespace kukri::conv::detail {

struct Rearrange {
  static constexpr arch::Launch kLaunch = RearrangeParams::kLaunch;

  static KUKRI_DEVICE void run(const RearrangeParams& params) {
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    for (int64_t piece = arch::block_index(); piece < params.pieces(); piece += arch::block_count()) {
      int copy = 0;
      int64_t index = piece;
      while (copy < 2 && index >= params.copies[copy].tiles) index -= params.copies[copy++].tiles;
      if (copy == 2) {
        const int64_t row = (index * kThreads) + arch::thread_index();
        const Numbering& numbering = params.numbering;
        if (row < numbering.count) numbering.table[row] = numbering.number(params.im2col, static_cast<int>(row));
      } else if (params.copies[copy].element_bytes == 2) {
        copy_tile<uint16_t>(params.copies[copy], static_cast<int>(index));
      } else {
        copy_tile<uint32_t>(params.copies[copy], static_cast<int>(index));
      }
    }
  }

 private:
  static constexpr int kThreads = kLaunch.threads;
  static constexpr int kEach = (1 << TensorCopy::kTileBits) / kThreads;
  static constexpr int kMaxRows = 1 << TensorCopy::kMaxRowBits;
  /// The offset of what does not exist. It stays below half of this whatever is added, itself included.
  static constexpr int64_t kNone = -(int64_t{1} << 61);

  /// Where a row or a column lies in the source, and in the copy.
  struct Offsets {
    int64_t source = 0;
    int64_t copy = 0;

    KUKRI_DEVICE void move(const CopiedAxis& axis, int index) {
      const int from = index - axis.shift;
      source = from >= 0 && from < axis.source_extent ? source + (from * axis.source_stride) : kNone;
      copy += index * axis.stride;
    }
  };

  /// Shared memory has a table for the source and one for the copy, each of the rows and then the columns.
  static KUKRI_DEVICE arch::SharedAddress entry(bool of_copy, int index) {
    return arch::shared_memory() + (of_copy ? RearrangeParams::kTableBytes / 2 : 0) + (8 * index);
  }
  static KUKRI_DEVICE int64_t offset(bool of_copy, int row, int col) {
    return arch::ld_shared<int64_t>(entry(of_copy, row)) + arch::ld_shared<int64_t>(entry(of_copy, kMaxRows + col));
  }
  static KUKRI_DEVICE void enter(int index, const Offsets& offsets) {
    arch::st_shared(entry(false, index), offsets.source);
    arch::st_shared(entry(true, index), offsets.copy);
  }

  static KUKRI_DEVICE void fill_tables(const TensorCopy& copy, int tile) {
    const int thread = arch::thread_index();
    const int row_bits = TensorCopy::kTileBits - copy.col_bits;
    for (int i = thread; i < 1 << row_bits; i += kThreads) {
      const unsigned row = (static_cast<unsigned>(copy.across.quotient(tile)) << row_bits) + i;
      Offsets offsets;
      int rest = static_cast<int>(lesser<unsigned>(row, copy.rows));
      for (int axis = 0; axis < copy.axis_count; ++axis) {
        offsets.move(copy.axes[axis], copy.axes[axis].extent.remainder(rest));
        rest = copy.axes[axis].extent.quotient(rest);
      }
      enter(i, rest == 0 ? offsets : Offsets{kNone, kNone});
    }
    if (thread >= 1 << copy.col_bits) return;
    const int col = (copy.across.remainder(tile) << copy.col_bits) + thread;
    Offsets offsets;
    offsets.move(copy.cols, col);
    enter(kMaxRows + thread, col < copy.cols.extent.value() ? offsets : Offsets{kNone, kNone});
  }

  /// Calls `visit(i, row, col)` for the thread's elements, with neighbouring threads down or along the rows.
  template <class Visit>
  static KUKRI_DEVICE void for_each(const TensorCopy& copy, bool down, Visit visit) {
    const int bits = down ? TensorCopy::kTileBits - copy.col_bits : copy.col_bits;
    KUKRI_UNROLL
    for (int i = 0; i < kEach; ++i) {
      const int index = (i * kThreads) + arch::thread_index();
      // A row is no longer than the block, so along the rows a thread keeps its column.
      const int fast = (down ? index : arch::thread_index()) & ((1 << bits) - 1);
      visit(i, down ? fast : index >> bits, down ? index >> bits : fast);
    }
  }

  template <class Bits>
  static KUKRI_DEVICE void copy_tile(const TensorCopy& copy, int tile) {
    if (copy.transposition.read > 0)
      return Transposer<Bits>::copy_block(copy, (tile * kThreads) + arch::thread_index());
    fill_tables(copy, tile);
    arch::sync_block();

    const auto place = [&](int row, int col) {
      return arch::shared_memory() + RearrangeParams::kTableBytes + (4 * ((row << copy.col_bits) + row + col));
    };

    Fragment<uint32_t, kEach> held;
    const auto read = [&](int i, int row, int col) {
      const int64_t from = offset(false, row, col);
      held[i] = from > kNone / 2 ? arch::ld_global<Bits>(static_cast<const Bits*>(copy.source) + from) : 0;
    };
    if (copy.reads_down) {
      for_each(copy, true, read);
      for_each(copy, true, [&](int i, int row, int col) { arch::st_shared(place(row, col), held[i]); });
      arch::sync_block();
      for_each(copy, false, [&](int i, int row, int col) { held[i] = arch::ld_shared<uint32_t>(place(row, col)); });
    } else {
      for_each(copy, false, read);
    }
    for_each(copy, false, [&](int i, int row, int col) {
      const int64_t to = offset(true, row, col);
      if (to > kNone / 2) arch::st_global(static_cast<Bits*>(copy.data) + to, static_cast<Bits>(held[i]));
    });
    arch::sync_block();
  }
};

}  // namespace kukri::conv::detail
