// Three servers, and what else is slow or needs a server of its own. That includes
// a pause, a failover and a restart.
#include <atomic>
#include <filesystem>

#include <latchkey/fence.hpp>

#include "support/shared.hpp"
#include "zookeeper/fixture.hpp"

namespace zookeeper_test {
namespace {

using support::ZooKeeperEnsemble;

void expect_kept(Lock& holder, const Client& rival) {
  EXPECT_TRUE(holder.extend(kLong));
  EXPECT_FALSE(support::granted(Lock::try_acquire(rival, "job")));
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  EXPECT_GT(support::fence_of(Lock(rival, "job", {.fencing = true})), holder.fence());
}

TEST(Ensemble, APausedHolderIsOvertakenAndFencedOff) {
  const ZooKeeperEnsemble servers{{.nodes = 3}};
  struct Notes {
    std::atomic<std::int64_t> fence;
    std::atomic<bool> overtaken;
  };
  const support::Shared<Notes> notes;
  support::Process holder = support::fork_test([&] {
    Lock lock{client_at(servers.url() + "?session_timeout=3s"), "job", {.fencing = true}};
    notes->fence = lock.fence();
    ASSERT_EVENTUALLY(notes->overtaken);
    EXPECT_FALSE(lock.held());
    EXPECT_EQ(lock.release(), ReleaseResult::lost);
  });
  ASSERT_EVENTUALLY(notes->fence > 0);
  holder.pause();
  Lock rival{client_at(servers.url()), "job", {.ttl = kLong, .fencing = true}};
  notes->overtaken = true;
  holder.resume();
  EXPECT_TRUE(support::succeeds(holder));
  EXPECT_TRUE(rival.extend(kLong));

  latchkey::FenceGuard resource;
  resource.run(rival.fence(), [] {});
  EXPECT_ERROR(stale_fence, resource.run(notes->fence, [] {}));
}

TEST(Ensemble, KeepsALockWithoutItsLeader) {
  ZooKeeperEnsemble servers{{.nodes = 3}};
  Lock holder{client_at(servers.url() + kLongSession), "job", {.ttl = kLong, .fencing = true}};
  servers.kill(servers.leader());
  expect_kept(holder, client_at(servers.url()));
}

TEST(Ensemble, KeepsALockOverARestartOfAllThree) {
  ZooKeeperEnsemble servers{{.nodes = 3}};
  Lock holder{client_at(servers.url() + kLongSession), "job", {.ttl = kLong, .fencing = true}};
  for (std::size_t node = 0; node < 3; ++node) servers.kill(node);
  for (std::size_t node = 0; node < 3; ++node) servers.restart(node);
  servers.leader();
  expect_kept(holder, client_at(servers.url()));
}

/// A server that is cut off goes on answering for 30 s, which is far longer than the session.
class CutOff : public testing::Test {
 protected:
  ZooKeeperEnsemble servers{{.nodes = 3, .settings = {"syncLimit=150"}, .proxied = true}};
  const std::size_t leader = servers.leader();
  const std::size_t follower = (leader + 1) % 3;
  const Client rival = client_at("zk://" + servers.address(leader));

  /// Its timeout is short, since its last release can get no answer.
  Client confined_to(std::size_t node, const std::string& session_timeout) const {
    Client own = client_at("zk://" + servers.address(node) + "?session_timeout=" + session_timeout,
                           {.timeout = 3s});
    support::wait_until("a session", [&] { return !support::error_from([&] { own.ping(); }); });
    return own;
  }
};

TEST_F(CutOff, AFollowerThatStillAnswersReadsBacksNoLock) {
  BareSession reader{servers.port(follower)};
  const Lock lock{confined_to(follower, "3s"), "job", {.ttl = kLong}};
  const std::stop_token lost = lock.lost();
  auto waiter = queue_up(rival, rival);
  servers.cut_off(follower);
  EXPECT_TRUE(support::granted(waiter.get()));
  EXPECT_TRUE(lost.stop_requested());
  EXPECT_FALSE(lock);
  EXPECT_THAT(reader.call(zk::requests::get_children("/job")).names, SizeIs(6)) << "it is stale";
}

TEST_F(CutOff, InspectingDoesNotTrustAFollowerThatIsBehind) {
  const Client behind = confined_to(follower, "30s");
  servers.cut_off(follower);
  const Lock lock{rival, "job"};
  EXPECT_ERROR(unavailable, latchkey::inspect(behind, "job"));
}

TEST_F(CutOff, AHolderMovesToAnotherServerInTime) {
  support::FaultProxy to_leader{servers.port(leader)};
  to_leader.refuse();
  Lock lock{client_at("zk://" + servers.address(follower) + ',' + to_leader.address() +
                      "?session_timeout=4s"),
            "job",
            {.ttl = kLong, .fencing = true}};
  to_leader.restore();
  servers.cut_off(follower);
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", 6s)));
  expect_kept(lock, rival);
}

TEST_F(CutOff, ALeaderThatStillAnswersReadsBacksNoLock) {
  BareSession reader{servers.port(leader)};
  const Lock lock{confined_to(leader, "8s"), "job", {.ttl = kLong, .fencing = true}};
  const std::stop_token lost = lock.lost();
  const Client other = client_at("zk://" + servers.address(follower));
  auto waiter = queue_up(other, other);
  servers.cut_off(leader);
  EXPECT_GT(support::fence_of(waiter.get()), lock.fence());
  EXPECT_TRUE(lost.stop_requested());
  EXPECT_FALSE(lock);
  EXPECT_THAT(reader.call(zk::requests::get_children("/job")).names, SizeIs(6)) << "it is stale";
}

TEST(OwnServer, RestartsAfterTheEndOfAFullSession) {
  ZooKeeperEnsemble server;
  const support::Shared<std::atomic<int>> held;
  EXPECT_TRUE(support::succeeds(support::fork_test([&] {
    const Client client = client_at(server.url() + "?session_timeout=4s");
    std::vector<Lock> locks;
    const auto error = support::error_from([&] {
      for (;; ++*held) locks.push_back(Lock{client, "order:" + std::to_string(*held), {kLong}});
    });
    std::_Exit(error.value().code() == latchkey::Errc::refused ? 0 : 1);
  })));
  EXPECT_GT(*held, 2000);
  ASSERT_EVENTUALLY(server.ephemerals().empty());
  server.restart(0);
  server.leader();
  EXPECT_TRUE(support::granted(Lock::try_acquire(client_at(server.url()), "order:0")));
}

TEST(OwnServer, ThatLosesItsDataEndsItsLocksAndServesTheSameClient) {
  ZooKeeperEnsemble server;
  const Client client = client_at(server.url() + kLongSession);
  const Lock lock{client, "job", {.ttl = kLong}};
  const std::stop_token lost = lock.lost();
  server.kill(0);
  std::filesystem::remove_all(server.data_directory());
  server.restart(0);
  EXPECT_EVENTUALLY(lost.stop_requested());
  EXPECT_TRUE(support::granted(Lock::try_acquire(client, "job")));
}

TEST(OwnServer, WhoseRootIsUnreadableStillKeepsASessionAlive) {
  const ZooKeeperEnsemble server;
  const Client client = client_at(server.url() + "/app?session_timeout=2s");
  const Lock lock{client, "job", {.ttl = kLong}};
  using namespace std::string_literals;
  const std::string admin_only =
      "\0\0\0\1/\0\0\0\1\0\0\0\20\0\0\0\5world\0\0\0\6anyone\xff\xff\xff\xff"s;
  BareSession bare{server.port()};
  ASSERT_TRUE(bare.call({zk::Op::set_acl, admin_only}).ok());
  ASSERT_EQ(bare.call(zk::requests::empty_write()).status, zk::Status::no_auth);
  EXPECT_FALSE(support::eventually([&] { return !lock; }, 3s));
  client.ping();
}

TEST(OwnServer, AndAnotherStandaloneOneRunNoJobTogether) {
  const ZooKeeperEnsemble first;
  const ZooKeeperEnsemble second;
  const Client client = client_at(first.url() + ',' + second.address());
  for (int call = 0; call < 4; ++call)
    EXPECT_ERROR_SAYING(refused, "standalone", Lock(client, "job"));
}

TEST(OwnServer, WithLocalSessionsNamesTheSettingThatLocksNeed) {
  const ZooKeeperEnsemble servers{{.nodes = 2, .settings = {"localSessionsEnabled=true"}}};
  const std::size_t leader = servers.leader();
  EXPECT_ERROR_SAYING(refused, "EphemeralOnLocalSession",
                      Lock(client_at("zk://" + servers.address(leader)), "job"));
  EXPECT_ERROR_SAYING(
      unavailable, "localSessionsUpgradingEnabled",
      Lock(client_at("zk://" + servers.address(1 - leader), {.timeout = 3s}), "job"));
}

using OneServer = ZooKeeper;

TEST_F(OneServer, HasTheTimeoutThatTheServerGrantsAndAWaiterOutlivesIt) {
  Lock holder{rival, "job", {.ttl = kLong}};
  auto waiter = queue_up(client_at(url(proxy.address(), "?session_timeout=1s")), rival);
  proxy.swallow();
  EXPECT_EVENTUALLY(nodes().size() == 3);
  proxy.restore();
  EXPECT_EVENTUALLY(nodes().size() == 6);
  holder.release();
  const Lock lock = waiter.get();
  EXPECT_FALSE(lock.empty());
  EXPECT_LE(lock.remaining(), 1s);
}

TEST_F(OneServer, AQueueIsKeptShortEnoughForJavaClients) {
  const Lock holder{rival, "job", {.ttl = kLong}};
  BareSession bare{server().port()};
  std::vector<zk::Request> creates;
  for (int child = 1; child <= 12'000; ++child) {
    creates.push_back(zk::requests::create(chroot + "/job/" + std::to_string(child), {},
                                           zk::NodeKind::persistent));
    if (child % 4000 == 0) {
      ASSERT_TRUE(bare.call(zk::requests::multi(std::exchange(creates, {}))).ok());
    }
  }
  EXPECT_ERROR_SAYING(refused, "12,000", Lock(client, "job"));
  EXPECT_EVENTUALLY(nodes().size() == 3);
}

TEST_F(OneServer, APathWithTooManyChildrenToReadKeepsNoNodes) {
  ASSERT_TRUE(is_free());
  BareSession bare{server().port()};
  const std::string stem = chroot + "/job/" + std::string(60'000, 'n');
  for (int child = 0; child < 300; ++child) {
    const auto create =
        zk::requests::create(stem + std::to_string(child), {}, zk::NodeKind::persistent);
    ASSERT_TRUE(bare.call(create).ok());
  }
  const Client own = client_at(url(server().address()), {.timeout = 2s});
  EXPECT_ERROR(unavailable, Lock::try_acquire(own, "job"));
  EXPECT_EVENTUALLY(nodes().empty());
  EXPECT_TRUE(support::granted(Lock(own, "other")));
}

}  // namespace
}  // namespace zookeeper_test
