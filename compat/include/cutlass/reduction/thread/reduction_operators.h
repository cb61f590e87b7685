// A tag for GemmSplitKParallel, whose slices kukri adds up in order.
#pragma once

namespace cutlass::reduction::thread {

template <class ElementAccumulator_, class Element_, int Count = 1>
struct ReduceAdd {
  using ElementAccumulator = ElementAccumulator_;
  using Element = Element_;
  static constexpr int kCount = Count;

  struct Params {};
};

}  // namespace cutlass::reduction::thread
