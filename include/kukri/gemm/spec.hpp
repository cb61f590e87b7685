// All that is fixed when a GEMM kernel is compiled, except its functor's code.
#pragma once

#include <kukri/core/packing.hpp>
#include <kukri/core/view.hpp>
#include <kukri/epilogue/output.hpp>
#include <kukri/gemm/config.hpp>
#include <kukri/tile/operand_tile.hpp>

namespace kukri::gemm::detail {

/// The K over which no sum of 8-bit products can leave 32 bits, whatever their types, as a multiple of any tile's.
inline constexpr int kExactIntegerDepth = 1 << 15;

/// The most shared memory that any GPU gives a block.
inline constexpr int kMaxSharedBytes = 232448;

/// Whether inputs of this type can have that precision.
KUKRI_HOST_DEVICE constexpr bool suits(Precision precision, DataType in) {
  if (precision == Precision::full) return true;
  if (precision == Precision::f16_sums) return in == DataType::f16;
  if (precision == Precision::fast_sums) return is_fp8(in);
  return in == DataType::f32 || (in == DataType::c64 && precision != Precision::tf32);
}

struct Operand {
  DataType type = DataType::bf16;
  Order order = Order::row_major;
  /// Role::per_strip or Role::per_block, if it has scales that change along K.
  epilogue::Role scales = epilogue::Role::none;

  bool operator==(const Operand&) const = default;

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Operand transposed() const {
    return {type, kukri::transposed(order), scales};
  }
};
KUKRI_FIELDS(Operand, type, order, scales);

/// The template argument of a kernel. Operands are as the caller sees them, before any Config::swap.
struct Spec {
  Config config{};
  Operand a{};
  Operand b{};
  Operand d{};
  /// TMA can store all of every output. It makes the Hopper kernel smaller and quicker to compile.
  bool tma_store_only = false;
  bool gated = false;
  epilogue::detail::OperandList operands{};  ///< The functor's.
  Grouping grouping = Grouping::none;        ///< Grouping::rows serves slots too.
  WeightFormat packed{};                     ///< If it has bits, B is in this format, and expands to `b.type`.
  bool extreme_scales = false;               ///< Those may lie outside the range of f16: see Packing::scale_beyond_f16.
  bool gathers = false;                      ///< The kernel itself follows Groups::gather, where others read a copy.
  bool im2col = false;        ///< It is a convolution's: A is unfolded images, and the batches are groups.
  bool maps_rows = false;     ///< See epilogue::detail::Signature.
  bool lower = false;         ///< See BlasMode.
  bool triangular_a = false;  ///< See BlasMode.
  bool wide_sums = false;     ///< Integer sums are promoted to 64 bits after every kExactIntegerDepth of K.
  bool sums_b = false;        ///< The kernel also adds up the columns of B, for Options::bias_gradient.

  bool operator==(const Spec&) const = default;

  /// The same kernel with its operands as it sees them itself.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Spec as_computed() const {
    if (!config.swap) return *this;
    Spec spec = *this;
    spec.a = b.transposed();
    spec.b = a.transposed();
    spec.d = d.transposed();
    spec.operands = operands.transposed();
    return spec;
  }

  /// With the tile that the kernel has room for. See Config::widest.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Spec at_widest() const {
    Spec spec = *this;
    if (config.widest != 0) spec.config.tile.n = config.widest;
    return spec;
  }

  /// The kernel that has this one of the widths alone.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr Spec only_for(int width) const {
    Spec spec = *this;
    spec.config.tile.n = width;
    spec.config.widest = 0;
    return spec;
  }
  /// Between the widths of Config::widest.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int width_step() const { return size_of(a.type) == 1 ? 16 : 8; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int narrowest() const {
    return config.widest == 0 ? config.tile.n : config.widest - 64 + width_step();
  }

  /// Whether a GEMM kernel can have `sums_b`. A reduction in a cluster overwrites the stages without asking the
  /// helpers.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool can_sum_b() const {
    return config.backend == Backend::hopper && size_of(b.type) == 2 && b.order == Order::row_major && !gated &&
           !config.unaligned && config.cluster.k == 1;
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool has_block_scales() const {
    return a.scales != epilogue::Role::none || b.scales != epilogue::Role::none;
  }

  /// Whether the steps of a group along K start at the 16-byte boundary before it, as TMA and cp.async need. The kernel
  /// then masks the neighbours' elements.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr bool masks_groups() const {
    return grouping == Grouping::depth && is_fp8(a.type) && a.order == Order::row_major &&
           b.order == Order::column_major;
  }

  /// A gated kernel has two sets of accumulators: for the gate half of B, and for the up half.
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int halves() const { return gated ? 2 : 1; }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr int binding_count() const { return operands.count * halves(); }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr epilogue::detail::Mask mask() const {
    return {lower ? (config.swap ? -1 : 1) : 0};
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr epilogue::detail::Signature signature() const {
    return {config.swap ? operands.transposed() : operands,
            halves(),
            config.swap,
            grouping == Grouping::rows,
            maps_rows,
            im2col,
            mask()};
  }

  [[nodiscard]] KUKRI_HOST_DEVICE constexpr tile::OperandTile tile_of_a() const {
    const Operand left = config.swap ? b.transposed() : a;
    return {left.type, config.tile.m, config.tile.k, left.order == Order::row_major ? arch::Major::k : arch::Major::mn};
  }
  [[nodiscard]] KUKRI_HOST_DEVICE constexpr tile::OperandTile tile_of_b() const {
    const Operand right = config.swap ? a.transposed() : b;
    return {right.type, config.tile.n, config.tile.k,
            right.order == Order::row_major ? arch::Major::mn : arch::Major::k};
  }
};
KUKRI_FIELDS(Spec, config, a, b, d, tma_store_only, gated, operands, grouping, packed, extreme_scales, gathers, im2col,
             maps_rows, lower, triangular_a, wide_sums, sums_b);

/// The type of a kernel's complete sums.
template <Spec spec>
using SumOf = kukri::detail::Conditional<spec.wide_sums, int64_t, ElementOf<sum_type(spec.a.type)>>;

}  // namespace kukri::gemm::detail
