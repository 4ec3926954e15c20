// detach(), adopt() and downgrade().
#include "contract/suite.hpp"

/// Without transfers, all that the test asks is that `call` be refused and the lock stay held.
#define NEEDS_TRANSFERS(call)                           \
  if (!features.transfers) {                            \
    Lock kept{client, "job", {.ttl = kLong}};           \
    EXPECT_ERROR(unsupported, kept.call);               \
    EXPECT_EQ(kept.release(), ReleaseResult::released); \
    return;                                             \
  }

namespace contract {

TEST_P(Contract, AHandoffMovesTheLockPastItsWaitersAndWorksOnce) {
  NEEDS_TRANSFERS(detach());
  const LockOptions fenced{.ttl = kLong, .fencing = true};
  Lock first{client, "a job\n", fenced};
  auto waiter = wait_for("a job\n", "a job\n");
  const std::stop_token lost = first.lost();
  const std::string handoff = first.detach();
  EXPECT_THAT(handoff, testing::MatchesRegex("[a-z0-9.-]+"));
  EXPECT_FALSE(first);
  EXPECT_EQ(first.release(), ReleaseResult::not_held);
  EXPECT_ERROR(invalid_argument, first.detach());
  EXPECT_THAT(events.kinds(), testing::ElementsAre("acquired", "released"));

  Lock second = Lock::adopt(rival, handoff, {.ttl = 1min, .fencing = true, .owner = "step 2"});
  ASSERT_TRUE(second);
  EXPECT_GT(second.fence(), first.fence());
  EXPECT_NE(second.token(), first.token());
  const LockInfo info = latchkey::inspect(client, "a job\n");
  EXPECT_EQ(info.holders.at(0).owner, "step 2");
  EXPECT_LE(info.remaining, 1min);
  EXPECT_EQ(Lock::adopt(client, handoff).release(), ReleaseResult::not_held);

  Lock third = Lock::adopt(client, second.detach(), fenced);
  EXPECT_GT(third.fence(), second.fence());
  EXPECT_EQ(waiter.wait_for(0s), std::future_status::timeout);
  EXPECT_EQ(third.release(), ReleaseResult::released);
  EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
  EXPECT_EQ(Lock::adopt(client, handoff).release(), ReleaseResult::not_held);
  EXPECT_FALSE(lost.stop_requested());
}

TEST_P(Contract, OnlyOneOfTwoAdoptersGetsTheLock) {
  NEEDS_TRANSFERS(detach());
  for (int round = 0; round < 20; ++round) {
    const std::string handoff = Lock{client, "job", {.ttl = kLong}}.detach();
    auto other = std::async(std::launch::async, [&] { return Lock::adopt(rival, handoff); });
    const Lock own = Lock::adopt(client, handoff);
    const Lock theirs = other.get();
    EXPECT_NE(own.held(), theirs.held());
  }
}

TEST_P(Contract, ADetachedLockIsNotRenewedAndItsHandoffEndsWithIt) {
  NEEDS_TRANSFERS(detach());
  Lock lock{client, "job", {.ttl = kBrief, .watchdog = true}};
  const std::string handoff = lock.detach();
  Lock next{rival, "job", {.ttl = kLong}};
  EXPECT_EQ(Lock::adopt(client, handoff).release(), ReleaseResult::not_held);
  EXPECT_EQ(next.release(), ReleaseResult::released);

  // The key is still there, but the hold has ended.
  Lock ended{client, "job", {.ttl = 100s, .watchdog = false, .margin = 99s - kBrief}};
  ASSERT_EVENTUALLY(!ended.held());
  EXPECT_EQ(Lock::adopt(client, ended.detach()).release(), ReleaseResult::not_held);
}

TEST_P(Contract, ABadHandoffIsAnErrorAndUsesNothingUp) {
  NEEDS_TRANSFERS(detach());
  const std::string handoff = Lock{client, "job", {.ttl = kLong}}.detach();
  for (std::size_t at = 0; at < handoff.size(); ++at) {
    std::string changed = handoff;
    changed[at] = changed[at] == '1' ? '2' : '1';
    EXPECT_ERROR_SAYING(invalid_argument, "handoff", Lock::adopt(client, changed)) << at;
    EXPECT_ERROR_SAYING(invalid_argument, "handoff", Lock::adopt(client, handoff.substr(0, at)));
  }
  EXPECT_ERROR_SAYING(invalid_argument, "prefix", Lock::adopt(connect({.prefix = "x:"}), handoff));
  EXPECT_ERROR_SAYING(invalid_argument, "TTL", Lock::adopt(client, handoff, {.ttl = 1ms}));
  EXPECT_EQ(Lock::adopt(client, ' ' + handoff + "\r\n").release(), ReleaseResult::released);
}

TEST_P(Contract, OnlyAnExclusiveLockOnOneNameIsTransferred) {
  EXPECT_ERROR(invalid_argument, Lock{}.detach());
  Lock empty;
  EXPECT_FALSE(empty.downgrade());
  NEEDS_TRANSFERS(detach());
  Lock reader{client, Resource::shared("doc")};
  Lock permit{client, Resource::permit("pool", 2)};
  Lock both{client, Resource::all({"a", "b"})};
  EXPECT_TRUE(reader.downgrade());
  EXPECT_ERROR(unsupported, permit.downgrade());
  EXPECT_ERROR(unsupported, both.downgrade());
  for (Lock* lock : {&reader, &permit, &both}) {
    EXPECT_ERROR(unsupported, lock->detach());
    EXPECT_EQ(lock->release(), ReleaseResult::released);
  }
}

TEST_P(Contract, ADowngradeLetsWaitingReadersInAndNoWriter) {
  NEEDS_TRANSFERS(downgrade());
  const Resource read = Resource::shared("doc");
  Lock lock{client, "doc", {.ttl = kLong}};
  auto early = wait_for("doc", read);
  auto writer = wait_for("doc", "doc");
  auto late = wait_for("doc", read);

  ASSERT_TRUE(lock.downgrade());
  Lock reader = early.get();
  EXPECT_TRUE(reader);
  const LockInfo info = latchkey::inspect(rival, "doc");
  EXPECT_EQ(info.kind, LockInfo::Kind::shared);
  EXPECT_EQ(info.holder_count, 2U);
  EXPECT_GT(info.holders.at(0).remaining, kLong - 1min);
  EXPECT_EQ(info.first_waiters.at(1).kind, LockInfo::Kind::shared);
  EXPECT_TRUE(lock.downgrade());
  EXPECT_TRUE(lock.extend(2 * kLong));
  EXPECT_ERROR(unsupported, lock.detach());

  reader.release();
  EXPECT_EQ(writer.wait_for(50ms), std::future_status::timeout);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_FALSE(lock.downgrade());
  EXPECT_EQ(writer.get().release(), ReleaseResult::released);
  EXPECT_EQ(late.get().release(), ReleaseResult::released);
}

TEST_P(Contract, ADowngradeGivesTheReadersAFenceAboveTheWriters) {
  NEEDS_TRANSFERS(downgrade());
  Lock lock{client, "doc", {.ttl = kLong, .fencing = true}};
  const std::int64_t as_writer = lock.fence();
  ASSERT_TRUE(lock.downgrade());
  const Lock reader{rival, Resource::shared("doc"), {.fencing = true}};
  EXPECT_GT(lock.fence(), as_writer);
  EXPECT_EQ(reader.fence(), lock.fence());
}

TEST_P(Contract, ADowngradeFindsOutThatTheLockIsLost) {
  NEEDS_TRANSFERS(downgrade());
  Lock lock{client, "doc", {.ttl = kLong}};
  lose("doc");
  Lock reader{rival, Resource::shared("doc")};
  EXPECT_FALSE(lock.downgrade());
  EXPECT_TRUE(lock.lost().stop_requested());
  EXPECT_EQ(latchkey::inspect(rival, "doc").holder_count, 1U);
}

}  // namespace contract
