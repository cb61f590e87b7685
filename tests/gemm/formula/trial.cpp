#include "trial.hpp"

#include <cmath>

#include <kukri/runtime.hpp>

#include "runtime/ops/gemm/matmul.hpp"

namespace kukri::test {
namespace {

using testing::Matrix;

constexpr int kBlock = 128;

void fill_small(Matrix& matrix, int most, uint64_t seed) {
  testing::fill_integers(matrix, matrix.layout().type == DataType::u8 ? 0 : -most, most, seed);
}

Status about(const std::string& name, const Status& status) {
  return status.ok() ? Status{} : Status::error(status.code(), "in %s: %s", name.c_str(), status.message());
}

}  // namespace

std::vector<Place*> Call::inputs() {
  std::vector<Place*> places{&a, &b};
  if (c) places.push_back(&*c);
  for (Term* term : {&scale_a, &scale_b, &bias}) {
    if (term->per != Per::nothing) places.push_back(&term->place);
  }
  return places;
}

std::ostream& operator<<(std::ostream& out, const Call& call) {
  out << call.name << ", " << call.size << ", " << (call.config ? runtime::initializer(*call.config) : "planned");
  for (const Place& place : {call.a, call.b, call.d}) {
    out << ", " << name_of(place.type) << (place.order == Order::row_major ? ":row" : ":column") << " gap " << place.gap
        << " offset " << place.offset;
  }
  return out;
}

Trial::Trial(Device& device, Call stated, uint64_t seed) : call(std::move(stated)), device_(&device), seed_(seed) {
  const auto [m, n, k, batches] = call.size;
  const int width = is_gated(call.activation) ? 2 * n : n;
  // Only integer sums are exact over the whole range, which is where s8 and u8 differ.
  const int most = call.d.type == DataType::s32 ? 255 : 2;
  fill_small(add("A", call.a, m, k), most, ++seed_);
  fill_small(add("B", call.b, k, width), most, ++seed_);
  Matrix& d = add("D", call.d, m, n);

  options.alpha = add_scalar("alpha", call.alpha);
  options.scale_a = add_scale("scale_a", call.scale_a, true);
  options.scale_b = add_scale("scale_b", call.scale_b, false);
  options.beta = add_scalar("beta", call.beta);
  if (call.c) {
    options.c = add_addend("c", {Per::element, *call.c}, width);
  } else if (!options.beta.is(0)) {
    fill_small(d, 7, ++seed_);
    options.c = d.view();
  }
  options.bias = add_addend("bias", call.bias, width);
  if (call.pre_activation) options.pre_activation = add("pre_activation", *call.pre_activation, m, width).view();
  if (call.bias_gradient) options.bias_gradient = add("bias_gradient", *call.bias_gradient, 1, width).view();
  options.activation = call.activation;
  options.clamp = call.clamp;
  if (call.epilogue != nullptr) {
    options.epilogue.text = call.epilogue->text;
    NamedOperand* operand = options.epilogue.operands;
    for (const auto& [name, term] : call.epilogue->operands) *operand++ = {name, add_addend(name, term, n)};
  }
  if (call.amax) {
    add_scalar("amax", {0, DataType::f32});
    options.amax = static_cast<float*>(view("amax").data);
  }
  options.scale_d = add_scalar("scale_d", call.scale_d);
  options.precision = call.precision;
}

Matrix& Trial::add(const std::string& name, const Place& place, int rows, int cols) {
  testing::MatrixLayout layout =
      padded({place.type, place.order}, rows, cols, place.shared ? 1 : call.size.batches, place.gap);
  layout.offset = place.offset;
  layout.conjugate = place.conjugate;
  return matrices_.try_emplace(name, *device_, layout).first->second;
}

AnyView Trial::add_addend(const std::string& name, const Term& term, int cols) {
  if (term.per == Per::nothing) return {};
  const auto spans = [&](Per per) { return term.per == per || term.per == Per::element; };
  fill_small(add(name, term.place, spans(Per::row) ? call.size.m : 1, spans(Per::column) ? cols : 1), 7, ++seed_);
  return view(name);
}

Scale Trial::add_scale(const std::string& name, const Term& term, bool of_a) {
  if (term.per == Per::nothing) return {};
  const bool in_blocks = term.per == Per::strip || term.per == Per::block;
  const int across = term.per == Per::block ? kBlock : 1;
  const auto lines = static_cast<int>(of_a ? view("A").rows : view("B").cols);
  const int count = term.per == Per::tensor ? 1 : ceil_div(lines, across);
  const int steps = in_blocks ? ceil_div(call.size.k, kBlock) : 1;
  Matrix& scale = add(name, term.place, of_a ? count : steps, of_a ? steps : count);
  std::mt19937_64 engine(++seed_);
  scale.fill([&](int64_t, int64_t, int64_t) { return static_cast<double>(1 + (engine() % 7)) / 4; });
  if (!in_blocks) return {scale.view()};
  return {scale.view(), of_a ? across : kBlock, of_a ? kBlock : across};
}

Scalar Trial::add_scalar(const std::string& name, const Coefficient& coefficient) {
  if (!coefficient.on_device) return {coefficient.value.real(), coefficient.value.imag()};
  Matrix& scalar = add(name, {.type = *coefficient.on_device, .offset = 1, .shared = true}, 1, 1);
  scalar.fill([&](int64_t, int64_t, int64_t) { return coefficient.value; });
  return {scalar.view().data, *coefficient.on_device};
}

const Matrix* Trial::find(const std::string& name) const {
  const auto found = matrices_.find(name);
  return found == matrices_.end() ? nullptr : &found->second;
}

AnyView Trial::view(const std::string& name) const { return matrices_.at(name).view(); }

testing::Number Trial::value(const std::string& name, const Coefficient& coefficient) const {
  return coefficient.on_device ? matrices_.at(name).get_complex(0, 0) : coefficient.value;
}

void Trial::use_normal_data() {
  testing::fill_normal((*this)["A"], ++seed_);
  testing::fill_normal((*this)["B"], ++seed_);
  exact_sums_ = false;
}

Status Trial::needs(const DeviceInfo& info, runtime::Requirements& found) const {
  return runtime::find_requirements<runtime::Matmul>(problem(), call.config.value(), info, found);
}

Status Trial::run() const {
  return call.config ? runtime::run<runtime::Matmul>(problem(), *call.config)
                     : matmul(view("A"), view("B"), view("D"), options);
}

testing::Outputs Trial::expected() const {
  testing::Formula formula{.alpha = value("alpha", call.alpha),
                           .scale_a = {find("scale_a"), options.scale_a.block_rows, options.scale_a.block_cols},
                           .scale_b = {find("scale_b"), options.scale_b.block_rows, options.scale_b.block_cols},
                           .beta = value("beta", call.beta),
                           .c = find(call.c ? "c" : "D"),
                           .bias = find("bias"),
                           .activation = call.activation,
                           .clamp = call.clamp,
                           .scale_d = value("scale_d", call.scale_d),
                           .precision = call.precision,
                           .exact_sums = exact_sums_};
  if (call.epilogue != nullptr) {
    formula.finish = [this](double x, int64_t row, int64_t col, int64_t batch) {
      std::vector<double> values;
      for (const auto& [name, term] : call.epilogue->operands) {
        values.push_back(testing::detail::broadcast(*find(name), row, col, batch).real());
      }
      for (const int64_t index : {row, col, batch}) values.push_back(static_cast<double>(index));
      return call.epilogue->on_host(x, values);
    };
  }
  testing::Outputs outputs = testing::reference_outputs(*find("A"), *find("B"), *find("D"), formula);
  if (call.amax && !std::isnan(outputs.amax.value)) {
    outputs.amax.value = std::max(find("amax")->get(0, 0), outputs.amax.value);
  }
  return outputs;
}

Status Trial::check(const testing::Outputs& outputs) {
  const bool exact =
      exact_sums_ && call.activation <= Activation::relu && (call.epilogue == nullptr || !call.epilogue->rounds);
  const auto compare = exact ? testing::check_exact<Matrix> : testing::check_close<Matrix>;
  for (auto& [name, matrix] : matrices_) {
    if (name == "D") {
      KUKRI_TRY(compare(matrix, outputs.d));
    } else if (name == "pre_activation" || name == "amax") {
      KUKRI_TRY(
          about(name, compare(matrix, name == "amax" ? testing::Reference{outputs.amax} : outputs.pre_activation)));
    } else if (name == "bias_gradient") {
      const testing::Matrix& b = matrices_.at("B");
      testing::Reference sums(call.size.n);
      for (int row = 0; row < call.size.k; ++row) {
        for (int col = 0; col < call.size.n; ++col) sums[col].value += b.get(row, col);
      }
      KUKRI_TRY(about(name, testing::check_exact(matrix, sums)));
    } else {
      KUKRI_TRY(about(name, matrix.check_unchanged()));
    }
  }
  return {};
}

Status Trial::verify() {
  const testing::Outputs outputs = expected();
  KUKRI_TRY(run());
  return check(outputs);
}

}  // namespace kukri::test
