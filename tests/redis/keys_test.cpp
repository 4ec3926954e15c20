#include "redis/wire/keys.hpp"

#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include <latchkey/client.hpp>
#include <latchkey/detail/client/access.hpp>

#include "support/outcomes.hpp"

namespace {

using latchkey::detail::redis::side_key;
using latchkey::detail::redis::Slot;
using latchkey::detail::redis::slot_count;
using latchkey::detail::redis::slot_of;

std::string key_for(const std::string& prefix, const std::string& name) {
  const latchkey::Client client{"127.0.0.1:1", {.prefix = prefix}};
  return latchkey::detail::Access::arguments(client, name, {}, {}).keys.front();
}

// The numbers are those of redis-py's key_slot.
TEST(Slots, MatchRedisCluster) {
  EXPECT_EQ(slot_of("123456789"), 12739);
  EXPECT_EQ(slot_of(""), 0);
  EXPECT_EQ(slot_of("job"), 2906);
  EXPECT_EQ(slot_of("a{job}b{c}"), 2906);
  EXPECT_EQ(slot_of("a{}b"), 13694);
  EXPECT_EQ(slot_of("{}{job}"), 12729);
  EXPECT_EQ(slot_of("a{b"), 13340);
  EXPECT_EQ(slot_of("a}b{job}"), 2906);
  EXPECT_EQ(slot_of("{{job}}"), 5936);
  EXPECT_EQ(slot_of("\xff\x80"), 4727);
}

TEST(SideKeys, AreTaggedWithTheSmallestNumberInTheSlot) {
  std::set<Slot> seen;
  for (int number = 0; seen.size() < slot_count; ++number) {
    const std::string tag = std::to_string(number);
    if (!seen.insert(slot_of(tag)).second) continue;
    ASSERT_EQ(side_key("", slot_of(tag), "fence"), "latchkey:{" + tag + "}:fence");
  }
}

TEST(SideKeys, ShareTheLocksSlotAndNeverCollide) {
  std::set<std::string> all;
  for (const std::string prefix : {"", "app:", "}", "{app}:", "a}{b}"}) {
    for (const char* name : {"job", "{job}", "a{b", "a}b", "a{}b", "{}{x}", "a{t}b", "\xff"}) {
      const std::string key = prefix + name;
      const std::string side = side_key(prefix, slot_of(key), "queue", key);
      EXPECT_EQ(slot_of(side), slot_of(key)) << side;
      EXPECT_THAT(side, testing::AllOf(testing::StartsWith(prefix + "latchkey:{"),
                                       testing::EndsWith("}:queue:" + key)));
      EXPECT_TRUE(all.insert(side).second) << side;
    }
  }
}

TEST(SideKeys, HoldForRandomNames) {
  using namespace std::string_literals;
  const std::vector<std::string> parts{
      "{", "}", "{}", "{0}", ":", "latchkey:", "queue:", "a", " ", "\r\n", "*", "\xff", "\0"s, "é"};
  std::mt19937 random{1};  // NOLINT(*-generator-seed): the test is to be repeatable.
  const auto text = [&](unsigned least, unsigned most) {
    std::string out;
    for (auto count = least + random() % (most - least + 1); count > 0; --count) {
      out += parts[random() % parts.size()];
    }
    return out;
  };
  int accepted = 0;
  for (int round = 0; round < 60; ++round) {
    const std::string prefix = text(0, 3);
    std::optional<latchkey::Client> client;
    if (support::error_from(
            [&] { client.emplace("db", latchkey::ClientOptions{.prefix = prefix}); })) {
      EXPECT_THAT(prefix, testing::HasSubstr("{"));
      continue;
    }
    const auto key_of = [&client](const std::string& name) {
      return latchkey::detail::Access::arguments(*client, name, {}, {}).keys.front();
    };
    std::map<std::string, std::string> owners;
    for (int each = 0; each < 50; ++each) {
      const std::string name = text(1, 6);
      const std::string key = prefix + name;
      SCOPED_TRACE(testing::PrintToString(key));
      if (key.find("latchkey:{") != std::string::npos) {
        EXPECT_ERROR(invalid_argument, key_of(name));
        continue;
      }
      ++accepted;
      ASSERT_EQ(key_of(name), key);
      const std::string side = side_key(prefix, slot_of(key), "queue", key);
      ASSERT_EQ(slot_of(side), slot_of(key));
      ASSERT_EQ(owners.try_emplace(side, key).first->second, key);
      ASSERT_TRUE(side.starts_with(prefix));
      EXPECT_ERROR(invalid_argument, key_of(side.substr(prefix.size())));
    }
  }
  EXPECT_GT(accepted, 1000);
}

TEST(SideKeys, CannotBeNamedOrBrokenByAUser) {
  for (const char* prefix : {"app{", "{}", "a{}{b}", "}{", "latchkey:{0}"}) {
    EXPECT_ERROR_SAYING(invalid_argument, "prefix", latchkey::Client("db", {.prefix = prefix}));
  }
  EXPECT_ERROR(invalid_argument, key_for("latch", "key:{0}:fence"));
  EXPECT_EQ(key_for("latchkey:", "job"), "latchkey:job");
}

}  // namespace
