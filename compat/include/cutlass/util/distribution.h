// Names for the ways to fill a tensor.
#pragma once

namespace cutlass {

struct Distribution {
  enum Kind { Invalid, Uniform, Gaussian, Identity, Sequential, AllZeros, AllOnes };
};

}  // namespace cutlass
