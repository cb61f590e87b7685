// The Hopper GEMM kernel's loader for an implicit GEMM, by TMA's im2col mode.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/conv/scheduler.hpp>
#include <kukri/gemm/hopper/traits.hpp>
#include <kukri/tile/tma_loader.hpp>

namespace kukri::conv::detail {

/// As gemm::detail::MatrixLoader. In either order of A, a line of its tile is some channels of one pixel.
template <Spec spec>
class Im2colLoader {
  using Work = gemm::detail::Work;

  static constexpr gemm::detail::HopperTraits kTraits{spec};
  static constexpr int kOffsetOfB = kTraits.main_loop.offset_of_b();
  static constexpr int kClusterM = spec.config.cluster.m;
  static constexpr int kPeers = spec.config.cluster.n;
  static constexpr int kDepth = spec.config.tile.k;
  static constexpr int kLines = kTraits.main_loop.a.storage().outer;
  static constexpr int kShareLines = kTraits.main_loop.a.share(kPeers).outer;

  using LoaderA = tile::TmaLoader<kTraits.main_loop.a>;
  using LoaderB = tile::TmaLoader<kTraits.main_loop.b, spec.config.cluster.m>;

 public:
  using Params = detail::Params;
  using Tiles = Scheduler<spec>;

  static KUKRI_DEVICE Tiles tiles(const Params& params) { return {params, arch::block_index(), arch::block_count()}; }

  KUKRI_DEVICE Im2colLoader(const Params& params, int rank)
      : params_(params), b_(params.b, rank % kClusterM, 1), first_line_(rank / kClusterM % kPeers * kShareLines) {
    for (int i = 0; kPeers > 1 && i < kPeers; ++i) blocks_ |= 1U << ((rank % kClusterM) + (i * kClusterM));
  }

  KUKRI_DEVICE void prefetch(const Work& /*work*/) const {}

  template <class Ring>
  KUKRI_DEVICE void load(const Work& work, Ring& ring, const Tiles& /*tiles*/) const {
    // One thread does it all, so each instruction in its loops counts.
    if (params_.im2col.dimensions == 2) {
      walk<2>(work, ring);
    } else if (params_.im2col.dimensions == 1) {
      walk<1>(work, ring);
    } else {
      walk<3>(work, ring);
    }
  }

 private:
  /// A step is some channels of one tap.
  template <int rank, class Ring>
    requires(!sums_pixels(spec))
  KUKRI_DEVICE void walk(const Work& work, Ring& ring) const {
    constexpr bool kLinesAlongK = spec.b.order == Order::column_major;
    const Im2col& im2col = params_.im2col;
    const int row = work.origin.row();
    // With nothing to sum, both operands are loaded from outside.
    const bool idle = work.first_step < 0;
    const unsigned pixel = spec.maps_rows ? im2col.phase_rows.remainder(row) : row;
    const Digits base = im2col.base_of<rank>(idle ? im2col.pixels : pixel + first_line_);
    Column column{};
    if (!idle)
      column = im2col.column_at<rank>(work.first_step * kDepth, spec.maps_rows ? im2col.phase_of(row) : Digits{});

    const int group = work.batch * params_.filter_pitch;
    const int first_n = work.origin.column() + (kLinesAlongK ? group : 0);
    const int first_k = idle ? -kDepth : (kLinesAlongK ? 0 : group);
    const int left = work.extent.column();
    const int bytes = LoaderA::kBytes + LoaderB::bytes(left);
    KUKRI_NO_UNROLL
    for (int step = 0; step < work.steps; ++step) {
      const arch::Im2colPosition at = im2col.position(base, column, work.batch);
      const typename Ring::Stage stage = ring.acquire(bytes);
      load_panel<rank>(stage.data, at, stage.barrier);
      b_.load(stage.data + kOffsetOfB, first_n, first_k + column.channel, im2col.tap_of(column), stage.barrier, left);
      im2col.advance<rank>(column, kDepth);
    }
  }

  /// A step is some pixels, and each panel of the tile is some channels of one tap.
  template <int rank, class Ring>
    requires(sums_pixels(spec))
  KUKRI_DEVICE void walk(const Work& work, Ring& ring) const {
    constexpr layout::SwizzledTile storage = kTraits.main_loop.a.storage();
    const Im2col& im2col = params_.im2col;
    constexpr int kPanel = storage.panel_elements();
    Column columns[storage.panels()];
    KUKRI_UNROLL
    for (int i = 0; i < storage.panels(); ++i) {
      columns[i] = im2col.column_at<rank>(static_cast<int>(static_cast<unsigned>(work.origin.row()) + (i * kPanel)));
    }
    const int bytes = LoaderA::bytes(work.extent.row()) + LoaderB::bytes(work.extent.column());
    KUKRI_NO_UNROLL
    for (int step = work.first_step; step < work.first_step + work.steps; ++step) {
      const Digits base =
          im2col.base_of<rank>(step < 0 ? im2col.pixels : (static_cast<unsigned>(step) * kDepth) + first_line_);
      const typename Ring::Stage stage = ring.acquire(bytes);
      b_.load(stage.data + kOffsetOfB, work.origin.column(), step * kDepth, work.batch, stage.barrier,
              work.extent.column());
      KUKRI_UNROLL
      for (int i = 0; i < storage.panels(); ++i) {
        if (i * kPanel >= work.extent.row()) break;
        load_panel<rank>(stage.data + (i * storage.panel_bytes()), im2col.position(base, columns[i], work.batch),
                         stage.barrier);
      }
    }
  }

  /// This block's share of it.
  template <int rank>
  KUKRI_DEVICE void load_panel(arch::SharedAddress panel, const arch::Im2colPosition& at,
                               arch::SharedAddress barrier) const {
    constexpr int kLineBytes = kTraits.main_loop.a.storage().width;
    if (kShareLines * kPeers > kLines && first_line_ >= kLines) return;
    const arch::SharedAddress to = panel + (first_line_ * kLineBytes);
    if constexpr (kPeers > 1) {
      arch::tma_load_im2col_multicast<rank>(to, params_.a.map, at, barrier, blocks_);
    } else {
      arch::tma_load_im2col<rank>(to, params_.a.map, at, barrier);
    }
  }

  const Params& params_;
  LoaderB b_;
  int first_line_;
  uint16_t blocks_ = 0;
};

}  // namespace kukri::conv::detail
