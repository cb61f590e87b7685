#pragma once

#include <vector>

#include "runtime/support/parallel.hpp"
#include "support/device.hpp"

namespace kukri::test {

/// Calls `visit` on each item, on all cores. An exception fails the test.
template <class Item, class Visit>
void for_each_in_parallel(const std::vector<Item>& items, Visit visit) {
  EXPECT_OK(runtime::in_parallel(items.size(), [&](size_t index) {
    visit(items[index]);
    return Status{};
  }));
}

}  // namespace kukri::test
