#include "cli/program.hpp"

namespace cli_test {
namespace {

using CliStatus = ProgramOnRedis;
using CliBreak = ProgramOnRedis;
using testing::MatchesRegex;

TEST_F(CliStatus, AnOperatorAsksWhoHoldsALock) {
  const Process holder = hold({"job"});
  const Process waiter = start({"run", "job", "--", "true"});
  wait_for_waiters("job", 1);
  const std::string value = redis.call({"GET", "job"}).text;
  const std::string token = value.substr(0, 36);
  const std::string owner = value.substr(37);

  EXPECT_THAT(latchkey({"status", "job"}).out,
              MatchesRegex("\"job\" is held by " + owner + ", with 1 waiting\n  token " + token +
                           "  expires in [0-9.]+s  owner " + owner + '\n'));
  EXPECT_THAT(latchkey({"status", "job", "--json"}).out,
              MatchesRegex(R"(\{"name":"job","kind":"exclusive","remaining_ms":[0-9]+,)"
                           R"("permits":null,"waiters":1,"holders":\[\{"token":")" +
                           token + R"(","owner":")" + owner + R"(","remaining_ms":[0-9]+\}\]\}.)"));
}

TEST_F(CliStatus, FreeAndForeignKeys) {
  EXPECT_EQ(latchkey({"status", "job", "--json"}).out,
            R"({"name":"job","kind":"free","remaining_ms":null,"permits":null,"waiters":0,)"
            R"("holders":[]})"
            "\n");
  redis.call({"HSET", "job", "field", "value"});
  EXPECT_TRUE(ended(latchkey({"status", "job"}), 0, "other data than a lock"));
  EXPECT_TRUE(ended(latchkey({"status", "job", "--json"}), 0, R"("kind":"foreign")"));
}

TEST_F(CliStatus, AnyBytesAreEscaped) {
  const std::string name = "a\x1b[2J\n\"";
  redis.call({"SET", name, std::string{"t\x07 \xff\xc2\x9b\0\xc3\xa9", 9}});
  EXPECT_EQ(latchkey({"status", name}).out,
            R"("a\x1b[2J\x0a"" is held by \xff\xc2\x9b\x00é)"
            "\n"
            R"(  token t\x07  never expires  owner \xff\xc2\x9b\x00é)"
            "\n");
  const std::string json = latchkey({"status", name, "--json"}).out;
  EXPECT_THAT(json, HasSubstr(R"("name":"a\u001b[2J\n\"")"));
  EXPECT_THAT(json, HasSubstr(R"("token":"t\u0007","owner":"\ufffd\u009b\u0000\u00e9")"));
  EXPECT_EQ(latchkey({"break", name, "--token", R"(t\x07)"}).status, 0);
  EXPECT_EQ(redis.call({"EXISTS", name}), 0);
}

TEST_F(CliBreak, PassesTheLockToTheNextWaiterAndTheOldHolderStops) {
  Process holder = hold({"--ttl", "3s", "job"});
  Process waiter = start({"run", "job", "--", "true"});
  wait_for_waiters("job", 1);
  EXPECT_TRUE(ended(latchkey({"break", "job", "--token", ' ' + token_of(holder, "job") + '\n'}), 0,
                    "only at its next renewal"));
  EXPECT_TRUE(succeeds(waiter));
  EXPECT_EQ(holder.wait(), 75);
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
                testing::AllOf(HasSubstr(kept), Not(HasSubstr(broken))));
  }
}

}  // namespace
}  // namespace cli_test
