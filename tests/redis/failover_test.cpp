// Replicas and failovers, with no option set.

#include "common.hpp"
#include "support/fault_proxy.hpp"
#include "support/replica_set.hpp"
#include "support/sentinel_set.hpp"

namespace redis_test {
namespace {

void stop_replication(const RedisServer& primary) {
  primary.call(words_of("ACL SETUSER default -psync -sync"));
  primary.call({"CLIENT", "KILL", "TYPE", "replica"});
}

TEST(DefaultReplicas, AServerWithoutOneGetsNoWaitAndTheShorterTtl) {
  const RedisServer server;
  const Client client{server.url(), patient()};
  expect_hand_over(client);
  const Lock lock{client, "job"};
  EXPECT_EQ(server.calls("wait"), 0);
  EXPECT_LE(server.call({"PTTL", "job"}).integer, 30'000);
}

TEST(DefaultReplicas, EveryOneHasAGrantWhenItReturnsAndTheTtlOutlastsAFailover) {
  support::ReplicaSet set;
  support::FaultProxy link{set.primary().port()};
  const RedisServer far{{.config = "replicaof 127.0.0.1 " + std::to_string(link.port())}};
  support::wait_for_sync(set.primary(), far);
  link.delay(20ms);
  const Client client{set.primary().url(), patient()};
  for (const Resource& resource : {Resource{"job"}, Resource::shared("job")}) {
    const Lock lock{client, resource};
    EXPECT_THAT(far.call({"GET", "job"}).text, testing::HasSubstr(std::string{lock.token()}));
    EXPECT_EVENTUALLY(lock.remaining() > 30s);
  }
  const auto waits = set.primary().calls("wait");
  const Lock unconfirmed{client, "job", {.replicas = 0}};
  EXPECT_EQ(set.primary().calls("wait"), waits);
}

TEST(DefaultReplicas, OneThatFreezesOrDiesCostsNoLockAndRaisesAnEvent) {
  for (const bool dies : {false, true}) {
    support::ReplicaSet set;
    Warnings warnings;
    const Client client{set.primary().url(), warnings.listen({.timeout = 4s})};
    Lock held{client, "held", {.ttl = 3s}};
    dies ? set.replica().kill() : set.replica().freeze();
    expect_hand_over(client);
    EXPECT_FALSE(support::granted(
        Lock::try_acquire_for(Client{set.primary().url(), patient()}, "held", 3s)));
    EXPECT_EQ(held.release(), ReleaseResult::released);
    EXPECT_THAT(warnings.of(Kind::replica_lagging), testing::SizeIs(1));
  }
}

TEST(DefaultReplicas, WithoutWaitLocksWorkWithOneWarning) {
  support::ReplicaSet set;
  set.primary().call(words_of("ACL SETUSER default -wait"));
  Warnings warnings;
  expect_hand_over(Client{set.primary().url(), warnings.listen()});
  EXPECT_THAT(warnings.of(Kind::unprotected), testing::ElementsAre(testing::HasSubstr("WAIT")));
}

TEST(Failover, AHolderKeepsALockThatThePromotedReplicaLacks) {
  support::SentinelSet set{{.sentinels = 1}};
  const RedisServer& old = set.primary();
  const Client client{set.url(), patient()};
  std::optional<Lock> earlier{std::in_place, client, "stale"};
  stop_replication(old);
  earlier.reset();
  Lock missing{client, "missing"};
  Lock stale{client, "stale"};
  EXPECT_GT(missing.remaining(), 30s);

  const RedisServer& promoted = set.fail_over_by(0);
  const Client rival{set.url(), patient()};
  EXPECT_TRUE(is_busy(rival, "missing"));
  EXPECT_EQ(promoted.call({"GET", "missing"}), missing.token());
  EXPECT_EQ(promoted.call({"GET", "stale"}), stale.token());
  EXPECT_EQ(missing.release(), ReleaseResult::released);
  EXPECT_EQ(stale.release(), ReleaseResult::released);
}

TEST(Failover, APrimaryThatIsCutOffWithItsHolderConfirmsNothing) {
  support::SentinelSet set{{.sentinels = 1}};
  support::FaultProxy link{set.sentinel(0).port()};
  const Client client{"redis+sentinel://" + link.address() + "/locks", {.timeout = 1s}};
  const Lock holder{client, "job", {.ttl = 2s}};
  const RedisServer& old = set.primary();
  link.swallow();
  stop_replication(old);
  EXPECT_TRUE(fails(Errc::unavailable, "", locking(client, "other")));
  EXPECT_EVENTUALLY(!holder.held());
  link.restore();
  EXPECT_EVENTUALLY(!support::error_from(locking(client, "other"))) << "the sentinel vouches again";
}

}  // namespace
}  // namespace redis_test
