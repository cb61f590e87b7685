// Tells from the values themselves whether a matrix has changed, which nothing on the host can be sure of.
#pragma once

#include <kukri/quantization/runs.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::quantization::detail {

/// A one-to-one function in which each bit of the result depends on all of the argument's.
KUKRI_HOST_DEVICE constexpr uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

/// Of all the runs of a warp. It is never 0. Each place has a factor of 32 bits, so an element costs one instruction,
/// and a thread's part misses a change with a chance of about 2^-32.
KUKRI_DEVICE uint64_t fingerprint_of(const Run (&runs)[kRun]) {
  uint64_t sum = scramble(1 + tile::lane_index());
  KUKRI_UNROLL
  for (int at = 0; at < kRun * kRun; ++at) {
    const auto factor = static_cast<uint32_t>(scramble(100 + at)) | 1U;
    sum += uint64_t{bit_cast<uint32_t>(runs[at / kRun][at % kRun])} * factor;
  }
  sum = scramble(sum);
  const uint64_t high = tile::detail::sum_lanes(static_cast<uint32_t>(sum >> 32));
  return (high << 32) | tile::detail::sum_lanes(static_cast<uint32_t>(sum)) | 1U;
}

/// The whole block calls it, with a tile's runs.
KUKRI_DEVICE void compare_fingerprints(const TileParams& params, int64_t tile, const Run (&runs)[kRun]) {
  uint64_t* const known = params.fingerprints + (tile * TileParams::kWarps) + (arch::thread_index() >> 5);
  const uint64_t found = fingerprint_of(runs);
  if (tile::lane_index() != 0 || arch::ld_global<uint64_t>(known) == found) return;
  arch::st_global(known, found);
  arch::red_global_max(params.changed + (tile % TileParams::kFlags), 1U);
}

/// After a kernel that has compared all tiles. All threads get the same answer.
KUKRI_DEVICE bool has_changed(const TileParams& params) {
  return tile::detail::sum_lanes(arch::ld_global<uint32_t>(params.changed + tile::lane_index())) != 0;
}

}  // namespace kukri::quantization::detail
