#include "attention/trial.hpp"

#include <algorithm>
#include <numeric>

namespace kukri::test {
namespace {

using testing::GuardedTensor;

double element(const GuardedTensor& tensor, int64_t batch, int64_t head, int64_t token, int64_t col) {
  return tensor.get(batch, (token * tensor.geometry().size[1]) + col, head);
}

size_t index_in(const GuardedTensor& tensor, int64_t batch, int64_t head, int64_t token, int64_t col = 0) {
  const TensorGeometry& shape = tensor.geometry();
  return (((((batch * shape.channels) + head) * shape.size[0]) + token) * shape.size[1]) + col;
}

GuardedTensor packed(Device& device, DataType type, int batch, int heads, int tokens, int size) {
  return {device, type, heads_first<char>(nullptr, batch, heads, tokens, size)};
}

testing::MatrixLayout list_of(DataType type, size_t count) { return {type, 1, static_cast<int64_t>(count)}; }

/// A tensor whose size is 1, as a batch of heads x tokens.
AnyView per_query(const GuardedTensor& tensor) {
  const AnyTensor all = tensor.view();
  return {
      all.data, all.type, {all.channels, all.size[0], all.channel_stride, all.stride[0], all.count, all.count_stride}};
}

}  // namespace

AttentionTrial::AttentionTrial(Device& device, const AttentionCase& stated, uint64_t seed)
    : given(stated),
      q_(make(device, given.type, given.shape.batch, given.shape.heads, given.shape.queries, given.shape.size)),
      k_(make_cache(device, given.shape.size)),
      v_(make_cache(device, given.shape.v_size)),
      out_(make(device, given.type, given.shape.batch, given.shape.heads, given.shape.queries, given.shape.v_size)),
      dout_(device, given.type, out_.geometry()),
      dq_(device, given.type, q_.geometry()),
      dk_(make(device, given.type, given.backward ? given.shape.batch : 0, given.shape.kv_heads, given.shape.keys,
               given.shape.size)),
      dv_(make(device, given.type, given.backward ? given.shape.batch : 0, given.shape.kv_heads, given.shape.keys,
               given.shape.v_size)),
      mask_(packed(device, given.mask.value_or(DataType::u8), given.mask ? given.shape.batch : 0, 1,
                   given.mask_per_query ? given.shape.queries : 1,
                   given.page_size > 0 ? table_cols() * given.page_size : given.shape.keys)),
      dmask_(packed(device, mask_.type(), given.backward && !is_integer(mask_.type()) ? given.shape.batch : 0,
                    given.shape.heads, given.shape.queries, given.shape.keys)),
      slopes_(packed(device, DataType::f32, 1, given.shape.heads, 1, 1)),
      lse_(packed(device, DataType::f32, given.shape.batch, given.shape.heads, given.shape.queries, 1)),
      dlse_(device, DataType::f32, lse_.geometry()),
      dsinks_(packed(device, DataType::f32, 1, 1, given.shape.heads, 1)),
      sinks_(device, list_of(DataType::f32, given.shape.heads)),
      seed_(device, list_of(DataType::s32, 2)),
      q_offsets_(device, list_of(DataType::s32, given.q_offsets.size())),
      k_offsets_(device, list_of(DataType::s32, given.k_offsets.size())),
      lengths_(device, list_of(DataType::s32, given.lengths.size())),
      table_(device, {DataType::s32, given.shape.batch, table_cols()}),
      scales_(device, list_of(DataType::f32, given.shape.kv_heads)) {
  fill(seed);
  describe();
}

GuardedTensor AttentionTrial::make(Device& device, DataType type, int batch, int heads, int tokens, int size,
                                   bool shares) const {
  TensorGeometry geometry = heads_first<char>(nullptr, batch, heads, tokens, size);
  if (given.layout == HeadLayout::tokens_first) {
    geometry = tokens_first<char>(nullptr, batch, tokens, heads, size + 8);
    geometry.size[1] = size;
  } else if (given.layout == HeadLayout::transposed) {
    geometry.stride[0] = 1;
    geometry.stride[1] = tokens;
  } else if (given.layout == HeadLayout::shared && shares) {
    geometry.count_stride = 0;
  }
  return {device, type, geometry, given.layout == HeadLayout::transposed ? 1 : 0};
}

int AttentionTrial::table_cols() const { return given.page_size > 0 ? ceil_div(given.shape.keys, given.page_size) : 0; }

GuardedTensor AttentionTrial::make_cache(Device& device, int size) const {
  const AttentionShape& shape = given.shape;
  const bool paged = given.page_size > 0;
  return make(device, given.fp8.value_or(given.type), paged ? (shape.batch * table_cols()) + 1 : shape.batch,
              shape.kv_heads, paged ? given.page_size : shape.keys, size, true);
}

std::vector<AttentionTrial::Sequence> AttentionTrial::sequences() const {
  const auto& q = given.q_offsets;
  const auto& k = given.k_offsets;
  std::vector<Sequence> all;
  for (size_t i = 0; i + 1 < q.size(); ++i)
    all.push_back({static_cast<int>(i), 0, q[i], q[i + 1] - q[i], k[i], k[i + 1] - k[i]});
  for (int i = 0; q.empty() && i < given.shape.batch; ++i) {
    all.push_back({i, i, 0, given.shape.queries, 0, given.lengths.empty() ? given.shape.keys : given.lengths[i]});
  }
  return all;
}

bool AttentionTrial::sees(const Sequence& sequence, int query, int key) const {
  const int ahead = key - query - (given.bottom_right ? sequence.keys - sequence.queries : 0);
  const auto [left, right] = given.window;
  return (!given.causal || ahead <= 0) && (left < 0 || -ahead <= left) && (right < 0 || ahead <= right);
}

std::pair<int, int> AttentionTrial::place_of(const Sequence& sequence, int key) const {
  if (given.page_size == 0) return {sequence.batch, sequence.first_key + key};
  return {static_cast<int>(table_.get(sequence.number, key / given.page_size)), key % given.page_size};
}

void AttentionTrial::fill_heads(const Sequence& sequence, const std::function<double()>& draw) {
  const auto fill_token = [&](Tensor& tensor, int batch, int token) {
    const TensorGeometry& shape = tensor.geometry();
    for (int i = 0; i < shape.channels * shape.size[1]; ++i) {
      tensor.set(batch, (token * shape.size[1]) + (i % shape.size[1]), i / shape.size[1], draw());
    }
  };
  for (int query = 0; query < sequence.queries; ++query) {
    for (Tensor* const each : {&q_, &dout_, &dlse_}) fill_token(*each, sequence.batch, sequence.first_query + query);
  }
  for (int key = 0; key < sequence.keys; ++key) {
    if (given.page_size > 0) {
      if (!sees(sequence, 0, key) && !sees(sequence, sequence.queries - 1, key)) continue;
      const int page = key / given.page_size;
      table_.set(sequence.number, page, 0, (given.shape.batch * (table_cols() - page)) - sequence.number);
    }
    const auto [batch, token] = place_of(sequence, key);
    for (Tensor* const each : {&k_, &v_}) fill_token(*each, batch, token);
  }
}

void AttentionTrial::fill(uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal(0, 1.25);
  const auto draw = [&] { return normal(engine); };
  table_.fill([](int64_t /*row*/, int64_t col, int64_t /*batch*/) { return col % 2 == 0 ? 0 : -1; });
  for (const Sequence& sequence : sequences()) fill_heads(sequence, draw);
  for (Tensor* const each : {&q_, &k_, &v_, &dout_, &dlse_}) each->upload();
  table_.upload();
  // Query 1 sees nothing. An added mask leaves query 2 all its keys, with scores too low to tell apart.
  mask_.fill([&](int64_t /*batch*/, int64_t pixel, int64_t /*head*/) -> double {
    const int64_t query = pixel / mask_.geometry().size[1];
    const bool shown = draw() > -1 && query != 1;
    if (is_integer(mask_.type())) return shown ? 1 : 0;
    if (query == 2 && mask_.type() != DataType::f16) return -3e38;
    return shown ? draw() : -INFINITY;
  });
  slopes_.fill(
      [](int64_t /*batch*/, int64_t /*pixel*/, int64_t head) { return 0.125 / static_cast<double>(1 + head); });
  sinks_.fill([&](auto...) { return 3 + draw(); });
  scales_.fill([&](auto...) { return 0.75 + (draw() / 8); });
  seed_.fill([&](auto...) { return static_cast<int32_t>(engine()); });
  for (const auto& [to, from] :
       {std::pair(&q_offsets_, &given.q_offsets), {&k_offsets_, &given.k_offsets}, {&lengths_, &given.lengths}}) {
    to->fill([from = from](int64_t /*row*/, int64_t col, int64_t /*batch*/) { return (*from)[col]; });
  }
}

void AttentionTrial::describe() {
  call = {q_.view(),   k_.view(),       v_.view(),
          out_.view(), per_query(lse_), {given.scale, given.causal, given.bottom_right, given.window, given.softcap}};
  gradients = {dout_.view(), dq_.view(), dk_.view(), dv_.view(), per_query(dlse_)};
  AttentionOptions& options = call.options;
  if (given.alibi) options.score_mod = {kAlibi, {{"slope", slopes_.view()}}};
  if (given.mask) options.mask = mask_.view();
  if (!dmask_.geometry().empty()) gradients.dmask = dmask_.view();
  if (given.sinks) {
    options.sinks = sinks_.view();
    gradients.dsinks = per_query(dsinks_);
  }
  options.dropout = given.dropout;
  options.seed = seed_.view();
  if (!given.q_offsets.empty()) call.offsets = {q_offsets_.view(), k_offsets_.view()};
  if (!given.lengths.empty()) call.cache.lengths = lengths_.view();
  if (given.page_size > 0) call.cache.page_table = table_.view();
  if (given.fp8) {
    call.cache.k_scale = scales_.view();
    call.cache.v_scale = scales_.view().block(0, 0, 1, 1);
  }
}

AttentionTrial::Pair AttentionTrial::pair_of(const Sequence& sequence, int head, int query, int key) const {
  if (!sees(sequence, query, key)) return {};
  const AttentionShape& shape = given.shape;
  const int kv_head = head / (shape.heads / shape.kv_heads);
  const auto [batch, token] = place_of(sequence, key);
  Pair pair{0, std::isnan(given.scale) ? 1 / std::sqrt(shape.size) : given.scale};
  for (int i = 0; i < shape.size; ++i) {
    pair.score +=
        element(q_, sequence.batch, head, sequence.first_query + query, i) * element(k_, batch, kv_head, token, i);
  }
  pair.score *= pair.slope * (given.fp8 ? scales_.get(0, kv_head) : 1);
  if (given.softcap > 0) {
    pair.slope /= std::pow(std::cosh(pair.score / given.softcap), 2);
    pair.score = given.softcap * std::tanh(pair.score / given.softcap);
  }
  if (given.alibi) {
    const int position = query + (given.bottom_right ? sequence.keys - sequence.queries : 0);
    pair.score = (0.75 * pair.score) - (element(slopes_, 0, head, 0, 0) * std::abs(position - key));
    pair.slope *= 0.75;
  }
  if (given.mask) {
    const double mask = element(mask_, sequence.batch, 0, given.mask_per_query ? sequence.first_query + query : 0,
                                sequence.first_key + key);
    pair.score += is_integer(mask_.type()) ? std::log(mask) : mask;
  }
  if (given.dropout > 0) {
    const auto word = [&](int i) { return static_cast<uint32_t>(static_cast<int32_t>(seed_.get(0, i))); };
    const auto [stream, offset] = reference_philox(word(0), word(1), 0);
    const auto [low, high] =
        reference_philox((query & ~8) ^ offset, key & ~8, stream + (sequence.number * shape.heads) + head);
    const uint32_t random = (((query & 8) != 0 ? high : low) >> (2 * (key & 8))) & 0xffff;
    pair.kept = random >= given.dropout * 65536 ? 1 / (1 - given.dropout) : 0;
  }
  return pair;
}

void AttentionTrial::attend(const Sequence& sequence, int head, int query, Wanted& wanted) const {
  const int token = sequence.first_query + query;
  const int kv_head = head / (given.shape.heads / given.shape.kv_heads);
  const double sink = given.sinks ? sinks_.get(0, head) : -INFINITY;
  std::vector<Pair> pairs(sequence.keys);
  double top = sink;
  for (int key = 0; key < sequence.keys; ++key)
    top = std::max(top, (pairs[key] = pair_of(sequence, head, query, key)).score);
  if (std::isinf(top)) return;
  double total = std::exp(sink - top);
  for (const Pair& pair : pairs) total += std::exp(pair.score - top);
  wanted.lse[index_in(lse_, sequence.batch, head, token)] = {top + std::log(total), 0.02};
  for (int key = 0; key < sequence.keys; ++key) {
    if (std::isinf(pairs[key].score)) continue;
    pairs[key].weight = std::exp(pairs[key].score - top) / total;
    const auto [batch, place] = place_of(sequence, key);
    for (int i = 0; i < given.shape.v_size; ++i) {
      const double value = element(v_, batch, kv_head, place, i) * (given.fp8 ? scales_.get(0, 0) : 1);
      const double term = pairs[key].weight * pairs[key].kept * value;
      wanted.out[index_in(out_, sequence.batch, head, token, i)].add(term, term);
    }
  }
  if (given.backward) differentiate(sequence, head, query, pairs, wanted);
}

void AttentionTrial::differentiate(const Sequence& sequence, int head, int query, const std::vector<Pair>& pairs,
                                   Wanted& wanted) const {
  const int batch = sequence.batch;
  const int token = sequence.first_query + query;
  const int kv_head = head / (given.shape.heads / given.shape.kv_heads);
  double delta = -element(dlse_, batch, head, token, 0);
  double squares = 0;  // The kernels take delta from the rounded output.
  for (int i = 0; i < given.shape.v_size; ++i) {
    const Sum& out = wanted.out[index_in(out_, batch, head, token, i)];
    delta += out.value * element(dout_, batch, head, token, i);
    squares += std::pow(out.magnitude * element(dout_, batch, head, token, i), 2);
  }
  double weights = 0;
  for (int key = 0; key < sequence.keys; ++key) {
    const auto& [score, slope, weight, kept] = pairs[key];
    if (std::isinf(score)) continue;
    const int place = sequence.first_key + key;
    weights += weight;
    double dp = 0;
    for (int i = 0; i < given.shape.v_size; ++i) {
      const double dout = element(dout_, batch, head, token, i);
      dp += kept * dout * element(v_, batch, kv_head, place, i);
      wanted.dv[index_in(dv_, batch, kv_head, place, i)].add(weight * kept * dout, weight * kept * dout);
    }
    const double ds = weight * (dp - delta);
    const double size = std::abs(ds) + (weight * std::sqrt(squares));
    if (!wanted.dmask.empty()) wanted.dmask[index_in(dmask_, batch, head, token, place)] = {ds, size};
    for (int i = 0; i < given.shape.size; ++i) {
      const double k = slope * element(k_, batch, kv_head, place, i);
      const double q = slope * element(q_, batch, head, token, i);
      wanted.dq[index_in(dq_, batch, head, token, i)].add(ds * k, size * k);
      wanted.dk[index_in(dk_, batch, kv_head, place, i)].add(ds * q, size * q);
    }
  }
  wanted.dsinks[head].add((weights - 1) * delta, (1 - weights) * (0.1 + std::sqrt(squares)));
}

/// An element with no terms is exactly 0. The others may have a few roundings to 16 bits in each term.
Status AttentionTrial::compare(const char* name, Tensor& found, const std::vector<Sum>& wanted) const {
  KUKRI_TRY(found.check_guards());
  const double unit = given.type == DataType::bf16 || found.type() == DataType::bf16 ? 0x1p-8 : 0x1p-11;
  const int64_t size = found.geometry().size[1];
  Status status;
  found.for_each([&](int64_t batch, int64_t pixel, int64_t head) {
    const auto [value, magnitude] = wanted[index_in(found, batch, head, 0, pixel)];
    const double got = found.get(batch, pixel, head);
    const double bound = magnitude == 0 ? 0 : (2.5 * unit * magnitude) + (0x1p-20 * (4 + std::abs(value)));
    if (!status.ok() || got == value || std::abs(got - value) <= bound) return;
    status = Status::error(StatusCode::device_error, "%s(%ld, %ld, %ld, %ld) is %g, not %g within %g", name, batch,
                           head, pixel / size, pixel % size, got, value, bound);
  });
  return status;
}

Status AttentionTrial::check() {
  for (Tensor* const input : {&q_, &k_, &v_, &dout_, &dlse_, &mask_}) KUKRI_TRY(input->check_unchanged());
  const auto like = [](const Tensor& tensor, double value = 0) {
    return std::vector<Sum>(index_in(tensor, tensor.geometry().count, 0, 0), {value});
  };
  Wanted wanted{like(out_), like(lse_, -INFINITY), like(dq_), like(dk_), like(dv_), like(dmask_), like(dsinks_)};
  for (const Sequence& sequence : sequences()) {
    for (int row = 0; row < given.shape.heads * sequence.queries; ++row) {
      attend(sequence, row / sequence.queries, row % sequence.queries, wanted);
    }
  }
  KUKRI_TRY(compare("lse", lse_, wanted.lse));
  KUKRI_TRY(compare("out", out_, wanted.out));
  if (!given.backward) return {};
  KUKRI_TRY(compare("dv", dv_, wanted.dv));
  KUKRI_TRY(compare("dq", dq_, wanted.dq));
  KUKRI_TRY(compare("dk", dk_, wanted.dk));
  KUKRI_TRY(compare("dmask", dmask_, wanted.dmask));
  return given.sinks ? compare("dsinks", dsinks_, wanted.dsinks) : Status{};
}

}  // namespace kukri::test
