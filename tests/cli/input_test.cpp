// What people type, and what the program repeats of it.
#include "cli/program.hpp"

namespace cli_test {
namespace {

using namespace std::string_literals;
using CliInput = ProgramOnRedis;

const std::string bom = "\xEF\xBB\xBF";

TEST_F(CliInput, AFlawedNameOrPrefixIsRefusedWithItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases{{"app:\r", "Windows line ends"},
                                                               {"\r", "Windows line ends"},
                                                               {"app:\n", "line end"},
                                                               {bom + "app:", "byte order mark"},
                                                               {"\xFF\xFEjob", "not UTF-8"},
                                                               {"caf\xE9", "not UTF-8"},
                                                               {"a\tb", "control character"},
                                                               {"a\x1b[0m", "control character"},
                                                               {" app:", "a space"},
                                                               {"app: ", "a space"},
                                                               {"app:\u3000", "a space"},
                                                               {"a\u00A0b", "no-break"},
                                                               {"a\u200Bb", "invisible"},
                                                               {"\"app:\"", "quotes"},
                                                               {"'app:'", "quotes"},
                                                               {"\u201Capp:\u201D", "quotes"},
                                                               {"\u2013n", "long dash"}};
  for (const auto& [text, cause] : cases) {
    SCOPED_TRACE(text);
    EXPECT_TRUE(ended(latchkey({"run", text, "--", "true"}), 64, cause));
    EXPECT_TRUE(ended(latchkey({"acquire", text}), 64, cause));
    EXPECT_TRUE(ended(latchkey({"list", "--prefix", text}), 64, cause));
    EXPECT_TRUE(ended(latchkey({"status", text}), 0, cause));
    env.push_back("LATCHKEY_PREFIX=" + text);
    EXPECT_TRUE(ended(latchkey({"run", "job", "true"}), 64, cause));
    env.pop_back();
  }
  EXPECT_EQ(redis.keys("*fence"), Words{});
}

TEST_F(CliInput, OtherTextIsTheKeyAsItIs) {
  for (const char* name : {"nightly report", "café", "日次", "C:\\jobs", "it's", "a\u200Db"}) {
    const Finished result =
        latchkey({"run", name, "--", "redis-cli", "-s", redis.unix_socket(), "exists", name});
    EXPECT_EQ(result.out + result.err, "1\n");
  }
}

TEST_F(CliInput, EveryOtherValueIsReadAsItsCleanForm) {
  redis.call({"CONFIG", "SET", "requirepass", "pw"});
  const support::TempDir dir;
  support::write_file(dir.file("password"), "pw");
  for (const auto& ends : {Words{"", "\r"}, Words{bom, "\r\n"}, Words{" \t", "\u00A0 "}}) {
    const auto typed = [&](const std::string& text) { return ends[0] + text + ends[1]; };
    env = {"LATCHKEY_URL=" + typed(""), "REDIS_URL=" + typed(redis.url()), "SHELL=" + typed("bash"),
           "LATCHKEY_PASSWORD_FILE=" + typed(dir.file("password"))};
    EXPECT_EQ(latchkey({"run", "job", "-c", "echo $0"}).out, "bash\n");

    std::string handoff =
        latchkey({"acquire", "--url", typed(redis.url()), "--password-file",
                  typed(dir.file("password")), "--ttl", typed("1h"), "--owner", typed("me"), "job"})
            .out;
    EXPECT_GT(redis.call({"TTL", "job"}).integer, 3000);
    EXPECT_THAT(redis.call({"GET", "job"}).text, testing::MatchesRegex(".*[0-9] me"));
    EXPECT_EQ(latchkey({"run", "-w", typed("0"), "-E", typed("9"), "job", "true"}).status, 9);
    handoff = latchkey({"acquire", "--adopt", typed(handoff)}).out;
    EXPECT_EQ(latchkey({"release", typed(handoff)}).status, 0);

    EXPECT_EQ(latchkey({"acquire", "job"}).status, 0);
    const std::string token = redis.call({"GETRANGE", "job", "0", "35"}).text;
    EXPECT_EQ(latchkey({"break", "job", "--no-keep-out", "--token", typed(token)}).status, 0);
  }
}

TEST_F(CliInput, AFlawInAWordOfTheProgramsOwnIsNamed) {
  for (const Words& words : {Words{"doctor\r"}, Words{"doctor", "--json\r"},
                             Words{"acquire", "job", "-n\r"}, Words{"run", "job", "true\r"}}) {
    EXPECT_THAT(latchkey(words).err, HasSubstr("Windows line ends"));
  }
  for (const char* name : {"LATCHKEY_URL", "LATCHKEY_PREFIX", "LATCHKEY_PASSWORD_FILE"}) {
    env.push_back(bom + name + "=x");
    EXPECT_TRUE(ended(latchkey({"run", "job", "true"}), 64, name + " has a byte order mark"s));
    env.pop_back();
  }
}

TEST_F(CliInput, APasswordFileWorksOrTheCauseIsNamed) {
  redis.call({"CONFIG", "SET", "requirepass", "s3"});
  const support::TempDir dir;
  const std::vector<std::tuple<std::string, int, std::string>> cases{
      {"s3\r\n\r\n", 0, ""},
      {"s3\r", 0, ""},
      {bom + "s3\r\n", 0, ""},
      {bom, 64, "is empty"},
      {"\xFF\xFEs\0"s + "3\0\r\0\n\0"s, 64, "UTF-16"},
      {"\xFE\xFF\0s\0"s + "3", 64, "UTF-16"},
      {"s\0"s + "3\0"s, 64, "UTF-16"},
      {"\ns3", 64, "several lines"},
      {"app\rs3\r", 64, "several lines"},
      {"s3 \r\n", 77, "ends with a space"},
      {" s3", 77, "ends with a space"},
      {"s3\u00A0", 77, "no-break space"},
      {"s3\x1a", 77, "control character"},
      {"\"s3\"\n", 77, "quotes"}};
  for (const auto& [text, status, cause] : cases) {
    support::write_file(dir.file("password"), text);
    const Finished result = latchkey({"--password-file", dir.file("password"), "status", "job"});
    EXPECT_TRUE(ended(result, status, cause)) << text;
    EXPECT_THAT(result.err, Not(HasSubstr("s3")));
  }
}

TEST_F(CliInput, NoPlaceRepeatsASecret) {
  const std::string long_tail = std::string(300, 'x') + "@h";
  redis.call({"ACL", "SETUSER", "narrow", "on", ">pw", "~nothing", "+@all"});
  const std::string narrow = "--url=redis://narrow:pw@" + redis.address();
  for (const std::string& secret :
       Words{"redis://:s3cret@h", "https://ci:s3cret" + long_tail, "h,pwd=s3cret",
             "https://h/?private_token=s3cret", "-----BEGIN PRIVATE KEY-----s3cret"}) {
    const Process holder = hold({"--once-per=1h", "--prefix=a:", "--owner", secret, "job"});
    for (const Words& words : {Words{"status", "a:job"},
                               Words{"status", "--json", "a:job"},
                               Words{"list"},
                               Words{"list", "--json"},
                               Words{"run", "--verbose", "-n", "a:job", "true"},
                               Words{"break", "a:job", "--token", secret},
                               Words{"break", "a:job", "--period"},
                               Words{"list", "--prefix", secret},
                               Words{"list", "--", secret},
                               Words{"status", "--prefix", secret, secret},
                               Words{"run", secret + '\r', "--", "true"},
                               Words{"run", "--prefix", secret + '\r', "job", "true"},
                               Words{narrow, "run", "--prefix", secret, "job", "true"},
                               Words{narrow, "run", "--prefix=app:", secret, "--", "true"},
                               Words{narrow, "doctor", "--prefix", secret},
                               Words{narrow, "bench", "--prefix", secret},
                               Words{"run", "--ttl", secret, "job", "true"},
                               Words{"run", "job", "--", secret},
                               Words{"release", secret},
                               Words{"doctor", secret},
                               Words{secret}}) {
      const Finished result = latchkey(words);
      EXPECT_NE(result.out + result.err, "") << testing::PrintToString(words);
      EXPECT_THAT(result.out + result.err, Not(HasSubstr("s3cret")));
    }
    redis.call({"DEL", "a:job"});
  }
}

}  // namespace
}  // namespace cli_test
