// Fetches an operand's block scales into the multistage kernel's stages, along with its tiles.
#pragma once

#include <kukri/tile/operand_tile.hpp>
#include <kukri/tile/scale_loader.hpp>

namespace kukri::gemm::detail {

struct ScaledSource {
  const tile::StridedSource& elements;
  const tile::detail::ScaleSource& scales;
  int half;  ///< 1 for the up half of a gated kernel's B.
};

/// It has the calls of `Loader`, a tile::AsyncLoader. The scales follow the tile, and join its group of copies.
template <class Loader, tile::detail::ScaleTile scales>
class ScaledLoader : public Loader {
  static constexpr int kTileBytes = Loader::kDeal.tile.storage().bytes();
  static constexpr int kDepth = Loader::kDeal.tile.depth;

 public:
  KUKRI_DEVICE ScaledLoader(const ScaledSource& source, int mn, int k, int batch)
      : Loader(source.elements, mn, k, batch),
        scales_(source.scales, arch::thread_index(), mn, k / tile::detail::kScaleDepth, batch, nullptr, 0,
                source.half) {}

  KUKRI_DEVICE void start(arch::SharedAddress to) {
    Loader::start(to);
    KUKRI_UNROLL
    for (int k = 0; k < kDepth; k += tile::detail::kScaleDepth)
      scales_.load(to + kTileBytes + copy_of<scales>().offset(0, k));
  }

 private:
  tile::detail::ScaleLoader<scales, Loader::kDeal.threads> scales_;
};

}  // namespace kukri::gemm::detail
