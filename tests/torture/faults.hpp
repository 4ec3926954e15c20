#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "support/fault_proxy.hpp"
#include "torture/random.hpp"
#include "torture/workers.hpp"

namespace torture {

/// What a fault may use.
struct FaultContext {
  const Workload& workload;
  Workers& workers;
  History& history;
  Random random;
  /// The worker at which the fault aims.
  std::size_t victim = 0;

  /// Lets the fault last for up to one and a half TTLs. Now and then another worker, which has no
  /// long lease, is paused or killed meanwhile.
  void let_fault_last();
  /// Runs `action`, during which the store may drop locks, and records that as a Hazard.
  void may_lose_locks(const std::function<void()>& action);
  /// Long leases of every kind that the workload has, on the permits' name and four of `names`. The
  /// victim and the two workers after it hold them.
  LongLeases every_kind(Millis ttl, std::vector<std::size_t> names = {0, 1, 2, 3});
  /// Runs `action` while the leases are held. Those with a watchdog are healthy locks.
  void must_keep(const LongLeases& leases, const std::function<void()>& action);
  /// Leases of every kind must outlast `harm`, after which the store has only what it had at
  /// `last_copy`: locks on some of the same names, which have been released since.
  void must_survive(const std::function<void()>& last_copy, const std::function<void()>& harm,
                    const std::vector<std::size_t>& names = {0, 1, 2, 3});
  /// Has the victim, and then another worker, hold a lock for a TTL while the rest try for it. If
  /// the workers don't all lock on one server, the checker then finds two holders.
  void contend();
};

/// Runs `action`, and returns when it began and ended.
Span timed(const std::function<void()>& action);
void sleep_until(Time time);

/// `inject` does the harm, and repairs it before it returns.
struct Fault {
  std::string name;
  std::function<void(FaultContext&)> inject;
};
using Faults = std::vector<Fault>;

/// A fault that is injected while the victim is between its read and its write under the given
/// name.
Fault on_holder(std::string name, std::function<void(FaultContext&, std::size_t)> inject);

/// Pauses and kills of workers, and break_lock.
Faults worker_faults();
/// The holder wakes up only after a rival has written.
Fault pause_holder();

/// The one worker that goes through proxies. The others are its rivals, and cost less.
inline constexpr std::size_t kProxied = 0;
/// Faults on some or all of `proxies`, which must outlive them. Replies are lost to requests that
/// have `in_request`; in RESP and in HTTP, every one has a line end.
Faults network_faults(std::deque<support::FaultProxy>& proxies,
                      const std::string& in_request = "\r\n");

}  // namespace torture
