#include "grouped_trial.hpp"

#include <algorithm>
#include <numeric>

namespace kukri::test {
namespace {

using testing::Matrix;

Call as_batch(const GroupedCall& grouped) {
  Call call = grouped.call;
  if (grouped.kind == Grouping::depth) call.b.shared = true;
  if (grouped.kind != Grouping::rows) return call;
  call.a.shared = call.scale_a.place.shared = true;
  if (call.c) call.c->shared = true;
  return call;
}

Sizes shuffled(int count) {
  Sizes order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(count));
  return order;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const GroupedCall& grouped) {
  const WeightFormat& format = grouped.format;
  out << grouped.call << ", Grouping::" << name_of(grouped.kind) << (grouped.gather ? ", gather" : "")
      << (grouped.scatter ? ", scatter" : "") << (grouped.permuted ? ", permuted" : "");
  if (format.bits == 0) return out;
  return out << ", " << format.bits << " bits in groups of " << format.group << " with " << name_of(format.scale_type)
             << " scales" << (format.zero_points ? " and zero points" : "");
}

GroupedTrial::GroupedTrial(Device& device, const GroupedCall& stated)
    : device_(&device),
      stated_(stated),
      dense_(device, as_batch(stated)),
      a_(copy_of("A", stated.kind == Grouping::depth)),
      b_(copy_of("B", false)),
      sizes_(device, stated.call.size.batches, 0) {
  if (stated.rounds) dense_.use_normal_data();
  const auto [m, n, k, batches] = stated.call.size;
  for (int64_t i = 0; i < a_.layout().batch_count * m * k; ++i) {
    clean_a_.push_back(dense_["A"].get(i / k % m, i % k, i / k / m));
  }
  problem = dense_.problem();
  problem.a = a_.view();
  problem.b = b_.view();
  if (stated.kind != Grouping::none) problem.options.groups = {stated.kind, sizes_.data()};
  if (stated.kind == Grouping::rows) {
    problem.d.batch_count = 1;
    if (stated.call.pre_activation) problem.options.pre_activation.batch_count = 1;
    if (!stated.call.c) problem.options.c.batch_count = 1;
  }
  if (stated.format.bits != 0) pack_b();
  if (stated.gather || stated.scatter) reorder_rows();
}

Matrix GroupedTrial::copy_of(const std::string& name, bool single) {
  const Matrix& original = dense_[name];
  testing::MatrixLayout layout = original.layout();
  if (single) layout.batch_count = 1;
  Matrix copy(*device_, layout);
  copy.fill([&](int64_t row, int64_t col, int64_t batch) { return original.get(row, col, batch); });
  return copy;
}

void GroupedTrial::pack_b() {
  const auto rows = static_cast<int>(problem.b.rows);
  Quantized q(stated_.format, rows, problem.b.cols, problem.b.batch_count, !stated_.rounds);
  for (float& scale : q.scales) scale *= problem.a.type == DataType::s8 ? 64 : 1;  // Some weights saturate.
  HostWeights host;
  testing::detail::require(pack_weights(q.source(), q.quantization(), host));
  PackedWeights weights = host.at(packed_.emplace(*device_, host.bytes).data());
  Sizes packed_row(rows);
  std::iota(packed_row.begin(), packed_row.end(), 0);
  if (stated_.permuted) {
    const Sizes permutation = shuffled(rows);
    for (int k = 0; k < rows; ++k) packed_row[permutation[k]] = k;
    weights.packing.permutation = indices_.emplace_back(*device_, permutation).data();
  }
  dense_["B"].fill(
      [&](int64_t k, int64_t col, int64_t batch) { return q.weight(packed_row[k], col, batch, problem.a.type); });
  problem.b = weights.view();
  problem.options.packing = weights.packing;
}

void GroupedTrial::reorder_rows() {
  const int rows = stated_.call.size.m;
  Groups& groups = problem.options.groups;
  groups.rows = rows;
  Sizes order = shuffled(rows);
  order[1] = -1;
  order[7] = INT32_MAX;
  order[8] = INT32_MIN;
  if (stated_.scatter) {
    problem.d.rows -= 3;
    scatter_ = order;
    groups.scatter = indices_.emplace_back(*device_, order).data();
  }
  if (!stated_.gather) return;
  const int tokens = rows / 2;
  for (int32_t& row : order) row = row > 0 ? (row - 1) / 2 + (row % 37 == 0 ? tokens : 0) : row;
  groups.gather = indices_.emplace_back(*device_, order).data();
  problem.a.rows = tokens;
  const auto gather = [&](const std::string& name, const auto& source) {
    dense_[name].fill([&](int64_t row, int64_t col, int64_t) {
      return order[row] >= 0 && order[row] < tokens ? source(order[row], col) : 0;
    });
  };
  gather("A", [&](int64_t row, int64_t col) { return clean_a_[(row * problem.a.cols) + col]; });
  AnyConstView& scales = problem.options.scale_a.values;
  if (scales.rows != rows) return;
  scales = scale_a_.emplace(copy_of("scale_a", true)).view().block(0, 0, tokens, scales.cols);
  gather("scale_a", [&](int64_t row, int64_t col) { return scale_a_->get(row, col); });
}

int GroupedTrial::owner(int64_t index, int64_t batch) const {
  for (int group = 0; group < std::ssize(spans_); ++group) {
    const bool any_batch = stated_.kind == Grouping::rows || stated_.kind == Grouping::depth;
    if ((any_batch || group == batch) && index >= spans_[group].begin && index < spans_[group].end) return group;
  }
  return -1;
}

void GroupedTrial::regroup(const Sizes& sizes, int spoiled) {
  const Size size = stated_.call.size;
  const bool by_depth = stated_.kind == Grouping::depth;
  spoiled_ = spoiled;
  spans_.clear();
  for (const int32_t given : sizes) {
    const int begin = spans_.empty() || stated_.kind == Grouping::slots ? 0 : spans_.back().end;
    spans_.push_back({begin, std::clamp(given, begin, by_depth ? size.k : size.m)});
  }
  if (stated_.kind == Grouping::none) spans_.assign(size.batches, {0, size.m});
  testing::detail::require(device_->copy(sizes_.data(), sizes.data(), sizes.size() * sizeof(int32_t)));

  const auto clean = [&](int64_t row, int64_t k, int64_t batch) {
    return clean_a_[(((batch * size.m) + row) * size.k) + k];
  };
  const auto counts = [&](int group) { return group >= 0 && group != spoiled; };
  a_.fill([&](int64_t row, int64_t k, int64_t batch) {
    const bool read = stated_.gather ? row < problem.a.rows : counts(owner(by_depth ? k : row, batch));
    return read ? clean(row, k, batch) : NAN;
  });
  const Matrix& b = dense_["B"];
  b_.fill([&](int64_t k, int64_t col, int64_t batch) {
    return counts(by_depth ? owner(k, 0) : static_cast<int>(batch)) ? b.get(k, col, batch) : NAN;
  });
  if (by_depth) {
    dense_["A"].fill(
        [&](int64_t row, int64_t k, int64_t group) { return owner(k, 0) == group ? clean(row, k, 0) : 0; });
  }
  dense_["D"].reset();
  if (stated_.call.pre_activation) dense_["pre_activation"].reset();
  if (stated_.call.amax) testing::fill_with(dense_["amax"], 0);
}

testing::Reference GroupedTrial::picked(const testing::Reference& all, bool scatters) const {
  const Size size = stated_.call.size;
  testing::Reference result(all.size(), {NAN});
  for (int64_t line = 0; line < int64_t{size.batches} * size.m; ++line) {
    const int64_t width = std::ssize(all) / size.batches / size.m;
    const int64_t group = line / size.m;
    const int64_t row = line % size.m;
    if (group == spoiled_ || (stated_.kind != Grouping::depth && owner(row, group) != group)) continue;
    int64_t to = stated_.kind == Grouping::rows ? row : line;
    if (scatters) to = scatter_[row] < problem.d.rows ? scatter_[row] : -1;
    if (to >= 0) std::copy_n(&all[line * width], width, &result[to * width]);
  }
  return result;
}

Status GroupedTrial::run() const {
  const std::optional<gemm::Config>& config = stated_.call.config;
  return config ? runtime::run<runtime::Matmul>(problem, *config)
                : matmul(problem.a, problem.b, problem.d, problem.options);
}

Status GroupedTrial::check() {
  const testing::Outputs all = dense_.expected();
  testing::Outputs outputs{picked(all.d, stated_.scatter), picked(all.pre_activation, false), {0, all.amax.slack}};
  for (const testing::Expected& result : picked(all.d, false)) {
    outputs.amax.value = std::fmax(outputs.amax.value, std::abs(result.value / stated_.call.scale_d.value.real()));
  }
  for (int64_t i = 0; problem.options.groups.zero_unused && i < problem.d.batch_count * problem.d.rows * problem.d.cols;
       ++i) {
    if (std::isnan(outputs.d[i].value)) outputs.d[i] = {0};
  }
  KUKRI_TRY(dense_.check(outputs));
  KUKRI_TRY(a_.check_unchanged());
  return b_.check_unchanged();
}

Status GroupedTrial::verify() {
  if (stated_.kind == Grouping::none) return verify({});
  return verify(stated_.kind == Grouping::slots ? Sizes{0, 5, 0, 135, 1, 150} : Sizes{0, 5, 5, 140, 141, 147});
}

Status GroupedTrial::verify(const Sizes& sizes, int spoiled) {
  regroup(sizes, spoiled);
  KUKRI_TRY(run());
  return check();
}

}  // namespace kukri::test
