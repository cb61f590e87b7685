// Stream-K: how the last tiles are cut along K.
#pragma once

#include <kukri/core/integers.hpp>
#include <kukri/gemm/config.hpp>

namespace kukri::gemm::detail {

/// The tiles that do not fill a last wave have their steps laid end to end, and cut into even shares, one for a
/// cluster. Where a share crosses a tile it makes a partial. Its number is the tile's plus the share's, so the partials
/// of a tile are consecutive. Plain split-K is the case of a whole number of shares for each tile.
class StreamK {
 public:
  constexpr StreamK() = default;

  /// See Config::slices.
  KUKRI_HOST_DEVICE StreamK(int tiles, int steps, int wave, int slices) : first_tile_(tiles) {
    constexpr int64_t kMaxShares = 1 << 15;  // Its square fits an int.
    const int64_t left = tiles % wave;
    const int64_t shares = lesser(lesser(slices == kStreamK ? wave : left * slices, left * steps), kMaxShares);
    if (shares <= left || left * steps > kMaxExtent || tiles + shares > kMaxExtent) return;
    first_tile_ = tiles - static_cast<int>(left);
    tiles_ = static_cast<int>(left);
    shares_ = static_cast<int>(shares);
    each_ = tiles_ * steps / shares_;
    extra_ = tiles_ * steps % shares_;
    by_shares_ = Divisor(shares_);
    steps_ = Divisor(steps);
  }

  [[nodiscard]] KUKRI_HOST_DEVICE int first_tile() const { return first_tile_; }
  [[nodiscard]] KUKRI_HOST_DEVICE int tiles() const { return tiles_; }
  [[nodiscard]] KUKRI_HOST_DEVICE int shares() const { return shares_; }
  [[nodiscard]] KUKRI_HOST_DEVICE int partials() const { return tiles_ == 0 ? 0 : last_partial(tiles_ - 1) + 1; }
  [[nodiscard]] KUKRI_HOST_DEVICE const Divisor& steps() const { return steps_; }

  /// Where a share begins among all the steps.
  [[nodiscard]] KUKRI_HOST_DEVICE int begin(int share) const {
    return (share * each_) + by_shares_.quotient(share * extra_);
  }
  [[nodiscard]] KUKRI_HOST_DEVICE int first_partial(int tile) const { return tile + share_of(tile * steps_.value()); }
  [[nodiscard]] KUKRI_HOST_DEVICE int last_partial(int tile) const {
    return tile + share_of(((tile + 1) * steps_.value()) - 1);
  }

 private:
  [[nodiscard]] KUKRI_HOST_DEVICE int share_of(int step) const {
    return static_cast<int>((((int64_t{step} + 1) * shares_) - 1) / (int64_t{tiles_} * steps_.value()));
  }

  int first_tile_ = 0;
  int tiles_ = 0;
  int shares_ = 0;
  int each_ = 0;  ///< Steps in a share, and those left over from dividing.
  int extra_ = 0;
  Divisor by_shares_;
  Divisor steps_;  ///< In a tile.
};

}  // namespace kukri::gemm::detail
