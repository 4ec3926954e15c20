// One server that restarts, evicts, refuses writes, or stands behind a proxy.

#include <filesystem>

#include "common.hpp"
#include "support/fake_server.hpp"
#include "support/fault_proxy.hpp"

namespace deployments {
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

TEST(Reconnect, HeldLocksAreCheckedAtOnceAndNotExtended) {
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
  EXPECT_LE(server.call({"PTTL", "kept"}).integer, 600'000);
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

std::string on_the_wire(const support::Reply& reply) {
  using Type = support::Reply::Type;
  if (reply.is_nil()) return "$-1\r\n";
  if (reply.is_error()) return '-' + reply.text + "\r\n";
  if (reply.type == Type::integer) return ':' + std::to_string(reply.integer) + "\r\n";
  if (reply.type == Type::text) {
    return '$' + std::to_string(reply.text.size()) + "\r\n" + reply.text + "\r\n";
  }
  std::string bytes = '*' + std::to_string(reply.elements.size()) + "\r\n";
  for (const auto& element : reply.elements) bytes += on_the_wire(element);
  return bytes;
}

/// A proxy that puts every key in a shard of its own, and knows only commands that name a key.
support::FakeServer sharding_proxy(const RedisServer& server) {
  return answering([&server](const support::Command& words) -> std::string {
    const bool script = words[0].starts_with("EVAL");
    if (script && words[2] != "1") return "-CROSSSLOT Keys don't hash to the same slot\r\n";
    if (script || words[0] == "SET") return on_the_wire(server.try_call(words));
    return "-ERR unknown command\r\n";
  });
}

TEST(Proxy, RenewalsCrossSlotsBehindAClusterProxy) {
  const RedisServer server;
  const auto proxy = sharding_proxy(server);
  Warnings warnings;
  {
    const Client client{proxy.url(), warnings.listen()};
    Lock lock{client, Resource::all({"a", "b", "c"}), {.ttl = 3s, .watchdog = true}};
    auto waiter = wait_for(client, "b");
    EXPECT_EVENTUALLY(server.calls("pexpire") >= 3);
    EXPECT_TRUE(lock.extend(1h));
    EXPECT_EQ(lock.release(), ReleaseResult::released);
    EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
  }
  EXPECT_THAT(server.keys(), testing::IsEmpty());
  EXPECT_EQ(warnings.of(Kind::polling).size(), 1U);
  EXPECT_EQ(warnings.size(), 1U);
}

}  // namespace
}  // namespace deployments
