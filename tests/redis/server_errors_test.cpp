// What each error of a server means, and what works without each command.

#include <atomic>
#include <mutex>

#include <latchkey/fence.hpp>

#include "common.hpp"

namespace redis_test {
namespace {

/// A real server, whose first reply to one command is replaced.
class Interrupted {
 public:
  Interrupted(std::string command, std::string error)
      : command_{std::move(command)}, error_{std::move(error)} {}

  [[nodiscard]] Client client(const ClientOptions& options = patient()) const {
    return Client{"redis://:secret@" + front_.address(), options};
  }

  RedisServer server;
  std::atomic<int> logins = 0;

 private:
  const std::string command_;
  const std::string error_;
  std::atomic<bool> struck_ = false;
  support::FakeServer front_ = answering([this](const support::Command& words) -> std::string {
    if (words[0] == "AUTH") ++logins;
    if (words[0] == command_ && !struck_.exchange(true)) return '-' + error_ + "\r\n";
    return words[0] == "AUTH" ? "+OK\r\n" : on_the_wire(server.try_call(words));
  });
};

TEST(ServerErrors, OnlyARefusedLoginIsFinal) {
  for (const char* error :
       {"WRONGPASS invalid username-password pair or user is disabled.", "ERR invalid password",
        "ERR invalid username-password pair", "ERR Client sent AUTH, but no password is set",
        "ERR AUTH <password> called without any password configured for the default user.",
        "ERR wrong number of arguments for 'auth' command",
        "ERR unknown command 'AUTH', with args beginning with: 'secret' ",
        "DENIED Redis is running in protected mode"}) {
    const Interrupted once{"AUTH", error};
    EXPECT_TRUE(fails(Errc::denied, "", locking(once.client()))) << error;
  }
  for (const char* error :
       {"ERR IAM Authentication service is not available.", "ERR service is not available",
        "ERR max number of clients reached", "LOADING Redis is loading the dataset in memory",
        "BUSY Redis is busy running a script.", "no upstream host", "ERR something new"}) {
    const Interrupted once{"AUTH", error};
    EXPECT_FALSE(is_busy(once.client(), "job")) << error;
  }
}

TEST(ServerErrors, ALoginThatKeepsFailingIsAnOutageAndShowsNoPassword) {
  const auto echo = answering([](const support::Command& words) {
    return "-ERR service is not available for " + words.back() + "\r\n";
  });
  const Client client{"redis://:secret@" + echo.address(), {.timeout = 500ms}};
  EXPECT_TRUE(fails(Errc::unavailable, "could not check the login", locking(client)));
}

TEST(ServerErrors, AnOpenConnectionLogsInAgainOrRetriesOrGivesUp) {
  enum class Outcome { new_login, retried, final };
  const std::vector<std::pair<std::string, Outcome>> table{
      {"NOAUTH Authentication required.", Outcome::new_login},
      {"WRONGPASS invalid username-password pair or user is disabled.", Outcome::new_login},
      {"ERR invalid password", Outcome::new_login},
      {"ERR operation not permitted", Outcome::new_login},
      {"ERR Protocol error: unauthenticated multibulk length", Outcome::new_login},
      {"READONLY You can't write against a read only replica.", Outcome::new_login},
      {"REDIRECT 127.0.0.1:1", Outcome::new_login},
      {"LOADING Redis is loading the dataset in memory", Outcome::retried},
      {"BUSY Redis is busy running a script.", Outcome::retried},
      {"MASTERDOWN Link with MASTER is down", Outcome::retried},
      {"CLUSTERDOWN The cluster is down", Outcome::retried},
      {"TRYAGAIN Multiple keys request during rehashing of slot", Outcome::retried},
      {"NOREPLICAS Not enough good replicas to write.", Outcome::retried},
      {"ERR max number of clients + cluster connections reached", Outcome::retried},
      {"ERR Script killed by user with SCRIPT KILL...", Outcome::retried},
      {"ERR IAM Authentication service is not available.", Outcome::retried},
      {"upstream failure", Outcome::retried},
      {"OOM command not allowed when used memory > 'maxmemory'.", Outcome::final},
      {"MISCONF Redis is configured to save RDB snapshots", Outcome::final},
      {"NOPERM this user has no permissions to run the 'set' command", Outcome::final},
      {"ERR something new", Outcome::final}};
  for (const auto& [error, outcome] : table) {
    const Interrupted once{"SET", error};
    const auto thrown = support::error_from(locking(once.client()));
    EXPECT_EQ(thrown.has_value(), outcome == Outcome::final) << error;
    EXPECT_EQ(once.logins > 1, outcome == Outcome::new_login) << error;
  }
}

TEST(ServerErrors, OnlyARefusalOfTheCommandSwitchesAProtectionOff) {
  const auto unprotected = [](const char* command, const std::string& error) {
    const Interrupted once{command, error};
    Warnings warnings;
    EXPECT_FALSE(is_busy(once.client(warnings.listen()), "job")) << error;
    return !warnings.of(Kind::unprotected).empty();
  };
  for (const char* error :
       {"NOPERM this user has no permissions to run the 'info' command",
        "ERR unknown command 'INFO', with args beginning with: ", "ERR unsupported command `info`",
        "unsupported command 'INFO'", "ERR unknown or unsupported command", "invalid request",
        "ERR Teleport: command not supported", "ERR Teleport: not supported by Teleport"}) {
    EXPECT_TRUE(unprotected("INFO", error)) << error;
  }
  for (const char* command : {"HELLO", "INFO"}) {
    for (const char* error : {"ERR something new", "BUSY Redis is busy running a script."}) {
      const Interrupted once{command, error};
      EXPECT_FALSE(is_busy(once.client(), "job"));
      EXPECT_GT(once.logins, 1) << command << " is asked again after " << error;
      EXPECT_FALSE(unprotected(command, error)) << error;
    }
  }
}

TEST(ServerErrors, NoMessageShowsAPasswordThatWasGivenAsAName) {
  const RedisServer server{{.password = "secret0"}};
  const Client client{"redis://" + server.address()};
  const std::string name = "redis://app:secret@db/" + std::string(300, 'x');
  EXPECT_TRUE(fails(Errc::denied, "redis://***@db", locking(client, name)));
  EXPECT_TRUE(fails(Errc::invalid_argument, "TTL", locking(client, name, {.ttl = 1ms})));
}

struct Needed {
  std::string command;
  std::string breaks;  ///< The uses that need it.
};

class WithoutCommand : public testing::TestWithParam<Needed> {
 protected:
  /// Each use either works, or fails with a message that names the command.
  static void expect_outcomes(const RedisServer& server) {
    const auto cycle = [](const Resource& resource, const LockOptions& options) {
      return [=](const Client& client) {
        Lock lock{client, resource, options};
        static_cast<void>(lock.extend(2h));
        lock.release();
      };
    };
    const std::map<std::string, std::function<void(const Client&)>> uses{
        {"plain", cycle("plain", kLong)},
        {"fenced", cycle("fenced", kFenced)},
        {"sharing",
         [&](const Client& client) {
           cycle(Resource::shared("page"), kLong)(client);
           const Lock first{client, Resource::permit("pool", 2), kLong};  // Alone, it needs less.
           cycle(Resource::permit("pool", 2), kLong)(client);
         }},
        {"waiter",
         [](const Client& client) {
           const Lock brief{client, "waiter", {.ttl = 200ms, .watchdog = false}};
           Lock::try_acquire_for(client, "waiter", kPatience).release();
         }},
        {"inspect", [](const Client& client) { latchkey::inspect(client, "inspect"); }},
        {"value", [](const Client& client) { latchkey::fenced_set(client, "value", "1", 1); }}};

    std::string broken;
    for (const auto& [name, use] : uses) {
      Warnings warnings;
      std::vector<std::string> messages;
      const ClientOptions options = warnings.listen(patient({.restart_grace = 0s}));
      if (const auto error = support::error_from([&, use = use] {
            use(Client{server.url(), options});
          })) {
        messages.emplace_back(error->what());
      }
      for (std::string& each : warnings.of(Kind::release_failed)) messages.push_back(each);
      if (!messages.empty()) broken += (broken.empty() ? "" : " ") + name;
      EXPECT_THAT(messages, testing::Each(testing::ContainsRegex(any_case(GetParam().command))));
    }
    EXPECT_EQ(broken, GetParam().breaks);
  }

  static std::string any_case(const std::string& word) {
    std::string pattern;
    for (const char letter : word) pattern += {'[', letter, static_cast<char>(letter + 32), ']'};
    return pattern;
  }
};

TEST_P(WithoutCommand, TheRestWorksAndErrorsNameIt) {
  const RedisServer denied;
  denied.call({"ACL", "SETUSER", "default", '-' + GetParam().command});
  expect_outcomes(denied);
  if (GetParam().command == "PING" || GetParam().command == "INFO") return;  // The fixture's own.
  expect_outcomes(RedisServer{{.config = "rename-command " + GetParam().command + " \"\""}});
}

INSTANTIATE_TEST_SUITE_P(Commands, WithoutCommand,
                         testing::ValuesIn(std::vector<Needed>{
                             {"SET", "fenced plain sharing waiter"},
                             {"EVAL", "fenced inspect plain sharing value waiter"},
                             {"EVALSHA", "fenced inspect plain sharing value waiter"},
                             {"GET", "fenced inspect plain sharing waiter"},
                             {"DEL", "fenced plain sharing waiter"},
                             {"PTTL", "fenced inspect plain sharing waiter"},
                             {"PEXPIRE", "fenced plain"},
                             {"TIME", "fenced sharing"},
                             {"PEXPIREAT", "sharing"},
                             {"ZADD", "sharing"},
                             {"ZREM", "sharing"},
                             {"ZCARD", "sharing"},
                             {"ZSCORE", "sharing"},
                             {"ZRANGE", "sharing"},
                             {"ZRANGEBYSCORE", "sharing"},
                             {"ZREMRANGEBYSCORE", "sharing"},
                             {"HMGET", "value"},
                             {"HSET", "value"},
                             {"EXISTS", ""},
                             {"MGET", ""},
                             {"UNLINK", ""},
                             {"PUBLISH", ""},
                             {"SUBSCRIBE", ""},
                             {"HELLO", ""},
                             {"INFO", ""},
                             {"WAIT", ""},
                             {"PING", ""}}),
                         [](const auto& each) { return each.param.command; });

}  // namespace
}  // namespace redis_test
