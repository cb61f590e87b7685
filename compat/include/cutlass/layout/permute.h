// The one permutation of D that is supported.
#pragma once

namespace cutlass::layout {

struct NoPermute {};

}  // namespace cutlass::layout
