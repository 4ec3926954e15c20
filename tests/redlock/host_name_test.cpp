// Nodes whose host names move, or have several addresses.

#include "redlock/nodes.hpp"
#include "support/hosts.hpp"

namespace redlock_test {
namespace {

class RedlockHostName : public testing::Test {
 protected:
  RedlockHostName() {
    hosts.set("a.test", {nodes[0].address()});
    hosts.set("b.test", {nodes[1].address()});
    hosts.set("c.test", {nodes[2].address()});
  }

  [[nodiscard]] static Client connect() {
    return latchkey::redlock::connect({"a.test", "b.test", "c.test"}, {.timeout = kLongTimeout});
  }

  const support::Hosts hosts;
  Nodes nodes{3};
};

TEST_F(RedlockHostName, ALockOutlivesTheMoveOfOneNodeAndIsRestoredThere) {
  const support::RedisServer successor;
  Lock lock{connect(), "job", {.ttl = kLongTtl}};
  ASSERT_EVENTUALLY(nodes.having("job") == 3);

  hosts.set("a.test", {successor.address()});
  EXPECT_EVENTUALLY(nodes[0].info("connected_clients") == "1") << "only the connection that asks";
  EXPECT_EVENTUALLY(lock.extend(kLongTtl) && successor.call({"GET", "job"}) == lock.token());
  EXPECT_FALSE(support::granted(Lock::try_acquire(connect(), "job")));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EVENTUALLY(successor.keys().empty());
}

TEST_F(RedlockHostName, AHolderIsToldWhenAMajorityMoves) {
  Nodes successors{2};
  const Client client = connect();
  const Lock lock{client, "job", {.ttl = kLongTtl}};
  ASSERT_EVENTUALLY(nodes.having("job") == 3);

  // With a restore between the two moves, the lock would rightly be kept.
  nodes[2].kill();
  hosts.set("a.test", {successors[0].address()});
  hosts.set("b.test", {successors[1].address()});
  EXPECT_EVENTUALLY(!lock.held());
  const Lock next{connect(), "job", {.ttl = kLongTtl}};
  EXPECT_EQ(successors.having("job"), 2);
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job")));
}

TEST_F(RedlockHostName, ANameThatMovesToAnotherNodeGivesItNoSecondVote) {
  const Client client = connect();
  const Lock in_use{client, "job", {.ttl = kLongTtl}};
  ASSERT_EVENTUALLY(nodes.having("job") == 3);

  hosts.set("a.test", {nodes[1].address()});
  EXPECT_EVENTUALLY(support::error_from([&] { client.ping(); }));
  EXPECT_ERROR_SAYING(invalid_argument, "the same server as", Lock::try_acquire(client, "other"));
  EXPECT_TRUE(in_use.held());
}

TEST_F(RedlockHostName, AReplicaAtANodesFirstAddressIsPassedOver) {
  const support::RedisServer replica{
      {.config = "replicaof 127.0.0.1 " + std::to_string(nodes[0].port())}};
  support::FaultProxy one{nodes[0].port()};
  support::FaultProxy two{nodes[0].port()};
  (one.port() < two.port() ? one : two).retarget(replica.port());
  hosts.set("a.test", {one.address(), two.address()});
  nodes[2].kill();

  const Lock lock{connect(), "job"};
  EXPECT_EQ(nodes[0].call({"GET", "job"}), lock.token());
}

}  // namespace
}  // namespace redlock_test
