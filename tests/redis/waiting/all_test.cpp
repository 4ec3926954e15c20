#include <algorithm>
#include <thread>
#include <vector>

#include "redis/waiting/fixture.hpp"
#include "support/redis_cluster.hpp"

namespace waiting {
namespace {

using All = OnRedis;

std::vector<std::string> numbered(int count) {
  std::vector<std::string> names;
  while (count > 0) names.push_back(std::to_string(--count));
  return names;
}

TEST_F(All, TakesUpTo1024Names) {
  Lock lock{redis, Resource::all(numbered(1024)), lasting};
  EXPECT_EQ(server.keys().size(), 1024U);
  EXPECT_TRUE(lock.extend(2h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(server.keys().size(), 0U);
  for (const int count : {0, 1025}) {
    EXPECT_ERROR_SAYING(invalid_argument, "1 to 1024", Lock(redis, Resource::all(numbered(count))));
  }
}

TEST_F(All, DuplicatesAreHarmless) {
  Lock lock = Lock::try_acquire(redis, Resource::all({"b", "a", "b", "a"}), lasting);
  EXPECT_THAT(server.keys(), testing::ElementsAre("a", "b"));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(All, OppositeOrdersDoNotDeadlock) {
  std::atomic<int> inside = 0;
  const auto work = [&](const std::vector<std::string>& names) {
    const Client client = connect();
    for (int round = 0; round < 25; ++round) {
      const Lock lock = Lock::try_acquire_for(client, Resource::all(names), kPatience, lasting);
      ASSERT_TRUE(lock.held());
      EXPECT_EQ(++inside, 1);
      client.ping();
      --inside;
    }
  };
  {
    const std::jthread first{work, std::vector<std::string>{"a", "b"}};
    const std::jthread second{work, std::vector<std::string>{"c", "b"}};
    const std::jthread third{work, std::vector<std::string>{"c", "a"}};
    work({"c", "b", "a"});
  }
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(All, LeavesNoneHeldWhenBusyTimedOutCancelledOrRefused) {
  const Resource names = Resource::all({"a", "job", "z"});
  const Lock holder{redis, "job", lasting};
  EXPECT_FALSE(held(Lock::try_acquire(redis, names, lasting)));
  EXPECT_THAT(server.keys(), testing::ElementsAre("job"));
  EXPECT_FALSE(held(Lock::try_acquire_for(redis, names, 100ms, lasting)));
  EXPECT_EVENTUALLY(server.keys().size() == 1);

  std::stop_source stop;
  auto cancelled = enqueue(redis, names, lasting, stop.get_token());
  EXPECT_THAT(server.keys("?"), testing::ElementsAre("a"));
  stop.request_stop();
  EXPECT_FALSE(held(outcome(cancelled)));
  EXPECT_EVENTUALLY(server.keys().size() == 1);

  server.call({"HSET", "hash", "field", "value"});
  EXPECT_ERROR_SAYING(refused, "\"hash\"", Lock(redis, Resource::all({"a", "hash"}), lasting));
  EXPECT_EVENTUALLY(server.keys("?").empty());
}

TEST_F(All, LosingOneLosesTheLock) {
  Lock lock{redis, Resource::all({"a", "b", "c"}), lasting};
  const std::stop_token lost = lock.lost();
  server.call({"SET", "b", "theirs"});
  EXPECT_FALSE(lock.extend(1h));
  EXPECT_FALSE(lock.held());
  EXPECT_EVENTUALLY(lost.stop_requested());
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_THAT(server.keys(), testing::ElementsAre("b"));
}

TEST_F(All, HasAFenceForEachName) {
  const LockOptions options{.ttl = 1h, .fencing = true};
  const Client client{server.url(), {.prefix = "app:", .timeout = 20s}};
  const std::int64_t earlier = support::fence_of(Lock{client, "b", options});
  Lock lock{client, Resource::all({"b", "a"}), options};
  EXPECT_GT(lock.fence("a"), 0);
  EXPECT_GT(lock.fence("b"), earlier);
  EXPECT_ERROR_SAYING(invalid_argument, "fence(name)", lock.fence());
  EXPECT_ERROR(invalid_argument, lock.fence("c"));
  lock.release();
  EXPECT_GT(support::fence_of(Lock(client, "b", options)), lock.fence("b"));
}

TEST(AllOnCluster, WaitsForAndTakesNamesInManySlots) {
  support::RedisCluster cluster;
  const Client client{cluster.url(), {.timeout = 20s}};
  Lock reader{client, Resource::shared("7"), lasting};
  auto asked = ask(client, Resource::all(numbered(20)));
  ASSERT_EVENTUALLY(latchkey::inspect(client, "7").waiters == 1);
  reader.release();
  Lock lock = outcome(asked);
  for (auto& node : cluster.nodes()) EXPECT_THAT(node.keys(), testing::Not(testing::IsEmpty()));
  EXPECT_TRUE(lock.extend(2h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  for (auto& node : cluster.nodes()) EXPECT_THAT(node.keys(), testing::IsEmpty());
}

}  // namespace
}  // namespace waiting
