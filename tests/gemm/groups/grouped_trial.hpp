// A call with groups or packed weights, checked against the plain batch that gives every group all the rows.
#pragma once

#include "gemm/formula/trial.hpp"
#include "gemm/weights/quantized.hpp"

namespace kukri::test {

using Sizes = std::vector<int32_t>;

/// Six groups. M and K are equal, so that the same ends can cut either.
inline constexpr Size kGrouped{150, 75, 150, 6};

struct GroupedCall {
  Call call;  ///< Its batches are the groups.
  Grouping kind = Grouping::none;
  bool gather = false;  ///< From fewer rows than there are, with some indices out of range. Likewise for scatter.
  bool scatter = false;
  WeightFormat format{};
  bool permuted = false;
  bool rounds = false;  ///< The weights are rounded to A's type, and A is normal data.
};

std::ostream& operator<<(std::ostream& out, const GroupedCall& grouped);

/// What belongs to no group is NaN in A and B, and must stay poison in the outputs.
class GroupedTrial {
 public:
  GroupedTrial(Device& device, const GroupedCall& stated);

  /// Sets the sizes on the device, and poisons the outputs. A `spoiled` group gets NaNs for its A and B.
  void regroup(const Sizes& sizes, int spoiled = -1);

  Status run() const;
  Status check();
  /// With sizes for kGrouped: empty, short and long groups, and something left over at the end.
  Status verify();
  Status verify(const Sizes& sizes, int spoiled = -1);

  gemm::detail::Problem problem;

 private:
  struct Span {
    int begin;
    int end;
  };

  testing::Matrix copy_of(const std::string& name, bool single);
  void pack_b();
  void reorder_rows();
  /// The group that has this row, or this place in K, or -1. For slots it is `batch` or -1.
  [[nodiscard]] int owner(int64_t index, int64_t batch) const;
  [[nodiscard]] testing::Reference picked(const testing::Reference& all, bool scatters) const;

  Device* device_;
  GroupedCall stated_;
  Trial dense_;
  testing::Matrix a_;  ///< What the call reads in place of the plain batch's.
  testing::Matrix b_;
  std::optional<testing::Matrix> scale_a_;
  std::vector<double> clean_a_;
  std::vector<Span> spans_;
  int spoiled_ = -1;
  Sizes scatter_;
  DeviceVector<int32_t> sizes_;
  std::vector<DeviceVector<int32_t>> indices_;
  std::optional<DeviceVector<uint8_t>> packed_;
};

}  // namespace kukri::test
