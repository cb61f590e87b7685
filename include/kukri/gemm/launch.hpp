// From a checked problem to its launches. Both fronts come through here, with the Spec as an ordinary argument.
#pragma once

#include <kukri/gemm/batched/prepare.hpp>
#include <kukri/gemm/check.hpp>
#include <kukri/gemm/decomposition.hpp>
#include <kukri/gemm/hopper/prepare.hpp>
#include <kukri/gemm/launcher.hpp>
#include <kukri/gemm/multistage/prepare.hpp>
#include <kukri/gemm/reductions.hpp>
#include <kukri/gemm/rules.hpp>
#include <kukri/host/workspace.hpp>

namespace kukri::gemm::detail {

/// 128 x 128 scales need tiles that are aligned to 128. Groups and gated halves may not be, so they use the kernel for
/// 1 x 128 scales, which takes any.
KUKRI_HOST_DEVICE constexpr Role scales_along_k(Declared scale, bool starts_block = true) {
  if (scale.role == Role::per_block && !starts_block) return Role::per_strip;
  return scale.role == Role::per_strip || scale.role == Role::per_block ? scale.role : Role::none;
}

/// See tile::detail::GatherLoader.
inline bool gathers_in_kernel(const Problem& problem, const Spec& spec) {
  const auto& [a, b, d, options, mode] = problem;
  if (options.groups.gather == nullptr || options.packing.permutation != nullptr || problem.depth() == 0) return false;
  // It slows a kernel that is bound by arithmetic by a tenth or so. One copy costs less, if B is wide enough.
  // Block scales make it dearer.
  if (problem.cols() > (spec.has_block_scales() ? 2048 : 4096) && options.groups.rows > 64 * b.batch_count)
    return false;
  const int size = size_of(a.type);
  return with_backend(spec.config.backend, [&](auto backend) { return backend.can_gather(spec); }) &&
         tma_reaches(a, Order::row_major) && a.cols * size % 16 == 0 &&
         a.row_stride * size / 16 < 0xffffffff / greater<int64_t>(a.rows, 1);
}

/// For the formula in the problem's options.
inline Spec spec_of(const Problem& problem, const Config& config) {
  const auto& [a, b, d, options, mode] = problem;
  const Terms terms = terms_of(options);
  Spec spec{
      .config = config,
      .a = {a.type, kukri::detail::order_of(a), scales_along_k(terms.scale_a, problem.grouping() != Grouping::rows)},
      .b = {b.type, kukri::detail::order_of(b), scales_along_k(terms.scale_b, !problem.gated() || d.cols % 128 == 0)},
      .d = {d.type, kukri::detail::order_of(d)},
      .gated = problem.gated(),
      .operands = list_operands(terms, options),
      .lower = problem.mode.lower,
      .triangular_a = problem.mode.square != 0,
      .wide_sums = problem.needs_wide_sums()};
  const Capabilities can = capabilities_of(config.backend);
  spec.grouping = problem.groups_rows() ? Grouping::rows : problem.grouping();
  // Copies in the workspace have K along their lines.
  if (options.groups.gather != nullptr || options.packing.permutation != nullptr) spec.a.order = Order::row_major;
  if (problem.packed()) spec.b = {a.type, Order::column_major};
  if (problem.packed() && can.dequantizes) spec.packed = options.packing.format;
  spec.extreme_scales = spec.packed.bits != 0 && options.packing.scale_beyond_f16 != 0;
  spec.gathers = gathers_in_kernel(problem, spec);
  spec.sums_b = options.bias_gradient.present() && problem.depth() > 0 && spec.can_sum_b();
  spec.tma_store_only = can.tma && size_of(d.type) <= 4 && spec.grouping != Grouping::rows &&
                        epilogue::detail::tma_stores_all(d, spec.d.order);
  for_each_operand(terms, options, [&](const char*, Declared operand, const AnyConstView& view, auto) {
    for (int half = 0; half < spec.halves() && is_stored(operand.role); ++half)
      spec.tma_store_only &= epilogue::detail::tma_stores_all(stretched(view, problem.d, half), operand.order);
  });
  return as_read(spec);
}

inline Status check(const Spec& spec) {
  const Config& config = spec.config;
  const Extent& tile = config.tile;
  const Extent& cluster = config.cluster;
  if (const char* const message = TypeRules{{spec}}.first_broken().message) {
    return Status::error(StatusCode::unsupported, "%s; found A %s, B %s and D %s, on %s at precision %s", message,
                         name_of(spec.a.type), name_of(spec.b.type), name_of(spec.d.type), name_of(config.backend),
                         name_of(config.precision));
  }
  const char* const message = broken_config_rule(spec);
  if (message == nullptr) return {};
  return Status::error(
      StatusCode::unsupported,
      "%s; found tile {%d, %d, %d}, cluster {%d, %d, %d}, stages %d, slices %d, widest %d and warps {%d, %d, %d}",
      message, tile.m, tile.n, tile.k, cluster.m, cluster.n, cluster.k, config.stages, config.slices, config.widest,
      config.warps.m, config.warps.n, config.warps.k);
}

/// The template front's kernels are compiled before K is known, and their functors take an int.
inline Status check_narrow_sums(const Problem& problem) {
  if (!problem.needs_wide_sums()) return {};
  return Status::error(StatusCode::unsupported,
                       "K is %ld: sums of %s times %s may leave 32 bits, so gemm::run takes a K of up to %ld, and "
                       "kukri::matmul any",
                       problem.depth(), name_of(problem.a.type), name_of(problem.b.type), problem.exact_depth());
}

/// How a possible Spec runs a problem that is not empty: copy operands if need be, multiply, add up any slices, and
/// finish any reductions.
class LaunchPlan {
 public:
  /// check_decomposition() has passed. See Repacking for `aligns`.
  LaunchPlan(const Problem& problem, const Spec& spec, const DeviceInfo& device, bool aligns)
      : repacking(problem, spec, aligns),
        decomposition(problem, spec.config, device),
        reductions(problem, spec),
        problem_(problem),
        spec_(spec) {}

  [[nodiscard]] size_t workspace_bytes() const {
    return repacking.bytes() + reductions.bytes() + decomposition.workspace_bytes;
  }

  /// `repacking` has passed its check. Whatever can fail does so before the first launch. An operand that is copied
  /// has the copy's view afterwards.
  Status launch(Device& device, const Kernels& kernels, const void* functor, char* workspace,
                BoundOperands& operands) const {
    return Launcher::open(device, problem_.options, kernels, functor, workspace, operands.list.count,
                          [&](const Launcher& launcher) -> Status {
                            if (reductions.bytes() == 0) return launch(launcher, operands);
                            char* const partials = workspace + repacking.bytes();
                            BoundOperands redirected = reductions.with_partials(operands, partials);
                            KUKRI_TRY(launch(launcher, redirected));
                            return reductions.finish(launcher, operands, partials);
                          });
  }

  Repacking repacking;
  Decomposition decomposition;
  Reductions reductions;

 private:
  Status launch(const Launcher& launcher, BoundOperands& operands) const {
    const Config& config = spec_.config;
    const Options& options = problem_.options;
    GemmOperands inputs(problem_);
    Repacking::Jobs jobs;
    repacking.place(launcher.workspace, inputs, jobs);
    if (repacking.is_copied(GemmOperands::kScales) && spec_.a.scales == Role::none) {
      operands.views[operands_of(terms_of(options), Term::scale_a).count] = inputs.of[GemmOperands::kScales];
    }

    Params params;
    params.d.view = as_computed(problem_.d, config);
    params.partials = launcher.workspace + repacking.bytes() + reductions.bytes();
    jobs.repack.enable_pdl = jobs.relayout.enable_pdl = jobs.expand.enable_pdl = options.max_sms == 0;
    if (spec_.triangular_a) {
      params.staircase = {decomposition.extent, decomposition.batches, config, problem_.mode.square,
                          problem_.mode.upper_a};
    }
    params.groups = group_sizes(problem_);
    params.d.scatter = options.groups.scatter;
    KUKRI_TRY(with_backend(config.backend, [&](auto backend) {
      return prepare(backend, launcher, spec_, problem_, inputs, operands, params);
    }));

    const Kernels& kernels = launcher.kernels;
    if (repacking.needs_repack()) KUKRI_TRY(launcher.add(*kernels.repack, jobs.repack.pieces(), &jobs.repack));
    if (repacking.needs_relayout()) KUKRI_TRY(launcher.add(*kernels.relayout, jobs.relayout.pieces(), &jobs.relayout));
    if (repacking.needs_dequantization()) KUKRI_TRY(launcher.add(*kernels.expand, jobs.expand.pieces(), &jobs.expand));
    return launcher.multiply(spec_, decomposition, params);
  }

  const Problem& problem_;
  const Spec& spec_;
};

/// See run_workspace(). A functor's operands take the place of the formula's.
inline Status workspace_bytes(const Problem& problem, const Config& config, const DeviceInfo& device, size_t& bytes,
                              const epilogue::detail::OperandList& of_functor = {}) {
  bytes = 0;
  KUKRI_TRY(check(problem));
  KUKRI_TRY(check_narrow_sums(problem));
  Spec spec = spec_of(problem, config);
  if (of_functor.count > 0) spec.operands = of_functor;
  KUKRI_TRY(check(spec));
  KUKRI_TRY(check_decomposition(problem, config, device));
  if (problem.empty()) return {};
  const LaunchPlan plan(problem, spec, device, false);
  KUKRI_TRY(plan.repacking.check());
  bytes = plan.workspace_bytes();
  return {};
}

}  // namespace kukri::gemm::detail
