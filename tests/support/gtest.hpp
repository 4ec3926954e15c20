#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/process.hpp"
#include "support/wait.hpp"

/// Passes as soon as the expression is true, which is evaluated again and again for kPatience.
#define EXPECT_EVENTUALLY(...) \
  EXPECT_TRUE(::support::eventually([&] { return static_cast<bool>(__VA_ARGS__); }))
#define ASSERT_EVENTUALLY(...) \
  ASSERT_TRUE(::support::eventually([&] { return static_cast<bool>(__VA_ARGS__); }))

namespace support {

/// Whether a Lock that is released at once was held. Lock refuses to say that of a temporary.
bool granted(const auto& lock) {
  return lock.held();
}

/// The fence of a Lock that is released at once.
auto fence_of(const auto& lock) {
  return lock.fence();
}

/// Forks a child in which EXPECT and ASSERT work. Check it with EXPECT_TRUE(succeeds(child)).
inline Process fork_test(const std::function<void()>& body) {
  return Process::fork([&] {
    body();
    return testing::Test::HasFailure() ? 1 : 0;
  });
}

/// Waits for the process. Unless it exits with 0, the result is a failure that shows its output.
inline testing::AssertionResult succeeds(Process& process) {
  const int status = process.wait();
  if (status == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "exit status " << status << ", after this output:\n"
                                     << process.out() << process.err();
}

inline testing::AssertionResult succeeds(Process&& process) {
  return succeeds(process);
}

}  // namespace support
