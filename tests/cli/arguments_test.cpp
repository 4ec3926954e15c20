#include "cli/duration.hpp"
#include "cli/program.hpp"
#include "cli/report.hpp"

namespace cli_test {
namespace {

using CliArguments = ProgramOnRedis;

TEST(CliDuration, ReadsWhatPeopleType) {
  const std::vector<std::pair<std::string, std::int64_t>> cases{{"500ms", 500},
                                                                {"30s", 30'000},
                                                                {"1.5", 1500},
                                                                {"1.1", 1100},
                                                                {".5", 500},
                                                                {"0", 0},
                                                                {"1d", 86'400'000},
                                                                {"1h30m", 5'400'000},
                                                                {" 30 S\n", 30'000},
                                                                {"1H 30M", 5'400'000},
                                                                {"2 Minutes", 120'000},
                                                                {"500MS", 500},
                                                                {"010", 10'000},
                                                                {"0.0001", 1},
                                                                {"365d", 31'536'000'000},
                                                                {"1w", 604'800'000}};
  for (const auto& [text, millis] : cases) {
    EXPECT_EQ(latchkey::cli::parse_duration("--ttl", text).count(), millis) << text;
  }
}

TEST(CliDuration, NamesWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "not a duration"},
      {"s", "not a duration"},
      {"1.2.3", "not a duration"},
      {"1 30", "not a duration"},
      {"inf", "not a duration"},
      {"1:30", "not a duration"},
      {"1e3", "unknown unit"},
      {"3mo", "unknown unit"},
      {"-1", "negative"},
      {"1,5", "comma"},
      {"1h30", "ambiguous"},
      {"1s1h", "ambiguous"},
      {"1m1m", "ambiguous"},
      {"1M", "minutes or months"},
      {"366d", "longer than"},
      {std::string(30, '9'), "longer than"},
      {std::string(400, '9'), "longer than"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { latchkey::cli::parse_duration("--ttl", each.first); },
                testing::ThrowsMessage<latchkey::cli::Failure>(HasSubstr(each.second)))
        << each.first;
  }
}

TEST(CliDuration, IsShownForPeople) {
  using std::chrono::milliseconds;
  EXPECT_EQ(latchkey::cli::format_duration(milliseconds{250}), "250ms");
  EXPECT_EQ(latchkey::cli::format_duration(milliseconds{29'570}), "29.5s");
  EXPECT_EQ(latchkey::cli::format_duration(milliseconds{5'400'020}), "1h30m");
}

TEST_F(CliArguments, MistakesExitWith64AndNameTheCause) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{}, "say run, status"},
      {{"lock"}, "unknown subcommand"},
      {{"run", "--", "true"}, "NAME is missing"},
      {{"run", "job"}, "command is missing"},
      {{"run", "job", "-n", "ls"}, "put -- before the command"},
      {{"run", "--once-per", "@reboot", "job", "true"}, "\"@reboot\" is not a duration"},
      {{"status", "job", "more"}, "unexpected argument"},
      {{"run", "--retry-on-failure", "job", "true"}, "requires --once-per"},
      {{"break", "job", "--period", "--keep-out"}, "requires --token"},
      {{"list", "a.txt", "b.txt"}, "quotes around a PATTERN"},
      {{"bench", "--duration", "0"}, "more than 0"},
      {{"run", "--frob\x1b", "job", "--", "true"}, R"("--frob\x1b" has a control character)"},
      {{"run", "", "--", "true"}, "0 bytes"},
      {{"run", "-w", "soon", "job", "--", "true"}, "--wait \"soon\" is not a duration"},
      {{"run", "--ttl", "0", "job", "--", "true"}, "from 10 ms"},
      {{"run", "-E", "256", "job", "--", "true"}, "from 0 to 255"},
      {{"run", "--permits", "0", "job", "--", "true"}, "from 1 to"},
      {{"run", "-s", "--permits", "2", "job", "--", "true"}, "excludes"},
      {{"run", "--once-per", "1h", "-w", "1", "job", "--", "true"}, "excludes"},
      {{"break", "job"}, "--token is required"},
      {{"doctor", "--url", redis.url(), "--url", redis.url()}, "need --redlock"},
      {{"doctor", redis.url()}, "goes after --url"}};
  for (const auto& [words, cause] : cases) EXPECT_TRUE(ended(latchkey(words), 64, cause));
}

TEST_F(CliArguments, AMisplacedPasswordIsNotRepeated) {
  const std::string url = "redis://:s3cret@" + redis.address();
  for (const Words& words :
       {Words{"doctor", "--redlock=" + url}, Words{"doctor", "--", url},
        Words{"doctor", ":s3cret@" + redis.address()}, Words{"doctor", "--password=s3cret"},
        Words{"run", "-w", "--url=" + url, "job", "--", "true"}, Words{"doctor", "--pass=s3cret"},
        Words{"doctor", "--pass", "s3cret"}, Words{"-as3cret", "doctor"},
        Words{"run", "-na", "s3cret", "job", "true"}, Words{"doctor", "-u", url},
        Words{url, "doctor"}, Words{"run", url, "job", "--", "true"},
        Words{"run", "-E", url, "job", "true"}, Words{"doctor", "PASS=s3cret"},
        Words{"acquire", url}}) {
    const Finished result = latchkey(words);
    EXPECT_TRUE(ended(result, 64, "goes after --url"));
    EXPECT_THAT(result.err, Not(HasSubstr("s3cret")));
  }
}

TEST_F(CliArguments, APasswordInANameOrACommandIsNotRepeated) {
  const auto expect_hidden = [this](const Words& words, int status, const std::string& text) {
    const Finished result = latchkey(words);
    EXPECT_TRUE(ended(result, status, text));
    EXPECT_THAT(result.out + result.err, Not(HasSubstr("s3cret")));
  };
  for (const std::string& name : Words{"redis://:s3cret@h/0", "postgres://u:s3cret@@h", ":s3cret@h",
                                       "h:6380,Password=s3cret,ssl=True", "r://h?password=s3cret@x",
                                       "r://u:s3cret" + std::string(300, 'x') + "@h"}) {
    expect_hidden({"status", name}, 0, "***");
    expect_hidden({"status", "--json", name}, 0, "***");
    expect_hidden({"run", "--verbose", name, "--", "true"}, 0, "***");
    redis.call({"HSET", name, "field", "value"});
    expect_hidden({"run", name, "--", "true"}, 76, "***");
  }
  expect_hidden({"status", "redis://:s3cret@h"}, 0, "goes after --url");
  expect_hidden({"run", "job", "--", "PGPASSWORD=s3cret", "psql"}, 127, "put env before it");
  expect_hidden({"run", "job", "--", "mysql -ps3cret"}, 127, "give -c");
  expect_hidden({"run", "job", "redis://:s3cret@h"}, 127, "cannot run");
  EXPECT_TRUE(ended(latchkey({"status", "user:bob@example.com"}), 0, "user:bob@example.com"));
}

TEST_F(CliArguments, CronsWordsArePeriods) {
  EXPECT_EQ(latchkey({"run", "--once-per", "@daily", "job", "true"}).status, 0);
  EXPECT_TRUE(ended(latchkey({"run", "--verbose", "--once-per", " @Daily", "job", "true"}), 1,
                    "for this 1d"));
}

TEST_F(CliArguments, AnEmptyValueDoesNotSwallowTheNextWord) {
  const Process holder = hold({"job"});
  EXPECT_EQ(latchkey({"run", "--prefix=", "-n", "job", "--", "true"}).status, 1);
  EXPECT_TRUE(ended(latchkey({"run", "--ttl=", "job", "--", "true"}), 64, "--ttl \"\" is not"));
}

TEST_F(CliArguments, HelpAndVersionNeedNoServer) {
  env.clear();
  EXPECT_TRUE(ended(latchkey({"--help"}), 0, "doctor"));
  EXPECT_TRUE(ended(latchkey({"help"}), 0, "doctor"));
  for (const Words& words : {Words{"run", "--help"}, Words{"help", "run"}, Words{"-h", "run"},
                             Words{"run", "job", "--help", "--", "true"}}) {
    EXPECT_TRUE(ended(latchkey(words), 0, "NAME [--] COMMAND..."));
  }
  EXPECT_TRUE(ended(latchkey({"help", "break"}), 0, "--token"));
  EXPECT_TRUE(ended(latchkey({"run", "-V"}), 0, "latchkey " LATCHKEY_VERSION));
  EXPECT_TRUE(ended(latchkey({"--version"}), 0, "latchkey " LATCHKEY_VERSION));
}

TEST_F(CliArguments, TheServerComesFromTheFlagThenEachVariableAndIsNeverGuessed) {
  const Words status{"status", "job"};
  env = {"LATCHKEY_URL=bad://", "REDIS_URL=bad://"};
  EXPECT_TRUE(ended(latchkey(status + Words{"--url", redis.url()}), 0, "is free"));
  EXPECT_TRUE(ended(latchkey(Words{"--url", redis.url()} + status), 0, "is free"));
  env = {"LATCHKEY_URL=" + redis.url(), "REDIS_URL=bad://"};
  EXPECT_TRUE(ended(latchkey(status), 0, "is free"));
  env = {"LATCHKEY_URL= ", "REDIS_URL=" + redis.url()};
  EXPECT_TRUE(ended(latchkey(status), 0, "is free"));
  env.clear();
  EXPECT_TRUE(ended(latchkey(status), 64, "no server is named"));
}

TEST_F(CliArguments, ANameMayLookLikeASubcommandAListOrAnOption) {
  const Words keys{"--", "redis-cli", "-s", redis.unix_socket(), "keys", "app:[^l]*"};
  for (const Words& name : {Words{"status"}, Words{"run"}, Words{"[a,b]"}, Words{"help"},
                            Words{"-5"}, Words{"-"}, Words{"--", "-n"}}) {
    EXPECT_TRUE(ended(latchkey(Words{"run", "--prefix", "app:"} + name + keys), 0,
                      "app:" + name.back() + '\n'));
    EXPECT_TRUE(ended(latchkey(Words{"status"} + name), 0, name.back() + "\" is free"));
  }
}

}  // namespace
}  // namespace cli_test
