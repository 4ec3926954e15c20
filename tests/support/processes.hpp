#pragma once

#include <functional>
#include <vector>

#include "support/gtest.hpp"

namespace support {

/// Runs `body(index)` in that many forked children at once, and `meanwhile` in this process.
/// Expects every child to succeed.
inline void in_processes(
    int count, const std::function<void(int)>& body,
    const std::function<void()>& meanwhile = [] {}) {
  std::vector<Process> children;
  children.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) children.push_back(fork_test([&] { body(index); }));
  meanwhile();
  for (Process& child : children) EXPECT_TRUE(succeeds(child));
}

}  // namespace support
