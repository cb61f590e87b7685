// A list of small products as a kernel's argument, so that a captured graph holds it and nothing is copied ahead.
#pragma once

#include <kukri/core/view.hpp>
#include <kukri/epilogue/terms.hpp>

namespace kukri::gemm::detail {

/// Its type and order are the Spec's, and its lines are contiguous.
struct ListedMatrix {
  void* data = nullptr;
  int64_t leading = 0;  ///< 0 if there is only one line.
};

/// As the caller sees it, before any Config::swap.
struct ListedProduct {
  ListedMatrix a, b, c, d;
  int m = 0;
  int n = 0;
  int k = 0;
  int end_tile = 0;  ///< The tiles of this product and of all before it.
  epilogue::detail::Constant alpha;
  epilogue::detail::Constant beta;
};

struct ListParams {
  static constexpr int kCapacity = 36;

  ListedProduct products[kCapacity];
  int tiles = 0;
  bool enable_pdl = true;  ///< As in Params.
};
static_assert(sizeof(ListParams) <= 4096, "not every driver takes more bytes of arguments");

}  // namespace kukri::gemm::detail
