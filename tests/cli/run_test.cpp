#include <sys/stat.h>

#include "cli/program.hpp"
#include "support/fault_proxy.hpp"
#include "support/replica_set.hpp"

namespace cli_test {
namespace {

using CliRun = ProgramOnRedis;

const Words show_fence = shell("echo ${LATCHKEY_FENCE-unset}");

TEST_F(CliRun, TheCommandExits7DiesOfTermOrTheLockIsBusy) {
  EXPECT_EQ(latchkey(Words{"run", "job"} + shell("exit 7")).status, 7);
  EXPECT_EQ(latchkey(Words{"run", "job"} + shell("kill $$")).status, 143);
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 0);

  const Process holder = hold({"job"});
  for (const Words& flags : {Words{"-n"}, Words{"--nonblock"}, Words{"--nb"}, Words{"-w", "0"},
                             Words{"--wait=50ms"}, Words{"-xn"}}) {
    const Finished busy = latchkey(Words{"run"} + flags + Words{"job", "--", "echo", "ran"});
    EXPECT_EQ(busy.status, 1);
    EXPECT_EQ(busy.out + busy.err, "");
  }
  EXPECT_EQ(latchkey({"run", "-n", "-E", "042", "job", "--", "true"}).status, 42);
  EXPECT_EQ(latchkey({"run", "-n", "--conflict-exit-code=0", "job", "--", "false"}).status, 0);
}

TEST_F(CliRun, OutageDenialAndRefusalHaveTheirOwnCodes) {
  const Words job{"run", "--timeout", "1s", "job", "--", "true"};
  redis.call({"HSET", "job", "field", "value"});
  EXPECT_TRUE(ended(latchkey(job), 76, "another type"));
  use("redis://nobody:hunter2@" + redis.address());
  const Finished denied = latchkey(job);
  EXPECT_TRUE(ended(denied, 77, redis.address()));
  EXPECT_THAT(denied.err, Not(HasSubstr("hunter2")));
  redis.kill();
  EXPECT_TRUE(ended(latchkey(job), 69, redis.address()));
}

TEST_F(CliRun, AWaiterRidesOutAPrimaryThatIsShortOfReplicas) {
  Process holder = hold({"job"});
  Process waiter = start({"run", "job", "--", "true"});
  wait_for_waiters("job", 1);
  redis.call({"CONFIG", "SET", "min-replicas-to-write", "1"});
  const auto scripts = redis.calls("evalsha");
  ASSERT_EVENTUALLY(redis.calls("evalsha") >= scripts + 2 || !waiter.running());
  redis.call({"CONFIG", "SET", "min-replicas-to-write", "0"});
  ::kill(holder.pid(), SIGTERM);
  EXPECT_EQ(waiter.wait(), 0) << waiter.err();
}

TEST_F(CliRun, ACommandThatCannotRunGives126Or127AndLeavesNoLock) {
  const support::TempDir dir;
  const std::string script = dir.file("script");
  support::write_file(script, "echo a shell ran this\n");
  const auto run = [this](const std::string& program) {
    return latchkey({"run", "job", "--", program});
  };
  EXPECT_TRUE(ended(run("no-such-program"), 127, "no-such-program"));
  EXPECT_TRUE(ended(run("echo hello"), 127, "sh -c"));
  EXPECT_TRUE(ended(run(dir.path()), 126, "directory"));
  EXPECT_TRUE(ended(run(script), 126, "Permission denied"));
  ::chmod(script.c_str(), 0700);
  support::write_file(script, "#!/bin/sh\r\ntrue\r\n");
  EXPECT_TRUE(ended(run(script), 127, "Windows line ends"));
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 0);
}

TEST_F(CliRun, AScriptWithoutAnInterpreterLineRunsInSh) {
  const support::TempDir dir;
  support::write_file(dir.file("script"), "printf '<%s>' \"$@\"; exit 3\n");
  ::chmod(dir.file("script").c_str(), 0700);
  EXPECT_TRUE(ended(latchkey({"run", "job", dir.file("script"), "a b", "$x"}), 3, "<a b><$x>"));
}

TEST_F(CliRun, TheCommandGetsItsArgumentsAsTheyAre) {
  const Finished result =
      latchkey({"run", "job", "--", "printf", "<%s>", "$HOME; *", "", "--", "-n", "--help"});
  EXPECT_EQ(result.out + result.err, "<$HOME; *><><--><-n><--help>");
}

TEST_F(CliRun, TheCommandInheritsWhatItWouldWithoutLatchkey) {
  const auto inherited = [this](const Words& between, const Words& command) {
    const Words caller{"bash", "-c", "trap '' HUP CHLD; exec \"$@\" <&-", "bash"};
    const Finished result = support::run(caller + between + command, options());
    return std::to_string(result.status) + result.out;
  };
  for (const Words& command :
       {Words{"grep", "^Sig[BI]", "/proc/self/status"}, Words{"ls", "/proc/self/fd"}}) {
    EXPECT_EQ(inherited({LATCHKEY_PROGRAM, "run", "job", "--"}, command), inherited({}, command));
  }
}

TEST_F(CliRun, TheLockIsRenewedAndNamesTheHostAndPid) {
  Process holder = hold({"--ttl", "2s", "job"});
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  const std::string value = redis.call({"GET", "job"}).text;
  EXPECT_THAT(value, testing::EndsWith(std::string{" "} + host.data() + ':' +
                                       std::to_string(holder.pid())));
  ASSERT_EVENTUALLY(redis.calls("pexpire") >= 4 || !holder.running());
  EXPECT_EQ(redis.call({"GET", "job"}), value);
  EXPECT_EQ(holder.err(), "");
}

TEST_F(CliRun, TheFenceRisesAndAnInheritedOneNeverLeaks) {
  env.emplace_back("LATCHKEY_FENCE=9999999999999999");
  const auto first = std::stoll(latchkey(Words{"run", "job"} + show_fence).out);
  EXPECT_GT(std::stoll(latchkey(Words{"run", "-s", "job"} + show_fence).out), first);
  EXPECT_EQ(latchkey(Words{"run", "--permits", "2", "job"} + show_fence).out, "unset\n");
}

TEST_F(CliRun, AUserWithoutSideKeysGetsTheLockAWarningAndNoFence) {
  use_acl({"~job", "+@all"});
  const Finished result = latchkey(Words{"run", "job"} + show_fence);
  EXPECT_TRUE(ended(result, 0, "LATCHKEY_FENCE is not set"));
  EXPECT_EQ(result.out, "unset\n");
  EXPECT_EQ(latchkey(Words{"run", "other"} + show_fence).status, 77);
}

TEST_F(CliRun, NoOtherDenialDropsTheFence) {
  use_acl({"~*", "+@all", "-time"});
  const Finished no_clock = latchkey(Words{"run", "job"} + show_fence);
  EXPECT_EQ(no_clock.status, 77);
  EXPECT_EQ(no_clock.out, "");
  EXPECT_EQ(latchkey(Words{"run", "--no-fence", "job"} + show_fence).out, "unset\n");

  // Only the first login fails.
  use_acl({"+@all"});
  const support::RedisServer stranger;
  support::FaultProxy proxy{stranger.port()};
  const auto login = proxy.on_next("secret", support::Fault::hold_reply);
  Process job =
      start(Words{"run", "--url", "redis://app:secret@" + proxy.address(), "job"} + show_fence);
  login.wait();
  proxy.retarget(redis.port());
  login.release();
  job.wait();
  EXPECT_THAT(job.out() + job.err(), Not(testing::ContainsRegex("unset|not set")));
}

TEST_F(CliRun, TheLibrarysWarningsGoToStandardError) {
  use_acl({"~*", "+@all", "-info"});
  const Finished result = latchkey({"run", "job", "--", "true"});
  EXPECT_TRUE(ended(result, 0, "INFO"));
  EXPECT_EQ(result.out, "");
}

TEST_F(CliRun, AServerThatIsAboutToEvictIsRefusedUnlessAllowed) {
  nearly_fill(redis);
  EXPECT_TRUE(ended(latchkey({"run", "job", "true"}), 76, "eviction"));
  EXPECT_EQ(latchkey({"run", "--allow-eviction", "job", "true"}).status, 0);
  redis.call({"CONFIG", "SET", "maxmemory", "1gb"});
  const Finished with_room = latchkey({"run", "job", "true"});
  EXPECT_EQ(with_room.status, 0);
  EXPECT_EQ(with_room.err, "") << "cron would mail it";
}

TEST_F(CliRun, AJobLivesThroughARestartAndItsWaiterStaysOut) {
  const support::TempDir dir;
  const std::string flag = dir.file("running");
  support::write_file(flag, "");
  Process job = start(Words{"run", "job"} + shell("echo holding; while [ -e " + flag +
                                                  " ]; do sleep 0.02; done; exit 3"));
  job.wait_for_output("holding");
  Process waiter = start({"run", "job", "--", "test", "!", "-e", flag});
  wait_for_waiters("job", 1);
  redis.restart_empty();
  EXPECT_EQ(latchkey({"run", "-n", "other", "true"}).status, 0);  // After the grace.
  wait_for_waiters("job", 1);
  ::unlink(flag.c_str());
  EXPECT_EQ(job.wait(), 3) << job.err();
  EXPECT_TRUE(succeeds(waiter));
}

TEST_F(CliRun, SignalsReachTheCommand) {
  Process job = start(Words{"run", "job"} +
                      shell("for s in HUP INT USR1 USR2; do trap \"echo got $s\" $s; done; "
                            "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"));
  job.wait_for_output("ready");
  for (const auto& [signal, name] : std::map<int, std::string>{
           {SIGHUP, "HUP"}, {SIGINT, "INT"}, {SIGUSR1, "USR1"}, {SIGUSR2, "USR2"}}) {
    job.signal(signal);
    job.wait_for_output("got " + name);
  }
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 1);
  job.signal(SIGTERM);
  EXPECT_EQ(job.wait(), 9);
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 0);
}

TEST_F(CliRun, ASignalCancelsAWaitAndLeavesTheQueue) {
  const Process holder = hold({"job"});
  for (const int signal : {SIGINT, SIGTERM}) {
    Process waiter = start({"run", "job", "--", "echo", "ran"});
    wait_for_waiters("job", 1);
    waiter.signal(signal);
    EXPECT_EQ(waiter.wait(), 128 + signal);
    EXPECT_EQ(waiter.out() + waiter.err(), "");
    EXPECT_TRUE(ended(latchkey({"status", "--json", "job"}), 0, "\"waiters\":0"));
  }
}

TEST_F(CliRun, ReadersShareAndAWriterWaitsForThem) {
  Process reader = hold({"-s", "job"});
  EXPECT_EQ(latchkey({"run", "-n", "--shared", "job", "--", "true"}).status, 0);
  Process writer = start({"run", "job", "--", "true"});
  wait_for_waiters("job", 1);
  reader.signal(SIGTERM);
  EXPECT_TRUE(succeeds(writer));
}

TEST_F(CliRun, PermitsAdmitThatMany) {
  const Words permit{"--permits", "2", "job"};
  const Process first = hold(permit);
  const Process second = hold(permit);
  EXPECT_EQ(latchkey(Words{"run", "-n"} + permit + shell("true")).status, 1);
  EXPECT_EQ(latchkey({"run", "-n", "--permits", "3", "job", "--", "true"}).status, 0);
}

TEST_F(CliRun, AShortJobFiresOnThreeHostsAndRunsOncePerPeriod) {
  const Words job = Words{"run", "--once-per", "1h", "job"} + shell("echo ran");
  EXPECT_TRUE(ended(latchkey(job), 0, "ran"));
  for (int host = 0; host < 2; ++host) {
    const Finished late = latchkey(job);
    EXPECT_EQ(late.status, 1);
    EXPECT_EQ(late.out + late.err, "");
  }
  const Words period_lock = redis.keys("*:once:job");
  ASSERT_EQ(period_lock.size(), 1U);
  EXPECT_THAT(redis.call({"TTL", period_lock[0]}).integer,
              testing::AllOf(testing::Gt(3000), testing::Le(3240)));
  redis.call({"PEXPIRE", period_lock[0], "1"});
  EXPECT_EVENTUALLY(latchkey(job).status == 0);
}

TEST_F(CliRun, ARunInsideARunOfTheSameLockSaysSoAndDoesNotWait) {
  const auto nested = [this](const Words& outer, const Words& inner) {
    return latchkey(Words{"run"} + outer + Words{"--", LATCHKEY_PROGRAM, "run"} + inner +
                    Words{"--", "true"});
  };
  EXPECT_TRUE(ended(nested({"job"}, {"job"}), 64, "not reentrant"));
  EXPECT_TRUE(
      ended(nested({"--prefix=a:", "job"}, {"-w", "1h", "-s", "a:job"}), 64, "not reentrant"));
  EXPECT_TRUE(ended(nested({"-s", "job"}, {"job"}), 64, "not reentrant"));
  EXPECT_TRUE(ended(nested({"--permits=1", "job"}, {"--permits=1", "job"}), 64, "not reentrant"));
  EXPECT_TRUE(ended(nested({"job", "--", LATCHKEY_PROGRAM, "run", "between"}, {"job"}), 64,
                    "not reentrant"));
  EXPECT_EQ(nested({"job"}, {"-n", "job"}).status, 1);
  EXPECT_EQ(nested({"job"}, {"other"}).status, 0);
  EXPECT_EQ(nested({"-s", "job"}, {"-s", "job"}).status, 0);
  EXPECT_EQ(nested({"--permits=2", "job"}, {"--permits=2", "job"}).status, 0);
  redis.call({"SET", "other", "a stranger"});
  EXPECT_EQ(nested({"job"}, {"-w", "100ms", "other"}).status, 1);
}

TEST_F(CliRun, APeriodIsSpentOnlyByACommandThatStarts) {
  const Words once{"run", "--once-per", "1h", "-E", "9", "job", "--"};
  EXPECT_EQ(latchkey(once + Words{"no-such-program"}).status, 127);
  redis.call({"SET", "job", "another holder"});
  EXPECT_EQ(latchkey(once + Words{"true"}).status, 9);
  redis.call({"DEL", "job"});
  EXPECT_EQ(latchkey(once + Words{"false"}).status, 1);
  EXPECT_EQ(latchkey(once + Words{"true"}).status, 9);
}

TEST_F(CliRun, AFailureGivesThePeriodBackIfAsked) {
  const Words once{"run", "--once-per", "1h", "--retry-on-failure", "-E", "9", "job"};
  EXPECT_EQ(latchkey(once + shell("exit 3")).status, 3);
  EXPECT_EQ(latchkey(once + shell("kill $$")).status, 143);
  const support::TempDir dir;
  support::write_file(dir.file("script"), "#!/no/such/interpreter\n");
  ::chmod(dir.file("script").c_str(), 0700);
  EXPECT_EQ(latchkey(once + Words{dir.file("script")}).status, 127);
  EXPECT_EQ(latchkey(once + shell("true")).status, 0);
  EXPECT_EQ(latchkey(once + shell("true")).status, 9);
}

TEST_F(CliRun, ReplicasMustConfirmTheLock) {
  support::ReplicaSet set;
  use(set.primary().url());
  EXPECT_TRUE(ended(latchkey({"run", "--replicas", "1", "job", "--", "redis-cli", "-s",
                              set.replica().unix_socket(), "exists", "job"}),
                    0, "1"));
  EXPECT_TRUE(ended(latchkey({"run", "--replicas", "2", "job", "--", "true"}), 69, "replica"));

  Process holder = hold({"job"});
  EXPECT_EVENTUALLY(set.primary().call({"TTL", "job"}).integer > 30);
  holder.signal(SIGTERM);
  holder.wait();

  set.replica().freeze();
  const auto waits = set.primary().calls("wait");
  EXPECT_EQ(latchkey({"run", "--replicas", "0", "job", "true"}).status, 0);
  EXPECT_EQ(set.primary().calls("wait"), waits);
  EXPECT_TRUE(ended(latchkey({"run", "job", "true"}), 0, "replica"));
}

}  // namespace
}  // namespace cli_test
