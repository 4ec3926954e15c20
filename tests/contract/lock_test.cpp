// Taking, waiting for and giving back one exclusive lock.
#include <atomic>
#include <set>
#include <thread>
#include <type_traits>
#include <vector>

#include "contract/suite.hpp"

namespace contract {

static_assert(!std::is_copy_constructible_v<Lock> && std::is_nothrow_move_constructible_v<Lock>);
static_assert(std::is_constructible_v<bool, Lock&> && !std::is_constructible_v<bool, Lock>,
              "testing a temporary would release it before the body runs");

TEST_P(Contract, ALockExcludesOthersUntilItsScopeEnds) {
  {
    const Lock lock{client, "job"};
    EXPECT_TRUE(lock);
    EXPECT_FALSE(is_free("job"));
    EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job"))) << "there is no reentrancy";
    EXPECT_TRUE(is_free("job2"));
    EXPECT_TRUE(support::granted(Lock::try_acquire(connect({.prefix = "other:"}), "job")));
  }
  EXPECT_TRUE(is_free("job"));
}

TEST_P(Contract, ContendersNeverOverlap) {
  std::atomic<int> inside = 0;
  std::atomic<int> turns = 0;
  const auto contend = [&](const Client& own) {
    for (int turn = 0; turn < 10; ++turn) {
      const Lock lock{own, "job", {.ttl = kLong}};
      EXPECT_EQ(++inside, 1);
      own.ping();
      --inside;
      ++turns;
    }
  };
  {
    std::vector<std::jthread> threads;
    for (const Client& own : {client, client, rival, connect()}) threads.emplace_back(contend, own);
  }
  EXPECT_EQ(turns, 40);
  EXPECT_TRUE(is_free("job"));
}

TEST_P(Contract, ATimedWaitEndsEmptyAndLeavesNothingBehind) {
  Lock holder{rival, "job"};
  const auto began = Clock::now();
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(client, "job", 150ms)));
  EXPECT_GE(Clock::now() - began, 150ms);
  EXPECT_ERROR_SAYING(invalid_argument, "negative", Lock::try_acquire_for(client, "job", -1s));
  EXPECT_FALSE(
      support::granted(Lock::try_acquire_for(client, "job", std::chrono::duration<double>{0.01})));

  EXPECT_EQ(holder.release(), ReleaseResult::released);
  EXPECT_TRUE(is_free("job"));
}

TEST_P(Contract, AWaiterGetsTheLockOnRelease) {
  Lock holder{client, "job", {.ttl = kLong}};
  auto waiter = wait_for("job", "job");
  EXPECT_EQ(waiter.wait_for(50ms), std::future_status::timeout);
  holder.release();
  const Lock next = waiter.get();
  EXPECT_TRUE(next);
  EXPECT_FALSE(is_free("job"));
}

TEST_P(Contract, EveryWaiterIsServedAndInOrderIfThereIsAQueue) {
  Lock holder{client, "job", {.ttl = kLong}};
  std::vector<std::future<Lock>> waiters(3);
  for (auto& waiter : waiters) waiter = wait_for("job", "job");

  while (!waiters.empty()) {
    holder.release();
    auto served = waiters.end();
    ASSERT_EVENTUALLY((served = std::find_if(waiters.begin(), waiters.end(), [](auto& waiter) {
                         return waiter.wait_for(0s) == std::future_status::ready;
                       })) != waiters.end());
    EXPECT_TRUE(served == waiters.begin() || !features.queue);
    holder = served->get();
    EXPECT_TRUE(holder);
    waiters.erase(served);
  }
}

TEST_P(Contract, CancellingEndsAWait) {
  Lock holder{client, "job", {.ttl = kLong}};
  std::stop_source stop;
  auto timed = wait_for("job", "job", stop.get_token());
  auto endless = std::async(std::launch::async, [&] {
    return Lock{rival, "job", {}, stop.get_token()};
  });
  EXPECT_EQ(endless.wait_for(50ms), std::future_status::timeout);

  stop.request_stop();
  EXPECT_EQ(timed.wait_for(kPatience / 2), std::future_status::ready);
  EXPECT_FALSE(support::granted(timed.get()));
  EXPECT_ERROR(cancelled, endless.get());
  holder.release();
  EXPECT_TRUE(support::granted(Lock::try_acquire_for(client, "job", kPatience / 2)));
}

TEST_P(Contract, AStopThatCameFirstTakesNothing) {
  std::stop_source stop;
  stop.request_stop();
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(client, "job", 1s, {}, stop.get_token())));
  EXPECT_ERROR(cancelled, Lock(client, "job", {}, stop.get_token()));
  EXPECT_TRUE(is_free("job"));
}

TEST_P(Contract, AStopAfterTheGrantChangesNothing) {
  std::stop_source stop;
  Lock lock{client, "job", {}, stop.get_token()};
  stop.request_stop();
  EXPECT_FALSE(is_free("job"));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_P(Contract, EachAcquisitionHasItsOwnUuid) {
  std::set<std::string> tokens;
  for (int turn = 0; turn < 10; ++turn) {
    Lock lock{client, "job", {.owner = "not part of the token"}};
    lock.release();
    EXPECT_THAT(std::string{lock.token()},
                testing::MatchesRegex(
                    "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"));
    tokens.emplace(lock.token());
  }
  EXPECT_EQ(tokens.size(), 10U);
}

TEST_P(Contract, AnEmptyLockHoldsNothing) {
  const Lock holder{rival, "job"};
  Lock lock = Lock::try_acquire(client, "job");
  EXPECT_FALSE(lock);
  EXPECT_EQ(lock.remaining(), 0ms);
  EXPECT_EQ(lock.token(), "");
  EXPECT_FALSE(lock.lost().stop_possible());
  EXPECT_FALSE(lock.extend(1s));
  EXPECT_ERROR(invalid_argument, lock.fence());
  EXPECT_EQ(lock.release(), ReleaseResult::not_held);
  EXPECT_FALSE(is_free("job"));
}

TEST_P(Contract, MovingHandsOverTheHoldAndAssigningReleases) {
  Lock first{client, "first"};
  const std::string token{first.token()};
  Lock moved{std::move(first)};
  EXPECT_EQ(first.release(), ReleaseResult::not_held);  // NOLINT(bugprone-use-after-move)
  EXPECT_EQ(moved.token(), token);
  EXPECT_FALSE(is_free("first"));

  Lock& same = moved;
  moved = std::move(same);
  EXPECT_TRUE(moved);

  moved = Lock{client, "second"};
  EXPECT_TRUE(is_free("first"));
  EXPECT_FALSE(is_free("second"));
}

TEST_P(Contract, ALockOutlivesItsClientAndIsReleasedOnAnyThread) {
  Lock lock{connect(), "job", {.watchdog = true}};
  EXPECT_TRUE(lock.extend(kLong));
  EXPECT_FALSE(is_free("job"));
  std::jthread{[own = std::move(lock)] { EXPECT_TRUE(own); }}.join();
  EXPECT_TRUE(is_free("job"));
}

TEST_P(Contract, OnlyOneOfSeveralReleasesCounts) {
  Lock lock{client, "job"};
  auto other = std::async(std::launch::async, [&] { return lock.release(); });
  const ReleaseResult own = lock.release();
  EXPECT_THAT((std::vector{own, other.get()}),
              testing::UnorderedElementsAre(ReleaseResult::released, ReleaseResult::not_held));
  EXPECT_FALSE(lock);
  EXPECT_FALSE(lock.extend(1s));
  EXPECT_THAT(events.kinds(), testing::ElementsAre("acquired", "released"));
}

TEST_P(Contract, ReleasingALostLockSaysSoAndSparesTheNextHolder) {
  Lock lock{client, "job"};
  lose("job");
  Lock next{rival, "job"};
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_EQ(next.release(), ReleaseResult::released);
  EXPECT_EVENTUALLY(events.kinds() == std::vector<std::string>{"acquired", "lost"});
}

TEST_P(Contract, AnUnansweredReleaseIsUnknownAndGoesOnInTheBackground) {
  support::EventRecorder log;
  const Client hasty = connect({.timeout = kHasty, .on_event = log.sink()});
  Lock lock{hasty, "job", {.ttl = kLong}};
  freeze();
  EXPECT_EQ(lock.release(), ReleaseResult::unknown);
  EXPECT_FALSE(lock);
  EXPECT_THAT(log.kinds(), testing::ElementsAre("acquired", "release_failed"));
  thaw();
  EXPECT_EVENTUALLY(is_free("job"));
}

TEST_P(Contract, ASilentStoreIsUnavailableNotBusy) {
  support::EventRecorder log;
  const Client hasty = connect({.timeout = 100ms, .on_event = log.sink()});
  freeze();
  EXPECT_ERROR(unavailable, hasty.ping());
  EXPECT_ERROR(unavailable, latchkey::inspect(hasty, "job"));
  EXPECT_ERROR_SAYING(unavailable, "\"job\"", Lock::try_acquire(hasty, "job"));
  EXPECT_ERROR(unavailable, Lock(hasty, "job")) << "without a first answer there is no wait";
  EXPECT_THAT(log.kinds(), testing::ElementsAre("acquire_failed", "acquire_failed"));
  thaw();
}

TEST_P(Contract, AnyBytesMakeAName) {
  using namespace std::string_literals;
  const std::vector names{"a"s,   "A"s,    "a/b"s,       "a%2Fb"s,
                          "a b"s, "a\0b"s, "a\r\n\xff"s, "{a}"s,
                          "}{"s,  "*"s,    "']]--\""s,   std::string(64 * 1024, 'n')};
  std::vector<Lock> locks;
  for (const std::string& name : names) {
    locks.push_back(Lock::try_acquire(client, name));
    EXPECT_TRUE(locks.back()) << name.substr(0, 20);
    EXPECT_FALSE(is_free(name)) << name.substr(0, 20);
  }
  for (Lock& lock : locks) EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_P(Contract, WhatIsPastALimitIsRefusedWithoutAskingTheStore) {
  constexpr std::chrono::milliseconds year = 24h * 365;
  const auto validity = Lock(client, "job", {.ttl = year}).remaining();
  EXPECT_GT(validity, std::min(year, features.longest_validity) * 98 / 100);
  EXPECT_LE(validity, features.longest_validity);

  const std::string too_long(64 * 1024 + 1, 'x');
  freeze();
  EXPECT_ERROR(invalid_argument, Lock(client, ""));
  EXPECT_ERROR(invalid_argument, Lock(client, too_long));
  EXPECT_ERROR(invalid_argument, Lock(client, "latchkey:{0}:fence"));
  EXPECT_ERROR(invalid_argument, latchkey::inspect(client, ""));
  EXPECT_ERROR_SAYING(invalid_argument, "TTL", Lock(client, "job", {.ttl = 9ms}));
  EXPECT_ERROR_SAYING(invalid_argument, "TTL", Lock(client, "job", {.ttl = year + 1ms}));
  EXPECT_ERROR_SAYING(invalid_argument, "max_hold", Lock(client, "job", {.max_hold = -1s}));
  EXPECT_ERROR_SAYING(invalid_argument, "margin", Lock(client, "job", {.margin = -1s}));
  EXPECT_ERROR_SAYING(invalid_argument, "margin", Lock(client, "job", {.margin = 30s}));
  EXPECT_ERROR_SAYING(invalid_argument, "owner", Lock(client, "job", {.owner = too_long}));
  EXPECT_ERROR_SAYING(invalid_argument, "replicas", Lock(client, "job", {.replicas = -1}));
  EXPECT_ERROR_SAYING(invalid_argument, "timeout", connect({.timeout = 0s}));
}

TEST_P(Contract, ReplicasAreNeverTakenOnTrust) {
  const Client hasty = connect({.timeout = kHasty});
  const auto code =
      features.replicas ? latchkey::Errc::not_replicated : latchkey::Errc::unsupported;
  EXPECT_TRUE(support::fails_with(code, "", [&] {
    const Lock lock{hasty, "job", {.ttl = kLong, .replicas = 1}};
  }));
  EXPECT_EVENTUALLY(is_free("job"));
}

}  // namespace contract
