#include "lock/fixture.hpp"

namespace sim {
namespace {

using AcquisitionMachine = Machine;

TEST_F(AcquisitionMachine, HoldsNoLaterKeyWhileItWaitsAndKeepsEarlierOnesAlive) {
  Call& holder = take(rival, {"b"});
  const Call& call = node.acquire({"c", "b", "a"}, 1h, {.ttl = 1s, .watchdog = false});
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

TEST_F(AcquisitionMachine, DoesNotCountOnAKeyThatMayHaveBeenLostBeforeTheOthersWereGranted) {
  world.faults.refused_key = "b";
  const Call& call = node.acquire({"a", "b"}, 1h, {.ttl = 30s});
  world.run_for(10ms);
  world.faults = {};
  ASSERT_TRUE(world.store.taken("a"));
  ASSERT_FALSE(call.granted);
  world.store.erase("a");
  node.engine().check_leases();
  world.run_for(timeout);
  ASSERT_TRUE(call.granted);
  EXPECT_TRUE(world.store.taken("a"));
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

TEST_F(AcquisitionMachine, ReportsOnceWhenManyKeysAreOutOfTimeAsTheyStart) {
  std::vector<std::string> names;
  for (int index = 100; index < 120; ++index) names.push_back(std::to_string(index));
  Call& holder = take(rival, {"100"});
  const Call& call = node.acquire(names, 1s, {.ttl = 1h});
  world.run_for(50ms);
  const auto before = world.requests["acquire"];
  rival.release(holder);
  while (world.requests["acquire"] == before) world.run_for(100us);
  node.pause(2s + timeout);  // With the claim of the first key in flight.
  world.run_for(3s + timeout);
  EXPECT_TRUE(call.failed_with(Errc::unavailable));
  EXPECT_FALSE(world.store.taken("100"));
}

TEST_F(AcquisitionMachine, StartsOverIfTheSessionEndsBetweenTwoGrants) {
  world.faults.most_delay = timeout / 2;  // So the two requests arrive far apart.
  const Call& call = node.acquire({"a", "b"}, 1h, {.ttl = 1h});
  while (world.requests["acquire"] < 2) world.run_for(1us);
  world.faults = {};
  while (!world.store.taken("a") && !world.store.taken("b")) world.run_for(100us);
  world.run_for(1ms);
  ASSERT_NE(world.store.taken("a"), world.store.taken("b"));
  world.store.erase(world.store.taken("a") ? "a" : "b");
  node.engine().lose_leases("the session expired");
  world.run_for(timeout);
  EXPECT_TRUE(call.granted);
  EXPECT_TRUE(world.store.taken("a") && world.store.taken("b"));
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

}  // namespace
}  // namespace sim
