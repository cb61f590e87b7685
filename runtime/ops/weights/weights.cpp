// Packs plain integers, and the tensors of GPTQ and AWQ checkpoints.
#include <kukri/weights.hpp>

#include "runtime/ops/weights/packed_blocks.hpp"
#include "runtime/support/guard.hpp"

namespace kukri {
namespace {

using namespace runtime::packed;

void store(uint8_t* address, uint16_t value) { std::memcpy(address, &value, sizeof(value)); }

int64_t integer_at(const AnyConstView& view, int64_t row, int64_t col, int64_t batch) {
  const void* const address = view.address(row, col, batch);
  if (view.type == DataType::s32) return load<int32_t>(address);
  return view.type == DataType::s8 ? int64_t{load<int8_t>(address)} : int64_t{load<uint8_t>(address)};
}

/// Integer `index` of those that an s32 holds.
int64_t field_of(int64_t word, int64_t index, int bits) { return (word >> (bits * index)) & ((1 << bits) - 1); }

/// What all sources share. Each gives its integers as functions of (row or group, column, batch).
class Packer {
 public:
  Status start(int64_t rows, int64_t cols, int64_t count, const AnyConstView& scales, const Quantization& how) {
    KUKRI_TRY(detail::check_geometry("the weight matrix", {rows, cols, 0, 0, count}));
    const bool whole = how.group == 0 || how.group == -1 || how.group >= rows;
    const bool is_float = how.encoding != Encoding::integer;
    if (!whole && !(is_float && how.group == 16) && how.group != 32 && how.group != 64 &&
        (how.group < 0 || how.group % kDepth != 0)) {
      return Status::error(kInvalid,
                           "the group size is %ld: it must be %s32, 64, a multiple of 128, or 0 for a whole column",
                           how.group, is_float ? "16, " : "");
    }
    const DataType scale_type = scales.type == DataType::f32 ? how.f32_scales_as : scales.type;
    group_ = whole ? round_up<int64_t>(std::max<int64_t>(rows, 1), kDepth) : how.group;
    scales_ = scales;
    const bool has_bytes = how.encoding == Encoding::e2m1 && size_of(scale_type) == 1;
    const auto stored_group = static_cast<int>(lesser<int64_t>(group_, has_bytes ? kDepth / 2 : kDepth));
    result_ = {{}, rows, cols, count, {how.bits, stored_group, false, scale_type, how.encoding}};
    if (has_bytes) return check_per_group("scales", scales, {DataType::e4m3, DataType::u8}, cols);
    KUKRI_TRY(check_per_group("scales", scales, {DataType::f16, DataType::bf16, DataType::f32}, cols));
    if (scale_type == DataType::f16 || scale_type == DataType::bf16) return {};
    return Status::error(kInvalid, "f32_scales_as is %s: it must be f16 or bf16", name_of(scale_type));
  }

  [[nodiscard]] int64_t groups() const { return ceil_div(result_.rows, group_); }

  Status check_per_group(const char* name, const AnyConstView& view, std::initializer_list<DataType> types,
                         int64_t cols) const {
    if (view.rows != groups() || view.cols != cols) {
      return Status::error(kInvalid, "%s is %ld x %ld: weights of %ld x %ld in groups of %ld need %ld x %ld", name,
                           view.rows, view.cols, result_.rows, result_.cols, lesser(group_, result_.rows), groups(),
                           cols);
    }
    KUKRI_TRY(check_view(name, view, types));
    return check_count(name, view);
  }

  /// Sorts the rows by the groups that `g_idx` gives them, which must then be the groups of an ordinary matrix.
  Status sort_rows(AnyConstView g_idx) {
    const int64_t rows = result_.rows;
    if (g_idx.cols != 1) g_idx = g_idx.transposed();
    KUKRI_TRY(check_view("g_idx", g_idx, {DataType::s32}));
    KUKRI_TRY(check_count("g_idx", g_idx));
    if (g_idx.rows != rows || g_idx.cols != 1) {
      return Status::error(kInvalid, "g_idx has %ld x %ld entries: it needs one for each of %ld rows", g_idx.rows,
                           g_idx.cols, rows);
    }
    if (g_idx.empty()) return {};
    std::vector<int64_t> filled(groups());
    order_.resize(rows);
    for (int64_t k = 0; k < rows; ++k) {
      const int64_t group = integer_at(g_idx, k, 0, 0);
      for (int64_t batch = 1; batch < g_idx.batch_count; ++batch) {
        if (integer_at(g_idx, k, 0, batch) == group) continue;
        return Status::error(StatusCode::unsupported,
                             "g_idx[%ld] differs between matrices 0 and %ld, which would share one permutation: pack "
                             "them one by one",
                             k, batch);
      }
      if (group < 0 || group >= groups()) {
        return Status::error(kInvalid, "g_idx[%ld] is %ld: it must be from 0 to %ld", k, group, groups() - 1);
      }
      const int64_t room = lesser(group_, rows - (group * group_));
      if (filled[group] == room) {
        return Status::error(StatusCode::unsupported,
                             "g_idx[%ld] is %ld, and that group already has its %ld rows: only the last may be short",
                             k, group, room);
      }
      order_[(group * group_) + filled[group]++] = static_cast<int32_t>(k);
    }
    if (std::ranges::is_sorted(order_)) order_.clear();
    return {};
  }

  /// `value` and `zero_point` are `bias` less than the unsigned integers that are stored.
  template <class Value, class ZeroPoint>
  Status finish(const Value& value, const ZeroPoint& zero_point, bool zero_points, int bias, HostWeights& to) {
    result_.format.zero_points = zero_points;
    const PackedWeights shape = result_.at(nullptr);
    KUKRI_TRY(detail::check_format(shape.packing));
    if (__int128_t{shape.count} * result_.format.matrix_bytes(shape.rows, shape.cols) > __int128_t{1} << 56) {
      throw std::bad_alloc();
    }
    result_.bytes.resize(shape.bytes() + (order_.size() * sizeof(int32_t)));
    result_.permuted = !order_.empty();
    if (result_.permuted) std::memcpy(&result_.bytes[shape.bytes()], order_.data(), order_.size() * sizeof(int32_t));

    std::vector<int> bit_of(size_t{kDepth} * kCols);
    for (int i = 0; i < kDepth * kCols; ++i) bit_of[i] = result_.format.bit_of(i / kCols, i % kCols);
    KUKRI_TRY(for_each_panel(shape, [&](int64_t batch, int64_t first_col, int64_t offset) {
      for (int64_t k = 0; k < shape.rows; k += kDepth, offset += result_.format.block_bytes()) {
        const Block block{&result_.bytes[offset], batch, k, first_col, bias};
        KUKRI_TRY(write_scales(block, zero_point));
        KUKRI_TRY(write_values(block, value, bit_of));
        if (scales_.type == DataType::f32) KUKRI_TRY(check_rounding(block));
      }
      return Status{};
    }));
    KUKRI_TRY(check_weights(result_));
    to = std::move(result_);
    return {};
  }

 private:
  struct Block {
    uint8_t* bytes;
    int64_t batch, row, col;
    int bias;
  };

  Status check_count(const char* name, const AnyConstView& view) const {
    if (view.batch_count == result_.count || view.batch_count == 1) return {};
    return Status::error(kInvalid, "%s has a batch count of %ld: it needs the weights' %ld, or 1 to share one matrix",
                         name, view.batch_count, result_.count);
  }

  Status out_of_range(const char* name, const Block& block, int64_t row, int64_t col, int64_t found, int last) const {
    return Status::error(kInvalid, "%s has %ld at (%ld, %ld) of matrix %ld: with %d bits it must be from %d to %d",
                         name, found, row, col, block.batch, result_.format.bits, -block.bias, last - block.bias);
  }

  template <class ZeroPoint>
  Status write_scales(const Block& block, const ZeroPoint& zero_point) const {
    const WeightFormat& format = result_.format;
    const int last = highest_zero_point(format.bits);
    for (int k = 0; k < kDepth && block.row + k < result_.rows; k += format.group) {
      const int64_t group = (block.row + k) / group_;
      for (int i = 0; i < kCols && block.col + i < result_.cols; ++i) {
        const int64_t col = block.col + i;
        if (size_of(scales_.type) == 1) {  // check_weights() refuses those that are not finite.
          block.bytes[format.scale_byte(k, i)] = load<uint8_t>(scales_.address(group, col, block.batch));
          continue;
        }
        const float scale = float_at(scales_.address(group, col, block.batch), scales_.type);
        if (!std::isfinite(scale)) {
          return Status::error(kInvalid, "scales has %g at (%ld, %ld) of matrix %ld: it must be finite", scale, group,
                               col, block.batch);
        }
        store(block.bytes + format.scale_byte(k, i), bits_as(format.scale_type, scale));
        if (!format.zero_points) continue;
        const int64_t z = zero_point(group, col, block.batch) + block.bias;
        if (z < 0 || z > last) return out_of_range("zero_points", block, group, col, z - block.bias, last);
        store(block.bytes + format.zero_point_byte(k, i), static_cast<uint16_t>(z));
      }
    }
    return {};
  }

  /// Quantisers give a group of zeros a tiny scale, which may lose its precision since it changes no weight.
  Status check_rounding(const Block& block) const {
    const WeightFormat& format = result_.format;
    for (int k = 0; k < kDepth && block.row + k < result_.rows; k += format.group) {
      const int64_t group = (block.row + k) / group_;
      for (int i = 0; i < kCols && block.col + i < result_.cols; ++i) {
        const auto scale = load<float>(scales_.address(group, block.col + i, block.batch));
        if (keeps_precision(format.scale_type, scale)) continue;
        const Group stored{block.bytes, format, k, i};
        if (std::isfinite(stored.scale()) && stored.largest_step(result_.rows - block.row - k) == 0) continue;
        const bool fits_bf16 = keeps_precision(DataType::bf16, scale);
        return Status::error(
            kInvalid,
            "scales has %g at (%ld, %ld) of matrix %ld, which is outside the normal range of %s and would become %g: "
            "%smove a power of two from the scales to alpha, or round them to %s yourself",
            scale, group, block.col + i, block.batch, name_of(format.scale_type), stored.scale(),
            fits_bf16 ? "for an A of bf16 set f32_scales_as to bf16 (in Python, scale_dtype to bfloat16), or else "
                      : "",
            name_of(format.scale_type));
      }
    }
    return {};
  }

  /// Past the edges q is as near to z as it can be, so that no weight there overflows in a group that has a scale.
  template <class Value>
  Status write_values(const Block& block, const Value& value, const std::vector<int>& bit_of) const {
    const WeightFormat format = result_.format;
    const int last = (1 << format.bits) - 1;
    for (int k = 0; k < kDepth; ++k) {
      int64_t row = block.row + k;
      const int64_t width = row < result_.rows ? result_.cols - block.col : 0;
      if (width > 0 && result_.permuted) row = order_[row];
      for (int i = 0; i < kCols; ++i) {
        int64_t q = format.zero_code();
        if (i < width) {
          q = value(row, block.col + i, block.batch) + block.bias;
          if (q < 0 || q > last) return out_of_range("values", block, row, block.col + i, q - block.bias, last);
        } else if (format.zero_points) {
          q = lesser<int>(load<uint16_t>(block.bytes + format.zero_point_byte(k, i)), last);
        }
        const int bit = bit_of[(k * kCols) + i];
        block.bytes[bit / 8] |= static_cast<uint8_t>(q << (bit % 8));
      }
    }
    return {};
  }

  HostWeights result_;
  AnyConstView scales_;
  int64_t group_ = kDepth;
  std::vector<int32_t> order_;  ///< The source's row for each packed one; empty if they are the same.
};

Status check_bits(const Quantization& how, bool is_checkpoint = false) {
  if (is_checkpoint && how.encoding != Encoding::integer)
    return Status::error(kInvalid, "the encoding is %s: GPTQ and AWQ have integers", name_of(how.encoding));
  if (how.bits == 4 || how.bits == 8) return {};
  return Status::error(StatusCode::unsupported, "bits is %d: it must be 4 or 8", how.bits);
}

Status check_values(const AnyConstView& values, Encoding encoding) {
  if (encoding == Encoding::integer) return check_view("values", values, {DataType::s8, DataType::u8});
  if (encoding == Encoding::e4m3) return check_view("values", values, {DataType::e4m3, DataType::u8});
  return check_view("values", values, {DataType::u8});
}

template <class Function>
bool is_everywhere(int64_t wanted, const Function& at, int64_t rows, int64_t cols, int64_t count) {
  for (int64_t i = 0; i < count * rows; ++i) {
    for (int64_t col = 0; col < cols; ++col) {
      if (at(i % rows, col, i / rows) != wanted) return false;
    }
  }
  return true;
}

}  // namespace

Status pack_weights(const IntegerWeights& from, const Quantization& how, HostWeights& to) {
  return runtime::guarded([&] {
    const AnyConstView values = from.values;
    const AnyConstView& zeros = from.zero_points;
    Packer packer;
    KUKRI_TRY(check_bits(how));
    KUKRI_TRY(check_values(values, how.encoding));
    KUKRI_TRY(packer.start(values.rows, values.cols, values.batch_count, from.scales, how));
    if (zeros.present()) {
      KUKRI_TRY(packer.check_per_group("zero_points", zeros, {DataType::s8, DataType::u8, DataType::s32}, values.cols));
    }
    return packer.finish(
        [&](int64_t k, int64_t col, int64_t batch) { return integer_at(values, k, col, batch); },
        [&](int64_t group, int64_t col, int64_t batch) { return integer_at(zeros, group, col, batch); },
        zeros.present(), values.type == DataType::s8 ? middle(how.bits) : 0, to);
  });
}

Status pack_gptq_weights(const GptqWeights& from, const Quantization& how, HostWeights& to) {
  return runtime::guarded([&] {
    const AnyConstView words = from.qweight;
    Packer packer;
    KUKRI_TRY(check_bits(how, true));
    KUKRI_TRY(check_view("qweight", words, {DataType::s32}));
    const int bits = how.bits;
    const int shift = bits == 4 ? 3 : 2;
    const int64_t per_word = 1 << shift;
    KUKRI_TRY(packer.start(words.rows * per_word, words.cols, words.batch_count, from.scales, how));
    KUKRI_TRY(packer.check_per_group("qzeros", from.qzeros, {DataType::s32}, ceil_div(words.cols, per_word)));
    if (from.g_idx.present()) KUKRI_TRY(packer.sort_rows(from.g_idx));

    const auto value = [&](int64_t k, int64_t col, int64_t batch) {
      return field_of(integer_at(words, k >> shift, col, batch), k & (per_word - 1), bits);
    };
    // The classic format takes 1 from every field in one subtraction on the word, so a zero point of 0 has borrowed
    // from the next field. One addition on the word carries it back.
    const int64_t ones = bits == 4 ? 0x11111111 : 0x01010101;
    const auto zero_point = [&](int64_t group, int64_t col, int64_t batch) {
      const int64_t word = integer_at(from.qzeros, group, col / per_word, batch);
      return field_of(from.v2 ? word : word + ones, col % per_word, bits);
    };
    const bool symmetric = is_everywhere(middle(bits), zero_point, packer.groups(), words.cols, words.batch_count);
    return packer.finish(value, zero_point, !symmetric, 0, to);
  });
}

Status pack_awq_weights(const AwqWeights& from, const Quantization& how, HostWeights& to) {
  return runtime::guarded([&] {
    if (how.bits != 4) return Status::error(StatusCode::unsupported, "bits is %d: AWQ's layout has 4", how.bits);
    KUKRI_TRY(check_bits(how, true));
    const AnyConstView& words = from.qweight;
    Packer packer;
    KUKRI_TRY(check_view("qweight", words, {DataType::s32}));
    KUKRI_TRY(packer.start(words.rows, 8 * words.cols, words.batch_count, from.scales, how));
    KUKRI_TRY(packer.check_per_group("qzeros", from.qzeros, {DataType::s32}, words.cols));
    const auto nibbles = [](const AnyConstView& view) {
      return [view](int64_t row, int64_t col, int64_t batch) {
        return field_of(integer_at(view, row, col / 8, batch), (4 * (col % 2)) + (col % 8 / 2), 4);
      };
    };
    return packer.finish(nibbles(words), nibbles(from.qzeros), true, 0, to);
  });
}

}  // namespace kukri
