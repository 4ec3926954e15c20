// A lock's age key goes with its hold, however that ends.

#include "redis/load/fixture.hpp"

namespace waiting {
namespace {

class AgeKey : public OnRedis {
 protected:
  /// A handoff for a lock that has an age key, and its token.
  std::pair<std::string, std::string> detach_aged(const Client& client) const {
    Lock lock{client, "job", lasting};
    EXPECT_TRUE(lock.extend(2h));
    EXPECT_THAT(server.keys("*:age:*"), testing::SizeIs(1));
    std::string token{lock.token()};
    return {lock.detach(), std::move(token)};
  }
};

TEST_F(AgeKey, GoesWhenTheLockIsAdopted) {
  Lock adopted = Lock::adopt(connect(), detach_aged(redis).first);
  EXPECT_EQ(adopted.release(), latchkey::ReleaseResult::released);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(AgeKey, GoesWhenTheLockIsBroken) {
  for (const bool keep_out : {false, true}) {
    const std::string token = detach_aged(redis).second;
    EXPECT_TRUE(latchkey::break_lock(connect(), "job", token, {.keep_out = keep_out}));
    EXPECT_THAT(server.keys(), testing::SizeIs(keep_out ? 1 : 0));
  }
}

TEST_F(AgeKey, GoesWhenTheLockIsBrokenByItsWholeKey) {
  const Client prefixed{server.url(), {.prefix = "app:", .timeout = 20s}};
  const std::string token = detach_aged(prefixed).second;
  EXPECT_TRUE(latchkey::break_lock(redis, "app:job", token, {.keep_out = false}));
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(AgeKey, OfALaterHolderOutlivesASpentHandoff) {
  const std::string handoff = detach_aged(redis).first;
  Lock adopted = Lock::adopt(redis, handoff, lasting);
  EXPECT_TRUE(adopted.extend(2h));
  const Lock second = Lock::adopt(redis, handoff);
  EXPECT_TRUE(second.empty());
  EXPECT_TRUE(latchkey::inspect(redis, "job").held.has_value());
}

}  // namespace
}  // namespace waiting
