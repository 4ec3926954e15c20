#include "lock/fixture.hpp"

namespace sim {
namespace {

using EngineMachine = Machine;

class Counter final : public detail::Operation {
 public:
  Counter(detail::Engine& engine, Time& clock) : Operation{engine}, clock_{clock} {}
  using Operation::retire;

  void check() override { count(checks); }
  void rejoin() override { count(rejoins); }

  int checks = 0;
  int rejoins = 0;

 private:
  void count(int& calls) {
    ++calls;
    clock_ += 1us;
  }

  Time& clock_;
};

// Operations that take the engine 20 ms to visit. It visits the newest first.
class Crowd {
 public:
  static constexpr int size = 20'000;

  Crowd(Node& node, Time& clock) {
    while (all.size() < size) all.push_back(node.engine().make<Counter>(clock));
  }
  Crowd(const Crowd&) = delete;
  Crowd& operator=(const Crowd&) = delete;
  ~Crowd() {
    for (const auto& each : all) each->retire();
  }

  [[nodiscard]] auto count(int Counter::*calls, int value) const {
    return std::ranges::count_if(all, [=](const auto& each) { return *each.*calls == value; });
  }

  std::vector<std::shared_ptr<Counter>> all;
};

TEST_F(EngineMachine, VeryManyOperationsHearOfALostConnectionInSteps) {
  const Crowd crowd{node, world.now};
  node.engine().check_leases();
  node.engine().wake_all_waiters();
  EXPECT_GT(crowd.count(&Counter::checks, 0), Crowd::size / 2);
  EXPECT_GT(crowd.count(&Counter::rejoins, 0), Crowd::size / 2);
  world.run_for(100ms);
  EXPECT_EQ(crowd.count(&Counter::checks, 1), Crowd::size);
  EXPECT_EQ(crowd.count(&Counter::rejoins, 1), Crowd::size);
}

TEST_F(EngineMachine, AConnectionThatKeepsBreakingLeavesNoOperationUnchecked) {
  const Crowd crowd{node, world.now};
  for (int count = 0; count < 10; ++count) {
    world.run_for(1ms);
    node.engine().check_leases();
  }
  EXPECT_EQ(crowd.count(&Counter::checks, 0), 0);

  for (const auto& each : crowd.all) each->checks = 0;
  while (node.engine().checking()) world.run_for(1ms);
  EXPECT_EQ(crowd.count(&Counter::checks, 0), 0) << "after the last break";
}

TEST_F(EngineMachine, ALeaseAmongVeryManyOperationsIsChecked) {
  const Call& call = take(node, {"a"}, {.ttl = 1h});
  const Crowd crowd{node, world.now};
  erase_behind_its_back("a", 50ms);
  EXPECT_FALSE(call.lease->held());
}

TEST_F(EngineMachine, WaitersAmongVeryManyOperationsRejoinOnceEach) {
  take(rival, {"a", "b"});
  for (int count = 0; count < 40; ++count) node.acquire({count % 2 == 0 ? "a" : "b"}, 1h);
  world.run_for(50ms);
  const Crowd crowd{node, world.now};
  world.requests.clear();
  node.engine().wake_all_waiters();
  world.run_for(70ms);
  EXPECT_EQ(world.requests["acquire"], 40);
}

TEST_F(EngineMachine, AnAcquisitionThatEndsBeforeItsVisitDoesNotCountOnAnEarlierKey) {
  world.faults.refused_key = "b";
  const Call& call = node.acquire({"a", "b"}, 1h, {.ttl = 30s});
  world.run_for(10ms);
  world.faults = {};
  while (!world.store.taken("b")) world.run_for(50us);
  world.run_for(800us);
  ASSERT_FALSE(call.granted);

  const Crowd crowd{node, world.now};
  erase_behind_its_back("a", 50ms);
  ASSERT_TRUE(call.granted);
  EXPECT_TRUE(world.store.taken("a"));
}

TEST_F(EngineMachine, AnAcquisitionDoesNotCountOnAKeyWhoseLeaseHasNotBeenToldYet) {
  Call& holder = take(rival, {"b"});
  const Call& call = node.acquire({"a", "b"}, 1h, {.ttl = 30s});
  world.run_for(50ms);
  ASSERT_TRUE(world.store.taken("a"));
  rival.release(holder);
  world.run_for(3500us);  // The grant of "b" is on its way.
  ASSERT_FALSE(call.granted);

  const Crowd crowd{node, world.now};
  erase_behind_its_back("a", 100ms);
  ASSERT_TRUE(call.granted);
  EXPECT_TRUE(call.lease->held());
  EXPECT_TRUE(world.store.taken("a"));
}

TEST_F(EngineMachine, TheEngineIsInUseFromTheFirstRequestToTheLastRelease) {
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

}  // namespace
}  // namespace sim
