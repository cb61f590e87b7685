// How the multistage kernel reads a group along K under Spec::masks_groups(). It starts at the 16-byte boundary before
// the group, so that only the first vector of each line goes through registers, and all others by cp.async.
#pragma once

#include <kukri/tile/k_mask.hpp>
#include <kukri/tile/predicated_loader.hpp>

namespace kukri::gemm::detail {

struct MaskedSource {
  const tile::StridedSource& elements;
  int head;  ///< This many at the start of each line, fewer than 16, belong to other groups.
};

/// A tile::detail::Cursor for which those are zeros.
template <tile::detail::Deal deal>
class MaskingCursor : public tile::detail::Cursor<deal> {
  using Base = tile::detail::Cursor<deal>;

 public:
  KUKRI_DEVICE MaskingCursor(const MaskedSource& source, int mn, int k, int batch)
      : Base(source.elements, mn, k, batch),
        head_(k == 0 && copy_of<deal>().along(arch::thread_index()) == 0 ? source.head : 0) {}

  [[nodiscard]] KUKRI_DEVICE bool whole() const { return head_ == 0 && Base::whole(); }
  [[nodiscard]] KUKRI_DEVICE bool aligned() const { return head_ == 0 && Base::aligned(); }
  [[nodiscard]] KUKRI_DEVICE tile::detail::Vector gather(int access) const {
    return tile::detail::masked(Base::gather(access), head_, 16);
  }

  KUKRI_DEVICE void advance() {
    Base::advance();
    head_ = 0;
  }

 private:
  int head_;
};

}  // namespace kukri::gemm::detail
