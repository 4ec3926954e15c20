#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <latchkey/detail/query.hpp>

#include "machines/simulation.hpp"

// One case for each behaviour of a machine. A request takes 1 ms each way unless a test says
// otherwise, and World checks its rules throughout.
namespace sim {
namespace {

using namespace std::chrono_literals;
using latchkey::Errc;
using Kind = latchkey::Event::Kind;

class Machine : public testing::Test {
 protected:
  void TearDown() override {
    world.faults = {};
    for (Node* each : {&node, &rival}) {
      for (Call& call : each->calls) each->cancel(call);
      for (Call& call : each->calls) {
        if (call.lease) each->release(call);
      }
    }
    world.run_out();
    EXPECT_THAT(world.broken, testing::IsEmpty());
  }

  Call& take(Node& who, std::vector<std::string> names, latchkey::LockOptions options = {}) {
    Call& call = who.acquire(std::move(names), {}, std::move(options));
    world.run_for(2ms);
    if (!call.lease) throw std::logic_error{"the keys were not free"};
    return call;
  }

  void erase_behind_its_back(const std::string& key, Duration then_run = 2ms, bool check = true) {
    world.store.erase(key);
    if (check) node.engine().check_leases();
    // No client can know of this before the store says so.
    world.run_for(then_run);
    world.broken.erase("held() claims no more than the store granted");
  }

  [[nodiscard]] std::vector<Kind> event_kinds() const {
    std::vector<Kind> kinds;
    kinds.reserve(node.events.size());
    for (const auto& event : node.events) kinds.push_back(event.kind);
    return kinds;
  }

  World world;
  Node& node = world.add_node();
  Node& rival = world.add_node();
};

using KeyAcquireMachine = Machine;
using LeaseMachine = Machine;
using ReleaseMachine = Machine;
using AcquisitionMachine = Machine;
using QueryMachine = Machine;

TEST_F(KeyAcquireMachine, CountsValidityFromTheSendingLessDrift) {
  const Call& call = take(node, {"a"}, {.ttl = 1000ms, .margin = 100ms});
  EXPECT_EQ(call.deadline, call.began + 1000ms - 12ms - 100ms);
  EXPECT_EQ(world.requests["acquire"], 1);
  EXPECT_EQ(node.next_timer(), detail::never);
}

TEST_F(KeyAcquireMachine, ReleasesALateGrantAndDoesNotCallItBusy) {
  Call& call = node.acquire({"a"}, {}, {.ttl = 10s, .margin = 9850ms});
  node.pause(60ms);
  world.run_for(62ms);
  ASSERT_TRUE(call.failed_with(Errc::unavailable));
  EXPECT_THAT(call.fault->cause, testing::HasSubstr("too short"));
  EXPECT_FALSE(world.store.taken("a"));
}

TEST_F(KeyAcquireMachine, CleansUpInTheBackgroundAfterALostReply) {
  world.faults.lost_replies = 100;
  const Call& call = node.acquire({"a"}, 1h);
  world.run_for(timeout - 1ms);
  EXPECT_TRUE(world.store.taken("a"));
  world.run_for(1s);
  EXPECT_TRUE(call.failed_with(Errc::unavailable));
  EXPECT_EQ(call.ended, call.began + timeout);
  EXPECT_FALSE(world.store.taken("a"));
}

TEST_F(KeyAcquireMachine, ReleasesACancelledGrantOnlyOnceItsRequestHasEnded) {
  Call& call = node.acquire({"a"}, 1h);
  node.cancel(call);
  EXPECT_EQ(world.requests["release"], 0);
  EXPECT_EQ(node.engine().pending_cleanups(), 1);
  world.run_for(4ms);
  EXPECT_EQ(world.requests["release"], 1);
  EXPECT_FALSE(world.store.taken("a"));
}

TEST_F(KeyAcquireMachine, RidesOutAnOutageButThrowsIfTheWaitEndsInIt) {
  Call& holder = take(rival, {"a"});
  const Call& hasty = node.acquire({"a"}, 1s);
  const Call& patient = node.acquire({"a"}, 1h);
  world.run_for(10ms);
  world.faults.refused = 100;
  world.run_for(5s);
  EXPECT_TRUE(hasty.failed_with(Errc::unavailable));
  world.faults = {};
  rival.release(holder);
  world.run_for(1s);
  EXPECT_TRUE(patient.granted);
}

TEST_F(KeyAcquireMachine, OnlyTheFirstLocalWaiterProbes) {
  take(rival, {"a"});
  for (int count = 0; count < 50; ++count) node.acquire({"a"}, 1h);
  world.run_for(100ms);
  world.requests.clear();
  world.run_for(10s);
  EXPECT_THAT(world.requests["acquire"], testing::AllOf(testing::Ge(40), testing::Le(50)));
}

TEST_F(KeyAcquireMachine, NoticesAnExpiryWithin250Milliseconds) {
  const Call& holder = take(rival, {"a"}, {.ttl = 1s});
  const Call& waiter = node.acquire({"a"}, 1h);
  world.run_for(2s);
  ASSERT_TRUE(waiter.granted);
  EXPECT_LE(waiter.ended, holder.began + 1s + 250ms);
}

TEST_F(LeaseMachine, RenewsEveryThirdOfTheTtl) {
  const Call& call = take(node, {"a"}, {.ttl = 3s, .watchdog = true});
  world.run_for(10500ms);
  EXPECT_TRUE(call.lease->held());
  EXPECT_EQ(world.requests["renew"], 10);
}

TEST_F(LeaseMachine, RetriesAFailedRenewalAndWarnsOnce) {
  const Call& call = take(node, {"a"}, {.ttl = 3s, .watchdog = true});
  world.faults.refused = 100;
  world.run_for(2500ms);
  world.faults = {};
  world.run_for(5s);
  EXPECT_TRUE(call.lease->held());
  EXPECT_THAT(event_kinds(), testing::ElementsAre(Kind::renewal_failed));
}

TEST_F(LeaseMachine, AnnouncesLossAtTheDeadlineWhileARequestHangs) {
  Call& call = take(node, {"a"}, {.ttl = 300ms, .watchdog = true});
  Node::watch(call);
  world.faults.lost_requests = 100;
  world.run_for(call.deadline - world.now - 1ns);
  EXPECT_FALSE(call.loss->stop_requested());
  world.run_for(1ns);
  EXPECT_TRUE(call.loss->stop_requested());
}

TEST_F(LeaseMachine, EndsAtMaxHold) {
  const Call& call = take(node, {"a"}, {.ttl = 300ms, .watchdog = true, .max_hold = 1s});
  world.run_for(980ms);
  EXPECT_TRUE(call.lease->held());
  world.run_for(22ms);
  EXPECT_FALSE(world.store.taken("a"));
  ASSERT_THAT(event_kinds(), testing::ElementsAre(Kind::lost));
  EXPECT_THAT(node.events.front().message, testing::HasSubstr("max_hold"));
}

TEST_F(LeaseMachine, ReleasesALongExtensionThatWasNeverConfirmed) {
  Call& call = take(node, {"a"}, {.ttl = 1s});
  world.faults.lost_replies = 100;
  call.lease->renew(24h, timeout, [](const detail::Result<bool>&) {});
  world.run_for(1100ms);
  EXPECT_FALSE(call.lease->held());
  EXPECT_FALSE(world.store.taken("a"));
}

TEST_F(LeaseMachine, AnUnconfirmedExtensionDoesNotStopTheWatchdog) {
  Call& call = take(node, {"a"}, {.ttl = 1s, .watchdog = true, .max_hold = 200s});
  world.faults.refused = 100;
  call.lease->renew(200s, timeout, [](const detail::Result<bool>&) {});
  world.faults = {};
  world.run_for(199900ms);
  EXPECT_TRUE(call.lease->held());
}

TEST_F(LeaseMachine, HedgesARenewalThatHasNoAnswerForHalfOfTheRemainingTime) {
  const Call& call = take(node, {"a"}, {.ttl = 300ms, .watchdog = true});
  world.faults.lost_requests = 100;
  world.run_for(100ms);
  world.faults = {};
  ASSERT_EQ(world.renewals.size(), 1);
  EXPECT_THAT(world.renewals[0].timeout, testing::AllOf(testing::Ge(97ms), testing::Le(99ms)));
  world.run_for(90ms);
  EXPECT_EQ(world.renewals.size(), 1);
  world.run_for(10ms);
  EXPECT_EQ(world.renewals.size(), 2);
  // The first one's failure, at the client's timeout, starts no retry.
  world.run_for(940ms);
  EXPECT_TRUE(call.lease->held());
  EXPECT_EQ(world.renewals.size(), 11);
  EXPECT_THAT(event_kinds(), testing::ElementsAre(Kind::renewal_failed));
}

TEST_F(LeaseMachine, CountsTheFirstRenewalIfOnlyThatAnswers) {
  const Call& call = take(node, {"a"}, {.ttl = 300ms, .watchdog = true});
  world.faults = {.least_delay = 60ms, .most_delay = 60ms};
  world.run_for(190ms);
  world.faults.lost_requests = 100;
  world.run_for(40ms);
  EXPECT_GE(world.renewals.size(), 2);
  EXPECT_GT(call.deadline, call.began + 390ms);
}

TEST_F(LeaseMachine, StopsHedgingNearTheDeadline) {
  const Call& call = take(node, {"a"}, {.ttl = 300ms, .watchdog = true});
  world.faults.lost_requests = 100;
  world.run_for(1s);
  EXPECT_FALSE(call.lease->held());
  ASSERT_EQ(world.renewals.size(), 4);  // With 196, 98, 49 and 24 ms left.
  EXPECT_EQ(world.renewals.back().timeout, timeout);
}

TEST_F(LeaseMachine, HedgesACheck) {
  const Call& call = take(node, {"a"}, {.ttl = 600ms});
  world.faults.lost_requests = 100;
  node.engine().check_leases();
  world.run_for(290ms);
  world.faults = {};
  erase_behind_its_back("a", 10ms, false);
  EXPECT_FALSE(call.lease->held());
  ASSERT_EQ(world.renewals.size(), 2);
  EXPECT_TRUE(world.renewals[1].check);
}

TEST_F(LeaseMachine, ARequestInFlightDoesNotStandInForALaterCheck) {
  const Call& call = take(node, {"a"});
  node.engine().check_leases();
  world.run_for(1500us);  // The old primary has said yes.
  erase_behind_its_back("a");
  EXPECT_FALSE(call.lease->held());
}

TEST_F(LeaseMachine, BoundsTheChecksInFlightAndStillMakesTheLastOne) {
  const Call& call = take(node, {"a"});
  world.faults = {.least_delay = 190ms, .most_delay = 190ms};
  for (int count = 0; count < 370; ++count) {
    node.engine().check_leases();
    world.run_for(1ms);
  }
  EXPECT_EQ(world.renewals.size(), 4);
  world.run_for(2s);
  EXPECT_EQ(world.renewals.size(), 5);
  EXPECT_TRUE(call.lease->held());
}

TEST_F(LeaseMachine, ACheckRestoresTheStoresLeaseAndLeavesTheDeadline) {
  const Call& call = take(node, {"a"}, {.ttl = 10s});
  const Time deadline = call.deadline;
  world.store.shorten("a", 5s);
  node.engine().check_leases();
  world.run_for(2ms);
  world.broken.erase("held() claims no more than the store granted");
  ASSERT_EQ(world.renewals.size(), 1);
  EXPECT_TRUE(world.renewals[0].check);
  EXPECT_EQ(world.renewals[0].ttl, 10s - 2ms);
  world.run_for(9s);
  EXPECT_EQ(call.deadline, deadline);
  EXPECT_TRUE(world.store.taken("a"));
  EXPECT_EQ(node.next_timer(), detail::never);
}

TEST_F(LeaseMachine, ReleasesAfterACheckThatRanLate) {
  const Call& call = take(node, {"a"}, {.ttl = 2s});
  world.faults.late_requests = 100;
  node.engine().check_leases();
  world.run_for(1ms);
  world.faults = {};
  world.run_for(1900ms);
  EXPECT_GT(world.store.end_for("a", call.lease->grants()[0].claim->token), call.began + 2300ms);
  world.run_for(100ms);
  EXPECT_FALSE(world.store.taken("a"));
}

TEST_F(LeaseMachine, RenewsInTimeForTheStoresLimit) {
  world.store.session = 300ms;
  const Call& call = take(node, {"a"}, {.ttl = 1h, .watchdog = true});
  for (int count = 0; count < 100; ++count) {
    world.run_for(17ms);
    ASSERT_THAT(call.lease->remaining(), testing::AllOf(testing::Gt(0ms), testing::Le(300ms)));
  }
}

TEST_F(LeaseMachine, ALimitShortensWhatWasPromisedBefore) {
  Call& call = take(node, {"a"}, {.ttl = 1h});
  Node::watch(call);
  world.store.session = 300ms;
  node.engine().check_leases();
  world.run_for(300ms);
  EXPECT_TRUE(call.lease->held());
  world.run_for(1ms);
  EXPECT_TRUE(call.loss->stop_requested());
}

TEST_F(LeaseMachine, TheEndOfTheSessionLosesEveryLeaseAtOnce) {
  Call& watched = take(node, {"a"}, {.watchdog = true});
  const Call& plain = take(node, {"b"});
  Node::watch(watched);
  node.engine().lose_leases("the session expired");
  EXPECT_TRUE(watched.loss->stop_requested());
  EXPECT_FALSE(watched.lease->held());
  EXPECT_FALSE(plain.lease->held());
  world.run_for(1min);
  EXPECT_EQ(world.requests["renew"], 0);
  ASSERT_THAT(event_kinds(), testing::ElementsAre(Kind::lost, Kind::lost));
  EXPECT_THAT(node.events.back().message, testing::HasSubstr("the session expired"));
}

TEST_F(LeaseMachine, LosingOneKeyLosesAll) {
  Call& call = take(node, {"a", "b"});
  Node::watch(call);
  erase_behind_its_back("b");
  EXPECT_FALSE(call.lease->held());
  EXPECT_TRUE(call.loss->stop_requested());
}

TEST_F(ReleaseMachine, ReportsByTheTimeoutAndGoesOn) {
  Call& call = take(node, {"a"});
  world.faults.refused = 100;
  node.release(call);
  world.run_for(timeout);
  ASSERT_TRUE(call.released);
  EXPECT_TRUE(std::holds_alternative<detail::Fault>(*call.released));
  world.faults = {};
  world.run_for(1s);
  EXPECT_FALSE(world.store.taken("a"));
}

TEST_F(ReleaseMachine, GivesUpOnceTheLeaseMustHaveRunOut) {
  Call& call = take(node, {"a"}, {.ttl = 2s});
  world.faults.refused = 100;
  node.release(call);
  world.run_for(2s);
  EXPECT_EQ(node.engine().pending_cleanups(), 1);
  world.run_for(1s);
  EXPECT_EQ(node.engine().operations(), 0);
}

TEST_F(AcquisitionMachine, HoldsNoLaterKeyWhileItWaitsAndKeepsEarlierOnesAlive) {
  Call& holder = take(rival, {"b"});
  const Call& call = node.acquire({"c", "b", "a"}, 1h, {.ttl = 1s});
  world.run_for(5s);
  EXPECT_TRUE(world.store.taken("a"));
  EXPECT_FALSE(world.store.taken("c"));
  rival.release(holder);
  world.run_for(10ms);
  ASSERT_TRUE(call.granted);
  EXPECT_GT(call.lease->remaining(), 950ms);
  world.run_for(1s);
  EXPECT_FALSE(world.store.taken("a"));
}

TEST_F(AcquisitionMachine, KeepsEarlierKeysAliveUnderAShortMaxHold) {
  Call& holder = take(rival, {"b"});
  const Call& call = node.acquire({"a", "b"}, 1h, {.ttl = 30s, .max_hold = 1s});
  world.run_for(5s);
  EXPECT_TRUE(world.store.taken("a"));
  rival.release(holder);
  world.run_for(10ms);
  ASSERT_TRUE(call.granted);
  EXPECT_GT(call.lease->remaining(), 950ms);
  world.run_for(1s);
  EXPECT_FALSE(world.store.taken("a"));
}

TEST_F(AcquisitionMachine, RidesOutOutagesThatCostItTheKeysItHadGathered) {
  Call* holder = &take(rival, {"b"}, {.ttl = 1h});
  const Call& call = node.acquire({"a", "b"}, 1h, {.ttl = 1s});
  for (int outage = 0; outage < 5; ++outage) {
    world.run_for(1s);
    world.faults.refused = 100;
    world.run_for(2s);
    world.faults = {};
    world.run_for(1s);
    Call& next = rival.acquire({"b"}, 1h, {.ttl = 1h});
    world.run_for(10ms);
    rival.release(*holder);
    world.run_for(1s);
    ASSERT_TRUE(next.granted);
    holder = &next;
  }
  rival.release(*holder);
  world.run_for(1s);
  EXPECT_TRUE(call.granted);
}

TEST_F(AcquisitionMachine, HasGivenBackItsKeysWhenItReportsBusy) {
  take(rival, {"b"});
  Call& call = node.acquire({"a", "b", "c"}, {});
  bool any_taken = true;
  call.then = [&] { any_taken = world.store.taken("a") || world.store.taken("c"); };
  world.run_for(1s);
  EXPECT_TRUE(call.busy());
  EXPECT_FALSE(any_taken);
}

TEST_F(QueryMachine, RetriesUntilTheTimeoutAndSaysWhetherItMayHaveRun) {
  const auto ask = [this] {
    std::optional<detail::Result<bool>> answer;
    const auto send = [this](detail::Done<bool> done) {
      node.engine().backend().ping(std::move(done));
    };
    const auto done = [&answer](detail::Result<bool> result) { answer = std::move(result); };
    node.engine().make<detail::Query<bool>>(send, world.now + timeout, done)->start();
    world.run_for(timeout);
    return answer.value();
  };
  world.faults = {.refused = 100};
  EXPECT_FALSE(std::get<detail::Fault>(ask()).may_have_run);
  world.faults = {.lost_replies = 100};
  EXPECT_TRUE(std::get<detail::Fault>(ask()).may_have_run);
  world.faults = {.refused = 100};
  world.after(100ms, [this] { world.faults = {}; });
  EXPECT_TRUE(std::get<bool>(ask()));
}

TEST_F(Machine, TheEngineIsInUseFromTheFirstRequestToTheLastRelease) {
  EXPECT_FALSE(node.engine().in_use());
  Call& call = node.acquire({"a"}, {});
  EXPECT_TRUE(node.engine().in_use());
  world.run_for(1s);
  EXPECT_TRUE(node.engine().in_use());
  node.release(call);
  EXPECT_TRUE(node.engine().in_use());
  world.run_for(2ms);
  EXPECT_FALSE(node.engine().in_use());
}

TEST(DeadlineMachine, CannotBeMovedOnceSeenToHavePassed) {
  const Time start{1h};
  detail::Deadline deadline{start + 10ms};
  EXPECT_TRUE(deadline.move_to(start + 20ms, start));
  EXPECT_EQ(deadline.remaining(start + 20ms), 0ms);
  // A renewal that read the clock just before the observer did.
  EXPECT_FALSE(deadline.move_to(start + 1h, start + 19ms));
  EXPECT_EQ(deadline.remaining(start + 19ms), 0ms);
}

}  // namespace
}  // namespace sim
