// URLs that were written for other Redis clients.

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <latchkey/lock.hpp>

#include "redis/url/config.hpp"
#include "support/outcomes.hpp"
#include "support/redis_server.hpp"

namespace other_clients_test {
namespace {

using namespace std::chrono_literals;
using latchkey::detail::redis::Config;
using Pairs = std::vector<std::pair<std::string, std::string>>;

/// Everything that a URL decides.
std::string settings_of(const std::string& url) {
  const Config config = Config::parse(url, {});
  std::string text = config.address() + " db " + std::to_string(config.database);
  for (const auto& login : {config.credentials, config.sentinel_credentials}) {
    text += login ? " login " + login->username + '|' + login->password : " no login";
  }
  if (const auto& tls = config.tls) {
    text += " tls " + tls->ca_file + '|' + tls->server_name + (tls->verify ? "" : " unverified");
  }
  return text + " timeout " + std::to_string(config.timeout.value_or(2s).count());
}

/// Each pair is another client's spelling, and latchkey's own.
void expect_same(const Pairs& pairs) {
  for (const auto& [theirs, ours] : pairs)
    EXPECT_EQ(settings_of(theirs), settings_of(ours)) << theirs;
}

TEST(OtherClients, RedisPyAndCelery) {
  expect_same({
      {"valkey://h", "redis://h"},
      {"valkeys://h", "rediss://h"},
      {"redis://h?username=u&password=p%26;q&db=3", "redis://u:p&;q@h/3"},
      {"unix:///r.sock?db=1&password=p", "unix://:p@/r.sock?db=1"},
      {"redis://h?health_check_interval=30&retry_on_timeout=True&protocol=3", "redis://h"},
      {"rediss://h?ssl_cert_reqs=CERT_REQUIRED", "rediss://h"},
      {"rediss://h?ssl_cert_reqs=CERT_NONE&ssl_check_hostname=False",
       "rediss://h?ssl_cert_reqs=none"},
      {"redis://h?ssl=true&ssl_ca_certs=/ca", "rediss://h?ssl_ca_certs=/ca"},
      {"redis+socket:///r.sock?virtual_host=2", "unix:///r.sock?db=2"},
      {"socket://:p@/r@1.sock", "unix://:p@/r@1.sock"},
      {"sentinel://:p@a:1/2;sentinel://:p@b/2;SENTINEL://c?master_name=m",
       "redis+sentinel://:p@a:1,b,c/m/2"},
      {"sentinel://a?master_name=m;sentinel://b?master_name=m;", "redis+sentinel://a,b/m"},
  });
}

TEST(OtherClients, GoRedis) {
  expect_same({
      {"redis://u:p@a:1?addr=b:2&addr=c:3&max_redirects=8&read_only=true",
       "redis://u:p@a:1,b:2,c:3"},
      {"rediss://h?skip_verify=true&pool_size=10", "rediss://h?ssl_cert_reqs=none"},
      {"redis://su:sp@a:1/2?master_name=m&addr=b:2&username=u&password=p",
       "redis+sentinel://u:p@a:1,b:2/m/2?sentinel_username=su&sentinel_password=sp"},
  });
}

TEST(OtherClients, Lettuce) {
  expect_same({
      {"redis-sentinel://:p@a,b:1/3?sentinelMasterId=Main", "redis+sentinel://:p@a,b:1/Main/3"},
      {"rediss-sentinel://a/0#Main", "rediss+sentinel://a/Main"},
      {"redis-socket:///r.sock?database=2;clientName=app", "unix:///r.sock?db=2"},
      {"redis+ssl://h?verifyPeer=NONE", "rediss://h?ssl_cert_reqs=none"},
      {"redis+tls://h", "rediss://h"},
  });
}

TEST(OtherClients, IoredisAndRedisPlusPlus) {
  expect_same({
      {"/run/r@1.sock?db=2", "unix:///run/r@1.sock?db=2"},
      {"//:p@h:1/2", "redis://:p@h:1/2"},
      {"redis://h?family=0&maxRetriesPerRequest=3&tls=true", "rediss://h"},
      {"tcp://h/2?user=u&password=p&keep_alive=true&resp=3", "redis://u:p@h/2"},
      {"unix:///r.sock/2", "unix:///r.sock?db=2"},
  });
}

TEST(OtherClients, AzuresConnectionString) {
  expect_same({
      {"h:6380,password=p,ssl=True,abortConnect=False", "rediss://:p@h:6380"},
      {"h, ssl=true, password=a/b+%41@?#://=, sslProtocols=Tls12|Tls13,",
       "rediss://:a%2Fb+%2541%40%3F%23:%2F%2F=@h:6380"},
      {"h:1,name=app,password=p@ss", "redis://:p%40ss@h:1"},
      {"a:1,b:2,user=u,password=p,defaultDatabase=0", "redis://u:p@a:1,b:2"},
      {"h,ssl=true,sslHost=name", "rediss://h:6380?ssl_server_name=name"},
      {"a,b,serviceName=m,password=p", "redis+sentinel://:p@a,b/m?sentinel_password=p"},
      {"a,serviceName=m,password=p,sentinelPassword=q",
       "redis+sentinel://:p@a/m?sentinel_password=q"},
      {"a,serviceName=m,password=p,sentinelPassword=", "redis+sentinel://:p@a/m"},
  });
}

TEST(OtherClients, NothingElseTurnsVerificationOff) {
  for (const char* query : {"ssl_cert_reqs=optional", "ssl_check_hostname=false", "verifyPeer=CA",
                            "verifyPeer=FULL", "skip_verify=false", "ssl_validate_ocsp=false"}) {
    EXPECT_TRUE(Config::parse(std::string{"rediss://h?"} + query, {}).tls->verify) << query;
  }
}

TEST(OtherClients, Timeouts) {
  const std::vector<std::pair<std::string, std::chrono::milliseconds>> table{
      {"socket_timeout=20", 20s},
      {"socket_timeout=0.25", 250ms},
      {"socket_timeout=100ms", 100ms},
      {"timeout=5s", 5s},
      {"timeout=5000", 5s},
      {"timeout=20", 2s},
      {"timeout=1ns", 1ms},
      {"read_timeout=1m30s&write_timeout=3", 90s},
      {"read_timeout=-1", 2s},
      {"socket_timeout=0", 2s},
      {"commandTimeout=500", 500ms},
      {"connectTimeout=10000", 10s},
      {"connect_timeout=100ms", 2s},
      {"socket_timeout=0.5&socket_connect_timeout=1", 1s}};
  for (const auto& [query, timeout] : table) {
    EXPECT_EQ(Config::parse("redis://h?" + query, {}).timeout.value_or(2s).count(), timeout.count())
        << query;
  }
  EXPECT_EQ(Config::parse("h,syncTimeout=7000", {}).timeout, 7s);
  EXPECT_EQ(Config::parse("redis://h?timeout=5s", {.timeout = 1s}).timeout, 1s);
}

TEST(OtherClients, ReleasedUrlsThatLookLikeTheirsKeepTheirMeaning) {
  expect_same({
      {"app:p,x=y@h", "redis://app:p%2Cx%3Dy@h"},
      {"a,b?db=1", "redis://a,b/1"},
      {"redis+sentinel://a/main?sentinel_password=p;db=1",
       "redis+sentinel://a/main?sentinel_password=p%3Bdb%3D1"},
  });
  EXPECT_EQ(Config::parse("redis+sentinel://a/5", {}).service, "5");
  EXPECT_EQ(Config::parse("unix:///run/redis/6379", {}).address(), "/run/redis/6379");
  const support::TempDir dir;
  std::filesystem::create_directory(dir.file("all.sock"));
  EXPECT_EQ(Config::parse("unix://" + dir.file("all.sock/2"), {}).address(),
            dir.file("all.sock/2"));
}

TEST(OtherClients, WhatCannotBeHonouredIsNamedWithoutTheSecret) {
  const Pairs table{
      {"redis://h?socket_timeot=5", "\"socket_timeot\" is unknown"},
      {"redis://h?pool=5", "\"pool\" is unknown"},
      {"redis://h?pool_size pool_timeout=5", "is unknown"},
      {"redis://h?password=x&secret=y", "%26"},
      {"redis://h?passwordsecret=", "parameter number 1"},
      {"redis://:secret@h?password=other", "disagree"},
      {"redis://h?db=1&database=2", "disagree"},
      {"redis://h?socket_timeout=secret", "socket_timeout is not a time"},
      {"redis://h?timeout=inf", "not a time"},
      {"redis://h?timeout=400d", "365 days"},
      {"redis://h?keyPrefix=app:", "--prefix"},
      {"redis://a;redis://b", ":// twice"},
      {"rediss://h?ssl=false", "ssl is false"},
      {"rediss://h?skip_verify=secret", "true or false"},
      {"rediss://h?skip_verify=1&verifyPeer=FULL", "disagree"},
      {"rediss://h?ssl_password=secret", "encrypted"},
      {"rediss://h?ssl_validate_ocsp=true", "revocation"},
      {"unix:///r.sock?ssl=true", "no TLS"},
      {"sentinel://:secret@a/0;sentinel://:secret@b/0", "?master_name="},
      {"sentinel://a/0;sentinel://b/1?master_name=m", "differ"},
      {"sentinel://:secret@a;sentinel://:other@b?master_name=m", "differ"},
      {"redis-sentinel://a?password=x#secret", "%23"},
      {"redis+sentinel://a/one?master_name=two", "different services"},
      {"h,password=x,secret", "a comma"},
      {"h,password=x,secret=y", "parameter number 2"},
      {"h,password:secret=", "parameter number 1"},
      {"h,password:secret", "port"},
      {"h,bogus=1", "\"bogus\" is unknown"},
  };
  for (const auto& row : table) {
    const auto parse = [&row] { Config::parse(row.first, {}); };
    EXPECT_ERROR_SAYING(invalid_argument, row.second, parse()) << row.first;
    if (const auto error = support::error_from(parse)) {
      EXPECT_THAT(error->what(), testing::Not(testing::HasSubstr("secret"))) << row.first;
    }
  }
}

TEST(OtherClients, AllSpellingsShareOneLockAndTheTimeoutApplies) {
  support::RedisServer redis{{.password = "pw"}};
  const latchkey::Lock held{latchkey::Client{"redis://:pw@" + redis.address() + "/2"}, "job"};
  for (const std::string& url : {"tcp://" + redis.address() + "/2?password=pw",
                                 redis.address() + ",password=pw,defaultDatabase=2",
                                 "unix://:pw@" + redis.unix_socket() + "/2"}) {
    EXPECT_FALSE(support::granted(latchkey::Lock::try_acquire(latchkey::Client{url}, "job")))
        << url;
  }
  redis.freeze();
  const auto error =
      support::error_from([&] { latchkey::Client{redis.url() + "?socket_timeout=0.1"}.ping(); });
  EXPECT_THAT(error.value().what(), testing::ContainsRegex("within (90|100) ms"));
  redis.thaw();
}

}  // namespace
}  // namespace other_clients_test
