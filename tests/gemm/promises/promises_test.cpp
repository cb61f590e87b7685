// Products keep the promises of every operation.
#include <kukri/runtime.hpp>

#include "harness/promises.hpp"
#include "promise.hpp"

namespace kukri::test {
namespace {

class MatmulAdapter {
 public:
  enum class Inputs : uint8_t {
    whole_numbers,
    climbing,    ///< Column j climbs to 8192 + j, which neither f16 nor bf16 holds, and falls back to j.
    cancelling,  ///< This and the last take only the size from the call.
  };
  struct Case {
    PlainCall call;
    std::optional<gemm::Config> config{};  ///< Without one it goes through kukri::matmul.
    Inputs inputs = Inputs::whole_numbers;

    [[nodiscard]] int fewest_sms() const { return config ? config->cluster.k : 1; }
    [[nodiscard]] bool needs_workspace() const { return config != kPredicated; }
    friend std::ostream& operator<<(std::ostream& out, const Case& given) {
      return out << given.call << (given.config ? runtime::initializer(*given.config) : "planned");
    }
  };

  MatmulAdapter(Device& device, Case given, uint64_t seed) : config_(given.config), inputs_(given.inputs) {
    if (inputs_ == Inputs::whole_numbers) {
      given.call.seed += seed;
      problem_ = scene_.emplace(device, given.call).problem();
      return;
    }
    GemmCase& test = matrices_.emplace(device, kUsual, given.call.size);
    if (inputs_ == Inputs::cancelling) {
      fill_to_cancel(test);
    } else {
      test.a.fill([](int64_t, int64_t, int64_t) { return 1; });
      test.b.fill([](int64_t k, int64_t col, int64_t) { return k < col ? 9 : k < 1024 ? 8 : -8; });
    }
    reference_ = testing::reference_product(test.a, test.b, test.d);
    problem_ = test.problem();
  }

  Status run(const Execution& execution) const {
    const gemm::detail::Problem p = problem_with(execution);
    return config_ ? runtime::run<runtime::Matmul>(p, *config_) : matmul(p.a, p.b, p.d, p.options);
  }

  Status prepare(const Execution& execution, bool loads, size_t& bytes) const {
    const gemm::detail::Problem p = problem_with(execution);
    if (config_) return prepare_with<runtime::Matmul>(p, *config_, loads, bytes);
    return loads ? prepare_matmul(p.a, p.b, p.d, p.options, p.d.rows, bytes)
                 : matmul_workspace(p.a, p.b, p.d, p.options, bytes);
  }

  Status check() {
    if (scene_) return scene_->check();
    auto& [a, b, d] = *matrices_;
    KUKRI_TRY(inputs_ == Inputs::cancelling ? testing::check_close(d, reference_)
                                            : testing::check_exact(d, reference_));
    KUKRI_TRY(a.check_unchanged());
    return b.check_unchanged();
  }

  static PromiseCases<Case> cases(bool on_gpu) {
    PromiseCases<Case> all{.shapes = shapes(on_gpu), .unread = unread(), .sm_limits = {1, 2, 3, 4, 7, 1000000}};
    on_every_route(all.deep_sums, {{8, 40, 2048}}, Inputs::climbing);

    for (const gemm::Config& config : kSplits)
      all.rounding.push_back({{deep_and_even(on_gpu)}, config, Inputs::cancelling});
    if (on_gpu) all.rounding.push_back({{deep_and_even(on_gpu)}, {}, Inputs::cancelling});

    // The planner must copy the first one's A, and needs no kernel for C.
    all.launching = {{{.size = {5, 24, 2051}, .a = {.step = 2}}},
                     {{kDeep}, kSliced},
                     {{kDeep}, kStreamed},
                     {kRepacked, kSliced},
                     {kRepacked, kStreamed}};
    PlainCall several_waves = kRepacked;
    several_waves.size = {130, 140, 523};
    on_every_route(all.launching, several_waves);

    on_every_route(all.concurrent, {.size = kDeep, .a = {.offset = 1}});
    if (!on_gpu) return all;
    for (const int offset : {0, 1}) {
      on_every_route(all.concurrent,
                     {.size = {128, 128, 256, 4}, .a = {.offset = offset}, .c = Placement{}, .beta = 1});
      PlainCall cube = packed_call({256, 256, 256}, DataType::f16);
      cube.a.offset = offset;
      all.concurrent.push_back({cube});
    }
    return all;
  }

  static std::vector<BadCall<MatmulAdapter>> bad_calls() {
    using enum StatusCode;
    using P = gemm::detail::Problem&;
    std::vector<BadCall<MatmulAdapter>> list;
    const auto add = [&](StatusCode code, const char* text, void (*spoil)(P)) {
      list.push_back({{kRepacked}, code, text, [=](MatmulAdapter& made) { spoil(made.problem_); }});
    };
    add(invalid_argument, "B is 522 x 75", [](P p) { --p.b.rows; });
    add(invalid_argument, "from 0 to 2147483647", [](P p) { p.a.rows = p.d.rows = kMaxExtent + 1; });
    add(invalid_argument, "B is a null pointer", [](P p) { p.b.data = nullptr; });
    add(invalid_argument, "D overlaps itself", [](P p) { p.d.row_stride = 0; });
    add(invalid_argument, "overlaps D", [](P p) { p.a.data = p.d.data; });
    add(invalid_argument, "options.c must be 37 x 75", [](P p) { p.options.c = {}; });
    add(invalid_argument, "array of pointers", [](P p) { p.a.pointers = static_cast<const void* const*>(p.a.data); });
    add(unsupported, "found A bf16, B f16", [](P p) { p.b.type = DataType::f16; });
    add(invalid_argument, "it must be real", [](P p) { p.options.c.type = DataType::c64; });
    add(invalid_argument, "needs f16 inputs", [](P p) { p.options.precision = Precision::f16_sums; });
    add(out_of_memory, "copies of the operands would take", [](P p) {
      p.options.batch_invariant = true;  // Or the planner would turn to a kernel that needs no copies.
      p.a = {p.a.data, p.a.type, {37, kMaxExtent, 0, 0, 9, 1}};
      p.b = {p.b.data, p.b.type, {kMaxExtent, 75, 0, 0}};
      p.d = p.d.batched(9, 1 << 20);
      p.options.beta = 0;
    });
    return list;
  }

 private:
  static void on_every_route(std::vector<Case>& list, const PlainCall& call, Inputs inputs = Inputs::whole_numbers) {
    for (const gemm::Config& config : kRoutes) list.push_back({call, config, inputs});
  }

  /// Packed odd sizes in every order, misaligned pointers, an empty sum, and no D at all.
  static std::vector<Case> shapes(bool on_gpu) {
    std::vector<Case> list;
    const auto add = [&](Size size, DataType type) -> PlainCall& {
      return list.emplace_back(Case{packed_call(size, type)}).call;
    };
    for (const Size size : {Size{2, 4, 3}, Size{1, 105, 107}}) {
      for (int orders = 0; orders < 4; ++orders) {
        PlainCall& call = add(size, DataType::f16);
        call.a.order = orders % 2 == 0 ? Order::row_major : Order::column_major;
        call.b.order = orders / 2 == 0 ? Order::row_major : Order::column_major;
      }
    }
    PlainCall& shifted = add({64, 64, 64}, DataType::f16);
    shifted.a.offset = shifted.b.offset = 1;

    const Size no_depth{1, on_gpu ? 43200 : 432, 0, 10};
    for (const Size size : {no_depth, Size{0, 8, 8}, Size{8, 0, 8}, Size{8, 8, 8, 0}}) add(size, DataType::f32);
    PlainCall& only_c = add(no_depth, DataType::f32);
    only_c.c = only_c.d;
    only_c.beta = 2;
    return list;
  }

  /// A Scene fills an operand whose coefficient is 0 with NaNs and infinities.
  static std::vector<Case> unread() {
    std::vector<Case> list;
    for (const bool in_place : {true, false}) {
      for (const DataType type : {DataType::f16, DataType::bf16, DataType::f32}) {
        PlainCall& call = list.emplace_back(Case{packed_call({65, 67, 64}, type)}).call;
        call.alpha = 0.5;
        if (!in_place) call.c = call.d;
      }
    }
    const Placement listed{.batching = Batching::pointers};
    on_every_route(list, {.size = kDeep, .alpha = 0});
    on_every_route(list, {.size = kDeep, .a = {.offset = 1}, .alpha = 0, .beta = 2});
    on_every_route(list, {.size = {37, 75, 0, 3}, .d = listed});
    on_every_route(list, {.size = {37, 75, 9, 3}, .a = listed, .d = listed, .alpha = 0, .beta = 2});
    return list;
  }

  [[nodiscard]] gemm::detail::Problem problem_with(const Execution& execution) const {
    gemm::detail::Problem problem = problem_;
    problem.options = with_execution(problem.options, execution);
    return problem;
  }

  std::optional<gemm::Config> config_;
  Inputs inputs_;
  std::optional<Scene> scene_;
  std::optional<GemmCase> matrices_;
  testing::Reference reference_;
  gemm::detail::Problem problem_;
};

TEST_PROMISES(Matmul, MatmulAdapter);

}  // namespace
}  // namespace kukri::test
