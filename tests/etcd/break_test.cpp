// Locks that are broken or deleted, and how their holders hear of it.

#include "bare_backend.hpp"
#include "gateway_proxy.hpp"
#include "support/fault_proxy.hpp"

namespace etcd_test {
namespace {

using latchkey::break_lock;

class EtcdBreak : public Etcd {
 protected:
  [[nodiscard]] LockInfo::Holder holder() const { return inspect(rival, "job").holders.at(0); }
  [[nodiscard]] bool is_free() const { return support::granted(Lock::try_acquire(rival, "job")); }
  /// From a client that is gone at once.
  bool break_job() const {
    return break_lock(connect_to(cluster->address()), "job", holder().token);
  }
};

TEST_F(EtcdBreak, TheHolderHearsAndKeepsOthersOutUntilItLetsGo) {
  Lock lock{client, "job", kLasting};
  const std::stop_token lost = lock.lost();
  auto waiter = queue_up(rival, rival, "job");
  const std::string token = holder().token;
  EXPECT_TRUE(break_job());

  EXPECT_EVENTUALLY(lost.stop_requested());
  EXPECT_THAT(holder().token, testing::StartsWith(std::string{detail::placeholder_mark}));
  EXPECT_EQ(holder().owner, "broken: " + token);
  EXPECT_GT(holder().remaining, 4min);
  EXPECT_EQ(waiter.wait_for(0s), std::future_status::timeout);
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_TRUE(support::granted(waiter.get()));
}

TEST_F(EtcdBreak, AHolderThatHasNotHeardYetIsToldByItsRelease) {
  Lock lock{client, "job", kLasting};
  EXPECT_TRUE(break_job());
  EXPECT_EQ(lock.release(), ReleaseResult::lost);
  EXPECT_EVENTUALLY(is_free());
}

TEST_F(EtcdBreak, ThePlaceholderCanBeRemovedAtOnce) {
  Lock lock{client, "job", kLasting};
  EXPECT_TRUE(break_job());
  EXPECT_FALSE(lock.extend(1h));
  EXPECT_FALSE(is_free());
  EXPECT_LT(holder().remaining, 6min);
  EXPECT_TRUE(break_lock(rival, "job", holder().token, {.keep_out = false}));
  EXPECT_TRUE(is_free());
}

TEST_F(EtcdBreak, AHolderThatIsCutOffKeepsOthersOutForItsLease) {
  support::FaultProxy proxy{cluster->port()};
  const Lock lock{connect_to(proxy.address()), "job", {.ttl = 2700ms}};
  proxy.swallow();
  EXPECT_TRUE(break_job());
  EXPECT_TRUE(support::granted(Lock::try_acquire_for(rival, "job", kPatience)));
  EXPECT_FALSE(lock);
  proxy.restore();
}

TEST_F(EtcdBreak, EtcdctlLosesItsKeyAlthoughItKeepsItsLeaseAlive) {
  support::Process theirs{cluster->etcdctl_command({"lock", "--ttl=2", prefix + "job"})};
  theirs.wait_for_output(prefix + "job/");
  const std::string lease = lease_of("job");
  EXPECT_TRUE(break_job());
  EXPECT_TRUE(support::granted(Lock::try_acquire_for(rival, "job", kPatience)));
  EXPECT_THAT(cluster->etcdctl({"lease", "list"}), HasSubstr(lease));
}

TEST_F(EtcdBreak, SurvivesTheLossOfEachReply) {
  support::FaultProxy proxy{cluster->port()};
  const Client breaker = connect_to(proxy.address());
  for (const char* step : {"ignore_lease", "lease/grant", "ignore_value"}) {
    Lock lock{client, "job", kLasting};
    const auto reply = proxy.on_next(step, support::Fault::close_before_reply);
    EXPECT_TRUE(break_lock(breaker, "job", holder().token)) << step;
    EXPECT_TRUE(reply.fired());
    EXPECT_GT(holder().remaining, 4min);
    EXPECT_EQ(lock.release(), ReleaseResult::lost);
    EXPECT_EVENTUALLY(keys_of("job").empty());
  }
}

TEST_F(EtcdBreak, AnExtensionThatLandsAfterTheMarkFails) {
  support::FaultProxy proxy{cluster->port()};
  Lock lock{connect_to(proxy.address()), "job", kLasting};
  const auto move = proxy.on_next("ignore_value", support::Fault::hold_request);
  auto extended = std::async(std::launch::async, [&] { return lock.extend(1h); });
  move.wait();
  EXPECT_TRUE(break_job());
  move.release();
  EXPECT_FALSE(extended.get());
  EXPECT_LT(holder().remaining, 6min);
}

TEST_F(EtcdBreak, AWaiterThatIsBrokenBeforeItKnowsOfItsTurnQueuesAgain) {
  support::FaultProxy proxy{cluster->port()};
  Lock first{client, "job", kLasting};
  auto waiter = queue_up(connect_to(proxy.address()), rival, "job");
  proxy.hold();
  first.release();
  const std::string token = holder().token;
  EXPECT_TRUE(break_job());
  proxy.restore();
  Lock lock = waiter.get();
  EXPECT_TRUE(lock.extend(5min));
  EXPECT_THAT(holder().token, testing::Not(HasSubstr(token)));
}

TEST_F(EtcdBreak, ALateCopyOfAPutRevivesNoKey) {
  for (const bool keep_out : {true, false}) {
    std::string put;
    const GatewayProxy late{[&](const std::string& request) {
      if (!put.empty() || !contains(request, "request_put"))
        return forward(cluster->port(), request);
      put = request;
      return http_reply("504 Gateway Timeout", "");
    }};
    Lock lock{connect_to(late.address()), "job", kLasting};
    EXPECT_TRUE(break_lock(rival, "job", holder().token, {.keep_out = keep_out}));
    forward(cluster->port(), put);
    EXPECT_EQ(keys_of("job").size(), keep_out ? 1U : 0U);
    EXPECT_FALSE(lock.extend(5min));
    lock.release();
    EXPECT_EVENTUALLY(keys_of("job").empty());
    EXPECT_THAT(forward(cluster->port(), put), HasSubstr("lease not found"));
  }
}

TEST_F(EtcdBreak, RoutineChecksShareARequestAndTellWhichLockIsGone) {
  using Renewed = BareBackend::Renewed;
  const GatewayProxy counter{
      [](const std::string& request) { return forward(cluster->port(), request); }};
  BareBackend backend{counter.address()};
  std::vector<detail::ClaimPtr> claims;
  for (const char* name : {"job", "b", "c"}) claims.push_back(backend.acquire(prefix + name, 5min));

  const std::size_t before = counter.requests();
  EXPECT_THAT(backend.check_together(claims), testing::Each(Renewed::held));
  EXPECT_EQ(counter.requests(), before + 1);
  cluster->etcdctl({"del", "--prefix", prefix + "c/"});
  EXPECT_TRUE(break_job());
  EXPECT_THAT(backend.check_together(claims),
              testing::ElementsAre(Renewed::lost, Renewed::held, Renewed::lost));
}

TEST_F(EtcdBreak, TheOptionsForRedisRestartsAndEvictionChangeNothing) {
  const Client own = connect(
      cluster->url(),
      {.prefix = prefix, .timeout = kPatience, .restart_grace = 1h, .allow_eviction = true});
  const Lock lock{own, "job", {.ttl = 2h}};
  EXPECT_FALSE(is_free());
}

}  // namespace
}  // namespace etcd_test
