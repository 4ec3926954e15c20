#include <string>
#include <utility>
#include <vector>

#include <latchkey/client.hpp>

#include "redis/url/config.hpp"
#include "support/outcomes.hpp"

namespace {

using latchkey::detail::redis::Config;
using UrlTable = std::vector<std::pair<std::string, std::string>>;

/// What a URL means, as "[user|password] address db".
std::string meaning_of(const std::string& url) {
  const Config config = Config::parse(url, {});
  const auto& login = config.credentials;
  return (login ? '[' + login->username + '|' + login->password + "] " : "") + config.address() +
         ' ' + std::to_string(config.database) + (config.tls ? " tls" : "");
}

void expect_meanings(const UrlTable& table) {
  for (const auto& [url, meaning] : table) EXPECT_EQ(meaning_of(url), meaning) << url;
}

TEST(Url, TheCleanForms) {
  expect_meanings({
      {"redis://db", "db:6379 0"},
      {"redis://db.example-1.test:7000/15", "db.example-1.test:7000 15"},
      {"redis://10.0.0.1:65535?db=2", "10.0.0.1:65535 2"},
      {"redis://db/2?db=2", "db:6379 2"},
      {"redis://:pw@db", "[|pw] db:6379 0"},
      {"redis://app:pw@db:1/3", "[app|pw] db:1 3"},
      {"redis://app:@db", "[app|] db:6379 0"},
      {"redis://[::1]", "[::1]:6379 0"},
      {"redis://:pw@[2001:db8::1]:7000/1", "[|pw] [2001:db8::1]:7000 1"},
      {"redis://[fe80::1%25eth0]", "[fe80::1%eth0]:6379 0"},
      {"redis://a:1,b,[::1]:3", "a:1,b:6379,[::1]:3 0"},
      {"rediss://db", "db:6379 0 tls"},
      {"unix:///run/redis.sock", "/run/redis.sock 0"},
      {"unix://app:pw@/run/redis.sock?db=4", "[app|pw] /run/redis.sock 4"},
      {"unix:///run/redis@6.sock", "/run/redis@6.sock 0"},
      {"unix:///my%20dir/Redis.sock", "/my dir/Redis.sock 0"},
      {"redis+sentinel://:pw@a,b:1/Main/2", "[|pw] a:26379,b:1/Main 2"},
      {"rediss+sentinel://a/main", "a:26379/main 0 tls"},
  });
}

TEST(Url, AsPeopleTypeIt) {
  for (const char* url :
       {"db", "db:6379", "DB:6379/", "db:6379/0", "REDIS://db", "Redis://DB:6379", "redis://db/",
        "redis://db:6379/0/", "redis://db//", "  redis://db\n", "\tdb:6379\r\n", "redis://db?",
        "redis://db/?DB=0&", "redis://@db", "redis://:@db", "redis://db:06379", "db, db:6379"}) {
    EXPECT_EQ(meaning_of(url), "db:6379 0") << url;
  }
  expect_meanings({
      {"redis:6379", "redis:6379 0"},
      {"unix:6379", "unix:6379 0"},
      {"my_redis_1", "my_redis_1:6379 0"},
      {"[::1]:7000", "[::1]:7000 0"},
      {"app:pw@db:1", "[app|pw] db:1 0"},
      {"unix:/run/redis.sock", "/run/redis.sock 0"},
      {" UNIX:///run/redis.sock/ ", "/run/redis.sock 0"},
  });
}

TEST(Url, APasswordIsDecodedOnceAndOtherwiseLeftAlone) {
  using namespace std::string_literals;
  expect_meanings({
      {"redis://a%3Ab:p%40%2f%3F%23@db", "[a:b|p@/?#] db:6379 0"},
      {"redis://:%2541@db", "[|%41] db:6379 0"},
      {"redis://App:P+w: =&,@x@db", "[App|P+w: =&,@x] db:6379 0"},
      {"redis://:%00%ff@db", "[|\0\xff] db:6379 0"s},
  });
}

TEST(Url, ParametersReachTheirSettings) {
  const Config config = Config::parse(
      "rediss+sentinel://a/main?ssl_ca_certs=%2Fca.pem&ssl_certfile=/c&ssl_keyfile=/k"
      "&ssl_cert_reqs=NONE&sentinel_username=u&sentinel_password=p%26",
      {.tls = {.server_name = "name"}});
  EXPECT_EQ(config.tls, (latchkey::TlsOptions{"/ca.pem", "/c", "/k", "name", false}));
  ASSERT_TRUE(config.sentinel_credentials);
  EXPECT_EQ(config.sentinel_credentials->username, "u");
  EXPECT_EQ(config.sentinel_credentials->password, "p&");
}

TEST(Url, EachErrorNamesItsPartAndNeverThePassword) {
  const UrlTable table{
      {"", "empty"},
      {" \n", "empty"},
      {"redis://:s3cret@" + std::string(8192, 'h'), "8 KiB"},
      {"http://:s3cret@db", "scheme \"http\""},
      {"://:s3cret@db", "scheme"},
      {"redis:/db:6379", "followed by ://"},
      {"\"redis://:s3cret@db\"", "quotes"},
      {"redis://a:7000,redis://b:7000", "after one scheme"},
      {"redis://:s3cret@a redis://:s3cret@b", "after one scheme"},
      {"etcd://:s3cret@db", "etcd::connect"},
      {"s3cret://db", "scheme is unknown"},
      {"\xEF\xBB\xBFredis://:s3cret@db", "byte order mark"},
      {"redis://", "host is missing"},
      {"redis://:s3cret@", "host is missing"},
      {"redis://:s3cret@:6379", "host is missing"},
      {"redis://:s3cret", "host is missing"},
      {"redis://a,,b", "host is missing"},
      {"6379", "localhost:"},
      {"redis://6379/0", "localhost:"},
      {":6379", "write localhost"},
      {"http://db:2379", "write etcd://"},
      {"https://db:2379", "write etcds://"},
      {"http://a:2379,http://b:2379", "etcd://host1,host2"},
      {"redis://:s3cret@my db", "host"},
      {"redis://db\x1b[2J", "host"},
      {"redis://::1", "brackets"},
      {"redis://app:s3cret:db:6379", "colons"},
      {"redis://[::1", "]"},
      {"redis://[s3cret]", "IPv6"},
      {"redis://[::1]6379", "port"},
      {"redis://app:s3cret", "port"},
      {"redis://db:", "port"},
      {"redis://db:0", "port"},
      {"redis://db:65536", "port"},
      {"redis://db:-1", "port"},
      {"redis://db:99999999999999999999", "port"},
      {"redis://db/s3cret", "database"},
      {"redis://db/-1", "database"},
      {"redis://db/2147483648", "database"},
      {"redis://db/0/s3cret", "path"},
      {"redis://db/1?db=2", "different databases"},
      {"redis://s3cret@db", "user or a password"},
      {"redis://:s3cret/s3cret@db", "%2F"},
      {"redis://:s3cret?s3cret=1@db", "%3F"},
      {"redis://:s3cret#s3cret@db", "%23"},
      {"redis://:s3cret%@db", "the password has a stray %"},
      {"redis://:s3cret%4@db", "the password has a stray %"},
      {"redis://a%zz:s3cret@db", "the user has a stray %"},
      {"redis://db#s3cret", "fragment"},
      {"redis://db?pasword=s3cret", "\"pasword\" is unknown"},
      {"redis+sentinel://a/main?sentinel_password:s3cret=s3cret", "parameter number 1 is unknown"},
      {"redis+sentinel://a/main?sentinel_password:s3cret=%", "parameter number 1 has a stray %"},
      {"redis+sentinel://a/main;sentinel_password:s3cret", "start with ?"},
      {"redis://db?sentinel_password=s3cret", "\"sentinel_password\" is unknown"},
      {"redis://db?s3cret", "no value"},
      {"redis://db?db=1&DB=1", "\"db\" is given twice"},
      {"redis://:s3cret@db?ssl_ca_certs=/ca", "without TLS"},
      {"rediss://db?ssl_cert_reqs=maybe", "ssl_cert_reqs"},
      {"rediss://db?ssl_keyfile=/k", "certificate"},
      {"unix://", "absolute"},
      {"unix://run/redis.sock", "absolute"},
      {"unix://:s3cret/s3cret@/redis.sock", "path"},
      {"unix:///a%00b", "NUL"},
      {"unix:///" + std::string(107, 'p'), "107 bytes"},
      {"redis+sentinel://:s3cret@a", "service"},
      {"redis+sentinel://a/main&sentinel_password=s3cret", "start with ?"},
      {"redis+sentinel://a/main?sentinel_password=s3cret&s3cret", "%26"},
  };
  for (const auto& row : table) {
    const auto parse = [&row] { const latchkey::Client client{row.first}; };
    EXPECT_ERROR_SAYING(invalid_argument, row.second, parse()) << row.first;
    if (const auto error = support::error_from(parse)) {
      EXPECT_THAT(error->what(), testing::Not(testing::ContainsRegex("s3cret|[[:cntrl:]]")));
    }
  }
}

}  // namespace
