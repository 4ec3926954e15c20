// Renewals that fail, and holders or callbacks that hang.
#include <atomic>
#include <deque>
#include <vector>

#include "redis/faults/fixtures.hpp"

namespace faults {
namespace {

const LockOptions kWatched{.ttl = kRenewable, .watchdog = true};

class WatchdogFault : public Proxied {
 protected:
  void expect_lock_to_survive(Fault fault) {
    Lock lock{through_proxy(), "job", kWatched};
    const auto rule = proxy.on_next("job", fault);
    EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", kRenewable + 100ms)));
    EXPECT_TRUE(rule.fired());
    EXPECT_EQ(lock.release(), ReleaseResult::released);
    EXPECT_THAT(events.kinds(), testing::ElementsAre("acquired", "renewal_failed", "released"));
  }
};

TEST_F(WatchdogFault, OneRenewalFailsWithItsConnection) {
  expect_lock_to_survive(Fault::close_before_reply);
}

TEST_F(WatchdogFault, OneRenewalFailsInSilence) {
  expect_lock_to_survive(Fault::drop_request);
}

TEST_F(WatchdogFault, RenewalsAreRetriedThroughAnOutage) {
  const Lock lock{through_proxy(), "job", {.ttl = 3s, .watchdog = true}};
  proxy.refuse();
  proxy.cut();
  ASSERT_EVENTUALLY(lock.remaining() < 1500ms);
  proxy.restore();
  ASSERT_EVENTUALLY(lock.remaining() > 1500ms || !lock.held());
  EXPECT_TRUE(lock);
  EXPECT_EQ(events.of(Kind::renewal_failed).size(), 1U);
}

TEST_F(WatchdogFault, TheNetworkSwallowsEverything) {
  // held() is exact. A callback needs a thread to be scheduled, which is what the margin is for.
  const Client proxied = through_proxy();
  const Lock exact{proxied, "exact", kWatched};
  const Lock told{proxied, "told", {.ttl = 2s, .watchdog = true, .margin = 700ms}};
  const std::stop_token exact_lost = exact.lost();
  const std::stop_token told_lost = told.lost();
  proxy.swallow();

  const Lock first{rival, "exact"};
  EXPECT_FALSE(exact);
  const Lock second{rival, "told"};
  EXPECT_TRUE(told_lost.stop_requested());
  EXPECT_EVENTUALLY(exact_lost.stop_requested());
  proxy.restore();
}

TEST_F(WatchdogFault, TheLossCallbackBlocks) {
  std::promise<void> gate;
  std::atomic<int> blocked = 0;
  const auto block = [&blocked, opened = gate.get_future().share()] {
    ++blocked;
    opened.wait();
  };
  Lock kept{client, "kept", kWatched};
  std::vector<Lock> doomed;
  std::deque<std::stop_callback<std::function<void()>>> callbacks;
  for (int index = 0; index < 8; ++index) {
    doomed.emplace_back(client, "doomed" + std::to_string(index), kWatched);
    callbacks.emplace_back(doomed.back().lost(), block);
  }
  for (const std::string& key : server.keys("doomed*")) server.call({"DEL", key});

  EXPECT_EVENTUALLY(blocked == 8) << "one callback must not hold up another lock's";
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "kept", kRenewable)));
  EXPECT_EQ(kept.release(), ReleaseResult::released);
  gate.set_value();
}

TEST_F(WatchdogFault, TheLossCallbackReleasesTheLockAndTakesItAgain) {
  Lock lock{client, "job", kWatched};
  std::promise<Lock> again;
  const std::stop_callback on_loss{lock.lost(), [&] {
                                     EXPECT_EQ(lock.release(), ReleaseResult::lost);
                                     again.set_value(Lock{client, "job"});
                                   }};
  server.call({"DEL", "job"});
  EXPECT_TRUE(support::granted(again.get_future().get()));
}

TEST_F(WatchdogFault, TheLossCallbackDestroysTheLockAndItsClient) {
  Lock lock{connect(), "job", kWatched};
  std::atomic<bool> done = false;
  const std::stop_callback on_loss{lock.lost(), [&] {
                                     lock = {};
                                     done = true;
                                   }};
  server.call({"DEL", "job"});
  EXPECT_TRUE(support::eventually([&] { return done.load(); }, kPatience / 2));
}

TEST_F(WatchdogFault, AnEventHandlerBlocks) {
  std::promise<void> gate;
  std::atomic<bool> blocked = false;
  const auto handler = [&blocked, opened = gate.get_future().share()](const latchkey::Event& e) {
    if (e.kind != Kind::lost || e.name != "doomed") return;
    blocked = true;
    opened.wait();
  };
  const Client own{server.url(), {.timeout = kPatience, .on_event = handler}};
  const Lock kept{own, "kept", kWatched};
  const Lock doomed{own, "doomed", kWatched};
  server.call({"DEL", "doomed"});
  EXPECT_EVENTUALLY(blocked);
  const Lock brief{own, "brief", {.ttl = 500ms, .watchdog = false}};
  const std::stop_token lost = brief.lost();
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "kept", kRenewable + 100ms)));
  EXPECT_EVENTUALLY(lost.stop_requested());
  gate.set_value();
}

TEST_F(WatchdogFault, AHolderHangsWithTheWatchdogOn) {
  const auto began = Clock::now();
  const Lock hung{client, "job", {.ttl = kRenewable, .watchdog = true, .max_hold = 2s}};
  const std::stop_token lost = hung.lost();
  const Lock next{rival, "job"};
  EXPECT_THAT(Clock::now() - began, testing::AllOf(testing::Gt(1900ms), testing::Lt(2s + kSlack)));
  EXPECT_FALSE(hung);
  ASSERT_EVENTUALLY(lost.stop_requested() && !events.of(Kind::lost).empty());
  EXPECT_THAT(events.of(Kind::lost)[0].message, testing::HasSubstr("max_hold"));
}

}  // namespace
}  // namespace faults
