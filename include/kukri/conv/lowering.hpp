// A convolution as the product that a kernel computes: its Im2col, and where the kernel finds each tensor.
#pragma once

#include <kukri/conv/axes.hpp>
#include <kukri/conv/check.hpp>
#include <kukri/conv/placement.hpp>
#include <kukri/epilogue/make_output.hpp>
#include <kukri/gemm/backends.hpp>
#include <kukri/gemm/bindings.hpp>

namespace kukri::conv::detail {

/// The part of a Spec that follows from the pass. wgmma takes a 32-bit B only with K along its lines.
constexpr gemm::detail::Spec spec_for(Pass pass, const gemm::Config& config, DataType in, DataType out,
                                      bool maps_rows) {
  const bool tma = gemm::detail::capabilities_of(config.backend).tma;
  const bool weights = pass == Pass::weight_gradient;
  const bool b_along_k = pass == Pass::forward || (tma && in == DataType::f32);
  return {.config = config,
          .a = {in, weights ? Order::column_major : Order::row_major},
          .b = {in, b_along_k ? Order::column_major : Order::row_major},
          .d = {out, weights && !(tma && maps_rows) ? Order::column_major : Order::row_major},
          .im2col = true,
          .maps_rows = maps_rows};
}

/// The kernels that are no GEMM.
enum class Narrow : uint8_t { elements, strips, planes, halo };
/// For their Spec, in which it means nothing.
inline constexpr gemm::Config kNarrowConfig{.tile = {1, 1, 1}, .backend = gemm::Backend::cuda_cores};

/// The problem has been checked, and its d is not empty.
class Lowering {
 public:
  /// For a GEMM kernel whose Config is possible.
  Lowering(const Problem& problem, const gemm::Config& config) : Lowering(problem, config, problem.convolution.groups) {
    place_result();
    if (!problem.sums() || too_large_) return;
    place_for_tiles(problem);
    count_rows(config.tile.m * config.cluster.m);
  }

  /// For a problem that sums something.
  Lowering(const Problem& problem, Narrow kernel) : Lowering(problem, kNarrowConfig, 1) {
    if (kernel != Narrow::planes || pass_ == Pass::weight_gradient) place_result();
    if (too_large_) return;
    set_tap_columns(1);
    if (kernel != Narrow::planes) place_for(kernel);
    count_rows(1);
    numbering.count = 0;
  }

  /// Fails for what is beyond the kernels' integers, or any GPU's memory.
  Status check() const {
    if (too_large_) {
      return Status::error(StatusCode::unsupported,
                           "with the padding that tiles need, the product has more than %ld rows or terms, or a data "
                           "gradient has a stride above %ld: split the call",
                           kMaxExtent, Window::kMaxPhases);
    }
    if (const double all = images.bytes() + other.bytes() + result.bytes(); all >= 0x1p40) {
      return Status::error(StatusCode::out_of_memory,
                           "copies of the tensors would take %.0f bytes, more than any GPU has: give them channels "
                           "last, at multiples of 16 bytes",
                           all);
    }
    return {};
  }

  /// Does without the table of a weight gradient's rows, if each 16 of them stay together and TMA can store those.
  void try_runs() {
    if (pass_ != Pass::weight_gradient || folded_ || im2col.channels % 16 != 0 || numbering.count == 0) return;
    maps_runs_ = epilogue::detail::tma_stores_all(d(), Order::column_major);
    if (maps_runs_) numbering.count = 0;
  }

  [[nodiscard]] bool maps_runs() const { return maps_runs_; }
  [[nodiscard]] bool maps_rows() const { return numbering.count > 0 || maps_runs_; }
  [[nodiscard]] bool prepares() const { return images.bytes() + other.bytes() > 0 || numbering.count > 0; }
  [[nodiscard]] bool copies_result() const { return result.bytes() > 0; }
  /// Of the workspace. A multiple of 256.
  [[nodiscard]] size_t bytes() const {
    return static_cast<size_t>(images.bytes() + other.bytes() + result.bytes()) +
           round_up<size_t>(sizeof(int32_t) * numbering.count, 256);
  }

  /// Puts the copies in the workspace, and says what to do before and after the product.
  Status place(char* workspace, RearrangeParams& before, RearrangeParams& after) {
    KUKRI_TRY(images.place(workspace, false, before.copies[0]));
    KUKRI_TRY(other.place(workspace, false, before.copies[1]));
    KUKRI_TRY(result.place(workspace, true, after.copies[0]));
    if (numbering.count > 0) numbering.table = reinterpret_cast<int32_t*>(workspace);
    before.numbering = numbering;
    before.im2col = im2col;
    return {};
  }

  /// With the caller's rows, and a batch for each of `groups`.
  [[nodiscard]] AnyView d() const {
    const bool weights = pass_ == Pass::weight_gradient;
    const auto down = weights ? result.merged({kChannel, kW, kH, kD}) : result.merged({kW, kH, kD, kCount});
    const int64_t across = result.merged({weights ? kCount : kChannel, kGroup}).stride;
    return {const_cast<void*>(result.data()),
            result.type(),
            {down.extent, cols, down.stride, across, groups, cols * across}};
  }

  /// A GEMM kernel's B, with K along its rows. See sums_pixels().
  [[nodiscard]] AnyConstView b() const {
    if (pass_ == Pass::weight_gradient) {
      const auto pixels = other.merged({kW, kH, kD, kCount});
      return {other.data(),
              other.type(),
              {other.extent(kChannel), pixels.extent, other.stride(kChannel), pixels.stride, other.extent(kGroup),
               other.stride(kGroup)}};
    }
    const auto along = folded_ ? other.merged({kChannel, kW}) : other.merged({along_filters()});
    const auto lines = other.merged({across_filters(), kGroup});
    const auto taps = folded_ ? other.merged({kH, kD}) : other.merged({kW, kH, kD});
    const AnyConstView view(other.data(), other.type(),
                            {lines.extent, along.extent, lines.stride, 1, taps.extent, taps.stride});
    return spec_.b.order == Order::column_major ? view : view.transposed();
  }
  [[nodiscard]] int filter_pitch() const { return static_cast<int>(other.extent(across_filters())); }

  /// The filters' axis that is summed over with the taps, and the one that becomes D's columns.
  [[nodiscard]] Axis summed_axis() const { return pass_ == Pass::forward ? kChannel : kCount; }
  [[nodiscard]] Axis kept_axis() const { return pass_ == Pass::forward ? kCount : kChannel; }

  /// See DirectParams::b.
  [[nodiscard]] AnyConstView direct_b() const {
    const auto lines =
        pass_ == Pass::weight_gradient ? other.merged({kW, kH, kD, kCount}) : other.merged({summed_axis(), kW, kH, kD});
    return {other.data(), other.type(), {lines.extent, cols, lines.stride, 1}};
  }

  [[nodiscard]] Images strided_images() const {
    return {
        images.data(), {images.stride(kW) * fold_step_, images.stride(kH), images.stride(kD)}, images.stride(kCount)};
  }

  /// All but the box.
  [[nodiscard]] Im2colDescription describe_im2col() const {
    const int size = size_of(images.type());
    const Images strided = strided_images();
    // The stride of an axis of extent 1 is never used, but must still be legal.
    const auto bytes = [&](int64_t extent, int64_t stride) { return extent > 1 ? stride * size : 16; };
    Im2colDescription tensor{.data = strided.data,
                             .element_bytes = size,
                             .channels = folded_ ? im2col.channels : images.extent(kChannel) * images.extent(kGroup),
                             .dimensions = im2col.dimensions,
                             .images = im2col.images,
                             .image_stride = bytes(im2col.images, strided.image_stride)};
    for (int i = 0; i < tensor.dimensions; ++i) {
      const Im2colAxis& axis = im2col.axes[i];
      tensor.axes[i] = {axis.extent, bytes(axis.extent, strided.stride[i]), axis.lower,
                        static_cast<int>(upper_of(axis)), axis.step};
    }
    return tensor;
  }

  Placement images;  ///< The tensor that is unfolded: a.
  Placement other;   ///< b.
  Placement result;
  Im2col im2col;
  Numbering numbering;
  // The product, as the kernel sees it. With phases the depth is their mean.
  int64_t rows;
  int64_t groups;
  int64_t cols;
  int64_t depth = 0;

 private:
  /// The kernel has `batches` of D's columns.
  Lowering(const Problem& problem, const gemm::Config& config, int64_t batches)
      : images(input(problem, problem.a), problem.sums() ? problem.convolution.groups : 1, false),
        other(input(problem, problem.b), problem.sums() ? problem.convolution.groups : 1,
              problem.pass != Pass::weight_gradient),
        result(problem.d, problem.convolution.groups, problem.pass == Pass::weight_gradient),
        rows(problem.rows()),
        groups(batches),
        cols(problem.cols() / groups),
        pass_(problem.pass),
        spec_(spec_for(pass_, config, problem.a.type, problem.d.type, false)),
        vector_(16 / size_of(problem.a.type)) {
    im2col.phase_rows = Divisor(kMaxExtent);
    im2col.images = im2col.pixels = 1;
    if (problem.sums()) unfold(problem);
  }

  /// With nothing to sum, kernels load only from outside their operands.
  static AnyConstTensor input(const Problem& problem, const AnyConstTensor& tensor) {
    if (problem.sums()) return tensor;
    const AnyView d(problem.d.data != nullptr ? problem.d.data : nowhere(3), problem.d.type, {});
    return {gemm::detail::unread(tensor.type, d).data, tensor.type, {1, 1, 1, {1}, 1, 1, {1}}};
  }

  /// Which of summed_axis() and kept_axis() runs along the lines of B's tile, and which across.
  [[nodiscard]] Axis along_filters() const {
    return spec_.b.order == Order::column_major ? summed_axis() : kept_axis();
  }
  [[nodiscard]] Axis across_filters() const { return along_filters() == kChannel ? kCount : kChannel; }

  void unfold(const Problem& problem) {
    im2col.dimensions = problem.a.dimensions;
    im2col.pixels = im2col.images = static_cast<int>(problem.a.count);
    im2col.channels = im2col.group_pitch = static_cast<int>(images.extent(kChannel));
    for (int i = 0; i < im2col.dimensions; ++i) {
      const Window window(problem, i);
      too_large_ = pass_ == Pass::data_gradient && !window.has_few_phases();
      if (too_large_) return;
      im2col.axes[i] = pass_ == Pass::data_gradient ? window.of_output() : window.of_input();
      im2col.pixels *= im2col.axes[i].bases.value();
    }
  }

  void place_result() {
    if (pass_ == Pass::weight_gradient) {
      result.require(result.adjacent({kChannel, kW, kH, kD}), {kChannel, kW, kH, kD, kCount, kGroup}, 4);
    } else {
      result.require(result.adjacent({kChannel, kGroup}) && result.merged({kW, kH, kD, kCount}).even,
                     {kChannel, kGroup, kW, kH, kD, kCount}, 2);
    }
  }

  static void require_channels_last(Placement& tensor, bool suits) {
    tensor.require(suits && tensor.adjacent({kChannel, kGroup}), {kChannel, kGroup, kW, kH, kD, kCount}, 2);
  }
  [[nodiscard]] bool pixels_aligned() const {
    return images.aligned({kW}) && images.aligned({kH}) && images.aligned({kD}) && images.aligned({kCount});
  }

  void place_for(Narrow kernel) {
    const bool scalar = kernel == Narrow::elements;
    require_channels_last(images, scalar || pixels_aligned());
    if (pass_ == Pass::weight_gradient) {
      require_channels_last(other,
                            scalar ? other.merged({kW, kH, kD, kCount}).even : other.aligned({kW, kH, kD, kCount}));
    } else if (kernel == Narrow::halo) {
      // A halo kernel copies whole chunks of the filters, and gathers narrower groups from anywhere.
      const bool whole = other.adjacent({kChannel}) && other.aligned({kW}) && other.aligned({kH}) &&
                         other.aligned({kCount}) && other.aligned({kGroup});
      other.require(whole || other.extent(kChannel) < vector_, {kChannel, kW, kH, kD, kCount, kGroup}, 1);
      if (!tma_reaches(d(), Order::row_major)) result.require(false, {kChannel, kGroup, kW, kH, kD, kCount}, 2);
    } else {
      other.require(false, {kept_axis(), kGroup, summed_axis(), kW, kH, kD}, 2);
    }
  }

  void place_for_tiles(const Problem& problem) {
    const bool tma = gemm::detail::capabilities_of(spec_.config.backend).tma;
    const bool weights = pass_ == Pass::weight_gradient;
    // TMA would read on into the next group, and not even a factor of zero hides a NaN there.
    const int64_t unit = tma && !weights ? spec_.config.tile.k : vector_;
    numbering.runs = weights ? 1 : 0;
    numbering.run = im2col.channels;
    if (groups > 1) {
      images.resize(kChannel, round_up(images.extent(kChannel), unit));
      im2col.group_pitch = checked(images.extent(kChannel));
      checked(images.extent(kChannel) * groups);
    } else if (pass_ != Pass::data_gradient) {
      fold(Window(problem, 0));
    }
    const int panel = tma ? spec_.tile_of_a().storage().panel_elements() : vector_;
    set_tap_columns(weights ? panel : spec_.config.tile.k);
    if (!folded_) numbering.run_pitch = im2col.tap_columns;

    if (folded_) {
      images.require(false, {kChannel, kW, kH, kD, kCount, kGroup}, 2);
    } else {
      require_channels_last(images, pixels_aligned());
    }
    if (weights) {
      place_gradient();
    } else {
      place_filters(tma ? unit : 1);
    }
  }

  /// A few channels would leave each step nearly empty. But in a padded copy, the pixels that a row of taps meets lie
  /// end to end, and can pass for one pixel with more channels. Such pixels overlap, which TMA does not mind.
  void fold(const Window& window) {
    int64_t pitch = im2col.channels;
    while (pitch * window.stride % vector_ != 0) ++pitch;
    const int64_t width = ((window.output - 1) * window.stride) + window.taps;
    folded_ = im2col.channels <= 2 * vector_ && window.taps > 1 && window.dilation == 1 &&
              window.stride <= window.taps && window.taps * pitch <= kMaxExtent / 2;
    if (!folded_) return;
    images.resize(kChannel, pitch);
    images.resize(kW, width, window.padding);
    if (pass_ == Pass::forward) {
      other.resize(kChannel, pitch);
      // TMA is quicker to read zeros than to make them up.
      other.resize(kW, ceil_div(round_up<int64_t>(window.taps * pitch, spec_.config.tile.k), pitch));
    }
    fold_step_ = window.stride;
    const Divisor bases = im2col.axes[0].bases;
    im2col.axes[0] = {.extent = bases.value(), .bases = bases, .size = bases.value()};
    im2col.channels = static_cast<int>(window.taps * pitch);
    numbering.runs *= static_cast<int>(window.taps);
    numbering.run_pitch = Divisor(static_cast<int>(pitch));
  }

  void place_filters(int64_t unit) {
    const Axis along = along_filters();
    const Axis across = across_filters();
    if (groups > 1 && across == summed_axis()) other.resize(across, round_up(other.extent(across), unit));
    checked(other.extent(across) * groups);
    const bool suits =
        !folded_ && other.adjacent({along}) && other.aligned({across, kGroup}) && other.aligned({kW, kH, kD});
    other.require(suits, {along, kW, kH, kD, across, kGroup}, folded_ ? 2 : 1);
  }

  void place_gradient() {
    if (spec_.b.order == Order::column_major) {
      other.require(other.adjacent({kW, kH, kD, kCount}) && other.aligned({kChannel}) && other.aligned({kGroup}),
                    {kW, kH, kD, kCount, kChannel, kGroup}, 4);
    } else {
      other.require(other.adjacent({kChannel}) && other.aligned({kGroup}) && other.aligned({kW, kH, kD, kCount}),
                    {kChannel, kGroup, kW, kH, kD, kCount}, 1);
    }
  }

  void set_tap_columns(int unit) { im2col.tap_columns = Divisor(checked(round_up<int64_t>(im2col.channels, unit))); }

  /// A cluster's tiles are `height` rows in all.
  void count_rows(int height) {
    int64_t columns = im2col.tap_columns.value();
    int64_t phases = 1;
    for (const Im2colAxis& axis : im2col.axes) {
      columns = checked(columns * axis.taps.value());
      phases = checked(phases * axis.phases.value());
    }
    if (pass_ == Pass::weight_gradient) {
      if (columns != rows) numbering.count = checked(round_up<int64_t>(columns, height));
      rows = columns;
      depth = im2col.pixels;
      return;
    }
    depth = ceil_div(columns, phases);
    if (phases == 1) return;
    im2col.phase_rows = Divisor(checked(round_up<int64_t>(im2col.pixels, height)));
    rows = numbering.count = checked(phases * im2col.phase_rows.value());
  }

  /// A positive number that must fit an int.
  int checked(int64_t number) {
    too_large_ = too_large_ || number > kMaxExtent;
    return too_large_ ? 1 : static_cast<int>(number);
  }

  Pass pass_;
  gemm::detail::Spec spec_;
  int vector_;  ///< Elements in 16 bytes.
  bool folded_ = false;
  bool maps_runs_ = false;
  int64_t fold_step_ = 1;
  bool too_large_ = false;
};

}  // namespace kukri::conv::detail
