// What the kernel that expands packed weights reads, and where it writes.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/packing.hpp>
#include <kukri/core/view.hpp>

#ifndef __CUDACC_RTC__
#include <kukri/host/tensor_map.hpp>
#endif

namespace kukri::copies::detail {

/// A piece is one block of the packed format.
struct DequantizeParams {
  static constexpr arch::Launch kLaunch{
      .target = arch::Target::sm_70, .threads = 256, .blocks_per_sm = 4, .starts_early = true};

  const void* from = nullptr;
  WeightFormat format{};
  int rows = 0;
  int cols = 0;
  int matrices = 0;
  DataType to_type = DataType::f16;
  void* to = nullptr;
  int64_t line_bytes = 0;  ///< From one column of the result to the next.
  Divisor per_panel;       ///< Pieces in a panel, and in a matrix.
  Divisor per_matrix;
  bool enable_pdl = true;  ///< As in Params.

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t pieces() const { return int64_t{matrices} * per_matrix.value(); }
};

#ifndef __CUDACC_RTC__
/// `packed` is a PackedWeights::view() that is not empty, and `to_type` is a type of A. `to` and `line_bytes` are
/// multiples of 16. Batches lie end to end, and a shared matrix is expanded once. Zeros fill a column's last 16 bytes.
inline DequantizeParams describe_dequantization(const AnyConstView& packed, WeightFormat format, DataType to_type,
                                                void* to, int64_t line_bytes) {
  const auto rows = static_cast<int>(packed.rows);
  const auto cols = static_cast<int>(packed.cols);
  const int per_panel = ceil_div(rows, WeightFormat::kBlockDepth);
  return {.from = packed.data,
          .format = format,
          .rows = rows,
          .cols = cols,
          .matrices = kukri::detail::shares_matrix(packed) ? 1 : static_cast<int>(packed.batch_count),
          .to_type = to_type,
          .to = to,
          .line_bytes = line_bytes,
          .per_panel = Divisor(per_panel),
          .per_matrix = Divisor(per_panel * ceil_div(cols, WeightFormat::kPanelCols))};
}
#endif

}  // namespace kukri::copies::detail
