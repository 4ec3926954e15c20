// What the loop must do for a client, on real servers.
#include <latchkey/lock.hpp>

#include "loop/fixture.hpp"
#include "support/replica_set.hpp"

namespace loop_test {
namespace {

TEST(BackgroundThread, ChecksALockWithReplicasWhenItsConnectionBreaks) {
  support::ReplicaSet servers;
  const latchkey::Client client{servers.primary().url(), {.timeout = support::kPatience}};
  const latchkey::Lock lock{client, "job", {.ttl = 1h, .replicas = 1}};
  servers.primary().call({"DEL", "job"});
  servers.primary().call({"CLIENT", "KILL", "TYPE", "normal"});
  EXPECT_EVENTUALLY(!lock.held());
}

}  // namespace
}  // namespace loop_test
