#include "runtime/choice.hpp"

#include <algorithm>
#include <array>

#include <kukri/gemm/terms.hpp>
#include <kukri/host/tensor_map.hpp>

#include "runtime/cost_model.hpp"
#include "runtime/planner.hpp"
#include "runtime/remembered.hpp"
#include "runtime/tuning.hpp"

namespace kukri::runtime {
namespace {

/// All that the planner and a tuning file may look at. Problems with one signature get one configuration.
using Signature = std::array<int, 26>;

int traits_of(const AnyConstView& view) {
  const Order order = detail::order_of(view);
  int traits = static_cast<int>(view.type);
  for (const bool trait :
       {order == Order::row_major, tma_reaches(view, order), tma_reaches(view, transposed(order)),
        straddles_lines(view), has_aligned_words(view), detail::shares_matrix(view), view.pointers != nullptr}) {
    traits = (2 * traits) + (trait ? 1 : 0);
  }
  return traits;
}

Signature signature_of(const gemm::detail::Problem& problem, const DeviceInfo& device) {
  const auto& [a, b, d, options, duty] = problem;
  const auto& [capability, sm_count, shared_bytes, l2_bytes, memory_gb_per_s, max_cluster, partition] = device;
  const epilogue::Terms terms = gemm::detail::terms_of(options);
  const epilogue::detail::OperandList operands = gemm::detail::list_operands(terms, options);
  int kinds = options.epilogue.text != nullptr ? 1 : 0;
  for (const int kind :
       {static_cast<int>(terms.activation), static_cast<int>(terms.scale_a.role), static_cast<int>(terms.scale_b.role),
        options.scale_a.in_blocks() || options.scale_b.in_blocks() ? 1 : 0}) {
    kinds = (16 * kinds) + kind;
  }
  return {static_cast<int>(problem.results().rows),
          static_cast<int>(a.rows),  // These two differ from that under a gather and a scatter.
          static_cast<int>(d.rows),
          static_cast<int>(d.cols),
          static_cast<int>(problem.depth()),
          static_cast<int>(problem.results().batch_count),
          traits_of(a),
          traits_of(b),
          problem.reads_c() ? traits_of(options.c) : -1,
          traits_of(d),
          problem.duty.lower ? -1 - kinds : kinds,
          (4 * static_cast<int>(problem.grouping())) + (options.groups.gather != nullptr ? 2 : 0) +
              (options.groups.scatter != nullptr ? 1 : 0),
          problem.packed()
              ? (4 * options.packing.format.block_bytes()) + (options.packing.permutation != nullptr ? 1 : 0)
              : 0,
          static_cast<int>(operands.first_half),
          static_cast<int>(operands.first_half >> 32),
          static_cast<int>(operands.second_half),
          static_cast<int>(operands.second_half >> 32),
          static_cast<int>(options.precision),
          options.batch_invariant ? 1 : 0,
          options.max_sms,
          capability,
          sm_count,
          shared_bytes,
          l2_bytes,
          memory_gb_per_s,
          partition ? max_cluster : 0};
}

/// The same for a convolution, whose every stride may decide whether a tensor is copied.
using ConvSignature = std::array<int64_t, 75>;

ConvSignature signature_of(const conv::detail::Problem& problem, const DeviceInfo& device) {
  ConvSignature signature{};
  int64_t* next = std::ranges::copy(signature_of(conv::detail::as_gemm(problem), device), signature.data()).out;
  const auto add = [&](auto... numbers) { ((*next++ = static_cast<int64_t>(numbers)), ...); };
  const Convolution& convolution = problem.convolution;
  add(problem.pass, problem.a.dimensions, convolution.groups, problem.sums());
  for (const AnyConstTensor& tensor : {problem.a, problem.b, AnyConstTensor(problem.d)}) {
    add(reinterpret_cast<uintptr_t>(tensor.data) % 16, tensor.count, tensor.channels, tensor.count_stride,
        tensor.channel_stride);
    for (int axis = 0; axis < tensor.dimensions; ++axis) add(tensor.size[axis], tensor.stride[axis]);
  }
  for (int axis = 0; axis < problem.a.dimensions; ++axis) {
    add(convolution.stride[axis], convolution.padding[axis], convolution.after(axis), convolution.dilation[axis]);
  }
  return signature;
}

Status decide(const gemm::detail::Problem& problem, const DeviceInfo& device, gemm::Config& config) {
  std::shared_ptr<const Tuning> tuning;
  KUKRI_TRY(current_tuning(tuning));
  const std::optional<Tuned> tuned = find_tuned(tuning->table, problem, device);
  if (!tuned) return choose_config(problem, device, config);
  config = tuned->config;
  return {};
}

}  // namespace

Status find_config(const gemm::detail::Problem& problem, const DeviceInfo& device, gemm::Config& config) {
  return remembered(signature_of(problem, device), config,
                    [&](gemm::Config& found) { return decide(problem, device, found); });
}

Status find_plan(const conv::detail::Problem& problem, const DeviceInfo& device, ConvPlan& plan) {
  if (const std::optional<gemm::detail::Problem> plain = plain_product(problem)) {
    plan.route = Route::plain;
    return find_config(*plain, device, plan.config);
  }
  return remembered(signature_of(problem, device), plan,
                    [&](ConvPlan& found) { return choose_plan(problem, device, found); });
}

}  // namespace kukri::runtime
