// D = max(alpha * AB + beta * C, threshold). A NaN stays one.
#pragma once

#include <cutlass/detail/combination.h>

namespace cutlass::epilogue::thread {

template <class ElementOutput, int Count, class ElementAccumulator = ElementOutput,
          class ElementCompute = ElementOutput, ScaleType::Kind Scale = ScaleType::Default,
          FloatRoundStyle Round = FloatRoundStyle::round_to_nearest>
using LinearCombinationRelu = cutlass::detail::Combination<ElementOutput, Count, ElementAccumulator, ElementCompute,
                                                           Scale, Round, ElementOutput, cutlass::detail::Finish::relu>;

}  // namespace cutlass::epilogue::thread
