// kukri::matmul_list: small problems of one kind share launches, and each of the others runs as kukri::matmul would.
#include <algorithm>
#include <vector>

#include <kukri/gemm/launch.hpp>
#include <kukri/gemm/list_params.hpp>
#include <kukri/runtime.hpp>

#include "runtime/ops/gemm/kernels.hpp"
#include "runtime/ops/gemm/matmul.hpp"
#include "runtime/ops/gemm/planner.hpp"

namespace kukri::runtime {
namespace {

using gemm::detail::lines_of;
using gemm::detail::ListParams;
using gemm::detail::Problem;

constexpr ProductTemplate kListKernel{
    {"gemm", "list_kernel", "ListKernel", "ListParams"}, gemm::detail::launch_of, " in a list", false};

Status check_settings_only(const Options& options) {
  if (gemm::detail::has_only_settings(options)) return {};
  return Status::error(StatusCode::invalid_argument,
                       "options has a term of the formula, groups or packing: for a list it may set only precision, "
                       "batch_invariant, max_sms, workspace and stream, and each problem has its alpha, beta and c");
}

Problem problem_of(const MatmulProblem& listed, const Options& options) {
  Problem problem{listed.a, listed.b, listed.d, options};
  problem.options.alpha = listed.alpha;
  problem.options.beta = listed.beta;
  problem.options.c = listed.c;
  return problem;
}

Status about_problem(size_t index, const Status& status) {
  return status.ok() ? Status{} : Status::error(status.code(), "problem %zu: %s", index, status.message());
}

/// Whether a ListedProduct can describe it, and it is too small to use the GPU well alone. A deep one is left to
/// kernels that split K.
bool may_share(const Problem& problem, const DeviceInfo& device) {
  constexpr int64_t kSide = 64;
  constexpr int64_t kMaxDepth = 4096;
  const auto& [a, b, d, options, mode] = problem;
  const auto plain = [](const AnyConstView& view) {
    const Geometry lines = lines_of(view);
    return view.pointers == nullptr && !(view.conjugate && is_complex(view.type)) &&
           (view.empty() || (detail::has_order(lines, Order::row_major) && (lines.rows == 1 || lines.row_stride > 0)));
  };
  const bool plain_c =
      !problem.reads_c() || (plain(options.c) && gemm::detail::terms_of(options).c.role == epilogue::Role::per_element);
  return plain(a) && plain(b) && plain(d) && plain_c && d.batch_count == 1 && !is_fp8(a.type) &&
         !options.alpha.on_device() && !options.beta.on_device() && !options.batch_invariant &&
         problem.depth() <= kMaxDepth &&
         ceil_div(d.rows, kSide) * ceil_div(d.cols, kSide) < detail::usable_sms(device, options.max_sms);
}

gemm::detail::ListedMatrix listed_matrix(const AnyConstView& view) {
  const Geometry lines = lines_of(view);
  return {const_cast<void*>(view.data), lines.rows > 1 ? lines.row_stride : 0};
}

class ListPlan {
 public:
  ListPlan(const MatmulProblem* problems, const Options& options, const DeviceInfo& target)
      : problems_(problems), options_(options), target_(target) {}

  /// Sorts the problems into those that share launches and those that go alone. `wanted` are checked, and not empty.
  Status make(const std::vector<size_t>& wanted) {
    for (const size_t index : wanted) {
      const Problem problem = at(index);
      if (!may_share(problem, target_)) {
        alone_.push_back(index);
        continue;
      }
      const gemm::detail::Spec types = gemm::detail::spec_of(problem, {.backend = gemm::Backend::ampere});
      const auto kind = std::ranges::find(kinds_, types, &Kind::types);
      (kind != kinds_.end() ? *kind : kinds_.emplace_back(Kind{types})).members.push_back(index);
    }
    for (Kind& kind : kinds_) {
      const size_t first = kind.members.front();
      if (kind.members.size() == 1) {
        alone_.push_back(first);
      } else {
        KUKRI_TRY(about_problem(first, choose_kernel(kind)));
      }
    }
    std::erase_if(kinds_, [](const Kind& kind) { return kind.members.size() == 1; });
    return {};
  }

  /// Names the first problem for which the caller's workspace will not do.
  Status check_workspace(Device& device) const {
    if (options_.workspace.data == nullptr) return {};
    for (const size_t index : alone_) {
      std::shared_ptr<const Plan<Matmul>> plan;
      KUKRI_TRY(find_plan<Matmul>(at(index), target_, plan));
      detail::Scratch workspace(device, options_.workspace, options_.stream);
      KUKRI_TRY(about_problem(index, workspace.take(plan->workspace.bytes())));
    }
    return {};
  }

  Status enqueue(Context& context) const {
    for (const size_t index : alone_) KUKRI_TRY(about_problem(index, runtime::enqueue<Matmul>(context, at(index))));
    for (const Kind& kind : kinds_) {
      for (size_t first = 0; first < kind.members.size(); first += ListParams::kCapacity) enqueue(context, kind, first);
    }
    return context.status();
  }

 private:
  struct Kind {
    gemm::detail::Spec types;
    std::vector<size_t> members{};
    ProductKernel kernel{};
  };

  [[nodiscard]] Problem at(size_t index) const { return problem_of(problems_[index], options_); }

  Status choose_kernel(Kind& kind) {
    const Problem problem = at(kind.members.front());
    gemm::Config config = listed_config(problem, target_);
    config.swap = kind.types.d.order == Order::column_major;
    kind.kernel = {&kListKernel, as_compiled(gemm::detail::spec_of(problem, config)),
                   gemm::detail::terms_of(problem.options), problem.formula_type()};
    // The longest tiles start first.
    std::ranges::stable_sort(kind.members, std::greater{}, [&](size_t index) { return problems_[index].a.cols; });
    KUKRI_TRY(gemm::detail::check(kind.kernel.spec));
    return check_fits(kind.kernel.launch(), target_);
  }

  /// As many members from `first` on as one launch takes.
  void enqueue(Context& context, const Kind& kind, size_t first) const {
    ListParams params;
    const gemm::Config& config = kind.kernel.spec.config;
    params.tiles = context.plans() ? 1 : 0;  // Planning needs only the kernel.
    for (size_t i = 0; i < ListParams::kCapacity && first + i < kind.members.size() && !context.plans(); ++i) {
      const Problem problem = at(kind.members[first + i]);
      const auto& [a, b, d, options, mode] = problem;
      const auto constants = gemm::detail::constants_of(options, problem.formula_type(), problem.depth() == 0);
      params.tiles += gemm::detail::Decomposition(problem, config, target_).tiles;
      params.products[i] = {listed_matrix(a),
                            listed_matrix(b),
                            listed_matrix(options.c),
                            listed_matrix(d),
                            static_cast<int>(d.rows),
                            static_cast<int>(d.cols),
                            static_cast<int>(problem.depth()),
                            params.tiles,
                            constants.alpha,
                            constants.beta};
    }
    context.launch(jit_kernel(kind.kernel), params, params.tiles);
  }

  const MatmulProblem* problems_;
  const Options& options_;
  const DeviceInfo& target_;
  std::vector<Kind> kinds_;
  std::vector<size_t> alone_;
};

Status run_list(const MatmulProblem* problems, size_t count, const Options& options) {
  KUKRI_TRY(check_settings_only(options));
  if (problems == nullptr && count > 0) {
    return Status::error(StatusCode::invalid_argument, "problems is a null pointer: it needs %zu in host memory",
                         count);
  }
  std::vector<size_t> wanted;
  for (size_t index = 0; index < count; ++index) {
    const Problem problem = problem_of(problems[index], options);
    KUKRI_TRY(about_problem(index, gemm::detail::check(problem)));
    if (!problem.empty()) wanted.push_back(index);
  }
  if (wanted.empty()) return {};
  const Platform* platform = nullptr;
  DeviceInfo target;
  KUKRI_TRY(open_device(platform, options.stream, target));
  ListPlan plan(problems, options, target);
  KUKRI_TRY(plan.make(wanted));
  Requirements needed;
  Context planning(target, execution_of(options), needed);
  KUKRI_TRY(plan.enqueue(planning));
  KUKRI_TRY(plan.check_workspace(platform->device()));
  return launch(*platform, target, execution_of(options), needed,
                [&](Context& context) { return plan.enqueue(context); });
}

}  // namespace
}  // namespace kukri::runtime

kukri::Status kukri::matmul_list(const MatmulProblem* problems, size_t count, const Options& options) {
  return runtime::guarded([&] { return runtime::run_list(problems, count, options); });
}
