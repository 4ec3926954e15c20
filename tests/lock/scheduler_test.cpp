#include <algorithm>
#include <deque>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <latchkey/detail/base/scheduler.hpp>

#include "support/gtest.hpp"

namespace {

using latchkey::detail::Millis;
using latchkey::detail::never;
using latchkey::detail::Time;
using latchkey::detail::Timer;

class StoppedClock final : public latchkey::detail::Scheduler {
 public:
  Time now() const noexcept override { return {}; }
};

Time at_ms(std::size_t count) {
  return Time{Millis{count}};
}

TEST(Scheduler, TheHeapAgreesWithAPlainListOfTimes) {
  constexpr std::size_t count = 40;
  StoppedClock scheduler;
  std::vector<Time> due(count, never);
  std::deque<Timer> timers;
  std::size_t fired = 0;
  for (std::size_t index = 0; index < count; ++index) {
    timers.emplace_back(scheduler, [&fired, index] { fired = index; });
  }

  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int step = 0; step < 20'000; ++step) {
    const Time earliest = *std::min_element(due.begin(), due.end());
    ASSERT_EQ(scheduler.next_timer(), earliest) << "step " << step;
    const std::size_t index = random() % count;
    ASSERT_EQ(timers[index].at(), due[index]);

    const Time time = at_ms(random() % 100);
    if (const auto choice = random() % 5; choice < 3) {
      timers[index].set(due[index] = time);
    } else if (choice == 3) {
      timers[index].cancel();
      due[index] = never;
    } else if (scheduler.fire_timer(time)) {
      ASSERT_LE(earliest, time);
      ASSERT_EQ(std::exchange(due[fired], never), earliest);
    } else {
      ASSERT_GT(earliest, time);
    }
  }
}

TEST(Scheduler, AnActionMaySetItsOwnTimerAndDestroyAnother) {
  StoppedClock scheduler;
  std::optional<Timer> doomed{std::in_place, scheduler, [] { ADD_FAILURE(); }};
  int runs = 0;
  std::optional<Timer> repeating;
  repeating.emplace(scheduler, [&] {
    doomed.reset();
    repeating->set(++runs < 3 ? at_ms(5) : never);
  });
  repeating->set(at_ms(1));
  doomed->set(at_ms(2));
  while (scheduler.fire_timer(at_ms(10))) {
  }
  EXPECT_EQ(runs, 3);
  EXPECT_EQ(scheduler.next_timer(), never);
}

TEST(Scheduler, DeferredWorkRunsInOrderWithWhatItDefers) {
  StoppedClock scheduler;
  std::string order;
  scheduler.defer([&] {
    scheduler.defer([&] { order += 'c'; });
    order += 'a';
  });
  scheduler.defer([&] { order += 'b'; });
  EXPECT_EQ(order, "");
  scheduler.run_deferred();
  EXPECT_EQ(order, "abc");
}

}  // namespace
