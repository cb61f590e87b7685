// Convolutions keep the promises of every operation.
#include <cmath>

#include <kukri/runtime.hpp>

#include "fixture.hpp"
#include "harness/promises.hpp"

namespace kukri::test {
namespace {

class ConvAdapter {
 public:
  enum class Inputs : uint8_t {
    whole_numbers,
    nans,
    climbing,  ///< Each sum climbs far past what bf16 holds exactly, and falls back to a small odd number.
    cancelling,
  };
  struct Case {
    ConvCall call;
    Inputs inputs;

    friend std::ostream& operator<<(std::ostream& out, const Case& given) { return out << given.call; }
  };

  ConvAdapter(Device& device, const Case& given, uint64_t seed)
      : trial_(device, reseeded(given.call, seed)), problem_(trial_.problem()), inputs_(given.inputs) {
    if (inputs_ == Inputs::cancelling) {
      fill_to_cancel(trial_);
      expected_ = testing::reference_convolution(problem_.pass, trial_.a, trial_.b, trial_.d, problem_.convolution);
      return;
    }
    if (inputs_ == Inputs::climbing) {
      trial_.a.fill([&](int64_t image, int64_t pixel, int64_t channel) {
        const int64_t k = problem_.pass == Pass::weight_gradient ? (image * 160) + pixel : channel;
        return k == 5 ? 128 : k < 160 ? 127 : -127;
      });
      testing::fill_with(trial_.b, 1);
    }
    expected_ = trial_.expected();
    if (inputs_ != Inputs::nans) return;
    testing::fill_with(trial_.a, NAN);
    testing::fill_with(trial_.b, NAN);
  }

  Status run(const Execution& execution) const { return trial_.run(problem_with(execution)); }

  Status prepare(const Execution& execution, bool loads, size_t& bytes) const {
    const conv::detail::Problem p = problem_with(execution);
    if (trial_.call.plan) return prepare_with<runtime::Convolve>(p, *trial_.call.plan, loads, bytes);
    return (loads ? prepare_convolve : convolve_workspace)(p.pass, p.a, p.b, p.d, p.convolution, p.options, bytes);
  }

  Status check() {
    if (inputs_ != Inputs::cancelling) return trial_.check(expected_);
    KUKRI_TRY(testing::check_close(trial_.d, expected_.d));
    if (std::ranges::any_of(testing::detail::elements_of(trial_.d), [](double error) { return error != 0; })) return {};
    return Status::error(StatusCode::device_error, "the data does not show the order of the sums");
  }

  static PromiseCases<Case> cases(bool on_gpu) {
    const Calls empty{
        {.shape = {.images = 0}},
        {.shape = {.channels = 0}},
        {.shape = {.filters = 0}},
        {.shape = {.channels = 0, .convolution = {.stride = 2, .groups = 3}}},
        {.shape = {.filters = 0, .convolution = {.stride = 2, .groups = 3}}},
        {.shape = {.size = {0, 7}}},
        {.shape = {.size = {5, 0}, .convolution = {.padding = 2}}},  // y is all padding.
        {.shape = {.size = {3, 0, 4}, .taps = 1, .convolution = {}}},
        {.shape = {.channels = 0}, .d = Storage::first},
    };

    Calls deep = ConvTest::everywhere({{.shape = {2, 160, 8, 8}}});
    for (ConvCall& call : deep) {
      if (call.pass == Pass::forward) call.shape = {1, 4, 320, 8};
      if (call.pass == Pass::data_gradient) call.shape = {1, 4, 8, 320};
    }
    for (const ConvCall& call : Calls(deep)) {
      if (call.plan == kByTma) deep.emplace_back(call).plan = kByTmaSliced;
    }

    const ConvShape even{.images = on_gpu ? 32 : 4, .size = {7, 9}, .channels = 32, .filters = 32};
    Calls rounding = ConvTest::on_every_route({{.shape = even}});
    for (const runtime::ConvConfig& plan : {kByTmaSliced, kByTmaStreamed})
      rounding.push_back({.shape = even, .plan = plan});

    Calls launching = ConvTest::everywhere({kAwkward});
    if (!tests_everything()) launching.push_back(kAwkward);
    for (const Pass pass : kPasses) {
      launching.push_back({pass, kDeepShape, pass == Pass::data_gradient ? kByTmaStreamed : kByTmaSliced});
    }

    // Between them they have copies, slices, and a data gradient in parts.
    const Calls busy{{.shape = kDeepShape, .plan = kByTmaSliced},
                     {.shape = {.convolution = {.stride = 2, .padding = 1}},
                      .plan = kByTma,
                      .a = Storage::first,
                      .d = Storage::first},
                     {.shape = {.channels = 5}, .plan = kByThreads},
                     {.shape = {.channels = 1, .filters = 1, .convolution = {.groups = 24}}, .plan = kDirect}};

    return {.shapes = with(ConvTest::everywhere(empty)),
            .unread = with(ConvTest::everywhere({{.terms = {.alpha = 0}}}), Inputs::nans),
            .deep_sums = with(deep, Inputs::climbing),
            .rounding = with(ConvTest::in_every_pass(rounding), Inputs::cancelling),
            .launching = with(launching),
            .concurrent = with(ConvTest::in_every_pass(busy))};
  }

  static std::vector<BadCall<ConvAdapter>> bad_calls() {
    using enum StatusCode;
    using P = conv::detail::Problem&;
    std::vector<BadCall<ConvAdapter>> list;
    for (const Case& given : with(ConvTest::in_every_pass({kAwkward}))) {
      const auto add = [&](StatusCode code, const char* text, void (*spoil)(P)) {
        list.push_back({given, code, text, [=](ConvAdapter& made) { spoil(made.problem_); }});
      };
      add(invalid_argument, "the pass is 3", [](P p) { p.pass = Pass{3}; });
      add(invalid_argument, "has 4 spatial dimensions", [](P p) { p.b.dimensions = 4; });
      add(invalid_argument, "they need the same number", [](P p) { p.a.dimensions = 1; });
      add(invalid_argument, "has an extent of -1", [](P p) { p.d.count = -1; });
      add(unsupported, "so split the call", [](P p) { p.a.count = kMaxExtent; });
      add(invalid_argument, "pixels along axis 1: it needs", [](P p) { p.convolution.stride = {2, 1}; });
      add(invalid_argument, "convolution.stride is 0", [](P p) { p.convolution.stride = 0; });
      add(invalid_argument, "convolution.dilation has 3 numbers", [](P p) { p.convolution.dilation = {1, 1, 1}; });
      add(invalid_argument, "convolution.padding is -1", [](P p) { p.convolution.padding = -1; });
      add(invalid_argument, "convolution.padding_after is -2", [](P p) { p.convolution.padding_after = -2; });
      add(invalid_argument, "divide the 35 filters", [](P p) { p.convolution.groups = 2; });
      add(invalid_argument, "has 21 channels: it needs 147", [](P p) { p.convolution.groups = 7; });
      add(invalid_argument, "it needs the", [](P p) { ++p.a.count; });
      add(invalid_argument, "is a null pointer", [](P p) { p.b.data = nullptr; });
      add(invalid_argument, "a multiple of 2", [](P p) { p.a.data = static_cast<const char*>(p.a.data) + 1; });
      add(invalid_argument, "overlaps itself", [](P p) { p.d.stride[0] = 0; });
      add(invalid_argument, "memory of its own", [](P p) { p.a.data = p.d.data; });
      add(unsupported, "the first two the same", [](P p) { p.b.type = DataType::f16; });
      add(unsupported, "must be f16, bf16 or f32", [](P p) { p.d.type = DataType::s8; });
      add(unsupported, "no gated activation", [](P p) { p.options.activation = Activation::swiglu; });
      add(invalid_argument, "needs f32 inputs", [](P p) { p.options.precision = Precision::tf32; });
      add(invalid_argument, "options.c must be", [](P p) { p.options.beta = 1; });
      add(invalid_argument, "bias", [](P p) { p.options.bias = AnyConstView(p.b.data, p.b.type, {1, 2, 2, 1}); });
      if (given.call.pass != Pass::data_gradient) continue;
      add(compile_failed, "nonsense", [](P p) { p.options.epilogue = {"x + nonsense"}; });
    }
    return list;
  }

 private:
  using Calls = ConvTest::Calls;

  /// Each tensor goes through a copy, and a data gradient has several parts.
  static constexpr ConvCall kAwkward{.shape = {2, {7, 8}, 21, 35, 3, {.stride = 2, .padding = 1}},
                                     .a = Storage::first,
                                     .b = Storage::shifted,
                                     .d = Storage::first};

  static std::vector<Case> with(const Calls& calls, Inputs inputs = Inputs::whole_numbers) {
    std::vector<Case> list;
    for (const ConvCall& call : calls) list.push_back({call, inputs});
    return list;
  }
  static ConvCall reseeded(ConvCall call, uint64_t seed) {
    call.seed += seed;
    return call;
  }
  [[nodiscard]] conv::detail::Problem problem_with(const Execution& execution) const {
    conv::detail::Problem problem = problem_;
    problem.options = with_execution(problem.options, execution);
    return problem;
  }

  ConvTrial trial_;
  conv::detail::Problem problem_;
  Inputs inputs_;
  testing::Outputs expected_;
};

TEST_PROMISES(Conv, ConvAdapter);

}  // namespace
}  // namespace kukri::test
