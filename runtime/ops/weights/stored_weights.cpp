// Checks and unpacks weights that are already packed, and that may have come from a file.
#include <mutex>
#include <vector>

#include <kukri/weights.hpp>

#include "runtime/ops/weights/packed_blocks.hpp"
#include "runtime/support/guard.hpp"

namespace kukri::runtime::packed {
namespace {

Status check_permutation(const int32_t* permutation, int64_t rows) {
  std::vector<bool> seen(permutation != nullptr ? rows : 0);
  for (size_t k = 0; k < seen.size(); ++k) {
    const int32_t row = permutation[k];
    if (row < 0 || row >= rows || seen[row]) {
      return Status::error(kInvalid, "permutation[%zu] is %d: it must hold each of 0 to %ld once", k, row, rows - 1);
    }
    seen[row] = true;
  }
  return {};
}

/// Whether a product with an A of f16 or bf16 keeps that type's precision for every weight of the group.
bool fits(DataType type, const Group& group, int64_t rows_left) {
  const float scale = group.scale();
  const auto overflows = [&](float step) { return !std::isfinite(rounded_to(type, step * rounded_to(type, scale))); };
  const bool precise = keeps_precision(type, scale);
  if (precise && !overflows(step_limit(group.format))) return true;
  const float step = group.largest_step(rows_left);
  return !overflows(step) && (precise || step == 0);
}

/// The group starts at (row, col) of a matrix. If f16 cannot hold it, `beyond_f16` rises to its scale's magnitude.
Status inspect_group(const PackedWeights& weights, const Group& group, int64_t row, int64_t col, int64_t batch,
                     float& beyond_f16) {
  const float scale = group.scale();
  const auto refuse = [&](const char* what, double found, const std::string& wanted) {
    return Status::error(kInvalid, "the packed weights have a %s of %g at (%ld, %ld) of matrix %ld: %s", what, found,
                         row, col, batch, wanted.c_str());
  };
  if (const int last = highest_zero_point(group.format.bits); group.zero_point() > last) {
    return refuse("zero point", group.zero_point(), "it must be from 0 to " + std::to_string(last));
  }
  if (group.format.scale_type == DataType::e4m3 && (std::signbit(scale) || scale > 448))
    return refuse("scale", scale > 0 ? NAN : scale, "one of e4m3 must be from +0 to 448");
  if (scale == 0) return {};
  if (row >= weights.rows || col >= weights.cols) {
    return refuse("scale", scale, "that is outside the matrix, so their shape is not the one that was packed");
  }
  // Nearly all scales end here: they are normal in f16, and so is 448 times as much.
  if (std::abs(scale) >= 0x1p-14F && std::abs(scale) < 146) return {};
  if (!fits(DataType::bf16, group, weights.rows - row)) {
    return refuse("scale", scale, "each weight (q - z) * s must be finite as bf16");
  }
  if (!fits(DataType::f16, group, weights.rows - row)) beyond_f16 = std::max(beyond_f16, std::abs(scale));
  return {};
}

/// The kernels would read a NaN of e4m3 as 480. The block starts at (row, col) of a matrix.
Status check_codes(const WeightFormat& format, const uint8_t* block, int64_t row, int64_t col, int64_t batch) {
  const auto is_nan = [](int code) { return (code & 0x7f) == 0x7f; };
  if (format.encoding != Encoding::e4m3 || std::count_if(block, block + (kDepth * kCols), is_nan) == 0) return {};
  int at = 0;
  while (!is_nan(format.code_at(block, at / kCols, at % kCols))) ++at;
  return Status::error(kInvalid, "the packed weights have a NaN at (%ld, %ld) of matrix %ld: each must be finite",
                       row + (at / kCols), col + (at % kCols), batch);
}

Status check_unpacking(const PackedWeights& from, const AnyConstView& to) {
  KUKRI_TRY(check_view("the result", to, {DataType::f32}));
  if (to.rows != from.rows || to.cols != from.cols || to.batch_count != from.count) {
    return Status::error(kInvalid, "the result is %ld matrices of %ld x %ld: it needs the weights' %ld of %ld x %ld",
                         to.batch_count, to.rows, to.cols, from.count, from.rows, from.cols);
  }
  float unused = 0;
  KUKRI_TRY(inspect(from, unused));
  return to.empty() ? Status{} : detail::check_distinct("the result", to);
}

}  // namespace

Status inspect(const PackedWeights& weights, float& scale_beyond_f16) {
  KUKRI_TRY(detail::check_format(weights.packing));
  float largest = 0;
  if (!weights.view().empty()) {
    KUKRI_TRY(detail::check_pointer("the packed data", weights.view()));
    KUKRI_TRY(check_permutation(weights.packing.permutation, weights.rows));
  }
  const WeightFormat& format = weights.packing.format;
  std::mutex mutex;
  KUKRI_TRY(for_each_panel(weights, [&](int64_t batch, int64_t first_col, int64_t offset) {
    float found = 0;
    for (int64_t row = 0; row < round_up<int64_t>(weights.rows, kDepth); row += format.group) {
      const uint8_t* block = static_cast<const uint8_t*>(weights.data) + offset + (row / kDepth * format.block_bytes());
      if (row % kDepth == 0) KUKRI_TRY(check_codes(format, block, row, first_col, batch));
      for (int i = 0; i < kCols; ++i) {
        const Group group{block, format, static_cast<int>(row % kDepth), i};
        KUKRI_TRY(inspect_group(weights, group, row, first_col + i, batch, found));
      }
    }
    const std::scoped_lock lock(mutex);
    largest = std::max(largest, found);
    return Status{};
  }));
  scale_beyond_f16 = largest;
  return {};
}

}  // namespace kukri::runtime::packed

namespace kukri {

using namespace runtime::packed;

Status check_weights(HostWeights& weights) {
  return runtime::guarded([&] {
    const PackedWeights shape{
        nullptr, weights.rows, weights.cols, weights.count, {weights.format.version(), weights.format}};
    KUKRI_TRY(detail::check_format(shape.packing));
    KUKRI_TRY(detail::check_geometry("the weight matrix", shape.view()));
    const __int128_t bytes = (__int128_t{shape.count} * weights.format.matrix_bytes(shape.rows, shape.cols)) +
                             (weights.permuted ? shape.rows * sizeof(int32_t) : 0);
    if (bytes != weights.bytes.size()) {
      return Status::error(
          kInvalid,
          "the packed weights have %zu bytes, and their other fields describe %.0f: keep them as they were packed",
          weights.bytes.size(), static_cast<double>(bytes));
    }
    return inspect(weights.at(weights.bytes.data()), weights.scale_beyond_f16);
  });
}

Status unpack_weights(const PackedWeights& from, const AnyView& to) {
  return runtime::guarded([&] {
    KUKRI_TRY(check_unpacking(from, to));
    const WeightFormat& format = from.packing.format;
    const int32_t* const permutation = from.packing.permutation;
    return for_each_panel(from, [&](int64_t batch, int64_t first_col, int64_t offset) {
      for (int64_t k = 0; k < from.rows; ++k) {
        const uint8_t* block = static_cast<const uint8_t*>(from.data) + offset + (k / kDepth * format.block_bytes());
        const int64_t row = permutation != nullptr ? permutation[k] : k;
        for (int i = 0; i < kCols && first_col + i < from.cols; ++i) {
          const Group group{block, format, static_cast<int>(k % kDepth), i};
          *static_cast<float*>(to.address(row, first_col + i, batch)) = group.step(0) * group.scale();
        }
      }
      return Status{};
    });
  });
}

}  // namespace kukri
