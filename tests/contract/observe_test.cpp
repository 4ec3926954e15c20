// Events and inspect().
#include <stdexcept>

#include "contract/suite.hpp"

namespace contract {

TEST_P(Contract, EveryAttemptAndEveryHoldEndsInOneEvent) {
  const auto began = Clock::now();
  Lock lock{client, "job"};
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(client, "job", 50ms)));
  lock.release();

  ASSERT_THAT(events.kinds(), testing::ElementsAre("acquired", "busy", "released"));
  const auto all = events.all();
  for (const latchkey::Event& event : all) {
    EXPECT_EQ(event.name, "job");
    EXPECT_FALSE(event.warning());
  }
  EXPECT_GE(all[1].waited, 50ms);
  EXPECT_GE(all[2].held, 50ms);
  EXPECT_LE(all[2].held, Clock::now() - began);
}

TEST_P(Contract, ALongHoldRaisesOneWarning) {
  support::EventRecorder log;
  Lock lock{connect({.timeout = kPatience, .on_event = log.sink(), .long_hold = 50ms}), "job\n"};
  ASSERT_EVENTUALLY(!log.of(Kind::long_hold).empty());
  EXPECT_EQ(lock.release(), ReleaseResult::released);

  const auto warnings = log.of(Kind::long_hold);
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_TRUE(warnings[0].warning());
  EXPECT_GE(warnings[0].held, 50ms);
  EXPECT_EQ(warnings[0].name, "job\n");
  EXPECT_THAT(warnings[0].message, testing::HasSubstr("\"job\\x0a\""));
}

TEST_P(Contract, AnEventHandlerMayCallTheLibraryAndThrow) {
  const Client* self = nullptr;
  std::vector<LockInfo::Kind> seen;
  const auto handler = [&](const latchkey::Event& event) {
    seen.push_back(latchkey::inspect(*self, event.name).kind);
    throw std::runtime_error{"dropped"};
  };
  const Client own = connect({.timeout = kPatience, .on_event = handler});
  self = &own;
  EXPECT_EQ(Lock(own, "job").release(), ReleaseResult::released);
  EXPECT_THAT(seen, testing::ElementsAre(LockInfo::Kind::exclusive, LockInfo::Kind::free));
}

TEST_P(Contract, InspectShowsTheHolder) {
  const LockInfo before = latchkey::inspect(rival, "job");
  EXPECT_EQ(before.kind, LockInfo::Kind::free);
  EXPECT_TRUE(before.holders.empty());
  EXPECT_EQ(before.remaining, std::nullopt);

  Lock lock{client, "job", {.ttl = kLong, .owner = "host 1, pid 2"}};
  const LockInfo info = latchkey::inspect(rival, "job");
  EXPECT_EQ(info.kind, LockInfo::Kind::exclusive);
  EXPECT_GT(info.remaining, kLong - 1min);
  EXPECT_LE(info.remaining, kLong + features.lease_step);
  EXPECT_EQ(info.waiters, 0U);
  ASSERT_EQ(info.holders.size(), 1U);
  EXPECT_NE(info.holders[0].token, "");
  EXPECT_EQ(info.holders[0].token == lock.token(), features.keeps_tokens);
  EXPECT_EQ(info.holders[0].owner, "host 1, pid 2");
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

}  // namespace contract
