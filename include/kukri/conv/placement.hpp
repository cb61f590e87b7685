// Where a kernel finds a tensor: where the caller has it, or in a copy in the workspace.
#pragma once

#include <initializer_list>

#include <kukri/conv/rearrange_params.hpp>
#include <kukri/host/tensor_operand.hpp>

namespace kukri::conv::detail {

/// A tensor's axes. The groups are cut out of the channels of images, and out of the count of filters.
enum Axis : uint8_t { kChannel, kW, kH, kD, kCount, kGroup, kAxes };

class Placement {
 public:
  using Axes = std::initializer_list<Axis>;

  Placement(const AnyConstTensor& tensor, int64_t groups, bool filters) : data_(tensor.data), type_(tensor.type) {
    const auto set = [&](int axis, int64_t extent, int64_t stride) {
      axes_[axis] = {extent, extent, 0, stride, stride};
    };
    set(kChannel, tensor.channels / (filters ? 1 : groups), tensor.channel_stride);
    set(kCount, tensor.count / (filters ? groups : 1), tensor.count_stride);
    for (int i = 0; i < tensor.dimensions; ++i) {
      set(kW + i, tensor.size[tensor.dimensions - 1 - i], tensor.stride[tensor.dimensions - 1 - i]);
    }
    const Axis cut = filters ? kCount : kChannel;
    set(kGroup, groups, groups > 1 ? extent(cut) * stride(cut) : 0);
  }

  [[nodiscard]] const void* data() const { return data_; }
  [[nodiscard]] DataType type() const { return type_; }
  [[nodiscard]] int64_t extent(int axis) const { return axes_[axis].extent; }
  [[nodiscard]] int64_t stride(int axis) const { return axes_[axis].stride; }
  /// Innermost first.
  [[nodiscard]] kukri::detail::MergedAxis merged(Axes axes) const {
    kukri::detail::MergedAxis all;
    for (const Axis axis : axes) all.add(extent(axis), stride(axis));
    return all;
  }
  [[nodiscard]] bool adjacent(Axes axes) const {
    const kukri::detail::MergedAxis all = merged(axes);
    return all.even && (all.extent == 1 || all.stride == 1);
  }
  /// Whether it starts at a multiple of 16 bytes, and these axes together have one stride that TMA can take.
  [[nodiscard]] bool aligned(Axes axes) const {
    const kukri::detail::MergedAxis all = merged(axes);
    const bool steps = all.stride > 0 && all.stride < (int64_t{1} << 38) && all.stride * size_of(type_) % 16 == 0;
    return reinterpret_cast<uintptr_t>(data_) % 16 == 0 && all.even && (all.extent == 1 || steps);
  }

  /// Gives an axis another extent in the copy, where the caller's elements start at `shift`. The others are zeros.
  void resize(Axis axis, int64_t extent, int64_t shift = 0) {
    resized_ = resized_ || extent != axes_[axis].extent || shift != 0;
    axes_[axis].extent = extent;
    axes_[axis].shift = shift;
  }

  /// Unless it `suits` as it is, lays out a copy with the axes in this order, innermost first. Each run of the first
  /// `line` of them starts at a multiple of 16 bytes.
  void require(bool suits, Axes order, int line) {
    if (suits && !resized_) return;
    const int vector = 16 / size_of(type_);
    double stride = 1;
    int position = 0;
    for (const Axis axis : order) {
      if (position++ == line) stride = vector * __builtin_ceil(stride / vector);
      axes_[axis].stride = static_cast<int64_t>(lesser(stride, 0x1p40));
      stride *= static_cast<double>(extent(axis));
    }
    bytes_ = 256 * __builtin_ceil(stride * size_of(type_) / 256);
    source_ = data_;
    data_ = nullptr;
  }

  /// Of the copy, or 0. Broadcast tensors can be larger than any integer.
  [[nodiscard]] double bytes() const { return bytes_; }

  /// Puts any copy at `workspace`, which moves on, and says how it is made. An `output` is copied the other way.
  Status place(char*& workspace, bool output, TensorCopy& copy) {
    if (bytes_ == 0) return {};
    data_ = workspace;
    workspace += static_cast<size_t>(bytes_);
    copy.source = output ? data_ : source_;
    copy.data = const_cast<void*>(output ? source_ : data_);
    copy.element_bytes = size_of(type_);
    Strand axes[kAxes];
    for (int i = 0; i < kAxes; ++i) {
      const Strand& own = axes[i] = axes_[i];
      if (output) axes[i] = {own.extent, own.extent, 0, own.source_stride, own.stride};
    }
    return describe(axes, copy);
  }

 private:
  /// A CopiedAxis of any size.
  struct Strand {
    int64_t extent = 1;
    int64_t source_extent = 1;
    int64_t shift = 0;
    int64_t stride = 0;
    int64_t source_stride = 0;

    [[nodiscard]] bool plain() const { return extent == source_extent && shift == 0; }
    [[nodiscard]] bool idle() const { return extent == 1 && shift == 0; }
  };

  /// Takes out the axis with the least of this stride, together with all that continue it in both tensors.
  static CopiedAxis take(Strand (&axes)[kAxes], int64_t Strand::* stride) {
    Strand* least = axes;
    for (Strand& axis : axes) {
      if (least->idle() || (!axis.idle() && std::labs(axis.*stride) < std::labs(least->*stride))) least = &axis;
    }
    Strand taken = *least;
    *least = {};
    for (int i = 0; i < kAxes; ++i) {
      Strand& next = axes[i];
      if (next.idle() || !next.plain() || !taken.plain() || taken.extent * next.extent > kMaxExtent / 2 ||
          next.stride != taken.extent * taken.stride || next.source_stride != taken.extent * taken.source_stride) {
        continue;
      }
      taken.source_extent = taken.extent *= next.extent;
      next = {};
      i = -1;
    }
    return {Divisor(static_cast<int>(taken.extent)), static_cast<int>(taken.source_extent),
            static_cast<int>(taken.shift), taken.stride, taken.source_stride};
  }

  static Status describe(Strand (&axes)[kAxes], TensorCopy& copy) {
    copy.cols = take(axes, &Strand::stride);
    const int cols = copy.cols.extent.value();
    double rows = 1;
    for (CopiedAxis& axis : copy.axes) {
      axis = take(axes, &Strand::source_stride);
      rows *= axis.extent.value();
      if (axis.extent.value() > 1 || axis.shift != 0) ++copy.axis_count;
    }
    while (copy.col_bits > TensorCopy::kTileBits - TensorCopy::kMaxRowBits && 1 << (copy.col_bits - 1) >= cols) {
      --copy.col_bits;
    }
    copy.reads_down = copy.axis_count > 0 && std::labs(copy.axes[0].source_stride) < std::labs(copy.cols.source_stride);
    copy.across = Divisor(ceil_div(cols, 1 << copy.col_bits));
    const double tiles = copy.across.value() * __builtin_ceil(rows / (1 << (TensorCopy::kTileBits - copy.col_bits)));
    if (greater(rows, tiles) > kMaxExtent) {
      return Status::error(StatusCode::unsupported,
                           "a tensor of %.0f elements is too large to rearrange: split the call", rows * cols);
    }
    copy.rows = static_cast<int>(rows);
    copy.tiles = static_cast<int>(tiles);
    try_transposition(copy);
    return {};
  }

  static void try_transposition(TensorCopy& copy) {
    const CopiedAxis& cols = copy.cols;
    const CopiedAxis& rows = copy.axes[0];
    const CopiedAxis& batch = copy.axes[1];
    const auto is_plain = [](const CopiedAxis& axis) {
      return axis.extent.value() == axis.source_extent && axis.shift == 0;
    };
    if (copy.axis_count > 2 || cols.stride != 1 || rows.source_stride != 1 || !is_plain(cols) || !is_plain(rows) ||
        !is_plain(batch))
      return;
    const int vector = 16 / copy.element_bytes;
    const auto longest_run = [&](const void* data, int64_t steps) {
      const auto all = static_cast<uint64_t>(steps) | (reinterpret_cast<uintptr_t>(data) / copy.element_bytes) | vector;
      return static_cast<int>(all & -all);
    };
    const bool batched = batch.source_extent > 1;
    const int read =
        longest_run(copy.source, rows.source_extent | cols.source_stride | (batched ? batch.source_stride : 0));
    const int written = longest_run(copy.data, cols.source_extent | rows.stride | (batched ? batch.stride : 0));
    // A warp should fill whole sectors on both sides.
    const int width = cols.source_extent / written;
    int lanes = lesser(width, written == vector ? 4 : 16);
    if (width <= 2 * lanes) lanes = width;
    const int64_t blocks = int64_t{round_up(width, lanes)} * (rows.source_extent / read) * batch.source_extent;
    if (greater(read, written) < vector || blocks > kMaxExtent / 2) return;
    copy.transposition = {read, written, Divisor(lanes), Divisor(rows.source_extent / read),
                          Divisor(ceil_div(width, lanes))};
    copy.tiles = static_cast<int>(ceil_div<int64_t>(blocks, RearrangeParams::kLaunch.threads));
  }

  const void* data_;
  const void* source_ = nullptr;
  DataType type_;
  Strand axes_[kAxes];
  bool resized_ = false;
  double bytes_ = 0;
};

}  // namespace kukri::conv::detail
