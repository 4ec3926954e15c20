// A pause, a failover and a restart on each of four stores. Where a store lets two hold the lock,
// the test shows that it does.

#include <atomic>

#include <latchkey/etcd.hpp>
#include <latchkey/fence.hpp>

#include "redlock/nodes.hpp"
#include "support/etcd_cluster.hpp"
#include "support/replica_set.hpp"
#include "support/shared.hpp"

namespace redlock_test {
namespace {

/// A holder with the watchdog on is stopped until a rival has the lock, and then goes on.
void pause_a_holder(const std::function<Client()>& connect, latchkey::LockOptions options) {
  struct Notes {
    std::atomic<std::int64_t> fence;
    std::atomic<bool> holding;
    std::atomic<bool> overtaken;
  };
  const support::Shared<Notes> notes;
  options.ttl = 1s;
  options.watchdog = true;
  support::Process holder = support::fork_test([&] {
    Lock lock{connect(), "job", options};
    if (options.fencing) notes->fence = lock.fence();
    notes->holding = true;
    ASSERT_EVENTUALLY(notes->overtaken);
    EXPECT_FALSE(lock.held());
    EXPECT_EQ(lock.release(), ReleaseResult::lost);
  });
  ASSERT_EVENTUALLY(notes->holding);
  holder.pause();
  options.ttl = kLongTtl;
  Lock rival{connect(), "job", options};
  notes->overtaken = true;
  holder.resume();
  EXPECT_TRUE(support::succeeds(holder));
  EXPECT_TRUE(rival.extend(kLongTtl));

  if (!options.fencing) return;
  latchkey::FenceGuard resource;
  resource.run(rival.fence(), [] {});
  EXPECT_ERROR(stale_fence, resource.run(notes->fence, [] {}));
}

TEST(PausedHolder, OnOneRedisIsOvertakenAndFencedOff) {
  const support::RedisServer server;
  pause_a_holder([&] { return Client{server.url()}; }, {.fencing = true});
}

TEST(PausedHolder, WithAReplicaIsOvertakenAndFencedOff) {
  support::ReplicaSet set;
  pause_a_holder([&] { return Client{set.primary().url()}; }, {.fencing = true, .replicas = 1});
}

TEST(PausedHolder, OnRedlockIsOvertakenWithNoFence) {
  const Nodes nodes{5};
  pause_a_holder([&] { return nodes.client(); }, {});
}

TEST(PausedHolder, OnEtcdIsOvertakenAndFencedOff) {
  const support::EtcdCluster etcd{{.nodes = 3}};
  pause_a_holder([&] { return latchkey::etcd::connect(etcd.url()); }, {.fencing = true});
}

/// A primary whose replica can be made to lag.
class KilledRedisPrimary : public testing::Test {
 protected:
  KilledRedisPrimary() {
    replica_.call({"REPLICAOF", "127.0.0.1", std::to_string(link_.port())});
    support::wait_for_sync(primary_, replica_);
  }
  void fail_over() {
    primary_.kill();
    replica_.call({"REPLICAOF", "NO", "ONE"});
  }

  support::RedisServer primary_;
  support::FaultProxy link_{primary_.port()};
  support::RedisServer replica_;
  const Client old_{primary_.url(), {.timeout = 1s}};
  const Client promoted_{replica_.url()};
};

TEST_F(KilledRedisPrimary, LetsTwoHoldALockThatWasNotReplicated) {
  link_.hold();
  const Lock holder{old_, "job", {.ttl = kLongTtl, .watchdog = true, .fencing = true}};
  fail_over();
  const Lock rival = Lock::try_acquire(promoted_, "job", {.fencing = true});
  ASSERT_TRUE(rival.held() && holder.held());
  EXPECT_GT(rival.fence(), holder.fence());
}

TEST_F(KilledRedisPrimary, KeepsALockThatTheReplicaAcknowledged) {
  const Lock holder{old_, "job", {.ttl = kLongTtl, .watchdog = true, .replicas = 1}};
  link_.hold();
  EXPECT_ERROR(not_replicated, Lock::try_acquire(old_, "later", {.replicas = 1}));
  fail_over();
  EXPECT_FALSE(support::granted(Lock::try_acquire(promoted_, "job")));
  EXPECT_TRUE(holder.held());
}

void expect_kept(Lock& holder, const Client& rival, Nodes* restarted = nullptr) {
  EXPECT_TRUE(holder.extend(kLongTtl));
  EXPECT_FALSE(support::granted(Lock::try_acquire(rival, "job")));
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  // A Redlock release returns once a majority has it. While two nodes are in their grace, the rival
  // needs all of the others.
  if (restarted != nullptr) {
    ASSERT_EVENTUALLY(restarted->having("job") == 0);
  }
  EXPECT_TRUE(support::granted(Lock::try_acquire(rival, "job")));
}

latchkey::LockOptions watched(int replicas = 0) {
  return {.ttl = kLongTtl, .watchdog = true, .replicas = replicas};
}

TEST(KilledPrimary, RedlockKeepsTheLockWithoutTwoOfFive) {
  Nodes nodes{5};
  Lock holder{nodes.warm_client(), "job", watched()};
  ASSERT_EVENTUALLY(nodes.having("job") == 5);
  nodes[0].kill();
  nodes[1].kill();
  expect_kept(holder, nodes.client());
}

TEST(KilledPrimary, EtcdKeepsTheLockWithoutItsLeader) {
  support::EtcdCluster etcd{{.nodes = 3}};
  const auto connect = [&] {
    return latchkey::etcd::connect(etcd.url(), {.timeout = kLongTimeout});
  };
  Lock holder{connect(), "job", watched()};
  etcd.kill(etcd.leader());
  etcd.wait_until_healthy();
  expect_kept(holder, connect());
}

TEST(Restart, OneRedisGivesTheLockBack) {
  support::RedisServer server;
  Lock holder{Client{server.url()}, "job", watched()};
  server.restart();
  expect_kept(holder, Client{server.url(), {.timeout = kLongTimeout}});
}

TEST(Restart, OneRedisKeepsTheLockInItsAppendOnlyFile) {
  support::RedisServer server{{.args = {"--appendonly", "yes", "--appendfsync", "always"}}};
  Lock holder{Client{server.url()}, "job", watched()};
  server.restart();
  expect_kept(holder, Client{server.url()});
}

TEST(Restart, APrimaryGivesTheLockBackThoughItEmptiesItsReplica) {
  support::ReplicaSet set;
  Lock holder{Client{set.primary().url()}, "job"};
  set.primary().restart_empty();
  support::wait_for_sync(set.primary(), set.replica());
  expect_kept(holder, Client{set.primary().url()});
}

TEST(Restart, RedlockKeepsTheLockOverTwoOfFive) {
  Nodes nodes{5};
  Lock holder{nodes.warm_client(), "job", watched()};
  ASSERT_EVENTUALLY(nodes.having("job") == 5);
  nodes[0].restart();
  nodes[1].restart();
  expect_kept(holder, nodes.client(), &nodes);
}

TEST(Restart, RedlockGivesTheLockBackOverThreeOfFive) {
  Nodes nodes{5};
  Lock holder{nodes.warm_client(), "job", {.ttl = kLongTtl}};
  ASSERT_EVENTUALLY(nodes.having("job") == 5);
  for (const std::size_t node : {0U, 1U, 2U}) nodes[node].restart();
  expect_kept(holder, nodes.client({.timeout = kLongTimeout}), &nodes);
}

TEST(Restart, RedlockGivesBackALockWithABareMajorityOverOneOfFive) {
  Nodes nodes{5};
  const Client rival = nodes.client({.timeout = kLongTimeout});
  nodes.proxy(3).refuse();
  nodes.proxy(4).refuse();
  Lock holder{nodes.client(), "job", watched()};
  nodes[0].restart();
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", 1500ms)));
  EXPECT_EQ(holder.release(), ReleaseResult::released);
}

TEST(Restart, EtcdKeepsTheLockOverAllThree) {
  support::EtcdCluster etcd{{.nodes = 3}};
  const auto connect = [&] {
    return latchkey::etcd::connect(etcd.url(), {.timeout = kLongTimeout});
  };
  Lock holder{connect(), "job", watched()};
  for (std::size_t node = 0; node < etcd.size(); ++node) etcd.kill(node);
  for (std::size_t node = 0; node < etcd.size(); ++node) etcd.restart(node);
  etcd.wait_until_healthy();
  expect_kept(holder, connect());
}

}  // namespace
}  // namespace redlock_test
