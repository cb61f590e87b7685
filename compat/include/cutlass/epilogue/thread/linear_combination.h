// D = alpha * AB + beta * C.
#pragma once

#include <cutlass/detail/combination.h>

namespace cutlass::epilogue::thread {

template <class ElementOutput, int Count, class ElementAccumulator = ElementOutput,
          class ElementCompute = ElementOutput, ScaleType::Kind Scale = ScaleType::Default,
          FloatRoundStyle Round = FloatRoundStyle::round_to_nearest, class ElementSource = ElementOutput>
using LinearCombination = cutlass::detail::Combination<ElementOutput, Count, ElementAccumulator, ElementCompute, Scale,
                                                       Round, ElementSource, cutlass::detail::Finish::plain>;

}  // namespace cutlass::epilogue::thread
