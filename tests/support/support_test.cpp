#include <csignal>
#include <thread>

#include "support/etcd_cluster.hpp"
#include "support/fake_server.hpp"
#include "support/gtest.hpp"
#include "support/redis_cluster.hpp"
#include "support/request_log.hpp"
#include "support/sentinel_set.hpp"
#include "support/shared.hpp"

namespace support {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(SupportPort, IsExclusiveAndRefusesConnections) {
  const Port port;
  EXPECT_FALSE(Port::try_reserve(port.number()));
  EXPECT_FALSE(connect_tcp(port.number()));
}

TEST(SupportProcess, PassesInputAndEnvironmentAndCapturesOutput) {
  const Finished shell = run({"sh", "-c", "cat; echo $A${HOME-gone} >&2; exit 7"},
                             {.env = {"A=home ", "HOME"}, .input = "in"});
  EXPECT_EQ(shell.status, 7);
  EXPECT_EQ(shell.out, "in");
  EXPECT_EQ(shell.err, "home gone\n");
  EXPECT_THROW(run({"latchkey-no-such-program"}), std::runtime_error);
}

TEST(SupportProcess, OutlivesTheThreadThatStartedIt) {
  std::optional<Process> child;
  std::thread{[&] {
    child.emplace(std::vector<std::string>{"sh", "-c", "echo up; exec sleep 600"});
    child->wait_for_output("up");
  }}.join();
  child->pause();
  child->pause();
  child->resume();
  child->signal(SIGTERM);
  EXPECT_EQ(child->wait(), 128 + SIGTERM);
}

TEST(SupportProcess, ServerDiesWithAKilledTest) {
  const Shared<std::atomic<int>> port;
  const TempDir leftovers;
  Process test = Process::fork([&] {
    ::setenv("TMPDIR", leftovers.path().c_str(), 1);
    const RedisServer server;
    *port = server.port();
    return ::pause();
  });
  ASSERT_EVENTUALLY(*port != 0);
  const Fd connection = connect_tcp(*port);
  ASSERT_TRUE(connection);
  test.kill();
  EXPECT_EVENTUALLY(!send_all(connection, "PING\r\n"));
}

TEST(SupportProcess, ReportsAFailedExpectationInAChild) {
  EXPECT_TRUE(succeeds(fork_test([] { std::thread{[] {}}.join(); })));
  EXPECT_THAT(succeeds(fork_test([] { FAIL() << "on purpose"; })).message(),
              HasSubstr("on purpose"));
}

TEST(SupportRedis, RestartsWithOrWithoutItsData) {
  RedisServer server{{.args = {"--appendonly", "yes"}, .password = "secret", .ipv6 = true}};
  server.call({"SET", "k", "v"});
  EXPECT_EQ(server.calls("SET"), 1);
  EXPECT_TRUE(RedisConnection{server.port()}.try_call({"GET", "k"}).contains("NOAUTH"));
  server.restart();
  EXPECT_EQ(server.call({"GET", "k"}), "v");
  server.restart_empty();
  EXPECT_EQ(server.call({"EXISTS", "k"}), 0);
  server.kill();
  EXPECT_THROW(server.call({"PING"}), std::runtime_error);
}

TEST(SupportRedis, LogsOnlyWhatClientsSent) {
  const RedisServer server;
  RequestLog log{server};
  RedisConnection client{server.port()};
  const std::string awkward{"\"\\ \n\0\xff", 6};
  client.call({"set", "k", awkward});
  EXPECT_THAT(log.take(), ElementsAre(Command{"SET", "k", awkward}));
  server.call({"GET", "k"});
  client.call({"EVAL", "return redis.call('del', 'k')", "0"});
  EXPECT_THAT(log.take_names(), ElementsAre("EVAL"));
}

TEST(SupportSentinel, FailsOverOnOrderAndOnDeath) {
  const Certificates tls;
  SentinelSet set{{.redis = {.password = "data", .tls = &tls}, .sentinel_password = "watch"}};
  RedisServer& first = set.primary();
  RedisServer& second = set.fail_over();
  set.wait_until_settled();
  EXPECT_EQ(first.info("role"), "slave");
  second.kill();
  EXPECT_EQ(&set.wait_for_new_primary(second), &first);
}

TEST(SupportCluster, MovesASlotAndFailsOver) {
  const Certificates tls;
  RedisCluster cluster{{.replicas = true, .redis = {.password = "secret", .tls = &tls}}};
  RedisServer& source = cluster.owner("k");
  RedisServer& target = cluster.other_primary(source);
  source.call({"SET", "k", "v"});
  cluster.move_slot(cluster.slot_of("k"), target);
  EXPECT_EQ(target.call({"GET", "k"}), "v");

  RedisServer& promoted = cluster.fail_over(target);
  EXPECT_EQ(promoted.call({"GET", "k"}), "v");
  EXPECT_EQ(&cluster.replica_of(promoted), &target);
  promoted.kill();
  EXPECT_EQ(&cluster.wait_for_new_owner(cluster.slot_of("k"), promoted), &target);
}

TEST(SupportEtcd, ElectsAnotherLeader) {
  const Certificates tls;
  EtcdCluster etcd{{.nodes = 3, .args = {"--client-cert-auth"}, .tls = &tls}};
  etcd.etcdctl({"put", "k", "v"});
  const auto first = etcd.leader();
  etcd.kill(first);
  EXPECT_NE(etcd.leader(), first);
  etcd.restart(first);
  etcd.wait_until_healthy();
  EXPECT_EQ(etcd.etcdctl({"get", "k"}), "k\nv\n");
}

TEST(SupportFakeServer, AnswersFromItsScript) {
  const auto server = FakeServer::replying({"+one\r\n", ":2\r\n"});
  RedisConnection client{server.port()};
  EXPECT_EQ(client.call({"PING"}), "one");
  EXPECT_EQ(client.call({"PING"}), 2);

  const auto flood = FakeServer::endless("+head\r\n", "+more\r\n");
  RedisConnection flooded{flood.port()};
  EXPECT_EQ(flooded.call({"PING"}), "head");
  EXPECT_EQ(flooded.receive(), "more");
}

}  // namespace
}  // namespace support
