#include "torture/sentinel_store.hpp"

#include <thread>

#include "torture/checker.hpp"
#include "torture/redis_faults.hpp"

namespace torture {
namespace {

/// The sentinels would do the same, but only seconds later.
void demote(const support::RedisServer& old, const support::RedisServer& successor) {
  old.call({"REPLICAOF", "127.0.0.1", std::to_string(successor.port())});
  old.call({"ACL", "SETUSER", "default", "+@all"});
}

/// After the window, every worker has to lock on the new primary.
void outlast_window(FaultContext& context) {
  std::this_thread::sleep_for(window(Hazard::Cause::sentinel_failover));
  context.workers.unpark(context.victim);
  context.contend();
}

}  // namespace

SentinelStore::SentinelStore(std::size_t sentinels, bool replicas_confirm)
    : set_{{.sentinels = sentinels, .redis = {.own_clock = true}}},
      replicas_confirm_{replicas_confirm} {
  for (std::size_t i = 0; i < sentinels; ++i) {
    sentinels_.push_back(set_.sentinel(i).address());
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
      url += sentinels_[(worker + i) % sentinels_.size()];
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
  faults.push_back({"fail over", [this](FaultContext& context) { fail_over(context, lives); }});
  faults.push_back(
      {"kill the primary", [this](FaultContext& context) { fail_over(context, is_killed); }});
  if (replicas_confirm_) {
    faults.push_back({"fail over to a clock ahead",
                      [this](FaultContext& context) { fail_over_to_clock_ahead(context); }});
  }
  return faults;
}

std::vector<Key> SentinelStore::keys(Millis ttl) {
  return keys_of(set_.nodes(), ttl);
}

void SentinelStore::fail_over(FaultContext& context, OldPrimary old_primary) {
  replace_primary(context, primary(), old_primary, [&] { context.let_fault_last(); });
  set_.wait_until_settled();
}

// With two stale sentinels of three, only the epoch tells which is right.
void SentinelStore::fail_over_behind_stale_sentinels(FaultContext& context,
                                                     OldPrimary old_primary) {
  support::RedisServer& old = primary();
  const std::size_t stale = 1 + context.random.below(sentinels_.size() - 1);
  for (std::size_t i = 0; i < stale; ++i) set_.isolate(i);
  replace_primary(context, old, old_primary, [&] { outlast_window(context); });
  set_.rejoin();
  set_.wait_until_settled();
}

void SentinelStore::fail_over_behind_frozen_sentinel(FaultContext& context) {
  support::RedisServer& old = primary();
  // Isolated, so that it can't undo the failover when it wakes.
  set_.isolate(0);
  set_.sentinel(0).freeze();
  replace_primary(context, old, OldPrimary::lives, [&] { outlast_window(context); });
  set_.sentinel(0).thaw();
  set_.rejoin();
  set_.wait_until_settled();
}

void SentinelStore::replace_primary(FaultContext& context, support::RedisServer& old,
                                    OldPrimary old_primary,
                                    const std::function<void()>& meanwhile) {
  constexpr auto cause = Hazard::Cause::sentinel_failover;
  // With `replicas` nothing is granted once the replica lags, so the holder has to come first.
  if (replicas_confirm_) context.workers.park(context.victim);
  stall_replication(old);
  if (!replicas_confirm_) context.workers.park(context.victim);
  // As if it were cut off from the sentinels, none can demote it.
  old.call({"ACL", "SETUSER", "default", "-slaveof", "-replicaof"});
  if (old_primary == OldPrimary::is_killed)
    context.may_lose_locks(replicas_confirm_, [&] { old.kill(); });
  const support::RedisServer* successor = nullptr;
  Span promoted = timed([&] { successor = &promote(); });
  meanwhile();
  // It comes back as a primary, so from then on a client that has not heard can lock there.
  if (old_primary == OldPrimary::is_killed) promoted.from = timed([&] { old.restart(); }).from;
  demote(old, *successor);
  if (!replicas_confirm_ && promoted.from <= promoted.until + window(cause)) {
    context.history.hazards.push_back({cause, promoted, now()});
  }
  context.workers.unpark(context.victim);
}

// The workload's leases are too short to survive this. The victim's is long enough.
void SentinelStore::fail_over_to_clock_ahead(FaultContext& context) {
  constexpr Millis skew{500};
  constexpr LongLease lease{.ttl = Millis{3000}};
  const support::RedisServer& old = primary();
  const support::RedisServer& replica = set_.nodes()[&old == &set_.nodes()[0] ? 1 : 0];
  clocks_ahead_ += skew;
  replica.set_clock(clocks_ahead_);
  context.workers.park(context.victim, lease);
  const Time lease_end = now() + lease.ttl;
  context.history.hazards.push_back({.cause = Hazard::Cause::failover_to_clock_ahead,
                                     .span = timed([&] { promote(); }),
                                     .skew = skew});
  demote(old, replica);
  old.set_clock(clocks_ahead_);
  set_.wait_until_settled();
  sleep_until(lease_end);
  end_long_lease(context, set_.nodes());
}

std::unique_ptr<Store> sentinel(const Workload& workload) {
  return std::make_unique<SentinelStore>(1, workload.replicas > 0);
}

std::unique_ptr<Store> stale_sentinels(const Workload& /*workload*/) {
  return std::make_unique<SentinelStore>(3);
}

}  // namespace torture
