// Convolutions in words: the fields that flags and case files share, and the label of a row.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/case.hpp"
#include "runtime/ops/conv/convolve.hpp"

namespace kukri::cli {

/// A convolution as flags or a file's row give it. What they leave out follows from the rest.
class ConvDraft {
 public:
  explicit ConvDraft(int dimensions) : shape_{.dimensions = dimensions} {}

  /// `field` is a column of a case file. `word` is normalized(). Throws with what would work.
  void set(std::string_view field, const std::string& word);

  /// Throws if the fields disagree, or if a tensor is larger than the library takes.
  [[nodiscard]] Case completed() const;

 private:
  void set_size(std::string_view field, const std::string& word);

  Draft draft_;
  ConvShape shape_;
  std::optional<Precision> precision_;
  std::optional<int> filters_;
  std::optional<Axes> padding_;
  std::optional<Axes> padding_after_;
};

/// The spatial dimensions of `conv1d`, `conv2d` or `conv3d`, and 0 for `gemm`.
int parse_operation(std::string_view word);
Pass parse_pass(std::string_view word);
runtime::Route parse_route(std::string_view word);

/// Such as `forward 128x56x56 64>64 3x3 bf16`, followed by whatever differs from the defaults.
std::string conv_label(const Case& gemm);

/// The columns that describe a case in the tool's output, and their values.
std::vector<std::string> conv_columns();
std::vector<std::string> conv_fields(const Case& gemm);

}  // namespace kukri::cli
