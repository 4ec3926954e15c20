#include "torture/sentinel_store.hpp"

namespace torture {
namespace {

/// The sentinels would do the same, but only seconds later.
void demote(const support::RedisServer& old, const support::RedisServer& successor) {
  old.call({"REPLICAOF", "127.0.0.1", std::to_string(successor.port())});
  resume_replication(old);
}

/// As if it were cut off from its replica and from the sentinels, so that none can demote it.
void cut_off(const support::RedisServer& primary) {
  stall_replication(primary);
  primary.call({"ACL", "SETUSER", "default", "-slaveof", "-replicaof"});
}

}  // namespace

SentinelStore::SentinelStore(std::size_t sentinels)
    : set_{{.sentinels = sentinels, .redis = {.own_clock = true}}} {
  for (std::size_t i = 0; i < sentinels; ++i) {
    sentinels_.push_back(set_.sentinel(i).address());
    proxies_.emplace_back(set_.sentinel(i).port());
    for (const char* setting : {"down-after-milliseconds", "failover-timeout"}) {
      set_.sentinel(i).call({"SENTINEL", "SET", support::SentinelSet::kService, setting, "600000"});
    }
  }
}

// Each worker's list begins with another sentinel, since the order must not matter.
Routes SentinelStore::routes() const {
  Routes routes;
  for (std::size_t worker = 0; worker < kWorkers; ++worker) {
    std::string url = "redis+sentinel://";
    for (std::size_t i = 0; i < sentinels_.size(); ++i) {
      const std::size_t index = (worker + i) % sentinels_.size();
      url += worker == kProxied ? proxies_[index].address() : sentinels_[index];
      url += i + 1 < sentinels_.size() ? ',' : '/';
    }
    routes.at(worker) = {url + support::SentinelSet::kService};
  }
  return routes;
}

Faults SentinelStore::faults() {
  using enum OldPrimary;
  if (sentinels_.size() > 1) {
    return {
        {"fail over behind stale sentinels",
         [this](FaultContext& context) { fail_over_behind_stale_sentinels(context, lives); }},
        {"kill the primary behind stale sentinels",
         [this](FaultContext& context) { fail_over_behind_stale_sentinels(context, is_killed); }},
        {"fail over behind a frozen sentinel",
         [this](FaultContext& context) { fail_over_behind_frozen_sentinel(context); }}};
  }
  Faults faults = server_faults(set_.nodes());
  for (const auto& [name, fate] : kFailovers) {
    faults.push_back(
        {name, [this, fate = fate](FaultContext& context) { fail_over(context, fate); }});
  }
  faults.push_back({"fail over to a clock ahead",
                    [this](FaultContext& context) { fail_over_to_clock_ahead(context); }});
  faults.push_back({"cut the primary off with a holder",
                    [this](FaultContext& context) { cut_off_with_holder(context); }});
  faults.push_back({"freeze or kill a replica", [this](FaultContext& context) {
                      const support::RedisServer& current = primary();
                      harm_replica(context, other_node(current));
                      demote(other_node(current), current);
                      set_.wait_until_settled();
                    }});
  return faults;
}

std::vector<Key> SentinelStore::keys(Millis ttl) {
  return keys_of(set_.nodes(), ttl);
}

support::RedisServer& SentinelStore::other_node(const support::RedisServer& node) {
  return set_.nodes()[&node == &set_.nodes()[0] ? 1 : 0];
}

void SentinelStore::fail_over(FaultContext& context, OldPrimary fate) {
  // Without a replica, grants need the sentinels' word.
  replace_primary(context, fate, {}, [&] { context.workers.wait_for_grant(context.victim); });
}

// With two stale sentinels of three, only the epoch tells which is right.
void SentinelStore::fail_over_behind_stale_sentinels(FaultContext& context, OldPrimary fate) {
  const std::size_t stale = 1 + context.random.below(sentinels_.size() - 1);
  const auto isolate = [&] {
    for (std::size_t i = 0; i < stale; ++i) set_.isolate(i);
  };
  replace_primary(context, fate, isolate, {});
}

void SentinelStore::fail_over_behind_frozen_sentinel(FaultContext& context) {
  const auto freeze = [&] {
    set_.isolate(0);  // So that it can't undo the failover when it wakes.
    set_.sentinel(0).freeze();
  };
  replace_primary(context, OldPrimary::lives, freeze, [&] { set_.sentinel(0).thaw(); });
}

void SentinelStore::replace_primary(FaultContext& context, OldPrimary fate,
                                    const std::function<void()>& before,
                                    const std::function<void()>& after) {
  support::RedisServer& old = primary();
  if (before) before();
  const auto harm = [&] {
    strike(old, fate);
    const support::RedisServer& successor = promote();
    outlast_grace(context);
    if (after) after();
    // It comes back as a primary.
    revive(old, fate);
    context.let_fault_last();
    demote(old, successor);
    if (before) set_.rejoin();
  };
  context.must_survive([&] { cut_off(old); }, harm);
  set_.wait_until_settled();
}

// The holder still reaches the old primary, which can't have its renewals confirmed. So its leases
// must end before their copies on the new primary do.
void SentinelStore::cut_off_with_holder(FaultContext& context) {
  const support::RedisServer& old = primary();
  LongLeases leases = context.every_kind(kRenewedTtl);
  for (LongLease& lease : leases) lease.worker = kProxied;
  // Half the time the holder has learnt to do without the replica, which is then well again.
  support::RedisServer& replica = other_node(old);
  if (context.random.one_in(2)) replica.freeze();
  context.workers.hold(leases);
  replica.thaw();
  support::wait_for_sync(old, replica);
  sleep_until(now() + context.random.up_to(kRenewedTtl / 3));
  for (support::FaultProxy& proxy : proxies_) proxy.swallow();
  cut_off(old);
  const Time copies_end = now() + kRenewedTtl;
  const support::RedisServer& successor = promote();
  outlast_grace(context);
  sleep_until(copies_end);
  context.workers.wait_for_rivals();
  for (support::FaultProxy& proxy : proxies_) proxy.restore();
  demote(old, successor);
  context.workers.release_long_leases();
  set_.wait_until_settled();
}

// Unless its holder restores it, the fixed lease ends early on the new primary.
void SentinelStore::fail_over_to_clock_ahead(FaultContext& context) {
  const LongLease lease{.worker = context.victim, .ttl = Millis{2500}, .fixed = true};
  const support::RedisServer& old = primary();
  const support::RedisServer& replica = other_node(old);
  clocks_ahead_ += Millis{500};
  replica.set_clock(clocks_ahead_);
  context.workers.hold({lease});
  const Time lease_end = now() + lease.ttl;
  promote();
  demote(old, replica);
  old.set_clock(clocks_ahead_);
  set_.wait_until_settled();
  sleep_until(lease_end);
  context.workers.release_long_leases();
}

std::unique_ptr<Store> sentinel() {
  return std::make_unique<SentinelStore>(1);
}

std::unique_ptr<Store> stale_sentinels() {
  return std::make_unique<SentinelStore>(3);
}

}  // namespace torture
