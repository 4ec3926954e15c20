// No spelling of a wish for TLS gives a plain connection.

#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <latchkey/redlock.hpp>

#include "any_store.hpp"
#include "redis/url/config.hpp"
#include "support/fake_server.hpp"
#include "support/outcomes.hpp"

namespace tls_wish_test {
namespace {

using latchkey::Client;
using latchkey::detail::redis::Config;
using net_test::client_for;

const std::vector<std::string> kWishes{
    // redis-py
    "ssl=true", "ssl=True", "ssl=1", "ssl=", "ssl_keyfile=/k", "ssl_certfile=/c",
    "ssl_cert_reqs=required", "ssl_cert_reqs=CERT_REQUIRED", "ssl_cert_reqs=optional",
    "ssl_cert_reqs=none", "ssl_ca_certs=/ca", "ssl_ca_certs=", "ssl_ca_data=x", "ssl_ca_path=/ca",
    "ssl_ca_path=", "ssl_check_hostname=true", "ssl_check_hostname=false", "ssl_password=x",
    "ssl_validate_ocsp=true", "ssl_validate_ocsp=false", "ssl_validate_ocsp_stapled=false",
    "ssl_ocsp_context=x", "ssl_ocsp_expected_cert=x", "ssl_min_version=772", "ssl_ciphers=HIGH",
    "ssl_include_verify_flags=x", "ssl_exclude_verify_flags=x", "connection_class=SSLConnection",
    // go-redis
    "skip_verify=true", "skip_verify=false",
    // Lettuce
    "verifyPeer=FULL", "verifyPeer=CA", "verifyPeer=NONE", "startTls=true",
    // ioredis
    "tls=true", "tls=RedisCloudFixed", "tls[servername]=db", "sentinelTLS=true",
    "enableTLSForSentinelMode=true",
    // StackExchange.Redis
    "sslHost=db", "sslHost=", "sslProtocols=Tls12|Tls13", "checkCertificateRevocation=true",
    "checkCertificateRevocation=false", "defaults=amr",
    // latchkey
    "ssl_server_name=db"};

/// Plain sockets that note the first bytes of each connection, and then answer as no store does.
class TlsWish : public testing::Test {
 protected:
  /// What a client of `connect` sends; nothing if it refuses its URL.
  std::vector<std::string> sent_by(const std::function<Client()>& connect) {
    const auto error = support::error_from([&] { connect().ping(); });
    EXPECT_TRUE(error);
    const std::lock_guard guard{mutex_};
    EXPECT_TRUE(!first_bytes_.empty() || error->code() == latchkey::Errc::invalid_argument)
        << error->what();
    return std::exchange(first_bytes_, {});
  }

  void expect_tls_or_refusal(const std::function<Client()>& connect) {
    for (const std::string& bytes : sent_by(connect)) {
      EXPECT_THAT(bytes, testing::StartsWith("\x16\x03"));  // A TLS handshake.
      EXPECT_THAT(bytes, testing::Not(testing::HasSubstr("s3cret")));
    }
  }

  /// Each ends where a parameter can follow.
  [[nodiscard]] std::vector<std::string> plain_urls() const {
    const std::string at = a.address();
    return {"redis://:s3cret@" + at + '?',
            "redis://" + at + "?password=s3cret&",
            "redis://:s3cret@" + at + ',' + b.address() + '?',
            at + ",password=s3cret,",
            "redis+sentinel://" + at + "/main?sentinel_password=s3cret&",
            "redis://:s3cret@" + at + "?master_name=main&",
            at + ",serviceName=main,password=s3cret,",
            "sentinel://" + at + "?master_name=main&sentinel_password=s3cret&",
            "etcd://app:s3cret@" + at + '?',
            "zk://app:s3cret@" + at + "/app?"};
  }

  Client redlock(const std::string& first, const std::string& others) {
    const auto url = [](const support::FakeServer& node, const std::string& query) {
      return "redis://:s3cret@" + node.address() + '?' + query;
    };
    return latchkey::redlock::connect({url(a, others), url(b, first), url(c, others)}, options);
  }

  void note(const support::Fd& client) {
    const std::string bytes = support::receive_some(client);
    if (bytes.empty()) return;
    {
      const std::lock_guard guard{mutex_};
      first_bytes_.push_back(bytes);
    }
    support::send_all(client, "-WRONGPASS this is no store\r\n");
    support::receive_some(client);
  }

  std::mutex mutex_;
  std::vector<std::string> first_bytes_;
  const latchkey::ClientOptions options{.timeout = support::kPatience};
  const support::FakeServer a{[this](const support::Fd& client) { note(client); }};
  const support::FakeServer b{[this](const support::Fd& client) { note(client); }};
  const support::FakeServer c{[this](const support::Fd& client) { note(client); }};
};

TEST_F(TlsWish, WithoutOneThePasswordArrives) {
  EXPECT_THAT(sent_by([&] { return client_for(plain_urls().front()); }),
              testing::Contains(testing::HasSubstr("s3cret")));
  for (const std::string& url : plain_urls()) EXPECT_NO_THROW(client_for(url)) << url;
}

TEST_F(TlsWish, InAnyParameterOnAnyStore) {
  for (const std::string& wish : kWishes) {
    for (const std::string& url : plain_urls()) {
      SCOPED_TRACE(url + wish);
      expect_tls_or_refusal([&] { return client_for(url + wish, options); });
    }
    SCOPED_TRACE("Redlock, " + wish);
    expect_tls_or_refusal([&] { return redlock(wish, wish); });
    expect_tls_or_refusal([&] { return redlock(wish, ""); });
    expect_tls_or_refusal([&] { return redlock("", wish); });
  }
}

TEST_F(TlsWish, AfterTheWrongSeparator) {
  std::vector<std::string> urls = plain_urls();
  urls.push_back("redis://:s3cret@" + a.address() + "?client_name=app&");
  for (std::string url : urls) {
    for (const char separator : {';', ',', '?', '&', ' '}) {
      url.back() = separator;
      for (const char* wish : {"SSL=true", "ssl_cert_reqs=required"}) {
        SCOPED_TRACE(url + wish);
        expect_tls_or_refusal([&] { return client_for(url + wish, options); });
      }
    }
  }
}

TEST_F(TlsWish, InTheOptions) {
  for (const std::string& url : plain_urls()) {
    for (const latchkey::TlsOptions& tls : std::vector<latchkey::TlsOptions>{
             {.ca_file = "/ca"}, {.cert_file = "/c"}, {.server_name = "db"}, {.verify = false}}) {
      EXPECT_ERROR_SAYING(invalid_argument, "without TLS", client_for(url, {.tls = tls})) << url;
    }
  }
}

TEST_F(TlsWish, ARedlockNodeMayDeclineItInSoManyWords) {
  EXPECT_ERROR_SAYING(invalid_argument, "ssl=false", redlock("", "ssl=true"));
  EXPECT_NO_THROW(redlock("ssl=false", "ssl=true"));
  EXPECT_NO_THROW(static_cast<void>(latchkey::redlock::connect(
      {"rediss://" + a.address(), "rediss://" + b.address(), "unix:///run/redis.sock"})));
}

// These are only parsed.
TEST(AzureHosts, ImplyTlsAsInStackExchangeRedis) {
  for (const char* url :
       {"c.redis.cache.windows.net:6380,password=p", "C.Redis.Cache.Windows.Net.:6380",
        "c.redis.cache.chinacloudapi.cn:6380,password=p", "c.redis.cache.cloudapi.de:6380",
        "c.redis.cache.usgovcloudapi.net:6380,password=p",
        "redis://:p@c.redis.cache.windows.net:6380", "c.westus.redis.azure.net:10000,password=p",
        "c.westus.redis.azure.net:8501,password=p",
        "c.westus.redisenterprise.cache.azure.net:10000,password=p",
        "c.north.redis.chinacloudapi.cn:10000", "c.east.redis.usgovcloudapi.net:10000",
        "c.redis.sovcloud-api.de:10000", "c.redis.sovcloud-api.fr:10000",
        "db:1,c.redis.cache.windows.net:6380,password=p", "db:6380,defaults=azure",
        "db:10000,defaults=AMR"}) {
    EXPECT_TRUE(Config::parse(url, {}).tls.value_or(latchkey::TlsOptions{.verify = false}).verify)
        << url;
  }
  for (const char* url :
       {"c.redis.cache.windows.net:6379,password=p", "db:6380,password=p", "db:10000,password=p",
        "c.westus.redis.azure.net:10000,ssl=False", "redis://c.westus.redis.azure.net:10000",
        "c.redis.cache.windows.net.test:6380,password=p", "db,defaults=azure"}) {
    EXPECT_FALSE(Config::parse(url, {}).tls) << url;
  }
}

}  // namespace
}  // namespace tls_wish_test
