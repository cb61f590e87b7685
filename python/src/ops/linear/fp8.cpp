// The quantising and the products of layers in FP8, with one scale for each matrix. kukri/nn/_fp8/ makes their arrays.
#include <tuple>

#include "python/src/common/keywords.hpp"
#include "python/src/ops/linear/covers.hpp"
#include "runtime/ops/quantization/quantizer.hpp"

namespace kukri::python {
namespace {

using runtime::Matmul;

/// Of a quantised matrix's lines, in bytes. Rows that straddle cache lines would slow TMA down.
constexpr int64_t kPitch = 128;

AnyView view_if_given(const DeviceContext& context, const char* name, nb::handle object) {
  return object.is_none() ? AnyView{} : view_of(context.read(name, object));
}

/// Each matrix has one scale.
void quantize_into(const Torch& torch, nb::handle x, nb::handle activation, nb::handle dy, nb::handle amax,
                   nb::handle values, nb::handle scales, nb::handle transposed, nb::handle transposed_scales,
                   nb::handle fingerprints) {
  Request request{torch};
  DeviceContext context(request, "x", x);
  const runtime::QuantizerProblem problem{{.x = view_of(context.first()),
                                           .values = view_if_given(context, "values", values),
                                           .scales = view_if_given(context, "scales", scales),
                                           .block_rows = Quantize::kAll,
                                           .transposed_values = view_if_given(context, "transposed", transposed),
                                           .transposed_scales = view_if_given(context, "scales", transposed_scales),
                                           .activation = read_choice<Activation>("activation", activation, "none"),
                                           .dy = view_if_given(context, "dy", dy),
                                           .amax = view_if_given(context, "amax", amax)},
                                          {.stream = context.stream()},
                                          view_if_given(context, "fingerprints", fingerprints)};
  check(context.run([&] { return runtime::run<runtime::Quantizer>(problem); }));
}

class Fp8Product {
 public:
  /// The tokens are the rows of `a` and `d`, or with `sums_tokens` the columns of `a` and `b`.
  Fp8Product(const Torch& torch, nb::object load, int64_t fewest_tokens, bool sums_tokens, bool fast_sums)
      : torch_(torch), covers_(std::move(load), fewest_tokens), sums_tokens_(sums_tokens), fast_sums_(fast_sums) {}

  /// d gets a times the transpose of b, or if it `adds` is raised by that. `offsets` are the ends of groups of tokens.
  void run(nb::handle a, nb::handle scale_a, nb::handle b, nb::handle scale_b, nb::handle d, bool adds, nb::handle bias,
           nb::handle amax, nb::handle offsets) {
    Request request{torch_};
    DeviceContext context(request, "d", d);
    Matmul::Problem problem{view_if_given(context, "a", a),
                            view_if_given(context, "b", b).transposed(),
                            view_of(context.first()),
                            {.precision = fast_sums_ ? Precision::fast_sums : Precision::full}};
    Options& options = problem.options;
    options.scale_a = {view_if_given(context, "scale_a", scale_a)};
    options.scale_b = {view_if_given(context, "scale_b", scale_b)};
    options.bias = view_if_given(context, "bias", bias);
    options.amax = static_cast<float*>(view_if_given(context, "amax", amax).data);
    if (adds) {
      options.beta = 1;
      options.c = problem.d;
    }
    if (!offsets.is_none()) {
      options.groups = {.kind = sums_tokens_ ? Grouping::depth : Grouping::rows,
                        .sizes = static_cast<const int32_t*>(context.read("offsets", offsets).data),
                        .zero_unused = !sums_tokens_};
    }
    const Signature signature{context.first().device,
                              {problem.a.type, problem.b.type, problem.d.type, options.bias.type},
                              {sums_tokens_ ? problem.a.rows : problem.a.cols, problem.b.cols, problem.d.row_stride,
                               problem.b.batch_count, problem.d.batch_count},
                              {adds, !bias.is_none(), !amax.is_none(), !offsets.is_none()}};
    covers_.run(context, d, signature, problem, sums_tokens_ ? problem.a.cols : problem.a.rows,
                [&](int64_t tokens) { return sample(problem, tokens); });
  }

 private:
  using Signature = std::tuple<int, std::array<DataType, 4>, std::array<int64_t, 5>, std::array<bool, 4>>;

  /// The planner reads no array, so those that keep their extents may stay.
  [[nodiscard]] Matmul::Problem sample(Matmul::Problem problem, int64_t tokens) const {
    problem.a.data = problem.b.data = problem.d.data = nullptr;
    if (sums_tokens_) {
      problem.a.cols = problem.b.rows = tokens;
      problem.a.row_stride = problem.b.col_stride = round_up(tokens, kPitch);
    } else {
      problem.a.rows = problem.d.rows = tokens;
    }
    if (problem.options.c.present()) problem.options.c = problem.d;
    return runtime::with_placeholders(problem);
  }

  const Torch& torch_;
  Covers<Signature> covers_;
  bool sums_tokens_;
  bool fast_sums_;
};

const Registration kFp8([](nb::module_& module) {
  using namespace nb::literals;
  module.attr("FP8_PITCH") = kPitch;
  module.def("fingerprint_words", &runtime::fingerprint_words);
  module.def("quantize_into", &quantize_into, "torch"_a, "x"_a, "activation"_a.none(), "dy"_a.none(), "amax"_a.none(),
             "values"_a, "scales"_a, "transposed"_a.none(), "transposed_scales"_a.none(), "fingerprints"_a.none());
  nb::class_<Fp8Product>(module, "Fp8Product")
      .def(nb::init<const Torch&, nb::object, int64_t, bool, bool>(), "torch"_a, "load"_a, "fewest_tokens"_a,
           "sums_tokens"_a, "fast_sums"_a, nb::keep_alive<1, 2>())
      .def("run", &Fp8Product::run, "a"_a, "scale_a"_a, "b"_a, "scale_b"_a, "d"_a, "adds"_a = false,
           "bias"_a = nb::none(), "amax"_a = nb::none(), "offsets"_a = nb::none());
});

}  // namespace
}  // namespace kukri::python
