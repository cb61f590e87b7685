// Each chunk of tokens takes three products, with one kernel after the first that turns the logits into their
// gradients. Keeping no logits at all would take a fourth product.
#include "runtime/ops/loss/cross_entropy.hpp"

#include <algorithm>

#include <kukri/loss.hpp>
#include <kukri/loss/params.hpp>

#include "runtime/ops/gemm/matmul.hpp"

namespace kukri {
namespace runtime {
namespace {

using loss::detail::CrossEntropyParams;
using loss::detail::TotalParams;

/// For a chunk's logits and the sums of dweight together. Each chunk reads and writes those sums, so large ones pay.
constexpr int64_t kRoom = 2'200'000'000;
/// With fewer tokens in a chunk, the products would wait for memory.
constexpr int64_t kFewestTokens = 1024;

/// Whether the chunks' shares of dweight need a matrix of their own to be summed in.
bool is_narrow(const AnyView& dweight) { return !dweight.empty() && dweight.type != sum_type(dweight.type); }

template <class View>
View rows_of(const View& view, int64_t first, int64_t count) {
  return view.block(first, 0, count, view.cols);
}

void multiply(Context& context, const LinearCrossEntropy& call, const AnyConstView& a, const AnyConstView& b,
              const AnyView& d, const AnyConstView& addend = {}) {
  Options options{.precision = call.precision, .max_sms = context.max_sms(), .stream = context.stream()};
  if (addend.present()) {
    options.beta = 1;
    options.c = addend;
  }
  context.note(enqueue<Matmul>(context, {a, b, d, options}));
}

void add_up(Context& context, const LinearCrossEntropy& call, const void* losses, void* total) {
  static constexpr KernelTemplate kTotal{"loss", "cross_entropy", "TotalKernel", "TotalParams"};
  context.launch(jit_kernel(kTotal, loss::detail::launch_of(TotalParams::kThreads), call.loss.type),
                 TotalParams{{call.target, call.ignore_index}, losses, call.reduction == LossReduction::mean, total});
}

}  // namespace

Status CrossEntropy::choose(const Problem& problem, const DeviceInfo& /*target*/, Config& config) {
  const LinearCrossEntropy& call = problem.call;
  const int64_t tokens = std::max<int64_t>(call.x.rows, 1);
  const int64_t row_bytes = round_up<int64_t>(std::max<int64_t>(call.weight.rows, 1) * size_of(call.x.type), 128);
  int64_t room = call.dweight.empty() ? kRoom / 4 : kRoom;
  if (tokens > room / row_bytes && is_narrow(call.dweight))
    room -= 4 * std::min(call.dweight.rows * round_up<int64_t>(call.dweight.cols, 32), kRoom);
  const int64_t most = call.max_tokens > 0 ? call.max_tokens : std::max(room / row_bytes, kFewestTokens);
  // Chunks of about one size, and of whole tiles.
  const int64_t step = most >= 256 && most < tokens ? 128 : 1;
  config.tokens = round_up(ceil_div(tokens, ceil_div(tokens, std::min(most, tokens) / step * step)), step);
  // Few blocks of many threads leave more of their rows in L2. In f64 a thread needs more registers.
  config.threads = row_bytes < 64 << 10 ? 128 : (call.x.type == DataType::f64 ? 512 : 1024);
  return {};
}

Status CrossEntropy::enqueue(Context& context, const Problem& problem, const Config& config) {
  static constexpr KernelTemplate kRows{"loss", "cross_entropy", "CrossEntropyKernel", "CrossEntropyParams"};
  const LinearCrossEntropy& call = problem.call;
  const int64_t tokens = call.x.rows;
  const bool reduces = call.reduction != LossReduction::none;
  const bool differentiates = call.dx.present() || call.dweight.present();
  const AnyView losses = reduces ? context.allocate(call.loss.type, tokens, 1) : call.loss;
  void* share = nullptr;
  if (differentiates && call.reduction == LossReduction::mean) {
    share = context.allocate(call.loss.type, 1, 1).data;
    add_up(context, call, nullptr, share);
  }
  AnyConstView dloss = call.dloss;
  if (reduces) dloss.row_stride = 0;
  const AnyView chunk = context.allocate(call.x.type, call.weight.rows, config.tokens).transposed();
  const AnyView sums = tokens > config.tokens && is_narrow(call.dweight)
                           ? context.allocate(call.loss.type, call.dweight.cols, call.dweight.rows).transposed()
                           : call.dweight;

  // Without tokens, one empty chunk still sets dweight to zero.
  for (int64_t first = 0; first == 0 || first < tokens; first += config.tokens) {
    const int64_t count = std::min(config.tokens, tokens - first);
    const AnyConstView x = rows_of(call.x, first, count);
    const AnyView logits = rows_of(chunk, 0, count);
    multiply(context, call, x, call.weight.transposed(), logits);
    context.launch(jit_kernel(kRows, loss::detail::launch_of(config.threads), call.x.type, config.threads),
                   CrossEntropyParams{logits,
                                      {rows_of(call.target, first, count), call.ignore_index},
                                      rows_of(losses, first, count),
                                      call.label_smoothing,
                                      call.softcap,
                                      differentiates,
                                      dloss.present() ? rows_of(dloss, first, count) : dloss,
                                      share});
    if (call.dx.present()) multiply(context, call, logits, call.weight, rows_of(call.dx, first, count));
    if (call.dweight.present()) {
      multiply(context, call, logits.transposed(), x, first + count < tokens ? sums : call.dweight,
               first > 0 ? sums : AnyView{});
    }
  }
  if (reduces) add_up(context, call, losses.data, call.loss.data);
  return context.status();
}

}  // namespace runtime

Status linear_cross_entropy(const LinearCrossEntropy& call, const Execution& execution) {
  return runtime::run<runtime::CrossEntropy>({call, execution});
}

Status linear_cross_entropy_workspace(const LinearCrossEntropy& call, const Execution& execution, size_t& bytes) {
  return runtime::prepare<runtime::CrossEntropy>({call, execution}, false, bytes);
}

Status prepare_linear_cross_entropy(const LinearCrossEntropy& call, const Execution& execution,
                                    size_t& workspace_bytes) {
  return runtime::prepare<runtime::CrossEntropy>({call, execution}, true, workspace_bytes);
}

}  // namespace kukri
