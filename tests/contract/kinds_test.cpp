// Read locks, permits and locks on several names.
#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "contract/suite.hpp"

/// Without the feature, all that the test asks is that `resource` be refused.
#define NEEDS(feature, resource)                                      \
  if (!features.feature) {                                            \
    EXPECT_ERROR(unsupported, Lock::try_acquire(client, (resource))); \
    return;                                                           \
  }

namespace contract {

TEST_P(Contract, ReadersShareAndKeepWritersOut) {
  const Resource read = Resource::shared("doc");
  NEEDS(groups, read);
  Lock first{client, read, {.owner = "first"}};
  Lock second = Lock::try_acquire(rival, read, {.ttl = kLong, .owner = "second"});
  EXPECT_TRUE(second);

  const LockInfo info = latchkey::inspect(rival, "doc");
  EXPECT_EQ(info.kind, LockInfo::Kind::shared);
  ASSERT_EQ(info.holders.size(), 2U);
  EXPECT_EQ(info.holders[0].token, first.token());
  EXPECT_EQ(info.holders[1].owner, "second");

  EXPECT_EQ(second.release(), ReleaseResult::released);
  EXPECT_FALSE(is_free("doc"));
  EXPECT_FALSE(is_free(Resource::permit("doc", 2)));
  EXPECT_EQ(first.release(), ReleaseResult::released);
  const Lock writer = Lock::try_acquire(client, "doc");
  EXPECT_TRUE(writer);
  EXPECT_FALSE(is_free(read));
}

TEST_P(Contract, ReadersAndWritersShareOneQueue) {
  const Resource read = Resource::shared("doc");
  NEEDS(groups, read);
  Lock reader{client, read, {.ttl = kLong}};
  auto writer = wait_for("doc", "doc");
  EXPECT_FALSE(is_free(read)) << "a new reader must not pass a waiting writer";
  auto second = wait_for("doc", read);
  auto third = wait_for("doc", read);

  reader.release();
  Lock writing = writer.get();
  EXPECT_TRUE(writing);
  EXPECT_EQ(second.wait_for(0s), std::future_status::timeout);
  writing.release();
  reader = second.get();
  EXPECT_TRUE(support::granted(third.get()) && reader.held())
      << "consecutive readers enter together";
}

TEST_P(Contract, PermitsAdmitSoManyAndNoMore) {
  const Resource permit = Resource::permit("pool", 2);
  NEEDS(groups, permit);
  Lock first{client, permit, {.ttl = kLong}};
  const Lock second{client, permit, {.ttl = kLong}};
  EXPECT_FALSE(is_free(permit));
  EXPECT_FALSE(is_free("pool"));

  const LockInfo info = latchkey::inspect(rival, "pool");
  EXPECT_EQ(info.kind, LockInfo::Kind::permits);
  EXPECT_EQ(info.permits, 2);
  EXPECT_EQ(info.holders.size(), 2U);

  auto third = wait_for("pool", permit);
  auto fourth = wait_for("pool", permit);
  first.release();
  first = third.get();
  EXPECT_TRUE(first);
  EXPECT_EQ(fourth.wait_for(50ms), std::future_status::timeout);
  first.release();
  EXPECT_TRUE(support::granted(fourth.get()));
}

TEST_P(Contract, APermitsOwnCountDecidesAndASmallerOneKeepsItsPlace) {
  const auto one_of = [](int count) { return Resource::permit("pool", count); };
  NEEDS(groups, one_of(1));
  Lock first{client, one_of(1), {.ttl = kLong}};
  Lock second{client, one_of(3), {.ttl = kLong}};
  EXPECT_EQ(latchkey::inspect(rival, "pool").permits, 3);
  EXPECT_FALSE(is_free(one_of(2)));
  EXPECT_TRUE(is_free(one_of(3)));
  EXPECT_TRUE(first.extend(kLong));

  auto small = wait_for("pool", one_of(2));
  auto large = wait_for("pool", one_of(4));
  EXPECT_FALSE(is_free(one_of(9)));
  EXPECT_EQ(large.wait_for(50ms), std::future_status::timeout);
  EXPECT_EQ(first.release(), ReleaseResult::released);
  const Lock third = small.get();
  const Lock fourth = large.get();
  const LockInfo info = latchkey::inspect(rival, "pool");
  EXPECT_EQ(info.holders.size(), 3U);
  EXPECT_EQ(info.permits, 4);

  std::stop_source stop;
  auto leaving = wait_for("pool", one_of(1), stop.get_token());
  auto behind = wait_for("pool", one_of(4));
  stop.request_stop();
  EXPECT_FALSE(support::granted(leaving.get()));
  EXPECT_TRUE(support::granted(behind.get()));
  EXPECT_EQ(second.release(), ReleaseResult::released);
}

TEST_P(Contract, ARollingChangeOfThePermitCountKeepsEachCallersBound) {
  NEEDS(groups, Resource::permit("pool", 2));
  std::vector<std::atomic<int>> counts(6);
  for (auto& count : counts) count = 2;
  std::mutex mutex;
  std::set<int> inside;  // Numbered as they enter.
  int entered = 0;
  int most = 0;
  const auto locked = [&mutex](const auto& step) {
    const std::lock_guard guard{mutex};
    return step();
  };
  const auto work = [&](const std::stop_token& stop, const Client& own, std::atomic<int>& count) {
    while (!stop.stop_requested()) {
      const int permits = count;
      const int before = locked([&] { return entered; });
      Lock lock{own, Resource::permit("pool", permits), {.ttl = kLong}};
      const int number = locked([&] {
        // Those who were inside for the whole of the call were there when the store let it in.
        EXPECT_LT(std::distance(inside.begin(), inside.upper_bound(before)), permits);
        inside.insert(++entered);
        most = std::max(most, static_cast<int>(inside.size()));
        return entered;
      });
      std::this_thread::sleep_for(1ms * (number % 4));
      locked([&] { return inside.erase(number); });
      EXPECT_EQ(lock.release(), ReleaseResult::released);
    }
  };
  std::vector<std::jthread> workers;
  workers.reserve(counts.size());
  for (auto& count : counts) workers.emplace_back(work, connect(), std::ref(count));
  const auto most_in = [&](int grants) {
    const int until = locked([&] { return most = 0, entered + grants; });
    EXPECT_EVENTUALLY(locked([&] { return entered >= until; }));
    return locked([&] { return most; });
  };

  EXPECT_LE(most_in(30), 2);
  for (const int next : {3, 1}) {
    for (auto& count : counts) {
      count = next;
      EXPECT_LE(most_in(15), 3);
    }
    EXPECT_EVENTUALLY(most_in(30) == next);
    EXPECT_EVENTUALLY(latchkey::inspect(rival, "pool").permits == next);
  }
}

TEST_P(Contract, AClientWithoutTheQueuePollsForEveryKindAndStillHandsOver) {
  support::EventRecorder heard;
  const ClientOptions options{.timeout = kPatience, .on_event = heard.sink(), .queue = false};
  if (!features.groups) {
    if (features.queue) {
      EXPECT_ERROR(unsupported, connect(options));
    } else {
      EXPECT_TRUE(support::granted(Lock{connect(options), "job"}));
    }
    return;
  }
  const Client polling = connect(options);
  for (const auto& [resource, fencing] : {std::pair{Resource{"job"}, false},
                                          {Resource{"job"}, true},
                                          {Resource::shared("job"), true},
                                          {Resource::permit("job", 2), false}}) {
    Lock holder{client, "job", {.ttl = kLong, .fencing = true}};
    const std::int64_t fence = holder.fence();
    auto waiter = std::async(std::launch::async, [&, wanted = resource, fenced = fencing] {
      return Lock{polling, wanted, {.ttl = kLong, .fencing = fenced}};
    });
    EXPECT_EQ(waiter.wait_for(120ms), std::future_status::timeout);
    EXPECT_EQ(latchkey::inspect(client, "job").waiters, 0U);
    holder.release();
    Lock lock = waiter.get();
    EXPECT_TRUE(!fencing || lock.fence() > fence);

    auto queued = wait_for("job", "job");
    EXPECT_EQ(lock.release(), ReleaseResult::released);
    EXPECT_FALSE(features.queue && support::granted(Lock::try_acquire(polling, "job")));
    EXPECT_TRUE(support::granted(queued.get()));
  }
  EXPECT_TRUE(heard.of(Kind::polling).empty());
}

TEST_P(Contract, EachHolderOfAGroupHasItsOwnLease) {
  const Resource permit = Resource::permit("pool", 2);
  NEEDS(groups, permit);
  Lock renewed{client, permit, {.ttl = kRenewable, .watchdog = true}};
  Lock dead{client, permit, {.ttl = kBrief, .watchdog = false}};
  Lock next{rival, permit};
  EXPECT_FALSE(dead.extend(kLong));
  EXPECT_EQ(dead.release(), ReleaseResult::lost);
  EXPECT_EQ(next.release(), ReleaseResult::released);

  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "pool", kRenewable)));
  EXPECT_EQ(renewed.release(), ReleaseResult::released);
  EXPECT_TRUE(is_free("pool"));
}

TEST_P(Contract, AReaderThatWasLostDoesNotJoinTheNextGroup) {
  const Resource read = Resource::shared("doc");
  NEEDS(groups, read);
  Lock stale{client, read};
  lose("doc");
  Lock fresh{rival, read};
  EXPECT_FALSE(stale.extend(kLong));
  EXPECT_EQ(stale.release(), ReleaseResult::lost);
  EXPECT_EQ(fresh.release(), ReleaseResult::released);
}

TEST_P(Contract, ReadersWithNoWriterBetweenThemShareAFence) {
  const Resource read = Resource::shared("doc");
  NEEDS(groups, read);
  const LockOptions fenced{.fencing = true};
  const std::int64_t before = support::fence_of(Lock{client, "doc", fenced});
  Lock unfenced{client, read};
  Lock first{client, read, fenced};
  Lock second{rival, read, fenced};
  EXPECT_GT(first.fence(), before);
  EXPECT_EQ(second.fence(), first.fence());
  for (Lock* reader : {&unfenced, &first, &second}) reader->release();
  EXPECT_GT(support::fence_of(Lock(client, "doc", fenced)), second.fence());
}

TEST_P(Contract, PermitsMustBePositiveAndUnfenced) {
  EXPECT_ERROR(invalid_argument, Lock(client, Resource::permit("pool", 0)));
  EXPECT_ERROR(unsupported, Lock(client, Resource::permit("pool", 2), {.fencing = true}));
}

TEST_P(Contract, AllTakesEveryNameOrNone) {
  const Resource all = Resource::all({"c", "a", "b", "a"});
  NEEDS(all, all);
  Lock obstacle{rival, "b"};
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, all)));
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(client, all, 50ms)));
  EXPECT_TRUE(is_free("a") && is_free("c"));

  auto waiter = wait_for("b", all);
  obstacle.release();
  Lock lock = waiter.get();
  EXPECT_FALSE(is_free("a") || is_free("b") || is_free("c"));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_TRUE(is_free("a") && is_free("b") && is_free("c"));
}

TEST_P(Contract, AllNeverDeadlocks) {
  NEEDS(all, Resource::all({"a", "b"}));
  std::atomic<int> inside = 0;
  const auto contend = [&](const Resource& names) {
    const Client own = connect();
    for (int turn = 0; turn < 5; ++turn) {
      const Lock lock = Lock::try_acquire_for(own, names, kPatience, {.ttl = kLong});
      ASSERT_TRUE(lock);
      EXPECT_EQ(++inside, 1);
      own.ping();
      --inside;
    }
  };
  const std::jthread first{contend, Resource::all({"a", "b"})};
  const std::jthread second{contend, Resource::all({"b", "c"})};
  const std::jthread third{contend, Resource::all({"c", "a"})};
}

TEST_P(Contract, LosingOneNameLosesThemAll) {
  NEEDS(all, Resource::all({"a", "b"}));
  Lock lock{client, Resource::all({"a", "b"}), {.ttl = kLong}};
  lose("b");
  EXPECT_FALSE(lock.extend(kLong));
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_TRUE(is_free("a"));
}

TEST_P(Contract, AllHasAFenceForEachName) {
  NEEDS(all, Resource::all({"a", "b"}));
  const LockOptions fenced{.fencing = true};
  const std::int64_t before = support::fence_of(Lock{client, "b", fenced});
  Lock lock{client, Resource::all({"a", "b"}), fenced};
  EXPECT_GT(lock.fence("b"), before);
  EXPECT_ERROR(invalid_argument, lock.fence());
  EXPECT_ERROR(invalid_argument, lock.fence("c"));
  lock.release();
  EXPECT_GT(support::fence_of(Lock(client, "a", fenced)), lock.fence("a"));
}

TEST_P(Contract, AllTakesUpTo1024Names) {
  std::vector<std::string> names(1025);
  for (std::size_t index = 0; index < names.size(); ++index) names[index] = std::to_string(index);
  EXPECT_ERROR(invalid_argument, Lock(client, Resource::all({})));
  EXPECT_ERROR(invalid_argument, Lock(client, Resource::all(names)));
  names.pop_back();
  NEEDS(all, Resource::all(names));
  Lock lock{client, Resource::all(names), {.ttl = kLong}};
  EXPECT_FALSE(is_free("1023"));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

}  // namespace contract

#undef NEEDS
