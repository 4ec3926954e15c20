// Locks that are broken or deleted, and how their holders hear of it.
#include "zookeeper/fixture.hpp"
#include "zookeeper/paths.hpp"

namespace zookeeper_test {
namespace {

using latchkey::break_lock;
using latchkey::detail::placeholder_mark;
using testing::StartsWith;

class Break : public ZooKeeper {
 protected:
  /// A holder with Curator's form of name, which never looks at its node.
  std::string hold_as_curator(BareSession& session) const {
    EXPECT_TRUE(support::granted(Lock(client, "other")));
    session.call(zk::requests::create(chroot + "/job", {}, zk::NodeKind::persistent));
    const std::string prefix = chroot + "/job/_c_" + latchkey::detail::random_uuid() + "-lock-";
    return session
        .call(zk::requests::multi(
            {zk::requests::create(prefix, "10.0.0.7", zk::NodeKind::ephemeral_sequential)}))
        .names.at(0);
  }
};

TEST_F(Break, TheHolderHearsAndKeepsOthersOutUntilItLetsGo) {
  Lock lock{client, "job", {.ttl = kLong, .owner = "__REVOKE__"}};
  const std::stop_token lost = lock.lost();
  auto waiter = queue_up(rival, rival);
  EXPECT_EQ(holder().token, lock.token());
  EXPECT_TRUE(break_lock(client_at(url(server().address())), "job", lock.token()));

  EXPECT_EVENTUALLY(lost.stop_requested());
  EXPECT_THAT(holder().token, StartsWith(std::string{placeholder_mark}));
  EXPECT_EQ(holder().owner, "broken: " + std::string{lock.token()});
  EXPECT_FALSE(is_ready(waiter));
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_F(Break, AHolderThatHasNotHeardYetIsToldByItsRelease) {
  Lock lock{client, "job", {.ttl = kLong}};
  EXPECT_TRUE(break_lock(rival, "job", lock.token()));
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_EVENTUALLY(is_free());
}

TEST_F(Break, AHolderThatHangsKeepsOthersOutOnlyForItsLease) {
  Lock lock{client, "job", {.ttl = 1s}};
  EXPECT_TRUE(break_lock(rival, "job", lock.token()));
  EXPECT_FALSE(lock.extend(kLong));
  EXPECT_TRUE(support::granted(Lock::try_acquire_for(rival, "job", kPatience)));
}

TEST_F(Break, AHolderThatIsCutOffKeepsOthersOutUntilItsSessionEnds) {
  const Lock lock{client_at(url(proxy.address(), "?session_timeout=1s")), "job", {.ttl = kLong}};
  proxy.swallow();
  break_lock(rival, "job", lock.token());
  EXPECT_TRUE(support::granted(Lock::try_acquire_for(rival, "job", kPatience)));
  EXPECT_FALSE(lock);
  proxy.restore();
}

// Release 0.1 looks for no mark, and renews with this write.
TEST_F(Break, AMarkedHolderCanRecordNoRenewal) {
  const Lock lock{client, "job", {.ttl = kLong}};
  std::vector<std::string> own = nodes();
  std::erase_if(own, [](const std::string& path) { return path.find("-lock-") == path.npos; });
  const zk::Request renewal = zk::requests::multi({zk::requests::set_data(own.at(0), "30000")});
  BareSession old{server().port()};
  EXPECT_TRUE(old.call(renewal).ok());
  EXPECT_TRUE(break_lock(rival, "job", lock.token()));
  EXPECT_EQ(old.call(renewal).status, zk::Status::no_auth);
}

TEST_F(Break, AnotherLibrarysHolderGetsTheSessionTimeoutToLetGo) {
  BareSession curator{server().port()};
  const std::string node = hold_as_curator(curator);
  const Client contender = client_at(url(server().address(), "?session_timeout=1s"));

  // Curator's Revoker only asks.
  ASSERT_TRUE(curator.call(zk::requests::set_data(node, zk::revoke_message)).ok());
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(contender, "job", 1100ms)));

  const auto began = std::chrono::steady_clock::now();
  const auto reply = proxy.on_next("__REVOKE__", support::Fault::close_before_reply);
  EXPECT_TRUE(break_lock(client, "job", holder().token));
  EXPECT_TRUE(reply.fired());
  EXPECT_THAT(holder().token, StartsWith(std::string{placeholder_mark}));
  EXPECT_GT(holder().remaining, 59min);
  EXPECT_EVENTUALLY(support::granted(Lock::try_acquire(contender, "job")));
  EXPECT_GE(std::chrono::steady_clock::now() - began, 990ms);
}

TEST_F(Break, ThePlaceholderCanBeRemovedAtOnce) {
  const Lock lock{client, "job", {.ttl = kLong}};
  EXPECT_TRUE(break_lock(rival, "job", lock.token()));
  EXPECT_FALSE(break_lock(rival, "job", lock.token()));
  EXPECT_FALSE(is_free());
  EXPECT_TRUE(break_lock(rival, "job", holder().token, {.keep_out = false}));
  EXPECT_TRUE(is_free());
}

TEST_F(Break, TheLossOfAnyNodeIsHeardWithoutAWrite) {
  // The zxid counts every write, and on the shared server earlier tests' sessions may be
  // expiring.
  support::ZooKeeperEnsemble alone;
  const latchkey::Client own =
      latchkey::zookeeper::connect(url(alone.address()), {.timeout = support::kPatience});
  std::vector<Lock> locks;
  std::vector<zk::Request> removals;
  for (const std::string_view marker : zk::markers) {
    const std::string name = "job" + std::to_string(locks.size());
    const Lock& lock = locks.emplace_back(own, name, latchkey::LockOptions{.ttl = kLong});
    for (const std::string& path : alone.ephemerals(chroot + '/')) {
      if (path.find(zk::node_prefix(lock.token(), marker)) == std::string::npos) continue;
      removals.push_back(zk::requests::remove(path));
    }
  }
  const Lock kept{own, "kept", {.ttl = kLong}};
  BareSession bare{alone.port()};
  const zk::Reply removed = bare.call(zk::requests::multi(removals));
  for (const Lock& lock : locks) EXPECT_EVENTUALLY(!lock);
  EXPECT_TRUE(kept);
  EXPECT_EQ(bare.call(zk::requests::exists("/")).zxid, removed.zxid);
}

TEST_F(Break, ALateCopyOfTheCreateRevivesNoLock) {
  Lock lock{client, "job", {.ttl = kLong}};
  const std::vector<std::string> before = nodes();
  std::vector<zk::Request> parts = zk::requests::for_each(before, zk::requests::remove);
  parts.push_back(zk::requests::remove(chroot + "/job"));
  BareSession stalled{server().port()};
  proxy.hold();
  ASSERT_TRUE(stalled.call(zk::requests::multi(parts)).ok());
  parts = {zk::requests::create(chroot + "/job", {}, zk::NodeKind::container)};
  for (const std::string_view marker : zk::markers) {
    parts.push_back(zk::requests::create(chroot + "/job/" + zk::node_prefix(lock.token(), marker),
                                         {}, zk::NodeKind::ephemeral_sequential));
  }
  ASSERT_TRUE(stalled.call(zk::requests::multi(parts)).ok());
  ASSERT_THAT(nodes(), testing::UnorderedElementsAreArray(before));
  proxy.restore();

  EXPECT_FALSE(lock.extend(kLong));
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_EVENTUALLY(nodes().empty());
}

TEST_F(Break, TheOptionsForRedisRestartsAndEvictionChangeNothing) {
  const Client own = client_at(url(server().address()),
                               {.timeout = kPatience, .restart_grace = 1h, .allow_eviction = true});
  const Lock lock{own, "job", {.ttl = 2h}};
  EXPECT_FALSE(is_free());
}

}  // namespace
}  // namespace zookeeper_test
