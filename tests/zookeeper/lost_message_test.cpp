// Requests and replies that are lost or late, and connections that break.
#include "zookeeper/fixture.hpp"

namespace zookeeper_test {
namespace {

using support::Fault;

class LostMessage : public ZooKeeper {
 protected:
  // The lock's path exists, so that the first create succeeds.
  LostMessage() { EXPECT_EQ(Lock(client, "job").release(), ReleaseResult::released); }

  Client hasty() const {
    Client own = client_at(url(proxy.address()), {.timeout = 300ms});
    support::wait_until("a session", [&] { return !support::error_from([&] { own.ping(); }); });
    return own;
  }
};

TEST_F(LostMessage, ACreateWhoseReplyIsLostLeavesNoOrphan) {
  const auto rule = proxy.on_next("__WRIT__", Fault::close_before_reply);
  Lock lock{client, "job", {.ttl = kLong}};
  EXPECT_TRUE(rule.fired());
  EXPECT_THAT(nodes(), SizeIs(3));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_THAT(nodes(), IsEmpty());
}

TEST_F(LostMessage, AnAcquireThatGaveUpIsClearedAwayEvenAfterItsTtl) {
  const Client own = hasty();
  proxy.refuse();
  const auto rule = proxy.on_next("__WRIT__", Fault::close_before_reply);
  EXPECT_ERROR(unavailable, Lock::try_acquire(own, "job", {.ttl = 10ms}));
  rule.wait();
  // The release is given up after the TTL and the timeout.
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", 600ms)));
  proxy.restore();
  EXPECT_EVENTUALLY(nodes().empty());
}

TEST_F(LostMessage, ACreateThatArrivesAfterTheSessionHasMovedMakesNothing) {
  const Client own = hasty();
  const auto rule = proxy.on_next("__WRIT__", Fault::hold_request);
  EXPECT_ERROR(unavailable, Lock::try_acquire(own, "job", {.ttl = kLong}));
  EXPECT_EVENTUALLY(!support::error_from([&] { own.ping(); }));
  rule.release();
  ASSERT_EVENTUALLY(proxy.pending_bytes() == 0);
  EXPECT_TRUE(is_free());
  EXPECT_THAT(nodes(), IsEmpty());
}

// The session is too long for a heartbeat to come due.
TEST_F(LostMessage, ACreateThatRunsAfterTheSearchForItsNodesIsClearedAway) {
  proxy.on_next("__WRIT__", Fault::close_before_reply);
  Lock lock{client, "job", {.ttl = kLong}};
  const auto own = nodes();
  const std::string prefix = chroot + "/job/_c_" + std::string{lock.token()} + "-lock-";
  BareSession stalled{server().port()};
  const auto create_late = [&] {
    ASSERT_TRUE(
        stalled.call(zk::requests::create(prefix, {}, zk::NodeKind::ephemeral_sequential)).ok());
  };

  create_late();
  EXPECT_EVENTUALLY(nodes().size() == own.size());
  EXPECT_THAT(nodes(), testing::UnorderedElementsAreArray(own));
  const Lock next = [&] {  // It keeps the lock's path in being.
    auto waiter = queue_up(rival, rival);
    EXPECT_EQ(lock.release(), ReleaseResult::released);
    return waiter.get();
  }();

  create_late();
  proxy.cut();  // The search also outlasts a connection.
  EXPECT_EVENTUALLY(!support::error_from([&] { client.ping(); }));
  EXPECT_EVENTUALLY(nodes().size() == own.size());
  EXPECT_THAT(nodes(), testing::Each(HasSubstr(std::string{next.token()})));
}

TEST_F(LostMessage, AReleaseWhoseReplyIsLostIsUnknownAndSparesTheNextHolder) {
  Lock lock{client, "job", {.ttl = kLong}};
  auto waiter = queue_up(rival, rival);
  proxy.on_next("__WRIT__", Fault::close_before_reply);
  EXPECT_EQ(lock.release(), ReleaseResult::unknown);
  EXPECT_EQ(waiter.get().release(), ReleaseResult::released);
}

TEST_F(LostMessage, ARenewalWhoseReplyIsLostIsSentAgain) {
  Lock lock{client, "job", {.ttl = 1min}};
  const auto rule = proxy.on_next("__WRIT__", Fault::close_before_reply);
  EXPECT_TRUE(lock.extend(kLong));
  EXPECT_TRUE(rule.fired());
  EXPECT_GT(lock.remaining(), 1min);
}

TEST_F(LostMessage, ALeaseThatEndsDuringAnOutageIsRemovedAfterIt) {
  const Lock lock{client, "job", {.ttl = 300ms}};
  proxy.refuse();
  proxy.cut();
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", 400ms)));
  EXPECT_FALSE(lock);
  proxy.restore();
  EXPECT_EVENTUALLY(nodes().empty());
}

TEST_F(LostMessage, ADisconnectAloneIsNoLoss) {
  Lock lock{client, "job", {.ttl = kLong}};
  const std::stop_token lost = lock.lost();
  const auto before = nodes();
  proxy.refuse();
  proxy.cut(support::Close::reset);
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(rival, "job", 100ms)));
  EXPECT_TRUE(lock);
  proxy.restore();
  EXPECT_TRUE(lock.extend(kLong));
  EXPECT_THAT(nodes(), testing::UnorderedElementsAreArray(before));
  EXPECT_FALSE(lost.stop_requested());
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(LostMessage, AWaiterKeepsItsPlaceAndMissesNoReleaseWhileDisconnected) {
  Lock holder{rival, "job", {.ttl = kLong}};
  auto first = queue_up(client, rival);
  auto second = queue_up(rival, rival);
  proxy.refuse();
  proxy.cut();
  holder.release();
  proxy.restore();
  Lock lock = first.get();
  EXPECT_TRUE(lock);
  EXPECT_FALSE(is_ready(second));
  lock.release();
  EXPECT_TRUE(support::granted(second.get()));
}

TEST_F(LostMessage, AWriteThatHangsIsFollowedByAPing) {
  const auto rule = proxy.on_next("/", Fault::hold_reply);
  const std::size_t sent = proxy.request_bytes() + zk::requests::empty_write().frame(1).size();
  auto call = std::async(std::launch::async, [&] { client.ping(); });
  EXPECT_EVENTUALLY(proxy.request_bytes() == sent + zk::requests::ping().frame(1).size());
  rule.release();
  call.get();
  EXPECT_EQ(proxy.accepted(), 1U);
}

}  // namespace
}  // namespace zookeeper_test
