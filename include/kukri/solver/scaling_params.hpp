// What launches tell the kernels that measure and scale one matrix of f64 or c128.
//
// They measure in levels. A level is the base-2 logarithm of a magnitude, interpolated linearly between powers of two,
// so its floor is the exponent. Levels are added where magnitudes would be multiplied, so nothing overflows.
#pragma once

#include <kukri/arch/types.hpp>
#include <kukri/core/view.hpp>

namespace kukri::solver::detail {

/// The level of an infinity or a NaN. That of 0 is its negative. Sums of a few other levels stay well inside both.
inline constexpr double kNoLevel = 1 << 16;

/// A power of two for each row or for each column: the one at its level, or the inverse of that.
struct Powers {
  const double* levels = nullptr;  ///< Without them, each power is 1.
  int sign = 1;

  [[nodiscard]] KUKRI_HOST_DEVICE Powers inverse() const { return {levels, -sign}; }
  [[nodiscard]] KUKRI_HOST_DEVICE int exponent(int64_t index) const {
    if (levels == nullptr) return 0;
    // Levels are negative too, and a cast rounds towards 0.
    return sign * (static_cast<int>(levels[index] + kNoLevel) - static_cast<int>(kNoLevel));
  }
};

/// Finds the highest level in each column of A, with its rows scaled and each element divided by its divisor.
/// A zero may have come of an underflow, so over a divisor that is not 0 it counts as the largest number that does.
struct LevelParams {
  static constexpr double kUnderflow = -1075;
  static constexpr int kThreads = 512;
  static constexpr arch::Launch kLaunch{.threads = kThreads, .shared_bytes = kThreads * 8, .starts_early = true};

  AnyConstView a;
  Powers rows;
  AnyConstView divisors;  ///< Of f32, or absent.
  double* levels = nullptr;
  bool down = false;  ///< A warp's lanes run down a column, and not along a row.
  bool enable_pdl = true;

  /// The columns of a job, and the threads that share one.
  [[nodiscard]] KUKRI_HOST_DEVICE int columns() const { return down ? 4 : 16; }
  [[nodiscard]] KUKRI_HOST_DEVICE int parts() const { return kThreads / columns(); }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return ceil_div<int64_t>(a.cols, columns()); }
};

/// Scales rows and columns by powers of two.
struct RescaleParams {
  static constexpr int kSide = 32;
  static constexpr arch::Launch kLaunch{.threads = 256, .blocks_per_sm = 3, .starts_early = true};

  enum class Mode : uint8_t {
    narrow,  ///< `single` and `magnitudes`, where present, get the scaled `full`.
    widen,   ///< `full` gets the scaled `single`.
    flush,   ///< An element of `full` becomes 0 if, once scaled, it would be under `least`.
  };

  Mode mode = Mode::narrow;
  AnyConstView full;  ///< Written by the modes that say so.
  Powers rows;
  Powers cols;
  AnyView single{};      ///< Of f32 or c64.
  AnyView magnitudes{};  ///< Of f32.
  double least = 0;
  bool enable_pdl = true;

  [[nodiscard]] KUKRI_HOST_DEVICE int64_t tiles_down() const { return ceil_div<int64_t>(full.rows, kSide); }
  [[nodiscard]] KUKRI_HOST_DEVICE int64_t jobs() const { return tiles_down() * ceil_div<int64_t>(full.cols, kSide); }
};

}  // namespace kukri::solver::detail
