// Each error that etcd's `rpctypes` has for our requests, at the login and afterwards.

#include <latchkey/election.hpp>
#include "fixture.hpp"
#include "gateway_proxy.hpp"

namespace etcd_test {
namespace {

enum class Effect { passes, logs_in_again, denied, refused };

struct ServerError {
  int code;  ///< Of gRPC; or from 400 on, an HTTP status from a proxy.
  const char* text;
  Effect effect;
  bool may_have_run = false;

  [[nodiscard]] std::string response() const {
    return code < 400 ? grpc_error(code, text) : http_reply(std::to_string(code) + " No", text);
  }
};

const std::vector<ServerError> kServerErrors{
    {14, "no leader", Effect::passes},
    {9, "not leader", Effect::passes},
    {14, "leader changed", Effect::passes, true},
    {14, "not capable", Effect::passes},
    {9, "not capable", Effect::passes},
    {14, "server stopped", Effect::passes, true},
    {14, "request timed out", Effect::passes, true},
    {14, "request timed out, possibly due to previous leader failure", Effect::passes, true},
    {14, "request timed out, possibly due to connection lost", Effect::passes, true},
    {14, "request timed out, waiting for the applied index took too long", Effect::passes, true},
    {14, "unhealthy cluster", Effect::passes},
    {14, "rpc not supported for learner", Effect::passes},
    {9, "rpc not supported for learner", Effect::passes},
    {8, "too many requests", Effect::passes},
    {11, "mvcc: required revision has been compacted", Effect::passes},
    {11, "mvcc: required revision is a future revision", Effect::passes},
    {1, "request canceled", Effect::passes, true},
    {4, "context deadline exceeded", Effect::passes, true},
    {2, "raft proposal dropped", Effect::passes},
    {408, "Request Timeout", Effect::passes},
    {429, "Too Many Requests", Effect::passes},
    {502, "Bad Gateway", Effect::passes, true},
    {16, "invalid auth token", Effect::logs_in_again},
    {3, "revision of auth store is old", Effect::logs_in_again},
    {3, "user name is empty", Effect::logs_in_again},
    {9, "user name not found", Effect::logs_in_again},
    {3, "authentication failed, invalid user ID or password", Effect::denied},
    {7, "permission denied", Effect::denied},
    {401, "Unauthorized", Effect::denied},
    {403, "Forbidden", Effect::denied},
    {8, "mvcc: database space exceeded", Effect::refused, true},
    {15, "corrupt cluster", Effect::refused, true},
    {3, "request is too large", Effect::refused},
    {3, "too many operations in txn request", Effect::refused},
    {11, "too large lease TTL", Effect::refused},
    {3, "key is not provided", Effect::refused},
    {9, "an error of the future", Effect::refused, true},
    {99, "a code of the future", Effect::refused, true}};

class EtcdErrors : public Etcd {
 protected:
  /// Takes "job" as a user, with `error` as the answer to the first request that contains `step`.
  void expect_effect(const ServerError& error, const char* step, Effect effect) {
    SCOPED_TRACE(std::to_string(error.code) + ' ' + error.text);
    std::atomic<bool> struck = false;
    std::atomic<int> logins = 0;
    const GatewayProxy proxy{[&](const std::string& request) {
      logins += contains(request, "auth/authenticate") ? 1 : 0;
      if (!contains(request, step) || struck.exchange(true)) {
        return forward(cluster->port(), request);
      }
      if (error.may_have_run) forward(cluster->port(), request);
      return error.response();
    }};
    const Client own = connect_to("app:secret@" + proxy.address());
    const auto thrown = support::error_from([&] { const Lock lock{own, "job", kLasting}; });
    EXPECT_TRUE(struck);
    if (effect == Effect::denied || effect == Effect::refused) {
      ASSERT_TRUE(thrown);
      EXPECT_EQ(thrown->code(),
                effect == Effect::denied ? latchkey::Errc::denied : latchkey::Errc::refused);
    } else {
      EXPECT_FALSE(thrown) << thrown->what();
    }
    EXPECT_TRUE(effect != Effect::logs_in_again || logins == 2);
    EXPECT_EVENTUALLY(inspect(rival, "job").kind == LockInfo::Kind::free);
    EXPECT_NO_THROW(own.ping());
  }
};

TEST_F(EtcdErrors, EachPassesOrIsFinalAndLeavesNoKey) {
  for (const ServerError& error : kServerErrors) expect_effect(error, "request_put", error.effect);
}

TEST_F(EtcdErrors, AtTheLoginEachPassesOrIsFinal) {
  for (const ServerError& error : kServerErrors) {
    expect_effect(error, "auth/authenticate",
                  error.effect == Effect::logs_in_again ? Effect::denied : error.effect);
  }
}

TEST_F(EtcdErrors, NoneCountsAsARenewalOrAsALoss) {
  std::atomic<const ServerError*> next = nullptr;
  const GatewayProxy proxy{[&](const std::string& request) {
    const ServerError* error = contains(request, "ignore_value") ? next.exchange(nullptr) : nullptr;
    return error != nullptr ? error->response() : forward(cluster->port(), request);
  }};
  const Client own = connect_to("app:secret@" + proxy.address());
  for (const ServerError& error : kServerErrors) {
    Lock lock{own, "job", kLasting};
    next = &error;
    const bool failed = support::error_from([&] { EXPECT_TRUE(lock.extend(1h)); }).has_value();
    EXPECT_EQ(failed, error.effect == Effect::denied || error.effect == Effect::refused)
        << error.text;
    EXPECT_EQ(lock.remaining() > 5min, !failed) << error.text;
    EXPECT_EQ(lock.release(), ReleaseResult::released) << error.text;
  }
}

TEST(EtcdSecrets, AReplyThatEchoesThePasswordOrTheTokenIsNotRepeated) {
  const std::vector<std::function<std::string(const std::string&)>> echoes{
      [](const std::string& text) { return http_reply("400 Bad Request", "bad: " + text); },
      [](const std::string& text) { return http_reply("403 No", std::string(150, '.') + text); },
      [](const std::string& text) { return grpc_error(3, "cannot parse " + text); },
      [](const std::string& text) { return grpc_error(3, "authentication failed: " + text); },
      [](const std::string& text) { return grpc_error(7, "not for " + text); }};
  for (const auto& echo : echoes) {
    for (const bool at_login : {true, false}) {
      const GatewayProxy server{[&](const std::string& request) {
        if (!contains(request, "auth/authenticate")) return echo("Tok3nOfOurs.42");
        return at_login ? echo("hunter2-and-more")
                        : http_reply("200 OK", R"({"header":{},"token":"Tok3nOfOurs.42"})");
      }};
      const Client client = connect("etcd://app:hunter2-and-more@" + server.address());
      const auto error = support::error_from([&] { const Lock lock{client, "job"}; });
      EXPECT_THAT(error.value().what(),
                  testing::Not(testing::AnyOf(HasSubstr("hunt"), HasSubstr("Tok3"))));
    }
  }
}

TEST(EtcdOutOfSpace, PingFailsAndACandidateWaits) {
  const support::EtcdCluster full{{.args = {"--quota-backend-bytes=1"}}};
  support::EventRecorder log;
  const Client client =
      latchkey::etcd::connect(full.url(), {.timeout = kPatience, .on_event = log.sink()});
  const std::jthread candidate{[&](const std::stop_token& stop) {
    const auto won = latchkey::Election{client, "leader"}.campaign("me", stop);
    EXPECT_FALSE(won);
  }};
  EXPECT_EVENTUALLY(log.of(latchkey::Event::Kind::acquire_failed).size() > 1);
  EXPECT_ERROR_SAYING(refused, "space exceeded", client.ping());
}

}  // namespace
}  // namespace etcd_test
