#include "lock/fixture.hpp"

namespace sim {
namespace {

using KeyAcquireMachine = Machine;

TEST_F(KeyAcquireMachine, CountsValidityFromTheSendingLessDrift) {
  const Call& call = take(node, {"a"}, {.ttl = 1000ms, .margin = 100ms});
  EXPECT_EQ(call.deadline, call.began + 1000ms - 12ms - 100ms);
  EXPECT_EQ(world.requests["acquire"], 1);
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
  EXPECT_EQ(node.engine().scheduler().pending_cleanups(), 1);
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
  const Call& holder = take(rival, {"a"}, {.ttl = 1s, .watchdog = false});
  const Call& waiter = node.acquire({"a"}, 1h);
  world.run_for(2s);
  ASSERT_TRUE(waiter.granted);
  EXPECT_LE(waiter.ended, holder.began + 1s + 250ms);
}

}  // namespace
}  // namespace sim
