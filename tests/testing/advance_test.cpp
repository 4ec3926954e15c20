#include <atomic>
#include <future>
#include <thread>

#include <latchkey/testing.hpp>

#include "contract/suite.hpp"

namespace contract {
namespace {

// Real time passes too, so each margin here is far longer than a test runs.
class Advance : public testing::Test {
 protected:
  std::future<Lock> waiting(std::chrono::milliseconds wait, const LockOptions& options = {}) {
    const auto before = latchkey::inspect(client, "job").waiters;
    auto waiter = std::async(std::launch::async, [=, this] {
      return Lock::try_acquire_for(rival, "job", wait, options);
    });
    EXPECT_EVENTUALLY(latchkey::inspect(client, "job").waiters == before + 1);
    return waiter;
  }

  latchkey::testing::Store store;
  support::EventRecorder events;
  // A call that sat out this timeout would fail the test by CTest's.
  const Client client = store.client({.timeout = 1h, .on_event = events.sink()});
  const Client rival = store.client({.on_event = [](const latchkey::Event&) {}});
};

TEST_F(Advance, EndsALeaseWithoutAWatchdogAndTellsItsHolder) {
  const Lock lock{client, "job", {.ttl = 1h, .watchdog = false}};
  const std::stop_token lost = lock.lost();
  store.advance(50min);
  EXPECT_TRUE(lock.held());
  const auto remaining = latchkey::inspect(rival, "job").remaining;
  EXPECT_TRUE(remaining > 9min && remaining <= 10min);
  store.advance(24h);
  EXPECT_TRUE(lost.stop_requested());
  EXPECT_FALSE(lock.held());
  ASSERT_EQ(events.of(Kind::lost).size(), 1U);
  EXPECT_LT(events.of(Kind::lost).front().held, 61min);
  EXPECT_TRUE(support::granted(Lock::try_acquire(rival, "job")));
}

TEST_F(Advance, EndsPeriodsAndCacheEntries) {
  int runs = 0;
  int builds = 0;
  for (int hour = 0; hour < 72; hour += 8) {
    latchkey::run_once(hour % 16 == 0 ? client : rival, "report", 24h, [&] { ++runs; });
    const auto build = [&] { return std::to_string(++builds); };
    EXPECT_EQ(latchkey::single_flight(client, "page", 12h, build), std::to_string(hour / 16 + 1));
    store.advance(8h);
  }
  EXPECT_TRUE(runs == 3 || runs == 4) << runs << ": 64 hours touch three periods, or four";
  EXPECT_EQ(builds, 5);
}

TEST_F(Advance, KeepsLocksWithAWatchdogThroughAYear) {
  const Lock lock{client, "job"};
  const Lock reader{rival, Resource::shared("doc"), {.ttl = 1min, .margin = 30s}};
  const Lock both{client, Resource::all({"a", "b"})};
  const auto leader = latchkey::Election{rival, "leader"}.campaign("a");
  auto waiter = waiting(24h * 366);
  store.advance(24h * 365);
  EXPECT_TRUE(lock.held() && reader.held() && both.held());
  EXPECT_FALSE(leader->stop_token().stop_requested());
  const LockInfo info = latchkey::inspect(store.client(), "job");
  EXPECT_TRUE(info.remaining > 10s && info.remaining <= 30s);
  EXPECT_TRUE(info.held >= 24h * 365 && info.held < 24h * 365 + 1min);
  EXPECT_GE(info.first_waiters.at(0).waited, 24h * 365);
  EXPECT_TRUE(events.of(Kind::renewal_failed).empty());
  store.advance(25h);
  EXPECT_FALSE(support::granted(waiter.get()));
}

TEST_F(Advance, KeepsALockUntilItsMaxHold) {
  const Lock lock{client, "job", {.max_hold = 100h}};
  auto waiter = waiting(101h);
  store.advance(100h - 1min);
  EXPECT_TRUE(lock.held());
  store.advance(24h);
  EXPECT_FALSE(lock.held());
  EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_F(Advance, EndsWaitsAndLeasesInTheirOrder) {
  const Lock lock{client, "job", {.ttl = 1h, .watchdog = false}};
  auto impatient = waiting(50min);
  auto brief = waiting(70min, {.ttl = 1h, .watchdog = false});
  auto too_early = waiting(110min);
  auto patient = waiting(130min);
  store.advance(24h);
  EXPECT_EQ(impatient.get().release(), ReleaseResult::not_held);
  EXPECT_EQ(brief.get().release(), ReleaseResult::lost);
  EXPECT_EQ(too_early.get().release(), ReleaseResult::not_held);
  EXPECT_EQ(patient.get().release(), ReleaseResult::released);
}

TEST_F(Advance, EndsAMutexsTimedWait) {
  const Lock lock{client, "job"};
  auto waiter = std::async(std::launch::async, [&] {
    return latchkey::Mutex{rival, "job"}.try_lock_for(1h);
  });
  EXPECT_EVENTUALLY(latchkey::inspect(client, "job").waiters == 1);
  store.advance(2h);
  EXPECT_FALSE(waiter.get());
}

TEST_F(Advance, LosesALockOnlyInAnOutageThatOutlastsItsLease) {
  for (const bool frozen : {false, true}) {
    const auto outage = [&](bool on) { frozen ? store.set_frozen(on) : store.set_reachable(!on); };
    const Lock lock{client, "job", {.ttl = 1h}};
    outage(true);
    store.advance(50min);
    outage(false);
    store.advance(24h * 365);
    EXPECT_TRUE(lock.held());
    const std::stop_token lost = lock.lost();
    outage(true);
    store.advance(61min);
    EXPECT_TRUE(lost.stop_requested() && !lock.held());
    outage(false);
  }
}

TEST_F(Advance, LeavesTheClockRunningAlsoForLaterClients) {
  store.advance(24h);
  const Lock lock{store.client(), "job", {.ttl = 100ms, .watchdog = false}};
  const std::stop_token lost = lock.lost();
  EXPECT_EVENTUALLY(lost.stop_requested());
  EXPECT_TRUE(support::granted(Lock(rival, "job")));
}

TEST_F(Advance, LeavesOtherStoresAloneAndRefusesToGoBackOrTooFar) {
  const Lock lock{latchkey::testing::Store{}.client(), "job", {.ttl = 1h, .watchdog = false}};
  store.advance(24h);
  store.advance(0s);
  EXPECT_TRUE(lock.held());
  EXPECT_ERROR(invalid_argument, store.advance(-1ms));
  EXPECT_ERROR(invalid_argument, store.advance(std::chrono::milliseconds::max()));
}

TEST_F(Advance, CostsOtherThreadsNoLockAndNoCall) {
  std::atomic<int> cycles = 0;
  const auto work = [&] {
    for (int turn = 0; turn < 100; ++turn, ++cycles) {
      Lock lock{turn % 2 == 0 ? rival : store.client(), "job"};
      if (turn % 10 == 0) store.advance(1h);
      EXPECT_EQ(lock.release(), ReleaseResult::released);
    }
  };
  const std::jthread first{work};
  const std::jthread second{work};
  for (int turn = 0; turn < 2000 && cycles < 200; ++turn) store.advance(1h);
}

}  // namespace
}  // namespace contract
