// A whole block fetches operand tiles, one step of K after another, from a matrix of any size, stride and alignment.
// What lies outside the matrix is not read, and arrives as zeros.
//
// Both loaders have the same calls. start() begins to fetch the next tile, proceed() goes on with one part of the work
// after another, and finish() ends this thread's share in it. A Storage says how the tile lies in shared memory; see
// tile/warp_operands.hpp for one. A Cursor says where its vectors come from. One that has no edges is whole() for every
// thread that takes part, and needs only span() and advance() besides.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/bits.hpp>
#include <kukri/core/fragment.hpp>
#include <kukri/layout/bank_conflicts.hpp>
#include <kukri/tile/operand_tile.hpp>
#include <kukri/tile/vector.hpp>

namespace kukri::tile {

namespace detail {

/// A vector at an aligned address, of which only the first `bytes` are read. The rest are zeros.
struct Span {
  const void* address;
  int bytes;
  /// Whether that is all 16. ptxas 13.0 gets `bytes == 16` wrong for sm_90 where `bytes` comes from a clamp to zero: it
  /// takes the answer from the predicate of a VIMNMX.RELU.
  bool full;
};

/// Deals out a tile's vectors. Neighbouring threads take neighbours in a line, each from `run` adjacent lines, and
/// then the block makes further passes over the lines that are left.
struct Deal {
  OperandTile tile;
  int threads = 0;
  int run = 1;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int vector() const { return 16 / size_of(tile.type); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int inner() const { return tile.storage().inner; }
  /// A line's length is a power of two, or three quarters of one.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool short_lines() const { return inner() % 3 == 0; }
  /// Threads to a line. It must divide the block.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr unsigned per_line() const {
    return (short_lines() ? inner() / 3 * 4 : inner()) / vector();
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int lines() const { return tile.storage().outer; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int lines_per_pass() const {
    return run * threads / static_cast<int>(per_line());
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int accesses() const { return run * ceil_div(lines(), lines_per_pass()); }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int along(int thread) const {
    return static_cast<int>(thread % per_line()) * vector();
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int line(int thread, int access = 0) const {
    return (static_cast<int>(thread / per_line()) * run) + (access / run * lines_per_pass()) + (access % run);
  }
  /// A small tile, or short lines, leave some threads idle.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool takes_part(int thread) const {
    if (short_lines() && along(thread) >= inner()) return false;
    return lines_per_pass() <= lines() || line(thread) < lines();
  }
};

/// One thread's place in the matrix.
template <Deal deal>
class Cursor {
 public:
  using Bits = kukri::detail::Conditional<deal.vector() == 1, Vector, kukri::detail::BitsOf<ElementOf<deal.tile.type>>>;
  static constexpr bool kHasEdges = true;

  KUKRI_DEVICE Cursor(const StridedSource& source, int mn, int k, int batch) : source_(source) {
    const int thread = arch::thread_index();
    const int along = copy_of<deal>().along(thread);
    const int line = copy_of<deal>().line(thread);
    const int64_t inner = int64_t{kAlongK ? k : mn} + along;
    const int64_t outer = int64_t{kAlongK ? mn : k} + line;
    const AnyConstView& lines = source.lines;
    first_ = lines.template matrix_of<const Bits>(batch) + lines.offset(outer, inner);
    inner_left_ = static_cast<int>(lines.cols - inner);
    lines_left_ = copy_of<deal>().takes_part(thread) && k >= 0 ? static_cast<int>(lines.rows - outer) : 0;
    const int64_t line_bytes = lines.row_stride * int64_t{sizeof(Bits)};
    line_bytes_ = static_cast<int>(line_bytes);
    in_vectors_ = aligned() && line_bytes_ == line_bytes && copy_of<deal>().takes_part(thread);
  }

  /// Whether each of the thread's vectors in this tile is aligned, and all inside the matrix or all outside.
  [[nodiscard]] KUKRI_DEVICE bool whole() const {
    return in_vectors_ && (inner_left_ <= 0 || inner_left_ >= copy_of<deal>().vector());
  }
  [[nodiscard]] KUKRI_DEVICE bool aligned() const {
    return source_.aligned && reinterpret_cast<uint64_t>(first_) % 16 == 0;
  }
  /// How many elements of each of the thread's vectors lie before the end of their line.
  [[nodiscard]] KUKRI_DEVICE int valid() const { return greater(lesser(inner_left_, copy_of<deal>().vector()), 0); }
  [[nodiscard]] KUKRI_DEVICE bool has_line(int access) const { return copy_of<deal>().line(0, access) < lines_left_; }
  [[nodiscard]] KUKRI_DEVICE const Bits* address(int access) const {
    return first_ + (copy_of<deal>().line(0, access) * source_.lines.row_stride);
  }
  /// While the tile is whole().
  [[nodiscard]] KUKRI_DEVICE Span span(int access) const {
    const int line = copy_of<deal>().line(0, access);
    const bool inside = line < (inner_left_ > 0 ? lines_left_ : 0);
    const int64_t from = line == 0 ? reinterpret_cast<int64_t>(first_)
                                   : arch::mad_wide_s32(line_bytes_, line, reinterpret_cast<int64_t>(first_));
    return {reinterpret_cast<const void*>(from), inside ? 16 : 0, inside};
  }
  [[nodiscard]] KUKRI_DEVICE bool conjugate() const { return source_.lines.conjugate; }
  /// Reads a vector an element at a time.
  [[nodiscard]] KUKRI_DEVICE Vector gather(int access) const {
    Fragment<Bits, deal.vector()> elements;
    KUKRI_UNROLL
    for (int i = 0; i < copy_of<deal>().vector(); ++i) {
      elements[i] = has_line(access) && i < inner_left_ ? address(access)[i * source_.lines.col_stride] : Bits{};
    }
    return bit_cast<Vector>(elements);
  }

  /// Copies a vector with a cp.async for each element, which has 4 bytes or more.
  KUKRI_DEVICE void gather_async(arch::SharedAddress to, int access) const {
    constexpr int kSize = sizeof(Bits);
    KUKRI_UNROLL
    for (int i = 0; i < copy_of<deal>().vector(); ++i) {
      arch::cp_async<kSize>(to + (i * kSize), address(access) + (i * source_.lines.col_stride),
                            has_line(access) && i < inner_left_ ? kSize : 0);
    }
  }

  KUKRI_DEVICE void advance() {
    first_ += deal.tile.depth * (kAlongK ? source_.lines.col_stride : source_.lines.row_stride);
    (kAlongK ? inner_left_ : lines_left_) -= deal.tile.depth;
  }

 private:
  static constexpr bool kAlongK = deal.tile.major == arch::Major::k;

  const StridedSource& source_;
  const Bits* first_;
  int inner_left_;
  int lines_left_;
  int line_bytes_;  ///< Beside mma.sync every instruction counts, and a stride of 32 bits takes one for each address.
  bool in_vectors_;
};

}  // namespace detail

/// Copies with cp.async (sm_80), so several tiles can be on their way. The caller commits and waits.
template <class Storage, int threads, template <detail::Deal> class Cursor = detail::Cursor>
class AsyncLoader {
 public:
  static constexpr detail::Deal kDeal{Storage::kTile, threads};

  /// The first tile starts at (mn, k) of a batch.
  template <class Source>
  KUKRI_DEVICE AsyncLoader(const Source& source, int mn, int k, int batch)
      : cursor_(source, mn, k, batch), offset_(first_offset()) {}

  KUKRI_DEVICE void start([[maybe_unused]] arch::SharedAddress tile) const {
    if constexpr (Cursor<kDeal>::kHasEdges) copy_edge(tile);
  }

  /// A burst of copies would hold up the ldmatrix instructions behind it, so they go in parts between products.
  /// A tile that is not `wanted` is left as it is.
  KUKRI_DEVICE void proceed(arch::SharedAddress tile, int part, int parts, bool wanted = true) const {
    constexpr detail::Deal deal = kDeal;
    KUKRI_UNROLL
    for (int i = 0; i < deal.accesses(); ++i) {
      if (i * parts / deal.accesses() != part) continue;
      const detail::Span span = cursor_.span(i);
      arch::cp_async_if<16>(wanted && cursor_.whole(), place(tile, i), span.address, span.bytes);
    }
  }

  KUKRI_DEVICE void finish(arch::SharedAddress /*tile*/) { cursor_.advance(); }

 private:
  /// Or a tile of an unaligned matrix.
  KUKRI_DEVICE void copy_edge(arch::SharedAddress tile) const {
    constexpr detail::Deal deal = kDeal;
    if (cursor_.whole() || !deal.takes_part(arch::thread_index())) return;
    if (cursor_.aligned()) {
      KUKRI_NO_UNROLL
      for (int i = 0; i < deal.accesses(); ++i) {
        arch::cp_async<16>(place(tile, i), cursor_.address(i),
                           cursor_.has_line(i) ? cursor_.valid() * size_of(deal.tile.type) : 0);
      }
      return;
    }
    KUKRI_NO_UNROLL
    for (int i = 0; i < deal.accesses(); ++i) {
      if constexpr (size_of(deal.tile.type) >= 4) {
        cursor_.gather_async(place(tile, i), i);
      } else {
        arch::st_shared(place(tile, i), cursor_.gather(i));
      }
    }
  }

  /// The shuffle keeps the compiler from working it out again for every copy.
  static KUKRI_DEVICE int first_offset() {
    constexpr detail::Deal deal = kDeal;
    const int thread = arch::thread_index();
    return arch::shfl_sync(Storage::store_offset(deal.along(thread), deal.line(thread)), thread);
  }
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress place(arch::SharedAddress tile, int access) const {
    return tile + Storage::moved(offset_, 0, copy_of<kDeal>().line(0, access));
  }

  Cursor<kDeal> cursor_;
  int offset_;
};

/// Holds the tile in registers between start() and finish(), where the Storage may rearrange it. It conjugates
/// a c64 view that asks for that.
template <class Storage, int threads, template <detail::Deal> class Cursor = detail::Cursor>
class RegisterLoader {
 public:
  static constexpr detail::Deal kDeal{Storage::kTile, threads, Storage::kRun};

  template <class Source>
  KUKRI_DEVICE RegisterLoader(const Source& source, int mn, int k, int batch) : cursor_(source, mn, k, batch) {}

  KUKRI_DEVICE void start(arch::SharedAddress /*tile*/) {
    constexpr detail::Deal deal = kDeal;
    if (cursor_.whole()) {
      KUKRI_UNROLL
      for (int i = 0; i < deal.accesses(); ++i) held_[i] = read(cursor_.span(i));
    } else if constexpr (Cursor<kDeal>::kHasEdges) {
      KUKRI_UNROLL
      for (int i = 0; i < deal.accesses(); ++i) held_[i] = cursor_.gather(i);
    }
    cursor_.advance();
  }

  KUKRI_DEVICE void proceed(arch::SharedAddress /*tile*/, int /*part*/, int /*parts*/, bool /*wanted*/ = true) const {}

  KUKRI_DEVICE void finish(arch::SharedAddress tile) const {
    constexpr detail::Deal deal = kDeal;
    const int thread = arch::thread_index();
    if (!deal.takes_part(thread)) return;
    KUKRI_UNROLL
    for (int i = 0; i < deal.accesses(); i += deal.run) {
      if constexpr (deal.tile.type == DataType::c64) {
        const uint32_t sign = cursor_.conjugate() ? 0x80000000U : 0U;
        const detail::Vector seen{{held_[i][0], held_[i][1] ^ sign, held_[i][2], held_[i][3] ^ sign}};
        Storage::store(tile, deal.along(thread), deal.line(thread, i), &seen);
      } else {
        Storage::store(tile, deal.along(thread), deal.line(thread, i), &held_[i]);
      }
    }
  }

 private:
  static KUKRI_DEVICE detail::Vector read(detail::Span span) {
    if (span.full) return arch::ld_global<detail::Vector>(span.address);
    Fragment<uint16_t, 8> parts{};
    if constexpr (!Cursor<kDeal>::kHasEdges) {  // Otherwise its partial vectors are gathered.
      KUKRI_UNROLL
      for (int i = 0; i < 8; ++i) parts[i] = 2 * i < span.bytes ? static_cast<const uint16_t*>(span.address)[i] : 0;
    }
    return bit_cast<detail::Vector>(parts);
  }

  Cursor<kDeal> cursor_;
  detail::Vector held_[kDeal.accesses()] = {};
};

namespace detail {

/// The bank conflicts of a loader's first warp, as it fills the tile.
template <class Loader, class Storage>
KUKRI_HOST_DEVICE constexpr int store_conflicts() {
  return layout::bank_conflicts(Storage::kStoreBytes, [](int lane) {
    constexpr Deal deal = Loader::kDeal;
    return Storage::store_offset(deal.along(lane), deal.line(lane));
  });
}

/// The bank conflicts of a warp, as it loads operands from the tile.
template <class Storage>
KUKRI_HOST_DEVICE constexpr int load_conflicts() {
  return layout::bank_conflicts(Storage::kLoadBytes, [](int lane) { return Storage::load_offset(lane); });
}

}  // namespace detail
}  // namespace kukri::tile
