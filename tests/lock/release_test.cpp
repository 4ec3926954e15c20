#include "lock/fixture.hpp"

namespace sim {
namespace {

using ReleaseMachine = Machine;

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
  EXPECT_EQ(node.engine().scheduler().pending_cleanups(), 1);
  world.run_for(1s);
  EXPECT_EQ(node.engine().operations(), 0);
}

}  // namespace
}  // namespace sim
