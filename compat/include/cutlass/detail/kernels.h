// From a Product to the best of kukri's kernels that the program holds for the GPU.
//
// Host code cannot tell a build for sm_90 from one for sm_90a, and PTX for an older GPU runs on a newer one. So each
// kernel that the build might have is tried in turn. One that it lacks is refused before anything is launched.
#pragma once

#include <cutlass/detail/by_runtime.h>
#include <cutlass/detail/plain_product.h>

#include <kukri/copies/repack.hpp>
#include <kukri/gemm.hpp>
#include <kukri/testing/for_each.hpp>

namespace cutlass::detail {

/// Whether the program is being built for a compute capability in this range. The emulator can be any GPU.
constexpr bool builds_for(int low, int high) {
#ifdef __CUDA_ARCH_LIST__
  for (const int architecture : {__CUDA_ARCH_LIST__}) {
#else
  for (const int architecture : {750, 800, 900}) {
#endif
    if (architecture >= 10 * low && architecture <= 10 * high) return true;
  }
  return false;
}

/// To kukri's kernels a tfloat32_t is a float.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, tfloat32_t>, float, Native<T>>;

template <class T>
auto erased(const Matrices<T>& matrices) {
  using Void = std::conditional_t<std::is_const_v<T>, const void, void>;
  kukri::ErasedView<Void> view(matrices.data, kukri::kDataTypeOf<Stored<std::remove_const_t<T>>>, matrices.geometry);
  view.pointers = reinterpret_cast<Void* const*>(matrices.pointers);
  return view;
}

/// kukri's functor. If it `adds`, its one operand is C, or under a beta of 0 a stand-in whose values it ignores.
template <class Arithmetic, class Output, FloatRoundStyle round, bool adds>
struct Functor {
  Scalars<Arithmetic> scalars;
  /// The bits of C that count: all or none. A test of beta would become a branch around each load, and spill registers.
  std::int32_t mask = -1;

  template <class Sum, class Where>
  CUTLASS_DEVICE auto operator()(Sum sum, [[maybe_unused]] const Where& at) const {
    if constexpr (adds) {
      const auto c = at.operands.first;
      return result(scalars.values(sum, kukri::from_bits<std::remove_const_t<decltype(c)>>(kukri::to_bits(c) & mask)));
    } else {
      return result(scalars.values(sum));
    }
  }

 private:
  /// The kernel rounds to nearest by itself, two values at a time.
  template <class T>
  static CUTLASS_DEVICE auto result(T value) {
    if constexpr (round == FloatRoundStyle::round_to_nearest) {
      return kukri::detail::widened(native(value));
    } else {
      return kukri::detail::widened(native(convert<Output, round>(value)));
    }
  }
};

}  // namespace cutlass::detail

template <class Arithmetic, class Output, kukri::FloatRoundStyle round, bool adds>
inline constexpr bool kukri::epilogue::detail::kHarmless<cutlass::detail::Functor<Arithmetic, Output, round, adds>> =
    true;

namespace cutlass::detail {

CUTLASS_DEVICE void warn_of_target() {
#if defined(__CUDA_ARCH__) && !defined(KUKRI_RUNTIME_LINKED)
  kukri::arch::detail::warn_unless_sm_90a();
#endif
}

/// Runs one of kukri's kernels, once it has read any scalars that are in device memory.
///
/// An `understudy` is launched only where the Hopper kernel is missing. Leaving it out of code for sm_90a halves the
/// time to compile.
template <class Kernel, bool understudy = false>
struct Prefaced {
  static constexpr kukri::arch::Launch kLaunch = Kernel::kLaunch;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  static constexpr bool kLeftOut = understudy;
#else
  static constexpr bool kLeftOut = false;
#endif

  template <class Params, class F, class Bindings>
  static CUTLASS_DEVICE void run(const Params& params, const F& given, const Bindings& bindings) {
    if constexpr (kLeftOut) {
      kukri::arch::trap();
    } else {
      if constexpr (understudy) warn_of_target();
      if (given.scalars.on_device()) kukri::arch::griddepcontrol_wait();  // The kernel ahead may write them.
      const auto values = given.scalars.resolved();
      const F functor{{values}, values.adds_c() ? given.mask : 0};
      Kernel::run(params, functor, bindings);
    }
  }
};

/// All that a device GEMM's kernels depend on, besides its types.
struct Traits {
  kukri::Order a;
  kukri::Order b;
  kukri::Order d;
  kukri::Precision precision;
  FloatRoundStyle round;
  bool splits;  ///< A call may ask for slices of K.
};

template <class A, class B, class C, class Arithmetic, Traits traits>
class Kernels {
  using Backend = kukri::gemm::Backend;
  using Config = kukri::gemm::Config;
  using DataType = kukri::DataType;
  using Role = kukri::epilogue::Role;
  using Spec = kukri::gemm::detail::Spec;

 public:
  using Product = detail::Product<A, B, C, Arithmetic>;

  static kukri::Status run(const Product& product, bool split, cudaStream_t stream) {
    Call call{product, {erased(product.a), erased(product.b), erased(product.d), {.stream = stream}}, {}};
    KUKRI_TRY(check(call));
    if (call.problem.empty()) return {};
    KUKRI_TRY(kukri::default_device().describe_for(stream, call.device));

    if constexpr (kHasHopper) {
      kukri::Status status = run_on_hopper(call, split);
      if (status.code() != kukri::StatusCode::wrong_target) return status;
    }
    const int capability = call.device.capability;
    const bool suits_hopper = !kOnCores && kInput != DataType::f64 && capability == 90;
    if (suits_hopper && by_runtime(call)) return {};
    if constexpr (kHasAmpere) {
      kukri::Status status = run_on_ampere(call);
      if (status.code() != kukri::StatusCode::wrong_target) return status;
    }
    if (kOnCores || capability < 80 || (kukri::is_fp8(kInput) && capability != 90)) return run_on_any_gpu(call);
    if (!suits_hopper && by_runtime(call)) return {};
    // What is left would be up to a thousand times slower than this GPU's tensor cores.
    return kukri::Status::error(kukri::StatusCode::wrong_target,
                                "this program holds no tensor-core code for this GPU: compile it with -arch=sm_%d%s, "
                                "or link kukri::runtime",
                                capability, capability == 90 ? "a" : "");
  }

 private:
  static constexpr DataType kInput = kukri::kDataTypeOf<Stored<A>>;
  static constexpr DataType kOutput = kukri::kDataTypeOf<Stored<C>>;
  static constexpr int kInputBytes = kukri::size_of(kInput);
  static constexpr bool kOnCores = traits.precision == kukri::Precision::f16_sums ||
                                   (kInput == DataType::f32 && traits.precision == kukri::Precision::full);
  static constexpr bool kHasHopper = !kOnCores && kInput != DataType::f64 && builds_for(90, 90);
  static constexpr bool kHasAmpere = !kOnCores && !kukri::is_fp8(kInput) && builds_for(80, 999);

  struct Call {
    const Product& product;
    kukri::gemm::detail::Problem problem;
    kukri::DeviceInfo device;
  };

  static kukri::Status check(const Call& call) {
    kukri::gemm::detail::Problem with_c = call.problem;
    with_c.options.beta = call.product.reads_c() ? 1 : 0;
    with_c.options.c = erased(call.product.c);
    return kukri::gemm::detail::check(with_c);
  }

  static bool by_runtime(const Call& call) {
    const auto& [a, b, d, options, mode] = call.problem;
    return run_by_runtime<C, traits.round>(
        a, b, d, call.product.scalars,
        {.c = erased(call.product.c), .precision = traits.precision, .stream = options.stream});
  }

  static constexpr Spec with_wide_sums(Spec spec) {
    spec.wide_sums = true;
    return spec;
  }

  static constexpr Spec spec_of(Config config, bool adds = true) {
    config.swap = traits.d == kukri::Order::column_major;  // The kernels store rows best.
    if (config.backend != Backend::cuda_cores) config.precision = traits.precision;
    const kukri::epilogue::Declared c{Role::per_element, kOutput, traits.d};
    return as_read(
        Spec{.config = config,
             .a = {kInput, traits.a},
             .b = {kukri::kDataTypeOf<Stored<B>>, traits.b},
             .d = {kOutput, traits.d},
             .operands = adds ? kukri::epilogue::detail::OperandList::of(c) : kukri::epilogue::detail::OperandList{}});
  }

  /// The planner's choice for large problems, if the type leaves it enough registers and stages.
  static constexpr Spec wide_spec(bool adds) {
    const Spec widest = spec_of({.tile = {128, 256, 128 / kInputBytes}, .cluster = {2, 1}}, adds);
    if (is_possible(widest)) return widest;
    return spec_of({.tile = {128, 128, 128 / kInputBytes}, .cluster = {1, 2}}, adds);
  }
  static constexpr Spec narrow_spec(bool adds) {
    return spec_of({.tile = {64, 128, 128 / kInputBytes}, .schedule = kukri::gemm::Schedule::pingpong}, adds);
  }

  /// It fits the shared memory of every GPU from sm_80 on.
  static constexpr Config ampere_config() {
    const int side = kInput == DataType::f64 ? 64 : 128;
    return {.tile = {side, side, 128 / kInputBytes}, .backend = Backend::ampere};
  }

  /// The waves of tiles, times the sums in a tile.
  static double cost_of(const Call& call, const Config& config) {
    const kukri::gemm::detail::Decomposition decomposition(call.problem, config, call.device);
    return 1.0 * kukri::ceil_div(decomposition.tiles, decomposition.wave) * config.tile.m * config.tile.n;
  }

  static kukri::Status run_on_hopper(const Call& call, bool split) {
    static constexpr Spec kWide[] = {wide_spec(false), wide_spec(true)};
    static constexpr Spec kNarrow[] = {narrow_spec(false), narrow_spec(true)};
    if constexpr (kukri::is_int8(kInput)) {
      constexpr Spec kDeep = with_wide_sums(spec_of({.tile = {128, 64, 128}}));
      if (call.problem.needs_wide_sums()) return launch<kDeep>(call, split);
    }
    // The narrow tile loads so much more for each product that it waits for L2.
    constexpr double kNarrowRate = 0.55;
    const bool adds = call.product.reads_c();
    KUKRI_TRY(kukri::gemm::detail::check_decomposition(call.problem, kNarrow[adds].config, call.device));
    if (cost_of(call, kNarrow[adds].config) < kNarrowRate * cost_of(call, kWide[adds].config)) {
      return adds ? launch<kNarrow[1]>(call, split) : launch<kNarrow[0]>(call, split);
    }
    return adds ? launch<kWide[1]>(call, split) : launch<kWide[0]>(call, split);
  }

  static kukri::Status run_on_ampere(const Call& call) {
    if constexpr (kukri::is_int8(kInput)) {
      constexpr Spec kDeep = with_wide_sums(spec_of({.tile = {64, 64, 128}, .backend = Backend::ampere}));
      if (call.problem.needs_wide_sums()) return launch<kDeep>(call);
    }
    return launch<spec_of(ampere_config())>(call);
  }

  /// The wide tile has no register to spare, so it serves only D = alpha * A * B, by kukri's own formula.
  static kukri::Status run_on_cuda_cores(const Call& call) {
    if constexpr (kOnCores && std::is_same_v<Arithmetic, Coefficients<float, false>> &&
                  traits.round == FloatRoundStyle::round_to_nearest) {
      static constexpr Config kWide = spec_of({.tile = {128, 128, 8}, .backend = Backend::cuda_cores}).config;
      const kukri::AnyView& d = call.problem.d;
      // An SM holds two of its blocks.
      const bool fills_gpu = 1.0 * d.rows * d.cols * d.batch_count >= 2.0 * 128 * 128 * call.device.sm_count &&
                             kukri::lesser(d.rows, d.cols) > 64;
      if (fills_gpu && !call.product.reads_c() && !call.product.scalars.on_device()) {
        kukri::gemm::detail::Problem scaled = call.problem;
        scaled.options.alpha = call.product.scalars.values.alpha;
        return kukri::gemm::detail::run_formula<kWide, kukri::epilogue::Terms{}, kukri::View<float, traits.a>,
                                                kukri::View<float, traits.b>, kukri::View<Stored<C>, traits.d>>(scaled);
      }
    }
    return launch<spec_of({.tile = {64, 128, 8}, .backend = Backend::cuda_cores})>(call);
  }

  static kukri::Status run_on_any_gpu(const Call& call) {
    if constexpr (traits.precision == kukri::Precision::f16_sums) {
      return launch<spec_of({.tile = {128, 128, 32}, .backend = Backend::half2})>(call);
    } else if constexpr (kInput == DataType::f32 && (kOnCores || builds_for(0, 79))) {
      return run_on_cuda_cores(call);
    } else if constexpr (kInput == DataType::f16 && builds_for(0, 79)) {
      return launch<spec_of({.tile = {128, 128, 32}, .backend = Backend::volta})>(call);
    } else if constexpr (kHasAmpere && !builds_for(0, 79)) {
      return kukri::Status::error(kukri::StatusCode::wrong_target, "this program holds no code for an sm_%d GPU",
                                  call.device.capability);
    } else {
      const PlainProduct<Product, kukri::ElementOf<kukri::sum_type(kInput)>, traits.round> plain{call.product};
      return kukri::testing::for_each_index(plain.patches(), plain, call.problem.options.stream);
    }
  }

  /// As many as fill the GPU's last wave, with a few steps of K each.
  static int count_slices(const Call& call, const Config& config) {
    const kukri::gemm::detail::Decomposition whole(call.problem, config, call.device);
    const int left = kukri::greater(whole.tiles % whole.wave, 1);
    return kukri::greater(kukri::lesser(kukri::lesser(whole.wave / left, whole.steps / 4), 256), 1);
  }

  /// What kukri::gemm::run does, but as kukri::matmul it also takes arrays of pointers, copies what TMA cannot reach,
  /// and chooses the slices at run time.
  template <Spec compiled>
  static kukri::Status launch(const Call& call, [[maybe_unused]] bool split = false) {
    namespace from = kukri::gemm::detail;
    using F = Functor<Arithmetic, C, traits.round, compiled.operands.count != 0>;
    using Bindings = kukri::epilogue::detail::Bindings<compiled.binding_count()>;
    static_assert(from::assert_rules<compiled>());
    Spec spec = compiled;
    constexpr bool kHopper = compiled.config.backend == Backend::hopper;
    using Kernel = Prefaced<from::KernelFor<compiled, F>, kHasHopper && !kHopper>;
    from::Kernels kernels{&kukri::kernel_of<Kernel, from::Params, F, Bindings>()};
    if constexpr (kHopper) {
      kernels.repack = &kukri::kernel_of<std::conditional_t<sizeof(F) != 0, kukri::copies::detail::Repack, F>,
                                         kukri::copies::detail::RepackParams>();
      if constexpr (compiled.a.order != traits.a || compiled.b.order != traits.b) {
        kernels.relayout = &kukri::kernel_of<std::conditional_t<sizeof(F) != 0, kukri::copies::detail::Relayout, F>,
                                             kukri::copies::detail::RelayoutParams>();
      }
      if constexpr (traits.splits) {
        using Sum = Prefaced<from::SplitKReduce<from::split_k_reduce_spec(compiled), F>>;
        kernels.split_k_reduce = &kukri::kernel_of<Sum, from::SplitKReduceParams, F, Bindings>();
        if (split) spec.config.slices = count_slices(call, spec.config);
      }
    }
    const F functor{call.product.scalars};
    from::BoundOperands operands;
    if (spec.operands.count != 0) {
      operands.add("C", spec.operands[0],
                   call.product.reads_c() ? erased(call.product.c) : from::unread(kOutput, call.problem.d));
    }
    KUKRI_TRY(from::check_decomposition(call.problem, spec.config, call.device));
    const from::LaunchPlan plan(call.problem, spec, call.device, true);
    KUKRI_TRY(plan.repacking.check());
    kukri::detail::Scratch scratch(kukri::default_device(), call.problem.options.workspace,
                                   call.problem.options.stream);
    KUKRI_TRY(scratch.take(plan.workspace_bytes()));
    return plan.launch(kukri::default_device(), kernels, &functor, scratch.data(), operands);
  }
};

}  // namespace cutlass::detail
