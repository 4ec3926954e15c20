// How long a hold lasts, and how its holder hears of the end.
#include <atomic>
#include <thread>

#include "contract/suite.hpp"

namespace contract {

TEST_P(Contract, ValidityIsTheTtlLessDrift) {
  const auto began = Clock::now();
  const Lock lock{client, "job", {.ttl = 100s}};
  const auto remaining = lock.remaining();
  EXPECT_LE(remaining, 100s - 1s - 2ms);
  EXPECT_GE(remaining, 100s - 1s - 3ms - (Clock::now() - began));
}

TEST_P(Contract, ALeaseEndsForItsHolderBeforeARivalGetsIn) {
  Lock lock{client, "job", {.ttl = kBrief, .watchdog = false}};
  const std::stop_token lost = lock.lost();
  Lock next{rival, "job"};
  EXPECT_FALSE(lock);
  EXPECT_EQ(lock.remaining(), 0ms);
  EXPECT_EVENTUALLY(lost.stop_requested());
  EXPECT_TRUE(lock.lost().stop_requested());

  EXPECT_FALSE(lock.extend(kLong));
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_EQ(next.release(), ReleaseResult::released);
  EXPECT_EVENTUALLY(events.kinds() == std::vector<std::string>{"acquired", "lost"});
}

TEST_P(Contract, ExtendLengthensALeaseAndNeverShortensIt) {
  Lock lock{client, "job", {.ttl = 20s}};
  ASSERT_TRUE(lock.extend(kLong));
  ASSERT_TRUE(lock.extend(10ms));
  EXPECT_GT(lock.remaining(), kLong - 1min);
  EXPECT_GT(latchkey::inspect(rival, "job").remaining, kLong - 1min);
  EXPECT_ERROR(invalid_argument, lock.extend(0ms));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_TRUE(is_free("job"));
}

TEST_P(Contract, ExtendFindsOutThatTheLockIsLost) {
  Lock lock{client, "job"};
  const std::stop_token lost = lock.lost();
  lose("job");
  EXPECT_FALSE(lock.extend(kLong));
  EXPECT_FALSE(lock);
  EXPECT_EVENTUALLY(lost.stop_requested());
  EXPECT_TRUE(is_free("job"));
}

TEST_P(Contract, AnUnansweredExtendThrowsAndClaimsNothing) {
  Lock lock{connect({.timeout = kHasty}), "job", {.ttl = 1min}};
  freeze();
  EXPECT_ERROR(unavailable, lock.extend(kLong));
  EXPECT_TRUE(lock);
  EXPECT_LT(lock.remaining(), 1min);
  thaw();
}

TEST_P(Contract, TheWatchdogKeepsALockPastItsTtl) {
  Lock lock{client, "job", {.ttl = kRenewable, .watchdog = true}};
  const std::stop_token lost = lock.lost();
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", past(kRenewable))));
  EXPECT_TRUE(lock);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_FALSE(lost.stop_requested());
  EXPECT_TRUE(is_free("job"));
}

TEST_P(Contract, TheWatchdogKeepsALongerExtension) {
  Lock lock{client, "job", {.ttl = kRenewable, .watchdog = true}};
  ASSERT_TRUE(lock.extend(kLong));
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", kRenewable / 2)));
  EXPECT_GT(lock.remaining(), kLong - 1min);
  EXPECT_GT(latchkey::inspect(rival, "job").remaining, kLong - 1min);
}

TEST_P(Contract, TheWatchdogReportsALoss) {
  Lock lock{client, "job", {.ttl = kRenewable, .watchdog = true}};
  const std::stop_token lost = lock.lost();
  lose("job");
  ASSERT_EVENTUALLY(lost.stop_requested() && !events.of(Kind::lost).empty());
  EXPECT_FALSE(lock);
  EXPECT_EQ(events.of(Kind::lost).front().name, "job");
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_EQ(events.of(Kind::lost).size(), 1U);
}

TEST_P(Contract, LostFiresWhileTheStoreHangsAndIsFinal) {
  Lock lock{client, "job", {.ttl = kRenewable, .watchdog = true}};
  const std::stop_token lost = lock.lost();
  freeze();
  EXPECT_TRUE(support::eventually([&] { return lost.stop_requested(); }, kPatience / 2));
  thaw();
  const Lock next{rival, "job"};
  EXPECT_FALSE(lock);
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
}

TEST_P(Contract, LostDoesNotFireForAReleasedLock) {
  Lock lock{client, "job", {.ttl = kRenewable, .watchdog = false}};
  const std::stop_token lost = lock.lost();
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  const Lock later{client, "job", {.ttl = kRenewable, .watchdog = false}};
  ASSERT_EVENTUALLY(later.lost().stop_requested());
  EXPECT_FALSE(lost.stop_requested());
  EXPECT_FALSE(lock.lost().stop_requested());
}

TEST_P(Contract, MaxHoldEndsAWatchedLease) {
  const Lock lock{client, "job", {.ttl = kBrief, .watchdog = true, .max_hold = 2 * kBrief}};
  const std::stop_token lost = lock.lost();
  EXPECT_TRUE(support::granted(Lock::try_acquire_for(rival, "job", kPatience)));
  EXPECT_FALSE(lock);
  EXPECT_EVENTUALLY(lost.stop_requested());
}

TEST_P(Contract, MaxHoldCapsTheFirstLeaseAndExtensions) {
  EXPECT_LE(Lock(client, "first", {.ttl = kLong, .max_hold = 1min}).remaining(), 1min);

  Lock lock{client, "job", {.ttl = 20s, .max_hold = 1min}};
  EXPECT_TRUE(lock.extend(kLong));
  EXPECT_GT(lock.remaining(), 20s);
  EXPECT_LE(lock.remaining(), 1min);
  const auto in_store = latchkey::inspect(rival, "job").remaining;
  ASSERT_TRUE(in_store.has_value()) << "the key never expires";
  EXPECT_GT(*in_store, 20s);
  EXPECT_LE(*in_store, 1min + features.lease_step);
}

TEST_P(Contract, AMarginEndsTheHoldEarlyWhileRivalsStayOut) {
  // Drift takes 1% and 2 ms, which leaves about kBrief.
  const Lock lock{client, "job", {.ttl = 100s, .watchdog = false, .margin = 99s - kBrief}};
  EXPECT_LE(lock.remaining(), kBrief);
  ASSERT_EVENTUALLY(lock.lost().stop_requested());
  EXPECT_FALSE(lock);
  EXPECT_FALSE(is_free("job"));
}

TEST_P(Contract, WithNoOptionALockOutlastsItsTtl) {
  Lock lock{client, "job", {.ttl = kRenewable}};
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", past(kRenewable))));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_P(Contract, AFixedLeaseRaisesLostWhenItEnds) {
  const Lock lock{client, "job", {.ttl = kBrief, .watchdog = false}};
  EXPECT_EVENTUALLY(events.of(Kind::lost).size() == 1);
}

// No renewal is due within the test's patience.
TEST_P(Contract, AHolderHearsOfADeletionUnprompted) {
  const Lock renewed{client, "job", {.ttl = kLong}};
  const Lock fixed{client, "fixed", {.ttl = kLong, .watchdog = false}};
  lose("job");
  lose("fixed");
  EXPECT_EVENTUALLY(!renewed.held() && !fixed.held());
}

TEST_P(Contract, ALossThatNobodyAskedAboutIsOneLineOnStandardError) {
  testing::internal::CaptureStderr();
  {
    const Lock unheeded{rival, "unheeded", {.ttl = kLong}};
    const Lock asked{rival, "asked", {.ttl = kLong}};
    const Lock watched{rival, "watched", {.ttl = kLong}};
    Lock released{rival, "released", {.ttl = kLong}};
    const Lock with_listener{client, "listened", {.ttl = kLong}};
    const Lock kept{rival, "kept", {.ttl = kLong}};
    EXPECT_TRUE(unheeded.held());
    const std::stop_token lost = watched.lost();
    for (const char* name : {"unheeded", "watched", "released", "listened", "asked"}) lose(name);
    EXPECT_EVENTUALLY(!asked.held());
    EXPECT_EQ(released.release(), ReleaseResult::lost);
  }
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("latchkey: lost \"unheeded\" on [^\n]*\n"));
}

TEST_P(Contract, AThreadThatWaitsForItsOwnLockRaisesMisuse) {
  Lock lock{client, "job", {.ttl = kLong}};
  const std::jthread rescuer{[&] {
    EXPECT_EVENTUALLY(!events.of(Kind::misuse).empty());
    lock.release();
  }};
  const Lock again{client, "job", {.ttl = kLong}};
  ASSERT_EQ(events.of(Kind::misuse).size(), 1U);
  EXPECT_EQ(events.of(Kind::misuse).front().name, "job");
}

}  // namespace contract
