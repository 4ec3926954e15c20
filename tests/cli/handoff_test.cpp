#include "cli/program.hpp"
#include "support/fault_proxy.hpp"

namespace cli_test {
namespace {

class CliHandoff : public ProgramOnRedis {
 protected:
  /// With its line end, as a file would hold it.
  std::string acquire(const Words& words) const {
    const Finished result = latchkey(Words{"acquire"} + words);
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.err, "");
    return result.out;
  }
};

TEST_F(CliHandoff, ALockOutlivesAcquireUntilItsRelease) {
  const std::string handoff = acquire({"--prefix", "app:", "job"});
  EXPECT_GT(redis.call({"TTL", "app:job"}).integer, 500);
  const Finished busy = latchkey({"acquire", "-n", "-E", "9", "--prefix", "app:", "job"});
  EXPECT_EQ(busy.status, 9);
  EXPECT_EQ(busy.out + busy.err, "");
  EXPECT_TRUE(ended(latchkey({"release", "--prefix", "other:", handoff}), 64, "write --prefix="));

  Process waiter = start({"acquire", "--prefix", "app:", "job"});
  wait_for_waiters("app:job", 1);
  const Finished released = latchkey({"release", handoff});
  EXPECT_EQ(released.status, 0);
  EXPECT_EQ(released.out + released.err, "");
  EXPECT_TRUE(succeeds(waiter));

  EXPECT_TRUE(ended(latchkey({"release", handoff}), 75, "no longer holds \"job\""));
  EXPECT_EQ(latchkey({"release", waiter.out()}).status, 0);
  EXPECT_EQ(redis.call({"EXISTS", "app:job"}), 0);
}

TEST_F(CliHandoff, RunAdoptsItOnceWithAHigherFenceAndReleasesIt) {
  const std::string json = acquire({"--json", "job"});
  const std::size_t from = json.find("lk1.");
  const std::string handoff = json.substr(from, json.find('"', from) - from);
  EXPECT_GT(number_after(json, R"("remaining_ms":)"), 500'000);

  EXPECT_EQ(latchkey({"run", "--adopt", handoff, "no-such-program"}).status, 127);
  const Finished run = latchkey({"run", "--adopt", handoff, "printenv", "LATCHKEY_FENCE"});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_GT(std::stod(run.out), number_after(json, R"("fence":)"));
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 0);

  const Finished again = latchkey({"run", "--adopt", handoff, "-E", "0", "--", "echo", "ran"});
  EXPECT_TRUE(ended(again, 75, "no longer holds"));
  EXPECT_EQ(again.out, "");
}

TEST_F(CliHandoff, TheLongestFitsInAnArgumentAndALongerOneTakesNoLock) {
  const std::string name(64'996, 'n');
  EXPECT_TRUE(ended(latchkey({"acquire", "--prefix", "app:", name + 'n'}), 64,
                    "too long for a command line"));
  EXPECT_EQ(redis.keys().size(), 0U);
  const std::string handoff = acquire({"--prefix", "app:", name});
  EXPECT_EQ(latchkey({"release", acquire({"--adopt=" + handoff})}).status, 0);
  EXPECT_EQ(redis.call({"EXISTS", "app:" + name}), 0);
}

TEST_F(CliHandoff, AcquireAdoptsItForAnotherTtl) {
  const std::string first = acquire({"--ttl", "1m", "job"});
  const std::string second = acquire({"--ttl", "1h", "--adopt", first});
  EXPECT_GT(redis.call({"TTL", "job"}).integer, 3000);
  EXPECT_EQ(latchkey({"release", first}).status, 75);
  EXPECT_EQ(latchkey({"release", second}).status, 0);
}

TEST_F(CliHandoff, AnExpiredOneIsReportedAndLeavesTheNextHolderAlone) {
  const std::string handoff = acquire({"job"});
  redis.call({"PEXPIRE", "job", "1"});
  const Process next = hold({"job"});
  EXPECT_TRUE(ended(latchkey({"release", handoff}), 75, "expired"));
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 1);
}

TEST_F(CliHandoff, AUserWithoutSideKeysCanStillAdopt) {
  use_acl({"~job", "+@all"});
  const Finished acquired = latchkey({"acquire", "job"});
  EXPECT_TRUE(ended(latchkey({"run", "--adopt", acquired.out, "echo", "ran"}), 0, "ran\n"));
}

TEST_F(CliHandoff, TheWrongDatabaseIsAmongTheCausesNamedAndUsesNothingUp) {
  const std::string handoff = acquire({"job"});
  EXPECT_TRUE(ended(latchkey({"release", "--url", redis.url() + "/2", handoff}), 75,
                    "another server or database"));
  EXPECT_TRUE(ended(latchkey({"release", handoff}), 0, ""));
}

TEST_F(CliHandoff, ReleaseWorksOnAFullServer) {
  const std::string handoff = acquire({"--owner", std::string(60'000, 'x'), "job"});
  redis.call({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_TRUE(ended(latchkey({"release", handoff}), 0, ""));
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 0);
}

TEST_F(CliHandoff, ReleaseNeedsNeitherSideKeysNorMoreCommandsThanALock) {
  use_acl({"~job", "+set", "+eval", "+evalsha", "+get", "+del", "+exists", "+pttl", "+pexpire"});
  EXPECT_TRUE(ended(latchkey({"release", latchkey({"acquire", "job"}).out}), 0, ""));
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 0);
}

TEST_F(CliHandoff, AReleaseThatMeetsAnOutageSaysSoAndCanBeRepeated) {
  const std::string handoff = acquire({"job"});
  support::FaultProxy proxy{redis.port()};
  proxy.swallow();
  EXPECT_TRUE(ended(latchkey({"release", "--url", proxy.url(), "--timeout", "100ms", handoff}), 69,
                    "cannot release \"job\" on " + proxy.address()));

  // Of a release's requests, only the one that deletes the key has the token.
  proxy.restore();
  const std::string token = redis.call({"GETRANGE", "job", "0", "35"}).text;
  EXPECT_EQ(latchkey({"release", acquire({"other"})}).status, 0);  // Loads the scripts.
  const auto lost_reply = proxy.on_next(token, support::Fault::close_before_reply);
  EXPECT_TRUE(ended(latchkey({"release", "--url", proxy.url(), handoff}), 0, ""));
  EXPECT_TRUE(lost_reply.fired());
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 0);
}

TEST_F(CliHandoff, ReleaseLeavesDataThatTookTheNameAlone) {
  const std::string handoff = acquire({"job"});
  redis.call({"SET", "job", "data"});
  EXPECT_TRUE(ended(latchkey({"release", handoff}), 75, "no longer holds"));
  EXPECT_EQ(redis.call({"GET", "job"}).text, "data");
}

TEST_F(CliHandoff, AnAdoptionWaitsOutARestartGrace) {
  const std::string handoff = acquire({"job"});
  redis.call({"SAVE"});
  redis.restart();
  EXPECT_TRUE(ended(latchkey({"run", "--adopt", handoff, "echo", "ran"}), 0, "ran\n"));
}

TEST_F(CliHandoff, ABrokenOneKeepsOthersOutUntilItsRelease) {
  const std::string handoff = acquire({"job"});
  const std::string token = redis.call({"GETRANGE", "job", "0", "35"}).text;
  EXPECT_EQ(latchkey({"break", "job", "--token", token}).status, 0);
  EXPECT_EQ(latchkey({"acquire", "-n", "job"}).status, 1);
  EXPECT_TRUE(ended(latchkey({"release", handoff}), 75, "broken"));
  EXPECT_EQ(latchkey({"acquire", "-n", "job"}).status, 0);
}

TEST_F(CliHandoff, OneThatCannotBePrintedIsReleased) {
  const Words full{"sh", "-c", "exec \"$0\" acquire job >/dev/full", LATCHKEY_PROGRAM};
  EXPECT_TRUE(ended(support::run(full, options()), 71, "standard output"));
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 0);
}

TEST_F(CliHandoff, MistakesNameTheCause) {
  const std::string handoff = acquire({"job"});
  const std::vector<std::pair<Words, std::string>> cases{
      {{"release"}, "is missing"},
      {{"release", ""}, "empty"},
      {{"release", "job"}, "use latchkey break"},
      {{"acquire", "--adopt", "job"}, "not a handoff"},
      {{"acquire", "-s", "job"}, "only run has it"},
      {{"release", handoff.substr(0, 30)}, "damaged"},
      {{"run", handoff, "--", "true"}, "only --adopt"},
      {{"status", handoff}, "NAME is a handoff"},
      {{"run", "job", "--adopt", handoff, "--", "true"}, "not both"},
      {{"run", "-s", "--adopt", handoff, "true"}, "excludes"}};
  for (const auto& [words, cause] : cases) EXPECT_TRUE(ended(latchkey(words), 64, cause));
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 1);
}

}  // namespace
}  // namespace cli_test
