// A few kernels in which every two choices meet, for a device on which the full product would take too long.
#pragma once

#include <array>

#include <kukri/gemm/spec.hpp>

namespace kukri::test::pairwise {

/// One strip and deep; two strips and as wide as ping-pong allows; three strips and shallow.
inline constexpr std::array kTiles{gemm::Extent{64, 40, 128}, gemm::Extent{128, 208, 64}, gemm::Extent{192, 136, 32}};
inline constexpr std::array kClusters{gemm::Extent{1, 1}, gemm::Extent{2, 1}, gemm::Extent{1, 2}, gemm::Extent{2, 2}};
inline constexpr std::array kSchedules{gemm::Schedule::cooperative, gemm::Schedule::pingpong};
inline constexpr std::array kSwaps{false, true};
inline constexpr std::array kInputs{DataType::f16, DataType::bf16};
inline constexpr std::array kOutputs{DataType::f16, DataType::bf16, DataType::f32};
inline constexpr std::array kOrders{Order::row_major, Order::column_major};

/// A position in each list above. The last three are the orders of A, B and D.
using Row = std::array<size_t, 9>;

inline constexpr Row kChoices{kTiles.size(),   kClusters.size(), kSchedules.size(), kSwaps.size(), kInputs.size(),
                              kOutputs.size(), kOrders.size(),   kOrders.size(),    kOrders.size()};

inline constexpr Row kRows[] = {
    {0, 0, 1, 1, 0, 0, 1, 0, 1}, {0, 1, 1, 1, 1, 1, 0, 1, 1}, {0, 2, 0, 0, 1, 0, 0, 0, 0}, {0, 3, 1, 0, 0, 2, 0, 0, 0},
    {1, 0, 0, 0, 0, 1, 1, 1, 0}, {1, 1, 0, 0, 1, 0, 1, 0, 1}, {1, 2, 1, 1, 1, 2, 1, 1, 1}, {1, 3, 1, 1, 0, 1, 0, 1, 1},
    {2, 0, 0, 0, 1, 2, 0, 1, 1}, {2, 1, 1, 0, 0, 2, 1, 1, 0}, {2, 2, 0, 1, 0, 1, 0, 0, 0}, {2, 3, 0, 0, 1, 0, 1, 1, 0},
};

inline gemm::detail::Spec spec_of(const Row& row) {
  const auto [tile, cluster, schedule, swap, in, out, a, b, d] = row;
  return {{.tile = kTiles.at(tile),
           .cluster = kClusters.at(cluster),
           .schedule = kSchedules.at(schedule),
           .swap = kSwaps.at(swap)},
          {kInputs.at(in), kOrders.at(a)},
          {kInputs.at(in), kOrders.at(b)},
          {kOutputs.at(out), kOrders.at(d)}};
}

}  // namespace kukri::test::pairwise
