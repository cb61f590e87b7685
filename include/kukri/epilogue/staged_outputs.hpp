// What a functor puts in its declared outputs, on the way from a warp's wgmma accumulators to memory.
#pragma once

#include <kukri/epilogue/run_reducers.hpp>
#include <kukri/epilogue/staging.hpp>
#include <kukri/epilogue/tile_store.hpp>

namespace kukri::epilogue::detail {

/// For one tile: the output of binding n, and all later ones.
template <FinisherShape shape, int n = shape.staging.signature.next_output(0)>
class StagedOutputs {
  static constexpr int kHalves = shape.staging.signature.halves;
  static constexpr Declared kOperand = shape.staging.signature.operands[n / kHalves];
  static constexpr int kOffset = shape.output_offset(n);
  using Value = Wide<kOperand.type>;
  using Reducer = kukri::detail::Conditional<reduces_rows(kOperand.role), RowReducer<shape.d, Value, kOperand.role>,
                                             ColumnReducer<Value, kOperand.role>>;
  using Store =
      kukri::detail::Conditional<is_reduction(kOperand.role), Reducer, TileStore<shape.output_tile(kOperand)>>;

 public:
  KUKRI_DEVICE StagedOutputs(const Output* operands, arch::SharedAddress buffers)
      : store_(operands[n], buffers + kOffset), others_(operands, buffers) {}

  KUKRI_DEVICE void begin(const Patch& patch) {
    store_.begin(patch, false);
    others_.begin(patch);
  }

  /// Follows the call for element `e` of a pair, which need not have been made unless that is `inside` D.
  template <class Invoker>
  KUKRI_DEVICE void collect(const Invoker& invoker, int e, bool inside) {
    constexpr Role kRole = kOperand.role;
    pair_[e] = invoker.template output<n / kHalves>(n % kHalves);
    if constexpr (is_reduction(kRole)) pair_[e] = inside ? pair_[e] : identity_of<Value>(kRole);
    others_.collect(invoker, e, inside);
  }

  /// These two are those of a TileStore.
  KUKRI_DEVICE void put(int strip, int pair) {
    store_.put(strip, pair, pair_);
    others_.put(strip, pair);
  }
  template <int strip, int first, int width>
  KUKRI_DEVICE void send_ready() {
    store_.template send_ready<strip, first, width>();
    others_.template send_ready<strip, first, width>();
  }
  /// For columns outside D. An output of smaller elements has wider chunks, and one may have begun before them.
  template <int strip, int first, int width>
  KUKRI_DEVICE void pass_over() {
    if constexpr (is_stored(kOperand.role) && size_of(kOperand.type) < size_of(shape.d.type))
      store_.template send_ready<strip, first, width>();
    others_.template pass_over<strip, first, width>();
  }

 private:
  Store store_;
  Array<Value, 2> pair_;
  StagedOutputs<shape, shape.staging.signature.next_output(n + 1)> others_;
};

template <FinisherShape shape>
class StagedOutputs<shape, -1> {
 public:
  KUKRI_DEVICE StagedOutputs(const Output* /*operands*/, arch::SharedAddress /*buffers*/) {}
  static KUKRI_DEVICE void begin(const Patch& /*patch*/) {}
  template <class Invoker>
  static KUKRI_DEVICE void collect(const Invoker& /*invoker*/, int /*e*/, bool /*inside*/) {}
  static KUKRI_DEVICE void put(int /*strip*/, int /*pair*/) {}
  template <int strip, int first, int width>
  static KUKRI_DEVICE void send_ready() {}
  template <int strip, int first, int width>
  static KUKRI_DEVICE void pass_over() {}
};

}  // namespace kukri::epilogue::detail
