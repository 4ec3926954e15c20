#include "lock/fixture.hpp"

namespace sim {
namespace {

using LeaseMachine = Machine;

TEST_F(LeaseMachine, RenewsEveryThirdOfTheTtl) {
  const Call& call = take(node, {"a"}, {.ttl = 3s, .watchdog = true});
  world.run_for(10500ms);
  EXPECT_TRUE(call.lease->held());
  EXPECT_EQ(std::ranges::count(world.renewals, false, &detail::Renewal::routine), 10);
}

TEST_F(LeaseMachine, AShortHoldCostsNoRequestAndALossIsHeardWithinASecond) {
  Call& call = take(node, {"a"});
  world.run_for(700ms);
  EXPECT_THAT(world.renewals, testing::IsEmpty());
  world.run_for(4s);
  EXPECT_EQ(std::ranges::count(world.renewals, true, &detail::Renewal::routine), 6);
  world.run_for(551ms);  // The next check has just been answered.
  erase_behind_its_back("a", 1s, false);
  EXPECT_FALSE(call.lease->held());
}

TEST_F(LeaseMachine, KeepsTheMarkersThatLastLongestAndChecksThemRarely) {
  std::vector<detail::LeasePtr> markers;
  for (int count = 0; count < 10'002; ++count) {
    Call& call = take(node, {std::to_string(count)}, {.ttl = count == 0 ? 2h : 1h});
    markers.push_back(call.lease);
    call.lease->leave_to_expire();
    node.forget(call);
  }
  world.run_for(50s);
  EXPECT_TRUE(markers[0]->held() && markers[3]->held());
  EXPECT_TRUE(markers[1]->closed() && markers[2]->closed());
  EXPECT_LT(world.renewals.size(), 300U * 70);
  for (const detail::LeasePtr& marker : markers) marker->close();
  markers.clear();
  world.run_for(1s);
  world.broken.erase("no key is left");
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
  const Call& call = take(node, {"a"}, {.ttl = 600ms, .watchdog = false});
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
  EXPECT_EQ(std::ranges::count(world.renewals, false, &detail::Renewal::routine), 5);
  EXPECT_TRUE(call.lease->held());
}

TEST_F(LeaseMachine, ACheckRestoresTheStoresLeaseAndLeavesTheDeadline) {
  const Call& call = take(node, {"a"}, {.ttl = 10s, .watchdog = false});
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
}

TEST_F(LeaseMachine, ReleasesAfterACheckThatRanLate) {
  const Call& call = take(node, {"a"}, {.ttl = 2s, .watchdog = false});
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
  Call& call = take(node, {"a"}, {.ttl = 1h, .watchdog = false});
  Node::watch(call);
  world.store.session = 300ms;
  node.engine().check_leases();
  world.run_for(300ms);
  EXPECT_TRUE(call.lease->held());
  world.run_for(1ms);
  EXPECT_TRUE(call.loss->stop_requested());
}

TEST(Grant, ExpiresSoonAfterAStoreLimitThatIsFarShorterThanTheTtl) {
  const latchkey::detail::Time sent{1h};
  latchkey::detail::Grant grant;
  grant.confirm(sent, {.ttl = 24h}, sent + 10s);
  EXPECT_EQ(grant.end, sent + 10s);
  EXPECT_EQ(grant.expiry, sent + 10s + 102ms);
  grant.confirm(sent, {.ttl = 24h}, latchkey::detail::never);
  EXPECT_EQ(grant.expiry, sent + 24h);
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

}  // namespace
}  // namespace sim
