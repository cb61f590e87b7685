// From a checked problem to its launches. Both fronts come through here, with the Spec as an ordinary argument.
#pragma once

#include <kukri/gemm/check.hpp>
#include <kukri/gemm/division.hpp>
#include <kukri/gemm/make_params.hpp>
#include <kukri/gemm/queue.hpp>
#include <kukri/gemm/rules.hpp>
#include <kukri/host/workspace.hpp>

namespace kukri::gemm::detail {

/// A kernel for blocks of 128 lines counts its tiles from the start of a block, which a group of A's rows or a half of
/// a gated B need not be. That for strips takes any.
KUKRI_HOST_DEVICE constexpr Role scales_along_k(Declared scale, bool starts_block = true) {
  if (scale.role == Role::per_block && !starts_block) return Role::per_strip;
  return scale.role == Role::per_strip || scale.role == Role::per_block ? scale.role : Role::none;
}

/// The warps that would gather also load block scales, and they neither round nor split f32. See
/// tile::detail::GatherLoader.
inline bool gathers_in_kernel(const Problem& problem, const Spec& spec) {
  const auto& [a, b, d, options, duty] = problem;
  if (options.groups.gather == nullptr || options.packing.permutation != nullptr || problem.depth() == 0) return false;
  // It slows a kernel that is bound by arithmetic by a tenth or so. One copy costs less, if B is wide enough.
  if (b.cols > 4096 && options.groups.rows > 64 * b.batch_count) return false;
  const int size = size_of(a.type);
  return size <= 2 && spec.a.scales == Role::none && spec.b.scales == Role::none && tma_reaches(a, Order::row_major) &&
         a.cols * size % 16 == 0 && a.row_stride * size / 16 < 0xffffffff / greater<int64_t>(a.rows, 1);
}

/// For the formula in the problem's options.
inline Spec spec_of(const Problem& problem, const Config& config) {
  const auto& [a, b, d, options, duty] = problem;
  const Terms terms = terms_of(options);
  Spec spec{
      .config = config,
      .a = {a.type, kukri::detail::order_of(a), scales_along_k(terms.scale_a, problem.grouping() != Grouping::rows)},
      .b = {b.type, kukri::detail::order_of(b), scales_along_k(terms.scale_b, !problem.gated() || d.cols % 128 == 0)},
      .d = {d.type, kukri::detail::order_of(d)},
      .gated = problem.gated(),
      .operands = list_operands(terms, options),
      .lower = problem.duty.lower,
      .wide_sums = problem.needs_wide_sums()};
  const bool hopper = config.backend == Backend::hopper;
  spec.grouping = problem.groups_rows() ? Grouping::rows : problem.grouping();
  // Copies in the workspace have K along their lines.
  if (options.groups.gather != nullptr || options.packing.permutation != nullptr) spec.a.order = Order::row_major;
  if (problem.packed()) spec.b = {a.type, Order::column_major};
  if (problem.packed() && hopper) spec.packed = options.packing.format;
  spec.gathers = hopper && gathers_in_kernel(problem, spec);
  spec.whole_lines = hopper && spec.grouping != Grouping::rows && epilogue::detail::tma_stores_all(d, spec.d.order);
  for (int half = 0; half < spec.halves() && terms.pre_activation.present(); ++half) {
    spec.whole_lines &=
        epilogue::detail::tma_stores_all(stretched(options.pre_activation, d, half), terms.pre_activation.order);
  }
  return spec.as_read();
}

inline Status check(const Spec& spec) {
  const Rule broken = first_broken_rule(spec);
  if (broken == Rule::none) return {};
  const auto& [tile, cluster, stages, schedule, swap, backend, slices, precision, unaligned] = spec.config;
  if (broken < Rule::stage_count) {
    return Status::error(StatusCode::unsupported, "%s; found A %s, B %s and D %s, on %s at precision %s",
                         message_of(broken), name_of(spec.a.type), name_of(spec.b.type), name_of(spec.d.type),
                         name_of(backend), name_of(precision));
  }
  return Status::error(StatusCode::unsupported,
                       "%s; found tile {%d, %d, %d}, cluster {%d, %d, %d}, stages %d and slices %d", message_of(broken),
                       tile.m, tile.n, tile.k, cluster.m, cluster.n, cluster.k, stages, slices);
}

/// The template front's kernels are compiled before K is known, and their functors take an int.
inline Status check_narrow_sums(const Problem& problem) {
  if (!problem.needs_wide_sums()) return {};
  return Status::error(StatusCode::unsupported,
                       "K is %ld: sums of %s times %s may leave 32 bits, so gemm::run takes a K of up to %ld, and "
                       "kukri::matmul any",
                       problem.depth(), name_of(problem.a.type), name_of(problem.b.type), problem.exact_depth());
}

/// How a possible Spec runs a problem that is not empty: copy operands if need be, multiply, and add up any slices.
class Recipe {
 public:
  /// check_division() has passed. See Repacking for `aligns`.
  Recipe(const Problem& problem, const Spec& spec, const DeviceInfo& device, bool aligns)
      : repacking(problem, spec, aligns), division(problem, spec.config, device), problem_(problem), spec_(spec) {}

  [[nodiscard]] size_t workspace_bytes() const { return repacking.bytes() + division.workspace_bytes; }

  /// `repacking` has passed its check. Whatever can fail does so before the first launch.
  Status launch(Device& device, const Kernels& kernels, const void* functor, char* workspace,
                BoundOperands operands) const {
    return Queue::open(device, problem_.options, kernels, functor, workspace, operands.list.count,
                       [&](const Queue& queue) { return launch(queue, operands); });
  }

  Repacking repacking;
  Division division;

 private:
  Status launch(const Queue& queue, BoundOperands& operands) const {
    const Config& config = spec_.config;
    const Options& options = problem_.options;
    Device& device = queue.device;
    Factors factors(problem_);
    Repacking::Jobs jobs;
    repacking.place(queue.workspace, factors, jobs);
    if (repacking.copies(Factors::kScales) && spec_.a.scales == Role::none) {
      operands.views[operands_of(terms_of(options), Term::scale_a).count] = factors.of[Factors::kScales];
    }

    Params params;
    params.d.view = as_computed(problem_.d, config);
    params.slots = queue.workspace + repacking.bytes();
    jobs.repack.invites_next = jobs.relayout.invites_next = jobs.expand.invites_next = options.max_sms == 0;
    const Geometry results = problem_.results();
    params.groups = group_sizes(problem_);
    params.d.scatter = options.groups.scatter;
    if (config.backend == Backend::hopper) {
      const HopperShape shape(spec_);
      KUKRI_TRY(prepare_hopper(device, spec_, shape, problem_, factors, params));
      KUKRI_TRY(bind(device, spec_, &shape.finisher, results, operands, queue.bindings));
    } else {
      prepare_portable(spec_, problem_, factors, params);
      KUKRI_TRY(bind(device, spec_, nullptr, results, operands, queue.bindings));
    }

    const Kernels& kernels = queue.kernels;
    if (repacking.needs_repack()) KUKRI_TRY(queue.add(*kernels.repack, jobs.repack.pieces(), &jobs.repack));
    if (repacking.needs_relayout()) KUKRI_TRY(queue.add(*kernels.relayout, jobs.relayout.pieces(), &jobs.relayout));
    if (repacking.needs_expansion()) KUKRI_TRY(queue.add(*kernels.expand, jobs.expand.pieces(), &jobs.expand));
    return queue.multiply(spec_, division, params);
  }

  const Problem& problem_;
  const Spec& spec_;
};

/// See run_workspace().
inline Status workspace_bytes(const Problem& problem, const Config& config, const DeviceInfo& device, size_t& bytes) {
  bytes = 0;
  KUKRI_TRY(check(problem));
  KUKRI_TRY(check_narrow_sums(problem));
  const Spec spec = spec_of(problem, config);
  KUKRI_TRY(check(spec));
  KUKRI_TRY(check_division(problem, config, device));
  if (problem.empty()) return {};
  const Recipe recipe(problem, spec, device, false);
  KUKRI_TRY(recipe.repacking.check());
  bytes = recipe.workspace_bytes();
  return {};
}

}  // namespace kukri::gemm::detail
