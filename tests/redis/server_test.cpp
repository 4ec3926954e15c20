// One server that restarts, evicts, refuses writes, or is a replica.

#include <filesystem>

#include "common.hpp"
#include "support/fault_proxy.hpp"

namespace redis_test {
namespace {

TEST(Restart, TheServerRestartsEmptyAndTheHolderIsToldOnReconnecting) {
  RedisServer server;
  Warnings warnings;
  const Client client{server.url(), warnings.listen()};
  Lock writer{client, "job", kLong};
  const Lock reader{client, Resource::shared("page"), kLong};
  const std::stop_token told = writer.lost();
  server.restart_empty();
  EXPECT_EVENTUALLY(told.stop_requested() && !reader.held());
  EXPECT_EQ(writer.release(), ReleaseResult::lost);
  EXPECT_EVENTUALLY(warnings.of(Kind::lost).size() == 2);
}

TEST(Restart, TheServerRestartsEmptyAndWithGraceThereIsNoOverlap) {
  RedisServer server;
  support::FaultProxy link{server.port()};
  const ClientOptions graceful = patient({.restart_grace = 1s});
  const Lock holder{Client{link.url(), graceful}, "job", {.ttl = 1s}};
  link.swallow();  // The holder hears nothing of the restart.
  server.restart_empty();

  const Lock next{Client{server.url(), graceful}, "job", {.ttl = 1s}};
  EXPECT_FALSE(holder.held());
  link.restore();
}

TEST(Restart, DuringTheGraceEveryKindOfLockIsBusyWithOneWarning) {
  const RedisServer server;
  Warnings warnings;
  {
    const Client client{server.url(), warnings.listen(patient({.restart_grace = 1h}))};
    client.ping();
    EXPECT_TRUE(is_busy(client, "job"));
    EXPECT_TRUE(is_busy(client, "job", kFenced));
    EXPECT_TRUE(is_busy(client, Resource::shared("job")));
    EXPECT_TRUE(is_busy(client, Resource::all({"a", "b"})));
    EXPECT_FALSE(Lock::try_acquire_for(client, "job", 50ms).held());
  }
  EXPECT_THAT(server.keys(), testing::IsEmpty());
  EXPECT_THAT(warnings.of(Kind::restart_grace),
              testing::ElementsAre(testing::HasSubstr("has just started")));
  EXPECT_FALSE(is_busy(Client{server.url(), patient()}, "job")) << "it binds only who sets it";
}

TEST(Restart, GraceRefusesLongerLeasesAndExtensions) {
  const RedisServer server;
  const Client client{server.url(), patient({.restart_grace = 500ms})};
  EXPECT_TRUE(
      fails(Errc::invalid_argument, "restart_grace", locking(client, "job", {.ttl = 501ms})));
  Lock lock{client, "job", {.ttl = 500ms}};
  EXPECT_TRUE(fails(Errc::invalid_argument, "restart_grace",
                    [&] { static_cast<void>(lock.extend(501ms)); }));
}

TEST(Restart, TheServerRestartsFromItsAofAndTheSurvivingLockIsKept) {
  RedisServer server{{.args = {"--appendonly", "yes", "--appendfsync", "always"}}};
  const Client client{server.url(), patient()};
  Lock writer{client, "job", kFenced};
  Lock reader{client, Resource::shared("page"), kLong};
  const std::stop_token told = writer.lost();
  server.restart();
  EXPECT_EVENTUALLY(server.calls("eval") >= 2) << "both are checked unprompted";
  EXPECT_TRUE(is_busy(client, "job"));
  EXPECT_TRUE(writer.extend(2h));
  EXPECT_FALSE(told.stop_requested());
  EXPECT_EQ(writer.release(), ReleaseResult::released);
  EXPECT_EQ(reader.release(), ReleaseResult::released);
}

TEST(Reconnect, HeldLocksAreCheckedAtOnceAndGetBackNoMoreThanTheirLease) {
  const RedisServer server;
  const Client client{server.url(), patient()};
  const Lock kept{client, "kept", kLong};
  const Lock gone{client, "gone", kLong};
  server.call({"DEL", "gone"});
  server.call({"PEXPIRE", "kept", "600000"});
  server.call({"CLIENT", "KILL", "TYPE", "normal"});
  client.ping();  // With no watchdog and no lost(), nothing else would see the connection end.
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
  EXPECT_GT(Lock(client, "job", kFenced).fence(), first.fence());
  EXPECT_THAT(warnings.of(Kind::eviction_risk),
              testing::ElementsAre(testing::HasSubstr("allkeys-lru")));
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

// Redis 6.2.6 is played, so that every build tests this; scripts/matrix has the real one.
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
