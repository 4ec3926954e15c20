// Host names that move, have several addresses, or don't resolve.

#include <array>
#include <atomic>
#include <thread>

#include "common.hpp"
#include "support/fault_proxy.hpp"
#include "support/hosts.hpp"

namespace redis_test {
namespace {

class HostName : public testing::Test {
 protected:
  HostName() {
    std::sort(door.begin(), door.end(), [](auto* a, auto* b) { return a->port() < b->port(); });
  }

  /// Gives the name two addresses, of which the first is the one that clients prefer.
  void lead_to(int first_port, int second_port) {
    door[0]->retarget(first_port);
    door[1]->retarget(second_port);
    hosts.set("db.test", {door[1]->address(), door[0]->address()});
  }

  const support::Hosts hosts;
  const std::string url = "redis://db.test";
  RedisServer one;
  RedisServer two;
  support::FaultProxy proxy_a{one.port()};
  support::FaultProxy proxy_b{two.port()};
  std::array<support::FaultProxy*, 2> door{&proxy_a, &proxy_b};
};

TEST_F(HostName, AClientThatOnlyHoldsFollowsAMoveWithAllItsConnections) {
  hosts.set("db.test", {one.address()});
  const Client client{url, patient()};
  Lock copied{client, "copied", kLong};
  const Lock forgotten{client, "forgotten", kLong};
  ASSERT_TRUE(copied.extend(1h));
  auto waiter = wait_for(client, "copied");
  ASSERT_EVENTUALLY(latchkey::inspect(client, "copied").waiters == 1);
  two.call({"SET", "copied", std::string{copied.token()}, "PX", "3600000"});

  hosts.set("db.test", {two.address()});
  EXPECT_EVENTUALLY(!forgotten.held());
  EXPECT_EVENTUALLY(one.info("connected_clients") == "1") << "only the connection that asks";
  EXPECT_TRUE(copied.extend(2h));
  EXPECT_EQ(copied.release(), ReleaseResult::released);
  const Lock next = waiter.get();
  EXPECT_EQ(two.call({"GET", "copied"}), next.token());
}

TEST_F(HostName, ANewConnectionGoesWhereTheOthersAre) {
  hosts.set("db.test", {one.address()});
  Lock lock{Client{url, patient()}, "job", kLong};
  two.call({"SET", "job", std::string{lock.token()}, "PX", "3600000"});
  hosts.set("db.test", {two.address()});
  EXPECT_TRUE(lock.extend(2h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(HostName, AnIdleClientLooksTheNameUpBeforeItsNextLock) {
  hosts.set("db.test", {one.address()});
  const Client client{url, patient()};
  client.ping();
  hosts.set("db.test", {two.address()});
  std::this_thread::sleep_for(6100ms);  // The test is of doing nothing for two lookup intervals.
  const Lock lock{client, "job"};
  EXPECT_EQ(two.call({"GET", "job"}), lock.token());
}

TEST_F(HostName, AUselessFirstAddressIsPassedOver) {
  const RedisServer replica{{.config = "replicaof 127.0.0.1 " + std::to_string(one.port())}};
  const RedisServer locked{{.password = "secret"}};
  const RedisServer sentinel{{.args = {"--sentinel"}}};
  const auto web_server = support::FakeServer::replying({"HTTP/1.1 400 Bad Request\r\n\r\n"});
  const auto silent = support::FakeServer::replying({});
  const support::Port closed;
  for (const int useless : {replica.port(), locked.port(), sentinel.port(), web_server.port(),
                            silent.port(), closed.number()}) {
    lead_to(useless, two.port());
    const Lock lock{
        Client{url, useless == silent.port() ? ClientOptions{.timeout = 4s} : patient()}, "job"};
    EXPECT_EQ(two.call({"GET", "job"}), lock.token());
  }
}

TEST_F(HostName, AProxyThatCannotWriteIsPassedOverUntilItCan) {
  for (const char* error : {"-READONLY You can't write\r\n", "-ERR Connection refused\r\n"}) {
    std::atomic<bool> broken = false;
    const auto proxy = answering([&](const support::Command& words) -> std::string {
      if (words[0] == "HELLO") return "-ERR unknown command\r\n";
      return broken && words[0] != "PING" ? error : on_the_wire(one.try_call(words));
    });
    lead_to(proxy.port(), two.port());
    const Client client{url, patient()};
    const auto locks_on = [&client](const RedisServer& server) {
      const Lock lock{client, "job"};
      return server.call({"GET", "job"}) == lock.token();
    };
    EXPECT_TRUE(locks_on(one));
    broken = true;
    EXPECT_TRUE(locks_on(two));
    broken = false;
    EXPECT_EVENTUALLY(locks_on(one));
    // A lock that was held during the move stays on the server that was left, until its TTL.
    two.call({"DEL", "job"});
  }
}

TEST_F(HostName, AHungResolverDoesNotHoldUpAShortLease) {
  hosts.set("db.test", {proxy_a.address()});
  const Client client{url, patient()};
  const Lock lock{client, "job", {.ttl = 2s, .watchdog = true}};
  hosts.hang("db.test");
  const auto before = one.calls("pexpire");
  proxy_a.cut();
  EXPECT_EVENTUALLY(one.calls("pexpire") >= before + 2 || !lock.held());
  EXPECT_TRUE(lock.held());
  hosts.set("db.test", {proxy_a.address()});
}

TEST_F(HostName, AnAddressThatSendsNewConnectionsElsewhereTakesTheOldOnesAlong) {
  const Client client{proxy_a.url(), patient()};
  Lock lock{client, "job", kLong};
  proxy_a.retarget(two.port());
  EXPECT_FALSE(lock.extend(2h));
  EXPECT_EVENTUALLY(one.info("connected_clients") == "1");
  const Lock next{client, "other"};
  EXPECT_EQ(two.call({"GET", "other"}), next.token());
}

TEST_F(HostName, OldAndNewClientsEndUpOnTheSameAddress) {
  lead_to(one.port(), two.port());
  door[0]->refuse();
  const Client old_client{url, patient()};
  const Lock stranded{old_client, "job", kLong};
  ASSERT_EQ(two.call({"GET", "job"}), stranded.token());

  door[0]->restore();
  EXPECT_EVENTUALLY(!stranded.held());
  const Lock lock{Client{url, patient()}, "job", kLong};
  EXPECT_TRUE(is_busy(old_client, "job"));
}

TEST_F(HostName, TheAddressThatAnswersGivesTheError) {
  const RedisServer locked{{.password = "secret"}};
  const support::Port closed;
  lead_to(closed.number(), locked.port());
  EXPECT_TRUE(fails(Errc::denied, "needs a password", locking(Client{url, patient()})));
}

TEST_F(HostName, AResolverThatFailsOrHangsCostsNoLock) {
  hosts.set("db.test", {proxy_a.address()});
  const Client client{url, {.timeout = 4s}};
  Lock lock{client, "job", kLong};
  hosts.set("db.test", {});
  proxy_a.cut();
  EXPECT_TRUE(lock.extend(2h));
  hosts.hang("db.test");
  proxy_a.cut();
  EXPECT_TRUE(lock.extend(2h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  hosts.set("db.test", {});
}

TEST_F(HostName, AnUnknownNameIsNamedAndIsFoundOnceItExists) {
  const Client client{url, {.timeout = 1s}};
  EXPECT_TRUE(fails(Errc::unavailable, "cannot resolve the host name", locking(client)));
  hosts.set("db.test", {one.address()});
  EXPECT_FALSE(is_busy(client, "job"));
}

}  // namespace
}  // namespace redis_test
