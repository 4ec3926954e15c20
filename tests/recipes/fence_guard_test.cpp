#include <algorithm>
#include <atomic>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

#include <latchkey/fence.hpp>

#include "support/outcomes.hpp"

namespace {

TEST(FenceGuard, AcceptsAnEqualOrHigherFenceAndRefusesALowerOne) {
  latchkey::FenceGuard guard;
  int runs = 0;
  for (const int fence : {5, 5, 7}) guard.run(fence, [&] { ++runs; });
  EXPECT_ERROR_SAYING(stale_fence, "6 is below 7", guard.run(6, [&] { ++runs; }));
  guard.run(7, [&] { ++runs; });
  EXPECT_EQ(runs, 4);
}

TEST(FenceGuard, PassesOnWhatTheAccessReturns) {
  latchkey::FenceGuard guard;
  int value = 0;
  EXPECT_EQ(&guard.run(1, [&]() -> int& { return value; }), &value);
  EXPECT_EQ(*guard.run(1, [] { return std::make_unique<int>(3); }), 3);
}

TEST(FenceGuard, AnAccessThatThrowsStillCounts) {
  latchkey::FenceGuard guard;
  EXPECT_THROW(guard.run(2, [] { throw std::logic_error{"half done"}; }), std::logic_error);
  EXPECT_ERROR(stale_fence, guard.run(1, [] {}));
}

TEST(FenceGuard, TheCheckAndTheAccessAreOneStep) {
  latchkey::FenceGuard guard;
  std::atomic<int> next = 0;
  std::vector<int> accepted;
  const auto contend = [&] {
    for (int fence = ++next; fence <= 400; fence = ++next) {
      support::error_from([&] {
        guard.run(fence, [&] {
          if (fence % 50 == 0) std::this_thread::yield();
          accepted.push_back(fence);
        });
      });
    }
  };
  { const std::jthread a{contend}, b{contend}, c{contend}; }
  EXPECT_TRUE(std::is_sorted(accepted.begin(), accepted.end()));
  EXPECT_EQ(accepted.back(), 400);
}

}  // namespace
