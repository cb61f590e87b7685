// D = alpha * AB + beta * C, limited to the finite range of D's type.
#pragma once

#include <cutlass/detail/combination.h>

namespace cutlass::epilogue::thread {

template <class ElementOutput, int Count, class ElementAccumulator = ElementOutput,
          class ElementCompute = ElementOutput, ScaleType::Kind Scale = ScaleType::Default,
          FloatRoundStyle Round = FloatRoundStyle::round_to_nearest>
using LinearCombinationClamp =
    cutlass::detail::Combination<ElementOutput, Count, ElementAccumulator, ElementCompute, Scale, Round, ElementOutput,
                                 cutlass::detail::Finish::clamp>;

}  // namespace cutlass::epilogue::thread
