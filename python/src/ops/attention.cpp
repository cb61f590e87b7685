// Attention's two passes, for dense batches, sequences with offsets and pages. They have one record.
#include <kukri/attention.hpp>

#include "python/src/common/keywords.hpp"
#include "python/src/common/operation.hpp"
#include "runtime/ops/attention/attention.hpp"

namespace kukri::python {
namespace {

struct AttentionFields {
  KUKRI_CALL_FIELDS(q, k, v, attn_mask, q_offsets, k_offsets, page_table, lengths, k_scale, v_scale, sinks, seed,
                    operand0, operand1, operand2, operand3, score_mod, operand_names, scale, softcap, dropout_p,
                    is_causal, bottom_right, window_left, window_right, tokens_first, batch_invariant, max_sms, output,
                    lse, doutput, dlse, with_dmask, with_dsinks);
};

/// The order of an array's axes.
enum class HeadAxes : uint8_t {
  heads_first,   ///< (batch, heads, tokens, size)
  tokens_first,  ///< (batch, tokens, heads, size)
  no_batch,      ///< (tokens, heads, size)
};

template <bool backward>
class AttentionCall {
 public:
  using Fields = AttentionFields;

  AttentionCall(Request& request, const Fields& given)
      : context_(request, "q", given.q), has_offsets_(!given.q_offsets.is_none()) {
    const HeadAxes inputs = has_offsets_ ? HeadAxes::no_batch : HeadAxes::heads_first;
    const bool paged = !given.page_table.is_none();
    results_ = read_flag("tokens_first", given.tokens_first) ? HeadAxes::tokens_first : inputs;
    check_type(context_.first(), {DataType::f16, DataType::bf16});
    const Array k = context_.read(paged ? "k_pages" : "k", given.k);
    const Array v = context_.read(paged ? "v_pages" : "v", given.v);
    if (!is_fp8(k.type)) check_same_type(k, context_.first());
    check_same_type(v, k);
    call_.q = tensor_of(context_.first(), inputs);
    call_.k = tensor_of(k, paged ? HeadAxes::tokens_first : inputs);
    call_.v = tensor_of(v, paged ? HeadAxes::tokens_first : inputs);
    if (paged && (call_.k.channels == 0 || call_.q.channels % call_.k.channels != 0)) {
      fail(PyExc_ValueError,
           "k_pages has the shape %s: it must be (pages, page size, KV heads, size), with KV heads that divide q's %ld",
           k.shape.text().c_str(), call_.q.channels);
    }
    read_sequences(given);
    read_options(given);
    read_score_mod(given);
    execution_.max_sms = read_count("max_sms", given.max_sms);
    if constexpr (backward) {
      read_gradients(given);
    } else {
      call_.out = add_result(call_.q, call_.v.size[1]);
      const Axes shape = axes_of({call_.q.count, call_.q.channels, call_.q.size[0]}, has_offsets_);
      call_.lse = view_of(context_.add_result(shape, DataType::f32));
    }
  }

  void run() {
    execution_.stream = context_.stream();
    finish(context_.run([&] {
      return backward ? attention_backward(call_, gradients_, execution_) : attention_forward(call_, execution_);
    }));
  }

  size_t plan(bool prepares) {
    size_t bytes = 0;
    finish(context_.run([&] {
      return runtime::prepare<runtime::AttentionOp>({call_, backward, gradients_, execution_}, prepares, bytes);
    }));
    return bytes;
  }

 private:
  void finish(const Status& status) const {
    const bool is_users = status.code() == StatusCode::compile_failed && call_.options.score_mod.text != nullptr;
    if (is_users) fail(PyExc_ValueError, "%s", status.message());
    check(status);
  }

  static Axes axes_of(std::initializer_list<int64_t> extents, bool drops_batch = false) {
    Axes axes;
    for (const int64_t extent : extents) axes.push_back(extent);
    if (drops_batch) axes.erase(0);
    return axes;
  }

  /// Axes that it lacks in front have one element.
  static AnyTensor broadcast(const Array& array, int heads_place = 2) {
    if (array.rank() > 4) {
      fail(PyExc_ValueError, "%s has the shape %s: it must broadcast to (batch, heads, queries, keys)", array.name,
           array.shape.text().c_str());
    }
    const auto extent = [&](int place) { return array.shape.from_end(place); };
    const auto stride = [&](int place) { return array.strides.from_end(place, 0); };
    const int tokens_place = 3 - heads_place;
    return {array.data,
            array.type,
            {2,
             extent(3),
             extent(heads_place),
             {extent(tokens_place), extent(0)},
             stride(3),
             stride(heads_place),
             {stride(tokens_place), stride(0)}}};
  }

  static AnyTensor tensor_of(const Array& array, HeadAxes axes) {
    if (array.rank() != (axes == HeadAxes::no_batch ? 3 : 4)) {
      const char* const orders[] = {"batch, heads, length", "pages, page size, heads", "tokens, heads"};
      fail(PyExc_ValueError, "%s has the shape %s: it must be (%s, size)", array.name, array.shape.text().c_str(),
           orders[static_cast<int>(axes)]);
    }
    return broadcast(array, axes == HeadAxes::heads_first ? 2 : 1);
  }

  /// An array of one type and at most this rank, or None. A `length` that is not negative is its first extent.
  [[nodiscard]] AnyView read_view(const char* name, nb::handle object, DataType type, int rank, int64_t length = -1,
                                  const char* each = "") const {
    if (object.is_none()) return {};
    const Array array = context_.read(name, object);
    check_type(array, {type});
    if (array.rank() > rank || (array.rank() < rank && rank > 1)) {
      fail(PyExc_ValueError, "%s has the shape %s: it must be %d-D", name, array.shape.text().c_str(), rank);
    }
    if (length >= 0 && array.shape.from_end(rank - 1) != length) {
      fail(PyExc_ValueError, "%s has the shape %s: it needs a length of %ld, %s", name, array.shape.text().c_str(),
           length, each);
    }
    return view_of(array);
  }

  /// To the runtime, a scale of NaN would mean the default.
  static double read_not_nan(const char* name, nb::handle value) {
    const double number = read_real(name, value);
    if (std::isnan(number)) fail(PyExc_TypeError, "%s is %R: it must be a real number", name, value.ptr());
    return number;
  }

  AnyTensor add_result(const TensorGeometry& like, int64_t size) {
    const Axes shape = results_ == HeadAxes::heads_first
                           ? axes_of({like.count, like.channels, like.size[0], size})
                           : axes_of({like.count, like.size[0], like.channels, size}, has_offsets_);
    return tensor_of(context_.add_result(shape, call_.q.type), results_);
  }

  void read_sequences(const Fields& given) {
    using enum DataType;
    call_.offsets.queries = read_view("q_offsets", given.q_offsets, s32, 1);
    call_.offsets.keys = read_view("k_offsets", given.k_offsets, s32, 1, call_.offsets.queries.cols, "like q_offsets");
    call_.cache.page_table = read_view("page_table", given.page_table, s32, 2, call_.q.count, "for q's batch");
    call_.cache.lengths = read_view(given.page_table.is_none() ? "key_lengths" : "lengths", given.lengths, s32, 1,
                                    call_.q.count, "for q's batch");
    call_.cache.k_scale = read_view("k_scale", given.k_scale, f32, 1);
    call_.cache.v_scale = read_view("v_scale", given.v_scale, f32, 1);
  }

  void read_options(const Fields& given) {
    AttentionOptions& options = call_.options;
    if (!given.scale.is_none()) options.scale = read_not_nan("scale", given.scale);
    options.softcap = read_not_nan("softcap", given.softcap);
    options.dropout = read_not_nan("dropout_p", given.dropout_p);
    options.causal = read_flag("is_causal", given.is_causal);
    options.bottom_right = read_flag("bottom_right", given.bottom_right);
    options.batch_invariant = read_flag("batch_invariant", given.batch_invariant);
    options.window = {nb::cast<int64_t>(given.window_left), nb::cast<int64_t>(given.window_right)};
    options.sinks = read_view("sinks", given.sinks, DataType::f32, 1, call_.q.channels, "for q's heads");
    options.seed = read_view("seed", given.seed, DataType::s32, 1, 2, "for its two words");
    if (!given.attn_mask.is_none()) options.mask = broadcast(context_.read("attn_mask", given.attn_mask));
  }

  void read_score_mod(const Fields& given) {
    if (given.score_mod.is_none()) return;
    ScoreExpression& expression = call_.options.score_mod;
    expression.text = read_text("score_mod", given.score_mod);
    names_ = read_text("operands", given.operand_names);
    std::ranges::replace(names_, ' ', '\0');
    const char* name = names_.c_str();
    ScoreOperand* next = expression.operands;
    for (const nb::handle operand : {given.operand0, given.operand1, given.operand2, given.operand3}) {
      if (operand.is_none() || name >= names_.c_str() + names_.size()) break;
      *next++ = {name, broadcast(context_.read(name, operand))};
      name += std::strlen(name) + 1;
    }
  }

  void read_gradients(const Fields& given) {
    const int rank = has_offsets_ ? 2 : 3;
    call_.out = tensor_of(context_.read("output", given.output), results_);
    call_.lse = read_view("lse", given.lse, DataType::f32, rank);
    gradients_.dout = tensor_of(context_.read("the output's gradient", given.doutput), results_);
    gradients_.dlse = read_view("lse's gradient", given.dlse, DataType::f32, rank);
    gradients_.dq = add_result(call_.q, call_.q.size[1]);
    gradients_.dk = add_result(call_.k, call_.k.size[1]);
    gradients_.dv = add_result(call_.v, call_.v.size[1]);
    if (read_flag("with_dmask", given.with_dmask)) {
      const Axes scores = axes_of({call_.q.count, call_.q.channels, call_.q.size[0], call_.k.size[0]});
      gradients_.dmask = broadcast(context_.add_result(scores, call_.options.mask.type));
    }
    if (read_flag("with_dsinks", given.with_dsinks)) {
      gradients_.dsinks = view_of(context_.add_result(axes_of({call_.q.channels}), DataType::f32));
    }
  }

  DeviceContext context_;
  bool has_offsets_;
  HeadAxes results_;
  Attention call_{};
  AttentionGradients gradients_{};
  Execution execution_;
  std::string names_;  ///< The operands', each ended by a NUL.
};

const Registration kAttention([](nb::module_& /*module*/) {
  add_operation<AttentionCall<false>>("attention");
  add_operation<AttentionCall<true>>("attention_backward");
});

}  // namespace
}  // namespace kukri::python
