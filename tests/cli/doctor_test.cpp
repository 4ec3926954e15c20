#include "cli/program.hpp"
#include "support/fault_proxy.hpp"
#include "support/replica_set.hpp"

namespace cli_test {
namespace {

using CliDoctor = ProgramOnRedis;

TEST_F(CliDoctor, ChecksEverythingAndLeavesNoLock) {
  const Finished result = latchkey({"doctor"});
  for (const char* line : {"round trip", "ok    locking", "ok    fencing", "ok    waiting",
                           "ok    eviction", "warn  persistence", "ok    replication"}) {
    EXPECT_TRUE(ended(result, 0, line));
  }
  EXPECT_THAT(redis.keys(), testing::Each(testing::EndsWith(":fence")));
}

TEST_F(CliDoctor, FailsAServerThatEvicts) {
  redis.call({"CONFIG", "SET", "maxmemory-policy", "volatile-lru"});
  EXPECT_TRUE(ended(latchkey({"doctor"}), 0, "no memory limit"));
  redis.call({"CONFIG", "SET", "maxmemory", "100mb"});
  EXPECT_TRUE(ended(latchkey({"doctor"}), 1, "FAIL  eviction"));
}

TEST_F(CliDoctor, SeesAnAppendOnlyFileReplicasAndAReplica) {
  support::ReplicaSet set{1, {.args = {"--appendonly", "yes"}}};
  const Finished primary = latchkey({"doctor", "--url", set.primary().url()});
  EXPECT_TRUE(ended(primary, 0, "ok    persistence"));
  EXPECT_TRUE(ended(primary, 0, "--replicas 1"));
  const Finished replica = latchkey({"doctor", "--timeout", "1s", "--url", set.replica().url()});
  EXPECT_TRUE(ended(replica, 1, "FAIL  locking"));
  EXPECT_TRUE(ended(replica, 1, "FAIL  replication"));
}

TEST_F(CliDoctor, SaysWhatAnAclTakesAway) {
  use_acl({"~app:*", "+@all", "-@dangerous", "-ping"});
  EXPECT_TRUE(ended(latchkey({"doctor"}), 1, "give their --prefix"));
  const Finished result = latchkey({"doctor", "--prefix", "app:"});
  for (const char* line : {"not measured", "ok    locking", "ok    fencing", "waiters poll",
                           "eviction, persistence and replication are unknown"}) {
    EXPECT_TRUE(ended(result, 0, line));
  }
  use_acl({"resetkeys", "~latchkey-doctor-*", "+@all"});
  EXPECT_TRUE(ended(latchkey({"doctor"}), 0, "warn  fencing"));
}

TEST_F(CliDoctor, AQueueThatTheUserMayNotCountIsNotTakenForPolling) {
  use_acl({"~*", "allchannels", "+@all", "-zcount"});
  const Finished result = latchkey({"doctor"});
  EXPECT_TRUE(ended(result, 0, "+zcount"));
  EXPECT_THAT(result.out, Not(HasSubstr("waiters poll")));
}

TEST_F(CliDoctor, NamesPublishWhenScriptsMayNotUseIt) {
  use_acl({"~*", "allchannels", "+@all", "-publish"});
  const Finished result = latchkey({"doctor"});
  EXPECT_TRUE(ended(result, 0, "warn  waiting"));
  EXPECT_TRUE(ended(result, 0, "+publish"));
}

TEST_F(CliDoctor, WarnsOfADistantServer) {
  support::FaultProxy proxy{redis.port()};
  proxy.delay(std::chrono::milliseconds{11});
  EXPECT_TRUE(ended(latchkey({"doctor", "--url", proxy.url()}), 0, "warn  round trip"));
}

TEST_F(CliDoctor, AWrongPasswordAndAnOutageHaveTheirOwnCodes) {
  EXPECT_EQ(latchkey({"doctor", "--url", "redis://nobody:x@" + redis.address()}).status, 77);
  redis.kill();
  EXPECT_TRUE(ended(latchkey({"doctor", "--timeout", "100ms"}), 69, redis.address()));
}

}  // namespace
}  // namespace cli_test
