// Tuning files: measured configurations as JSON. docs/serving.md has the format.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>

#include <kukri/gemm/config.hpp>
#include <kukri/gemm/spec.hpp>
#include <kukri/host/status.hpp>

namespace kukri::runtime {

/// A GPU and a problem.
struct TuningKey {
  int capability = 0;
  int sm_count = 0;
  int m = 0;
  int n = 0;  ///< Of B.
  int k = 0;
  int batch_count = 1;  ///< Or the number of groups.
  gemm::detail::Operand a{};
  gemm::detail::Operand b{};
  std::optional<gemm::detail::Operand> c{};  ///< Absent if beta is 0.
  gemm::detail::Operand d{};
  Precision precision = Precision::full;
  bool block_scales = false;
  Activation activation = Activation::none;
  bool pre_activation = false;
  int weight_bits = 0;  ///< 0 unless B is packed.
  Grouping grouping = Grouping::none;

  bool operator==(const TuningKey&) const = default;
  bool operator<(const TuningKey& other) const { return numbers() < other.numbers(); }

 private:
  [[nodiscard]] std::array<int, 16> numbers() const {
    const auto number = [](const gemm::detail::Operand& operand) {
      return (2 * static_cast<int>(operand.type)) + static_cast<int>(operand.order);
    };
    return {capability,
            sm_count,
            number(a),
            number(b),
            c ? number(*c) : -1,
            number(d),
            static_cast<int>(precision),
            block_scales ? 1 : 0,
            static_cast<int>(activation),
            pre_activation ? 1 : 0,
            weight_bits,
            static_cast<int>(grouping),
            batch_count,
            n,
            k,
            m};
  }
};

struct Tuned {
  gemm::Config config{};
  double microseconds = 0;

  bool operator==(const Tuned&) const = default;
};

using TuningTable = std::map<TuningKey, Tuned>;

/// The longest entry takes under 500 bytes, so a file that kukri writes never passes the second limit.
inline constexpr size_t kMaxTuningEntries = 100000;
inline constexpr size_t kMaxTuningMebibytes = 64;

/// Refuses a file of this many entries if it could not be read back.
Status check_entry_count(const std::filesystem::path& path, size_t count);

/// A failure names the file, the entry and the cause.
Status read_tuning_file(const std::filesystem::path& path, TuningTable& table);

/// Puts `table` into the file, which may be missing or empty, and adds the file's entries for other keys to `table`.
/// The file changes all at once or not at all, and any number of threads and processes may do this together.
Status merge_into_tuning_file(const std::filesystem::path& path, TuningTable& table);

}  // namespace kukri::runtime
