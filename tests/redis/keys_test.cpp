#include "redis/keys.hpp"

#include <set>
#include <string>

#include <latchkey/client.hpp>
#include <latchkey/detail/access.hpp>

#include "support/outcomes.hpp"

namespace {

using latchkey::detail::redis::side_key;
using latchkey::detail::redis::Slot;
using latchkey::detail::redis::slot_count;
using latchkey::detail::redis::slot_of;

std::string key_for(const std::string& prefix, const std::string& name) {
  const latchkey::Client client{"127.0.0.1:1", {.prefix = prefix}};
  return latchkey::detail::Access::request(client, name, {}, {}).keys.front();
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

TEST(SideKeys, CannotBeNamedOrBrokenByAUser) {
  for (const char* prefix : {"app{", "{}", "a{}{b}", "}{", "latchkey:{0}"}) {
    EXPECT_ERROR_SAYING(invalid_argument, "prefix", latchkey::Client("db", {.prefix = prefix}));
  }
  EXPECT_ERROR(invalid_argument, key_for("latch", "key:{0}:fence"));
  EXPECT_EQ(key_for("latchkey:", "job"), "latchkey:job");
}

}  // namespace
