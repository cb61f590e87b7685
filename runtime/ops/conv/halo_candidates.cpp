#include "runtime/ops/conv/halo_candidates.hpp"

#include <set>

namespace kukri::runtime {
namespace {

using conv::detail::HaloConfig;

/// The sizes of the parts, up to `most`, when `count` is cut evenly into one of the few least numbers of them.
std::set<int> even_parts(int count, int most, int ways) {
  std::set<int> sizes;
  for (int parts = ceil_div(count, most); ways > 0; --ways, ++parts) sizes.insert(ceil_div(count, parts));
  return sizes;
}

/// The fields that say which channels a block has.
std::vector<HaloConfig> slabs_for(const conv::detail::Bundles& bundles, bool weights) {
  std::vector<HaloConfig> slabs;
  std::set<int> sizes{2};
  for (const int pairs : even_parts(ceil_div(bundles.outputs, 2), weights ? 3 : 6, weights ? 2 : 3))
    sizes.insert(2 * pairs);
  for (const int chunks : sizes) {
    const int teams = ceil_div(bundles.outputs, chunks);
    const int unit = bundles.apart() ? 2 : 1;
    for (const int count : {1, 2, 3, 4}) {
      const bool is_narrow = count * unit * bundles.inputs <= 16 || count == 1;
      if (teams <= 8 && is_narrow && (count - 1) * unit < bundles.count)
        slabs.push_back({.chunks = chunks, .bundles = count * unit, .teams = teams});
    }
    if (bundles.apart()) break;
    for (const int some : even_parts(teams, weights ? 2 : 8, 3)) {
      for (const int inputs : weights ? even_parts(bundles.inputs, 10, 3) : std::set{bundles.inputs}) {
        if (some < teams || inputs < bundles.inputs)
          slabs.push_back({.chunks = chunks, .teams = some, .inputs = inputs < bundles.inputs ? inputs : 0});
      }
    }
  }
  return slabs;
}

/// In a weight gradient each step of each team needs a warp, or the same number of several.
std::set<int> warps_for(const HaloConfig& slab, const conv::detail::Bundles& bundles,
                        const conv::detail::Im2col& im2col) {
  const int teams = bundles.apart() ? slab.bundles / 2 : slab.bundles * slab.teams;
  const int inputs = slab.inputs > 0 ? slab.inputs : bundles.inputs;
  const conv::detail::Im2colAxis& down = im2col.axes[1];
  const int64_t least = int64_t{teams} * ceil_div<int64_t>(int64_t{im2col.axes[0].taps.value()} * inputs, 2) *
                        ceil_div(down.taps.value(), conv::detail::taps_at_once(down));
  std::set<int> counts;
  for (const int most : {6, 8, 12, 16}) {
    if (least <= most && most / least * least >= 4) counts.insert(static_cast<int>(most / least * least));
  }
  return counts;
}

}  // namespace

std::vector<HaloConfig> halo_candidates(const Convolve::Problem& problem, const conv::detail::Lowering& lowering) {
  const conv::detail::Bundles bundles(problem);
  if (bundles.count == 0) return {};
  const conv::detail::Im2col& im2col = lowering.im2col;
  const bool weights = problem.pass == Pass::weight_gradient;
  const int width = im2col.axes[0].bases.value();
  const int height = lines_of(im2col).bases.value();
  const int images = im2col.dimensions == 1 ? 1 : im2col.images;

  std::vector<std::pair<int, int>> columns;  // A tile's width and images.
  std::set<int> widths = even_parts(width, 64, 2);
  for (const int most : {8, 16, 32}) widths.insert({*even_parts(width, most, 1).begin(), std::min(most, width)});
  for (const int each : widths) {
    for (const int groups : {1, 2, 3, 4, 5, 7}) {
      const int count = std::min(16 * groups / each, images);
      if (count > 0 && count <= 64 && (count == 1 || each % 16 != 0) &&
          std::ranges::count(columns, std::pair(each, count)) == 0)
        columns.emplace_back(each, count);
    }
  }
  const auto heights_for = [&](int chunks) -> std::set<int> {
    if (!weights && chunks > 2) return {chunks <= 6 ? 4 : 1, 2};
    return {round_up(height, 7) < round_up(height, 8) ? 7 : 8, 4, height < 4 || im2col.axes[1].step > 1 ? 2 : 4};
  };

  std::vector<HaloConfig> all;
  for (HaloConfig config : slabs_for(bundles, weights)) {
    const std::set<int> heights = heights_for(config.chunks);
    for (const int warps :
         weights ? warps_for(config, bundles, im2col) : std::set{4, 8, config.chunks > 2 ? 12 : 16, 16}) {
      for (const auto& [across, count] : columns) {
        for (const int rows : heights) {
          for (int bands = 1; bands <= std::min(ceil_div(height, rows), rows > 2 ? 4 : 8); ++bands) {
            std::tie(config.warps, config.width, config.images, config.rows, config.bands) =
                std::tuple(warps, across, count, rows, bands);
            all.push_back(config);
          }
        }
      }
    }
  }
  return all;
}

}  // namespace kukri::runtime
