#include <deque>
#include <future>
#include <stop_token>
#include <thread>

#include <latchkey/async.hpp>

#include "common.hpp"
#include "support/fault_proxy.hpp"
#include "support/replica_set.hpp"

namespace redis_test {
namespace {

class Replicas : public testing::Test {
 protected:
  /// The replica follows through a proxy, so that a test can keep writes from it.
  Replicas() { support::wait_for_sync(primary, replica); }

  bool waits() const { return primary.info("blocked_clients") == "1"; }

  void promote_replica() {
    replica.call({"REPLICAOF", "NO", "ONE"});
    address.retarget(replica.port());
  }

  RedisServer primary;
  support::FaultProxy link{primary.port()};
  RedisServer replica{{.config = "replicaof 127.0.0.1 " + std::to_string(link.port())}};
  support::FaultProxy address{primary.port()};
  const LockOptions replicated{.ttl = 1h, .replicas = 1};
  Warnings warnings;
};

TEST_F(Replicas, EveryKindOfGrantAndExtensionIsOnTheReplicaWhenItReturns) {
  const Client client{primary.url(), patient()};
  link.delay(20ms);
  for (const Resource& resource : {Resource{"job"}, Resource::shared("job"),
                                   Resource::permit("job", 2), Resource::all({"a", "job"})}) {
    Lock lock{client, resource, {.ttl = 1min, .replicas = 1}};
    EXPECT_THAT(replica.call({"GET", "job"}).text, testing::HasSubstr(std::string{lock.token()}));
    ASSERT_TRUE(lock.extend(1h));
    EXPECT_GT(replica.call({"PTTL", "job"}).integer, 60'000);
  }
}

TEST_F(Replicas, ALaggingReplicaConfirmsALockWhileOthersKeepComing) {
  const Client client{primary.url(), patient()};
  link.delay(150ms);
  const std::jthread traffic{[&](const std::stop_token& stop) {
    for (int name = 0; !stop.stop_requested(); ++name) {
      latchkey::async_acquire(client, std::to_string(name), 0s, replicated,
                              [](const std::exception_ptr&, Lock) {});
      std::this_thread::sleep_for(20ms);
    }
  }};
  ASSERT_EVENTUALLY(waits());
  const Lock lock{client, "job", replicated};
  EXPECT_EQ(replica.call({"GET", "job"}), lock.token());
}

TEST_F(Replicas, AHandedOverLockWaitsForThemToo) {
  const Client client{primary.url(), patient()};
  Lock holder{client, "job", kLong};
  auto waiter = wait_for(client, "job", replicated);
  ASSERT_EVENTUALLY(latchkey::inspect(client, "job").waiters == 1);
  link.hold();
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  EXPECT_EVENTUALLY(waits());
  link.restore();
  const Lock next = waiter.get();
  EXPECT_EQ(replica.call({"GET", "job"}), next.token());
}

TEST_F(Replicas, WaitTimesOutSoTheErrorIsDistinctAndTheKeyIsRemoved) {
  const Client client{primary.url(), patient()};
  link.hold();
  for (const Resource& resource : {Resource{"job"}, Resource::shared("job")}) {
    EXPECT_TRUE(fails(Errc::not_replicated, "0 of 1",
                      locking(client, resource, {.ttl = 600ms, .replicas = 1})));
    EXPECT_THAT(primary.keys(), testing::IsEmpty());
  }
}

TEST_F(Replicas, TheProviderForbidsWaitSoTheErrorIsDistinctAndTheKeyIsRemoved) {
  const RedisServer renamed{{.config = "rename-command WAIT \"\""}};
  EXPECT_TRUE(fails(Errc::not_replicated, "needs WAIT",
                    locking(Client{renamed.url(), patient()}, "job", replicated)));
  EXPECT_THAT(renamed.keys(), testing::IsEmpty());

  primary.call(documented_acl());
  primary.call({"ACL", "SETUSER", "app", "-wait"});
  const Client app{"redis://app:secret@" + primary.address(), patient({.prefix = "app:"})};
  EXPECT_TRUE(fails(Errc::not_replicated, "needs WAIT", locking(app, "job", replicated)));
  EXPECT_THAT(primary.keys(), testing::IsEmpty());
  primary.call({"ACL", "SETUSER", "app", "+wait"});
  EXPECT_FALSE(is_busy(app, "job", replicated));
}

TEST_F(Replicas, WaitDoesNotStallOtherCallers) {
  const Client client{primary.url(), patient()};
  Lock held{client, "held", replicated};
  link.hold();
  auto stalled = wait_for(client, "job", replicated);
  ASSERT_EVENTUALLY(waits());

  expect_hand_over(client, client, "other", "other", "other", {.replicas = 0});
  EXPECT_TRUE(is_busy(client, "held", replicated));
  EXPECT_EQ(held.release(), ReleaseResult::released);
  EXPECT_EQ(stalled.wait_for(0s), std::future_status::timeout);
  link.restore();
  EXPECT_TRUE(support::granted(stalled.get()));
}

// On a new connection, WAIT succeeds at once unless that connection has written.
TEST_F(Replicas, ARetriedAcquireStillWaitsForThem) {
  const Client client{address.url(), patient()};
  for (const Resource& resource : {Resource{"job"}, Resource::shared("job")}) {
    for (const char* lost_reply : {"job", "WAIT"}) {
      SCOPED_TRACE(lost_reply);
      locking(client, resource, replicated)();  // The script is loaded, so the next request runs.
      link.hold();
      const auto rule = address.on_next(lost_reply, support::Fault::close_before_reply);
      auto bid = wait_for(client, resource, replicated);
      rule.wait();
      const auto before = primary.calls("wait");
      EXPECT_EVENTUALLY(primary.calls("wait") >= before + 2);
      EXPECT_EQ(bid.wait_for(0s), std::future_status::timeout);
      link.restore();
      EXPECT_TRUE(support::granted(bid.get()));
    }
  }
}

TEST_F(Replicas, AnExtensionThatTheyMissDoesNotCount) {
  Lock lock{Client{primary.url()}, "job", {.ttl = 1min, .replicas = 1}};
  link.hold();
  EXPECT_TRUE(fails(Errc::not_replicated, "0 of 1", [&] { static_cast<void>(lock.extend(1h)); }));
  EXPECT_TRUE(lock.held());
  EXPECT_LE(lock.remaining(), 1min);
}

TEST_F(Replicas, RenewalsThatTheyMissLetTheLeaseRunOut) {
  const Client client{primary.url(), warnings.listen({})};
  const Lock lock{client, "job", {.ttl = 3s, .watchdog = true, .replicas = 1}};
  link.hold();
  ASSERT_EVENTUALLY(replica.call({"EXISTS", "job"}) == 0);
  EXPECT_FALSE(lock.held()) << "the replica could be promoted, and grant the lock now";
  EXPECT_EVENTUALLY(warnings.of(Kind::lost).size() == 1);
  EXPECT_THAT(warnings.of(Kind::renewal_failed), testing::Contains(testing::HasSubstr("0 of 1")));
}

TEST_F(Replicas, ManyRenewalsThatWaitForThemCostNoOtherLockItsLease) {
  const Client client{primary.url(), {.timeout = 30s}};
  std::vector<std::future<Lock>> calls;
  for (int index = 0; index < 1500; ++index) {  // More than a window.
    const auto result = std::make_shared<std::promise<Lock>>();
    calls.push_back(result->get_future());
    latchkey::async_acquire(
        client, std::to_string(index), 0s, replicated,
        [result](const std::exception_ptr&, Lock lock) { result->set_value(std::move(lock)); });
  }
  std::deque<Lock> locks;
  for (auto& call : calls) locks.push_back(call.get());
  Lock plain{client, "plain", {.ttl = 2h, .replicas = 0}};

  link.hold();
  for (Lock& lock : locks) latchkey::async_extend(lock, 1h, [](auto&&...) {});
  ASSERT_EVENTUALLY(waits());
  EXPECT_TRUE(plain.extend(3h));
  EXPECT_TRUE(waits());
  link.restore();
  for (Lock& lock : locks) latchkey::async_release(std::move(lock), [](ReleaseResult) {});
}

TEST_F(Replicas, ThePrimaryDiesBeforeReplicatingAndWithAcknowledgementThereIsOneHolder) {
  const Client client{address.url(), patient()};
  Lock early{client, "early", replicated};
  link.swallow();
  auto late = wait_for(client, "late", replicated);
  ASSERT_EVENTUALLY(waits());
  primary.kill();
  replica.call({"REPLICAOF", "NO", "ONE"});

  const Client rival{replica.url(), patient()};
  EXPECT_TRUE(is_busy(rival, "early"));
  const Lock winner = Lock::try_acquire(rival, "late");
  EXPECT_TRUE(winner.held());
  address.retarget(replica.port());
  EXPECT_EVENTUALLY(latchkey::inspect(rival, "late").waiters == 1);
  EXPECT_EQ(late.wait_for(0s), std::future_status::timeout);
  EXPECT_EQ(early.release(), ReleaseResult::released);

  // The loser's wait has to end somehow: it gets its turn, and then finds no replica.
  replica.call({"ACL", "SETUSER", "default", "-wait"});
  replica.call({"DEL", "late"});
  EXPECT_TRUE(fails(Errc::not_replicated, "WAIT", [&] { static_cast<void>(late.get()); }));
}

TEST_F(Replicas, ThePrimaryDiesBeforeReplicatingAndWithoutAcknowledgementOrGraceTheHolderIsTold) {
  link.swallow();
  Lock holder{Client{address.url(), patient({.restart_grace = 0s})},
              "job",
              {.ttl = 1h, .fencing = true, .replicas = 0}};
  const std::stop_token told = holder.lost();
  promote_replica();
  const Lock rival{Client{replica.url(), patient({.restart_grace = 0s})},
                   "job",
                   {.ttl = 1h, .fencing = true, .replicas = 0}};
  EXPECT_GT(rival.fence(), holder.fence());
  primary.kill();
  EXPECT_EVENTUALLY(told.stop_requested());
  EXPECT_EQ(holder.release(), ReleaseResult::lost);
  EXPECT_EQ(replica.call({"GET", "job"}), rival.token());
}

TEST_F(Replicas, ThePrimaryIsDemotedBehindTheSameAddress) {
  const std::vector<std::pair<Resource, LockOptions>> requests{
      {"job", kLong}, {"job", kFenced}, {Resource::shared("job"), kLong}};
  std::vector<Client> clients;
  while (clients.size() < requests.size()) clients.emplace_back(address.url(), patient()).ping();
  Lock holder{Client{address.url(), patient()}, "held", kLong};
  primary.call({"SET", "job", "stale"});
  support::wait_for_sync(primary, replica);

  // The demoted server keeps its clients, and a lock that the new primary has released.
  promote_replica();
  replica.call({"DEL", "job"});
  const support::Port nowhere;
  primary.call({"REPLICAOF", "127.0.0.1", std::to_string(nowhere.number())});

  for (std::size_t index = 0; index < requests.size(); ++index) {
    EXPECT_FALSE(is_busy(clients[index], requests[index].first, requests[index].second));
  }
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  EXPECT_EQ(replica.call({"EXISTS", "held"}), 0);
  EXPECT_TRUE(fails(Errc::unavailable, "connect to the primary",
                    locking(Client{primary.url(), {.timeout = 1s}})));
}

TEST_F(Replicas, ThePrimaryIsDemotedBetweenAGrantAndItsConfirmation) {
  const Client client{address.url(), patient()};
  const auto confirmation = address.on_next("WAIT", support::Fault::hold_request);
  auto taken = wait_for(client, "job", kLong);
  confirmation.wait();
  support::wait_for_sync(primary, replica);
  promote_replica();
  primary.call({"REPLICAOF", "127.0.0.1", std::to_string(replica.port())});
  confirmation.release();

  const Lock lock = taken.get();
  EXPECT_TRUE(lock.held());
  EXPECT_EQ(replica.call({"GET", "job"}), lock.token());
}

}  // namespace
}  // namespace redis_test
