// Proxies in front of Redis.

#include <latchkey/single_flight.hpp>

#include "common.hpp"

namespace redis_test {
namespace {

/// twemproxy, over two shards.
class Twemproxy : public testing::Test {
 protected:
  Twemproxy() {
    support::wait_until("twemproxy",
                        [&] { return static_cast<bool>(support::connect_tcp(port.number())); });
  }

  [[nodiscard]] std::vector<std::string> command() const {
    support::write_file(
        dir.file("pool.yml"),
        "pool:\n  listen: " + port.address() +
            "\n  redis: true\n  hash: crc32a\n  distribution: modula\n  servers:\n   - " +
            one.address() + ":1\n   - " + two.address() + ":1\n");
    return {"nutcracker", "-c", dir.file("pool.yml"),          "-a",
            "127.0.0.1",  "-s", std::to_string(stats.number())};
  }

  RedisServer one;
  RedisServer two;
  const support::Port port;
  const support::Port stats;
  const support::TempDir dir;
  support::Process proxy{command()};
  const std::string url = "redis://" + port.address();
};

TEST_F(Twemproxy, LocksOfEveryKindWorkAndWaitersPoll) {
  Warnings warnings;
  {
    const Client client{url, warnings.listen()};
    client.ping();
    for (const char* name : {"a", "b", "c", "d", "e", "f"}) {
      for (const Resource& resource : {Resource{name}, Resource::shared(name)}) {
        Lock holder{client, resource, kFenced};
        EXPECT_FALSE(support::granted(Lock::try_acquire_for(client, name, 20ms)));
        auto waiter = wait_for(client, name);
        EXPECT_TRUE(holder.extend(2h));
        EXPECT_EQ(holder.release(), ReleaseResult::released);
        EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
      }
    }
  }
  EXPECT_GT(one.calls("del"), 0);
  EXPECT_GT(two.calls("del"), 0);
  EXPECT_EQ(warnings.of(Kind::polling).size(), 1U);
  EXPECT_EQ(warnings.of(Kind::unprotected).size(), 1U);
  EXPECT_EQ(warnings.size(), 2U);
}

TEST_F(Twemproxy, ADeadShardIsAnOutage) {
  const Client client{url, {.timeout = 1s}};
  one.kill();
  two.kill();
  EXPECT_TRUE(fails(Errc::unavailable, "its server is down", locking(client)));
  const Client patient_client{url, patient()};
  auto waiter = wait_for(patient_client, "job");
  one.restart();
  two.restart();
  EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_F(Twemproxy, WhatItCannotDoIsRefused) {
  const Client client{url, patient()};
  EXPECT_TRUE(fails(Errc::unsupported, "different shards", [&] {
    static_cast<void>(latchkey::single_flight(client, "entry", 1h, [] { return "value"; }));
  }));
  EXPECT_TRUE(fails(Errc::unsupported, "different shards",
                    [&] { latchkey::single_flight_invalidate(client, "entry"); }));
  EXPECT_TRUE(fails(Errc::unsupported, "database", locking(Client{url + "/1", patient()})));
  EXPECT_TRUE(fails(Errc::unsupported, "restart_grace",
                    locking(Client{url, patient({.restart_grace = 1h})})));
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
  EXPECT_EQ(warnings.of(Kind::unprotected).size(), 1U);
  EXPECT_EQ(warnings.size(), 2U);
}

}  // namespace
}  // namespace redis_test
