// Writes zeros to the rows of D that a grouped product leaves out, and touches no others.
#pragma once

#include <kukri/arch.hpp>
#include <kukri/gemm/zero_rows_params.hpp>
#include <kukri/tile/vector.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::gemm::detail {

struct ZeroRows {
  static constexpr arch::Launch kLaunch = ZeroRowsParams::kLaunch;

  static KUKRI_DEVICE void run(const ZeroRowsParams& params) {
    arch::griddepcontrol_wait();
    if (params.enable_pdl) arch::griddepcontrol_launch_dependents();
    for (int64_t piece = arch::block_index(); piece < params.pieces(); piece += arch::block_count()) {
      const auto batch = static_cast<int>(piece / params.per_matrix());
      const auto first = static_cast<int>(piece % params.per_matrix() * params.piece_rows);
      const auto count = static_cast<int>(lesser<int64_t>(params.d.rows - first, params.piece_rows));
      const int used = used_rows(params.groups, batch);
      const bool scatters = params.scatter != nullptr;
      if (scatters) mark(params.scatter, used, first, count);
      for (int i = (scatters ? 0 : greater(used - first, 0)) + (arch::thread_index() >> 5); i < count; i += kWarps) {
        if (!scatters || arch::ld_shared<uint8_t>(arch::shared_memory() + i) == 0) zero(params.d, batch, first + i);
      }
    }
  }

 private:
  static constexpr int kWarps = kLaunch.threads / arch::kWarpThreads;

  /// A slot's count, or where the last group ends, as GroupCursor takes them. The whole warp calls it.
  static KUKRI_DEVICE int used_rows(const GroupSizes& groups, int batch) {
    int most = groups.slots ? greater(groups.sizes[batch], 0) : 0;
    for (int64_t i = tile::lane_index(); !groups.slots && i < groups.count; i += arch::kWarpThreads) {
      most = greater(most, groups.sizes[i]);
    }
    return lesser(static_cast<int>(arch::redux_max_sync(most)), groups.limit);
  }

  /// Sets a byte for each of `count` rows from `first` on that a grouped row goes to. Every block reads the whole
  /// scatter, which is small beside D and spares the call a workspace.
  static KUKRI_DEVICE void mark(const int32_t* scatter, int used, int first, int count) {
    constexpr int kBatch = 8;
    arch::sync_block();
    for (int i = arch::thread_index(); i < count; i += kLaunch.threads) {
      arch::st_shared<uint8_t>(arch::shared_memory() + i, 0);
    }
    arch::sync_block();
    for (int64_t start = arch::thread_index(); start < used; start += int64_t{kBatch} * kLaunch.threads) {
      int rows[kBatch];
      KUKRI_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const int64_t index = start + (int64_t{i} * kLaunch.threads);
        rows[i] = index < used ? scatter[index] : -1;
      }
      KUKRI_UNROLL
      for (const int row : rows) {
        if (row >= first && row - first < count) arch::st_shared<uint8_t>(arch::shared_memory() + (row - first), 1);
      }
    }
    arch::sync_block();
  }

  /// A warp writes one row, in vectors as far as it is contiguous and aligned.
  static KUKRI_DEVICE void zero(const AnyView& d, int batch, int row) {
    const int size = size_of(d.type);
    char* const first = static_cast<char*>(d.address(row, 0, batch));
    const bool aligned = d.col_stride == 1 && reinterpret_cast<uint64_t>(first) % 16 == 0;
    const int64_t vectors = aligned ? d.cols * size / 16 : 0;
    for (int64_t i = tile::lane_index(); i < vectors; i += arch::kWarpThreads) {
      arch::st_global(first + (16 * i), tile::detail::Vector{});
    }
    for (int64_t col = (vectors * 16 / size) + tile::lane_index(); col < d.cols; col += arch::kWarpThreads) {
      for (int byte = 0; byte < size; ++byte) first[(col * d.col_stride * size) + byte] = 0;
    }
  }
};

}  // namespace kukri::gemm::detail
