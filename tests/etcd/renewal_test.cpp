// What a renewal may depend on, and renewals that overlap.

#include "bare_backend.hpp"
#include "support/fault_proxy.hpp"

namespace etcd_test {
namespace {

using Renewed = BareBackend::Renewed;
using support::Fault;
using support::FaultProxy;

/// `failed` also stands for no answer.
Renewed result_of(std::future<Renewed> renewal) {
  return renewal.wait_for(kPatience) == std::future_status::ready ? renewal.get() : Renewed::failed;
}

TEST_F(Etcd, RenewalsShareTheOneConnectionWhenNewOnesAreRefused) {
  FaultProxy proxy{cluster->port()};
  BareBackend backend{proxy.address()};
  std::vector<detail::ClaimPtr> claims;
  for (const char* name : {"a", "b", "c"}) claims.push_back(backend.acquire(prefix + name, 5min));
  proxy.refuse();

  std::vector<std::future<Renewed>> renewals;
  renewals.reserve(claims.size());
  proxy.delay(10ms);
  for (const auto& claim : claims) renewals.push_back(backend.renew(claim, {1h, kPatience}));
  for (auto& renewal : renewals) EXPECT_EQ(result_of(std::move(renewal)), Renewed::held);
  EXPECT_GT(inspect(rival, "c").remaining, 59min);
  EXPECT_EQ(proxy.accepted(), 1U);
}

TEST_F(Etcd, ARenewalInAHurryIsNotFailedAndHarmsNoOther) {
  FaultProxy proxy{cluster->port()};
  BareBackend backend{proxy.address()};
  const auto hurried = backend.acquire(prefix + "short", 5min);
  const auto other = backend.acquire(prefix + "long", 5min);

  proxy.delay(20ms);
  std::vector<std::future<Renewed>> renewals;
  renewals.reserve(41);
  for (int n = 0; n < 40; ++n) renewals.push_back(backend.renew(hurried, {1min, 1ms}));
  renewals.push_back(backend.renew(other, {1h, kPatience}));
  for (auto& renewal : renewals) EXPECT_EQ(result_of(std::move(renewal)), Renewed::held);
  EXPECT_EQ(proxy.open_connections(), proxy.accepted());
}

TEST_F(Etcd, ASecondRenewalAvoidsASilentMember) {
  FaultProxy first{cluster->port()};
  BareBackend backend{first.address() + ',' + cluster->address()};
  const auto claim = backend.acquire(prefix + "job", 5min);

  first.hold();
  auto silent = backend.renew(claim, {1h, 20ms});
  ASSERT_EQ(silent.wait_for(20ms), std::future_status::timeout);
  EXPECT_EQ(result_of(backend.renew(claim, {1h, 10ms})), Renewed::held);
  EXPECT_GT(inspect(rival, "job").remaining, 59min);

  first.restore();
  EXPECT_EQ(result_of(std::move(silent)), Renewed::held);
}

TEST_F(Etcd, AnOvertakenExtensionPromisesNothing) {
  FaultProxy proxy{cluster->port()};
  BareBackend backend{proxy.address()};
  const auto claim = backend.acquire(prefix + "job", 5min);

  const auto move = proxy.on_next("ignore_value", Fault::hold_reply);
  auto longer = backend.renew(claim, {1h, kPatience});
  move.wait();
  EXPECT_EQ(result_of(backend.renew(claim, {10min, kPatience})), Renewed::held);
  move.release();
  EXPECT_EQ(longer.get(), Renewed::failed);
  EXPECT_GT(inspect(rival, "job").remaining, 9min);
}

TEST_F(Etcd, ASlowShortRenewalDoesNotUndoALongerOne) {
  FaultProxy proxy{cluster->port()};
  BareBackend backend{proxy.address()};
  const auto claim = backend.acquire(prefix + "job", 5min);

  for (const char* step : {"kv/range", "lease/grant"}) {
    const bool first_time = step == std::string_view{"kv/range"};
    const auto reply = proxy.on_next(step, Fault::hold_reply);
    auto shorter = backend.renew(claim, {first_time ? 10min : 70min, kPatience});
    reply.wait();
    const std::chrono::minutes longer = first_time ? 60min : 100min;
    EXPECT_EQ(result_of(backend.renew(claim, {longer, kPatience})), Renewed::held);
    reply.release();
    EXPECT_EQ(result_of(std::move(shorter)), Renewed::held);
    EXPECT_GT(inspect(rival, "job").remaining, longer - 1min) << step;
  }
}

}  // namespace
}  // namespace etcd_test
