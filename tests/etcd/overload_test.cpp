// Far more calls at once than the client lets through to etcd.

#include <latchkey/async.hpp>

#include "fixture.hpp"
#include "support/fault_proxy.hpp"

namespace etcd_test {
namespace {

std::vector<std::future<Lock>> try_at_once(const Client& client, int count,
                                           const std::stop_token& stop = {}) {
  std::vector<std::future<Lock>> calls;
  for (int index = 0; index < count; ++index) {
    const auto result = std::make_shared<std::promise<Lock>>();
    calls.push_back(result->get_future());
    const auto done = [result](const std::exception_ptr&, Lock lock) {
      result->set_value(std::move(lock));
    };
    latchkey::async_acquire(client, "job/" + std::to_string(index), 0s, kLasting, done, stop);
  }
  return calls;
}

TEST_F(Etcd, ABurstIsGrantedOverFewConnections) {
  const support::FaultProxy proxy{cluster->port()};
  const Client through = connect_to(proxy.address());
  std::vector<Lock> locks;
  for (auto& call : try_at_once(through, 100)) locks.push_back(call.get());
  for (const Lock& lock : locks) EXPECT_TRUE(lock.held());
  EXPECT_LE(proxy.accepted(), 17U);  // One window, and the survey's.
}

// One window of checks a round trip is half of what these locks ask for.
TEST_F(Etcd, ABacklogOfChecksCostsNoLeaseAndStillFindsALoss) {
  support::FaultProxy proxy{cluster->port()};
  const Client through = connect_to(proxy.address());
  std::vector<Lock> locks;
  for (auto& call : try_at_once(through, 240)) locks.push_back(call.get());
  const Lock brief{through, "brief", {.ttl = 3s}};
  proxy.delay(50ms);
  EXPECT_FALSE(support::eventually([&] { return !brief; }, 3500ms));

  cluster->etcdctl({"del", "--prefix", prefix + "job/239/"});
  EXPECT_EVENTUALLY(!locks.back());
  EXPECT_EQ(std::ranges::count_if(locks, [](const Lock& lock) { return lock.held(); }), 239);
  proxy.delay(0ms);
}

TEST_F(Etcd, CallsThatAreCancelledInABacklogAreNeverSent) {
  support::FaultProxy proxy{cluster->port()};
  const Client through = connect_to(proxy.address());
  Lock{through, "first", kLasting}.release();
  const std::size_t one_cycle = proxy.request_bytes();

  proxy.hold(support::Direction::replies);
  std::stop_source stop;
  auto calls = try_at_once(through, 2000, stop.get_token());
  stop.request_stop();
  for (auto& call : calls) EXPECT_FALSE(support::granted(call.get()));
  proxy.restore();

  EXPECT_EQ(Lock(through, "after", kLasting).release(), ReleaseResult::released);
  ASSERT_EVENTUALLY(keys_of("job").empty());
  EXPECT_LT(proxy.request_bytes(), 40 * one_cycle);  // One window is 16.
}

}  // namespace
}  // namespace etcd_test
