#include <array>

#include "cli/program.hpp"
#include "support/etcd_cluster.hpp"
#include "support/zookeeper_ensemble.hpp"

namespace cli_test {
namespace {

class CliStores : public Program {
 protected:
  /// `store` is what each command line needs besides LATCHKEY_URL.
  void expect_run_status_and_break(const Words& store) {
    EXPECT_EQ(latchkey(store + Words{"run", "job"} + shell("exit 7")).status, 7);
    const Words run_job = store + Words{"run", "job", "--"};
    EXPECT_TRUE(ended(latchkey(run_job + Words{LATCHKEY_PROGRAM} + run_job + Words{"true"}), 64,
                      "not reentrant"));
    Process holder = hold(store + Words{"--ttl", "4s", "job"});
    EXPECT_EQ(latchkey(store + Words{"run", "-n", "job", "--", "true"}).status, 1);
    EXPECT_TRUE(
        ended(latchkey(store + Words{"list", "j*"}), 0, ':' + std::to_string(holder.pid())));
    EXPECT_TRUE(ended(latchkey(store + Words{"acquire", "job"}), 64, "needs Redis"));
    const std::string handoff = "lk1..63.cf11a304-9d93-49f6-8885-c32b85b0d507.488b1311";
    EXPECT_TRUE(ended(latchkey(store + Words{"release", handoff}), 64, "needs Redis"));
    Process waiter = start(store + Words{"run", "job", "--", "true"});
    EXPECT_TRUE(
        ended(latchkey(store + Words{"break", "job", "--token", token_of(holder, "job", store)}), 0,
              ':' + std::to_string(holder.pid())));
    EXPECT_TRUE(succeeds(waiter));
    EXPECT_EQ(holder.wait(), 75);
    EXPECT_TRUE(ended(latchkey(store + Words{"status", "job"}), 0, "is free"));

    Process dead = hold(store + Words{"--ttl", "1h", "dead"});
    const Words break_it = store + Words{"break", "dead", "--token", token_of(dead, "dead", store)};
    dead.kill();
    EXPECT_EQ(latchkey(break_it).status, 0);
    EXPECT_EQ(latchkey(store + Words{"run", "-n", "dead", "true"}).status, 1);
    EXPECT_EQ(latchkey(break_it + Words{"--no-keep-out"}).status, 0);
    EXPECT_EQ(latchkey(store + Words{"run", "-n", "dead", "true"}).status, 0);

    const Words once =
        store + Words{"run", "--prefix", "app:", "--once-per", "1h", "job", "--", "true"};
    EXPECT_EQ(latchkey(once).status, 0);
    EXPECT_EQ(latchkey(once).status, 1);
    EXPECT_TRUE(ended(latchkey(store + Words{"status", "app:job"}), 0, "period has had its run"));
    EXPECT_EQ(latchkey(store + Words{"break", "app:job", "--period"}).status, 0);
    EXPECT_EQ(latchkey(once).status, 0);

    EXPECT_TRUE(ended(latchkey(store + Words{"bench", "--duration", "100ms", "-j2"}), 0,
                      "a second on 2 threads"));
  }
};

#ifdef LATCHKEY_CLI_ETCD

TEST_F(CliStores, EtcdIsChosenByItsUrl) {
  const support::EtcdCluster etcd;
  use(" ETCD://" + etcd.address());
  expect_run_status_and_break({});

  const Words fence{"run", "job", "--", "printenv", "LATCHKEY_FENCE"};
  const auto first = std::stoll(latchkey(fence).out);
  EXPECT_GT(std::stoll(latchkey(fence).out), first);
  EXPECT_TRUE(ended(latchkey({"run", "--replicas", "1", "job", "--", "true"}), 64, "etcd"));

  const Finished doctor = latchkey({"doctor"});
  for (const char* line : {"ok    fencing", "ok    waiting", "warn  replication"}) {
    EXPECT_THAT(doctor.out, HasSubstr(line));
  }
}

#else

TEST_F(CliStores, AnEtcdUrlNamesTheMissingBuildOption) {
  const support::Port port;
  EXPECT_TRUE(
      ended(latchkey({"doctor", "--url", "etcd://" + port.address()}), 64, "LATCHKEY_WITH_ETCD"));
}

#endif
#ifdef LATCHKEY_CLI_ZOOKEEPER

TEST_F(CliStores, TheDefaultsFitAShortZooKeeperSession) {
  const support::ZooKeeperEnsemble server{{.settings = {"maxSessionTimeout=10000"}}};
  use(server.url());
  const Finished result = latchkey({"--timeout", "30s", "run", "job", "echo", "ran"});
  EXPECT_EQ(result.out + result.err, "ran\n");
  EXPECT_TRUE(ended(latchkey({"run", "-s", "job", "true"}), 64, "can't be shared"));
}

#endif
#ifdef LATCHKEY_CLI_REDLOCK

TEST_F(CliStores, RedlockIsChosenByItsFlag) {
  std::array<support::RedisServer, 3> nodes;
  Words store{"--redlock"};
  for (const auto& node : nodes) store = store + Words{"--url", node.url()};
  expect_run_status_and_break(store);
  EXPECT_TRUE(ended(latchkey({"doctor", "--redlock", "--url", nodes[0].url()}), 64, "three"));

  use(nodes[0].url() + ", " + nodes[1].url() + ' ' + nodes[2].url());
  env.emplace_back("LATCHKEY_FENCE=1");
  const Finished run =
      latchkey(Words{"run", "--redlock", "job"} + shell("echo ${LATCHKEY_FENCE-no}"));
  EXPECT_EQ(run.out + run.err, "no\n");

  nearly_fill(nodes[1]);
  nodes[2].kill();
  const Finished doctor = latchkey({"doctor", "--redlock", "--allow-eviction"});
  EXPECT_TRUE(ended(doctor, 1, "warn  fencing"));
  EXPECT_TRUE(ended(doctor, 1, "FAIL  eviction     " + nodes[1].address()));
  EXPECT_TRUE(ended(doctor, 1, "warn  node         " + nodes[2].address()));
  EXPECT_TRUE(ended(doctor, 1, "2 of 3"));
}

#else

TEST_F(CliStores, RedlockNamesTheMissingBuildOption) {
  const support::Port port;
  EXPECT_TRUE(ended(latchkey({"doctor", "--redlock", "--url", port.address()}), 64,
                    "LATCHKEY_WITH_REDLOCK"));
}

#endif

}  // namespace
}  // namespace cli_test
