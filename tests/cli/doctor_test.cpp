#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>
#include <thread>

#include "cli/program.hpp"
#include "support/etcd_cluster.hpp"
#include "support/fault_proxy.hpp"
#include "support/redis_cluster.hpp"
#include "support/replica_set.hpp"
#include "support/sentinel_set.hpp"

#ifdef LATCHKEY_CLI_ETCD
#include "etcd/gateway_proxy.hpp"
#endif

namespace cli_test {
namespace {

using CliDoctor = ProgramOnRedis;
using CliDoctorNodes = Program;

/// Whether one line of the output starts with `start` and has all the `parts`.
testing::AssertionResult finds(const Finished& result, const std::string& start,
                               const Words& parts) {
  std::istringstream lines{result.out};
  for (std::string line; std::getline(lines, line);) {
    const auto has = [&](const std::string& part) { return line.find(part) != std::string::npos; };
    if (line.starts_with(start) && std::all_of(parts.begin(), parts.end(), has)) {
      return testing::AssertionSuccess();
    }
  }
  return testing::AssertionFailure() << "no such line in:\n" << result.out << result.err;
}

TEST_F(CliDoctor, ChecksEverythingAndLeavesNoLock) {
  const Finished result = latchkey({"doctor"});
  for (const char* line : {"round trip", "ok    locking", "ok    fencing", "ok    waiting",
                           "ok    eviction", "warn  persistence", "ok    replication"}) {
    EXPECT_TRUE(ended(result, 0, line));
  }
  EXPECT_THAT(redis.keys(), testing::Each(testing::EndsWith(":fence")));
}

TEST_F(CliDoctor, TellsEvictionThatIsPossibleFromEvictionNow) {
  redis.call({"CONFIG", "SET", "maxmemory-policy", "volatile-lru"});
  EXPECT_TRUE(ended(latchkey({"doctor"}), 0, "no memory limit"));
  redis.call({"CONFIG", "SET", "maxmemory", "100gb"});
  const Finished roomy = latchkey({"doctor"});
  EXPECT_TRUE(finds(roomy, "warn  eviction", {"has room", "locks work"}));
  EXPECT_EQ(roomy.status, 0);
  nearly_fill(redis);
  EXPECT_TRUE(finds(latchkey({"doctor"}), "FAIL  eviction", {"90% full", "are refused"}));
  EXPECT_TRUE(finds(latchkey({"doctor", "--allow-eviction"}), "FAIL  eviction", {"second holder"}));
}

TEST_F(CliDoctor, NamesTimeIfItIsDeniedOrRenamed) {
  use_acl({"~*", "allchannels", "+@all", "-time"});
  EXPECT_TRUE(finds(latchkey({"doctor"}), "warn  fencing", {"TIME"}));
  const support::RedisServer renamed{{.config = "rename-command TIME CLOCK\n"}};
  EXPECT_TRUE(finds(latchkey({"doctor", "--url", renamed.url()}), "warn  fencing", {"TIME"}));
}

TEST_F(CliDoctor, SeesAnAppendOnlyFileReplicasAndAReplica) {
  support::ReplicaSet set{2, {.args = {"--appendonly", "yes"}}};
  set.replica(1).call({"CONFIG", "SET", "replica-priority", "0"});
  const Finished primary = latchkey({"doctor", "--url", set.primary().url()});
  EXPECT_TRUE(ended(primary, 0, "ok    persistence"));
  EXPECT_TRUE(finds(primary, "ok    replication", {"2 replicas", "--replicas 2"}));
  EXPECT_TRUE(finds(primary, "ok    failover", {"a TTL of 1m"}));
  set.primary().call({"ACL", "SETUSER", "app", "on", ">pw", "~*", "&*", "+@all", "-wait"});
  const Finished no_wait = latchkey({"doctor", "--url", "app:pw@" + set.primary().address()});
  EXPECT_TRUE(finds(no_wait, "warn  protection", {"WAIT"}));
  EXPECT_TRUE(finds(no_wait, "warn  replication", {"a failover can lose one"}));
  const Finished replica = latchkey({"doctor", "--timeout", "1s", "--url", set.replica().url()});
  EXPECT_TRUE(ended(replica, 1, "FAIL  locking"));
  EXPECT_TRUE(ended(replica, 1, "FAIL  replication"));
}

TEST_F(CliDoctor, SaysWhatAnAclTakesAway) {
  use_acl({"~app:*", "+@all", "-@dangerous", "-ping"});
  EXPECT_TRUE(ended(latchkey({"doctor"}), 1, "give their --prefix"));
  const Finished result = latchkey({"doctor", "--prefix", "app:"});
  for (const char* line : {"not measured", "ok    locking", "ok    fencing", "waiters poll",
                           "without INFO locks have no restart grace"}) {
    EXPECT_TRUE(ended(result, 0, line));
  }
  use_acl({"resetkeys", "~latchkey-doctor-*", "+@all"});
  const Finished no_side_keys = latchkey({"doctor"});
  EXPECT_TRUE(ended(no_side_keys, 0, "warn  fencing"));
  EXPECT_TRUE(finds(no_side_keys, "warn  persistence", {"no restart grace"}));
}

TEST_F(CliDoctor, SeesTheQueueWithoutZcount) {
  use_acl({"~*", "allchannels", "+@all", "-zcount"});
  EXPECT_TRUE(ended(latchkey({"doctor"}), 0, "ok    waiting"));
}

TEST_F(CliDoctor, NamesPublishWhenScriptsMayNotUseIt) {
  use_acl({"~*", "allchannels", "+@all", "-publish"});
  const Finished result = latchkey({"doctor"});
  EXPECT_TRUE(ended(result, 0, "warn  waiting"));
  EXPECT_TRUE(ended(result, 0, "+publish"));
}

TEST_F(CliDoctor, WarnsOfADistantServer) {
  support::FaultProxy proxy{redis.port()};
  proxy.delay(std::chrono::milliseconds{11});
  EXPECT_TRUE(ended(latchkey({"doctor", "--url", proxy.url()}), 0, "warn  round trip"));
}

TEST_F(CliDoctor, GivesAWaiterTheTimeoutInTheUrlToJoinTheQueue) {
  support::FaultProxy proxy{redis.port()};
  const auto subscription = proxy.on_next("SUBSCRIBE\r\n", support::Fault::hold_request);
  Process doctor = start({"doctor", "--url", proxy.url() + "?socket_timeout=60"});
  subscription.wait();
  std::this_thread::sleep_for(std::chrono::milliseconds{2500});  // Past the default timeout.
  subscription.release();
  doctor.wait_for_output("replication");
  EXPECT_THAT(doctor.out(), HasSubstr("ok    waiting"));
}

TEST_F(CliDoctor, AWrongPasswordAndAnOutageHaveTheirOwnCodes) {
  EXPECT_EQ(latchkey({"doctor", "--url", "redis://nobody:x@" + redis.address()}).status, 77);
  redis.kill();
  EXPECT_TRUE(ended(latchkey({"doctor", "--timeout", "100ms"}), 69, redis.address()));
}

TEST_F(CliDoctor, RepeatedRunsShareOneKey) {
  for (int run = 0; run < 3; ++run) EXPECT_EQ(latchkey({"doctor"}).status, 0);
  EXPECT_THAT(redis.keys(), testing::SizeIs(1));
}

TEST_F(CliDoctor, JsonHasAnObjectForEachFinding) {
  nearly_fill(redis);
  const Finished result = latchkey({"doctor", "--json", "--allow-eviction"});
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(
      finds(result, R"({"level":"ok","check":"locking","nodes":[],"message":"a lock )", {}));
  EXPECT_TRUE(finds(result, R"({"level":"fail","check":"eviction","nodes":[")",
                    {redis.address() + R"("],"message":"maxmemory-policy is volatile-lru)"}));
  EXPECT_THAT(result.out, testing::MatchesRegex("(\\{[^\n]*\\}\n){7}"));
}

TEST_F(CliDoctor, ExplainsAServerThatCannotSave) {
  redis.call({"CONFIG", "SET", "save", "3600 1"});
  std::filesystem::create_directories(redis.dir() + "/dump.rdb/in-the-way");
  redis.call({"BGSAVE"});
  support::wait_until("a failed save",
                      [&] { return redis.info("rdb_last_bgsave_status") == "err"; });
  const Finished result = latchkey({"doctor"});
  EXPECT_TRUE(ended(result, 1, "FAIL  persistence  " + redis.address()));
  EXPECT_TRUE(finds(result, "FAIL  node", {redis.address(), "MISCONF"}));
}

TEST_F(CliDoctor, BlamesNoAclBehindTwemproxy) {
  const support::Port port;
  const support::Port stats;
  const support::TempDir dir;
  support::write_file(dir.file("pool.yml"), "pool:\n  listen: " + port.address() +
                                                "\n  redis: true\n  servers:\n   - " +
                                                redis.address() + ":1\n");
  const Process proxy{{"nutcracker", "-c", dir.file("pool.yml"), "-a", "127.0.0.1", "-s",
                       std::to_string(stats.number())}};
  support::wait_until("twemproxy",
                      [&] { return static_cast<bool>(support::connect_tcp(port.number())); });
  const Finished result = latchkey({"doctor", "--url", port.address()});
  EXPECT_TRUE(ended(result, 0, "ok    locking"));
  EXPECT_TRUE(finds(result, "warn  waiting", {"proxy"}));
  EXPECT_TRUE(finds(result, "warn  settings", {port.address(), "each server behind it"}));
  EXPECT_THAT(result.out, Not(testing::ContainsRegex("ACL|\\+|user")));
}

TEST_F(CliDoctorNodes, EveryNodeOfAClusterIsChecked) {
  support::RedisCluster cluster{{.replicas = true}};
  use(cluster.url());
  const Finished healthy = latchkey({"doctor"});
  EXPECT_TRUE(ended(healthy, 0, "ok    eviction     6 nodes: "));
  EXPECT_TRUE(finds(healthy, "ok    failover", {"cluster-node-timeout is 2s"}));
  EXPECT_THAT(healthy.out, Not(HasSubstr("  node ")));

  cluster.node(0).call(
      {"ACL", "SETUSER", "app", "on", ">pw", "~*", "allchannels", "+@all", "-cluster"});
  EXPECT_TRUE(
      finds(latchkey({"doctor", "--timeout", "1s", "--url", "app:pw@" + cluster.node(0).address()}),
            "warn  settings", {"other nodes are unknown"}));

  for (const std::size_t index : {1U, 3U}) {
    cluster.node(index).call({"CONFIG", "SET", "maxmemory-policy", "volatile-lru"});
    cluster.node(index).call({"CONFIG", "SET", "maxmemory", "1"});
  }
  cluster.node(2).call({"CONFIG", "SET", "maxmemory", "1"});
  cluster.node(4).call({"CONFIG", "SET", "cluster-node-timeout", "15000"});
  cluster.node(5).kill();
  const support::RedisServer stranger;
  const Finished sick =
      latchkey({"doctor", "--ttl", "30s", "--url",
                cluster.url() + ',' + cluster.node(1).address() + ',' + stranger.address()});
  EXPECT_TRUE(ended(sick, 1, "FAIL  eviction     " + cluster.node(1).address() + ": "));
  EXPECT_TRUE(finds(sick, "warn  eviction", {cluster.node(3).address(), "promoted"}));
  EXPECT_TRUE(finds(sick, "FAIL  node", {cluster.node(2).address(), "OOM"}));
  EXPECT_TRUE(finds(sick, "warn  node", {cluster.node(5).address(), "replica"}));
  EXPECT_TRUE(finds(sick, "warn  node", {stranger.address(), "not a node of this Cluster"}));
  EXPECT_TRUE(finds(sick, "warn  failover", {"cluster-node-timeout is 15s", "--ttl 50s"}));

  cluster.node(2).kill();  // Its replica is dead, so it is not replaced.
  const Finished dead = latchkey({"doctor", "--timeout", "1s"});
  EXPECT_TRUE(
      ended(dead, 1, "FAIL  node         " + cluster.node(2).address() + ": locks on this shard"));
}

TEST_F(CliDoctorNodes, EverySentinelAndItsServersAreChecked) {
  support::SentinelSet set{{.redis = {.password = "data"}, .sentinel_password = "watch"}};
  use(set.url());
  const std::string only_one =
      "redis+sentinel://:data@" + set.sentinel(0).address() + "/locks?sentinel_password=watch";
  ASSERT_EVENTUALLY(ended(latchkey({"doctor"}), 0, "ok    quorum       3 of 3"));
  const Finished healthy = latchkey({"doctor"});
  EXPECT_TRUE(finds(healthy, "ok    failover", {"down-after-milliseconds is 1s"}));
  EXPECT_TRUE(finds(healthy, "ok    replication", {set.nodes()[1].address()}));
  ASSERT_EVENTUALLY(
      finds(latchkey({"doctor", "--url", only_one}), "warn  node",
            {set.sentinel(1).address(), set.sentinel(2).address(), "not in the URL"}));

  set.sentinel(0).call({"SENTINEL", "SET", "locks", "down-after-milliseconds", "30000"});
  set.sentinel(1).kill();
  const Finished one_dead = latchkey({"doctor"});
  EXPECT_TRUE(ended(one_dead, 0, "warn  quorum       2 of 3"));
  EXPECT_TRUE(finds(one_dead, "ok    failover", {"is 30s", "a TTL of 1m outlasts"}));
  EXPECT_TRUE(
      finds(latchkey({"doctor", "--ttl", "30s"}), "warn  failover", {"only 13.6s", "--ttl 1m,"}));

  set.sentinel(2).kill();
  const Finished two_dead = latchkey({"doctor"});
  EXPECT_TRUE(ended(two_dead, 1, "FAIL  quorum       1 of 3"));
  EXPECT_TRUE(finds(two_dead, "warn  node", {set.sentinel(2).address()}));
  support::wait_until("the sentinel to miss its peers", [&] {
    return ended(latchkey({"doctor", "--url", only_one}), 1, "FAIL  quorum       1 of 3");
  });

  set.nodes()[0].freeze();
  EXPECT_TRUE(finds(latchkey({"doctor", "--timeout", "1s"}), "FAIL  node",
                    {set.nodes()[0].address(), "no answer"}));
}

TEST_F(CliDoctorNodes, SentinelsThatCannotLogInToEachOtherHaveNoQuorum) {
  support::SentinelSet set{{.sentinels = 2, .sentinel_password = "watch"}};
  for (const std::size_t index : {0U, 1U}) {
    set.sentinel(index).call({"SENTINEL", "CONFIG", "SET", "sentinel-pass", "wrong"});
  }
  for (const std::size_t index : {0U, 1U})
    set.sentinel(index).call({"CLIENT", "KILL", "TYPE", "normal"});
  use(set.url());
  ASSERT_EVENTUALLY(ended(latchkey({"doctor"}), 1, "it reaches no other sentinel"));
}

#ifdef LATCHKEY_CLI_REDLOCK

TEST_F(CliDoctorNodes, AFullRedlockNodeDoesNotCount) {
  const std::array<support::RedisServer, 3> nodes;
  use(nodes[0].url() + ' ' + nodes[1].url() + ' ' + nodes[2].url());
  nodes[1].call({"CONFIG", "SET", "maxmemory", "1"});
  const Finished result = latchkey({"doctor", "--redlock"});
  EXPECT_TRUE(ended(result, 0, "warn  quorum       2 of 3"));
  EXPECT_TRUE(finds(result, "warn  node", {nodes[1].address(), "OOM"}));
}

#endif
#ifdef LATCHKEY_CLI_ETCD

TEST_F(CliDoctorNodes, EveryEtcdMemberIsChecked) {
  support::EtcdCluster etcd{{.nodes = 3, .args = {"--strict-reconfig-check=false"}}};
  const std::size_t leader = etcd.leader();
  const std::size_t follower = (leader + 1) % 3;
  const Words through_leader{"doctor", "--url", "etcd://" + etcd.address(leader)};
  EXPECT_TRUE(finds(latchkey(through_leader), "ok    replication  3 voting members", {}));

  const std::string learner = etcd.address(etcd.add_learner());
  use(etcd.url());
  etcd.kill(follower);
  support::wait_until("the learner to serve its status", [&] {
    return finds(latchkey(through_leader), "warn  node", {learner, "a learner"});
  });
  for (const Finished& result : {latchkey(through_leader), latchkey({"doctor"})}) {
    EXPECT_TRUE(finds(result, "warn  replication  2 of 3 voting members", {}));
    EXPECT_TRUE(finds(result, "warn  node", {etcd.address(follower), "refused"}));
    EXPECT_TRUE(finds(result, "warn  node", {learner, "a learner"}));
  }

  etcd.kill((leader + 2) % 3);
  support::wait_until("the leader to step down", [&] {
    return ended(latchkey({"doctor", "--timeout", "1s"}), 1, "FAIL  replication");
  });
}

TEST_F(CliDoctorNodes, AnEtcdThatCanRevokeALiveLeaseFails) {
  const support::EtcdCluster etcd;
  for (const auto& each : std::map<std::string, int>{{"3.4.23", 1},
                                                     {"3.4.30", 1},
                                                     {"3.4.31", 0},
                                                     {"3.5.0-rc.1", 1},
                                                     {"3.5.12", 1},
                                                     {"3.5.13", 0},
                                                     {"3.6.0", 0}}) {
    const etcd_test::GatewayProxy proxy{[&](const std::string& request) {
      std::string reply = etcd_test::forward(etcd.port(), request);
      if (!etcd_test::contains(request, "maintenance/status")) return reply;
      const std::size_t from = reply.find(R"({"header")");
      const std::string header = reply.substr(from, reply.find('}', from) + 1 - from);
      return etcd_test::http_reply("200 OK",
                                   header + R"(,"leader":"1","version":")" + each.first + "\"}");
    }};
    const Finished result = latchkey({"doctor", "--url", "etcd://" + proxy.address()});
    EXPECT_TRUE(ended(result, each.second, each.second == 0 ? "ok    version" : "FAIL  version"));
  }
}

TEST_F(CliDoctorNodes, AnEtcdStatusThatNeedsRootIsNotBlamedOnTheLocksKeys) {
  const support::EtcdCluster etcd;
  const etcd_test::GatewayProxy proxy{[&](const std::string& request) {
    return etcd_test::contains(request, "maintenance/status")
               ? etcd_test::grpc_error(7, "permission denied")
               : etcd_test::forward(etcd.port(), request);
  }};
  const Finished result = latchkey({"doctor", "--url", "etcd://" + proxy.address()});
  EXPECT_TRUE(ended(result, 0, "warn  replication  1 voting member"));
  EXPECT_TRUE(finds(result, "warn  settings", {proxy.address(), "root role"}));
  EXPECT_THAT(result.out, Not(HasSubstr("readwrite")));
}

#endif

}  // namespace
}  // namespace cli_test
