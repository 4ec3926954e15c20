#include <sys/stat.h>

#include "cli/program.hpp"

namespace cli_test {
namespace {

using CliFlock = ProgramOnRedis;

TEST_F(CliFlock, WithoutDashesEveryWordAfterTheProgramIsTheCommands) {
  const Words arguments{"-sh", "--help", "-n", "--", "-c", "--url", "--prefix=", "status"};
  for (const Words& before : {Words{"job"}, Words{"-enw5", "-E", "3", "job"},
                              Words{"--ttl", "9s", "--owner", "-n", "/var/lock/job"}}) {
    const Finished result = latchkey(Words{"run"} + before + Words{"printf", "<%s>"} + arguments);
    EXPECT_EQ(result.out + result.err, "<-sh><--help><-n><--><-c><--url><--prefix=><status>");
  }
  EXPECT_EQ(latchkey({"run", "job", "redis-cli", "-s", redis.unix_socket(), "exists", "job"}).out,
            "1\n");
}

TEST_F(CliFlock, AStringGoesToTheUsersShell) {
  EXPECT_TRUE(ended(latchkey({"run", "job", "-c", "echo $0 | cat; exit 7"}), 7, "/bin/sh\n"));
  env.emplace_back("SHELL=bash");
  EXPECT_EQ(latchkey({"run", "job", "--command", "echo $0"}).out, "bash\n");
  EXPECT_EQ(latchkey({"run", "-nc", "echo $0", "job"}).out, "bash\n");
  EXPECT_EQ(latchkey({"run", "job", "-c", ""}).status, 0);
}

TEST_F(CliFlock, AScriptLocksItself) {
  const support::TempDir dir;
  const std::string script = dir.file("script");
  support::write_file(script, R"(#!/bin/sh
[ "$LOCKED" = "$0" ] || exec env LOCKED="$0" )" LATCHKEY_PROGRAM R"( run -en "$0" "$0" "$@"
echo "$@"; LOCKED= "$0" again)");
  ::chmod(script.c_str(), 0700);
  const Finished result = support::run({script, "-h", "--", "x"}, options());
  EXPECT_EQ(result.out, "-h -- x\n");
  EXPECT_EQ(result.status, 1);
}

TEST_F(CliFlock, TheLastOfSharedAndExclusiveCounts) {
  const Process reader = hold({"-s", "job"});
  EXPECT_EQ(latchkey({"run", "-nxs", "job", "true"}).status, 0);
  EXPECT_EQ(latchkey({"run", "-nsx", "job", "true"}).status, 1);
}

TEST_F(CliFlock, WhatCannotWorkHereNamesTheSpellingAndRunsNothing) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{"run", "-F", "job", "true"}, "leave it out"},
      {{"run", "--fcntl", "job", "true"}, "leave it out"},
      {{"run", "--start=4", "job", "true"}, "its own NAME"},
      {{"run", "-u", "9"}, "latchkey release"},
      {{"run", "-n", "9"}, "latchkey acquire"},
      {{"run", "--timeout", "5", "job", "true"}, "write -w"},
      {{"run", "--timeout=5", "job", "-c", "true"}, "write -w"},
      {{"run", "--timeout", "5", "job", "--", "true"}, "write -w"},
      {{"run", "job", "--timeout=.5", "--", "true"}, "write -w"},
      {{"acquire", "--timeout", "5", "job"}, "write -w"},
      {{"run", "--fd", "9", "true"}, "latchkey acquire"},
      {{"run", "-w", "-1", "job", "true"}, "is negative; write 0 not to wait, or forever"},
      {{"run", "--excl", "job", "true"}, "in full: --exclusive"},
      {{"run", "job", "-c", "echo", "hello"}, "put quotes around it"},
      {{"run", "job", "-c", "true", "--", "true"}, "not both"},
      {{"run", "job", "-c"}, "needs a value"},
      {{"-n", "job", "true"}, "latchkey run"},
      {{"/var/lock/job", "true"}, "latchkey run"},
      // An empty variable for NAME.
      {{"run", "du", "-sh", "dir"}, "if NAME is not missing"},
      {{"run", "du", "-h", "dir"}, "if NAME is not missing"},
      {{"run", "du", "-sh"}, "if NAME is not missing"},
      {{"run", "sh", "-x", "true"}, "if NAME is not missing"},
      {{"run", "ls", "-l"}, "NAME is missing"},
      {{"run", "--", "env", "true"}, "NAME is missing"}};
  for (const auto& [words, advice] : cases) EXPECT_TRUE(ended(latchkey(words), 64, advice));
  EXPECT_EQ(redis.keys(), Words{});

  for (const Words& words :
       {Words{"--timeout", "5", "run", "job", "true"},
        Words{"run", "--timeout", "5", "-n", "job", "true"}, Words{"run", "--", "-job", "true"},
        Words{"run", "--timeout", "5s", "job", "--", "true"}}) {
    EXPECT_EQ(latchkey(words).status, 0);
  }
}

TEST_F(CliFlock, VerboseSaysHowLongItTookOrWhyNot) {
  const Finished done = latchkey({"run", "--verbose", "job", "true"});
  EXPECT_EQ(done.out, "");
  EXPECT_THAT(done.err, testing::MatchesRegex("latchkey: got \"job\" after [0-9.]+m?s\n"
                                              "latchkey: running \"true\"\n"
                                              "latchkey: released \"job\" after [0-9.]+m?s\n"));
  const Process holder = hold({"job"});
  EXPECT_TRUE(ended(latchkey({"run", "--verbose", "-n", "job", "true"}), 1, "is held by"));
  EXPECT_TRUE(ended(latchkey({"run", "--verbose", "-w.05", "job", "true"}), 1, "gave up on"));
}

TEST_F(CliFlock, ADaemonLivesOnWithoutTheLockIfAsked) {
  const support::TempDir dir;
  const std::string go = dir.file("go");
  const std::string daemon = "nohup sh -c 'for i in $(seq 3000); do rm " + go +
                             " && exit; sleep 0.01; done' >/dev/null 2>&1 & exit 3";
  for (const char* option : {"--leave-running", "-o"}) {
    const Finished result = latchkey({"run", option, "job", "-c", daemon});
    EXPECT_EQ(result.status, 3);
    EXPECT_EQ(result.err, "");
    EXPECT_EQ(redis.call({"EXISTS", "job"}), 0);
    support::write_file(go, "go");
    EXPECT_EVENTUALLY(support::read_file(go).empty());
  }
}

TEST_F(CliFlock, ADaemonIsStillStoppedIfTheCommandIsKilledOrTheLockLost) {
  Process killed = start({"run", "-o", "job", "-c", "sleep 100 & echo child $!; kill -9 $$"});
  const pid_t first = pid_after(killed, "child ");
  EXPECT_EQ(killed.wait(), 137);
  EXPECT_TRUE(gone(first));

  const std::string stubborn_child =
      "trap 'exit 0' TERM; (trap '' TERM; echo ready; exec sleep 100) & echo child $!; wait";
  Process lost = start({"run", "-o", "--ttl", "2s", "job", "-c", stubborn_child});
  const pid_t second = pid_after(lost, "child ");
  lost.wait_for_output("ready");
  redis.call({"DEL", "job"});
  EXPECT_EQ(lost.wait(), 75);
  EXPECT_TRUE(gone(second));
}

}  // namespace
}  // namespace cli_test
