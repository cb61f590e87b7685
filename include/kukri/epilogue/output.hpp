// Where results go, and the pieces in which they get there.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/coord.hpp>
#include <kukri/core/integers.hpp>
#include <kukri/core/view.hpp>
#include <kukri/epilogue/operands.hpp>
#include <kukri/epilogue/reduction_params.hpp>
#include <kukri/layout/swizzled_tile.hpp>

namespace kukri::epilogue {

namespace detail {

/// Which elements of D are written.
struct Mask {
  int side = 0;  ///< 1 for the lower triangle, -1 for the upper, and 0 for all.

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool keeps(MatrixCoord place) const {
    return side * (place.row() - place.column()) >= 0;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool keeps_all(MatrixCoord origin, int rows, int cols) const {
    return side * (origin.row() - origin.column()) >= (side > 0 ? cols - 1 : -side * (rows - 1));
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool keeps_any(MatrixCoord origin, int rows, int cols) const {
    return side * (origin.row() - origin.column()) >= (side > 0 ? 1 - rows : side * (cols - 1));
  }
};

/// How a kernel calls its functor.
struct Signature {
  OperandList operands{};  ///< As the kernel sees them.
  int halves = 1;          ///< 2 for a gated functor.
  bool swap = false;       ///< The kernel's rows are the functor's columns.
  bool scatters = false;   ///< Output::scatter may be set.
  /// The kernel's rows have numbers of their own. Output::mapped_row() gives the caller's for every row of every
  /// tile, and D, the operands and the functor all go by those.
  bool maps_rows = false;
  bool side_by_side = false;  ///< The batches are runs of columns of what the functor sees as one matrix.
  Mask mask{};

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr OperandList declared() const {
    return swap ? operands.transposed() : operands;
  }

  /// The first of the Bindings from n on that takes what the functor puts at each element, or -1. Only a second output
  /// uses both its halves.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int next_output(int n) const {
    for (; n < operands.count * halves; ++n) {
      const Role role = operands[n / halves].role;
      if (role == Role::second_output || (n % halves == 0 && (is_stored(role) || is_reduction(role)))) return n;
    }
    return -1;
  }
};

}  // namespace detail

/// How a warp's results leave: in chunks of 16 rows, each through one of the warp's own buffers in shared memory.
struct OutputTile {
  DataType type = DataType::bf16;
  Order order = Order::row_major;
  int strips = 1;  ///< Of 16 rows by `cols`, in one warp.
  int cols = 128;
  int buffers = 1;
  int held = 0;           ///< How many of the last chunks wait in registers, to be sent later.
  bool tma_only = false;  ///< TMA can store all of D, so no other store is compiled.
  bool grouped = false;   ///< A Patch may end at any line, and the lines after it belong to another.
  bool narrows = false;   ///< A Patch may have fewer than `cols` columns although D goes on: see Output::end_map.
  detail::Mask mask{};
  /// Each chunk's rows are neighbours in D, from Output::mapped_row() of the first on. It needs `tma_only`.
  bool maps_chunks = false;
  bool tries_pairs = false;  ///< See pair_store(), which is more code to compile.

  /// The widest power of two that fits in a strip and in 128 bytes.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int chunk_cols() const {
    int width = 128 / size_of(type);
    while (width > cols) width /= 2;
    return width;
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int chunks_per_strip() const { return ceil_div(cols, chunk_cols()); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int chunks() const { return strips * chunks_per_strip(); }
  /// Where a strip's chunk starts. TMA has one box shape, so the last chunk may overlap the one before it.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int first_col(int chunk) const {
    return lesser(chunk * chunk_cols(), cols - chunk_cols());
  }

  /// See RowReducer.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int run_cols() const { return lesser(chunk_cols(), detail::kLongestRun); }

  /// Whether what TMA cannot store goes by SectorStore. That takes more instructions than storing elements, and pays
  /// where D is larger than L2, which is the work of the widest tiles.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool by_sectors() const {
    return order == Order::row_major && cols * size_of(type) >= 512 && !grouped && mask.side == 0;
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr layout::SwizzledTile buffer() const {
    const int inner = order == Order::row_major ? chunk_cols() : 16;
    return {size_of(type), inner, order == Order::row_major ? 16 : chunk_cols(), inner * size_of(type)};
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int offset(int row, int col) const {
    return order == Order::row_major ? buffer().offset(col, row) : buffer().offset(row, col);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int bytes_per_warp() const { return buffers * buffer().bytes(); }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int chunk_registers() const {
    return chunk_cols() * greater(size_of(type), 2) / 8;
  }
};

/// The part of D that a warp computes.
struct Patch {
  MatrixCoord origin;
  MatrixCoord extent;  ///< How much of D lies at and beyond the origin. It may be negative.
  int batch = 0;

  /// What lies at and beyond a place in this patch.
  [[nodiscard]] KUKRI_HOST_DEVICE Patch from(MatrixCoord corner) const {
    return {origin + corner, extent - corner, batch};
  }
};

/// D as a kernel receives it, or one of the functor's operands, stretched to D's extents.
struct Output {
  arch::TensorMap map{};  ///< With the box of OutputTile::buffer().
  /// Under OutputTile::narrows, for a tile's last chunk, which has only `end_cols` columns. For a row-major D it has a
  /// fourth axis that steps 16 bytes along the rows, and its rows are that short.
  arch::TensorMap end_map{};
  AnyView view;
  bool aligned = false;  ///< Each line is contiguous, and starts a multiple of 16 bytes after its matrix does.
  /// TMA may store a chunk that starts, along D's contiguous axis, at or before this index. It would write past the
  /// end of a line from later ones, unless lines are whole 16-byte units. It is -1 if TMA cannot reach D at all.
  int last_tma_start = -1;
  int end_cols = 0;
  int tile_width = 0;                ///< For the partials of a reduction.
  const int32_t* scatter = nullptr;  ///< See Groups::scatter.
  /// Under Signature::maps_rows, in place of `scatter`: the kernel pads each `run` of the caller's rows to
  /// `padded_run`.
  int run = 0;
  Divisor padded_run{};

  /// Where one of the caller's rows goes, out of `rows`, or a negative number for nowhere.
  [[nodiscard]] KUKRI_HOST_DEVICE int scattered(int row, int64_t rows) const {
    if (scatter == nullptr) return row;
    return scatter[row] < rows ? scatter[row] : -1;
  }
  /// See Signature::maps_rows. It is negative for a row that the caller does not have.
  template <bool maps_rows>
  [[nodiscard]] KUKRI_HOST_DEVICE int mapped_row(int row) const {
    if constexpr (!maps_rows) return row;
    if (scatter != nullptr) return scatter[row];
    if (run == 0) return row;
    const int mapped = (padded_run.quotient(row) * run) + padded_run.remainder(row);
    return padded_run.remainder(row) < run && mapped < view.rows ? mapped : -1;
  }
};

namespace detail {

/// A kernel's last argument: each operand of its functor, and under a gated one each half of each.
template <int count>
struct Bindings {
  Output operands[count];

  [[nodiscard]] KUKRI_HOST_DEVICE const Output* data() const { return operands; }
};
template <>
struct Bindings<0> {
  [[nodiscard]] static KUKRI_HOST_DEVICE const Output* data() { return nullptr; }
};

}  // namespace detail
}  // namespace kukri::epilogue
