#include "lock/fixture.hpp"

namespace sim {
namespace {

using EngineMachine = Machine;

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
