// A call with any terms of the formula, stated as plain values, and the matrices and checks that follow from it.
#pragma once

#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "runtime/ops/gemm/matmul.hpp"
#include "support/gemm_case.hpp"

namespace kukri::test {

inline constexpr Order kRows = Order::row_major;
inline constexpr Order kColumns = Order::column_major;

/// How a matrix lies in memory. Without a gap or an offset, its lines are aligned to 16 bytes.
struct Place {
  DataType type = DataType::f32;
  Order order = Order::row_major;
  int gap = 0;
  int offset = 0;
  bool conjugate = false;
  bool shared = false;  ///< One matrix serves all batches.
};

/// What one value of a term covers. A strip is 128 of K in one row of A or column of B, and a block is 128 x 128.
enum class Per : uint8_t { nothing, tensor, row, column, element, strip, block };

struct Term {
  Per per = Per::nothing;
  Place place{};
};

struct Coefficient {
  testing::Number value{};
  std::optional<DataType> on_device{};
};

/// An expression, and the same in the host's words. That gets x, the operands' values, and the row, column and batch.
struct Epilogue {
  const char* text;
  std::vector<std::pair<const char*, Term>> operands;
  double (*on_host)(double x, const std::vector<double>& values);
  bool rounds = false;
};

/// Ragged in every way, several steps deep, and with a last wave that slices cut on any device.
inline constexpr Size kRagged{141, 75, 523, 3};
/// The same with lines of D that TMA can store, which is another kernel.
inline constexpr Size kWholeLines{141, 80, 523, 3};

struct Call {
  std::string name{};
  std::optional<gemm::Config> config{};  ///< Without one it goes through kukri::matmul.
  Size size = kRagged;                   ///< N is the width of D, so a gated call has twice as many sums.
  Place a{DataType::bf16};
  Place b{a.type, Order::column_major};
  Place d{sum_type(a.type)};
  Coefficient alpha{1};
  Term scale_a{};
  Term scale_b{};
  Coefficient beta{0};
  std::optional<Place> c{};  ///< Without one, C is D itself.
  Term bias{};
  std::optional<Place> pre_activation{};
  Activation activation = Activation::none;
  Clamp clamp{};
  const Epilogue* epilogue = nullptr;
  bool amax = false;
  Coefficient scale_d{1};
  std::optional<Place> bias_gradient{};
  Precision precision = config ? config->precision : Precision::full;

  /// Those that are present, but for D and the second output.
  [[nodiscard]] std::vector<Place*> inputs();
};

std::ostream& operator<<(std::ostream& out, const Call& call);

/// The inputs are such that no sum rounds, so only a smooth activation leaves any slack. A test may fill them anew.
class Trial {
 public:
  Trial(Device& device, Call stated, uint64_t seed = 0);

  /// "A", "B", "D", a field of Options such as "bias", or an operand of the expression.
  testing::Matrix& operator[](const std::string& name) { return matrices_.at(name); }

  /// Fills A and B from a normal distribution, and allows the sums the slack of their precision.
  void use_normal_data();

  [[nodiscard]] gemm::detail::Problem problem() const { return {view("A"), view("B"), view("D"), options}; }
  Status needs(const DeviceInfo& info, runtime::Requirements& found) const;
  Status run() const;

  /// From the host's copies as they are now.
  [[nodiscard]] testing::Outputs expected() const;
  /// Every output is right, and nothing else has changed.
  Status check(const testing::Outputs& outputs);
  Status verify();

  const Call call;
  Options options;

 private:
  [[nodiscard]] const testing::Matrix* find(const std::string& name) const;
  [[nodiscard]] AnyView view(const std::string& name) const;
  [[nodiscard]] testing::Number value(const std::string& name, const Coefficient& coefficient) const;

  testing::Matrix& add(const std::string& name, const Place& place, int rows, int cols);
  AnyView add_addend(const std::string& name, const Term& term, int cols);
  Scale add_scale(const std::string& name, const Term& term, bool of_a);
  Scalar add_scalar(const std::string& name, const Coefficient& coefficient);

  Device* device_;
  uint64_t seed_;
  bool exact_sums_ = true;
  std::map<std::string, testing::Matrix> matrices_;
};

}  // namespace kukri::test
