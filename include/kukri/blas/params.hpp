// What launches tell the BLAS routines' own kernels. Each kernel's blocks go round its jobs as often as it takes.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/view.hpp>
#include <kukri/epilogue/terms.hpp>

namespace kukri::blas::detail {

/// A number of the kernel's element type.
struct Coefficient {
  epilogue::detail::Constant value{};
  const void* address = nullptr;  ///< If set, the number is there instead.

  template <class T>
  [[nodiscard]] KUKRI_HOST_DEVICE T get() const {
    return address != nullptr ? *static_cast<const T*>(address) : value.as<T>();
  }
};

/// How a copy takes the matrix that it reads.
enum class Reading : uint8_t {
  plain,
  none,       ///< Not at all: only an alpha of 0 does anything.
  real,       ///< Without its imaginary parts.
  symmetric,  ///< As the matrix of this kind that has its lower triangle.
  hermitian,
};

/// `to` = alpha * `from`, or `to` += that. The two may be one matrix, and for an alpha of 0 `from` is not read.
struct CopyParams {
  static constexpr int kSide = 32;

  static KUKRI_HOST_DEVICE constexpr arch::Launch launch(DataType type) {
    return {
        .threads = 256, .shared_bytes = kSide * (kSide + 1) * size_of(type), .blocks_per_sm = 5, .starts_early = true};
  }

  AnyConstView from;
  AnyView to;
  Coefficient alpha;
  Reading reading = Reading::plain;
  bool adds = false;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t tiles_down() const { return ceil_div<int64_t>(to.rows, kSide); }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t tiles() const { return tiles_down() * ceil_div<int64_t>(to.cols, kSide); }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return tiles() * to.batch_count; }
};

/// Y = alpha * A * X + beta * Y for a few vectors, the columns of X. Each slice of K has columns of its own in Y.
struct GemvParams {
  static constexpr int kThreads = 256;

  static KUKRI_HOST_DEVICE constexpr arch::Launch launch(DataType type, int each) {
    return {
        .threads = kThreads, .shared_bytes = kThreads * each * size_of(type), .blocks_per_sm = 4, .starts_early = true};
  }

  AnyConstView a;
  AnyConstView x;  ///< If it is absent, it is all ones.
  AnyView y;
  Coefficient alpha;
  Coefficient beta;
  int vectors = 1;
  int slices = 1;
  int64_t shift = 0;     ///< Each vector meets an A that lies this many elements after the last one's.
  bool along_k = false;  ///< A warp's lanes run along a row of A, and not down a column.
  int each = 1;          ///< Rows for each lane that runs down a column, 32 apart.
  bool enable_pdl = true;

  /// The threads that share a row, and the rows of a job.
  [[nodiscard]] KUKRI_HOST_DEVICE int parts() const { return along_k ? 32 : kThreads / 32; }
  [[nodiscard]] KUKRI_HOST_DEVICE int rows() const { return along_k ? kThreads / 32 : 32 * each; }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t strips() const { return ceil_div<int64_t>(y.rows, rows()); }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return strips() * y.cols * y.batch_count; }
};

/// Of the kernels for matrices of up to 32 rows. Each `order` lanes, which are 4, 8, 16 or 32, work on one of them.
struct SmallShape {
  static constexpr int kMaxOrder = 32;

  DataType type;
  int order;

  static KUKRI_HOST_DEVICE constexpr SmallShape of(DataType type, int64_t size) {
    int order = 4;
    while (order < size) order *= 2;
    return {type, order};
  }

  /// Of a square in shared memory. A line has room for 16 more, which also keeps neighbours in different banks.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int line_bytes() const { return (order * size_of(type)) + 16; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int threads() const { return order * size_of(type) > 128 ? 64 : 128; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int per_block() const { return threads() / order; }
  /// With so many squares for each matrix.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr arch::Launch launch(int squares) const {
    return {.target = arch::Target::sm_80,
            .threads = threads(),
            .shared_bytes = squares * threads() * line_bytes(),
            .starts_early = true};
  }
};

/// Overwrites B with A B, or with the X of A X = B, for a lower triangular A of at most order() rows.
struct TriangularParams {
  static constexpr int kSide = 16;     ///< Of the squares into which A is cut. Each warp has a row of them.
  static constexpr int kColumns = 32;  ///< Of B, in a job.

  static KUKRI_HOST_DEVICE constexpr int order(DataType type) { return size_of(type) == 16 ? 64 : 128; }
  /// The bytes of a square's column, which has room for 16 more, and of a row of B.
  static KUKRI_HOST_DEVICE constexpr int column_bytes(DataType type) { return (kSide * size_of(type)) + 16; }
  static KUKRI_HOST_DEVICE constexpr int row_bytes(DataType type) { return (kColumns + 1) * size_of(type); }
  /// Each warp has its square on the diagonal, one other, and its rows of B.
  static KUKRI_HOST_DEVICE constexpr int warp_bytes(DataType type) {
    return kSide * ((2 * column_bytes(type)) + row_bytes(type));
  }
  static KUKRI_HOST_DEVICE constexpr arch::Launch launch(DataType type, int rows) {
    const int warps = rows / kSide;
    return {.threads = 32 * warps,
            .shared_bytes = warps * warp_bytes(type),
            .blocks_per_sm = 2 * order(type) / rows,
            .starts_early = true};
  }

  AnyConstView a;
  AnyView b;
  bool unit = false;
  // A product may have a larger A, of which only `squares` squares on the diagonal count. The first lacks `skew` rows.
  int squares = 1;
  int skew = 0;
  AnyView copy{};  ///< If present, it gets B as it was.
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t strips() const { return ceil_div<int64_t>(b.cols, kColumns); }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return strips() * squares * b.batch_count; }
};

}  // namespace kukri::blas::detail
