// Clusters of several real members.

#include "fixture.hpp"

namespace etcd_test {
namespace {

/// All members, beginning with `first`, which is the one that a client then talks to.
std::string url_from(const support::EtcdCluster& etcd, std::size_t first) {
  return "etcd://" + etcd.address(first) + ',' + etcd.address((first + 1) % 3) + ',' +
         etcd.address((first + 2) % 3);
}

void expect_lock_and_queue_to_survive(void (support::EtcdCluster::*fail)(std::size_t)) {
  support::EtcdCluster etcd{{.nodes = 3}};
  const std::size_t leader = etcd.leader();
  const Client client = connect(url_from(etcd, leader), {.timeout = 4s});
  const Client rival = connect(url_from(etcd, (leader + 1) % 3));
  const LockOptions renewed{.ttl = 8s, .fencing = true};
  Lock lock{client, "job", renewed};
  auto waiter = queue_up(client, rival, "job", renewed);
  const Lock unrenewed{rival, "clock", {.ttl = 8s, .watchdog = false, .fencing = true}};

  (etcd.*fail)(leader);
  EXPECT_EVENTUALLY(!unrenewed.held());
  EXPECT_TRUE(lock.held());
  EXPECT_NE(etcd.leader(), leader);
  EXPECT_FALSE(support::granted(Lock::try_acquire(rival, "job")));

  const std::int64_t fence = lock.fence();
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  const Lock next = waiter.get();
  ASSERT_TRUE(next.held());
  EXPECT_GT(next.fence(), fence);
  EXPECT_LT(next.fence(), unrenewed.fence()) << "the waiter lost its place";
}

TEST(EtcdCluster, AHolderKeepsItsLockWhenTheLeaderIsKilled) {
  expect_lock_and_queue_to_survive(&support::EtcdCluster::kill);
}

TEST(EtcdCluster, AHolderKeepsItsLockWhenTheLeaderFreezes) {
  expect_lock_and_queue_to_survive(&support::EtcdCluster::freeze);
}

TEST(EtcdCluster, ALearnerThatIsFirstInTheUrlIsPassedOver) {
  support::EtcdCluster etcd;
  const std::string learner = etcd.address(etcd.add_learner());
  const Client client = connect("etcd://" + learner + ',' + etcd.address(0));
  Lock lock{client, "job", kLasting};
  EXPECT_TRUE(lock.extend(1h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_ERROR_SAYING(unavailable, "voting members",
                      connect("etcd://" + learner, {.timeout = 1s}).ping());
}

TEST(EtcdCluster, AHolderIsToldInTimeWhenTheQuorumIsGone) {
  support::EtcdCluster etcd{{.nodes = 3}};
  const std::size_t leader = etcd.leader();
  const Client client = connect(url_from(etcd, leader), {.timeout = 3s});
  Lock lock{client, "job", {.ttl = 3s, .fencing = true}};
  const std::int64_t fence = lock.fence();
  const std::stop_token lost = lock.lost();

  // The member that is left goes on answering keep-alives until it notices.
  etcd.kill((leader + 1) % 3);
  etcd.kill((leader + 2) % 3);
  std::this_thread::sleep_for(3s);
  EXPECT_FALSE(lock.held()) << "a renewal counted without a quorum";
  EXPECT_EVENTUALLY(lost.stop_requested());
  EXPECT_ERROR(unavailable, Lock::try_acquire(connect(etcd.url(), {.timeout = 300ms}), "other"));

  etcd.restart((leader + 1) % 3);
  const Lock next = Lock::try_acquire_for(connect(etcd.url()), "job", kPatience, kLasting);
  ASSERT_TRUE(next.held());
  EXPECT_GT(next.fence(), fence);
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
}

}  // namespace
}  // namespace etcd_test
