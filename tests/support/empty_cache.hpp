#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "support/runtime.hpp"

namespace kukri::test {

/// Starts with the cache in a new, empty folder.
class EmptyCacheTest : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = std::filesystem::temp_directory_path() / "kukri-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
    cache.set(folder.c_str());
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  ScopedVariable cache{"KUKRI_CACHE_DIR", nullptr};
  std::filesystem::path folder;
};

}  // namespace kukri::test
