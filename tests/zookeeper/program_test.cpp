// The latchkey program, with a zk:// URL.
#include "cli/program.hpp"
#include "zookeeper/fixture.hpp"

namespace cli_test {
namespace {

class ProgramOnZooKeeper : public Program {
 protected:
  ProgramOnZooKeeper() { use(" ZK://" + server().address() + "/app/locks?session_timeout=3s"); }

  static const support::ZooKeeperEnsemble& server() {
    static const support::ZooKeeperEnsemble shared;
    return shared;
  }
};

TEST_F(ProgramOnZooKeeper, RunsInspectsAndBreaks) {
  const Words run{"run", "--ttl", "4s"};
  EXPECT_EQ(latchkey(run + Words{"job"} + shell("exit 7")).status, 7);
  Process holder = hold({"--ttl", "4s", "job"});
  EXPECT_EQ(latchkey(run + Words{"-n", "job", "--", "true"}).status, 1);
  Process waiter = start(run + Words{"job", "--", "true"});
  wait_for_waiters("job", 1);
  EXPECT_TRUE(ended(latchkey({"list"}), 0, "job"));
  EXPECT_TRUE(ended(latchkey({"break", "job", "--token", token_of(holder, "job")}), 0,
                    ':' + std::to_string(holder.pid())));
  EXPECT_TRUE(succeeds(waiter));
  EXPECT_EQ(holder.wait(), 75);
  EXPECT_TRUE(ended(latchkey({"status", "job"}), 0, "is free"));

  const Words fence = run + Words{"job", "--", "printenv", "LATCHKEY_FENCE"};
  const auto first = std::stoll(latchkey(fence).out);
  EXPECT_GT(std::stoll(latchkey(fence).out), first);
}

TEST_F(ProgramOnZooKeeper, RunsACommandForLongerThanTheSessionTimeout) {
  EXPECT_TRUE(ended(latchkey(Words{"run", "--ttl", "4s", "long"} + shell("sleep 5; echo done")), 0,
                    "done"));
}

TEST_F(ProgramOnZooKeeper, FreesAKilledHoldersLockWithItsSession) {
  Process holder = hold({"--ttl", "4s", "killed"});
  holder.kill();
  EXPECT_EQ(latchkey({"run", "--ttl", "4s", "-w", "30s", "killed", "--", "true"}).status, 0);
}

TEST_F(ProgramOnZooKeeper, RefusesWhatItCannotHonour) {
  const Words job{"job", "--", "true"};
  EXPECT_EQ(latchkey(Words{"run"} + job).status, 0) << "the defaults fit the session";
  for (const Words& option :
       {Words{"-s"}, Words{"--permits=2"}, Words{"--replicas=1"}, Words{"--once-per=1h"}}) {
    EXPECT_TRUE(ended(latchkey(Words{"run", "--ttl", "4s"} + option + job), 64, "ZooKeeper"));
  }
}

TEST_F(ProgramOnZooKeeper, LogsInWithAPasswordFromAFile) {
  ASSERT_TRUE(zookeeper_test::BareSession{server().port()}.create_for_app("/private").ok());
  const support::TempDir dir;
  const auto run_with = [&](const std::string& password) {
    support::write_file(dir.file("password"), password);
    return latchkey({"run", "--url", "zk://app@" + server().address() + "/private",
                     "--password-file", dir.file("password"), "job", "--", "true"});
  };
  EXPECT_TRUE(ended(run_with("wrong\n"), 77, "ACL"));
  EXPECT_EQ(run_with("secret\n").status, 0);
}

TEST_F(ProgramOnZooKeeper, ExaminesAndMeasuresTheServer) {
  const Finished doctor = latchkey({"doctor"});
  for (const char* line : {"ok    locking", "ok    fencing", "ok    waiting", "warn  settings"}) {
    EXPECT_TRUE(ended(doctor, 0, line));
  }
  EXPECT_TRUE(ended(latchkey({"bench", "--duration", "100ms", "-j2"}), 0, "a second on 2 threads"));
}

}  // namespace
}  // namespace cli_test
