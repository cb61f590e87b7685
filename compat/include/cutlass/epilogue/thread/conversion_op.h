// A tag for GemmSplitKParallel, whose slices' sums kukri keeps in their own type.
#pragma once

namespace cutlass::epilogue::thread {

template <class ElementOutput_, int Count, class ElementAccumulator_ = ElementOutput_>
struct Convert {
  using ElementOutput = ElementOutput_;
  using ElementAccumulator = ElementAccumulator_;
  static constexpr int kCount = Count;

  struct Params {};
};

}  // namespace cutlass::epilogue::thread
