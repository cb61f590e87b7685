// The operation behind kukri::convolve.
#pragma once

#include <kukri/conv/halo_launch.hpp>

#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::runtime {

enum class ConvAlgorithm : uint8_t {
  implicit,  ///< Implicit GEMM: a GEMM kernel whose loader does im2col.
  plain,     ///< A filter of one tap that meets every pixel makes it a plain product of matrices.
  direct,    ///< Groups too narrow for a tile, on the CUDA cores. It has no gemm::Config.
  halo,      ///< Narrow layers and groups, on the tensor cores from a tile with its halo. It has a HaloConfig instead.
};

constexpr const char* name_of(ConvAlgorithm algorithm) {
  return detail::name_in({"implicit", "plain", "direct", "halo"}, algorithm);
}

struct ConvConfig {
  ConvAlgorithm algorithm = ConvAlgorithm::implicit;
  gemm::Config kernel{};
  conv::detail::HaloConfig halo{};

  bool operator==(const ConvConfig&) const = default;
};
KUKRI_FIELDS(ConvConfig, algorithm, kernel, halo);

/// Along D, H and W. An axis that a convolution lacks has 0.
struct ConvAxes {
  int d = 0;
  int h = 0;
  int w = 0;

  bool operator==(const ConvAxes&) const = default;
};
KUKRI_FIELDS(ConvAxes, d, h, w);

struct ConvKey {
  Pass pass = Pass::forward;
  int images = 0;
  int channels = 0;
  int filters = 0;
  ConvAxes size{};
  ConvAxes filter_size{};
  ConvAxes stride{};
  ConvAxes padding{};
  ConvAxes padding_after{};
  ConvAxes dilation{};
  DataType dtype = DataType::bf16;
  DataType output = DataType::bf16;
  int groups = 1;
  bool channels_first = false;  ///< Of the pass's first input.
  Precision precision = Precision::full;
  Activation activation = Activation::none;
};
KUKRI_FIELDS(ConvKey, pass, images, channels, filters, size, filter_size, stride, padding, padding_after, dilation,
             dtype, output, groups, channels_first, precision, activation);

template <>
inline constexpr int kRequiredFields<ConvKey> = 12;
template <>
inline constexpr int kRequiredFields<ConvConfig> = 1;

struct Convolve {
  using Problem = conv::detail::Problem;
  using Config = ConvConfig;
  using Key = ConvKey;
  static constexpr const char* kName = "convolve";

  static Status check(const Problem& problem) { return conv::detail::check(problem); }
  static Execution execution(const Problem& problem) { return execution_of(problem.options); }
  static bool is_empty(const Problem& problem) { return problem.d.empty(); }
  static Status choose(const Problem& problem, const DeviceInfo& target, Config& config);
  static Status enqueue(Context& context, const Problem& problem, const Config& config);

  /// `backend` asks for implicit GEMM on that one.
  static std::vector<Config> candidates(const Problem& problem, const DeviceInfo& target,
                                        std::optional<gemm::Backend> backend = {});
  static std::optional<Key> tuning_key(const Problem& problem);
  static bool accepts(const Problem& problem, const Config& config, const DeviceInfo& target);
  static Status check_entry(const Key& key, const Config& config, const DeviceInfo& target);
};

/// The product of matrices that it is, if it can take ConvAlgorithm::plain.
std::optional<gemm::detail::Problem> plain_product(const conv::detail::Problem& problem);

}  // namespace kukri::runtime
