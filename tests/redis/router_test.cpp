// Router and its topologies on their own, below any Client. The servers are played, so that each
// answer comes exactly when the case needs it.

#include "redis/topology/router.hpp"

#include "redis/store.hpp"

#include <map>
#include <mutex>

#include "common.hpp"
#include "support/test_loop.hpp"

namespace redis_test {
namespace {

namespace detail = latchkey::detail;
namespace redis = latchkey::detail::redis;
using testing::ElementsAre;
using testing::HasSubstr;

struct CountingRouter final : detail::Listener {
  CountingRouter(detail::Loop& loop, const std::string& url)
      : router{loop,
               *this,
               options,
               redis::Config::parse(url, options),
               {.timeout = kPatience},
               redis::make_topology} {}
  CountingRouter(const CountingRouter&) = delete;
  CountingRouter& operator=(const CountingRouter&) = delete;
  virtual ~CountingRouter() = default;

  void wake(std::string_view /*token*/) override {}
  void wake_all_waiters() override { ++failovers; }
  void waiter_was_dropped(std::string_view /*token*/) override {}
  void check_leases() override { ++checks; }
  void lose_leases(const std::string& /*why*/) override {}
  void report(latchkey::Event /*event*/) override {}
  [[nodiscard]] bool in_use() const override { return holding; }

  const ClientOptions options;
  redis::Router router;
  int checks = 0;
  int failovers = 0;
  bool holding = false;
};

using Routing = support::InLoop<CountingRouter>;

/// The reply's text, or the fault's.
std::string routed(Routing& routing, const redis::Command& command = {"WHO"},
                   redis::Slot slot = 0) {
  std::promise<std::string> outcome;
  const auto done = [&outcome](const redis::Response& response) {
    outcome.set_value(response.error ? response.error->fault.cause
                                     : std::string{response.reply.text().value_or("?")});
  };
  routing([&](CountingRouter& each) { each.router.send({command, slot, done}); });
  std::string text = outcome.get_future().get();
  routing([](CountingRouter&) {});  // Until the loop has left `done`.
  return text;
}

/// A server whose reply to each command can be changed, and that logs all but the handshake's.
class Played {
 public:
  Played(const std::string& name, const std::string& mode) {
    says("WHO", '+' + name + "\r\n");
    says("HELLO", "*2\r\n+mode\r\n+" + mode + "\r\n");
  }

  void says(const std::string& command, std::string reply) {
    const std::lock_guard guard{mutex_};
    replies_[command] = std::move(reply);
  }

  std::vector<std::string> heard() {
    const std::lock_guard guard{mutex_};
    return std::exchange(heard_, {});
  }

  [[nodiscard]] std::string port() const { return std::to_string(server_.port()); }
  [[nodiscard]] std::string address() const { return server_.address(); }
  [[nodiscard]] std::string as_primary() const { return "*2\r\n+127.0.0.1\r\n+" + port() + "\r\n"; }
  [[nodiscard]] std::string range(int first, int last) const {
    return "*3\r\n:" + std::to_string(first) + "\r\n:" + std::to_string(last) +
           "\r\n*3\r\n+127.0.0.1\r\n:" + port() + "\r\n+id" + port() + "\r\n";
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> replies_;
  std::vector<std::string> heard_;
  support::FakeServer server_ = answering([this](const support::Command& words) {
    const std::lock_guard guard{mutex_};
    const bool handshake = words[0] == "HELLO" || words[0] == "CLUSTER" || words[0] == "INFO";
    if (!handshake) heard_.push_back(words[0]);
    return replies_.try_emplace(words[0], "+OK\r\n").first->second;
  });
};

TEST(Router, SendsAScriptsTextOnceWhenTheServerHasForgottenIt) {
  Played server{"one", "standalone"};
  server.says("EVALSHA", "-NOSCRIPT No matching script\r\n");
  Routing routing{server.address()};
  const redis::Script script{"hash", "text"};
  EXPECT_EQ(routed(routing, {script, {"key"}, {}}), "OK");
  server.says("EVAL", "-NOSCRIPT No matching script\r\n");
  EXPECT_THAT(routed(routing, {script, {"key"}, {}}), HasSubstr("NOSCRIPT"));
  EXPECT_THAT(server.heard(), ElementsAre("EVALSHA", "EVAL", "EVALSHA", "EVAL"));
}

TEST(Router, ReconnectsAndChecksLeasesWhenThePrimaryTurnsReadOnly) {
  Played server{"one", "standalone"};
  Routing routing{server.address()};
  server.says("SET", "-READONLY You can't write\r\n");
  EXPECT_THAT(routed(routing, {"SET"}), HasSubstr("READONLY"));
  EXPECT_EQ(routing([](CountingRouter& each) { return each.checks; }), 1);
  server.says("HELLO", "*2\r\n+role\r\n+replica\r\n");
  EXPECT_THAT(routed(routing), HasSubstr("it is a replica"));
  EXPECT_THAT(server.heard(), ElementsAre("SET"));
}

class ClusterTopology : public testing::Test {
 protected:
  ClusterTopology() { announce("*2\r\n" + low.range(0, 99) + high.range(100, 16383)); }

  void announce(const std::string& map) {
    low.says("CLUSTER", map);
    high.says("CLUSTER", map);
  }

  Played low{"low", "cluster"};
  Played high{"high", "cluster"};
  Routing routing{low.address() + ',' + high.address()};
};

TEST_F(ClusterTopology, RoutesBySlotAndFollowsAskForOneRequestOnly) {
  EXPECT_EQ(routed(routing, {"WHO"}, 99), "low");
  EXPECT_EQ(routed(routing, {"WHO"}, 100), "high");
  low.says("GET", "-ASK 0 " + high.address() + "\r\n");
  EXPECT_EQ(routed(routing, {"GET"}), "OK");
  EXPECT_EQ(routed(routing), "low");
  EXPECT_THAT(high.heard(), ElementsAre("WHO", "ASKING", "GET"));
}

TEST_F(ClusterTopology, AMoveRefreshesTheWholeMapAndChecksLeases) {
  EXPECT_EQ(routed(routing), "low");
  announce("*1\r\n" + high.range(0, 16383));
  low.says("WHO", "-MOVED 0 " + high.address() + "\r\n");
  EXPECT_EVENTUALLY(routed(routing) == "high" &&
                    routing([](CountingRouter& each) { return each.checks; }) == 1);
  low.heard();
  EXPECT_EQ(routed(routing, {"WHO"}, 99), "high");
  EXPECT_THAT(low.heard(), testing::IsEmpty());
}

TEST_F(ClusterTopology, AMapFromAMemberThatHasJoinedAnotherClusterIsRefused) {
  Played stranger{"stranger", "cluster"};
  EXPECT_EQ(routed(routing, {"WHO"}, 100), "high");
  high.says("CLUSTER", "*1\r\n" + stranger.range(0, 16383));
  low.says("GET", "-CLUSTERDOWN The cluster is down\r\n");
  const auto until = std::chrono::steady_clock::now() + 300ms;  // Time for several refreshes.
  while (std::chrono::steady_clock::now() < until) {
    ASSERT_THAT(routed(routing, {"GET"}), HasSubstr("CLUSTERDOWN"));
  }
  EXPECT_THAT(stranger.heard(), testing::IsEmpty());
}

TEST_F(ClusterTopology, ANodeThatIsStillLoadingCarriesNothing) {
  high.says("CLUSTER", "-LOADING Redis is loading the dataset in memory\r\n");
  EXPECT_THAT(routed(routing, {"WHO"}, 100), HasSubstr("LOADING"));
  EXPECT_THAT(high.heard(), testing::IsEmpty());
}

TEST(SentinelTopology, AClientThatOnlyHoldsHearsOfAFailover) {
  Played before{"before", "standalone"};
  Played after{"after", "standalone"};
  Played sentinel{"", "sentinel"};
  sentinel.says("SENTINEL", before.as_primary());
  Routing routing{"redis+sentinel://" + sentinel.address() + "/locks"};
  routing([](CountingRouter& each) { each.holding = true; });
  EXPECT_EQ(routed(routing), "before");
  sentinel.says("SENTINEL", after.as_primary());
  EXPECT_EVENTUALLY(routing([](CountingRouter& each) { return each.failovers; }) == 1);
  EXPECT_GT(routing([](CountingRouter& each) { return each.checks; }), 0);
  EXPECT_EQ(routed(routing), "after");
}

}  // namespace
}  // namespace redis_test
