// Connection on its own, below any Client.

#include "redis/wire/connection.hpp"

#include <array>
#include <atomic>

#include "common.hpp"
#include "support/fault_proxy.hpp"
#include "support/test_loop.hpp"

namespace redis_test {
namespace {

namespace detail = latchkey::detail;
namespace redis = latchkey::detail::redis;
using testing::ElementsAre;

/// A connection, and a log of all that it tells its users.
struct LoggedConnection {
  LoggedConnection(detail::Loop& loop, int port, redis::ConnectOptions given)
      : options{std::move(given)},
        connection{loop,
                   address_at(port),
                   options,
                   {.on_ready = [this] { log.emplace_back("ready"); },
                    .on_lost =
                        [this](redis::Connection::Loss loss, const detail::Fault&) {
                          constexpr std::array names{"broken", "not opened", "wrong server"};
                          log.emplace_back(names.at(static_cast<std::size_t>(loss)));
                        }}} {}

  static detail::Address address_at(int port) {
    return std::get<0>(detail::resolve({"127.0.0.1", static_cast<std::uint16_t>(port)}, false))
        .front();
  }

  void echo(const std::string& text) {
    connection.send({"ECHO", text}, [this, text](const detail::Result<redis::Reply>& result) {
      if (const auto* fault = std::get_if<detail::Fault>(&result)) {
        log.push_back(text + (fault->may_have_run ? " may have run" : " was not sent"));
      } else {
        log.emplace_back(std::get<redis::Reply>(result).text().value_or("?"));
      }
    });
  }

  std::vector<std::string> log;
  redis::ConnectOptions options;
  redis::Connection connection;
};

class OneConnection : public testing::Test {
 protected:
  void connect(int port, redis::ConnectOptions options = {.timeout = kPatience}) {
    loop.emplace(port, std::move(options));
  }

  /// Sends the texts, waits for the log to have `entries`, and empties it.
  std::vector<std::string> echo(const std::vector<std::string>& texts, std::size_t entries) {
    (*loop)([&](LoggedConnection& each) {
      for (const std::string& text : texts) each.echo(text);
    });
    EXPECT_EVENTUALLY((*loop)([](LoggedConnection& each) { return each.log.size(); }) >= entries);
    return (*loop)([](LoggedConnection& each) { return std::exchange(each.log, {}); });
  }

  RedisServer server;
  support::FaultProxy link{server.port()};
  std::optional<support::InLoop<LoggedConnection>> loop;
};

TEST_F(OneConnection, ConnectsOnFirstUseAndAnswersInOrder) {
  connect(link.port());
  EXPECT_EQ(link.accepted(), 0U);
  EXPECT_THAT(echo({"a", "b", "c"}, 4), ElementsAre("ready", "a", "b", "c"));
  EXPECT_THAT(echo({"d"}, 1), ElementsAre("d"));
  EXPECT_EQ(link.accepted(), 1U);
}

TEST_F(OneConnection, SaysWhetherARequestMayHaveRunAndConnectsAgain) {
  connect(link.port());
  link.on_next("lost", support::Fault::close_before_reply);
  EXPECT_THAT(echo({"lost"}, 3), ElementsAre("ready", "broken", "lost may have run"));
  link.refuse();
  EXPECT_THAT(echo({"a"}, 2), ElementsAre("not opened", "a was not sent"));
  link.restore();
  EXPECT_THAT(echo({"b"}, 2), ElementsAre("ready", "b"));
}

TEST_F(OneConnection, IsDroppedWhenNothingAnswers) {
  connect(link.port(), {.timeout = 50ms});
  link.swallow();
  EXPECT_THAT(echo({"a"}, 2), ElementsAre("not opened", "a was not sent"));
}

TEST_F(OneConnection, SendsNothingToAServerThatFailsVerification) {
  const auto refuse = [](const redis::ServerInfo& info) {
    EXPECT_EQ(info.mode, redis::ServerInfo::Mode::standalone);
    return detail::outage("not this one");
  };
  connect(link.port(), {.timeout = kPatience, .verify_server = refuse});
  EXPECT_THAT(echo({"a"}, 2), ElementsAre("wrong server", "a was not sent"));
  EXPECT_EQ(server.calls("echo"), 0);
}

TEST_F(OneConnection, MovesToAnotherAddress) {
  const RedisServer other;
  connect(link.port());
  EXPECT_THAT(echo({"a"}, 2), ElementsAre("ready", "a"));
  (*loop)([&](LoggedConnection& each) {
    each.connection.move_to(LoggedConnection::address_at(other.port()), detail::outage("moved"));
  });
  EXPECT_THAT(echo({"b"}, 3), ElementsAre("broken", "ready", "b"));
  EXPECT_EQ(other.calls("echo"), 1);
}

TEST_F(OneConnection, LeavesHelloOutOnlyForAServerThatAnswersPingAndThenCloses) {
  // It closes the first connections whatever they say, as a TCP proxy does while its server is
  // down.
  for (int closes = 1; closes <= 4; ++closes) {
    std::atomic<int> accepted = 0;
    const support::FakeServer flaky{[&](const support::Fd& client) {
      support::RedisConnection requests{support::Fd{dup(client.get())}};
      const bool up = ++accepted > closes;
      for (auto words = requests.receive().texts(); up && !words.empty();
           words = requests.receive().texts()) {
        support::send_all(client, on_the_wire(server.try_call(words)));
      }
    }};
    connect(flaky.port());
    EXPECT_EVENTUALLY(echo({"a"}, 2).back() == "a");
    EXPECT_EQ((*loop)([](LoggedConnection& each) { return each.connection.server().mode; }),
              redis::ServerInfo::Mode::standalone);
    loop.reset();
  }
}

}  // namespace
}  // namespace redis_test
