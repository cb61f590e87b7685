#include "cli/host_check.hpp"

#include <algorithm>
#include <deque>

#include "cli/check.hpp"
#include "cli/inputs.hpp"
#include "cli/routine_bench.hpp"

namespace kukri::cli {
namespace {

/// The rows of one batch, side by side.
std::vector<Number> rows_of(const Factor& factor, int64_t batch) {
  std::vector<Number> rows;
  rows.reserve(factor.elements.rows * factor.elements.cols);
  for (int64_t row = 0; row < factor.elements.rows; ++row) {
    for (int64_t k = 0; k < factor.elements.cols; ++k) rows.push_back(factor.at(row, k, batch));
  }
  return rows;
}

void multiply_on_host(const Terms& terms, const AnyView& x) {
  const int64_t depth = terms.a.elements.cols;
  for (int64_t batch = 0; batch < terms.batch_count(); ++batch) {
    const std::vector<Number> a = rows_of(terms.a, batch);
    const std::vector<Number> b = rows_of(terms.b, batch);
    const auto [begin, end] = terms.rows_of(batch);
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t col = 0; col < x.cols; ++col) {
        Number sum = 0;
        for (int64_t k = 0; k < depth; ++k) sum = sum + (a[(row * depth) + k] * b[(col * depth) + k]);
        write_element(x.type, x.address(row, col, batch), terms.x_at(sum, row, col, batch));
      }
    }
  }
}

void convolve_on_host(const ConvTerms& terms, double* x) {
  for (int64_t index = 0; index < terms.elements(); ++index) x[index] = terms.share_of(index, 0, 1);
}

Finding examine_on_host(const Ring& d, const Judge& judge) {
  Verdict verdict;
  for (int64_t index = 0; index < d.elements(); ++index) judge.judge(d.first, 0, index, verdict);
  return finding_of(verdict, judge.sample(d.first, verdict.wrong > 0 ? static_cast<int64_t>(verdict.first) : 0), d);
}

}  // namespace

double host_bytes_needed(const Case& gemm) {
  if (gemm.routine) return outline_routine(gemm, User::emulator).bytes;
  // A testing::Matrix has up to three copies, and the reference widens one batch of A and B.
  double bytes = bytes_of(layout_of_d(gemm)) + bytes_of(layout_of_reference(gemm));
  for (const Input& input : inputs_of(gemm)) bytes += bytes_of(input.layout);
  return (3 * bytes) + (gemm.conv ? 0 : (1.0 * gemm.m + gemm.n) * gemm.k * sizeof(Number));
}

void check_on_host(Job& job, Device& device) {
  const Case& gemm = job.gemm;
  if (gemm.routine) return check_routine_on_host(job, device);
  std::deque<testing::Matrix> matrices;
  Operands operands;
  for (const Input& input : inputs_of(gemm)) {
    const Ring& ring = operands.*input.ring = {matrices.emplace_back(device, input.layout).view()};
    for (int64_t index = 0; index < ring.elements(); ++index) input.values.fill(ring.first, matrices.size(), index);
  }
  if (is_packed(gemm)) {
    const RandomScales scales = random_scales(gemm);
    for (int64_t place = 0; place < scales.places(); ++place) scales.fill(operands.b.first.data, place);
  }
  if (gemm.groups > 0) {
    const testing::Matrix& ends = matrices.emplace_back(device, testing::MatrixLayout{DataType::s32, 1, gemm.groups});
    operands.ends = static_cast<int32_t*>(ends.view().data);
    std::ranges::copy(ends_of_groups(gemm), operands.ends);
  }
  operands.reference = matrices.emplace_back(device, layout_of_reference(gemm)).view();
  testing::Matrix d(device, layout_of_d(gemm));
  operands.d = {d.view()};
  if (gemm.conv) {
    convolve_on_host(conv_terms_of(gemm, operands), static_cast<double*>(operands.reference.data));
  } else {
    multiply_on_host(terms_of(problem_of(gemm, operands, 0, nullptr)), operands.reference);
  }

  for (Trial& trial : job.trials) {
    if (trial.outcome != Outcome::planned) continue;
    d.reset();
    Status status = job.run(trial, operands, 0, nullptr);
    if (!status.ok() && status.code() != StatusCode::device_error) {
      trial.give_up(status.message());
      continue;
    }
    if (status.ok()) status = d.check_guards();
    const Judge judge{operands.reference, gemm.epilogue.activation, job.tolerance(trial)};
    trial.settle(status.ok() ? examine_on_host(operands.d, judge) : Finding{status.message()});
  }
}

}  // namespace kukri::cli
