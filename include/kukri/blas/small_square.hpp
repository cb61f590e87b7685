// What the kernels for small matrices share: a few lanes, and their square in shared memory. See SmallShape.
#pragma once

#include <kukri/blas/params.hpp>
#include <kukri/blas/strided.hpp>

namespace kukri::blas::detail {

/// Which elements of a square count.
enum class Part : uint8_t { all, lower, under_diagonal };

template <DataType type, int order>
class SmallSquare {
  using T = ElementOf<type>;
  static constexpr SmallShape kShape{type, order};
  static constexpr int kLineBytes = kShape.line_bytes();

 public:
  /// Square `index` of those that this thread's group of lanes has.
  KUKRI_DEVICE explicit SmallSquare(int index = 0)
      : memory_(tile::detail::shared_start() +
                (((index * copy_of<kShape>().threads()) + arch::thread_index() - lane()) * kLineBytes)) {}

  /// Within the group.
  static KUKRI_DEVICE int lane() { return arch::thread_index() & (order - 1); }

  /// Calls `work(job, active)` in all lanes of a warp, as long as any of its groups has one of `count` jobs. Those that
  /// have none get the last, and are not `active`.
  template <class Work>
  static KUKRI_DEVICE void for_each(int64_t count, bool enable_pdl, Work work) {
    constexpr int kPerBlock = copy_of<kShape>().per_block();
    arch::griddepcontrol_wait();
    if (enable_pdl) arch::griddepcontrol_launch_dependents();
    for (int64_t first = (int64_t{arch::block_index()} * kPerBlock) + ((arch::thread_index() & ~31) / order);
         first < count; first += int64_t{arch::block_count()} * kPerBlock) {
      const int64_t job = first + (tile::lane_index() / order);
      work(lesser(job, count - 1), job < count);
      arch::sync_warp();
    }
  }

  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress line(int index) const { return memory_ + (index * kLineBytes); }
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress element(int index, int along) const {
    return line(index) + (along * sizeof(T));
  }

  /// Starts to copy a part of a matrix, so that its columns become lines, or with `by_rows` its rows.
  template <Part part, bool by_rows = false>
  KUKRI_DEVICE void fetch(const Strided<T>& matrix, int rows, int cols) const {
    walk<part, by_rows>(matrix, rows, cols, [](const Strided<T>& at, arch::SharedAddress to) { at.copy_to(to, 0, 0); });
  }
  /// For all that the warp has fetched.
  static KUKRI_DEVICE void wait() {
    arch::cp_async_commit_group();
    arch::cp_async_wait_group<0>();
    arch::sync_warp();
  }
  /// This lane's line of a matrix that has been fetched.
  KUKRI_DEVICE void read(T (&mine)[order], const Strided<T>& matrix) const {
    load_line(mine, line(lane()));
    KUKRI_UNROLL
    for (T& value : mine) value = matrix.seen(value);
  }

  /// The other way, once the warp has written the lines.
  template <Part part, bool by_rows = false>
  KUKRI_DEVICE void store(const Strided<T>& matrix, int rows, int cols) const {
    arch::sync_warp();
    walk<part, by_rows>(matrix, rows, cols, [](const Strided<T>& at, arch::SharedAddress from) {
      at.store(0, 0, arch::ld_shared<T>(from));
    });
  }

 private:
  /// The lanes run along whichever axis is contiguous, and each takes the elements across that in turn.
  template <Part part, bool by_rows, class Visit>
  KUKRI_DEVICE void walk(const Strided<T>& matrix, int rows, int cols, Visit visit) const {
    constexpr int kGap = part == Part::under_diagonal ? 1 : 0;
    const bool down = matrix.by_columns();
    const Strided<T> mine = (down ? matrix : matrix.transposed()).from(lane(), 0);
    const bool own_line = down == by_rows;
    const arch::SharedAddress start = own_line ? line(lane()) : element(0, lane());
    const int step = own_line ? static_cast<int>(sizeof(T)) : kLineBytes;
    const int count = down ? cols : rows;
    const int begin = part != Part::all && !down ? lane() + kGap : 0;
    const int end = lane() >= (down ? rows : cols) ? 0 : (part != Part::all && down ? lane() + 1 - kGap : count);
    KUKRI_UNROLL_4
    for (int i = 0; i < count; ++i) {
      if (i >= begin && i < end) visit(mine.from(0, i), start + (i * step));
    }
  }

  arch::SharedAddress memory_;
};

}  // namespace kukri::blas::detail
