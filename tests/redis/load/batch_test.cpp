// Requests that leave in one write share script calls. Those of a Resource::all always do.

#include <set>

#include "redis/load/fixture.hpp"
#include "support/redis_cluster.hpp"

namespace waiting {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const LockOptions fenced{.ttl = 1h, .fencing = true};

using Batches = OnRedis;

TEST_F(Batches, ReleasesShareBoundedScriptCalls) {
  Lock lock{redis, Resource::all(numbers(200)), lasting};
  support::RequestLog log{server};
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(count_scripts(log.take_names()), 4U);
  EXPECT_THAT(server.keys(), IsEmpty());
}

TEST_F(Batches, RenewalsShareBoundedScriptCalls) {
  Lock lock{redis, Resource::all(numbers(200)), lasting};
  ASSERT_TRUE(lock.extend(2h));  // Connects, and writes the ages.
  support::RequestLog log{server};
  EXPECT_TRUE(lock.extend(150min));
  EXPECT_GT(server.call({"PTTL", "1199"}).integer, 2 * 3600 * 1000);
  EXPECT_EQ(count_scripts(log.take_names()), 4U);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_THAT(server.keys(), IsEmpty());
}

TEST_F(Batches, EachFencedLockGetsItsOwnRisingFence) {
  const auto names = numbers(10, "{one}");
  Lock earlier{redis, names.back(), fenced};
  earlier.release();
  support::RequestLog log{server};
  const Lock lock{redis, Resource::all(names), fenced};
  EXPECT_EQ(count_scripts(log.take_names()), 1U);
  for (const std::string& name : names) EXPECT_GT(lock.fence(name), earlier.fence());
  std::set<std::int64_t> fences;
  for (const std::string& name : names) fences.insert(lock.fence(name));
  EXPECT_EQ(fences.size(), names.size());
}

TEST_F(Batches, ABusyLockAmongFencedOnesIsBusyAndUntouched) {
  server.call({"SET", "1003", "theirs"});
  EXPECT_FALSE(held(Lock::try_acquire(redis, Resource::all(numbers(10)), fenced)));
  EXPECT_THAT(server.keys("1*"), ElementsAre("1003"));
  EXPECT_EQ(server.call({"GET", "1003"}), "theirs");
}

TEST_F(Batches, EachReleaseKeepsItsOwnResultAndHandOver) {
  Lock lock{redis, Resource::all({"a", "b", "c", "job"}), lasting};
  auto waiter = enqueue(connect());
  server.call({"SET", "a", "theirs"});
  server.call({"DEL", "b"});
  server.call({"LPUSH", "b", "a list"});
  WakeUps wake_ups{server};
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  const Lock next = outcome(waiter);
  EXPECT_EQ(wake_ups.count(), 1);
  EXPECT_THAT(server.keys("?"), ElementsAre("a", "b"));
}

TEST_F(Batches, ARenewalThatFindsOneLockGoneLeavesTheOthersKey) {
  Lock lock{redis, Resource::all(numbers(10)), lasting};
  ASSERT_TRUE(lock.extend(1h));
  server.call({"SET", "1005", "theirs", "PX", "60000"});
  EXPECT_FALSE(lock.extend(2h));
  EXPECT_LE(server.call({"PTTL", "1005"}).integer, 60000);
}

TEST_F(Batches, SurviveAFlushOfTheScripts) {
  for (int round = 0; round < 2; ++round) {
    Lock lock{redis, Resource::all(numbers(10)), fenced};
    EXPECT_GT(lock.fence("1009"), 0);
    EXPECT_TRUE(lock.extend(2h));
    EXPECT_EQ(lock.release(), ReleaseResult::released);
    server.call({"SCRIPT", "FLUSH"});
  }
}

TEST_F(Batches, AUserWithoutMgetTriesOnceForEachConnection) {
  server.call({"ACL", "SETUSER", "app", "on", ">secret", "~*", "&*", "+@all", "-mget"});
  const Client client = connect("redis://app:secret@" + server.address());
  for (int round = 0; round < 5; ++round) {
    Lock lock{client, Resource::all(numbers(10)), fenced};
    EXPECT_GT(lock.fence("1009"), 0);
    EXPECT_TRUE(lock.extend(2h));
    EXPECT_EQ(lock.release(), ReleaseResult::released);
  }
  EXPECT_LE(server.call({"ACL", "LOG"})[0][1].integer, 2);
}

TEST_F(Batches, ALostReplyToABatchLeavesNothingAndClaimsNoLoss) {
  const Client client = connect(proxy().url());
  client.ping();
  proxy().on_next("MGET", support::Fault::close_before_reply);
  Lock retried{client, Resource::all(numbers(10)), fenced};
  EXPECT_GT(retried.fence("1000"), 0);
  EXPECT_EQ(retried.release(), ReleaseResult::released);

  // Only a connection's first batch of releases has the script's text.
  Lock lock{connect(proxy().url()), Resource::all(numbers(10)), fenced};
  const auto rule = proxy().on_next("any_queue", support::Fault::close_before_reply);
  EXPECT_EQ(lock.release(), ReleaseResult::unknown);
  EXPECT_TRUE(rule.fired());
  EXPECT_THAT(server.keys("1*"), IsEmpty());
}

TEST(BatchesOnACluster, MergeOnlyWithinASlot) {
  support::RedisCluster cluster{{.primaries = 1}};
  const Client client{cluster.url(), {.timeout = kPatience}};
  auto names = numbers(10, "{a}");
  for (const std::string& name : numbers(10, "{b}")) names.push_back(name);
  Lock lock{client, Resource::all(names), fenced};
  support::RequestLog log{cluster.node(0)};
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(count_scripts(log.take_names()), 2U);
}

TEST_F(Batches, OnALongLinkANewConnectionHoldsNoRequestBack) {
  proxy().delay(2ms);
  const Client client = connect(proxy().url());
  Lock{client, "warm"}.release();
  const auto take = [&](const char* name) {
    auto lock = std::async(std::launch::async, [&client, name] { return Lock{client, name}; });
    support::wait_until("the request", [&] { return server.call({"EXISTS", name}).integer == 1; });
    return lock;
  };

  proxy().hold(support::Direction::replies);
  auto first = take("first");
  auto second = take("second");
  proxy().restore();
  EXPECT_TRUE(held(outcome(first)));
  EXPECT_TRUE(held(outcome(second)));
}

TEST_F(Batches, TheNextLocalWaitersClaimGoesRightBehindTheRelease) {
  const Client client = connect(proxy().url());
  std::optional<Lock> holder{std::in_place, client, "job", lasting};
  auto warm = enqueue(client);  // Loads the scripts.
  auto waiter = enqueue(client);
  holder.emplace();
  holder.emplace(outcome(warm));

  proxy().hold(support::Direction::replies);
  auto released = std::async(std::launch::async, [&] { return holder->release(); });
  // A claim sets the whole TTL, and the client has heard nothing.
  support::wait_until("the claim", [&] {
    return waiters() == 0 && server.call({"PTTL", "job"}).integer > 60'000 &&
           server.call({"GET", "job"}) != holder->token();
  });
  proxy().restore();
  EXPECT_EQ(outcome(released), ReleaseResult::released);
  EXPECT_TRUE(held(outcome(waiter)));
}

}  // namespace
}  // namespace waiting
