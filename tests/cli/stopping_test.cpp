#include <filesystem>

#include "cli/program.hpp"
#include "support/fault_proxy.hpp"

namespace cli_test {
namespace {

/// Each test runs a shell whose child reports TERM and goes on, so that only KILL ends it. That
/// child has a session of its own, unless `escape` is changed.
class CliStopping : public ProgramOnRedis {
 protected:
  Process start_stubborn(const Words& flags, const std::string& then = "wait") {
    Process job = start(Words{"run", "job"} + flags + shell(escape + stubborn + " & " + then));
    child = pid_after(job, "child ");
    return job;
  }

  /// Looks at the key first, so that a slow test can't fail a correct program.
  void expect_child_gone_before_the_lease() {
    ASSERT_EVENTUALLY(redis.call({"EXISTS", "job"}) == 0);
    EXPECT_TRUE(gone(child));
  }

  static pid_t guardian_of(const Process& job) {
    const std::string parent = " " + std::to_string(job.pid()) + " ";
    for (const auto& entry : std::filesystem::directory_iterator{"/proc"}) {
      const std::string stat = support::read_file(entry.path() / "stat");
      const std::size_t name = stat.find("(lock-guardian) ");
      if (name != std::string::npos && stat.compare(name + 17, parent.size(), parent) == 0) {
        return std::stoi(stat);
      }
    }
    return 0;
  }

  const std::string stubborn =
      "bash -c 'trap \"echo got TERM\" TERM; echo child $$; "
      "while ((SECONDS < 100)); do sleep 1 & wait; done'";
  std::string escape = "setsid ";
  pid_t child = 0;
};

TEST_F(CliStopping, TheLockIsLostWhileAShellsChildrenRun) {
  Process job = start_stubborn({"--ttl", "3s"});
  redis.call({"SET", "job", "rival"});
  EXPECT_EQ(job.wait(), 75);
  EXPECT_THAT(job.out(), HasSubstr("got TERM"));
  EXPECT_THAT(job.err(), HasSubstr("no longer has it"));
  EXPECT_TRUE(gone(child));
  EXPECT_EQ(redis.call({"GET", "job"}), "rival");
}

TEST_F(CliStopping, WhenRenewalsFailTheJobIsGoneBeforeTheLeaseEnds) {
  support::FaultProxy proxy{redis.port()};
  use(proxy.url());
  Process job = start_stubborn({"--ttl", "4s"});
  proxy.swallow();
  expect_child_gone_before_the_lease();
  proxy.restore();
  EXPECT_EQ(job.wait(), 75);
  EXPECT_THAT(job.out(), HasSubstr("got TERM"));
  EXPECT_THAT(job.err(), HasSubstr("cannot renew"));
}

TEST_F(CliStopping, AtMaxHoldTheJobIsGoneBeforeTheLeaseEnds) {
  Process job = start_stubborn({"--max-hold", "4s"});
  expect_child_gone_before_the_lease();
  EXPECT_EQ(job.wait(), 75);
  EXPECT_THAT(job.out(), HasSubstr("got TERM"));
  EXPECT_THAT(job.err(), HasSubstr("max_hold"));
}

TEST_F(CliStopping, WhileLatchkeyIsStoppedTheJobIsGoneBeforeTheLeaseEnds) {
  Process job = start_stubborn({"--ttl", "4s"});
  job.pause();
  expect_child_gone_before_the_lease();
  job.resume();
  EXPECT_EQ(job.wait(), 75);
  EXPECT_THAT(job.out(), HasSubstr("got TERM"));
}

TEST_F(CliStopping, TheJobEndsWhenLatchkeyIsKilled) {
  Process job = start_stubborn({"--ttl", "4s"});
  const pid_t guardian = guardian_of(job);
  ASSERT_GT(guardian, 0);
  ::kill(-job.pid(), SIGKILL);
  EXPECT_EVENTUALLY(gone(child) && gone(guardian));
  EXPECT_THAT(job.out(), HasSubstr("got TERM"));
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 1);
}

TEST_F(CliStopping, EveryDescendantIsStoppedWhereverItWent) {
  const std::string sleeper =
      R"(sh -c 'trap "echo got TERM; exit" TERM; echo child $$; sleep 100 & wait')";
  for (const std::string& script :
       Words{"timeout 100 " + sleeper + "; true", "set -m; " + sleeper + " & wait",
             "(env -i setsid " + sleeper + " &); sleep 100",
             LATCHKEY_PROGRAM " run -o inner -- setsid -w " + sleeper}) {
    SCOPED_TRACE(script);
    Process job = start({"run", "job", "--", "bash", "-c", script});
    child = pid_after(job, "child ");
    redis.call({"DEL", "job"});
    EXPECT_EQ(job.wait(), 75);
    EXPECT_THAT(job.out(), HasSubstr("got TERM"));
    EXPECT_TRUE(gone(child));
  }
}

TEST_F(CliStopping, ProcessesThatKeepForkingIntoNewSessionsAreStopped) {
  // Each ignores TERM, starts its successor and exits. `cat` ends once the last has gone.
  const support::TempDir dir;
  const std::string hop = dir.file("hop");
  support::write_file(hop, "trap '' TERM; setsid sh $0 &");
  Process job{{"sh", "-c", "\"$@\" 2>&1 | cat; echo all gone", "sh", LATCHKEY_PROGRAM, "run",
               "--ttl", "3s", "job", "--", "sh", "-c", "sh $0; sh $0; kill $$", hop},
              options()};
  job.wait_for_output("all gone");
  EXPECT_THAT(job.out(), HasSubstr("left behind"));
  EXPECT_THAT(job.out(), Not(HasSubstr("could not be killed")));
}

TEST_F(CliStopping, LeaveRunningSparesWhatHasLeftTheGroup) {
  Process job = start_stubborn({"--leave-running"});
  redis.call({"DEL", "job"});
  EXPECT_EQ(job.wait(), 75);
  ASSERT_FALSE(gone(child));
  ::kill(-child, SIGKILL);
  EXPECT_THAT(job.out(), Not(HasSubstr("got TERM")));
}

TEST_F(CliStopping, AChildThatLatchkeyInheritedIsNotPartOfTheJob) {
  for (const bool kill_guardian : {false, true}) {
    Process job{Words{"sh", "-c", "sleep 100 & echo other $!; exec \"$@\"", "sh", LATCHKEY_PROGRAM,
                      "run", "job"} +
                    shell("echo holding; exec sleep 100"),
                options()};
    const pid_t other = pid_after(job, "other ");
    job.wait_for_output("holding");
    const pid_t guardian = guardian_of(job);
    ASSERT_GT(guardian, 0);
    kill_guardian ? ::kill(guardian, SIGKILL) : ::kill(job.pid(), SIGTERM);
    EXPECT_EQ(job.wait(), kill_guardian ? 137 : 143);
    ASSERT_FALSE(gone(other));
    ::kill(other, SIGKILL);
  }
}

TEST_F(CliStopping, WithoutTheWatchdogTheJobIsGoneBeforeItsFirstLeaseEnds) {
  Process job = start_stubborn({"--no-watchdog", "--ttl", "3s"});
  expect_child_gone_before_the_lease();
  EXPECT_EQ(job.wait(), 75);
}

TEST_F(CliStopping, AnInnerRunAddsNoGraceOfItsOwnWhenTheOuterLockIsLost) {
  Process job =
      start_stubborn({"--ttl", "3s", "--", LATCHKEY_PROGRAM, "run", "inner", "--ttl", "1h"});
  redis.call({"SET", "job", "rival"});
  EXPECT_EQ(job.wait(), 75);
  // The inner run's grace is 10 s.
  EXPECT_TRUE(support::eventually([&] { return gone(child); }, std::chrono::seconds{5}));
}

TEST_F(CliStopping, TheJobEndsWhenTheGuardianIsKilled) {
  Process job = start_stubborn({});
  const pid_t guardian = guardian_of(job);
  ASSERT_GT(guardian, 0);
  ::kill(guardian, SIGKILL);
  EXPECT_EQ(job.wait(), 137);
  EXPECT_TRUE(gone(child));
}

TEST_F(CliStopping, TheGroupEndsWhenBothAreKilled) {
  escape.clear();
  Process job = start_stubborn({});
  const pid_t guardian = guardian_of(job);
  ASSERT_GT(guardian, 0);
  job.pause();
  ::kill(guardian, SIGKILL);
  job.kill();
  EXPECT_EVENTUALLY(gone(child));
}

TEST_F(CliStopping, WhatTheCommandLeavesBehindEndsBeforeTheRelease) {
  const support::TempDir dir;
  Process job = start_stubborn({"--ttl", "3s"},
                               "until [ -e " + dir.file("go") + " ]; do sleep 0.02; done; exit 3");
  support::write_file(dir.file("go"), "");
  expect_child_gone_before_the_lease();
  EXPECT_EQ(job.wait(), 3);
  EXPECT_THAT(job.out(), HasSubstr("got TERM"));
  EXPECT_THAT(job.err(), HasSubstr("left behind"));
}

TEST_F(CliStopping, AHelperOfTheCommandMayFinishItsOutput) {
  const Finished result = latchkey({"run", "job", "--", "bash", "-c", "echo late > >(tac)"});
  EXPECT_EQ(result.out + result.err, "late\n");
}

TEST_F(CliStopping, ALossFoundOnlyAtTheReleaseIsReported) {
  EXPECT_TRUE(
      ended(latchkey({"run", "job", "--", "redis-cli", "-s", redis.unix_socket(), "del", "job"}),
            75, "the command's status was 0"));
}

TEST_F(CliStopping, AnOutageAtTheReleaseKeepsTheCommandsStatus) {
  EXPECT_TRUE(ended(latchkey({"run", "--timeout", "1s", "job", "--", "redis-cli", "-s",
                              redis.unix_socket(), "shutdown", "nosave"}),
                    0, "cannot confirm the release"));
}

}  // namespace
}  // namespace cli_test
