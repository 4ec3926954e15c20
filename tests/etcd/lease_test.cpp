// Leases, the queue, and requests that are lost or late.

#include <set>

#include <latchkey/list.hpp>

#include "bare_backend.hpp"
#include "fixture.hpp"
#include "support/fault_proxy.hpp"

namespace etcd_test {
namespace {

using support::Fault;
using support::FaultProxy;

TEST_F(Etcd, ListReadsMoreLocksThanOneRangeHasAndLeavesOutData) {
  std::vector<std::string> names;
  for (int number = 1000; number < 1520; ++number) names.push_back(std::to_string(number));
  const Lock all{client, Resource::all(names), kLasting};
  cluster->etcdctl({"put", prefix + "data/1234", "no lease"});

  std::vector<std::string> listed;
  for (const auto& lock : latchkey::list(rival)) listed.push_back(lock.name);
  EXPECT_EQ(listed, names);
}

TEST_F(Etcd, CyclesShareOneLeaseAndOneConnection) {
  const FaultProxy proxy{cluster->port()};
  const Client through = connect_to(proxy.address());
  std::set<std::string> leases;
  for (int cycle = 0; cycle < 5; ++cycle) {
    const Lock lock{through, "job", kLasting};
    leases.insert(lease_of("job"));
  }
  EXPECT_EQ(leases.size(), 1U);
  EXPECT_EQ(proxy.accepted(), 1U);

  const Lock one{through, "one", kLasting};
  const Lock two{through, "two", kLasting};
  EXPECT_NE(lease_of("one"), lease_of("two"));
}

TEST_F(Etcd, ALockOnAnOldSpareLeaseStillLastsItsTtl) {
  Lock{client, "job", {.ttl = 60s}}.release();
  const Lock clock{rival, "clock", {.ttl = 60s}};
  ASSERT_EVENTUALLY(inspect(rival, "clock").remaining < 60s);

  const Lock lock{client, "job", {.ttl = 60s}};
  EXPECT_GT(inspect(rival, "job").remaining, inspect(rival, "clock").remaining);
}

TEST_F(Etcd, ARevokedSpareLeaseIsReplaced) {
  Lock lock{client, "job", kLasting};
  const std::string lease = lease_of("job");
  lock.release();
  cluster->etcdctl({"lease", "revoke", lease});
  EXPECT_TRUE(support::granted(Lock::try_acquire(client, "job", kLasting)));
}

TEST_F(Etcd, AVeryLongLeaseIsNotLeftBehind) {
  Lock lock{client, "job", {.ttl = 24h}};
  const std::string lease = lease_of("job");
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_THAT(cluster->etcdctl({"lease", "timetolive", lease}), HasSubstr("expired"));
}

TEST_F(Etcd, RenewalFindsARevokedLease) {
  Lock lock{client, "job", kLasting};
  cluster->etcdctl({"lease", "revoke", lease_of("job")});
  EXPECT_FALSE(lock.extend(5min));
  EXPECT_FALSE(lock.held());
}

TEST_F(Etcd, ExtendingKeepsTheGrantAndItsOwner) {
  Lock lock{client, "job", {.ttl = 1min, .owner = "me"}};
  const LockInfo::Holder before = inspect(rival, "job").holders.at(0);
  ASSERT_TRUE(lock.extend(1h));
  cluster->etcdctl({"lease", "revoke", lease_of("job")});  // The first lease no longer matters.
  ASSERT_TRUE(lock.extend(1s));

  const LockInfo::Holder after = inspect(rival, "job").holders.at(0);
  EXPECT_EQ(after.token, before.token);
  EXPECT_EQ(after.owner, "me");
  EXPECT_GT(after.remaining, 59min);
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

/// Lets a request land after its sender has given up on it, and knows when it has run. The client
/// gets past it through its second endpoint, which is etcd itself.
class LateRequest {
 public:
  explicit LateRequest(const support::EtcdCluster& etcd) : etcd_{etcd} {}

  [[nodiscard]] std::string endpoints() const { return front_.address() + ',' + etcd_.address(); }

  void hold_next(const std::string& text) {
    held_.emplace(front_.on_next(text, Fault::hold_request));
    answered_.emplace(back_.on_next(text, Fault::drop_reply));
  }

  void land() {
    ASSERT_TRUE(held_->fired());
    held_->release();
    answered_->wait();
  }

 private:
  const support::EtcdCluster& etcd_;
  FaultProxy back_{etcd_.port()};
  FaultProxy front_{back_.port()};
  std::optional<FaultProxy::Rule> held_;
  std::optional<FaultProxy::Rule> answered_;
};

TEST_F(Etcd, ALateReleaseSparesTheNextGrantOfTheSameKey) {
  LateRequest late{*cluster};
  const Client through = connect_to(late.endpoints(), 3s);
  Lock lock{through, "job", kLasting};
  const std::string lease = lease_of("job");
  late.hold_next("request_delete_range");
  ASSERT_EQ(lock.release(), ReleaseResult::released);

  lock = Lock{through, "job", kLasting};
  ASSERT_EQ(lease_of("job"), lease);
  late.land();
  EXPECT_FALSE(support::granted(Lock::try_acquire(rival, "job")));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(Etcd, ALatePutCreatesNothing) {
  LateRequest late{*cluster};
  late.hold_next("request_put");
  EXPECT_EQ(Lock(connect_to(late.endpoints(), 3s), "job", kLasting).release(),
            ReleaseResult::released);
  late.land();
  EXPECT_THAT(keys_of("job"), testing::IsEmpty());
}

TEST_F(Etcd, ALateExtensionDoesNotShortenALaterOne) {
  LateRequest late{*cluster};
  Lock lock{connect_to(late.endpoints(), 3s), "job", kLasting};
  late.hold_next("ignore_value");
  ASSERT_TRUE(lock.extend(10min));
  ASSERT_TRUE(lock.extend(1h));
  late.land();
  EXPECT_GT(inspect(rival, "job").remaining, 59min);
}

TEST_F(Etcd, RequestsWhoseRepliesAreLostAreRecognised) {
  FaultProxy proxy{cluster->port()};
  const auto put = proxy.on_next("request_put", Fault::close_before_reply);
  Lock lock = Lock::try_acquire(connect_to(proxy.address()), "job", kLasting);
  EXPECT_TRUE(put.fired());
  ASSERT_TRUE(lock.held());
  EXPECT_EQ(keys_of("job").size(), 1U);

  const auto move = proxy.on_next("ignore_value", Fault::close_before_reply);
  EXPECT_TRUE(lock.extend(1h));
  EXPECT_TRUE(move.fired());
  EXPECT_GT(inspect(rival, "job").remaining, 59min);

  proxy.on_next("request_delete_range", Fault::close_before_reply);
  EXPECT_EQ(lock.release(), ReleaseResult::unknown);
  EXPECT_THAT(keys_of("job"), testing::IsEmpty());
}

TEST_F(Etcd, ManyWaitersKeepTheirLeasesAndTheirOrderOnFewConnections) {
  constexpr std::size_t crowd = 80;
  const FaultProxy proxy{cluster->port()};
  const Client through = connect_to(proxy.address());
  Lock holder{rival, "job", kLasting};
  std::mutex mutex;
  std::vector<std::int64_t> fences;
  for (std::size_t waiter = 0; waiter < crowd; ++waiter) {
    latchkey::async_acquire(through, "job", 2 * kPatience, {.ttl = 3s, .fencing = true},
                            [&](const std::exception_ptr& error, const Lock& lock) {
                              const std::lock_guard guard{mutex};
                              fences.push_back(!error && lock.held() ? lock.fence() : 0);
                            });
  }
  EXPECT_EVENTUALLY(inspect(rival, "job").waiters == crowd);

  // Waits until a lease of the same length, begun later, has run out.
  const Lock clock{rival, "clock", {.ttl = 3s, .watchdog = false, .fencing = true}};
  EXPECT_EVENTUALLY(inspect(rival, "clock").kind == LockInfo::Kind::free);
  holder.release();
  EXPECT_EVENTUALLY((std::lock_guard{mutex}, fences.size() == crowd));

  EXPECT_TRUE(std::is_sorted(fences.begin(), fences.end()));
  EXPECT_GT(fences.front(), 0);
  EXPECT_LT(fences.back(), clock.fence()) << "a waiter lost its place";
  EXPECT_LE(proxy.accepted(), 30U);
}

TEST_F(Etcd, AWaiterWhoseLeaseIsRevokedJoinsAgain) {
  Lock holder{rival, "job", kLasting};
  auto waiter = queue_up(client, rival, "job");
  const std::string key = keys_of("job").at(1);
  cluster->etcdctl({"lease", "revoke", key.substr(key.rfind('/') + 1)});
  EXPECT_EVENTUALLY(inspect(rival, "job").waiters == 1);
  EXPECT_EQ(waiter.wait_for(0s), std::future_status::timeout);
  holder.release();
  EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_F(Etcd, AWaiterGetsItsTurnThoughItsWatchIsSilent) {
  FaultProxy proxy{cluster->port()};
  Lock holder{rival, "job", kLasting};
  const auto watch = proxy.on_next("/v3/watch", Fault::drop_reply);
  auto waiter = queue_up(connect_to(proxy.address()), rival, "job");
  watch.wait();
  holder.release();
  EXPECT_TRUE(support::granted(waiter.get()));
}

// On the back end alone, where no periodic read can stand in for the watch.
TEST_F(Etcd, AWatchWakesTheWaiterAndEndsWithIt) {
  FaultProxy proxy{cluster->port()};
  BareBackend backend{proxy.address()};
  Lock holder{rival, "job", kLasting};
  const auto watch = proxy.on_next("/v3/watch", Fault::hold_reply);
  const auto claim = backend.acquire(prefix + "job", 5min);
  EXPECT_EVENTUALLY(watch.fired());
  watch.release();
  EXPECT_FALSE(backend.woken());
  holder.release();
  EXPECT_EVENTUALLY(backend.woken());

  backend.release(claim);
  EXPECT_EVENTUALLY(proxy.open_connections() < proxy.accepted());
  EXPECT_EVENTUALLY(keys_of("job").empty());
}

}  // namespace
}  // namespace etcd_test
