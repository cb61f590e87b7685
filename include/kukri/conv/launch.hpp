// From a checked convolution to its launches. Both fronts come through here, with the Spec as an ordinary argument.
#pragma once

#include <kukri/conv/lowering.hpp>
#include <kukri/conv/params.hpp>
#include <kukri/gemm/launch.hpp>

namespace kukri::conv::detail {

using gemm::detail::BoundOperands;
using gemm::detail::capabilities_of;
using gemm::detail::Decomposition;
using gemm::detail::Launcher;

/// A GEMM with the extents and the orders that the kernel sees, to divide and to plan. Its A and B are nowhere.
inline gemm::detail::Problem product_of(const Problem& problem, const Lowering& lowering, const Spec& spec) {
  const auto stand_in = [&](uintptr_t number, int64_t rows, int64_t cols, Order order, int64_t line) {
    const int64_t leading = round_up<int64_t>(greater<int64_t>(line, 1), 8);
    const Geometry lines =
        order == Order::row_major ? Geometry{rows, cols, leading, 1} : Geometry{rows, cols, 1, leading};
    return AnyConstView(nowhere(number), spec.a.type, lines.batched(lowering.groups, 64));
  };
  const AnyConstView b = lowering.b();
  gemm::detail::Problem product{
      stand_in(1, lowering.rows, lowering.depth, spec.a.order, lowering.strided_images().stride[0]),
      stand_in(2, lowering.depth, lowering.cols, spec.b.order, greater(b.row_stride, b.col_stride)), lowering.d(),
      problem.options};
  product.d.rows = lowering.rows;
  product.options.batch_invariant = problem.options.batch_invariant && problem.pass != Pass::weight_gradient;
  return product;
}

/// Whether a possible Spec can run the problem.
inline Status check_lowering(const Lowering& lowering, const gemm::detail::Problem& product, const Spec& spec,
                             const DeviceInfo& device) {
  const gemm::Config& config = spec.config;
  KUKRI_TRY(lowering.check());
  if (lowering.im2col.has_phases() && (config.slices != 1 || config.cluster.k != 1)) {
    return Status::error(StatusCode::unsupported,
                         "Config::slices is %d and cluster.k is %d: a data gradient with a stride needs 1 for both",
                         config.slices, config.cluster.k);
  }
  if (capabilities_of(config.backend).tma) KUKRI_TRY(check_im2col(lowering.im2col));
  return gemm::detail::check_decomposition(product, config, device);
}

/// What surrounds either kind of kernel: the copies before and after. Kernels::repack makes those.
/// `multiply(rest)` gets what is left of the workspace, and calls `start()` once nothing else can fail.
template <class Multiply>
Status with_copies(const Launcher& launcher, Lowering& lowering, Multiply multiply) {
  RearrangeParams before;
  RearrangeParams after;
  KUKRI_TRY(lowering.place(launcher.workspace, before, after));
  const auto rearrange = [&](RearrangeParams& params) {
    params.enable_pdl = launcher.options.max_sms == 0;
    return params.pieces() == 0 ? Status{} : launcher.add(*launcher.kernels.repack, params.pieces(), &params);
  };
  KUKRI_TRY(multiply(launcher.workspace + lowering.bytes(), [&] { return rearrange(before); }));
  return rearrange(after);
}

/// These fill in the operands for each back end's kernel. `bind(finisher)` does so for the functor's.
template <class Bind>
Status prepare(gemm::detail::MultistageBackend /*backend*/, Device& /*device*/, const Spec& spec,
               const Lowering& lowering, Params& params, Bind bind) {
  params.strided_b = tile::strided_source(lowering.b(), spec.tile_of_b().major);
  params.d.aligned = !lowering.maps_rows() && kukri::detail::has_aligned_strides(params.d.view, spec.d.order);
  return bind(nullptr);
}

template <class Bind>
Status prepare(gemm::detail::HopperBackend /*backend*/, Device& device, const Spec& spec, const Lowering& lowering,
               Params& params, Bind bind) {
  const gemm::detail::HopperTraits traits(spec);
  const gemm::Config& config = spec.config;
  const layout::SwizzledTile box = traits.main_loop.a.share(config.cluster.n);
  const bool to_tf32 = config.precision == Precision::tf32;
  Im2colDescription images = lowering.describe_im2col();
  images.box_channels = box.panel_elements();
  images.box_pixels = box.outer;
  images.swizzle = box.width;
  images.to_tf32 = to_tf32;
  KUKRI_TRY(device.encode_im2col(images, params.a.map));
  params.a.edge_map = params.a.map;

  const AnyConstView b = lowering.b();
  const Order order = transposed(spec.b.order);
  KUKRI_TRY(tile::make_source(device, "b", b, order, traits.main_loop.b.share(config.cluster.m), params.b, to_tf32));
  KUKRI_TRY(tile::trim_edge(device, b, order, traits.main_loop.b, static_cast<int>(lowering.cols), params.b, to_tf32));
  KUKRI_TRY(epilogue::make_output(device, params.d.view, traits.finisher.d, params.d));
  return bind(&traits.finisher);
}

/// check_lowering() has passed. Whatever can fail does so before the first launch.
inline Status launch(const Launcher& launcher, Lowering& lowering, const Spec& spec, const Decomposition& decomposition,
                     BoundOperands operands) {
  for (int i = 0; i < operands.list.count && lowering.groups > 1; ++i) {
    AnyConstView& view = operands.views[i];
    if (view.cols == 1) continue;
    view = view.block(0, 0, view.rows, lowering.cols).batched(lowering.groups, lowering.cols * view.col_stride);
  }
  return with_copies(launcher, lowering, [&](char* partials, auto start) -> Status {
    Params params;
    params.d.view = lowering.d();
    params.d.scatter = lowering.numbering.table;
    if (lowering.maps_runs()) {
      params.d.run = lowering.im2col.channels;
      params.d.padded_run = lowering.im2col.tap_columns;
    }
    params.partials = partials;
    params.im2col = lowering.im2col;
    params.images = lowering.strided_images();
    params.filter_pitch = lowering.filter_pitch();
    const auto bind = [&](const epilogue::FinisherShape* finisher) {
      return gemm::detail::bind(launcher.device, spec, finisher, params.d.view, operands, launcher.bindings,
                                lowering.maps_rows() ? &params.d : nullptr);
    };
    KUKRI_TRY(gemm::detail::with_backend(spec.config.backend, [&](auto backend) {
      return prepare(backend, launcher.device, spec, lowering, params, bind);
    }));
    KUKRI_TRY(start());
    return launcher.multiply(spec, decomposition, params);
  });
}

}  // namespace kukri::conv::detail
