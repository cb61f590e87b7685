// A warp's share of a functor's inputs, fetched ahead of its accumulators. Vectors wait in registers, a column to a
// lane, and matrices in stages of the ring. Places are those of layout::accumulator_coord().
#pragma once

#include <kukri/arch.hpp>
#include <kukri/core/array.hpp>
#include <kukri/epilogue/invoker.hpp>
#include <kukri/epilogue/staging.hpp>
#include <kukri/layout/fragment_maps.hpp>
#include <kukri/tile/warpgroup.hpp>

namespace kukri::epilogue::detail {

/// Either TMA reaches all the matrices, or the warps copy all of them.
template <Staging staging>
KUKRI_DEVICE bool staged_by_tma(const Output* operands) {
  constexpr int kFirst = staging.signature.operands.find(Role::per_element) * staging.signature.halves;
  return operands[kFirst].last_tma_start >= 0;
}

/// What TMA brings into a stage from piece `number` on, for a tile with so many columns of D.
template <Staging staging, int number>
KUKRI_DEVICE int bytes_from(int cols) {
  constexpr int kCol = staging.first_col(number);
  constexpr int kBytes = staging.piece(staging.operand_of(number)).bytes();
  const int bytes = kCol == 0 || kCol < cols ? kBytes : 0;
  if constexpr (number + 1 == staging.count() || (number + 1) % staging.per_stage() == 0) {
    return bytes;
  } else {
    return bytes + bytes_from<staging, number + 1>(cols);
  }
}

/// For the producer's thread, after a tile's last step of K: piece `number` and all later ones.
template <Staging staging, int number = 0, class Ring>
KUKRI_DEVICE void load_matrices(Ring& ring, const Output* operands, const Patch& patch,
                                typename Ring::Stage filling = {}) {
  if constexpr (number < staging.count()) {
    constexpr int kOperand = staging.operand_of(number);
    constexpr int kWithin = number - staging.number(kOperand, 0, 0);
    constexpr int kBinding = (kOperand * staging.signature.halves) + (kWithin / staging.pieces(kOperand));
    constexpr int kCol = staging.first_col(number);
    constexpr int kOffset = number % staging.per_stage() * staging.place_bytes();
    constexpr bool kRowMajor = staging.signature.operands[kOperand].order == Order::row_major;
    constexpr layout::SwizzledTile piece = staging.piece(kOperand);

    const bool by_tma = staged_by_tma<staging>(operands);
    if constexpr (kOffset == 0) filling = ring.acquire(by_tma ? bytes_from<staging, number>(patch.extent.column()) : 0);
    const bool wanted = by_tma && (kCol == 0 || kCol < patch.extent.column());
    const Output& operand = operands[kBinding];
    KUKRI_UNROLL
    for (int along = 0; along < piece.inner && wanted; along += piece.panel_elements()) {
      const MatrixCoord at = patch.origin + MatrixCoord(along, kCol);
      arch::tma_load(filling.data + kOffset + piece.plain_offset(along, 0), operand.map,
                     {at[kRowMajor ? 1 : 0], at[kRowMajor ? 0 : 1], operand.view.batch_count == 1 ? 0 : patch.batch},
                     filling.barrier, arch::CachePolicy::evict_first);
    }
    load_matrices<staging, number + 1>(ring, operands, patch, filling);
  }
}

template <FinisherShape shape>
class StagedOperands {
  static constexpr Staging kStaging = shape.staging;
  static constexpr OperandList kList = kStaging.signature.operands;
  static constexpr int kHalves = kStaging.signature.halves;
  static constexpr bool kMapsRows = kStaging.signature.maps_rows;
  static constexpr int kStages = kStaging.stages();
  static constexpr int kStrips = shape.d.strips;
  static constexpr int kCols = shape.d.cols;

  template <int i>
  using Element = ElementOf<kList[i].type>;

 public:
  /// `first_row` is the warp's, within a tile.
  KUKRI_DEVICE StagedOperands(const Output* operands, int first_row) : operands_(operands), first_row_(first_row) {}

  /// Comes before the main loop, and does not wait for its loads. Places outside D get the last value inside.
  template <int n = 0>
  KUKRI_DEVICE void load_vectors(const Patch& patch) {
    if constexpr (n < kList.count * kHalves) {
      constexpr Role kRole = kList[n / kHalves].role;
      if constexpr (kRole == Role::per_tensor || kRole == Role::per_row || kRole == Role::per_column) {
        const AnyView& view = operands_[n].view;
        const auto* const first =
            static_cast<const kukri::detail::BitsOf<Element<n / kHalves>>*>(view.matrix(patch.batch));
        const auto load = [&](int origin, int distance, int64_t count, int64_t stride) {
          return first[lesser(static_cast<unsigned>(origin) + distance, static_cast<unsigned>(count - 1)) * stride];
        };
        const int lane = tile::lane_index();
        if constexpr (kRole == Role::per_tensor) held_[n][0] = *first;
        KUKRI_UNROLL
        for (int r = 0; kRole == Role::per_row && r < 2 * kStrips; ++r) {
          const unsigned row = static_cast<unsigned>(patch.origin.row()) + (64 * (r / 2)) + (8 * (r % 2)) + (lane >> 2);
          held_[n][r] = load(operands_[n].mapped_row<kMapsRows>(static_cast<int>(row)), 0, view.rows, view.row_stride);
        }
        KUKRI_UNROLL
        for (int r = 0; kRole == Role::per_column && 32 * r < kCols; ++r) {
          held_[n][r] = load(patch.origin.column(), (32 * r) + lane, view.cols, view.col_stride);
        }
      }
      load_vectors<n + 1>(patch);
    }
  }

  /// Comes after the main loop. The caller gives the stages back when the warpgroup has finished its tile.
  template <class Ring>
  KUKRI_DEVICE void wait_for_matrices(Ring& ring, const Patch& patch) {
    before_wrap_ = ring.size().stages - ring.slot();
    stage_bytes_ = ring.size().stage_bytes;
    ring_bytes_ = ring.size().stages * stage_bytes_;
    first_stage_ = ring.wait();
    KUKRI_UNROLL
    for (int stage = 1; stage < kStages; ++stage) ring.wait();
    if (staged_by_tma<shape.staging>(operands_)) return;
    copy_matrices<0>(patch);
    arch::fence_proxy_async();  // TMA will write these stages next.
    arch::sync_warp();
  }

  /// The values of input i for the lane's four accumulators in the 8 columns from `col` on. The whole warp calls it.
  template <int i>
  KUKRI_DEVICE auto read(int half, int strip, int col) const {
    constexpr Role kRole = kList[i].role;
    Fragment<Wide<kList[i].type>, 4> values;
    const auto held = [&](int r) { return widen<i>(from_bits<Element<i>>(held_[(i * kHalves) + half][r])); };
    KUKRI_UNROLL
    for (int e = 0; e < 2; ++e) {
      if constexpr (kRole == Role::per_element) {
        read_pair<i>(&values[2 * e], half, (64 * strip) + (8 * e), col);
      } else if constexpr (kRole == Role::per_column) {
        values[e] = values[2 + e] = arch::shfl_sync(held(col / 32), (col % 32) + (2 * (tile::lane_index() & 3)) + e);
      } else {
        values[2 * e] = values[(2 * e) + 1] = held(kRole == Role::per_row ? (2 * strip) + e : 0);
      }
    }
    return values;
  }

 private:
  template <int i>
  static KUKRI_DEVICE auto widen(Element<i> element) {
    return convert<Wide<kList[i].type>>(element);
  }

  /// The piece that has this column.
  template <int i>
  [[nodiscard]] KUKRI_DEVICE arch::SharedAddress piece_of(int half, int col) const {
    constexpr int kPerStage = kStaging.per_stage();
    constexpr int kPlaceBytes = kStaging.place_bytes();
    constexpr int kFirst = kStaging.number(i, 0, 0);
    constexpr int kPieces = kStaging.pieces(i);
    constexpr int kPieceCols = kStaging.piece_cols(i);
    const int number = kFirst + (half * kPieces) + (col / kPieceCols);
    const int stage = number / kPerStage;
    return first_stage_ + (stage * stage_bytes_) - (stage > 0 && stage >= before_wrap_ ? ring_bytes_ : 0) +
           (number % kPerStage * kPlaceBytes);
  }

  /// Two neighbours in a row, `row` and `col` further on than the lane's first sum.
  template <int i, class Value>
  KUKRI_DEVICE void read_pair(Value* pair, int half, int row, int col) const {
    constexpr layout::SwizzledTile piece = kStaging.piece(i);
    constexpr int kPieceCols = kStaging.piece_cols(i);
    const MatrixCoord mine = layout::accumulator_coord(tile::lane_index(), 0) + MatrixCoord(first_row_, 0);
    const arch::SharedAddress start = piece_of<i>(half, col);
    if constexpr (kList[i].order == Order::row_major) {
      const int offset = piece.moved(piece.offset(mine.column(), mine.row()), col % kPieceCols, row);
      const auto both = arch::ld_shared<AlignedArray<Element<i>, 2>>(start + offset);
      pair[0] = widen<i>(both[0]);
      pair[1] = widen<i>(both[1]);
    } else {
      KUKRI_UNROLL
      for (int e = 0; e < 2; ++e) {
        const int offset = piece.moved(piece.offset(mine.row() + row, mine.column()), 0, (col % kPieceCols) + e);
        pair[e] = widen<i>(arch::ld_shared<Element<i>>(start + offset));
      }
    }
  }

  /// Operand i and all later ones.
  template <int i>
  KUKRI_DEVICE void copy_matrices(const Patch& patch) const {
    if constexpr (i < kList.count) {
      if constexpr (kList[i].role == Role::per_element) {
        KUKRI_NO_UNROLL
        for (int half = 0; half < kHalves; ++half) copy_matrix<i>(half, patch);
      }
      copy_matrices<i + 1>(patch);
    }
  }

  /// For any strides and alignment. Neighbouring lanes take neighbours in the declared order, 8 loads at a time.
  template <int i>
  KUKRI_DEVICE void copy_matrix(int half, const Patch& patch) const {
    using Bits = kukri::detail::BitsOf<Element<i>>;
    constexpr layout::SwizzledTile piece = kStaging.piece(i);
    constexpr int kPieceCols = kStaging.piece_cols(i);
    constexpr bool kRowMajor = kList[i].order == Order::row_major;
    constexpr int kLoads = 8;
    const Output& operand = operands_[(i * kHalves) + half];
    const AnyView& view = operand.view;
    const Bits* const first =
        static_cast<const Bits*>(view.matrix(patch.batch)) + view.offset(0, patch.origin.column());
    const int lane = tile::lane_index();
    KUKRI_NO_UNROLL
    for (int turn = 0; turn < kStrips * 2 * ceil_div(kCols, 32); ++turn) {
      const int strip_row = 64 * (turn / 2 % kStrips);
      const int first_col = 32 * (turn / (2 * kStrips));
      const auto place_of = [&](int load) {
        const int n = (kLoads * (turn % 2)) + load;
        return kRowMajor ? MatrixCoord(strip_row + n, first_col + lane)
                         : MatrixCoord(strip_row + (lane & 15), first_col + (2 * n) + (lane >> 4));
      };
      Bits loaded[kLoads];
      KUKRI_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        const MatrixCoord at = place_of(load);
        const bool inside = at < patch.extent && at.column() < kCols;
        const int row = inside ? operand.mapped_row<kMapsRows>(patch.origin.row() + at.row()) : -1;
        loaded[load] = row >= 0 ? first[view.offset(row, at.column())] : Bits{0};
      }
      KUKRI_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        const MatrixCoord at = place_of(load);
        const int row = first_row_ + at.row();
        const int col = at.column() % kPieceCols;
        if (at.column() >= kCols) continue;
        arch::st_shared(piece_of<i>(half, at.column()) + (kRowMajor ? piece.offset(col, row) : piece.offset(row, col)),
                        loaded[load]);
      }
    }
  }

  const Output* operands_;
  int first_row_;
  /// Only what an operand's role uses takes registers.
  kukri::detail::Unsigned<8 * greater(kList.widest(), 4)> held_[greater(kList.count * kHalves, 1)][8];
  arch::SharedAddress first_stage_ = 0;
  int before_wrap_ = 0;  ///< Stages from the first to the end of the ring.
  int stage_bytes_ = 0;
  int ring_bytes_ = 0;
};

}  // namespace kukri::epilogue::detail
