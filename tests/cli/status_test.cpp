#include "cli/program.hpp"

namespace cli_test {
namespace {

using CliStatus = ProgramOnRedis;
using CliBreak = ProgramOnRedis;
using testing::MatchesRegex;

TEST_F(CliStatus, AnOperatorAsksWhoHoldsALockAndWhoWaits) {
  const Process holder = hold({"job"});
  const Process waiter = start({"run", "-s", "--owner", "second", "job", "--", "true"});
  wait_for_waiters("job", 1);
  const std::string value = redis.call({"GET", "job"}).text;
  const std::string token = value.substr(0, 36);
  const std::string owner = value.substr(37);
  const std::string second = "[^ ]+:" + std::to_string(waiter.pid()) + " second";

  EXPECT_THAT(latchkey({"status", "job"}).out,
              MatchesRegex("\"job\" is held by " + owner + "( for .*s)?, with 1 waiting\n  token " +
                           token + "  expires in [0-9.]+s  owner " + owner +
                           "\n  waiter [-0-9a-f]{36}  shared  waiting for [0-9.]+m?s  owner " +
                           second + '\n'));
  EXPECT_THAT(
      latchkey({"status", "job", "--json"}).out,
      MatchesRegex(R"(\{"name":"job","kind":"exclusive","remaining_ms":[0-9]+,)"
                   R"("permits":null,"waiters":1,"holders":\[\{"token":")" +
                   token + R"(","owner":")" + owner +
                   R"(","remaining_ms":[0-9]+\}\],)"
                   R"("holder_count":1,.*"first_waiters":\[\{"token":"[-0-9a-f]{36}","owner":")" +
                   second + R"(","kind":"shared","waited_ms":[0-9]+\}\].*)"));
}

TEST_F(CliStatus, ARenewedLockHasAnAge) {
  const Process holder = hold({"--ttl", "2s", "job"});
  ASSERT_EVENTUALLY(ended(latchkey({"status", "job"}), 0, " for "));
  EXPECT_GE(number_after(latchkey({"status", "--json", "job"}).out, R"("held_ms":)"), 500);
}

TEST_F(CliStatus, AFreeLock) {
  EXPECT_EQ(latchkey({"status", "job", "--json"}).out,
            R"({"name":"job","kind":"free","remaining_ms":null,"permits":null,"waiters":0,)"
            R"("holders":[],"holder_count":0,"held_ms":null,"first_waiters":[],)"
            R"("looks_like_lock":true,"unknown":null,"period":null})"
            "\n");
}

TEST_F(CliStatus, DataIsNeitherShownNorDeleted) {
  redis.call({"HSET", "cart", "field", "alice"});
  redis.call({"SET", "session:1", R"({"user":"alice"})", "EX", "600"});
  redis.call({"SET", "config:flag", "alice"});
  for (const char* name : {"cart", "session:1", "config:flag"}) {
    const Finished text = latchkey({"status", name});
    const Finished json = latchkey({"status", name, "--json"});
    const Finished broken = latchkey({"break", name, "--token", "alice"});
    EXPECT_TRUE(ended(text, 0, "doesn't look like a lock"));
    EXPECT_TRUE(ended(json, 0, R"("kind":"foreign")"));
    EXPECT_TRUE(ended(broken, 76, "doesn't look like a lock"));
    EXPECT_THAT(text.out + json.out + broken.err, Not(HasSubstr("alice")));
  }
  EXPECT_EQ(latchkey({"break", "cart", "--token", "alice", "--force"}).status, 76);
  EXPECT_EQ(latchkey({"break", "config:flag", "--token", "bob", "--force"}).status, 1);
  EXPECT_EQ(redis.keys().size(), 3U);
  EXPECT_EQ(latchkey({"break", "config:flag", "--token", "alice", "--force"}).status, 0);
  EXPECT_EQ(redis.keys().size(), 2U);
}

TEST_F(CliStatus, WhatMayBeAnotherLibrarysLockIsStillBrokenByItsToken) {
  // A SET NX with a constant, and redis-py's Lock without a timeout.
  for (const Words& value : {Words{"1", "EX", "600"}, Words{"9f2b6c1e8d3a11ee9c4b0242ac120002"}}) {
    redis.call(Words{"SET", "job"} + value);
    EXPECT_TRUE(ended(latchkey({"status", "job"}), 0, "doesn't look like a lock"));
    EXPECT_TRUE(ended(latchkey({"status", "--json", "job"}), 0, "\"token\":\"" + value[0]));
    const Words flags = value.size() > 1 ? Words{"--no-keep-out"} : Words{};
    EXPECT_TRUE(
        ended(latchkey(Words{"break", "job", "--token", value[0]} + flags), 0, "didn't look like"));
    EXPECT_EQ(redis.keys(), Words{});
  }
}

TEST_F(CliStatus, ASmallAclOrAPrefixInTheNameGivesTheTruthOrTheReason) {
  const Words permit{"--prefix", "app:", "--permits", "2", "pool"};
  const Process first = hold(permit);
  const Process second = hold(permit);
  EXPECT_TRUE(ended(latchkey({"status", "app:pool"}), 0, "2 of 2 permits held"));
  for (const char* subcommand : {"status", "list"}) {
    EXPECT_TRUE(
        ended(latchkey({subcommand, "--prefix", "app:", "app:pool"}), 0, "before it again"));
  }
  use_acl({"~app:*", "+@all", "-zcount"});
  EXPECT_TRUE(ended(latchkey({"status", "--prefix", "app:", "pool"}), 0, "2 of 2 permits held"));
  use_acl({"resetkeys", "~app:pool"});
  const Finished narrow = latchkey({"status", "--prefix", "app:", "pool"});
  EXPECT_TRUE(ended(narrow, 0, "an unknown number of 2 permits"));
  EXPECT_TRUE(ended(narrow, 0, "NOPERM"));
}

TEST_F(CliStatus, AnyBytesAreEscaped) {
  const std::string name = "a\x1b[2J\n\"";
  const std::string token = "6f1c22de-0b9e-4c1a-9d41-7d410b9e90aa";
  redis.call({"SET", name, token + std::string{" \xff\xc2\x9b\0\xc3\xa9", 7}, "EX", "600"});
  const std::string text = latchkey({"status", name}).out;
  EXPECT_THAT(text, testing::StartsWith(R"("a\x1b[2J\x0a"" is held by \xff\xc2\x9b\x00é)"
                                        "\n"));
  EXPECT_THAT(text, testing::EndsWith(R"(  owner \xff\xc2\x9b\x00é)"
                                      "\n"));
  EXPECT_THAT(latchkey({"list"}).out,
              testing::AllOf(HasSubstr(R"(a\x1b[2J\x0a"  )"), HasSubstr(R"(\xff\xc2\x9b\x00é)")));
  const std::string json = latchkey({"status", name, "--json"}).out;
  EXPECT_THAT(json, HasSubstr(R"("name":"a\u001b[2J\n\"")"));
  EXPECT_THAT(json, HasSubstr(R"("owner":"\ufffd\u009b\u0000\u00e9")"));

  redis.call({"SET", name, "t\x07"});
  EXPECT_EQ(latchkey({"break", name, "--force", "--token", R"(t\x07)"}).status, 0);
  EXPECT_EQ(redis.call({"EXISTS", name}), 0);
}

TEST_F(CliBreak, AFailedNightlyJobsPeriodIsShownAndReset) {
  const Words nightly{"run", "--once-per", "1d", "-E", "9", "--owner", "nightly", "job", "--"};
  EXPECT_EQ(latchkey(nightly + Words{"false"}).status, 1);
  EXPECT_EQ(latchkey(nightly + Words{"true"}).status, 9);
  EXPECT_THAT(latchkey({"status", "job"}).out,
              MatchesRegex("\"job\" is free\n  period has had its run, which failed, and expires "
                           "in 21h.* nightly\n"));
  EXPECT_TRUE(ended(latchkey({"status", "--json", "job"}), 0, R"( nightly","remaining_ms":77)"));

  EXPECT_TRUE(ended(latchkey({"break", "job", "--period"}), 0, "reset the period"));
  EXPECT_TRUE(ended(latchkey({"break", "job", "--period"}), 1, "no period"));
  EXPECT_TRUE(ended(latchkey(nightly + Words{LATCHKEY_PROGRAM, "status", "--json", "job"}), 0,
                    R"("failed":false)"));
  EXPECT_TRUE(ended(latchkey({"status", "job"}), 0, "has had its run, and expires"));
}

TEST_F(CliBreak, APeriodIsOneAndIsFoundWhateverTheSplitIntoPrefixAndName) {
  const std::vector<Words> splits{
      {"app:job"}, {"--prefix=app:", "job"}, {"--prefix=ap", "p:job"}, {"--prefix=app:j", "ob"}};
  const auto run = [this](const Words& split) {
    return latchkey(Words{"run", "--once-per=1d", "--owner=nightly"} + split + shell("true"))
        .status;
  };
  for (const Words& job : splits) {
    for (const Words& other : splits) {
      SCOPED_TRACE(job.back() + ' ' + other.back());
      EXPECT_EQ(run(job), 0);
      EXPECT_EQ(run(other), 1);
      EXPECT_TRUE(ended(latchkey(Words{"status"} + other), 0, " nightly\n"));
      EXPECT_EQ(latchkey(Words{"break", "--period"} + other).status, 0);
      EXPECT_EQ(redis.keys("*once*"), Words{});
    }
  }
}

TEST_F(CliBreak, APeriodIsFoundWithThePrefixInTheNameAsFarAsTheAclAllows) {
  const Words nightly{"run", "--prefix", "eu:cron:", "--once-per", "1d", "job", "true"};
  for (const char* keys : {"~*", "~eu:cron:*"}) {
    use_acl({"resetkeys", keys, "+@all"});
    EXPECT_EQ(latchkey(nightly).status, 0);
    EXPECT_TRUE(ended(latchkey({"status", "eu:cron:job"}), 0, "period has had its run"));
    EXPECT_TRUE(ended(latchkey({"break", "eu:cron:job", "--period"}), 0, "reset the period"));
    EXPECT_TRUE(ended(latchkey({"break", "eu:cron:job", "--period"}), 1, "no period"));
  }
  use_acl({"resetkeys", "~eu:cron:job"});
  EXPECT_TRUE(ended(latchkey({"status", "eu:cron:job"}), 0, "unknown: "));
  EXPECT_TRUE(ended(latchkey({"break", "eu:cron:job", "--period"}), 77, "NOPERM"));
}

TEST_F(CliBreak, TheNextJobStartsAsSoonAsTheOldOneHasGone) {
  for (const Words& flags : {Words{}, Words{"--keep-out"}}) {
    Process holder = start(Words{"run", "--ttl", "1h", "job"} +
                           shell("trap '' TERM; echo child $$; exec sleep 100"));
    const std::string child = std::to_string(pid_after(holder, "child "));
    Process waiter = start(Words{"run", "job"} + shell("! kill -0 " + child));
    wait_for_waiters("job", 1);
    EXPECT_TRUE(ended(latchkey(Words{"break", "job", "--token", token_of(holder, "job")} + flags),
                      0, "others stay out"));
    EXPECT_TRUE(succeeds(waiter));
    EXPECT_EQ(holder.wait(), 75);
  }
}

TEST_F(CliBreak, ADeadHoldersLockIsFreedOnlyIfAsked) {
  for (const int breaks_before : {0, 2}) {
    Process holder = hold({"--ttl", "1h", "job"});
    const Words break_it{"break", "job", "--token", token_of(holder, "job")};
    holder.kill();
    for (int count = 0; count < breaks_before; ++count) {
      EXPECT_TRUE(ended(latchkey(break_it), 0, "--no-keep-out"));
    }
    EXPECT_EQ(latchkey({"run", "-n", "job", "true"}).status, 1);
    EXPECT_EQ(latchkey(break_it + Words{"--no-keep-out"}).status, 0);
    EXPECT_EQ(latchkey({"run", "-n", "job", "true"}).status, 0);
  }
}

TEST_F(CliBreak, AnotherTokenChangesNothing) {
  EXPECT_TRUE(ended(latchkey({"break", "job", "--token", "old"}), 1, "is free"));
  const Process holder = hold({"job"});
  EXPECT_TRUE(ended(latchkey({"break", "job", "--token", "old"}), 1, "is held by"));
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 1);
}

TEST_F(CliBreak, StatusShowsEveryReaderOrPermitAndOneCanBeBroken) {
  for (const auto& [kind, text] : std::map<std::string, std::string>{
           {"--shared", "held for reading"}, {"--permits=3", "2 of 3 permits held"}}) {
    const std::string name = "job" + kind;
    const Process first = hold({kind, name});
    const Process second = hold({kind, name});
    EXPECT_TRUE(ended(latchkey({"status", name}), 0, text));
    const std::string broken = token_of(first, name);
    const std::string kept = token_of(second, name);

    EXPECT_EQ(latchkey({"break", name, "--token", broken}).status, 0);
    EXPECT_THAT(latchkey({"status", name, "--json"}).out,
                testing::AllOf(HasSubstr(kept), Not(HasSubstr(R"("token":")" + broken))));
  }
}

}  // namespace
}  // namespace cli_test
