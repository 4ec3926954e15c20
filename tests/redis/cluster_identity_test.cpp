// Which Cluster a URL stands for, when addresses are reused, hidden or moved.

#include <atomic>
#include <deque>

#include "common.hpp"
#include "support/fault_proxy.hpp"
#include "support/hosts.hpp"

namespace redis_test {
namespace {

using support::FaultProxy;

/// A Cluster of one node, which announces the address of a proxy.
struct LoneCluster {
  explicit LoneCluster(const std::string& config = {})
      : node{{.config =
                  "cluster-enabled yes\ncluster-announce-ip 127.0.0.1\ncluster-announce-port " +
                  std::to_string(announced.port()) + '\n' + config},
             port_with_bus(bus)} {
    announced.retarget(node.port());
    support::Command add{"CLUSTER", "ADDSLOTS"};
    for (int slot = 0; slot < 16384; ++slot) add.push_back(std::to_string(slot));
    node.connect().call(add);
  }

  static support::Port port_with_bus(std::optional<support::Port>& bus) {
    while (true) {
      support::Port port;
      bus = support::Port::try_reserve(port.number() + 10000);
      if (bus) return port;
    }
  }

  void wait_until_ok() const {
    support::wait_until("the Cluster", [&] {
      return node.call({"CLUSTER", "INFO"}).contains("state:ok");
    });
  }

  [[nodiscard]] bool serves(const Client& client) const {
    const Lock probe{client, "probe"};
    return node.call({"GET", "probe"}) == probe.token();
  }

  FaultProxy announced{1};
  std::optional<support::Port> bus;
  RedisServer node;
};

class ClusterIdentity : public testing::Test {
 protected:
  ClusterIdentity() {
    ours.wait_until_ok();
    theirs.wait_until_ok();
  }

  const support::Hosts hosts;
  LoneCluster ours;
  LoneCluster theirs;
};

TEST_F(ClusterIdentity, AStrangerAtANodesAddressIsRefused) {
  const RedisServer standalone;
  const Client client{ours.node.url(), {.timeout = 1s}};
  Lock lock{client, "job", kLong};
  for (const RedisServer* stranger : {&std::as_const(theirs.node), &standalone}) {
    ours.announced.retarget(stranger->port());
    ours.announced.cut();
    EXPECT_TRUE(fails(Errc::unavailable, "not a node of this Cluster", locking(client, "other")));
    EXPECT_EQ(stranger->calls("set") + stranger->calls("evalsha"), 0);
    EXPECT_TRUE(lock.held());
  }
  ours.announced.retarget(ours.node.port());
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(ClusterIdentity, ANodeThatHasLeftTheMapIsDroppedWithItsConnections) {
  const Client client{ours.node.url(), patient()};
  Lock lock{client, "job", kLong};
  std::deque<FaultProxy> addresses;
  const FaultProxy* former = &ours.announced;
  for (int move = 0; move < 2; ++move) {
    ASSERT_GT(former->open_connections(), 0U);
    const FaultProxy& next = addresses.emplace_back(ours.node.port());
    ours.node.call({"CONFIG", "SET", "cluster-announce-port", std::to_string(next.port())});
    ASSERT_EVENTUALLY(ours.serves(client) && next.open_connections() > 0 &&
                      former->open_connections() == 0);
    former = &next;
  }
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(ClusterIdentity, MostSeedsDecideWhateverTheirOrderAndATieIsRefused) {
  const std::string two_of_ours = ours.node.address() + ',' + ours.announced.address();
  const RedisServer standalone;
  const auto client_of = [](const std::string& first, const std::string& second) {
    return Client{"redis://" + first + ',' + second, patient()};
  };
  for (const std::string& stranger : {theirs.node.address(), standalone.address()}) {
    EXPECT_TRUE(ours.serves(client_of(stranger, two_of_ours)));
    EXPECT_TRUE(ours.serves(client_of(two_of_ours, stranger)));
  }
  const Client split{"redis://" + theirs.node.address() + ',' + ours.node.address(),
                     {.timeout = 1s}};
  EXPECT_TRUE(fails(Errc::unavailable, "different Clusters", locking(split)));
  EXPECT_EQ(theirs.node.calls("set") + standalone.calls("set"), 0);
}

TEST_F(ClusterIdentity, AReusedOnlySeedStopsGrantsAndIsFollowedOnceTheKnownClusterHasGone) {
  FaultProxy seed{ours.node.port()};
  hosts.set("db.test", {seed.address()});
  const Client client{"redis://db.test", {.timeout = 1s, .restart_grace = 0s}};
  Lock lock{client, "job", kLong};
  seed.retarget(theirs.node.port());
  seed.cut();
  EXPECT_EVENTUALLY(fails(Errc::unavailable, "no longer belongs", locking(client, "other")));
  ours.announced.cut();
  EXPECT_TRUE(lock.extend(2h));

  ours.node.kill();
  EXPECT_EVENTUALLY(!lock.held());
  EXPECT_TRUE(theirs.serves(client));
}

TEST_F(ClusterIdentity, AMinorityOfSeedsIsNotFollowedInAShortOutage) {
  FaultProxy second{ours.node.port()};
  const Client client{
      "redis://" + theirs.node.address() + ',' + second.address() + ',' + ours.announced.address(),
      {.timeout = 2s}};
  Lock lock{client, "job", kLong};
  for (FaultProxy* link : {&second, &ours.announced}) {
    link->refuse();
    link->cut();
  }
  EXPECT_TRUE(fails(Errc::unavailable, "", locking(client, "other")));
  second.restore();
  ours.announced.restore();
  EXPECT_EVENTUALLY(!support::error_from(locking(client, "other")));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(theirs.node.calls("set"), 0);
}

TEST_F(ClusterIdentity, AHostNameIsFollowedToAnotherClusterAndToOneServerAndBack) {
  const RedisServer standalone;
  hosts.set("db.test", {ours.node.address()});
  const Client client{"redis://db.test", patient({.restart_grace = 0s})};
  for (const RedisServer* next :
       {&std::as_const(theirs.node), &standalone, &std::as_const(ours.node)}) {
    const Lock left_behind{client, "left" + next->address(), kLong};
    hosts.set("db.test", {next->address()});
    EXPECT_EVENTUALLY(!left_behind.held());
    const Lock lock{client, "job"};
    EXPECT_EQ(next->call({"GET", "job"}), lock.token());
  }
}

TEST(ClusterHostName, AUselessFirstAddressIsPassedOver) {
  const support::Hosts hosts;
  const LoneCluster cluster;
  std::optional<support::Port> bus;
  const RedisServer without_slots{{.config = "cluster-enabled yes"},
                                  LoneCluster::port_with_bus(bus)};
  const RedisServer locked{{.password = "secret"}};
  const auto web_server = support::FakeServer::replying({"HTTP/1.1 400 Bad Request\r\n\r\n"});
  FaultProxy one{cluster.node.port()};
  FaultProxy two{cluster.node.port()};
  hosts.set("db.test", {one.address(), two.address()});
  cluster.wait_until_ok();
  for (const int useless : {without_slots.port(), locked.port(), web_server.port()}) {
    (one.port() < two.port() ? one : two).retarget(useless);
    EXPECT_TRUE(cluster.serves(Client{"redis://db.test", patient()}));
  }
}

TEST(ClusterBehindNat, NoLockIsGrantedAndTheErrorNamesTheCause) {
  LoneCluster cluster;
  cluster.wait_until_ok();
  cluster.announced.refuse();
  EXPECT_TRUE(
      fails(Errc::unavailable, "NAT", locking(Client{cluster.node.url(), {.timeout = 1s}})));
  EXPECT_THAT(cluster.node.keys(), testing::IsEmpty());
}

// As Redis 7 answers when it is told to prefer host names and has none. The node is played, because
// the loop needs two machines with one port.
TEST(ClusterWithoutHostNames, TheAddressInTheMapsDetailsIsUsed) {
  const RedisServer server;
  const auto slots = [](const std::string& port) {
    return "*1\r\n*3\r\n:0\r\n:16383\r\n*4\r\n+?\r\n:" + port +
           "\r\n+id\r\n*2\r\n+ip\r\n+127.0.0.1\r\n";
  };
  std::atomic<int> owner_port = 0;
  const auto playing = [&](bool owns) {
    return answering([&, owns](const support::Command& words) -> std::string {
      if (words[0] == "HELLO") return "*2\r\n+mode\r\n+cluster\r\n";
      if (words[0] == "CLUSTER") return slots(std::to_string(owner_port));
      return owns || words[0] == "INFO" ? on_the_wire(server.try_call(words))
                                        : "-MOVED 1 ?:6379\r\n";
    });
  };
  const auto owner = playing(true);
  const auto seed = playing(false);
  owner_port = owner.port();
  const support::Hosts hosts;
  hosts.set("seed.test", {seed.address()});
  const Lock lock{Client{"redis://seed.test", patient()}, "job"};
  EXPECT_EQ(server.call({"GET", "job"}), lock.token());
}

}  // namespace
}  // namespace redis_test
