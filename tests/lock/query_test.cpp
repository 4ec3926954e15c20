#include <latchkey/detail/lock/query.hpp>

#include "lock/fixture.hpp"

namespace sim {
namespace {

using QueryMachine = Machine;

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

}  // namespace
}  // namespace sim
