// Which problems the halo kernels take, and how their work is divided. See halo_params.hpp.
#pragma once

#include <kukri/conv/direct_launch.hpp>
#include <kukri/conv/halo_params.hpp>

namespace kukri::conv::detail {

/// What a problem leaves open.
struct HaloConfig {
  int rows = 8;    ///< As in Halo.
  int chunks = 2;  ///< More take wgmma, but for a weight gradient.
  int warps = 8;
  int width = 16;  ///< Of a tile.
  int bands = 1;
  int images = 1;
  int bundles = 1;  ///< In a slab,
  int teams = 1;    ///< and for each of those, unless a team has two.
  int inputs = 0;   ///< Likewise, or 0 for all.

  bool operator==(const HaloConfig&) const = default;

  [[nodiscard]] bool is_possible() const {
    const auto within = [](int value, int least, int most) { return value >= least && value <= most; };
    return within(rows, 1, 8) && within(chunks, 2, 16) && chunks % 2 == 0 && within(warps, 4, 16) &&
           within(width, 1, 1024) && within(bands, 1, 64) && within(images, 1, 64) && within(bundles, 1, 64) &&
           within(teams, 1, 64) && inputs >= 0;
  }
};
KUKRI_FIELDS(HaloConfig, rows, chunks, warps, width, bands, images, bundles, teams, inputs);

/// The channels of a problem that sums something, in the halo kernels' terms.
struct Bundles {
  int count = 0;  ///< 0 if the kernels do not take it.
  int inputs = 1;
  int outputs = 1;
  int width = 0;

  explicit Bundles(const Problem& problem) {
    const int64_t groups = problem.convolution.groups;
    const int64_t in = problem.a.channels / groups;
    const int64_t out = problem.cols() / groups;
    if (size_of(problem.a.type) != 2 || problem.a.dimensions > 2 || problem.w().pixels() > 1024) return;
    if (in % kChunk == 0 && out % kChunk == 0) {
      count = static_cast<int>(groups);
      inputs = static_cast<int>(in / kChunk);
      outputs = static_cast<int>(out / kChunk);
    } else if (in == out && kChunk % in == 0 && problem.cols() % kChunk == 0) {
      count = static_cast<int>(problem.cols() / kChunk);
      width = static_cast<int>(in);
    }
  }

  [[nodiscard]] bool apart() const { return outputs == 1 && (count > 1 || width > 0); }
};

class HaloDivision {
 public:
  /// For a problem that has Bundles, and a Lowering for Narrow::halo.
  HaloDivision(const Problem& problem, const Lowering& lowering, const HaloConfig& config, const DeviceInfo& device)
      : weights_(problem.pass == Pass::weight_gradient), lines_are_images_(problem.a.dimensions == 1) {
    const Im2col& im2col = lowering.im2col;
    params_.across = im2col.axes[0];
    params_.down = lines_of(im2col);
    params_.images = lines_are_images_ ? 1 : im2col.images;
    params_.taps = Divisor(params_.across.taps.value() * params_.down.taps.value());
    const Bundles bundles(problem);
    halo_ = {.type = problem.a.type,
             .rows = config.rows,
             .chunks = config.chunks,
             .width = bundles.width,
             .apart = bundles.apart(),
             .transposed = problem.pass == Pass::data_gradient && bundles.width == 0,
             .by_tma = device.capability == 90,
             .by_wgmma = !weights_ && config.chunks > 2,
             .sums_dy = problem.options.bias_gradient.present(),
             .warps = config.warps};
    fits_ = config.is_possible() && bundles.count > 0 && choose_kernel(device) && divide_channels(bundles, config) &&
            divide_pixels(config, device);
    if (weights_ && fits_) params_.slices = slices_of(lowering, params_.parts * params_.shares, false);
  }

  /// Whether the slab and two tiles fit in shared memory, and the warps suit the slab.
  [[nodiscard]] bool fits() const { return fits_; }
  [[nodiscard]] const Halo& halo() const { return halo_; }
  [[nodiscard]] const HaloParams& params() const { return params_; }
  [[nodiscard]] const Slices& slices() const { return params_.slices; }

  Status launch(const Launcher& launcher, Lowering& lowering, const Spec& spec, const BoundOperands& operands) const {
    HaloParams params = params_;
    return launch_narrow(launcher, lowering, spec, operands, params, params.jobs(), [&]() -> Status {
      const Placement& other = lowering.other;
      params.filters = other.data();
      params.tap_stride[0] = other.stride(kW);
      params.tap_stride[1] = other.stride(kH);
      params.group_stride = other.stride(kGroup);
      params.summed_stride = other.stride(lowering.summed_axis());
      params.kept_stride = other.stride(lowering.kept_axis());
      KUKRI_TRY(locate(launcher.device, params.input, lowering.images));
      return weights_ ? locate(launcher.device, params.gradient, other) : Status{};
    });
  }

 private:
  bool choose_kernel(const DeviceInfo& device) {
    const Im2colAxis& down = params_.down;
    halo_.taps = halo_.by_wgmma && lacks_taps(down, taps_at_once(down)) ? 1 : taps_at_once(down);
    halo_.step = halo_.taps > 1 ? down.step : 1;
    halo_.ragged = weights_ ? down.size % halo_.rows != 0 : lacks_taps(down, halo_.taps);
    // In fours. An SM has the registers for 16 warps with 128 each, or for 12 with 168.
    const int registers = weights_ ? (halo_.taps * halo_.chunks) + 8
                                   : (halo_.rows * halo_.chunks) + (halo_.by_wgmma ? halo_.lines() : halo_.taps);
    halo_.blocks_per_sm = (registers > 22 ? 12 : 16) / halo_.warps;
    if (registers > (weights_ ? 26 : 30) || halo_.blocks_per_sm == 0) return false;
    if (halo_.by_wgmma && (!halo_.by_tma || halo_.warps % 4 != 0)) return false;
    // Each block takes 1 KB more than it asks for.
    halo_.shared_bytes = (((device.shared_bytes + 1024) / halo_.blocks_per_sm) - 1024) & ~127;
    return true;
  }

  bool divide_channels(const Bundles& bundles, const HaloConfig& config) {
    const int inputs = weights_ && config.inputs > 0 ? lesser(config.inputs, bundles.inputs) : bundles.inputs;
    const int all_teams = ceil_div(bundles.outputs, config.chunks);
    const int teams = lesser(config.teams, all_teams);
    const bool whole = inputs == bundles.inputs && teams == all_teams;
    if ((config.bundles > 1 && !whole) || (halo_.apart && config.bundles % 2 != 0)) return false;
    if ((config.chunks > 2 && halo_.apart) || (halo_.by_wgmma && inputs % 2 != 0)) return false;
    params_.bundles = bundles.count;
    params_.bundle_inputs = bundles.inputs;
    params_.bundle_outputs = bundles.outputs;
    params_.slab_bundles = config.bundles;
    params_.slab_inputs = Divisor(inputs);
    params_.bundle_teams = Divisor(teams);
    params_.teams = Divisor(halo_.apart ? config.bundles / 2 : config.bundles * teams);
    params_.input_slabs = Divisor(ceil_div(bundles.inputs, inputs));
    params_.output_slabs = Divisor(ceil_div(all_teams, teams));
    const int64_t slabs =
        int64_t{params_.input_slabs.value()} * params_.output_slabs.value() * ceil_div(bundles.count, config.bundles);
    const int64_t table =
        weights_ ? 0 : int64_t{config.chunks} * params_.teams.value() * params_.taps.value() * inputs * kMatrixBytes;
    if (slabs > kMaxExtent / 2 || table > halo_.shared_bytes || inputs > 1024) return false;
    params_.slabs = Divisor(static_cast<int>(slabs));
    params_.filter_bytes = static_cast<int>(table);
    params_.first_stage = round_up(kFiltersOffset + params_.filter_bytes, 1024);
    if (!weights_) return true;
    params_.steps =
        Divisor(ceil_div(params_.down.taps.value(), halo_.taps) * ceil_div(params_.across.taps.value() * inputs, 2));
    params_.shares = config.warps / params_.steps.value() / params_.teams.value();
    return params_.shares > 0;
  }

  bool divide_pixels(const HaloConfig& config, const DeviceInfo& device) {
    const Im2colAxis& across = params_.across;
    const Im2colAxis& down = params_.down;
    const int height = config.bands * config.rows;
    const auto reach = [](const Im2colAxis& axis, int bases, int taps) {
      return (int64_t{bases - 1} * axis.step) + greater(axis.offset(0), axis.offset(axis.taps.value() - 1)) + 1 + taps -
             axis.taps.value();
    };
    // A weight gradient's last warps may have taps that the filter lacks.
    const int taps = weights_ ? round_up(down.taps.value(), halo_.taps) : down.taps.value();
    const int outputs =
        params_.slab_bundles * lesser(params_.bundle_outputs, params_.bundle_teams.value() * config.chunks);
    if (!lay_out(params_.input, config, params_.slab_bundles * params_.slab_inputs.value(),
                 reach(across, config.width, across.taps.value()), reach(down, height, taps)) ||
        (weights_ && !lay_out(params_.gradient, config, outputs, config.width, height))) {
      return false;
    }
    params_.tile_width = Divisor(config.width);
    params_.column_groups = Divisor(ceil_div(config.width * config.images, 16));
    params_.bands = Divisor(config.bands);
    params_.crews = Divisor(ceil_div(params_.column_groups.value() * config.bands, halo_.by_wgmma ? 4 : 1));
    params_.tiles_across = Divisor(ceil_div(across.bases.value(), config.width));
    params_.tiles_down = Divisor(ceil_div(down.bases.value(), height));
    const int64_t tiles =
        int64_t{params_.tiles_across.value()} * params_.tiles_down.value() * ceil_div(params_.images, config.images);
    // Positions past the last tile must fit an int too.
    const auto is_short = [](const Im2colAxis& axis) {
      return (int64_t{axis.bases.value()} * axis.step) + std::abs(axis.lower) < kMaxExtent / 2;
    };
    if (tiles * config.images > kMaxExtent / 4 || !is_short(across) || !is_short(down)) return false;
    params_.tiles = static_cast<int>(tiles);
    const int most_parts = greater(halo_.blocks_per_sm * device.sm_count / params_.slabs.value(), 1);
    params_.parts = ceil_div(params_.tiles, ceil_div(params_.tiles, most_parts));
    return params_.first_stage + ((params_.parts < params_.tiles ? 2 : 1) * params_.stage_bytes) <= halo_.shared_bytes;
  }

  /// Puts it at the end of the stage.
  bool lay_out(Patch& patch, const HaloConfig& config, int chunks, int64_t width, int64_t height) {
    const double least =
        1.0 * kChunkBytes * chunks * static_cast<double>(width) * static_cast<double>(height) * config.images;
    // A box of TMA has up to 256 elements along each axis.
    if (least > halo_.shared_bytes || greater<int64_t>(greater(width, height), kChunk * (chunks | 1)) > 256)
      return false;
    patch.chunks = Divisor(chunks);
    patch.width = Divisor(static_cast<int>(width));
    patch.height = static_cast<int>(height);
    patch.images = Divisor(config.images);
    const int threads = halo_.launch().threads;
    const int items = chunks * patch.width.value() * config.images;
    // Finding a chunk's addresses costs as much as copying eight lines.
    const auto cost = [&](int shares) {
      return ceil_div(items * shares, threads) * (ceil_div(patch.height, shares) + 8);
    };
    for (int shares = 2; !halo_.by_tma && shares <= lesser(patch.height, 8); ++shares) {
      if (cost(shares) < cost(patch.line_shares)) patch.line_shares = shares;
    }
    patch.offset = params_.stage_bytes;
    const bool swizzles = chunks == 2 || chunks == 4 || chunks == 8;
    patch.swizzle = swizzles ? (chunks - 1) * kChunkBytes : 0;
    patch.pixel_bytes = (swizzles ? chunks : chunks | 1) * kChunkBytes;
    patch.line_bytes = patch.width.value() * patch.pixel_bytes;
    patch.image_bytes = round_up(patch.height * patch.line_bytes, swizzles ? 8 * patch.pixel_bytes : 128);
    params_.stage_bytes += round_up(config.images * patch.image_bytes, 1024);
    return true;
  }

  Status locate(Device& device, Patch& patch, const Placement& tensor) const {
    const Axis down = lines_are_images_ ? kCount : kH;
    patch.tensor = {tensor.data(), {tensor.stride(kW), tensor.stride(down)}, tensor.stride(kCount)};
    patch.extent[0] = static_cast<int>(tensor.extent(kW));
    patch.extent[1] = static_cast<int>(tensor.extent(down));
    patch.channels = static_cast<int>(tensor.extent(kChannel) * tensor.extent(kGroup));
    if (!halo_.by_tma) return {};
    // The stride of an axis of extent 1 is never used, but must still be legal.
    const auto bytes = [](int64_t extent, int64_t stride) { return extent > 1 ? 2 * stride : 16; };
    return device.encode({.data = tensor.data(),
                          .element_bytes = 2,
                          .inner = patch.channels,
                          .outer = patch.extent[0],
                          .batches = patch.extent[1],
                          .outer_stride = bytes(patch.extent[0], tensor.stride(kW)),
                          .batch_stride = bytes(patch.extent[1], tensor.stride(down)),
                          .box_inner = patch.pixel_bytes / 2,
                          .box_outer = patch.width.value(),
                          .swizzle = kChunkBytes + static_cast<int>(patch.swizzle),
                          .rank = 4,
                          .higher = {{params_.images, bytes(params_.images, tensor.stride(kCount))}},
                          .box_batches = patch.height},
                         patch.map);
  }

  bool weights_;
  bool lines_are_images_;
  bool fits_ = false;
  Halo halo_;
  HaloParams params_;
};

}  // namespace kukri::conv::detail
