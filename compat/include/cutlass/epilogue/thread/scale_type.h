// Which of alpha and beta an epilogue applies.
#pragma once

#include <cutlass/cutlass.h>

namespace cutlass::epilogue::thread {

struct ScaleType {
  enum Kind {
    Default,                     ///< alpha * AB + beta * C
    NoBetaScaling,               ///< alpha * AB + C
    OnlyAlphaScaling,            ///< alpha * AB
    PerChannelScaling,           ///< Not supported.
    OnlyAlphaPerChannelScaling,  ///< Not supported.
    Nothing,                     ///< AB
  };
};

}  // namespace cutlass::epilogue::thread
