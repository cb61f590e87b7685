#include "cli/conv_text.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/case_text.hpp"
#include "cli/error.hpp"
#include "cli/names.hpp"
#include "cli/text.hpp"

namespace kukri::cli {
namespace {

using runtime::Route;

constexpr Name<int> kOperations[] = {{"gemm", 0}, {"conv1d", 1}, {"conv2d", 2}, {"conv3d", 3}};
constexpr Name<Pass> kPasses[] = {
    {"forward", Pass::forward}, {"data_gradient", Pass::data_gradient}, {"weight_gradient", Pass::weight_gradient}};
constexpr Name<bool> kLayouts[] = {{"channels_last", false}, {"channels_first", true}, {"nhwc", false}, {"nchw", true}};
constexpr Name<Route> kRoutes[] = {{"implicit", Route::implicit}, {"plain", Route::plain}, {"direct", Route::direct}};

/// One number for all axes, or one for each, joined by `x`. `least` is also what an axis that is not there holds.
Axes parse_axes(const std::string& word, int dimensions, int least) {
  const std::vector<std::string> numbers = split(word, 'x');
  if (numbers.size() != 1 && std::ssize(numbers) != dimensions) {
    fail("'{}' has {} numbers: conv{}d takes one{}", word, numbers.size(), dimensions,
         dimensions == 1 ? "" : fmt::format(", or {} joined by x", dimensions));
  }
  Axes axes{least, least, least};
  for (int axis = 0; axis < dimensions; ++axis) {
    axes.at(3 - dimensions + axis) = parse_integer(numbers[axis % numbers.size()], least);
  }
  return axes;
}

std::string text_of(const Axes& axes, int dimensions) {
  return fmt::to_string(fmt::join(axes.end() - dimensions, axes.end(), "x"));
}

/// What keeps an image's size, for an odd filter and a stride of 1.
Axes usual_padding(const ConvShape& shape) {
  Axes padding{};
  for (int axis = 0; axis < 3; ++axis) padding[axis] = shape.filter_size[axis] / 2 * shape.dilation[axis];
  return padding;
}

void require_extent(const char* what, double count) {
  if (count > kMaxExtent) fail("{:.0f} {} are more than the {} that a convolution takes", count, what, kMaxExtent);
}

}  // namespace

void ConvDraft::set_size(std::string_view field, const std::string& word) {
  const auto axes = [&](int least) { return parse_axes(word, shape_.dimensions, least); };
  if (field == "images") shape_.images = parse_integer(word);
  if (field == "channels") shape_.channels = parse_integer(word);
  if (field == "filters") filters_ = parse_integer(word);
  if (field == "groups") shape_.groups = parse_integer(word);
  if (field == "size") shape_.size = axes(1);
  if (field == "filter_size") shape_.filter_size = axes(1);
  if (field == "stride") shape_.stride = axes(1);
  if (field == "padding") padding_ = axes(0);
  if (field == "padding_after") padding_after_ = axes(0);
  if (field == "dilation") shape_.dilation = axes(1);
}

void ConvDraft::set(std::string_view field, const std::string& word) {
  set_size(field, word);
  if (field == "suite") draft_.gemm.suite = word;
  if (field == "pass") shape_.pass = parse_pass(word);
  if (field == "layout") shape_.channels_first = value_named(kLayouts, word);
  if (field == "dtype") set_dtype(draft_, word);
  if (field == "precision") precision_ = parse_precision(word);
  if (field == "output") draft_.d = Operand{parse_type(word)};
  if (field != "epilogue") return;
  draft_.gemm.epilogue = parse_epilogue(word);
  if (draft_.gemm.epilogue.residual || is_gated(draft_.gemm.epilogue.activation)) {
    fail("'{}' is not for convolutions, which are timed with a bias and an activation that is not gated", word);
  }
}

Case ConvDraft::completed() const {
  Case whole = draft_.completed();
  settle_precision(whole, precision_);
  whole.scales = Scales::none;
  whole.peer = PeerKind::cudnn;
  ConvShape& shape = whole.conv.emplace(shape_);
  shape.filters = filters_.value_or(shape.channels);
  shape.padding = padding_.value_or(usual_padding(shape));
  shape.padding_after = padding_after_.value_or(shape.padding);
  require_extent("pixels of x", shape.images * product_of(shape.size));
  require_extent("elements of a filter", 1.0 * shape.w().channels * product_of(shape.filter_size));
  require_extent("taps", product_of(shape.filter_size));
  require_extent("pixels of y", shape.images * product_of(shape.y().size));
  return whole;
}

int parse_operation(std::string_view word) { return value_named(kOperations, word); }
Pass parse_pass(std::string_view word) { return value_named(kPasses, word); }
Route parse_route(std::string_view word) { return value_named(kRoutes, word); }

std::string conv_label(const Case& gemm) {
  const ConvShape& shape = gemm.conv.value();
  const ConvShape usual;
  std::string text =
      fmt::format("{} {}x{} {}>{} {} {}", name_of(shape.pass), shape.images, text_of(shape.size, shape.dimensions),
                  shape.channels, shape.filters, text_of(shape.filter_size, shape.dimensions), label_of_types(gemm));
  const auto add = [&](const char* name, const Axes& axes, const Axes& unless) {
    if (axes != unless) text += fmt::format(" {}={}", name, text_of(axes, shape.dimensions));
  };
  text += label_of_precision(gemm);
  add("stride", shape.stride, usual.stride);
  add("padding", shape.padding, usual_padding(shape));
  add("padding_after", shape.padding_after, shape.padding);
  add("dilation", shape.dilation, usual.dilation);
  if (shape.groups != 1) text += fmt::format(" groups={}", shape.groups);
  if (shape.channels_first) text += " channels_first";
  if (gemm.d.type != gemm.a.type) text += fmt::format(" D={}", name_of(gemm.d.type));
  if (gemm.epilogue != Epilogue{}) text += " " + label(gemm.epilogue);
  return text;
}

std::vector<std::string> conv_columns() {
  return {"suite",   "operation",   "pass",   "images",    "channels",      "size",
          "filters", "filter_size", "stride", "padding",   "padding_after", "dilation",
          "groups",  "layout",      "dtype",  "precision", "output",        "epilogue"};
}

std::vector<std::string> conv_fields(const Case& gemm) {
  const ConvShape& shape = gemm.conv.value();
  const auto text = [&](const Axes& axes) { return text_of(axes, shape.dimensions); };
  return {gemm.suite,
          name_in(kOperations, shape.dimensions),
          name_of(shape.pass),
          fmt::to_string(shape.images),
          fmt::to_string(shape.channels),
          text(shape.size),
          fmt::to_string(shape.filters),
          text(shape.filter_size),
          text(shape.stride),
          text(shape.padding),
          text(shape.padding_after),
          text(shape.dilation),
          fmt::to_string(shape.groups),
          name_in(kLayouts, shape.channels_first),
          name_of(gemm.a.type),
          name_of(gemm.precision),
          name_of(gemm.d.type),
          label(gemm.epilogue)};
}

}  // namespace kukri::cli
