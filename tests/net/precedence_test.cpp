// An option that is set wins over the URL, and the URL fills in the others.

#include <string>
#include <vector>

#include <latchkey/detail/client/access.hpp>
#include <latchkey/redlock.hpp>

#include "any_store.hpp"
#include "etcd/config.hpp"
#include "redis/url/config.hpp"
#include "support/certificates.hpp"
#include "support/outcomes.hpp"
#include "support/redis_server.hpp"
#include "zookeeper/config.hpp"

namespace precedence_test {
namespace {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::ClientOptions;
using latchkey::TlsOptions;
using latchkey::detail::redis::Config;

ClientOptions options_of(const Client& client) {
  return latchkey::detail::Access::state(client)->options();
}

Client redlock(const std::string& first, const std::string& others,
               const ClientOptions& options = {}) {
  return latchkey::redlock::connect({"a?" + others, "b?" + first, "c?" + others}, options);
}

TEST(Precedence, OfTimesAndEviction) {
  struct Row {
    std::string query;
    ClientOptions given;
    ClientOptions wanted;
  };
  const std::string all = "timeout=9s&restart_grace=1m30s&allow_eviction=true";
  const ClientOptions defaults{.timeout = 2s, .restart_grace = 1s, .allow_eviction = true};
  const std::vector<Row> table{
      {"", {}, {.timeout = 2s}},
      {all, {}, {.timeout = 9s, .restart_grace = 90s, .allow_eviction = true}},
      {all, defaults, defaults},
      {"restart_grace=0", {}, {.timeout = 2s, .restart_grace = 0s}},
      {"restart_grace=0s&timeout=1ms&allow_eviction=false", defaults, defaults},
      {"restart_grace=5s", {.restart_grace = 0s}, {.timeout = 2s, .restart_grace = 0s}}};
  for (const auto& [query, given, wanted] : table) {
    for (const Client& client :
         {Client{"redis://db?" + query, given}, Client{"redis+sentinel://db/main?" + query, given},
          redlock(query, query, given)}) {
      const ClientOptions got = options_of(client);
      EXPECT_EQ(got.timeout, wanted.timeout) << query;
      EXPECT_EQ(got.restart_grace.value_or(1s), wanted.restart_grace.value_or(1s)) << query;
      EXPECT_EQ(got.allow_eviction, wanted.allow_eviction) << query;
    }
  }
}

TEST(Precedence, EitherTheUrlOrTheOptionTurnsTheQueueOff) {
  EXPECT_TRUE(options_of(Client{"redis://db"}).queue);
  EXPECT_FALSE(options_of(Client{"redis://db?queue=false"}).queue);
  EXPECT_FALSE(options_of(Client{"redis://db?queue=true", {.queue = false}}).queue);
  EXPECT_ERROR_SAYING(invalid_argument, "queue", Client{"redis://db?queue=maybe"});
}

TEST(Precedence, AParameterThatLosesIsStillChecked) {
  for (const char* grace : {"5", "-1s", "-0", "1s-1s", "366d", "soon"}) {
    EXPECT_ERROR_SAYING(
        invalid_argument, "restart_grace",
        Config::parse(std::string{"db?restart_grace="} + grace, {.restart_grace = 1s}));
  }
}

TEST(Precedence, OneRedlockUrlCannotOptTheOthersOut) {
  for (const char* query : {"restart_grace=0", "restart_grace=9s", "allow_eviction=true"}) {
    EXPECT_ERROR_SAYING(invalid_argument, "the same", redlock(query, ""));
    EXPECT_NO_THROW(redlock(query, "", {.restart_grace = 1s, .allow_eviction = true}));
  }
}

TEST(Precedence, OfTlsSettings) {
  const std::string url =
      "rediss://db?ssl_ca_certs=/ca&ssl_certfile=/c&ssl_keyfile=/k&ssl_server_name=n";
  const auto tls_with = [&url](const TlsOptions& tls) {
    return Config::parse(url, {.tls = tls}).tls;
  };
  const TlsOptions own{"/own-ca", "/own-c", "/own-k", "own", false};
  EXPECT_EQ(tls_with(own), own);
  EXPECT_EQ(tls_with({.ca_file = "/own-ca"}), (TlsOptions{"/own-ca", "/c", "/k", "n"}));
  EXPECT_EQ(tls_with({.cert_file = "/own-c"}), (TlsOptions{"/ca", "/own-c", "", "n"}));
  EXPECT_EQ(tls_with({.cert_file = "/c"}), (TlsOptions{"/ca", "/c", "/k", "n"}));

  const support::Certificates authority;
  for (const std::string scheme : {"rediss", "etcds", "zks"}) {
    const std::string missing = scheme + "://db?ssl_ca_certs=" + authority.ca() + ".missing";
    EXPECT_ERROR_SAYING(invalid_argument, "No such file", net_test::client_for(missing));
    EXPECT_NO_THROW(net_test::client_for(missing, {.tls = {.ca_file = authority.ca()}}));
    EXPECT_ERROR_SAYING(
        invalid_argument, "turns that off",
        net_test::client_for(scheme + "://db?ssl_cert_reqs=required", {.tls = {.verify = false}}));
  }
}

TEST(Precedence, OfCredentials) {
  namespace detail = latchkey::detail;
  const ClientOptions options{.timeout = support::kPatience, .credentials = [] {
                                return latchkey::Credentials{"", "new"};
                              }};
  const support::RedisServer server{{.password = "new"}};
  EXPECT_NO_THROW(Client("redis://app:old@" + server.address(), options).ping());
  EXPECT_FALSE(detail::etcd::Config::parse("etcd://app:old@db", options).credentials);
  EXPECT_FALSE(detail::zookeeper::Config::parse("zk://app:old@db", options).credentials);
  // No option gives the sentinels' login.
  EXPECT_EQ(Config::parse("db,serviceName=main,password=old", options)
                .sentinel_credentials.value()
                .password,
            "old");
}

}  // namespace
}  // namespace precedence_test
