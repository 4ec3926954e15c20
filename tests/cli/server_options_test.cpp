#include "cli/program.hpp"
#include "support/fault_proxy.hpp"

namespace cli_test {
namespace {

using CliOutage = ProgramOnRedis;
using CliServerOptions = ProgramOnRedis;

TEST_F(CliOutage, AWaitThatStartsDuringAnOutageWarnsAndOutlastsIt) {
  redis.kill();
  Process bounded = start({"run", "--timeout", "200ms", "-w", "1m", "job", "echo", "ran"});
  Process standby = start({"run", "--timeout", "200ms", "-w", "forever", "job", "echo", "ran"});
  Process cancelled = start({"run", "--timeout", "200ms", "-w", "forever", "job", "echo", "ran"});
  for (Process* each : {&bounded, &standby, &cancelled}) each->wait_for_output("; waiting\n");
  cancelled.signal(SIGTERM);
  EXPECT_EQ(cancelled.wait(), 143);
  redis.restart();
  for (Process* each : {&bounded, &standby}) {
    EXPECT_TRUE(succeeds(*each));
    EXPECT_EQ(each->out(), "ran\n");
    EXPECT_THAT(each->err(), HasSubstr(redis.address()));
  }
}

TEST_F(CliOutage, AnOutageIsNeverReportedAsBusy) {
  redis.kill();
  for (const Words& wait : {Words{}, Words{"-n"}, Words{"-w", "300ms"}}) {
    EXPECT_TRUE(
        ended(latchkey(Words{"run", "--timeout", "100ms"} + wait + Words{"job", "--", "true"}), 69,
              redis.address()));
  }
}

TEST_F(CliOutage, AWaitDoesNotOutlastAWrongPassword) {
  use("redis://nobody:wrong@" + redis.address());
  EXPECT_EQ(latchkey({"run", "-w", "forever", "job", "true"}).status, 77);
}

TEST_F(CliServerOptions, TheRestartGraceIsWaitedOutUnlessItIsTurnedOff) {
  redis.restart_empty();
  use(redis.url() + "?restart_grace=1h");
  const Finished at_once = latchkey({"run", "--restart-grace", "0", "-n", "job", "echo", "ran"});
  EXPECT_EQ(at_once.out + at_once.err, "ran\n");

  const auto start = std::chrono::steady_clock::now();
  EXPECT_TRUE(
      ended(latchkey({"run", "--restart-grace", "1.5", "-n", "job", "echo", "ran"}), 0, "ran"));
  EXPECT_GT(std::chrono::steady_clock::now() - start, std::chrono::milliseconds{1400});
}

TEST_F(CliServerOptions, ThePrefixComesFromTheFlagThenTheVariable) {
  env.emplace_back("LATCHKEY_PREFIX=app:");
  const Process first = hold({"job"});
  const Process second = hold({"--prefix", "other:", "job"});
  const Process third = hold({"--prefix=", "job"});
  EXPECT_EQ(redis.call({"EXISTS", "app:job", "other:job", "job"}), 3);
}

TEST_F(CliServerOptions, AnOwnerFollowsTheHostAndPid) {
  const Process holder = hold({"--owner", "https://ci.example/7\nretry", "job"});
  EXPECT_THAT(latchkey({"status", "job"}).out,
              HasSubstr(':' + std::to_string(holder.pid()) + " https://ci.example/7\\x0aretry\n"));
}

class CliPasswordFile : public ProgramOnRedis {
 protected:
  CliPasswordFile() {
    redis.call({"ACL", "SETUSER", "a@pp", "on", "> p@ss/%", "~*", "&*", "+@all"});
    redis.call({"CONFIG", "SET", "requirepass", "default's"});
  }

  support::TempDir dir;
  const std::string file = dir.file("password");
  const Words job{"run", "job", "true"};
};

TEST_F(CliPasswordFile, TheUserComesFromTheUrlAndOnlyTheLineEndIsDropped) {
  support::write_file(file, "default's");
  EXPECT_EQ(latchkey(job).status, 77);
  EXPECT_EQ(latchkey(Words{"--password-file", file} + job).status, 0);

  support::write_file(file, " p@ss/%\r\n");
  env.push_back("LATCHKEY_PASSWORD_FILE=" + file);
  for (const char* login : {"a%40pp@", "a%40pp:@", ":default's@"}) {
    EXPECT_TRUE(
        ended(latchkey(Words{"--url", "redis://" + (login + redis.address())} + job), 0, ""));
  }
}

TEST_F(CliPasswordFile, ALoginInParametersCountsLikeOneBeforeTheHost) {
  support::write_file(file, " p@ss/%");
  redis.call({"ACL", "SETUSER", "own", "on", ">x@127.0.0.1:1", "~*", "&*", "+@all"});
  env.push_back("LATCHKEY_PASSWORD_FILE=" + file);
  for (const std::string& url : {redis.url() + "?username=a%40pp", redis.address() + ",user=a@pp",
                                 redis.url() + "?password=default's",
                                 redis.address() + ",user=own,password=x@127.0.0.1:1"}) {
    EXPECT_TRUE(ended(latchkey(Words{"--url", url} + job), 0, "")) << url;
  }
  const std::string two_users = "redis://own@" + redis.address() + "?user=other";
  EXPECT_TRUE(ended(latchkey(Words{"--url", two_users} + job), 64, "disagree"));
}

TEST_F(CliPasswordFile, APipeIsReadOnce) {
  const Words caller{"bash", "-c", "exec \"$0\" --password-file <(echo \"default's\") doctor"};
  EXPECT_TRUE(ended(support::run(caller + Words{LATCHKEY_PROGRAM}, options()), 0, "ok    waiting"));
}

TEST_F(CliPasswordFile, ANewConnectionGetsTheRotatedPassword) {
  support::FaultProxy proxy{redis.port()};
  use(proxy.url());
  support::write_file(file, "default's\n");
  Process holder = hold({"--password-file", file, "job"});
  support::write_file(file, "next\n");
  redis.call({"CONFIG", "SET", "requirepass", "next"});
  proxy.cut();
  holder.signal(SIGTERM);
  EXPECT_EQ(holder.wait(), 143);
  EXPECT_EQ(redis.call({"EXISTS", "job"}), 0);
}

TEST_F(CliPasswordFile, MistakesNameTheCauseAndNotThePassword) {
  const auto refused = [this](const Words& words, const std::string& cause) {
    const Finished result = latchkey(words + job);
    EXPECT_TRUE(ended(result, 64, cause));
    EXPECT_THAT(result.err, Not(HasSubstr("s3cret")));
  };
  refused({"--password-file", "s3cret"}, "No such file");
  refused({"--password-file", dir.path()}, "directory");
  refused({"--password-file", "/dev/zero"}, "longer than");
  refused({"--password-file", "/dev/null"}, "is empty");
  support::write_file(file, "app\ns3cret\n");
  refused({"--password-file", file}, "several lines");
  refused({"--password-file", file, "--url", "redis://:s3cret@" + redis.address()}, "not both");
  refused({"--password-file", file, "--url", redis.address() + ",password=x@s3cret"}, "not both");
}

}  // namespace
}  // namespace cli_test
