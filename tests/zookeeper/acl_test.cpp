// Who can touch the nodes of a client that logs in.
#include <atomic>

#include "zookeeper/fixture.hpp"

namespace zookeeper_test {
namespace {

class Acl : public ZooKeeper {
 protected:
  Client as(const std::string& login, const std::string& parameters = "") const {
    return client_at(url(login + '@' + server().address(), kLongSession + parameters));
  }
};

TEST_F(Acl, OnlyTheCreatorsIdentityCanChangeOrDeleteALock) {
  Lock lock{as("app:secret"), "job", {.ttl = kLong, .owner = "web-1"}};
  BareSession stranger{server().port()};
  ASSERT_THAT(nodes(), SizeIs(3));
  for (const std::string& node : nodes()) {
    for (const zk::Request& request :
         {zk::requests::remove(node), zk::requests::set_data(node, "x"),
          zk::requests::make_read_only(node)}) {
      EXPECT_EQ(stranger.call(request).status, zk::Status::no_auth);
    }
  }
  for (const Client& other : {rival, as("other:secret"), as("app:wrong")}) {
    EXPECT_EQ(latchkey::inspect(other, "job").holders.at(0).owner, "web-1");
    EXPECT_ERROR_SAYING(denied, "acl=open", Lock::try_acquire(other, "job"));
    EXPECT_ERROR(denied, latchkey::break_lock(other, "job", lock.token()));
    EXPECT_ERROR(denied, latchkey::break_lock(other, "job", lock.token(), {.keep_out = false}));
  }
  EXPECT_TRUE(lock.extend(kLong));
  EXPECT_TRUE(support::granted(Lock(as("other:secret"), "another")));

  auto waiter = queue_up(as("app:secret"), rival);
  EXPECT_TRUE(latchkey::break_lock(as("app:secret"), "job", lock.token()));
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_TRUE(support::granted(waiter.get()));
}

// Release 0.1, Curator and kazoo all make open nodes.
TEST_F(Acl, TheSameUserSharesALockWhateverAclItsNodesHave) {
  Lock lock{as("app:secret"), "job", {.ttl = kLong}};
  auto waiter = queue_up(as("app:secret", "&acl=open"), rival);
  EXPECT_FALSE(is_ready(waiter));
  lock.release();
  EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
}

TEST_F(Acl, UsersShareALockThatIsOpenOrWhosePathWasMadeForThem) {
  const auto take_turns = [&](const Client& first, const Client& second) {
    Lock lock{first, "job", {.ttl = kLong}};
    auto waiter = queue_up(second, rival);
    auto anonymous = queue_up(client, rival);
    EXPECT_EQ(lock.release(), ReleaseResult::released);
    EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
    EXPECT_EQ(anonymous.get().release(), ReleaseResult::released);
  };
  take_turns(as("app:secret", "&ACL=Open"), as("other:secret", "&acl=open"));

  BareSession bare{server().port()};
  bare.call(zk::requests::remove(chroot + "/job"));
  ASSERT_TRUE(bare.call(zk::requests::create(chroot + "/job", {}, zk::NodeKind::persistent)).ok());
  take_turns(as("app:secret"), as("other:secret"));
}

TEST_F(Acl, AHolderKeepsAndReleasesItsLockAfterItsPasswordHasChanged) {
  std::atomic<int> calls = 0;
  const auto credentials = [&calls] {
    return latchkey::Credentials{"app", "password" + std::to_string(++calls)};
  };
  const Client own =
      client_at(url(proxy.address()), {.timeout = kPatience, .credentials = credentials});
  Lock lock{own, "job", {.ttl = kLong}};
  EXPECT_ERROR(denied, is_free());
  proxy.cut();
  EXPECT_TRUE(lock.extend(kLong));
  EXPECT_EQ(calls, 2);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_THAT(nodes(), IsEmpty());
}

}  // namespace
}  // namespace zookeeper_test
