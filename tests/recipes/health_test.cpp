#include "recipes/fixture.hpp"
#include "recipes/troubles.hpp"

namespace recipes {
namespace {

using HealthTest = WithRedis;

TEST_F(HealthTest, ItIsHowTheLastCallEnded) {
  const Client hasty = impatient();
  EXPECT_EQ(hasty.health().error, Errc::unavailable);
  client.ping();
  EXPECT_TRUE(client.health());
  server.kill();
  EXPECT_ERROR(unavailable, Lock::try_acquire(hasty, "job"));
  const Health health = hasty.health();
  EXPECT_EQ(health.error, Errc::unavailable);
  EXPECT_THAT(health.message, testing::AllOf(HasSubstr(server.address()), HasSubstr("refused")));
}

TEST_F(HealthTest, AnIdleClientNoticesTroubleAndItsEnd) {
  for (const Trouble& trouble : troubles) {
    ASSERT_EVENTUALLY(client.health());
    trouble.begin(server);
    ASSERT_EVENTUALLY(!client.health());
    EXPECT_EQ(client.health().error, Errc::refused);
    EXPECT_THAT(client.health().message, HasSubstr(trouble.cause));
    trouble.end(server);
  }
}

TEST_F(HealthTest, ACallThatWritesNothingDoesNotHideAFullServer) {
  ASSERT_TRUE(run_once(client, "job", 1h, [] {}));
  server.call({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_ERROR(refused, client.ping());
  EXPECT_FALSE(run_once(client, "job", 1h, [] {}));
  EXPECT_FALSE(client.health());
}

TEST_F(HealthTest, ItIsFalseWhereACommandThatEveryLockNeedsIsDenied) {
  for (const char* command : {"set", "evalsha"}) {
    client.ping();
    server.call({"ACL", "SETUSER", "default", std::string{'-'} + command});
    EXPECT_EVENTUALLY(client.health().error == Errc::denied);
    server.call({"ACL", "SETUSER", "default", "+@all"});
  }
}

TEST_F(HealthTest, ItAnswersWhileTheServerIsFrozen) {
  const Client patient{server.url(), {.timeout = 1h}};
  patient.ping();
  const Client hasty{server.url(), {.timeout = 1s}};
  ASSERT_EVENTUALLY(hasty.health());
  server.freeze();
  EXPECT_TRUE(patient.health());
  EXPECT_EVENTUALLY(!hasty.health());
  server.thaw();
  EXPECT_EVENTUALLY(hasty.health());
}

TEST_F(HealthTest, TroubleWithOneLockIsNotTheStores) {
  client.ping();
  server.call({"HSET", "data", "field", "value"});
  EXPECT_ERROR(refused, Lock(client, "data"));
  EXPECT_TRUE(client.health());
}

TEST_F(HealthTest, PingFailsWhereSetIsDeniedOrReplicasAreMissing) {
  server.call({"ACL", "SETUSER", "reader", "on", ">pw", "~*", "+@all", "-set"});
  EXPECT_ERROR_SAYING(denied, "set", Client{"redis://reader:pw@" + server.address()}.ping());
  server.call({"CONFIG", "SET", "min-replicas-to-write", "1"});
  EXPECT_ERROR_SAYING(unavailable, "NOREPLICAS", impatient().ping());
}

}  // namespace
}  // namespace recipes
