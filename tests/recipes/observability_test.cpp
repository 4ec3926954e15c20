#include <future>

#include "recipes/fixture.hpp"

namespace recipes {
namespace {

using ObservabilityTest = WithRedis;

TEST_F(ObservabilityTest, EventsCarryWaitAndHoldTimes) {
  const Client watched{server.url(), {.prefix = "app:", .on_event = log.sink()}};
  client = Client{server.url(), {.prefix = "app:", .timeout = 20s}};
  Lock rival{client, "job"};
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(watched, "job", 30ms)));
  EXPECT_GE(log.of(Kind::busy).at(0).waited, 30ms);

  const auto began = std::chrono::steady_clock::now();
  auto waiter = std::async(std::launch::async, [&] {
    const Lock lock{watched, "job"};
    std::this_thread::sleep_for(20ms);
  });
  await_waiters("job", 1);
  std::this_thread::sleep_for(50ms);
  rival.release();
  waiter.get();
  const auto ended = std::chrono::steady_clock::now();

  const Event acquired = log.of(Kind::acquired).at(0);
  EXPECT_EQ(acquired.name, "job");
  EXPECT_GE(acquired.waited, 50ms);
  EXPECT_LE(acquired.waited, ended - began - 20ms);
  const Event released = log.of(Kind::released).at(0);
  EXPECT_GE(released.held, 20ms);
  EXPECT_LE(released.held, ended - began);
  EXPECT_FALSE(released.warning());
}

TEST_F(ObservabilityTest, ALongHoldWarnsOnceWhileItLasts) {
  {
    const Client watched{server.url(), {.on_event = log.sink(), .long_hold = 50ms}};
    const Lock lock{watched, "slow"};
    ASSERT_EVENTUALLY(!log.of(Kind::long_hold).empty());
    EXPECT_FALSE(support::granted(Lock::try_acquire_for(client, "slow", 120ms)));
  }
  {
    const Client lenient{server.url(), {.on_event = log.sink(), .long_hold = 1h}};
    const Lock lock{lenient, "quick"};
  }
  const std::vector<Event> warnings = log.of(Kind::long_hold);
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_TRUE(warnings[0].warning());
  EXPECT_GE(warnings[0].held, 50ms);
  EXPECT_THAT(warnings[0].message, HasSubstr("\"slow\""));
}

TEST_F(ObservabilityTest, AnOperatorAsksWhoHoldsALock) {
  EXPECT_EQ(inspect(client, "job").kind, LockInfo::Kind::free);
  const Lock lock{client, "job", {.ttl = 1h, .owner = "web-1 pid 7"}};
  const Process waiter = fork_test([&] { const Lock next{client, "job"}; });
  await_waiters("job", 1);

  const LockInfo info = inspect(client, "job");
  EXPECT_EQ(info.kind, LockInfo::Kind::exclusive);
  ASSERT_EQ(info.holders.size(), 1);
  EXPECT_EQ(info.holders[0].token, lock.token());
  EXPECT_EQ(info.holders[0].owner, "web-1 pid 7");
  EXPECT_GT(info.remaining, 59min);
  EXPECT_LE(info.remaining, 1h);
}

TEST_F(ObservabilityTest, InspectListsEveryReaderAndKnowsForeignKeys) {
  const Lock first{client, Resource::shared("doc"), {.ttl = 1min, .owner = "a"}};
  const Lock second{client, Resource::shared("doc"), {.ttl = 1h, .owner = "b"}};
  const LockInfo info = inspect(client, "doc");
  EXPECT_EQ(info.kind, LockInfo::Kind::shared);
  ASSERT_EQ(info.holders.size(), 2);
  EXPECT_EQ(info.holders[0].owner, "a");
  EXPECT_LE(info.holders[0].remaining, 1min);
  EXPECT_GT(info.holders[1].remaining, 59min);

  server.call({"HSET", "data", "field", "value"});
  EXPECT_EQ(inspect(client, "data").kind, LockInfo::Kind::foreign);
}

TEST_F(ObservabilityTest, MetricsCountWhatAClientDoes) {
  const Metrics metrics;
  const Client watched{server.url(), {.on_event = metrics}};
  Lock lock{watched, "job"};
  EXPECT_FALSE(support::granted(Lock::try_acquire(watched, "job")));
  server.call({"DEL", "job"});
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  for (const char* line : {"latchkey_wait_seconds_count{group=\"all\",kind=\"acquired\"} 1\n",
                           "latchkey_wait_seconds_count{group=\"all\",kind=\"busy\"} 1\n",
                           "latchkey_hold_seconds_count{group=\"all\",kind=\"lost\"} 1\n"}) {
    EXPECT_THAT(metrics.text(), HasSubstr(line));
  }
}

}  // namespace
}  // namespace recipes
