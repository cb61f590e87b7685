// Which operands a kernel cannot read where they lie, and their copies in the workspace.
#pragma once

#include <kukri/copies/dequantize_params.hpp>
#include <kukri/copies/relayout_params.hpp>
#include <kukri/copies/repack_params.hpp>
#include <kukri/gemm/backends.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/gemm/terms.hpp>
#include <kukri/host/status.hpp>
#include <kukri/host/tensor_map.hpp>
#include <kukri/tile/sources.hpp>

namespace kukri::gemm::detail {

/// What a kernel multiplies, each with K along its rows: A, B's transpose, and for a gated kernel that in two halves.
struct GemmOperands {
  static constexpr int kScales = 3;  ///< Where A's scales are, which a gather copies too.

  AnyConstView of[4];
  int count;

  explicit GemmOperands(const Problem& problem)
      : of{problem.a, {}, {}, problem.options.scale_a.values}, count(problem.gated() ? 3 : 2) {
    set_b(problem.b);
    if (problem.parts_of_b() == 1) return;
    of[1] = problem.b.transposed();
    of[2] = problem.options.b_right.transposed();
  }

  void set_b(const AnyConstView& b) {
    of[1] = b.transposed();
    if (count == 2) return;
    of[1].rows /= 2;
    of[2] = of[1].block(of[1].rows, 0, of[1].rows, of[1].cols);
  }

  /// The order in which a kernel reads one of them.
  static Order order(const Spec& spec, int i) { return i == 0 ? spec.a.order : transposed(spec.b.order); }
  /// Whether it is the kernel's own B.
  static bool is_b(const Spec& spec, int i) { return (i == 0) == spec.config.swap; }
};

class Repacking {
 public:
  /// The problem has been checked, and is not empty. Without `aligns` nothing is copied only to align it.
  Repacking(const Problem& problem, const Spec& spec, bool aligns = true) : problem_(problem) {
    const GemmOperands inputs(problem);
    const Options& options = problem.options;
    const bool gathers = options.groups.gather != nullptr;
    // Block scales are read with the steps that they belong to, and a kernel that gathers A gathers them too.
    const bool reads_scales = spec.a.scales == Role::none ? declare(options.scale_a.values).role == Role::per_row
                                                          : problem.depth() > 0 && !spec.gathers;
    if (gathers && reads_scales) add(inputs, GemmOperands::kScales, Way::gather);
    if (problem.depth() == 0) return;
    if ((gathers && !spec.gathers) || options.packing.permutation != nullptr) add(inputs, 0, Way::gather);
    if (problem.packed() && spec.packed.bits == 0) {
      ways_[1] = Way::expand;
      bytes_ += bytes_of_copy(expanded(nullptr).transposed(), Way::expand);
    }
    if (!capabilities_of(spec.config.backend).tma) {
      for (int i = 0; i < inputs.count && aligns && !problem.packed(); ++i) {
        const Order order = GemmOperands::order(spec, i);
        if (!is_copied(i) && gains_by_alignment(inputs.of[i], order)) add(inputs, i, Way::align, order);
      }
      return;
    }

    for (int i = 0; i < (problem.packed() ? 1 : inputs.count); ++i) {
      const AnyConstView& view = inputs.of[i];
      const Order order = GemmOperands::order(spec, i);
      if (splits_b(spec) && GemmOperands::is_b(spec, i)) {
        cannot_split_ = problem.depth() * size_of(view.type) / 4 > kMaxSplitDepth || is_copied(i);
        add(inputs, i, Way::split);
      } else if (is_copied(i) || tma_reaches(view, order)) {
        continue;
      } else if (size_of(view.type) != 2 && !kukri::detail::has_order(view, order) &&
                 kukri::detail::order_of(view) != order) {
        add(inputs, i, Way::relayout, order);
      } else if (aligns && !(spec.config.unaligned && tile::detail::words_reach(view, order))) {
        add(inputs, i, Way::align, order);
      }
    }
    // The kernel that transposes can align floats too, which saves a launch.
    for (Way& way : ways_) {
      if (way == Way::align && size_of(problem.a.type) >= 4 && needs_relayout()) way = Way::relayout;
    }
    // See ComplexStrips::conjugate_if().
    conjugates_ = inputs.of[spec.config.swap ? 1 : 0].conjugate;
  }

  /// Fails if the copies could never fit in memory.
  Status check() const {
    if (cannot_split_) {
      return Status::error(StatusCode::unsupported,
                           "Precision::f32x3 on Backend::hopper needs a K of at most %ld, or half that for c64, and no "
                           "Config::swap with a gather",
                           kMaxSplitDepth);
    }
    if (bytes_ < 0x1p40) return {};
    return Status::error(StatusCode::out_of_memory,
                         "copies of the operands would take %.0f bytes, more than any GPU has: give A and B pointers "
                         "and strides that are multiples of 16 bytes",
                         bytes_);
  }
  /// 0 if nothing is copied. A multiple of 256.
  [[nodiscard]] size_t bytes() const { return static_cast<size_t>(bytes_); }
  [[nodiscard]] bool is_copied(int factor) const { return ways_[factor] != Way::none; }
  [[nodiscard]] bool needs_repack() const { return uses(Way::align) || uses(Way::gather); }
  [[nodiscard]] bool needs_relayout() const { return uses(Way::relayout) || uses(Way::split); }
  [[nodiscard]] bool needs_dequantization() const { return uses(Way::expand); }

  /// What the kernels that make the copies are told.
  struct Jobs {
    copies::detail::RepackParams repack;
    copies::detail::RelayoutParams relayout;
    copies::detail::DequantizeParams expand;
  };

  /// Places the copies in `workspace`, and points the factors at them.
  void place(char* workspace, GemmOperands& inputs, Jobs& jobs) const {
    for (int i = 0; i <= GemmOperands::kScales; ++i) {
      if (!is_copied(i)) continue;
      const Way way = ways_[i];
      const AnyConstView from = way == Way::expand ? expanded(workspace).transposed() : lines_of(inputs.of[i], i);
      const int64_t stride = line_bytes(from, way);
      const DataType type = way == Way::split ? DataType::bf16 : from.type;
      const int64_t leading = stride / size_of(type);
      const int64_t lines = count_lines(from, way);
      const AnyConstView copy(
          workspace, type,
          {lines, way == Way::split ? leading : from.cols, leading, 1, batches_of(from), lines * leading},
          from.conjugate);
      if (way == Way::expand) {
        jobs.expand = copies::detail::describe_dequantization(problem_.b, problem_.options.packing.format, from.type,
                                                              workspace, stride);
        inputs.set_b(copy.transposed());
      } else if (way == Way::relayout || way == Way::split) {
        jobs.relayout.copies[i] = copies::detail::describe_relayout(conjugates_ ? from.conjugated() : from, workspace,
                                                                    stride, way == Way::split);
      } else {
        const Options& options = problem_.options;
        jobs.repack.copies[i] =
            describe_repack(from, lines, workspace, stride, way == Way::gather ? options.groups.gather : nullptr,
                            i == 0 ? options.packing.permutation : nullptr);
      }
      if (way != Way::expand) inputs.of[i] = lines_of(copy, i);
      workspace += static_cast<size_t>(bytes_of_copy(from, way));
    }
  }

 private:
  /// cp.async takes no less than 4 bytes, so the multistage kernel loads narrow unaligned elements one by one. That
  /// makes a large product three times as slow.
  [[nodiscard]] bool gains_by_alignment(const AnyConstView& view, Order order) const {
    const Geometry d = problem_.results();
    const double elements = 1.0 * view.rows * view.cols * view.batch_count;
    const int64_t uses = lesser(d.rows, d.cols);
    return size_of(view.type) <= 2 && view.pointers == nullptr && problem_.grouping() == Grouping::none && uses >= 64 &&
           1.0 * d.rows * d.cols * view.cols * d.batch_count >= 0x1p25 && elements <= 0x1p29 &&
           kukri::detail::has_order(view, order) && !tma_reaches(view, order);
  }

  enum class Way : uint8_t { none, align, gather, relayout, split, expand };

  /// A split line is three times as long, and TMA's positions have 31 bits.
  static constexpr int64_t kMaxSplitDepth = (kMaxExtent / 3) - 256;

  void add(const GemmOperands& inputs, int i, Way way, Order order = Order::row_major) {
    ways_[i] = way;
    by_rows_[i] = order == Order::row_major;
    bytes_ += bytes_of_copy(lines_of(inputs.of[i], i), way);
  }

  [[nodiscard]] bool uses(Way way) const {
    return ways_[0] == way || ways_[1] == way || ways_[2] == way || ways_[GemmOperands::kScales] == way;
  }
  /// Packed weights as if they were plain ones.
  [[nodiscard]] AnyConstView expanded(const void* data) const { return {data, problem_.a.type, problem_.b}; }
  [[nodiscard]] int64_t count_lines(const AnyConstView& lines, Way way) const {
    const Groups& groups = problem_.options.groups;
    return way == Way::gather && groups.gather != nullptr ? groups.rows : lines.rows;
  }
  [[nodiscard]] AnyConstView lines_of(const AnyConstView& view, int i) const {
    return by_rows_[i] ? view : view.transposed();
  }
  static int64_t batches_of(const AnyConstView& view) {
    return kukri::detail::shares_matrix(view) ? 1 : view.batch_count;
  }

  /// TMA is fastest when each row of a box is one 128-byte line of L2. It never reads the padding.
  static int64_t line_bytes(const AnyConstView& lines, Way way) {
    const int64_t bytes = lines.cols * size_of(lines.type);
    return way == Way::split ? copies::detail::split_line_bytes(bytes / 4)
                             : round_up<int64_t>(bytes, bytes > 64 ? 128 : 16);
  }
  [[nodiscard]] double bytes_of_copy(const AnyConstView& lines, Way way) const {
    const double bytes =
        static_cast<double>(batches_of(lines) * count_lines(lines, way)) * static_cast<double>(line_bytes(lines, way));
    return 256 * __builtin_ceil(bytes / 256);
  }

  static copies::detail::Copy describe_repack(const AnyConstView& lines, int64_t count, char* to, int64_t line_bytes,
                                              const int32_t* rows, const int32_t* columns) {
    copies::detail::Copy copy;
    copy.from = lines;
    copy.to = to;
    copy.lines = count;
    copy.rows = rows;
    copy.columns = columns;
    copy.element_bytes = size_of(lines.type);
    copy.line_bytes = line_bytes;
    while (copy.lane_bits < 5 && copy.bytes_per_piece() < copy.line_bytes) ++copy.lane_bits;
    if (lines.col_stride == 1 && lines.row_stride >= 0 && columns == nullptr) {
      copy.span_bytes = (lines.offset(lines.rows - 1, lines.cols - 1) + 1) * copy.element_bytes;
    }
    const auto per_line = static_cast<int>(ceil_div<int64_t>(lines.cols * copy.element_bytes, copy.bytes_per_piece()));
    const auto per_batch = static_cast<int>(per_line * ceil_div<int64_t>(count, copy.lines_per_piece()));
    copy.per_line = Divisor(per_line);
    copy.per_batch = Divisor(per_batch);
    copy.pieces = static_cast<int>(per_batch * batches_of(lines));
    return copy;
  }

  const Problem& problem_;
  Way ways_[4] = {};
  bool by_rows_[4] = {};
  bool cannot_split_ = false;
  bool conjugates_ = false;
  double bytes_ = 0;  ///< Broadcast operands can be larger than any integer.
};

}  // namespace kukri::gemm::detail
