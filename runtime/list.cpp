// kukri::matmul_list: small problems of one kind share launches, and each of the others runs as kukri::matmul would.
#include <algorithm>
#include <vector>

#include <kukri/gemm/launch.hpp>
#include <kukri/gemm/list_params.hpp>
#include <kukri/runtime.hpp>

#include "runtime/choice.hpp"
#include "runtime/execute.hpp"
#include "runtime/guard.hpp"
#include "runtime/planner.hpp"

namespace kukri::runtime {
namespace {

using gemm::detail::ListParams;
using gemm::detail::Problem;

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

Geometry lines_of(const AnyConstView& view) {
  return detail::order_of(view) == Order::row_major ? view : view.transposed();
}

/// Whether a ListedProduct can describe it, and it is too small to use the GPU well alone. A deep one is left to
/// kernels that split K.
bool may_share(const Problem& problem, const DeviceInfo& device) {
  constexpr int64_t kSide = 64;
  constexpr int64_t kMaxDepth = 4096;
  const auto& [a, b, d, options, duty] = problem;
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
  ListPlan(const MatmulProblem* problems, const Options& options) : problems_(problems), options_(options) {}

  /// Does all that can fail for a reason other than the device's. `wanted` are checked, and not empty.
  Status make(const std::vector<size_t>& wanted) {
    KUKRI_TRY(open_device(platform_, options_.stream, info_));
    for (const size_t index : wanted) {
      const Problem problem = at(index);
      if (!may_share(problem, info_)) {
        KUKRI_TRY(about_problem(index, add_alone(index)));
        continue;
      }
      const gemm::detail::Spec types = gemm::detail::spec_of(problem, {.backend = gemm::Backend::ampere});
      const auto kind = std::ranges::find(kinds_, types, &Kind::types);
      (kind != kinds_.end() ? *kind : kinds_.emplace_back(Kind{types})).members.push_back(index);
    }
    for (Kind& kind : kinds_) {
      const size_t first = kind.members.front();
      KUKRI_TRY(about_problem(first, kind.members.size() == 1 ? add_alone(first) : choose_kernel(kind)));
    }
    std::erase_if(kinds_, [](const Kind& kind) { return kind.members.size() == 1; });
    return load();
  }

  Status launch() const {
    for (const auto& [index, config] : alone_) {
      KUKRI_TRY(about_problem(index, execute_on(*platform_, info_, at(index), config)));
    }
    for (const Kind& kind : kinds_) {
      for (size_t first = 0; first < kind.members.size(); first += ListParams::kCapacity) {
        KUKRI_TRY(launch(kind, first));
      }
    }
    return {};
  }

 private:
  struct Kind {
    gemm::detail::Spec types;
    std::vector<size_t> members{};
    Instance instance{};
  };

  [[nodiscard]] Problem at(size_t index) const { return problem_of(problems_[index], options_); }

  Status add_alone(size_t index) {
    const Problem problem = at(index);
    gemm::Config config;
    Needs needs;
    KUKRI_TRY(find_config(problem, info_, config));
    KUKRI_TRY(find_needs(problem, config, info_, needs));
    if (options_.workspace.data != nullptr) {
      KUKRI_TRY(kukri::detail::Scratch(platform_->device(), options_).take(needs.workspace_bytes));
    }
    kernels_.insert(kernels_.end(), needs.kernels.begin(), needs.kernels.end());
    alone_.emplace_back(index, config);
    return {};
  }

  /// The planner's choice for a single element on a GPU without wgmma is the portable kernel's smallest tile.
  Status choose_kernel(Kind& kind) {
    const Problem problem = at(kind.members.front());
    Problem least = problem;
    least.d.rows = least.d.cols = 1;
    DeviceInfo older = info_;
    older.capability = std::min(info_.capability, 89);
    gemm::Config config;
    KUKRI_TRY(choose_config(least, older, config));
    config.swap = kind.types.d.order == Order::column_major;
    kind.instance = {gemm::detail::spec_of(problem, config).as_compiled(), gemm::detail::terms_of(problem.options),
                     problem.formula_type(), "", Job::list};
    kernels_.push_back(kind.instance);
    // The longest tiles start first.
    std::ranges::stable_sort(kind.members, std::greater{}, [&](size_t index) { return problems_[index].a.cols; });
    return gemm::detail::check(kind.instance.spec);
  }

  Status load() const {
    for (const Instance& instance : kernels_) {
      const Kernel* kernel = nullptr;
      int resident = 0;
      KUKRI_TRY(find_kernel(*platform_, instance, info_.capability, kernel));
      KUKRI_TRY(platform_->device().resident_clusters(*kernel, resident));
    }
    return {};
  }

  /// As many members from `first` on as one launch takes.
  Status launch(const Kind& kind, size_t first) const {
    ListParams params;
    params.invites_next = options_.max_sms == 0;
    const gemm::Config& config = kind.instance.spec.config;
    for (size_t i = 0; i < ListParams::kCapacity && first + i < kind.members.size(); ++i) {
      const Problem problem = at(kind.members[first + i]);
      const auto& [a, b, d, options, duty] = problem;
      const auto constants = gemm::detail::constants_of(options, problem.formula_type(), problem.depth() == 0);
      params.tiles += gemm::detail::Division(problem, config, info_).tiles;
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
    const Kernel* kernel = nullptr;
    KUKRI_TRY(find_kernel(*platform_, kind.instance, info_.capability, kernel));
    void* arguments[] = {&params};
    const int blocks = options_.max_sms > 0 ? std::min(params.tiles, options_.max_sms) : params.tiles;
    return platform_->device().launch(*kernel, blocks, arguments, options_.stream);
  }

  const MatmulProblem* problems_;
  const Options& options_;
  const Platform* platform_ = nullptr;
  DeviceInfo info_;
  std::vector<Kind> kinds_;
  std::vector<std::pair<size_t, gemm::Config>> alone_;
  std::vector<Instance> kernels_;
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
  ListPlan plan(problems, options);
  KUKRI_TRY(plan.make(wanted));
  return plan.launch();
}

}  // namespace
}  // namespace kukri::runtime

kukri::Status kukri::matmul_list(const MatmulProblem* problems, size_t count, const Options& options) {
  return runtime::guarded([&] { return runtime::run_list(problems, count, options); });
}
