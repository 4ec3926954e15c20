#include "common.hpp"
#include "support/sentinel_set.hpp"

namespace redis_test {
namespace {

using support::SentinelSet;

TEST(Sentinel, FindsThePrimaryWithUsersPasswordsAndADatabase) {
  SentinelSet set{{.sentinels = 1,
                   .replicas = 0,
                   .redis = {.password = "secret1"},
                   .sentinel_password = "secret2"}};
  expect_hand_over(Client{set.url(), patient()});

  const auto client = [&](const std::string& login, const std::string& rest) {
    return Client{"redis+sentinel://" + login + set.addresses() + rest, patient()};
  };
  set.primary().call(words_of("ACL SETUSER app on >secret3 ~* &* +@all"));
  set.sentinel(0).call(
      words_of("ACL SETUSER finder on >secret4 +sentinel|get-master-addr-by-name"));
  const Lock lock{
      client("app:secret3@", "/locks/2?sentinel_username=finder&sentinel_password=secret4"), "job"};
  EXPECT_THAT(set.primary().info("db2"), testing::StartsWith("keys=2,"));  // With the grace's.

  EXPECT_TRUE(fails(Errc::denied, "sentinel_password", locking(client(":secret1@", "/locks"))));
  EXPECT_TRUE(fails(Errc::denied, "sentinel " + set.addresses(),
                    locking(client(":secret1@", "/locks?sentinel_password=secret9"))));
  EXPECT_TRUE(fails(Errc::denied, set.primary().address(),
                    locking(client(":secret9@", "/locks?sentinel_password=secret2"))));
}

TEST(Sentinel, MistakenUrlsSayWhatIsWrong) {
  SentinelSet set{{.sentinels = 1, .replicas = 0}};
  const auto through = [](const std::string& url) { return locking(Client{url, patient()}); };
  EXPECT_TRUE(fails(Errc::refused, "no service \"other\"",
                    through("redis+sentinel://" + set.addresses() + "/other")));
  EXPECT_TRUE(
      fails(Errc::invalid_argument, "this is a sentinel", through("redis://" + set.addresses())));
  EXPECT_TRUE(fails(Errc::invalid_argument, "not a sentinel",
                    through("redis+sentinel://" + set.primary().address() + "/locks")));
}

TEST(Sentinel, DeadAndFrozenSentinelsArePassedOver) {
  SentinelSet set{{.replicas = 0}};
  set.sentinel(0).kill();
  set.sentinel(1).freeze();
  const Client client{set.url(), {.timeout = 4s}};
  expect_hand_over(client);

  // The primary is known by now, so the sentinels are not needed.
  set.sentinel(2).freeze();
  const auto until = std::chrono::steady_clock::now() + 400ms;  // Past their answer's freshness.
  while (std::chrono::steady_clock::now() < until) expect_hand_over(client);

  set.sentinel(1).kill();
  set.sentinel(2).kill();
  expect_hand_over(client);
  EXPECT_TRUE(
      fails(Errc::unavailable, "sentinel 127.0.0.1", locking(Client{set.url(), {.timeout = 1s}})));
}

TEST(Sentinel, HoldersAndWaitersFollowAForcedFailover) {
  SentinelSet set{{.sentinels = 1}};
  const Client client{set.url(), patient()};
  const Client rival{set.url(), patient()};
  Lock holder{client, "job", {.ttl = 1h, .fencing = true, .replicas = 1}};
  auto waiter = wait_for(rival, "job", kFenced);
  ASSERT_EVENTUALLY(latchkey::inspect(client, "job").waiters == 1);

  // The old primary drops no connection, and goes on granting locks. Here it is never demoted.
  const RedisServer& old = set.primary();
  old.call({"ACL", "SETUSER", "default", "-replicaof", "-slaveof"});
  const RedisServer& promoted = set.fail_over();
  const auto has_followed = [&promoted](const Client& each) {
    const Lock probe{each, "probe"};
    return promoted.call({"GET", "probe"}) == probe.token();
  };
  EXPECT_EVENTUALLY(has_followed(client) && has_followed(rival));
  EXPECT_EQ(old.info("role"), "master");
  EXPECT_EQ(promoted.call({"GET", "job"}), holder.token());
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  const Lock next = waiter.get();
  ASSERT_TRUE(next.held());
  EXPECT_EQ(promoted.call({"GET", "job"}), next.token());
  EXPECT_GT(next.fence(), holder.fence());
}

TEST(Sentinel, HoldersAndWaitersLiveThroughThePrimarysDeath) {
  SentinelSet set{{.sentinels = 1}};
  const Client client{set.url(), patient()};
  Lock holder{client, "job", {.ttl = 1h, .replicas = 1}};
  const Lock forgotten{client, "forgotten", kLong};
  auto waiter = wait_for(Client{set.url(), patient()}, "job");
  ASSERT_EVENTUALLY(latchkey::inspect(client, "job").waiters == 1);

  RedisServer& old = set.primary();
  support::wait_for_sync(old, set.nodes().back());
  old.kill();
  // As if that write had not reached it.
  const RedisServer& replica = set.nodes().back();
  replica.call({"CONFIG", "SET", "replica-read-only", "no"});
  ASSERT_EQ(replica.call({"DEL", "forgotten"}), 1);

  const RedisServer& promoted = set.wait_for_new_primary(old);
  EXPECT_EVENTUALLY(promoted.call({"GET", "forgotten"}) == forgotten.token());
  EXPECT_TRUE(holder.held() && forgotten.held());
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  const Lock next = waiter.get();
  EXPECT_EQ(promoted.call({"GET", "job"}), next.token());
}

}  // namespace
}  // namespace redis_test
