// How a Config divides a problem among the SMs of a GPU. It depends on no kernel, so a planner can ask too.
#pragma once

#include <kukri/gemm/backends.hpp>
#include <kukri/gemm/batched/groups.hpp>
#include <kukri/gemm/problem.hpp>
#include <kukri/gemm/scheduler/scheduler.hpp>
#include <kukri/host/device.hpp>
#include <kukri/tile/sources.hpp>

namespace kukri::gemm::detail {

/// M, N and K as the kernel sees them.
inline Extent extent_of(const Problem& problem, const Config& config) {
  const auto rows = static_cast<int>(problem.results().rows);
  const auto cols = static_cast<int>(problem.d.cols);
  return {config.swap ? cols : rows, config.swap ? rows : cols, static_cast<int>(problem.depth())};
}

inline int blocks_in(const Extent& cluster) { return cluster.m * cluster.n * cluster.k; }

inline int64_t count_tiles(const Problem& problem, const Config& config) {
  const Extent extent = extent_of(problem, config);
  const auto batches = static_cast<int>(problem.d.batch_count);
  const int64_t all = Rasterizer::count_tiles(extent, batches, config);
  return problem.mode.lower && all <= kMaxExtent ? TriangularRasterizer(extent, config, 1).count() * batches : all;
}

/// Whether a possible Config can divide this checked problem as its options ask.
inline Status check_decomposition(const Problem& problem, const Config& config, const DeviceInfo& device) {
  const Options& options = problem.options;
  if (problem.mode.lower && !TriangularRasterizer::suits(config)) {
    return Status::error(StatusCode::unsupported, "for a triangle, one side of a cluster's tile must divide the other");
  }
  if (problem.mode.square % (config.swap ? config.tile.n : config.tile.m) != 0 ||
      problem.mode.square % config.tile.k != 0) {
    return Status::error(StatusCode::unsupported, "for a triangular A, the tile's rows and depth must divide %d",
                         problem.mode.square);
  }
  if (config.unaligned && !capabilities_of(config.backend).tma && problem.depth() > 0 &&
      !(tile::detail::elements_reach(problem.a) && tile::detail::elements_reach(problem.b))) {
    return Status::error(StatusCode::unsupported,
                         "Config::unaligned needs an A and a B that have one stride of 1, and the other under 2 GiB");
  }
  const int64_t longest = greater(problem.depth(), greater(problem.d.rows, problem.d.cols));
  if (problem.a.type == DataType::c128 && capabilities_of(config.backend).tma && longest > kMaxExtent / 2 - 256) {
    return Status::error(StatusCode::unsupported,
                         "c128 on Backend::hopper needs an M, N and K under 2^30 - 256, as TMA counts doubles");
  }
  if (config.backend == Backend::batched) KUKRI_TRY(check_whole_matrices(problem, config));
  if (count_tiles(problem, config) > kMaxExtent) {
    return Status::error(StatusCode::unsupported, "D has more than %ld tiles: split the call", kMaxExtent);
  }
  if (options.max_sms > 0 && kukri::detail::usable_sms(device, options.max_sms) < blocks_in(config.cluster)) {
    return Status::error(StatusCode::unsupported, "options.max_sms is %d: Config::cluster needs at least %d",
                         options.max_sms, blocks_in(config.cluster));
  }
  const bool ragged =
      problem.grouping() == Grouping::depth && capabilities_of(config.backend).tma && !is_fp8(problem.a.type);
  if (ragged && problem.depth() > 0 && problem.depth() < 2 * config.tile.k) {
    return Status::error(StatusCode::unsupported,
                         "K is %ld: Grouping::depth on Backend::hopper needs twice Config::tile.k", problem.depth());
  }
  if (options.batch_invariant && config.slices != 1) {
    return Status::error(
        StatusCode::unsupported,
        "Config::slices is %d: options.batch_invariant needs 1, since which tiles are cut depends on M", config.slices);
  }
  return {};
}

/// See PartialLayout.
inline size_t partial_bytes(const Problem& problem, const Config& config) {
  const size_t each = problem.needs_wide_sums() ? sizeof(int64_t) : size_of(sum_type(problem.a.type));
  return each * config.tile.m * config.tile.n * (problem.gated() ? 2 : 1);
}

struct Decomposition {
  Extent extent;
  int batches;
  int wave;   ///< Clusters that run at once, which is mostly a block to an SM.
  int tiles;  ///< On Backend::batched, groups of matrices.
  int steps;
  StreamK stream_k;
  size_t workspace_bytes;
  bool non_persistent;
  bool partition;  ///< Fewer clusters run at once than the whole GPU would hold.

  /// Under Grouping::rows these describe one group with all the rows. check_decomposition() has passed, and D is not
  /// empty.
  Decomposition(const Problem& problem, const Config& config, const DeviceInfo& device)
      : extent(extent_of(problem, config)),
        batches(static_cast<int>(problem.d.batch_count)),
        wave(greater(kukri::detail::usable_sms(device, problem.options.max_sms) *
                         with_backend(config.backend,
                                      [&](auto backend) {
                                        return backend.blocks_per_sm(config, problem.packed() && !problem.gated());
                                      }) /
                         blocks_in(config.cluster),
                     1)),
        tiles(config.backend == Backend::batched ? count_groups(problem, config, wave)
                                                 : static_cast<int>(count_tiles(problem, config))),
        steps(ceil_div(extent.k, config.tile.k)),
        stream_k(tiles, steps, wave, config.slices),
        workspace_bytes(partial_bytes(problem, config) * blocks_in(config.cluster) * stream_k.partials()),
        non_persistent(problem.mode.non_persistent),
        partition(device.partition) {}

  /// For a kernel with a block for each tile. A kernel that starts early gets most of its blocks on the SMs that the
  /// one ahead left idle, where they take turns. With several microseconds of work each, that costs more than it gains.
  [[nodiscard]] bool holds_back_next_kernel(const Spec& spec) const {
    const Config& config = spec.config;
    const int clusters = stream_k.first_tile() + stream_k.shares();
    const double bytes = 1.0 * tiles * steps / clusters / config.cluster.k * config.tile.k *
                         (config.tile.m + config.tile.n) * size_of(spec.a.type);
    return clusters > wave / 2 && bytes >= (is_complex(spec.a.type) ? 128 : 256) * 1024;
  }
};

}  // namespace kukri::gemm::detail
