// What is no quorum, and what a quorum can't do.

#include <array>

#include "redlock/nodes.hpp"
#include "support/redis_cluster.hpp"
#include "support/replica_set.hpp"
#include "support/request_log.hpp"

namespace redlock_test {
namespace {

using latchkey::redlock::connect;

/// Every call is refused, from the first on, with each of `parts` in its message.
void expect_refused(const std::vector<std::string>& urls, const std::vector<std::string>& parts) {
  const Client client = connect(urls, {.timeout = kLongTimeout});
  for (const std::string& part : parts) {
    EXPECT_ERROR_SAYING(invalid_argument, part, Lock::try_acquire(client, "job"));
    EXPECT_ERROR_SAYING(invalid_argument, part, client.ping());
    EXPECT_ERROR_SAYING(invalid_argument, part, latchkey::inspect(client, "job"));
  }
}

TEST(RedlockRefuses, ABadListBeforeAnyIo) {
  const std::array<support::Port, 4> ports;
  const std::string a = ports[0].address();
  const std::string b = ports[1].address();
  const std::string c = ports[2].address();
  const std::string list = c + ',' + ports[3].address();
  EXPECT_ERROR_SAYING(invalid_argument, "given none", connect({}));
  EXPECT_ERROR_SAYING(invalid_argument, "only " + a + ", " + b, connect({a, b}));
  EXPECT_ERROR_SAYING(invalid_argument, a + " is given twice", connect({a, b, a + "/1"}));
  EXPECT_ERROR_SAYING(invalid_argument, b + " is given twice", connect({a, b, " REDIS://" + b}));
  EXPECT_ERROR_SAYING(invalid_argument, list + " lists several hosts", connect({a, b, list}));
  EXPECT_ERROR_SAYING(invalid_argument, c + "/locks uses Sentinel",
                      connect({a, b, "redis+sentinel://" + c + "/locks"}));
  EXPECT_ERROR_SAYING(invalid_argument, "Redlock node 2: bad URL: it is empty",
                      connect({a, "", b}));
  EXPECT_ERROR_SAYING(invalid_argument, "node 1 has several URLs",
                      connect({"redis://" + a + ",redis://" + b + ",redis://" + c}));
  EXPECT_ERROR(unsupported, connect({a, b, c}, {.fence_base = 1}));
}

TEST(Redlock, TakesTheLongestTimeoutInItsUrls) {
  const std::array<support::Port, 3> ports;
  const Client client = connect({ports[0].address() + "?timeout=5s",
                                 ports[1].address() + ",syncTimeout=7000", ports[2].address()});
  EXPECT_EQ(latchkey::admin::timeout_of(client).count(), 7000);
}

TEST(RedlockRefuses, OneServerUnderTwoAddresses) {
  Nodes nodes{2};
  const std::string socket = nodes[0].unix_socket();
  support::RequestLog requests{nodes[1]};
  expect_refused({nodes[0].url(), nodes[1].url(), "unix://" + socket + "?db=1"},
                 {"the same server as", nodes[0].address(), "redis.sock"});
  EXPECT_THAT(requests.take(), testing::Each(testing::Not(testing::Contains("NX"))));
}

TEST(RedlockRefuses, AReplica) {
  support::ReplicaSet set;
  Nodes nodes{1};
  expect_refused({set.primary().url(), nodes[0].url(), set.replica().url()},
                 {set.replica().address() + ": it is a replica of " + set.primary().address()});
}

TEST(RedlockRefuses, AReplicaOnlyWhileItIsUp) {
  Nodes nodes{3};
  nodes[2].call({"REPLICAOF", "127.0.0.1", std::to_string(nodes[0].port())});
  const Client client = connect(nodes.urls(), {.timeout = kLongTimeout});
  EXPECT_ERROR_SAYING(invalid_argument, "a replica", Lock::try_acquire(client, "job"));
  nodes[2].kill();
  EXPECT_EVENTUALLY(!support::error_from([&] { (void)Lock{client, "job"}; }));
}

TEST(RedlockRefuses, NodesOfACluster) {
  support::RedisCluster cluster;
  expect_refused({cluster.node(0).url(), cluster.node(1).url(), cluster.node(2).url()},
                 {cluster.node(0).address(), cluster.node(1).address(), "a node of a Cluster"});
}

TEST(RedlockRefuses, ANodeThatComesBackAsAnotherAndRelentsWhenThatIsPutRight) {
  Nodes nodes{3};
  support::FaultProxy& moving = nodes.proxy(2);
  const Client client = nodes.warm_client();
  Lock held{client, "held"};
  moving.retarget(nodes[0].port());
  moving.cut();
  EXPECT_EVENTUALLY(support::fails_with(latchkey::Errc::invalid_argument, "the same server as",
                                        [&] { (void)Lock::try_acquire(client, "job"); }));
  EXPECT_TRUE(held.extend(kLongTtl));

  moving.retarget(nodes[2].port());
  // A connection that was opened before this may have yet to name the wrong server.
  EXPECT_EVENTUALLY(!support::error_from([&] { (void)Lock{client, "job"}; }));
  EXPECT_EQ(held.release(), ReleaseResult::released);
}

TEST(RedlockRefuses, ToCountANodeThatWasDownUntilItIsIdentified) {
  Nodes nodes{3};
  support::FaultProxy& alias = nodes.proxy(2);
  alias.retarget(nodes[0].port());
  alias.refuse();
  std::vector<std::string> urls = nodes.urls();
  urls[2] += "/1";  // Where it would grant what node 0 has granted too.
  const Client client = connect(urls, {.timeout = kLongTimeout});
  EXPECT_TRUE(support::granted(Lock::try_acquire(client, "job")));

  nodes[1].kill();
  alias.restore();
  EXPECT_ERROR_SAYING(invalid_argument, "the same server as", Lock::try_acquire(client, "job"));
}

TEST(RedlockRefuses, ToCountANodeThatDeniesInfo) {
  Nodes nodes{3};
  nodes[0].call({"ACL", "SETUSER", "default", "-info"});
  const Client client = nodes.client({.timeout = kLongTimeout});
  EXPECT_ERROR_SAYING(denied, nodes[0].address() + ": Redlock needs INFO", client.ping());
  const Lock lock{client, "job"};
  EXPECT_TRUE(nodes[0].keys().empty());

  nodes[1].call({"ACL", "SETUSER", "default", "-info"});
  EXPECT_ERROR_SAYING(denied, "Redlock needs INFO", Lock::try_acquire(nodes.client(), "other"));
}

TEST(RedlockRefuses, AWrongPasswordWithoutRepeatingIt) {
  Nodes nodes{3, {.password = "right"}};
  std::vector<std::string> urls;
  for (const support::RedisServer& node : nodes)
    urls.push_back("redis://:hunter2@" + node.address());
  const auto error = support::error_from([&] { (void)Lock::try_acquire(connect(urls), "job"); });
  ASSERT_TRUE(error);
  EXPECT_EQ(error->code(), latchkey::Errc::denied);
  EXPECT_THAT(error->what(), testing::Not(testing::HasSubstr("hunter2")));
  EXPECT_TRUE(support::granted(Lock::try_acquire(nodes.client(), "job")));
}

TEST(RedlockRefuses, FencingAndPointsToEtcd) {
  const std::array<support::Port, 3> ports;
  const Client client = connect({ports[0].address(), ports[1].address(), ports[2].address()});
  EXPECT_ERROR_SAYING(unsupported, "no counter", Lock(client, "job", {.fencing = true}));
  EXPECT_ERROR_SAYING(unsupported, "use etcd", Lock(client, "job", {.fencing = true}));
}

}  // namespace
}  // namespace redlock_test
