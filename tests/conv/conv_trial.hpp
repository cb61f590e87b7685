// A pass of a convolution stated as plain values, and the tensors and checks that follow from it.
#pragma once

#include <map>
#include <optional>
#include <ostream>
#include <string>

#include <kukri/testing.hpp>

#include "runtime/ops/conv/convolve.hpp"

namespace kukri::test {

inline constexpr Pass kPasses[] = {Pass::forward, Pass::data_gradient, Pass::weight_gradient};

/// How a tensor lies in memory. All but `first` have the channels last.
enum class Storage : uint8_t {
  packed,
  first,
  spaced,    ///< A gap follows each pixel, line and image, and each of those is aligned to 16 bytes.
  sliced,    ///< The same, with a gap after each pixel alone: some of the channels of a wider tensor.
  ragged,    ///< A gap of one element follows each pixel, line and image.
  shifted,   ///< Packed, one element past an aligned address.
  stepped,   ///< Every other channel.
  mirrored,  ///< The pixels and the images run backwards.
  reversed,  ///< So do the channels.
  permuted,  ///< The images are nearest to each other, and the last axis is the slowest.
  repeated,  ///< For an input: one image serves all.
  uniform,   ///< For an input: one pixel serves a whole image.
};

struct ConvShape {
  int images = 2;
  PerAxis size{9, 7};  ///< Of x.
  int channels = 24;   ///< In each group, as are the filters.
  int filters = 40;
  PerAxis taps = 3;
  Convolution convolution{.padding = 1};
};

/// What one value of a term covers.
enum class Covers : uint8_t { nothing, all, row, column, element };

/// Matrices have d's type, and the order that d has with its channels last.
struct ConvTerms {
  double alpha = 1;
  bool scales = false;  ///< For each row and each column.
  double beta = 0;
  bool in_place = false;  ///< C is d itself.
  Covers bias = Covers::nothing;
  bool pre_activation = false;
  Activation activation = Activation::none;
  bool expression = false;  ///< It depends on the row, the column, the batch, and an operand for each row.
  bool amax = false;
  double scale_d = 1;
  bool bias_gradient = false;  ///< In a weight gradient.
  bool crosswise = false;      ///< The matrices have the other order.
};

struct ConvCall {
  Pass pass = Pass::forward;
  ConvShape shape{};
  std::optional<runtime::ConvConfig> plan{};  ///< Without one it goes through kukri::convolve.
  DataType input = DataType::bf16;
  DataType output = input;
  Precision precision = plan ? plan->kernel.precision : Precision::full;
  Storage a = Storage::packed;
  Storage b = Storage::packed;
  Storage d = Storage::packed;
  ConvTerms terms{};
  uint64_t seed = 0;

  /// With null pointers, and no terms but alpha.
  [[nodiscard]] conv::detail::Problem outline() const;
};

std::ostream& operator<<(std::ostream& out, const ConvCall& call);

/// The inputs are whole numbers from -2 to 2, so no sum rounds. A test may fill them anew.
class ConvTrial {
 public:
  ConvTrial(Device& device, const ConvCall& stated);

  /// "c", "bias", "pre_activation" or another field of Options.
  testing::Matrix& operator[](const std::string& name) { return terms_.at(name); }

  [[nodiscard]] conv::detail::Problem problem() const {
    return {call.pass, a.view(), b.view(), d.view(), call.shape.convolution, options};
  }
  /// Another problem, on this call's plan.
  Status run(const conv::detail::Problem& other) const;
  Status run() const { return run(problem()); }

  /// From the host's copies as they are now.
  [[nodiscard]] testing::Outputs expected() const;
  /// Every output is right, and nothing else has changed.
  Status check(const testing::Outputs& outputs);
  Status verify();

  const ConvCall call;
  testing::GuardedTensor a;
  testing::GuardedTensor b;
  testing::GuardedTensor d;
  Options options;

 private:
  testing::Matrix& add(const std::string& name, DataType type, Covers covers);
  [[nodiscard]] const testing::Matrix* find(const std::string& name) const;
  void move_c_into_d();

  Device* device_;
  std::map<std::string, testing::Matrix> terms_;
};

}  // namespace kukri::test
