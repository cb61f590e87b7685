// The quick way between channels first and channels last. Each thread turns a small block round in its registers.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/conv/rearrange_params.hpp>
#include <kukri/core/array.hpp>

namespace kukri::conv::detail {

template <class Bits>
class Transposer {
  static constexpr int kVector = 16 / sizeof(Bits);

 public:
  /// For a copy that has a Transposition. `block` counts them through the whole tensor.
  template <int run = kVector>
  static KUKRI_DEVICE void copy_block(const TensorCopy& copy, int block) {
    const Transposition& shape = copy.transposition;
    if (shape.read == kVector && shape.written == run) return move<kVector, run>(copy, block);
    if (run < kVector && shape.read == run) return move<run, kVector>(copy, block);
    if constexpr (run > 1) copy_block<run / 2>(copy, block);
  }

 private:
  template <int read, int written>
  static KUKRI_DEVICE void move(const TensorCopy& copy, int block) {
    const Transposition& shape = copy.transposition;
    const int lane = take(block, shape.lanes);
    const int row = read * take(block, shape.down);
    const int col = written * ((take(block, shape.across) * shape.lanes.value()) + lane);
    if (block >= copy.axes[1].extent.value() || col >= copy.cols.extent.value()) return;
    const Bits* const from = static_cast<const Bits*>(copy.source) + (block * copy.axes[1].source_stride) +
                             (col * copy.cols.source_stride) + row;
    Bits* const to = static_cast<Bits*>(copy.data) + (block * copy.axes[1].stride) + (row * copy.axes[0].stride) + col;
    AlignedArray<Bits, read> lines[written];
    KUKRI_UNROLL
    for (int i = 0; i < written; ++i)
      lines[i] = arch::ld_global<AlignedArray<Bits, read>>(from + (i * copy.cols.source_stride));
    KUKRI_UNROLL
    for (int j = 0; j < read; ++j) {
      AlignedArray<Bits, written> turned;
      KUKRI_UNROLL
      for (int i = 0; i < written; ++i) turned[i] = lines[i][j];
      arch::st_global_vector(to + (j * copy.axes[0].stride), turned);
    }
  }
};

}  // namespace kukri::conv::detail
