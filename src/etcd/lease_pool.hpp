#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>

#include "etcd/gateway.hpp"

namespace latchkey::detail::etcd {

/// An etcd lease, and what this client knows of its life.
struct LeaseInfo {
  ClusterId cluster = 0;
  LeaseId id = 0;            ///< 0: none.
  std::int64_t asked = 0;    ///< The seconds that were asked for.
  std::int64_t granted = 0;  ///< More, if the server's minimum is.
  Time until{};              ///< It lasts at least until then, by our clock.

  /// Whether it lasts as long as a lock with this `ttl` that was granted at `time`.
  [[nodiscard]] bool covers(Millis ttl, Time time) const;
};

/// Grants leases, and keeps those that carry no key for the next claim.
///
/// A lease is a little longer than the TTL that it serves. While that slack lasts, the next claim
/// can use it as it is, so a cycle is just a put and a delete; after that it costs a keep-alive,
/// which is no write. Spare leases are left to expire.
class LeasePool {
 public:
  LeasePool(Loop& loop, Gateway& gateway) : loop_{loop}, gateway_{gateway} {}

  [[nodiscard]] static std::int64_t seconds_for(Millis ttl);
  /// As `Backend::longest_lease`. Any thread.
  [[nodiscard]] Millis longest(Millis ttl) const;

  /// A lease without keys that covers `ttl` from now. `done` may be called at once.
  void take(Millis ttl, SendOptions options, Done<LeaseInfo> done);
  /// Gives the lease with a later `until`, or with an ID of 0 if the lease has ended.
  void keep_alive(const LeaseInfo& lease, SendOptions options, Done<LeaseInfo> done);
  /// Takes back a lease that has no key, and that no request under way could give one. `then` may
  /// be called at once.
  void give_back(const LeaseInfo& lease, std::function<void()> then);
  /// For when one spare lease has turned out to be gone, since the others may be too.
  void forget_spares() { spares_.clear(); }

 private:
  void grant(std::int64_t seconds, SendOptions options, Done<LeaseInfo> done);

  Loop& loop_;
  Gateway& gateway_;
  std::multimap<std::int64_t, LeaseInfo> spares_;  // By `asked`; the last given back comes last.
  Time sweep_at_{};
  std::atomic<std::int64_t> minimum_seconds_{2};  // etcd's default, until it shows a higher one.
};

}  // namespace latchkey::detail::etcd
