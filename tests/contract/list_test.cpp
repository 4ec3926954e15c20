// list(), break_lock(), and what inspect() says of waiters and ages.
#include <latchkey/list.hpp>

#include "contract/suite.hpp"

namespace contract {
namespace {

using latchkey::break_lock;
using latchkey::inspect;
using Names = std::vector<std::string>;

Names listed(const Client& client, std::string_view pattern = "*") {
  Names names;
  for (const latchkey::ListedLock& lock : latchkey::list(client, pattern)) {
    names.push_back(lock.name);
  }
  return names;
}

}  // namespace

TEST_P(Contract, ListShowsEachHeldLockOnceWithWhatInspectGives) {
  EXPECT_EQ(listed(rival), Names{});
  Lock job{client, "job", {.ttl = kLong, .owner = "web 1"}};
  const Lock child{client, "job/child", {.ttl = kLong}};
  const Lock elsewhere{connect({.prefix = "other:"}), "job", {.ttl = kLong}};
  EXPECT_EQ(Lock(client, "released").release(), ReleaseResult::released);
  EXPECT_TRUE(!features.periods || latchkey::run_once(client, "nightly", 1h, [] {}));
  [[maybe_unused]] auto waiter = wait_for("job", "job");

  EXPECT_EQ(listed(rival), (Names{"job", "job/child", "other:job"}));
  EXPECT_EQ(listed(connect({.prefix = "other:"})), Names{"job"});
  const LockInfo info = latchkey::list(rival, "job").at(0).info;
  EXPECT_EQ(info.kind, LockInfo::Kind::exclusive);
  EXPECT_EQ(info.holders.at(0).owner, "web 1");
  EXPECT_GT(info.remaining, kLong - 1min);
  EXPECT_EQ(info.waiters, features.queue ? 1U : 0U);

  std::size_t streamed = 0;
  latchkey::list(rival, "", [&](const latchkey::ListPage& page) {
    streamed += page.locks.size();
    return true;
  });
  EXPECT_EQ(streamed, 3U);
  job.release();
}

TEST_P(Contract, ListTakesAGlobAndThePrefixIsNone) {
  using namespace std::string_literals;
  const Client own = connect({.prefix = "[a]*\\", .timeout = kPatience});
  const Names names{"*", "a\0b"s, "order:1", "order:22", "\xff\xff"};
  std::vector<Lock> locks;
  for (const std::string& name : names) locks.push_back(Lock{own, name, {.ttl = kLong}});
  const Lock outside{client, "a*order:3", {.ttl = kLong}};

  EXPECT_EQ(listed(own), names);
  EXPECT_EQ(listed(own, "order:*"), (Names{"order:1", "order:22"}));
  EXPECT_EQ(listed(own, "*:?"), Names{"order:1"});
  EXPECT_EQ(listed(own, "order:[2-9]2"), Names{"order:22"});
  EXPECT_EQ(listed(own, "\\*"), Names{"*"});
  EXPECT_EQ(listed(own, "a?b"), Names{"a\0b"s});
  EXPECT_EQ(listed(own, "\xff*"), Names{"\xff\xff"});
  EXPECT_EQ(listed(own, "order"), Names{});
  EXPECT_ERROR(invalid_argument, listed(own, std::string(64 * 1024 + 1, '*')));
}

TEST_P(Contract, ListStopsWhenAskedAndNeverTakesAnOutageForNoLocks) {
  std::vector<Lock> locks;
  locks.reserve(40);
  for (int each = 0; each < 40; ++each) {
    locks.emplace_back(client, std::to_string(each), latchkey::LockOptions{.ttl = kLong});
  }
  EXPECT_EQ(listed(rival).size(), 40U);
  int pages = 0;
  latchkey::list(rival, "*", [&](const latchkey::ListPage&) { return ++pages == 0; });
  EXPECT_EQ(pages, 1);

  freeze();
  EXPECT_ERROR_SAYING(unavailable, "cannot list", listed(connect({.timeout = 100ms})));
  thaw();
}

TEST_P(Contract, BreakingWithoutKeepOutPassesALockOnAtOnce) {
  Lock lock{client, "job", {.ttl = kLong, .owner = "stuck job"}};
  auto waiter = wait_for("job", "job");
  const std::string token = inspect(rival, "job").holders.at(0).token;
  EXPECT_FALSE(break_lock(rival, "job", "another"));
  EXPECT_FALSE(break_lock(rival, "free", token));
  EXPECT_TRUE(lock.extend(kLong));

  EXPECT_TRUE(break_lock(rival, "job", token, {.keep_out = false}));
  Lock next = waiter.get();
  EXPECT_FALSE(lock.extend(kLong));
  EXPECT_FALSE(break_lock(rival, "job", token));
  EXPECT_EQ(next.release(), ReleaseResult::released);
}

TEST_P(Contract, ABrokenLockPassesOnOnlyWhenItsHolderHasLetGo) {
  Lock lock{client, "job", {.ttl = kLong}};
  auto waiter = wait_for("job", "job");
  EXPECT_TRUE(break_lock(rival, "job", inspect(rival, "job").holders.at(0).token));
  EXPECT_EVENTUALLY(lock.lost().stop_requested());
  EXPECT_FALSE(is_free("job"));
  EXPECT_EQ(waiter.wait_for(0s), std::future_status::timeout);
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
}

TEST_P(Contract, ABrokenLockPassesOnWhenItsLeaseWouldHaveEnded) {
  const Lock lock{client, "job", {.ttl = kRenewable}};
  EXPECT_TRUE(break_lock(rival, "job", inspect(rival, "job").holders.at(0).token));
  const Lock next = Lock::try_acquire_for(rival, "job", kPatience);
  EXPECT_TRUE(next.held());
  EXPECT_FALSE(lock.held());
}

TEST_P(Contract, APlaceholderShowsWhoWasBrokenAndGoesOnlyWithoutKeepOut) {
  Lock lock{client, "job", {.ttl = kLong}};
  const std::string token = inspect(rival, "job").holders.at(0).token;
  EXPECT_TRUE(break_lock(rival, "job", token));
  EXPECT_FALSE(lock.extend(2 * kLong));

  const LockInfo::Holder placeholder = latchkey::list(rival).at(0).info.holders.at(0);
  EXPECT_EQ(placeholder.owner, "broken: " + token);
  EXPECT_LE(placeholder.remaining, kLong);
  EXPECT_TRUE(break_lock(rival, "job", placeholder.token));
  EXPECT_FALSE(is_free("job"));
  EXPECT_TRUE(break_lock(rival, "job", placeholder.token, {.keep_out = false}));
  EXPECT_EVENTUALLY(is_free("job"));
}

TEST_P(Contract, APlaceholderHasNoneOfItsHoldersRights) {
  Lock lock{client, "job", {.ttl = kLong}};
  ASSERT_TRUE(lock.extend(kLong));
  EXPECT_EVENTUALLY(inspect(rival, "job").held.has_value() == features.ages);
  const std::string token = inspect(rival, "job").holders.at(0).token;
  EXPECT_TRUE(break_lock(rival, "job", token));
  EXPECT_FALSE(break_lock(rival, "job", token));

  const LockInfo info = inspect(rival, "job");
  EXPECT_EQ(info.kind, LockInfo::Kind::exclusive);
  EXPECT_EQ(info.holder_count, 1U);
  EXPECT_EQ(info.held, std::nullopt);
  if (features.transfers) {
    EXPECT_FALSE(is_free(Resource::shared("job")));
    EXPECT_FALSE(support::granted(Lock::adopt(rival, lock.detach())));
  } else {
    EXPECT_FALSE(lock.extend(kLong));
    EXPECT_EQ(lock.release(), ReleaseResult::lost);
    EXPECT_EVENTUALLY(is_free("job"));
  }
}

TEST_P(Contract, APlaceholderIsNoLeader) {
  if (!features.fencing) return;
  const latchkey::Election election{client, "job", {.ttl = kLong}};
  const auto leadership = election.campaign("broken: a value like any other");
  const auto leader = election.leader();
  ASSERT_TRUE(leader);
  EXPECT_TRUE(break_lock(rival, "job", leader->token, {.keep_out = true}));
  EXPECT_EQ(election.leader(), std::nullopt);
  EXPECT_FALSE(is_free("job"));
}

TEST_P(Contract, BreakingOnePermitLeavesTheOthers) {
  const Resource permit = Resource::permit("pool", 2);
  if (!features.groups) {
    EXPECT_ERROR(unsupported, Lock::try_acquire(client, permit));
    return;
  }
  Lock broken{client, permit, {.ttl = kLong, .owner = "a b"}};
  Lock kept{client, permit, {.ttl = kLong}};
  EXPECT_TRUE(break_lock(rival, "pool", broken.token(), {.keep_out = true}));
  EXPECT_FALSE(broken.extend(kLong));
  EXPECT_TRUE(kept.extend(2 * kLong));
  EXPECT_FALSE(is_free(permit));

  const LockInfo info = latchkey::list(rival).at(0).info;
  EXPECT_EQ(info.holder_count, 2U);
  EXPECT_TRUE(break_lock(rival, "pool", info.holders.at(0).token, {.keep_out = false}));
  EXPECT_TRUE(is_free(permit));

  Lock second{client, permit, {.ttl = kLong}};
  EXPECT_TRUE(break_lock(rival, "pool", second.token()));
  EXPECT_EVENTUALLY(!second.held());
  EXPECT_FALSE(is_free(permit));
  EXPECT_EQ(second.release(), ReleaseResult::lost);
  EXPECT_TRUE(is_free(permit));
  EXPECT_EQ(kept.release(), ReleaseResult::released);
}

TEST_P(Contract, InspectNamesTheFirstWaitersInTheirOrder) {
  const Lock lock{client, "job", {.ttl = kLong}};
  EXPECT_THAT(inspect(client, "job").first_waiters, testing::IsEmpty());
  if (!features.queue) return;
  std::stop_source stop;
  for (std::size_t count = 1; count <= 34; ++count) {
    latchkey::async_acquire(
        rival, "job", kPatience, {.ttl = kLong, .owner = "web " + std::to_string(count)},
        [](const std::exception_ptr&, Lock) {}, stop.get_token());
    EXPECT_EVENTUALLY(count > 2 || inspect(client, "job").waiters == count);
  }
  EXPECT_EVENTUALLY(inspect(client, "job").waiters == 34);
  const LockInfo info = inspect(client, "job");
  stop.request_stop();

  ASSERT_EQ(info.first_waiters.size(), 32U);
  EXPECT_EQ(info.first_waiters[0].owner, "web 1");
  EXPECT_EQ(info.first_waiters[1].owner, "web 2");
  EXPECT_NE(info.first_waiters[0].token, info.first_waiters[1].token);
  EXPECT_EQ(info.first_waiters[0].kind, LockInfo::Kind::exclusive);
  EXPECT_EQ(info.first_waiters[0].waited.has_value(), features.ages);
  EXPECT_GE(info.first_waiters[0].waited, info.first_waiters[31].waited);
  EXPECT_EQ(info.unknown, "");
}

TEST_P(Contract, InspectSaysHowLongARenewedLockHasBeenHeld) {
  const auto began = Clock::now();
  Lock lock{client, "job", {.ttl = kLong, .owner = "a b"}};
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", 100ms)));
  ASSERT_TRUE(lock.extend(kLong));
  if (!features.ages) {
    EXPECT_EQ(inspect(rival, "job").held, std::nullopt);
    return;
  }
  ASSERT_EVENTUALLY(inspect(rival, "job").held.has_value());
  EXPECT_GE(inspect(rival, "job").held, 95ms);
  EXPECT_EVENTUALLY(inspect(rival, "job").held > 150ms) << "it goes on counting";
  const auto held = inspect(rival, "job").held;
  EXPECT_LE(held, Clock::now() - began + 2ms);

  lose("job");
  const auto again = Clock::now();
  const Lock next{rival, "job", {.ttl = kLong}};
  const auto next_held = inspect(rival, "job").held.value_or(0ms);
  EXPECT_LE(next_held, Clock::now() - again) << "the last holder's age is not this one's";
}

}  // namespace contract
