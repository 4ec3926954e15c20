// Seeded properties of URLs and of the durations in them.

#include <array>
#include <random>
#include <string>
#include <vector>

#include "redis/url/config.hpp"
#include "support/outcomes.hpp"

namespace url_properties_test {
namespace {

using namespace std::chrono_literals;
using latchkey::detail::redis::Config;

class UrlProperty : public testing::Test {
 protected:
  static constexpr int kRounds = 2000;

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  std::string pick(const std::vector<std::string>& choices) {
    return choices[random_() % choices.size()];
  }

  std::string bytes() {
    std::string text;
    for (int count = 1 + below(12); count > 0; --count) {
      text += below(2) == 0 ? pick({":", "/", "?", "#", "@", "%", "&", ";", ",", "=", " ", "+"})
                            : std::string(1, static_cast<char>(1 + below(255)));
    }
    return text;
  }

  /// Pieces of every form of URL, in any order.
  std::string noise() {
    std::string text;
    for (int count = below(5); count > 0; --count) {
      text += pick({":",          "/",  "?", "#",    "@",     "%",         "%41",
                    "&",          ";",  ",", "=",    " ",     "[",         "]",
                    "://",        "db", "1", "db=1", "user=", "password=", "client_name=",
                    "sentinel://"});
    }
    return text;
  }

  std::string in_any_case(std::string text) {
    for (char& c : text) {
      if (c >= 'a' && c <= 'z' && below(2) == 0) c = static_cast<char>(c - 'a' + 'A');
    }
    return text;
  }

  std::string escaped(const std::string& text) {
    constexpr std::string_view hex = "0123456789abcdef";
    std::string out;
    for (const char c : text) {
      const unsigned byte = static_cast<unsigned char>(c);
      out += in_any_case({'%', hex[byte / 16], hex[byte % 16]});
    }
    return out;
  }

  /// What a user would be shown: the address, or the error.
  static std::string shown_for(const std::string& url) {
    std::string address;
    const auto error = support::error_from([&] { address = Config::parse(url, {}).address(); });
    if (!error) return address;
    EXPECT_EQ(error->code(), latchkey::Errc::invalid_argument);
    return error->what();
  }

 private:
  std::mt19937 random_{1};  // NOLINT(*-generator-seed): the tests are to be repeatable.
};

TEST_F(UrlProperty, EverySpellingGivesBackItsParts) {
  for (int round = 0; round < kRounds; ++round) {
    const std::string user = bytes();
    const std::string password = bytes();
    const std::string address = pick({"db", "db-1.test", "10.0.0.1", "[2001:db8::a]"}) + ':' +
                                std::to_string(1 + below(65535));
    const int database = below(100);
    const bool secure = below(2) == 0;

    std::string query;
    const auto as_parameter = [&](const std::string& name, const std::string& value) {
      if (below(2) == 0) return false;
      query += in_any_case(name) + '=' + value + '&';
      return true;
    };
    std::string url = pick({"", " ", "\t"});
    url += in_any_case(secure && !as_parameter("ssl", "True") ? "rediss://" : "redis://");
    if (!as_parameter("username", escaped(user))) url += escaped(user);
    url += ':';
    if (!as_parameter("password", escaped(password))) url += escaped(password);
    url += '@' + in_any_case(address) + '/';
    if (!as_parameter("db", std::to_string(database))) url += std::to_string(database);
    url += '?' + query + pick({"", "\n", "\r\n"});

    SCOPED_TRACE(url);
    const Config config = Config::parse(url, {});
    ASSERT_EQ(config.address(), address);
    ASSERT_EQ(config.database, database);
    ASSERT_EQ(config.tls.has_value(), secure);
    ASSERT_EQ(config.credentials.value().username, user);
    ASSERT_EQ(config.credentials.value().password, password);
  }
}

TEST_F(UrlProperty, WhatIsShownDoesNotDependOnAnUnescapedPassword) {
  const std::array<std::pair<std::string, std::string>, 4> places{
      {{"redis://app:", "@db"},
       {"redis+sentinel://:", "@db/m"},
       {"redis://db?password=", ""},
       {"db:1,password=", ",ssl=true"}}};
  for (int round = 0; round < kRounds; ++round) {
    const auto& [before, after] = places[static_cast<std::size_t>(round) % places.size()];
    const std::string middle = noise();
    const auto with = [&, &before = before, &after = after](const std::string& word) {
      return std::string{before}.append(word).append(middle).append(word).append(after);
    };
    ASSERT_EQ(shown_for(with("swordfish")), shown_for(with("tigerlily"))) << with("swordfish");
  }
}

TEST_F(UrlProperty, NothingBeforeAWishForTlsHidesIt) {
  int accepted = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::string url = pick({"redis://db?", "db,name=", "redis://db?password=", "db,password="});
    url += noise();
    url += pick({"&", ",", ";", "?"});
    url += in_any_case(pick({"ssl=true", "tls=1", "verifyPeer=FULL"}));
    support::error_from([&] {
      EXPECT_TRUE(Config::parse(url, {}).tls) << url;
      ++accepted;
    });
  }
  EXPECT_GT(accepted, 50);
}

TEST_F(UrlProperty, ADurationIsTheSumOfItsParts) {
  const std::array<std::pair<const char*, std::chrono::milliseconds>, 5> units{
      {{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}}};
  for (int round = 0; round < kRounds; ++round) {
    std::string text;
    std::chrono::milliseconds sum{};
    for (const auto& [name, unit] : units) {
      if (below(2) == 0 && (unit != 1ms || !text.empty())) continue;
      const int whole = 1 + below(300);
      const int thousandths = unit == 1ms ? 0 : below(2) * below(1000);
      text += std::to_string(whole);
      if (thousandths != 0) text += '.' + std::to_string(1000 + thousandths).substr(1);
      text += in_any_case(name);
      sum += whole * unit + thousandths * unit / 1000;
    }
    SCOPED_TRACE(text);
    ASSERT_EQ(Config::parse("db?timeout=" + text, {}).timeout.value().count(), sum.count());
    ASSERT_EQ(Config::parse("db?restart_grace=" + text, {}).restart_grace.value().count(),
              sum.count());
    ASSERT_FALSE(Config::parse("db?timeout=-" + text, {}).timeout);
    EXPECT_ERROR(invalid_argument, Config::parse("db?restart_grace=-" + text, {}));
  }
}

TEST_F(UrlProperty, ADurationIsInRangeOrRefused) {
  int accepted = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::string url = pick({"db?socket_timeout=", "db?restart_grace="});
    for (int count = 1 + below(4); count > 0; --count) {
      url += pick({"0", "1", "365", "99999999999999999999", ".", "-", "e9", "d", "s", "ns", "nan"});
    }
    const auto error = support::error_from([&] {
      const Config config = Config::parse(url, {});
      ++accepted;
      EXPECT_TRUE(config.timeout.value_or(1ms) >= 1ms && config.timeout <= 365 * 24h) << url;
      EXPECT_TRUE(config.restart_grace.value_or(0s) >= 0s && config.restart_grace <= 365 * 24h)
          << url;
    });
    if (error) {
      EXPECT_THAT(error->what(), testing::HasSubstr("is not a time")) << url;
    }
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace url_properties_test
