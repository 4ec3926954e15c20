// One server that evicts, refuses writes, or is a replica.

#include <filesystem>

#include <latchkey/run_once.hpp>

#include "common.hpp"
#include "support/fault_proxy.hpp"

namespace redis_test {
namespace {

TEST(Reconnect, HeldLocksAreCheckedAtOnceAndGetBackNoMoreThanTheirLease) {
  const RedisServer server;
  const Client client{server.url(), patient()};
  const Lock kept{client, "kept", {.ttl = 1h, .watchdog = false}};
  const Lock gone{client, "gone", kLong};
  server.call({"DEL", "gone"});
  server.call({"PEXPIRE", "kept", "600000"});
  server.call({"CLIENT", "KILL", "TYPE", "normal"});
  EXPECT_EVENTUALLY(!gone.held());
  EXPECT_TRUE(kept.held());
  const auto left = [&] { return server.call({"PTTL", "kept"}).integer; };
  EXPECT_EVENTUALLY(left() >= kept.remaining().count());
  EXPECT_LT(left(), 3'600'000);
}

TEST(Eviction, TheServerEvictsKeysAfterAWarningAndTheLossIsReportedAndFencesRise) {
  const RedisServer server{{.args = {"--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"}}};
  Warnings warnings;
  const Client client{server.url(), warnings.listen()};
  Lock first{client, "job", kFenced};
  EXPECT_EVENTUALLY(warnings.of(Kind::eviction_risk).size() == 1);

  server.call({"CONFIG", "SET", "maxmemory", "1"});
  ASSERT_EVENTUALLY(server.keys().empty());
  server.call({"CONFIG", "SET", "maxmemory", "64mb"});
  EXPECT_FALSE(first.extend(1h));
  EXPECT_EVENTUALLY(warnings.of(Kind::lost).size() == 1);
  const Client careless{server.url(), patient({.restart_grace = 0s})};
  EXPECT_GT(support::fence_of(Lock(careless, "job", kFenced)), first.fence());
  EXPECT_THAT(warnings.of(Kind::eviction_risk),
              testing::ElementsAre(testing::HasSubstr("allkeys-lru")));
}

TEST(Eviction, AServerThatIsEvictingGrantsNothingUnlessThatIsAllowed) {
  const RedisServer server{{.args = {"--maxmemory", "8mb", "--maxmemory-policy", "volatile-lru"}}};
  const Client client{server.url(), patient()};
  int runs = 0;
  const auto daily = [&] { latchkey::run_once(client, "daily", 24h, [&] { ++runs; }); };
  daily();

  support::RedisConnection cache = server.connect();
  const std::string value(4096, 'x');
  for (int count = 0; count < 6000; ++count) {
    cache.call({"SET", "cache:" + std::to_string(count), value, "EX", "600"});
  }
  for (const std::string& key : server.keys("*daily*")) server.call({"DEL", key});
  EXPECT_TRUE(fails(Errc::refused, "allow_eviction", daily));
  EXPECT_EQ(runs, 1);
  for (const Resource& resource : {Resource{"job"}, Resource::shared("job")}) {
    EXPECT_TRUE(fails(Errc::refused, "server of their own", locking(client, resource)));
  }
  EXPECT_FALSE(is_busy(Client{server.url() + "?allow_eviction=true", patient()}, "job"));

  server.call({"CONFIG", "SET", "maxmemory", "64mb"});
  EXPECT_EVENTUALLY(!support::error_from(locking(client)));
}

TEST(Eviction, ALockThatIsHeldIsStillRenewedOnAServerThatIsNearlyFull) {
  const RedisServer server{{.args = {"--maxmemory-policy", "volatile-lru"}}};
  const Client client{server.url(), patient()};
  Lock held{client, "held"};
  server.call({"SETRANGE", "data", "20000000", "x"});
  const std::int64_t used = std::stoll(server.info("used_memory"));
  server.call({"CONFIG", "SET", "maxmemory", std::to_string(used + used / 20)});
  EXPECT_EVENTUALLY(fails(Errc::refused, "nearly full", locking(client)));
  EXPECT_TRUE(held.extend(1h));
  EXPECT_EQ(held.release(), ReleaseResult::released);
}

TEST(Eviction, OnlyAPolicyThatCanDropLocksRaisesTheWarning) {
  const RedisServer server;
  const auto warned = [&](const std::string& limit, const std::string& policy) {
    server.call({"CONFIG", "SET", "maxmemory", limit});
    server.call({"CONFIG", "SET", "maxmemory-policy", policy});
    Warnings warnings;
    Client{server.url(), warnings.listen()}.ping();
    return warnings.size();
  };
  EXPECT_EQ(warned("64mb", "volatile-ttl"), 1U);
  EXPECT_EQ(warned("64mb", "noeviction"), 0U);
  EXPECT_EQ(warned("0", "allkeys-lru"), 0U);
}

TEST(Refusal, AFullServerRefusesNewLocksButRenewsAndReleases) {
  const RedisServer server;
  const Client client{server.url(), patient()};
  Lock lock{client, "held", kLong};
  server.call({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_TRUE(fails(Errc::refused, "maxmemory", locking(client)));
  EXPECT_TRUE(fails(Errc::refused, "maxmemory", locking(client, "job", kFenced)));
  EXPECT_TRUE(lock.extend(2h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST(Refusal, ReleaseIsRefusedWithMisconfSoItIsUnknownWithAnEvent) {
  const RedisServer server{{.config = "save 3600 1"}};
  Warnings warnings;
  const Client client{server.url(), warnings.listen()};
  Lock lock{client, "job", kLong};
  std::filesystem::create_directory(server.dir() + "/dump.rdb");  // No snapshot can take its place.
  server.call({"BGSAVE"});
  ASSERT_EVENTUALLY(server.info("rdb_last_bgsave_status") == "err");
  EXPECT_TRUE(fails(Errc::refused, "MISCONF", locking(client, "other")));

  EXPECT_EQ(lock.release(), ReleaseResult::unknown);
  EXPECT_THAT(warnings.of(Kind::release_failed),
              testing::ElementsAre(testing::HasSubstr("MISCONF")));
  server.call({"CONFIG", "SET", "stop-writes-on-bgsave-error", "no"});
  EXPECT_EVENTUALLY(server.keys().empty()) << "the release goes on in the background";
}

TEST(Refusal, TooFewReplicasStopEveryGrantAndRenewal) {
  const RedisServer server;
  const Client client{server.url(), {.timeout = 300ms}};
  Lock lock{Client{server.url(), {.timeout = 1s}}, "held", kLong};
  server.call({"CONFIG", "SET", "min-replicas-to-write", "1"});
  for (const auto& attempt : {locking(client, "a"), locking(client, "b", kFenced),
                              locking(client, Resource::shared("c"))}) {
    EXPECT_TRUE(fails(Errc::unavailable, "", attempt));
  }
  EXPECT_TRUE(fails(Errc::unavailable, "NOREPLICAS", [&] { static_cast<void>(lock.extend(2h)); }));
  server.call({"CONFIG", "SET", "min-replicas-to-write", "0"});
}

// Redis 6.2.6 is played, so that every build tests this; scripts/check matrix has the real one.
TEST(Refusal, AVersionWhoseScriptsIgnoreMinReplicasIsAskedFirst) {
  const auto old_version = answering([](const support::Command& words) -> std::string {
    if (words[0] == "HELLO") return "*2\r\n+version\r\n+6.2.6\r\n";
    return words[0] == "SET" ? "-NOREPLICAS Not enough good replicas to write.\r\n" : ":1\r\n";
  });
  const Client client{old_version.url(), {.timeout = 500ms}};
  EXPECT_TRUE(fails(Errc::unavailable, "NOREPLICAS", locking(client, "job")));
  EXPECT_TRUE(fails(Errc::unavailable, "NOREPLICAS", locking(client, "job", kFenced)));
}

TEST(Refusal, PingSaysWhenScriptsAreDisabled) {
  for (const std::string command : {"eval", "evalsha"}) {
    const RedisServer renamed{{.config = "rename-command " + command + " \"\""}};
    EXPECT_TRUE(fails(Errc::unsupported, "EVAL", [&] { Client{renamed.url(), patient()}.ping(); }));
    const RedisServer server;
    const Client client{server.url(), patient()};
    client.ping();
    server.call({"ACL", "SETUSER", "default", '-' + command});
    EXPECT_TRUE(fails(Errc::denied, "EVAL", [&] { client.ping(); }));
  }
}

TEST(Replica, IsNeverUsedEvenIfItIsWritableOrCutOff) {
  const support::Port gone;
  const RedisServer replica{
      {.config = "replica-read-only no\nreplicaof 127.0.0.1 " + std::to_string(gone.number())}};
  const Client client{replica.url(), {.timeout = 1s}};
  EXPECT_TRUE(fails(Errc::unavailable, "it is a replica", locking(client)));
  EXPECT_TRUE(
      fails(Errc::unavailable, "it is a replica", [&] { latchkey::inspect(client, "job"); }));
  EXPECT_THAT(replica.keys(), testing::IsEmpty());
}

TEST(Replica, APrimaryThatIsDemotedUnderOpenConnectionsIsLeft) {
  const support::Port gone;
  const RedisServer server{{.config = "replica-read-only no"}};
  const Client client{server.url(), {.timeout = 1s}};
  client.ping();
  server.call({"REPLICAOF", "127.0.0.1", std::to_string(gone.number())});
  EXPECT_EVENTUALLY(fails(Errc::unavailable, "it is a replica", locking(client)));
}

TEST(Reconnect, AKilledServerIsNotTakenForATlsPort) {
  RedisServer server;
  server.freeze();
  auto error = std::async(std::launch::async, [&] {
    return std::string{
        support::error_from(locking(Client{server.url(), {.timeout = 1s}})).value().what()};
  });
  EXPECT_EQ(error.wait_for(100ms), std::future_status::timeout);
  server.kill();
  EXPECT_THAT(error.get(), testing::AllOf(testing::HasSubstr("cannot connect"),
                                          testing::Not(testing::HasSubstr("rediss"))));
}

}  // namespace
}  // namespace redis_test
